"""Tell a file's format from its content, and open it as a table."""

import re
from pathlib import Path
from typing import Any

from scorewatch.files.findings import FileError, Findings
from scorewatch.files.options import FileOptions
from scorewatch.files.readers.database import Database
from scorewatch.files.readers.delimited import open_delimited
from scorewatch.files.readers.json_files import add_nested_fields, open_json
from scorewatch.files.readers.table import Table
from scorewatch.files.readers.typed import open_frame, open_parquet
from scorewatch.files.readers.unpack import Unpacked, unpack

_HEAD_CHARACTERS = 1 << 20
_JSON_START = re.compile(r"\s*(?:(?://|#|```).*\n\s*)*(\{\s*[\"'}]|\[\s*[\[{\]])")


def open_table(
    source: Any,
    name: str,
    scratch: Path,
    sheet: str | None,
    database: Database,
    options: FileOptions,
    findings: Findings,
) -> Table:
    """`source` is a path or a data frame."""
    wanted = options.named_columns()
    if not isinstance(source, str):
        table = open_frame(source, Unpacked(name, scratch), database, findings)
    elif (file := unpack(source, name, scratch, options.encoding, sheet, findings)).parquet_parts:
        table = open_parquet(file, database, findings)
    else:
        table = _open_text(file, database, wanted, findings)
    add_nested_fields(table, wanted)
    return table


def _open_text(file: Unpacked, database: Database, wanted: list[str], findings: Findings) -> Table:
    with file.path.open(encoding="utf-8", newline="\n") as stream:
        head = stream.read(_HEAD_CHARACTERS)
    if not head.strip():
        raise FileError(f"{file.name} is empty: check the export that made it")
    if start := _JSON_START.match(head):
        return open_json(file, head[start.start(1) :], database, findings)
    return open_delimited(file, head, database, wanted, findings)
