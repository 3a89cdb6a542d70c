"""Keeps each model's alarm history with the model, and passes its new events to the log and the notifier."""

import logging
import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from scorewatch.analysis.alarms.kinds import LABELS_STALLED, PREDICTIONS_STALLED
from scorewatch.config import Config
from scorewatch.counts.snapshot import Snapshot
from scorewatch.errors import ScorewatchError
from scorewatch.notify.history import MOST_EVENTS, AlarmHistory, Ending, as_time, paging
from scorewatch.notify.messages import describe, notification_of
from scorewatch.notify.notifier import Notifier, Unsent
from scorewatch.results import Alarm, AlarmEvent

log = logging.getLogger("scorewatch")
alarm_log = log.getChild("alarms")

_METADATA_KEY = "alarm_history"
_WRITES_REMEMBERED = 64
_SECONDS_TO_RECONNECT = 60


class _ModelLog:
    def __init__(self, model: str) -> None:
        self.model = model
        self.lock = threading.Lock()
        self.history = AlarmHistory()
        # Digests of what was lately read or written here. A snapshot with any other value is newer than
        # `history`: it comes from the store at a start, or from another server of a cluster.
        self.known: deque[int] = deque(maxlen=_WRITES_REMEMBERED)
        self.is_saved = True
        self.is_removed = False
        self.now = 0.0


