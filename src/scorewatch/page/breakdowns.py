"""A scope's metrics by segment and by version."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from scorewatch.analysis.correction.answer import answer_of
from scorewatch.analysis.reports.report import versions_in
from scorewatch.analysis.reports.segments import busiest_values
from scorewatch.analysis.warnings.folded import folded_combinations
from scorewatch.counts.scope import Scope, scope_of
from scorewatch.counts.slices import LEFT_OUT
from scorewatch.counts.totals import Totals
from scorewatch.page.headlines import measured, on_both_bases, split_key
from scorewatch.results import UNDEFINED, Metric, Metrics
from scorewatch.tasks.base import Task
from scorewatch.tasks.specs import RECALL, MetricSpec, spec_of

_MOST_VERSIONS = 12
# Over all of a model's segments.
_MOST_VALUES_RANKED = 2_000
# Correcting a segment is slow, so only this many, or those of a longer page, are ranked on that basis.
_MOST_CORRECTED = 24
# The groups of a ranking, in order.
SURELY_WORSE, NOT_SURELY_WORSE, NO_VALUE = range(3)

FirstVersion = Literal["newest", "busiest"]


@dataclass(frozen=True)
class Row:
    """`name` is the segment's, and is empty in a version's row."""

    counts: dict[str, int]
    observed: Metrics
    corrected: Metrics
    name: str = ""
    value: str = ""

    def metric(self, key: str) -> Metric:
        return self.corrected.get(key, UNDEFINED)


class Breakdown(NamedTuple):
    rows: list[Row]
    # What each row is set against: all the segments together, or one of the versions.
    baseline: Row
    # How many rows there are, how many of them were put in order, and how many come before those shown.
    total: int
    ranked: int
    skipped: int = 0
    warning: str | None = None


def _badness(metric: Metric, spec: MetricSpec, centre: float = 0) -> tuple[float, float, float]:
    """Its value and the ends of its interval, on a scale on which lower is better.

    With no better direction, that is the distance from `centre`. With no interval, the ends are infinite.
    """
    value, low, high = metric.value or 0, metric.low, metric.high
    if low is None or high is None:
        low, high = -np.inf, np.inf
    if spec.higher_is_better is None:
        return abs(value - centre), max(low - centre, centre - high, 0), max(high - centre, centre - low)
    return (-value, -high, -low) if spec.higher_is_better else (value, low, high)


def has_direction(spec: MetricSpec) -> bool:
    return spec.higher_is_better is not None or spec.signs is not None


def weakness(metric: Metric, overall: Metric, spec: MetricSpec = RECALL) -> tuple[int, float]:
    """A sort key. What is surely worse than overall comes first, so that a few unlucky labels do not."""
    if metric.value is None:
        return NO_VALUE, 0.0
    centre = 0 if has_direction(spec) else overall.value or 0
    value, least, _ = _badness(metric, spec, centre)
    is_sure = overall.value is not None and least > _badness(overall, spec, centre)[0]
    return SURELY_WORSE if is_sure else NOT_SURELY_WORSE, -value


def verdict(after: Metric, before: Metric, spec: MetricSpec | None) -> str:
    """It is "better" or "worse" if the two intervals are apart, and else empty."""
    if spec is None or not has_direction(spec):
        return ""
    (_, least, most), (_, least_before, most_before) = _badness(after, spec), _badness(before, spec)
    return "worse" if least > most_before else "better" if most < least_before else ""


def paired_verdict(change: Metric, values: Sequence[float], spec: MetricSpec | None) -> str:
    """As `verdict`, for two `values` whose difference has an interval of its own."""
    if change.low is None or change.high is None or change.low <= 0 <= change.high:
        return ""
    first = values[0]
    return verdict(
        Metric(values[1], first + change.low, first + change.high), Metric(first, first, first), spec
    )


@dataclass(frozen=True)
class RowOrder:
    """Measures the parts of a scope, and orders them by the `lead` metric. Rows have `others` too."""

    task: Task
    lead: str
    others: Sequence[str] = ()

    @property
    def spec(self) -> MetricSpec:
        spec = spec_of(self.task.metrics, split_key(self.lead)[0])
        assert spec is not None
        return spec

    @property
    def keys(self) -> list[str]:
        return [self.lead, *self.others]

    def row(self, scope: Scope, totals: Totals | None = None) -> Row:
        """`totals` are the scope's, where they are at hand."""
        answer, totals = answer_of(scope, self.task, totals), totals or scope.totals
        return Row(totals.event_counts(), *on_both_bases(self.task, totals, answer, self.keys))

    def order(self, row: Row, whole: Row) -> tuple[int, float]:
        """The row's group, and its place in the group: by the value that the page shows."""
        return weakness(row.metric(self.lead), whole.metric(self.lead), self.spec)

    def is_worse(self, metric: Metric, overall: float | None) -> bool:
        """Whether a part is surely worse than the whole: by 0.02 for a rate, and by 5% for an error."""
        if overall is None or not has_direction(self.spec):
            return False
        margin = 0.02 if self.spec.higher_is_better else 0.05 * abs(overall)
        return _badness(metric, self.spec)[1] > _badness(Metric(overall), self.spec)[0] + margin

    def scale(self, breakdown: Breakdown) -> tuple[float, float]:
        """The ends of the gauge on which the lead metric is drawn."""
        values = [0, *(row.metric(self.lead).value or 0 for row in (breakdown.baseline, *breakdown.rows))]
        bottom, top = 1.25 * min(values), 1.0 if self.spec.high == 1 else 1.25 * max(values)
        return bottom, top if top > bottom else 1.0

    def versions(self, scope: Scope, first: FirstVersion, against: str | None = None) -> Breakdown:
        """Every version in the range, even when the scope names one. Each is set against the busiest."""
        snapshot = scope.snapshot
        names = versions_in(scope_of(snapshot, replace(scope.query, version=None)).with_shadows)
        order = {
            name: own.predictions if first == "busiest" else own.first_time or 0
            for name, own in snapshot.feed.versions.items()
        }
        rows = []
        for name in sorted(names, key=lambda own: (order.get(own, 0), own), reverse=True)[:_MOST_VERSIONS]:
            own = scope_of(snapshot, replace(scope.query, version=name))
            # With many classes, summing the same counts again would take seconds.
            is_same = (own.start, own.end) == (scope.start, scope.end) and (own.mask == scope.mask).all()
            rows.append(replace(self.row(scope if is_same else own), value=name))

        def standing(row: Row) -> tuple[bool, bool, int]:
            return (
                row.value == against,
                row.value not in snapshot.settings.shadow_versions,
                row.counts["predictions"],
            )

        return Breakdown(rows, max(rows[::-1], key=standing, default=Row({}, {}, {})), len(names), len(names))


