"""100 classes, 20 segment values and 99 days: the memory of the counts, and the peak of each kind of read."""

import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.servers import call, checkouts, commands, processor_seconds
from scorewatch import Monitor
from tests.support.clock import DAY, Clock
from tests.support.servers import Server

CLASSES, SEGMENT_VALUES, DAYS, A_DAY = 100, 20, 99, 5_000
# Long enough for the first evaluation, which loads river.
IDLE_SECONDS = 20
READS = {
    "a report": "/v1/models/m/report",
    "a report of one segment value": "/v1/models/m/report?segment=shop:3",
    "the history": "/v1/models/m/history",
    "the page of all days": "/?model=m&window=all",
    "a scrape": "/metrics",
}


def build(folder):
    random, clock = np.random.default_rng(0), Clock(time.time() - DAYS * DAY)
    with Monitor(data_dir=Path(folder, "data"), clock=clock) as monitor:
        for day in range(DAYS):
            clock.now += DAY
            ids, labels = np.arange(A_DAY) + day * A_DAY, random.integers(0, CLASSES, A_DAY)
            odds = np.exp(random.normal(0, 1.5, (A_DAY, CLASSES)) + 5 * np.eye(CLASSES)[labels])
            times = clock.now - random.random(A_DAY) * DAY
            monitor.log_predictions(
                "m",
                ids,
                scores=odds / odds.sum(axis=1, keepdims=True),
                classes=list(range(CLASSES)),
                segments={"shop": random.integers(0, SEGMENT_VALUES, A_DAY)},
                timestamp=times,
            )
            monitor.log_labels("m", ids, labels, timestamp=times)
        size = sum(bucket.nbytes for bucket in monitor._service.snapshot("m").buckets)
    print(
        f"  The counts: {size / DAYS / 1e6:.2f} MB a day; {time.process_time():.0f} s to load them",
        flush=True,
    )


def megabytes(server, field):
    """Linux keeps each process's resident size, and its peak."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


def main():
    for title, prefix in checkouts().items():
        print(title, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            print(call(prefix, build, folder), end="")
            with Server(folder, command=commands()[title]) as server:
                started = megabytes(server, "VmRSS")
                time.sleep(IDLE_SECONDS)
                at_rest = megabytes(server, "VmRSS")
                print(f"  Just started: {started:.0f} MB. At rest: {at_rest:.0f} MB")
                for name, path in READS.items():
                    before = processor_seconds(server)
                    assert server.get(path).status == 200
                    peak, seconds = megabytes(server, "VmHWM"), processor_seconds(server) - before
                    print(
                        f"  After {name}: peaks of {peak / started:.2f} and {peak / at_rest:.2f} times; "
                        f"{seconds:.1f} s",
                        flush=True,
                    )
