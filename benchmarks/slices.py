"""200 slices with 90 days of history: the memory for the counts, and a scrape while events come in."""

import statistics
import tempfile
import threading
import time
from itertools import takewhile
from pathlib import Path

import numpy as np
import psutil

from benchmarks.workload import in_columns, is_positive, labels, predictions, scores_of, send
from scorewatch.config import Config
from scorewatch.intake.table import table_of
from scorewatch.service.base import Submission
from scorewatch.service.local import LocalService
from tests.support.clock import HOUR, Clock
from tests.support.servers import Server

DAYS, SLICES, AN_HOUR = 90, 200, 10_000
SHOPS = np.array([f"shop-{number}" for number in range(SLICES)])


def build_history(folder):
    """Returns the bytes of the counts. The clock runs through the days, so only the last week is held."""
    random, clock = np.random.default_rng(1), Clock(time.time() - DAYS * 24 * HOUR)
    service = LocalService(Config(), folder, clock)
    for hour in range(DAYS * 24):
        clock.now += HOUR
        ids = np.arange(AN_HOUR) + hour * AN_HOUR
        times = clock.now - random.random(AN_HOUR) * HOUR
        scores = scores_of(ids, random)
        made = {
            "id": ids,
            "score": scores,
            "timestamp": times,
            "segments": {"shop": random.choice(SHOPS, AN_HOUR)},
        }
        known = {
            "id": ids,
            "label": is_positive(ids),
            "timestamp": np.minimum(times + random.exponential(600, AN_HOUR), clock.now),
        }
        service.ingest(
            [
                Submission("m", kind, table_of(kind, columns))
                for kind, columns in (("predictions", made), ("labels", known))
            ]
        )
    size = sum(bucket.nbytes for bucket in service.snapshot("m").buckets)
    service.close()
    return size


def timed_scrapes(server, count):
    seconds = []
    for _ in range(count):
        started = time.perf_counter()
        text = server.get("/metrics").data
        seconds.append(time.perf_counter() - started)
    return seconds, sum(not line.startswith(b"#") for line in text.splitlines())


def more_events(batches):
    random, requests = np.random.default_rng(2), []
    for batch in range(batches):
        numbers = np.arange(1_000) + batch * 1_000
        made = predictions(numbers, random) | {"segments": {"shop": random.choice(SHOPS, 1_000).tolist()}}
        requests += [in_columns("predictions", made), in_columns("labels", labels(numbers))]
    return requests


def main():
    with tempfile.TemporaryDirectory() as folder:
        size = build_history(Path(folder) / "data")
        print(
            f"{DAYS * 24 * AN_HOUR:,} labelled predictions in {SLICES} slices: {size / 1e6:.0f} MB of counts"
        )
        requests, under_load = more_events(3_000), []
        with Server(folder) as server:
            (first, *later), series = timed_scrapes(server, 12)
            memory = psutil.Process(server.process.pid).memory_info().rss
            scraper = threading.Thread(target=lambda: under_load.extend(timed_scrapes(server, 5)[0]))
            scraper.start()
            timing = send(server.port, takewhile(lambda _: scraper.is_alive(), requests), 1)
            scraper.join()
    print(f"The whole server, with a week of predictions held: {memory / 1e6:.0f} MB")
    print(f"A scrape of {series:,} series: median {statistics.median(later):.2f} s, the first {first:.2f} s")
    print(f"With one connection sending all it can: median {statistics.median(under_load):.2f} s")
    rate = len(timing.replies) * 1_000 / timing.seconds
    print(f"Ingest meanwhile: {rate:,.0f} events/s, slowest reply {max(timing.replies) * 1000:.0f} ms")
