"""The column of ids."""

from functools import cached_property

from scorewatch.events import shown
from scorewatch.files.columns.numbers import NO_VALUE
from scorewatch.files.findings import FileError
from scorewatch.files.readers import SourceColumn, StagedTable
from scorewatch.files.readers.staging import id_hash, may_be_float, plain_id
from scorewatch.files.readers.table import literal

# What a spreadsheet, or a column of floats, leaves of a long number.
_ROUNDED_ID = r"\d\.\d{1,5}E\+\d\d|\d\.\d+e\+(1[6-9]|2\d)"


class IdColumn:
    """`sql` gives a row's id as text, or NULL. With `are_queries`, a word such as "none" is an id too."""

    def __init__(self, staged: StagedTable, column: SourceColumn, *, are_queries: bool) -> None:
        self.column = column
        self._staged = staged
        text = staged.text(column)
        is_gap = f"strlen({text}) < 5 AND lower({text}) IN ({', '.join(map(literal, sorted(NO_VALUE)))})"
        if not are_queries and (gap := staged.cite(column, is_gap)):
            staged.findings.note(f"{gap}, which was read as an empty cell.")
            text = f"CASE WHEN NOT ({is_gap}) THEN {text} END"
        has_points = staged.first(text, may_be_float(text))
        is_rounded = f"regexp_full_match({text}, '{_ROUNDED_ID}')"
        if column.is_number:
            field = staged.field(column)
            is_rounded = f"abs({field}) > CASE typeof({field}) WHEN 'FLOAT' THEN {2**24} ELSE {2**53} END"
        if has_points and (rounded := staged.cite(column, is_rounded)):
            raise FileError(
                f"{rounded}, an id that was rounded as a number: export the ids as text, or, if each label "
                "is in its prediction's row, pass --id '' to do without them"
            )
        self.sql = plain_id(text) if has_points else text

    @cached_property
    def repeats(self) -> bool:
        return self._staged.repeats(id_hash(self._staged.text(self.column)))

    def cite_repeat(self, version: SourceColumn | None) -> str:
        """Where an id first comes again with the same version, as the middle of a sentence."""
        staged = self._staged
        key = f"{self.sql}, {staged.text(version)}" if version else self.sql
        rows = staged.select(f"{staged.place} AS place, {self.sql} AS id", f"{self.sql} IS NOT NULL")
        second = f"QUALIFY row_number() OVER (PARTITION BY {key} ORDER BY rowid) = 2"
        found = staged.database.execute(f"{rows} {second} ORDER BY place LIMIT 1").fetchall()
        return "".join(f", first {shown(id)} in row {staged.row_numbers(place)}" for place, id in found)

    def distinct(self, where: str) -> str:
        """SQL for the ids of the rows that meet a condition, each with the place of its first row."""
        rows = self._staged.select(f"{self.sql} AS id, min(rowid) AS place", f"id IS NOT NULL AND ({where})")
        return f"({rows} GROUP BY id)"
