"""What the server and `Monitor` need of a running monitor, whether it is one engine or a cluster."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from typing import BinaryIO, NamedTuple

import numpy as np

from scorewatch.alarms.status import Status
from scorewatch.engine.records import ClientDrops, Ingest, Outcome
from scorewatch.engine.snapshot import Snapshot
from scorewatch.errors import Rejection, ScorewatchError, UnknownModel
from scorewatch.events import Kind
from scorewatch.export.collector import MonitorCollector
from scorewatch.export.samples import Samples
from scorewatch.intake.batches import Refusals
from scorewatch.intake.parse import Parsed
from scorewatch.intake.table import EventTable
from scorewatch.results import Alarm
from scorewatch.service.watch import Watcher
from scorewatch.stats.arrays import Array

log = logging.getLogger("scorewatch")

# Labels mostly meet a held prediction and take no room, so they go on a while after predictions stop.
LIMIT_FOR: dict[Kind, float] = {"predictions": 1.0, "labels": 1.1}

_WATCH_SECONDS = 5.0
# With many models a round takes long, and the watcher must leave the processor to the events.
_REST_PER_SECOND_OF_WORK = 10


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
    refused = Counter[str](refusal.cause for refusal in parsed.refusals.values())
    return Ingest(model, received, parsed.batch, dict(refused))


def receipt_of(parsed: Parsed, outcome: Outcome) -> Receipt:
    duplicates = np.zeros(len(parsed.positions) + len(parsed.refusals), bool)
    duplicates[parsed.positions] = outcome.duplicates
    later = {int(parsed.positions[position]): refusal for position, refusal in outcome.refusals.items()}
    return Receipt(duplicates, Refusals(parsed.refusals | later))


class Service(ABC):
    """Safe across threads."""

    def __init__(self) -> None:
        self.watcher = Watcher(self.snapshot, self.remember)
        self._stopping = threading.Event()
        self._watching: threading.Thread | None = None

    @abstractmethod
    def ingest(
        self, submissions: Sequence[Submission], drops: Sequence[ClientDrops] = ()
    ) -> list[Receipt | ScorewatchError]:
        """Store durably, in one commit. An error, returned or raised, means that sending again is right."""

    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def snapshot(self, model: str) -> Snapshot:
        """Raises UnknownModel."""

    @abstractmethod
    def remember(self, model: str, key: str, value: bytes) -> None:
        """Store a value that later snapshots have in `memos`."""

    @abstractmethod
    def remove(self, model: str) -> None:
        """Raises UnknownModel."""

    @abstractmethod
    def backup(self) -> AbstractContextManager[BinaryIO]: ...

    @abstractmethod
    def why_not_ready(self) -> str | None: ...

    @abstractmethod
    def add_own_samples(self, samples: Samples) -> None:
        """The series that belong to no model."""

    def snapshots(self) -> Iterator[Snapshot]:
        for name in self.names():
            with suppress(UnknownModel):  # It was removed meanwhile.
                yield self.snapshot(name)

    def statuses(self) -> Iterator[tuple[Snapshot, Status]]:
        for name in self.names():
            with suppress(UnknownModel):
                yield self.watcher.status(name)

    def alarms(self, model: str | None = None) -> list[Alarm]:
        looked_at = self.statuses() if model is None else [self.watcher.status(model)]
        return [alarm for _, status in looked_at for alarm in status.firing]

    def collector(self, add_more: Callable[[Samples], None] | None = None) -> MonitorCollector:
        def add_own(samples: Samples) -> None:
            self.add_own_samples(samples)
            if add_more:
                add_more(samples)

        return MonitorCollector(self.exported_names, self.snapshot, self.watcher.status, add_own)

    def exported_names(self) -> list[str]:
        """The models whose series can be trusted now."""
        return self.names()

    def start_watching(self) -> None:
        """Look for alarms and change points every few seconds, whether or not anyone asks."""
        if self._watching is None:
            self._watching = threading.Thread(target=self._watch, name="scorewatch-watch", daemon=True)
            self._watching.start()

    def _watch(self) -> None:
        rest = _WATCH_SECONDS
        while not self._stopping.wait(rest):
            started = time.thread_time()
            for name in self.names():
                if self._stopping.is_set():
                    return
                try:
                    self.watcher.look(name)
                except UnknownModel:
                    continue
                except Exception:
                    log.exception("could not update the alarms of model %r", name)
            rest = max(_WATCH_SECONDS, _REST_PER_SECOND_OF_WORK * (time.thread_time() - started))

    def close(self) -> None:
        self._stopping.set()
        if self._watching:
            self._watching.join()
