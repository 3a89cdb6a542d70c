"""From a table of raw values to a batch, leaving out the events that no model could use."""

from collections.abc import Iterable, Mapping, Sized
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from scorewatch.events import (
    DEFAULT_VERSION,
    BadValue,
    Kind,
    class_name,
    name_text,
    segment_value,
    shown,
    whole_milliseconds,
)
from scorewatch.events.columns import Column, Constant, as_list
from scorewatch.events.containers import is_column, only_member, relevance_by_item
from scorewatch.events.fields import NO_OUTPUT, fields_of
from scorewatch.events.protocol import MAX_AMOUNT, MIN_AMOUNT
from scorewatch.events.values import amount_value
from scorewatch.intake.batches import REVISION, Labels, Predictions, Refusals
from scorewatch.intake.features import features_of_columns, features_of_rows
from scorewatch.intake.fields import FieldReader, numbers_of
from scorewatch.intake.lists import class_scores, named_lists, numbers_by_name, rankings
from scorewatch.intake.names import ABSENT, Names
from scorewatch.intake.table import EventTable
from scorewatch.stats.arrays import Array, object_array

_NOTHING = Constant(None)


class Parsed(NamedTuple):
    batch: Predictions | Labels
    # Where each event of the batch stood in the table.
    positions: Array
    refusals: Refusals


def parse(kind: Kind, table: EventTable, now: float, *, keep_ids: bool = False) -> Parsed:
    """`now` is the time of the events that give none. A table that will skip the join may have no ids."""
    reader = FieldReader(table.length, Refusals(table.refusals))
    if "id" in table.columns:
        id_high, id_low = reader.ids(table.columns["id"])
    else:
        id_high, id_low = np.zeros(table.length, np.uint64), np.zeros(table.length, np.uint32)
    times = reader.times(table.columns.get("timestamp"), whole_milliseconds(now * 1000))
    read = _predictions if kind == "predictions" else _labels
    batch = read(reader, table, id_high, id_low, times)
    batch.revision = REVISION
    if keep_ids and isinstance(batch, Predictions):
        batch.ids = object_array(list(map(bytes.decode, reader.id_bytes)))
    kept = reader.refusals.kept(table.length)
    return Parsed(batch[kept], np.flatnonzero(kept), reader.refusals)


def _predictions(
    reader: FieldReader, table: EventTable, id_high: Array, id_low: Array, times: Array
) -> Predictions:
    columns = table.columns
    segments = {
        name: reader.names(column, partial(segment_value, field=f"segment {shown(name)}"), "slice")
        for name, column in sorted(table.segments.items(), key=lambda segment: segment[0])
    }
    batch = Predictions(id_high, id_low, times, _versions(reader, columns.get("version", _NOTHING)), segments)
    has_output = np.zeros(table.length, bool)
    for field in ("score", "value"):
        if field in columns:
            setattr(batch, field, reader.numbers(columns[field], field))
            has_output |= ~np.isnan(getattr(batch, field))
    if "predicted" in columns:
        column = columns["predicted"]
        if _holds_lists(column):
            column = list(map(only_member, as_list(column, table.length)))
        batch.predicted = reader.names(column, partial(class_name, field="predicted"), "class")
        has_output |= batch.predicted.codes != ABSENT
    for field in filter(columns.__contains__, fields_of("scores")):
        setattr(batch, field, class_scores(reader, columns[field], table.classes, field))
        has_output |= getattr(batch, field).is_given
    if "ranking" in columns:
        batch.ranking = rankings(reader, columns["ranking"])
        has_output |= is_given(batch.ranking)
    if "features" in columns and table.length:
        batch.features = features_of_rows(columns["features"])
    elif table.features and table.length:
        batch.features = features_of_columns(table.features, table.length)
    batch.censored = _marks(reader, table, "censored")
    batch.amount = _amounts(reader, columns["amount"]) if "amount" in columns else None
    reader.refusals.add(np.flatnonzero(~has_output), "shape", NO_OUTPUT)
    return batch


