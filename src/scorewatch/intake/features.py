"""Reads the features of a batch. A bad feature never refuses its prediction."""

import struct
from collections import Counter
from collections.abc import Collection
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
from msgspec.structs import replace

from scorewatch.events import OTHER, name_text
from scorewatch.events.columns import Column, Constant, as_list
from scorewatch.events.features import UNREADABLE, feature_mapping, feature_name, feature_value
from scorewatch.events.protocol import MAX_FEATURES
from scorewatch.intake.batches import ABSENT, FeatureColumn, Names, Predictions
from scorewatch.intake.fields import distinct_values
from scorewatch.stats.arrays import Array

# Sparse rows become dense columns, of at most this many cells in all.
_MOST_CELLS = 16_000_000


def split_features(rows: list[Any]) -> dict[Any, Column]:
    """Turn one mapping a prediction into one column a feature."""
    if set(map(type, rows)) != {dict}:
        rows = list(map(feature_mapping, rows))
    elif len(rows[0]) > 1 and len(set(map(len, rows))) == 1:
        try:
            cells = list(chain.from_iterable(map(itemgetter(*rows[0]), rows)))
            return {name: cells[place :: len(rows[0])] for place, name in enumerate(rows[0])}
        except KeyError:
            pass
    uses = Counter(chain.from_iterable(rows))
    names = [name for name, _ in uses.most_common(min(MAX_FEATURES, _MOST_CELLS // max(len(rows), 1)))]
    columns = {name: [row.get(name) for row in rows] for name in names}
    if len(names) < len(uses):
        kept = set(names) - {OTHER}
        columns[OTHER] = [None if kept.issuperset(row) else UNREADABLE for row in rows]
    return dict(columns)


def read_features(columns: dict[Any, Column], length: int) -> dict[str, FeatureColumn] | None:
    """None if no feature has a value."""
    features: dict[str, FeatureColumn] = {}
    for given, column in columns.items():
        name = feature_name(given)
        if name in features or len(features) >= min(MAX_FEATURES, _MOST_CELLS // length):
            name = OTHER
        if name not in features and (found := _read(column, length)):
            features[name] = found
    return features or None


def _read(column: Column, length: int) -> FeatureColumn | None:
    if (numbers := _plain_numbers(column)) is not None:
        if not (is_finite := np.isfinite(numbers)).all():
            return FeatureColumn(np.where(is_finite, numbers, np.nan)) if is_finite.any() else None
        return FeatureColumn(numbers)
    distinct, positions = distinct_values(column, length)
    values = list(map(feature_value, distinct))
    found = FeatureColumn()
    if any(type(value) is float for value in values):
        found.numbers = np.array([value if type(value) is float else np.nan for value in values])[positions]
    known: dict[str, int] = {}
    codes = [known.setdefault(value, len(known)) if type(value) is str else ABSENT for value in values]
    if known:
        found.texts = Names(list(known), np.array(codes, np.min_scalar_type(-len(known) - 1))[positions])
    return found if known or found.numbers is not None else None


def _plain_numbers(column: Column) -> Array | None:
    """A float64 copy of a column that holds nothing but numbers and gaps."""
    if isinstance(column, Constant):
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


def with_categories(batch: Predictions, names: Collection[str]) -> Predictions:
    """With the numbers of these features as text."""
    if not (names and batch.features):
        return batch
    features = {name: _as_text(own) if name in names else own for name, own in batch.features.items()}
    return replace(batch, features=features)


def _as_text(column: FeatureColumn) -> FeatureColumn:
    if column.numbers is None:
        return column
    is_number = ~np.isnan(column.numbers)
    numbers, positions = np.unique(column.numbers[is_number], return_inverse=True)
    texts = column.texts or Names([], np.full(len(is_number), ABSENT))
    known = {text: code for code, text in enumerate(texts.values)}
    spelled = (name_text(own, "feature") for own in numbers.tolist())
    translation = np.array([known.setdefault(text, len(known)) for text in spelled], np.int64)
    codes = texts.codes.astype(np.int64)
    codes[is_number] = translation[positions]
    return FeatureColumn(None, Names(list(known), codes))
