"""A scope's metrics by segment and by version."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from scorewatch.counts.slices import LEFT_OUT
from scorewatch.counts.totals import Totals
from scorewatch.reports.report import versions_in
from scorewatch.reports.scope import Scope, scope_of
from scorewatch.reports.segments import busiest_values
from scorewatch.results import UNDEFINED, Metrics
from scorewatch.tasks.base import Task

_MOST_VERSIONS = 12
# Over all of a model's segments.
_MOST_VALUES_RANKED = 2_000

Correct = Callable[[Scope], Metrics]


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


def worst_segments(
    scope: Scope, task: Task, lead: str, most: int, correct: Correct | None = None
) -> Breakdown:
    """Ranked by the top of the lead metric's interval, so that a tiny segment's bad luck does not lead."""
    slices = scope.snapshot.slices
    names = [name for name in slices.segment_names if name not in scope.query.segments]
    needs_scores = lead not in task.evaluate(scope.totals, brief=True).metrics
    ranked: list[tuple[tuple[bool, float, int], str, str, Totals]] = []
    total = 0
    for name in names:
        values, groups = slices.by_segment(name)
        sums = scope.snapshot.sums(
            scope.buckets, np.where(scope.mask, groups, LEFT_OUT), group_count=len(values)
        )
        place = {value: position for position, value in enumerate(values)}
        present = busiest_values(scope, name, len(values))
        total += len(present)
        for value in present[: _MOST_VALUES_RANKED // len(names)]:
            totals = sums.totals(place[value])
            metric = task.evaluate(totals, brief=not needs_scores).metrics.get(lead, UNDEFINED)
            at_best = metric.value if metric.high is None else metric.high
            ranked.append(((at_best is None, at_best or 0.0, -totals.count()), name, value, totals))
    rows = []
    for _, name, value, totals in sorted(ranked, key=lambda entry: entry[:3])[:most]:
        query = replace(scope.query, segments={**scope.query.segments, name: value})
        corrected = correct(scope_of(scope.snapshot, query)) if correct else {}
        rows.append(Row(name, value, totals.event_counts(), task.evaluate(totals).metrics, corrected))
    return Breakdown(rows, total)


def versions_side_by_side(scope: Scope, task: Task, correct: Correct | None = None) -> Breakdown:
    """Every version in the range, even when the scope names one. The newest comes first."""
    snapshot = scope.snapshot
    names = versions_in(scope_of(snapshot, replace(scope.query, version=None)))
    began = {name: own.first_time or 0 for name, own in snapshot.feed.versions.items()}
    rows = []
    for name in sorted(names, key=lambda name: (began.get(name, 0), name), reverse=True)[:_MOST_VERSIONS]:
        own = scope_of(snapshot, replace(scope.query, version=name))
        observed = task.evaluate(own.totals).metrics
        rows.append(Row("", name, own.totals.event_counts(), observed, correct(own) if correct else {}))
    return Breakdown(rows, len(names))
