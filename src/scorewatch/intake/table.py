"""Events arrive as rows or as columns. Both become one EventTable, whose values are not yet checked."""

from collections.abc import Iterator, Mapping, Sized
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from scorewatch.events import (
    FIELDS,
    MAX_BATCH_EVENTS,
    MAX_SEGMENT_NAMES,
    OTHER,
    BadValue,
    Kind,
    name_text,
    shown,
)
from scorewatch.events.buffers import Categories
from scorewatch.events.columns import AlignedColumns, Column, Constant, as_list, line_up, unknown_field
from scorewatch.events.containers import as_mapping, column_names
from scorewatch.intake.batches import Refusals

# One list or mapping may stand for a whole column up to this many values, which bounds a small body's memory.
MOST_REPEATED_VALUES = 2_000_000

Events = list[Any] | Mapping[str, Any]


@dataclass
class EventTable(AlignedColumns):
    """Each column is a list, a numpy array, Categories or a Constant. `refusals` has the malformed rows."""

    refusals: Refusals = field(default_factory=Refusals)

    def parts(self) -> Iterator["EventTable"]:
        """The table in pieces, for a call too large to be one journal record."""
        repeated = (column.value for column in self.columns.values() if isinstance(column, Constant))
        width = max(len(own) for own in (self.classes or [""], *repeated) if isinstance(own, Sized))
        rows = self.columns.get("features", ())
        width = max(
            width,
            len(self.features),
            sum(len(row) for row in rows if isinstance(row, Sized)) // max(len(rows), 1),
        )
        most_events = max(min(MAX_BATCH_EVENTS, MOST_REPEATED_VALUES // width), 1)
        if self.length <= most_events:
            yield self
            return
        for start in range(0, self.length, most_events):
            stop = start + most_events
            refusals = Refusals({at - start: why for at, why in self.refusals.items() if start <= at < stop})
            yield EventTable(**vars(self.cut(start, stop)), refusals=refusals)


def table_of(kind: Kind, events: Events) -> EventTable:
    """A list is one event an element; a mapping is field name to column. Raises InvalidEvent if malformed."""
    return _from_rows(kind, events) if isinstance(events, list) else _from_columns(kind, events)


def _from_rows(kind: Kind, rows: list[Any]) -> EventTable:
    table = EventTable(len(rows), {})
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
        refusals.add(index, "shape", unknown_field(kind, unknown[0]))
    else:
        return row
    return {}


def _split_segments(table: EventTable, mappings: list[Any]) -> None:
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


def _uneven_segments(table: EventTable, mappings: list[Any]) -> dict[Any, list[Any]]:
    columns: dict[Any, list[Any]] = {}
    for index, given in enumerate(mappings):
        if (mapping := as_mapping(given)) is None:
            if given is not None:
                reason = f'segments is {shown(given)}: give names and values, such as {{"country": "DE"}}'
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


def _from_columns(kind: Kind, given: Mapping[str, Any]) -> EventTable:
    lined_up = line_up(kind, given, "column {name!r} has {values} values and id has {ids}")
    segments = list(lined_up.segments.items())
    if len(segments) > MAX_SEGMENT_NAMES:
        segments[MAX_SEGMENT_NAMES:] = [(OTHER, Constant(OTHER))]
    table = EventTable(
        lined_up.length,
        {name: _array_or_list(column) for name, column in lined_up.columns.items()},
        {name: _array_or_list(column) for name, column in segments},
        lined_up.classes,
        {name: _array_or_list(column) for name, column in lined_up.features.items()},
    )
    if "features" in table.columns:
        table.columns["features"] = as_list(table.columns["features"], table.length)
    if "segments" in table.columns:
        _split_segments(table, as_list(table.columns.pop("segments"), table.length))
    return table


def _array_or_list(column: Column) -> Column:
    if isinstance(column, list | Constant | Categories):
        return column
    # As an array, integers with a gap would become floats, and an id would lose digits.
    has_plain_type = isinstance(getattr(column, "dtype", None), np.dtype)
    if (has_plain_type and not isinstance(column, np.ma.MaskedArray)) or column_names(column) is not None:
        return np.asarray(column)
    return as_list(column, len(column))
