"""The two shapes that events come in, rows and columns, as one: columns of equal length."""

from collections.abc import Iterator, Mapping, Sized
from dataclasses import dataclass, field
from numbers import Real
from typing import Any
from uuid import UUID

import numpy as np

from scorewatch.containers import column_names, is_column, is_unordered, listed
from scorewatch.errors import InvalidEvent
from scorewatch.events import (
    MAX_BATCH_EVENTS,
    MAX_SEGMENT_NAMES,
    OTHER,
    BadValue,
    Kind,
    is_missing,
    name_text,
    shown,
)
from scorewatch.intake.batches import Refusals

FIELDS: dict[Kind, tuple[str, ...]] = {
    "predictions": ("id", "score", "scores", "predicted", "ranking", "version", "segments", "timestamp"),
    "labels": ("id", "label", "timestamp", "untimed"),
}

# One list or mapping may stand for a whole column up to this many values, which bounds a small body's memory.
MOST_REPEATED_VALUES = 2_000_000

# A list, a numpy array, or a Constant.
Column = Any
Events = list[Any] | Mapping[str, Any]


@dataclass(frozen=True)
class Constant:
    """One value that stands for a whole column."""

    value: Any


@dataclass
class Table:
    length: int
    columns: dict[str, Column]
    segments: dict[str, Column] = field(default_factory=dict)
    # The names of the columns of `scores`, where those are rows of numbers.
    classes: list[Any] | None = None
    refusals: Refusals = field(default_factory=Refusals)

    def listed(self, name: str) -> list[Any]:
        return as_list(self.columns[name], self.length)

    def parts(self) -> Iterator["Table"]:
        """The table in pieces, for a call too large to be one journal record."""
        repeated = (column.value for column in self.columns.values() if isinstance(column, Constant))
        width = max(len(own) for own in (self.classes or [1], *repeated) if isinstance(own, Sized))
        most_events = max(min(MAX_BATCH_EVENTS, MOST_REPEATED_VALUES // width), 1)
        if self.length <= most_events:
            yield self
            return
        for start in range(0, self.length, most_events):
            stop = min(start + most_events, self.length)
            columns, segments = (
                {name: _cut(column, start, stop) for name, column in group.items()}
                for group in (self.columns, self.segments)
            )
            refusals = Refusals({at - start: why for at, why in self.refusals.items() if start <= at < stop})
            yield Table(stop - start, columns, segments, self.classes, refusals)


def _cut(column: Column, start: int, stop: int) -> Column:
    return column if isinstance(column, Constant) else column[start:stop]


def as_list(column: Column, length: int) -> list[Any]:
    if isinstance(column, Constant):
        return [column.value] * length
    if isinstance(column, np.ndarray):
        return list(column) if column.dtype.kind == "M" else column.tolist()
    values: list[Any] = column
    return values


def table_of(kind: Kind, events: Events) -> Table:
    """A list is one event an element; a mapping is field name to column. Raises InvalidEvent if malformed."""
    return _from_rows(kind, events) if isinstance(events, list) else _from_columns(kind, events)


def _unknown_field(kind: Kind, name: object) -> str:
    return f"unknown field {shown(name)}: the fields of {kind} are {', '.join(FIELDS[kind])}"


def _from_rows(kind: Kind, rows: list[Any]) -> Table:
    table = Table(len(rows), {})
    known = set(FIELDS[kind])
    if set(map(type, rows)) != {dict} or not known.issuperset(names := set().union(*rows)):
        rows = [_checked_row(kind, row, index, table.refusals) for index, row in enumerate(rows)]
        names = set().union(*rows)
    table.columns = {name: [row.get(name) for row in rows] for name in names | {"id"}}
    _split_segments(table, table.columns.pop("segments", []))
    return table


def _checked_row(kind: Kind, row: Any, index: int, refusals: Refusals) -> Mapping[str, Any]:
    if isinstance(row, BadValue):
        refusals.add(index, "shape", str(row))
    elif not isinstance(row, Mapping):
        refusals.add(index, "shape", f'the event is {shown(row)}: give an object such as {{"id": ...}}')
    elif unknown := [name for name in row if name not in FIELDS[kind]]:
        refusals.add(index, "shape", _unknown_field(kind, unknown[0]))
    else:
        return row
    return {}


def _split_segments(table: Table, mappings: list[Any]) -> None:
    """Turn one mapping an event into one column a segment name."""
    if set(map(type, mappings)) == {dict} and len(names := set().union(*mappings)) <= MAX_SEGMENT_NAMES:
        columns = {name: [mapping.get(name) for mapping in mappings] for name in names}
    else:
        columns = _uneven_segments(table, mappings)
    for name, column in columns.items():
        try:
            table.segments[name_text(name, "segment name")] = column
        except BadValue as error:
            table.refusals.add(np.flatnonzero([value is not None for value in column]), "slice", str(error))


def _uneven_segments(table: Table, mappings: list[Any]) -> dict[Any, list[Any]]:
    columns: dict[Any, list[Any]] = {}
    for index, mapping in enumerate(mappings):
        if not hasattr(mapping, "items"):
            if mapping is not None:
                reason = f'segments is {shown(mapping)}: give names and values, such as {{"country": "DE"}}'
                table.refusals.add(index, "slice", reason)
            continue
        for name, value in mapping.items():
            if name not in columns:
                if len(columns) >= MAX_SEGMENT_NAMES:
                    name = value = OTHER
                if name not in columns:
                    columns[name] = [None] * table.length
            columns[name][index] = value
    return columns


def _column(values: Any, name: str) -> Column:
    if type(values) is list:
        return values
    if not is_column(values):
        return Constant(values)
    if is_unordered(values):
        raise InvalidEvent(f"{name} is a set, which has no order: give a list")
    # As an array, integers with a gap would become floats, and an id would lose digits.
    has_plain_type = isinstance(getattr(values, "dtype", None), np.dtype)
    if (has_plain_type and not isinstance(values, np.ma.MaskedArray)) or column_names(values) is not None:
        return np.asarray(values)
    return listed(values) or []


def _from_columns(kind: Kind, given: Mapping[str, Any]) -> Table:
    given = {name: values for name, values in given.items() if values is not None}
    classes = given.pop("classes", None) if kind == "predictions" else None
    if classes is None:
        classes = column_names(given.get("scores"))
    for name in given:
        if name not in FIELDS[kind]:
            raise InvalidEvent(_unknown_field(kind, name))
    segments = given.pop("segments", {})
    columns = {name: _column(values, name) for name, values in given.items()}
    if isinstance(columns.get("id", Constant(None)), Constant):
        raise InvalidEvent(f"the id column is {shown(given.get('id'))}: give a list, with one id an event")
    table = Table(len(columns["id"]), columns)
    if classes is not None:
        table.classes = as_list(_column(classes, "classes"), 1)
    if "ranking" in columns and _is_one_ranking(columns["ranking"]):
        columns["ranking"] = Constant(columns["ranking"])
    if (names := column_names(segments)) is not None:
        segments = {name: segments[name] for name in names}
    if isinstance(segments, Mapping):
        table.segments = _segment_columns(segments)
    else:
        columns["segments"] = _column(segments, "segments")
    for name, column in (*columns.items(), *table.segments.items()):
        if not isinstance(column, Constant) and len(column) != table.length:
            raise InvalidEvent(
                f"column {shown(name)} has {len(column)} values and id has {table.length}: "
                "give one value an event, or a single value for all"
            )
    if "segments" in columns:
        _split_segments(table, as_list(columns.pop("segments"), table.length))
    return table


def _is_one_ranking(column: Column) -> bool:
    if isinstance(column, Constant) or len(column) == 0:
        return False
    return all(isinstance(item, str | Real | UUID) and not is_missing(item) for item in column)


def _segment_columns(segments: Mapping[Any, Any]) -> dict[str, Column]:
    try:
        named = [(name_text(name, "segment name"), values) for name, values in segments.items()]
    except BadValue as error:
        raise InvalidEvent(str(error)) from None
    if len(named) > MAX_SEGMENT_NAMES:
        named[MAX_SEGMENT_NAMES:] = [(OTHER, OTHER)]
    return {name: _column(values, f"segment {shown(name)}") for name, values in named}
