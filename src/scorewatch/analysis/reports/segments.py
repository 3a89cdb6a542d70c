"""The totals of each value of a segment."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from scorewatch.counts.scope import Scope
from scorewatch.counts.slices import LEFT_OUT
from scorewatch.counts.tables import EVENTS
from scorewatch.counts.totals import Totals
from scorewatch.events import OTHER


def busiest_values(scope: Scope, name: str, most: int) -> list[str]:
    """The values of a segment with the most predictions in the scope."""
    values, groups = scope.snapshot.slices.by_segment(name)
    sums = scope.snapshot.sums(scope.buckets, np.where(scope.mask, groups, LEFT_OUT), group_count=len(values))
    volumes = sums.dense(EVENTS).sum(axis=(0, 2, 3))
    ranked = [values[place] for place in np.argsort(-volumes, kind="stable").tolist() if volumes[place]]
    return [value for value in ranked if value != OTHER][:most]


def segments_of(scope: Scope, name: str, kept: list[str]) -> Iterator[tuple[str, Scope, Totals]]:
    """By value, with those not in `kept` added up as OTHER. A value with no predictions is left out."""
    values, groups = scope.snapshot.slices.by_segment(name)
    place = {value: position for position, value in enumerate(kept)}
    folded = np.array([*(place.get(value, len(kept)) for value in values), LEFT_OUT])[groups]
    sums = scope.snapshot.sums(
        scope.buckets, np.where(scope.mask, folded, LEFT_OUT), group_count=len(kept) + 1
    )
    names = [*kept, OTHER]
    for group in np.flatnonzero(sums.dense(EVENTS).sum(axis=(0, 2, 3))).tolist():
        query = replace(scope.query, segments={**scope.query.segments, name: names[group]})
        yield (
            names[group],
            replace(scope, query=query, mask=scope.mask & (folded == group)),
            sums.totals(group),
        )
