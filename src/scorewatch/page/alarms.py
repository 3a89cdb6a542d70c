"""Alarms as a page lists them, and the way from one to the view that shows it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from scorewatch.analysis.alarms.kinds import FEATURE_KINDS, GENERAL_KINDS, LABELS_STALLED, PREDICTIONS_STALLED
from scorewatch.counts.snapshot import Snapshot
from scorewatch.events import iso
from scorewatch.events.fields import DEFAULT_VERSION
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
    # What was written when it was acknowledged.
    note: str | None
    # It is not when the model has never been given one.
    is_version_told: bool


def firing_in(
    snapshot: Snapshot, alarms: Sequence[Alarm], events: Iterable[AlarmEvent] = ()
) -> list[AlarmLink]:
    """The gravest first, and the acknowledged last."""
    notes = {event.alarm.id: event.note for event in events if event.status == "acknowledged"}
    ranked = sorted(alarms, key=lambda own: (own.acknowledged, alarm_rank(own.kind), own.since))
    is_told = snapshot.feed.versions.keys() != {DEFAULT_VERSION}
    return [
        AlarmLink(own, address_of(snapshot, own), notes.get(own.id) if own.acknowledged else None, is_told)
        for own in ranked
    ]


def in_turns(of_each_model: Iterable[list[AlarmLink]]) -> list[AlarmLink]:
    """Every model's gravest, then every model's next. In each turn falls lead, and then the newest."""

    def place(entry: tuple[int, AlarmLink]) -> tuple[int, bool, float]:
        turn, (alarm, *_) = entry
        return turn, alarm.kind in GENERAL_KINDS | FEATURE_KINDS, -alarm.since.timestamp()

    return [own for _, own in sorted((entry for own in of_each_model for entry in enumerate(own)), key=place)]


def history_in(snapshot: Snapshot, events: Sequence[AlarmEvent]) -> list[tuple[AlarmEvent, Address]]:
    """The newest first. The view of an alarm that has ended stops where it did."""
    ends: dict[str, str] = {}
    linked = []
    for event in reversed(events[-_MOST_EVENTS:]):
        alarm = event.alarm
        if event.status in _ENDS:
            ends[alarm.id] = iso(max(event.time.timestamp(), alarm.since.timestamp() + 1))
        linked.append((event, replace(address_of(snapshot, alarm), end=ends.get(alarm.id))))
    return linked


def address_of(snapshot: Snapshot, alarm: Alarm) -> Address:
    """What fell, where it fell and since it fell, beside the time before. The times are fixed."""
    settings, since = snapshot.settings, alarm.since.timestamp()
    earlier = max(since - settings.window_seconds[usual_window(settings)], 0)
    # A new version that serves alone is compared with the one before it, which a filter would hide.
    version = alarm.version if _has_rivals(snapshot, alarm) else None
    if alarm.kind in (LABELS_STALLED, PREDICTIONS_STALLED):
        return Address(snapshot.model, start=iso(earlier), version=version, alarm=alarm.id)
    before = earlier, since
    if alarm.reference_start and alarm.reference_end and alarm.reference_start < alarm.since:
        before = alarm.reference_start.timestamp(), alarm.reference_end.timestamp()
    return Address(
        snapshot.model,
        start=iso(since),
        # A rule can be broken from the first prediction on.
        before=period_parameter(*before) if snapshot.rows_before(since) else None,
        version=version,
        segments=alarm.segment or {},
        metric=alarm_metric(task, alarm) if (task := task_of(snapshot)) else None,
        feature=alarm.feature,
        by=next((own.ratio_by for own in settings.alarms.rules if own.name == alarm.rule), None),
        alarm=alarm.id,
    )


def _has_rivals(snapshot: Snapshot, alarm: Alarm) -> bool:
    since = alarm.since.timestamp()
    return any(
        name != alarm.version and (own.last_time or 0) > since for name, own in snapshot.feed.versions.items()
    )
