"""A file as a table. Columns are looked at in place; those in use are staged and read in blocks."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from scorewatch.events import MAX_CLASSES, shown
from scorewatch.files import names
from scorewatch.files.findings import FileError, Findings, counted
from scorewatch.files.readers.database import Database, id_hash, is_no_value, trimmed
from scorewatch.files.readers.unpack import Unpacked

# A cell of "text" may be anything, as in CSV. The other types are what a typed source says, and are believed.
ColumnType = Literal["text", "string", "number"]
# What a row is.
DATA, BLANK, HEADER, REORDERED_HEADER, BROKEN, TOTAL = range(6)

_SAMPLE_ROWS = 200
_HASHES_IN_MEMORY = 3_000_000
_TOTAL_WORDS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "合计", "总计", "合計", "總計"}


@dataclass(frozen=True)
class Column:
    """`field` is its name in SQL."""

    name: str
    field: str
    type: ColumnType

    @property
    def text(self) -> str:
        """SQL for a cell as text without outer spaces, or NULL if it is empty."""
        return trimmed(self.field) if self.type == "string" else f"{self.field}::VARCHAR"

    def __str__(self) -> str:
        return shown(self.name)


@dataclass(eq=False)
class Table:
    """`reader` is a FROM clause that passes over broken rows, and `checked_reader` one that records them."""

    file: Unpacked
    database: Database
    findings: Findings
    reader: str
    checked_reader: str = ""
    row_kind: str = str(DATA)
    separator: str = ""
    # The number of the first data row, and the later numbers that the reader yields no row for.
    first_row: int = 1
    unread_rows: Callable[[], Sequence[int]] = tuple
    columns: list[Column] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.name = self.file.name
        self.rows = 0
        self.staged = ""
        self._expressions: dict[str, str] = {}
        self._samples: dict[Column, list[str]] = {}
        # SQL for a row's place among those that the reader yielded.
        self.place = self._block_key = "rowid"

    def add(self, name: str, sql: str, type: ColumnType = "text", *, is_trimmed: bool = False) -> None:
        self.columns.append(self.derived(name, sql, type, is_trimmed=is_trimmed))

    def derived(self, name: str, sql: str, type: ColumnType = "text", *, is_trimmed: bool = False) -> Column:
        """A column that is not among the file's own. `sql` may use the fields of earlier ones."""
        column = Column(name.strip(), f"c{len(self._expressions)}", type)
        self._expressions[column.field] = trimmed(sql) if type == "text" and not is_trimmed else sql
        return column

    @property
    def row_names(self) -> Column | None:
        return self.columns[0] if self.columns[0].name == names.ROW_NAMES else None

    def find(self, name: str) -> Column | None:
        """The column with that name; failing that, with that name but for case and punctuation."""
        for form in (str.strip, names.key):
            matches = [column for column in self.columns if form(name) and form(column.name) == form(name)]
            if len(matches) > 1:
                raise FileError(f"{self.name} has {len(matches)} columns named {shown(name)}: rename one")
            if matches:
                return matches[0]
        return None

    def listing(self) -> str:
        listed = ", ".join(map(str, self.columns[:30]))
        return listed + (f" and {len(self.columns) - 30} more" if len(self.columns) > 30 else "")

    def _source(self, reader: str) -> str:
        fields = ", ".join(f"{sql} AS {name}" for name, sql in self._expressions.items())
        return f"(SELECT {fields}, ({self.row_kind})::TINYINT AS kind FROM {reader})"

    def select(self, what: str, where: str = "true") -> str:
        return (
            f"SELECT {what} FROM {self.staged or self._source(self.reader)} WHERE kind = {DATA} AND ({where})"
        )

    def fetch(self, what: str, where: str = "true", rest: str = "", *parameters: Any) -> list[Any]:
        return self.database.execute(f"{self.select(what, where)} {rest}", parameters).fetchall()

    def count(self, where: str = "true") -> int:
        return int(self.fetch("count(*)", where)[0][0])

    def sample(self, column: Column) -> list[str]:
        """The column's first values, but for the words that stand for none."""
        if not self._samples and not self.staged:
            # One query for all, as there may be a column for each of a thousand classes.
            rows = self.fetch(", ".join(each.text for each in self.columns), "true", f"LIMIT {_SAMPLE_ROWS}")
            self._samples = {
                each: [row[at] for row in rows if row[at]] for at, each in enumerate(self.columns)
            }
        if not self._samples.get(column) and (not self.staged or column in self.staged_columns):
            rows = self.fetch(column.text, f"{column.text} IS NOT NULL", f"LIMIT {_SAMPLE_ROWS}")
            self._samples[column] = [text for (text,) in rows]
        return [text for text in self._samples.get(column, ()) if not is_no_value(text)]

    def convert(self, sql: str, texts: list[str]) -> list[Any]:
        """What an expression of `cell` makes of each text."""
        query = f"SELECT {sql} FROM unnest(?::VARCHAR[]) AS cells(cell)"
        return [value for (value,) in self.database.execute(query, [texts]).fetchall()]

    def values(self, column: Column) -> list[str]:
        """The column's distinct values; only some of them if they are too many to be classes."""
        rows = self.fetch(f"DISTINCT {column.text}", "true", f"LIMIT {MAX_CLASSES}")
        return sorted(text for (text,) in rows if not is_no_value(text))

    def stage(self, columns: Sequence[Column], spare_id: Column | None = None) -> None:
        """Copy the columns in use, so that all of one can be judged before any row counts.

        `spare_id` is copied only if it repeats: unique ids are most of a file, and join nothing.
        """
        self.sample(self.columns[0])  # The columns that are not copied keep their first values.
        self.staged, self.staged_columns = f"staged_{self.file.path.stem}", set(columns)
        self._load(self.checked_reader or self.reader, spare_id)
        if spare_id and spare_id not in columns and self.repeats("id_hash"):
            self.staged_columns.add(spare_id)
            self._load(self.reader, None)
        unread = np.unique(np.asarray(self.unread_rows(), np.int64)) - self.first_row
        self._read_before_gap = unread - np.arange(len(unread))
        self._set_aside()
        self.rows = self.count()
        self.file.path.unlink(missing_ok=True)
        if not self.rows:
            raise FileError(
                f"{self.name} has no data rows: check the export that made it.{self.findings.first_refusal()}"
            )

    def _load(self, reader: str, hashed_id: Column | None) -> None:
        first = self.columns[0].text
        fields = [column.field for column in self.staged_columns] + ["kind"]
        # A total's caption is in the first column, which may have no role.
        if self.columns[0] not in self.staged_columns:
            fields.append(f"CASE WHEN strlen({first}) < 12 THEN {first} END AS {self.columns[0].field}")
        if hashed_id:
            fields.append(f"{id_hash(hashed_id.text)} AS id_hash")
        self.database.execute(f"DROP TABLE IF EXISTS {self.staged}")
        self.database.execute(
            f"CREATE TABLE {self.staged} AS SELECT {', '.join(fields)} FROM {self._source(reader)}"
        )

    def repeats(self, hashes: str) -> bool:
        """Whether two rows share a hash. Two ids that do so by chance only take the slower way."""
        parts = self.count() // _HASHES_IN_MEMORY + 1
        for part in range(parts):
            query = self.select(f"{hashes} AS hashes", f"{hashes} % {parts} = {part}")
            found = np.sort(np.asarray(self.database.execute(query).fetchnumpy()["hashes"]))
            if (found[1:] == found[:-1]).any():
                return True
        return False

    def _set_aside(self) -> None:
        """Account for the rows that are not data."""
        odd = self.database.execute(
            f"SELECT rowid, kind FROM {self.staged} WHERE kind > {BLANK}"
        ).fetchnumpy()
        rows = self.row_numbers(odd["rowid"])
        if len(reordered := rows[odd["kind"] == REORDERED_HEADER]):
            raise FileError(
                f"{self.name}, row {reordered[0]} has the header again, with its columns in another order: "
                "give each part as a file of its own, or export them in one order"
            )
        for row in rows[odd["kind"] == BROKEN]:
            self.findings.refuse(self.name, row, "this is not one JSON object: mend or remove it")
        if len(headers := rows[odd["kind"] == HEADER]):
            times = counted(len(headers), "time")
            self.findings.note(
                f"{self.name} repeats its header {times}, first in row {headers[0]}: left out."
            )
        first, last = self.columns[0].text, f"rowid = {self.fetch('max(rowid)')[0][0] or 0}"
        for place, word in self.fetch(f"rowid, {first}", last) if self.separator else ():
            is_total = (word or "").casefold().rstrip(":") in _TOTAL_WORDS
            if is_total and len(self.fetch("1", f"{first} = ?", "LIMIT 2", word)) == 1:
                self.database.execute(f"UPDATE {self.staged} SET kind = {TOTAL} WHERE {last}")
                row = self.row_numbers(place)
                self.findings.note(f"{self.name}, row {row} starts with {shown(word)}: left out as a total.")

    def cite(self, column: Column, where: str, *parameters: Any) -> str | None:
        """The start of a message about the first staged cell of a column that meets a condition."""
        for place, text in self.fetch(f"{self.place}, {column.text}", where, "LIMIT 1", *parameters):
            return f"{self.name}, row {self.row_numbers(place)}: column {column} is {shown(text)}"
        return None

    def check_readable(self, column: Column, sql: str, advice: str) -> None:
        """Stop if `sql`, an expression of `cell`, is NULL for most of a column's first values."""
        sample = self.sample(column)
        unread = [
            text for text, value in zip(sample, self.convert(sql, sample), strict=True) if value is None
        ]
        if len(unread) > len(sample) / 2:
            cited = self.cite(column, f"{column.text} = ?", unread[0])
            raise FileError(f"{cited}, and most of its first cells cannot be read: {advice}")

    def row_numbers(self, places: NDArray[Any] | int) -> NDArray[np.int64]:
        gaps = np.searchsorted(self._read_before_gap, places, side="right")
        return np.asarray(places + gaps + self.first_row, np.int64)

    def group_by(self, key: str) -> int:
        """Bring each key's rows together, and number the groups as they first appear. Returns how many."""
        rows = self.select(f"*, rowid AS place, min(rowid) OVER (PARTITION BY {key}) AS first")
        self.database.execute(
            f"CREATE TABLE {self.staged}_grouped AS SELECT *, dense_rank() OVER (ORDER BY first) - 1 AS "
            f"group_number, rank() OVER (ORDER BY first) - 1 AS group_start FROM ({rows}) "
            f"ORDER BY first, place; DROP TABLE {self.staged}"
        )
        self.staged, self.place, self._block_key = f"{self.staged}_grouped", "place", "group_start"
        return int(self.fetch("max(group_number) + 1")[0][0])

    def blocks(self, size: int) -> Iterator["Block"]:
        """Of about `size` staged rows each. No group is cut in two."""
        end = self.fetch("max(rowid)")[0][0] + 1
        is_all_data = self.place == "rowid" and end == self.rows
        for start in range(0, end, size):
            places = np.arange(start, min(start + size, end)) if is_all_data else None
            block = Block(self, f"{self._block_key} BETWEEN {start} AND {start + size - 1}", places)
            if len(block.rows):
                yield block


