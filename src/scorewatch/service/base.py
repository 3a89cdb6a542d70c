"""What the server and `Monitor` need of a running monitor, whether it is one engine or a cluster."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import BinaryIO, NamedTuple, TypeVar

import numpy as np

from scorewatch.analysis.reports.history import history_with_changes
from scorewatch.analysis.status import ModelStatus
from scorewatch.config import Config
from scorewatch.counts.scope import Query
from scorewatch.counts.snapshot import Snapshot
from scorewatch.engine.records import ClientDrops, Ingest, Outcome
from scorewatch.errors import InvalidQuery, Rejection, ScorewatchError, StorageError, UnknownModel
from scorewatch.events import Kind
from scorewatch.export.samples import Samples
from scorewatch.intake.batches import Refusals
from scorewatch.intake.parse import Parsed
from scorewatch.intake.table import EventTable
from scorewatch.notify.receivers import Receiver, receivers_of
from scorewatch.results import Alarm, AlarmEvent, History
from scorewatch.rows.store import RowStore
from scorewatch.service.actions import Actions
from scorewatch.service.audience import EVERY_MODEL, Audience
from scorewatch.service.evaluator import Evaluator
from scorewatch.service.pacing import BusyTime
from scorewatch.service.rounds import Rounds
from scorewatch.service.scrapes import Scrapes
from scorewatch.stats.arrays import Array

log = logging.getLogger("scorewatch")

_Answer = TypeVar("_Answer")
NO_ROWS_ON_KAFKA = (
    "rows are not kept on Kafka, where workers have no disk of their own and an id could not be erased from "
    "the topics: run one server for this model, or sink the events topic into a warehouse"
)


class Submission(NamedTuple):
    model: str
    kind: Kind
    table: EventTable


class Receipt(NamedTuple):
    """What became of a submission's events, by position. `duplicates` is a mask; None where unknown."""

    duplicates: Array | None
    refusals: Refusals

    @property
    def rejected(self) -> list[Rejection]:
        return [
            {"index": index, "reason": refusal.reason} for index, refusal in sorted(self.refusals.items())
        ]


NO_EVENTS = Receipt(np.zeros(0, bool), Refusals())


def ingest_record(model: str, received: float, parsed: Parsed) -> Ingest:
    return Ingest(model, received, parsed.batch, *parsed.refusals.tally())


def receipt_of(parsed: Parsed, outcome: Outcome) -> Receipt:
    duplicates = np.zeros(len(parsed.positions) + len(parsed.refusals), bool)
    duplicates[parsed.positions] = outcome.duplicates
    later = {int(parsed.positions[position]): refusal for position, refusal in outcome.refusals.items()}
    return Receipt(duplicates, Refusals(parsed.refusals | later))


