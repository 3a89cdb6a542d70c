"""Read a staged file with one prediction, one label or both in each row, a block at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorewatch.files.batches import Columns, FileEvents, RowBatch, is_given, objects
from scorewatch.files.fields import Fields
from scorewatch.files.made_up_ids import MadeUpIds
from scorewatch.files.readers import Block
from scorewatch.files.staged import StagedFile

# One of DuckDB's row groups.
_MOST_ROWS = 122_880
_MOST_CELLS = 2_000_000
_LIST_ROWS = 4096


class RowReader:
    """With `takes_lone_labels`, a label's prediction need not be in the file, since a server may have it."""

    def __init__(
        self, file: StagedFile, fields: Fields, made_up: MadeUpIds, *, takes_lone_labels: bool
    ) -> None:
        self.file, self.event_count = file, file.table.rows
        self._outputs = fields.outputs if file.roles.outputs else {}
        self._classes = {"classes": list(fields.classes)} if fields.classes and self._outputs else {}
        self._label = fields.label if file.roles.label else None
        self._made_up = made_up
        self._takes_lone_labels = takes_lone_labels
        cells = fields.class_count + len(file.roles.features) or 1
        self._block_rows = min(_MOST_CELLS // cells, _LIST_ROWS if fields.has_lists else _MOST_ROWS)

    def batches(self, with_ids: bool = True) -> Iterator[RowBatch]:
        done = 0
        for block in self.file.table.blocks(self._block_rows):
            places = np.arange(done, done + len(block.rows))
            done += len(places)
            yield self._batch(block, places, {"id": self._ids(block, places)} if with_ids else {})

    def _batch(self, block: Block, places: NDArray[np.int64], ids: Columns) -> RowBatch:
        file = self.file
        outputs = {field: read(block) for field, read in self._outputs.items()}
        context = file.context(block)
        predicts = np.zeros(len(places), bool)
        for column in outputs.values():
            predicts |= is_given(column)
        # A bad label costs its row only the label.
        judging = block.with_own_refusals()
        label = file.label_times(judging, context.get("timestamp"), ~predicts)
        label["label"] = self._label(judging) if self._label else np.full(len(places), None)
        labelled = is_given(label["label"])
        if file.roles.outputs:
            for index in np.flatnonzero(~predicts & ~self._label_rows(block, labelled & ~predicts)).tolist():
                block.bad.setdefault(
                    index, f"column {file.roles.outputs[0]} has no value: give each row a prediction"
                )
        elif file.ids:
            for index in np.flatnonzero(block.fetch(f"{file.ids.sql} IS NULL")[0] & labelled).tolist():
                block.refuse(index, file.ids.column, None, "give the id of the label's prediction")
        refused = judging.bad | block.bad
        block.report(refused)
        predicts[list(block.bad)] = False
        labelled[list(refused)] = False
        predictions = FileEvents(file.name, ids | outputs | self._classes | context, block.rows, places)
        labels = FileEvents(file.name, ids | label, block.rows, places)
        return RowBatch(predictions[predicts], labels[labelled], len(places))

    def _label_rows(self, block: Block, alone: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Of the rows with only a label, those that are label events rather than a missing prediction."""
        file = self.file
        if not (file.ids and alone.any() and (file.ids_repeat or self._takes_lone_labels)):
            return np.zeros(len(alone), bool)
        if not file.ids_repeat:
            file.table.findings.note(
                f"{file.name} has rows with a label and no prediction: they were sent as labels."
            )
        has_id: NDArray[np.bool_] = block.fetch(f"{file.ids.sql} IS NOT NULL")[0]
        return alone & has_id

    def _ids(self, block: Block, places: NDArray[np.int64]) -> NDArray[Any]:
        ids: list[Any] = block.texts(self.file.ids.sql) if self.file.ids else [None] * len(places)
        if None in ids:
            ids = [id or own for id, own in zip(ids, self._made_up.at(places), strict=True)]
        return objects(ids)
