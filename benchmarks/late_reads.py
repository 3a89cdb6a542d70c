"""What it costs to read a model whose labels come late, so that every answer needs the correction."""

import json
import logging
import time

import numpy as np
from prometheus_client import CollectorRegistry

from benchmarks.servers import call, checkouts
from scorewatch import Monitor
from tests.support.clock import DAY, Clock

PREDICTIONS, DAYS, SEGMENT_VALUES, CLASSES = 150_000, 60, 20, 10
NEW_EVENTS, SECONDS_APART, ROUNDS = 50, 15, 3
TASKS = "binary", "regression", "multiclass"


def traffic(task, count, random):
    """The outputs, labels and delays. The labels of mistakes take days, and the others hours."""
    if task == "regression":
        values = random.lognormal(0.9, 0.3, count)
        labels = values * random.lognormal(0.05, 0.4, count)
        return {"value": values}, labels, labels * DAY
    if task == "binary":
        labels = (random.random(count) < 0.2).astype(int)
        scores = 1 / (1 + np.exp(-random.normal(2.6 * labels - 2, 1.2)))
        outputs, is_wrong = {"score": scores}, (scores >= 0.5) != labels
    else:
        labels = random.integers(0, CLASSES, count)
        odds = np.exp(random.normal(0, 1.5, (count, CLASSES)) + 4 * np.eye(CLASSES)[labels])
        outputs = {"scores": odds / odds.sum(axis=1, keepdims=True), "classes": list(range(CLASSES))}
        is_wrong = odds.argmax(axis=1) != labels
    return outputs, labels, random.exponential(np.where(is_wrong, 3 * DAY, DAY / 4))


def sender(monitor, task):
    """A function that logs what happened between two times."""
    random, count = np.random.default_rng(0), PREDICTIONS + ROUNDS * NEW_EVENTS
    outputs, labels, delays = traffic(task, count, random)
    ages = np.append(
        -random.random(PREDICTIONS) * DAYS * DAY, np.linspace(1, ROUNDS * SECONDS_APART, count - PREDICTIONS)
    )
    times, shops = Clock().now + ages, random.integers(0, SEGMENT_VALUES, count)

    def send(start, end):
        new = np.flatnonzero((times > start) & (times <= end))
        own = {name: column if name == "classes" else column[new] for name, column in outputs.items()}
        monitor.log_predictions("m", new, timestamp=times[new], segments={"shop": shops[new]}, **own)
        if len(new := np.flatnonzero((times + delays > start) & (times + delays <= end))):
            monitor.log_labels("m", new, labels[new], timestamp=(times + delays)[new])

    return send


def reads_of(monitor, clock):
    registry = CollectorRegistry()
    registry.register(monitor.collector())
    return {
        "a report": lambda: monitor.report("m", window="7d"),
        "a history of 30 days": lambda: monitor.history("m", start=clock.now - 30 * DAY, step="1d"),
        "the alarms": monitor.alarms,
        "the series": lambda: list(registry.collect()),
    }


def measure(task):
    """Each read comes after new events, and the median of its times is printed."""
    logging.disable(logging.WARNING)
    clock, spent = Clock(), {}
    # The baseline discards labels past its horizon.
    with Monitor({"models": {"m": {"horizon": "14d"}}}, clock=clock) as monitor:
        send, reads = sender(monitor, task), reads_of(monitor, clock)
        send(0, clock.now)
        for _ in range(ROUNDS):
            for name, read in reads.items():
                clock.now += SECONDS_APART / len(reads)
                send(clock.now - SECONDS_APART / len(reads), clock.now)
                buckets = monitor._service.snapshot("m").buckets
                if name == "the series":
                    monitor.alarms()
                started = time.process_time()
                read()
                spent.setdefault(name, []).append(time.process_time() - started)
    found = {name: f"{np.median(own):.3f} s" for name, own in spent.items()}
    print(json.dumps({"the counts": f"{sum(bucket.nbytes for bucket in buckets) / 1e6:.1f} MB"} | found))


def main():
    for task in TASKS:
        for title, prefix in checkouts().items():
            found = json.loads(call(prefix, measure, task))
            print(f"{task}, {title}:", "; ".join(f"{name} {own}" for name, own in found.items()), flush=True)
