"""A metric's estimate from sums that add, and the evidence that two estimates differ.

Rates, means and AUC all become a value and a number of trials, so that one quasi-likelihood test serves them.
Higher values are better.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from scorewatch.stats.arrays import Array
from scorewatch.stats.special import rel_entr

# The columns of a time series' sums. WEIGHT_ERROR is multiplied by TRIALS, so that it adds too.
TRIALS, WEIGHT_ERROR, TOTAL, SQUARES = range(4)
HISTOGRAMS = 2

_TINY = 1e-12
# A small sample that shows little spread may just not have met a bad case yet.
_FAILURES_TO_TRUST_SPREAD = 5.0


# A number between 0 and 1; any real number; or the log of a positive mean, with its relative variance.
Scale = Literal["proportion", "linear", "log"]


class Estimate(NamedTuple):
    """A metric's value, and how well it is known."""

    value: Array
    trials: Array
    # The variance of one trial, as a multiple of `unit_variance`.
    dispersion: Array
    # A standard error that more trials would not shrink. For a proportion it is in log-odds.
    systematic_error: Array
    scale: Scale = "proportion"

    @property
    def is_proportion(self) -> bool:
        return self.scale == "proportion"

    def _arrays(self) -> list[Array]:
        return [np.broadcast_to(part, self.value.shape) for part in self[:4]]

    def at(self, *index: int | slice | Array) -> "Estimate":
        value, trials, dispersion, error = (part[index] for part in self._arrays())
        return Estimate(value, trials, dispersion, error, self.scale)

    def lowered(self, by: float | Array) -> "Estimate":
        return self._replace(value=np.maximum(self.value - by, 0.0 if self.is_proportion else -np.inf))

    def unit_variance(self, value: Array) -> Array:
        return np.maximum(value * (1 - value), _TINY) if self.is_proportion else np.ones_like(value)

    @property
    def variance(self) -> Array:
        unit = self.unit_variance((self.value * self.trials + 0.5) / (self.trials + 1))
        variance: Array = unit * self.dispersion / self.trials + (unit * self.systematic_error) ** 2
        return variance


Reader = Callable[[Array], Estimate]


def fixed_estimate(
    value: float, trials: float = 1e12, dispersion: float = 1.0, scale: Scale = "proportion"
) -> Estimate:
    return Estimate(np.asarray(value), np.asarray(trials), np.asarray(dispersion), np.asarray(0.0), scale)


def read_mean(sums: Array) -> Estimate:
    """The mean of any real numbers."""
    trials = np.maximum(sums[..., TRIALS], _TINY)
    mean = sums[..., TOTAL] / trials
    variance = np.maximum(sums[..., SQUARES] / trials - mean**2, _TINY)
    return Estimate(mean, trials, variance, sums[..., WEIGHT_ERROR] / trials, "linear")


def read_unit_mean(sums: Array) -> Estimate:
    """The mean of numbers between 0 and 1."""
    rate = read_rate(sums)
    return rate._replace(dispersion=_dispersion(read_mean(sums).dispersion, rate.value, rate.trials))


def read_rate(sums: Array) -> Estimate:
    trials = np.maximum(sums[..., TRIALS], _TINY)
    rate = (sums[..., TOTAL] / trials).clip(0, 1)
    return Estimate(rate, trials, np.asarray(1.0), sums[..., WEIGHT_ERROR] / trials)


def auc_reader(is_exact: Array) -> Reader:
    """For sums that end in a histogram of negatives and one of positives.

    `is_exact` marks the bins that were not merged from several. Ties in the others may hide an order.
    """
    is_merged, middle = 1.0 - is_exact, HISTOGRAMS + len(is_exact)
    sides = slice(HISTOGRAMS, middle), slice(middle, None)

    def read(sums: Array) -> Estimate:
        negatives, positives = (np.maximum(sums[..., own], 0) for own in sides)
        below, up_to = negatives.cumsum(axis=-1), positives.cumsum(axis=-1)
        negative_count, positive_count = (np.maximum(own[..., -1], _TINY) for own in (below, up_to))
        # For each bin, the cases of the other class that it is in order with. Ties count a half.
        beaten, above = below - negatives / 2, positive_count[..., None] - up_to + positives / 2
        pairs = negative_count * positive_count
        area = np.minimum(np.vecdot(positives, beaten) / pairs, 1)
        # DeLong's variance.
        variance = (
            np.vecdot(positives * beaten, beaten) / (pairs * negative_count) - area**2
        ) / positive_count
        variance += (
            np.vecdot(negatives * above, above) / (pairs * positive_count) - area**2
        ) / negative_count
        trials = 1 / (1 / positive_count + 1 / negative_count)
        # The more bins share the ties, the less order each one can hide.
        hidden = np.sqrt(np.vecdot((positives * negatives) ** 2, is_merged)) / pairs / 2
        from_delay = sums[..., WEIGHT_ERROR] / np.maximum(sums[..., TRIALS], _TINY)
        error = np.hypot(from_delay, hidden / 2 / np.maximum(area * (1 - area), _TINY))
        return Estimate(area, trials, _dispersion(variance * trials, area, trials), error)

    return read


def _dispersion(variance: Array, value: Array, trials: Array) -> Array:
    bernoulli = np.maximum(value * (1 - value), _TINY)
    failures = trials * bernoulli
    seen = (variance / bernoulli).clip(0, 1)
    shrunk: Array = (failures * seen + _FAILURES_TO_TRUST_SPREAD) / (failures + _FAILURES_TO_TRUST_SPREAD)
    return shrunk


def evidence(first: Estimate, second: Estimate, extra_variance: float | Array = 0.0) -> Array:
    """The log-likelihood ratio for two levels against one.

    `second` may stray from `first` by `extra_variance` with nothing wrong. Like a systematic error, that caps
    what any number of trials can prove.
    """
    unit = np.maximum(first.unit_variance(first.value), first.unit_variance(second.value))
    dispersion = np.maximum(first.dispersion, second.dispersion)
    if first.scale == "log":
        # Chance acts on the mean itself. One outlier moves its log any distance, but proves no more for that.
        gap = np.maximum(np.abs(first.value - second.value), _TINY)
        dispersion = dispersion * (gap / np.expm1(-gap)) ** 2
    first_weight = 1 / (dispersion / first.trials + unit * first.systematic_error**2)
    second_weight = 1 / (
        dispersion / second.trials + unit * second.systematic_error**2 + extra_variance / unit
    )
    pooled = (first_weight * first.value + second_weight * second.value) / (first_weight + second_weight)
    first_gap, second_gap = (_divergence(own, pooled) for own in (first, second))
    ratio: Array = first_weight * first_gap + second_weight * second_gap
    return ratio


def _divergence(estimate: Estimate, other: Array) -> Array:
    """Kullback-Leibler, for one trial of unit dispersion."""
    value, share = estimate.value, other.clip(_TINY, 1 - _TINY)
    if estimate.is_proportion:
        return np.asarray(rel_entr(value, share) + rel_entr(1 - value, 1 - share))
    return np.asarray((value - other) ** 2 / 2)


def evidence_of_fall(before: Estimate, after: Estimate, extra_variance: float | Array = 0.0) -> Array:
    return np.where(after.value < before.value, evidence(before, after, extra_variance), 0.0)