class Service(ABC):
    """Safe across threads."""

    def __init__(self) -> None:
        self.evaluator = Evaluator(self)
        self.notifier = self.evaluator.alarm_log.notifier
        # The server's writer keeps this, and readers give way by it.
        self.ingest_time = BusyTime()
        self.rounds = Rounds(self.evaluator, self, self.ingest_time)
        self.actions = Actions(self.evaluator)
        self.scrapes = Scrapes(self, self.evaluator, self.rounds)

    @abstractmethod
    def ingest(
        self, submissions: Sequence[Submission], drops: Sequence[ClientDrops] = ()
    ) -> list[Receipt | ScorewatchError]:
        """Store durably, in one commit. An error, returned or raised, means that sending again is right."""

    @abstractmethod
    def now(self) -> float: ...

    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def snapshot(self, model: str) -> Snapshot:
        """Raises UnknownModel."""

    @abstractmethod
    def set_metadata(self, model: str, key: str, value: bytes) -> None:
        """Store a value that later snapshots have in `metadata`."""

    @abstractmethod
    def remove(self, model: str) -> None:
        """Raises UnknownModel."""

    @abstractmethod
    def delete_events(self, model: str, query: Query) -> int:
        """Returns how many predictions went. Raises UnknownModel or InvalidQuery."""

    @abstractmethod
    def check_settings(self, config: Config) -> list[str]:
        """Raises if they cannot take effect. Returns what they would discard."""

    @abstractmethod
    def apply_settings(self, config: Config) -> None:
        """Raises, and changes nothing, if they cannot take effect."""

    @abstractmethod
    def backup(self) -> AbstractContextManager[BinaryIO]: ...

    @abstractmethod
    def why_not_ready(self) -> str | None: ...

    @abstractmethod
    def add_own_samples(self, samples: Samples) -> None:
        """The series that belong to no model. It must not wait for ingest."""

    def reconfigure(self, config: Config) -> None:
        """Take new settings while running: all of them, or on an error none."""
        receivers = receivers_of(config)
        self.apply_settings(config)
        self._set_teams(config, receivers)

    def _set_teams(self, config: Config, receivers: Sequence[Receiver]) -> None:
        self.evaluator.alarm_log.team_of = self.rounds.series.team_of = config.team_of
        self.notifier.set_receivers(receivers)

    def delete_model(self, model: str) -> None:
        self.remove(model)
        self.rounds.series.forget([model])
        log.warning("deleted model %r, with all its events", model)

    def alarm_history(self, model: str | None = None, audience: Audience = EVERY_MODEL) -> list[AlarmEvent]:
        """Up to this call, the oldest first."""

        def events_of(name: str) -> tuple[AlarmEvent, ...]:
            return self.evaluator.alarm_log.events(self.evaluator.evaluate(name).snapshot)

        each = self._of_each_model(events_of, audience) if model is None else [events_of(model)]
        return sorted((event for own in each for event in own), key=lambda event: event.time)

    def history(self, model: str, query: Query, step: object) -> History:
        status = self.evaluator.evaluate(model)
        return history_with_changes(status.snapshot, query, step, status.change_points)

    def kept_rows(self, model: str) -> RowStore:
        """Raises InvalidQuery unless this model's rows are kept."""
        raise InvalidQuery(NO_ROWS_ON_KAFKA)

    def erase_rows(self, model: str, ids: list[str]) -> int:
        """Returns how many rows there were."""
        raise InvalidQuery(NO_ROWS_ON_KAFKA)

    def for_alarms(self, snapshot: Snapshot) -> Snapshot:
        """What the alarms are judged on."""
        return snapshot

    def check_readable(self) -> None:
        """Raises StorageError while the models cannot be listed."""
        if reason := self.why_not_ready():
            raise StorageError(reason)

    def snapshots(self, audience: Audience = EVERY_MODEL) -> list[Snapshot]:
        return self._of_each_model(self.snapshot, audience)

    def alarms(self, model: str | None = None, audience: Audience = EVERY_MODEL) -> list[Alarm]:
        """Judged on all that was logged up to this call."""
        if model is not None:
            return list(self.evaluator.evaluate(model).firing)
        return [alarm for firing in self._of_each_model(self._firing_or_last, audience) for alarm in firing]

    def _firing_or_last(self, model: str) -> tuple[Alarm, ...]:
        """One model that cannot be judged must not hide the others' alarms."""
        with self.evaluator.guarded(model, "alarms"):
            return self.evaluator.evaluate(model).firing
        snapshot = self.snapshot(model)
        return (self.evaluator.published.get(model) or self.evaluator.restore(snapshot)).firing

    def statuses(self, audience: Audience = EVERY_MODEL) -> list[ModelStatus]:
        """As last published, after a short wait for the evaluator."""
        self.check_readable()
        self.rounds.refresh(with_windows=False)
        names = filter(audience.sees, self.names())
        return [status for name in names if (status := self.evaluator.published.get(name))]

    def _of_each_model(self, ask: Callable[[str], _Answer], audience: Audience) -> list[_Answer]:
        self.check_readable()
        answers = []
        for name in filter(audience.sees, self.names()):
            with suppress(UnknownModel):  # It was removed meanwhile.
                answers.append(ask(name))
        return answers

    def has_all_counts(self) -> bool:
        """Whether the models' series can be trusted now."""
        return True

    def close(self) -> None:
        self.rounds.stop()
        self.notifier.close()
