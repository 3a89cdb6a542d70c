"""All models, changed only by records."""

import logging

import numpy as np
from msgspec import Struct

from scorewatch.config import Config, Limits, duration_seconds
from scorewatch.counts.recent import RecentResults
from scorewatch.counts.snapshot import Snapshot
from scorewatch.engine.admission import one_model_too_many
from scorewatch.engine.checkpoint import Parts, ReadPart, within
from scorewatch.engine.codec import decode
from scorewatch.engine.deletion import Deletion
from scorewatch.engine.model import Model
from scorewatch.engine.records import (
    ClientDrops,
    Configure,
    DeleteEvents,
    Ingest,
    Outcome,
    Record,
    Remove,
    SetMetadata,
)
from scorewatch.engine.stores import JoinedStore
from scorewatch.errors import ConfigError, UnknownModel
from scorewatch.events import shown
from scorewatch.tasks.registry import make_task

log = logging.getLogger("scorewatch")


class _EngineState(Struct):
    settings: Configure
    # A model's number names its parts. It gets a new one after a deletion, so that the old parts all go.
    numbers: dict[str, int]
    next_number: int
    last_received: float


def configure_record(config: Config) -> Configure:
    """Raises ConfigError for settings that their own task cannot use."""
    for place, settings in config.sections():
        try:
            if settings.declared_task:
                make_task(settings.declared_task, settings)
        except ConfigError as error:
            raise ConfigError(f"in {place}, {error}") from None
    return Configure(config.models, config.limits, config.defaults)


class Engine:
    """Every model's state. It changes only by `apply`, and reads no clock, so a replay gives the same state.

    It is not safe across threads.
    """

    def __init__(self, read: ReadPart = lambda name: None) -> None:
        """From the parts of a checkpoint, or empty if there is none."""
        saved = read("engine")
        state = (
            _EngineState(Configure({}, Limits()), {}, 0, 0) if saved is None else decode(saved, _EngineState)
        )
        self._state = state
        self._config = state.settings.config
        self.models = {
            name: self._new_model(name, within(read, f"{number}/")) for name, number in state.numbers.items()
        }
        self._recent = RecentResults()
        # Set if a record was only half applied.
        self.why_broken: str | None = None

    @property
    def settings(self) -> Configure:
        return self._state.settings

    @property
    def last_received(self) -> float:
        return self._state.last_received

    def names(self) -> list[str]:
        return sorted({*self.models, *self._config.models})

    def check_settings(self, record: Configure) -> None:
        """Raises ConfigError if stored counts would mean something else, or be dropped by mistake."""
        for name, model in self.models.items():
            settings = record.config.model(name)
            model.task_under(settings)
            for key in ("horizon", "retention"):
                before, after = getattr(model.settings, key), getattr(settings, key)
                if duration_seconds(after, key) >= duration_seconds(before, key):
                    continue
                change = f"the {key} of model {shown(name)} falls from {before} to {after}"
                follows_defaults = record.defaults is not None and name not in self.settings.models
                if name not in record.models and not follows_defaults:
                    raise ConfigError(
                        f"{change}, because the configuration does not have that model, and older data would "
                        f"be discarded. Give the configuration, or set {key} for the model there."
                    )
                log.warning("%s: what is older is discarded", change)

    def apply(self, record: Record) -> Outcome | None:
        """Only an Ingest has an outcome."""
        try:
            return self._apply(record)
        except BaseException:
            self.why_broken = (
                "a batch was cut off half way, so the counts cannot be trusted: start a new monitor"
            )
            raise

    def _apply(self, record: Record) -> Outcome | None:
        match record:
            case Ingest():
                return self._ingest(record)
            case Configure():
                self._state.settings, self._config = record, record.config
                for name, model in self.models.items():
                    model.configure(self._config.model(name), record.limits)
            case ClientDrops() if found := self._find_or_make(record.model):
                found.note_client_drops(record.client, record.total)
            case SetMetadata() if found := self.models.get(record.model):
                found.metadata[record.key] = record.value
            case DeleteEvents() if deletion := self.deletion(record):
                self._state.last_received = record.received
                deletion.apply()
                self._number(record.model)
            case Remove() if self.models.pop(record.model, None):
                del self._state.numbers[record.model]
        return None

    def deletion(self, record: DeleteEvents) -> Deletion | None:
        """What a record would delete; None if the model has no counts. It may raise InvalidQuery."""
        if (model := self.models.get(record.model)) is None or not isinstance(model.store, JoinedStore):
            return None
        model.advance(record.received)
        return Deletion(record, model.store, model.slices, model.feed)

    def _ingest(self, record: Ingest) -> Outcome:
        self._state.last_received = record.received
        if model := self._find_or_make(record.model):
            return model.ingest(record)
        events = len(record.batch)
        return Outcome(np.zeros(events, bool), one_model_too_many(record.model, events, self._config.limits))

    def _new_model(self, name: str, read: ReadPart | None = None) -> Model:
        return Model(name, self._config.model(name), self._config.limits, read)

    def _find_or_make(self, name: str) -> Model | None:
        has_room = len(self.models) < self._config.limits.models or name in self._config.models
        if name not in self.models and has_room:
            self.models[name] = self._new_model(name)
            self._number(name)
        return self.models.get(name)

    def _number(self, name: str) -> None:
        self._state.numbers[name] = self._state.next_number
        self._state.next_number += 1

    def snapshot(self, name: str, now: float) -> Snapshot:
        if name not in self.models and name not in self._config.models:
            raise unknown_model(name, self.names())
        return (self.models.get(name) or self._new_model(name)).snapshot(now, self._recent)

    @property
    def nbytes(self) -> int:
        """About what a whole checkpoint would write."""
        return sum(model.store.nbytes for model in self.models.values())

    def take_changes(self) -> Parts:
        """The parts of a checkpoint. Those marked as unchanged refer to what the last call gave."""
        state = self._state
        parts: Parts = {
            "engine": _EngineState(
                state.settings, dict(state.numbers), state.next_number, state.last_received
            )
        }
        for name, model in self.models.items():
            parts |= {f"{state.numbers[name]}/{part}": value for part, value in model.take_changes().items()}
        return parts

    def discard(self) -> None:
        """Free the memory of a broken engine, before another is loaded."""
        self.models.clear()


def saved_prefix(read: ReadPart, model: str) -> str | None:
    """What the names of a model's parts begin with, in a checkpoint that has it."""
    number = decode(saved, _EngineState).numbers.get(model) if (saved := read("engine")) else None
    return None if number is None else f"{number}/"


def unknown_model(name: str, known: list[str]) -> UnknownModel:
    there_are = f"the models are {shown(known)}" if known else "there are no models yet"
    return UnknownModel(f"there is no model {shown(name)}: log a prediction for it first; {there_are}")
