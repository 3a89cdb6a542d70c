"""A blocked Bloom filter: four bits of one 64-bit word for each key. At 9 bits a key, 2.5% of others pass.

The word follows from the key's high bits, so sorted keys read and write it in order. This is storage format.
"""

import numpy as np

from scorewatch.stats.arrays import Array, run_starts

# A run in memory has few keys, and is asked most often.
BITS_IN_A_FILE, BITS_IN_MEMORY = 9, 20
# Each of 2**14 patterns has four bits, picked by a multiplicative hash of its number.
_MIXED = np.arange(1, 2**14 + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
_MIXED = (_MIXED ^ _MIXED >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)
_PATTERNS = np.bitwise_or.reduce(
    [np.uint64(1) << (_MIXED >> np.uint64(shift) & np.uint64(63)) for shift in (40, 46, 52, 58)]
)


def hashes_of(keys: Array) -> tuple[Array, Array]:
    """Each key's place, as a fraction of 2**31, and its bits. They serve every filter."""
    signed = keys.view(np.int64)
    # The highest bit of a key is always set.
    return (signed >> 32) & (2**31 - 1), _PATTERNS.take(signed & (len(_PATTERNS) - 1))


def empty(keys: int, bits: int) -> Array:
    return np.zeros(keys * bits // 64 + 1, np.uint64)


def add(words: Array, sorted_keys: Array) -> None:
    places, bits = hashes_of(sorted_keys)
    places = places * len(words) >> 31
    starts = np.flatnonzero(run_starts(places))
    words[places[starts]] |= np.bitwise_or.reduceat(bits, starts)


def passing(words: Array, places: Array, bits: Array) -> Array:
    """A mask of the keys that it may have."""
    found = words.take(places * len(words) >> 31, mode="clip")
    found &= bits
    return np.asarray(found == bits)
