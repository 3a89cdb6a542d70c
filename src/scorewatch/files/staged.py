"""A staged file, with readers of what any event may have: its id, time, version, segments and features."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorewatch.events import binary_spelling
from scorewatch.files.batches import NO_TIME, Columns
from scorewatch.files.columns import cells
from scorewatch.files.columns.categories import Categories, note_near_twins
from scorewatch.files.columns.features import Features, is_numeric
from scorewatch.files.columns.ids import Ids
from scorewatch.files.columns.numbers import Numbers
from scorewatch.files.columns.roles import ColumnRoles
from scorewatch.files.columns.times import Times
from scorewatch.files.options import FileOptions
from scorewatch.files.readers import Block, Column, Table

_TIMES_SAMPLED = 50_000


class Extent(NamedTuple):
    """In epoch seconds. `past_end` passes over the times that are still to come, and is 0 if all are."""

    start: int
    end: int
    past_end: int


class StagedFile:
    """Without `needs_ids`, unique ids are left out, as each row then stands alone."""

    def __init__(
        self, table: Table, roles: ColumnRoles, options: FileOptions, output: str | None, *, needs_ids: bool
    ) -> None:
        self.table, self.roles, self.name = table, roles, table.name
        spare_id = roles.key[0] if len(roles.key) == 1 and not needs_ids and not roles.item else None
        table.stage(roles.columns(with_key=not spare_id), spare_id)
        key = [column for column in roles.key if column in table.staged_columns]
        numeric = [roles.score, roles.value, roles.rank, roles.amount, *roles.class_scores.values()]
        numeric += [roles.label] if output == "value" or roles.item else []
        numeric += [column for column in roles.features.values() if is_numeric(table, column)]
        self.numbers = Numbers(table, filter(None, numeric), options.decimal)
        if roles.amount:
            self.numbers.check(roles.amount, "--amount")
            if not table.sample(roles.amount):
                table.findings.note(
                    f"{table.name}: column {roles.amount} is empty, so nothing goes by amount."
                )
        timed = {"--timestamp": roles.timestamp, "--label-timestamp": roles.label_timestamp}
        dated = key if len(key) > 1 else []
        self.times = Times(
            table, {flag: own for flag, own in timed.items() if own}, dated, options.date_order
        )
        self.ids = Ids(table, key, self.times, are_queries=bool(roles.item)) if key else None
        self._version = roles.version and self._names(roles.version)
        self._segments = {name: self._names(column).with_types() for name, column in roles.segments.items()}
        for segment in self._segments.values():
            note_near_twins(segment.counts(), "segment values", table.findings)
        self._features = Features(table, roles.features, self.numbers)
        # SQL conditions on a row.
        self.has_prediction = " OR ".join(f"{each.text} IS NOT NULL" for each in roles.outputs[:3]) or "false"
        self.has_label = f"{roles.label.text} IS NOT NULL" if roles.label else str(bool(roles.item))
        if roles.label and options.blank_tags == "none":
            self.has_label = "true"

    def _names(self, column: Column) -> Categories:
        # As text, version 2.0 is not version 2.
        return Categories(self.table, column, cells.name if column.type == "number" else cells.trimmed)

    @property
    def ids_repeat(self) -> bool:
        # In long form a query is one event, unless several versions have ranked it.
        return self.roles.version is not None if self.roles.item else bool(self.ids and self.ids.repeats)

    def extent(self, column: Column | None, where: str, now: int) -> Extent | None:
        """Of a column of times, in the rows that meet a condition. None if they have none."""
        if not column:
            return None
        seconds = self.table.select(f"{self.times.sql(column)} // 1000 AS t", where)
        query = f"SELECT min(t), max(t) + 1, coalesce(max(t) FILTER (t < {now}) + 1, 0) FROM ({seconds})"
        (found,) = self.table.database.execute(query).fetchall()
        return None if found[0] is None else Extent(*found)

    def some_times(self) -> NDArray[np.int64]:
        """Those of rows spread over the file, in epoch milliseconds."""
        if not (column := self.roles.timestamp):
            return np.empty(0, np.int64)
        rows = self.table.fetch(
            self.times.sql(column), f"rowid % {self.table.rows // _TIMES_SAMPLED + 1} = 0"
        )
        return np.array([time for (time,) in rows if time is not None], np.int64)

    def context(self, block: Block) -> Columns:
        columns: Columns = {}
        if self.roles.timestamp:
            columns["timestamp"] = self.times.read(self.roles.timestamp, block)
        if self._version or self.roles.version_name:
            columns["version"] = self._version.read(block) if self._version else self.roles.version_name
        if self._segments:
            columns["segments"] = {name: segment.read(block) for name, segment in self._segments.items()}
        if self.roles.censored:
            columns["censored"] = _flags(self.roles.censored, block)
        if self.roles.amount:
            columns["amount"] = self.numbers.read_with_gaps(self.roles.amount, block)
        if self.roles.features:
            columns["features"] = self._features.read(block)
        return columns

    def label_times(self, block: Block, row_times: NDArray[Any] | None, alone: NDArray[Any]) -> Columns:
        """A label without a time of its own takes its row's, but only if it is `alone` in that row."""
        times = self.times.read(self.roles.label_timestamp, block) if self.roles.label_timestamp else None
        if row_times is not None and alone.any():
            own = NO_TIME if times is None else times
            times = np.where(alone & (own == NO_TIME), row_times, own)
        columns = {"untimed": True} if times is None else {"timestamp": times, "untimed": times == NO_TIME}
        return columns | ({"audit": _flags(self.roles.audit, block)} if self.roles.audit else {})


def _flags(column: Column, block: Block) -> NDArray[np.bool_]:
    """An empty cell is false."""
    texts = block.texts(column.text)
    meanings = {text: bool(text) and binary_spelling(text or "") for text in set(texts)}
    flags = [meanings[text] for text in texts]
    for index in (at for at, flag in enumerate(flags) if flag is None):
        block.refuse(index, column, texts[index], "give true or false")
    return np.array(flags, bool)
