"""The `corrected` basis: what a binary model's observed counts should become once the labels are in."""

import numpy as np

from scorewatch.config import ModelSettings
from scorewatch.counts.tables import LABELLED, UNLABELLED
from scorewatch.engine.snapshot import Snapshot
from scorewatch.reports.early.entries import selected
from scorewatch.reports.early.past import delays_of
from scorewatch.reports.early.timing import FEWEST_LABELS
from scorewatch.reports.scope import Scope
from scorewatch.results import UNDEFINED, Metric, Metrics
from scorewatch.stats.arrays import Array
from scorewatch.stats.confusion import RATES, Confusion
from scorewatch.stats.correction import CELLS, DRAWS, Cell, OpenCohorts, labels_expected, still_to_come
from scorewatch.stats.delay import Due
from scorewatch.tasks.binary import CONFUSION, Binary

_OUTCOMES = ("tn", "fn", "fp", "tp")
_IN_WORDS = ("true negatives", "missed positives", "false positives", "caught positives")
# Each rate as the weights of the outcomes in its numerator and in its denominator.
_RATES = {
    "accuracy": ((1, 0, 0, 1), (1, 1, 1, 1)),
    "precision": ((0, 0, 0, 1), (0, 0, 1, 1)),
    "recall": ((0, 0, 0, 1), (0, 1, 0, 1)),
    "f1": ((0, 0, 0, 2), (0, 1, 1, 2)),
    "specificity": ((1, 0, 0, 0), (1, 0, 1, 0)),
    "false_positive_rate": ((0, 0, 1, 0), (1, 0, 1, 0)),
    "prevalence": ((0, 1, 0, 1), (1, 1, 1, 1)),
}
# An outcome with less than this share of its labels due, and hardly one label, would only echo the history.
_SMALLEST_SHARE, _FEWEST_LABELS_DUE = 0.05, 0.2
# With this share of an outcome's labels in the last quarter of the horizon, more probably come after it.
_SHARE_AT_HORIZON = 0.1


