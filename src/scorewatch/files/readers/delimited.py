"""CSV, TSV and TREC files: find the header, and leave the separator and the parsing to DuckDB."""

import csv
import io
import re
from dataclasses import dataclass
from statistics import mode

from scorewatch.events import binary_spelling, shown
from scorewatch.files import names
from scorewatch.files.findings import FileError, Findings, counted
from scorewatch.files.readers.table import (
    Database,
    SourceColumn,
    SourceTable,
    literal,
    path_literal,
    text_column,
)
from scorewatch.files.readers.unpack import ScratchFile

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50
_MAX_BROKEN_ROWS = 50_000
_MOST_NAMES_COMPARED = 100
_LONG_HEADER = 2000
_QUOTED = re.compile(r'(?<![^,;\t| \n])"(?:[^"\\]|\\.|"")*+"(?![^,;\t| \n])')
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
    file: ScratchFile, head: str, database: Database, wanted: list[str], findings: Findings
) -> SourceTable:
    dialect = _trec_dialect(file, head) or _sniff(file, head, wanted, database)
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
    columns[0] = SourceColumn(columns[0].name, "first_cell")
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
    return SourceTable(
        file,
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


def _holds_the_names(columns: list[SourceColumn]) -> str:
    """SQL for a row that has the header's names in any order."""
    if len(columns) > _MOST_NAMES_COMPARED:
        return "false"
    header = ", ".join(literal(column.name) for column in columns)
    row = [f"coalesce({column.sql}, '')" for column in columns]
    return f"CASE WHEN {row[0]} IN ({header}) THEN list_sort([{', '.join(row)}]) = list_sort([{header}]) END"


def _trec_dialect(file: ScratchFile, head: str) -> _Dialect | None:
    lines = [line for line in head.split("\n", 20)[:20] if line.strip()]
    header = next((text for form, text in _TREC.items() if all(map(form.fullmatch, lines))), None)
    if header is None:
        return None
    tabbed = file.path.with_suffix(".tabbed")
    with file.path.open("rb") as source, tabbed.open("wb") as target:
        target.writelines((b"\t".join(line.split()) or b"\t" * header.count(" ")) + b"\n" for line in source)
    tabbed.replace(file.path)
    return _Dialect("\t", header.split(), 1, quote="", escape="")


def _sniff(file: ScratchFile, head: str, wanted: list[str], database: Database) -> _Dialect:
    """DuckDB tells the separator, once the titles above the header are out of its way."""
    # With blanks for the separators and line breaks inside quotes, each line is one row.
    lines = _QUOTED.sub(lambda cell: re.sub(f"[\n{_SEPARATORS}]", " ", cell[0]), head).split("\n")
    lines = lines[: min(len(lines) - 1, 4 * _HEADER_WITHIN) or 1]
    above = _header_index(lines, wanted, file.name)
    # The sniffer's memory grows with the columns, and the start of a long header is proof enough.
    text = "\n".join(lines[above:]) if len(lines[above]) < _LONG_HEADER else lines[above][:_LONG_HEADER]
    (sample := file.path.with_suffix(".sample")).write_text(text, encoding="utf-8")
    how = "header = true, skip = 0, all_varchar = true, ignore_errors = true, comment = ''"
    ((separator,),) = database.sql(
        f"SELECT Delimiter FROM sniff_csv({path_literal(sample)}, {how})"
    ).fetchall()
    if separator not in text and (names.count_known(lines[above].split(), wanted) > 1 or '" ' in text):
        separator = " "
    text = head[sum(map(len, lines[:above])) + above : sum(map(len, lines)) + len(lines)]
    escape = "\\" if file.escapes_quotes else None
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    header, *rows = csv.reader(
        io.StringIO(text), delimiter=separator, skipinitialspace=True, escapechar=escape
    )
    usual = mode([len(row) for row in rows if _filled(row)] or [len(header)])
    header = header[: max(_filled(header), usual)]
    if not header[0].strip():
        header[0] = names.ROW_NAMES
    elif _has_row_names(header, rows, lines[above + 1 :]):
        header.insert(0, names.ROW_NAMES)
    return _Dialect(separator, header, above + 2, escape=escape or '"')


def _has_row_names(header: list[str], rows: list[list[str]], lines: list[str]) -> bool:
    """R's write.table puts a name before each row, and none above them."""
    rows = [row for row in rows if row]
    firsts = {row[0] for row in rows}
    if not rows or len(firsts) < len(rows) or any(_filled(row) != len(header) + 1 for row in rows):
        return False
    # Unquoted, they must not be what the header's first name describes, or the half of a number such as 0,9.
    are_names = all(re.fullmatch(r"[1-9]\d*|.*[^\W\d].*", first) for first in firsts)
    is_other = names.key(header[0]) in names.KNOWN - names.ANY_ID or all(map(str.isdigit, firsts))
    return lines[0].startswith('"') or (are_names and is_other and not names.is_id_like(header[0]))


def _header_index(lines: list[str], wanted: list[str], name: str) -> int:
    """Of the first lines that are not data, the one with the most names of columns."""
    marks = _SEPARATORS if any(mark in line for line in lines for mark in _SEPARATORS) else " "
    rows = [[cell.strip(' "') for cell in re.split(f"[{marks}]", line)] for line in lines]
    merits = []
    for index, row in enumerate(rows[:_HEADER_WITHIN]):
        words = [cell for cell in row if cell and not _NUMBER.fullmatch(cell)]
        known = names.count_known(words, wanted)
        if (known or len(words) > _filled(row) / 2) and not _is_data(rows, index):
            merits.append((known, len(words), -index))
    if not merits:
        raise FileError(f"{name} has no header: add a first row that names the columns, such as score,label")
    return -max(merits)[-1]


def _is_data(rows: list[list[str]], index: int) -> bool:
    """Whether a row continues a table, even if it holds a word such as "true" that could name a column."""
    row = rows[index]
    if not index or _filled(rows[index - 1]) < _filled(row):
        return False
    if any(_NUMBER.fullmatch(cell) or binary_spelling(cell) is not None for cell in row):
        return True
    others = rows[:index] + rows[index + 1 :]
    return any(cell and cell == own for other in others for cell, own in zip(other, row, strict=False))


def _filled(row: list[str]) -> int:
    """The width of a row without the empty cells at its end."""
    return next((index + 1 for index in reversed(range(len(row))) if row[index].strip()), 0)


def _blank_rows(file: ScratchFile) -> list[int]:
    """The empty lines, numbered as a spreadsheet would: a line break in quotes starts no new row."""
    rows, number, is_quoted = [], 1, False
    with file.path.open("rb") as stream:
        for line in stream if file.has_blank_lines else ():
            if line == b"\n" and not is_quoted:
                rows.append(number)
            is_quoted ^= line.count(b'"') % 2 == 1
            number += not is_quoted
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
