"""What features and kept rows cost: the server's processor time and memory, and the time of `explain`."""

import tempfile
import time
import tracemalloc

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

from benchmarks import workload
from benchmarks.servers import processor_seconds
from scorewatch import Monitor
from tests.support.clock import DAY, HOUR, MINUTE, Clock
from tests.support.servers import Server

FEATURES, ROUNDS = 50, 3
KEEP_ROWS = '[models.m]\nkeep_rows = "30d"\n'


def features_of(count, random):
    """30 real numbers, 10 whole ones and 10 categories."""
    columns = {f"real{place}": random.lognormal(place / 5, 1, count).round(4) for place in range(30)}
    columns |= {f"whole{place}": random.poisson(3 + 5 * place, count) for place in range(10)}
    return columns | {f"text{place}": random.choice(workload.COUNTRIES, count) for place in range(10)}


def requests_of(count, with_features, with_labels, as_rows=False):
    random, requests = np.random.default_rng(0), []
    for start in range(0, count, workload.BATCH):
        numbers = np.arange(start, start + workload.BATCH)
        columns = workload.predictions(numbers, random)
        features = {
            name: own.tolist() for name, own in features_of(len(numbers), random).items() if with_features
        }
        if as_rows:
            by_row = {"features": workload.as_rows(features)} if features else {}
            requests.append(workload.request("predictions", workload.as_rows(columns | by_row)))
        else:
            requests.append(
                workload.in_columns("predictions", columns | ({"features": features} if features else {}))
            )
        if with_labels:
            requests.append(workload.in_columns("labels", workload.labels(numbers)))
    return requests


def server_seconds(requests, config=None):
    """Of processor time until all is counted and written, and on the clock until the last reply.

    The first request only warms the server up.
    """
    with tempfile.TemporaryDirectory() as folder, Server(folder, config) as server:

        def after(some):
            timing = workload.send(server.port, some, 1)
            assert server.get("/v1/models").status == 200
            assert not config or server.get("/v1/models/m/rows", limit=1, end=1).status == 200
            return processor_seconds(server), timing.seconds

        started, _ = after(requests[:1])
        return np.subtract(after(requests[1:]), [started, 0])


def compare(title, ours, plain):
    pairs = [(server_seconds(*ours), server_seconds(*plain)) for _ in range(ROUNDS)]
    processor, clock = np.median([own / other for own, other in pairs], axis=0)
    print(f"{title}: {processor:.2f} times the processor time, and {clock:.2f} times as long")


def ingest():
    for form, as_rows in (("columns", False), ("rows", True)):
        ours, plain = ([requests_of(200_000, own, False, as_rows)] for own in (True, False))
        compare(f"A prediction with {FEATURES} features against one with none, as {form}", ours, plain)
    for title, count, with_features in (("no", 500_000, False), (FEATURES, 200_000, True)):
        requests = requests_of(count, with_features, True)
        compare(f"Keeping rows against not, with {title} features", (requests, KEEP_ROWS), (requests,))


def traced(monitor):
    monitor._service.snapshot("m")
    return tracemalloc.get_traced_memory()[0]


def memory():
    random, clock = np.random.default_rng(0), Clock()
    features, held = features_of(50_000, random), []
    for own in (features, None):
        monitor = Monitor(clock=clock)
        tracemalloc.start()
        for part in range(8):
            monitor.log_predictions("m", np.arange(50_000) + 50_000 * part, score=0.5, features=own)
        held.append(traced(monitor) / 400_000)
        tracemalloc.stop()
    print(f"A held prediction: {held[0]:.1f} bytes with features, {held[1]:.1f} without")
    ages = [*range(399 * DAY, 8 * DAY, -DAY), *range(8 * DAY, 3 * HOUR, -HOUR), *range(3 * HOUR, 0, -MINUTE)]
    features, monitor = {name: own[:2000] for name, own in features.items()}, Monitor(clock=clock)
    tracemalloc.start()
    for part, age in enumerate(ages):
        monitor.log_predictions(
            "m", np.arange(2000) + 2000 * part, score=0.5, features=features, timestamp=clock.now - age
        )
    counted = traced(monitor)
    monitor._service._engine.models["m"].counters.features.delete(["default"], range(2**32))
    print(f"The counts of {FEATURES} features for 400 days: {(counted - traced(monitor)) / 1e6:.0f} MB")
    tracemalloc.stop()


def explain(count=1_000_000):
    random, clock = np.random.default_rng(0), Clock()
    with tempfile.TemporaryDirectory() as folder:
        with Monitor({"models": {"m": {"keep_rows": "30d"}}}, folder, clock) as monitor:
            for start in range(0, count, 50_000):
                ids, features = np.arange(start, start + 50_000), features_of(50_000, random)
                clock.now += 2 * DAY * (start == count // 2)
                features["real3"][:] *= 1 + (start >= count // 2)
                scores = features["real3"] / (2 + features["real3"])
                monitor.log_predictions("m", ids, score=scores, features=features)
                monitor.log_labels("m", ids, random.random(len(ids)) < scores)
            monitor.export("m", path := f"{folder}/rows.parquet")
            started = time.process_time(), time.perf_counter()
            assert monitor.explain("m", window="24h").features[0].name == "real3"
            ours = time.process_time() - started[0], time.perf_counter() - started[1]
        frame = pd.read_parquet(path)
    started = time.process_time(), time.perf_counter()
    is_recent = frame["timestamp"] == frame["timestamp"].max()
    for name in frame.filter(like="features."):
        before, after = frame[name][~is_recent], frame[name][is_recent]
        if "text" in name:
            before.value_counts(normalize=True).sub(after.value_counts(normalize=True)).abs().sum()
        else:
            ks_2samp(before, after, method="asymp")
    peer = time.process_time() - started[0], time.perf_counter() - started[1]
    print(
        f"explain on {count:,} rows: {ours[0]:.1f} s of processor time ({ours[1]:.1f} s in all), against "
        f"{peer[0]:.1f} s ({peer[1]:.1f} s) for the drift alone by pandas and scipy, in memory"
    )


def main():
    ingest()
    memory()
    explain()
