"""Read a staged file, a block of rows at a time, into columns of events."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorewatch.files.batches import Columns, FileEvents, RowBatch, is_given, objects
from scorewatch.files.columns.classes import CategoryColumn, note_near_twins
from scorewatch.files.columns.features import FeatureReader
from scorewatch.files.columns.ids import IdColumn
from scorewatch.files.columns.meaning import Meaning, StagedFile
from scorewatch.files.columns.times import NO_TIME, TimeColumn
from scorewatch.files.options import FileOptions
from scorewatch.files.readers import RowBlock

# One of DuckDB's row groups.
_MOST_ROWS = 122_880
_MOST_CELLS = 2_000_000
_LIST_ROWS = 4096


class EventReader:
    """Reads what any event may have: its id, time, version, segments and features."""

    def __init__(self, file: StagedFile, options: FileOptions) -> None:
        self.staged, self.roles = staged, roles = file
        self.times, self._label_times = (
            TimeColumn(staged, column, options.date_order) if column else None
            for column in (roles.timestamp, roles.label_timestamp)
        )
        self._version = roles.version and CategoryColumn(staged, roles.version, are_classes=False)
        self._segments = {
            name: CategoryColumn(staged, column, are_classes=False) for name, column in roles.segments.items()
        }
        for segment in self._segments.values():
            segment.respell_as_typed()
            note_near_twins(list(segment.counts()), "segment values", staged.findings)
        self._features = FeatureReader(staged, roles.features, options)
        self.event_count = staged.rows
        # SQL conditions on a row.
        self.has_prediction = (
            " OR ".join(f"{staged.field(each)} IS NOT NULL" for each in roles.outputs[:3]) or "false"
        )
        self.has_label = f"{staged.field(roles.label)} IS NOT NULL" if roles.label else str(bool(roles.item))
        is_staged = roles.id and staged.has(roles.id)
        self.ids = (
            IdColumn(staged, roles.id, are_queries=bool(roles.item)) if roles.id and is_staged else None
        )

    @property
    def ids_repeat(self) -> bool:
        return bool(self.ids and self.ids.repeats)

    def batches(self, with_ids: bool = True) -> Iterator[RowBatch]:
        raise NotImplementedError

    def context(self, block: RowBlock) -> Columns:
        columns: Columns = {}
        if self.times:
            columns["timestamp"] = self.times.read(block)
        if self._version or self.roles.version_name:
            columns["version"] = self._version.read(block) if self._version else self.roles.version_name
        if self._segments:
            columns["segments"] = {name: segment.read(block) for name, segment in self._segments.items()}
        if self.roles.features:
            columns["features"] = self._features.read(block)
        return columns

    def label_times(self, block: RowBlock, row_times: NDArray[Any] | None, alone: NDArray[Any]) -> Columns:
        """A label without a time of its own takes its row's, but only if it is `alone` in that row."""
        times = self._label_times.read(block) if self._label_times else None
        if row_times is not None and alone.any():
            own = NO_TIME if times is None else times
            times = np.where(alone & (own == NO_TIME), row_times, own)
        return {"untimed": True} if times is None else {"timestamp": times, "untimed": times == NO_TIME}


class RowReader(EventReader):
    """Reads a file with one prediction, one label or both in each row.

    A row with no id gets one made of `digest` and its place. With `takes_lone_labels`, a label's prediction
    need not be in the file, since a server may have it.
    """

    def __init__(
        self, file: StagedFile, options: FileOptions, meaning: Meaning, digest: str, takes_lone_labels: bool
    ) -> None:
        super().__init__(file, options)
        self._outputs = meaning.outputs if self.roles.outputs else {}
        self._classes = {"classes": list(meaning.classes)} if meaning.classes and self._outputs else {}
        self._label = meaning.label if self.roles.label else None
        self._digest = digest
        self._takes_lone_labels = takes_lone_labels
        most_rows = _LIST_ROWS if meaning.has_lists else _MOST_ROWS
        self._block_rows = min(
            _MOST_CELLS // (meaning.class_count + len(self.roles.features) or 1), most_rows
        )

    def batches(self, with_ids: bool = True) -> Iterator[RowBatch]:
        done = 0
        for block in self.staged.blocks(self._block_rows):
            places = np.arange(done, done + len(block.rows))
            done += len(places)
            yield self._batch(block, places, {"id": self._ids(block, places)} if with_ids else {})

    def _batch(self, block: RowBlock, places: NDArray[np.int64], ids: Columns) -> RowBatch:
        outputs = {field: read(block) for field, read in self._outputs.items()}
        context = self.context(block)
        predicts = np.zeros(len(places), bool)
        for column in outputs.values():
            predicts |= is_given(column)
        # A bad label costs its row only the label.
        judging = block.with_own_refusals()
        label = self.label_times(judging, context.get("timestamp"), ~predicts)
        label["label"] = self._label(judging) if self._label else np.full(len(places), None)
        labelled = is_given(label["label"])
        if self.roles.outputs:
            for index in np.flatnonzero(~predicts & ~self._label_rows(block, labelled & ~predicts)).tolist():
                block.bad.setdefault(
                    index, f"column {self.roles.outputs[0]} has no value: give each row a prediction"
                )
        elif self.ids:
            for index in np.flatnonzero(block.fetch(f"{self.ids.sql} IS NULL")[0] & labelled).tolist():
                block.refuse(index, self.ids.column, None, "give the id of the label's prediction")
        refused = judging.bad | block.bad
        block.report(refused)
        predicts[list(block.bad)] = False
        labelled[list(refused)] = False
        predictions = FileEvents(
            self.staged.name, ids | outputs | self._classes | context, block.rows, places
        )
        labels = FileEvents(self.staged.name, ids | label, block.rows, places)
        return RowBatch(predictions[predicts], labels[labelled], len(places))

    def _label_rows(self, block: RowBlock, alone: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Of the rows with only a label, those that are label events rather than a missing prediction."""
        if not (self.ids and alone.any() and (self.ids_repeat or self._takes_lone_labels)):
            return np.zeros(len(alone), bool)
        if not self.ids_repeat:
            self.staged.findings.note(
                f"{self.staged.name} has rows with a label and no prediction: they were sent as labels."
            )
        has_id: NDArray[np.bool_] = block.fetch(f"{self.ids.sql} IS NOT NULL")[0]
        return alone & has_id

    def _ids(self, block: RowBlock, places: NDArray[np.int64]) -> NDArray[Any]:
        ids: list[Any] = block.texts(self.ids.sql) if self.ids else [None] * len(places)
        if None in ids:
            ids = [id or f"{self._digest}-{at + 1}" for id, at in zip(ids, places.tolist(), strict=True)]
        return objects(ids)
