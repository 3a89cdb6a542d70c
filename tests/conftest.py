import gc
import os

# Several test processes share the cores, and a pool of idle BLAS threads in each would only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# As the command sets it.
gc.set_threshold(50_000)

# These take longest, much of it waiting. Started last, they would leave the other workers idle.
_FIRST = (
    "test_browser",
    "test_broker",
    "test_processes",
    "test_kills",
    "test_paging",
    "test_queries",
    "test_installed",
    "test_demo",
    "test_alarms",
    "test_kept_rows",
    "test_targets",
)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem not in _FIRST)
    # Or every full collection would walk all the imported libraries.
    gc.freeze()
