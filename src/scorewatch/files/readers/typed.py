"""Parquet files and data frames, whose columns have types. Nested values become JSON text."""

import base64
from typing import Any

from scorewatch.files.findings import Findings
from scorewatch.files.readers.database import Database, literal, path_literal
from scorewatch.files.readers.json_files import MAX_NESTED_KEYS
from scorewatch.files.readers.table import Table
from scorewatch.files.readers.unpack import Unpacked

_PER_SECOND = {"SECOND": 1, "MILLI": 10**3, "MICRO": 10**6, "NANO": 10**9}


def open_parquet(file: Unpacked, database: Database, findings: Findings) -> Table:
    # In a folder of parts, a subfolder such as date=2026-01-31 gives its rows that column.
    reader = (
        f"read_parquet([{', '.join(map(path_literal, file.parquet_parts))}], union_by_name = true, "
        f"hive_partitioning = {file.path not in file.parquet_parts}, hive_types_autocast = false)"
    )
    return open_typed(file, database, findings, reader, _duration_units(file, database))


def open_typed(
    file: Unpacked, database: Database, findings: Findings, reader: str, durations: dict[str, int]
) -> Table:
    """`durations` has the columns of whole numbers that count parts of a second, and how many make one."""
    relation = database.sql(f"FROM {reader}")
    fields = [f"f{index}" for index in range(len(relation.columns))]
    table = Table(file, database, findings, f"{reader} AS t({', '.join(fields)})")
    for name, field, kind in zip(relation.columns, fields, relation.types, strict=True):
        _add(table, name, field, kind, durations)
    return table


def _add(table: Table, name: str, sql: str, kind: Any, durations: dict[str, int]) -> None:
    if name in durations:
        table.add(name, f"{sql} / {durations[name]}", "number")
    elif kind.id == "interval":
        table.add(name, f"epoch({sql})", "number")
    elif kind.id in ("float", "double"):
        table.add(name, f"nullif({sql}, 'NaN')", "number")
    elif kind.id.endswith(("int", "integer", "decimal")):
        table.add(name, sql, "number")
    elif kind.id == "blob":
        # Impala, older Hive and Python's bytes store text without saying so.
        table.add(name, f"coalesce(try(decode({sql})), {sql}::VARCHAR)", "string")
    elif kind.id in ("list", "array", "map", "struct"):
        table.add(name, f"to_json({sql})::VARCHAR")
    else:
        table.add(name, f"{sql}::VARCHAR", "string" if kind.id in ("varchar", "enum") else "text")
    if kind.id == "struct" and len(kind.children) <= MAX_NESTED_KEYS:
        for child, own in kind.children:
            _add(table, f"{name}.{child}", f"struct_extract({sql}, {literal(child)})", own, durations)


def _duration_units(file: Unpacked, database: Database) -> dict[str, int]:
    """Parquet has no durations. Arrow stores their counts, and the unit in a schema that DuckDB ignores."""
    import nanoarrow

    def units(fields: Any, parent: str) -> dict[str, int]:
        found = {}
        for each in fields:
            if each.type == nanoarrow.Type.DURATION:
                found[parent + each.name] = _PER_SECOND[each.unit.name]
            elif each.type == nanoarrow.Type.STRUCT:
                found |= units(each.fields, f"{parent}{each.name}.")
        return found

    query = f"SELECT value FROM parquet_kv_metadata({path_literal(file.parquet_parts[0])})"
    for (schema,) in database.execute(f"{query} WHERE key = 'ARROW:schema'").fetchall():
        return units(nanoarrow.ArrayStream.from_readable(base64.b64decode(schema)).schema.fields, "")
    return {}
