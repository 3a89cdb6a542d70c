"""JSON Lines, and the shapes of JSON that hold a table."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any

from scorewatch.events.protocol import MAX_FEATURES
from scorewatch.files import names
from scorewatch.files.findings import FileError, Findings
from scorewatch.files.readers.database import Database, let, literal, make_room, path_literal
from scorewatch.files.readers.table import BROKEN, DATA, Column, ColumnType, Table
from scorewatch.files.readers.unpack import Unpacked

_TYPES: dict[type, ColumnType] = {str: "string", int: "number", float: "number"}
_MAX_DEPTH = 3
# An object with more keys than this is a mapping of classes or items, not a group of columns.
MAX_NESTED_KEYS = 50


def open_json(file: Unpacked, head: str, database: Database, findings: Findings) -> Table:
    lines = [line for line in head.split("\n", 20)[:20] if line.strip()]
    if head[0] == "[":
        shape = "array"
    elif len(lines) > 1 and any(line.startswith("{") and _is_json(line) for line in lines):
        shape = "newline_delimited"
    else:
        shape = _rewrite_document(file)
    by_line = shape == "newline_delimited"
    records = (
        f"read_json_objects({path_literal(file.path)}, format = '{shape}', ignore_errors = {by_line}, "
        "hive_partitioning = false, maximum_object_size = 4000000)"
    )
    types: dict[tuple[str, ...], set[ColumnType]] = defaultdict(set)
    firsts = database.execute(f"SELECT json(json) FROM {records} LIMIT 200").fetchall()
    for (record,) in firsts:
        for path, value in _fields(json.loads(record or "null"), ()):
            types[path] |= set() if value is None else {_TYPES.get(type(value), "text")}
    make_room(database, row_bytes=sum(len(record or "") for (record,) in firsts) / 200)
    # A key may first appear on the last line, as a label does in a log of events.
    keys = database.execute(f"SELECT DISTINCT unnest(json_keys(json)) FROM {records} ORDER BY 1 LIMIT 20000")
    paths = list(dict.fromkeys([*types, *keys.fetchall()]))
    if not paths:
        raise FileError(f'{file.name} has no records: give JSON objects such as {{"score": 0.9, "label": 1}}')
    # One call for all fields, as each call parses the record.
    cells = f"json_extract_string(json, [{', '.join(map(_pointer, paths))}])"
    table = Table(
        file,
        database,
        findings,
        f"(SELECT starts_with(json, '{{') AS is_object, {cells} AS cells FROM {records})",
        row_kind=f"CASE WHEN is_object THEN {DATA} ELSE {BROKEN} END",
        unread_rows=lambda: _blank_lines(file.path) if by_line else [],
    )
    for place, path in enumerate(paths, 1):
        table.add(".".join(path), f"cells[{place}]", types[path].pop() if len(types[path]) == 1 else "text")
    return table


def add_nested_fields(table: Table, wanted: list[str]) -> None:
    """Add a column for each dotted name that reaches into JSON, and each field of "NAME.*" and `segments`."""
    parents = [name.removesuffix(".*") for name in ("segments.*", *wanted) if name.endswith(".*")]
    wanted = [name for name in wanted if "*" not in name]
    for parent in (each for each in table.columns if each.name in parents):
        keys = f"DISTINCT unnest(CASE WHEN json_valid({parent.text}) THEN json_keys({parent.text}) END)"
        wanted += sorted(
            f"{parent.name}.{key}" for (key,) in table.fetch(keys, "true", f"LIMIT {MAX_FEATURES + 1}")
        )
    for name in wanted:
        if not table.find(name) and (column := _nested_column(table, name)):
            # A list beside a list of scores may name their classes.
            parent_name = name.rpartition(".")[0]
            if table.sample(column)[0][0] == "[" and (whole := _nested_column(table, parent_name)):
                beside = re.findall(r"""["'](\w+)["']:\s*\[""", table.sample(whole)[0])
                wanted += {f"{parent_name}.{key}" for key in beside} - set(wanted)
            table.columns.append(column)


def _nested_column(table: Table, name: str) -> Column | None:
    """From the longest start of the name that is a column. None if no row has that field."""
    path = ["segments", name[9:]] if name.startswith("segments.") else re.split(r"[.\[\]]+", name.rstrip("]"))
    for depth in range(len(path), 0, -1):
        if parent := table.find(".".join(path[:depth])):
            column = table.derived(name, reduce(_field, path[depth:], parent.text))
            return column if table.sample(column) else None
    return None


def _field(document: str, key: str) -> str:
    """SQL for a field of JSON text or of a printed dict. A list of one object stands for that object."""
    words = "replace(replace(replace(cell, ': None', ': null'), ': True', ': true'), ': False', ': false')"
    as_json = f"""CASE WHEN json_valid(cell) THEN cell ELSE replace({words}, '''', '"') END"""
    inner = f"CASE WHEN json_array_length(doc) = 1 THEN json_extract_string(doc, {_pointer(('0', key))}) END"
    field = (
        f"CASE WHEN json_valid(doc) THEN coalesce(json_extract_string(doc, {_pointer((key,))}), {inner}) END"
    )
    return let("doc", let("cell", document, as_json), field)


def _blank_lines(path: Path) -> list[int]:
    with path.open("rb") as stream:
        return [number for number, line in enumerate(stream, 1) if line.isspace()]


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _fields(value: Any, parent: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, dict) and len(parent) < _MAX_DEPTH and (not parent or len(value) <= MAX_NESTED_KEYS):
        for key, child in value.items():
            yield (*parent, key), child
            yield from _fields(child, (*parent, key))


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
        document = dict(header)
        for group in (name for name in ("segments", "features") if isinstance(header.get(name), dict)):
            document |= {f"{group}.{key}": value for key, value in document.pop(group).items()}
        if isinstance(header.get("classes"), list) and isinstance(header.get("scores"), list):
            document["scores"] = _by_class(document.pop("classes"), header["scores"], name)
    values = list(document.values())
    lists = [value for value in values if isinstance(value, list)]
    tables = [value for value in lists if value and all(isinstance(row, dict) for row in value)]
    if len(tables) == 1 and (len(lists) == 1 or len(set(map(len, lists))) > 1):
        return tables[0]
    if values and all(isinstance(value, dict) for value in values):
        if all(key.isdigit() for key in document) or names.count_known(values[0]) > names.count_known(
            document
        ):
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