def _amounts(reader: FieldReader, column: Column) -> Array | None:
    amounts = numbers_of(column)
    if amounts is None or ((amounts < 0) | (amounts > MAX_AMOUNT)).any():
        read = reader.each(column, lambda value: amount_value(only_member(value)), "score", None)
        amounts = np.array(read, np.float64)
    return None if np.isnan(amounts).all() else np.where(amounts < MIN_AMOUNT, 0.0, amounts)


def _marks(reader: FieldReader, table: EventTable, field: str) -> Array | None:
    flags = reader.flags(table.columns[field], field) if field in table.columns else None
    return flags if flags is not None and flags.any() else None


def is_given(packed: Array) -> Array:
    return np.array([value is not None for value in packed], bool)


def _versions(reader: FieldReader, column: Column) -> Names:
    names = reader.names(column, partial(name_text, field="version"), "slice")
    if (names.codes == ABSENT).any():
        if DEFAULT_VERSION not in names.values:
            names.values.append(DEFAULT_VERSION)
        names.codes[names.codes == ABSENT] = names.values.index(DEFAULT_VERSION)
    return names


def _labels(reader: FieldReader, table: EventTable, id_high: Array, id_low: Array, times: Array) -> Labels:
    column = table.columns.get("label", _NOTHING)
    names, lists = None, None
    if (numbers := _numbers_in(column, table.length)) is not None:
        has_label = ~np.isnan(numbers)
    else:
        if _holds_lists(column):
            lists = named_lists(reader, column, _list_in)
            column = list(map(_class_in, as_list(column, table.length)))
        names = reader.names(column, partial(class_name, field="label"), "class")
        has_label = (names.codes != ABSENT) | (lists.is_given if lists else False)
    reader.refusals.add(
        np.flatnonzero(~has_label),
        "class",
        "label is missing or null: send the event once its label is known",
    )
    untimed = reader.flags(table.columns.get("untimed"), "untimed")
    return Labels(
        id_high, id_low, times, names, untimed, numbers, lists, audit=_marks(reader, table, "audit")
    )


def _numbers_in(column: Column, length: int) -> Array | None:
    """The column, with NaN in its gaps, if it has only finite numbers that one type holds exactly."""
    if isinstance(column, np.ndarray) and column.dtype != object:
        numbers = column
    else:
        values = as_list(column, length)
        kinds = set(map(type, values))
        if not kinds <= {int, float, type(None)}:
            return None
        try:
            numbers = np.array(values, np.int64 if kinds == {int} else np.float64)
        except OverflowError:
            return None
        if int in kinds and len(kinds) > 1 and (np.abs(numbers) >= 2**53).any():
            return None
    if numbers.ndim != 1 or not len(numbers):
        return None
    if numbers.dtype.kind == "f":
        # Adding 0 turns -0.0 into 0.0.
        return None if np.isinf(numbers).any() else numbers.astype(np.float64) + 0.0
    if numbers.dtype.kind not in "iu" or (largest := max(int(numbers.max()), -int(numbers.min()))) >= 2**63:
        return None
    return numbers.astype(np.min_scalar_type(-largest - 1))


def _class_in(label: Any) -> Any:
    """A list of one, such as [1], is both a name and a list. The model's task chooses."""
    if type(label) is not list and not is_column(label):
        return None if isinstance(label, Mapping) else label
    if not isinstance(label, Sized) or len(label) != 1 or relevance_by_item(label) is not None:
        return None
    try:
        return class_name(label[0] if type(label) is list else only_member(label, 1), "label")
    except BadValue:
        return None


def _list_in(label: Any) -> dict[bytes, float] | None:
    try:
        return numbers_by_name(label)
    except BadValue:
        if _class_in(label) is None:
            raise
        return None


def _holds_lists(column: Column) -> bool:
    if isinstance(column, np.ndarray) and column.dtype != object:
        return column.ndim > 1
    kinds = {type(column.value)} if isinstance(column, Constant) else set(map(type, column))
    return any(issubclass(kind, Iterable) and not issubclass(kind, str | bytes) for kind in kinds)
