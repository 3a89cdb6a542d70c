"""The data of the plot of metrics over time, or over a file's rows."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from scorewatch.analysis.reports.history import history_of
from scorewatch.counts.scope import Scope
from scorewatch.counts.timeline import DAY, HOUR, MINUTE
from scorewatch.page import wording
from scorewatch.results import UNDEFINED, Alarm, ChangePoint, History, Metrics, Point, Report
from scorewatch.tasks.registry import TASKS

_STEPS = (
    *(1, 2, 5, 10, 30),
    *(MINUTE * minutes for minutes in (1, 2, 5, 10, 30)),
    *(HOUR * hours for hours in (1, 3, 6, 12)),
    *(DAY * days for days in (1, 2, 7, 30, 91, 365, 3650)),
)
_MOST_VERSION_MARKS = 6
_MOST_CHANGE_MARKS = 30
_STATES = ("labelled", "defaulted", "pending", "expired")


class Line(Struct):
    """None is undefined, and is drawn as a gap."""

    value: list[float | None]
    low: list[float | None]
    high: list[float | None]


class MetricLines(Struct):
    name: str
    observed: Line
    corrected: Line | None
    # It cannot pass 1.
    is_rate: bool


class Mark(Struct):
    kind: Literal["alarm", "change", "version"]
    at: float
    text: str


class TimePlot(Struct):
    """Positions are epoch seconds, or row numbers."""

    axis: Literal["time", "rows"]
    span: tuple[float, float]
    starts: list[float]
    ends: list[float]
    periods: list[str]
    counts: dict[str, list[int]]
    series: dict[str, MetricLines]
    marks: list[Mark]
    first: str


class _Period(NamedTuple):
    start: float
    end: float
    name: str
    counts: dict[str, int]
    observed: Metrics
    corrected: Metrics


def span_of(scope: Scope) -> tuple[float, float]:
    """The range, less the time before the model began. A feed that has stopped leaves an empty stretch."""
    snapshot = scope.snapshot
    if not scope.buckets:
        return scope.start, scope.end
    # A tenth more, as the newest point's period runs on past now.
    start, latest = max(scope.start, snapshot.buckets[0].start), max(snapshot.now, scope.buckets[-1].end)
    return start, min(scope.end, latest + (latest - start) / 10)


def history_in(scope: Scope, most_points: int) -> History:
    """With points no finer than the widest bucket, so that they are alike."""
    start, end = span_of(scope)
    widest = max((bucket.end - bucket.start for bucket in scope.buckets), default=1)
    fitting = (step for step in _STEPS if step % widest == 0 and step * most_points >= end - start)
    return history_of(scope.snapshot, scope.query, next(fitting, _STEPS[-1]))


def over_time(
    points: Sequence[Point | Report], task: str, first: str, marks: Sequence[Mark] = ()
) -> TimePlot | None:
    periods = [
        _Period(
            point.start.timestamp(),
            point.end.timestamp(),
            wording.period(point.start, point.end),
            point.counts,
            point.metrics,
            point.corrected,
        )
        for point in points
        if point.start and point.end
    ]
    return _timeline("time", periods, task, first, marks)


def over_rows(
    chunks: Sequence[Report], rows: Sequence[tuple[int, int]], task: str, first: str
) -> TimePlot | None:
    periods = [
        _Period(start - 1, end, f"Rows {start:,} to {end:,}", chunk.counts, chunk.metrics, {})
        for chunk, (start, end) in zip(chunks, rows, strict=True)
    ]
    return _timeline("rows", periods, task, first, ())


def _timeline(
    axis: Literal["time", "rows"], periods: list[_Period], task: str, first: str, marks: Sequence[Mark]
) -> TimePlot | None:
    if not periods:
        return None
    series = {}
    for key in dict.fromkeys(key for period in periods for key in period.observed):
        observed = _line([period.observed for period in periods], key)
        corrected = _line([period.corrected for period in periods], key)
        adds_something = any(
            value not in (None, seen) for value, seen in zip(corrected.value, observed.value, strict=True)
        )
        spec = TASKS[task].spec(key)
        series[key] = MetricLines(
            wording.metric_name(key, task),
            observed,
            corrected if adds_something else None,
            not spec or spec.high == 1,
        )
    return TimePlot(
        axis,
        (periods[0].start, periods[-1].end),
        [period.start for period in periods],
        [period.end for period in periods],
        [period.name for period in periods],
        {state: [period.counts.get(state, 0) for period in periods] for state in _STATES},
        series,
        list(marks),
        first,
    )


def _line(bases: list[Metrics], key: str) -> Line:
    def short(value: float | None) -> float | None:
        return None if value is None else float(f"{value:.9g}")

    metrics = [basis.get(key, UNDEFINED) for basis in bases]
    return Line(*([short(getattr(metric, part)) for metric in metrics] for part in Line.__struct_fields__))


def marks_in(scope: Scope, alarms: Sequence[Alarm], changes: Sequence[ChangePoint]) -> list[Mark]:
    """What happened in a scope's range to its version: alarms, change points, and new versions."""

    def concerns(time: float, version: str | None) -> bool:
        return scope.start <= time < scope.end and (version is None or scope.query.version in (None, version))

    began = sorted((own.first_time or 0, name) for name, own in scope.snapshot.feed.versions.items())
    new_versions = [
        Mark("version", time, f"{name} began")
        for time, name in began
        if concerns(time, name) and time >= began[0][0] + (scope.end - scope.start) / 50
    ]
    moved = [
        Mark(
            "change",
            point.time.timestamp(),
            f"{wording.words(point.signal)} of {point.version} went from "
            f"{wording.number(point.before)} to {wording.number(point.after)}",
        )
        for point in changes
        if concerns(point.time.timestamp(), point.version)
    ]
    fired = [
        Mark("alarm", alarm.since.timestamp(), wording.alarm_title(alarm.kind))
        for alarm in alarms
        if concerns(alarm.since.timestamp(), alarm.version)
    ]
    return [*new_versions[-_MOST_VERSION_MARKS:], *moved[-_MOST_CHANGE_MARKS:], *fired]
