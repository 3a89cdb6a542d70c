"""Parquet files and data frames, whose columns have types. Nested values become JSON text."""

import base64
from typing import Any

from scorewatch.files import names
from scorewatch.files.findings import FileError, Findings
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
    return _open_typed(file, database, findings, reader, _duration_units(file, database))


def open_frame(frame: Any, file: Unpacked, database: Database, findings: Findings) -> Table:
    if hasattr(frame, "to_frame"):  # A series, as of labels.
        frame = frame.to_frame()
    if hasattr(frame, "reset_index"):
        # As in its CSV file, a pandas index is a column.
        index = [name or names.ROW_NAMES for name in frame.index.names]
        is_known = len(set(index) - set(frame.columns)) < len(index)
        frame = frame.reset_index(drop=is_known, names=index).rename(columns=str)
        for name, kind in frame.dtypes.items():
            # DuckDB has no type for the bins of pandas.cut, or for periods.
            if str(kind.categories.dtype if kind == "category" else kind).startswith(("interval", "period")):
                frame[name] = frame[name].astype(object).map(str, na_action="ignore")
        # DuckDB would tell the type of a column of objects from a sample, which may be all None.
        database.execute(f"SET pandas_analyze_sample = {len(frame) + 1}")
    elif not hasattr(frame, "__arrow_c_stream__"):
        raise FileError(
            f"{file.name} is a {type(frame).__name__}: give a pandas, polars or Arrow table, or a path"
        )
    database.register(file.path.stem, frame)
    return _open_typed(file, database, findings, file.path.stem, {})


def _open_typed(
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

    paths = ", ".join(map(path_literal, file.parquet_parts))
    query = f"SELECT DISTINCT value FROM parquet_kv_metadata([{paths}])"
    schemas = database.execute(f"{query} WHERE key = 'ARROW:schema'").fetchall()
    streams = (nanoarrow.ArrayStream.from_readable(base64.b64decode(schema)) for (schema,) in schemas)
    try:
        found = {unit for stream in streams for unit in units(stream.schema.fields, "").items()}
    except RuntimeError as error:
        raise FileError(
            f"{file.name} has a column of a type that is not read ({error}): leave it out"
        ) from None
    if len(dict(found)) < len(found):
        raise FileError(f"{file.name} has parts whose durations are in different units: export them in one")
    return dict(found)
