"""DuckDB, with bounds on its time and memory."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from scorewatch.errors import InvalidQuery, StorageError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MEMORY = "1GB"
_SPILL = "20GB"
SCRATCH_PREFIX = "scratch-"


@contextmanager
def database(folder: Path, seconds: float | None = None) -> Iterator["DuckDBPyConnection"]:
    """It leaves half the processors to ingest. What does not fit in memory spills into `folder`."""
    import duckdb  # A monitor that keeps no rows never loads it.

    try:
        with TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=folder) as scratch:
            settings = {
                "memory_limit": _MEMORY,
                "threads": str(max((os.cpu_count() or 1) // 2, 1)),
                "temp_directory": scratch,
                "max_temp_directory_size": _SPILL,
                "autoinstall_known_extensions": "false",
                "preserve_insertion_order": "false",
            }
            with duckdb.connect(config=dict(settings)) as connection, _deadline(connection, seconds):
                connection.execute("SET enable_progress_bar = false")
                yield connection
    except (duckdb.InterruptException, duckdb.OutOfMemoryException) as error:
        if seconds is None:
            raise StorageError(f"cannot rewrite the kept rows in {folder}: {error}") from None
        raise InvalidQuery(
            f"the query needs over {seconds:g} seconds or {_MEMORY} of memory: ask for a shorter range"
        ) from None
    except (duckdb.IOException, duckdb.InvalidInputException, OSError) as error:
        raise StorageError(
            f"cannot use the kept rows in {folder} ({error}): free some disk space, or restore a backup"
        ) from None


@contextmanager
def _deadline(connection: "DuckDBPyConnection", seconds: float | None) -> Iterator[None]:
    done = threading.Event()

    def interrupt() -> None:
        done.wait(seconds)
        # Again and again, as an interrupt between two statements is lost.
        while not done.wait(0.01):
            connection.interrupt()

    watch = threading.Thread(target=interrupt, name="scorewatch-query-deadline", daemon=True)
    watch.start()
    try:
        yield
    finally:
        done.set()
        watch.join()


def literal(text: object) -> str:
    """Text as SQL."""
    return "('" + str(text).replace("'", "''").replace("\0", "' || chr(0) || '") + "')"


def parquet(paths: Iterable[Path]) -> str:
    """The SQL that reads these files as one table."""
    # DuckDB takes a path for a pattern.
    patterns = (str(path).translate({ord(sign): f"[{sign}]" for sign in "[*?"}) for path in paths)
    listed = ", ".join(map(literal, patterns))
    return f"read_parquet([{listed}], union_by_name = true, hive_partitioning = false)"
