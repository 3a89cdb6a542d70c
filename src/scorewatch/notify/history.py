"""One model's alarm history, acknowledgements and unsent notifications, as an immutable value.

It changes by comparing the alarms that fire now with those that fired before, so it needs to know nothing of
how they are found. It is stored whole, in one write: an event and the duty to send it cannot part in a crash.
"""

import hashlib
import itertools
import math
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from scorewatch.notify.messages import ENDS, notification_id
from scorewatch.results import Alarm, AlarmEvent

# A model's history is one Kafka message, which must stay under a megabyte.
MOST_EVENTS = 2_000

AlarmKey = tuple[str | None, ...]


def key_of(alarm: Alarm) -> AlarmKey:
    """What makes two readings the same alarm. Its segment, numbers and version may change."""
    key = alarm.first_version or alarm.version, alarm.kind, alarm.class_name, alarm.feature
    # A rule has an alarm for each value of its segment.
    return key if alarm.rule is None else (*key, alarm.rule, *(alarm.segment or {}).values())


def new_id(alarm: Alarm, origin: object, taken: Collection[str] = ()) -> str:
    """Not random, so that two servers of a cluster which find an alarm at once open one incident.

    `origin` tells apart models of one name, such as those of two regions that page the same people.
    """
    seeds = (
        repr((origin, alarm.model, key_of(alarm), alarm.since.timestamp(), n)) for n in itertools.count()
    )
    ids = (hashlib.sha256(seed.encode()).hexdigest()[:16] for seed in seeds)
    return next(id for id in ids if id not in taken)


def paging(alarm: Alarm) -> Alarm:
    return replace(alarm, acknowledged=False, acknowledged_until=None)


class Ending(NamedTuple):
    """What to record of the alarms that have stopped firing."""

    status: str = "resolved"
    note: str | None = None


