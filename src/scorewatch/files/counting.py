"""Feed a log's batches to one model of the engine, and trace its refusals back to rows."""

import numpy as np
from numpy.typing import NDArray

from scorewatch.engine.model import Model
from scorewatch.engine.records import Ingest
from scorewatch.events import Kind
from scorewatch.files.batches import EventColumns, RowBatch
from scorewatch.files.chunks import NOW, Chunker
from scorewatch.files.columns.times import NO_TIME
from scorewatch.files.findings import Findings
from scorewatch.intake.batches import Labels, Predictions, Refusals
from scorewatch.intake.parse import parse
from scorewatch.intake.table import table_of


class Counting:
    def __init__(self, model: Model, chunker: Chunker, findings: Findings) -> None:
        self._model = model
        self._chunker = chunker
        self._findings = findings

    def add(self, batch: RowBatch) -> None:
        """Through the join, which holds every id."""
        kept = self._ingest("predictions", batch.predictions)
        self._ingest("labels", batch.labels_of(kept))

    def add_joined(self, batch: RowBatch) -> None:
        """Rows with unique ids and their own labels need no join, and so no memory."""
        if not len(batch.predictions):
            return
        predictions, events = self._parse("predictions", batch.predictions)
        labels, label_events = self._parse("labels", batch.labels_of(events))
        assert isinstance(predictions, Predictions) and isinstance(labels, Labels)
        has_label = np.isin(events.places, label_events.places, kind="table")
        refusals, label_refusals = self._model.count_joined(predictions, labels, has_label, NOW)
        self._refuse(events, refusals)
        owners = np.flatnonzero(has_label)
        own = {at: refusal for at, refusal in label_refusals.items() if owners[at] not in refusals}
        self._refuse(label_events, Refusals(own))

    def _ingest(self, kind: Kind, events: EventColumns) -> EventColumns:
        """Returns the events that were not refused."""
        if not len(events):
            return events
        batch, events = self._parse(kind, events)
        return self._refuse(events, self._model.ingest(Ingest(self._model.name, NOW, batch)).refusals)

    def _parse(self, kind: Kind, events: EventColumns) -> tuple[Predictions | Labels, EventColumns]:
        columns = {"id": events.places} | events.columns
        if kind == "predictions":
            columns["timestamp"] = _as_dates(self._chunker.made_up_times(events))
        else:
            # A label's time settles which of two stands. Against made-up days it gives no delay.
            columns["untimed"] = np.ones(len(events), bool)
            if (times := columns.get("timestamp")) is not None:
                columns["timestamp"] = _as_dates(np.where(times == NO_TIME, NOW * 1000, times))
        table = table_of(kind, columns)
        if "id" not in events.columns:
            del table.columns["id"]
        parsed = parse(kind, table, NOW)
        return parsed.batch, self._refuse(events, parsed.refusals)

    def _refuse(self, events: EventColumns, refusals: Refusals) -> EventColumns:
        for position, refusal in refusals.items():
            self._findings.refuse(events.file, int(events.rows[position]), refusal.reason)
        return events[refusals.kept(len(events))]


def _as_dates(milliseconds: NDArray[np.int64]) -> NDArray[np.datetime64]:
    return milliseconds.astype("datetime64[ms]")
