"""All models, changed only by records."""

import logging

import numpy as np
from msgspec import Struct

from scorewatch.config import Config, Limits, duration_seconds
from scorewatch.engine.checkpoint import ModelSaver, Parts, ReadPart
from scorewatch.engine.codec import decode
from scorewatch.engine.model import Model
from scorewatch.engine.records import ClientDrops, Configure, Ingest, Outcome, Record, Remember, Remove
from scorewatch.engine.snapshot import Snapshot
from scorewatch.errors import ConfigError, UnknownModel
from scorewatch.events import shown
from scorewatch.intake.batches import Refusals
from scorewatch.tasks.registry import make_task

log = logging.getLogger("scorewatch")


class _EngineState(Struct):
    settings: Configure
    # A model's number names its parts, so that one made again under the same name shares none.
    numbers: dict[str, int]
    next_number: int
    last_received: float


def configure_record(config: Config) -> Configure:
    """Raises ConfigError for settings that their own task cannot use."""
    for name, settings in config.models.items():
        try:
            if settings.declared_task:
                make_task(settings.declared_task, settings)
        except ConfigError as error:
            raise ConfigError(f"in models.{name}, {error}") from None
    return Configure(config.models, config.limits)


class Engine:
    def __init__(self) -> None:
        self._state = _EngineState(Configure({}, Limits()), {}, 0, 0)
        self._config = Config()
        self._savers: dict[str, ModelSaver] = {}

    @property
    def settings(self) -> Configure:
        return self._state.settings

    @property
    def last_received(self) -> float:
        return self._state.last_received

    @property
    def models(self) -> dict[str, Model]:
        """Those that have had an event."""
        return {name: saver.model for name, saver in self._savers.items()}

    def names(self) -> list[str]:
        return sorted({*self._savers, *self._config.models})

    def find(self, name: str) -> Model | None:
        saver = self._savers.get(name)
        return saver.model if saver else None

    def check_settings(self, record: Configure) -> None:
        """Raises ConfigError if stored counts would mean something else, or be dropped by mistake."""
        for name, model in self.models.items():
            settings = Config(record.models).model(name)
            model.task_under(settings)
            for key in ("horizon", "retention"):
                before, after = getattr(model.settings, key), getattr(settings, key)
                if duration_seconds(after, key) >= duration_seconds(before, key):
                    continue
                change = f"the {key} of model {shown(name)} falls from {before} to {after}"
                if name not in record.models:
                    raise ConfigError(
                        f"{change}, because the configuration does not have that model, and older data would "
                        f"be discarded. Give the configuration, or set {key} for the model there."
                    )
                log.warning("%s: what is older is discarded", change)

    def apply(self, record: Record) -> Outcome | None:
        """Only an Ingest has an outcome."""
        match record:
            case Ingest():
                return self._ingest(record)
            case Configure():
                self._state.settings, self._config = record, Config(record.models, record.limits)
                for name, model in self.models.items():
                    model.configure(self._config.model(name), record.limits)
            case ClientDrops() if found := self._find_or_make(record.model):
                found.note_client_drops(record.client, record.total)
            case Remember() if found := self.find(record.model):
                found.memos[record.key] = record.value
            case Remove() if self._savers.pop(record.model, None):
                del self._state.numbers[record.model]
        return None

    def _ingest(self, record: Ingest) -> Outcome:
        self._state.last_received = record.received
        if model := self._find_or_make(record.model):
            return model.ingest(record)
        refusals = Refusals()
        refusals.add(
            np.arange(len(record.batch)),
            "limit",
            f"model {shown(record.model)} is one more than the {self._config.limits.models:,} allowed: "
            "remove one that is not in use, or raise limits.models",
        )
        return Outcome(np.zeros(len(record.batch), bool), refusals)

    def _new_model(self, name: str) -> Model:
        return Model(name, self._config.model(name), self._config.limits)

    def _find_or_make(self, name: str) -> Model | None:
        has_room = len(self._savers) < self._config.limits.models or name in self._config.models
        if name not in self._savers and has_room:
            self._savers[name] = ModelSaver(self._new_model(name))
            self._state.numbers[name] = self._state.next_number
            self._state.next_number += 1
        return self.find(name)

    def snapshot(self, name: str, now: float) -> Snapshot:
        if name not in self._savers and name not in self._config.models:
            raise unknown_model(name, self.names())
        return (self.find(name) or self._new_model(name)).snapshot(now)

    @property
    def nbytes(self) -> int:
        """About what a whole checkpoint would write."""
        stores = [model.stores for model in self.models.values() if model.stores]
        return sum(own.join.ids.nbytes + own.join.predictions.nbytes + own.ledger.nbytes for own in stores)

    def take_changes(self) -> Parts:
        """The parts of a checkpoint. Those marked as unchanged refer to what the last call gave."""
        state = self._state
        parts: Parts = {
            "engine": _EngineState(
                state.settings, dict(state.numbers), state.next_number, state.last_received
            )
        }
        for name, saver in self._savers.items():
            parts |= {f"{state.numbers[name]}/{part}": value for part, value in saver.take_changes().items()}
        return parts

    @classmethod
    def restored(cls, read: ReadPart) -> "Engine":
        """From the last checkpoint, or empty if there is none."""
        engine = cls()
        if (data := read("engine")) is None:
            return engine
        state: _EngineState = decode(data, _EngineState)
        engine._state = state
        engine.apply(state.settings)
        for name, number in state.numbers.items():
            engine._savers[name] = ModelSaver(engine._new_model(name))
            engine._savers[name].restore(_within(read, f"{number}/"))
        return engine


def _within(read: ReadPart, prefix: str) -> ReadPart:
    return lambda name: read(prefix + name)


def unknown_model(name: str, known: list[str]) -> UnknownModel:
    there_are = f"the models are {shown(known)}" if known else "there are no models yet"
    return UnknownModel(f"there is no model {shown(name)}: log a prediction for it first; {there_are}")