class AlarmHistory(Struct, frozen=True, omit_defaults=True):
    """It is storage format: add fields with defaults, and remove none."""

    # Oldest first.
    events: tuple[AlarmEvent, ...] = ()
    # The latest event of each alarm that fires. It outlasts the retention.
    firing: tuple[AlarmEvent, ...] = ()
    # By receiver's key, the events that it has yet to get.
    unsent: dict[str, tuple[AlarmEvent, ...]] = {}

    def encoded(self) -> bytes:
        return zlib.compress(msgspec.msgpack.encode(self))

    @classmethod
    def decoded(cls, data: bytes | None) -> "AlarmHistory":
        return cls() if data is None else _with_ids(msgspec.msgpack.decode(zlib.decompress(data), type=cls))

    @property
    def ids(self) -> set[str]:
        return {event.alarm.id for event in (*self.events, *self.firing)}

    def marked(self, alarms: Iterable[Alarm], origin: object, taken: Collection[str] = ()) -> list[Alarm]:
        """The alarms, each with its `id`, and with `acknowledged` set as it stands."""
        known = {key_of(event.alarm): event for event in self.firing}
        return [
            replace(
                alarm, id=last.alarm.id, acknowledged=last.alarm.acknowledged, acknowledged_until=last.until
            )
            if (last := known.get(key_of(alarm)))
            else replace(alarm, id=new_id(alarm, origin, self.ids.union(taken)))
            for alarm in alarms
        ]

    def joined(self, earlier: "AlarmHistory", now: float) -> "AlarmHistory":
        """Another server's history has replaced ours. No incident that only we had opened may stay open."""
        ids, keys, history = self.ids, {key_of(event.alarm) for event in self.firing}, self
        for event in earlier.firing:
            if event.alarm.id in ids:
                continue
            if key_of(event.alarm) in keys:
                note = "Another server announced the same alarm, which goes on."
                end = AlarmEvent(time=as_time(now), status="resolved", alarm=event.alarm, note=note)
                history = history.plus([end])
            else:
                history = replace(history, firing=(*history.firing, event))
        return history

    def changes(self, alarms: Sequence[Alarm], now: float, ending: Ending) -> list[AlarmEvent]:
        """The events that lead from this history to `alarms`, which are marked, and all that fire."""
        before, time = {key_of(event.alarm): event for event in self.firing}, as_time(now)
        events = []
        for marked in alarms:
            alarm, last = paging(marked), before.pop(key_of(marked), None)
            if last is None:
                events.append(AlarmEvent(time=time, status="firing", alarm=alarm))
            elif alarm.escalations > last.alarm.escalations:
                events.append(AlarmEvent(time=time, status="worsened", alarm=alarm))
            elif last.until is not None and last.until.timestamp() <= now:
                note = "Its acknowledgement has run out."
                events.append(AlarmEvent(time=time, status="firing", alarm=alarm, note=note))
        ended = (paging(last.alarm) for last in before.values())
        return [
            AlarmEvent(time=time, status=ending.status, alarm=own, note=ending.note) for own in ended
        ] + events

    def recounted(self, alarms: Sequence[Alarm]) -> "AlarmHistory":
        """An alarm that was judged anew, as after a deletion, counts its escalations from the start again."""
        counts = {key_of(alarm): alarm.escalations for alarm in alarms}
        firing = tuple(
            replace(last, alarm=replace(last.alarm, escalations=count))
            if (count := counts.get(key_of(last.alarm), math.inf)) < last.alarm.escalations
            else last
            for last in self.firing
        )
        return self if firing == self.firing else replace(self, firing=firing)

    def plus(self, events: Sequence[AlarmEvent]) -> "AlarmHistory":
        firing = {event.alarm.id: event for event in (*self.firing, *events)}
        to_send = tuple(event for event in events if event.status != "acknowledged")
        return AlarmHistory(
            (*self.events, *events)[-MOST_EVENTS:],
            tuple(event for event in firing.values() if event.status not in ENDS),
            {key: (*own, *to_send)[-MOST_EVENTS:] for key, own in self.unsent.items()},
        )

    def for_receivers(self, names: Mapping[str, str]) -> "AlarmHistory":
        """`names` is by key. A new receiver is told what fires now, and nothing of the past.

        One whose URL has changed takes over what waited for the old URL, and what that refused of the
        alarms that still fire.
        """
        if self.unsent.keys() == names.keys():
            return self
        loud = tuple(event for event in self.firing if event.status != "acknowledged")
        gone, unsent = [key for key in self.unsent if key not in names], {}
        for key, name in names.items():
            setting = key.partition("/")[0]
            old = next((own for own in gone if own.partition("/")[0] == setting), None)
            if key in self.unsent or old is None:
                unsent[key] = self.unsent.get(key, loud)
                continue
            unsent[key] = (*(event for event in loud if name in event.undelivered), *self.unsent[old])
            # A key with no channel stood for all the channels of its setting.
            if old != setting:
                gone.remove(old)
        return replace(self, unsent=unsent)

    def settled(self, key: str, name: str, id: str, refusal: str | None) -> "AlarmHistory":
        """A receiver has taken the notification with this id, or has refused it for good."""
        rest = tuple(event for event in self.unsent.get(key, ()) if notification_id(event) != id)
        if len(rest) == len(self.unsent.get(key, ())):
            return self

        def noted(event: AlarmEvent) -> AlarmEvent:
            if not (refusal or name in event.undelivered) or notification_id(event) != id:
                return event
            others = {own: reason for own, reason in event.undelivered.items() if own != name}
            return replace(event, undelivered=others | ({name: refusal} if refusal else {}))

        events, firing = tuple(map(noted, self.events)), tuple(map(noted, self.firing))
        return AlarmHistory(events, firing, {**self.unsent, key: rest})

    def since(self, time: float) -> "AlarmHistory":
        if not self.events or self.events[0].time.timestamp() >= time:
            return self
        return replace(self, events=tuple(event for event in self.events if event.time.timestamp() >= time))


def _with_ids(history: AlarmHistory) -> AlarmHistory:
    """Format 2 stored no ids. An incident is one alarm's events up to its end."""
    stored = (*itertools.chain(*history.unsent.values()), *history.firing, *history.events)
    if all(event.alarm.id for event in stored):
        return history
    encode = msgspec.msgpack.encode
    listed = {encode(event) for event in history.events}
    # What has left the list of events is older than all of it.
    older = {encode(event): event for event in stored if encode(event) not in listed}
    opened: dict[AlarmKey, str] = {}
    ids: dict[bytes, str] = {}
    for event in (*sorted(older.values(), key=lambda event: event.time), *history.events):
        key = key_of(event.alarm)
        if key not in opened:
            opened[key] = event.alarm.id or new_id(event.alarm, event.time.timestamp(), ids.values())
        ids[encode(event)] = opened.pop(key) if event.status in ENDS else opened[key]

    def named(events: Iterable[AlarmEvent]) -> tuple[AlarmEvent, ...]:
        return tuple(replace(own, alarm=replace(own.alarm, id=ids[encode(own)])) for own in events)

    unsent = {key: named(own) for key, own in history.unsent.items()}
    return AlarmHistory(named(history.events), named(history.firing), unsent)


def as_time(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds, 3), UTC)
