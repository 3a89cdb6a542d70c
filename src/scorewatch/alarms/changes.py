"""Change points in each version's error rate and mean score. They mark the history, and page no one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from scorewatch.alarms.measures import error_track
from scorewatch.alarms.sources import Source, Sources
from scorewatch.engine.snapshot import Snapshot
from scorewatch.reports.early.scores import score_table
from scorewatch.reports.history import ChangePoint
from scorewatch.reports.scope import as_datetime
from scorewatch.stats.arrays import Array
from scorewatch.stats.changes import find_changes
from scorewatch.stats.levels import TOTAL, TRIALS
from scorewatch.tasks.base import Task

_POINTS_KEPT = 200


class Signal(Struct, frozen=True):
    """Storage format: add fields with defaults, and remove none."""

    version: str
    name: str
    # The next search starts here, after the last change.
    resume_from: float = 0
    found: int = 0
    points: list[ChangePoint] = []


class _Series(NamedTuple):
    starts: Array
    ends: Array
    counts: Array
    means: Array
    variances: Array
    scale: float = 1.0


def _error_rate(task: Task, sources: Sources, source: Source) -> _Series:
    track = error_track(task, source, sources.every_row(source))
    counts = track.sums[:, 0, TRIALS]
    errors = (1 - track.sums[:, 0, TOTAL] / np.maximum(counts, 1e-12)).clip(0, 1)
    return _Series(track.starts, track.ends, counts, errors, errors * (1 - errors))


def _mean_score(task: Task, sources: Sources, source: Source) -> _Series:
    table = score_table(task)
    assert table is not None
    entries = source.entries(table)
    scores = task.grid.lower_edges(entries.place % task.grid.size)
    counts, sums, squares = (entries.by_row(source.rows, 0, 1, scores**power)[:, 0] for power in range(3))
    means = sums / np.maximum(counts, 1)
    variances = np.maximum(squares / np.maximum(counts, 1) - means**2, 0)
    # ADWIN expects values between 0 and 1.
    scale = float(np.ptp(scores)) if task.is_raw and len(scores) else 1.0
    return _Series(source.ages.starts, source.ages.ends, counts, means, variances, scale or 1.0)


def signals_of(task: Task | None) -> dict[str, Callable[[Task, Sources, Source], _Series]]:
    if task is None:
        return {}
    return {"error_rate": _error_rate} | ({"mean_score": _mean_score} if score_table(task) else {})


def search(snapshot: Snapshot, signals: list[Signal]) -> list[Signal]:
    """The signals, with any changes in the buckets that have closed."""
    sources, task = Sources(snapshot), snapshot.task
    known = {(signal.version, signal.name): signal for signal in signals}
    if task is None or not snapshot.buckets:
        return signals
    for version in sources.versions:
        for name, series_of in signals_of(task).items():
            signal = known.get((version, name))
            if signal is None or sources.is_current(version):
                series = series_of(task, sources, sources.source(version))
                known[version, name] = _searched(signal or Signal(version, name), series, snapshot.now)
    return [signal for signal in known.values() if signal.version in sources.versions]


def _searched(signal: Signal, series: _Series, now: float) -> Signal:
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
