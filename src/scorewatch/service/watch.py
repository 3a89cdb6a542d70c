"""Runs the alarm steps on fresh snapshots, and keeps their state with the model."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakSet

import msgspec

from scorewatch.alarms import changes
from scorewatch.alarms.state import AlarmState
from scorewatch.alarms.status import Status
from scorewatch.alarms.step import Verdict, accept, step
from scorewatch.counts.buckets import Bucket
from scorewatch.engine.snapshot import Snapshot
from scorewatch.errors import ScorewatchError
from scorewatch.results import Alarm

log = logging.getLogger("scorewatch")

_ALARMS, _CHANGES = "alarms", "changes"
# A cleared alarm of a version that is no longer watched stays listed this long, so that Prometheus sees a 0.
_LISTED_AFTER = 3600
_STATES_IN_FLIGHT = 16
_State = TypeVar("_State")


class _Watched:
    def __init__(self) -> None:
        # Steps of one model take turns, so that a slow one cannot overwrite a later one's state.
        self.lock = threading.Lock()
        # By key, the last few states here, the newest last. It stands while snapshots hold any of them: on a
        # full disk they never catch up, and in a cluster it takes a moment.
        self.states: dict[str, deque[bytes | None]] = {}
        # When each (version, kind) was last seen firing.
        self.fired: dict[tuple[str | None, str], float] = {}
        self.verdict: Verdict | None = None
        self.unsaved: set[str] = set()
        self.searched: WeakSet[Bucket] = WeakSet()


class Watcher:
    def __init__(
        self, snapshot: Callable[[str], Snapshot], remember: Callable[[str, str, bytes], None]
    ) -> None:
        self._snapshot = snapshot
        self._remember = remember
        self._models: dict[str, _Watched] = {}

    def _watched(self, model: str) -> _Watched:
        if model not in self._models:
            self._snapshot(model)  # Raises for an unknown model, which must leave nothing behind.
        return self._models.setdefault(model, _Watched())

    def status(self, model: str) -> tuple[Snapshot, Status]:
        """The alarms as of now, with the snapshot that they were judged on."""
        watched = self._watched(model)
        with watched.lock:
            snapshot = self._snapshot(model)
            verdict = self._step(watched, snapshot)
            signals = _read(watched, snapshot, _CHANGES, list[changes.Signal])
            listed = list(dict.fromkeys([*verdict.watched, *watched.fired]))
        versions = dict.fromkeys(version for version, _ in verdict.watched if version is not None)
        counts = {(version, name): 0 for version in versions for name in changes.signals_of(snapshot.task)}
        counts |= {(signal.version, signal.name): signal.found for signal in signals}
        points = sorted(
            (point for signal in signals for point in signal.points), key=lambda point: point.time
        )
        return snapshot, Status(verdict.alarms, listed, points, counts)

    def look(self, model: str) -> None:
        """The background round: alarms, and the change points, which may be slow."""
        snapshot, _ = self.status(model)
        watched = self._watched(model)
        # Only a bucket that has closed is searched, so there is news when one closes or gets late events.
        closed = [bucket for bucket in snapshot.buckets if bucket.end <= snapshot.now]
        if all(bucket in watched.searched for bucket in closed):
            return
        with watched.lock:
            before = _read(watched, snapshot, _CHANGES, list[changes.Signal])
        after = changes.search(snapshot, before)
        with watched.lock:
            if self._models.get(model) is watched:
                self._store(watched, snapshot, _CHANGES, before, after)
        watched.searched = WeakSet(closed)

    def accept(self, model: str, version: str | None, kind: str | None, retire: bool) -> list[Alarm]:
        """Take the present level as the reference, or stop watching a version. Returns what that cleared."""
        watched = self._watched(model)
        with watched.lock:
            snapshot = self._snapshot(model)
            verdict = self._step(watched, snapshot)
            accepted = msgspec.msgpack.encode(accept(snapshot, verdict.state, version, kind, retire))
            # An operator must hear of it if this cannot be stored.
            self._remember(model, _ALARMS, accepted)
            watched.states[_ALARMS].append(accepted)
            watched.unsaved.discard(_ALARMS)
        return [
            alarm
            for alarm in verdict.alarms
            if version in (None, alarm.version) and kind in (None, alarm.kind)
        ]

    def forget(self, model: str) -> None:
        """The model was removed."""
        self._models.pop(model, None)

    def _step(self, watched: _Watched, snapshot: Snapshot) -> Verdict:
        state = _read(watched, snapshot, _ALARMS, AlarmState)
        verdict = step(snapshot, state, watched.verdict)
        watched.verdict = verdict
        self._store(watched, snapshot, _ALARMS, state, verdict.state)
        watched.fired |= {(alarm.version, alarm.kind): snapshot.now for alarm in verdict.alarms}
        watched.fired = {
            key: time for key, time in watched.fired.items() if time > snapshot.now - _LISTED_AFTER
        }
        return verdict

    def _store(self, watched: _Watched, snapshot: Snapshot, key: str, before: object, after: object) -> None:
        if after == before and key not in watched.unsaved:
            return
        encoded = msgspec.msgpack.encode(after)
        if key in watched.unsaved:
            watched.states[key].pop()
        watched.states[key].append(encoded)
        try:
            self._remember(snapshot.model, key, encoded)
        except ScorewatchError as error:
            if key not in watched.unsaved:
                log.warning("the %s of model %r are kept in memory for now: %s", key, snapshot.model, error)
            watched.unsaved.add(key)
        else:
            watched.unsaved.discard(key)


def _read(watched: _Watched, snapshot: Snapshot, key: str, shape: type[_State]) -> _State:
    stored = snapshot.memos.get(key)
    if stored not in watched.states.get(key, ()):
        watched.states[key] = deque([stored], _STATES_IN_FLIGHT)
        watched.unsaved.discard(key)
    encoded = watched.states[key][-1]
    return shape() if encoded is None else msgspec.msgpack.decode(encoded, type=shape)
