"""Sums by key over more counts than should be in memory at once."""

from collections.abc import Iterable
from itertools import starmap

import numpy as np

from scorewatch.stats.arrays import Array, compact, sum_by_key

# Distinct keys in rising order, and their sums.
SortedSums = tuple[Array, Array]

_STRETCH_BITS = 10
_STRETCH_MASK = 2**_STRETCH_BITS - 1


def summed_chunks(chunks: Iterable[tuple[Array, Array]]) -> SortedSums:
    """What `sum_by_key` gives for one or more chunks of keys and values, end to end."""
    each = starmap(_sum_clustered, chunks)
    keys, sums = next(each)
    for more_keys, more in each:
        places = keys.searchsorted(more_keys)
        is_known = places < len(keys)
        is_known[is_known] = keys[places[is_known]] == more_keys[is_known]
        sums[places[is_known]] += more[is_known]
        is_new = ~is_known
        keys = np.insert(keys, places[is_new], more_keys[is_new])
        sums = np.insert(sums, places[is_new], more[is_new])
        del more_keys, more, places  # Before the next chunk is read.
    return keys[sums != 0], sums[sums != 0]


def _sum_clustered(keys: Array, values: Array) -> SortedSums:
    """Quicker than a sort where the keys lie in a few stretches far apart, as each class's scores do."""
    stretches, positions = compact(keys >> _STRETCH_BITS)
    positions <<= _STRETCH_BITS
    positions |= keys & _STRETCH_MASK
    keys, sums = sum_by_key(positions, values, presorted=True)
    return (stretches[keys >> _STRETCH_BITS] << _STRETCH_BITS) | (keys & _STRETCH_MASK), sums
