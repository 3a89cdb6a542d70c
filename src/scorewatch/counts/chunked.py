"""Sums by key over more counts than should be in memory at once."""

from collections.abc import Iterable

import numpy as np

from scorewatch.stats.arrays import Array, compact, run_starts, sum_by_key

# Distinct keys in rising order, and their sums.
SortedSums = tuple[Array, Array]

_PAGE, _MOST_PAGES = 512, 8192


def summed_chunks(chunks: Iterable[tuple[Array, Array]], dtype: type) -> SortedSums:
    """What `sum_by_key` gives for chunks of keys and values, end to end. It overwrites the keys.

    Keys tend to lie in a few stretches far apart, as each class's scores do. So each page of them that occurs
    gets a slot in a dense array, which is far quicker than a sort. Only what does not fit is sorted.
    """
    pages = slots = np.zeros(0, np.int64)
    dense: Array = np.zeros(_PAGE * _MOST_PAGES, dtype)
    rest: SortedSums = pages, np.zeros(0, dtype)
    for keys, values in chunks:
        starts = np.flatnonzero(run_starts(keys // _PAGE))
        own, positions = compact(keys[starts] // _PAGE)
        new = np.setdiff1d(own, pages, assume_unique=True)
        if len(pages) + len(new) > _MOST_PAGES:
            rest = added(rest, sum_by_key(keys, values))
            continue
        places = pages.searchsorted(new)
        slots, pages = (
            np.insert(slots, places, len(pages) + np.arange(len(new))),
            np.insert(pages, places, new),
        )
        keys += ((slots[pages.searchsorted(own)] - own) * _PAGE)[positions].repeat(
            np.diff(starts, append=len(keys))
        )
        np.add.at(dense, keys, values)
    ordered = dense.reshape(-1, _PAGE)[slots]
    del dense
    rows, offsets = np.nonzero(ordered)
    return added((pages[rows] * _PAGE + offsets, ordered[rows, offsets]), rest)


def added(sums: SortedSums, more: SortedSums) -> SortedSums:
    """It is quickest if `more` is the shorter."""
    (keys, values), (more_keys, amounts) = sums, more
    if len(more_keys) == 0:
        return sums
    places = keys.searchsorted(more_keys)
    is_known = places < len(keys)
    is_known[is_known] = keys[places[is_known]] == more_keys[is_known]
    values = values.copy()
    values[places[is_known]] += amounts[is_known]
    if not is_known.all():
        keys = np.insert(keys, places[~is_known], more_keys[~is_known])
        values = np.insert(values, places[~is_known], amounts[~is_known])
    return (keys, values) if values.all() else (keys[values != 0], values[values != 0])
