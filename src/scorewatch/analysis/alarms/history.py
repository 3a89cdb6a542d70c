"""A model's counts through time, by version and segment. An alarm step gathers each table once."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from scorewatch.analysis.alarms.serving import ServingPeriod, serving_periods
from scorewatch.analysis.alarms.state import Segment
from scorewatch.counts.cases import AUDIT, CENSORED, marked
from scorewatch.counts.delays.cohorts import Cohorts
from scorewatch.counts.delays.learned import LabelDelays, ages_of, delays_for, delays_of
from scorewatch.counts.reader import Entries
from scorewatch.counts.scope import Query, scope_of
from scorewatch.counts.sketches import sketched
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.tables import EVENTS, LABELLED, Table
from scorewatch.counts.timeline import HOUR
from scorewatch.events import MAX_AHEAD_SECONDS
from scorewatch.stats.arrays import Array
from scorewatch.stats.scan import spaced_rows
from scorewatch.tasks.base import Doubt, Task
from scorewatch.tasks.doubts import spoils
from scorewatch.tasks.measures import Grouping, Measure

# The search through segments reads the newest buckets up to this many stored counts of a table. A model that
# has more is so busy that those hold plenty.
_SEGMENT_COUNTS, _SEGMENT_SCORE_COUNTS = 1_500_000, 400_000
_SEARCH_ROWS = 48
_FEWEST_PREDICTIONS = 20

# Whose predictions: one version's, several versions' together, or with None the whole model's.
Traffic = str | frozenset[str] | None


class ModelHistory:
    def __init__(self, snapshot: Snapshot, task: Task) -> None:
        # Predictions that a wrong clock dated far ahead are not judged until their time comes.
        if len(present := snapshot.between(0, snapshot.now + MAX_AHEAD_SECONDS + 1)) < len(snapshot.buckets):
            snapshot = replace(snapshot, buckets=present)
        self.snapshot = snapshot
        self.task = task
        self.scores = task.schema.scores
        self.ages = ages_of(snapshot)
        self._cohorts: dict[tuple[Traffic, Segment | None], Cohorts] = {}
        self._doubts: dict[str, list[Doubt]] = {}
        self._gathered: dict[tuple[str, bool], tuple[Entries, Array]] = {}

    @cached_property
    def delays(self) -> LabelDelays:
        return delays_of(self.snapshot, {})

    @cached_property
    def versions(self) -> list[str]:
        """Those that have counts and are no shadows, the first to serve first."""
        feeds = self.snapshot.feed.versions
        names = [name for name in self.snapshot.slices.version_names if name is not None and name in feeds]
        names = [name for name in names if name not in self.snapshot.settings.shadow_versions]
        return sorted(names, key=lambda name: (self.serving[name].first, name))

    @cached_property
    def serving(self) -> dict[str, ServingPeriod]:
        return serving_periods(self.snapshot)

    def predecessors(self, version: str, began: float | None = None) -> list[str]:
        """The versions that were serving before this one began, the last to serve first."""
        began = self.serving[version].first if began is None else began
        # Two that start side by side have no order, whichever happened to be logged first.
        edge = max(self.snapshot.timeline.floor(began), began - HOUR)
        periods = {name: self.serving[name] for name in self.versions[::-1]}
        earlier = [name for name, own in periods.items() if own.first < edge or own.first < began >= own.last]
        # After a rollback, the version that started last is not the one that is replaced.
        return sorted(earlier, key=lambda name: -self._served_until(name, began))

    def successors(self, version: str) -> list[str]:
        """The newer versions that have replaced this one. A rollback is no replacement."""
        own = self.serving[version]
        newer = (name for name in self.versions if self.serving[name].first > own.released)
        return [name for name in newer if own.has_stopped and self.serving[name].last > own.last]

    def predictions(self, traffic: Traffic, start: float = 0, end: float = np.inf) -> float:
        rows = (self.ages.ends > start) & (self.ages.starts < end)
        return float(self.cohorts(traffic).events[rows].sum())

    def _served_until(self, version: str, time: float) -> float:
        """The last moment up to `time` at which a version is known to have served."""
        if (last := self.serving[version].last) <= time:
            return last
        had_any = self.cohorts(version).events.any(axis=1) & (self.ages.starts < time)
        return min(float(self.ages.ends[had_any].max(initial=0)), time)

    def is_current(self, version: str) -> bool:
        """Whether labels can still tell anything new of it. Loaded history stirs up no old version."""
        settings = self.snapshot.settings
        reach = self.snapshot.horizon.seconds + max(settings.window_seconds.values())
        return self.serving[version].last + reach >= self._newest_prediction

    @cached_property
    def _newest_prediction(self) -> float:
        # A version with a few predictions, such as a trial by hand, does not make the others old.
        busy = [
            name
            for name, own in self.snapshot.feed.versions.items()
            if own.predictions >= _FEWEST_PREDICTIONS
        ]
        return max(self.serving[name].last for name in busy or self.serving)

    def is_withheld(self, version: str, measure: Measure) -> bool:
        """Whether the metric is in doubt, in the longest window up to the version's last prediction."""
        if version not in self._doubts:
            window = max(self.snapshot.settings.window_seconds.values())
            query = Query(start=self.serving[version].last - window, version=version)
            self._doubts[version] = self.task.doubts(scope_of(self.snapshot, query).totals)
        doubts = (own for own in self._doubts[version] if not (measure.by_class and own.spares_classes))
        return spoils(doubts, measure.metric)

    def cohorts(self, version: Traffic, segment: Segment | None = None) -> Cohorts:
        if (version, segment) not in self._cohorts:
            # A cycle would keep each step's large arrays until a full garbage collection.
            owner = weakref.proxy(self)
            read: Callable[[Table], Entries] = partial(
                ModelHistory._of_version, owner, version, keep_slices=False
            )
            if segment:
                slices = self.snapshot.slices
                mask = slices.matching(None, dict([segment])) & self._owned_by(version, slices.version_codes)
                read = partial(self.snapshot.selected, self.snapshot.buckets, mask)
            delays = delays_for(self.snapshot, dict([segment] if segment else []))
            every = self.versions[0] if len(self.versions) == 1 else None
            self._cohorts[version, segment] = Cohorts(
                read, delays, self._rows_reached, lambda: owner.cohorts(every)
            )
        return self._cohorts[version, segment]

    @cached_property
    def _rows_reached(self) -> int:
        """How far the labels have got through the buckets: part of the way, while history is loaded."""
        snapshot, rows = self.snapshot, len(self.ages.starts)
        events = snapshot.by_version(snapshot.buckets, EVENTS).dense(rows, EVENTS)
        last = int(np.flatnonzero(events[:, LABELLED]).max(initial=0))
        return rows if last == rows - 1 else last

    def every_row(self, cohorts: Cohorts) -> Grouping:
        return Grouping(cohorts, np.arange(cohorts.rows), cohorts.entries)

    def coarse_rows(self, cohorts: Cohorts, edges: Sequence[float]) -> Grouping:
        """Periods that are short at either end of the history, and break at these times.

        They are enough to pick out which of many groups deserve a close look.
        """
        filled = np.flatnonzero(cohorts.events.any(axis=1))
        spaced = filled[spaced_rows(len(filled), _SEARCH_ROWS)]
        early = filled[::-1][spaced_rows(len(filled), _SEARCH_ROWS // 4)]
        first_rows = np.unique(np.concatenate([[0], spaced, early, self.ages.starts.searchsorted(edges)]))
        return Grouping(cohorts, first_rows[first_rows < cohorts.rows], cohorts.entries)

    def by_segment(self, version: Traffic, name: str, edges: Sequence[float]) -> Grouping:
        values, groups = self.snapshot.slices.by_segment(name)
        return self.coarse_rows(self.cohorts(version), edges)._replace(
            entries=partial(self._of_version, version, keep_slices=True),
            groups=groups,
            group_count=len(values),
        )

    @cached_property
    def _has_marks(self) -> bool:
        names = {marked(EVENTS, mark).name for mark in (AUDIT, CENSORED)}
        return any(name in bucket.runs for bucket in self.snapshot.buckets for name in names)

    def _first_row_searched(self, table: Table) -> int:
        buckets, scores = self.snapshot.buckets, self.scores and self.scores.table
        # A sample's tables are read together, so they must cover the same buckets.
        sized = scores if scores and self.cohorts(None).of_model().is_sample else table
        sizes = self.snapshot.sizes(sized)[::-1].cumsum()
        most = _SEGMENT_SCORE_COUNTS if sized == scores else _SEGMENT_COUNTS
        return max(len(buckets) - max(int((sizes <= most).sum()), 3), 0)

    def _owned_by(self, traffic: Traffic, codes: Array) -> Array:
        """A mask of the version codes that belong to some traffic."""
        chosen = {traffic} if isinstance(traffic, str) else set(self.versions) if traffic is None else traffic
        return np.array([*(name in chosen for name in self.snapshot.slices.version_names), False])[codes]

    def _of_version(self, version: Traffic, table: Table, keep_slices: bool) -> Entries:
        slices, buckets = self.snapshot.slices, self.snapshot.buckets
        if (table.name, keep_slices) not in self._gathered:
            if keep_slices:
                first = self._first_row_searched(table)
                entries = self.snapshot.by_slice(buckets[first:], table)
                entries = entries._replace(row=entries.row + first) if first else entries
            else:
                # Marked counts are taken from the plain ones, so the two must have the same bins.
                entries = (
                    self.snapshot.by_version(buckets, table)
                    if self._has_marks
                    else sketched(self.snapshot, table)
                )
            owners = slices.version_codes[entries.code] if keep_slices else entries.code
            self._gathered[table.name, keep_slices] = _by_owner(entries, owners, len(slices.version_names))
        entries, owners = self._gathered[table.name, keep_slices]
        if len(slices.version_names) == 1:
            return entries
        if isinstance(version, str):
            code = slices.version_names.index(version)
            return entries.where(slice(*owners.searchsorted(np.array([code, code + 1], owners.dtype))))
        return entries.where(self._owned_by(version, owners))


def _by_owner(entries: Entries, owners: Array, count: int) -> tuple[Entries, Array]:
    if count == 1:
        return entries, owners
    # Narrow keys get numpy's radix sort.
    owners = owners.astype(np.min_scalar_type(-count - 1))
    order = owners.argsort(kind="stable")
    return entries.where(order), owners[order]
