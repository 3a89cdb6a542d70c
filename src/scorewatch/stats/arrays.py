"""Grouping by integer keys, the one operation under all the counting."""

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array = NDArray[Any]
else:
    # msgspec reads annotations at run time, and passes only Any through to its extension hook.
    Array = Any

# Up to this many possible keys an element, a table of them all beats sorting.
_DENSE_RATIO = 6


def _is_dense(span: int, count: int) -> bool:
    return span <= _DENSE_RATIO * count + 2048


def compact(keys: Array) -> tuple[Array, Array]:
    """The sorted distinct keys, and each element's position among them."""
    if len(keys) == 0:
        return keys, np.zeros(0, np.intp)
    lowest = int(keys.min())
    span = int(keys.max()) - lowest + 1
    if not _is_dense(span, len(keys)):
        return np.unique(keys, return_inverse=True)
    offsets = keys - lowest
    present = np.zeros(span, bool)
    present[offsets] = True
    distinct = np.flatnonzero(present)
    position = np.empty(span, np.intp)
    position[distinct] = np.arange(len(distinct))
    return distinct + lowest, position[offsets]


def run_starts(ordered: Array) -> Array:
    """A mask of the elements that differ from the one before."""
    starts = np.empty(len(ordered), bool)
    starts[:1], starts[1:] = True, ordered[1:] != ordered[:-1]
    return starts


def sum_by_key(keys: Array, values: Array | None = None, *, presorted: bool = False) -> tuple[Array, Array]:
    """The sorted distinct keys with a sum other than zero, and those sums. With no values, keys are counted.

    `presorted` says that the keys are a few sorted runs end to end, which a merge sort is quick at.
    """
    if len(keys) == 0:
        return keys.astype(np.int64), np.zeros(0, np.int64) if values is None else values
    span = int(keys.max()) + 1
    if _is_dense(span, len(keys)):
        if values is None:
            sums = np.bincount(keys)
        else:
            sums = np.zeros(span, values.dtype)
            np.add.at(sums, keys, values)
        distinct = np.flatnonzero(sums != 0)
        return distinct, sums[distinct]
    if values is None:
        keys = np.sort(keys)
        starts = np.flatnonzero(run_starts(keys))
        return keys[starts], np.diff(starts, append=len(keys))
    order = np.argsort(keys, kind="stable" if presorted else None)
    keys = keys[order]
    starts = np.flatnonzero(run_starts(keys))
    sums = np.add.reduceat(values[order], starts)
    kept = sums != 0
    return keys[starts[kept]], sums[kept]


def divided(values: Array, divisor: int) -> tuple[Array, Array]:
    """As np.divmod, which is several times slower."""
    quotients = values // divisor
    return quotients, values - quotients * divisor


def unravelled(index: Array, shape: tuple[int, ...]) -> tuple[Array, ...]:
    """As np.unravel_index, which is several times slower."""
    axes = [index]
    for size in shape[:0:-1]:
        axes[:1] = divided(axes[0], size)
    return tuple(axes)


def spread(lengths: Array) -> tuple[Array, Array]:
    """For lists of these lengths laid end to end: each element's list, and its position within it."""
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return owners, np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]


def object_array(values: list[Any]) -> Array:
    """One element a value, where np.array would look inside them."""
    return np.fromiter(values, object, len(values))


def pack_lists(values: Array, lengths: Array) -> Array:
    """A byte string for each of some lists that lie end to end."""
    packed, edges = values.tobytes(), (np.append(0, lengths.cumsum()) * values.itemsize).tolist()
    return object_array([packed[start:end] for start, end in pairwise(edges)])


def unpack_lists(packed: Array, dtype: Any) -> tuple[Array, Array]:
    """The elements of an array of byte strings, end to end, and how many each string held."""
    lengths = np.fromiter(map(len, packed), np.int64, len(packed)) // np.dtype(dtype).itemsize
    return np.frombuffer(b"".join(packed), dtype), lengths


def sums_by(values: Array, groups: Array, count: int) -> Array:
    """Of the last axis, by group."""
    if values.ndim == 1:
        return np.bincount(groups, values, count).astype(np.float64, copy=False)
    places = np.arange(0, len(values) * count, count)[:, None] + groups
    sums = np.bincount(places.ravel(), values.ravel(), len(values) * count)
    return sums.astype(np.float64, copy=False).reshape(len(values), count)


def shares_by(values: Array, groups: Array) -> Array:
    """Of each group's sum."""
    sums = sums_by(values, groups, int(groups.max(initial=0)) + 1)
    shares: Array = values / np.maximum(sums, 1e-12).take(groups, axis=-1)
    return shares
