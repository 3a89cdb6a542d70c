"""Wrote crashed.tar.xz, under the release 2560c9b: a folder whose kept rows are ahead of its checkpoint."""

import shutil
import tarfile
import tempfile
from pathlib import Path

from scorewatch import Monitor

KEPT = Path(__file__).with_name("format_2") / "crashed.tar.xz"
CONFIG = {"defaults": {"keep_rows": "30d", "horizon": "1h"}}
HOUR, NOW = 3600, 1_767_225_600


def write(folder, copy):
    """That release told repeats apart by when they came. Each model has one that is now judged otherwise."""
    now = NOW - 2 * HOUR
    with Monitor(CONFIG, folder, lambda: now) as monitor:
        for model in ("fewer", "more"):
            monitor.log_predictions(model, ["a", "b"], score=0.1, version="v1", timestamp=now)
            monitor.log_label(model, "a", 1)
    with Monitor(CONFIG, folder, lambda: now) as monitor:
        monitor.log_predictions("more", ["a", "b"], score=0.2, version="v2", timestamp=now)
        # It took this for a duplicate.
        monitor.log_prediction("more", "b", score=0.3, version="v1", timestamp=now - 5 * HOUR)
        now = NOW
        # By now it had forgotten both ids, so it counted the first again, and gave the second a new key.
        monitor.log_prediction("fewer", "a", score=0.1, version="v1", timestamp=now - 2 * HOUR)
        monitor.log_prediction("fewer", "b", score=0.2, version="v2")
        for model in ("fewer", "more"):
            monitor.log_predictions(model, ["c", "d", "e"], score=0.9, version="v1")
            monitor.log_label(model, "c", 0)
            monitor.rows(model)
            monitor.log_prediction(model, "f", score=0.9, version="v1")
        shutil.copytree(folder, copy)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(KEPT, "x:xz") as archive:
        write(Path(scratch, "data"), copy := Path(scratch, "copy"))
        for name in ("scorewatch.db", "scorewatch.db-wal", "rows"):
            archive.add(copy / name, name)
