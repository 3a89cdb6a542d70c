"""What scores have turned out to mean, and so how many of a window's predictions should prove positive."""

from typing import NamedTuple

import numpy as np

from scorewatch.stats.arrays import Array
from scorewatch.stats.curves import Sketch


class Expectation(NamedTuple):
    positives: Array
    # The variance that calibration adds, in units where the window's own is its number of predictions.
    added_variance: float


def expected_positives(history: Sketch, bins: Array, counts: Array) -> Expectation:
    """For `counts` predictions in each of `bins`, by isotonic regression on a history that is not empty."""
    from scipy.optimize import isotonic_regression  # Slow to import, and most commands never come here.

    sizes = history.negatives + history.positives
    fit = isotonic_regression(history.positives / sizes, weights=sizes)
    firsts = fit.blocks[:-1]
    blocks = (history.bins[firsts].searchsorted(bins, side="right") - 1).clip(0)
    in_block = np.bincount(blocks, counts, len(firsts))
    return Expectation(counts * fit.x[firsts][blocks], float((in_block**2 / fit.weights).sum()))
