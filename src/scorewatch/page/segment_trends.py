"""A metric in each segment through time: before and since a fall, and period by period."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from scorewatch.analysis.reports.history import periods_of
from scorewatch.analysis.reports.segments import busiest_values, segments_of
from scorewatch.counts.scope import Scope
from scorewatch.counts.steps import Step
from scorewatch.counts.totals import EVERY_STATE, Totals
from scorewatch.page.features import of_all_segments
from scorewatch.page.figures import Format
from scorewatch.page.incidents import Finding, Watched, half_width
from scorewatch.results import UNDEFINED, Metric

_MOST_TABLES = 3
# Of the busiest values that are compared, and of those that are shown.
_MOST_COMPARED, _MOST_CHANGES, _MOST_TRENDS = 120, 12, 30
# A smaller loss is not marked: for a rate, and for an error as a share of it.
_LEAST_DROP, _LEAST_RISE = 0.01, 0.025

# A segment's name and value. Both are empty for all the predictions.
Segment = tuple[str, str]
_ALL = "", ""


class SegmentChange(NamedTuple):
    segment: Segment
    before: Metric
    since: Metric
    predictions: int
    is_worse: bool


@dataclass(frozen=True)
class BeforeAndSince:
    """The first row is of all predictions, and the greatest losses follow."""

    finding: Finding
    rows: list[SegmentChange]
    # How many values there are.
    total: int
    format: Format


class Cell(NamedTuple):
    metric: Metric
    is_worse: bool


@dataclass(frozen=True)
class ByPeriod:
    watched: Watched
    # Each column's start and end.
    periods: list[tuple[int, int]]
    rows: dict[Segment, list[Cell]]
    total: int
    format: Format


def before_and_since(falls: Sequence[Finding]) -> list[BeforeAndSince]:
    """One for each fall, unless it overlaps one that has a table, and so likely has its cause."""
    shown: list[Finding] = []
    for own in falls:
        is_known = any(
            max(own.during.start, other.during.start) < min(own.during.end, other.during.end)
            and own.incident.alarm.segment in (None, other.incident.alarm.segment)
            for other in shown
        )
        if own.before.value is not None and own.during.snapshot.slices.segment_names and not is_known:
            shown.append(own)
    return list(map(_table, shown[:_MOST_TABLES]))


def _table(finding: Finding) -> BeforeAndSince:
    watched = finding.watched
    earlier, during = map(of_all_segments, (finding.earlier, finding.during))
    values, total = _values(during, list((finding.incident.alarm.segment or {}).items()), _MOST_COMPARED)
    before = {segment: watched.of(part, totals) for segment, part, totals in _parts(earlier, values)}
    rows = []
    for segment, part, totals in _parts(during, values):
        was, since = before.get(segment, UNDEFINED), watched.of(part, totals)
        rows.append(
            SegmentChange(
                segment, was, since, int(totals.count(*EVERY_STATE)), _is_worse(watched, was, since)
            )
        )
    rows.sort(key=lambda own: (own.segment != _ALL, -watched.loss(own.before, own.since), -own.predictions))
    rows = rows[: 1 + _MOST_CHANGES]
    return BeforeAndSince(
        finding, rows, total, watched.format([own for row in rows for own in (row.before, row.since)])
    )


def by_period(scope: Scope, watched: Watched, step: Step, first: Sequence[Segment]) -> ByPeriod | None:
    """Of the segments in `first`, and of the busiest. None unless there are segments and several periods."""
    values, total = _values(scope, first, _MOST_TRENDS)
    if not values:
        return None
    found = {
        segment: {
            step.period_at(own.start): watched.of(own, totals) for own, totals in periods_of(part, step)
        }
        for segment, part, _ in _parts(scope, values)
    }
    periods = list(found[_ALL])
    metrics = [metric for row in found.values() for metric in row.values()]
    if len(periods) < 2 or all(own.value is None for own in metrics):
        return None
    rows = {
        segment: list(_marked(watched, [found[segment].get(period, UNDEFINED) for period in periods]))
        for segment in sorted(found)
    }
    return ByPeriod(watched, periods, rows, total, watched.format(metrics))


def _marked(watched: Watched, row: list[Metric]) -> Iterator[Cell]:
    """Each is compared with the mean of the earlier ones that were no worse."""
    usual: list[Metric] = []
    for metric in row:
        is_worse = False
        if usual:
            mean = fmean(own.value or 0 for own in usual)
            spread = math.hypot(*map(half_width, usual)) / len(usual)
            is_worse = _is_worse(watched, Metric(mean, mean - spread, mean + spread), metric)
        usual += [metric] * (metric.value is not None and not is_worse)
        yield Cell(metric, is_worse)


def _is_worse(watched: Watched, before: Metric, after: Metric) -> bool:
    least = _LEAST_DROP if watched.sign > 0 else _LEAST_RISE * abs(before.value or 0)
    return after.low is not None and watched.loss(before, after) > least


def _values(scope: Scope, first: Sequence[Segment], most: int) -> tuple[list[Segment], int]:
    """About `most`, shared among the segments, and how many there are."""
    names = scope.snapshot.slices.segment_names
    ranked = [
        (rank, name, value) for name in names for rank, value in enumerate(busiest_values(scope, name, 2**31))
    ]
    return list(dict.fromkeys([*first, *((name, value) for _, name, value in sorted(ranked))]))[:most], len(
        ranked
    )


def _parts(scope: Scope, segments: list[Segment]) -> Iterator[tuple[Segment, Scope, Totals]]:
    yield _ALL, scope, scope.totals
    for name in dict.fromkeys(name for name, _ in segments):
        values = [value for own, value in segments if own == name]
        for value, part, totals in segments_of(scope, name, values):
            if value in values:
                yield (name, value), part, totals
