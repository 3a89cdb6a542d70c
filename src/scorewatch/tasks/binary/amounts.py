"""The amounts of a binary model's predictions that have no label yet.

The correction says how many of them should turn out each way. Each is given the mean amount of the labelled
ones like it. Then those of each decision are scaled to add up to their true total, which needs no label.
"""

from functools import cached_property, partial

import numpy as np

from scorewatch.counts.amounts import BIN_AMOUNTS, weighted
from scorewatch.counts.cases import AUDIT, NO_LEVEL, Cases, marked
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.tables import EVENTS, FIXED_POINT, LABELLED, Table
from scorewatch.counts.totals import EVERY_STATE, OVERDUE, PENDING, Totals
from scorewatch.stats.arrays import Array, compact, sum_by_key
from scorewatch.stats.exact_sums import PLACES, worth
from scorewatch.tasks.amounts import Sparse, by_weight, dense, donor_states, summed
from scorewatch.tasks.base import Task
from scorewatch.tasks.binary.amount_trend import eventual_factors
from scorewatch.tasks.binary.tables import AMOUNTS, CONFUSION, TREND
from scorewatch.tasks.cases import Count

# Amounts may depend on the score, so each outcome has a mean for each band of this many bins.
_BINS_A_BAND = 256
# Beside a band's own cases, its outcome's mean counts for this many.
_PRIOR_CASES = 3
# The labels to come have at most this many times the mean amount of those so far, or as many times less.
_MOST_TILT = 5


def _counts_and_sums(totals: Totals, table: Table, states: tuple[int, ...]) -> tuple[Array, Array]:
    """By (decision, actual), from a histogram of amounts."""
    histogram = dense(table, summed(totals, table, states)).reshape(*CONFUSION.shape, -1)
    return histogram.sum(axis=2), histogram @ BIN_AMOUNTS


def _mean(counts: Array, sums: Array) -> float:
    return float(sums.sum() / max(counts.sum(), 1)) or 1.0


def _settled_means(snapshot: Snapshot) -> Array:
    """Of the whole model."""
    buckets = snapshot.between(0, snapshot.settled_before)
    totals = snapshot.sums(buckets, snapshot.slices.matching()).totals()
    counts, sums = _counts_and_sums(totals, AMOUNTS, EVERY_STATE)
    return np.asarray((sums + _mean(counts, sums)) / (counts + 1))


class MadeUpAmounts:
    def __init__(self, task: Task, expected: Totals) -> None:
        self._expected, self._observed, self._states = expected, expected.observed, donor_states(task)
        self._rules, self._scores, self._snapshot = task.case_rules, task.schema.cases.levels, task.snapshot

    def _added(self, table: Table) -> Sparse:
        (every, counts), (seen, less) = (
            own.flat(table, (LABELLED,)) for own in (self._expected, self._observed)
        )
        places, counts = sum_by_key(np.append(every, seen), np.append(counts, -less).astype(np.float64))
        return places[counts > 1e-6], counts[counts > 1e-6]

    @cached_property
    def by_outcome(self) -> Array:
        """By (decision, actual)."""
        observed, added = self._observed, dense(CONFUSION, self._added(CONFUSION))
        index, digits = observed.flat(weighted(CONFUSION), (OVERDUE, PENDING))
        known = dense(CONFUSION, (index // PLACES, worth(index % PLACES, digits))).sum(axis=1)
        waiting = observed.dense(CONFUSION, OVERDUE, PENDING).sum(axis=1)
        # Those to come make up the difference between the mean so far and the eventual one.
        factors = eventual_factors(self._snapshot, observed.dense(TREND, LABELLED)).reshape(CONFUSION.shape)
        factors += (factors - 1) * observed.dense(CONFUSION, LABELLED) / added.clip(1e-9)
        guessed = added * self._means() * factors.clip(1 / _MOST_TILT, _MOST_TILT)
        shares = guessed / guessed.sum(axis=1, keepdims=True).clip(1e-300)
        # Cases that nothing stands for are not among the added, and keep their share of the total.
        found: Array = shares * (known * added.sum(axis=1) / waiting.clip(1))[:, None]
        return found

    def _means(self) -> Array:
        """Of the cases that stand for the unlabelled, by (decision, actual)."""
        counts, sums = _counts_and_sums(self._observed, AMOUNTS, self._states)
        # An outcome with no label yet is taken to be like the rest of its class.
        of_class = (sums.sum(axis=0) + _mean(counts, sums)) / (counts.sum(axis=0) + 1)
        means = (sums + of_class) / (counts + 1)
        if (silent := self._rules.presumed) is not None and self._snapshot:
            # Some of the silent ones only wait for their label, and have the other class's amounts.
            expected = self._expected.dense(CONFUSION)
            are_silent = expected[:, silent] / expected.sum(axis=1).clip(1e-9) * counts.sum(axis=1)
            purity = (are_silent / counts[:, silent].clip(1)).clip(0, 1)
            settled = self._snapshot.derived(_settled_means, partial(_settled_means, self._snapshot))
            ratio = settled[:, silent] / settled[:, 1 - silent]
            means[:, silent] *= ratio / (purity * ratio + 1 - purity)
        audits, audited = _counts_and_sums(self._observed, marked(AMOUNTS, AUDIT), (LABELLED,))
        return np.asarray((audited + means) / (audits + 1))

    @cached_property
    def _cases(self) -> tuple[Cases, Array]:
        """Those that were added, and their amounts."""
        size, observed = self._scores.shape[-1], self._observed
        places, added = self._added(self._scores)
        outcomes, (bands, band) = places // size, compact(places // _BINS_A_BAND)
        counts, sums = (
            np.bincount(own // _BINS_A_BAND, values, self._scores.size // _BINS_A_BAND)
            for own, values in (read(observed, self._scores, self._states) for read in (summed, by_weight))
        )
        of_outcome = [own.reshape(CONFUSION.size, -1).sum(axis=1)[outcomes] for own in (sums, counts)]
        usual = of_outcome[0] / np.maximum(of_outcome[1], 1)
        means = (sums[bands][band] + _PRIOR_CASES * usual) / (counts[bands][band] + _PRIOR_CASES)
        # In units of cases, so that those with no score can join them.
        relative = added * np.where(usual > 0, means / np.where(usual > 0, usual, 1), 1)
        unscored = dense(CONFUSION, self._added(CONFUSION)).ravel() - np.bincount(
            outcomes, added, CONFUSION.size
        )
        outcomes = np.append(outcomes, rest := np.flatnonzero(unscored > 1e-3))
        relative = np.append(relative, unscored[rest])
        amounts = relative / np.bincount(outcomes, relative)[outcomes] * self.by_outcome.ravel()[outcomes]
        return Cases(outcomes // 2, outcomes % 2, np.append(places % size, 0 * rest + NO_LEVEL)), amounts

    @cached_property
    def _counts(self) -> list[Count]:
        return self._rules.implied(self._cases[0])

    def __call__(self, table: Table) -> Sparse:
        if table == EVENTS:
            return np.zeros(1, np.int64), self.by_outcome.sum().reshape(1)
        if table == CONFUSION:
            return np.arange(CONFUSION.size), self.by_outcome.ravel()
        places, sums = [np.zeros(0, np.int64)], [np.zeros(0)]
        for own, indices, values, rows in self._counts:
            if own == table:
                amounts = self._cases[1][slice(None) if rows is None else rows]
                places.append(np.broadcast_to(indices, amounts.shape))
                sums.append(amounts if values is None else amounts * values / FIXED_POINT**table.is_real)
        return np.concatenate(places), np.concatenate(sums)
