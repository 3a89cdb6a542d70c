"""Tell a file's format from its content, and open it as a table. Nested values become JSON text."""

import re
from pathlib import Path

from scorewatch.files.findings import FileError, Findings
from scorewatch.files.options import FileOptions
from scorewatch.files.readers.delimited import open_delimited
from scorewatch.files.readers.json_files import open_json, with_nested_fields
from scorewatch.files.readers.parquet import open_parquet
from scorewatch.files.readers.table import Database, SourceTable
from scorewatch.files.readers.unpack import ScratchFile, unpack

_HEAD_CHARACTERS = 1 << 20
_JSON_START = re.compile(r"\s*(?:(?://|#|```).*\n\s*)*(\{\s*[\"'}]|\[\s*[\[{\]])")


def open_table(
    source: str, name: str, target: Path, database: Database, options: FileOptions, findings: Findings
) -> SourceTable:
    file = unpack(source, name, target, options.encoding, findings)
    table = (
        open_parquet(file, database) if file.parquet_parts else _open_text(file, database, options, findings)
    )
    return with_nested_fields(table, options.named_columns())


def _open_text(
    file: ScratchFile, database: Database, options: FileOptions, findings: Findings
) -> SourceTable:
    with file.path.open(encoding="utf-8", newline="\n") as stream:
        head = stream.read(_HEAD_CHARACTERS)
    if not head.strip():
        raise FileError(f"{file.name} is empty: check the export that made it")
    if start := _JSON_START.match(head):
        return open_json(file, head[start.start(1) :], database)
    return open_delimited(file, head, database, options.named_columns(), findings)
