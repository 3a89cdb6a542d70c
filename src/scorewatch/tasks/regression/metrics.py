"""A regression model's metrics, from exact sums and a histogram of the errors."""

import math
import sys
from functools import cached_property, partial

import numpy as np

from scorewatch.counts.totals import Totals
from scorewatch.results import UNDEFINED, Metric
from scorewatch.stats.arrays import Array, sum_by_key
from scorewatch.stats.exact_sums import ONE, total
from scorewatch.stats.intervals import Z95
from scorewatch.stats.special import stdtrit
from scorewatch.tasks.base import Evaluation
from scorewatch.tasks.regression import tables
from scorewatch.tasks.specs import MetricSpec, evaluated


class Digest:
    """What the formulas read, of one label or more. The sums are whole numbers, in units of 1 / ONE."""

    def __init__(self, totals: Totals, count: int, zeros: int, brief: bool) -> None:
        self._totals, self._brief = totals, brief
        self.count, self.nonzero = count, count - zeros
        (quantities, places), digits = totals.cells(tables.SUMS)
        shortfall, excess, self.squares, labels, label_squares, self.relative, self.relative_squares = (
            total(places[quantities == each], digits[quantities == each])
            for each in range(tables.SUMS.shape[0])
        )
        self.errors, self.absolute_errors = excess - shortfall, excess + shortfall
        self.label_variation = _variation(count, labels, label_squares)
        # Weighted sums are rounded, which can swamp a variance that is tiny beside the mean.
        if totals.is_expected and self.label_variation * 10**12 < labels**2:
            self.label_variation = 0

    @cached_property
    def histogram(self) -> tuple[Array, Array]:
        """The absolute errors, and how often each came."""
        (_, bins), counts = self._totals.cells(tables.ERRORS)
        bins, counts = sum_by_key(bins, counts, presorted=True)
        return tables.error_sizes(bins), counts

    @cached_property
    def mse(self) -> Metric:
        """Its interval needs the histogram, so a brief evaluation has none."""
        margin = None if self._brief else _margin_of_squares(*self.histogram)
        return _positive(self.squares / (self.count * ONE), margin)


def _rmse(d: Digest) -> Metric:
    return Metric(*(each and math.sqrt(each) for each in (d.mse.value, d.mse.low, d.mse.high)))


def _mape(d: Digest) -> Metric:
    return _positive(*_mean(d.nonzero, d.relative, d.relative_squares)) if d.nonzero else UNDEFINED


def _bias(d: Digest) -> Metric:
    bias, margin = _mean(d.count, d.errors, d.squares)
    return Metric(bias) if margin is None else Metric(bias, bias - margin, bias + margin)


def _r2(d: Digest) -> Metric:
    if (variation := d.label_variation) <= 0:
        return UNDEFINED
    unexplained = min(d.count * d.squares * ONE, variation * int(sys.float_info.max))
    return Metric((variation - unexplained) / variation)


def _percentile(share: float, d: Digest) -> Metric:
    """Interpolated between ranks, as numpy does. An interval needs enough errors on both sides of it."""
    sizes, counts = d.histogram
    ends = counts.cumsum()
    last = round(ends[-1]) - 1

    def at(rank: float) -> float:
        below, above = sizes[ends.searchsorted([math.floor(rank), math.ceil(rank)], side="right")].tolist()
        return float(below + (above - below) * (rank % 1))

    rank, reach = last * share, Z95 * math.sqrt((last + 1) * share * (1 - share)) + 0.5
    bounds = (at(rank - reach), at(rank + reach)) if reach <= min(rank, last - rank) else ()
    return Metric(at(rank), *bounds)


_error = partial(MetricSpec, high=math.inf, higher_is_better=False)
_main = partial(_error, exports_interval=True, by_segment=True)
SPECS = (
    _main(
        "mae",
        "MAE",
        "Mean absolute error",
        formula=lambda d: _positive(*_mean(d.count, d.absolute_errors, d.squares)),
        part_intervals=True,
    ),
    _error("mse", "MSE", "Mean squared error", formula=lambda d: d.mse),
    _main("rmse", "RMSE", "Root mean squared error", formula=_rmse),
    _main(
        "mape",
        "MAPE",
        "Mean absolute error as a fraction of the label, without labels of 0",
        formula=_mape,
        is_percent=True,
    ),
    _main(
        "bias",
        "Bias",
        "Mean of the value less the label",
        formula=_bias,
        low=-math.inf,
        higher_is_better=None,
        signs=("predicts too low", "predicts too high"),
    ),
    MetricSpec(
        "r2", "R²", "Share of the labels' variance that the values explain", formula=_r2, low=-math.inf
    ),
    *(
        _error(
            f"absolute_error_p{percent}",
            f"Absolute error, p{percent}",
            f"The absolute error that {percent}% of predictions are within",
            formula=partial(_percentile, percent / 100),
            needs_histogram=True,
        )
        for percent in (50, 90, 99)
    ),
)


def evaluate(totals: Totals, brief: bool) -> Evaluation:
    count, zeros = totals.count(), round(totals.dense(tables.ZERO_LABELS)[0])
    result = Evaluation({spec.name: UNDEFINED for spec in SPECS}, counts={"zero_labels": zeros})
    if count == 0:
        return result
    result.metrics = evaluated(SPECS, Digest(totals, count, zeros, brief), brief)
    if zeros:
        effect = "leaves them out" if zeros < count else "is undefined"
        result.notes.append(f"{zeros:,} of {count:,} labels are 0, so mape {effect}.")
    if result.metrics["r2"].value is None:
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
    count, largest = round(counts.sum()), float(sizes[-1])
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
