"""Parquet files."""

from collections.abc import Iterator
from typing import Any

from scorewatch.files.readers.json_files import MAX_NESTED_KEYS
from scorewatch.files.readers.table import (
    Database,
    SourceColumn,
    SourceTable,
    literal,
    path_literal,
    text_column,
)
from scorewatch.files.readers.unpack import ScratchFile


def open_parquet(file: ScratchFile, database: Database) -> SourceTable:
    # In a folder of parts, a subfolder such as date=2026-01-31 gives its rows that column.
    source = (
        f"read_parquet([{', '.join(map(path_literal, file.parquet_parts))}], union_by_name = true, "
        f"hive_partitioning = {file.path not in file.parquet_parts}, hive_types_autocast = false)"
    )
    relation = database.sql(f"FROM {source}")
    fields = [f"f{index}" for index in range(len(relation.columns))]
    columns = [
        column
        for name, field, kind in zip(relation.columns, fields, relation.types, strict=True)
        for column in _parquet_columns(name, field, kind)
    ]
    source = f"{source} AS t({', '.join(fields)})"
    return SourceTable(file, database, columns, source)


def _parquet_columns(name: str, sql: str, kind: Any) -> Iterator[SourceColumn]:
    if kind.id in ("float", "double"):
        yield SourceColumn(name.strip(), f"nullif({sql}, 'NaN')", is_number=True)
    elif kind.id == "blob":
        # Impala, older Hive and Python's bytes store text without saying so.
        yield text_column(name, f"coalesce(try(decode({sql})), {sql}::VARCHAR)")
    elif kind.id in ("list", "array", "map", "struct"):
        yield text_column(name, f"to_json({sql})::VARCHAR")
    else:
        yield text_column(name, f"{sql}::VARCHAR")
    if kind.id == "struct" and len(kind.children) <= MAX_NESTED_KEYS:
        for child, child_kind in kind.children:
            yield from _parquet_columns(
                f"{name}.{child}", f"struct_extract({sql}, {literal(child)})", child_kind
            )
