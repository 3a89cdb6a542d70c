"""Intervals for any function of uncertain inputs, by balanced repeated replication.

Each source of error is moved a little up or down in each replicate, in the pattern of a column of a Hadamard
matrix. The spread of the function over the replicates then gives its standard error, as the delta method
would, with no derivative written down.
"""

from functools import cache

import numpy as np

from scorewatch.stats.arrays import Array
from scorewatch.stats.special import expit, exprel, logit, stdtrit

REPLICATES = 16
# In standard errors (Fay's factor). It is small enough to keep every count positive.
_STEP = 0.2
# The variances that go in are themselves estimates, from about this many periods.
_FREEDOM = 12
_PATTERNS = 6000


@cache
def _patterns() -> Array:
    """By (replicate, source). It is seeded, so the same counts give the same report."""
    # Sylvester's construction.
    balanced = (-1.0) ** np.bitwise_count(np.arange(REPLICATES)[:, None] & np.arange(1, REPLICATES))
    orders = np.random.default_rng(0).random((_PATTERNS // (REPLICATES - 1), REPLICATES)).argsort()
    return np.vstack([np.zeros(_PATTERNS), np.hstack(balanced[orders]) * _STEP])


class Shocks:
    """Hands out a pattern for each source of error."""

    def __init__(self, replicates: int) -> None:
        self.replicates, self._taken = replicates, 0

    def take(self, errors: Array) -> Array:
        """By (replicate, source), from the sources' standard errors. Row 0 is the estimate, and has none."""
        sources = np.arange(self._taken, self._taken + len(errors))
        self._taken += len(errors)
        return _patterns()[: 1 + self.replicates].take(sources, axis=1, mode="wrap") * errors


def intervals(values: Array, moves: Array, bounds: Array, corrections: Array) -> tuple[Array, Array]:
    """At 95%. `moves` is by (replicate, value), and NaN where there is none.

    Each is on a scale that keeps it within its two `bounds`: log-odds or logarithm. One with no lower bound
    reaches further the way that it was corrected, as what is still to come may be many times the estimate.
    """
    (lowest, highest), counts = bounds, np.maximum((~np.isnan(moves)).sum(axis=0), 1)
    errors = np.hypot.reduce(np.nan_to_num(moves), initial=0.0) / np.sqrt(counts) / _STEP
    margins = _quantiles()[np.minimum(counts, _FREEDOM)] * errors
    with np.errstate(all="ignore"):
        above, span = values - lowest, highest - lowest
        reach = np.minimum(margins / above / (1 - above / span), 5) * [[-1], [1]]
        ends = lowest + np.where(
            np.isinf(span), above * np.exp(reach), span * expit(logit(above / span) + reach)
        )
        skew = 1 / (corrections / margins + margins / corrections / 4)
        stretch = exprel(np.nan_to_num(skew * [[-1], [1]]).clip(0) * np.isinf(lowest))
    linear = (values + margins * stretch * [[-1], [1]]).clip(lowest, highest)
    low, high = np.where((lowest < values) & (values < highest) & np.isfinite(lowest), ends, linear)
    return np.minimum(low, values), np.maximum(high, values)


@cache
def _quantiles() -> Array:
    """Student's, by degrees of freedom."""
    return np.asarray(stdtrit(np.arange(_FREEDOM + 1), 0.975))
