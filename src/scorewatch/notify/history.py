"""One model's alarm history, acknowledgements and unsent notifications, as an immutable value.

It changes by comparing the alarms that fire now with those that fired before, so it needs to know nothing of
how they are found. It is stored whole, in one write: an event and the duty to send it cannot part in a crash.
"""

import math
import zlib
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from scorewatch.results import Alarm, AlarmEvent

# A model's history is one Kafka message, which must stay under a megabyte.
MOST_EVENTS = 2_000

AlarmKey = tuple[str | None, ...]


def key_of(alarm: Alarm) -> AlarmKey:
    """What makes two readings the same alarm. Its segment and numbers may change while it fires."""
    return alarm.version, alarm.kind, alarm.class_name, getattr(alarm, "feature", None)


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
        return cls() if data is None else msgspec.msgpack.decode(zlib.decompress(data), type=cls)

    def marked(self, alarms: Iterable[Alarm]) -> list[Alarm]:
        """The alarms, each with `acknowledged` set as it stands."""
        quiet = {key_of(event.alarm) for event in self.firing if event.status == "acknowledged"}
        return [replace(alarm, acknowledged=key_of(alarm) in quiet) for alarm in alarms]

    def changes(self, alarms: Sequence[Alarm], now: float, ending: Ending) -> list[AlarmEvent]:
        """The events that lead from this history to `alarms`, which are all that fire."""
        before, time = {key_of(event.alarm): event for event in self.firing}, as_time(now)
        events = []
        for alarm in alarms:
            last = before.pop(key_of(alarm), None)
            if last is None:
                events.append(AlarmEvent(time=time, status="firing", alarm=alarm))
            elif alarm.escalations > last.alarm.escalations:
                events.append(AlarmEvent(time=time, status="worsened", alarm=alarm))
            elif last.until is not None and last.until.timestamp() <= now:
                note = "Its acknowledgement has run out."
                events.append(AlarmEvent(time=time, status="firing", alarm=alarm, note=note))
        ended = (replace(last.alarm, acknowledged=False) for last in before.values())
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
        firing = {key_of(event.alarm): event for event in (*self.firing, *events)}
        to_send = tuple(event for event in events if event.status != "acknowledged")
        return AlarmHistory(
            (*self.events, *events)[-MOST_EVENTS:],
            tuple(event for event in firing.values() if event.status not in ("resolved", "accepted")),
            {key: (*own, *to_send)[-MOST_EVENTS:] for key, own in self.unsent.items()},
        )

    def for_receivers(self, keys: Sequence[str]) -> "AlarmHistory":
        """A new receiver is told what fires now, and nothing of the past."""
        if self.unsent.keys() == set(keys):
            return self
        paging = tuple(event for event in self.firing if event.status != "acknowledged")
        return replace(self, unsent={key: self.unsent.get(key, paging) for key in keys})

    def delivered(self, key: str, event: AlarmEvent) -> "AlarmHistory":
        if event not in (own := self.unsent.get(key, ())):
            return self
        place = own.index(event)
        return replace(self, unsent={**self.unsent, key: own[:place] + own[place + 1 :]})

    def since(self, time: float) -> "AlarmHistory":
        if not self.events or self.events[0].time.timestamp() >= time:
            return self
        return replace(self, events=tuple(event for event in self.events if event.time.timestamp() >= time))


def as_time(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds, 3), UTC)
