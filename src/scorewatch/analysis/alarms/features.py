"""The alarms on a model's features: the values of one drifted, or it went missing."""

import itertools
import math
from collections.abc import Mapping
from functools import cache, cached_property, partial

import numpy as np
from msgspec.structs import replace

from scorewatch.analysis.alarms.drift import Watch, step_watches
from scorewatch.analysis.alarms.feature_series import FeatureSeries, feature_series
from scorewatch.analysis.alarms.history import ModelHistory
from scorewatch.analysis.alarms.kinds import FEATURE_DRIFT, FEATURE_KINDS, FEATURE_MISSING, SCORE_DRIFT
from scorewatch.analysis.alarms.lines import Line, serving_lately
from scorewatch.analysis.alarms.score_drift import ScoreWatch
from scorewatch.analysis.alarms.state import Firing, Subject, WorkingState
from scorewatch.analysis.causes import LEAST_IMPACT, likeliest_features, what_changed
from scorewatch.analysis.features import Side, impact_of, is_like_a_counter
from scorewatch.counts.features import summed
from scorewatch.counts.snapshot import Snapshot
from scorewatch.events import iso, shown
from scorewatch.results import Alarm
from scorewatch.stats.arrays import Array
from scorewatch.stats.drift import lowest_psi, psi, total_variation
from scorewatch.stats.impact import impact, shrunk_means, wasserstein
from scorewatch.stats.shifts import FEWEST_VALUES, SHOWS, Distance, Histograms, extent
from scorewatch.stats.special import chdtri

_LEAST_MISSING_RISE = 0.05
_BY_CHANCE = 0.001
# Until a whole cycle of the longest window has been seen, only a change of this share of the values fires.
_BEYOND_ANY_RHYTHM = {FEATURE_DRIFT: 0.8, FEATURE_MISSING: 0.5}
# Of one kind. When a whole feed of features breaks, a few alarms say it as well as hundreds.
_MOST_FIRING = 5


def _missing_share(counts: Array) -> Array:
    shares: Array = counts[..., 1] / np.maximum(counts.sum(axis=-1), 1)
    return shares


def _missing_rise(before: Array, after: Array) -> Array:
    rise: Array = _missing_share(after) - _missing_share(before)
    return rise


def _lowest_missing_rise(before: Array, after: Array, errors: float) -> Array:
    variance = sum((own + 1).prod(axis=-1) / (own.sum(axis=-1) + 2) ** 3 for own in (before, after))
    lowest: Array = _missing_rise(before, after) - errors * np.sqrt(variance)
    return lowest


def drift_alarms(state: WorkingState, history: ModelHistory, active: Mapping[str, bool]) -> list[Alarm]:
    """Step the alarms on features and on the scores, and word those that fire."""
    snapshot, versions, slots = history.snapshot, serving_lately(history, active), itertools.count()
    if not snapshot.buckets:
        return []
    line_of = cache(partial(Line, history))
    starts = [own.since for own in state.firing.values() if own.subject.kind in FEATURE_KINDS]

    @cache
    def on_scores(version: str) -> dict[str | None, ScoreWatch]:
        return {None: ScoreWatch(state, history, line_of(version), history.scores)} if history.scores else {}

    @cache
    def series_of(version: str) -> FeatureSeries | None:
        return feature_series(snapshot, line_of(version), min(starts, default=math.inf), next(slots))

    @cache
    def on_features(kind: str, version: str) -> dict[str | None, _FeatureWatch]:
        if not snapshot.features or (series := series_of(version)) is None:
            return {}
        watch = partial(_FeatureWatch, state, history, line_of(version), series, on_scores(version).get(None))
        return {name: watch(Subject(kind, version, feature=name)) for name in series.counts}

    alarms = []
    for kind in FEATURE_KINDS:
        firing = step_watches(state, kind, partial(on_features, kind), versions, _MOST_FIRING)
        alarms += [watch.alarm(own, is_full=len(firing) >= _MOST_FIRING) for watch, own in firing]
    scored = step_watches(state, SCORE_DRIFT, on_scores, versions)
    return alarms + [with_likeliest_features(snapshot, watch.alarm(own)) for watch, own in scored]


def with_likeliest_features(snapshot: Snapshot, alarm: Alarm) -> Alarm:
    """An alarm on performance or on the scores, with the features that may lie behind it in its message."""
    if not snapshot.features:
        return alarm
    version, since = alarm.version, alarm.since.timestamp()
    sentence = snapshot.derived(
        (likeliest_features, version, since), lambda: likeliest_features(snapshot, version, since)
    )
    return replace(alarm, message=f"{alarm.message} {sentence}") if sentence else alarm


