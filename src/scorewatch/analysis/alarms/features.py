"""The alarms on a version's features: its values drifted, or it went missing. They need no labels.

Both find the likeliest start of a change, and compare the run since then with the reference. A feature may
have a rhythm of its own, so the run must also differ from every earlier stretch of the same length: a weekend
looks like last weekend, and is no drift.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scorewatch.analysis.alarms.feature_series import FeatureSeries, feature_series
from scorewatch.analysis.alarms.history import ModelHistory
from scorewatch.analysis.alarms.kinds import FEATURE_DRIFT, FEATURE_KINDS, FEATURE_MISSING
from scorewatch.analysis.alarms.state import Firing, Subject, WorkingState
from scorewatch.analysis.causes import LEAST_IMPACT, likeliest_features, what_changed
from scorewatch.analysis.features import Side, impact_of, is_like_a_counter
from scorewatch.counts.features import summed
from scorewatch.counts.scope import as_datetime
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.timeline import DAY
from scorewatch.events import iso, shown
from scorewatch.results import Alarm
from scorewatch.stats.arrays import Array
from scorewatch.stats.drift import log_likelihood_ratio, psi, psi_bounds, total_variation
from scorewatch.stats.scan import STRONG_EVIDENCE

_FEWEST_PREDICTIONS = 200
# As for the scores: a burst from one customer is not drift.
_SHORT_RUN_SHARE = 0.05
_LEAST_MISSING_RISE = 0.05
# Until a whole cycle of the longest window has been seen, only a change of this share of the values fires.
_BEYOND_ANY_RHYTHM = {FEATURE_DRIFT: 0.8, FEATURE_MISSING: 0.5}
# Of one kind and version. When a whole feed of features breaks, a few alarms say it as well as hundreds.
_MOST_FIRING = 5
_WEEK = 7 * DAY


class _Distance(NamedTuple):
    """How one kind of alarm measures the change between two arrays of counts, along their last axis."""

    value: Callable[[Array, Array], Array]
    # At three standard errors.
    bounds: Callable[[Array, Array], tuple[Array, Array]]
    limit: float


def _missing_share(counts: Array) -> Array:
    shares: Array = counts[..., 1] / np.maximum(counts.sum(axis=-1), 1)
    return shares


def _missing_rise(before: Array, after: Array) -> Array:
    rise: Array = _missing_share(after) - _missing_share(before)
    return rise


def _missing_bounds(before: Array, after: Array) -> tuple[Array, Array]:
    variance = sum((own + 1).prod(axis=-1) / (own.sum(axis=-1) + 2) ** 3 for own in (before, after))
    rise, margin = _missing_rise(before, after), 3 * np.sqrt(variance)
    return rise - margin, rise + margin


def feature_alarms(state: WorkingState, history: ModelHistory, active: dict[str, bool]) -> list[Alarm]:
    """Step the alarms on features, and word those that fire."""
    snapshot = history.snapshot
    firing = [own for own in state.firing.values() if own.subject.kind in FEATURE_KINDS]
    versions = {version for version, is_active in active.items() if is_active and snapshot.features}
    alarms = []
    for version in sorted(versions | {own.subject.version or "" for own in firing}):
        own = [found for found in firing if found.subject.version == version]
        series = None
        if version in active and snapshot.buckets:
            last = snapshot.feed.versions[version].last_time or 0
            reach = min([last - max(snapshot.settings.window_seconds.values()), *(one.since for one in own)])
            series = feature_series(history, version, reach)
        for found in own:
            if series is None or found.subject.feature not in series.counts:
                state.end(found.subject, snapshot.now)
        if series is not None:
            for kind in FEATURE_KINDS:
                alarms += FeatureDetector(state, snapshot, series, kind, version).step(version in versions)
    return alarms


def with_likeliest_features(snapshot: Snapshot, alarm: Alarm) -> Alarm:
    """An alarm on performance or on the scores, with the features that may lie behind it in its message."""
    if not snapshot.features or alarm.version is None:
        return alarm
    version, since = alarm.version, alarm.since.timestamp()
    sentence = snapshot.derived(
        (likeliest_features, version, since), lambda: likeliest_features(snapshot, version, since)
    )
    return replace(alarm, message=f"{alarm.message} {sentence}") if sentence else alarm


class FeatureDetector:
    """One kind of alarm, over all the features of one version."""

    def __init__(
        self, state: WorkingState, snapshot: Snapshot, series: FeatureSeries, kind: str, version: str
    ) -> None:
        self._state, self._snapshot, self._series = state, snapshot, series
        self._kind, self._version = kind, version
        self._windows = snapshot.settings.window_seconds.values()
        self._distance = (
            _Distance(psi, psi_bounds, snapshot.settings.alarms.max_psi)
            if kind == FEATURE_DRIFT
            else _Distance(_missing_rise, _missing_bounds, _LEAST_MISSING_RISE)
        )

    def step(self, may_fire: bool) -> list[Alarm]:
        subjects = [Subject(self._kind, self._version, feature=name) for name in self._series.counts]
        firing = self._state.firing
        for subject in subjects:
            if subject in firing:
                self._follow(subject)
        room = _MOST_FIRING - sum(subject in firing for subject in subjects)
        if may_fire and room > 0:
            found = [own for subject in subjects if subject not in firing and (own := self._find(subject))]
            for _, new in sorted(found, key=lambda own: -own[0])[:room]:
                firing[new.subject] = new
                self._follow(new.subject)
        listed = [subject for subject in firing if subject in subjects]
        return [self._alarm(firing[subject], is_full=len(listed) >= _MOST_FIRING) for subject in listed]

    def _counts(self, subject: Subject) -> Array:
        counts = self._series.counts[subject.feature or ""]
        if self._kind == FEATURE_DRIFT:
            return counts
        present = counts.sum(axis=1)
        # Before a feature was first logged, it was not missing.
        has_begun = np.maximum.accumulate(present > 0)
        return np.column_stack([present, np.maximum(self._series.predictions - present, 0) * has_begun])

    def _fixed_rows(self, subject: Subject) -> Array | None:
        """Those of the configured reference, while it holds for this feature."""
        period, series = self._snapshot.settings.reference, self._series
        if period is None or self._state.acceptance(subject):
            return None
        rows: Array = (series.ends > period.start) & (series.starts < period.end)
        return rows if series.counts[subject.feature or ""][rows].sum() >= _FEWEST_PREDICTIONS else None

    def _usable(self, subject: Subject) -> Array:
        return self._state.usable(subject, self._series.starts, self._series.ends)

    def _reference_rows(self, subject: Subject, since: float) -> Array:
        fixed = self._fixed_rows(subject)
        return self._usable(subject) & (self._series.starts < since) if fixed is None else fixed

    def _find(self, subject: Subject) -> tuple[float, Firing] | None:
        """A new alarm, with its impact."""
        series, counts, fixed = self._series, self._counts(subject), self._fixed_rows(subject)
        if self._kind == FEATURE_MISSING and not counts[:, 1].any():
            return None
        runs, usable = counts[::-1].cumsum(axis=0)[::-1], self._usable(subject)
        may_start = series.starts >= self._state.watched_from(subject)
        may_start[: series.first_own_row] = False
        if fixed is None:
            references = (counts * usable[:, None]).cumsum(axis=0) - counts * usable[:, None]
        else:
            references = np.tile(counts[fixed].sum(axis=0), (len(counts), 1))
            may_start &= series.starts >= series.ends[fixed].max()
        sizes, reference_sizes = runs.sum(axis=1), references.sum(axis=1)
        may_start &= np.minimum(sizes, reference_sizes) >= _FEWEST_PREDICTIONS
        may_start &= (series.ends[-1] - series.starts >= min(self._windows)) | (
            sizes >= _SHORT_RUN_SHARE * reference_sizes
        )
        rows = np.flatnonzero(may_start)
        rows = rows[self._distance.bounds(references[rows], runs[rows])[0] >= self._distance.limit]
        if (row := self._likeliest_start(rows, references, runs)) is None:
            return None
        since, is_long = float(series.starts[row]), series.ends[-1] - series.starts[row] >= max(self._windows)
        if fixed is None and since - series.starts[0] < max(self._windows):
            # The reference may be just one phase of a rhythm. A long run would then have that phase too.
            recurs = not is_long or self._recurs(references[row], counts, row)
            if recurs and total_variation(references[row], runs[row]) < _BEYOND_ANY_RHYTHM[self._kind]:
                return None
        if (
            not self._differ(references[row], runs[row])
            or self._is_as_usual(references[row], runs[row:]).any()
        ):
            return None
        if (fixed is None or not is_long) and self._has_been_seen(subject, counts, row):
            return None
        weight = self._impact(subject, since)
        if self._kind == FEATURE_DRIFT and (
            weight < LEAST_IMPACT or is_like_a_counter(subject.feature or "", series.buckets_in(usable))
        ):
            return None
        return weight, Firing(subject=subject, since=since, value=0, reference=0)

    def _likeliest_start(self, rows: Array, references: Array, runs: Array) -> int | None:
        """Among `rows`. A change that still holds began after the last stretch that was as usual."""
        onwards = np.vstack([runs, np.zeros(runs.shape[1])])
        sizes = onwards.sum(axis=1)
        while len(rows):
            row = int(rows[log_likelihood_ratio(references[rows], runs[rows]).argmax()])
            stops = (-sizes).searchsorted(max(_FEWEST_PREDICTIONS, sizes[row] / 8) - sizes[row:-1])
            firsts, stops = np.flatnonzero(stops < len(sizes)) + row, stops[stops < len(sizes)]
            is_usual = self._is_as_usual(references[row], onwards[firsts] - onwards[stops])
            if not is_usual.any():
                return row
            # The change may have begun within that stretch.
            rows = rows[rows > firsts[is_usual][-1]]
        return None

    def _is_as_usual(self, reference: Array, runs: Array) -> Array:
        distance, bounds, limit = self._distance
        is_usual: Array = (bounds(reference, runs)[1] < limit) & (distance(reference, runs) < limit / 2)
        is_usual &= runs.sum(axis=-1) >= _FEWEST_PREDICTIONS
        return is_usual

    def _differ(self, before: Array, run: Array) -> Array:
        """Clearly, and beyond chance. Each bin, and each feature, is one more way to differ by chance."""
        needed = (
            STRONG_EVIDENCE + np.count_nonzero(before + run, axis=-1) / 2 + math.log(len(self._series.counts))
        )
        is_large = self._distance.value(before, run) >= self._distance.limit / 2
        differ: Array = is_large & (log_likelihood_ratio(*np.broadcast_arrays(before, run)) >= needed)
        return differ

    def _stretches(self, counts: Array, rows: slice, duration: float) -> tuple[Array, Array, Array]:
        """Each stretch of some rows that is long enough: its first row, the one after it, and its counts."""
        starts, ends = self._series.starts[rows], self._series.ends[rows]
        so_far = np.vstack([np.zeros(counts.shape[1]), counts[rows].cumsum(axis=0)])
        totals = so_far.sum(axis=1)
        by_count = totals.searchsorted(totals[:-1] + _FEWEST_PREDICTIONS)
        stops = np.maximum(ends.searchsorted(starts + duration) + 1, by_count)
        firsts = np.flatnonzero(stops <= len(starts))
        return firsts, stops[firsts], so_far[stops[firsts]] - so_far[firsts]

    def _recurs(self, reference: Array, counts: Array, row: int) -> bool:
        """Whether some stretch of the run at `row` looks like the short reference before it."""
        starts, ends = self._series.starts, self._series.ends
        duration = min(
            ends[row - 1] - starts[0], reference.sum() / counts[row:].sum() * (ends[-1] - starts[row])
        )
        return not self._differ(reference, self._stretches(counts, slice(row, None), duration)[2]).all()

    def _has_been_seen(self, subject: Subject, counts: Array, row: int) -> bool:
        """Whether some stretch before the run at `row`, of about its length, looked like it."""
        starts, ends = self._series.starts, self._series.ends
        firsts, stops, stretches = self._stretches(counts, slice(row), ends[-1] - starts[row])
        unusable = np.append(0, (~self._usable(subject)).cumsum())
        # A past alarm sets no precedent, unless it came at this time of the week or yesterday at this hour.
        widths, lags = (ends - starts)[firsts], starts[row] - starts[firsts]
        is_in_step = (lags % _WEEK < widths) | ((widths < DAY) & (lags >= DAY) & (lags - DAY < widths))
        precedents = stretches[(unusable[stops] == unusable[firsts]) | is_in_step]
        return not self._differ(precedents, counts[row:].sum(axis=0)).all()

    def _sides(self, subject: Subject, since: float) -> tuple[Side, Side]:
        series = self._series
        before, after = (
            self._snapshot.derived(
                (FeatureDetector, self._version, series.starts[rows].tobytes()),
                lambda rows=rows: Side(summed(series.buckets_in(rows)), int(series.predictions[rows].sum())),  # type: ignore[misc]
            )
            for rows in (self._reference_rows(subject, since), series.ends > since)
        )
        return before, after

    def _impact(self, subject: Subject, since: float) -> float:
        """In standard deviations of the score. Where it is undefined, any drift may matter."""
        before, after = (side.counts for side in self._sides(subject, since))
        found = impact_of(subject.feature or "", before, after, with_gaps=self._kind == FEATURE_MISSING)
        return math.inf if found is None else found / math.sqrt(before.score_variance)

    def _follow(self, subject: Subject) -> None:
        firing, series, counts = self._state.firing[subject], self._series, self._counts(subject)
        reference, since = (
            counts[self._reference_rows(subject, firing.since)].sum(axis=0),
            series.ends > firing.since,
        )
        if not (reference.any() and since.any()):
            self._state.end(subject, float(series.ends[-1]))
            return
        starts, onwards = series.starts[since], counts[since][::-1].cumsum(axis=0)[::-1]
        is_back = self._is_as_usual(reference, onwards)
        contrast = log_likelihood_ratio(onwards[0] - onwards, onwards)
        if is_back.any():
            back = max(int(np.where(is_back, contrast, -1).argmax()), 1)
            self._state.end(subject, float(np.append(starts, series.ends[-1])[back]))
            return
        latest = int(contrast.argmax()) if contrast.max() >= STRONG_EVIDENCE + onwards.shape[1] else 0
        value, level = self._distance.value(reference, onwards[0]), self._distance.limit
        if self._kind == FEATURE_MISSING:
            value, level = _missing_share(onwards[0]), float(_missing_share(reference))
        self._state.firing[subject] = replace(
            firing, value=round(float(value), 2), reference=round(level, 3), level_since=float(starts[latest])
        )

    def _alarm(self, firing: Firing, *, is_full: bool) -> Alarm:
        name, model = firing.subject.feature or "", self._snapshot.model
        before, after = self._sides(firing.subject, firing.since)
        opening = f"Feature {shown(name)} of model {shown(model)} version {shown(self._version)}"
        if self._kind == FEATURE_MISSING:
            message = (
                f"{opening} is missing in {firing.value:.0%} of predictions since {iso(firing.since)}, "
                f"up from {firing.reference:.0%}."
            )
        else:
            message = (
                f"{opening} has drifted since {iso(firing.since)}: {what_changed(name, before, after)}. "
                f"PSI is {firing.value:.2f}, and the limit is {firing.reference:g}."
            )
        if (impact := impact_of(name, before.counts, after.counts)) is not None:
            message += f" Its impact on the score is {impact:.2g}."
        if is_full:
            message += (
                f" Other features may have changed too: at most {_MOST_FIRING} such alarms fire at once."
            )
        return Alarm(
            model=model,
            version=self._version,
            kind=self._kind,
            since=as_datetime(firing.since),
            value=firing.value,
            reference=firing.reference,
            message=message,
            feature=name,
        )
