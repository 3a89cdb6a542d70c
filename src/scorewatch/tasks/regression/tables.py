"""What is counted of a regression model. An error is the value less the label."""

import numpy as np

from scorewatch.counts.schema import Outcome
from scorewatch.counts.tables import FEW_DIGITS, Table
from scorewatch.stats.arrays import Array
from scorewatch.stats.exact_sums import PLACES, exact_squares
from scorewatch.stats.grid import RAW_SCORES
from scorewatch.tasks.cases import Count

# The two outcomes, whose labels may come at different speeds: a delivery that is late is also labelled late.
TOO_LOW, NOT_TOO_LOW = 0, 1
OUTCOMES = (
    Outcome("below_label", "Predicted too low", "warm"),
    Outcome("at_or_above_label", "Predicted too high, or exactly", "main"),
)
# Past this size, a square could overflow.
LARGEST = 1e100
# A label nearer to 0 counts as 0 for the relative error, whose square could overflow too.
_SMALLEST_DIVISOR = 1e-50

# The quantities that are summed. The first two are the absolute error in each outcome.
SHORTFALL, EXCESS, SQUARED_ERROR, LABEL, SQUARED_LABEL, RELATIVE_ERROR, SQUARED_RELATIVE_ERROR = range(7)
# By (quantity, place of the digit).
SUMS = Table("exact_sums", (7, PLACES), is_exact=True)
ZERO_LABELS = Table("zero_labels", (1,))
VALUES = Table("values", (RAW_SCORES.size,), amount_digits=0)

# An error's bin is its float64 rounded to 6 bits of mantissa: within 0.8%, and exact for integers to 128.
_DROPPED_BITS = 46
BINS_AN_OCTAVE = 64
# By (outcome, bin of the absolute error).
ERRORS = Table("errors", (2, 2**17), pooling=BINS_AN_OCTAVE, amount_digits=FEW_DIGITS)


def error_bins(sizes: Array) -> Array:
    return (sizes.view(np.int64) + (1 << _DROPPED_BITS - 1)) >> _DROPPED_BITS


def error_sizes(bins: Array) -> Array:
    """The absolute error that each bin stands for."""
    return (bins.astype(np.int64) << _DROPPED_BITS).view(np.float64)


def error_counts(values: Array, labels: Array, outcomes: Array) -> list[Count]:
    """What labelled predictions add to the tables."""
    sizes = np.abs(values - labels)
    is_zero = np.abs(labels) < _SMALLEST_DIVISOR
    relative = sizes / np.where(is_zero, np.inf, np.abs(labels))
    summed: list[tuple[Array | int, Array]] = [
        (outcomes, sizes),
        (SQUARED_ERROR, sizes**2),
        (LABEL, labels),
        # R² takes the squared mean from the mean square, and with a large mean only their last bits differ.
        *((SQUARED_LABEL, part) for part in exact_squares(labels)),
        (RELATIVE_ERROR, relative),
        (SQUARED_RELATIVE_ERROR, relative**2),
    ]
    return [
        Count(ERRORS, outcomes * ERRORS.shape[1] + error_bins(sizes)),
        Count(ZERO_LABELS, 0, rows=np.flatnonzero(is_zero)),
        *(Count(SUMS, quantity, numbers) for quantity, numbers in summed),
    ]
