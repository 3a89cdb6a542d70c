"""AUC and average precision from binned scores.

Only a positive and a negative that share a bin can be misordered. Each such pair counts a half, so the
AUC is off by at most half their share of all pairs: its `error_bound`.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from scorewatch.results import UNDEFINED, Metric
from scorewatch.stats.arrays import Array, compact
from scorewatch.stats.intervals import Z95, unit_mean
from scorewatch.stats.special import stdtrit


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
    sides = (positives, negatives_beaten - area), (negatives, positives_above - area)
    variance = _cautious_variance(sides) if fewest > 1 else 0.0
    estimate = unit_mean(area, variance, fewest)
    bound = float((positives * negatives).sum()) / (2 * positive_total * negative_total)
    return Metric(estimate.value, estimate.low, estimate.high, bound)


def _cautious_variance(sides: Iterable[tuple[Array, Array]]) -> float:
    """From each class's counts, and how far their shares of pairs won lie from the AUC.

    Near an AUC of 1 the variance rests on a few misplaced cases, and is itself uncertain. Student's t, with
    Satterthwaite's degrees of freedom, widens the interval for that.
    """
    variance = variance_of_variance = 0.0
    for counts, deviations in sides:
        total, squares = float(counts.sum()), deviations**2
        second, fourth = (float((counts * power).sum()) / total for power in (squares, squares**2))
        variance += second / (total - 1)
        variance_of_variance += (fourth - second**2) / total**3
    if variance_of_variance <= 0:
        return variance
    freedom = max(2 * variance**2 / variance_of_variance, 1)
    return variance * (float(stdtrit(freedom, 0.975)) / Z95) ** 2


def flagged_from_top(sketch: Sketch) -> tuple[Array, Array]:
    """False and true positives when each bin, from the highest down, is the threshold."""
    return np.cumsum(sketch.negatives[::-1]), np.cumsum(sketch.positives[::-1])


def average_precision(sketch: Sketch) -> Metric:
    """Precision at each threshold, weighted by the recall that it adds. Trapezoids would flatter."""
    if not sketch.positives.any():
        return UNDEFINED
    false_positives, true_positives = flagged_from_top(sketch)
    precision = true_positives / (true_positives + false_positives)
    # Expected counts are rounded, and may pass their total by a trace.
    return Metric(min(float((precision * sketch.positives[::-1]).sum() / true_positives[-1]), 1.0))
