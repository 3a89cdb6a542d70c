"""CSV, TSV and TREC files: find the header, and leave the parsing to DuckDB."""

import csv
import io
import re
from itertools import islice
from statistics import mode
from typing import NamedTuple

from scorewatch.events import binary_spelling, shown
from scorewatch.files import names
from scorewatch.files.findings import FileError, Findings, counted
from scorewatch.files.readers.database import Database, literal, path_literal, trimmed
from scorewatch.files.readers.table import BLANK, DATA, HEADER, REORDERED_HEADER, Table
from scorewatch.files.readers.unpack import Unpacked

_HEADER_WITHIN = 50
_MAX_BROKEN_ROWS = 50_000
_MOST_NAMES_COMPARED = 100
_FEW_COLUMNS = 30
_NUMBER = re.compile(r"[-+]?[\d.,]*\d(?:[eE][-+]?\d+)?")
_FILLER = re.compile(r"[\s,;|]*|\s*```\w*\s*")
# TREC files have no header, and any white space between fields. The rank in a run is not to be trusted.
_TREC = {
    re.compile(r"\s*[^\s,;]+\s+(?:Q0|0)\s+\S+\s+\d+\s+[-+.\d]\S*\s+\S+\s*"): "query Q0 item _ score tag",
    re.compile(r"\s*[^\s,;]+\s+(?:Q0|\d+)\s+\S+\s+-?\d+\s*"): "query iteration item relevance",
}


class _Dialect(NamedTuple):
    separator: str
    header: list[str]
    first_row: int
    titles: int = 0
    quote: str = '"'


def open_delimited(
    file: Unpacked, head: str, database: Database, wanted: list[str], findings: Findings
) -> Table:
    separator, header, first_row, titles, quote = _trec_dialect(file, head) or _dialect(file, head, wanted)
    if titles:
        above = f"{counted(titles, 'row')} above it left out"
        findings.note(f"{file.name}: row {first_row - 1} was taken as the header, and {above}.")
    fields = [f"f{index}" for index in range(len(header))]
    escape = "\\" if quote and file.escapes_quotes else quote
    reader = (
        f"read_csv({path_literal(file.path)}, auto_detect = false, header = false, "
        f"hive_partitioning = false, skip = {first_row - 1}, delim = {literal(separator)}, new_line = '\\n', "
        f"quote = {literal(quote)}, escape = {literal(escape)}, buffer_size = 4000000, "
        f"columns = {{{', '.join(f'{field}: VARCHAR' for field in fields)}}}"
    )
    rejects = f"rejects_{file.path.stem}"
    # The first cell tells blank rows and headers, so it is trimmed once for all.
    select = f"(SELECT *, {_cell('f0')} AS first_cell FROM {reader}"
    # With a column for each of many classes, the longer SQL would cost more to plan than it saves.
    cells = ["first_cell", *map(_cell if len(fields) <= _FEW_COLUMNS else trimmed, fields[1:])]
    table = Table(
        file,
        database,
        findings,
        reader=f"{select}, ignore_errors = true))",
        checked_reader=f"{select}, store_rejects = true, rejects_table = '{rejects}', "
        f"rejects_scan = '{rejects}_scan', rejects_limit = {_MAX_BROKEN_ROWS}))",
        row_kind=_row_kind(cells, [name.strip() for name in header]),
        separator=separator,
        first_row=first_row,
    )
    table.unread_rows = lambda: _broken_rows(table, rejects, len(fields)) + _blank_rows(table, len(fields))
    for name, cell in zip(header, cells, strict=True):
        table.add(name, cell, is_trimmed=True)
    if separator == "\t" and quote:
        _note_swallowed_rows(table)
    return table


def _cell(field: str) -> str:
    """Trimming costs more than parsing, so it is spared where a cell is ASCII with no outer space."""
    is_bare = f"{field} >= '!' AND NOT suffix({field}, ' ') AND strlen({field}) = length({field})"
    return f"CASE WHEN {is_bare} THEN {field} ELSE {trimmed(field)} END"


def _row_kind(cells: list[str], header: list[str]) -> str:
    repeats = [f"{cell} = {literal(name)}" for cell, name in zip(cells, header, strict=True) if name][:8]
    kind = f"CASE WHEN coalesce({', '.join(cells)}) IS NULL THEN {BLANK} "
    kind += f"WHEN {' AND '.join(repeats) or 'false'} THEN {HEADER} "
    if len(header) <= _MOST_NAMES_COMPARED:
        listed, row = ", ".join(map(literal, header)), [f"coalesce({cell}, '')" for cell in cells]
        is_reordered = f"list_sort([{', '.join(row)}]) = list_sort([{listed}])"
        kind += f"WHEN CASE WHEN {row[0]} IN ({listed}) THEN {is_reordered} END THEN {REORDERED_HEADER} "
    return f"{kind} ELSE {DATA} END"


def _note_swallowed_rows(table: Table) -> None:
    """Many TSV files quote nothing, so a text that starts with a quote runs on to one that ends with one."""
    cells = ", ".join(
        f"CASE WHEN contains({each.field}, chr(10)) THEN {each.field} END" for each in table.columns
    )
    holds_a_row = f"len(string_split(cell, chr(9))) >= {max(len(table.columns), 2)}"
    for (cell,) in table.fetch(f"coalesce({cells}) AS cell", holds_a_row, "LIMIT 1"):
        table.findings.note(
            f"{table.name} has a quoted cell, {shown(cell)}, that seems to hold whole rows. They were not "
            "counted: if its quotes are part of the text, export the file with quoting."
        )


