"""CSV, TSV and TREC files: find the separator and the header, and leave the parsing to DuckDB."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from scorewatch.events import binary_spelling, shown
from scorewatch.files import names
from scorewatch.files.findings import FileError, Findings, counted
from scorewatch.files.table import Column, Database, Table, literal, path_literal, text_column
from scorewatch.files.unpack import Unpacked

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50
_MAX_BROKEN_ROWS = 50_000
_MOST_NAMES_COMPARED = 100
_NUMBER = re.compile(r"[-+]?[\d.,]*\d(?:[eE][-+]?\d+)?")
_FILLER = re.compile(r"[\s,;|]*|\s*```\w*\s*")
# TREC files have no header, and any white space between fields. The rank in a run is not to be trusted.
_TREC = {
    re.compile(r"\s*[^\s,;]+\s+(?:Q0|0)\s+\S+\s+\d+\s+[-+.\d]\S*\s+\S+\s*"): "query Q0 item _ score tag",
    re.compile(r"\s*[^\s,;]+\s+(?:Q0|\d+)\s+\S+\s+-?\d+\s*"): "query iteration item relevance",
}


@dataclass(frozen=True)
class _Dialect:
    separator: str
    header: list[str]
    first_row: int
    quote: str = '"'
    escape: str = '"'


def open_delimited(
    file: Unpacked, head: str, database: Database, wanted: list[str], findings: Findings
) -> Table:
    dialect = _trec_dialect(file, head) or _sniff(file, head, wanted)
    above = head.split("\n", _HEADER_WITHIN)[: max(dialect.first_row - 2, 0)]
    if titles := sum(bool(line.strip(_SEPARATORS + " ")) for line in above):
        findings.note(
            f"{file.name}: row {dialect.first_row - 1} was taken as the header, and "
            f"{counted(titles, 'row')} above it left out."
        )
    fields = [f"f{index}" for index in range(len(dialect.header))]
    columns = [text_column(name, field) for name, field in zip(dialect.header, fields, strict=True)]
    # The first cell also tells blank rows, headers and totals, so it is trimmed once for all.
    select = f"(SELECT *, {columns[0].sql} AS first_cell FROM"
    columns[0] = Column(columns[0].name, "first_cell")
    reader = (
        f"read_csv({path_literal(file.path)}, auto_detect = false, header = false, "
        f"hive_partitioning = false, skip = {dialect.first_row - 1}, "
        f"delim = {literal(dialect.separator)}, new_line = '\\n', "
        f"quote = {literal(dialect.quote)}, escape = {literal(dialect.escape)}, buffer_size = 4000000, "
        f"columns = {{{', '.join(f'{field}: VARCHAR' for field in fields)}}}"
    )
    rejects = f"rejects_{file.path.stem}"

    if dialect.separator == "\t" and dialect.quote:
        _note_swallowed_rows(file.name, database, f"{reader}, ignore_errors = true)", fields, findings)

    def unread_rows() -> list[int]:
        broken = _broken_rows(file.name, database, rejects, len(fields), findings)
        # In a file of one column, an empty line is an empty cell.
        blank = _blank_rows(file) if len(fields) > 1 else []
        return [*broken, *(row for row in blank if row >= dialect.first_row)]

    repeats = [f"{column.sql} = {literal(column.name)}" for column in columns if column.name][:8]
    return Table(
        file.name,
        file.path,
        file.digest,
        database,
        columns,
        source=f"{select} {reader}, ignore_errors = true))",
        checked_source=f"{select} {reader}, store_rejects = true, rejects_table = '{rejects}', "
        f"rejects_scan = '{rejects}_scan', rejects_limit = {_MAX_BROKEN_ROWS}))",
        is_blank=f"coalesce({', '.join(column.sql for column in columns)}) IS NULL",
        is_header=f"coalesce({' AND '.join(repeats) or 'false'}, false)",
        is_reordered_header=_holds_the_names(columns),
        first_row=dialect.first_row,
        unread_rows=unread_rows,
    )


def _note_swallowed_rows(
    name: str, database: Database, source: str, fields: list[str], findings: Findings
) -> None:
    """Many TSV files quote nothing, so a text that starts with a quote runs on to one that ends with one."""
    cells = ", ".join(f"CASE WHEN contains({field}, chr(10)) THEN {field} END" for field in fields)
    query = f"SELECT cell FROM (SELECT coalesce({cells}) AS cell FROM {source})"
    whole_row = f"len(string_split(cell, chr(9))) >= {max(len(fields), 2)}"
    for (cell,) in database.execute(f"{query} WHERE {whole_row} LIMIT 1").fetchall():
        findings.note(
            f"{name} has a quoted cell, {shown(cell)}, that seems to hold whole rows. They were not "
            "counted: if its quotes are part of the text, export the file with quoting."
        )


def _holds_the_names(columns: list[Column]) -> str:
    """SQL for a row that has the header's names in any order."""
    if len(columns) > _MOST_NAMES_COMPARED:
        return "false"
    header = ", ".join(literal(column.name) for column in columns)
    row = [f"coalesce({column.sql}, '')" for column in columns]
    return f"CASE WHEN {row[0]} IN ({header}) THEN list_sort([{', '.join(row)}]) = list_sort([{header}]) END"


