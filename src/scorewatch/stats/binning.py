"""A few shared bins, in which histograms of one feature can be compared."""

from dataclasses import dataclass

import numpy as np

from scorewatch.stats.arrays import Array
from scorewatch.stats.histograms import Bins, FeatureHistogram, cleared, hashed


@dataclass(frozen=True, eq=False)
class Binning:
    """In order: the ranges of numbers, each common category, and all other categories together."""

    # A range starts at each cut. Numbers are compared with these bits cleared.
    cuts: Array
    cleared_bits: int
    # The position of each common category, or of each hashed bin.
    categories: dict[str | int, int]
    is_hashed: bool

    @property
    def size(self) -> int:
        return len(self.cuts) + len(self.categories) + 2

    def of_numbers(self, numbers: Array) -> Array:
        places: Array = self.cuts.searchsorted(cleared(numbers, self.cleared_bits), side="right")
        return places

    def of_categories(self, categories: Array) -> Array:
        keys, other = hashed(categories) if self.is_hashed else categories, len(self.categories)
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


def binning_of(basis: list[FeatureHistogram], parts: int, bits: int, is_hashed: bool) -> Binning:
    """About `parts` ranges of equal counts, and twice as many categories. Each of `basis` weighs the same.

    `bits` and `is_hashed` must be those of the coarsest histogram that will be counted.
    """
    numbers, shares = _pooled([(cleared(own.numbers.values, bits), own.numbers) for own in basis])
    names, sizes = _pooled(
        [
            (hashed(own.categories.values) if is_hashed else own.categories.values, own.categories)
            for own in basis
        ]
    )
    common = names[np.argsort(-sizes, kind="stable")[: None if is_hashed else 2 * parts]]
    places = {name: place for place, name in enumerate(common.tolist())}
    return Binning(number_cuts(numbers, shares, parts), bits, places, is_hashed)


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


def _pooled(parts: list[tuple[Array, Bins]]) -> tuple[Array, Array]:
    if not (parts := [(values, bins) for values, bins in parts if len(bins)]):
        return np.zeros(0), np.zeros(0)
    values, places = np.unique(np.concatenate([values for values, _ in parts]), return_inverse=True)
    return values, np.bincount(places, np.concatenate([bins.counts / bins.counts.sum() for _, bins in parts]))
