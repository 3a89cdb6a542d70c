"""The live page of one model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from scorewatch.analysis.reports.report import full_report
from scorewatch.analysis.reports.segments import busiest_values
from scorewatch.analysis.status import ModelStatus
from scorewatch.counts.scope import Scope, scope_of
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.timeline import HOUR
from scorewatch.page.address import ALL, Address, usual_window, windows_in_order
from scorewatch.page.delays import delay_panel
from scorewatch.page.drift import drift_panel
from scorewatch.page.panels import panels_of
from scorewatch.page.render import render
from scorewatch.page.timeline import history_in, marks_in, over_time, span_of
from scorewatch.page.wording import alarm_rank
from scorewatch.results import Alarm, Metrics

QUICK_REFRESH, SLOW_REFRESH = 3, 15
_MOST_POINTS = 64
_MOST_SEGMENT_ROWS = 8
_MOST_CHOICES = 50


class AlarmLink(NamedTuple):
    alarm: Alarm
    # To the alarm's version and segment, over a window that shows the time before it too.
    link: str


def corrected_in(scope: Scope) -> Metrics:
    task = scope.snapshot.task
    return task.corrected(scope).metrics if task else {}


def firing_in(snapshot: Snapshot, alarms: Sequence[Alarm]) -> list[AlarmLink]:
    settings = snapshot.settings
    windows = windows_in_order(settings)
    found = []
    for alarm in sorted(alarms, key=lambda own: (alarm_rank(own.kind), own.since)):
        age = snapshot.now - alarm.since.timestamp()
        long_enough = (
            own for own in windows[len(windows) // 2 :] if settings.window_seconds[own] >= 1.25 * age
        )
        # A new version that serves alone is compared with the one before it, which a filter would hide.
        version = alarm.version if _has_rivals(snapshot, alarm) else None
        to = Address(snapshot.model, next(long_enough, ALL), version=version, segments=alarm.segment or {})
        found.append(AlarmLink(alarm, to.link()))
    return found


def _has_rivals(snapshot: Snapshot, alarm: Alarm) -> bool:
    since = alarm.since.timestamp()
    return any(
        name != alarm.version and (own.last_time or 0) > since for name, own in snapshot.feed.versions.items()
    )


def with_range(snapshot: Snapshot, address: Address) -> Address:
    """With none asked for, the usual window; or all that is kept, if no prediction is that recent."""
    if address.has_range:
        return address
    window, buckets = usual_window(snapshot.settings), snapshot.buckets
    is_quiet = buckets and buckets[-1].end <= snapshot.now - snapshot.settings.window_seconds[window]
    return replace(address, window=ALL if is_quiet else window)


def model_page(status: ModelStatus, asked: Address) -> str:
    """Raises InvalidQuery."""
    snapshot = status.snapshot
    address, task = with_range(snapshot, asked), snapshot.task
    scope = scope_of(snapshot, address.query())
    report = full_report(snapshot, scope.query)
    panels = timeline = drift = delays = None
    if task is not None and report.counts["predictions"]:
        panels = panels_of(scope, task, report, _MOST_SEGMENT_ROWS, status.firing, corrected_in)
        marks = marks_in(scope, status.firing, status.change_points)
        timeline = over_time(history_in(scope, _MOST_POINTS).points, task.name, panels.lead, marks)
        if timeline:
            timeline.span = span_of(scope)
        drift, delays = drift_panel(scope, task), delay_panel(scope, task)
    return render(
        "model.html",
        now=snapshot.now,
        refresh=QUICK_REFRESH if scope.end - scope.start <= 2 * HOUR else SLOW_REFRESH,
        snapshot=snapshot,
        status=status,
        firing=firing_in(snapshot, status.firing),
        address=address,
        windows=[*windows_in_order(snapshot.settings), ALL],
        versions=sorted({*_newest_versions(snapshot), *filter(None, [address.version])}),
        segment_choices={
            name: sorted(busiest_values(scope, name, _MOST_CHOICES))
            for name in snapshot.slices.segment_names
            if name not in address.segments
        },
        report=report,
        panels=panels,
        timeline=timeline,
        drift=drift,
        delays=delays,
    )


def _newest_versions(snapshot: Snapshot) -> list[str]:
    feeds = snapshot.feed.versions
    return sorted(feeds, key=lambda name: -(feeds[name].last_time or 0))[:_MOST_CHOICES]
