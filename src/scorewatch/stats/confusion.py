"""The metrics of a two-by-two confusion matrix."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from operator import mul
from typing import NamedTuple

from scorewatch.results import UNDEFINED, Metric
from scorewatch.stats.intervals import rate, ratio, wilson


class Confusion(NamedTuple):
    """The four cells, in the order of every table that has them: by decision, then by actual class."""

    tn: float
    fn: float
    fp: float
    tp: float

    def to_dict(self) -> dict[str, float]:
        """As a report gives them, which is how scikit-learn flattens its matrix."""
        return {"tn": self.tn, "fp": self.fp, "fn": self.fn, "tp": self.tp}


TN, FN, FP, TP = range(4)


@dataclass(frozen=True)
class Ratio:
    """A rate, as the weight of each cell of `Confusion` in its numerator and in its denominator."""

    above: tuple[int, ...]
    below: tuple[int, ...]

    @property
    def sides(self) -> tuple[tuple[int, ...], ...]:
        """The cells that count for it, and those against."""
        cells = [cell for cell in range(4) if self.below[cell]]
        return tuple(
            tuple(cell for cell in cells if bool(self.above[cell]) == side) for side in (True, False)
        )

    def __call__(self, c: Confusion) -> Metric:
        return rate(sum(map(mul, c, self.above)), sum(map(mul, c, self.below)))


class _F1(Ratio):
    def __call__(self, c: Confusion) -> Metric:
        # F1 is a rising function of tp / (tp + fp + fn), a plain rate, so that rate's interval carries over.
        involved = c.tp + c.fp + c.fn
        if involved == 0:
            return UNDEFINED
        low, high = (2 * overlap / (1 + overlap) for overlap in wilson(c.tp / involved, involved))
        value = 2 * c.tp / (involved + c.tp)
        return Metric(value, min(low, value), max(high, value))


def share(part: Collection[int], whole: Collection[int]) -> Ratio:
    """Of some cells, among others that include them."""
    return Ratio(*(tuple(int(cell in own) for cell in range(4)) for own in (part, whole)))


precision = share([TP], [TP, FP])
recall = share([TP], [TP, FN])
specificity = share([TN], [TN, FP])
f1 = _F1((0, 0, 0, 2), (0, 1, 1, 2))


def balanced_accuracy(c: Confusion) -> Metric:
    sides = [(c.tp, c.tp + c.fn), (c.tn, c.tn + c.fp)]
    if any(trials == 0 for _, trials in sides):
        return UNDEFINED
    shares = [(hits / trials, *wilson(hits / trials, trials)) for hits, trials in sides]
    mean = sum(share for share, _, _ in shares) / 2
    # The two rates are independent, so their margins add in quadrature.
    below = math.hypot(*(share - low for share, low, _ in shares)) / 2
    above = math.hypot(*(high - share for share, _, high in shares)) / 2
    return Metric(mean, mean - below, mean + above)


def mcc(c: Confusion) -> Metric:
    margins = (c.tp + c.fp) * (c.tp + c.fn) * (c.tn + c.fp) * (c.tn + c.fn)
    return Metric(ratio(c.tp * c.tn - c.fp * c.fn, math.sqrt(margins)))
