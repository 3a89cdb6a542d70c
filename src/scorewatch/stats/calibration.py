"""What scores have turned out to mean, and so how many of a window's predictions should prove positive."""

from typing import NamedTuple

import numpy as np

from scorewatch.stats.arrays import Array
from scorewatch.stats.curves import Sketch


class Expectation(NamedTuple):
    positives: Array
    # The variance that calibration adds, in units where the window's own is its number of predictions.
    added_variance: float


class Calibration(NamedTuple):
    """By block of score bins: its first bin, its share of positives, and the labels that it rests on."""

    first_bins: Array
    shares: Array
    labels: Array

    def expected(self, bins: Array, counts: Array) -> Expectation:
        """For `counts` predictions in each of `bins`."""
        blocks = np.maximum(self.first_bins.searchsorted(bins, side="right") - 1, 0)
        in_block = np.bincount(blocks, counts, len(self.shares))
        return Expectation(counts * self.shares[blocks], float((in_block**2 / self.labels).sum()))


def calibration_of(history: Sketch) -> Calibration:
    """By isotonic regression, on a history that is not empty."""
    from scipy.optimize import isotonic_regression  # Slow to import, and most commands never come here.

    sizes = history.negatives + history.positives
    fit = isotonic_regression(history.positives / sizes, weights=sizes)
    firsts = fit.blocks[:-1]
    return Calibration(history.bins[firsts], fit.x[firsts], fit.weights)
