"""Histograms of a feature's values. They need no set-up, and merge exactly, in any order.

A number's bin is its float64 with the last bits cleared. Bits are cleared until few enough bins are occupied,
as in Prometheus's native histograms, so a feature with few distinct values is counted exactly. Bins with only
a value or two have a wider limit, so that scattered outliers do not blur the bulk. The roundest numbers are
also counted by themselves, as a feature that breaks is mostly stuck at one of those.

A category is its own bin; when there are too many, they are all hashed into a fixed number of bins instead.

Each bin also sums the model's scores, to tell how the score depends on the feature. This is storage format.
"""

import re

import numpy as np
from msgspec import Struct
from xxhash import xxh32_intdigest

from scorewatch.stats.arrays import Array

MOST_NUMBER_BINS = 1024
MOST_CROWDED_BINS, CROWDED_FROM = 192, 4
ROUND_NUMBERS = 32
MOST_CATEGORIES = 256
# Dates have as many again. Format 2 spelled them in other ways, and its hashes must not be taken for theirs.
HASHED_BINS = 128
_DATE = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:[\d.]+)?")


class Bins(Struct, frozen=True, array_like=True, gc=False):
    """The occupied bins, in the order of their `values`."""

    values: Array
    counts: Array
    score_sums: Array

    def __len__(self) -> int:
        return len(self.counts)


NO_BINS = Bins(np.zeros(0), np.zeros(0, np.uint8), np.zeros(0))


class FeatureHistogram(Struct, frozen=True, omit_defaults=True, gc=False):
    """The values of one feature that are not missing. It has both parts only if the feature changed type."""

    numbers: Bins = NO_BINS
    cleared_bits: int = 0
    number_sum: float = 0.0
    # Its values are text, or small integers once they are hashed.
    categories: Bins = NO_BINS
    # Exact counts of a few of `numbers`, once bits are cleared. Empty if any part was stored by format 2.
    round_numbers: Bins = NO_BINS

    @property
    def is_hashed(self) -> bool:
        return len(self.categories) > 0 and self.categories.values.dtype != object

    @property
    def number_count(self) -> int:
        return int(self.numbers.counts.sum())

    @property
    def category_count(self) -> int:
        return int(self.categories.counts.sum())

    @property
    def count(self) -> int:
        return self.number_count + self.category_count


EMPTY = FeatureHistogram()


def cleared(numbers: Array, bits: int) -> Array:
    """Each number's bin, named by its edge nearest to zero. The order is kept."""
    raw = np.ascontiguousarray(numbers, np.float64).view(np.uint64)
    # Adding zero turns -0.0 into 0.0.
    return (raw & np.uint64(2**64 - 2**bits)).view(np.float64) + 0.0


def hashed(categories: Array) -> Array:
    """The bin that each category has once they are hashed."""
    if categories.dtype != object:
        return categories
    digests = np.fromiter(map(xxh32_intdigest, map(str.encode, categories)), np.uint32, len(categories))
    is_date = np.fromiter(map(bool, map(_DATE.fullmatch, categories)), bool, len(categories))
    return np.asarray(digests % HASHED_BINS + HASHED_BINS * is_date, np.uint8)
