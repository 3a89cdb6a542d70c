"""Rows as a mapping of name to column.

Every row has `key` and `low`, the 64 and 32 bits of a hash, and `time`, by which it expires. A column that is
left out is all zeros, or all empty byte strings, so one that few rows need costs the others nothing.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scorewatch.stats.arrays import Array

Rows = dict[str, Array]
# Of the rows with one key and one identity, the newest replaces the others.
Identity = Callable[[Rows], Array]
NO_ROWS: Rows = {"key": np.zeros(0, np.uint64), "low": np.zeros(0, np.uint32), "time": np.zeros(0, np.int64)}
# What Python adds to each byte string.
_OBJECT_BYTES = 33
_WORTH_TESTING = 1000


def blank(length: int, dtype: Any = np.int64) -> Array:
    return np.full(length, b"", object) if np.dtype(dtype) == object else np.zeros(length, dtype)


def column(rows: Rows, name: str, dtype: Any = np.int64) -> Array:
    return rows[name] if name in rows else blank(len(rows["time"]), dtype)


def select(rows: Rows, chosen: Array | slice) -> Rows:
    """By a mask, positions or a slice."""
    if isinstance(chosen, np.ndarray) and chosen.dtype == bool:
        if chosen.all():
            return rows
        chosen = chosen.nonzero()[0]
    if isinstance(chosen, slice):
        return {name: values[chosen] for name, values in rows.items()}
    if _is_every_position(chosen, len(next(iter(rows.values()), ()))):
        return dict(rows)
    return {name: values.take(chosen) for name, values in rows.items()}


def _is_every_position(chosen: Array, length: int) -> bool:
    """As when labels come in the order of their predictions. It is quick to tell that they do not."""
    if len(chosen) != length or length < _WORTH_TESTING or (chosen[0], chosen[-1]) != (0, length - 1):
        return False
    return bool((chosen[1:] > chosen[:-1]).all())


def unless_blank(**columns: Array) -> Rows:
    return {name: values for name, values in columns.items() if values.any()}


def joined(parts: Sequence[Rows]) -> Rows:
    filled = [part for part in parts if len(part["time"])]
    if len(filled) <= 1:
        return (filled or parts or [NO_ROWS])[0]
    types = {name: values.dtype for part in filled for name, values in part.items()}
    return {
        name: np.concatenate([column(part, name, dtype) for part in filled]) for name, dtype in types.items()
    }


def size_of(rows: Rows) -> int:
    """In bytes of memory."""
    strings = (own for own in rows.values() if own.dtype == object)
    return sum(own.nbytes for own in rows.values()) + sum(
        sum(map(len, own)) + _OBJECT_BYTES * int(np.count_nonzero(own)) for own in strings
    )


def in_key_order(rows: Rows, identity: Identity | None, *, are_runs: bool = False) -> Rows:
    """Without those that a later row replaces. `are_runs` says that they are sorted runs, end to end."""
    order = rows["key"].argsort(kind="stable" if are_runs else None)
    keys = rows["key"][order]
    if identity and (is_repeat := keys[1:] == keys[:-1]).any():
        places = np.flatnonzero(np.append(is_repeat, False) | np.append(False, is_repeat))
        own = order[places]
        parts = identity(rows)[own], rows["low"][own], keys[places]
        ranked = np.lexsort((own, *parts))
        is_replaced = np.all([part[ranked[1:]] == part[ranked[:-1]] for part in parts], axis=0)
        order = np.delete(order, places[ranked[:-1][is_replaced]])
    return select(rows, order)
