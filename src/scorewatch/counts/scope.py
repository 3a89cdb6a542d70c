"""From a question to the buckets and slices that answer it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property

from scorewatch.config import duration_seconds
from scorewatch.counts.buckets import Bucket
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.totals import Totals
from scorewatch.errors import InvalidQuery
from scorewatch.events import BadValue, epoch_milliseconds, iso, name_text, segment_value, shown
from scorewatch.stats.arrays import Array


@dataclass(frozen=True)
class Query:
    """In seconds. With no window, start or end it covers all that is retained."""

    window: int | None = None
    start: float | None = None
    end: float | None = None
    version: str | None = None
    segments: Mapping[str, str] = field(default_factory=dict)


def read_query(
    window: object = None,
    start: object = None,
    end: object = None,
    version: object = None,
    segments: Mapping[str, object] | None = None,
) -> Query:
    """From a user's arguments. Raises InvalidQuery."""
    if not isinstance(segments, Mapping | None):
        raise InvalidQuery(
            f'segments is {shown(segments)}: give names and values, such as {{"country": "DE"}}'
        )
    try:
        query = Query(
            None if window is None else duration_seconds(window, "window"),
            None if start is None else epoch_milliseconds(start, "start") / 1000,
            None if end is None else epoch_milliseconds(end, "end") / 1000,
            None if version is None else name_text(version, "version"),
            {
                name_text(name, "segment name"): segment_value(value, "segment")
                for name, value in (segments or {}).items()
            },
        )
    except BadValue as error:
        raise InvalidQuery(str(error)) from None
    if query.start is not None and query.end is not None:
        if query.window is not None:
            raise InvalidQuery("window, start and end are all given: leave one out")
        if query.start >= query.end:
            raise InvalidQuery(
                f"start {iso(query.start)} is not before end {iso(query.end)}: swap or widen them"
            )
    return query


@dataclass(frozen=True, eq=False)
class Scope:
    """A range between bucket edges, and a mask of slices."""

    snapshot: Snapshot
    query: Query
    start: int
    end: int
    mask: Array

    @cached_property
    def buckets(self) -> tuple[Bucket, ...]:
        return self.snapshot.between(self.start, self.end)

    @cached_property
    def totals(self) -> Totals:
        return self.snapshot.sums(self.buckets, self.mask).totals()

    @property
    def of_all_versions(self) -> "Scope":
        return replace(self, mask=self.snapshot.pooled(self.query.segments))

    @property
    def with_shadows(self) -> "Scope":
        """For listing versions. Pooled numbers leave the shadow versions out."""
        return replace(self, mask=self.snapshot.slices.matching(self.query.version, self.query.segments))

    @property
    def settled(self) -> "Scope":
        """A window, moved back to end one horizon ago; of any other range, the part that is that old."""
        edge, query = self.snapshot.settled_before, self.query
        if query.window is not None and query.start is None and query.end is None:
            return replace(self, start=self.snapshot.timeline.floor(edge - query.window), end=edge)
        return replace(self, start=min(self.start, edge), end=min(self.end, edge))


def scope_of(snapshot: Snapshot, query: Query) -> Scope:
    """The range grows to the nearest bucket edges. One that runs up to now includes the open bucket."""
    timeline, buckets, now = snapshot.timeline, snapshot.buckets, snapshot.now
    start, end = query.start, query.end
    open_end = timeline.floor(now) + timeline.width_at(now)
    if query.window is not None and start is not None:
        end = start + query.window
    elif query.window is not None:
        start, end = (now if end is None else end) - query.window, open_end if end is None else end
    if end is None:
        end = max(buckets[-1].end if buckets else open_end, start or 0)
    if start is None:
        start = min(buckets[0].start if buckets else now, end)
    version, segments = query.version, query.segments
    mask = snapshot.pooled(segments) if version is None else snapshot.slices.matching(version, segments)
    return Scope(snapshot, query, timeline.floor(max(start, 0)), timeline.ceiling(end), mask)


def as_datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
