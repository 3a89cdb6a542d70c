"""The `estimated` basis: metrics from a range's scores alone, by what such scores have meant before."""

from dataclasses import replace

import numpy as np

from scorewatch.counts.tables import EVENTS, UNLABELLED, Table
from scorewatch.counts.totals import LABELLED, OVERDUE, PENDING
from scorewatch.events import shown
from scorewatch.reports.early.entries import selected
from scorewatch.reports.early.reference import configured_period, of_all_versions, period_before
from scorewatch.reports.scope import Scope
from scorewatch.results import UNDEFINED, Metric, Metrics
from scorewatch.stats.arrays import Array
from scorewatch.stats.calibration import expected_positives
from scorewatch.stats.confusion import RATES, Confusion
from scorewatch.stats.curves import average_precision, roc_auc, sketch_of
from scorewatch.stats.intervals import rate
from scorewatch.tasks.binary import Binary

_RATES = ("accuracy", "precision", "recall", "f1", "specificity", "false_positive_rate", "prevalence")
_BINARY_KEYS = (*_RATES, "roc_auc", "average_precision", *Confusion._fields)
_FEWEST_LABELS = 100
_MOST_VERSIONS = 10


def estimated_of(scope: Scope, scores: Table) -> tuple[Metrics, list[str]]:
    """`scores` is by (decision, actual, bin), or for a multiclass model by (was right, bin)."""
    is_binary = isinstance(scope.snapshot.task, Binary)
    undefined = dict.fromkeys(_BINARY_KEYS if is_binary else ["accuracy"], UNDEFINED)
    notes: list[str] = []
    parts, added_variance = [], 0.0
    for version, part in _by_version(scope).items():
        decisions, _, bins, counts = _columns(part, scores, LABELLED, OVERDUE, PENDING)
        if len(counts) == 0:
            continue
        history = _history(part)
        if history is None and version is not None and (history := _history(of_all_versions(part))):
            notes.append(
                f"estimated takes the scores of version {shown(version)} to mean what other versions' did."
            )
        past = _columns(history, scores) if history else None
        if past is None or not np.isin(decisions, past[0]).all():
            horizon = scope.snapshot.settings.horizon
            return undefined, [
                f"estimated is undefined: it needs {_FEWEST_LABELS} or more labelled predictions with "
                f"scores, of each decision made, that are over {horizon} old or all labelled."
            ]
        if is_binary and len(np.unique(past[1][past[3] > 0])) < 2:
            return undefined, [
                "estimated is undefined: the finished history has labels of one class only. "
                "If the other class gets none, set missing_label."
            ]
        for decision in np.unique(decisions).tolist():
            own, theirs = decisions == decision, past[0] == decision
            sketch = sketch_of(past[2][theirs], past[1][theirs], past[3][theirs])
            positives, variance = expected_positives(sketch, bins[own], counts[own])
            parts.append(np.stack([decisions[own], bins[own], counts[own] - positives, positives]))
            added_variance += variance
    if not parts:
        return undefined, notes
    decisions, bins, negatives, positives = np.concatenate(parts, axis=1)
    # Calibration is itself a sample, so the intervals are those of a smaller range.
    total = float(negatives.sum() + positives.sum())
    shrink = total / (total + added_variance)
    if not is_binary:
        return {"accuracy": rate(float(positives.sum()) * shrink, total * shrink)}, notes
    return _binary_metrics(decisions, bins.astype(np.int64), negatives, positives, shrink), notes


def _by_version(scope: Scope) -> dict[str | None, Scope]:
    """Each version's scores mean something of their own."""
    if scope.query.version is not None:
        return {scope.query.version: scope}
    slices = scope.snapshot.slices
    events = selected(scope.buckets, slices, slices.matching(), EVENTS)
    names = [slices.version_names[code] for code in np.unique(events.code).tolist()]
    if len(slices.version_names) == 1 or len(names) > _MOST_VERSIONS:
        return {None: scope}
    return {name: replace(scope, mask=scope.mask & slices.matching(name)) for name in names}


def _columns(scope: Scope, scores: Table, *states: int) -> tuple[Array, Array, Array, Array]:
    """Decision, outcome, score bin and count."""
    (*decisions, outcomes, bins), counts = scope.totals.entries(scores, *states)
    return decisions[0] if decisions else np.zeros_like(bins), outcomes, bins, counts


def _history(scope: Scope) -> Scope | None:
    """A finished period with labels enough: the configured one, else one before the range if there is one."""
    finished = _finished_before(scope)
    if (period := configured_period(scope)) is not None:
        period = replace(period, end=min(period.end, finished))
        if period.totals.count() >= _FEWEST_LABELS:
            return period
    for end in dict.fromkeys([min(scope.start, finished), finished]):
        if (period := period_before(scope, end)).totals.count() >= _FEWEST_LABELS:
            return period
    return None


def _finished_before(scope: Scope) -> int:
    """The first bucket edge after which a prediction is pending."""
    snapshot = scope.snapshot
    buckets = snapshot.between(snapshot.settled_before, np.inf)
    events = selected(buckets, snapshot.slices, scope.mask, EVENTS).dense(len(buckets), EVENTS)
    pending = np.flatnonzero(events[:, UNLABELLED])
    if len(pending):
        return buckets[int(pending[0])].start
    return buckets[-1].end if buckets else snapshot.settled_before


def _binary_metrics(
    decisions: Array, bins: Array, negatives: Array, positives: Array, shrink: float
) -> Metrics:
    tn, fp, fn, tp = (
        float(counts[decisions == side].sum()) for counts in (negatives, positives) for side in (0, 1)
    )
    smaller = Confusion(*(count * shrink for count in (tn, fp, fn, tp)))  # type: ignore[arg-type]
    metrics = {name: RATES[name](smaller) for name in _RATES}
    metrics["prevalence"] = rate(
        float(positives.sum()) * shrink, float((negatives + positives).sum()) * shrink
    )
    sketch = sketch_of(
        np.tile(bins, 2), np.repeat([0, 1], len(bins)), np.concatenate([negatives, positives]) * shrink
    )
    metrics |= {"roc_auc": roc_auc(sketch), "average_precision": average_precision(sketch)}
    counts = {"tn": tn, "fp": fp, "fn": fn, "tp": tp}
    return metrics | {
        name: Metric(count) if any(counts.values()) else UNDEFINED for name, count in counts.items()
    }
