"""Delays that differ within an outcome: by the class, or by the size of a regression's error."""

from collections.abc import Callable

import numpy as np

from scorewatch.counts.reader import Entries
from scorewatch.stats.arrays import Array, compact, divided
from scorewatch.stats.grid import DELAY_BINS
from scorewatch.stats.triangle import Curves, Labels, Triangle

_LABELS_A_HALF_LIFE = 1500
_MOST_CASES = 64


class CaseDelays:
    """How far along the labels of each common case are, beside those of its whole outcome.

    A case is a place in `CaseTables.pairs`. `late` has the labels by case and delay, and `ages` is each row's
    youngest and oldest.
    """

    def __init__(
        self, late: Entries, outcome_of: Callable[[Array], Array], ages: tuple[Array, Array], half_life: float
    ) -> None:
        places, bins = divided(late.place, DELAY_BINS)
        cases, numbers = compact(places)
        counts, rows = np.bincount(numbers, late.amount), len(ages[0])
        is_common = np.argsort(-counts, kind="stable").argsort() < _MOST_CASES
        self.cases, self.counts = cases[is_common], counts[is_common]
        self.outcomes = outcome_of(self.cases)
        labels = Labels(late.row, self.cases.searchsorted(places), bins, late.amount).where(
            is_common[numbers]
        )
        # By (row, case). It stays 1 for an outcome whose cases are not surely unlike.
        self.relative = np.ones((rows, len(self.cases)))
        for outcome in np.unique(self.outcomes):
            members = np.flatnonzero(self.outcomes == outcome)
            own = labels.where(self.outcomes[labels.outcome] == outcome)
            own, each = own._replace(outcome=members.searchsorted(own.outcome)), np.arange(len(members))
            triangle = Triangle(*ages, np.zeros((rows, 1)), own, 0 * each, 0 * each)
            curves = Curves(triangle, half_life, _LABELS_A_HALF_LIFE)
            if len(members) > 1 and curves.differ(each):
                due = curves.due(*ages).clip(1e-6)
                eventual = triangle.seen.sum(axis=0) / (triangle.seen.sum(axis=1) @ due).clip(1e-6)
                self.counts[members] = eventual * self.counts[members].sum() / max(eventual.sum(), 1e-12)
                self.relative[:, members] = due / (due @ eventual / max(eventual.sum(), 1e-12))[:, None].clip(
                    1e-6
                )
