"""A regression model's metrics, from exact sums and a histogram of the errors."""

import math
import sys

import numpy as np
from scipy.special import stdtrit

from scorewatch.counts.totals import Totals
from scorewatch.results import UNDEFINED, Metric, Metrics
from scorewatch.stats.arrays import Array, sum_by_key
from scorewatch.stats.exact_sums import ONE, total
from scorewatch.stats.intervals import Z95
from scorewatch.tasks.base import Evaluation
from scorewatch.tasks.regression import tables
from scorewatch.tasks.specs import MetricSpec

_PERCENTILES = {f"absolute_error_p{percent}": percent for percent in (50, 90, 99)}


def _error(name: str, title: str, help: str, by_segment: bool = False) -> MetricSpec:
    return MetricSpec(
        name,
        title,
        help,
        0,
        math.inf,
        False,
        exports_interval=by_segment,
        by_segment=by_segment,
        part_intervals=name == "mae",
    )


SPECS = (
    _error("mae", "MAE", "Mean absolute error", True),
    _error("mse", "MSE", "Mean squared error"),
    _error("rmse", "RMSE", "Root mean squared error", True),
    _error("mape", "MAPE", "Mean absolute error as a fraction of the label, without labels of 0", True),
    _error("bias", "Bias", "Mean of the value less the label", True)._replace(
        low=-math.inf, higher_is_better=None
    ),
    MetricSpec("r2", "R²", "Share of the labels' variance that the values explain", low=-math.inf),
    *(
        _error(
            name,
            f"Absolute error, p{percent}",
            f"The absolute error that {percent}% of predictions are within",
        )
        for name, percent in _PERCENTILES.items()
    ),
)


def evaluate(totals: Totals, brief: bool) -> Evaluation:
    """`brief` leaves out what needs the histogram: the percentiles, and the interval of the squared error."""
    count, zeros = totals.count(), int(totals.dense(tables.ZERO_LABELS)[0])
    result = Evaluation({spec.name: UNDEFINED for spec in SPECS}, counts={"zero_labels": zeros})
    if count == 0:
        return result
    (quantities, places), digits = totals.cells(tables.SUMS)
    shortfall, excess, squares, labels, label_squares, relative, relative_squares = (
        total(places[quantities == each], digits[quantities == each]) for each in range(tables.SUMS.shape[0])
    )
    bias, margin = _mean(count, excess - shortfall, squares)
    mse, mse_margin = squares / (count * ONE), None
    if not brief:
        (_, bins), counts = totals.cells(tables.ERRORS)
        bins, counts = sum_by_key(bins, counts, presorted=True)
        result.metrics |= _percentiles(tables.error_sizes(bins), counts)
        mse_margin = _margin_of_squares(tables.error_sizes(bins), counts)
    squared = _positive(mse, mse_margin)
    result.metrics |= {
        "mae": _positive(*_mean(count, excess + shortfall, squares)),
        "mse": squared,
        "rmse": Metric(*(each and math.sqrt(each) for each in (squared.value, squared.low, squared.high))),
        "bias": Metric(bias) if margin is None else Metric(bias, bias - margin, bias + margin),
    }
    if zeros < count:
        result.metrics["mape"] = _positive(*_mean(count - zeros, relative, relative_squares))
    if zeros:
        effect = "leaves them out" if zeros < count else "is undefined"
        result.notes.append(f"{zeros:,} of {count:,} labels are 0, so mape {effect}.")
    if (variation := _variation(count, labels, label_squares)) > 0:
        unexplained = min(count * squares * ONE, variation * int(sys.float_info.max))
        result.metrics["r2"] = Metric((variation - unexplained) / variation)
    else:
        result.notes.append("r2 is undefined: it needs labels that differ.")
    return result


def _variation(count: int, summed: int, squares: int) -> int:
    """The count times the sum of squared deviations from the mean, in units of 1 / ONE**2."""
    return count * squares * ONE - summed**2


def _mean(count: int, summed: int, squares: int) -> tuple[float, float | None]:
    """The mean, and the half-width of Student's 95% interval."""
    mean = summed / (count * ONE)
    if count < 2:
        return mean, None
    variance_of_mean = max(_variation(count, summed, squares), 0) / (count**2 * (count - 1) * ONE**2)
    return mean, float(stdtrit(count - 1, 0.975)) * math.sqrt(variance_of_mean)


def _margin_of_squares(sizes: Array, counts: Array) -> float | None:
    count, largest = int(counts.sum()), float(sizes[-1])
    if count < 2:
        return None
    # As shares of the largest, so that a fourth power cannot overflow.
    squares = (sizes / (largest or 1)) ** 2
    variance = np.average((squares - np.average(squares, weights=counts)) ** 2, weights=counts)
    return float(stdtrit(count - 1, 0.975)) * math.sqrt(variance / (count - 1)) * largest**2


def _positive(mean: float, margin: float | None) -> Metric:
    """The interval is taken on a log scale, so that it stays above 0 and leans the way that errors do."""
    if margin is None:
        return Metric(mean)
    factor = math.exp(min(margin / mean, 15)) if mean else 1.0
    return Metric(mean, mean / factor, mean * factor)


def _percentiles(sizes: Array, counts: Array) -> Metrics:
    """Interpolated between ranks, as numpy does. An interval needs enough errors on both sides of it."""
    ends = counts.cumsum()
    last = int(ends[-1]) - 1

    def at(rank: float) -> float:
        below, above = sizes[ends.searchsorted([math.floor(rank), math.ceil(rank)], side="right")].tolist()
        return float(below + (above - below) * (rank % 1))

    metrics = {}
    for name, percent in _PERCENTILES.items():
        share = percent / 100
        rank, reach = last * share, Z95 * math.sqrt((last + 1) * share * (1 - share)) + 0.5
        bounds = (at(rank - reach), at(rank + reach)) if reach <= min(rank, last - rank) else ()
        metrics[name] = Metric(at(rank), *bounds)
    return metrics
