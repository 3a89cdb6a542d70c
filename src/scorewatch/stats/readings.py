"""What some labels say against the counts that were expected of them: more or fewer, and larger or smaller.

Counts are by outcome, in their last axis. `members` is by (outcome, group), and 1 where it belongs.
"""

from typing import NamedTuple

import numpy as np

from scorewatch.stats.arrays import Array
from scorewatch.stats.triangle import TINY

# In standard deviations of the ranks.
_REACH = 4.5


class Reading(NamedTuple):
    """How far some labels are from what was expected, and how many labels' worth of evidence that is."""

    deviation: Array
    evidence: Array
    # By outcome: what the expected counts would have to be multiplied by.
    factors: Array


def of_counts(seen: Array, expected: Array, members: Array) -> Reading:
    """Of each group of outcomes, on a square-root scale, on which a cluster of labels stands out less."""
    found, due = seen @ members, np.maximum(expected @ members, TINY)
    return Reading(2 * (np.sqrt(found.clip(0) / due) - 1), due, (found / due) @ members.T)


def of_sizes(seen: Array, expected: Array, members: Array, ranks: Array) -> Reading:
    """Of each group of outcomes: the logarithm of the factor by which its sizes have grown."""
    due = np.maximum(expected @ members, TINY)
    gaps = ranks - ((expected * ranks) @ members / due) @ members.T
    evidence = np.maximum((expected * gaps**2) @ members / due * (seen @ members), TINY)
    growth = np.arcsinh((seen * gaps) @ members / evidence)
    return Reading(growth, evidence, tilted(expected, members, ranks, growth))


def tilted(counts: Array, members: Array, ranks: Array, growth: Array) -> Array:
    """Factors for counts whose sizes grow in proportion (a Lehmann alternative), with each group's total."""
    factors = np.exp((growth / (1 + np.abs(growth)) @ members.T) * ranks)
    scale = (counts @ members) / np.maximum((counts * factors) @ members, TINY)
    return np.asarray(factors * (scale @ members.T))


def size_ranks(sizes: Array, rates: Array, expected: Array, members: Array) -> Array:
    """By outcome: Savage's score of its size, which rises evenly with sizes that are spread exponentially.

    It ends a little past the sizes of each group's `expected` labels, which tell nothing of the far larger.
    """
    above = (rates @ (sizes[:, None] > sizes) + rates @ (sizes[:, None] >= sizes)) / 2
    ranks = -np.log(np.maximum(above, TINY) / max(rates.sum(), TINY))
    mean, square = (
        (expected * ranks**power) @ members / np.maximum(expected @ members, TINY) for power in (1, 2)
    )
    return np.asarray(np.minimum(ranks, members @ (mean + _REACH * np.sqrt((square - mean**2).clip(0)))))
