"""Histograms of a feature's values. They need no set-up, and merge exactly, in any order.

A number's bin is its float64 with the last bits cleared. Bits are cleared until few enough bins are occupied,
as in Prometheus's native histograms, so a feature with few distinct values is counted exactly. A category is
its own bin; when there are too many, they are all hashed into a fixed number of bins instead.

Each bin also sums the model's scores, to tell how the score depends on the feature. This is storage format.
"""

import sys
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct
from xxhash import xxh32_intdigest

from scorewatch.stats.arrays import Array, compact, object_array, run_starts

MOST_NUMBER_BINS = 192
MOST_CATEGORIES = 256
_HASHED_BINS = 128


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

    @property
    def nbytes(self) -> int:
        parts = (self.numbers, self.categories)
        return sum(own.values.nbytes + own.counts.nbytes + own.score_sums.nbytes for own in parts)


EMPTY = FeatureHistogram()


def of_values(
    numbers: Array | None, names: Sequence[str], codes: Array | None, scores: Array, bounds: Array
) -> list[FeatureHistogram]:
    """A histogram of each stretch of rows between two `bounds`, which run from 0 to the number of rows.

    NaN is no number. A code is a position among the distinct `names`, or negative for no category. Loaded
    history falls into hundreds of buckets at once, which is why all the stretches are counted together.
    """

    def only(values: Array, given: Array) -> tuple[Array, Array, Array]:
        if given.all():
            return values, scores, bounds
        return values[given], scores[given], np.append(0, given.cumsum())[bounds]

    kinds = []
    if numbers is not None and (given := ~np.isnan(numbers)).any():
        kinds.append(_of_numbers(*only(numbers, given)))
    if codes is not None and (given := codes >= 0).any():
        kinds.append(_of_categories(names, *only(codes, given)))
    return list(map(merged, zip(*kinds, strict=True))) if kinds else [EMPTY] * (len(bounds) - 1)


def _of_numbers(numbers: Array, scores: Array, bounds: Array) -> list[FeatureHistogram]:
    order, sizes = numbers.argsort(), np.diff(bounds)
    if len(sizes) > 1:
        stretches = np.repeat(np.arange(len(sizes), dtype=np.min_scalar_type(len(sizes))), sizes)
        order = order[stretches[order].argsort(kind="stable")]
    ordered, bits = numbers[order], np.zeros(len(sizes), np.uint64)
    for place in np.flatnonzero(sizes > MOST_NUMBER_BINS).tolist():
        bits[place] = _bits_to_clear(ordered[bounds[place] : bounds[place + 1]], MOST_NUMBER_BINS)
    masks = np.uint64(2**64 - 1) << bits
    edges = (ordered.view(np.uint64) & np.repeat(masks, sizes)).view(np.float64)
    is_first, filled = run_starts(edges), bounds[:-1][sizes > 0]
    is_first[filled] = True
    starts = np.flatnonzero(is_first)
    totals = np.zeros(len(sizes))
    with np.errstate(over="ignore", invalid="ignore"):
        totals[sizes > 0] = np.add.reduceat(ordered, filled)
    values, counts = _narrow_floats(edges[starts] + 0.0), _narrow(np.diff(starts, append=len(edges)))
    parts = _split(Bins(values, counts, np.add.reduceat(scores[order], starts)), starts.searchsorted(bounds))
    return list(map(FeatureHistogram, parts, bits.tolist(), totals.tolist()))


def _of_categories(
    names: Sequence[str], codes: Array, scores: Array, bounds: Array
) -> list[FeatureHistogram]:
    order = sorted(range(len(names)), key=names.__getitem__)
    stretches = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    keys, places = compact(stretches * len(names) + np.argsort(order)[codes])
    # Interned, as hundreds of buckets hold the same names.
    values = object_array([sys.intern(names[code]) for code in order])[keys % len(names)]
    bins = Bins(values, _narrow(np.bincount(places)), np.bincount(places, scores))
    return [
        FeatureHistogram(categories=own if len(own) <= MOST_CATEGORIES else _merged_categories([own], 0))
        for own in _split(bins, keys.searchsorted(np.arange(len(bounds)) * len(names)))
    ]


