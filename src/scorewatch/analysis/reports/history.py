"""Metrics by prediction time."""

from collections.abc import Iterable
from dataclasses import replace

from scorewatch.config import duration_seconds
from scorewatch.counts.buckets import Bucket
from scorewatch.counts.scope import Query, Scope, as_datetime, scope_of
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.timeline import DAY, HOUR, MINUTE, WIDTHS
from scorewatch.errors import InvalidQuery
from scorewatch.events import BadValue
from scorewatch.results import ChangePoint, History, Point

MOST_POINTS = 2_000
_POINTS_WANTED = 100
_STEPS = sorted(
    {*WIDTHS, 2, 5, 30, 2 * MINUTE, 5 * MINUTE, 30 * MINUTE, 3 * HOUR, 6 * HOUR, 7 * DAY, 30 * DAY}
)


def _periods(buckets: tuple[Bucket, ...], step: int) -> tuple[list[tuple[int, int]], list[int]]:
    """The start and end of each period, and each bucket's period. A bucket is never split."""
    spans: list[tuple[int, int]] = []
    periods = []
    for bucket in buckets:
        if not spans or bucket.start >= spans[-1][1]:
            start = max(bucket.start // step * step, spans[-1][1] if spans else 0)
            spans.append((start, start // step * step + step))
        spans[-1] = (spans[-1][0], max(spans[-1][1], bucket.end))
        periods.append(len(spans) - 1)
    return spans, periods


def _step_for(scope: Scope) -> int:
    """No finer than the widest bucket, so that the points are alike."""
    span = scope.buckets[-1].end - scope.buckets[0].start if scope.buckets else 0
    widest = max((bucket.end - bucket.start for bucket in scope.buckets), default=1)
    return next((step for step in _STEPS if step >= widest and step * _POINTS_WANTED >= span), _STEPS[-1])


def history_of(snapshot: Snapshot, query: Query, step: int | None = None) -> History:
    scope = scope_of(snapshot, query)
    step = step or _step_for(scope)
    spans, periods = _periods(scope.buckets, step)
    if len(spans) > MOST_POINTS:
        raise InvalidQuery(
            f"the history would have {len(spans):,} points: take a longer step or a shorter range"
        )
    sums = snapshot.sums(scope.buckets, scope.mask, periods=periods)
    points = []
    for period, (start, end) in enumerate(spans):
        totals = sums.totals(period=period)
        counts = totals.event_counts()
        if snapshot.task and counts["predictions"]:
            evaluation = snapshot.task.evaluate(totals)
            span = max(start, scope.start), min(end, scope.end)
            corrected = snapshot.task.corrected(replace(scope, start=span[0], end=span[1])).metrics
            times = as_datetime(span[0]), as_datetime(span[1])
            points.append(Point(*times, counts | evaluation.counts, evaluation.metrics, corrected))
    return History(snapshot.model, as_datetime(scope.start), as_datetime(scope.end), step, points)


def history_with_changes(
    snapshot: Snapshot, query: Query, step: object, points: Iterable[ChangePoint]
) -> History:
    """For a user's `step`, with those of the change points that the query covers."""
    try:
        found = history_of(snapshot, query, None if step is None else duration_seconds(step, "step"))
    except BadValue as error:
        raise InvalidQuery(str(error)) from None
    found.change_points = [
        point
        for point in points
        if found.start <= point.time < found.end and query.version in (None, point.version)
    ]
    return found
