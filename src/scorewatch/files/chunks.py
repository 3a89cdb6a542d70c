"""Cut a log into chunks of rows or of time.

The engine sums by time bucket, so each chunk is counted on a made-up day of its own. That lets a file of any
age be cut at any row or second, while the real times are kept here for the reports.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorewatch.counts.timeline import DAY, HOUR, MINUTE
from scorewatch.files.batches import EventColumns
from scorewatch.files.columns.times import NO_TIME
from scorewatch.files.findings import FileError

MAX_CHUNKS = 10_000
# A chunk has one day before the horizon, for the predictions that are overdue, and one after it.
_OVERDUE_FROM, _HORIZON_DAY, _OPEN_FROM, _LAST_DAY = 2_000, 20_000, 21_000, 47_480
NOW = _LAST_DAY * DAY
TIME_SETTINGS = {"horizon": f"{_LAST_DAY - _HORIZON_DAY}d", "retention": f"{_LAST_DAY}d"}

_WEEK = 7 * DAY
_FIRST_MONDAY = 4 * DAY
_ROUND_PERIODS = (1, 10, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, _WEEK, 4 * _WEEK, 13 * _WEEK, 52 * _WEEK)
# Holds the predictions that have no time, when chunks are periods.
_NO_PERIOD = -(2**40)


@dataclass
class Span:
    """What has fallen into one chunk. Times are epoch milliseconds."""

    slot: int
    last_place: int = 0
    first_time: int | None = None
    last_time: int | None = None


class Cut(NamedTuple):
    title: str
    bucket_starts: tuple[int, int]
    start: datetime | None
    end: datetime | None
    rows: tuple[int, int] | None


class Chunker:
    """With neither `rows` nor `seconds`, all is one chunk. `overdue_before` is in epoch seconds."""

    def __init__(self, rows: int | None, seconds: int | None, overdue_before: float | None) -> None:
        self.rows = rows
        self.seconds = seconds
        self.without_time = 0
        self._overdue_before = overdue_before
        self._origin = _FIRST_MONDAY if seconds and seconds % _WEEK == 0 else 0
        self._spans: dict[int, Span] = {}

    def made_up_times(self, predictions: EventColumns) -> NDArray[np.int64]:
        """In epoch milliseconds."""
        places = predictions.places
        times = predictions.columns.get("timestamp", np.full(len(places), NO_TIME))
        is_timed = times != NO_TIME
        self.without_time += int(np.count_nonzero(~is_timed))
        if self.seconds:
            keys = np.where(is_timed, (times // 1000 - self._origin) // self.seconds, _NO_PERIOD)
        else:
            keys = places // self.rows if self.rows else np.zeros(len(places), np.int64)
        order = np.argsort(keys, kind="stable")
        days = np.empty(len(places), np.int64)
        for members in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            span = self._widened(int(keys[members[0]]), times[members[is_timed[members]]])
            span.last_place = int(places[members[-1]])
            days[members] = _OPEN_FROM + span.slot
        if self._overdue_before is not None:
            days[times < self._overdue_before * 1000] -= _OPEN_FROM - _OVERDUE_FROM
        return days * DAY * 1000

    def _widened(self, key: int, times: NDArray[np.int64]) -> Span:
        span = self._spans.setdefault(key, Span(len(self._spans)))
        if len(self._spans) > MAX_CHUNKS:
            flag = "--every" if self.seconds else "--chunk"
            raise FileError(f"{flag} makes over {MAX_CHUNKS:,} chunks of this file: choose larger ones")
        if len(times):
            first, last = int(times.min()), int(times.max())
            span.first_time = first if span.first_time is None else min(span.first_time, first)
            span.last_time = max(span.last_time or 0, last)
        return span

    def whole_range(self) -> tuple[datetime | None, datetime | None]:
        return _range_of(list(self._spans.values()))

    def cuts(self) -> Iterator[Cut]:
        """Each chunk that has a prediction, in order."""
        for key, span in sorted(self._spans.items()):
            days = (_OVERDUE_FROM + span.slot) * DAY, (_OPEN_FROM + span.slot) * DAY
            if self.rows:
                first, last = key * self.rows + 1, span.last_place + 1
                yield Cut(f"{first}-{last}", days, *_range_of([span]), (first, last))
            elif self.seconds and key != _NO_PERIOD:
                start, end = (_moment(edge * self.seconds + self._origin) for edge in (key, key + 1))
                clock = " %H:%M:%S" if self.seconds % MINUTE else " %H:%M" if self.seconds % DAY else ""
                yield Cut(start.strftime("%Y-%m-%d" + clock), days, start, end, None)


def round_period(seconds: float, most_chunks: int) -> int:
    """The shortest round period that cuts so many seconds into few enough chunks."""
    return next((period for period in _ROUND_PERIODS if seconds <= period * most_chunks), _ROUND_PERIODS[-1])


def _range_of(spans: list[Span]) -> tuple[datetime | None, datetime | None]:
    times = [time for span in spans for time in (span.first_time, span.last_time) if time is not None]
    return (_moment(min(times) // 1000), _moment(max(times) // 1000 + 1)) if times else (None, None)


def _moment(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
