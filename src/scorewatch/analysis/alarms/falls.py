"""Detecting a fall in one time series, and following it until the metric has recovered."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scorewatch.analysis.alarms.state import Firing, Subject, WorkingState
from scorewatch.stats.arrays import Array
from scorewatch.stats.estimates import Estimate, evidence
from scorewatch.stats.scan import (
    STRONG_EVIDENCE,
    TimeSeries,
    alarming,
    level_starts,
    overdispersion,
    recovery_start,
    split,
    unusually_good,
)

# A floor is the user's own line, and a model near it is hardly a false alarm, so it takes less evidence.
_FLOOR_LIMIT = 7.0
# A period loses trials as buckets merge across its edge or pass their retention. This share must be left.
_MOST = 0.75


class Criteria(NamedTuple):
    min_drop: float
    span: float
    # With a floor, that is the reference.
    floor: float | None = None

    @property
    def limit(self) -> float:
        return STRONG_EVIDENCE if self.floor is None else _FLOOR_LIMIT


class Predecessor(NamedTuple):
    """The version that a new one is compared with, its series, and its last level by group."""

    version: str
    series: TimeSeries
    level: Estimate


class Candidates(NamedTuple):
    """Each way in which each group may have fallen, by (candidate, group). An inheritance is the last."""

    rows: Array
    reference_rows: Array
    reference: Estimate
    run: Estimate
    allowed: Array

    def evidence(self, min_drop: float, extra_variance: float | Array = 0.0) -> Array:
        return np.where(self.allowed, alarming(self.reference, self.run, min_drop, extra_variance), 0.0)


def usable_rows(state: WorkingState, subjects: list[Subject], series: TimeSeries) -> Array:
    return np.stack([state.usable(subject, series.starts, series.ends) for subject in subjects], axis=1)


def last_level(state: WorkingState, subjects: list[Subject], series: TimeSeries, span: float) -> Estimate:
    usable = usable_rows(state, subjects, series)
    if len(subjects) == 1:
        end = series.ends[-1]
        usable[:, 0] &= ~unusually_good(series, usable[:, 0], max(end - span, series.starts[0]), end)
    sums, _ = series.sums_before(np.array([len(series)]), usable, span)
    return series.read(sums)


def candidates(
    state: WorkingState,
    subjects: list[Subject],
    series: TimeSeries,
    criteria: Criteria,
    predecessor: Predecessor | None,
    usable: Array,
) -> Candidates:
    """`subjects` names each group of a series that is not empty."""
    rows, groups = np.arange(len(series)), np.arange(len(subjects))
    earliest = series.starts.searchsorted([state.watched_from(subject) for subject in subjects])
    run = series.read(series.onwards)
    every_row = np.broadcast_to(rows[:, None], run.value.shape)
    if criteria.floor is not None:
        return Candidates(every_row, every_row, series.fixed(criteria.floor), run, every_row >= earliest)
    sums, reference_rows = series.sums_before(rows, usable, criteria.span)
    own = Candidates(every_row, reference_rows, series.read(sums), run, every_row >= earliest)
    if predecessor is None:
        return own
    first = np.minimum(earliest, len(series) - 1)[None]
    is_held_to_it = np.array([state.acceptance(subject) is None for subject in subjects])
    return Candidates(
        np.concatenate([own.rows, first]),
        np.concatenate([own.reference_rows, first]),
        own.reference.followed_by(predecessor.level),
        run.followed_by(run.at(first, groups)),
        np.concatenate([own.allowed, (first == earliest) & is_held_to_it]),
    )


def find_fall(
    state: WorkingState,
    subject: Subject,
    series: TimeSeries,
    criteria: Criteria,
    predecessor: Predecessor | None,
    groups: int,
) -> Firing | None:
    """`groups` is the number of subjects that this one was picked from, which raises the evidence needed."""
    if len(series) == 0:
        return None
    limit = criteria.limit + np.log(groups)
    usable = usable_rows(state, [subject], series)
    found = candidates(state, [subject], series, criteria, predecessor, usable)
    strength = found.evidence(criteria.min_drop)[:, 0]
    if strength.max() >= limit and criteria.floor is None:
        # These cost more, and can only take evidence away, so they wait until there is some.
        likeliest = int(strength[: len(series)].argmax())
        past = series.starts[found.reference_rows[likeliest, 0]], series.starts[likeliest]
        if (spell := unusually_good(series, usable[:, 0], *past)).any():
            found = candidates(state, [subject], series, criteria, predecessor, usable & ~spell[:, None])
        extra_variance = _overdispersion(series, found, series.between(*past), criteria.span, predecessor)
        strength = found.evidence(criteria.min_drop, extra_variance[:, None])[:, 0]
    best = int(strength.argmax())
    if strength[best] < limit:
        return None
    since, run = float(series.starts[found.rows[best, 0]]), found.run.at(best, 0)
    firing = Firing(subject=subject, since=since, value=float(run.value), reference=criteria.floor or 0.0)
    if criteria.floor is not None:
        return firing
    reference = found.reference.at(best, 0)
    if _level_of_halves(series.between(since)) > reference.value - criteria.min_drop:
        return None
    if predecessor and best == len(series):
        return _with_reference(replace(firing, compared_with=predecessor.version), reference)
    reference_from = float(series.starts[found.reference_rows[best, 0]])
    return _with_reference(replace(firing, reference_from=reference_from), reference)


def _overdispersion(
    series: TimeSeries, found: Candidates, past: TimeSeries, span: float, predecessor: Predecessor | None
) -> Array:
    durations = series.ends[-1] - series.starts[found.rows[:, 0]]
    extra_variance = overdispersion(past, durations)
    if predecessor:
        # A young version has shown no rhythm of its own yet, but it serves the same traffic.
        theirs = overdispersion(predecessor.series.between(predecessor.series.ends[-1] - span), durations)
        is_young = series.starts[found.rows[:, 0]] - series.starts[0] < span
        extra_variance = np.where(is_young, np.maximum(extra_variance, theirs), extra_variance)
        extra_variance[-1] = theirs[-1]
    return extra_variance


def _level_of_halves(run: TimeSeries) -> float:
    """The best that a run looks when cut in two and averaged. For a rate, that is just its level.

    AUC pooled across a shift of all the scores is low, though the ranking is as good as ever on either side.
    """
    if len(run) < 2:
        return -np.inf
    before, after, strength = split(run)
    pooled = (before.value * before.trials + after.value * after.trials) / (before.trials + after.trials)
    return float(pooled[strength > 0].max(initial=-np.inf))


def _with_reference(firing: Firing, reference: Estimate) -> Firing:
    return replace(
        firing,
        reference=_rounded(reference.value),
        reference_trials=max(firing.reference_trials, _order_of(reference.trials)),
        reference_dispersion=float(f"{float(reference.dispersion):.2g}"),
    )


def _rounded(value: Array) -> float:
    """Coarse, like `_order_of`, so that the state is not stored again for every label."""
    return round(float(value), 3)


def _order_of(trials: Array) -> float:
    return float(2 ** np.floor(np.log2(max(float(trials), 1.0))))


def follow_fall(state: WorkingState, subject: Subject, series: TimeSeries, criteria: Criteria) -> None:
    """Bring a firing alarm up to date, or clear it. Only evidence clears it, never a lack of data."""
    firing = state.firing[subject]
    fallen = series.between(firing.since)
    if len(fallen) == 0:
        return
    if criteria.floor is not None:
        firing = replace(firing, reference=criteria.floor, reference_trials=1e12)
    elif firing.reference_from is not None:
        # Late labels still change the reference period. Once most of it is gone, its last reading stands.
        past = series.between(firing.reference_from, firing.since)
        usable = state.usable(subject, past.starts, past.ends)
        level = (
            past.rows(usable & ~unusually_good(past, usable, firing.reference_from, firing.since))
            .level()
            .at(0)
        )
        if level.trials >= firing.reference_trials * _MOST:
            firing = _with_reference(firing, level)
    reference = series.fixed(firing.reference, firing.reference_trials, firing.reference_dispersion)

    # History that was loaded at once may hold a recovery with another fall after it.
    steps = level_starts(fallen, criteria.min_drop)
    for end in [np.inf, *steps[:0:-1]]:
        if back_at := recovery_start(fallen.between(firing.since, end), reference, criteria.min_drop):
            state.end(subject, back_at)
            return
    whole = fallen.level().at(0)
    is_all_there = whole.trials >= firing.fallen_trials * _MOST
    no_fall = firing.reference - criteria.min_drop / 2
    if whole.value >= no_fall and (
        is_all_there or evidence(series.fixed(firing.value), whole) >= STRONG_EVIDENCE
    ):
        # Later or corrected labels show that there was no fall.
        del state.firing[subject]
        return
    if not is_all_there:
        return

    level_since = steps[-1]
    lead_in = fallen.between(firing.since, level_since).level().at(0)
    since = level_since if level_since > firing.since and lead_in.value >= no_fall else firing.since
    state.firing[subject] = replace(
        firing,
        since=since,
        value=_rounded(fallen.between(level_since).level().value[0]),
        level_since=level_since,
        fallen_trials=_order_of(fallen.between(since).level().trials[0]),
    )
