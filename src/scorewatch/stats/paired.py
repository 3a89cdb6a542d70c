"""The difference between two models on the same cases: the second less the first, with a 95% interval."""

import math
from typing import NamedTuple

import numpy as np

from scorewatch.stats.arrays import Array
from scorewatch.stats.intervals import Z95
from scorewatch.stats.special import ndtr, stdtr, stdtrit


class Paired(NamedTuple):
    first: float
    second: float
    low: float | None = None
    high: float | None = None
    # Two-sided, for no difference.
    p_value: float | None = None


def proportions(first: Array, second: Array) -> Paired | None:
    """Of two boolean arrays. The p-value is McNemar's, and the interval Tango's, which inverts that test."""
    # Imported late, as it would slow every start of the server.
    from scipy.optimize import brentq

    count = len(first)
    if count == 0:
        return None
    gained, lost = int((second & ~first).sum()), int((first & ~second).sum())

    def score(difference: float) -> float:
        linear = (2 * count - gained + lost) * difference - gained - lost
        root = math.sqrt(max(linear**2 + 8 * count * lost * difference * (1 - difference), 0))
        variance = count * ((root - linear) / (2 * count) + difference * (1 - difference))
        return (gained - lost - count * difference) / math.sqrt(max(variance, 1e-300))

    middle, edge = (gained - lost) / count, 1 - 1e-12
    low = -1.0 if lost == count else brentq(lambda own: score(own) - Z95, -edge, min(middle, edge))
    high = 1.0 if gained == count else brentq(lambda own: score(own) + Z95, max(middle, -edge), edge)
    return Paired(float(first.mean()), float(second.mean()), low, high, 2 * float(ndtr(-abs(score(0)))))


def means(first: Array, second: Array) -> Paired | None:
    """The paired t-test."""
    return _from_influence(float(first.mean()), float(second.mean()), second - first) if len(first) else None


def ratios(first: tuple[Array, Array], second: tuple[Array, Array]) -> Paired | None:
    """Each is one sum over another, such as precision. The interval is the delta method's."""
    values, influences = [], []
    for top, bottom in (first, second):
        if not bottom.any():
            return None
        values.append(float(top.sum() / bottom.sum()))
        influences.append((top - values[-1] * bottom) / bottom.mean())
    return _from_influence(values[0], values[1], influences[1] - influences[0])


def root_means(first: Array, second: Array) -> Paired | None:
    """The square roots of two means, such as RMSE."""
    if not (first.any() and second.any()):
        return None
    roots = math.sqrt(first.mean()), math.sqrt(second.mean())
    return _from_influence(*roots, second / (2 * roots[1]) - first / (2 * roots[0]))


def _from_influence(first: float, second: float, influence: Array) -> Paired:
    freedom = len(influence) - 1
    error = float(influence.std(ddof=1)) / math.sqrt(len(influence)) if freedom else 0.0
    if error == 0:
        return Paired(first, second)
    difference, margin = second - first, float(stdtrit(freedom, 0.975)) * error
    p_value = 2 * float(stdtr(freedom, -abs(difference) / error))
    return Paired(first, second, difference - margin, difference + margin, p_value)


def roc_aucs(first: Array, second: Array, is_positive: Array) -> Paired | None:
    """DeLong's test, from each case's placement among the scores of the other class."""
    if is_positive.all() or not is_positive.any():
        return None
    positives, negatives = (
        [_placements(scores[own], scores[~own]) for scores in (first, second)]
        for own in (is_positive, ~is_positive)
    )
    aucs = float(positives[0].mean()), float(positives[1].mean())
    gaps = [own[1] - own[0] for own in (positives, negatives)]
    if min(map(len, gaps)) < 2 or not (variance := sum(own.var(ddof=1) / len(own) for own in gaps)):
        return Paired(*aucs)
    difference, error = aucs[1] - aucs[0], math.sqrt(variance)
    p_value = 2 * float(ndtr(-abs(difference) / error))
    return Paired(*aucs, difference - Z95 * error, difference + Z95 * error, p_value)


def _placements(scores: Array, others: Array) -> Array:
    """The share of `others` below each score, with ties counting half."""
    ordered = np.sort(others)
    return (ordered.searchsorted(scores) + ordered.searchsorted(scores, "right")) / (2 * len(others))
