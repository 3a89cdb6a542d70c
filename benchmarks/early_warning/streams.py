"""Simulated traffic for a binary model, and its replay into a real Monitor on a fake clock."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from scorewatch import Monitor

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86400, 7 * 86400
# Monday 2025-01-06, 00:00 UTC.
START = 1_736_121_600
MODEL = "fraud"

# From a generator and the times of some predictions, the times of their labels; infinity for never.
Delay = Callable[[np.random.Generator, np.ndarray], np.ndarray]


def at_once(rng, times):
    return times


def never(rng, times):
    return np.full(len(times), np.inf)


def constant(seconds):
    return lambda rng, times: times + seconds


def exponential(mean):
    return lambda rng, times: times + rng.exponential(mean, len(times))


def gamma(shape, scale, longest):
    return lambda rng, times: times + np.minimum(rng.gamma(shape, scale, len(times)), longest)


def long_tail(median, sigma, longest):
    """Log-normal. A label later than `longest` never comes."""

    def draw(rng, times):
        delays = rng.lognormal(np.log(median), sigma, len(times))
        return times + np.where(delays <= longest, delays, np.inf)

    return draw


def batched(delay, period):
    """Each label waits for the next batch, and takes the batch's time."""
    return lambda rng, times: START + np.ceil((delay(rng, times) - START) / period) * period


def only_some(delay, share):
    return lambda rng, times: np.where(rng.random(len(times)) < share, delay(rng, times), np.inf)


def switching(before, after, when):
    return lambda rng, times: np.where(times < when, before(rng, times), after(rng, times))


@dataclass(frozen=True)
class Delays:
    caught: Delay = at_once
    missed: Delay = at_once
    false_alarm: Delay = at_once
    cleared: Delay = at_once


@dataclass
class Stream:
    """Predictions in time order. Without `decisions`, a score of 0.5 or more flags a case."""

    times: np.ndarray
    scores: np.ndarray | None
    actual: np.ndarray
    label_times: np.ndarray
    versions: np.ndarray | None = None
    segments: dict[str, np.ndarray] = field(default_factory=dict)
    decisions: np.ndarray | None = None

    @property
    def flagged(self):
        return self.scores >= 0.5 if self.decisions is None else self.decisions

    def between(self, start, end):
        return (self.times >= start) & (self.times < end)

    def recall(self, chosen):
        positives = chosen & self.actual
        return float(self.flagged[positives].mean()) if positives.any() else None

    def precision(self, chosen):
        flagged = chosen & self.flagged
        return float(self.actual[flagged].mean()) if flagged.any() else None


def simulate(rng, times, actual, recall, false_positive_rate=0.1, delays=None, **columns):
    """A stream whose `recall` and `false_positive_rate` are one number each, or one for each prediction."""
    delays = delays or Delays()
    flagged = rng.random(len(times)) < np.where(actual, recall, false_positive_rate)
    # On either side of the threshold, positives tend to score higher.
    within_side = rng.beta(np.where(actual, 2.0, 1.2), np.where(actual, 1.5, 2.5))
    scores = (flagged + within_side.clip(0.001, 0.999)) / 2
    label_times = np.empty(len(times))
    for cell, delay in (
        (flagged & actual, delays.caught),
        (~flagged & actual, delays.missed),
        (flagged & ~actual, delays.false_alarm),
        (~flagged & ~actual, delays.cleared),
    ):
        label_times[cell] = delay(rng, times[cell])
    return Stream(times, scores, actual, label_times, **columns)


def even_traffic(rng, count, seconds, prevalence=0.5):
    """The times and the true classes of `count` predictions, evenly spaced from START."""
    return START + (np.arange(count) + 0.5) * seconds / count, rng.random(count) < prevalence


def daily_traffic(rng, positives, negatives):
    """Times and true classes, from the number of each to expect on each day."""
    counts = rng.poisson(np.concatenate([positives, negatives]))
    days = np.repeat(np.tile(np.arange(len(positives)), 2), counts)
    times = START + (days + rng.random(len(days))) * DAY
    order = times.argsort()
    return times[order], order < counts[: len(positives)].sum()


class Replay:
    """A Monitor that has been sent what had happened by `now`, and nothing more."""

    def __init__(self, stream, settings=None, data_dir=None):
        self.stream = stream
        self.now = min(float(START), stream.times[0])
        self._config = {"models": {MODEL: settings or {}}}
        self._data_dir = data_dir
        self._label_order = stream.label_times.argsort(kind="stable")
        self._label_times = stream.label_times[self._label_order]
        self._predictions_sent = self._labels_sent = 0
        self.monitor = self._open()

    def _open(self):
        return Monitor(self._config, self._data_dir, clock=lambda: self.now)

    def restart(self):
        self.monitor.close()
        self.monitor = self._open()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.monitor.close()

    def advance(self, now):
        self.now = float(now)
        self.send_predictions()
        self.send_labels()
        return self

    def send_predictions(self):
        stream = self.stream
        rows = np.arange(self._predictions_sent, stream.times.searchsorted(self.now, side="right"))
        self._predictions_sent += len(rows)
        if len(rows):
            self.monitor.log_predictions(
                MODEL,
                rows,
                score=None if stream.scores is None else stream.scores[rows],
                predicted=None if stream.decisions is None else stream.decisions[rows],
                timestamp=stream.times[rows],
                version=None if stream.versions is None else stream.versions[rows],
                segments={name: values[rows] for name, values in stream.segments.items()},
            )

    def send_labels(self):
        rows = self._label_order[self._labels_sent : self._label_times.searchsorted(self.now, side="right")]
        self._labels_sent += len(rows)
        if len(rows):
            labels = self.stream.actual[rows].astype(int)
            self.monitor.log_labels(MODEL, rows, labels, timestamp=self.stream.label_times[rows])

    def report(self, **query):
        return self.monitor.report(MODEL, **query)

    def alarms(self, *kinds):
        return [alarm for alarm in self.monitor.alarms(MODEL) if not kinds or alarm.kind in kinds]
