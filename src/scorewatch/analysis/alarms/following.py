"""Following an alarm that fires: its level, further falls, and what clears it."""

import numpy as np
from msgspec.structs import replace

from scorewatch.analysis.alarms.falls import Bounds, Criteria, Fall, find_fall, is_fall
from scorewatch.analysis.alarms.state import Firing, Subject, WorkingState
from scorewatch.stats.arrays import Array
from scorewatch.stats.estimates import Estimate, evidence_of_fall
from scorewatch.stats.scan import SOME_EVIDENCE, TimeSeries, level_starts, recovery_start

# A period loses trials as buckets merge across its edge or pass their retention. This share must be left.
_MOST = 0.75


def firing_of(subject: Subject, fall: Fall) -> Firing:
    firing = Firing(subject=subject, since=fall.since, value=_rounded(fall.run.value), reference=0.0)
    if fall.period is not None:
        start, end = float(fall.period.starts[0]), float(fall.period.ends[-1])
        firing = replace(firing, reference_from=start, reference_to=end, compared_with=fall.compared_with)
    return _with_reference(firing, fall.reference)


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
    if firing.compared_with is None and firing.reference_from is not None:
        # Late labels still change the reference period. Once most of it is gone, its last reading stands.
        level = series.between(firing.reference_from, firing.reference_to or firing.since).level().at(0)
        if level.trials >= firing.reference_trials * _MOST and series.starts[0] <= firing.reference_from:
            firing = _with_reference(firing, level)
    state.firing[subject] = firing
    reference = series.fixed(firing.reference, firing.reference_trials, firing.reference_dispersion)

    # History that was loaded at once may hold a recovery with another fall after it.
    steps = level_starts(fallen, criteria.min_drop)
    for end in [np.inf, *steps[:0:-1]]:
        if back_at := recovery_start(fallen.between(firing.since, end), reference, criteria.min_drop):
            state.end(subject, back_at, firing.reference)
            return
    whole = fallen.level().at(0)
    is_intact = whole.trials >= firing.fallen_trials / 2
    has_risen = evidence_of_fall(whole, series.fixed(firing.value, dispersion=0.0)) >= SOME_EVIDENCE
    # Merged buckets can take evidence away, but only labels can move the level.
    is_higher = whole.value > firing.value + (firing.reference - firing.value) / 4
    if (has_risen or (is_intact and is_higher)) and not is_fall(reference, whole, criteria.min_drop):
        # Later or corrected labels show that there was no fall.
        del state.firing[subject]
        return
    if not is_intact and len(steps) == 1:
        return

    level_since = steps[-1]
    if level_since > steps[0] and not is_fall(
        reference, fallen.between(0, level_since).level().at(0), criteria.min_drop / 2
    ):
        # It was dated too early.
        firing = replace(firing, since=level_since)
    state.firing[subject] = replace(
        firing,
        value=_rounded(fallen.between(level_since).level().value[0]),
        level_since=level_since,
        fallen_trials=_order_of(fallen.between(firing.since).level().trials[0]),
    )


def further_fall(firing: Firing, series: TimeSeries, criteria: Criteria) -> Fall | None:
    """A fall from the level that has held since the alarm's last one."""
    last_fall = _past_the_step(series, max(firing.since, firing.fell_again_at))
    fall = find_fall(series, Bounds(last_fall, last_fall), criteria)
    before = series.between(last_fall, firing.level_since or last_fall)
    if fall or len(before) == 0:
        return fall
    # After a partial recovery, the average since the last fall is too low a reference.
    start = level_starts(before, criteria.min_drop)[-1]
    return find_fall(series, Bounds(start, start), criteria) if start > before.starts[0] else None


def _past_the_step(series: TimeSeries, time: float) -> float:
    """In unbroken traffic, the bucket in which a fall began mixes two levels, and would feign a third."""
    row = int(series.starts.searchsorted(time))
    is_mixed = row + 1 < len(series) and (series.starts[row], series.ends[row]) == (
        time,
        series.starts[row + 1],
    )
    return float(series.ends[row]) if is_mixed else time
