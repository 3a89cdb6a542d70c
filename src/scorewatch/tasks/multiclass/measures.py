"""The time series of a multiclass model's accuracy and of each class's recall, weighted for label delay."""

import numpy as np

from scorewatch.counts.delays.cohorts import Cohorts, Weights
from scorewatch.counts.reader import Entries
from scorewatch.counts.tables import CLASS_AXIS, PLANES
from scorewatch.stats.arrays import Array, divided
from scorewatch.stats.scan import TimeSeries
from scorewatch.tasks.measures import Grouping, rate_factors
from scorewatch.tasks.multiclass.tables import CONFUSION, RIGHT, WRONG


def _right_or_wrong(entries: Entries) -> tuple[Array, Array]:
    """Each confusion entry's true class, and its place among (plane, was right)."""
    rest, predicted = divided(entries.place, CLASS_AXIS)
    plane, actual = divided(rest, CLASS_AXIS)
    return actual, 2 * plane + (actual == predicted)


def _factors(cohorts: Cohorts, *, needs_silent_class: bool) -> tuple[Array, ...]:
    """The class that gets no labels shows only past the horizon."""
    if not needs_silent_class:
        return rate_factors(cohorts.weights([WRONG, RIGHT]), [RIGHT], [WRONG])
    settled = cohorts.is_complete[:, None, None, None] * np.ones((PLANES, 1, 1)) * np.eye(2)
    return rate_factors(Weights(settled, np.zeros(cohorts.rows), cohorts.is_complete), [RIGHT], [WRONG])


def accuracy_series(silent_class: int | None, grouping: Grouping) -> TimeSeries:
    entries = grouping.entries(CONFUSION)
    factors = _factors(grouping.cohorts, needs_silent_class=silent_class is not None)
    return grouping.series(grouping.columns(entries, _right_or_wrong(entries)[1], *factors))


def recall_series(silent_class: int | None, grouping: Grouping) -> TimeSeries:
    """The groups are by class code."""
    entries = grouping.entries(CONFUSION)
    actual, cells = _right_or_wrong(entries)
    labelled, silent = (_factors(grouping.cohorts, needs_silent_class=needs) for needs in (False, True))
    factors = [np.concatenate(pair, axis=1) for pair in zip(labelled, silent, strict=True)]
    cells += 2 * PLANES * (actual == silent_class)
    return grouping.series(grouping.columns(entries._replace(code=actual), cells, *factors))
