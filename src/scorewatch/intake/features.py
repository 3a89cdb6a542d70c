"""Reads the features of a batch. A bad feature never refuses its prediction."""

import struct
from collections.abc import Collection, Mapping
from itertools import chain, compress
from operator import itemgetter
from typing import Any

import numpy as np
from msgspec.structs import replace

from scorewatch.errors import TooLarge
from scorewatch.events import OTHER, name_text
from scorewatch.events.buffers import Categories
from scorewatch.events.columns import Column, Constant, as_list
from scorewatch.events.features import feature_mapping, feature_name, feature_value
from scorewatch.intake.batches import Predictions
from scorewatch.intake.feature_values import FeatureColumn, Features, joined_cells
from scorewatch.intake.fields import distinct_values
from scorewatch.intake.names import ABSENT, Names
from scorewatch.stats.arrays import Array

# Only values that each stand for a whole column can come to this many in one request.
MOST_FEATURE_VALUES = 16_000_000
# Shorter columns are quicker to read as one list.
_LONG_COLUMN = 32


def features_of_rows(rows: list[Any]) -> Features | None:
    """From one mapping a prediction. None if no feature is named."""
    if set(map(type, rows)) != {dict}:
        rows = list(map(feature_mapping, rows))
    elif len(rows[0]) > 1 and len(set(map(len, rows))) == 1:
        try:
            cells = list(chain.from_iterable(map(itemgetter(*rows[0]), rows)))
        except KeyError:
            pass
        else:
            columns = {name: cells[place :: len(rows[0])] for place, name in enumerate(rows[0])}
            return features_of_columns(columns, len(rows))
    values = list(chain.from_iterable(row.values() for row in rows))
    given, owners = distinct_values(list(chain.from_iterable(rows)), len(values))
    events = np.repeat(np.arange(len(rows), dtype=np.int32), list(map(len, rows)))
    if not values:
        return None
    found = _read(values, len(values))
    # The commonest come first, and so get the last places under the limit.
    sizes = np.bincount(owners)
    by_size = np.argsort(-sizes, kind="stable")
    order = by_size.argsort().astype(np.min_scalar_type(len(given)))[owners].argsort(kind="stable")
    names = _names([given[place] for place in by_size.tolist()])
    return Features(len(rows), names, found[order], sizes[by_size], events[order])


def features_of_columns(columns: Mapping[Any, Column], length: int) -> Features:
    if (values := len(columns) * length) > MOST_FEATURE_VALUES:
        raise TooLarge(
            f"the features come to {values:,} values, and a request may have {MOST_FEATURE_VALUES:,}: "
            "send smaller batches"
        )
    names = _names(list(columns))
    if length < _LONG_COLUMN:
        cells = _read(list(chain.from_iterable(as_list(own, length) for own in columns.values())), values)
    else:
        cells = joined_cells([_read(own, length) for own in columns.values()], [length] * len(names))
    return Features(length, names, cells)


def _names(given: list[Any]) -> list[str]:
    """A second spelling of a name, such as 1 beside "1", is as unusable as a name that is no text."""
    names, seen = list(map(feature_name, given)), set()
    for place, name in enumerate(names):
        if name in seen:
            names[place] = OTHER
        seen.add(name)
    return names


def _read(column: Column, length: int) -> FeatureColumn:
    if (numbers := _plain_numbers(column)) is not None:
        if not (is_finite := np.isfinite(numbers)).all():
            numbers = np.where(is_finite, numbers, np.nan)
        return FeatureColumn(numbers)
    floats = None
    if type(column) is list and float in (kinds := list(map(type, column))):
        # Floats are nearly all distinct, so they do not go the slow way, value by value.
        is_float = np.array([kind is float for kind in kinds])
        floats = np.fromiter(compress(column, is_float.tolist()), np.float64)
        column = [None if kind is float else value for value, kind in zip(column, kinds, strict=True)]
    distinct, positions = distinct_values(column, length)
    values = list(map(feature_value, distinct))
    found = FeatureColumn()
    if floats is not None or any(type(value) is float for value in values):
        found.numbers = np.array([value if type(value) is float else np.nan for value in values])[positions]
        if floats is not None:
            found.numbers[is_float] = np.where(np.isfinite(floats), floats, np.nan)
    known: dict[str, int] = {}
    codes = [known.setdefault(value, len(known)) if type(value) is str else ABSENT for value in values]
    if known:
        found.texts = Names(list(known), np.array(codes, np.min_scalar_type(-len(known) - 1))[positions])
    return found if known or found.numbers is not None else FeatureColumn(np.full(length, np.nan))


def _plain_numbers(column: Column) -> Array | None:
    """A float64 copy of a column that holds nothing but numbers and gaps."""
    if isinstance(column, Constant | Categories):
        return None
    if isinstance(column, np.ndarray) and column.dtype != object:
        return column.astype(np.float64) if column.ndim == 1 and column.dtype.kind in "fiu" else None
    values = as_list(column, len(column))
    try:
        if values and type(values[0]) in (float, int):
            # Several times quicker than checking each type, but it takes booleans for 0 and 1.
            numbers = np.frombuffer(struct.pack(f"{len(values)}d", *values))
            if not ((numbers == 0) | (numbers == 1)).any() or set(map(type, values)) <= {float, int}:
                return numbers
    except Exception:
        pass
    try:
        return np.array(values, np.float64) if set(map(type, values)) <= {float, int, type(None)} else None
    except OverflowError:
        return None


def _as_written(number: float) -> float:
    """The 0.1 that a float32 stands for, and not 0.10000000149."""
    is_narrow = not number.is_integer() and float(np.float32(number)) == number
    return float(str(np.float32(number))) if is_narrow else number


def with_categories(batch: Predictions, names: Collection[str]) -> Predictions:
    """With the numbers of these features as text."""
    if not (names and (features := batch.features)) or (given := features.cells.numbers) is None:
        return batch
    chosen = features.by_name(np.array([name in names for name in features.names])) & ~np.isnan(given)
    numbers, positions = np.unique(given[chosen], return_inverse=True)
    texts = features.cells.texts or Names([], np.full(len(given), ABSENT))
    known = {text: code for code, text in enumerate(texts.values)}
    spelled = (name_text(_as_written(own), "feature") for own in numbers.tolist())
    translation = np.array([known.setdefault(text, len(known)) for text in spelled], np.int32)
    codes = texts.codes.astype(np.int32)
    codes[chosen] = translation[positions]
    cells = FeatureColumn(np.where(chosen, np.nan, given), Names(list(known), codes))
    return replace(batch, features=replace(features, cells=cells))
