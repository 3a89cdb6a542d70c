"""95% intervals for rates and means."""

import math

from scorewatch.results import UNDEFINED, Metric

Z95 = 1.959963984540054


def ratio(numerator: float | None, denominator: float | None) -> float | None:
    return None if numerator is None or not denominator else numerator / denominator


def wilson(share: float, trials: float) -> tuple[float, float]:
    """Wilson's score interval, which stays honest near 0 and 1 and on few trials."""
    pull = Z95**2 / trials
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return min(max(centre - reach, 0.0), share), max(min(centre + reach, 1.0), share)


def rate(hits: float, trials: float) -> Metric:
    if trials <= 0:
        return UNDEFINED
    # Expected counts are rounded, and may pass their total by a trace.
    share = min(max(hits / trials, 0.0), 1.0)
    return Metric(share, *wilson(share, trials))


def unit_mean(mean: float, variance_of_mean: float, fallback_trials: float) -> Metric:
    """An estimate between 0 and 1, given Wilson's interval for a rate that is just as certain.

    With no spread to go by, as in a perfect sample, it is taken as a rate over `fallback_trials`.
    """
    mean = min(max(mean, 0.0), 1.0)
    has_spread = variance_of_mean > 0 and 0 < mean < 1
    trials = mean * (1 - mean) / variance_of_mean if has_spread else fallback_trials
    return Metric(mean, *wilson(mean, trials))


def unit_mean_of_sums(count: float, total: float, total_of_squares: float) -> Metric:
    """The mean of values between 0 and 1."""
    if count <= 0:
        return UNDEFINED
    mean = total / count
    variance = total_of_squares / count - mean**2
    # The sums are rounded, so equal values show a trace of spread.
    return unit_mean(mean, variance / (count - 1) if count > 1 and variance > 1e-7 else 0, count)
