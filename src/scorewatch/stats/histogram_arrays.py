"""Many feature histograms in a few flat arrays, counted and merged all at once. This is storage format.

History falls into thousands of buckets with a value or two for each feature. An object for each histogram
would take fifty times the room of its bins.
"""

import sys
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from scorewatch.stats.arrays import Array, compact, object_array, run_starts, spread
from scorewatch.stats.histograms import (
    HASHED_BINS,
    MOST_CATEGORIES,
    MOST_CROWDED_BINS,
    MOST_NUMBER_BINS,
    NO_BINS,
    ROUND_NUMBERS,
    Bins,
    FeatureHistogram,
    cleared,
    hashed,
)
from scorewatch.stats.precision import bits_to_clear, bits_to_store, roundness

# By category, the number or the other category that it stands for, or None if it stands for no value.
Readings = dict[str, float | str | None]
# A sum that is not stored has more room: for categories, for the bulk of the numbers, and for all of them.
_CATEGORIES_IN_A_SUM, _CENTRAL_BINS_IN_A_SUM, _BINS_IN_A_SUM = 8 * MOST_CATEGORIES, 1024, 4096
_HASHES = 2 * HASHED_BINS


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
    round_numbers: _Runs | None = None

    def __len__(self) -> int:
        return len(self.cleared_bits)

    def __getitem__(self, place: int) -> FeatureHistogram:
        named = self.categories[place] if self.categories else NO_BINS
        if len(named) and type(named.values[0]) is int:
            named = Bins(named.values.astype(np.uint8), named.counts, named.score_sums)
        numbers = self.numbers[place] if self.numbers else NO_BINS
        bits, total = int(self.cleared_bits[place]), float(self.number_sums[place])
        exact = self.round_numbers[place] if bits and self.round_numbers else NO_BINS
        return FeatureHistogram(numbers, bits, total, named, exact)

    def between(self, start: int, stop: int) -> "Histograms":
        """A copy of some, in as little room as they take."""
        runs = (
            own and own.between(start, stop) for own in (self.numbers, self.categories, self.round_numbers)
        )
        return Histograms(self.cleared_bits[start:stop].copy(), self.number_sums[start:stop].copy(), *runs)

    @property
    def nbytes(self) -> int:
        runs = filter(None, (self.numbers, self.categories, self.round_numbers))
        return int(self.cleared_bits.nbytes + self.number_sums.nbytes + sum(own.nbytes for own in runs))


