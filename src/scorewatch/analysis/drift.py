"""How far a range's scores, predicted classes and labels are from those of a reference period."""

import numpy as np

from scorewatch.analysis.correction.answer import answer_of
from scorewatch.counts.reference import configured_period, period_before
from scorewatch.counts.scope import Scope
from scorewatch.counts.totals import EVERY_STATE, OVERDUE, PENDING
from scorewatch.events import iso
from scorewatch.results import UNDEFINED, Metric, Metrics
from scorewatch.stats import drift
from scorewatch.stats.arrays import Array
from scorewatch.tasks.base import Basis, Task
from scorewatch.tasks.classes import awaits_silent_class

_JENSEN_SHANNON_BINS = 20


def drift_of(scope: Scope, task: Task) -> Basis:
    """Empty for a task that has no score."""
    if (scores := task.schema.scores) is None:
        return Basis({}, [])
    mixes = _class_mixes(scope, task, brief=False)
    metrics = dict.fromkeys(["psi", "jensen_shannon", "ks", *mixes], UNDEFINED)
    if not scope.totals.count(*EVERY_STATE):
        return Basis(metrics, [])
    reference, note = reference_of(scope)
    if reference is None:
        return Basis(metrics, [note])
    before, after = (part.totals.last_axis(scores.table, *EVERY_STATE) for part in (reference, scope))
    if before.any() and after.any():
        metrics |= _score_distances(before, after)
    for name, before in _class_mixes(reference, task, brief=True).items():
        if before.any() and mixes[name].any():
            metrics[name] = Metric(drift.total_variation(before, mixes[name]))
    return Basis(metrics, [note])


def _class_mixes(scope: Scope, task: Task, *, brief: bool) -> dict[str, Array]:
    """Counts by class, under the key of the measure that compares them. Zeros where unknown."""
    totals = scope.totals
    if (counts := task.class_counts(totals, *EVERY_STATE)) is None:
        return {}
    labels = counts.actual * (not awaits_silent_class(task.settings, totals))
    if totals.count(OVERDUE, PENDING) and (answer := answer_of(scope, task, brief=brief)).is_corrected:
        expected = answer.totals and task.class_counts(answer.totals)
        labels = expected.actual if expected else 0 * labels
    return {"predicted_mix": counts.predicted, "label_mix": labels}


def reference_of(scope: Scope) -> tuple[Scope | None, str]:
    """The scope's own slices if they had predictions then, else those of every version."""
    for own in (scope, scope.of_all_versions):
        found = configured_period(own) or period_before(own, scope.start)
        if found.totals.count(*EVERY_STATE):
            whose = "" if own is scope else ", when other versions served"
            return found, f"drift is measured against {iso(found.start)} to {iso(found.end)}{whose}."
    if scope.snapshot.settings.reference:
        return None, "drift is undefined: the reference period has no predictions."
    return None, "drift is undefined: it needs predictions from before this range, or a reference period."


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
