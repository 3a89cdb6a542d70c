"""The columns in use, copied to a scratch table, where a whole column can be judged before any row counts."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorewatch.events import shown
from scorewatch.files.findings import FileError, Findings, counted
from scorewatch.files.readers.table import SourceColumn, SourceTable

_DATA, _BLANK, _HEADER, _REORDERED, _BROKEN, _TOTAL = range(6)
_HASHES_IN_MEMORY = 3_000_000
_TOTAL_WORDS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "合计", "总计", "合計", "總計"}


def plain_id(text: str) -> str:
    """SQL for an id. A whole number that passed through a float comes out as 42.0, 1e+05 or 1.0E7."""
    whole = rf"regexp_replace({text}, '^(-?(?:0|[1-9]\d*))\.0+$', '\1')"
    number = f"try_cast({text} AS DOUBLE)"
    is_exponent = rf"regexp_full_match({text}, '\d(\.\d+)?e\+\d\d|\d\.\d+E\d\d?') AND {number} < 1e15"
    plain = f"CASE WHEN {is_exponent} AND {number} % 1 = 0 THEN {number}::BIGINT::VARCHAR ELSE {whole} END"
    return f"CASE WHEN {may_be_float(text)} THEN {plain} ELSE {text} END"


def may_be_float(text: str) -> str:
    return f"(contains({text}, '.') OR contains({text}, '+'))"


def id_hash(text: str) -> str:
    return f"CASE WHEN {text} IS NOT NULL THEN hash({plain_id(text)}) END"


class StagedTable:
    """The columns in use, as a table of the database, with the file's own row numbers for messages."""

    def __init__(
        self,
        table: SourceTable,
        columns: Sequence[SourceColumn],
        findings: Findings,
        spare_id: SourceColumn | None = None,
    ) -> None:
        """`spare_id` is staged only if it repeats: unique ids are most of a file, and join nothing."""
        self.name = table.name
        self.findings = findings
        self.database = table.database
        self.table = f"staged_{table.file.path.stem}"
        # SQL for a row's place among those that the reader yielded.
        self.place = self._block_key = "rowid"
        self._fields = {column: f"c{index}" for index, column in enumerate(dict.fromkeys(columns))}
        self._first_row = table.first_row
        self._load(table, table.checked_source or table.source, spare_id)
        if spare_id and spare_id not in self._fields and self.repeats("id_hash"):
            self._fields[spare_id] = "id"
            self._load(table, table.source, None)
        unread = np.unique(np.asarray(table.unread_rows(), np.int64)) - table.first_row
        self._read_before_gap = unread - np.arange(len(unread))
        self._set_aside(table)
        self.rows: int = self.one("count(*)")[0]
        table.file.path.unlink(missing_ok=True)
        if not self.rows:
            raise FileError(
                f"{self.name} has no data rows: check the export that made it.{findings.first_refusal()}"
            )

    def _load(self, table: SourceTable, source: str, hashed_id: SourceColumn | None) -> None:
        fields = ", ".join(f"{column.sql} AS {field}" for column, field in self._fields.items())
        kind = (
            f"CASE WHEN {table.is_broken} THEN {_BROKEN} WHEN {table.is_blank} THEN {_BLANK} "
            f"WHEN {table.is_header} THEN {_HEADER} WHEN {table.is_reordered_header} THEN {_REORDERED} "
            f"ELSE {_DATA} END::TINYINT"
        )
        # A total's caption is in the first column, which may have no role.
        caption = f"CASE WHEN strlen({table.columns[0].sql}::VARCHAR) < 12 THEN {table.columns[0].sql} END"
        extra = "" if table.columns[0] in self._fields else f", {caption} AS caption"
        if hashed_id:
            extra += f", {id_hash(f'{hashed_id.sql}::VARCHAR')} AS id_hash"
        self.database.execute(f"DROP TABLE IF EXISTS {self.table}")
        self.database.execute(
            f"CREATE TABLE {self.table} AS SELECT {fields}, {kind} AS kind{extra} FROM {source}"
        )

    def repeats(self, hashes: str) -> bool:
        """Whether two rows share a hash. Two ids that do so by chance only take the slower way."""
        parts = self.one("count(*)")[0] // _HASHES_IN_MEMORY + 1
        for part in range(parts):
            query = self.select(f"{hashes} AS hashes", f"{hashes} % {parts} = {part}")
            found = np.sort(np.asarray(self.database.execute(query).fetchnumpy()["hashes"]))
            if (found[1:] == found[:-1]).any():
                return True
        return False

    def _set_aside(self, table: SourceTable) -> None:
        """Account for the rows that are not data."""
        odd = self.database.execute(
            f"SELECT rowid, kind FROM {self.table} WHERE kind > {_BLANK}"
        ).fetchnumpy()
        rows = self.row_numbers(odd["rowid"])
        if len(reordered := rows[odd["kind"] == _REORDERED]):
            raise FileError(
                f"{self.name}, row {reordered[0]} has the header again, with its columns in another order: "
                "give each part as a file of its own, or export them in one order"
            )
        for row in rows[odd["kind"] == _BROKEN]:
            self.findings.refuse(self.name, row, "this is not one JSON object: mend or remove it")
        if len(headers := rows[odd["kind"] == _HEADER]):
            times = counted(len(headers), "time")
            self.findings.note(
                f"{self.name} repeats its header {times}, first in row {headers[0]}: left out."
            )
        first = f"{self._fields.get(table.columns[0], 'caption')}::VARCHAR"
        (last,) = self.one("max(rowid)")
        found = self.first(first, f"rowid = {last or 0}")
        if found and (found[1] or "").casefold().rstrip(":") in _TOTAL_WORDS:
            row, word = found
            if self.one("count(*)", f"{first} = ?", [word])[0] == 1:
                self.database.execute(f"UPDATE {self.table} SET kind = {_TOTAL} WHERE rowid = {last}")
                self.findings.note(f"{self.name}, row {row} starts with {shown(word)}: left out as a total.")

    def has(self, column: SourceColumn) -> bool:
        return column in self._fields

    def field(self, column: SourceColumn) -> str:
        return self._fields[column]

    def text(self, column: SourceColumn) -> str:
        return self._fields[column] + ("::VARCHAR" if column.is_number else "")

    def select(self, what: str, where: str = "true") -> str:
        return f"SELECT {what} FROM {self.table} WHERE kind = {_DATA} AND ({where})"

    def one(self, what: str, where: str = "true", parameters: Sequence[Any] = ()) -> tuple[Any, ...]:
        return self.database.execute(self.select(what, where), parameters).fetchall()[0]

    def first(self, what: str, where: str, parameters: Sequence[Any] = ()) -> tuple[int, Any] | None:
        """The number of the first row that meets a condition, and a value from it."""
        query = self.select(f"{self.place}, {what}", where) + " LIMIT 1"
        found = self.database.execute(query, parameters).fetchall()
        return (int(self.row_numbers(found[0][0])), found[0][1]) if found else None

    def cite(self, column: SourceColumn, where: str, parameters: Sequence[Any] = ()) -> str | None:
        """The start of a message about the first cell of a column that meets a condition."""
        found = self.first(self.text(column), where, parameters)
        return found and f"{self.name}, row {found[0]}: column {column} is {shown(found[1])}"

    def row_numbers(self, places: NDArray[Any] | int) -> NDArray[np.int64]:
        gaps = np.searchsorted(self._read_before_gap, places, side="right")
        return np.asarray(places + gaps + self._first_row, np.int64)

    def sample(self, column: SourceColumn) -> list[str]:
        """The column's first values."""
        query = self.select(self.text(column), f"{self.field(column)} IS NOT NULL")
        return [text for (text,) in self.database.execute(f"{query} LIMIT 200").fetchall()]

    def group_by(self, key: str) -> int:
        """Bring each key's rows together, and number the groups as they first appear. Returns how many."""
        rows = self.select(f"*, rowid AS place, min(rowid) OVER (PARTITION BY {key}) AS first")
        self.database.execute(
            f"CREATE TABLE {self.table}_grouped AS SELECT *, dense_rank() OVER (ORDER BY first) - 1 AS "
            f"group_number, rank() OVER (ORDER BY first) - 1 AS group_start FROM ({rows}) "
            f"ORDER BY first, place; DROP TABLE {self.table}"
        )
        self.table, self.place, self._block_key = f"{self.table}_grouped", "place", "group_start"
        return int(self.one("max(group_number) + 1")[0])

    def blocks(self, size: int) -> Iterator["RowBlock"]:
        """Of about `size` rows each. No group is cut in two."""
        for start in range(0, self.one("max(rowid)")[0] + 1, size):
            block = RowBlock(self, f"{self._block_key} BETWEEN {start} AND {start + size - 1}")
            if len(block.rows):
                yield block


