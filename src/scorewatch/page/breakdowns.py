"""A scope's metrics by segment and by version."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import numpy as np

from scorewatch.analysis.reports.report import versions_in
from scorewatch.analysis.reports.segments import busiest_values
from scorewatch.counts.scope import Scope, scope_of
from scorewatch.counts.slices import LEFT_OUT
from scorewatch.counts.totals import Totals
from scorewatch.page.headlines import best_known
from scorewatch.results import Metric, Metrics
from scorewatch.tasks.base import Task

_MOST_VERSIONS = 12
# Over all of a model's segments.
_MOST_VALUES_RANKED = 2_000

Correct = Callable[[Scope], Metrics]
FirstVersion = Literal["newest", "busiest"]


@dataclass(frozen=True)
class Row:
    """`name` is the segment's, and is empty in a version's row."""

    name: str
    value: str
    counts: dict[str, int]
    observed: Metrics
    corrected: Metrics = field(default_factory=dict)


@dataclass(frozen=True)
class Breakdown:
    rows: list[Row]
    # How many there are, shown or not.
    total: int


def weakness(metric: Metric, overall: Metric, higher_is_better: bool | None = True) -> tuple[int, float]:
    """A sort key. What is surely worse than overall comes first, so that a few unlucky labels do not."""
    if metric.value is None:
        return 2, 0.0
    sign, best = (-1, metric.low) if higher_is_better is False else (1, metric.high)
    if best is not None and overall.value is not None and sign * best < sign * overall.value:
        return 0, sign * best
    return 1, sign * metric.value


def worst_segments(
    scope: Scope, task: Task, lead: str, most: int, correct: Correct | None = None
) -> Breakdown:
    """Picked on the observed basis, which is cheap, and put in order on the best known."""
    slices = scope.snapshot.slices
    names = [name for name in slices.segment_names if name not in scope.query.segments]
    spec = task.spec(lead)
    weakest_first = partial(weakness, higher_is_better=spec.higher_is_better if spec else True)
    brief = lead in task.evaluate(scope.totals, brief=True).metrics
    overall = task.evaluate(scope.totals, brief=brief).metrics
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
            metric = task.evaluate(totals, brief=brief).metrics[lead]
            ranked.append((weakest_first(metric, overall[lead]), name, value, totals))
    rows = []
    for _, name, value, totals in sorted(ranked, key=lambda entry: entry[0])[:most]:
        query = replace(scope.query, segments={**scope.query.segments, name: value})
        corrected = correct(scope_of(scope.snapshot, query)) if correct else {}
        rows.append(Row(name, value, totals.event_counts(), task.evaluate(totals).metrics, corrected))
    _, usual = best_known(lead, overall, correct(scope) if correct else {})
    rows.sort(key=lambda row: weakest_first(best_known(lead, row.observed, row.corrected)[1], usual))
    return Breakdown(rows, total)


def versions_side_by_side(
    scope: Scope, task: Task, first: FirstVersion, correct: Correct | None = None
) -> Breakdown:
    """Every version in the range, even when the scope names one."""
    snapshot = scope.snapshot
    names = versions_in(scope_of(snapshot, replace(scope.query, version=None)).with_shadows)
    order = {
        name: own.predictions if first == "busiest" else own.first_time or 0
        for name, own in snapshot.feed.versions.items()
    }
    rows = []
    for name in sorted(names, key=lambda name: (order.get(name, 0), name), reverse=True)[:_MOST_VERSIONS]:
        own = scope_of(snapshot, replace(scope.query, version=name))
        observed = task.evaluate(own.totals).metrics
        rows.append(Row("", name, own.totals.event_counts(), observed, correct(own) if correct else {}))
    return Breakdown(rows, len(names))
