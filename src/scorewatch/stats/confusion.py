"""The metrics of a two-by-two confusion matrix."""

import math
from collections.abc import Callable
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


def f1(c: Confusion) -> Metric:
    # F1 is a rising function of tp / (tp + fp + fn), a plain rate, so that rate's interval carries over.
    involved = c.tp + c.fp + c.fn
    if involved == 0:
        return UNDEFINED
    low, high = (2 * overlap / (1 + overlap) for overlap in wilson(c.tp / involved, involved))
    value = 2 * c.tp / (involved + c.tp)
    return Metric(value, min(low, value), max(high, value))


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


RATES: dict[str, Callable[[Confusion], Metric]] = {
    "accuracy": lambda c: rate(c.tp + c.tn, sum(c)),
    "precision": lambda c: rate(c.tp, c.tp + c.fp),
    "recall": lambda c: rate(c.tp, c.tp + c.fn),
    "f1": f1,
    "specificity": lambda c: rate(c.tn, c.tn + c.fp),
    "false_positive_rate": lambda c: rate(c.fp, c.tn + c.fp),
    "false_negative_rate": lambda c: rate(c.fn, c.tp + c.fn),
    "negative_predictive_value": lambda c: rate(c.tn, c.tn + c.fn),
    "false_discovery_rate": lambda c: rate(c.fp, c.tp + c.fp),
    "false_omission_rate": lambda c: rate(c.fn, c.tn + c.fn),
    "prevalence": lambda c: rate(c.tp + c.fn, sum(c)),
    "positive_likelihood_ratio": lambda c: Metric(ratio(c.tp * (c.tn + c.fp), c.fp * (c.tp + c.fn))),
    "negative_likelihood_ratio": lambda c: Metric(ratio(c.fn * (c.tn + c.fp), c.tn * (c.tp + c.fn))),
    "diagnostic_odds_ratio": lambda c: Metric(ratio(c.tp * c.tn, c.fp * c.fn)),
    "balanced_accuracy": balanced_accuracy,
    "mcc": mcc,
}
