"""The lowest of several groups' values over the highest, with its 95% interval.

The lowest and the highest are picked after looking, so among equal groups their ratio is well under 1, and
an interval for just that pair would seldom reach 1. The true ratio is the least over all ordered pairs. So
the upper end is the least of the pairs' upper ends, each widened for the number of pairs (Bonferroni). The
lower end is the least of their lower ends, which needs no widening. A pair's ends are recovered from the two
groups' own intervals (MOVER), so they hold on any basis.
"""

from collections.abc import Sequence

import numpy as np

from scorewatch.results import Metric
from scorewatch.stats.arrays import Array
from scorewatch.stats.intervals import Z95
from scorewatch.stats.special import betaincinv, ndtri

_TAIL = 0.025
# The trials of a rate that is known for sure.
_COUNTLESS = 1e12


def effective_trials(value: Array, end: Array) -> Array:
    """How many trials a plain rate would need for Wilson's interval to have this end."""
    # An end of 0 or 1 that is not the value itself says that nothing is known.
    spread = np.maximum(Z95**2 * end * (1 - end), 1 / _COUNTLESS)
    gap = np.maximum((value - end) ** 2, spread / _COUNTLESS)
    return np.asarray(spread / gap)


def trials_behind(metric: Metric) -> float:
    """For a rate with an interval, by its longer side."""
    value, low, high = np.array([metric.value, metric.low, metric.high], float)
    return float(effective_trials(value, low if value - low > high - value else high))


def lowest_over_highest(metrics: Sequence[Metric], *, are_rates: bool) -> Metric:
    """Of two or more values that are not negative. It has an interval if they all have one."""
    value, low, high = np.array([(own.value, own.low, own.high) for own in metrics], float).T
    if not value.max():
        return Metric(None)
    ratio = float(value.min() / value.max())
    if np.isnan(low + high).any():
        return Metric(ratio)
    ends = _rate_ends if are_rates else _stretched_ends
    pairs = len(value) * (len(value) - 1)
    lower = _pairs_lower_ends(value, *ends(value, low, high, _TAIL))
    # The upper end of a over b is one over the lower end of b over a.
    inverse = _pairs_lower_ends(value, *ends(value, low, high, 2 * _TAIL / pairs))
    return Metric(ratio, min(float(lower.min()), ratio), max(1 / max(float(inverse.max()), 1.0), ratio))


def _rate_ends(value: Array, low: Array, high: Array, tail: float) -> tuple[Array, Array]:
    """Jeffreys's, as Wilson's far tails are too short when there are few hits or few misses."""

    def lower(share: Array, end: Array) -> Array:
        trials = effective_trials(share, end)
        return np.asarray(betaincinv(share * trials + 0.5, (1 - share) * trials + 0.5, tail).clip(0, share))

    return lower(value, low), 1 - lower(1 - value, 1 - high)


def _stretched_ends(value: Array, low: Array, high: Array, tail: float) -> tuple[Array, Array]:
    """On a log scale."""
    stretch, divisor = -ndtri(tail) / Z95, np.where(value > 0, value, 1)
    return value * (low / divisor) ** stretch, np.maximum(value * (high / divisor) ** stretch, high)


def _pairs_lower_ends(value: Array, low: Array, high: Array) -> Array:
    """Of each value over each other one: the r at which the interval of `a - r * b` just reaches 0."""
    product = np.outer(value, value)
    above, below = (low * (2 * value - low))[:, None], (high * (2 * value - high))[None, :]
    divisor = product + np.sqrt(np.maximum(product**2 - above * below, 0))
    ends = np.divide(above, divisor, out=np.zeros_like(product), where=divisor > 0)
    return np.asarray(ends[~np.eye(len(value), dtype=bool)])
