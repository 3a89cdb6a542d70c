"""All models, changed only by records."""

import logging
import math

from msgspec import Struct, field
from msgspec.structs import replace

from scorewatch.config import Config, Limits
from scorewatch.counts.recent import RecentResults
from scorewatch.counts.snapshot import Snapshot
from scorewatch.engine import totals
from scorewatch.engine.admission import one_model_too_many
from scorewatch.engine.checkpoint import Parts, ReadPart, opened, take_changes, within
from scorewatch.engine.codec import decode
from scorewatch.engine.deletion import Deletion
from scorewatch.engine.disk_limit import disk_limit, past_the_limit
from scorewatch.engine.ingest import ingest
from scorewatch.engine.model import Model
from scorewatch.engine.records import (
    ClientDrops,
    Configure,
    DeleteEvents,
    Forget,
    Ingest,
    Outcome,
    Record,
    Remove,
    SetMetadata,
)
from scorewatch.errors import ConfigError, UnknownModel
from scorewatch.events import shown
from scorewatch.machine import total_memory
from scorewatch.runs.space import RunSpace
from scorewatch.tasks.registry import make_task
from scorewatch.tasks.rules import check_rules

log = logging.getLogger("scorewatch")

# Of limits.memory, the program takes about this much, and the counts what they need. Requests, merges and
# reports need a share of the rest.
_PROGRAM_BYTES, _JOIN_SHARE = 256 * 2**20, 5 / 8
_EVENTS_BETWEEN_BUDGETS = 2**19
CUT_OFF = "a call was cut off half way, so the counts cannot be trusted: start a new monitor"


class _EngineState(Struct):
    settings: Configure = field(default_factory=lambda: Configure({}, Limits()))
    # A model's number names its parts. It gets a new one after a deletion, so that the old parts all go.
    numbers: dict[str, int] = {}
    next_number: int = 0
    last_received: float = 0


def configure_record(config: Config) -> Configure:
    """Raises ConfigError for settings that their own task cannot use."""
    for place, settings in config.sections():
        try:
            if settings.declared_task:
                make_task(settings.declared_task, settings)
            check_rules(settings)
        except ConfigError as error:
            raise ConfigError(f"in {place}, {error}") from None
    return Configure(config.models, config.limits, config.defaults)


