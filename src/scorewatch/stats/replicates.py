"""Intervals for any function of uncertain inputs, by balanced repeated replication.

Each source of error is moved a little up or down in each replicate, in the pattern of a column of a Hadamard
matrix. The spread of the function over the replicates then gives its standard error, as the delta method
would, with no derivative written down.
"""

import math

import numpy as np
from scipy.special import expit, logit, stdtrit

from scorewatch.stats.arrays import Array

REPLICATES = 32
# In standard errors (Fay's factor). It is small enough to keep every count positive.
_STEP = 0.2
# The variances that go in are themselves estimates, from about this many periods.
_FREEDOM = 12
# Sylvester's construction.
_BALANCED = (-1.0) ** np.bitwise_count(np.arange(REPLICATES)[:, None] & np.arange(1, REPLICATES)) * _STEP


class Shocks:
    """Hands out a pattern for each source of error. It is seeded, so the same counts give the same report."""

    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)
        self._left = np.zeros((REPLICATES, 0))

    def take(self, errors: Array) -> Array:
        """By (replicate, source), from the sources' standard errors. Row 0 is the estimate, and has none."""
        blocks = math.ceil((len(errors) - self._left.shape[1]) / _BALANCED.shape[1])
        left = np.hstack([self._left, *(self._rng.permutation(_BALANCED) for _ in range(blocks))])
        self._left = left[:, len(errors) :]
        return np.vstack([np.zeros(len(errors)), left[:, : len(errors)] * errors])


def interval(value: float, replicates: list[float], lowest: float, highest: float) -> tuple[float, float]:
    """At 95%, on a scale that keeps it within the metric's range: log-odds, logarithm or linear."""
    if not replicates:
        return value, value
    error = math.hypot(*(each - value for each in replicates)) / math.sqrt(len(replicates)) / _STEP
    margin = float(stdtrit(min(len(replicates), _FREEDOM), 0.975)) * error
    if not lowest < value < highest or math.isinf(lowest):
        return max(value - margin, lowest), min(value + margin, highest)
    if math.isinf(highest):
        factor = math.exp(min(margin / (value - lowest), 5))
        return lowest + (value - lowest) / factor, lowest + (value - lowest) * factor
    share = (value - lowest) / (highest - lowest)
    reach = min(margin / (highest - lowest) / (share * (1 - share)), 5)
    low, high = lowest + (highest - lowest) * expit(logit(share) + np.array([-reach, reach]))
    return float(low), float(high)