class Correction:
    """For a scope, or for any range inside it. `notes` grows with the reasons for what is undefined."""

    def __init__(self, scope: Scope, task: Binary) -> None:
        snapshot = scope.snapshot
        self.notes: list[str] = []
        self._settled_before = snapshot.settled_before
        self._silent = None if task.settings.missing_label is None else task.presumed
        self._delays = delays_of(snapshot, scope.query.segments)
        if self._delays.finished_rows is None and scope.query.segments:
            self._delays = delays_of(snapshot, {})
            self.notes = [
                "corrected uses the whole model's label delays, as this segment has too few labels."
            ]
        if self._delays.finished_rows is None:
            self.notes = [
                "corrected is undefined: to learn how late labels come, it needs 100 or more with their own "
                f"timestamps, for predictions that are over {snapshot.settings.horizon} old or all labelled."
            ]
            return
        by_row = _confusion(snapshot, self._delays.finished_rows, self._delays.mask)
        # Only past the horizon is a missing label sure never to come.
        finished = by_row[self._delays.ages.is_settled[self._delays.finished_rows]].sum(axis=0)
        if finished[LABELLED].sum() < FEWEST_LABELS:
            finished = by_row.sum(axis=0)
        self._usual = (finished[LABELLED] + 0.5) / (finished.sum(axis=(0, 2)) + 1)[:, None]
        self._was_seen = self._delays.labels.sum(axis=(0, 2))[:4].reshape(2, 2) > 0
        self._note_short_horizon(snapshot.settings)
        self._first = int(self._delays.ages.starts.searchsorted(scope.start))
        self._counts = _confusion(snapshot, slice(self._first, self._first + len(scope.buckets)), scope.mask)

    def _note_short_horizon(self, settings: ModelSettings) -> None:
        late = [
            name
            for name, curve, was_seen in zip(
                _IN_WORDS, self._delays.curves or (), self._was_seen.ravel(), strict=False
            )
            if was_seen
            and curve.labels >= FEWEST_LABELS
            and curve.quantile(1 - _SHARE_AT_HORIZON) > 0.75 * settings.horizon_seconds
        ]
        if late:
            self.notes.append(
                f"Labels of {' and '.join(late)} are still arriving as the horizon of {settings.horizon} "
                "ends. Later ones are in no basis, not even corrected: if there are any, raise horizon."
            )

    def between(self, start: float, end: float) -> Metrics:
        metrics = dict.fromkeys([*_RATES, *_OUTCOMES], UNDEFINED)
        if self._delays.finished_rows is None:
            return metrics
        ages = self._delays.ages
        rows = np.arange(*ages.starts.searchsorted([start, end]))
        counts, is_open = self._counts[rows - self._first], ages.ends[rows] > self._settled_before
        if not counts.any():
            return metrics
        known = counts[:, LABELLED].sum(axis=0)
        if self._silent is not None:
            known += counts[~is_open, UNLABELLED].sum(axis=0)
        if not counts[is_open, UNLABELLED].any():
            return _final(known.ravel())

        cohorts = self._open_cohorts(rows[is_open], counts[is_open])
        # Seeded, so that the same counts always give the same report.
        rng = np.random.default_rng(0)
        draws = (known + still_to_come(cohorts, rng)).reshape(DRAWS, 4)
        unknown = self._too_early(cohorts, known)
        return metrics | _summarised(draws, unknown, rng)

    def _open_cohorts(self, rows: Array, counts: Array) -> OpenCohorts:
        labelled = counts[:, LABELLED]
        is_labelled = self._was_seen | labelled.any(axis=0)
        groups: list[list[Cell]] = []
        for cell in CELLS:
            if is_labelled[cell] and cell[1] != self._silent:
                alike = (
                    own for own in groups if self._delays.are_alike(CELLS.index(own[0]), CELLS.index(cell))
                )
                if group := next(alike, None):
                    group.append(cell)
                else:
                    groups.append([cell])
        due = Due(*(part[rows, :4].reshape(-1, 2, 2) for part in self._delays.due))
        return OpenCohorts(
            labelled, counts[:, UNLABELLED].sum(axis=2), due, self._usual, groups, self._silent
        )

    def _too_early(self, cohorts: OpenCohorts, known: Array) -> Array:
        """A mask of the outcomes of which the labels so far say next to nothing."""
        unknown = np.zeros((2, 2), bool)
        for cell in (cell for group in cohorts.timing_groups for cell in group):
            share, labels = labels_expected(cohorts, cell)
            is_waiting = cohorts.unlabelled[:, cell[0]].any()
            unknown[cell] = (
                is_waiting and share < _SMALLEST_SHARE and max(labels, known[cell]) < _FEWEST_LABELS_DUE
            )
        if self._silent is not None:
            unknown[:, self._silent] = unknown[:, 1 - self._silent]
        if unknown.any():
            names = " and ".join(
                name for name, lacks in zip(_IN_WORDS, unknown.ravel(), strict=True) if lacks
            )
            self.notes.append(
                f"corrected is partly undefined: hardly any labels of {names} are due in this range yet."
            )
        return unknown.ravel()


def _confusion(snapshot: Snapshot, rows: slice, mask: Array) -> Array:
    """By (row, plane, decision, actual), without the predictions that have no decision."""
    buckets = snapshot.buckets[rows]
    return selected(buckets, snapshot.slices, mask, CONFUSION).dense(len(buckets), CONFUSION)[:, :, :2]


def _final(counts: Array) -> Metrics:
    """With no label left to wait for, this is the observed basis."""
    tn, fn, fp, tp = map(int, counts)
    exact = {
        name: Metric(count, count, count) for name, count in zip(_OUTCOMES, counts.tolist(), strict=True)
    }
    return {name: RATES[name](Confusion(tn, fp, fn, tp)) for name in _RATES} | exact


def _summarised(draws: Array, unknown: Array, rng: np.random.Generator) -> Metrics:
    """A count's interval is for the count itself. A rate's also has the sampling error of an observed one."""
    expected = draws.mean(axis=0)
    metrics = {
        name: _with_interval(expected[place], draws[:, place])
        for place, name in enumerate(_OUTCOMES)
        if not unknown[place]
    }
    propensities = rng.gamma(draws + 0.5)
    for name, (above, below) in _RATES.items():
        # Under half a case is no case.
        if not unknown @ below and expected @ below >= 0.5:
            value = (expected @ above) / (expected @ below)
            metrics[name] = _with_interval(value, (propensities @ above) / (propensities @ below))
    return metrics


def _with_interval(value: float, draws: Array) -> Metric:
    low, high = np.sort(draws)[[DRAWS // 40, -DRAWS // 40 - 1]].tolist()
    return Metric(float(value), min(low, float(value)), max(high, float(value)))
