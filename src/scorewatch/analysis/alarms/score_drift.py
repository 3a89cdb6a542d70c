"""The alarm on the distribution of a version's scores. It needs no labels."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scorewatch.analysis.alarms.history import ModelHistory
from scorewatch.analysis.alarms.kinds import SCORE_DRIFT
from scorewatch.analysis.alarms.state import Firing, Subject, WorkingState
from scorewatch.counts.tables import Table
from scorewatch.stats.arrays import Array
from scorewatch.stats.drift import DECILES, log_likelihood_ratio, psi, psi_bounds, quantile_cuts
from scorewatch.stats.estimates import read_rate
from scorewatch.stats.scan import STRONG_EVIDENCE, TimeSeries, at_durations, without_incidents

_FEWEST_PREDICTIONS = 200
# A run shorter than the shortest window must have this share of the reference's predictions, so that a burst
# from one customer is not drift.
_SHORT_RUN_SHARE = 0.05
_TIMES_USUAL = 3.0
_MOST_EPISODES_A_STEP = 20


class _Reference(NamedTuple):
    """A period that does not move with the start of the drift: a configured one, or an earlier version's."""

    series: TimeSeries
    counts: Array
    version: str | None


class DriftDetector:
    def __init__(self, state: WorkingState, history: ModelHistory, table: Table, version: str) -> None:
        self._state = state
        self._history = history
        self._table = table
        self._version = version
        self._subject = Subject(SCORE_DRIFT, version)
        self._settings = history.snapshot.settings

    def step(self, may_fire: bool) -> None:
        for _ in range(_MOST_EPISODES_A_STEP):
            if self._subject not in self._state.firing:
                if not may_fire or (found := self._find()) is None:
                    return
                self._state.firing[self._subject] = found
            self._follow()
            if self._subject in self._state.firing:
                return

    def _series(self, version: str, cuts: Array) -> TimeSeries:
        """Its sums are the number of predictions, then their histogram."""
        cohorts, size = self._history.cohorts(version), self._table.shape[-1]
        entries, width = cohorts.entries(self._table), len(cuts) + 1
        parts = np.tile(
            np.repeat(np.arange(width), np.diff(cuts, prepend=0, append=size)), 2 * self._table.size // size
        )
        counts = entries.by_row(cohorts.rows, parts[entries.place], width)
        sums = np.column_stack([counts.sum(axis=1), counts])[:, None]
        return TimeSeries(cohorts.ages.starts, cohorts.ages.ends, sums, read_rate).rows(sums[:, 0, 0] > 0)

    def _fixed_reference(self, cuts: Array) -> _Reference | None:
        if self._subject in self._state.accepted:
            return None
        period = self._settings.reference
        earlier = self._history.predecessors(self._version)
        for version in [self._version, *earlier] if period else earlier[:5]:
            series = self._series(version, cuts)
            if period:
                series = series.rows((series.ends > period.start) & (series.starts < period.end))
                counts = series.sums.sum(axis=(0, 1))
            elif len(series):
                counts = self._sums_before(version, series, np.array([len(series)]))[0]
                series = series.between(series.ends[-1] - self._history.snapshot.baseline_span)
            if len(series) and counts[0] >= _FEWEST_PREDICTIONS:
                return _Reference(series, counts[1:], None if version == self._version else version)
        return None

    def _sums_before(self, version: str, series: TimeSeries, rows: Array) -> Array:
        usable = self._state.usable(Subject(SCORE_DRIFT, version), series.starts, series.ends)
        return series.sums_before(rows, usable[:, None], self._history.snapshot.baseline_span)[0][:, 0]

    def _find(self) -> Firing | None:
        entries, size = self._history.cohorts(self._version).entries(self._table), self._table.shape[-1]
        histogram = (
            np.bincount(entries.place, entries.amount, 2 * self._table.size).reshape(-1, size).sum(axis=0)
        )
        if histogram.sum() < _FEWEST_PREDICTIONS:
            return None
        cuts = quantile_cuts(histogram, DECILES)
        series, fixed = self._series(self._version, cuts), self._fixed_reference(cuts)
        rows = np.flatnonzero(series.starts >= self._state.watched_from(self._subject))
        if len(rows) == 0:
            return None
        options = []
        period = self._settings.reference if fixed else None
        if fixed:
            later = rows[series.starts[rows] >= period.end] if period else rows[:1]
            options.append(self._strongest(series, later, np.tile(fixed.counts, (len(later), 1)), fixed))
        if not period:
            options.append(
                self._strongest(series, rows, self._sums_before(self._version, series, rows)[:, 1:], None)
            )
        _, firing = max(options, key=lambda option: option[0])
        return firing and replace(firing, cuts=tuple(cuts.tolist()))

    def _strongest(
        self, series: TimeSeries, rows: Array, references: Array, fixed: _Reference | None
    ) -> tuple[float, Firing | None]:
        runs, durations = series.onwards[rows, 0, 1:], series.ends[-1] - series.starts[rows]
        run_sizes, reference_sizes = runs.sum(axis=1), references.sum(axis=1)
        lowest, _ = psi_bounds(references, runs)
        is_drift = (lowest >= self._settings.alarms.max_psi) & (
            np.minimum(run_sizes, reference_sizes) >= _FEWEST_PREDICTIONS
        )
        is_drift &= (durations >= min(self._settings.window_seconds.values())) | (
            run_sizes >= _SHORT_RUN_SHARE * reference_sizes
        )
        if not is_drift.any():
            return 0.0, None
        strength = log_likelihood_ratio(references, runs) * is_drift
        likeliest = series.starts[rows[strength.argmax()]]
        past = (
            fixed.series
            if fixed
            else series.between(likeliest - self._history.snapshot.baseline_span, likeliest)
        )
        strength *= lowest >= _TIMES_USUAL * _usual_psi(past, durations)
        best = int(strength.argmax())
        # Each bin is one more way to differ by chance.
        if strength[best] < STRONG_EVIDENCE + runs.shape[1]:
            return 0.0, None
        return float(strength[best]), Firing(
            subject=self._subject,
            since=float(series.starts[rows[best]]),
            value=round(float(psi(references[best], runs[best])), 2),
            reference=self._settings.alarms.max_psi,
            compared_with=fixed.version if fixed else None,
            reference_counts=tuple(references[best].tolist()),
        )

    def _follow(self) -> None:
        firing, limit = self._state.firing[self._subject], self._settings.alarms.max_psi
        series = self._series(self._version, np.array(firing.cuts, np.intp)).between(firing.since)
        if len(series) == 0:
            return
        reference, onwards = np.array(firing.reference_counts), series.onwards[:, 0, 1:]
        values, (_, highest) = psi(reference, onwards), psi_bounds(reference, onwards)
        is_back = (highest < limit) & (values < limit / 2) & (onwards.sum(axis=1) >= _FEWEST_PREDICTIONS)
        contrast = log_likelihood_ratio(onwards[0] - onwards, onwards)
        if is_back.any():
            # At least one bucket goes into the episode, or the same drift could be found again.
            back = max(int(np.where(is_back, contrast, -1).argmax()), 1)
            self._state.end(self._subject, float(np.append(series.starts, series.ends[-1])[back]))
            return
        latest = int(contrast.argmax()) if contrast.max() >= STRONG_EVIDENCE + onwards.shape[1] else 0
        self._state.firing[self._subject] = replace(
            firing,
            value=round(float(values[0]), 2),
            reference=limit,
            level_since=float(series.starts[latest]),
        )


def _usual_psi(past: TimeSeries, durations: Array) -> Array:
    """How far runs of each duration have strayed from the whole of a period, as nights may from days."""
    whole = past.sums[:, 0, 1:].sum(axis=0)
    by_scale = {
        scale: float(without_incidents(psi_bounds(whole, sums[:, 1:])[0]).max())
        for scale, sums in past.blocks()
    }
    return at_durations(by_scale, durations)
