"""A scope's metrics by segment and by version."""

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
from scorewatch.page.headlines import best_known, split_key, with_classes
from scorewatch.results import UNDEFINED, Metric, Metrics
from scorewatch.tasks.base import Task
from scorewatch.tasks.specs import MetricSpec, spec_of

_MOST_VERSIONS = 12
# Over all of a model's segments.
_MOST_VALUES_RANKED = 2_000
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

    def basis(self, key: str) -> str:
        return best_known(key, self.observed, self.corrected)[0]

    def metric(self, key: str) -> Metric:
        return self.corrected.get(key, UNDEFINED)


class Breakdown(NamedTuple):
    rows: list[Row]
    # What the rows are parts of. It settles the basis of each column.
    whole: Row
    # How many rows there are, how many of them were put in order, and how many come before those shown.
    total: int
    ranked: int
    skipped: int = 0
    warning: str | None = None


def weakness(metric: Metric, overall: Metric, higher_is_better: bool | None = True) -> tuple[int, float]:
    """A sort key. What is surely worse than overall comes first, so that a few unlucky labels do not."""
    if metric.value is None:
        return NO_VALUE, 0.0
    sign, best = (-1, metric.low) if higher_is_better is False else (1, metric.high)
    if best is not None and overall.value is not None and sign * best < sign * overall.value:
        return SURELY_WORSE, sign * best
    return NOT_SURELY_WORSE, sign * metric.value


@dataclass(frozen=True)
class RowOrder:
    """Measures the parts of a scope, and orders them by the `lead` metric."""

    task: Task
    lead: str

    @property
    def spec(self) -> MetricSpec:
        spec = spec_of(self.task.metrics, split_key(self.lead)[0])
        assert spec is not None
        return spec

    def direction_of(self, key: str) -> bool | None:
        """Whether higher is better."""
        spec = spec_of(self.task.metrics, split_key(key)[0])
        return spec.higher_is_better if spec else None

    def row(self, scope: Scope, totals: Totals | None = None) -> Row:
        """`totals` are the scope's, where they are at hand."""
        answer = answer_of(scope, self.task, totals)
        observed, corrected = (
            with_classes(own.metrics, own.classes, [self.lead]) for own in (answer.observed, answer.expected)
        )
        return Row((totals or scope.totals).event_counts(), observed, corrected)

    def _observed(self, totals: Totals, brief: bool) -> Metrics:
        found = self.task.evaluate(totals, brief=brief)
        return with_classes(found.metrics, found.classes, [self.lead])

    def order(self, row: Row, whole: Row) -> tuple[int, float]:
        """The row's group, and its place in the group: by the value that the page shows."""
        metric, direction = row.metric(self.lead), self.spec.higher_is_better
        group, _ = weakness(metric, whole.metric(self.lead), direction)
        return group, (-1 if direction is False else 1) * (metric.value or 0)

    def is_worse(self, metric: Metric, overall: float | None) -> bool:
        """Whether a part is surely worse than the whole: by 0.02 for a rate, and by 5% for an error."""
        if overall is None or metric.low is None or metric.high is None:
            return False
        if self.spec.higher_is_better is False:
            return metric.low > overall + 0.05 * abs(overall)
        return metric.high < overall - 0.02

    def gauge_top(self, breakdown: Breakdown) -> float:
        """The end of the scale on which the lead metric is drawn."""
        values = (row.metric(self.lead).value or 0 for row in (breakdown.whole, *breakdown.rows))
        return 1.0 if self.spec.high == 1 else 1.25 * max(values) or 1.0

    def segments(self, scope: Scope, whole: Row, most: int, page: int = 1) -> Breakdown:
        """The worst first. They are picked on the observed basis, which is cheap."""
        slices = scope.snapshot.slices
        names = [name for name in slices.segment_names if name not in scope.query.segments]
        combined = names if scope.query.segments else []
        folded = {name: folded_combinations(scope, {**scope.query.segments, name: None}) for name in combined}
        names = [name for name in names if not folded.get(name)]
        warning = next(filter(None, folded.values()), None)
        brief = self.lead in self.task.evaluate(scope.totals, brief=True).metrics
        ranked: list[tuple[tuple[int, float], str, str, Totals]] = []
        total = 0
        for name in names:
            values, groups = slices.by_segment(name)
            groups = np.where(scope.mask, groups, LEFT_OUT)
            sums = scope.snapshot.sums(scope.buckets, groups, group_count=len(values))
            place = {value: position for position, value in enumerate(values)}
            present = busiest_values(scope, name, len(values))
            total += len(present)
            for value in present[: _MOST_VALUES_RANKED // len(names)]:
                totals = sums.totals(place[value])
                metric = self._observed(totals, brief)[self.lead]
                key = weakness(metric, whole.observed[self.lead], self.spec.higher_is_better)
                ranked.append((key, name, value, totals))
        skipped = most * min(page - 1, max(len(ranked) - 1, 0) // most)
        rows = []
        for _, name, value, totals in sorted(ranked, key=lambda entry: entry[0])[skipped : skipped + most]:
            query = replace(scope.query, segments={**scope.query.segments, name: value})
            rows.append(replace(self.row(scope_of(scope.snapshot, query), totals), name=name, value=value))
        rows.sort(key=lambda row: self.order(row, whole))
        return Breakdown(rows, whole, total, len(ranked), skipped, warning)

    def versions(self, scope: Scope, first: FirstVersion) -> Breakdown:
        """Every version in the range, against all of them together, even when the scope names one."""
        snapshot = scope.snapshot
        pooled = scope_of(snapshot, replace(scope.query, version=None))
        names = versions_in(pooled.with_shadows)
        order = {
            name: own.predictions if first == "busiest" else own.first_time or 0
            for name, own in snapshot.feed.versions.items()
        }

        def row(own: Scope) -> Row:
            # With many classes, summing the same counts again would take seconds.
            is_same = (own.start, own.end) == (scope.start, scope.end) and (own.mask == scope.mask).all()
            return self.row(scope if is_same else own)

        rows = [
            replace(row(scope_of(snapshot, replace(scope.query, version=name))), value=name)
            for name in sorted(names, key=lambda own: (order.get(own, 0), own), reverse=True)[:_MOST_VERSIONS]
        ]
        return Breakdown(rows, row(pooled), len(names), len(names))
