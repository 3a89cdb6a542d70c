"""The metrics of a classifier with many classes, from its sparse counts."""

import math
from collections.abc import Iterable

import numpy as np

from scorewatch.results import Metric
from scorewatch.stats.arrays import Array
from scorewatch.stats.confusion import FN, TP, Ratio
from scorewatch.stats.curves import Sketch, sketch_of
from scorewatch.stats.intervals import rate, ratio, unit_mean_of_sums


def class_confusions(actual: Array, predicted: Array, counts: Array) -> tuple[Array, Array]:
    """The classes that occur as either, and for each a row of the cells of `Confusion` against the rest."""
    size = int(max(actual.max(initial=-1), predicted.max(initial=-1))) + 1
    right = actual == predicted
    tp = np.bincount(actual[right], counts[right], size)
    fn = np.bincount(actual, counts, size) - tp
    fp = np.bincount(predicted, counts, size) - tp
    # Of expected counts, under half a case is no case.
    codes = np.flatnonzero(tp + fn + fp >= 0.5)
    return codes, np.stack([(counts.sum() - tp - fn - fp).clip(0), fn, fp, tp], axis=1)[codes].astype(
        np.float64
    )


def _class_rates(cells: Array, of: Ratio) -> Array:
    """In an average, a class's undefined rate counts as 0."""
    return cells @ of.above / np.maximum(cells @ of.below, 1e-300)


def macro_average(cells: Array, of: Ratio) -> Metric:
    # fsum, so that the order of the class codes cannot move the last digit.
    return Metric(math.fsum(_class_rates(cells, of)) / len(cells) if (cells @ of.below).any() else None)


def weighted_average(cells: Array, of: Ratio) -> Metric:
    support = cells[:, TP] + cells[:, FN]
    return Metric(ratio(math.fsum(_class_rates(cells, of) * support), float(support.sum())))


def mean_area(areas: Iterable[Metric]) -> Metric:
    """Of the classes whose AUC is defined."""
    defined = [area for area in areas if area.value is not None]
    return Metric(
        ratio(math.fsum(area.value or 0 for area in defined), len(defined)),
        error_bound=ratio(math.fsum(area.error_bound or 0 for area in defined), len(defined)),
    )


def accuracy(cells: Array) -> Metric:
    return rate(float(cells[:, TP].sum()), float(cells[:, [TP, FN]].sum()))


def mcc(cells: Array) -> Metric:
    _, fn, fp, tp = cells.T
    support, flagged = tp + fn, tp + fp
    total, right = float(support.sum()), float(tp.sum())
    spread = (total**2 - math.fsum(flagged**2)) * (total**2 - math.fsum(support**2))
    return Metric(ratio(right * total - math.fsum(flagged * support), math.sqrt(max(spread, 0))))


def top_k_accuracy(ranks: Array, counts: Array, k: int) -> Metric:
    """From the places of the true class, where 0 stands for none."""
    return rate(counts[(ranks > 0) & (ranks <= k)].sum().item(), counts.sum().item())


def ndcg(ranks: Array, counts: Array, k: int) -> Metric:
    within = (ranks > 0) & (ranks <= k)
    gains = 1 / np.log2(ranks[within] + 1)
    sums = (float((counts[within] * gains**power).sum()) for power in (1, 2))
    return unit_mean_of_sums(counts.sum().item(), *sums)


def one_against_rest(cells: tuple[Array, ...], counts: Array, support: int, total: int) -> Sketch:
    """One class's scores, from counts by (is the true class, bin). With no score it ranks lowest."""
    is_true, bins = cells
    unscored = np.array([total - support, support]) - np.bincount(is_true, counts, 2)
    return sketch_of(np.append(bins, [0, 0]), np.append(is_true, [0, 1]), np.append(counts, unscored.clip(0)))
