"""The one place where alarms are judged. It publishes an immutable status for each model."""

import logging
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol
from weakref import WeakSet

from scorewatch.analysis.alarms import changes
from scorewatch.analysis.alarms.forgetting import Forgetting, without_versions
from scorewatch.analysis.alarms.migration import migrated
from scorewatch.analysis.alarms.state import AlarmState
from scorewatch.analysis.alarms.step import StepResult, step
from scorewatch.analysis.status import ModelStatus, Watched
from scorewatch.analysis.warnings import current_scope, warnings_in
from scorewatch.counts.buckets import Bucket
from scorewatch.counts.snapshot import Snapshot
from scorewatch.errors import StorageError, UnknownModel
from scorewatch.notify.history import Ending
from scorewatch.notify.log import AlarmLog
from scorewatch.results import ModelWarning
from scorewatch.service.metadata import ModelMetadata
from scorewatch.tasks.registry import task_of

log = logging.getLogger("scorewatch")

_RESOLVED = Ending()
_ALARMS, _CHANGES = "alarms", "changes"
# A cleared alarm of a version that is no longer watched stays listed this long, so that Prometheus sees a 0.
_LISTED_AFTER = 3600


class EvaluatedService(Protocol):
    """What the evaluator needs of a service."""

    def snapshot(self, model: str) -> Snapshot: ...

    def for_alarms(self, snapshot: Snapshot) -> Snapshot: ...

    def set_metadata(self, model: str, key: str, value: bytes) -> None: ...


class _ModelState:
    def __init__(self, store: Callable[[str, bytes], None]) -> None:
        # Steps of one model take turns, so that a slow one cannot overwrite a later one's state.
        self.lock = threading.Lock()
        self.metadata = ModelMetadata(store)
        self.last_step: StepResult | None = None
        # When each (version, kind) was last seen firing.
        self.last_firing: dict[Watched, float] = {}
        # The buckets that have been searched for change points.
        self.searched: WeakSet[Bucket] = WeakSet()
        self.warnings: tuple[ModelWarning, ...] = ()
        self.warnings_key: object = None
        # When each code of warning last held.
        self.last_warned: dict[str, float] = {}
        self.deleted_at = -math.inf


class Judged(NamedTuple):
    """A model whose alarms have just been judged, and that nothing else judges meanwhile."""

    status: ModelStatus
    alarms: AlarmState
    # Stores another state. It raises if it cannot.
    store: Callable[[AlarmState], None]


