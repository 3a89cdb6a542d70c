"""The metrics of a classifier with many classes, from its sparse counts."""

import math

import numpy as np

from scorewatch.results import Metric, Metrics
from scorewatch.stats.arrays import Array
from scorewatch.stats.confusion import Confusion
from scorewatch.stats.curves import Sketch, sketch_of
from scorewatch.stats.intervals import rate, ratio, unit_mean_of_sums

CLASS_RATES = ("precision", "recall", "f1", "specificity")


def class_confusions(actual: Array, predicted: Array, counts: Array) -> dict[int, Confusion]:
    """Each class against the rest, for the classes that occur as either."""
    size = int(max(actual.max(initial=-1), predicted.max(initial=-1))) + 1
    right = actual == predicted
    tp = np.bincount(actual[right], counts[right], size)
    fn = np.bincount(actual, counts, size) - tp
    fp = np.bincount(predicted, counts, size) - tp
    cells = np.stack([counts.sum() - tp - fn - fp, fn, fp, tp], axis=1).astype(np.int64)
    return {code: Confusion(*cells[code].tolist()) for code in np.flatnonzero(tp + fn + fp).tolist()}


def averages(confusions: dict[int, Confusion]) -> Metrics:
    """Accuracy, MCC, and the macro and weighted rates. In those, a class's undefined rate counts as 0."""
    tn, fn, fp, tp = np.array(list(confusions.values()), np.float64).reshape(-1, 4).T
    support, flagged = tp + fn, tp + fp
    total, right = float(support.sum()), float(tp.sum())
    fractions = {
        "precision": (tp, flagged),
        "recall": (tp, support),
        "f1": (2 * tp, flagged + support),
        "specificity": (tn, tn + fp),
    }
    metrics = {"accuracy": rate(right, total)}
    weighted = {}
    for name, (hits, trials) in fractions.items():
        rates = hits / np.maximum(trials, 1)
        # fsum, so that the order of the class codes cannot move the last digit.
        metrics[name] = Metric(math.fsum(rates) / len(rates) if trials.any() else None)
        if name != "specificity":
            weighted[f"{name}_weighted"] = Metric(ratio(math.fsum(rates * support), total))
    spread = (total**2 - math.fsum(flagged**2)) * (total**2 - math.fsum(support**2))
    agreement = right * total - math.fsum(flagged * support)
    return metrics | weighted | {"mcc": Metric(ratio(agreement, math.sqrt(max(spread, 0))))}


def rank_metrics(ranks: Array, counts: Array, cutoffs: list[int]) -> Metrics:
    """Top-K accuracy and NDCG from the places of the true class, where 0 stands for none."""
    total = int(counts.sum())
    metrics = {}
    for k in cutoffs:
        metrics[f"top_k_accuracy@{k}"] = rate(int(counts[(ranks > 0) & (ranks <= k)].sum()), total)
    for k in cutoffs:
        within = (ranks > 0) & (ranks <= k)
        gains = 1 / np.log2(ranks[within] + 1)
        sums = (float((counts[within] * gains**power).sum()) for power in (1, 2))
        metrics[f"ndcg@{k}"] = unit_mean_of_sums(total, *sums)
    return metrics


def one_against_rest(cells: tuple[Array, ...], counts: Array, support: int, total: int) -> Sketch:
    """One class's scores, from counts by (is the true class, bin). With no score it ranks lowest."""
    is_true, bins = cells
    unscored = np.array([total - support, support]) - np.bincount(is_true, counts, 2)
    return sketch_of(np.append(bins, [0, 0]), np.append(is_true, [0, 1]), np.append(counts, unscored))
