"""Past a limit on segments: the warning `folded_segments`, and the filters that are refused."""

from collections.abc import Mapping

import numpy as np

from scorewatch.counts.scope import Query, Scope, scope_of
from scorewatch.counts.slices import LEFT_OUT
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.tables import EVENTS
from scorewatch.errors import InvalidQuery
from scorewatch.events import MAX_SEGMENT_NAMES, OTHER, shown
from scorewatch.stats.arrays import Array

_SHARE = 0.02


def exact_scope(snapshot: Snapshot, query: Query) -> Scope:
    """For a user's query. Raises InvalidQuery if its filter could find only a part of its predictions."""
    scope = scope_of(snapshot, query)
    reasons = [folded_combinations(scope, query.segments)] if len(query.segments) > 1 else []
    reasons += [
        _folded_values(scope, name)
        for name, value in query.segments.items()
        if value != OTHER and _was_folded_whole(snapshot, name)
    ]
    if reason := next(filter(None, reasons), None):
        raise InvalidQuery(reason)
    return scope


def _was_folded_whole(snapshot: Snapshot, name: str) -> bool:
    """Before there were marginal slices, passing limits.slices folded every segment at once."""
    slices, limits = snapshot.slices, snapshot.limits
    return len(slices.by_segment(name)[0]) <= limits.segment_values and len(slices) > limits.slices


def folded_segments(scope: Scope) -> str | None:
    """With a filter, only the segments that it names matter: the others take nothing from it."""
    filters = scope.query.segments
    names = scope.snapshot.slices.segment_names
    if filters:
        names = [name if name in names else OTHER for name in filters]
    sentences = [_folded_values(scope, name) for name in dict.fromkeys(names)]
    return " ".join(filter(None, sentences)) or None


def _predictions(scope: Scope, mask: Array) -> int:
    return scope.snapshot.sums(scope.buckets, mask).totals().event_counts()["predictions"]


def _of_the_versions(scope: Scope) -> Array:
    """A mask of the scope's slices, without its filters on segments."""
    snapshot, version = scope.snapshot, scope.query.version
    return snapshot.pooled({}) if version is None else snapshot.slices.matching(version)


def _folded_values(scope: Scope, name: str) -> str | None:
    slices, limits = scope.snapshot.slices, scope.snapshot.limits
    values, groups = slices.by_segment(name)
    if OTHER not in values:
        return None
    mask = _of_the_versions(scope)
    sums = scope.snapshot.sums(scope.buckets, np.where(mask, groups, LEFT_OUT), group_count=len(values))
    by_value = dict(zip(values, sums.dense(EVENTS).sum(axis=(0, 2, 3)).tolist(), strict=True))
    folded, total = by_value[OTHER], _predictions(scope, mask)
    # All the predictions of a value that has none of its own may be among the folded, however few those are.
    is_unknown = name in scope.query.segments and not by_value.get(scope.query.segments[name])
    if not folded or (folded < _SHARE * total and not is_unknown):
        return None
    evidence = f"{folded:,} of this range's {total:,} predictions count under {OTHER}"
    if name == OTHER:
        return (
            f"The model has more than the {MAX_SEGMENT_NAMES} segment names allowed, so {evidence} in "
            "place of their further segments. Put what varies in a segment's value, and not in its name."
        )
    if _was_folded_whole(scope.snapshot, name):
        return (
            f"In segment {shown(name)}, {evidence}, as a limit was passed when they came: limits.slices, "
            f"which is {limits.slices:,}, or limits.segment_values. Choose a later range, or raise the limit."
        )
    return (
        f"Segment {shown(name)} has passed limits.segment_values, which is {limits.segment_values:,}, so "
        f"{evidence} in place of their own value. Log a coarser value, or raise the limit."
    )


def folded_combinations(scope: Scope, segments: Mapping[str, str | None]) -> str | None:
    """For numbers that need several segments at once. A value of None stands for each value in turn."""
    slices = scope.snapshot.slices
    if not slices.is_marginal.any():
        return None
    marginal = slices.is_marginal & _of_the_versions(scope)
    masks = [
        slices.by_segment(name)[1] != LEFT_OUT if value is None else slices.matching(None, {name: value})
        for name, value in segments.items()
    ]
    if not (most := min(_predictions(scope, marginal & mask) for mask in masks)):
        return None
    return (
        f"The model has passed limits.slices, which is {scope.snapshot.limits.slices:,}, so new combinations "
        f"of segment values are not kept. Combining {' and '.join(map(shown, segments))} would miss up to "
        f"{most:,} of this range's predictions. Each segment alone is exact. Filter on one, log the "
        "combination as a segment of its own, or raise the limit."
    )
