"""One measure of one subject: finding that it fell, and following it until it is back."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scorewatch.alarms.state import Book, Firing, Subject
from scorewatch.stats.arrays import Array
from scorewatch.stats.levels import Level, evidence, known_level
from scorewatch.stats.scan import (
    LIMIT,
    Track,
    alarming,
    in_good_spell,
    level_starts,
    recovery_start,
    split,
    usual_wander,
)

# A floor is the user's own line, and a model near it is hardly a false alarm, so it takes less evidence.
_FLOOR_LIMIT = 7.0
# A period loses trials as buckets merge across its edge or pass their retention. This share must be left.
_MOST = 0.75


class Rules(NamedTuple):
    min_drop: float
    span: float
    # With a floor, that is the reference.
    floor: float | None = None

    @property
    def limit(self) -> float:
        return LIMIT if self.floor is None else _FLOOR_LIMIT


class Inheritance(NamedTuple):
    """The version that a new one is compared with, its track, and its last level by group."""

    version: str
    track: Track
    level: Level


class Candidates(NamedTuple):
    """Each way in which each group may have fallen, by (candidate, group). An inheritance is the last."""

    rows: Array
    reference_rows: Array
    reference: Level
    run: Level
    allowed: Array

    def evidence(self, min_drop: float, wander: float | Array = 0.0) -> Array:
        return np.where(self.allowed, alarming(self.reference, self.run, min_drop, wander), 0.0)


def usable_rows(book: Book, subjects: list[Subject], track: Track) -> Array:
    return np.stack([book.usable(subject, track.starts, track.ends) for subject in subjects], axis=1)


def last_level(book: Book, subjects: list[Subject], track: Track, span: float) -> Level:
    usable = usable_rows(book, subjects, track)
    if len(subjects) == 1:
        end = track.ends[-1]
        usable[:, 0] &= ~in_good_spell(track, usable[:, 0], max(end - span, track.starts[0]), end)
    sums, _ = track.sums_before(np.array([len(track)]), usable, span)
    return track.read(sums)


def candidates(
    book: Book,
    subjects: list[Subject],
    track: Track,
    rules: Rules,
    inherited: Inheritance | None,
    usable: Array,
) -> Candidates:
    """`subjects` names each group of a track that is not empty."""
    rows, groups = np.arange(len(track)), np.arange(len(subjects))
    earliest = track.starts.searchsorted([book.watched_from(subject) for subject in subjects])
    run = track.read(track.onwards)
    every_row = np.broadcast_to(rows[:, None], run.value.shape)
    if rules.floor is not None:
        return Candidates(every_row, every_row, known_level(rules.floor), run, every_row >= earliest)
    sums, reference_rows = track.sums_before(rows, usable, rules.span)
    own = Candidates(every_row, reference_rows, track.read(sums), run, every_row >= earliest)
    if inherited is None:
        return own
    first = np.minimum(earliest, len(track) - 1)[None]
    is_held_to_it = np.array([book.acceptance(subject) is None for subject in subjects])
    return Candidates(
        np.concatenate([own.rows, first]),
        np.concatenate([own.reference_rows, first]),
        own.reference.followed_by(inherited.level),
        run.followed_by(run.at(first, groups)),
        np.concatenate([own.allowed, (first == earliest) & is_held_to_it]),
    )


def find_fall(
    book: Book, subject: Subject, track: Track, rules: Rules, inherited: Inheritance | None, groups: int
) -> Firing | None:
    """`groups` is the number of subjects that this one was picked from, which raises the evidence needed."""
    if len(track) == 0:
        return None
    limit = rules.limit + np.log(groups)
    usable = usable_rows(book, [subject], track)
    found = candidates(book, [subject], track, rules, inherited, usable)
    strength = found.evidence(rules.min_drop)[:, 0]
    if strength.max() >= limit and rules.floor is None:
        # These cost more, and can only take evidence away, so they wait until there is some.
        likeliest = int(strength[: len(track)].argmax())
        past = track.starts[found.reference_rows[likeliest, 0]], track.starts[likeliest]
        if (spell := in_good_spell(track, usable[:, 0], *past)).any():
            found = candidates(book, [subject], track, rules, inherited, usable & ~spell[:, None])
        wander = _wander(track, found, track.between(*past), rules.span, inherited)
        strength = found.evidence(rules.min_drop, wander[:, None])[:, 0]
    best = int(strength.argmax())
    if strength[best] < limit:
        return None
    since, run = float(track.starts[found.rows[best, 0]]), found.run.at(best, 0)
    firing = Firing(subject=subject, since=since, value=float(run.value), reference=rules.floor or 0.0)
    if rules.floor is not None:
        return firing
    reference = found.reference.at(best, 0)
    if _level_of_halves(track.between(since)) > reference.value - rules.min_drop:
        return None
    if inherited and best == len(track):
        return _with_reference(replace(firing, compared_with=inherited.version), reference)
    reference_from = float(track.starts[found.reference_rows[best, 0]])
    return _with_reference(replace(firing, reference_from=reference_from), reference)


def _wander(
    track: Track, found: Candidates, past: Track, span: float, inherited: Inheritance | None
) -> Array:
    durations = track.ends[-1] - track.starts[found.rows[:, 0]]
    wander = usual_wander(past, durations)
    if inherited:
        # A young version has shown no rhythm of its own yet, but it serves the same traffic.
        theirs = usual_wander(inherited.track.between(inherited.track.ends[-1] - span), durations)
        is_young = track.starts[found.rows[:, 0]] - track.starts[0] < span
        wander = np.where(is_young, np.maximum(wander, theirs), wander)
        wander[-1] = theirs[-1]
    return wander


def _level_of_halves(run: Track) -> float:
    """The best that a run looks when cut in two and averaged. For a rate, that is just its level.

    AUC pooled across a shift of all the scores is low, though the ranking is as good as ever on either side.
    """
    if len(run) < 2:
        return 0.0
    before, after, strength = split(run)
    pooled = (before.value * before.trials + after.value * after.trials) / (before.trials + after.trials)
    return float(pooled[strength > 0].max(initial=0.0))


def _with_reference(firing: Firing, reference: Level) -> Firing:
    return replace(
        firing,
        reference=_rounded(reference.value),
        reference_trials=max(firing.reference_trials, _order_of(reference.trials)),
        reference_dispersion=round(float(reference.dispersion), 2),
    )


def _rounded(value: Array) -> float:
    """Coarse, like `_order_of`, so that the state is not stored again for every label."""
    return round(float(value), 3)


def _order_of(trials: Array) -> float:
    return float(2 ** np.floor(np.log2(max(float(trials), 1.0))))


def follow_fall(book: Book, subject: Subject, track: Track, rules: Rules) -> None:
    """Bring a firing alarm up to date, or clear it. Only evidence clears it, never a lack of data."""
    firing = book.firing[subject]
    fallen = track.between(firing.since)
    if len(fallen) == 0:
        return
    if rules.floor is not None:
        firing = replace(firing, reference=rules.floor, reference_trials=1e12)
    elif firing.reference_from is not None:
        # Late labels still change the reference period. Once most of it is gone, its last reading stands.
        past = track.between(firing.reference_from, firing.since)
        usable = book.usable(subject, past.starts, past.ends)
        level = (
            past.rows(usable & ~in_good_spell(past, usable, firing.reference_from, firing.since))
            .level()
            .at(0)
        )
        if level.trials >= firing.reference_trials * _MOST:
            firing = _with_reference(firing, level)
    reference = known_level(firing.reference, firing.reference_trials, firing.reference_dispersion)

    # History that was loaded at once may hold a recovery with another fall after it.
    steps = level_starts(fallen, rules.min_drop)
    for end in [np.inf, *steps[:0:-1]]:
        if back_at := recovery_start(fallen.between(firing.since, end), reference, rules.min_drop):
            book.end(subject, back_at)
            return
    whole = fallen.level().at(0)
    is_all_there = whole.trials >= firing.fallen_trials * _MOST
    no_fall = firing.reference - rules.min_drop / 2
    if whole.value >= no_fall and (is_all_there or evidence(known_level(firing.value), whole) >= LIMIT):
        # Later or corrected labels show that there was no fall.
        del book.firing[subject]
        return
    if not is_all_there:
        return

    level_since = steps[-1]
    lead_in = fallen.between(firing.since, level_since).level().at(0)
    since = level_since if level_since > firing.since and lead_in.value >= no_fall else firing.since
    book.firing[subject] = replace(
        firing,
        since=since,
        value=_rounded(fallen.between(level_since).level().value[0]),
        level_since=level_since,
        fallen_trials=_order_of(fallen.between(since).level().trials[0]),
    )
