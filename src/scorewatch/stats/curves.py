"""AUC and average precision from binned scores.

Only a positive and a negative that share a bin can be misordered. Each such pair counts a half, so the
AUC is off by at most half their share of all pairs: its `error_bound`.
"""

from typing import NamedTuple

import numpy as np

from scorewatch.results import UNDEFINED, Metric
from scorewatch.stats.arrays import Array, compact
from scorewatch.stats.intervals import unit_mean


class Sketch(NamedTuple):
    """The occupied bins in rising order, with the negatives and positives in each."""

    bins: Array
    negatives: Array
    positives: Array


def sketch_of(bins: Array, is_positive: Array, counts: Array) -> Sketch:
    occupied, position = compact(bins)
    both = np.bincount(2 * position + is_positive, counts, 2 * len(occupied)).astype(np.float64)
    return Sketch(occupied, both[0::2], both[1::2])


def roc_auc(sketch: Sketch) -> Metric:
    """With an interval from DeLong's variance."""
    _, negatives, positives = sketch
    negative_total, positive_total = float(negatives.sum()), float(positives.sum())
    if negative_total == 0 or positive_total == 0:
        return UNDEFINED
    negatives_beaten = (np.cumsum(negatives) - negatives / 2) / negative_total
    positives_above = 1 - (np.cumsum(positives) - positives / 2) / positive_total
    area = float((positives * negatives_beaten).sum()) / positive_total
    fewest = min(negative_total, positive_total)
    variance = 0.0
    if fewest > 1:
        variance = sum(
            float((counts * (placements - area) ** 2).sum()) / (total * (total - 1))
            for counts, placements, total in (
                (positives, negatives_beaten, positive_total),
                (negatives, positives_above, negative_total),
            )
        )
    estimate = unit_mean(area, variance, fewest)
    bound = float((positives * negatives).sum()) / (2 * positive_total * negative_total)
    return Metric(estimate.value, estimate.low, estimate.high, bound)


def flagged_from_top(sketch: Sketch) -> tuple[Array, Array]:
    """False and true positives when each bin, from the highest down, is the threshold."""
    return np.cumsum(sketch.negatives[::-1]), np.cumsum(sketch.positives[::-1])


def average_precision(sketch: Sketch) -> Metric:
    """Precision at each threshold, weighted by the recall that it adds. Trapezoids would flatter."""
    if not sketch.positives.any():
        return UNDEFINED
    false_positives, true_positives = flagged_from_top(sketch)
    precision = true_positives / (true_positives + false_positives)
    return Metric(float((precision * sketch.positives[::-1]).sum() / true_positives[-1]))
