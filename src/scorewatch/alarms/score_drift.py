"""The alarm on the distribution of a version's scores. It needs no labels."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scorewatch.alarms.sources import Sources
from scorewatch.alarms.state import Book, Firing, Subject
from scorewatch.counts.tables import Table
from scorewatch.reports.early.timing import history_span
from scorewatch.stats.arrays import Array
from scorewatch.stats.drift import DECILES, log_likelihood_ratio, psi, psi_bounds, quantile_cuts
from scorewatch.stats.levels import read_rate
from scorewatch.stats.scan import LIMIT, Track, at_durations, without_incidents

KIND = "score_drift"
_FEWEST_PREDICTIONS = 200
# A run shorter than the shortest window must have this share of the reference's predictions, so that a burst
# from one customer is not drift.
_SHORT_RUN_SHARE = 0.05
_TIMES_USUAL = 3.0
_MOST_EPISODES_A_STEP = 20


class _Reference(NamedTuple):
    """A period that does not move with the start of the drift: a configured one, or an earlier version's."""

    track: Track
    counts: Array
    version: str | None


class DriftWatch:
    def __init__(self, book: Book, sources: Sources, table: Table, version: str) -> None:
        self._book = book
        self._sources = sources
        self._table = table
        self._version = version
        self._subject = Subject(KIND, version)
        self._settings = sources.snapshot.settings

    def step(self, may_fire: bool) -> None:
        for _ in range(_MOST_EPISODES_A_STEP):
            if self._subject not in self._book.firing:
                if not may_fire or (found := self._find()) is None:
                    return
                self._book.firing[self._subject] = found
            self._follow()
            if self._subject in self._book.firing:
                return

    def _track(self, version: str, cuts: Array) -> Track:
        """Its sums are the number of predictions, then their histogram."""
        source, size = self._sources.source(version), self._table.shape[-1]
        entries, width = source.entries(self._table), len(cuts) + 1
        parts = np.tile(
            np.repeat(np.arange(width), np.diff(cuts, prepend=0, append=size)), 2 * self._table.size // size
        )
        counts = entries.by_row(source.rows, parts[entries.place], width)
        sums = np.column_stack([counts.sum(axis=1), counts])[:, None]
        return Track(source.ages.starts, source.ages.ends, sums, read_rate).rows(sums[:, 0, 0] > 0)

    def _fixed_reference(self, cuts: Array) -> _Reference | None:
        if self._subject in self._book.accepted:
            return None
        period = self._settings.reference
        earlier = self._sources.predecessors(self._version)
        for version in [self._version, *earlier] if period else earlier[:5]:
            track = self._track(version, cuts)
            if period:
                track = track.rows((track.ends > period.start) & (track.starts < period.end))
                counts = track.sums.sum(axis=(0, 1))
            elif len(track):
                counts = self._sums_before(version, track, np.array([len(track)]))[0]
                track = track.between(track.ends[-1] - history_span(self._settings))
            if len(track) and counts[0] >= _FEWEST_PREDICTIONS:
                return _Reference(track, counts[1:], None if version == self._version else version)
        return None

    def _sums_before(self, version: str, track: Track, rows: Array) -> Array:
        usable = self._book.usable(Subject(KIND, version), track.starts, track.ends)
        return track.sums_before(rows, usable[:, None], history_span(self._settings))[0][:, 0]

    def _find(self) -> Firing | None:
        entries, size = self._sources.source(self._version).entries(self._table), self._table.shape[-1]
        histogram = (
            np.bincount(entries.place, entries.amount, 2 * self._table.size).reshape(-1, size).sum(axis=0)
        )
        if histogram.sum() < _FEWEST_PREDICTIONS:
            return None
        cuts = quantile_cuts(histogram, DECILES)
        track, fixed = self._track(self._version, cuts), self._fixed_reference(cuts)
        rows = np.flatnonzero(track.starts >= self._book.watched_from(self._subject))
        if len(rows) == 0:
            return None
        options = []
        period = self._settings.reference if fixed else None
        if fixed:
            later = rows[track.starts[rows] >= period.end] if period else rows[:1]
            options.append(self._strongest(track, later, np.tile(fixed.counts, (len(later), 1)), fixed))
        if not period:
            options.append(
                self._strongest(track, rows, self._sums_before(self._version, track, rows)[:, 1:], None)
            )
        _, firing = max(options, key=lambda option: option[0])
        return firing and replace(firing, cuts=tuple(cuts.tolist()))

    def _strongest(
        self, track: Track, rows: Array, references: Array, fixed: _Reference | None
    ) -> tuple[float, Firing | None]:
        runs, durations = track.onwards[rows, 0, 1:], track.ends[-1] - track.starts[rows]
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
        likeliest = track.starts[rows[strength.argmax()]]
        past = fixed.track if fixed else track.between(likeliest - history_span(self._settings), likeliest)
        strength *= lowest >= _TIMES_USUAL * _usual_psi(past, durations)
        best = int(strength.argmax())
        # Each bin is one more way to differ by chance.
        if strength[best] < LIMIT + runs.shape[1]:
            return 0.0, None
        return float(strength[best]), Firing(
            subject=self._subject,
            since=float(track.starts[rows[best]]),
            value=round(float(psi(references[best], runs[best])), 2),
            reference=self._settings.alarms.max_psi,
            compared_with=fixed.version if fixed else None,
            reference_counts=tuple(references[best].tolist()),
        )

    def _follow(self) -> None:
        firing, limit = self._book.firing[self._subject], self._settings.alarms.max_psi
        track = self._track(self._version, np.array(firing.cuts, np.intp)).between(firing.since)
        if len(track) == 0:
            return
        reference, onwards = np.array(firing.reference_counts), track.onwards[:, 0, 1:]
        values, (_, highest) = psi(reference, onwards), psi_bounds(reference, onwards)
        is_back = (highest < limit) & (values < limit / 2) & (onwards.sum(axis=1) >= _FEWEST_PREDICTIONS)
        contrast = log_likelihood_ratio(onwards[0] - onwards, onwards)
        if is_back.any():
            # At least one bucket goes into the episode, or the same drift could be found again.
            back = max(int(np.where(is_back, contrast, -1).argmax()), 1)
            self._book.end(self._subject, float(np.append(track.starts, track.ends[-1])[back]))
            return
        latest = int(contrast.argmax()) if contrast.max() >= LIMIT + onwards.shape[1] else 0
        self._book.firing[self._subject] = replace(
            firing, value=round(float(values[0]), 2), reference=limit, level_since=float(track.starts[latest])
        )


def _usual_psi(past: Track, durations: Array) -> Array:
    """How far runs of each duration have strayed from the whole of a period, as nights may from days."""
    whole = past.sums[:, 0, 1:].sum(axis=0)
    by_scale = {
        scale: float(without_incidents(psi_bounds(whole, sums[:, 1:])[0]).max())
        for scale, sums in past.blocks()
    }
    return at_durations(by_scale, durations)
