"""The time series of a binary model's rates and AUC, weighted for label delay."""

from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from scorewatch.counts.cases import AUDIT, CENSORED, NO_LEVEL, marked
from scorewatch.counts.delays.cohorts import Cohorts, Decisions, Weights
from scorewatch.counts.reader import Entries
from scorewatch.counts.tables import LABELLED, PLANES, Table
from scorewatch.stats.arrays import Array, divided
from scorewatch.stats.confusion import FN, FP
from scorewatch.stats.drift import quantile_cuts
from scorewatch.stats.estimates import auc_reader
from scorewatch.stats.scan import TimeSeries
from scorewatch.tasks.binary.tables import CONFUSION
from scorewatch.tasks.measures import Grouping, rate_factors
from scorewatch.tasks.sample import CaseCounts, Sample, stand_ins_of

# The outcomes by (decision, actual).
_OUTCOMES = np.arange(CONFUSION.size).reshape(CONFUSION.shape)
_CELLS = np.arange(PLANES * CONFUSION.size)
_AUC_BINS, _AUC_BINS_IN_SEARCH = 64, 16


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
    # Only what could have got a label shows how often the silent class is the true one.
    counts -= cohorts.entries(marked(CONFUSION, CENSORED)).dense(cohorts.rows, CONFUSION)
    decisions = Decisions(
        counts.reshape(cohorts.rows, PLANES, CONFUSION.size),
        alternative=_OUTCOMES[:, ::-1].ravel().tolist(),
        never_labelled=() if silent_class is None else _OUTCOMES[:, silent_class].tolist(),
    )
    return cohorts.weights(outcomes, decisions)


def _by_class(weights: Weights, counts: CaseCounts) -> Array:
    by_outcome = weights.by_outcome.reshape(*weights.by_outcome.shape[:3], *CONFUSION.shape)
    found: Array = by_outcome[counts.row, counts.plane, 2 * counts.decision + counts.result, counts.decision]
    return found


