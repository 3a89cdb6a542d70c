"""The periods that a plot along time is cut into."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scorewatch.analysis.correction.answer import answer_of
from scorewatch.analysis.reports.history import periods_of
from scorewatch.counts.scope import Scope
from scorewatch.counts.steps import Step, read_step
from scorewatch.counts.tables import EVENTS
from scorewatch.errors import InvalidQuery
from scorewatch.events import BadValue
from scorewatch.page import wording
from scorewatch.page.headlines import on_both_bases
from scorewatch.results import Metrics
from scorewatch.tasks.base import Task

_STEPS = {
    name: read_step(name)
    for name in "1s 2s 5s 10s 30s 1m 2m 5m 10m 30m 1h 3h 6h 12h 1d 2d 7d 1mo 3mo 12mo 120mo".split()  # noqa: SIM905
}
_OFFERED = {"1m": "Minute", "1h": "Hour", "1d": "Day", "7d": "Week", "1mo": "Month", "3mo": "Quarter"}
_MOST_POINTS_OFFERED = 400
# At most this share of the predictions, at each end, can be strays. An empty stretch parts them from the
# rest, and it is this many times as long as the rest.
_STRAY_SHARE, _STRAY_GAP = 0.05, 3


class PlottedPeriod(NamedTuple):
    start: float
    end: float
    name: str
    counts: dict[str, int]
    observed: Metrics
    corrected: Metrics


def span_of(scope: Scope) -> tuple[float, float]:
    """The range, less the time before the model began. A feed that has stopped leaves an empty stretch."""
    snapshot = scope.snapshot
    if not scope.buckets:
        return scope.start, scope.end
    # A tenth more, as the newest point's period runs on past now.
    start, latest = max(scope.start, snapshot.buckets[0].start), max(snapshot.now, scope.buckets[-1].end)
    return start, min(scope.end, latest + (latest - start) / 10)


def _fitting_steps(scope: Scope, most_points: int) -> dict[str, Step]:
    """None is finer than the widest bucket, so that the points are alike."""
    start, end = span_of(scope)
    widest = max((bucket.end - bucket.start for bucket in scope.buckets), default=1)
    return {
        name: step
        for name, step in _STEPS.items()
        if step.seconds % widest == 0 and step.seconds * most_points >= end - start
    }


def step_for(scope: Scope, most_points: int, asked: str | None = None) -> Step:
    """Raises InvalidQuery."""
    if asked is None:
        return next(iter(_fitting_steps(scope, most_points).values()), _STEPS["120mo"])
    try:
        return read_step(asked)
    except BadValue as error:
        raise InvalidQuery(str(error)) from None


def step_choices(scope: Scope, asked: str | None) -> dict[str, str]:
    """The titles of the steps that a menu offers."""
    start, end = span_of(scope)
    fitting = _fitting_steps(scope, _MOST_POINTS_OFFERED)
    names = [name for name in _OFFERED if name in fitting and fitting[name].seconds < end - start]
    return {name: _OFFERED.get(name, name) for name in [*names, *filter(None, [asked])]}


def periods_in(
    scope: Scope, task: Task, step: Step, keys: Sequence[str], *, brief: bool = False
) -> list[PlottedPeriod]:
    """With a report's metrics, and those of `keys`."""
    periods = []
    for part, totals in periods_of(scope, step):
        name, answer = wording.period(part.start, part.end), answer_of(part, task, totals, brief=brief)
        observed, corrected = on_both_bases(task, totals, answer, keys, brief=brief)
        periods.append(PlottedPeriod(part.start, part.end, name, totals.event_counts(), observed, corrected))
    return periods


def without_strays(spans: Sequence[tuple[float, float]], counts: Sequence[int]) -> tuple[slice, str]:
    """The spans that are worth plotting, and a note on the others. One wrong date would shrink the rest."""
    ends = np.cumsum(counts)
    first, last = ends.searchsorted(np.array([_STRAY_SHARE, 1 - _STRAY_SHARE]) * ends[-1]).tolist()
    while True:
        reach = _STRAY_GAP * (spans[last][1] - spans[first][0])
        if first > 0 and spans[first][0] - spans[first - 1][1] <= reach:
            first -= 1
        elif last + 1 < len(spans) and spans[last + 1][0] - spans[last][1] <= reach:
            last += 1
        else:
            break
    kept = slice(first, last + 1)
    strays = sum(counts) - sum(counts[kept])
    if not strays or first == last:
        return slice(None), ""
    farthest = wording.moment(spans[0 if first else -1][0])[:10]
    return kept, (
        f"The plot leaves out {wording.counted(strays, 'prediction')} dated far from the rest, "
        f"as far as {farthest}. All other numbers count them."
    )


def main_stretch(scope: Scope) -> tuple[Scope, str]:
    """The scope without its stray predictions, and a note on them."""
    buckets = scope.buckets
    sums = scope.snapshot.sums(buckets, scope.mask, periods=list(range(len(buckets))))
    counts = sums.dense(EVENTS).sum(axis=(1, 2, 3)).tolist()
    kept, note = without_strays([(bucket.start, bucket.end) for bucket in buckets], counts)
    return (replace(scope, start=buckets[kept][0].start, end=buckets[kept][-1].end) if note else scope), note
