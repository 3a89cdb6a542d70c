"""For the `estimated` basis: how a range's predictions should turn out, by what their scores meant before."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scorewatch.counts.reference import configured_period, period_before
from scorewatch.counts.scope import Scope
from scorewatch.counts.tables import EVENTS, UNLABELLED, Table
from scorewatch.counts.totals import EVERY_STATE, Totals, remembered
from scorewatch.events import shown
from scorewatch.stats.arrays import Array, compact
from scorewatch.stats.calibration import Calibration, calibration_of
from scorewatch.stats.curves import sketch_of

_FEWEST_LABELS = 100
_MOST_VERSIONS = 10


class ExpectedOutcomes(NamedTuple):
    """For each decision and score bin, how many predictions should turn out each way."""

    decisions: Array
    bins: Array
    negatives: Array
    positives: Array
    # Calibration is itself a sample, so the intervals are those of a range this much smaller.
    shrinkage: float


def expected_outcomes(
    scope: Scope, scores: Table, *, needs_both_outcomes: bool = False
) -> tuple[ExpectedOutcomes | None, list[str]]:
    """`scores` is by (decision, outcome, bin) or by (outcome, bin). Also returns notes for the report."""
    notes: list[str] = []
    parts, added_variance = [], 0.0
    for version, part in _by_version(scope).items():
        decisions, _, bins, counts = _columns(part.totals, scores, *EVERY_STATE)
        if len(counts) == 0:
            continue
        history = _history(part)
        if history is None and version is not None and (history := _history(part.of_all_versions)):
            notes.append(
                f"estimated takes the scores of version {shown(version)} to mean what other versions' did."
            )
        calibrations, made = (
            dict(_calibrations(history.totals, scores) if history else ()),
            compact(decisions)[0].tolist(),
        )
        if not calibrations.keys() >= set(made):
            horizon = scope.snapshot.horizon.text
            return None, [
                f"estimated is undefined: it needs {_FEWEST_LABELS} or more labelled predictions with "
                f"scores, of each decision made, that are over {horizon} old or all labelled."
            ]
        if needs_both_outcomes and not _has_both_outcomes(calibrations.values()):
            return None, [
                "estimated is undefined: the finished history has labels of one class only. "
                "If the other class gets none, set missing_label."
            ]
        for decision in made:
            own = decisions == decision
            positives, variance = calibrations[decision].expected(bins[own], counts[own])
            parts.append(np.stack([decisions[own], bins[own], counts[own] - positives, positives]))
            added_variance += variance
    if not parts:
        return None, notes
    decisions, bins, negatives, positives = np.concatenate(parts, axis=1)
    total = float(negatives.sum() + positives.sum())
    shrinkage = total / (total + added_variance)
    return ExpectedOutcomes(decisions, bins.astype(np.int64), negatives, positives, shrinkage), notes


@remembered
def _calibrations(history: Totals, scores: Table) -> tuple[tuple[int, Calibration], ...]:
    """With the decision that each is of."""
    decisions, outcomes, bins, counts = _columns(history, scores)
    chosen = {decision: decisions == decision for decision in compact(decisions)[0].tolist()}
    return tuple(
        (decision, calibration_of(sketch_of(bins[own], outcomes[own], counts[own])))
        for decision, own in chosen.items()
    )


def _has_both_outcomes(calibrations: Iterable[Calibration]) -> bool:
    shares = np.concatenate([own.shares for own in calibrations])
    return bool(shares.max() > 0 and shares.min() < 1)


def _by_version(scope: Scope) -> dict[str | None, Scope]:
    """Each version's scores mean something of their own."""
    if scope.query.version is not None:
        return {scope.query.version: scope}
    if len((slices := scope.snapshot.slices).version_names) == 1:
        return {None: scope}
    events = scope.snapshot.selected(scope.buckets, scope.snapshot.pooled({}), EVENTS)
    names = [slices.version_names[code] for code in np.unique(events.code).tolist()]
    if len(names) > _MOST_VERSIONS:
        return {None: scope}
    return {name: replace(scope, mask=scope.mask & slices.matching(name)) for name in names}


def _columns(totals: Totals, scores: Table, *states: int) -> tuple[Array, Array, Array, Array]:
    """Decision, outcome, score bin and count."""
    (*decisions, outcomes, bins), counts = totals.cells(scores, *states)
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
    events = snapshot.selected(buckets, scope.mask, EVENTS).dense(len(buckets), EVENTS)
    pending = np.flatnonzero(events[:, UNLABELLED])
    if len(pending):
        return buckets[int(pending[0])].start
    return buckets[-1].end if buckets else snapshot.settled_before