class RowBlock:
    """Consecutive data rows, with the reason for each one that turns out to be unusable."""

    def __init__(self, staged: StagedTable, where: str) -> None:
        self._staged = staged
        self._where = where
        self.rows = staged.row_numbers(self.fetch(staged.place)[0])
        self.bad: dict[int, str] = {}

    def with_own_refusals(self) -> "RowBlock":
        """The same rows, with a separate record of the bad ones."""
        other = copy(self)
        other.bad = {}
        return other

    def fetch(self, *expressions: str) -> list[NDArray[Any]]:
        """An array for each expression; a masked one if it has a NULL."""
        what = ", ".join(f"{expression} AS v{index}" for index, expression in enumerate(expressions))
        found = self._staged.database.execute(self._staged.select(what, self._where)).fetchnumpy()
        return [np.asanyarray(values) for values in found.values()]

    def texts(self, expression: str) -> list[str | None]:
        texts: list[str | None] = self.fetch(expression)[0].tolist()
        return texts

    def refuse(self, index: int, column: SourceColumn, text: str | None, advice: str) -> None:
        value = "empty" if text is None else shown(text)
        self.bad.setdefault(index, f"column {column} is {value}: {advice}")

    def report(self, reasons: dict[int, str]) -> None:
        for index, reason in reasons.items():
            self._staged.findings.refuse(self._staged.name, self.rows[index], reason)