class Segments:
    """The values of a scope's segments, which can be ranked by any of `leads`."""

    def __init__(self, scope: Scope, ranking: RowOrder, whole: Row, leads: Sequence[str]) -> None:
        self._scope, self._ranking, self._whole = scope, ranking, whole
        slices, filters, task = scope.snapshot.slices, scope.query.segments, ranking.task
        names = [name for name in slices.segment_names if name not in filters]
        folded = {name: folded_combinations(scope, {**filters, name: None}) for name in names if filters}
        names = [name for name in names if not folded.get(name)]
        self._warning, self._total = next(filter(None, folded.values()), None), 0
        # A brief evaluation lacks some metrics, and the intervals of some others.
        quick = task.evaluate(scope.totals, brief=True).metrics
        brief = all(quick.get(key) == whole.observed[key] for key in leads)
        self._totals: dict[tuple[str, str], Totals] = {}
        self._observed: dict[tuple[str, str], Metrics] = {}
        self._rows: dict[tuple[str, str], Row] = {}
        for name in names:
            values, groups = slices.by_segment(name)
            groups = np.where(scope.mask, groups, LEFT_OUT)
            sums = scope.snapshot.sums(scope.buckets, groups, group_count=len(values))
            place = {value: position for position, value in enumerate(values)}
            present = busiest_values(scope, name, len(values))
            self._total += len(present)
            for value in present[: _MOST_VALUES_RANKED // len(names)]:
                totals = self._totals[name, value] = sums.totals(place[value])
                found = task.evaluate(totals, brief=brief)
                self._observed[name, value] = measured(task, totals, found, leads)

    def _row(self, segment: tuple[str, str]) -> Row:
        if segment not in self._rows:
            (name, value), scope = segment, self._scope
            own = scope_of(
                scope.snapshot, replace(scope.query, segments={**scope.query.segments, name: value})
            )
            self._rows[segment] = replace(
                self._ranking.row(own, self._totals[segment]), name=name, value=value
            )
        return self._rows[segment]

    def ranked(self, ranking: RowOrder, most: int, page: int = 1) -> Breakdown:
        """The worst first. They are picked on the observed basis, which is cheap."""
        lead, spec, whole, observed = ranking.lead, ranking.spec, self._whole, self._observed
        order = sorted(
            observed, key=lambda own: weakness(observed[own].get(lead, UNDEFINED), whole.observed[lead], spec)
        )
        skipped = most * min(page - 1, max(len(order) - 1, 0) // most)
        listed = most if whole.observed == whole.corrected else max(most, _MOST_CORRECTED)
        rows = sorted(map(self._row, order[skipped:][:listed]), key=lambda row: ranking.order(row, whole))
        return Breakdown(rows[:most], whole, self._total, len(order), skipped, self._warning)
