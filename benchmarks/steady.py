"""A steady stream that runs past the horizon and the retention, on a clock that runs fast."""

import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.workload import BATCH, labels, predictions
from scorewatch import Monitor
from tests.support.clock import DAY, Clock

DAYS, BATCHES_A_DAY = 36, 100
SETTINGS = {"horizon": "4d", "retention": "12d"}


def main():
    random, clock = np.random.default_rng(1), Clock()
    print(f"{BATCHES_A_DAY * BATCH:,} predictions and their labels a day, {SETTINGS}")
    with (
        tempfile.TemporaryDirectory() as folder,
        Monitor({"models": {"m": SETTINGS}}, folder, clock) as monitor,
    ):
        slowest = 0.0
        for batch in range(DAYS * BATCHES_A_DAY):
            numbers = np.arange(BATCH) + batch * BATCH
            made, known = predictions(numbers, random), labels(numbers - BATCHES_A_DAY * BATCH)
            clock.now += DAY / BATCHES_A_DAY
            started = time.perf_counter()
            monitor.log_predictions("m", made.pop("id"), **made)
            between = time.perf_counter()
            monitor.log_labels("m", known["id"], known["label"])
            slowest = max(slowest, between - started, time.perf_counter() - between)
            if (batch + 1) % (6 * BATCHES_A_DAY) == 0:
                disk = sum(path.stat().st_size for path in Path(folder).iterdir())
                memory = psutil.Process().memory_info().rss
                print(
                    f"Day {(batch + 1) // BATCHES_A_DAY}: {memory / 1e6:.0f} MB of memory, "
                    f"{disk / 1e6:.0f} MB of disk, slowest batch {slowest * 1000:.0f} ms"
                )
                slowest = 0.0
