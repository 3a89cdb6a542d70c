"""Tell a file's format from its content, and open it as a table."""

import re

from scorewatch.files.findings import FileError, Findings
from scorewatch.files.readers.database import Database
from scorewatch.files.readers.delimited import open_delimited
from scorewatch.files.readers.json_files import add_nested_fields, open_json
from scorewatch.files.readers.table import Table
from scorewatch.files.readers.typed import open_parquet
from scorewatch.files.readers.unpack import Unpacked

_HEAD_CHARACTERS = 1 << 20
_JSON_START = re.compile(r"\s*(?:(?://|#|```).*\n\s*)*(\{\s*[\"'}]|\[\s*[\[{\]])")


def open_table(file: Unpacked, database: Database, wanted: list[str], findings: Findings) -> Table:
    """`wanted` are the names of columns that flags give."""
    if file.parquet_parts:
        return add_nested_fields(open_parquet(file, database, findings), wanted)
    with file.path.open(encoding="utf-8", newline="\n") as stream:
        head = stream.read(_HEAD_CHARACTERS)
    if not head.strip():
        raise FileError(f"{file.name} is empty: check the export that made it")
    if start := _JSON_START.match(head):
        return add_nested_fields(open_json(file, head[start.start(1) :], database, findings), wanted)
    return add_nested_fields(open_delimited(file, head, database, wanted, findings), wanted)
