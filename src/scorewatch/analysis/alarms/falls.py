"""Detecting a fall in one time series.

Every bucket edge is tried as the start of a fall. All that came after it, the run, is compared with one
unbroken period before it, the reference. Nothing is left out of a reference, so its level is the true one.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from scorewatch.analysis.alarms.state import Episode
from scorewatch.stats.arrays import Array
from scorewatch.stats.estimates import Estimate, evidence, evidence_of_fall
from scorewatch.stats.scan import (
    STRONG_EVIDENCE,
    TimeSeries,
    alarming,
    overdispersion,
    split,
    typical_level,
)

# Against the metric's own variation, a run as long as the span needs this much evidence: 2.4 standard errors.
_EVIDENCE_OVER_A_SPAN = 3.0
# Two standard errors.
_EVIDENCE_OF_A_DIFFERENCE = 2.0
# An alarm is taken back when the evidence for it has shrunk to under this.
_EVIDENCE_TO_STAND = 3.0


class Criteria(NamedTuple):
    min_drop: float
    # The usual length of a reference, in seconds.
    span: float
    # No fall starts before this. Its reference would be the few days that the retention has left.
    earliest_start: float = 0.0


class Bounds(NamedTuple):
    """What earlier alarms leave of one group's time series."""

    # The earliest start of a fall, and of its reference.
    fall_from: float = 0.0
    reference_from: float = 0.0
    # The last alarm that is over.
    episode: Episode | None = None
    # When a version that is held to its predecessor was released.
    released: float = np.inf
    # The whole model's series. A young version has shown no rhythm of its own, but serves the same traffic.
    pooled: Callable[[], TimeSeries] | None = None


class Predecessor(NamedTuple):
    """The version that a new one is compared with: its reference period, and the level in it by group."""

    version: str
    period: TimeSeries
    level: Estimate


class Fall(NamedTuple):
    since: float
    run: Estimate
    reference: Estimate
    period: TimeSeries | None = None
    compared_with: str | None = None


class Candidates(NamedTuple):
    """One choice of reference. Arrays are by (row at which the fall starts, group)."""

    evidence: Array
    reference: Estimate
    # The row at which the reference starts, if it is a period of the same time series.
    first_rows: Array | None = None
    # A reference that is not the whole span may be a good spell, unless the metric is a steady one.
    is_short: bool = False


def candidates(
    series: TimeSeries, bounds: Sequence[Bounds], criteria: Criteria, predecessor: Predecessor | None = None
) -> list[Candidates]:
    """For a time series that is not empty, with bounds for each of its groups."""
    run, rows, starts = series.read(series.onwards), np.arange(len(series)), series.starts[:, None]
    may_start = starts >= [own.fall_from for own in bounds]

    def against(reference: Estimate, allowed: Array, first_rows: Array | None = None) -> Candidates:
        return Candidates(alarming(reference, run, criteria.min_drop) * allowed, reference, first_rows)

    def own_past(start_times: list[float]) -> Candidates:
        usable = starts >= start_times
        sums, first_rows = series.sums_before(rows, usable, criteria.span)
        first_rows = np.maximum(first_rows, usable.argmax(axis=0))
        return against(series.read(sums), may_start & (starts >= criteria.earliest_start), first_rows)

    found = [own_past([own.reference_from for own in bounds])]
    if any(own.episode and own.episode.reference is not None for own in bounds):
        # An incident lowers the span's level. Where the metric has since been just where it was before the
        # incident, that stretch is a reference too. A higher one would be a lucky spell.
        since = own_past([max(own.reference_from, own.episode.end if own.episode else 0) for own in bounds])
        before = np.array([own.episode.reference if own.episode else None for own in bounds], float)
        old_level = series.fixed(0.0)._replace(value=np.nan_to_num(before))
        is_same = (np.abs(since.reference.value - before) < criteria.min_drop) | (
            evidence(old_level, since.reference) < _EVIDENCE_OF_A_DIFFERENCE
        )
        found.append(since._replace(evidence=since.evidence * (is_same & ~np.isnan(before)), is_short=True))
    if predecessor:
        is_since = may_start & (series.ends[:, None] > [own.released for own in bounds])
        found.append(against(predecessor.level, is_since & (is_since.cumsum(axis=0) == 1)))
    return found


