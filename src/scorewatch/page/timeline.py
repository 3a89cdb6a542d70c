"""The data of the plot of metrics over time, or over a file's rows."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from scorewatch.counts.scope import Scope
from scorewatch.page import wording
from scorewatch.page.figures import Format, format_for
from scorewatch.page.periods import PlottedPeriod
from scorewatch.results import UNDEFINED, Alarm, ChangePoint, Metrics
from scorewatch.tasks.base import Task

_MOST_VERSION_MARKS = 6
_MOST_CHANGE_MARKS = 30
_STATES = ("labelled", "defaulted", "pending", "expired", "censored")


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
    format: Format
    # What a value under 0 means, and one over it.
    signs: tuple[str, str] | None


class Mark(Struct):
    kind: Literal["alarm", "change", "version", "fired", "ended"]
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
    first: str
    note: str = ""
    marks: list[Mark] = []
    # The period that the range is compared with.
    before: tuple[float, float] | None = None


def time_plot(
    axis: Literal["time", "rows"], periods: Sequence[PlottedPeriod], task: Task, first: str, note: str = ""
) -> TimePlot:
    """Of one period or more."""
    series = {}
    for key in dict.fromkeys(key for period in periods for key in period.observed):
        observed = _line([period.observed for period in periods], key)
        corrected = _line([period.corrected for period in periods], key)
        spec = wording.metric_spec(key, task.name)
        series[key] = MetricLines(
            wording.metric_name(key, task.name),
            observed,
            corrected if corrected != observed else None,
            not spec or spec.high == 1,
            format_for([*observed.value, *corrected.value], spec),
            spec.signs if spec else None,
        )
    return TimePlot(
        axis,
        (periods[0].start, periods[-1].end),
        [period.start for period in periods],
        [period.end for period in periods],
        [period.name for period in periods],
        {state: [period.counts.get(state, 0) for period in periods] for state in _STATES},
        series,
        first,
        note,
    )


def _line(bases: list[Metrics], key: str) -> Line:
    def short(value: float | None) -> float | None:
        return None if value is None else float(f"{value:.9g}")

    metrics = [basis.get(key, UNDEFINED) for basis in bases]
    return Line(*([short(getattr(metric, part)) for metric in metrics] for part in Line.__struct_fields__))


def _change_mark(point: ChangePoint) -> Mark:
    before, after = map(format_for([point.before, point.after]).number, (point.before, point.after))
    text = f"{wording.words(point.signal)} of {point.version} went from {before} to {after}"
    return Mark("change", point.time.timestamp(), text)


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
    moved = [_change_mark(point) for point in changes if concerns(point.time.timestamp(), point.version)]
    fired = [
        Mark("alarm", alarm.since.timestamp(), wording.alarm_title(alarm.kind))
        for alarm in alarms
        if concerns(alarm.since.timestamp(), alarm.version)
    ]
    return [*new_versions[-_MOST_VERSION_MARKS:], *moved[-_MOST_CHANGE_MARKS:], *fired]
