"""Readers of one column each. A column of the usual type goes through in bulk; any other, value by value."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
import numpy as np
from xxhash import xxh3_128_digest

from scorewatch.events import (
    FLOAT_SLACK_MILLISECONDS,
    MAX_ID_LENGTH,
    BadValue,
    epoch_milliseconds,
    finite_number,
    id_text,
    is_missing,
    plain,
    shown,
)
from scorewatch.events.buffers import Categories
from scorewatch.events.columns import Column, Constant, as_list
from scorewatch.events.containers import only_member
from scorewatch.events.times import is_valid_time, to_milliseconds
from scorewatch.intake.batches import Cause, Refusals
from scorewatch.intake.names import ABSENT, Names
from scorewatch.stats.arrays import Array, compact

_Value = TypeVar("_Value")
_DIGEST = np.dtype([("high", "<u8"), ("low", "<u4"), ("unused", "<u4")])
# Whether a longer integer is an id is for `id_text` to say.
_PLAIN_DIGITS = 100


class FieldReader:
    """Reads the columns of one batch, and notes the events that it has to refuse."""

    def __init__(self, length: int, refusals: Refusals) -> None:
        self.length = length
        self.refusals = refusals
        # As UTF-8, once they have been read.
        self.id_bytes: list[bytes] = []

    def each(self, column: Column, read: Callable[[Any], _Value], cause: Cause, gap: _Value) -> list[_Value]:
        """Apply `read` to every value. A refused one leaves `gap`."""
        if isinstance(column, Constant):
            return [self._only(column, read, cause, gap)] * self.length
        results = []
        for index, value in enumerate(as_list(column, self.length)):
            try:
                results.append(read(value))
            except BadValue as error:
                self.refusals.add(index, cause, str(error))
                results.append(gap)
        return results

    def _only(self, column: Constant, read: Callable[[Any], _Value], cause: Cause, gap: _Value) -> _Value:
        try:
            return read(column.value)
        except BadValue as error:
            self.refusals.add(np.arange(self.length), cause, str(error))
            return gap

    def _array(self, column: Column, read: Callable[[Any], _Value], cause: Cause, gap: _Value) -> Array:
        """As `each`, with the type of the gap."""
        if isinstance(column, Constant):
            return np.full(self.length, self._only(column, read, cause, gap), type(gap))
        return np.array(self.each(column, read, cause, gap), type(gap))

    def ids(self, column: Column) -> tuple[Array, Array]:
        """The high 64 bits and the low 32 bits of each id's hash."""
        values = as_list(column, self.length)
        encoded = encoded_ids(values)
        if encoded is None:
            encoded = [text.encode() for text in self.each(values, id_text, "id", "")]
        self.id_bytes = encoded
        digests = np.frombuffer(b"".join(map(xxh3_128_digest, encoded)), _DIGEST)
        # The join marks a free row with a zero, so no real hash may be one.
        return digests["high"] | np.uint64(1 << 63), digests["low"].copy()

    def times(self, column: Column | None, now_milliseconds: int) -> Array:
        def read(value: Any) -> int:
            return now_milliseconds if is_missing(plain(value)) else epoch_milliseconds(value)

        if column is None:
            return np.full(self.length, now_milliseconds)
        if isinstance(column, np.ndarray) and column.dtype.kind == "M" and column.ndim == 1:
            whole = column.astype("datetime64[ms]").astype(np.int64)
            if is_valid_time(whole).all():
                return whole
        elif (numbers := numbers_of(column)) is not None and is_valid_time(numbers).all():
            milliseconds: Array = np.floor(to_milliseconds(numbers) + FLOAT_SLACK_MILLISECONDS)
            if is_valid_time(milliseconds).all():
                return milliseconds.astype(np.int64)
        return self._array(column, read, "timestamp", 0)

    def numbers(self, column: Column, field: str) -> Array:
        """Finite numbers, with NaN where an event gives none."""
        numbers = numbers_of(column)
        if numbers is not None and np.isfinite(numbers).all():
            return numbers

        def read(value: Any) -> float:
            value = only_member(value)
            return np.nan if plain(value) is None else finite_number(value, field)

        return self._array(column, read, "score", np.nan)

    def names(self, column: Column, read: Callable[[Any], str], cause: Cause) -> Names:
        """A column of text, such as classes or versions. `read` is called once for each distinct value."""
        distinct, positions = distinct_values(column, self.length)
        codes: dict[str, int] = {}
        translation = []
        errors = {}
        for position, value in enumerate(distinct):
            try:
                code = ABSENT if is_missing(plain(value)) else codes.setdefault(read(value), len(codes))
            except BadValue as error:
                code, errors[position] = ABSENT, str(error)
            translation.append(code)
        self.refusals.add_by_code(positions, cause, errors)
        narrowest = np.min_scalar_type(-len(codes) - 1)
        return Names(list(codes), np.array(translation, narrowest)[positions])

    def flags(self, column: Column | None, field: str) -> Array:
        def read(value: Any) -> bool:
            if plain(value) not in (None, True, False):
                raise BadValue(f"{field} is {shown(value)}: give true or false")
            return bool(plain(value))

        if column is None:
            return np.zeros(self.length, bool)
        if isinstance(column, np.ndarray) and column.dtype == bool and column.ndim == 1:
            return column.copy()
        return self._array(column, read, "shape", False)


def encoded_ids(values: list[Any]) -> list[bytes] | None:
    """The ids as UTF-8, if all are plain and good."""
    try:
        if values and type(values[0]) is int:
            if set(map(type, values)) != {int}:
                return None
            # Several times quicker than str() of each.
            encoded = msgspec.json.encode(values)[1:-1].split(b",")
            return encoded if max(map(len, encoded)) <= _PLAIN_DIGITS else None
        encoded = list(map(str.encode, values))
    except (TypeError, ValueError):
        return None
    return encoded if all(encoded) and max(map(len, encoded), default=0) <= MAX_ID_LENGTH else None


def numbers_of(column: Column) -> Array | None:
    """A float64 copy of a column that holds nothing but numbers."""
    if isinstance(column, np.ndarray):
        return column.astype(np.float64) if column.ndim == 1 and column.dtype.kind in "fiu" else None
    if isinstance(column, list) and set(map(type, column)) <= {float, int}:
        try:
            return np.fromiter(column, np.float64, len(column))
        except OverflowError:
            return None
    return None


class _Positions(dict[Any, int]):
    def __missing__(self, value: Any) -> int:
        position = self[value] = len(self)
        return position


def distinct_values(column: Column, length: int) -> tuple[list[Any], Array]:
    """The distinct values of a column, and each event's position among them."""
    if isinstance(column, Constant):
        return [column.value], np.zeros(length, np.intp)
    if isinstance(column, Categories):
        return column.values, np.frombuffer(column.codes, np.uint8).astype(np.intp)
    if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "bif":
        if column.dtype.kind == "i":
            distinct, positions = compact(column.astype(np.int64))
        else:
            distinct, positions = np.unique(column, return_inverse=True)
        return distinct.tolist(), positions
    values = as_list(column, length)
    seen = _Positions()
    try:
        positions = np.fromiter(map(seen.__getitem__, values), np.intp, length)
        # True and 1 are one key to a dict, but two names.
        if (0 in seen or 1 in seen) and len(set(map(type, values))) > 1:
            seen = _Positions()
            positions = np.fromiter((seen[type(value), value] for value in values), np.intp, length)
            return [value for _, value in seen], positions
    except TypeError:
        return values, np.arange(length)
    return list(seen), positions
