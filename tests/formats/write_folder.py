"""Writes the kept data folder of the current format, with what the kept stores lack.

That is kept rows, amounts, censored cases, audits, regression and multilabel. Run it once a format.
"""

import json
import tarfile
import tempfile
from pathlib import Path

import numpy as np

from scorewatch import Monitor
from scorewatch.storage.format import FORMAT_VERSION
from tests.rows.write_format_2 import plain
from tests.support.clock import HOUR, NEW_YEAR, Clock

KEPT = Path(__file__).parent / "folders"
CONFIG = {"defaults": {"keep_rows": "30d"}}
IDS, LABELLED = np.arange(60), 40
SHARES = IDS * 37 % 101 / 101


def log_predictions(monitor):
    context = {
        "timestamp": NEW_YEAR - IDS * 5 * HOUR,
        "segments": {"shop": IDS % 3},
        "features": {"age": 20 + IDS, "plan": np.where(IDS % 4, "basic", "gold")},
    }
    monitor.log_predictions("fraud", IDS, score=SHARES, amount=IDS * 12.5, censored=SHARES > 0.9, **context)
    monitor.log_predictions("eta", IDS, value=SHARES * 90, **context)
    tags = np.column_stack([SHARES, SHARES[::-1]])
    monitor.log_predictions("posts", IDS, tags=tags, classes=["hate", "spam"], **context)


def log_labels(monitor, ids):
    monitor.log_labels("fraud", ids, ids % 3 == 0, audit=ids % 10 == 0)
    monitor.log_labels("eta", ids, ids * 1.5)
    monitor.log_labels("posts", ids, [[[], ["hate"], ["hate", "spam"]][own % 3] for own in ids])


def answers(monitor):
    found = {}
    for model in ("fraud", "eta", "posts"):
        report = monitor.report(model)
        metrics = {name: own.value for name, own in report.observed.items()}
        found[model] = {"counts": report.counts, "metrics": metrics, "rows": plain(monitor.rows(model))}
    return found


if __name__ == "__main__":
    KEPT.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, Monitor(CONFIG, clock=Clock()) as in_memory:
        with Monitor(CONFIG, scratch, Clock()) as monitor:
            for own in (monitor, in_memory):
                log_predictions(own)
                log_labels(own, IDS[:LABELLED])
        expected = {"as_kept": answers(in_memory)}
        log_labels(in_memory, IDS[LABELLED:])
        Path(scratch, "expected.json").write_text(json.dumps(expected | {"labelled": answers(in_memory)}))
        with tarfile.open(KEPT / f"format-{FORMAT_VERSION}.tar.xz", "x:xz") as archive:
            for name in ("scorewatch.db", "rows", "expected.json"):
                archive.add(Path(scratch, name), name)
