"""Rows of two periods in memory, with each feature and segment cut into a few bins."""

from typing import NamedTuple

import numpy as np

from scorewatch.intake.fields import distinct_values
from scorewatch.rows.columns import NUMBER, SEGMENT, TEXT
from scorewatch.rows.table import RowTable, sample_of
from scorewatch.stats.arrays import Array, object_array
from scorewatch.stats.binning import number_cuts
from scorewatch.stats.histogram_arrays import Readings, of_values
from scorewatch.stats.histograms import FeatureHistogram
from scorewatch.stats.precision import Grid

_MOST_ROWS, _MOST_CELLS = 100_000, 2_500_000
Sample = dict[str, Array]


def sample(table: RowTable, source: str, rows: int, columns: str, with_segments: bool = False) -> Sample:
    """`source` is SQL that ends in a condition, and has that many rows."""
    prefixes = (NUMBER, TEXT, SEGMENT) if with_segments else (NUMBER, TEXT)
    named = [column for column in table.columns if column.startswith(prefixes)]
    most = min(_MOST_ROWS, table.rows_within(_MOST_CELLS, len(named)))
    found = table.arrays(
        f"SELECT {columns}, file, place FROM {source} AND {sample_of(rows, most)} ORDER BY key, version"
    )
    files, places = found.pop("file"), found.pop("place")
    return found | table.gathered(files, places, named)


class Values(NamedTuple):
    """One feature or segment in the rows of the reference, followed by those of the present."""

    # NaN for a row that has no number.
    numbers: Array
    # Each row's position among `categories`, where empty text stands for none.
    codes: Array
    categories: Array

    @staticmethod
    def of(samples: list[Sample], number: str | None, text: str | None) -> "Values":
        length = sum(len(next(iter(own.values()))) for own in samples)
        numbers = np.concatenate([own[number] for own in samples]) if number else np.full(length, np.nan)
        if text is None:
            return Values(numbers, np.zeros(length, np.intp), object_array([""]))
        categories, codes = distinct_values(np.concatenate([own[text] for own in samples]), length)
        return Values(numbers, codes, object_array(categories))

    def histograms(self, bounds: Array) -> list[FeatureHistogram]:
        """Of the rows between each two bounds. They sum no scores."""
        codes = np.where(self.categories == "", -1, np.arange(len(self.categories)))[self.codes]
        return of_values(self.numbers, self.categories.tolist(), codes, np.zeros(len(codes)), bounds)

    def alike(self, readings: Readings, grid: Grid) -> "Values":
        """With each value spelled in one way, and to one precision."""
        read = [readings.get(text, text) for text in self.categories.tolist()]
        numbers = np.array([own if isinstance(own, float) else np.nan for own in read])[self.codes]
        numbers = np.where(np.isnan(numbers), self.numbers, numbers)
        texts, codes = distinct_values([own if isinstance(own, str) else "" for own in read], len(read))
        numbers = grid.edges(numbers) if grid.is_rounded else numbers
        return Values(numbers, codes[self.codes], object_array(texts))

    def binned(self, basis: slice, parts: int) -> "Binned":
        """The ranges have about equal numbers of the `basis` rows. The categories are the commonest."""
        own = self.numbers[basis]
        distinct, counts = np.unique(own[~np.isnan(own)], return_counts=True)
        cuts = number_cuts(distinct, counts, parts)
        sizes = np.bincount(self.codes, minlength=len(self.categories)) * (self.categories != "")
        common = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), 4 * parts)]
        places = np.where(self.categories == "", len(common) + 1, len(common))
        places[common] = np.arange(len(common))
        bins = np.where(
            np.isnan(self.numbers),
            len(cuts) + 1 + places[self.codes],
            cuts.searchsorted(self.numbers, "right"),
        )
        return Binned(bins, len(cuts) + 1, self.categories[common].tolist())


class Binned(NamedTuple):
    """Each row's bin: a range of numbers, then each common category, the other categories, and missing."""

    bins: Array
    ranges: int
    categories: list[str]

    @property
    def size(self) -> int:
        return self.ranges + len(self.categories) + 2