def _trec_dialect(file: Unpacked, head: str) -> _Dialect | None:
    lines = [line for line in head.split("\n", 20)[:20] if line.strip()]
    header = next((text for form, text in _TREC.items() if all(map(form.fullmatch, lines))), None)
    if header is None:
        return None
    tabbed = file.path.with_suffix(".tabbed")
    with file.path.open("rb") as source, tabbed.open("wb") as target:
        target.writelines((b"\t".join(line.split()) or b"\t" * header.count(" ")) + b"\n" for line in source)
    tabbed.replace(file.path)
    return _Dialect("\t", header.split(), 1, quote="")


def _dialect(file: Unpacked, head: str, wanted: list[str]) -> _Dialect:
    """The separator and row that give the most names of columns. DuckDB's sniffer is misled by titles."""
    csv.field_size_limit(max(len(head), csv.field_size_limit()))
    whole_lines, escape = head[: head.rfind("\n") + 1] or head, "\\" if file.escapes_quotes else None
    candidates = []
    # A space parts the cells only in a file with no other separator, as R's write.table writes it.
    unquoted = re.sub(r'"[^"]*"', "", "".join(whole_lines.split("\n", 4 * _HEADER_WITHIN)[:-1]))
    for separator in [mark for mark in ",;\t|" if mark in unquoted] or (" ," if '" ' in head else ", "):
        lines = io.StringIO(whole_lines)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, escapechar=escape)
        rows = list(islice(reader, 4 * _HEADER_WITHIN))
        for index, row in enumerate(rows[:_HEADER_WITHIN]):
            words = [cell for cell in row if cell.strip() and not _NUMBER.fullmatch(cell)]
            known = names.count_known(words, wanted)
            # "Fraud score" alone is one name.
            is_split = separator != " " or known > 1 or head.startswith('"')
            if (known or len(words) > _filled(row) / 2) and is_split and not _is_data(rows, index):
                candidates.append(((known, len(words), -index), separator, rows))
    if not candidates:
        raise FileError(
            f"{file.name} has no header: add a first row that names the columns, such as score,label"
        )
    (*_, above), separator, rows = max(candidates, key=lambda each: each[0])
    header, *data = rows[-above:]
    usual = mode([len(row) for row in data if _filled(row)] or [len(header)])
    header = header[: max(_filled(header), usual)]
    if not header[0].strip():
        header[0] = names.ROW_NAMES
    elif _has_row_names(header, [row for row in data if row], separator != "," or head.startswith('"')):
        header.insert(0, names.ROW_NAMES)
    return _Dialect(separator, header, 2 - above, sum(map(bool, map(_filled, rows[:-above]))))


def _has_row_names(header: list[str], rows: list[list[str]], is_sure: bool) -> bool:
    """R's write.table puts a name before each row, and none above them.

    Between commas, the extra cell may instead be half of a number such as 0,9. R quotes its header.
    """
    are_longer = bool(rows) and all(_filled(row) == len(header) + 1 for row in rows)
    firsts = {row[0] for row in rows if re.fullmatch(r"[1-9]\d*|.*[^\W\d].*", row[0])}
    return is_sure and are_longer and not names.is_id_like(header[0]) and len(firsts) == len(rows)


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


def _blank_rows(table: Table, width: int) -> list[int]:
    """The empty lines, numbered as a spreadsheet would: a line break in quotes starts no new row."""
    rows, number, is_quoted = [], 1, False
    with table.file.path.open("rb") as stream:
        # In a file of one column, an empty line is an empty cell.
        for line in stream if table.file.has_blank_lines and width > 1 else ():
            if line == b"\n" and not is_quoted and number >= table.first_row:
                rows.append(number)
            is_quoted ^= line.count(b'"') % 2 == 1
            number += not is_quoted
    return rows


def _broken_rows(table: Table, rejects: str, width: int) -> list[int]:
    found = table.database.execute(
        f"SELECT line, min(error_type::VARCHAR), min(csv_line), count(*) FROM {rejects} GROUP BY 1 ORDER BY 1"
    ).fetchall()
    too_many = sum(errors for *_, errors in found) >= _MAX_BROKEN_ROWS
    reasons = {
        "MISSING COLUMNS": f"has fewer than the header's {width} cells: add the missing separators",
        "TOO MANY COLUMNS": f"has more than the header's {width} cells: quote any that hold a separator",
    }
    for row, kind, line, _ in found:
        if _FILLER.fullmatch(text := line.strip("\n")):
            continue
        if kind not in reasons and (kind == "LINE SIZE OVER MAXIMUM" or "\n" in text):
            raise FileError(
                f"{table.name}, row {row}: a quote is never closed, or the row is over 2 MB, so the rows "
                f"after {shown(text)} cannot be told apart: mend that row"
            )
        reason = (
            f"{shown(text)} {reasons.get(kind, 'has a stray quote: double any quote inside a quoted cell')}"
        )
        if too_many:
            raise FileError(
                f"{table.name} has too many broken rows to go on. The first is row {row}: {reason}"
            )
        table.findings.refuse(table.name, row, reason)
    return [row for row, *_ in found]
