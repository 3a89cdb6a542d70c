"""Cut a log into chunks of rows or of time.

The engine counts by time, so a chunk's predictions are dated to a day of its own, and the buckets get their
real times back afterwards. A chunk has two such days: one for what is past the horizon, and one for the rest.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorewatch.counts.buckets import Bucket
from scorewatch.counts.scope import as_datetime
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.steps import Step
from scorewatch.counts.timeline import DAY, HOUR, MINUTE, Timeline
from scorewatch.files.batches import FileEvents
from scorewatch.files.columns.times import NO_TIME
from scorewatch.files.findings import FileError

MAX_CHUNKS = 10_000
_ROUND_STEPS = (
    *map(Step, (1, 10, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY)),
    *map(Step.of_months, (1, 3, 12)),
)
# Holds the predictions that have no time, when chunks are periods.
_NO_PERIOD = -(2**40)


def round_step(seconds: float, most_chunks: int) -> Step:
    """The shortest round step that cuts so many seconds into few enough chunks."""
    return next((step for step in _ROUND_STEPS if seconds <= step.seconds * most_chunks), _ROUND_STEPS[-1])


def _period_starts(step: Step, seconds: NDArray[np.int64]) -> NDArray[np.int64]:
    if step.months:
        days, positions = np.unique(seconds // DAY, return_inverse=True)
        return np.array([step.period_at(day * DAY)[0] for day in days.tolist()], np.int64)[positions]
    return np.asarray(step.fixed_start(seconds))


@dataclass
class _KeyRange:
    """What is dated to day `key`. `times` are its first and last, in epoch milliseconds, if it has any."""

    key: int
    last_place: int = 0
    times: tuple[int, ...] = ()


class ChunkCounts(NamedTuple):
    title: str
    snapshot: Snapshot
    start: datetime | None
    end: datetime | None
    rows: tuple[int, int] | None


class Chunker:
    """With neither `rows` nor `step`, all is one chunk. `overdue_before` is in epoch seconds."""

    def __init__(self, rows: int | None, step: Step | None, overdue_before: int) -> None:
        self.rows, self.step = rows, step
        self.without_time = 0
        self._overdue_before = overdue_before
        # By chunk, and then by whether the predictions are within the horizon.
        self._spans: dict[int, dict[int, _KeyRange]] = defaultdict(dict)
        self._by_key: list[_KeyRange] = []

    def dates(self, predictions: FileEvents) -> NDArray[np.int64]:
        """In epoch milliseconds."""
        places = predictions.places
        times = predictions.columns.get("timestamp", np.full(len(places), NO_TIME))
        is_timed = times != NO_TIME
        self.without_time += int(np.count_nonzero(~is_timed))
        if self.step:
            chunks = np.where(is_timed, _period_starts(self.step, times // 1000), _NO_PERIOD)
        else:
            chunks = places // self.rows if self.rows else np.zeros(len(places), np.int64)
        groups = 2 * chunks + (times >= self._overdue_before * 1000)
        order, keys = np.argsort(groups, kind="stable"), np.empty(len(places), np.int64)
        for members in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(order) else ():
            span = self._span(*divmod(int(groups[members[0]]), 2))
            span.last_place, keys[members] = int(places[members[-1]]), span.key
            if len(own := times[members[is_timed[members]]]):
                span.times = min([int(own.min()), *span.times]), max([int(own.max()), *span.times])
        return keys * (DAY * 1000)

    def _span(self, chunk: int, is_recent: int) -> _KeyRange:
        if is_recent not in self._spans[chunk]:
            self._by_key.append(_KeyRange(len(self._by_key)))
        if len(self._spans) > MAX_CHUNKS:
            flag = "--every" if self.step else "--chunk"
            raise FileError(f"{flag} makes over {MAX_CHUNKS:,} chunks of this file: choose larger ones")
        return self._spans[chunk].setdefault(is_recent, self._by_key[-1])

    def whole(self, counted: Snapshot) -> ChunkCounts:
        return _counts("", counted, _by_key(counted), self._by_key, None)

    def chunks(self, counted: Snapshot) -> Iterator[ChunkCounts]:
        """Each chunk in order, with a snapshot of its own counts."""
        by_key = _by_key(counted)
        for chunk, own in sorted(self._spans.items()):
            spans = list(own.values())
            if self.rows:
                first, last = chunk * self.rows + 1, max(span.last_place for span in spans) + 1
                yield _counts(f"{first}-{last}", counted, by_key, spans, (first, last))
            elif (step := self.step) and chunk != _NO_PERIOD:
                start, end = map(
                    as_datetime, step.period_at(chunk) if step.months else (chunk, chunk + step.seconds)
                )
                clock = " %H:%M:%S" if step.seconds % MINUTE else " %H:%M" if step.seconds % DAY else ""
                title = start.strftime("%Y-%m" if step.months else f"%Y-%m-%d{clock}")
                yield _counts(title, counted, by_key, spans, None)._replace(start=start, end=end)


def _by_key(counted: Snapshot) -> dict[int, list[Any]]:
    by_key: dict[int, list[Any]] = defaultdict(list)
    for buckets in (counted.buckets, counted.features):
        for bucket in buckets:
            by_key[bucket.start // DAY].append(bucket)
    return by_key


def _counts(
    title: str,
    counted: Snapshot,
    by_key: dict[int, list[Any]],
    spans: list[_KeyRange],
    rows: tuple[int, int] | None,
) -> ChunkCounts:
    """Each bucket gets the range of its predictions' times. One with no times comes before all others."""
    ranges = {span.key: (span.times[0] // 1000, span.times[1] // 1000 + 1) for span in spans if span.times}
    edges = sorted((*ranges.get(span.key, (0, 1)), span.key) for span in spans)
    dated = [replace(bucket, start=start, end=end) for start, end, key in edges for bucket in by_key[key]]
    buckets, features = (
        tuple(each for each in dated if isinstance(each, Bucket) is wanted) for wanted in (True, False)
    )
    times = [as_datetime(edge) for own in ranges.values() for edge in own]
    snapshot = replace(counted, buckets=buckets, features=features, timeline=Timeline())
    return ChunkCounts(title, snapshot, min(times, default=None), max(times, default=None), rows)
