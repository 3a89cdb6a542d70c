"""Tell a file's format from its content, and open it as a table. Nested values become JSON text."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scorewatch.files import names
from scorewatch.files.delimited import open_delimited
from scorewatch.files.findings import FileError, Findings
from scorewatch.files.options import Options
from scorewatch.files.table import Column, Database, Table, literal, path_literal, text_column
from scorewatch.files.unpack import Unpacked, unpack

_HEAD_CHARACTERS = 1 << 20
_MAX_DEPTH = 3
# An object with more keys than this is a mapping of classes or items, not a group of columns.
_MAX_NESTED_KEYS = 50
_JSON_START = re.compile(r"\s*(?:(?://|#|```).*\n\s*)*(\{\s*[\"'}]|\[\s*[\[{\]])")


def open_table(source: str, target: Path, database: Database, options: Options, findings: Findings) -> Table:
    file = unpack(source, target, options.encoding, findings)
    parents = _parents(["segments.", *options.named_columns()])
    if file.is_parquet:
        return _open_parquet(file, database, parents)
    with file.path.open(encoding="utf-8", newline="\n") as stream:
        head = stream.read(_HEAD_CHARACTERS)
    if not head.strip():
        raise FileError(f"{file.name} is empty: check the export that made it")
    if start := _JSON_START.match(head):
        return _open_json(file, head, start.start(1), database, parents)
    return open_delimited(file, head, database, options.named_columns(), findings)


def _open_parquet(file: Unpacked, database: Database, parents: list[tuple[str, ...]]) -> Table:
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
                text_column(f"{name}.{key}", f"json_extract_string(to_json({field}), {_pointer((key,))})")
                for (key,) in database.execute(f"{keys} LIMIT {_MAX_NESTED_KEYS}").fetchall()
            ]
    return Table(file.name, file.path, file.digest, database, columns, source)


def _parquet_columns(name: str, sql: str, kind: Any) -> Iterator[Column]:
    if kind.id in ("float", "double"):
        yield Column(name.strip(), f"nullif({sql}, 'NaN')", is_number=True)
    elif kind.id == "blob":
        # Impala, older Hive and Python's bytes store text without saying so.
        yield text_column(name, f"coalesce(try(decode({sql})), {sql}::VARCHAR)")
    elif kind.id in ("list", "array", "map", "struct"):
        yield text_column(name, f"to_json({sql})::VARCHAR")
    else:
        yield text_column(name, f"{sql}::VARCHAR")
    if kind.id == "struct" and len(kind.children) <= _MAX_NESTED_KEYS:
        for child, child_kind in kind.children:
            yield from _parquet_columns(
                f"{name}.{child}", f"struct_extract({sql}, {literal(child)})", child_kind
            )


def _open_json(
    file: Unpacked, head: str, start: int, database: Database, parents: list[tuple[str, ...]]
) -> Table:
    lines = [line for line in head[start:].split("\n", 20)[:20] if line.strip()]
    if head[start] == "[":
        shape = "array"
    elif len(lines) > 1 and any(line.startswith("{") and _is_json(line) for line in lines):
        shape = "newline_delimited"
    else:
        shape = _rewrite_document(file)
    by_line = shape == "newline_delimited"
    source = (
        f"read_json_objects({path_literal(file.path)}, format = '{shape}', ignore_errors = {by_line}, "
        "hive_partitioning = false, maximum_object_size = 4000000)"
    )
    paths = dict.fromkeys(
        path
        for (record,) in database.execute(f"SELECT json(json) FROM {source} LIMIT 200").fetchall()
        for path in _paths(json.loads(record or "null"), ())
    )
    # A key may first appear on the last line, as a label does in a log of events.
    keys = database.execute(f"SELECT DISTINCT unnest(json_keys(json)) FROM {source} ORDER BY 1 LIMIT 20000")
    paths.update(dict.fromkeys((key,) for (key,) in keys.fetchall()))
    # So may a nested one. Each look reads the whole file, so it is made only where a field is wanted.
    for parent in parents:
        if parent in paths:
            inner = f"SELECT DISTINCT unnest(json_keys(json, {_pointer(parent)})) FROM {source} ORDER BY 1"
            keys = database.execute(f"{inner} LIMIT {_MAX_NESTED_KEYS}")
            paths.update(dict.fromkeys((*parent, key) for (key,) in keys.fetchall()))
    if not paths:
        raise FileError(f'{file.name} has no records: give JSON objects such as {{"score": 0.9, "label": 1}}')
    columns = [text_column(".".join(path), f"json_extract_string(json, {_pointer(path)})") for path in paths]
    table = Table(file.name, file.path, file.digest, database, columns, source)
    table.is_broken = "json IS NULL OR NOT starts_with(json, '{')"
    if by_line:
        table.unread_rows = lambda: _blank_lines(file.path)
    return table


def _parents(dotted: list[str]) -> list[tuple[str, ...]]:
    """The objects that hold these fields, outermost first."""
    paths = [name.split(".") for name in dotted]
    return sorted({tuple(path[:depth]) for path in paths for depth in range(1, len(path))})


def _blank_lines(path: Path) -> list[int]:
    with path.open("rb") as stream:
        return [number for number, line in enumerate(stream, 1) if line.isspace()]


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _paths(value: Any, parent: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if (
        isinstance(value, dict)
        and len(parent) < _MAX_DEPTH
        and (not parent or len(value) <= _MAX_NESTED_KEYS)
    ):
        for key, child in value.items():
            yield (*parent, key)
            yield from _paths(child, (*parent, key))


def _pointer(path: tuple[str, ...]) -> str:
    return literal("".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path))


def _rewrite_document(file: Unpacked) -> str:
    """Rewrite one JSON object that holds a table as a record a line, and say which shape the file now has."""
    try:
        document = json.loads(file.path.read_bytes())
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return "unstructured"
        raise FileError(
            f"{file.name}, line {error.lineno}: this is not JSON ({error.msg}): mend it"
        ) from None
    with file.path.open("w", encoding="utf-8", newline="\n") as stream:
        stream.writelines(json.dumps(record) + "\n" for record in _records(document, file.name))
    return "newline_delimited"


def _records(document: dict[str, Any], name: str) -> list[Any]:
    """The rows of {"data": [records]}, of {"columns": {...}}, and of the shapes that pandas writes."""
    header, data = document.get("columns"), document.get("data")
    if isinstance(header, list) and isinstance(data, list) and all(isinstance(row, list) for row in data):
        rows = [dict(zip(map(str, header), row, strict=False)) for row in data]
        return _with_index(document.get("index"), rows)
    if isinstance(header, dict):
        document = {key: value for key, value in header.items() if key != "segments"}
        if isinstance(segments := header.get("segments"), dict):
            document |= {f"segments.{key}": value for key, value in segments.items()}
        if isinstance(header.get("classes"), list) and isinstance(header.get("scores"), list):
            document["scores"] = _by_class(document.pop("classes"), header["scores"], name)
    values = list(document.values())
    lists = [value for value in values if isinstance(value, list)]
    tables = [value for value in lists if value and all(isinstance(row, dict) for row in value)]
    if len(tables) == 1 and (len(lists) == 1 or len(set(map(len, lists))) > 1):
        return tables[0]
    if values and all(isinstance(value, dict) for value in values):
        if all(key.isdigit() for key in document) or _usual_names(values[0]) > _usual_names(document):
            return _with_index(list(document), values)
        index = dict.fromkeys(row for value in values for row in value)
        rows = [{key: value.get(row) for key, value in document.items()} for row in index]
        return _with_index(list(index), rows)
    is_one_ranking = any(
        names.key(key) in names.RANKING[0] and isinstance(value, list) and list not in map(type, value)
        for key, value in document.items()
    )
    if not lists or ((is_one_ranking or len(lists) < len(values)) and not isinstance(header, dict)):
        return [document]
    if len(set(map(len, lists))) > 1:
        raise FileError(f"{name} has columns of different lengths: give each a value or null in every row")
    return [
        {key: value[row] if isinstance(value, list) else value for key, value in document.items()}
        for row in range(len(lists[0]))
    ]


def _usual_names(record: dict[str, Any]) -> int:
    return sum(names.key(key) in names.KNOWN for key in record)


def _with_index(index: Any, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A data frame's index as a column, unless it only numbers the rows."""
    if not isinstance(index, list) or len(index) != len(rows):
        return rows
    if all(str(key) == str(place) for place, key in enumerate(index)):
        return rows
    return [{"index": key} | row for key, row in zip(index, rows, strict=True)]


def _by_class(classes: list[Any], scores: list[Any], name: str) -> list[Any]:
    if any(isinstance(row, list) and len(row) != len(classes) for row in scores):
        raise FileError(f"{name} has {len(classes)} classes: give each row of its scores as many numbers")
    return [
        dict(zip(map(str, classes), row, strict=True)) if isinstance(row, list) else row for row in scores
    ]
