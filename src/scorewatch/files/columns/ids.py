"""The ids of a file."""

from collections.abc import Sequence
from functools import cached_property

from scorewatch.events import shown
from scorewatch.files.columns.times import Times
from scorewatch.files.findings import FileError
from scorewatch.files.readers import Column, Table
from scorewatch.files.readers.database import is_gap, may_be_float, plain_id

# What a spreadsheet, or a column of floats, leaves of a long number.
_ROUNDED_ID = r"\d\.\d{1,5}E\+\d\d|\d\.\d+e\+(1[5-9]|2\d)"


class Ids:
    """`sql` gives a staged row's id as text, or NULL. Several columns make one id, with "|" between them."""

    def __init__(self, table: Table, key: Sequence[Column], times: Times, *, are_queries: bool) -> None:
        self._table, self.column = table, key[0]
        self.flags = " ".join(f"--id {column}" for column in key)
        if len(key) == 1:
            self.sql = self._plain(key[0], has_gap_words=not are_queries and key[0].type != "string")
        else:
            parts = (f"coalesce({times.in_key(each)}, {self._plain(each)})" for each in key)
            self.sql = " || '|' || ".join(rf"regexp_replace({part}, '[|\\]', '\\\0', 'g')" for part in parts)
            self.sql = f"({self.sql})"

    def _plain(self, column: Column, *, has_gap_words: bool = False) -> str:
        table, text = self._table, column.text
        if has_gap_words and (gap := table.cite(column, is_gap(text))):
            table.findings.note(f"{gap}, which was read as an empty cell.")
            text = f"CASE WHEN NOT {is_gap(text)} THEN {text} END"
        if not table.cite(column, may_be_float(text)):
            return text
        most = f"CASE typeof({column.field}) WHEN 'FLOAT' THEN {2**24} WHEN 'DOUBLE' THEN {2**53} END"
        is_rounded = (
            f"coalesce(abs(try_cast({text} AS DOUBLE)) > {most}, regexp_full_match({text}, '{_ROUNDED_ID}'))"
        )
        if rounded := table.cite(column, is_rounded):
            raise FileError(
                f"{rounded}, an id that was rounded as a number: export the ids as text, or, if each label "
                "is in its prediction's row, pass --id '' to do without them"
            )
        return plain_id(text)

    @cached_property
    def repeats(self) -> bool:
        return self._table.repeats(f"CASE WHEN {self.sql} IS NOT NULL THEN hash({self.sql}) END")

    def with_version(self, version: Column | None) -> str:
        return f"{self.sql}, {version.text}" if version else self.sql

    def cite_repeat(self, version: Column | None) -> str:
        """Where an id first comes again with the same version, as the middle of a sentence."""
        table = self._table
        second = f"QUALIFY row_number() OVER (PARTITION BY {self.with_version(version)} ORDER BY rowid) = 2"
        found = table.fetch(
            f"{table.place} AS at_place, {self.sql} AS id", "id IS NOT NULL", f"{second} ORDER BY 1 LIMIT 1"
        )
        return "".join(f", first {shown(id)} in row {table.row_numbers(place)}" for place, id in found)

    def distinct(self, where: str) -> str:
        """SQL for the ids of the rows that meet a condition, each with the place of its first row."""
        rows = self._table.select(f"{self.sql} AS id, min(rowid) AS place", f"id IS NOT NULL AND ({where})")
        return f"({rows} GROUP BY id)"
