"""Many models on one server, all with fresh events: how long a scrape takes, and how old its metrics are."""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.workload import is_positive, scores_of
from scorewatch import Client, Monitor
from tests.support.clock import DAY
from tests.support.servers import Server, samples_of, values_of

FLEETS = (25, 200)
DAYS, PREDICTIONS, SEGMENT_VALUES = 30, 50_000, 10
SCRAPES, SCRAPE_INTERVAL = 8, 15


def log(target, model, ids, seconds, random):
    """Predictions spread over the last seconds, with their labels."""
    now = time.time()
    times = now - random.random(len(ids)) * seconds
    scores = scores_of(ids, random)
    segments = {"shop": random.integers(0, SEGMENT_VALUES, len(ids))}
    target.log_predictions(model, ids, score=scores, timestamp=times, segments=segments)
    label_times = np.minimum(times + random.exponential(600, len(ids)), now)
    target.log_labels(model, ids, is_positive(ids), timestamp=label_times)


def measure(count):
    random, models = np.random.default_rng(count), [f"model-{number}" for number in range(count)]
    seconds, oldest = [], 0
    with tempfile.TemporaryDirectory() as folder:
        with Monitor(data_dir=Path(folder) / "data") as monitor:
            for model in models:
                log(monitor, model, np.arange(PREDICTIONS), DAYS * DAY, random)
        with Server(folder) as server, Client(server.url) as client:
            for scrape in range(SCRAPES):
                for model in models:
                    log(client, model, PREDICTIONS + 10 * scrape + np.arange(10), SCRAPE_INTERVAL, random)
                assert client.flush(60)
                started = time.perf_counter()
                text = server.get("/metrics").data.decode()
                seconds.append(time.perf_counter() - started)
                samples = samples_of(text)
                oldest = max(oldest, *values_of(samples, "scorewatch_metrics_age_seconds"))
                time.sleep(max(started + SCRAPE_INTERVAL - time.perf_counter(), 0))
    first, *later = seconds
    print(
        f"{count} models, {len(samples):,} series: a scrape takes {statistics.median(later):.1f} s, "
        f"at most {max(later):.1f} s, the first {first:.1f} s. The oldest metrics: {oldest:.0f} s"
    )


def main():
    for count in FLEETS:
        measure(count)
