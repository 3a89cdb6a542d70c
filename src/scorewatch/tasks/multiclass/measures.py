"""The time series of a multiclass model's accuracy and of each class's recall, weighted for label delay."""

from dataclasses import replace

import numpy as np

from scorewatch.counts.delays.cohorts import Cohorts
from scorewatch.counts.delays.learned import FEWEST_LABELS
from scorewatch.counts.tables import CLASS_AXIS, LABELLED
from scorewatch.stats.arrays import Array, divided
from scorewatch.stats.scan import TimeSeries
from scorewatch.tasks.measures import Grouping
from scorewatch.tasks.multiclass.tables import CONFUSION, PREDICTED, RIGHT, WRONG
from scorewatch.tasks.sample import sampling_weights


def _true_class(cases: Array) -> Array:
    """A case is the class chosen, and then the true one."""
    return cases % CLASS_AXIS


def _outcome_of(cases: Array) -> Array:
    return np.where(cases // CLASS_AXIS == _true_class(cases), RIGHT, WRONG)


def _lacks_a_class(cohorts: Cohorts) -> bool:
    """Whether a common decision is never a label. The labelled share then shows no sampling."""
    made, labels = cohorts.entries(PREDICTED), cohorts.entries(CONFUSION)
    is_common = np.bincount(made.place % CLASS_AXIS, made.amount, CLASS_AXIS) >= FEWEST_LABELS
    found = np.bincount(labels.place // CLASS_AXIS % CLASS_AXIS, labels.amount, CLASS_AXIS)
    return bool((is_common & (found <= 2)).any())


def rate_series(silent_class: int | None, by_class: bool, grouping: Grouping) -> TimeSeries:
    """Accuracy, or else recall, whose groups are by class code."""
    entries, cohorts = grouping.entries(CONFUSION), grouping.cohorts
    rest, predicted = divided(entries.place, CLASS_AXIS)
    plane, actual = divided(rest, CLASS_AXIS)
    cases = entries._replace(place=predicted * CLASS_AXIS + actual)
    weight, error = cohorts.case_weights(cases, _outcome_of, group_of=_true_class if by_class else None)
    weight = weight * (plane == LABELLED)
    if silent_class is not None:
        # The class that gets no labels shows only once the others' have come.
        must_wait = (actual == silent_class) | (not by_class)
        weight, error = np.where(must_wait, cohorts.is_complete[entries.row], weight), error * ~must_wait
    weight = weight * sampling_weights(
        cohorts,
        cases._replace(place=plane * CONFUSION.size + cases.place),
        _outcome_of,
        by_class=by_class,
        is_silent=lambda: silent_class is not None or _lacks_a_class(cohorts.of_model()),
    )
    columns = weight, weight * error, weight * (actual == predicted)
    sums = grouping.each_summed(entries._replace(code=actual) if by_class else entries, columns)
    return replace(grouping.series(sums), may_be_early=cohorts.may_be_early([WRONG]))