class BinarySeries(NamedTuple):
    scores: Table
    silent_class: int | None
    # The settings say that the labels are a sample.
    is_told: bool

    def _sample(self, cohorts: Cohorts) -> tuple[Sample, Weights] | None:
        model, silent = cohorts.of_model(), self.silent_class

        def standing_in() -> str | None:
            has_both = (
                model.entries(CONFUSION).dense(model.rows, CONFUSION)[:, LABELLED].any(axis=(0, 1)).all()
            )
            known, is_silent = _weights(model, silent).known, silent is not None or not has_both
            return stand_ins_of(model, known, is_told=self.is_told, is_silent=is_silent)

        if (stand_ins := model.derived(stand_ins_of, standing_in)) is None:
            return None
        # Audits tell what silence would only presume.
        model.is_sample, weights = True, _weights(cohorts, None if stand_ins == AUDIT else silent)
        sample = partial(Sample, cohorts, stand_ins, weights.known, partial(_by_class, weights))
        return cohorts.derived(Sample, sample), weights

    def rate(self, good: list[int], bad: list[int], grouping: Grouping) -> TimeSeries:
        return replace(self._rate(good, bad, grouping), may_be_early=grouping.cohorts.may_be_early(bad))

    def auc(self, grouping: Grouping) -> TimeSeries:
        return replace(self._auc(grouping), may_be_early=grouping.cohorts.may_be_early([FN, FP]))

    def _rate(self, good: list[int], bad: list[int], grouping: Grouping) -> TimeSeries:
        if (found := self._sample(grouping.cohorts)) is None:
            factors = rate_factors(_weights(grouping.cohorts, self.silent_class, good + bad), good, bad)
            entries = grouping.entries(CONFUSION)
            return grouping.series(grouping.columns(entries, entries.place, *factors))
        # Each bucket is scaled down to the number of labels that it is worth. The rarer side of a rate makes
        # most of its variance.
        sample, of_delay = found
        by_outcome = sample.design_effects.reshape(grouping.cohorts.rows, -1)
        good_total, bad_total = (sample.totals.ravel()[own].sum() + 0.5 for own in (good, bad))
        good_effect, bad_effect = (by_outcome[:, own].max(axis=1) for own in (good, bad))
        effects = (bad_total * good_effect + good_total * bad_effect) / (good_total + bad_total)
        counts, weights = sample.weighted(grouping.entries)
        trials, total = (
            (weights * np.isin(_OUTCOMES, own)[counts.decision]).sum(axis=1) / effects[counts.row]
            for own in (good + bad, good)
        )
        entries = Entries(counts.row, counts.code, counts.level, counts.amount)
        return grouping.series(
            grouping.each_summed(entries, (trials, trials * of_delay.error[counts.row], total))
        )

    def _auc(self, grouping: Grouping) -> TimeSeries:
        scores = self.scores
        if found := self._sample(grouping.cohorts):
            sample, weights = found
            counts, by_count = sample.weighted(grouping.entries)
            scored = counts.level != NO_LEVEL
            negative, positive = (by_count / sample.design_effects.max(axis=(1, 2))[counts.row, None])[
                scored
            ].T
            entries = Entries(counts.row, counts.code, counts.level, counts.amount).where(scored)
            return _auc_series(scores, grouping, entries, [(0, negative), (1, positive)], weights.error)
        weights = _weights(grouping.cohorts, self.silent_class)
        # By (row, plane and outcome): how much it counts for its own class, and for the other.
        by_outcome = weights.by_outcome.reshape(len(weights.error), PLANES * CONFUSION.size, -1)
        by_class = by_outcome @ np.eye(2)[np.arange(CONFUSION.size) % 2]
        own, other = (by_class[:, _CELLS, (_CELLS + flip) % 2] for flip in (0, 1))
        entries = grouping.entries(scores)
        cells, bins = divided(entries.place, scores.shape[-1])
        places, classes = entries.row * len(_CELLS) + cells, cells & 1
        sides: list[tuple[Array | int, Array]] = [(classes, own.ravel()[places])]
        if other.any():
            sides.append((1 - classes, other.ravel()[places]))
        return _auc_series(scores, grouping, entries._replace(place=bins), sides, weights.error)


def _auc_series(
    scores: Table, grouping: Grouping, entries: Entries, sides: list[tuple[Array | int, Array]], errors: Array
) -> TimeSeries:
    """Each entry's place is its score bin. Each of `sides` has the class that it counts for, and a weight."""
    parts = _AUC_BINS if grouping.groups is None else _AUC_BINS_IN_SEARCH
    masses = grouping.cohorts.derived(_bin_masses, lambda: _bin_masses(grouping.cohorts, scores))
    widths = np.diff(quantile_cuts(masses, parts), prepend=0, append=scores.shape[-1])
    columns, width = np.arange(len(widths)).repeat(widths)[entries.place], len(widths)
    histograms = reduce(
        add, (grouping.summed(entries, weights, columns + width * side, 2 * width) for side, weights in sides)
    )
    positives = histograms[..., width:].sum(axis=2, keepdims=True)
    weighted_errors = 0 * positives
    if errors.any():
        positive = reduce(add, (side * weights for side, weights in sides))
        weighted_errors = grouping.summed(entries, positive * errors[entries.row])
    return grouping.series([positives, weighted_errors, histograms], auc_reader(widths == 1))


def _bin_masses(cohorts: Cohorts, scores: Table) -> Array:
    """What to merge score bins by, so that both classes keep their detail in new buckets as in old."""
    entries, size = cohorts.entries(scores), scores.shape[-1]
    recency = 1 / (cohorts.events.sum(axis=1)[::-1].cumsum()[::-1] + 200)
    by_class = np.bincount(
        divided(entries.place, 2 * size)[1], entries.amount * recency[entries.row], 2 * size
    )
    by_class = np.maximum(by_class, 0).reshape(2, size)
    masses: Array = (by_class / np.maximum(by_class.sum(axis=1, keepdims=True), 1e-300)).sum(axis=0)
    return masses
