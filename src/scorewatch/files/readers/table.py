"""A file as DuckDB reads it, before any column has a role."""

import glob
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb

from scorewatch.events import MAX_CLASSES, shown
from scorewatch.files import names
from scorewatch.files.findings import FileError
from scorewatch.files.readers.unpack import ScratchFile

Database = duckdb.DuckDBPyConnection

_SAMPLE_ROWS = 200
_MEGABYTES = 160
_MEGABYTES_A_COLUMN = 2


def connect(folder: Path) -> Database:
    """A database that spills into `folder`, so that memory does not grow with the file."""
    database = duckdb.connect(
        config={
            "temp_directory": str(folder / "spill"),
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "memory_limit": f"{_MEGABYTES}MB",
            "threads": 2,
        }
    )
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    # The tables live for seconds: compressing them would cost more than it saves.
    database.execute("SET force_compression = 'uncompressed'")
    # Every reader relies on the order of rows. This turns a long IN list into a join, which may lose it.
    database.execute("SET disabled_optimizers = 'in_clause'")
    return database


def make_room(database: Database, columns: int) -> None:
    """DuckDB keeps a few blocks in memory for each column that it writes."""
    database.execute(f"SET memory_limit = '{_MEGABYTES + _MEGABYTES_A_COLUMN * columns}MB'")


def literal(text: str) -> str:
    """Text as an SQL string."""
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def path_literal(path: Path) -> str:
    return literal(glob.escape(str(path)))


@dataclass(frozen=True)
class SourceColumn:
    """`sql` gives text without outer spaces, and NULL for an empty cell; or a number, if `is_number`."""

    name: str
    sql: str
    is_number: bool = False

    def __str__(self) -> str:
        return shown(self.name)


def text_column(name: str, sql: str) -> SourceColumn:
    return SourceColumn(name.strip(), f"nullif(trim({sql}), '')")


@dataclass
class SourceTable:
    """A file with names for its columns, and the SQL that reads it."""

    file: ScratchFile
    database: Database
    columns: list[SourceColumn]
    # FROM clauses: one that passes over broken rows, to look at values, and one that records them.
    source: str
    checked_source: str = ""
    # Conditions on a row of the source.
    is_blank: str = "false"
    is_header: str = "false"
    is_reordered_header: str = "false"
    is_broken: str = "false"
    # The number of the first data row, and the later numbers that the reader yields no row for.
    first_row: int = 1
    unread_rows: Callable[[], Sequence[int]] = tuple
    _values: dict[SourceColumn, list[str]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def row_names(self) -> SourceColumn | None:
        return self.columns[0] if self.columns[0].name == names.ROW_NAMES else None

    def find(self, name: str) -> SourceColumn | None:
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

    def sample(self, column: SourceColumn) -> list[str]:
        """The column's first values."""
        if not self._first_rows.get(column):
            self._first_rows[column] = self._select(f"{column.sql}::VARCHAR", column, _SAMPLE_ROWS)
        return self._first_rows[column]

    @cached_property
    def _first_rows(self) -> dict[SourceColumn, list[str]]:
        # One query for all, as there may be a column for each of a thousand classes.
        what = [f"{column.sql}::VARCHAR" for column in self.columns]
        rows = self.rows(what, "true", _SAMPLE_ROWS)
        return {column: [row[at] for row in rows if row[at]] for at, column in enumerate(self.columns)}

    def values(self, column: SourceColumn) -> list[str]:
        """The column's distinct values; only some of them if they are too many to be classes."""
        if column not in self._values:
            self._values[column] = sorted(
                self._select(f"DISTINCT {column.sql}::VARCHAR", column, MAX_CLASSES)
            )
        return self._values[column]

    def _select(self, what: str, column: SourceColumn, limit: int) -> list[str]:
        return [value for (value,) in self.rows([what], f"{column.sql} IS NOT NULL", limit)]

    def rows(self, what: list[str], where: str, limit: int, parameters: Sequence[Any] = ()) -> list[Any]:
        query = f"SELECT {', '.join(what)} FROM {self.source} WHERE ({where}) AND NOT ({self.is_header})"
        return self.database.execute(f"{query} LIMIT {limit}", parameters).fetchall()
