"""Change points in each version's error rate and mean score. They mark the history, and page no one."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from scorewatch.analysis.alarms.history import ModelHistory
from scorewatch.counts.scope import as_datetime
from scorewatch.counts.snapshot import Snapshot
from scorewatch.results import ChangePoint
from scorewatch.stats.arrays import Array
from scorewatch.stats.changes import find_changes
from scorewatch.stats.estimates import TRIALS
from scorewatch.stats.grid import RAW_SCORES
from scorewatch.tasks.base import Task
from scorewatch.tasks.measures import Measure
from scorewatch.tasks.registry import task_of
from scorewatch.tasks.specs import spec_of

_POINTS_KEPT = 200


class Signal(Struct, frozen=True):
    """Storage format: add fields with defaults, and remove none."""

    version: str
    name: str
    # The next search starts here, after the last change.
    resume_from: float = 0
    found: int = 0
    points: list[ChangePoint] = []


class _BucketMeans(NamedTuple):
    starts: Array
    ends: Array
    counts: Array
    means: Array
    variances: Array
    scale: float = 1.0


def _error_rate(success: Measure, history: ModelHistory, version: str) -> _BucketMeans:
    series = success.build(history.every_row(history.cohorts(version)))
    counts = series.sums[:, 0, TRIALS]
    errors = 1 - series.read(series.sums[:, 0]).value
    return _BucketMeans(series.starts, series.ends, counts, errors, errors * (1 - errors))


def _mean_score(history: ModelHistory, version: str) -> _BucketMeans:
    assert history.scores is not None
    cohorts, grid = history.cohorts(version), history.scores.grid
    entries = cohorts.entries(history.scores.table)
    scores = grid.lower_edges(entries.place % grid.size)
    counts, sums, squares = (entries.by_row(cohorts.rows, 0, 1, scores**power)[:, 0] for power in range(3))
    means = sums / np.maximum(counts, 1)
    variances = np.maximum(squares / np.maximum(counts, 1) - means**2, 0)
    # ADWIN expects values between 0 and 1.
    scale = float(np.ptp(scores)) if grid is RAW_SCORES and len(scores) else 1.0
    return _BucketMeans(cohorts.ages.starts, cohorts.ages.ends, counts, means, variances, scale or 1.0)


def signals_of(task: Task) -> dict[str, Callable[[ModelHistory, str], _BucketMeans]]:
    """The error rate is 1 less the accuracy, or else 1 less the first measure that runs from 0 to 1."""
    shares = [
        own
        for own in task.measures()
        if (spec := spec_of(task.metrics, own.metric)) and spec.high == 1 and not own.by_amount
    ]
    signals: dict[str, Callable[[ModelHistory, str], _BucketMeans]] = {}
    if shares:
        signals["error_rate"] = partial(_error_rate, min(shares, key=lambda own: own.metric != "accuracy"))
    return signals | ({"mean_score": _mean_score} if task.schema.scores else {})


def search(snapshot: Snapshot, signals: list[Signal]) -> list[Signal]:
    """The signals, with any changes in the buckets that have closed."""
    if (task := task_of(snapshot)) is None or not snapshot.buckets:
        return signals
    history = ModelHistory(snapshot, task)
    known = {(signal.version, signal.name): signal for signal in signals}
    for version in history.versions:
        for name, means_of in signals_of(history.task).items():
            signal = known.get((version, name))
            if signal is None or history.is_current(version):
                means = means_of(history, version)
                known[version, name] = _searched(signal or Signal(version, name), means, snapshot.now)
    return [signal for signal in known.values() if signal.version in history.versions]


def _searched(signal: Signal, series: _BucketMeans, now: float) -> Signal:
    rows = (series.starts >= signal.resume_from) & (series.ends <= now) & (series.counts > 0)
    starts, ends, counts, means, variances = (column[rows] for column in series[:5])
    changes, resume_row = find_changes(counts, means, variances, series.scale)
    points = [
        ChangePoint(as_datetime(starts[row]), signal.version, signal.name, before, after)
        for row, before, after in changes
    ]
    resume_from = float(ends[resume_row - 1]) if resume_row else signal.resume_from
    kept = [*signal.points, *points][-_POINTS_KEPT:]
    return Signal(signal.version, signal.name, resume_from, signal.found + len(points), kept)
