"""The `corrected` basis: what a binary model's observed counts should become once the labels are in."""

from collections.abc import Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np

from scorewatch.counts.delays.learned import FEWEST_LABELS, LabelDelays, delays_of
from scorewatch.counts.scope import Scope
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.tables import LABELLED, UNLABELLED
from scorewatch.results import UNDEFINED, Metric, Metrics
from scorewatch.stats.arrays import Array
from scorewatch.stats.confusion import Confusion
from scorewatch.stats.correction import CELLS, DRAWS, Cell, OpenCohorts, labels_expected, still_to_come
from scorewatch.stats.delay import Due
from scorewatch.tasks.base import Basis
from scorewatch.tasks.binary.metrics import EARLY_RATES
from scorewatch.tasks.binary.tables import CONFUSION

_IN_WORDS = ("true negatives", "missed positives", "false positives", "caught positives")
# An outcome with less than this share of its labels due, and hardly one label, would only echo the history.
_SMALLEST_SHARE, _FEWEST_LABELS_DUE = 0.05, 0.2
# With this share of an outcome's labels in the last quarter of the horizon, more probably come after it.
_SHARE_AT_HORIZON = 0.1


class _Past(NamedTuple):
    """What finished predictions teach. Arrays are by (decision, actual)."""

    delays: LabelDelays
    # The labels that a prediction gets in the end.
    usual: Array
    was_seen: Array
    notes: list[str]


def corrected_basis(scope: Scope, silent_class: int | None) -> Basis:
    snapshot, metrics = scope.snapshot, dict.fromkeys([*EARLY_RATES, *Confusion._fields], UNDEFINED)
    segments = scope.query.segments
    past = snapshot.derived((_Past, *segments.items()), lambda: _past(snapshot, segments))
    if past is None:
        note = (
            "corrected is undefined: to learn how late labels come, it needs 100 or more with their own "
            f"timestamps, for predictions that are over {snapshot.settings.horizon} old or all labelled."
        )
        return Basis(metrics, [note])
    ages, notes = past.delays.ages, list(past.notes)
    rows = slice(*ages.starts.searchsorted([scope.start, scope.end]))
    counts, is_open = _confusion(snapshot, rows, scope.mask), ages.ends[rows] > snapshot.settled_before
    if not counts.any():
        return Basis(metrics, notes)
    known = counts[:, LABELLED].sum(axis=0)
    if silent_class is not None:
        known += counts[~is_open, UNLABELLED].sum(axis=0)
    if not counts[is_open, UNLABELLED].any():
        return Basis(_final(known.ravel()), notes)

    due = Due(*(part[rows][is_open, :4].reshape(-1, 2, 2) for part in past.delays.due))
    cohorts = _open_cohorts(past, counts[is_open], due, silent_class)
    # Seeded, so that the same counts always give the same report.
    rng = np.random.default_rng(0)
    draws = (known + still_to_come(cohorts, rng)).reshape(DRAWS, 4)
    if (unknown := _too_early(cohorts, known)).any():
        names = " and ".join(compress(_IN_WORDS, unknown))
        notes.append(
            f"corrected is partly undefined: hardly any labels of {names} are due in this range yet."
        )
    return Basis(metrics | _summarised(draws, unknown, rng), notes)