def find_fall(
    series: TimeSeries,
    bounds: Bounds,
    criteria: Criteria,
    predecessor: Predecessor | None = None,
    groups: int = 1,
) -> Fall | None:
    """`groups` is the number of subjects that this one was picked from, which raises the evidence needed."""
    best, most = None, STRONG_EVIDENCE + np.log(groups)
    for option in candidates(series, [bounds], criteria, predecessor) if len(series) else ():
        strength = option.evidence[:, 0]
        if strength.max() >= most:
            # This costs more, and can only take evidence away, so it waits until there is some.
            strength = strength * _is_unusual(series, option, criteria, predecessor, bounds)
        if strength.max() >= most:
            row = _likeliest_start(series, option, int(strength.argmax()), criteria.min_drop)
            best, most = _fall_at(series, option, row, predecessor), strength.max()
    if best is None:
        return best
    return (
        best
        if _level_of_halves(series.between(best.since)) <= best.reference.value - criteria.min_drop
        else None
    )


def _likeliest_start(series: TimeSeries, option: Candidates, row: int, min_drop: float) -> int:
    """Where the reference and the run of the fall at `row` split best, if that is later and a fall too.

    Each candidate has its own reference, so the strongest may have a lucky one, and start weeks early.
    """
    if option.first_rows is None:
        return row
    first = int(option.first_rows[row, 0])
    before, after, strength = split(series.between(series.starts[first]))
    later = row + int((strength * (after.value < before.value))[row - first - 1 :].argmax())
    run = series.read(series.onwards[later, 0])
    return later if is_fall(option.reference.at(later, 0), run, min_drop) else row


def is_fall(reference: Estimate, level: Estimate, min_drop: float) -> bool:
    """Whether a level reads as a fall, by a lower standard than firing, and with delays taken as sure."""
    level = level._replace(systematic_error=np.asarray(0.0))
    return bool(
        level.value < reference.value - min_drop and evidence_of_fall(reference, level) >= _EVIDENCE_TO_STAND
    )


def _fall_at(series: TimeSeries, option: Candidates, row: int, predecessor: Predecessor | None) -> Fall:
    since, run = float(series.starts[row]), series.read(series.onwards[row, 0])
    if option.first_rows is not None:
        period = series.between(series.starts[option.first_rows[row, 0]], since)
        return Fall(since, run, option.reference.at(row, 0), period)
    if predecessor:
        return Fall(since, run, predecessor.level.at(0, 0), predecessor.period, predecessor.version)
    return Fall(since, run, option.reference)


def _is_unusual(
    series: TimeSeries,
    option: Candidates,
    criteria: Criteria,
    predecessor: Predecessor | None,
    bounds: Bounds,
) -> Array:
    """A mask of the falls that go beyond the metric's own variation, such as its nights and weekends."""
    rows, run = np.arange(len(series)), series.read(series.onwards[:, 0])
    likeliest = _fall_at(series, option, int(option.evidence.argmax()), predecessor)
    assert likeliest.period is not None
    run_lengths, reference = series.durations(rows, np.full(len(rows), len(series))), likeliest.reference
    if option.is_short:
        # Judged as the shortest of runs, against all the variation that the metric has shown.
        run_lengths = np.ones(len(rows))
    period, incident = likeliest.period, bounds.episode
    if option.first_rows is None:
        length = period.durations(np.array([0]), np.array([len(period)]))
        lengths = np.stack([run_lengths, np.repeat(length, len(rows))])
    else:
        reference = option.reference.at(slice(None), 0)
        lengths = np.stack([run_lengths, series.durations(option.first_rows[:, 0], rows)])
    start = min(period.starts[0], likeliest.since - criteria.span)
    is_young = option.first_rows is None or series.starts[0] > start
    past = (bounds.pooled() if bounds.pooled and is_young else series).between(start, likeliest.since)
    # The steps into and out of the last incident are not usual. Those of earlier ones count, so that a
    # dip which keeps coming back becomes usual.
    inside = (past.ends > incident.start) & (past.starts < incident.end) if incident else past.ends < 0
    extra = np.maximum(*(overdispersion(past.rows(own), lengths).sum(axis=0) for own in (inside, ~inside)))
    # There are many short runs for one to stray in, and few long ones.
    needed = np.minimum(
        _EVIDENCE_OVER_A_SPAN + 2 * np.log(np.maximum(criteria.span / run_lengths, 1)), STRONG_EVIDENCE
    )
    is_low = run.value < typical_level(likeliest.period) - criteria.min_drop
    is_unusual: Array = is_low & (evidence_of_fall(reference, run, extra) >= needed)
    return is_unusual


def _level_of_halves(run: TimeSeries) -> float:
    """The best that a run looks when cut in two and averaged. For a rate, that is just its level.

    AUC pooled across a shift of all the scores is low, though the ranking is as good as ever on either side.
    """
    if len(run) < 2:
        return -np.inf
    before, after, strength = split(run)
    pooled = (before.value * before.trials + after.value * after.trials) / (before.trials + after.trials)
    return float(pooled[strength > 0].max(initial=-np.inf))
