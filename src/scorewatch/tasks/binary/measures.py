"""The time series of a binary model's rates and AUC, weighted for label delay."""

import numpy as np

from scorewatch.counts.tables import LABELLED, PLANES, Table
from scorewatch.delays.cohorts import Cohorts, Decisions, Weights
from scorewatch.stats.arrays import Array
from scorewatch.stats.confusion import FN, FP
from scorewatch.stats.drift import quantile_cuts
from scorewatch.stats.estimates import auc_reader
from scorewatch.stats.scan import TimeSeries
from scorewatch.tasks.binary.tables import CONFUSION
from scorewatch.tasks.measures import Grouping, rate_factors

# The outcomes by (decision, actual).
_OUTCOMES = np.arange(CONFUSION.size).reshape(CONFUSION.shape)
_AUC_BINS, _AUC_BINS_IN_SEARCH = 64, 16
_COUNTS_FOR_CUTS = 50_000


def _weights(cohorts: Cohorts, silent_class: int | None, outcomes: list[int] | None = None) -> Weights:
    """With no `outcomes`, for all that occur."""
    counts = cohorts.entries(CONFUSION).dense(cohorts.rows, CONFUSION)
    if outcomes is None:
        occurs = counts[:, LABELLED].any(axis=0) if silent_class is None else counts.any(axis=(0, 1, 3))
        outcomes = _OUTCOMES[occurs].ravel().tolist()
    decisions = Decisions(
        counts.reshape(cohorts.rows, PLANES, CONFUSION.size),
        alternative=_OUTCOMES[:, ::-1].ravel().tolist(),
        mistakes=(FN, FP),
        never_labelled=() if silent_class is None else _OUTCOMES[:, silent_class].tolist(),
    )
    return cohorts.weights(outcomes, decisions)


def rate_series(silent_class: int | None, good: list[int], bad: list[int], grouping: Grouping) -> TimeSeries:
    factors = rate_factors(_weights(grouping.cohorts, silent_class, good + bad), good, bad)
    entries = grouping.entries(CONFUSION)
    return grouping.series(grouping.columns(entries, entries.place, *factors))


def auc_series(silent_class: int | None, scores: Table, grouping: Grouping) -> TimeSeries:
    cohorts, size = grouping.cohorts, scores.shape[-1]
    weights = _weights(cohorts, silent_class)
    # By (row, plane and outcome, the class that it counts for).
    by_class = weights.by_outcome.reshape(cohorts.rows, PLANES * CONFUSION.size, -1, 2).sum(axis=2)
    widths = np.diff(
        _cuts(cohorts, scores, _AUC_BINS if grouping.groups is None else _AUC_BINS_IN_SEARCH),
        prepend=0,
        append=size,
    )
    entries = grouping.entries(scores)
    cells = entries.place // size
    columns = np.repeat(np.arange(len(widths)), widths)[entries.place - cells * size]
    places = entries.row * by_class.shape[1] + cells
    histograms = [
        grouping.summed(entries, by_class[..., side].ravel()[places], columns, len(widths)) for side in (0, 1)
    ]
    confusion, trials = grouping.entries(CONFUSION), by_class[..., 1]
    head = grouping.columns(confusion, confusion.place, trials, trials * weights.error[:, None])
    return grouping.series([*head, *histograms], auc_reader(widths == 1))


def _cuts(cohorts: Cohorts, scores: Table, parts: int) -> Array:
    """Where to merge score bins, so that both classes keep their detail in new buckets as in old."""
    entries, size = cohorts.entries(scores), scores.shape[-1]
    sample = entries.where(slice(None, None, len(entries.row) // _COUNTS_FOR_CUTS + 1))
    recency = 1 / (cohorts.events.sum(axis=1)[::-1].cumsum()[::-1] + 200)
    weights = (sample.amount * recency[sample.row]).clip(0)
    by_class = np.bincount(sample.place % (2 * size), weights, 2 * size).reshape(2, size)
    return quantile_cuts(
        (by_class / np.maximum(by_class.sum(axis=1, keepdims=True), 1e-300)).sum(axis=0), parts
    )
