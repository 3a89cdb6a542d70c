"""When a drift alarm fires and ends. The scores and each feature are judged in the same way, with no labels.

A model has one such alarm for its scores, and one of each kind for a feature, whichever versions serve.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from scorewatch.analysis.alarms.history import ModelHistory
from scorewatch.analysis.alarms.lines import Line, cycle_of
from scorewatch.analysis.alarms.state import Announcement, Episode, Firing, Subject, WorkingState
from scorewatch.counts.scope import as_datetime
from scorewatch.counts.tables import EVENTS
from scorewatch.counts.timeline import DAY, HOUR
from scorewatch.events import iso, shown
from scorewatch.results import Alarm
from scorewatch.stats import shifts
from scorewatch.stats.arrays import Array, run_starts
from scorewatch.stats.drift import log_ratios, shares_of
from scorewatch.stats.shifts import FEWEST_VALUES, IS_FREE, SHOWS, Distance, Histograms, differ, extent

# A run shorter than the shortest window needs this share of the reference's values, or it is just a burst.
_SHORT_RUN_SHARE = 0.05
_OCCASIONS_OF_A_RHYTHM = 3
_TIMES_USUAL = 3
_FEWEST_INDEPENDENT = 100
# To end, a drift must have been gone for this share of its time and its values, or for a cycle.
_QUIET_SHARE = 0.25
# A segment value with less of the traffic can hardly have caused a drift.
_LEAST_SEGMENT_SHARE = 0.04
# History that is loaded at once may hold several.
_MOST_EPISODES_A_STEP = 20
_Watch = TypeVar("_Watch", bound="Watch")


class Watch(ABC):
    """One distribution along one line. A subclass counts it, and says what is special about it."""

    # How many are watched side by side.
    looks = 1

    def __init__(
        self, state: WorkingState, history: ModelHistory, line: Line, subject: Subject, distance: Distance
    ) -> None:
        self.state, self.history, self.line = state, history, line
        self.subject, self.distance = subject, distance
        self.snapshot = history.snapshot
        self.windows = self.snapshot.settings.window_seconds.values()
        self.acceptance = state.acceptance(subject.of_version(None))

    @property
    @abstractmethod
    def series(self) -> Histograms:
        """It has the line's rows. Those that cannot be compared with the version's own are empty."""

    @property
    def with_precedents(self) -> Histograms:
        """As `series`, with what the other rows can tell of how the values usually vary."""
        return self.series

    def independence(self) -> Array:
        return self.with_precedents.independence

    def weight(self, row: int) -> float:
        """How much a drift from this row on matters. 0 raises no alarm."""
        return 1.0

    def reading(self, reference: Array, run: Array) -> tuple[float, float]:
        """An alarm's `value` and `reference`."""
        return float(self.distance.value(reference, run)), self.distance.limit

    def is_out_of_sight(self, firing: Firing) -> bool:
        """Whether it has to end because nothing more can be told of it."""
        return False

    @cached_property
    def fixed(self) -> Array | None:
        """The rows of the configured reference, while it holds."""
        period, line = self.snapshot.settings.reference, self.line
        if period is None or self.acceptance:
            return None
        rows: Array = (line.ends > period.start) & (line.starts < period.end)
        return rows if self.series.counts[rows].sum() >= FEWEST_VALUES else None

    @property
    def _episodes(self) -> list[Episode]:
        """Of every version, as one broken input reaches them all."""
        return list(self.state.episodes_of(self.subject.of_version(None)))

    def _is_calm(self) -> Array:
        """A mask of the rows in which no alarm fired."""
        is_calm = np.ones(len(self.line.rows), bool)
        for episode in self._episodes:
            is_calm &= (self.line.ends <= episode.start) | (self.line.starts >= episode.end)
        return is_calm

    def _is_usable(self) -> Array:
        is_usable: Array = self.line.starts >= (self.acceptance.level_since if self.acceptance else 0)
        return is_usable & self._is_calm()

    def _references(self, series: Histograms) -> Callable[[Array], Array]:
        """For a drift from each of some rows: the baseline span before it, or the configured period."""
        if self.fixed is not None:
            counts = series.counts[self.fixed].sum(axis=0)
            return lambda rows: np.tile(counts, (len(rows), 1))
        usable, span = series.weighted(self._is_usable()), self.snapshot.baseline_span
        return lambda rows: usable.so_far[rows] - usable.so_far[usable.first_before(rows, span)]

    def reference_rows(self, row: int) -> Array:
        if self.fixed is not None:
            return self.fixed
        usable, rows = self.series.weighted(self._is_usable()), np.arange(len(self.series))
        first = usable.first_before(np.array([row]), self.snapshot.baseline_span)[0]
        chosen: Array = (rows >= first) & (rows < row) & usable.counts.any(axis=1)
        return chosen

    def row_of(self, time: float) -> int:
        return int(self.line.ends.searchsorted(time, side="right"))

    def find(self) -> tuple[float, Firing] | None:
        """A new alarm, with its weight."""
        if self.line.is_replaced:
            return None
        series, distance, line = self.series, self.distance, self.line
        earliest = max(
            self.state.retired.get(line.version, 0),
            self.acceptance.until if self.acceptance else 0,
            0 if self.fixed is None else line.ends[self.fixed].max(),
            *(episode.end for episode in self._episodes),
        )
        rows = np.flatnonzero((line.starts >= earliest) & series.counts.any(axis=1))
        references = self._references(series)
        if not len(suspected := shifts.suspects(series, rows, references, distance)):
            return None
        independent = series.weighted(self.independence())
        for start in shifts.likeliest_starts(independent, suspected, rows, self._references(independent)):
            row = self._after_any_end(independent, start)
            # A drift that is plain in the newest values that are enough to judge need not fill them all.
            judged = min(row, int(rows[series.sizes_onwards(rows) >= FEWEST_VALUES][-1]))
            is_drift = self._has_enough(judged) and self._is_drift(independent, judged)
            if is_drift and (weight := self.weight(row)):
                return weight, Firing(
                    subject=self.subject, since=float(line.starts[row]), value=0, reference=0
                )
        return None

    def _has_enough(self, row: int) -> bool:
        """Of time and of values, on both sides of a row."""
        series, span = self.series, self.snapshot.baseline_span
        size, reference_size = series.sizes_onwards(row), series.counts[self.reference_rows(row)].sum()
        lasted, age = series.ends[-1] - series.starts[row], series.starts[row] - series.starts[0]
        return bool(
            min(size, reference_size) >= FEWEST_VALUES
            and (lasted >= min(self.windows) or size >= _SHORT_RUN_SHARE * reference_size)
            # What has held for a baseline span is the usual, and a shorter time before it the exception.
            and (self.fixed is not None or lasted < span or age >= span)
        )

    def _is_drift(self, independent: Histograms, row: int) -> bool:
        reference, run = self._references(independent)(np.array([row]))[0], independent.onwards(row)
        return bool(
            reference.sum() >= _FEWEST_INDEPENDENT
            and self.distance.lowest(reference, run, 3) >= self.distance.limit
            and differ(reference, run, self.looks)
            and not self._is_burst(independent, row, reference)
            and self.distance.lowest(reference, run, 0) >= _TIMES_USUAL * self._usual_wander(row)
            and not self._is_rhythm(row, reference, run)
        )

    def _after_any_end(self, series: Histograms, row: int) -> int:
        """In loaded history, an earlier drift of the same kind may have ended a cycle or more before."""
        reference, run = self._references(series)(np.array([row]))[0], series.onwards(row)
        firsts, stops = series.stretches(cycle_of(self.history), max(FEWEST_VALUES, run.sum() / 8))
        stretches = series.so_far[stops] - series.so_far[firsts]
        is_free = (firsts > row) & (extent(reference, run, stretches) < IS_FREE / 2)
        later = np.arange(firsts[is_free].max(initial=row), len(series))
        evidence = series.onwards(later) @ log_ratios(reference, run)
        return int(later[evidence.argmax()]) if evidence.max() > 0 else row

    def _is_burst(self, independent: Histograms, row: int, reference: Array) -> bool:
        """Whether it may all be one cluster, such as a group booking. A fault is there on other days too."""
        firsts = np.flatnonzero(run_starts(self.line.starts[row:] // cycle_of(self.history)))
        days, run = np.add.reduceat(independent.counts[row:], firsts), independent.onwards(row)
        strongest = days[(days @ log_ratios(reference, run)).argmax()]
        rest = np.maximum(run - strongest, 0)
        return bool(strongest.sum() < _FEWEST_INDEPENDENT and not differ(reference, rest))

    def _usual_wander(self, row: int) -> float:
        """A price moves with the seasons, and is always some way from its last weeks."""
        if self.fixed is not None:
            return 0.0
        usable = self.with_precedents.weighted(self._is_usable())
        return shifts.usual_wander(usable, row, max(self.windows), self.snapshot.baseline_span, self.distance)

    def _is_rhythm(self, row: int, reference: Array, run: Array) -> bool:
        """Whether the same drift has come and gone before, and lasted at least half as long."""
        series, line, span = self.with_precedents, self.line, self.snapshot.baseline_span
        since, duration = line.starts[row], line.ends[-1] - line.starts[row]
        if self.fixed is not None and duration >= max(self.windows):
            return False
        is_calm, is_usable = self._is_calm() & (line.starts < since), self._is_usable()
        calm, gaps = series.weighted(is_calm), np.append(0, (~is_calm).cumsum())
        firsts, stops = calm.stretches(duration)
        firsts, stops = (own[gaps[firsts] == gaps[stops]] for own in (firsts, stops))
        stretches = calm.so_far[stops] - calm.so_far[firsts]
        # A stretch is measured from what came just before it too, as a new version's reference may be one
        # phase of the rhythm, and an accepted level has moved the whole of it.
        length = (line.ends - line.starts)[self.reference_rows(row)].sum()
        origins = np.maximum(calm.first_before(firsts, length), is_usable[firsts] * is_usable.argmax())
        before = calm.so_far[firsts] - calm.so_far[origins]
        steps = shifts.likeness(reference, run, stretches, before) * (before.sum(axis=1) >= FEWEST_VALUES)
        is_comparable = is_usable & self.series.counts.any(axis=1)
        extents = np.maximum(
            shifts.likeness(reference, run, stretches, reference) * is_comparable[firsts], steps
        )
        unalarmed = firsts[shifts.occasions(extents)]
        # One that raised no alarm lately is known to be usual. Any other may have been a fault.
        if (is_usable[unalarmed] & (line.starts[unalarmed] >= since - span)).any():
            return True
        alarmed = [
            own
            for own in self._episodes
            if 2 * (own.end - own.start) >= duration and self._was_alike(own, reference, run)
        ]
        is_next_turn = any(
            abs(since - own.start - lag) <= max(HOUR, duration / 2) and own.start - line.starts[0] < lag
            for own in alarmed
            for lag in (DAY, 7 * DAY)
        )
        return is_next_turn or len(unalarmed) + len(alarmed) >= _OCCASIONS_OF_A_RHYTHM

    def _was_alike(self, episode: Episode, reference: Array, run: Array) -> bool:
        """Its buckets may have widened since, which dilutes it."""
        line = self.line
        rows = (line.ends > episode.start) & (line.starts < episode.end)
        if not (counts := self.with_precedents.counts[rows].sum(axis=0)).any():
            return False
        share = (episode.end - episode.start) / (line.ends[rows][-1] - line.starts[rows][0])
        return bool(extent(reference, run, counts) >= SHOWS * share)

    def follow(self, firing: Firing) -> Firing | None:
        """Bring an alarm up to date, or end it."""
        state, series, line, row = self.state, self.series, self.line, self.row_of(firing.since)
        if row == len(series) or not (run := series.onwards(row)).any():
            state.end(firing.subject, self.snapshot.now)
            return None
        reference = series.counts[self.reference_rows(row)].sum(axis=0)
        level = shifts.latest_level(series, row)
        has_reference, is_shared = reference.sum() >= FEWEST_VALUES, False
        if has_reference:
            back = shifts.return_to(reference, series, row, self.distance)
        else:
            # It has outlasted the retention, so any clear change is taken for its end.
            during, after = run - series.onwards(level), series.onwards(level)
            back = (
                level
                if level > row and abs(self.distance.value(during, after)) >= self.distance.limit
                else None
            )
        if back is not None and self.has_stayed_away(firing, back):
            state.end(firing.subject, float(line.starts[back]))
            return None
        if self.is_out_of_sight(firing):
            state.end(firing.subject, float(line.ends[-1]))
            return None
        if has_reference:
            # The calm that is still on probation does not water the reading down.
            run = run - series.onwards(back or len(series))
            value, usual = self.reading(reference, run)
            firing = replace(firing, value=round(value, 2), reference=round(usual, 3))
            self._announce_further(firing, reference)
            others = series.counts[row:][~line.is_own[row:]].sum(axis=0)
            is_shared = bool(others.sum() >= FEWEST_VALUES and extent(reference, run, others) >= SHOWS)
        firing = state.firing[firing.subject] = replace(firing, level_since=float(line.starts[level]))
        return _of_model(state, firing) if is_shared else firing

    def _announce_further(self, firing: Firing, reference: Array) -> None:
        """A season's drift must not hide a break that comes on top of it, so that pages again."""
        last = self.state.announced.get(firing.subject)
        first = self.row_of(last.since if last else firing.since)
        rows, series = np.arange(first + 1, len(self.series)), self.series

        def since_first(rows: Array) -> Array:
            counts: Array = series.so_far[rows] - series.so_far[first]
            return counts

        if not len(suspected := shifts.suspects(series, rows, since_first, self.distance)):
            return
        series = series.weighted(self.independence())
        for row in shifts.likeliest_starts(series, suspected, rows, since_first):
            during, after = series.so_far[row] - series.so_far[first], series.onwards(row)
            before, value = (float(self.distance.value(reference, own)) for own in (during, after))
            if (
                min(during.sum(), self.series.sizes_onwards(row) / 2) >= _FEWEST_INDEPENDENT
                and self.distance.lowest(reference, after, 3)
                >= _TIMES_USUAL * max(before, self.distance.limit)
                and not self._is_burst(series, row, during)
            ):
                since, count = float(series.starts[row]), (last.escalations if last else 0) + 1
                news = Announcement(firing.subject, float(series.ends[-1]), since, before, value, count)
                self.state.announced[firing.subject] = news
                return

    def has_stayed_away(self, firing: Firing, back: int) -> bool:
        """Whether enough traffic, of the kinds that had the drift, has been free of it from a row on."""
        line, cycle, row = self.line, cycle_of(self.history), self.row_of(firing.since)
        lasted, quiet = line.ends[back - 1] - line.starts[row], line.ends[-1] - line.ends[back - 1]
        needed = min(max(_QUIET_SHARE * lasted, min(self.windows)), cycle)
        if any(0 <= firing.since - own.end < cycle for own in self._episodes):
            # It has come back within a cycle before, as a fault does in a country that sleeps at night.
            needed = cycle
        share = min(needed / lasted, _QUIET_SHARE)
        if quiet < needed or line.predictions[back:].sum() < share * line.predictions[row:back].sum():
            return False
        if self.series.weighted(self.independence()).sizes_onwards(back) < FEWEST_VALUES:
            return False
        # A segment that stays away for longer than a weekend has gone.
        return quiet > 3 * cycle or not any(
            map(partial(self._lacks_values, row, back), self.snapshot.slices.segment_names)
        )

    def _lacks_values(self, row: int, back: int, segment: str) -> bool:
        """Whether a value has lost half its share since `back`, and may have taken the drift with it."""
        snapshot, rows = self.snapshot, self.line.rows
        values, groups = snapshot.slices.by_segment(segment)
        during, after = (
            shares_of(
                snapshot.sums(buckets, groups, group_count=len(values)).dense(EVENTS).sum(axis=(0, 2, 3))
            )
            for buckets in (snapshot.buckets[rows[row] : rows[back]], snapshot.buckets[rows[back] :])
        )
        return bool(((during >= _LEAST_SEGMENT_SHARE) & (after < during / 2)).any())

    def owner(self, firing: Firing) -> str:
        version = firing.subject.version
        return f"model {shown(self.snapshot.model)}" + (
            "" if version is None else f" version {shown(version)}"
        )

    def listed(self, firing: Firing, message: str) -> Alarm:
        if last := self.state.announced.get(firing.subject):
            message += f" It has moved much further since {iso(last.since)}."
        return Alarm(
            model=self.snapshot.model,
            version=firing.subject.version,
            first_version=firing.first_version,
            kind=firing.subject.kind,
            since=as_datetime(firing.since),
            value=firing.value,
            reference=firing.reference,
            message=message,
            feature=firing.subject.feature,
            escalations=last.escalations if last else 0,
        )


def _of_model(state: WorkingState, firing: Firing) -> Firing:
    """It no longer lies in one version alone."""
    if (version := firing.subject.version) is None:
        return firing
    state.move(firing.subject, None, first_version=version)
    return state.firing[firing.subject.of_version(None)]


def line_of(firing: Firing) -> str:
    return firing.subject.version or firing.first_version or ""


def step_watches(
    state: WorkingState,
    kind: str,
    watches_of: Callable[[str], Mapping[str | None, _Watch]],
    versions: list[str],
    most: float = math.inf,
) -> list[tuple[_Watch, Firing]]:
    """Step the alarms of a kind. `watches_of` a version is by feature. Only `versions` get new alarms."""

    def firing() -> dict[str | None, Firing]:
        return {own.feature: found for own, found in state.firing.items() if own.kind == kind}

    for old in [own for own in state.firing.values() if own.subject.kind == kind]:
        if watch := watches_of(line_of(old)).get(old.subject.feature):
            watch.follow(old)
        else:
            state.end(old.subject, old.since)
    for version in versions:
        watches, known = watches_of(version), firing()
        found = []
        for feature, watch in watches.items():
            own = known.get(feature)
            may_add = len(known) < most if own is None else own.subject.version not in (None, version)
            if may_add and (new := watch.find()):
                found.append(new)
        for _, first in sorted(found, key=lambda own: -own[0]):
            if own := known.get(first.subject.feature):
                _of_model(state, own)
            elif len(firing()) < most:
                _fire(watches[first.subject.feature], first)
    return [
        (watches_of(line_of(own))[own.subject.feature], own)
        for own in state.firing.values()
        if own.subject.kind == kind
    ]


def _fire(watch: Watch, firing: Firing) -> None:
    for _ in range(_MOST_EPISODES_A_STEP):
        watch.state.firing[firing.subject] = firing
        watch.state.announced.pop(firing.subject, None)
        if watch.follow(firing) or (found := watch.find()) is None:
            return
        firing = found[1]
