"""What amounts cost: CPU time to log and count labelled predictions, and for a report."""

import time

import numpy as np

from benchmarks.amounts.coverage import DAY, NOW, draw
from scorewatch import Monitor

COUNT = 100_000


def seconds(task, has_amounts):
    rng = np.random.default_rng(0)
    outputs, labels, amounts, _ = draw(rng, task, COUNT, 0)
    ids, made = np.arange(COUNT), np.sort(NOW - rng.uniform(0, 30 * DAY, COUNT))
    columns = outputs | {"timestamp": made} | ({"amount": amounts.round(2)} if has_amounts else {})
    with Monitor({"defaults": {"task": task}}, clock=lambda: NOW) as monitor:
        started = time.process_time()
        for part in np.split(ids, 20):
            monitor.log_predictions("m", part, **{name: own[part] for name, own in columns.items()})
            monitor.log_labels("m", part, labels[part], timestamp=made[part])
        monitor.report("m", window="1h")
        logged = time.process_time()
        monitor.report("m")
        return logged - started, time.process_time() - logged


def main():
    for task in ("binary", "multiclass", "ranking", "regression"):
        plain, weighted = (np.min([seconds(task, own) for _ in range(2)], axis=0) for own in (False, True))
        ingest, report = weighted / plain
        print(f"{task}: with amounts, ingest takes {ingest:.1f} times as long, and a report {report:.1f}")
