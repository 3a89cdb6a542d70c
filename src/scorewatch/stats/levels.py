"""The level of a metric between 0 and 1, read from sums that add, and the evidence that two differ.

Rates, means and AUC all become a value and a number of trials, so that one test serves them all.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from scorewatch.stats.arrays import Array

# The places on the last axis of a track's sums. DOUBT is multiplied by TRIALS, so that it adds too.
TRIALS, DOUBT, TOTAL, SQUARES = range(4)
HISTOGRAMS = 2

_TINY = 1e-12
# A small sample that shows little spread may just not have met a bad case yet.
_FAILURES_TO_TRUST_SPREAD = 5.0


class Level(NamedTuple):
    value: Array
    trials: Array
    # The variance of one trial, as a share of the variance of a coin with the same mean.
    dispersion: Array
    # A standard deviation in log-odds that more trials would not shrink.
    doubt: Array

    def at(self, *index: int | slice | Array) -> "Level":
        return Level(*(np.broadcast_to(part, self.value.shape)[index] for part in self))

    def followed_by(self, other: "Level") -> "Level":
        return Level(*map(np.concatenate, zip(self.at(slice(None)), other.at(slice(None)), strict=True)))

    def lowered(self, by: float | Array) -> "Level":
        return self._replace(value=np.maximum(self.value - by, 0.0))


Reader = Callable[[Array], Level]


def known_level(value: float, trials: float = 1e12, dispersion: float = 1.0) -> Level:
    return Level(*map(np.asarray, (value, trials, dispersion, 0.0)))


def read_rate(sums: Array) -> Level:
    trials = np.maximum(sums[..., TRIALS], _TINY)
    return Level((sums[..., TOTAL] / trials).clip(0, 1), trials, np.asarray(1.0), sums[..., DOUBT] / trials)


def read_mean(sums: Array) -> Level:
    level = read_rate(sums)
    variance = sums[..., SQUARES] / level.trials - level.value**2
    return level._replace(dispersion=_dispersion(variance, level.value, level.trials))


def auc_reader(is_exact: Array) -> Reader:
    """For sums that end in a histogram of negatives and one of positives.

    `is_exact` marks the bins that were not merged from several. Ties in the others may hide an order.
    """

    def read(sums: Array) -> Level:
        negatives, positives = np.split(sums[..., HISTOGRAMS:].clip(0), 2, axis=-1)
        negative_count, positive_count = (np.maximum(c.sum(axis=-1), _TINY) for c in (negatives, positives))
        negatives, positives = negatives / negative_count[..., None], positives / positive_count[..., None]
        beaten = negatives.cumsum(axis=-1) - negatives / 2
        above = 1 - positives.cumsum(axis=-1) + positives / 2
        area = (positives * beaten).sum(axis=-1).clip(0, 1)
        # DeLong's variance.
        variance = ((positives * beaten**2).sum(axis=-1) - area**2) / positive_count
        variance += ((negatives * above**2).sum(axis=-1) - area**2) / negative_count
        trials = 1 / (1 / positive_count + 1 / negative_count)
        hidden = (positives * negatives) @ ~is_exact / 2
        from_delay = sums[..., DOUBT] / np.maximum(sums[..., TRIALS], _TINY)
        doubt = np.hypot(from_delay, hidden / 2 / np.maximum(area * (1 - area), _TINY))
        return Level(area, trials, _dispersion(variance * trials, area, trials), doubt)

    return read


def _dispersion(variance: Array, value: Array, trials: Array) -> Array:
    coin = np.maximum(value * (1 - value), _TINY)
    failures = trials * coin
    seen = (variance / coin).clip(0, 1)
    shrunk: Array = (failures * seen + _FAILURES_TO_TRUST_SPREAD) / (failures + _FAILURES_TO_TRUST_SPREAD)
    return shrunk


def variance_of(level: Level) -> Array:
    """The variance of a level's value."""
    value = (level.value * level.trials + 0.5) / (level.trials + 1)
    coin = value * (1 - value)
    variance: Array = coin * level.dispersion / level.trials + (coin * level.doubt) ** 2
    return variance


def evidence(first: Level, second: Level, wander: float | Array = 0.0) -> Array:
    """The log-likelihood ratio for two levels against one.

    `wander` is a variance by which `second` may stray from `first` with nothing wrong. Like doubt, it caps
    what any number of trials can prove.
    """
    coin = np.maximum(np.maximum(first.value * (1 - first.value), second.value * (1 - second.value)), _TINY)
    dispersion = np.maximum(first.dispersion, second.dispersion)
    first_weight = 1 / (dispersion / first.trials + coin * first.doubt**2)
    second_weight = 1 / (dispersion / second.trials + coin * second.doubt**2 + wander / coin)
    pooled = (first_weight * first.value + second_weight * second.value) / (first_weight + second_weight)
    pooled = pooled.clip(_TINY, 1 - _TINY)
    first_gap, second_gap = (
        rel_entr(level.value, pooled) + rel_entr(1 - level.value, 1 - pooled) for level in (first, second)
    )
    ratio: Array = first_weight * first_gap + second_weight * second_gap
    return ratio


def evidence_of_fall(before: Level, after: Level, wander: float | Array = 0.0) -> Array:
    return np.where(after.value < before.value, evidence(before, after, wander), 0.0)
