"""The metrics that each task's alarms watch, as tracks of like-for-like counts. A new one is a row here."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from scorewatch.alarms.cohorts import Weights
from scorewatch.alarms.sources import Layout, Source
from scorewatch.counts.tables import CLASS_AXIS, LABELLED, PLANES
from scorewatch.reports.early.entries import Entries
from scorewatch.stats.arrays import Array
from scorewatch.stats.drift import quantile_cuts
from scorewatch.stats.levels import Reader, auc_reader, read_mean, read_rate
from scorewatch.stats.scan import Track
from scorewatch.tasks import binary, multiclass, ranking
from scorewatch.tasks.base import Task

_TN, _FN, _FP, _TP = range(4)
_OUTCOMES = binary.CONFUSION.size
_WRONG, _RIGHT = range(2)

_AUC_BINS, _AUC_BINS_IN_SEARCH = 64, 16
_COUNTS_FOR_CUTS = 50_000


class Measure(NamedTuple):
    kind: str
    title: str
    build: Callable[[Source, Layout], Track]
    # Its groups are classes, where another measure's are the values of a segment.
    by_class: bool = False
    # The outcomes that it is made of, if `recall_floor` applies to it.
    floor_outcomes: tuple[int, ...] = ()


def measures_of(task: Task) -> list[Measure]:
    if isinstance(task, binary.Binary):
        return [
            Measure("recall_drop", "Recall", partial(_binary_rate, task, [_TP], [_FN]), False, (_TP, _FN)),
            Measure("precision_drop", "Precision", partial(_binary_rate, task, [_TP], [_FP])),
            Measure("auc_drop", "ROC AUC", partial(_binary_auc, task)),
        ]
    if isinstance(task, multiclass.Multiclass):
        return [
            Measure("accuracy_drop", "Accuracy", partial(_accuracy, task)),
            Measure("recall_drop", "Recall", partial(_class_recall, task), True, (_RIGHT, _WRONG)),
        ]
    assert isinstance(task, ranking.Ranking)
    return [Measure("ndcg_drop", f"NDCG@{task.settings.cutoffs[-1]}", partial(_ndcg, task))]


def error_track(task: Task, source: Source, layout: Layout) -> Track:
    """A track whose value is 1 less the error rate. A ranking's error is what its NDCG lacks."""
    if isinstance(task, binary.Binary):
        return _binary_rate(task, [_TN, _TP], [_FN, _FP], source, layout)
    return measures_of(task)[0].build(source, layout)


def _placed(layout: Layout, entries: Entries) -> Entries:
    """With a row for each (period, group). One spare group takes the counts that belong to none."""
    rows = np.arange(int(entries.row.max(initial=0)) + 1)
    periods = layout.first_rows.searchsorted(rows, side="right") - 1
    if layout.groups is None:
        return entries._replace(row=periods[entries.row])
    groups = layout.group_count + 1
    return entries._replace(row=(periods * groups)[entries.row] + (layout.groups % groups)[entries.code])


def _summed(layout: Layout, placed: Entries, columns: Array | int, width: int, weights: Array) -> Array:
    """By (period, group, column)."""
    periods, groups = len(layout.first_rows), layout.group_count + (layout.groups is not None)
    sums = placed.by_row(periods * groups, columns, width, weights)
    return sums.reshape(periods, groups, width)[:, : layout.group_count]


def _track(source: Source, layout: Layout, columns: list[Array], read: Reader) -> Track:
    sums = np.concatenate(columns, axis=2)
    ends = source.ages.ends[np.append(layout.first_rows[1:], source.rows) - 1]
    track = Track(source.ages.starts[layout.first_rows], ends, sums, read)
    return track.rows(np.count_nonzero(sums, axis=(1, 2)) > 0)


def _tallies(layout: Layout, entries: Entries, cells: Array, *factors: Array) -> list[Array]:
    """One column for each array of factors by (row, cell), where `cells` is each entry's."""
    at, placed = entries.row * factors[0].shape[1] + cells, _placed(layout, entries)
    return [_summed(layout, placed, 0, 1, factor.ravel()[at]) for factor in factors]


def _rate_factors(weights: Weights, good: list[int], bad: list[int]) -> tuple[Array, Array, Array]:
    """Trials, doubt and successes, by (row, plane and outcome)."""
    by_cell = weights.by_outcome.reshape(len(weights.doubt), -1, weights.by_outcome.shape[-1])
    trials = by_cell[..., good + bad].sum(axis=2)
    return trials, trials * weights.doubt[:, None], by_cell[..., good].sum(axis=2)