def _past(snapshot: Snapshot, segments: Mapping[str, str]) -> _Past | None:
    delays, notes = delays_of(snapshot, segments), []
    if delays.finished_rows is None and segments:
        delays = delays_of(snapshot, {})
        notes.append("corrected uses the whole model's label delays, as this segment has too few labels.")
    if delays.finished_rows is None:
        return None
    by_row = _confusion(snapshot, delays.finished_rows, delays.mask)
    # Only past the horizon is a missing label sure never to come.
    finished = by_row[delays.ages.is_settled[delays.finished_rows]].sum(axis=0)
    if finished[LABELLED].sum() < FEWEST_LABELS:
        finished = by_row.sum(axis=0)
    usual = (finished[LABELLED] + 0.5) / (finished.sum(axis=(0, 2)) + 1)[:, None]
    was_seen = delays.occurring[:4]
    late = [
        name
        for name, curve in compress(zip(_IN_WORDS, delays.curves or (), strict=False), was_seen)
        if curve.labels >= FEWEST_LABELS
        and curve.quantile(1 - _SHARE_AT_HORIZON) > 0.75 * snapshot.settings.horizon_seconds
    ]
    if late:
        notes.append(
            f"Labels of {' and '.join(late)} are still arriving as the horizon of "
            f"{snapshot.settings.horizon} ends. Later ones are in no basis, not even corrected: "
            "if there are any, raise horizon."
        )
    return _Past(delays, usual, was_seen.reshape(2, 2), notes)


def _open_cohorts(past: _Past, counts: Array, due: Due, silent_class: int | None) -> OpenCohorts:
    labelled = counts[:, LABELLED]
    is_labelled = past.was_seen | labelled.any(axis=0)
    groups: list[list[Cell]] = []
    for cell in CELLS:
        if is_labelled[cell] and cell[1] != silent_class:
            alike = (own for own in groups if past.delays.are_alike(CELLS.index(own[0]), CELLS.index(cell)))
            if group := next(alike, None):
                group.append(cell)
            else:
                groups.append([cell])
    return OpenCohorts(labelled, counts[:, UNLABELLED].sum(axis=2), due, past.usual, groups, silent_class)


def _too_early(cohorts: OpenCohorts, known: Array) -> Array:
    """A mask of the outcomes of which the labels so far say next to nothing."""
    unknown = np.zeros((2, 2), bool)
    for cell in (cell for group in cohorts.timing_groups for cell in group):
        share, labels = labels_expected(cohorts, cell)
        is_waiting = cohorts.unlabelled[:, cell[0]].any()
        unknown[cell] = (
            is_waiting and share < _SMALLEST_SHARE and max(labels, known[cell]) < _FEWEST_LABELS_DUE
        )
    if cohorts.silent is not None:
        unknown[:, cohorts.silent] = unknown[:, 1 - cohorts.silent]
    return unknown.ravel()


def _confusion(snapshot: Snapshot, rows: slice, mask: Array) -> Array:
    """By (row, plane, decision, actual), without the predictions that have no decision."""
    buckets = snapshot.buckets[rows]
    return snapshot.selected(buckets, mask, CONFUSION).dense(len(buckets), CONFUSION)[:, :, :2]


def _final(counts: Array) -> Metrics:
    """With no label left to wait for, this is the observed basis."""
    confusion = Confusion(*counts.tolist())
    exact = {name: Metric(count, count, count) for name, count in confusion._asdict().items()}
    return {name: formula(confusion) for name, formula in EARLY_RATES.items()} | exact


def _summarised(draws: Array, unknown: Array, rng: np.random.Generator) -> Metrics:
    """A count's interval is for the count itself. A rate's also has the sampling error of an observed one."""
    expected = draws.mean(axis=0)
    metrics = {
        name: with_interval(expected[place], draws[:, place])
        for place, name in enumerate(Confusion._fields)
        if not unknown[place]
    }
    propensities = rng.gamma(draws + 0.5)
    for name, rate in EARLY_RATES.items():
        above, below = rate.above, rate.below
        # Under half a case is no case.
        if not unknown @ below and expected @ below >= 0.5:
            value = (expected @ above) / (expected @ below)
            metrics[name] = with_interval(value, (propensities @ above) / (propensities @ below))
    return metrics


def with_interval(value: float, draws: Array) -> Metric:
    low, high = np.sort(draws)[[DRAWS // 40, -DRAWS // 40 - 1]].tolist()
    return Metric(float(value), min(low, float(value)), max(high, float(value)))
