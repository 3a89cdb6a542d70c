"""Metrics by prediction time."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from scorewatch.analysis.correction.answer import answer_of
from scorewatch.analysis.warnings.folded import exact_scope
from scorewatch.counts.buckets import Bucket
from scorewatch.counts.scope import Query, Scope, as_datetime
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.steps import Step, read_step
from scorewatch.counts.timeline import DAY, HOUR, MINUTE, WIDTHS
from scorewatch.counts.totals import EVERY_STATE, Totals
from scorewatch.errors import InvalidQuery
from scorewatch.events import BadValue
from scorewatch.results import ChangePoint, History, Point
from scorewatch.tasks.registry import task_of

MOST_POINTS = 2_000
_POINTS_WANTED = 100
_STEPS = sorted(
    {*WIDTHS, 2, 5, 30, 2 * MINUTE, 5 * MINUTE, 30 * MINUTE, 3 * HOUR, 6 * HOUR, 7 * DAY, 30 * DAY}
)


def _periods(buckets: tuple[Bucket, ...], step: Step) -> tuple[list[tuple[int, int]], list[int]]:
    """The start and end of each period, and each bucket's period. A bucket is never split."""
    spans: list[tuple[int, int]] = []
    periods = []
    for bucket in buckets:
        if not spans or bucket.start >= spans[-1][1]:
            start, end = step.period_at(bucket.start)
            spans.append((max(start, spans[-1][1] if spans else 0), end))
        spans[-1] = (spans[-1][0], max(spans[-1][1], bucket.end))
        periods.append(len(spans) - 1)
    return spans, periods


def _step_for(scope: Scope) -> Step:
    """No finer than the widest bucket, so that the points are alike."""
    span = scope.buckets[-1].end - scope.buckets[0].start if scope.buckets else 0
    widest = max((bucket.end - bucket.start for bucket in scope.buckets), default=1)
    fitting = (step for step in _STEPS if step >= widest and step * _POINTS_WANTED >= span)
    return Step(next(fitting, _STEPS[-1]))


def periods_of(scope: Scope, step: Step, most: int = MOST_POINTS) -> Iterator[tuple[Scope, Totals]]:
    """The part of a scope in each period that has predictions, with its totals. Raises InvalidQuery."""
    spans, periods = _periods(scope.buckets, step)
    if len(spans) > most:
        raise InvalidQuery(
            f"the history would have {len(spans):,} points: take a longer step or a shorter range"
        )
    sums = scope.snapshot.sums(scope.buckets, scope.mask, periods=periods)
    for period, (start, end) in enumerate(spans):
        if (totals := sums.totals(period=period)).count(*EVERY_STATE):
            yield replace(scope, start=max(start, scope.start), end=min(end, scope.end)), totals


def history_of(snapshot: Snapshot, query: Query, step: Step | None = None) -> History:
    scope = exact_scope(snapshot, query)
    step = step or _step_for(scope)
    task, points = task_of(snapshot), []
    for part, totals in periods_of(scope, step):
        if task:
            answer = answer_of(part, task, totals)
            counts = totals.event_counts() | answer.observed.counts
            times = as_datetime(part.start), as_datetime(part.end)
            points.append(Point(*times, counts, answer.metrics, answer.corrected, answer.observed.metrics))
    return History(snapshot.model, as_datetime(scope.start), as_datetime(scope.end), step.seconds, points)


def history_with_changes(
    snapshot: Snapshot, query: Query, step: object, points: Iterable[ChangePoint]
) -> History:
    """For a user's `step`, with those of the change points that the query covers."""
    try:
        found = history_of(snapshot, query, None if step is None else read_step(step))
    except BadValue as error:
        raise InvalidQuery(str(error)) from None
    found.change_points = [
        point
        for point in points
        if found.start <= point.time < found.end and query.version in (None, point.version)
    ]
    return found
