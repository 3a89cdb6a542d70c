"""Cases that stand for others: sampled labels, audits, and the predictions that were not censored.

Predictions are split by decision, and then by time and score until the share of stand-ins is even in each
part. A stand-in counts for its stratum's cases over its stand-ins (inverse probability weighting).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scorewatch.counts.cases import AUDIT, CENSORED, marked
from scorewatch.counts.delays.cohorts import Cohorts, Weights
from scorewatch.counts.reader import Entries
from scorewatch.counts.tables import LABELLED, Table
from scorewatch.stats.arrays import Array, divided
from scorewatch.stats.strata import differ_in_share, even_cuts, stratify
from scorewatch.tasks.binary.tables import CONFUSION

# The bin of a prediction that has a decision and no score.
NO_SCORE = -1
# What stands in, beside the two marks: all labels.
LABELS = "labels"
_DECISIONS = CONFUSION.shape[0]
# Labels are a sample if some predictions get them this many times as often as others, once this share is due.
_UNEVEN, _MOSTLY_DUE = 1.25, 0.9


class ScoredCounts(NamedTuple):
    """Stored counts, as parallel columns. Those of marked predictions are there twice."""

    row: Array
    code: Array
    plane: Array
    decision: Array
    actual: Array
    bin: Array
    amount: Array
    is_mark: Array


def scored_counts(read: Callable[[Table], Entries], table: Table, mark: str = LABELS) -> ScoredCounts:
    """Every prediction. Those with no score are the confusion counts less the scored ones."""
    parts = []
    for is_mark in {False, mark != LABELS}:
        confusion, scores = (read(marked(own, mark) if is_mark else own) for own in (CONFUSION, table))
        cells, bins = divided(scores.place, table.shape[-1])
        own = [(scores.row, scores.code, cells, bins, scores.amount)]
        if confusion.amount.sum() != scores.amount.sum():
            own.append(
                (
                    confusion.row,
                    confusion.code,
                    confusion.place,
                    NO_SCORE + 0 * confusion.row,
                    confusion.amount,
                )
            )
            own.append((scores.row, scores.code, cells, NO_SCORE + 0 * bins, -scores.amount))
        parts += [(*part, np.full(len(part[0]), is_mark)) for part in own]
    rows, codes, cells, bins, amounts, marks = map(np.concatenate, zip(*parts, strict=True))
    planes, decisions, actual = np.unravel_index(cells, (2, *CONFUSION.shape))
    return ScoredCounts(rows, codes, planes, decisions, actual, bins, amounts, marks)


def stand_ins_of(
    cohorts: Cohorts, scores: Table, weights: Weights, is_told: bool, is_silent: bool
) -> str | None:
    """What stands for the cases whose outcome is never known. None where nothing need stand for any."""
    audited, censored = (cohorts.entries(marked(CONFUSION, mark)).amount.any() for mark in (AUDIT, CENSORED))
    counts = cohorts.entries(CONFUSION).dense(cohorts.rows, CONFUSION)
    is_silent |= not counts[:, LABELLED].any(axis=(0, 1)).all()
    if audited or (censored and is_silent):
        return AUDIT if audited else CENSORED
    if is_told or censored:
        return LABELS
    is_due = weights.known >= _MOSTLY_DUE * weights.known.max(initial=0)
    cases, labels = counts[is_due].sum(axis=(0, 1, 3)), counts[is_due, LABELLED].sum(axis=(0, 2))
    if is_silent or (labels * _UNEVEN >= cases).all():
        return None
    if differ_in_share(cases, labels) and _is_uneven(cases, labels):
        return LABELS
    entries = cohorts.entries(scores)
    by_bin = np.bincount(entries.place, entries.amount * is_due[entries.row], 2 * scores.size).reshape(
        2, *scores.shape
    )
    for cases, labels in zip(by_bin.sum(axis=(0, 2)), by_bin[LABELLED].sum(axis=1), strict=True):
        cases, labels = cases[cases > 0], labels[cases > 0]
        for cut in even_cuts(cases, labels, is_sure=True):
            if _is_uneven(*(np.add.reduceat(own, [0, cut]) for own in (cases, labels))):
                return LABELS
    return None


def _is_uneven(cases: Array, labels: Array) -> bool:
    shares = labels[cases > 0] / cases[cases > 0]
    return bool(shares.max() > _UNEVEN * shares.min())


class Sample:
    """The strata of some cohorts. Labels are weighted for their delay."""

    def __init__(self, cohorts: Cohorts, scores: Table, weights: Weights, stand_ins: str) -> None:
        self.weights, self._scores, self._stand_ins = weights, scores, stand_ins
        counts = scored_counts(cohorts.entries, scores, stand_ins)
        # A decision with no audits has only its other labels to go by.
        self._is_audited = np.bincount(counts.decision, counts.is_mark, _DECISIONS) > 0
        own, standing = self._roles(counts)
        by_class = self._by_class(counts)
        known = counts.amount * weights.known[counts.row]
        size = known if stand_ins == CENSORED else counts.amount * by_class.sum(axis=1)
        cases, chosen = known * ~counts.is_mark - size * own, size * standing
        self._strata = []
        for decision in range(_DECISIONS):
            rows = counts.decision == decision
            self._strata.append(stratify(counts.row[rows], counts.bin[rows], cases[rows], chosen[rows]))
        self._firsts = np.cumsum([0, *(int(part.numbers.max()) + 1 for part in self._strata)])
        strata = self._stratum_of(counts)

        def summed(values: Array) -> Array:
            return np.bincount(strata, values, self._firsts[-1])

        predictions, seen = summed(counts.amount * ~counts.is_mark), summed(counts.amount * standing)
        # One or two labels in a large stratum are strays, not a sample of it.
        has_any = (summed(chosen) > 1e-6) & ((seen > 2) | (predictions <= 100 * seen))
        self._factors = summed(cases).clip(0) / np.where(has_any, summed(chosen), np.inf)

        # By (class, stratum), for each prediction: the cases that count for themselves, and those stood for.
        # The trace gives a design effect to a class that no label has shown yet.
        each = np.maximum(summed(known * ~counts.is_mark), 1e-12)
        plain, stood_for = (
            np.stack([summed(counts.amount * role * side).clip(0) for side in by_class.T]) * factors / each
            for role, factors in ((own, 1.0), (standing, self._factors))
        )
        stood_for += 1e-6 * has_any
        made = np.zeros((cohorts.rows, self._firsts[-1]))
        np.add.at(made, (counts.row, strata), counts.amount * ~counts.is_mark)

        def by_decision(values: Array) -> Array:
            sums: Array = np.add.reduceat(made * values, self._firsts[:-1], axis=1)
            return sums

        totals = np.stack([by_decision(side) for side in plain + stood_for], axis=2)
        squares = np.stack([by_decision(side) for side in plain + stood_for * self._factors], axis=2)
        is_unsampled = by_decision(~has_any) > 0.01 * by_decision(np.ones(len(has_any)))
        effects = np.where(is_unsampled[..., None], np.inf, (squares / np.maximum(totals, 1e-12)).clip(1))
        # A short bucket may lack a decision. It must not count for more than its neighbours for that.
        has_decision = by_decision(np.ones(len(has_any))) > 0
        nearest = np.maximum.accumulate(has_decision * np.arange(cohorts.rows)[:, None], axis=0)
        effects = effects[np.maximum(nearest, has_decision.argmax(axis=0)), np.arange(_DECISIONS)]
        # By (row, outcome): how many of its weighted cases are worth one label. It is infinite where more
        # than a trace of the decision's predictions has no stand-in.
        self.design_effects: Array = effects.reshape(cohorts.rows, -1)
        self.outcome_totals: Array = totals.sum(axis=0).ravel()

    def weighted(self, read: Callable[[Table], Entries]) -> tuple[ScoredCounts, Array]:
        """Some of the cohorts' counts, and by (count, class) how many cases each one counts for."""
        counts = scored_counts(read, self._scores, self._stand_ins)
        own, standing = self._roles(counts)
        factors = own + standing * self._factors[self._stratum_of(counts)]
        return counts, self._by_class(counts) * factors[:, None]

    def _roles(self, counts: ScoredCounts) -> tuple[Array, Array]:
        """What each count adds to the cases that count only for themselves, and to the stand-ins."""
        unmarked, is_labelled = np.where(counts.is_mark, -1.0, 1.0), counts.plane == LABELLED
        if self._stand_ins == CENSORED:
            return 0 * unmarked, unmarked
        is_audited = self._is_audited[counts.decision]
        return unmarked * is_labelled * is_audited, 1.0 * is_labelled * (counts.is_mark == is_audited)

    def _by_class(self, counts: ScoredCounts) -> Array:
        by_outcome = self.weights.by_outcome.reshape(*self.weights.by_outcome.shape[:3], _DECISIONS, 2)
        found: Array = by_outcome[
            counts.row, counts.plane, 2 * counts.decision + counts.actual, counts.decision
        ]
        return found

    def _stratum_of(self, counts: ScoredCounts) -> Array:
        found = np.zeros(len(counts.row), np.intp)
        for decision, strata in enumerate(self._strata):
            own = counts.decision == decision
            found[own] = self._firsts[decision] + strata.of(counts.row[own], counts.bin[own])
        return found
