"""Many feature histograms in a few flat arrays, counted and merged all at once. This is storage format.

History falls into thousands of buckets with a value or two for each feature. An object for each histogram
would take fifty times the room of its bins.
"""

import sys
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from scorewatch.stats.arrays import Array, compact, object_array, run_starts, spread
from scorewatch.stats.histograms import (
    HASHED_BINS,
    MOST_CATEGORIES,
    MOST_NUMBER_BINS,
    NO_BINS,
    Bins,
    FeatureHistogram,
    hashed,
)


class _Runs(Struct, frozen=True, array_like=True, gc=False):
    """The bins of all the histograms, end to end, and where each histogram's end."""

    bins: Bins
    ends: Array

    def __getitem__(self, place: int) -> Bins:
        return _sliced(self.bins, int(self.ends[place - 1]) if place else 0, int(self.ends[place]))

    def between(self, start: int, stop: int) -> "_Runs | None":
        """A copy, so that one bucket does not keep the arrays of all."""
        low, high = int(self.ends[start - 1]) if start else 0, int(self.ends[stop - 1])
        if low == high:
            return None
        bins = _sliced(self.bins, low, high)
        values = bins.values.copy() if bins.values.dtype == object else _narrow_floats(bins.values)
        ends = _narrow(self.ends[start:stop] - low)
        return _Runs(Bins(values, _narrow(bins.counts), bins.score_sums.copy()), ends)

    @property
    def sizes(self) -> Array:
        return np.diff(self.ends.astype(np.int64), prepend=0)

    @property
    def nbytes(self) -> int:
        return sum(
            own.nbytes for own in (self.bins.values, self.bins.counts, self.bins.score_sums, self.ends)
        )


class Histograms(Struct, frozen=True, array_like=True, gc=False):
    """A sequence of FeatureHistogram. A hashed category is a Python integer among the names."""

    cleared_bits: Array
    number_sums: Array
    numbers: _Runs | None = None
    categories: _Runs | None = None

    def __len__(self) -> int:
        return len(self.cleared_bits)

    def __getitem__(self, place: int) -> FeatureHistogram:
        named = self.categories[place] if self.categories else NO_BINS
        if len(named) and type(named.values[0]) is int:
            named = Bins(named.values.astype(np.uint8), named.counts, named.score_sums)
        numbers = self.numbers[place] if self.numbers else NO_BINS
        return FeatureHistogram(numbers, int(self.cleared_bits[place]), float(self.number_sums[place]), named)

    def between(self, start: int, stop: int) -> "Histograms":
        """A copy of some, in as little room as they take."""
        runs = (own and own.between(start, stop) for own in (self.numbers, self.categories))
        return Histograms(self.cleared_bits[start:stop].copy(), self.number_sums[start:stop].copy(), *runs)

    @property
    def nbytes(self) -> int:
        runs = filter(None, (self.numbers, self.categories))
        return int(self.cleared_bits.nbytes + self.number_sums.nbytes + sum(own.nbytes for own in runs))


def from_list(histograms: Sequence[FeatureHistogram]) -> Histograms:
    def runs(parts: list[Bins], dtype: type) -> _Runs | None:
        return _Runs(_joined(parts, dtype), np.cumsum(list(map(len, parts)))) if any(parts) else None

    return Histograms(
        np.array([own.cleared_bits for own in histograms], np.uint8),
        np.array([own.number_sum for own in histograms], np.float64),
        runs([own.numbers for own in histograms], np.float64),
        runs([own.categories for own in histograms], object),
    ).between(0, len(histograms))


def counted(
    groups: Array, count: int, numbers: Array | None, names: Sequence[str], codes: Array | None, scores: Array
) -> Histograms:
    """`count` histograms, each of the values that have its position as their group.

    NaN is no number. A code is a position among the distinct `names`, or negative for no category.
    """

    def only(values: Array, given: Array) -> tuple[Array, Bins]:
        chosen = slice(None) if given.all() else np.flatnonzero(given)
        return groups[chosen], Bins(values[chosen], _ones(int(given.sum())), scores[chosen])

    sums: Array = np.zeros(count)
    bits, numeric, named = np.zeros(count, np.uint8), None, None
    if numbers is not None and (given := ~np.isnan(numbers)).any():
        owners, entries = only(numbers, given)
        sums, numeric = np.bincount(owners, entries.values, count), _of_numbers(owners, entries, bits, 1)
    if codes is not None and (given := codes >= 0).any():
        named = _of_categories(*only(codes, given), names, count, 1)
    return Histograms(bits, sums, numeric, named)


def merged(parts: Sequence[Histograms], groups: Sequence[Array], count: int, room: int = 1) -> Histograms:
    """`count` histograms. Each part has an array that says which of them each of its own is added to.

    `room` multiplies the limits on bins, for a sum that is not stored.
    """

    def entries(runs: list[_Runs | None], dtype: type) -> tuple[Array, Bins]:
        given = [(own, places) for own, places in zip(runs, groups, strict=True) if own]
        owners = [np.repeat(places, own.sizes) for own, places in given]
        return np.concatenate(owners), _joined([own.bins for own, _ in given], dtype)

    every, bits, numeric, named = np.concatenate(groups), np.zeros(count, np.uint8), None, None
    np.maximum.at(bits, every, np.concatenate([part.cleared_bits for part in parts]))
    sums = np.bincount(every, np.concatenate([part.number_sums for part in parts]), count)
    if any(runs := [part.numbers for part in parts]):
        numeric = _of_numbers(*entries(runs, np.float64), bits, room)
    if any(runs := [part.categories for part in parts]):
        owners, bins = entries(runs, object)
        values = bins.values.tolist()
        code_of = {name: code for code, name in enumerate(dict.fromkeys(values))}
        codes = np.fromiter(map(code_of.__getitem__, values), np.intp, len(values))
        named = _of_categories(owners, Bins(codes, bins.counts, bins.score_sums), list(code_of), count, room)
    return Histograms(bits, sums, numeric, named).between(0, count)