class Block:
    """Consecutive data rows, with the reason for each one that turns out to be unusable."""

    def __init__(self, table: Table, where: str, places: NDArray[Any] | None) -> None:
        self._table = table
        self._where = where
        self.rows = table.row_numbers(self.fetch(table.place)[0] if places is None else places)
        self.bad: dict[int, str] = {}

    def with_own_refusals(self) -> "Block":
        """The same rows, with a separate record of the bad ones."""
        other = copy(self)
        other.bad = {}
        return other

    def fetch(self, *expressions: str) -> list[NDArray[Any]]:
        """An array for each expression; a masked one if it has a NULL."""
        what = ", ".join(f"{expression} AS v{index}" for index, expression in enumerate(expressions))
        found = self._table.database.execute(self._table.select(what, self._where)).fetchnumpy()
        return [np.asanyarray(values) for values in found.values()]

    def texts(self, expression: str) -> list[str | None]:
        texts: list[str | None] = self.fetch(expression)[0].tolist()
        return texts

    def refuse(self, index: int, column: Column, text: str | None, advice: str) -> None:
        value = "empty" if text is None else shown(text)
        self.bad.setdefault(index, f"column {column} is {value}: {advice}")

    def refuse_unread(self, column: Column, is_unread: NDArray[np.bool_], advice: str) -> None:
        """Of the cells that gave no value, refuse those that are not empty."""
        texts = self.texts(column.text) if is_unread.any() else []
        for index in np.flatnonzero(is_unread).tolist():
            if not is_no_value(texts[index]):
                self.refuse(index, column, texts[index], advice)

    def report(self, reasons: dict[int, str]) -> None:
        for index, reason in reasons.items():
            self._table.findings.refuse(self._table.name, self.rows[index], reason)
