"""Parquet files."""

from collections.abc import Iterator
from typing import Any

from scorewatch.files.readers.json_files import MAX_NESTED_KEYS, json_column
from scorewatch.files.readers.table import (
    Database,
    SourceColumn,
    SourceTable,
    literal,
    path_literal,
    text_column,
)
from scorewatch.files.readers.unpack import ScratchFile


def open_parquet(file: ScratchFile, database: Database, parents: list[tuple[str, ...]]) -> SourceTable:
    source = f"read_parquet({path_literal(file.path)}, hive_partitioning = false)"
    relation = database.sql(f"FROM {source}")
    fields = [f"f{index}" for index in range(len(relation.columns))]
    columns = [
        column
        for name, field, kind in zip(relation.columns, fields, relation.types, strict=True)
        for column in _parquet_columns(name, field, kind)
    ]
    source = f"{source} AS t({', '.join(fields)})"
    for name, field, kind in zip(relation.columns, fields, relation.types, strict=True):
        # A map's keys are data, so only reading them tells which fields it has.
        if kind.id == "map" and (name,) in parents:
            keys = f"SELECT DISTINCT unnest(map_keys({field}))::VARCHAR FROM {source} ORDER BY 1"
            columns += [
                json_column(f"{name}.{key}", f"to_json({field})", (key,))
                for (key,) in database.execute(f"{keys} LIMIT {MAX_NESTED_KEYS}").fetchall()
            ]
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
