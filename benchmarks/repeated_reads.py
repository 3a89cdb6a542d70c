"""What the alarms and a 7-day report cost after a few new events, on a model with a month of history."""

import statistics
import time

import numpy as np

from benchmarks.servers import call, checkouts
from benchmarks.workload import is_positive, scores_of
from scorewatch import Monitor
from tests.support.clock import DAY, Clock

HISTORY, SEGMENT_VALUES, NEW_EVENTS = 50_000, 10, 50
SECONDS_APART, READS, ROUNDS = 15, 80, 3


def log(monitor, ids, now, seconds, random):
    times = now - random.random(len(ids)) * seconds
    segments = {"shop": random.integers(0, SEGMENT_VALUES, len(ids))}
    monitor.log_predictions("m", ids, score=scores_of(ids, random), timestamp=times, segments=segments)
    label_times = np.minimum(times + random.exponential(600, len(ids)), now)
    monitor.log_labels("m", ids, is_positive(ids), timestamp=label_times)


def milliseconds_a_read():
    """The mean, so that the reads which must start afresh are in it."""
    random, clock, spent = np.random.default_rng(0), Clock(), []
    with Monitor(clock=clock) as monitor:
        log(monitor, np.arange(HISTORY), clock.now, 30 * DAY, random)
        for read in range(READS + 1):
            clock.now += SECONDS_APART
            ids = HISTORY + read * NEW_EVENTS + np.arange(NEW_EVENTS // 2)
            log(monitor, ids, clock.now, SECONDS_APART, random)
            started = time.process_time()
            monitor.alarms()
            monitor.report("m", window="7d")
            spent.append(time.process_time() - started)
    print(1000 * statistics.mean(spent[1:]))


def main():
    rounds = [
        {title: float(call(prefix, milliseconds_a_read)) for title, prefix in checkouts().items()}
        for _ in range(ROUNDS)
    ]
    for title in checkouts():
        print(f"{title}: {statistics.median(own[title] for own in rounds):.1f} ms of processor time")