def _binary_weights(task: binary.Binary, source: Source, outcomes: list[int] | None = None) -> Weights:
    counts = (
        source.entries(binary.CONFUSION).dense(source.rows, binary.CONFUSION).reshape(-1, PLANES, _OUTCOMES)
    )
    silent = None if task.settings.missing_label is None else task.presumed
    if outcomes is None:
        seen = counts[:, LABELLED].any(axis=0)
        if silent is not None:
            seen = np.repeat(counts.reshape(-1, _OUTCOMES // 2, 2).any(axis=(0, 2)), 2)
        outcomes = np.flatnonzero(seen).tolist()
    return source.cohorts.weights(outcomes, silent, counts)


def _binary_rate(
    task: binary.Binary, good: list[int], bad: list[int], source: Source, layout: Layout
) -> Track:
    factors = _rate_factors(_binary_weights(task, source, good + bad), good, bad)
    entries = layout.entries(binary.CONFUSION)
    return _track(source, layout, _tallies(layout, entries, entries.place, *factors), read_rate)


def _binary_auc(task: binary.Binary, source: Source, layout: Layout) -> Track:
    weights = _binary_weights(task, source)
    # By (row, plane and outcome, the class that it counts for).
    by_class = weights.by_outcome.reshape(source.rows, PLANES * _OUTCOMES, -1, 2).sum(axis=2)
    entries, size = layout.entries(task.scores), task.grid.size
    cells = entries.place // size
    bins = entries.place - cells * size
    parts = _AUC_BINS if layout.groups is None else _AUC_BINS_IN_SEARCH
    cuts = _cuts(source, source.entries(task.scores), size, parts)
    width = len(cuts) + 1
    columns = np.repeat(np.arange(width), np.diff(cuts, prepend=0, append=size))[bins]
    at, placed = entries.row * by_class.shape[1] + cells, _placed(layout, entries)
    histograms = [_summed(layout, placed, columns, width, by_class[..., side].ravel()[at]) for side in (0, 1)]

    confusion = layout.entries(binary.CONFUSION)
    trials = by_class[..., 1]
    head = _tallies(layout, confusion, confusion.place, trials, trials * weights.doubt[:, None])
    is_exact = np.diff(cuts, prepend=0, append=size) == 1
    return _track(source, layout, [*head, *histograms], auc_reader(is_exact))


def _cuts(source: Source, entries: Entries, size: int, parts: int) -> Array:
    """Where to merge score bins, so that both classes keep their detail in new buckets as in old."""
    sample = entries.where(slice(None, None, len(entries.row) // _COUNTS_FOR_CUTS + 1))
    cells, bins = np.divmod(sample.place, size)
    recency = 1 / (source.events.sum(axis=1)[::-1].cumsum()[::-1] + 200)
    weights = (sample.amount * recency[sample.row]).clip(0)
    by_class = np.bincount(cells % 2 * size + bins, weights, 2 * size).reshape(2, size)
    return quantile_cuts(
        (by_class / np.maximum(by_class.sum(axis=1, keepdims=True), 1e-300)).sum(axis=0), parts
    )


def _right_or_wrong(entries: Entries) -> tuple[Array, Array]:
    """Each confusion entry's true class, and its place among (plane, was right)."""
    rest, predicted = np.divmod(entries.place, CLASS_AXIS)
    plane, actual = np.divmod(rest, CLASS_AXIS)
    return actual, 2 * plane + (actual == predicted)


def _settled_only(source: Source) -> Weights:
    """For a metric that needs a multiclass model's silent class, which shows only past the horizon."""
    by_outcome = source.cohorts.is_complete[:, None, None, None] * np.ones((PLANES, 1, 1)) * np.eye(2)
    return Weights(by_outcome, np.zeros(source.rows))


def _accuracy(task: multiclass.Multiclass, source: Source, layout: Layout) -> Track:
    weights = source.cohorts.weights([_WRONG, _RIGHT]) if task.presumed is None else _settled_only(source)
    entries = layout.entries(multiclass.CONFUSION)
    columns = _tallies(
        layout, entries, _right_or_wrong(entries)[1], *_rate_factors(weights, [_RIGHT], [_WRONG])
    )
    return _track(source, layout, columns, read_rate)


def _class_recall(task: multiclass.Multiclass, source: Source, layout: Layout) -> Track:
    """The layout's groups are by class code."""
    entries = layout.entries(multiclass.CONFUSION)
    actual, cells = _right_or_wrong(entries)
    loud = _rate_factors(source.cohorts.weights([_WRONG, _RIGHT]), [_RIGHT], [_WRONG])
    silent = _rate_factors(_settled_only(source), [_RIGHT], [_WRONG])
    factors = [np.concatenate(pair, axis=1) for pair in zip(loud, silent, strict=True)]
    cells += 2 * PLANES * (actual == task.presumed)
    return _track(source, layout, _tallies(layout, entries._replace(code=actual), cells, *factors), read_rate)


def _ndcg(task: ranking.Ranking, source: Source, layout: Layout) -> Track:
    weights = source.cohorts.weights([ranking.POOR, ranking.GOOD])
    trials, doubt, _ = _rate_factors(weights, [ranking.GOOD], [ranking.POOR])
    queries, sums = layout.entries(ranking.QUERIES), layout.entries(task.sums)
    outcomes, metrics, powers = np.unravel_index(sums.place, task.sums.shape)
    wanted = metrics == task.metric_names.index(f"ndcg@{task.settings.cutoffs[-1]}")
    sums = sums.where(wanted)
    moments = _summed(layout, _placed(layout, sums), powers[wanted], 2, trials[sums.row, outcomes[wanted]])
    return _track(
        source, layout, [*_tallies(layout, queries, queries.place, trials, doubt), moments], read_mean
    )