def _trec_dialect(file: Unpacked, head: str) -> _Dialect | None:
    lines = [line for line in head.split("\n", 20)[:20] if line.strip()]
    header = next((text for form, text in _TREC.items() if all(map(form.fullmatch, lines))), None)
    if header is None:
        return None
    tabbed = file.path.with_suffix(".tabbed")
    with file.path.open("rb") as source, tabbed.open("wb") as target:
        target.writelines((b"\t".join(line.split()) or b"\t" * header.count(" ")) + b"\n" for line in source)
    tabbed.replace(file.path)
    del file.blank_lines[:]
    return _Dialect("\t", header.split(), 1, quote="", escape="")


def _sniff(file: Unpacked, head: str, wanted: list[str]) -> _Dialect:
    """The separator and the row that together look most like a header over its data."""
    known = names.KNOWN | set(map(names.key, wanted))
    escape = "\\" if file.escapes_quotes else '"'
    separators = [separator for separator in _SEPARATORS if separator in head] or [",", " "]
    best: tuple[tuple[int, ...], _Dialect] | None = None
    for separator in separators:
        rows = list(islice(_rows(head, separator, escape), 4 * _HEADER_WITHIN))
        for index, row in enumerate(rows[:_HEADER_WITHIN]):
            words = [cell for cell in map(str.strip, row) if cell and not _NUMBER.fullmatch(cell)]
            if not words or _continues_a_table(rows, index):
                continue
            below = [other for other in rows[index + 1 :] if _filled(other)]
            usual = Counter(map(len, below)).most_common(1)[0][0] if below else len(row)
            fits = _filled(row) <= usual and max(map(_filled, below[:3]), default=0) <= len(row) + 1
            recognised = len(known.intersection(map(names.key, words)))
            is_wide = fits and len(row) >= usual - 1 and len(row) > 1
            is_whole_top = is_wide and index == 0 and len(words) >= usual
            merit = (recognised, is_wide + is_whole_top, len(words), -index)
            if best is None or merit > best[0]:
                header = row[: max(_filled(row), min(usual, len(row)))]
                best = merit, _Dialect(separator, header, index + 2, escape=escape)
    if best is None or not (best[0][0] or best[0][2] > _filled(best[1].header) / 2):
        raise FileError(
            f"{file.name} has no header: add a first row that names the columns, such as score,label"
        )
    return best[1]


def _continues_a_table(rows: list[list[str]], index: int) -> bool:
    """Whether a row is data, even if it holds a word such as "true" or "product" that could name a column."""
    row = rows[index]
    if not index or _filled(rows[index - 1]) < _filled(row):
        return False
    if any(_NUMBER.fullmatch(cell.strip()) or binary_spelling(cell) is not None for cell in row):
        return True
    others = rows[:index] + rows[index + 1 :]
    return any(cell and cell == own for other in others for cell, own in zip(other, row, strict=False))


def _rows(head: str, separator: str, escape: str) -> Iterator[list[str]]:
    escapechar = None if escape == '"' else escape
    try:
        yield from csv.reader(
            io.StringIO(head), delimiter=separator, skipinitialspace=True, escapechar=escapechar
        )
    except csv.Error:  # A cell too long for this reader, which only has to see the first rows.
        return


def _filled(row: list[str]) -> int:
    """The width of a row without the empty cells at its end."""
    return next((index + 1 for index in reversed(range(len(row))) if row[index].strip()), 0)


def _blank_rows(file: Unpacked) -> list[int]:
    """The empty lines, numbered as a spreadsheet would: a line break in quotes starts no new row."""
    if not file.blank_lines:
        return []
    with file.path.open("rb") as stream:
        quotes = np.fromiter((line.count(b'"') & 1 for line in stream), np.uint8)
    ends_in_quotes = np.flatnonzero(np.bitwise_xor.accumulate(quotes)) + 1
    lines = np.setdiff1d(file.blank_lines, ends_in_quotes)
    rows: list[int] = (lines - np.searchsorted(ends_in_quotes, lines)).tolist()
    return rows


def _broken_rows(name: str, database: Database, rejects: str, width: int, findings: Findings) -> list[int]:
    found = database.execute(
        f"SELECT line, min(error_type::VARCHAR), min(csv_line), count(*) FROM {rejects} GROUP BY 1 ORDER BY 1"
    ).fetchall()
    too_many = sum(errors for *_, errors in found) >= _MAX_BROKEN_ROWS
    for row, kind, line, _ in found:
        text = line.strip("\n")
        if _FILLER.fullmatch(text):
            continue
        if kind == "MISSING COLUMNS":
            reason = f"{shown(text)} has fewer than the header's {width} cells: add the missing separators"
        elif kind == "TOO MANY COLUMNS":
            reason = (
                f"{shown(text)} has more than the header's {width} cells: quote any that hold a separator"
            )
        elif kind == "LINE SIZE OVER MAXIMUM" or "\n" in text:
            raise FileError(
                f"{name}, row {row}: a quote is never closed, or the row is over 2 MB, so the rows after "
                f"{shown(text)} cannot be told apart: mend that row"
            )
        else:
            reason = f"{shown(text)} has a stray quote: double any quote inside a quoted cell"
        if too_many:
            raise FileError(f"{name} has too many broken rows to go on. The first is row {row}: {reason}")
        findings.refuse(name, row, reason)
    return [row for row, *_ in found]
