"""The live list of models."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from scorewatch.analysis.correction.answer import answer_of
from scorewatch.analysis.status import ModelStatus
from scorewatch.counts.scope import Scope, scope_of
from scorewatch.counts.snapshot import Snapshot
from scorewatch.page.address import Address
from scorewatch.page.alarms import firing_in, in_turns
from scorewatch.page.assets import asset
from scorewatch.page.headlines import alarm_metric, lead_metric, measured
from scorewatch.page.live import QUICK_REFRESH, with_range
from scorewatch.page.periods import periods_in, span_of, step_for
from scorewatch.page.render import render
from scorewatch.page.wording import metric_spec
from scorewatch.results import UNDEFINED, AlarmEvent, Metric
from scorewatch.tasks.base import Task
from scorewatch.tasks.registry import task_of

MODELS_A_PAGE = 25
_MOST_ENTRIES_KEPT = 4 * MODELS_A_PAGE
_SPARK_POINTS = 24
# So that a steady metric's noise does not fill the height.
_LEAST_SPARK_RANGE = 0.3


@dataclass(frozen=True)
class Entry:
    link: str
    window: str | None
    counts: dict[str, int]
    lead: str | None
    metric: Metric
    # An SVG path in a box of 100 by 100.
    spark: str


# By model, with what it was made from.
_entries: dict[str, tuple[object, Entry]] = {}


def fleet_page(
    statuses: Iterable[ModelStatus],
    page: int,
    *,
    has_token: bool,
    history_of: Callable[[Snapshot], Sequence[AlarmEvent]] = lambda _: (),
) -> str:
    """The models with alarms that page come first, then those with acknowledged ones, then with warnings."""

    def urgency(own: ModelStatus) -> tuple[bool, bool, bool, str]:
        is_quiet = all(alarm.acknowledged for alarm in own.firing)
        return is_quiet, not own.firing, not own.warnings, own.snapshot.model

    ranked = sorted(statuses, key=urgency)
    alarms = [firing_in(own.snapshot, own.firing, history_of(own.snapshot)) for own in ranked if own.firing]
    paging, acknowledged = (
        in_turns([own for own in found if own.alarm.acknowledged == side] for found in alarms)
        for side in (False, True)
    )
    snapshots = [status.snapshot for status in ranked]
    pages = max(math.ceil(len(ranked) / MODELS_A_PAGE), 1)
    page = min(max(page, 1), pages)
    return render(
        "fleet.html",
        now=max((snapshot.now for snapshot in snapshots), default=time.time()),
        refresh=QUICK_REFRESH,
        paging=paging,
        acknowledged=acknowledged,
        warned=[(Address(own.snapshot.model), warning) for own in ranked for warning in own.warnings],
        entries=[
            (own, _kept_entry(own)) for own in ranked[(page - 1) * MODELS_A_PAGE : page * MODELS_A_PAGE]
        ],
        notes=list(dict.fromkeys(note for snapshot in snapshots for note in snapshot.notes)),
        total=len(ranked),
        has_events=any(own.feed.predictions.stored or own.feed.labels.stored for own in snapshots),
        has_token=has_token,
        page=page,
        pages=pages,
    )


def problem_page(title: str, detail: str, models: Iterable[str] = ()) -> str:
    """`models` are offered as ways out."""
    offered = [Address(model) for model in models]
    return render(
        "problem.html", now=time.time(), refresh=QUICK_REFRESH, title=title, detail=detail, offered=offered
    )


def refusal_page(detail: str) -> str:
    """For a visitor who may not even fetch the style sheet."""
    return render("refusal.html", detail=detail, style=asset("page.css").content.decode())


def _kept_entry(status: ModelStatus) -> Entry:
    """The list is asked for every few seconds, and most of its models may have had no event since."""
    model, key = status.snapshot.model, (status.snapshot.window_key, [own.id for own in status.firing])
    kept = _entries.get(model)
    if kept is None or kept[0] != key:
        if len(_entries) > _MOST_ENTRIES_KEPT:
            _entries.clear()
        kept = _entries[model] = key, _entry(status)
    return kept[1]


def _entry(status: ModelStatus) -> Entry:
    snapshot = status.snapshot
    address, task = Address(snapshot.model), task_of(snapshot)
    ranged = with_range(snapshot, address)
    scope = scope_of(snapshot, ranged.query())
    counts = scope.totals.event_counts()
    if task is None:
        return Entry(address.href, ranged.window, counts, None, UNDEFINED, "")
    fallen = [key for alarm in status.firing if (key := alarm_metric(task, alarm))]
    metrics = measured(task, scope.totals, answer_of(scope, task), fallen)
    lead = lead_metric(task, metrics, status.firing)
    return Entry(
        address.href, ranged.window, counts, lead, metrics.get(lead, UNDEFINED), _spark(scope, task, lead)
    )


def _spark(scope: Scope, task: Task, lead: str) -> str:
    spec = metric_spec(lead, task.name)
    points = periods_in(
        scope, task, step_for(scope, _SPARK_POINTS), [lead], brief=not (spec and spec.needs_histogram)
    )
    values = [point.corrected.get(lead, UNDEFINED).value for point in points]
    defined = [value for value in values if value is not None]
    if not defined:
        return ""
    least_range = _LEAST_SPARK_RANGE * ((max(defined) if spec and spec.high > 1 else 0) or 1)
    middle, height = (max(defined) + min(defined)) / 2, max(max(defined) - min(defined), least_range)
    start, end = span_of(scope)
    places = []
    for point, value in zip(points, values, strict=True):
        across = ((point.start + point.end) / 2 - start) / (end - start)
        places.append(
            "" if value is None else f"{100 * across:.1f},{50 - 100 * (value - middle) / height:.1f}"
        )
    # An undefined point breaks the line. The closing h0 makes a lone point a dot.
    return "".join(f"M{' '.join(run)}h0" for is_defined, run in groupby(places, bool) if is_defined)
