"""The time series of a binary model's rates and AUC, weighted for label delay."""

import numpy as np

from scorewatch.counts.delays.cohorts import Cohorts, Decisions, Weights
from scorewatch.counts.reader import Entries
from scorewatch.counts.tables import LABELLED, PLANES, Table
from scorewatch.stats.arrays import Array, divided
from scorewatch.stats.confusion import FN, FP
from scorewatch.stats.drift import quantile_cuts
from scorewatch.stats.estimates import auc_reader
from scorewatch.stats.scan import TimeSeries
from scorewatch.tasks.binary.sample import NO_SCORE, Sample, ScoredCounts, scored_counts
from scorewatch.tasks.binary.tables import CONFUSION
from scorewatch.tasks.measures import Grouping, rate_factors

# The outcomes by (decision, actual).
_OUTCOMES = np.arange(CONFUSION.size).reshape(CONFUSION.shape)
_AUC_BINS, _AUC_BINS_IN_SEARCH = 64, 16
_COUNTS_FOR_CUTS = 50_000


def _weights(cohorts: Cohorts, silent_class: int | None, outcomes: list[int] | None = None) -> Weights:
    """With no `outcomes`, for all that occur."""
    key = (Weights, silent_class, *(outcomes or ()))
    return cohorts.derived(key, lambda: _new_weights(cohorts, silent_class, outcomes))


def _new_weights(cohorts: Cohorts, silent_class: int | None, outcomes: list[int] | None) -> Weights:
    counts = cohorts.entries(CONFUSION).dense(cohorts.rows, CONFUSION)
    if outcomes is None:
        occurs = np.asarray(counts.any(axis=(0, 1, 3)))
        if silent_class is None:
            awaited = cohorts.occurring.reshape(CONFUSION.shape) & occurs[:, None]
            occurs = counts[:, LABELLED].any(axis=0) | awaited
        outcomes = _OUTCOMES[occurs].ravel().tolist()
    decisions = Decisions(
        counts.reshape(cohorts.rows, PLANES, CONFUSION.size),
        alternative=_OUTCOMES[:, ::-1].ravel().tolist(),
        mistakes=(FN, FP),
        never_labelled=() if silent_class is None else _OUTCOMES[:, silent_class].tolist(),
    )
    return cohorts.weights(outcomes, decisions)


def sample_of(cohorts: Cohorts, scores: Table) -> Sample:
    return cohorts.derived(Sample, lambda: Sample(cohorts, scores, _weights(cohorts, None)))


def rate_series(silent_class: int | None, good: list[int], bad: list[int], grouping: Grouping) -> TimeSeries:
    factors = rate_factors(_weights(grouping.cohorts, silent_class, good + bad), good, bad)
    entries = grouping.entries(CONFUSION)
    return grouping.series(grouping.columns(entries, entries.place, *factors))


def sampled_rate_series(scores: Table, good: list[int], bad: list[int], grouping: Grouping) -> TimeSeries:
    """Over all predictions, with each bucket scaled down to the number of labels that it is worth."""
    sample = sample_of(grouping.cohorts, scores)
    labels = (sample.class_shares * sample.predictions[:, None])[:, None] * np.eye(3)[
        sample.decisions, :, None
    ]
    good_total, bad_total = (labels.sum(axis=0).ravel()[own].sum() + 0.5 for own in (good, bad))
    good_effect, bad_effect = (sample.design_effects()[:, own].max(axis=1) for own in (good, bad))
    # The rarer side of a rate makes most of its variance.
    effects = (bad_total * good_effect + good_total * bad_effect) / (good_total + bad_total)
    counts, entries, weights = _weighted_labels(sample, scores, grouping, effects)
    trials = weights * np.isin(counts.outcome, good + bad)
    columns = (trials, trials * sample.weights.error[counts.row], weights * np.isin(counts.outcome, good))
    return grouping.series(grouping.each_summed(entries, columns))


def _weighted_labels(
    sample: Sample, scores: Table, grouping: Grouping, design_effects: Array
) -> tuple[ScoredCounts, Entries, Array]:
    counts = scored_counts(grouping.entries(CONFUSION), grouping.entries(scores), scores)
    weights = sample.delay_weights(counts) * sample.predictions_a_label[sample.stratum_of(counts)]
    return (
        counts,
        Entries(counts.row, counts.code, counts.bin, counts.amount),
        weights / design_effects[counts.row],
    )


def auc_series(silent_class: int | None, scores: Table, grouping: Grouping) -> TimeSeries:
    weights = _weights(grouping.cohorts, silent_class)
    # By (row, plane and outcome, the class that it counts for).
    by_class = weights.by_outcome.reshape(len(weights.error), PLANES * CONFUSION.size, -1, 2).sum(axis=2)
    entries = grouping.entries(scores)
    cells, bins = divided(entries.place, scores.shape[-1])
    places = entries.row * by_class.shape[1] + cells
    negative, positive = (by_class[..., side].ravel()[places] for side in (0, 1))
    return _auc_series(scores, grouping, entries._replace(place=bins), negative, positive, weights.error)


def sampled_auc_series(scores: Table, grouping: Grouping) -> TimeSeries:
    sample = sample_of(grouping.cohorts, scores)
    counts, entries, weights = _weighted_labels(sample, scores, grouping, sample.design_effects().max(axis=1))
    scored = counts.bin != NO_SCORE
    negative, positive = ((weights * (counts.actual == side))[scored] for side in (0, 1))
    return _auc_series(scores, grouping, entries.where(scored), negative, positive, sample.weights.error)


def _auc_series(
    scores: Table, grouping: Grouping, entries: Entries, negative: Array, positive: Array, errors: Array
) -> TimeSeries:
    """Each entry's place is its score bin, and it counts for each class by these weights."""
    parts = _AUC_BINS if grouping.groups is None else _AUC_BINS_IN_SEARCH
    masses = grouping.cohorts.derived(_bin_masses, lambda: _bin_masses(grouping.cohorts, scores))
    widths = np.diff(quantile_cuts(masses, parts), prepend=0, append=scores.shape[-1])
    columns = np.repeat(np.arange(len(widths)), widths)[entries.place]
    negatives, positives, weighted_errors = grouping.each_summed(
        entries, (negative, positive, positive * errors[entries.row]), columns, len(widths)
    )
    head = [own.sum(axis=2, keepdims=True) for own in (positives, weighted_errors)]
    return grouping.series([*head, negatives, positives], auc_reader(widths == 1))


def _bin_masses(cohorts: Cohorts, scores: Table) -> Array:
    """What to merge score bins by, so that both classes keep their detail in new buckets as in old."""
    entries, size = cohorts.entries(scores), scores.shape[-1]
    sample = entries.where(slice(None, None, len(entries.row) // _COUNTS_FOR_CUTS + 1))
    recency = 1 / (cohorts.events.sum(axis=1)[::-1].cumsum()[::-1] + 200)
    weights = (sample.amount * recency[sample.row]).clip(0)
    by_class = np.bincount(divided(sample.place, 2 * size)[1], weights, 2 * size).reshape(2, size)
    masses: Array = (by_class / np.maximum(by_class.sum(axis=1, keepdims=True), 1e-300)).sum(axis=0)
    return masses
