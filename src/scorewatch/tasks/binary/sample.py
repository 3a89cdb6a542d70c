"""Labels that are a sample: how many predictions each one stands for.

Predictions are split by decision, and then by time and score until the labelled share is even in each part.
A label stands for its stratum's predictions over its stratum's labels (inverse probability weighting).
"""

from typing import NamedTuple

import numpy as np

from scorewatch.counts.delays.cohorts import Cohorts, Weights
from scorewatch.counts.reader import Entries
from scorewatch.counts.tables import LABELLED, Table
from scorewatch.stats.arrays import Array, divided
from scorewatch.stats.strata import stratify
from scorewatch.tasks.binary.tables import CONFUSION

# The bin of a prediction that has a decision and no score.
NO_SCORE = -1


class ScoredCounts(NamedTuple):
    """Stored counts, as parallel columns."""

    row: Array
    code: Array
    is_labelled: Array
    decision: Array
    actual: Array
    bin: Array
    amount: Array

    @property
    def outcome(self) -> Array:
        return np.ravel_multi_index((self.decision, self.actual), CONFUSION.shape)


def scored_counts(confusion: Entries, scores: Entries, table: Table) -> ScoredCounts:
    """Every prediction. Those with no score are the confusion counts less the scored ones."""
    cells, bins = divided(scores.place, table.shape[-1])
    parts = [(scores.row, scores.code, cells, bins, scores.amount)]
    if confusion.amount.sum() != scores.amount.sum():
        parts.append(
            (confusion.row, confusion.code, confusion.place, NO_SCORE + 0 * confusion.row, confusion.amount)
        )
        parts.append((scores.row, scores.code, cells, NO_SCORE + 0 * bins, -scores.amount))
    rows, codes, cells, bins, amounts = map(np.concatenate, zip(*parts, strict=True))
    planes, decisions, actual = np.unravel_index(cells, (2, *CONFUSION.shape))
    return ScoredCounts(rows, codes, planes == LABELLED, decisions, actual, bins, amounts)


class Sample:
    """The strata of some cohorts. Arrays are by stratum, and labels are weighted for their delay."""

    def __init__(self, cohorts: Cohorts, scores: Table, weights: Weights) -> None:
        self.weights = weights
        self.counts = counts = scored_counts(cohorts.entries(CONFUSION), cohorts.entries(scores), scores)
        cases, labelled = (
            counts.amount * weights.known[counts.row],
            counts.amount * self.delay_weights(counts),
        )
        self._strata = []
        for decision in range(CONFUSION.shape[0]):
            own = counts.decision == decision
            self._strata.append(stratify(counts.row[own], counts.bin[own], cases[own], labelled[own]))
        sizes = [int(own.numbers.max()) + 1 for own in self._strata]
        self._firsts = np.cumsum([0, *sizes])
        self.decisions = np.repeat(np.arange(len(sizes)), sizes)
        self.stratum_of_counts = strata = self.stratum_of(counts)
        self.predictions = np.bincount(strata, counts.amount, sum(sizes))
        # By (stratum, actual).
        self.labels = np.bincount(2 * strata + counts.actual, labelled, 2 * sum(sizes)).reshape(-1, 2).clip(0)
        # One or two labels in a large stratum are strays, not a sample of it.
        seen = np.bincount(strata, counts.amount * counts.is_labelled, sum(sizes))
        self.has_labels = (self.labels.sum(axis=1) > 1e-6) & ((seen > 2) | (self.predictions <= 100 * seen))
        totals = np.where(self.has_labels, self.labels.sum(axis=1), np.inf)
        self.class_shares = self.labels / totals[:, None]
        self.predictions_a_label = np.bincount(strata, cases, sum(sizes)) / totals

    def stratum_of(self, counts: ScoredCounts) -> Array:
        found = np.zeros(len(counts.row), np.intp)
        for decision, strata in enumerate(self._strata):
            own = counts.decision == decision
            found[own] = self._firsts[decision] + strata.of(counts.row[own], counts.bin[own])
        return found

    def delay_weights(self, counts: ScoredCounts) -> Array:
        outcomes = counts.outcome
        weights: Array = (
            self.weights.by_outcome[counts.row, LABELLED, outcomes, outcomes] * counts.is_labelled
        )
        return weights

    def design_effects(self) -> Array:
        """By (row, outcome): how many of its weighted cases are worth one label.

        It is infinite where more than a trace of the decision's predictions is in strata with no labels.
        """
        counts, strata = self.counts, self.stratum_of_counts
        rows, decisions = len(self.weights.known), CONFUSION.shape[0]

        def by_decision(factors: Array) -> Array:
            cells = counts.row * decisions + counts.decision
            return np.bincount(cells, counts.amount * factors[strata], rows * decisions).reshape(
                rows, decisions
            )

        # With a trace of each class, so that one which no label has shown yet has a design effect too.
        shares = (self.class_shares + 1e-6).T * self.has_labels
        effects = [
            by_decision(own * self.predictions_a_label) / np.maximum(by_decision(own), 1e-12)
            for own in shares
        ]
        is_unsampled = by_decision(~self.has_labels) > 0.01 * by_decision(np.ones(len(self.has_labels)))
        return np.where(is_unsampled[..., None], np.inf, np.stack(effects, axis=2).clip(1)).reshape(rows, -1)