def from_list(histograms: Sequence[FeatureHistogram]) -> Histograms:
    def runs(parts: list[Bins], dtype: type) -> _Runs | None:
        return _Runs(_joined(parts, dtype), np.cumsum(list(map(len, parts)))) if any(parts) else None

    return Histograms(
        np.array([own.cleared_bits for own in histograms], np.uint8),
        np.array([own.number_sum for own in histograms], np.float64),
        runs([own.numbers for own in histograms], np.float64),
        runs([own.categories for own in histograms], object),
        runs([own.round_numbers for own in histograms], np.float64),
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
    bits, numeric, named, exact = np.zeros(count, np.uint8), None, None, None
    if numbers is not None and (given := ~np.isnan(numbers)).any():
        # Adding zero turns -0.0 into 0.0.
        owners, entries = only(numbers + 0.0, given)
        sums = np.bincount(owners, entries.values, count)
        numeric, exact = _of_numbers(owners, entries, entries.counts, bits, is_stored=True)
    if codes is not None and (given := codes >= 0).any():
        named = _of_categories(*only(codes, given), names, count, MOST_CATEGORIES)
    return Histograms(bits, sums, numeric, named, exact)


def counted_column(
    numbers: Array | None, names: Sequence[str], codes: Array | None, scores: Array
) -> FeatureHistogram:
    """As `counted`, of one group. For a long column it is far quicker, as all stays in the cache."""
    found = FeatureHistogram()
    if numbers is not None and (count := len(numbers) - int(np.count_nonzero(np.isnan(numbers)))):
        chosen = slice(None) if count == len(numbers) else np.flatnonzero(~np.isnan(numbers))
        found = _of_long_column(numbers[chosen] + 0.0, scores[chosen])
    if codes is not None and (given := codes >= 0).any():
        counts = np.bincount(codes := codes[given])
        used = np.flatnonzero(counts)
        entries = Bins(used, counts[used], np.bincount(codes, scores[given])[used])
        found = replace(found, categories=_of_categories(0 * used, entries, names, 1, MOST_CATEGORIES)[0])
    return found


def _of_long_column(values: Array, scores: Array) -> FeatureHistogram:
    """It sorts the values alone, which is several times quicker than taking their scores along."""
    ordered = np.sort(values)
    distinct = ordered if (is_first := run_starts(ordered)).all() else ordered[is_first]
    bits = bits_to_clear(distinct, MOST_NUMBER_BINS)
    starts = ordered.searchsorted(distinct[run_starts(cleared(distinct, bits))])
    bits = bits_to_store(ordered[starts], np.diff(starts, append=len(values)), bits)
    edges = cleared(ordered[starts], bits)
    edges, starts = edges[is_first := run_starts(edges)], starts[is_first]
    sums = np.bincount(_places_among(edges, cleared(values, bits)), scores)
    exact = NO_BINS
    if bits:
        chosen = distinct[_roundest_among(distinct)]
        counts = ordered.searchsorted(chosen, "right") - ordered.searchsorted(chosen)
        exact = Bins(chosen, counts, np.zeros(len(chosen)))
    with np.errstate(over="ignore", invalid="ignore"):
        bins = Bins(edges, np.diff(starts, append=len(values)), sums)
        return FeatureHistogram(bins, bits, float(values.sum()), round_numbers=exact)


def _places_among(edges: Array, values: Array) -> Array:
    """As `searchsorted`, of values that are all among them. A few leading bits mostly tell them apart."""
    raw = edges.view(np.uint64)
    shift = np.uint64(int((raw[1:] ^ raw[:-1]).min(initial=2**63)).bit_length() - 1)
    keys = raw >> shift
    if (span := int(keys.max() - (lowest := keys.min()))) >= 2**21:
        return edges.searchsorted(values)
    table = np.empty(span + 1, np.uint16)
    table[keys - lowest] = np.arange(len(edges))
    return np.asarray(table.take(((values.view(np.uint64) >> shift) - lowest).view(np.int64)))


def merged(
    parts: Sequence[Histograms], groups: Sequence[Array], count: int, *, is_stored: bool = True
) -> Histograms:
    """`count` histograms. Each part has an array that says which of them each of its own is added to."""

    def entries(runs: list[_Runs | None], dtype: type) -> tuple[Array, Bins]:
        given = [(own, places) for own, places in zip(runs, groups, strict=True) if own]
        owners = [np.repeat(places, own.sizes) for own, places in given]
        return np.concatenate(owners), _joined([own.bins for own, _ in given], dtype)

    every, part_bits = np.concatenate(groups), np.concatenate([part.cleared_bits for part in parts])
    bits, numeric, named, exact = np.zeros(count, np.uint8), None, None, None
    np.maximum.at(bits, every, part_bits)
    sums = np.bincount(every, np.concatenate([part.number_sums for part in parts]), count)
    if any(runs := [part.numbers for part in parts]):
        owners, bins = entries(runs, np.float64)
        exact_counts = bins.counts
        if part_bits.any():
            exact_counts = bins.counts * np.repeat(part_bits == 0, _sizes(parts, runs))
            runs = [part.round_numbers for part in parts]
            lacking = every[(part_bits > 0) & (_sizes(parts, runs) == 0)]
            if any(runs):
                # They are in their bins' counts already.
                more, own = entries(runs, np.float64)
                owners, exact_counts = np.append(owners, more), np.append(exact_counts, own.counts)
                bins = _joined([bins, Bins(own.values, 0 * own.counts, own.score_sums)], np.float64)
            if len(lacking):
                exact_counts[np.isin(owners, lacking)] = 0
        numeric, exact = _of_numbers(owners, bins, exact_counts, bits, is_stored=is_stored)
    if any(runs := [part.categories for part in parts]):
        owners, bins = entries(runs, object)
        values = bins.values.tolist()
        code_of = {name: code for code, name in enumerate(dict.fromkeys(values))}
        codes = np.fromiter(map(code_of.__getitem__, values), np.intp, len(values))
        most = MOST_CATEGORIES if is_stored else _CATEGORIES_IN_A_SUM
        named = _of_categories(owners, Bins(codes, bins.counts, bins.score_sums), list(code_of), count, most)
    return Histograms(bits, sums, numeric, named, exact).between(0, count)


def _sizes(parts: Sequence[Histograms], runs: list[_Runs | None]) -> Array:
    pairs = zip(parts, runs, strict=True)
    return np.concatenate([own.sizes if own else np.zeros(len(part), np.int64) for part, own in pairs])


def respelled(histogram: FeatureHistogram, readings: Readings) -> FeatureHistogram:
    """With some categories counted as what they stand for."""
    own = histogram.categories
    if not readings or readings.keys().isdisjoint(texts := own.values.tolist()):
        return histogram
    values = object_array([readings.get(text, text) for text in texts])
    masks = (np.array([isinstance(value, kind) for value in values]) for kind in (float, str))
    numbers, named = (Bins(values[mask], own.counts[mask], own.score_sums[mask]) for mask in masks)
    numbers = replace(numbers, values=numbers.values.astype(np.float64))
    moved = FeatureHistogram(numbers, 0, float(numbers.values @ numbers.counts), named)
    both = from_list([replace(histogram, categories=NO_BINS), moved])
    return merged([both], [np.zeros(2, np.intp)], 1, is_stored=False)[0]


def _of_numbers(
    groups: Array, entries: Bins, exact_counts: Array, bits: Array, *, is_stored: bool
) -> tuple[_Runs, _Runs | None]:
    """The bins, and the round numbers. It raises each group's `bits` until its values fit.

    `exact_counts` says how many values are known to equal each entry's.
    """
    sizes = np.bincount(groups, minlength=len(bits))
    bounds = np.append(0, sizes.cumsum())
    is_large = (sizes > (MOST_CROWDED_BINS if is_stored else _CENTRAL_BINS_IN_A_SUM)) | (bits > 0)
    order = groups.astype(np.min_scalar_type(len(bits))).argsort(kind="stable")
    # Small groups are sorted together, and each large one alone, which keeps it in the processor's cache.
    small = np.flatnonzero((sizes > 1) & ~is_large)
    owners, within = spread(sizes[small])
    places = bounds[small][owners] + within
    by_value = entries.values[order[places]].argsort()
    owners = owners.astype(np.min_scalar_type(len(small)))
    order[places] = order[places[by_value[owners[by_value].argsort(kind="stable")]]]
    ordered, exact = entries.values[order], {}
    for group in np.flatnonzero(is_large).tolist():
        own = slice(bounds[group], bounds[group + 1])
        by_value = ordered[own].argsort()
        order[own], ordered[own] = order[own][by_value], ordered[own][by_value]
        counts, least = entries.counts[order[own]], int(bits[group])
        bits[group] = (bits_to_store if is_stored else _bits_to_sum)(ordered[own], counts, least)
        if bits[group]:
            exact[group] = _roundest(ordered[own], exact_counts[order[own]])
    masks = np.uint64(2**64 - 1) << bits.astype(np.uint64)
    edges = (ordered.view(np.uint64) & np.repeat(masks, sizes)).view(np.float64)
    is_first, counts = run_starts(edges), entries.counts[order]
    is_first[bounds[:-1][sizes > 0]] = True
    for group in np.flatnonzero(sizes > _BINS_IN_A_SUM).tolist() if not is_stored else ():
        own = slice(bounds[group], bounds[group + 1])
        _pool_rare_neighbours(is_first[own], counts[own])
    starts = np.flatnonzero(is_first)
    counts, sums = (np.add.reduceat(own, starts) for own in (counts, entries.score_sums[order]))
    # Adding zero turns -0.0 into 0.0.
    runs = _Runs(Bins(edges[starts] + 0.0, counts, sums), starts.searchsorted(bounds[1:]))
    if not exact:
        return runs, None
    ends = np.bincount(list(exact), list(map(len, exact.values())), len(bits)).cumsum().astype(np.int64)
    return runs, _Runs(_joined(list(exact.values()), np.float64), ends)


def _bits_to_sum(ordered: Array, counts: Array, least: int) -> int:
    """Set by the central 80% of the values alone, as a long range gathers any number of outliers."""
    so_far = counts.cumsum()
    low, high = so_far.searchsorted([0.1 * so_far[-1], 0.9 * so_far[-1]])
    return max(least, bits_to_clear(ordered[low : high + 1], _CENTRAL_BINS_IN_A_SUM))


def _pool_rare_neighbours(is_first: Array, counts: Array) -> None:
    """If the bins that `is_first` marks are too many, unmark those that add next to nothing to the last."""
    if len(starts := np.flatnonzero(is_first)) > _BINS_IN_A_SUM:
        shares = np.add.reduceat(counts, starts) * (_BINS_IN_A_SUM / counts.sum())
        is_first[starts] = run_starts(np.floor(shares.cumsum() - shares)) | (shares >= 1)


def _roundest(ordered: Array, counts: Array) -> Bins:
    if not counts.all():
        ordered, counts = ordered[counts > 0], counts[counts > 0]
    if not len(ordered):
        return NO_BINS
    starts = np.flatnonzero(run_starts(ordered))
    chosen = _roundest_among(distinct := ordered[starts])
    return Bins(distinct[chosen], np.add.reduceat(counts, starts)[chosen], np.zeros(len(chosen)))


def _roundest_among(distinct: Array) -> Array:
    chances, last = roundness(distinct), min(ROUND_NUMBERS, len(distinct)) - 1
    chosen = np.flatnonzero(chances <= np.partition(chances, last)[last])
    return np.sort(chosen[chances[chosen].argsort(kind="stable")[:ROUND_NUMBERS]])


def _of_categories(groups: Array, entries: Bins, names: Sequence[str | int], count: int, most: int) -> _Runs:
    """The entries' values are positions among `names`."""
    used, codes = compact(entries.values.astype(np.int64))
    own_names = [names[code] for code in used.tolist()]
    # Interned, as hundreds of buckets hold the same names.
    texts = sorted(sys.intern(name) for name in own_names if isinstance(name, str))
    values = object_array([*range(_HASHES), *texts])
    rank_of = dict(zip(values.tolist(), range(len(values)), strict=True))
    keys, places = compact(
        groups.astype(np.int64) * len(values) + np.array([rank_of[own] for own in own_names])[codes]
    )
    owners, ranks = np.divmod(keys, len(values))
    to_hash = np.bincount(owners, minlength=count) > most
    to_hash[owners[ranks < _HASHES]] = True
    if (folded := to_hash[owners] & (ranks >= _HASHES)).any():
        ranks[folded] = hashed(values[ranks[folded]])
        keys, again = compact(owners * len(values) + ranks)
        places, (owners, ranks) = again[places], np.divmod(keys, len(values))
    counts = np.bincount(places, entries.counts).astype(np.int64)
    bins = Bins(values[ranks], counts, np.bincount(places, entries.score_sums))
    return _Runs(bins, owners.searchsorted(np.arange(count), side="right"))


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
