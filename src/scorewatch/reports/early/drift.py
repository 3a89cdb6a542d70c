"""How far a range's scores, predicted classes and labels are from those of a reference period."""

import numpy as np

from scorewatch.counts.tables import CLASS_AXIS, Table
from scorewatch.counts.totals import LABELLED, OVERDUE, PENDING, Totals
from scorewatch.events import iso
from scorewatch.reports.early.corrected import Correction
from scorewatch.reports.early.reference import configured_period, of_all_versions, period_before
from scorewatch.reports.scope import Scope
from scorewatch.results import UNDEFINED, Metric, Metrics
from scorewatch.stats import drift
from scorewatch.stats.arrays import Array
from scorewatch.tasks import binary, multiclass

_KEYS = ("psi", "jensen_shannon", "ks", "predicted_mix", "label_mix")
_EVERY_STATE = (LABELLED, OVERDUE, PENDING)
_JENSEN_SHANNON_BINS = 20


def drift_of(scope: Scope, scores: Table, corrected: Metrics) -> tuple[Metrics, list[str]]:
    metrics = dict.fromkeys(_KEYS, UNDEFINED)
    if not scope.totals.count(*_EVERY_STATE):
        return metrics, []
    reference, note = reference_of(scope)
    if reference is None:
        return metrics, [note]
    before, after = (_last_axis(part.totals, scores, _EVERY_STATE) for part in (reference, scope))
    if before.any() and after.any():
        metrics |= _score_distances(before, after)
    mixes = {
        "predicted_mix": (_predicted(reference), _predicted(scope)),
        "label_mix": (_labels(reference, None), _labels(scope, corrected)),
    }
    for name, (before, after) in mixes.items():
        if before.any() and after.any():
            metrics[name] = Metric(drift.total_variation(before, after))
    return metrics, [note]


def reference_of(scope: Scope) -> tuple[Scope | None, str]:
    """The scope's own slices if they had predictions then, else those of every version."""
    for own in (scope, of_all_versions(scope)):
        found = configured_period(own) or period_before(own, scope.start)
        if found.totals.count(*_EVERY_STATE):
            whose = "" if own is scope else ", when other versions served"
            return found, f"drift is measured against {iso(found.start)} to {iso(found.end)}{whose}."
    if scope.snapshot.settings.reference:
        return None, "drift is undefined: the reference period has no predictions."
    return None, "drift is undefined: it needs predictions from before this range, or a reference period."


def _last_axis(totals: Totals, table: Table, states: tuple[int, ...]) -> Array:
    index, counts = totals.entries(table, *states)
    return np.bincount(index[-1], counts, table.shape[-1]).astype(np.float64)


def _score_distances(before: Array, after: Array) -> Metrics:
    deciles = drift.quantile_cuts(before, drift.DECILES)
    # Cut by both sides, so that scores which the reference never had get bins of their own.
    both = drift.quantile_cuts(before / before.sum() + after / after.sum(), _JENSEN_SHANNON_BINS)
    filled = np.flatnonzero(before + after)
    side = np.sign(before[filled]) - np.sign(after[filled])
    handovers = filled[1:][side[1:] * side[:-1] < 0]
    if len(handovers) <= _JENSEN_SHANNON_BINS:
        both = np.union1d(both, handovers)
    return {
        "psi": Metric(float(drift.psi(drift.coarsen(before, deciles), drift.coarsen(after, deciles)))),
        "jensen_shannon": Metric(
            drift.jensen_shannon(drift.coarsen(before, both), drift.coarsen(after, both))
        ),
        "ks": Metric(drift.kolmogorov_smirnov(before, after)),
    }


def _predicted(scope: Scope) -> Array:
    if isinstance(scope.snapshot.task, binary.Binary):
        decided: Array = scope.totals.dense(binary.CONFUSION, *_EVERY_STATE)[:2].sum(axis=1)
        return decided
    return _last_axis(scope.totals, multiclass.PREDICTED, _EVERY_STATE)


def _labels(scope: Scope, corrected: Metrics | None) -> Array:
    """The mix that the labels should end with if that is known, else the mix so far, else zeros."""
    task, totals = scope.snapshot.task, scope.totals
    assert task is not None
    if isinstance(task, binary.Binary) and totals.count(PENDING):
        corrected = corrected or Correction(scope, task).between(scope.start, scope.end)
        if (prevalence := corrected["prevalence"].value) is not None:
            return np.array([1 - prevalence, prevalence])
    if task.awaits_silent_class(totals):
        return np.zeros(1)
    if isinstance(task, binary.Binary):
        by_class: Array = totals.dense(binary.CONFUSION).sum(axis=0)
        return by_class
    (actual, _), counts = totals.entries(multiclass.CONFUSION)
    return np.bincount(actual, counts, CLASS_AXIS)
