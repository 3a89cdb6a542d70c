"""The time series that `error_rise` watches: the negative log of the mean absolute error.

On that scale a relative rise is a fixed fall, whatever the unit. Errors are summed in bands by size, for
two reasons. A few wild ones can then be capped, so that they hide no real rise. And the difference of two
running sums keeps its precision after a period of errors that were a trillion times as large.
"""

import math
from functools import partial

import numpy as np

from scorewatch.stats.arrays import Array, compact, divided
from scorewatch.stats.estimates import HISTOGRAMS, TRIALS, WEIGHT_ERROR, Estimate
from scorewatch.stats.scan import TimeSeries
from scorewatch.tasks.measures import Grouping
from scorewatch.tasks.regression.tables import BINS_AN_OCTAVE, ERRORS, error_sizes
from scorewatch.tasks.sample import sampling_weights

_BINS_A_BAND = 2 * BINS_AN_OCTAVE
# In any stretch of time, an error counts for at most the top of the band above that of the fifth largest.
_RANK_OF_CAP = 5
_CAP_FACTOR = 4.0
# Below this, a weight is what rounding left of a difference of running sums.
_LEAST_WEIGHT = 1e-5
# The spread starts from that of an exponential distribution, which is given the worth of this many labels.
_PRIOR_LABELS = 5.0
_LEAST_ERROR = 1e-120


def to_mae(level: float) -> float:
    return 0.0 if (mae := math.exp(-level)) < 2 * _LEAST_ERROR else float(f"{mae:.4g}")


def _outcome_of(cases: Array) -> Array:
    """A case is an error's sign and octave."""
    return divided(cases * BINS_AN_OCTAVE, ERRORS.shape[1])[0]


def _size_of(cases: Array) -> Array:
    return error_sizes(cases * BINS_AN_OCTAVE % ERRORS.shape[1])


def error_series(grouping: Grouping) -> TimeSeries:
    entries = grouping.entries(ERRORS)
    bins, cases = divided(entries.place, ERRORS.shape[1])[1], entries.place // BINS_AN_OCTAVE
    weight, error = grouping.cohorts.case_weights(entries._replace(place=cases), _outcome_of, _size_of)
    weight = weight * sampling_weights(grouping.cohorts, entries._replace(place=cases), _outcome_of)
    bands, band = compact(np.append(bins // _BINS_A_BAND, 0))
    tops = error_sizes((bands + 1) * _BINS_A_BAND)
    sizes, band = error_sizes(bins), band[:-1]
    # The log of the mean moves by at most about half as much as the log-odds of the two outcomes.
    columns = grouping.each_summed(entries, (weight, weight * error / 2))
    columns += grouping.each_summed(entries, (weight * sizes**power for power in range(3)), band, len(bands))
    return grouping.series(columns, partial(_read, tops))


def _read(tops: Array, sums: Array) -> Estimate:
    """After the trials come each band's weight, then each one's sum of errors, then of their squares."""
    by_band = sums[..., HISTOGRAMS:].reshape(*sums.shape[:-1], 3, len(tops))
    weights, totals, squares = np.moveaxis(by_band * (by_band[..., :1, :] > _LEAST_WEIGHT), -2, 0)
    trials = np.maximum(sums[..., TRIALS], _LEAST_WEIGHT)
    at_least = weights[..., ::-1].cumsum(axis=-1)[..., ::-1]
    # Of fewer than ten errors, the median sets the cap.
    is_common = at_least >= np.minimum(_RANK_OF_CAP, at_least[..., :1] / 2)
    cap = _CAP_FACTOR * tops[is_common.sum(axis=-1, keepdims=True) - 1]
    is_capped = tops > cap
    capped = np.minimum(cap, tops)
    mean = np.maximum(np.where(is_capped, weights * capped, totals).sum(axis=-1) / trials, _LEAST_ERROR)
    mean_square = np.where(is_capped, weights * capped**2, squares).sum(axis=-1) / trials
    spread = (mean_square / mean**2 - 1).clip(0, trials)
    dispersion = (trials * spread + _PRIOR_LABELS) / (trials + _PRIOR_LABELS)
    return Estimate(-np.log(mean), trials, dispersion, sums[..., WEIGHT_ERROR] / trials, "log")
