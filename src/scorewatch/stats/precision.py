"""How finely the numbers of a feature are counted and compared."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from scorewatch.stats.arrays import Array, run_starts
from scorewatch.stats.histograms import (
    CROWDED_FROM,
    MOST_CROWDED_BINS,
    MOST_NUMBER_BINS,
    FeatureHistogram,
    cleared,
)

# The last bits of a float64, which these types lack.
FLOAT32_BITS, FLOAT16_BITS = 29, 42
_POWERS_OF_TWO = np.uint64(1) << np.arange(64, dtype=np.uint64)
_DECADES = np.append(-(10.0 ** np.arange(30, -31, -1)), 10.0 ** np.arange(-30, 31))
# Between each two of those, what makes a number positive and gives it six digits before the point.
_SHIFTS = np.concatenate([[0], -(10.0 ** np.arange(-24, 36)), [0], 10.0 ** np.arange(35, -25, -1), [0]])
# By `_zeros`. The last is for a number that is in no decade.
_CHANCES = np.append(10.0 ** -np.arange(7), 1e9)


class Grid(NamedTuple):
    """The bins that several histograms share. `is_rounded` says that they are those of a narrower float."""

    bits: int
    is_rounded: bool = False

    @property
    def is_exact(self) -> bool:
        return self.is_rounded or not self.bits

    def edges(self, numbers: Array) -> Array:
        if not self.is_rounded:
            return cleared(numbers, self.bits)
        raw = np.ascontiguousarray(numbers, np.float64).view(np.uint64)
        # To the nearest, and ties to even, as a cast rounds.
        nudge = np.uint64(2 ** (self.bits - 1) - 1) + ((raw >> np.uint64(self.bits)) & np.uint64(1))
        return cleared((raw + nudge).view(np.float64), self.bits)


def shared_grid(histograms: Sequence[FeatureHistogram]) -> Grid:
    """That of the coarsest, or of the narrowest type: 0.1 is one number as a float64 and as a float32.

    The type is told from the values, as `tolist` or JSON hides it long before a number is logged.
    """
    given = [own for own in histograms if own.numbers]
    bits = max((own.cleared_bits for own in given), default=0)
    if bits < FLOAT16_BITS and any(map(_has_float16, given)):
        return Grid(FLOAT16_BITS, True)
    # Large whole numbers, such as codes, keep all their digits unless one side has lost them.
    if bits < FLOAT32_BITS and (
        all(float(np.abs(own.numbers.values).max()) < 2**24 for own in given)
        or any(_fit(own.numbers.values, FLOAT32_BITS).all() for own in given)
    ):
        return Grid(FLOAT32_BITS, True)
    return Grid(bits)


def _fit(numbers: Array, bits: int) -> Array:
    fit: Array = cleared(numbers, bits) == numbers
    return fit


def _has_float16(histogram: FeatureHistogram) -> bool:
    """Whether many values are fractions that just fill one. Halves and quarters fit any float."""
    values = histogram.numbers.values
    fill = _fit(values, FLOAT16_BITS) & ~_fit(values, FLOAT16_BITS + 3) & (values % 0.125 != 0)
    return not histogram.cleared_bits and histogram.numbers.counts[fill].sum() > 0.05 * histogram.number_count


def bits_to_clear(ordered: Array, most: int) -> int:
    """For at most `most` bins. Neighbours share one once the highest bit in which they differ is cleared."""
    raw = ordered.view(np.uint64)
    gaps = raw[1:] ^ raw[:-1]
    gaps = gaps if gaps.all() else gaps[gaps != 0]
    return int(np.partition(gaps, -most)[-most]).bit_length() if len(gaps) >= most else 0


def bits_to_store(ordered: Array, counts: Array, least: int) -> int:
    """The fewest, from `least`, at which and above which the bins are within both limits.

    More values can only raise it, and it depends only on bins that are still known, so merging is exact.
    """
    bits = max(least, bits_to_clear(ordered, MOST_NUMBER_BINS))
    edges = cleared(ordered, bits)
    starts = np.flatnonzero(run_starts(edges))
    raw, before = edges[starts].view(np.uint64), np.append(0, np.add.reduceat(counts, starts).cumsum())
    # A value opens a crowded bin from when enough after it have joined it, until it joins the one before.
    lasts = before.searchsorted(before[:-1] + CROWDED_FROM) - 1
    lasts = lasts[lasts < len(raw)]
    opens = _POWERS_OF_TWO.searchsorted(raw[: len(lasts)] ^ raw[lasts], side="right")
    closes = np.append(64, _POWERS_OF_TWO.searchsorted(raw[1:] ^ raw[:-1], side="right"))[: len(lasts)]
    changes = np.bincount(opens, minlength=65) - np.bincount(np.maximum(opens, closes), minlength=65)
    too_fine = np.flatnonzero(changes.cumsum() > MOST_CROWDED_BINS)
    return max(bits, int(too_fine.max(initial=-1)) + 1)


def roundness(ordered: Array) -> Array:
    """About the chance that a measured value is as round as each of these. This is storage format.

    >>> roundness(np.array([-999, 0, np.pi, 37.25, 60_000])).argsort().tolist()
    [1, 0, 4, 3, 2]
    """
    digits = ordered * _SHIFTS.repeat(np.diff(ordered.searchsorted(_DECADES), prepend=0, append=len(ordered)))
    whole = np.rint(digits)
    digits -= whole
    chances: Array = np.maximum(np.abs(digits, out=digits), 1e-9, out=digits)
    chances *= _CHANCES.take(_zeros().take(whole.astype(np.intp)))
    chances[ordered.searchsorted(0) : ordered.searchsorted(0, "right")] = 0
    return chances


@cache
def _zeros() -> Array:
    """How many each number of six digits ends in. A row of nines is rounder than any, as a stand-in."""
    zeros = np.zeros(10**6 + 1, np.uint8)
    for count in range(1, 6):
        zeros[:: 10**count] = count
    zeros[[10**5, 10**6, *(10**6 - 10**count for count in range(5))]] = 6
    zeros[0] = 7
    return zeros
