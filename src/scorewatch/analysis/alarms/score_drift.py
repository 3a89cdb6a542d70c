"""The alarm on the distribution of a model's scores. Two versions' scores need not be alike."""

from functools import cached_property

import numpy as np

from scorewatch.analysis.alarms.drift import Watch
from scorewatch.analysis.alarms.history import ModelHistory
from scorewatch.analysis.alarms.kinds import FEATURE_KINDS, SCORE_DRIFT
from scorewatch.analysis.alarms.lines import Line
from scorewatch.analysis.alarms.state import Firing, Subject, WorkingState
from scorewatch.counts.reader import Entries
from scorewatch.counts.schema import Scores
from scorewatch.counts.sketches import sketched
from scorewatch.events import iso
from scorewatch.results import Alarm
from scorewatch.stats.arrays import Array, divided, sum_by_key
from scorewatch.stats.drift import DECILES, lowest_psi, psi, quantile_cuts, shares_of
from scorewatch.stats.shifts import Distance, Histograms


class ScoreWatch(Watch):
    def __init__(self, state: WorkingState, history: ModelHistory, line: Line, scores: Scores) -> None:
        distance = Distance(psi, lowest_psi, history.snapshot.settings.alarms.max_psi)
        super().__init__(state, history, line, Subject(SCORE_DRIFT, line.version), distance)
        self._scores, self._bins = scores, scores.table.shape[-1]

    @cached_property
    def _entries(self) -> Entries:
        """Those of the line, by its rows and with the score's bin as their place."""
        snapshot, line = self.snapshot, self.line
        entries = sketched(snapshot, self._scores.table)
        rows, codes = np.zeros(len(snapshot.buckets), np.intp), np.full(len(snapshot.buckets), -1)
        rows[line.rows], codes[line.rows] = np.arange(len(line.rows)), line.codes
        if not (is_own := entries.code == codes[entries.row]).all():
            entries = entries.where(is_own)
        return entries._replace(row=rows[entries.row], place=divided(entries.place, self._bins)[1])

    @cached_property
    def _is_earlier(self) -> Array:
        """A mask of earlier versions' rows, but for training data that was sent as a version."""
        line, period = self.line, self.snapshot.settings.reference
        is_earlier: Array = ~np.maximum.accumulate(line.is_own)
        if period and is_earlier.any():
            is_last = is_earlier & (line.codes == line.codes[is_earlier][-1])
            if line.ends[is_last][0] > period.start and line.starts[is_last][-1] < period.end:
                is_earlier &= ~is_last
        return is_earlier

    @cached_property
    def series(self) -> Histograms:
        line, entries = self.line, self._entries
        histogram = np.bincount(entries.place, entries.amount * line.is_own[entries.row], self._bins)
        cuts = quantile_cuts(histogram, DECILES)
        parts = np.arange(len(cuts) + 1).repeat(np.diff(cuts, prepend=0, append=self._bins))
        counts = entries.by_row(len(line.rows), parts[entries.place], len(cuts) + 1)
        return Histograms(line.starts, line.ends, counts * ~self._is_earlier[:, None])

    @cached_property
    def with_precedents(self) -> Histograms:
        """Earlier versions' scores count by their rank among their own, so their rhythm carries over."""
        series, entries = self.series, self._entries.where(self._is_earlier[self._entries.row])
        if not len(entries.row):
            return series
        keys = entries.code.astype(np.int64) * self._bins + entries.place
        distinct, amounts = sum_by_key(keys, entries.amount)
        codes = distinct // self._bins
        totals = np.bincount(codes, amounts)
        ranks = (amounts.cumsum() - amounts / 2 - (totals.cumsum() - totals)[codes]) / np.maximum(
            totals[codes], 1
        )
        parts = shares_of(series.counts[self.line.is_own].sum(axis=0)).cumsum()[:-1].searchsorted(ranks)
        earlier = entries.by_row(len(series), parts[distinct.searchsorted(keys)], series.counts.shape[1])
        return Histograms(series.starts, series.ends, series.counts + earlier)

    def is_out_of_sight(self, firing: Firing) -> bool:
        """After a version with other scores takes over, only a broken feature shows that it lasts."""
        line, series, row = self.line, self.series, self.row_of(firing.since)
        if firing.compared_with and self.fixed is None:
            return True  # Format 2 compared a new version's scores with the last one's.
        if not line.is_replaced or any(
            own.subject.kind in FEATURE_KINDS and abs(own.since - firing.since) <= max(self.windows)
            for own in self.state.firing.values()
        ):
            return False
        drifted = series.counts[row:][line.is_own[row:]].sum(axis=0)
        newest = series.counts[row:][line.codes[row:] == line.codes[-1]].sum(axis=0)
        return not drifted.any() or bool(lowest_psi(drifted, newest) >= self.distance.limit)

    def alarm(self, firing: Firing) -> Alarm:
        return self.listed(
            firing,
            f"The {self._scores.plural} of {self.owner(firing)} have moved from their reference since "
            f"{iso(firing.since)}: PSI is {firing.value:.2f}, and the limit is {firing.reference:g}.",
        )
