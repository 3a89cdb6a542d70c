"""Play a log into one model of the engine, as a server's requests would, and trace refusals back to rows."""

import dataclasses
from collections.abc import Callable

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from scorewatch.config import Limits, ModelSettings
from scorewatch.counts.snapshot import Snapshot
from scorewatch.engine.core import Engine
from scorewatch.engine.records import Configure, Ingest
from scorewatch.events import Kind
from scorewatch.events.times import LATEST_MILLISECONDS
from scorewatch.files.batches import FileEvents
from scorewatch.files.columns.times import NO_TIME
from scorewatch.files.findings import Progress
from scorewatch.files.log import Log
from scorewatch.intake.batches import Refusals
from scorewatch.intake.parse import parse
from scorewatch.intake.table import table_of
from scorewatch.runs.space import RunSpace

# A file may be of any age, and its labels may come at any distance from their predictions.
FOREVER = "73000d"
# Seen from here, no event is ahead of its time.
END_OF_TIME = LATEST_MILLISECONDS // 1000

# Gives the time, in epoch milliseconds, under which each prediction is counted.
Dating = Callable[[FileEvents], NDArray[np.int64]]


class LogCounter:
    """All of the log arrives at one moment, `clock`, so nothing ages on the way.

    With `dating`, the log's own times only settle which label stands.
    """

    def __init__(
        self,
        log: Log,
        name: str,
        settings: ModelSettings,
        limits: Limits,
        clock: int,
        dating: Dating | None = None,
    ) -> None:
        self._log, self._settings, self._clock, self._dating = log, settings, clock, dating
        self._name, self._engine = name, Engine(RunSpace())
        # `check_unique` has stopped if more than a few ids repeat.
        own = replace(settings, horizon=FOREVER, retention=FOREVER, repeated_ids="first")
        self._engine.apply(Configure({name: own}, limits))
        # The time of the log's last event, in epoch milliseconds.
        self.newest = NO_TIME

    def count(self, progress: Progress) -> Snapshot:
        for batch in self._log.batches(progress, with_ids=not self._log.is_joined):
            self._ingest("labels", batch.labels_of(self._ingest("predictions", batch.predictions)))
            if self._log.is_joined and (model := self._engine.models.get(self._name)):
                # No later row has one of these ids, so the join need not grow with the file.
                model.join.clear()
                if model.counters:
                    # So that the next block still waits to be counted when its labels come.
                    model.counters.outcomes.flush()
        self._engine.stop()
        return dataclasses.replace(self._engine.snapshot(self._name, self._clock), settings=self._settings)

    def _ingest(self, kind: Kind, events: FileEvents) -> FileEvents:
        """Returns the events that were not refused."""
        if not len(events):
            return events
        columns = {"id": events.places} | events.columns
        times = columns.get("timestamp", np.full(len(events), NO_TIME))
        self.newest = max(self.newest, int(times.max()))
        # As on a server, a label with no time has that of its arrival. A prediction with none is old.
        times = np.where(times == NO_TIME, self._clock * 1000 - 1 if kind == "labels" else 0, times)
        if self._dating and kind == "labels":
            columns["untimed"] = np.ones(len(events), bool)
        table = table_of(kind, columns | {"timestamp": times.astype("M8[ms]")})
        if "id" not in events.columns:
            del table.columns["id"]
        batch, _, refusals = parse(kind, table, self._clock)
        events = self._without(events, refusals)
        if "id" not in events.columns:
            # A row's place joins its label to it, and is quicker than an id to hash and to sort.
            batch.id_high = events.places.astype(np.uint64) | np.uint64(1 << 63)
        if self._dating and kind == "predictions":
            batch.times = self._dating(events)
        outcome = self._engine.apply(Ingest(self._name, self._clock, batch))
        assert outcome
        return self._without(events, outcome.refusals)

    def _without(self, events: FileEvents, refusals: Refusals) -> FileEvents:
        for position, refusal in refusals.items():
            self._log.findings.refuse(events.file, int(events.rows[position]), refusal.reason)
        return events[refusals.kept(len(events))]
