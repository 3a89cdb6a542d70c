"""Feed a log's batches to one model of the engine, and trace its refusals back to rows."""

from dataclasses import dataclass

import numpy as np

from scorewatch.engine.model import Model
from scorewatch.engine.records import Ingest
from scorewatch.events import Kind
from scorewatch.files.batches import FileEvents, RowBatch
from scorewatch.files.chunks import Chunker
from scorewatch.files.columns.times import NO_TIME
from scorewatch.files.findings import Findings, Progress
from scorewatch.files.log import Log
from scorewatch.intake.batches import Labels, Predictions, Refusals
from scorewatch.intake.parse import parse
from scorewatch.intake.table import table_of


@dataclass
class LogCounter:
    model: Model
    chunker: Chunker
    findings: Findings
    now: float

    def count(self, log: Log, progress: Progress) -> None:
        for batch in log.batches(progress, with_ids=not log.is_joined):
            (self._add_joined if log.is_joined else self._add)(batch)

    def _add(self, batch: RowBatch) -> None:
        """Through the join, which holds every id."""
        kept = self._ingest("predictions", batch.predictions)
        self._ingest("labels", batch.labels_of(kept))

    def _add_joined(self, batch: RowBatch) -> None:
        """Rows with unique ids and their own labels need no join, and so no memory."""
        if not len(batch.predictions):
            return
        predictions, events = self._parse("predictions", batch.predictions)
        labels, label_events = self._parse("labels", batch.labels_of(events))
        assert isinstance(predictions, Predictions) and isinstance(labels, Labels)
        has_label = np.isin(events.places, label_events.places, kind="table")
        refusals, label_refusals = self.model.count_joined(
            predictions, labels, has_label, self.now, self.chunker.bucket_keys(events)
        )
        self._refuse(events, refusals)
        owners = np.flatnonzero(has_label)
        own = {at: refusal for at, refusal in label_refusals.items() if owners[at] not in refusals}
        self._refuse(label_events, Refusals(own))

    def _ingest(self, kind: Kind, events: FileEvents) -> FileEvents:
        """Returns the events that were not refused."""
        if not len(events):
            return events
        batch, events = self._parse(kind, events)
        keys = self.chunker.bucket_keys(events) if kind == "predictions" else None
        return self._refuse(
            events, self.model.ingest(Ingest(self.model.name, self.now, batch), keys).refusals
        )

    def _parse(self, kind: Kind, events: FileEvents) -> tuple[Predictions | Labels, FileEvents]:
        columns = {"id": events.places} | events.columns
        if (times := columns.get("timestamp")) is not None:
            # As on a server, an event with no time has that of its arrival.
            columns["timestamp"] = np.where(times == NO_TIME, int(self.now * 1000), times).astype("M8[ms]")
        if kind == "labels":
            # A label's time settles which of two stands. A file's report has no use for its delay.
            columns["untimed"] = np.ones(len(events), bool)
        table = table_of(kind, columns)
        if "id" not in events.columns:
            del table.columns["id"]
        parsed = parse(kind, table, self.now)
        return parsed.batch, self._refuse(events, parsed.refusals)

    def _refuse(self, events: FileEvents, refusals: Refusals) -> FileEvents:
        for position, refusal in refusals.items():
            self.findings.refuse(events.file, int(events.rows[position]), refusal.reason)
        return events[refusals.kept(len(events))]