class Evaluator:
    """Safe across threads. Its methods raise UnknownModel."""

    def __init__(self, models: EvaluatedService) -> None:
        self._models = models
        self._states: dict[str, _ModelState] = {}
        # By model, the newest status. Readers need no lock.
        self.published: dict[str, ModelStatus] = {}
        self.alarm_log = AlarmLog(models.set_metadata)
        # Each (model, part) whose last attempt failed.
        self.failing: set[tuple[str, str]] = set()

    @contextmanager
    def guarded(self, model: str, part: str) -> Iterator[None]:
        """Around work on one of many models. A fault is logged once, and shows in `failing` until it ends."""
        try:
            yield
        except (UnknownModel, StorageError):  # It was removed meanwhile, or the service is not ready.
            pass
        except Exception:
            if (model, part) not in self.failing:
                log.exception("could not work out the %s of model %r, so the last ones stand", part, model)
            self.failing.add((model, part))
        else:
            self.failing.discard((model, part))

    def _state(self, model: str) -> _ModelState:
        if model not in self._states:
            self._models.snapshot(model)  # Raises for an unknown model, which must leave nothing behind.
        return self._states.setdefault(
            model, _ModelState(lambda key, value: self._models.set_metadata(model, key, value))
        )

    def evaluate(self, model: str) -> ModelStatus:
        """Judge all that has been logged, and publish the result."""
        state = self._state(model)
        with state.lock:
            return self._evaluate(model, state)[0]

    def restore(self, snapshot: Snapshot) -> ModelStatus:
        """Publish, at little cost, the alarms that were stored as firing, unless there is a status."""
        model, state = snapshot.model, self._state(snapshot.model)
        with state.lock:
            firing = tuple(self.alarm_log.firing(snapshot))
            status = ModelStatus(snapshot, firing, (), (), {}, is_judged=False)
            return self.published.setdefault(model, status) if self._states.get(model) is state else status

    def _evaluate(
        self, model: str, state: _ModelState, ending: Ending = _RESOLVED
    ) -> tuple[ModelStatus, AlarmState]:
        snapshot = self._models.snapshot(model)
        before = state.metadata.read(snapshot, _ALARMS, AlarmState)
        opened = before if state.last_step else migrated(before)
        live = without_versions(opened, snapshot.settings.shadow_versions)
        if len(live.firing) < len(before.firing):
            ending = Ending(note="Its version is now a shadow.")
        result = state.last_step = step(self._models.for_alarms(snapshot), live, state.last_step)
        state.metadata.update(model, _ALARMS, before, result.state)
        firing = state.last_firing | {Watched.by(own): snapshot.now for own in result.alarms}
        state.last_firing = {key: time for key, time in firing.items() if time > snapshot.now - _LISTED_AFTER}

        signals = state.metadata.read(snapshot, _CHANGES, list[changes.Signal])
        names = changes.signals_of(task) if (task := task_of(snapshot)) else ()
        counts = {
            (version, name): 0 for version, *_ in result.watched if version is not None for name in names
        }
        status = ModelStatus(
            snapshot,
            tuple(self.alarm_log.observe(snapshot, result.alarms, ending)),
            tuple(dict.fromkeys([*result.watched, *state.last_firing])),
            tuple(sorted((point for signal in signals for point in signal.points), key=lambda own: own.time)),
            counts | {(signal.version, signal.name): signal.found for signal in signals},
            _current_warnings(snapshot, state),
        )
        if self._states.get(model) is state:
            self.published[model] = status
        return status, result.state

    def find_change_points(self, snapshot: Snapshot) -> None:
        """It may be slow. The next status has them."""
        state = self._state(snapshot.model)
        # Only a bucket that has closed is searched, so there is news when one closes or gets late events.
        closed = [bucket for bucket in snapshot.buckets if bucket.end <= snapshot.now]
        if all(bucket in state.searched for bucket in closed):
            return
        with state.lock:
            before = state.metadata.read(snapshot, _CHANGES, list[changes.Signal])
        after = changes.search(snapshot, before)
        with state.lock:
            if self._states.get(snapshot.model) is not state or snapshot.now <= state.deleted_at:
                return
            state.metadata.update(snapshot.model, _CHANGES, before, after)
        state.searched = WeakSet(closed)

    @contextmanager
    def changing(self, model: str, ending: Ending = _RESOLVED) -> Iterator[Judged]:
        """Around an operator's action. The model is judged before and after; `ending` is for what it ends."""
        state = self._state(model)
        with state.lock:
            yield Judged(*self._evaluate(model, state), lambda alarms: state.metadata.write(_ALARMS, alarms))
            self._evaluate(model, state, ending)

    @contextmanager
    def deleting(self, model: str, start: float, end: float) -> Iterator[None]:
        """Around a deletion of events. The alarms and change points that rested on them go too."""
        state = self._state(model)
        with self.changing(model, Ending(note="Its events were deleted.")) as (status, alarms, _):
            yield
            after = self._models.snapshot(model)
            forgetting = Forgetting(status.snapshot, after)
            state.metadata.update(model, _ALARMS, alarms, forgetting.alarms(alarms))
            signals = state.metadata.read(after, _CHANGES, list[changes.Signal])
            state.metadata.update(model, _CHANGES, signals, forgetting.change_points(signals, start, end))
            state.last_step = None
            # A change-point search that is under way must not store what it found in the deleted events.
            state.deleted_at = after.now

    def forget(self, model: str) -> None:
        """The model was removed."""
        if state := self._states.pop(model, None):
            with state.lock:
                self.published.pop(model, None)
                self.alarm_log.forget(model)
        self.failing -= {own for own in list(self.failing) if own[0] == model}


def _current_warnings(snapshot: Snapshot, state: _ModelState) -> tuple[ModelWarning, ...]:
    """Each is logged when it begins. One that comes back within the hour is not logged again."""
    key = (snapshot.window_key, snapshot.id_shapes)
    found = state.warnings if key == state.warnings_key else tuple(warnings_in(current_scope(snapshot)))
    held = {code: time for code, time in state.last_warned.items() if time > snapshot.now - _LISTED_AFTER}
    standing = {warning["code"] for warning in state.warnings}
    for warning in found:
        if warning["code"] not in held.keys() | standing:
            log.warning("model %r: %s: %s", snapshot.model, warning["code"], warning["message"])
    state.warnings, state.warnings_key = found, key
    state.last_warned = held | {warning["code"]: snapshot.now for warning in found}
    return found