class Engine:
    """Every model's state. It changes only by `apply`, and reads no clock, so a replay gives the same state.

    It is not safe across threads.
    """

    def __init__(self, space: RunSpace, read: ReadPart = lambda name: None) -> None:
        """From the parts of a checkpoint, or empty if there is none."""
        saved = read("engine")
        self._state = state = _EngineState() if saved is None else decode(saved, _EngineState)
        self.space = space
        self.models: dict[str, Model] = {}
        self._use(state.settings)
        self.models = {
            name: self._new_model(name, within(read, f"{number}/")) for name, number in state.numbers.items()
        }
        if self.models:
            # Their joins were read within the first budget, before the size of their counts was known.
            self._budget()
        self._recent = RecentResults()
        # Set if a change was only half made.
        self.why_broken: str | None = None

    def _use(self, settings: Configure) -> None:
        self._state.settings, self._config, self._files_judged = settings, settings.config, -1
        self._budget()

    def _budget(self) -> None:
        """Give the join the memory that the counts leave."""
        limits, self._events_since_budget = self.settings.limits, 0
        memory = limits.memory_bytes or total_memory() / 2
        left = memory - _PROGRAM_BYTES - self.nbytes / self.space.share
        self.space.set_limits(_JOIN_SHARE * max(left, memory / 8), limits.held_events or math.inf)

    @property
    def settings(self) -> Configure:
        return self._state.settings

    @property
    def last_received(self) -> float:
        return self._state.last_received

    def names(self) -> list[str]:
        return sorted({*self.models, *self._config.models})

    def check_settings(self, record: Configure) -> None:
        """Before new settings are applied. Raises as `losses_under` does, and logs what it finds."""
        for loss in self.losses_under(record):
            log.warning("%s", loss)

    def losses_under(self, record: Configure) -> list[str]:
        """Raises ConfigError if stored counts would mean something else, or be dropped by mistake."""
        losses = []
        for name, model in self.models.items():
            settings = record.config.model(name)
            model.task_under(settings)
            if settings.retention_seconds >= model.settings.retention_seconds:
                continue
            before, after = model.settings.retention, settings.retention
            change = f"the retention of model {shown(name)} falls from {before} to {after}"
            follows_defaults = record.defaults is not None and name not in self.settings.models
            if name not in record.models and not follows_defaults:
                raise ConfigError(
                    f"{change}, because the configuration does not have that model, and older data would "
                    "be discarded. Give the configuration, or set retention for the model there."
                )
            losses.append(f"{change}: what is older is discarded")
        return losses

    def apply(self, record: Record) -> Outcome | None:
        """Only an Ingest has an outcome."""
        try:
            return self._apply(record)
        except BaseException:
            self.why_broken = CUT_OFF
            raise

    def _apply(self, record: Record) -> Outcome | None:
        match record:
            case Ingest():
                return self._ingest(record)
            case Configure():
                self._use(record)
                for name, model in self.models.items():
                    model.configure(self._config.model(name), record.limits)
            case ClientDrops() if found := self._find_or_make(record.model):
                totals.note_client_drops(found.feed, found.client_drops, record)
            case SetMetadata() if found := self.models.get(record.model):
                found.metadata[record.key] = record.value
            case DeleteEvents() if deletion := self.deletion(record):
                self._state.last_received = record.received
                deletion.apply()
                self._number(record.model)
            case Forget() if found := self.models.get(record.model):
                found.feed.forgotten_before = record.before
                found.join.forget(record.before)
            case Remove() if found := self.models.pop(record.model, None):
                found.join.stop()
                del self._state.numbers[record.model]
        return None

    def deletion(self, record: DeleteEvents) -> Deletion | None:
        """What a record would delete; None if the model has no counts. It may raise InvalidQuery."""
        if (model := self.models.get(record.model)) is None or model.counters is None:
            return None
        model.advance(record.received, record.aged_to)
        return Deletion(record, model, model.counters)

    def _ingest(self, record: Ingest) -> Outcome:
        self._state.last_received = record.received
        self._events_since_budget += len(record.batch)
        if self._events_since_budget >= _EVENTS_BETWEEN_BUDGETS:
            self._budget()
        if model := self._find_or_make(record.model):
            return ingest(model, record)
        refusals = one_model_too_many(record.model, len(record.batch), self._config.limits)
        return Outcome.of(len(record.batch))._replace(refusals=refusals)

    def aged_to(self, name: str, now: float) -> float:
        """The time by which a model's data would age. It changes nothing, so any thread may ask."""
        if (model := self.models.get(name)) is None:
            return now
        return replace(model.clock).follow(int(now), model.settings.retention_seconds)

    @property
    def disk_share(self) -> float:
        """How much of `limits.disk` the join has."""
        return self.space.disk_bytes / disk_limit(self.space, self._config.limits)

    def to_forget(self) -> list[Forget]:
        """The records that would bring the join back within `limits.disk`. It is cheap to ask often."""
        if self._files_judged == self.space.files_made:
            return []
        self._files_judged = self.space.files_made
        return past_the_limit(self.models, disk_limit(self.space, self._config.limits))

    def _new_model(self, name: str, read: ReadPart = lambda name: None) -> Model:
        return opened(name, self._config.model(name), self._config.limits, self.space, read)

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
        """Of the counts. It is about the most that a checkpoint could have to write again."""
        return sum(model.counters.nbytes for model in self.models.values() if model.counters)

    def take_changes(self) -> Parts:
        """The parts of a checkpoint. Those marked as unchanged refer to what the last call gave."""
        state = self._state
        parts: Parts = {"engine": replace(state, numbers=dict(state.numbers))}
        for name, model in self.models.items():
            parts |= {f"{state.numbers[name]}/{part}": value for part, value in take_changes(model).items()}
        return parts

    def discard(self) -> None:
        """Free the memory of a broken engine, before another is loaded."""
        self.stop()
        self.models.clear()

    def stop(self) -> None:
        """End the work that goes on in the background."""
        for model in self.models.values():
            model.join.stop()


def saved_prefix(read: ReadPart, model: str) -> str | None:
    """What the names of a model's parts begin with, in a checkpoint that has it."""
    number = decode(saved, _EngineState).numbers.get(model) if (saved := read("engine")) else None
    return None if number is None else f"{number}/"


def unknown_model(name: str, known: list[str]) -> UnknownModel:
    there_are = f"the models are {shown(known)}" if known else "there are no models yet"
    return UnknownModel(f"there is no model {shown(name)}: log a prediction for it first; {there_are}")
