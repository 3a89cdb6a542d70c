"""The time series of a multilabel model's pooled F1 and of each tag's rates, weighted for how labels come."""

import numpy as np

from scorewatch.counts.cases import Cases
from scorewatch.counts.delays.cohorts import Cohorts
from scorewatch.counts.reader import Entries
from scorewatch.counts.tables import CLASS_AXIS, PLANES
from scorewatch.stats.arrays import Array, divided
from scorewatch.stats.confusion import Ratio
from scorewatch.stats.estimates import TOTAL, Estimate, read_rate
from scorewatch.stats.scan import TimeSeries
from scorewatch.tasks.measures import Grouping
from scorewatch.tasks.multilabel.cases import outcomes_of
from scorewatch.tasks.multilabel.tables import CELLS, CORRECT, FIRST_MISSES, MISSED, OUTCOMES, PRODUCTS
from scorewatch.tasks.sample import sampling_weights

# The outcomes of the predictions that have a true tag, and of those that have a flagged one.
WITH_TRUE, WITH_FLAGGED = (3, 5, 6, 7), (4, 5, 6, 7)


def _outcome_of(pairs: Array) -> Array:
    decisions, results = divided(pairs, MISSED + CLASS_AXIS)
    return outcomes_of(Cases(decisions, results, results))


def _sampling_weights(cohorts: Cohorts, is_silent: bool) -> Array:
    """By (row, plane, outcome)."""
    shape, size = (cohorts.rows, PLANES, len(OUTCOMES)), cohorts.cases.pairs.size
    rows, places = divided(np.arange(np.prod(shape)), PLANES * len(OUTCOMES))
    weights = sampling_weights(
        cohorts,
        Entries(rows, rows, places, rows),
        _outcome_of,
        place_of=lambda own: own // size * len(OUTCOMES) + _outcome_of(own % size),
        by_class=True,
        # Where no label is ever empty, the labelled share shows no sampling.
        is_silent=lambda: is_silent or not cohorts.occurring[CORRECT[0]],
    )
    return np.broadcast_to(weights, len(rows)).reshape(shape)


def _weights(
    cohorts: Cohorts, outcomes: tuple[int, ...], is_silent: bool, needs_silence: bool
) -> tuple[Array, Array]:
    """By (row, plane, outcome), and each row's standard error. Silence is a label only past the horizon."""
    sampled = cohorts.derived(_sampling_weights, lambda: _sampling_weights(cohorts, is_silent))
    if is_silent and needs_silence:
        return cohorts.is_complete[:, None, None] * sampled, np.zeros(cohorts.rows)
    found = cohorts.weights([own for own in outcomes if cohorts.occurring[own]] or outcomes)
    error, known = cohorts.case_spread(_outcome_of)
    return found.by_outcome.sum(axis=3) * known[:, None, None] * sampled, np.hypot(found.error, error)


def rate_series(of: Ratio, outcomes: tuple[int, ...], is_silent: bool, grouping: Grouping) -> TimeSeries:
    """The groups are by tag code."""
    entries = Entries(*map(np.append, grouping.entries(CELLS), grouping.entries(FIRST_MISSES)))
    weights, error = _weights(grouping.cohorts, outcomes, is_silent, outcomes == WITH_FLAGGED)
    plane, tags, outcome, cells = np.unravel_index(entries.place, (PLANES, *CELLS.shape))
    own = weights[entries.row, plane, outcome]
    trials, hits = own * np.take(of.below, cells), own * np.take(of.above, cells)
    columns = grouping.each_summed(entries._replace(code=tags), (trials, trials * error[entries.row], hits))
    return grouping.series(columns)


# A prediction's trials and hits in F1, from 1 and its fn, fp and tp.
_TRIALS, _HITS, _ONE = np.array([[0, 0.5, 0.5, 1], [0, 0, 0, 1], [1, 0, 0, 0]])


def _in_products(first: Array, second: Array) -> Array:
    """The factor of each stored product, in the product of two such sums."""
    outer = np.outer(first, second)
    return np.asarray((outer + outer.T - np.diag(outer.diagonal())).ravel())


_SUMS = (_ONE, _TRIALS), (_ONE, _HITS), (_TRIALS, _TRIALS), (_TRIALS, _HITS), (_HITS, _HITS)


def f1_series(is_silent: bool, grouping: Grouping) -> TimeSeries:
    entries = grouping.entries(PRODUCTS)
    weights, error = _weights(grouping.cohorts, (3, *WITH_FLAGGED), is_silent, needs_silence=True)
    plane, outcome, pairs = np.unravel_index(entries.place, (PLANES, len(OUTCOMES), 16))
    trials, *rest = (weights[entries.row, plane, outcome] * _in_products(*own)[pairs] for own in _SUMS)
    columns = grouping.each_summed(entries, (trials, trials * error[entries.row], *rest))
    return grouping.series(columns, _read_pooled_rate)


def _read_pooled_rate(sums: Array) -> Estimate:
    """Tags that are missed together are less evidence than as many missed apart."""
    found, (trials, both, hits) = read_rate(sums), np.moveaxis(sums[..., TOTAL + 1 :], -1, 0)
    variance = (hits - 2 * found.value * both + found.value**2 * trials) / found.trials
    return found._replace(dispersion=np.maximum(variance / found.unit_variance(found.value), 1))
