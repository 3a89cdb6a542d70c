"""Read a staged file, a block of rows at a time, into columns of events."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorewatch.config import same_binary_class
from scorewatch.events import shown
from scorewatch.files import cells
from scorewatch.files.batches import Batch, Columns, Events, is_given, objects, with_gaps
from scorewatch.files.classes import Names, note_near_twins
from scorewatch.files.findings import FileError
from scorewatch.files.layout import Layout
from scorewatch.files.numbers import NO_VALUE, Numbers, is_no_value, loose_number
from scorewatch.files.options import Options
from scorewatch.files.staging import Block, Staged, id_hash, plain_id
from scorewatch.files.table import Column, literal
from scorewatch.files.times import NO_TIME, Times

# One of DuckDB's row groups.
_MOST_ROWS = 122_880
_MOST_SCORES = 2_000_000
_LIST_ROWS = 4096
# What a spreadsheet, or a column of floats, leaves of a long number.
_ROUNDED_ID = r"\d\.\d{1,5}E\+\d\d|\d\.\d+e\+(1[6-9]|2\d)"


class RowReader:
    """One event a row."""

    def __init__(self, staged: Staged, layout: Layout, options: Options, ranked: bool) -> None:
        self.staged = staged
        self.layout = layout
        # Starts the id of a row that has none.
        self.digest = staged.digest
        self._fractions = options.score_type != "raw" and not ranked
        self._positive: str | None = None
        # For the ranking and for the label, the separators that are also found inside items.
        self.marks_within = ("", "")
        # Whether a label's prediction may be in no file at hand, but on a server.
        self.takes_lone_labels = False
        self.predicted = layout.predicted and Names(staged, layout.predicted)
        self.label = Names(staged, layout.label) if layout.label and not ranked else None
        self.score = layout.score and Numbers(staged, layout.score, options, fractions=self._fractions)
        self._class_scores = {
            name: Numbers(staged, column, options, fractions=self._fractions)
            for name, column in layout.class_scores.items()
        }
        self.times = Times(staged, layout.timestamp, options.date_order) if layout.timestamp else None
        self._label_times = (
            Times(staged, layout.label_timestamp, options.date_order) if layout.label_timestamp else None
        )
        self._version = layout.version and Names(staged, layout.version, are_classes=False)
        self._segments = {
            name: Names(staged, column, are_classes=False) for name, column in layout.segments.items()
        }
        for names in self._segments.values():
            names.respell_as_typed()
            note_near_twins(list(names.counts()), "segment values", staged.findings)
        self.id_sql = self._id_sql(layout.id) if layout.id and staged.has(layout.id) else None
        self.event_count = staged.rows
        has_lists = layout.scores or layout.ranking or (ranked and layout.label)
        self._block_rows = min(_MOST_SCORES // max(len(self.scored_classes()), 1), _MOST_ROWS)
        if has_lists and not layout.item:
            self._block_rows = min(self._block_rows, _LIST_ROWS)

    def _id_sql(self, column: Column) -> str:
        text = self.staged.text(column)
        # A query may well be the word "none".
        is_gap = f"strlen({text}) < 5 AND lower({text}) IN ({', '.join(map(literal, sorted(NO_VALUE)))})"
        if not self.layout.item and (gap := self.staged.cite(column, is_gap)):
            self.staged.findings.note(f"{gap}, which was read as an empty cell.")
            text = f"CASE WHEN NOT ({is_gap}) THEN {text} END"
        if not self.staged.first(text, f"contains({text}, '.')"):
            return text
        if rounded := self.staged.cite(column, f"regexp_full_match({text}, '{_ROUNDED_ID}')"):
            raise FileError(
                f"{rounded}, an id that was rounded as a number: export the ids as text, or pass --id '' "
                "to do without them"
            )
        return plain_id(text)

    @cached_property
    def ids_repeat(self) -> bool:
        column = self.layout.id
        return bool(column and self.id_sql and self.staged.repeats(id_hash(self.staged.text(column))))

    def cite_repeat(self) -> str:
        """Where an id first comes again with the same version, as the middle of a sentence."""
        key = ", ".join(
            [str(self.id_sql), *([self.staged.text(self._version.column)] if self._version else [])]
        )
        rows = self.staged.select(
            f"{self.staged.place} AS place, {self.id_sql} AS id", f"{self.id_sql} IS NOT NULL"
        )
        query = (
            f"{rows} QUALIFY row_number() OVER (PARTITION BY {key} ORDER BY rowid) = 2 ORDER BY place LIMIT 1"
        )
        found = self.staged.database.execute(query).fetchall()
        return "".join(f", first {shown(id)} in row {self.staged.row_numbers(place)}" for place, id in found)

    def first_id(self) -> str | None:
        found = self.staged.first(self.id_sql, f"{self.id_sql} IS NOT NULL") if self.id_sql else None
        return found[1] if found else None

    def scored_classes(self) -> list[str]:
        """The classes with a score of their own; where those share a cell, the classes of the first rows."""
        found = dict.fromkeys(self._class_scores)
        if self.layout.scores:
            query = self.staged.select(self.staged.text(self.layout.scores))
            for (text,) in self.staged.database.execute(f"{query} LIMIT 200").fetchall():
                try:
                    found.update(dict.fromkeys(_scores(text) if text else ()))
                except ValueError:
                    continue
        return list(found)

    def keep_only_score_of(self, positive: str) -> None:
        """Of a binary model's two scores, use the positive class's."""
        if not (classes := self.scored_classes()):
            return
        self._positive = next((name for name in classes if same_binary_class(name, positive)), None)
        if self._positive is None:
            raise FileError(
                f"{self.staged.name} has scores for {shown(classes)} and none for {shown(positive)}: "
                "name one of those with --positive, or one column with --score"
            )
        if self._class_scores:
            self.score, self._class_scores = self._class_scores[self._positive], {}

    def check_scores(self) -> None:
        if self._fractions:
            for numbers in [self.score] if self.score else list(self._class_scores.values())[:5]:
                numbers.check_probabilities()

    def batches(self, with_ids: bool = True) -> Iterator[Batch]:
        done = 0
        for block in self.staged.blocks(self._block_rows):
            places = np.arange(done, done + len(block.rows))
            done += len(places)
            yield self._batch(block, places, with_ids)

    def _batch(self, block: Block, places: NDArray[np.int64], with_ids: bool) -> Batch:
        layout = self.layout
        ids = {"id": self.ids(block, places)} if with_ids else {}
        outputs = self._outputs(block)
        context = self.context(block)
        predicts = np.zeros(len(places), bool)
        for name, column in outputs.items():
            predicts |= name != "classes" and is_given(column)
        bad_labels: dict[int, str] = {}
        label = self._labels(block, bad_labels)
        labelled = is_given(label["label"])
        if layout.has_output:
            is_label_row = self._label_rows(block, labelled & ~predicts)
            first = next(iter(layout.class_scores.values()), None)
            output = (
                (self.score and self.score.column)
                or layout.scores
                or layout.ranking
                or first
                or layout.predicted
            )
            for index in np.flatnonzero(~predicts & ~is_label_row).tolist():
                block.bad.setdefault(index, f"column {output} has no value: give each row a prediction")
        elif layout.id and self.id_sql:
            for index in np.flatnonzero(block.fetch(f"{self.id_sql} IS NULL")[0] & labelled).tolist():
                block.refuse(index, layout.id, None, "give the id of the label's prediction")
        self.time_labels(label, context.get("timestamp"), ~predicts)
        for index, reason in {**bad_labels, **block.bad}.items():
            self.staged.findings.refuse(self.staged.name, block.rows[index], reason)
        predicts[list(block.bad)] = False
        labelled[[*block.bad, *bad_labels]] = False
        predictions = Events(self.staged.name, ids | outputs | context, block.rows, places)
        labels = Events(self.staged.name, ids | label, block.rows, places)
        return Batch(predictions[predicts], labels[labelled], len(places))

    def _label_rows(self, block: Block, alone: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Of the rows with only a label, those that are events of their own and lack no prediction."""
        if not (self.id_sql and alone.any() and (self.ids_repeat or self.takes_lone_labels)):
            return np.zeros(len(alone), bool)
        if not self.ids_repeat:
            self.staged.findings.note(
                f"{self.staged.name} has rows with a label and no prediction: they were sent as labels."
            )
        has_id: NDArray[np.bool_] = block.fetch(f"{self.id_sql} IS NOT NULL")[0]
        return alone & has_id

    def ids(self, block: Block, places: NDArray[np.int64]) -> NDArray[Any]:
        ids: list[Any] = block.texts(self.id_sql) if self.id_sql else [None] * len(places)
        if None in ids:
            ids = [given or f"{self.digest}-{at + 1}" for given, at in zip(ids, places.tolist(), strict=True)]
        return objects(ids)

    def context(self, block: Block) -> Columns:
        columns: Columns = {}
        if self.times:
            columns["timestamp"] = self.times.read(block)
        if self._version or self.layout.version_name:
            columns["version"] = self._version.read(block) if self._version else self.layout.version_name
        if self._segments:
            columns["segments"] = {name: names.read(block) for name, names in self._segments.items()}
        return columns

    def _outputs(self, block: Block) -> Columns:
        columns: Columns = {}
        if self.score:
            score = self.score.read(block)
            columns["score"] = with_gaps(score, np.isnan(score))
        if self._class_scores:
            columns |= {"scores": self._score_matrix(block), "classes": list(self._class_scores)}
        if self.layout.scores and self._positive is None:
            columns["scores"] = self._nested(block, self.layout.scores, _scores)
        elif self.layout.scores:
            columns["score"] = self._nested(
                block, self.layout.scores, lambda text: _scores(text).get(self._positive)
            )
        if self.predicted:
            columns["predicted"] = self.predicted.read(block)
        if self.layout.ranking:
            columns["ranking"] = self._items(block, self.layout.ranking, self.marks_within[0])
        return columns

    def _score_matrix(self, block: Block) -> NDArray[Any]:
        readers = list(self._class_scores.values())
        fetched = block.fetch(*(reader.sql for reader in readers))
        matrix = np.column_stack(
            [reader.read(block, raw) for reader, raw in zip(readers, fetched, strict=True)]
        )
        gaps = np.isnan(matrix)
        for index in np.flatnonzero(gaps.any(axis=1) & ~gaps.all(axis=1)).tolist():
            block.refuse(index, readers[gaps[index].argmax()].column, None, "give a score for every class")
        return with_gaps(matrix, np.asarray(gaps.all(axis=1)))

    def _items(self, block: Block, column: Column, within: str) -> NDArray[Any]:
        return self._nested(block, column, lambda text: cells.items(text, within))

    def _nested(self, block: Block, column: Column, read: Callable[[str], Any]) -> NDArray[Any]:
        values = []
        for index, text in enumerate(block.texts(self.staged.text(column))):
            try:
                values.append(None if text is None or is_no_value(text) else read(text))
            except ValueError as error:
                values.append(None)
                block.refuse(index, column, text, str(error))
        return objects(values)

    def _labels(self, block: Block, bad: dict[int, str]) -> Columns:
        """A bad label costs its row only the label."""
        own = block.with_refusals(bad)
        columns = self.label_times(own)
        if self.label:
            columns["label"] = self.label.read(own)
        elif self.layout.label:
            columns["label"] = self._items(own, self.layout.label, self.marks_within[1])
        else:
            columns["label"] = np.full(len(block.rows), None)
        return columns

    def label_times(self, block: Block) -> Columns:
        return {"timestamp": self._label_times.read(block)} if self._label_times else {}

    @staticmethod
    def time_labels(label: Columns, row_times: NDArray[Any] | None, alone: NDArray[np.bool_]) -> None:
        """A row's time is its label's only where the row has no prediction."""
        if row_times is not None and alone.any():
            own = label.get("timestamp", NO_TIME)
            label["timestamp"] = np.where(alone & (own == NO_TIME), row_times, own)
        label["untimed"] = label["timestamp"] == NO_TIME if "timestamp" in label else True


def _scores(text: str) -> dict[Any, Any]:
    scores = cells.scores(text).items()
    return {name: loose_number(score) if isinstance(score, str) else score for name, score in scores}