class _FeatureWatch(Watch):
    def __init__(
        self,
        state: WorkingState,
        history: ModelHistory,
        line: Line,
        features: FeatureSeries,
        on_scores: Watch | None,
        subject: Subject,
    ) -> None:
        self._is_missing = subject.kind == FEATURE_MISSING
        distance = (
            Distance(_missing_rise, _lowest_missing_rise, _LEAST_MISSING_RISE)
            if self._is_missing
            else Distance(psi, lowest_psi, history.snapshot.settings.alarms.max_psi)
        )
        super().__init__(state, history, line, subject, distance)
        self._on_scores = on_scores
        self._features, self._name, self.looks = features, subject.feature or "", len(features.counts)

    @cached_property
    def series(self) -> Histograms:
        counts, line = self._features.counts[self._name], self.line
        if self._is_missing:
            present = counts.sum(axis=1)
            # Before a feature was first logged, it was not missing.
            has_begun = np.maximum.accumulate(present > 0)
            counts = np.column_stack([present, np.maximum(line.predictions - present, 0) * has_begun])
        return Histograms(line.starts, line.ends, counts)

    def find(self) -> tuple[float, Firing] | None:
        return None if self._is_missing and not self.series.counts[:, 1].any() else super().find()

    def independence(self) -> Array:
        """A cluster shows in the scores, though it may be a rare one that shows in this feature."""
        own = super().independence()
        return np.minimum(own, self._on_scores.independence()) if self._on_scores else own

    def reading(self, reference: Array, run: Array) -> tuple[float, float]:
        if self._is_missing:
            return float(_missing_share(run)), float(_missing_share(reference))
        return super().reading(reference, run)

    def weight(self, row: int) -> float:
        if self._may_be_first_turn(row):
            return 0.0
        if self._is_missing:
            return max(self._impact(row), LEAST_IMPACT)
        if (found := self._impact(row)) < LEAST_IMPACT:
            return 0.0
        return (
            0.0
            if is_like_a_counter(self._name, self._features.buckets_in(self.series.counts.sum(axis=1) > 0))
            else found
        )

    def _impact(self, row: int) -> float:
        """In standard deviations of the score. Where it is undefined, any drift may matter."""
        features, codes, places = self._features, self.line.codes, np.arange(len(self.series))
        sizes, sums, squares = features.totals.T
        counts, binned = features.counts[self._name], features.score_sums[self._name]
        if self._is_missing:
            counts = np.column_stack([counts, sizes - counts.sum(axis=1)])
            binned = np.column_stack([binned, sums - binned.sum(axis=1)])
        # The buckets about the start may hold both sides of it. There, a feature that changed along with the
        # culprit would seem to explain the score. So would one that changed along with the version.
        whole, after = (self.reference_rows(row), places >= row), self.series.sizes_onwards(places)
        apart = whole[0] & (places < row - 1), (places > row) & (after <= 0.9 * after[row])
        sides, variances = [], []
        for own, fallback in zip(apart, whole, strict=True):
            rows = own if counts[own].sum() >= FEWEST_VALUES / 2 else fallback
            means = (np.bincount(codes, sums * rows) / np.maximum(np.bincount(codes, sizes * rows), 1))[codes]
            sides.append(
                np.array([counts[rows].sum(axis=0), (binned - counts * means[:, None])[rows].sum(axis=0)])
            )
            variances.append(((squares - means * sums)[rows].sum(), squares[rows].sum(), sizes[rows].sum()))
        spread, square, size = variances[0]
        if spread <= 1e-13 * square or not sides[1][0].any():
            return math.inf
        # As in a report, the values that the reference never had are one bin.
        is_seen = sides[0][0] > 0
        sides = [np.column_stack([own[:, is_seen], own[:, ~is_seen].sum(axis=1)]) for own in sides]
        # With the variance raised so, only a link to the score that is beyond chance has any effect.
        degrees = max(np.count_nonzero(sides[0][0] + sides[1][0]) - 1, 1)
        variance = spread / size * chdtri(degrees, _BY_CHANCE) / degrees
        # A run that is stuck at a rare value shows no effect of it, though the reference's few cases may.
        (old, deviations), (new, _) = sides
        deviations = deviations - old * deviations.sum() / max(old.sum(), 1)
        by_reference = wasserstein(shrunk_means(deviations, old, variance), old, new)
        return max(impact(sides[0], sides[1], variance), by_reference) / math.sqrt(spread / size)

    def _may_be_first_turn(self, row: int) -> bool:
        """Whether the reference may be one phase of a rhythm. A long run would then have that phase too."""
        series, cycle = self.series, max(self.windows)
        first = int(series.counts.any(axis=1).argmax())
        if self.fixed is not None or series.starts[row] - series.starts[first] >= cycle:
            return False
        reference, run = series.counts[self.reference_rows(row)].sum(axis=0), series.onwards(row)
        if total_variation(reference, run) >= _BEYOND_ANY_RHYTHM[self.subject.kind]:
            return False
        lasted = series.ends[-1] - series.starts[row]
        duration = min(series.ends[row - 1] - series.starts[first], reference.sum() / run.sum() * lasted)
        firsts, stops = series.stretches(duration)
        extents = extent(reference, run, series.so_far[stops] - series.so_far[firsts])
        return bool(lasted < cycle or (extents[firsts >= row] < SHOWS).any())

    def _side(self, rows: Array) -> Side:
        return self.snapshot.derived(
            (Side, self.line.version, self.line.starts[rows].tobytes()),
            lambda: Side(summed(self._features.buckets_in(rows)), int(self.line.predictions[rows].sum())),
        )

    def alarm(self, firing: Firing, *, is_full: bool) -> Alarm:
        name, since = self._name, iso(firing.since)
        before, after = map(
            self._side, (self.reference_rows(self.row_of(firing.since)), self.line.ends > firing.since)
        )
        opening = f"Feature {shown(name)} of {self.owner(firing)}"
        if self._is_missing:
            message = (
                f"{opening} is missing in {firing.value:.0%} of predictions since {since}, "
                f"up from {firing.reference:.0%}."
            )
        else:
            change = f": {what_changed(name, before, after)}" if before.histogram(name).count else ""
            message = (
                f"{opening} has drifted since {since}{change}. "
                f"PSI is {firing.value:.2f}, and the limit is {firing.reference:g}."
            )
        if (found := impact_of(name, before.counts, after.counts)) is not None:
            message += f" Its impact on the score is {found:.2g}."
        if is_full:
            message += (
                f" Other features may have changed too: at most {_MOST_FIRING} such alarms fire at once."
            )
        return self.listed(firing, message)