def _split(bins: Bins, bounds: Array) -> list[Bins]:
    """Copies, so that one bucket does not keep the arrays of all."""
    values, counts, sums = bins.values, bins.counts, bins.score_sums
    return [
        Bins(values[low:high].copy(), counts[low:high].copy(), sums[low:high].copy())
        if high > low
        else NO_BINS
        for low, high in pairwise(bounds.tolist())
    ]


def merged(parts: Sequence[FeatureHistogram], room: int = 1) -> FeatureHistogram:
    """Of all their values. `room` multiplies the limits on bins, for a sum that is not stored."""
    if len(parts) <= 1:
        return parts[0] if parts else EMPTY
    numbers, bits = NO_BINS, max(part.cleared_bits for part in parts)
    if numeric := [part.numbers for part in parts if len(part.numbers)]:
        values = np.concatenate([own.values for own in numeric], dtype=np.float64)
        order = values.argsort()
        counts = np.concatenate([own.counts for own in numeric], dtype=np.int64)[order]
        sums = np.concatenate([own.score_sums for own in numeric])[order]
        bits = max(bits, _bits_to_clear(values := values[order], MOST_NUMBER_BINS * room))
        starts = np.flatnonzero(run_starts(edges := cleared(values, bits)))
        numbers = Bins(
            _narrow_floats(edges[starts]),
            _narrow(np.add.reduceat(counts, starts)),
            np.add.reduceat(sums, starts),
        )
    named = [part.categories for part in parts if len(part.categories)]
    categories = _merged_categories(named, MOST_CATEGORIES * room) if named else NO_BINS
    return FeatureHistogram(numbers, bits, sum(part.number_sum for part in parts), categories)


def cleared(numbers: Array, bits: int) -> Array:
    """Each number's bin, named by its edge nearest to zero. The order is kept."""
    raw = np.ascontiguousarray(numbers, np.float64).view(np.uint64)
    # Adding zero turns -0.0 into 0.0.
    edges: Array = (raw & np.uint64(2**64 - 2**bits)).view(np.float64) + 0.0
    return edges


def hashed(categories: Array) -> Array:
    """The bin that each category has once they are hashed."""
    if categories.dtype != object:
        return categories
    digests = np.fromiter(map(xxh32_intdigest, map(str.encode, categories)), np.uint32, len(categories))
    return (digests % _HASHED_BINS).astype(np.uint8)


def _bits_to_clear(ordered: Array, most: int) -> int:
    """Two neighbours share a bin once the highest bit in which they differ is cleared."""
    raw = ordered.view(np.uint64)
    gaps = raw[1:] ^ raw[:-1]
    gaps = gaps[gaps != 0]
    return int(np.partition(gaps, -most)[-most]).bit_length() if len(gaps) >= most else 0


def _narrow_floats(values: Array) -> Array:
    with np.errstate(over="ignore"):
        short = values.astype(np.float32)
    return short if (short == values).all() else values


def _merged_categories(parts: Sequence[Bins], most: int) -> Bins:
    are_named = all(part.values.dtype == object for part in parts)
    if are_named and len(names := set().union(*(part.values.tolist() for part in parts))) <= most:
        values = object_array(sorted(names))
        place = {name: place for place, name in enumerate(values.tolist())}
        places = np.array([place[name] for part in parts for name in part.values.tolist()])
    else:
        values, places = np.unique(np.concatenate([hashed(own.values) for own in parts]), return_inverse=True)
    counts = np.bincount(places, np.concatenate([part.counts for part in parts], dtype=np.float64))
    sums = np.bincount(places, np.concatenate([part.score_sums for part in parts]))
    return Bins(values, _narrow(counts.astype(np.int64)), sums)


def _narrow(counts: Array) -> Array:
    largest = int(counts.max())
    return counts.astype(np.min_scalar_type(largest)) if largest < 2**32 else counts
