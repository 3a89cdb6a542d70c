"""The way from an alarm to the view that shows it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from scorewatch.analysis.alarms.kinds import LABELS_STALLED, PREDICTIONS_STALLED
from scorewatch.counts.snapshot import Snapshot
from scorewatch.events import iso
from scorewatch.page.address import Address, period_parameter, usual_window
from scorewatch.page.headlines import alarm_metric
from scorewatch.page.wording import alarm_rank
from scorewatch.results import Alarm, AlarmEvent
from scorewatch.tasks.registry import task_of

_MOST_EVENTS = 50
_ENDS = ("resolved", "accepted")


class AlarmLink(NamedTuple):
    alarm: Alarm
    to: Address

    def is_shown_at(self, address: Address) -> bool:
        return all(getattr(self.to, key) == getattr(address, key) for key in ("start", "metric", "feature"))


def firing_in(snapshot: Snapshot, alarms: Sequence[Alarm]) -> list[AlarmLink]:
    ranked = sorted(alarms, key=lambda own: (alarm_rank(own.kind), own.since))
    return [AlarmLink(alarm, address_of(snapshot, alarm)) for alarm in ranked]


def history_in(snapshot: Snapshot, events: Sequence[AlarmEvent]) -> list[tuple[AlarmEvent, Address]]:
    """The newest first. The view of an alarm that has ended stops where it did."""
    ends: dict[object, str] = {}
    linked = []
    for event in reversed(events[-_MOST_EVENTS:]):
        alarm = event.alarm
        key = (alarm.version, alarm.kind, alarm.class_name, alarm.feature)
        if event.status in _ENDS:
            ends[key] = iso(max(event.time.timestamp(), alarm.since.timestamp() + 1))
        linked.append((event, replace(address_of(snapshot, alarm), end=ends.get(key))))
    return linked


def address_of(snapshot: Snapshot, alarm: Alarm) -> Address:
    """What fell, where it fell and since it fell, beside the time before. The times are fixed."""
    settings, since = snapshot.settings, alarm.since.timestamp()
    earlier = max(since - settings.window_seconds[usual_window(settings)], 0)
    # A new version that serves alone is compared with the one before it, which a filter would hide.
    version = alarm.version if _has_rivals(snapshot, alarm) else None
    if alarm.kind in (LABELS_STALLED, PREDICTIONS_STALLED):
        return Address(snapshot.model, start=iso(earlier), version=version)
    before = earlier, since
    if alarm.reference_start and alarm.reference_end and alarm.reference_start < alarm.since:
        before = alarm.reference_start.timestamp(), alarm.reference_end.timestamp()
    return Address(
        snapshot.model,
        start=iso(since),
        before=period_parameter(*before),
        version=version,
        segments=alarm.segment or {},
        metric=alarm_metric(task, alarm) if (task := task_of(snapshot)) else None,
        feature=alarm.feature,
    )


def _has_rivals(snapshot: Snapshot, alarm: Alarm) -> bool:
    since = alarm.since.timestamp()
    return any(
        name != alarm.version and (own.last_time or 0) > since for name, own in snapshot.feed.versions.items()
    )
