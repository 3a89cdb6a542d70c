"""The part of a model's past that a range is compared with, or calibrated on."""

from dataclasses import replace

import numpy as np

from scorewatch.counts.scope import Scope
from scorewatch.counts.tables import EVENTS

# A period reaches back past its usual span until it has this many predictions.
_PREDICTIONS_WANTED = 10_000


def configured_period(scope: Scope) -> Scope | None:
    period, timeline = scope.snapshot.settings.reference, scope.snapshot.timeline
    if period is None:
        return None
    return replace(scope, start=timeline.floor(period.start), end=timeline.ceiling(period.end))


def period_before(scope: Scope, end: float) -> Scope:
    """The last stretch before `end` in which the scope's slices had predictions. It may be empty."""
    snapshot = scope.snapshot
    buckets = snapshot.between(0, end)
    counts = snapshot.selected(buckets, scope.mask, EVENTS).by_row(len(buckets), 0, 1)[:, 0]
    if not counts.any():
        return replace(scope, start=0, end=0)
    filled = np.flatnonzero(counts)
    last = buckets[filled[-1]].end
    later = counts[::-1].cumsum()[::-1] - counts
    ends = np.array([bucket.end for bucket in buckets])
    kept = (counts > 0) & ((ends > last - snapshot.baseline_span) | (later < _PREDICTIONS_WANTED))
    return replace(scope, start=buckets[kept.argmax()].start, end=last)
