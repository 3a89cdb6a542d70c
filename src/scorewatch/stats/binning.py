"""A few shared bins, in which histograms of one feature can be compared."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scorewatch.stats.arrays import Array
from scorewatch.stats.histograms import Bins, FeatureHistogram, hashed
from scorewatch.stats.precision import Grid

# Rarer categories share a bin with those never seen. By itself, that bin would fill on steady data too.
_SURELY_SEEN = 10


@dataclass(frozen=True, eq=False)
class Binning:
    """In order: the ranges of numbers, the known categories, and all other categories together."""

    # A range starts at each cut.
    cuts: Array
    grid: Grid
    # The position of each known category, or of each hashed bin. The rarer ones may share theirs.
    categories: dict[str | int, int]
    is_hashed: bool

    @cached_property
    def size(self) -> int:
        return len(self.cuts) + max(self.categories.values(), default=-1) + 3

    def of_numbers(self, numbers: Array) -> Array:
        return self.cuts.searchsorted(self.grid.edges(numbers), side="right")

    def of_categories(self, categories: Array) -> Array:
        keys, other = hashed(categories) if self.is_hashed else categories, self.size - len(self.cuts) - 2
        return (
            np.array([self.categories.get(key, other) for key in keys.tolist()], np.intp) + len(self.cuts) + 1
        )

    def counted(self, histograms: list[FeatureHistogram]) -> Array:
        """An array of shape (histograms, 2, size): the count of each bin, and its sum of scores."""
        numbers, categories = [own.numbers for own in histograms], [own.categories for own in histograms]
        places = [self.of_numbers(np.concatenate([part.values for part in numbers]))]
        if named := [hashed(own.values) if self.is_hashed else own.values for own in categories if len(own)]:
            places.append(self.of_categories(np.concatenate(named)))
        parts = numbers + categories
        rows = np.repeat(np.tile(np.arange(len(histograms)), 2), list(map(len, parts)))
        cells = rows * self.size + np.concatenate(places)
        totals = [
            np.bincount(cells, np.concatenate(amounts, dtype=np.float64), len(histograms) * self.size)
            for amounts in ([part.counts for part in parts], [part.score_sums for part in parts])
        ]
        return np.stack([own.reshape(-1, self.size) for own in totals], axis=1, dtype=np.float64)


def binning_of(basis: list[FeatureHistogram], parts: int, tail: int, grid: Grid, is_hashed: bool) -> Binning:
    """About `parts` ranges of equal counts, and a bin each for twice as many of the commonest categories.

    The next commonest share `tail` more bins. Each of `basis` weighs the same. `grid` and `is_hashed` must
    suit every histogram that will be counted.
    """
    numbers, shares, _ = _pooled([(grid.edges(own.numbers.values), own.numbers) for own in basis])
    named = [own.categories for own in basis]
    names, sizes, counts = _pooled([(hashed(own.values) if is_hashed else own.values, own) for own in named])
    order = np.argsort(-sizes, kind="stable")
    common, rest = np.split(order, [len(order) if is_hashed else 2 * parts])
    rest = rest[(counts[rest] >= _SURELY_SEEN) & (tail > 0)]
    groups = np.arange(len(rest)) * min(tail, len(rest)) // max(len(rest), 1)
    positions = [*range(len(common)), *(len(common) + groups).tolist()]
    places = dict(zip(names[np.append(common, rest)].tolist(), positions, strict=True))
    return Binning(number_cuts(numbers, shares, parts), grid, places, is_hashed)


def number_cuts(values: Array, weights: Array, parts: int) -> Array:
    """For sorted, distinct values. One that holds more than a part's worth gets a range to itself."""
    if len(values) == 0:
        return np.zeros(0)
    total = weights.cumsum()
    crossing = total.searchsorted(total[-1] * (np.arange(1, parts) / parts - 1e-12)) + 1
    heavy = values[weights * parts > total[-1]]
    with np.errstate(over="ignore"):
        above = np.nextafter(heavy, np.inf)
    return np.unique(np.concatenate([values[crossing[crossing < len(values)]], heavy, above]))


def _pooled(parts: list[tuple[Array, Bins]]) -> tuple[Array, Array, Array]:
    """The distinct values, each with the sum of its shares and of its counts."""
    if not (parts := [(values, bins) for values, bins in parts if len(bins)]):
        return np.zeros(0), np.zeros(0), np.zeros(0)
    values, places = np.unique(np.concatenate([values for values, _ in parts]), return_inverse=True)
    shares = np.concatenate([bins.counts / bins.counts.sum() for _, bins in parts])
    counts = np.concatenate([bins.counts for _, bins in parts])
    return values, np.bincount(places, shares), np.bincount(places, counts)