def _of_numbers(groups: Array, entries: Bins, bits: Array, room: int) -> _Runs:
    """It raises each group's `bits` until its values fit."""
    most, sizes = MOST_NUMBER_BINS * room, np.bincount(groups, minlength=len(bits))
    bounds = np.append(0, sizes.cumsum())
    order = groups.astype(np.min_scalar_type(len(bits))).argsort(kind="stable")
    # Small groups are sorted together, and each large one alone, which keeps it in the processor's cache.
    small = np.flatnonzero((sizes > 1) & (sizes <= most))
    owners, within = spread(sizes[small])
    places = bounds[small][owners] + within
    by_value = entries.values[order[places]].argsort()
    owners = owners.astype(np.min_scalar_type(len(small)))
    order[places] = order[places[by_value[owners[by_value].argsort(kind="stable")]]]
    ordered = entries.values[order]
    for group in np.flatnonzero(sizes > most).tolist():
        own = slice(bounds[group], bounds[group + 1])
        by_value = ordered[own].argsort()
        order[own], ordered[own] = order[own][by_value], ordered[own][by_value]
        bits[group] = max(int(bits[group]), _bits_to_clear(ordered[own], most))
    masks = np.uint64(2**64 - 1) << bits.astype(np.uint64)
    edges = (ordered.view(np.uint64) & np.repeat(masks, sizes)).view(np.float64)
    is_first = run_starts(edges)
    is_first[bounds[:-1][sizes > 0]] = True
    starts = np.flatnonzero(is_first)
    counts, sums = (np.add.reduceat(own[order], starts) for own in (entries.counts, entries.score_sums))
    # Adding zero turns -0.0 into 0.0.
    return _Runs(Bins(edges[starts] + 0.0, counts, sums), starts.searchsorted(bounds[1:]))


def _of_categories(groups: Array, entries: Bins, names: Sequence[str | int], count: int, room: int) -> _Runs:
    """The entries' values are positions among `names`."""
    used, codes = compact(entries.values.astype(np.int64))
    own_names = [names[code] for code in used.tolist()]
    # Interned, as hundreds of buckets hold the same names.
    texts = sorted(sys.intern(name) for name in own_names if isinstance(name, str))
    values = object_array([*range(HASHED_BINS), *texts])
    rank_of = dict(zip(values.tolist(), range(len(values)), strict=True))
    keys, places = compact(
        groups.astype(np.int64) * len(values) + np.array([rank_of[own] for own in own_names])[codes]
    )
    owners, ranks = np.divmod(keys, len(values))
    to_hash = np.bincount(owners, minlength=count) > MOST_CATEGORIES * room
    to_hash[owners[ranks < HASHED_BINS]] = True
    if (folded := to_hash[owners] & (ranks >= HASHED_BINS)).any():
        ranks[folded] = hashed(values[ranks[folded]])
        keys, again = compact(owners * len(values) + ranks)
        places, (owners, ranks) = again[places], np.divmod(keys, len(values))
    counts = np.bincount(places, entries.counts).astype(np.int64)
    bins = Bins(values[ranks], counts, np.bincount(places, entries.score_sums))
    return _Runs(bins, owners.searchsorted(np.arange(count), side="right"))


def _bits_to_clear(ordered: Array, most: int) -> int:
    """Two neighbours share a bin once the highest bit in which they differ is cleared."""
    raw = ordered.view(np.uint64)
    gaps = raw[1:] ^ raw[:-1]
    gaps = gaps[gaps != 0]
    return int(np.partition(gaps, -most)[-most]).bit_length() if len(gaps) >= most else 0


def _ones(length: int) -> Array:
    return np.broadcast_to(np.int64(1), length)


def _sliced(bins: Bins, low: int, high: int) -> Bins:
    return (
        Bins(bins.values[low:high], bins.counts[low:high], bins.score_sums[low:high])
        if high > low
        else NO_BINS
    )


def _joined(parts: list[Bins], dtype: type) -> Bins:
    return Bins(
        np.concatenate([own.values for own in parts], dtype=dtype),
        np.concatenate([own.counts for own in parts], dtype=np.int64),
        np.concatenate([own.score_sums for own in parts]),
    )


def _narrow_floats(values: Array) -> Array:
    with np.errstate(over="ignore"):
        short = values.astype(np.float32)
    return short if (short == values).all() else values.copy()


def _narrow(counts: Array) -> Array:
    largest = int(counts.max())
    return counts.astype(np.min_scalar_type(largest) if largest < 2**32 else np.int64)


def of_values(
    numbers: Array | None, names: Sequence[str], codes: Array | None, scores: Array, bounds: Array
) -> list[FeatureHistogram]:
    """A histogram of each stretch of rows between two `bounds`, which run from 0 to the number of rows."""
    count = len(bounds) - 1
    every = counted(np.repeat(np.arange(count), np.diff(bounds)), count, numbers, names, codes, scores)
    return [every[place] for place in range(count)]