class AlarmLog:
    """Safe across threads. `store` keeps a value in a model's metadata, and raises if it cannot."""

    def __init__(self, store: Callable[[str, str, bytes], None]) -> None:
        self.notifier = Notifier()
        # Looked up whenever an alarm is handed out, as a reload may give its model to another team.
        self.team_of: Callable[[str], str | None] = Config().team_of
        # Where the page is, for links. None for a Monitor.
        self._server_url: str | None = None
        self._started = -math.inf
        self._store = store
        self._models: dict[str, _ModelLog] = {}
        # A model may be deleted and its events sent again, which makes the same alarms as new incidents.
        self._ids_of_deleted: deque[str] = deque(maxlen=MOST_EVENTS)

    def start_serving(self, url: str, now: float) -> None:
        self._server_url, self._started = url, now

    def _with_team(self, alarm: Alarm) -> Alarm:
        return replace(alarm, team=self.team_of(alarm.model))

    def _is_own_downtime(self, event: AlarmEvent) -> bool:
        """A server's own downtime is a silence too, which its clients need a moment to end."""
        return (
            event.status == "firing"
            and event.kind in (LABELS_STALLED, PREDICTIONS_STALLED)
            and event.alarm.since.timestamp() < self._started
            and event.time.timestamp() < self._started + _SECONDS_TO_RECONNECT
        )

    def observe(self, snapshot: Snapshot, alarms: Sequence[Alarm], ending: Ending) -> list[Alarm]:
        """Record how `alarms` differ from the last that were seen. Returns them as `marked` does."""
        with self._opened(snapshot) as own:
            if (recounted := own.history.recounted(alarms)) is not own.history:
                own.history, own.is_saved = recounted, False
            # The time of the model's first prediction is the same on every server of a cluster.
            origin = min((feed.first_time or 0 for feed in snapshot.feed.versions.values()), default=0)
            taken = self._ids_of_deleted.copy() if alarms else ()
            events = own.history.changes(own.history.marked(alarms, origin, taken), snapshot.now, ending)
            events = [event for event in events if not self._is_own_downtime(event)]
            self._record(own, snapshot, events, must_store=False)
            return list(map(self._with_team, own.history.marked(alarms, origin, taken)))

    def acknowledge(
        self, snapshot: Snapshot, alarms: Sequence[Alarm], until: float | None, note: str | None
    ) -> list[Alarm]:
        """One that is acknowledged already gets the new end, and keeps its note unless there is another."""
        time, end = as_time(snapshot.now), None if until is None else as_time(until)
        quiet = [replace(alarm, acknowledged=True, acknowledged_until=end) for alarm in alarms]
        with self._opened(snapshot) as own:
            notes = {last.alarm.id: last.note for last in own.history.firing if last.alarm.acknowledged}
            events = [
                AlarmEvent(time=time, status="acknowledged", alarm=x, note=note or notes.get(x.id), until=end)
                for x in quiet
            ]
            self._record(own, snapshot, events, must_store=True)
        return quiet

    def unacknowledge(self, snapshot: Snapshot, alarms: Sequence[Alarm], note: str | None) -> list[Alarm]:
        """Those that were acknowledged page again, as when an acknowledgement runs out."""
        undone = [paging(alarm) for alarm in alarms if alarm.acknowledged]
        note = f"Its acknowledgement was undone. {note or ''}".strip()
        events = [AlarmEvent(time=as_time(snapshot.now), status="firing", alarm=x, note=note) for x in undone]
        with self._opened(snapshot) as own:
            self._record(own, snapshot, events, must_store=True)
        return undone

    def firing(self, snapshot: Snapshot) -> list[Alarm]:
        """As they were when each last changed."""
        with self._opened(snapshot) as own:
            return [self._with_team(event.alarm) for event in own.history.firing]

    def events(self, snapshot: Snapshot) -> tuple[AlarmEvent, ...]:
        with self._opened(snapshot) as own:
            events = own.history.since(snapshot.now - snapshot.settings.retention_seconds).events
        team = self.team_of(snapshot.model)
        return tuple(replace(event, alarm=replace(event.alarm, team=team)) for event in events)

    def forget(self, model: str) -> None:
        """The model is gone. Its alarms' ends are sent, but from memory, as there is nowhere to keep them."""
        if own := self._models.pop(model, None):
            with own.lock:
                own.is_removed = True
                self._ids_of_deleted.extend(own.history.ids)
                events = own.history.changes([], own.now, Ending(note="The model was deleted."))
                own.history = own.history.plus(events)
                self._announce(own, events)

    @contextmanager
    def _opened(self, snapshot: Snapshot) -> Iterator[_ModelLog]:
        own = self._models.get(snapshot.model) or self._models.setdefault(
            snapshot.model, _ModelLog(snapshot.model)
        )
        with own.lock:
            stored, own.now = snapshot.metadata.get(_METADATA_KEY), snapshot.now
            if hash(stored) not in own.known:
                found = AlarmHistory.decoded(stored)
                own.history = found.joined(own.history, snapshot.now)
                own.is_saved = own.history is found
                own.known.clear()
                own.known.append(hash(stored))
                self._announce(own, [])
            yield own

    def _record(self, own: _ModelLog, snapshot: Snapshot, events: list[AlarmEvent], must_store: bool) -> None:
        history = own.history
        # A model that has never had an alarm costs no write.
        if events or history.firing or history.events:
            history = history.for_receivers(self.notifier.names(self.team_of(own.model)))
        if events:
            history = history.plus(events).since(snapshot.now - snapshot.settings.retention_seconds)
        if history is own.history and own.is_saved:
            return
        try:
            self._save(own, history)
        except ScorewatchError as error:
            # An operator must hear that their action failed. An alarm must go out even from a full disk.
            if must_store and events:
                raise
            if own.is_saved:
                log.warning("the alarm history of model %r is kept in memory for now: %s", own.model, error)
            own.history, own.is_saved = history, False
        self._announce(own, events)

    def _save(self, own: _ModelLog, history: AlarmHistory) -> None:
        data = history.encoded()
        self._store(own.model, _METADATA_KEY, data)
        own.known.append(hash(data))
        own.history, own.is_saved = history, True

    def _announce(self, own: _ModelLog, events: Sequence[AlarmEvent]) -> None:
        for event in events:
            level = logging.WARNING if event.status in ("firing", "worsened") else logging.INFO
            alarm_log.log(level, "alarm %s", describe(event))
        for key in self.notifier.names(self.team_of(own.model)):
            for event in own.history.unsent.get(key, ()):
                owned = replace(event, alarm=self._with_team(event.alarm))
                notification = notification_of(owned, self._server_url)
                settle = partial(self._settle, own, key, notification.id)
                self.notifier.put(key, Unsent(own.model, notification, settle))

    def _settle(self, own: _ModelLog, key: str, id: str, name: str, refusal: str | None) -> None:
        with own.lock:
            history = own.history.settled(key, name, id, refusal)
            if history is not own.history and not own.is_removed:
                own.history, own.is_saved = history, False
                self._save(own, history)
