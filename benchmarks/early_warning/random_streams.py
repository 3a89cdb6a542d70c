"""Steady streams whose task, traffic and delays are drawn at random. So every alarm on quality is false."""

from typing import NamedTuple

import numpy as np

from benchmarks.early_warning.label_shapes import Traffic, looks
from benchmarks.early_warning.streams import DAY, HOUR, MODEL, START, WEEK

DAYS, EVERY = 64, 3.3


def _binary(rng, count):
    actual = rng.random(count) < rng.uniform(0.05, 0.4)
    scores = 1 / (1 + np.exp(-rng.normal(np.where(actual, rng.uniform(0.3, 1.5), -2), 1.2)))
    flagged = scores >= 0.5
    truths = {
        "recall": lambda own: flagged[own & actual].mean(),
        "precision": lambda own: actual[own & flagged].mean(),
    }
    splits = {"positives": actual, "misses": actual & ~flagged, "mistakes": actual != flagged}
    return {"score": scores}, actual.astype(int), truths, splits


def _multiclass(rng, count):
    classes = rng.integers(3, 7)
    actual = rng.choice(classes, count, p=rng.dirichlet(np.full(classes, 5)))
    scores = np.exp(rng.normal(size=(count, classes)) + rng.uniform(1.2, 2.5) * np.eye(classes)[actual])
    is_right = scores.argmax(axis=1) == actual
    outputs = {"scores": scores / scores.sum(axis=1, keepdims=True)}
    splits = {"one class": actual == 0, "mistakes": ~is_right}
    return outputs, actual, {"accuracy": lambda own: is_right[own].mean()}, splits


def _regression(rng, count):
    values = rng.lognormal(rng.uniform(0, 4), 0.4, count)
    labels = values * rng.lognormal(0, rng.uniform(0.15, 0.5), count)
    errors = np.abs(values - labels)
    splits = {"large errors": errors > np.quantile(errors, 0.75), "large labels": labels > np.median(labels)}
    return {"value": values}, labels, {"mae": lambda own: errors[own].mean()}, splits


def _ranking(rng, count):
    places = np.minimum(rng.geometric(rng.uniform(0.3, 0.6), count), 8)
    truths = {"ndcg@5": lambda own: ((places <= 5) / np.log2(places + 1))[own].mean()}
    splits = {"poor searches": places > 2, "first places": places == 1}
    return {"ranking": np.tile(np.arange(1, 9), (count, 1))}, places[:, None], truths, splits


def _delays(rng, times):
    """Returns them, and their description."""
    mean, count = np.exp(rng.uniform(np.log(HOUR), np.log(8 * DAY))), len(times)
    shapes = {
        "exponential": rng.exponential(mean, count),
        "gamma": rng.gamma(3, mean / 3, count),
        "log-normal": rng.lognormal(np.log(mean) - 0.5, 1, count),
        "fixed": np.full(count, mean),
    }
    shape = rng.choice(list(shapes))
    delays, said = shapes[shape], f"{shape}, {mean / DAY:.2f} days"
    if period := rng.choice([0, DAY, WEEK], p=[0.6, 0.2, 0.2]):
        first = START + rng.choice([rng.random() * period, rng.integers(7) * DAY])
        known = first + np.ceil((times + delays - first) / period) * period + rng.uniform(0, 600, count)
        delays, said = known - times, f"{said}, in a batch every {period / DAY:.0f}"
    return delays, said


def stream(seed):
    """Returns the traffic, and its description."""
    rng = np.random.default_rng(seed)
    a_day = int(np.exp(rng.uniform(np.log(150), np.log(1500))))
    days = np.sort(rng.random(DAYS * a_day)) * DAYS
    share = (1 - rng.uniform(0, 0.7) * (days % 7 >= 5)) * (1 - rng.uniform(0, 0.9) * (days % 1 < 0.35))
    times = START + days[rng.random(len(days)) < share] * DAY
    task = rng.choice([_binary, _multiclass, _regression, _ranking])
    outputs, labels, truths, splits = task(rng, len(times))
    split = rng.choice(list(splits))
    (own, own_said), (rest, rest_said) = _delays(rng, times), _delays(rng, times)
    labelled = rng.choice([1, 1, 0.5])
    is_labelled, also = rng.random(len(times)) < labelled, rng.choice([0, 0, 0.3])
    is_own = splits[split] | (rng.random(len(times)) < also)
    delays, split = np.where(is_labelled, np.where(is_own, own, rest), np.inf), f"{split} and {also:.0%} more"
    said = (
        f"{task.__name__[1:]}, {a_day} a day, {labelled:.0%} labelled; {split}: {own_said}; else {rest_said}"
    )
    return Traffic(times, outputs, labels, delays, truths), said


class Result(NamedTuple):
    # For each look at a metric: the day, the truth, the observed value, the answer and its interval.
    rows: np.ndarray
    # The day and the message of each alarm on quality.
    alarms: list[tuple[float, str]]


def run(seed):
    traffic, rows, alarms = stream(seed)[0], [], {}
    days = np.arange(3 + seed % 7 * EVERY / 7, DAYS, EVERY)
    for day, (monitor, report, window) in zip(days, looks(traffic, days), strict=True):
        for key, truth in traffic.truths.items():
            own = report.metrics[key]
            rows.append((day, truth(window), report.observed[key].value, own.value, own.low, own.high))
        for alarm in monitor.alarms(MODEL):
            if alarm.kind.endswith(("_drop", "_rise")):
                alarms.setdefault(alarm.id, (day, alarm.message))
    return Result(np.array(rows, float), list(alarms.values()))
