"""Cut a log into runs of rows. The engine counts by time, so each run is counted under a day of its own."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorewatch.counts.scope import as_datetime
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.timeline import DAY, Timeline
from scorewatch.events.times import LATEST_MILLISECONDS
from scorewatch.files.batches import NO_TIME, FileEvents
from scorewatch.files.findings import FileError
from scorewatch.files.log import Log

MAX_CHUNKS = 10_000
_Times = tuple[datetime | None, datetime | None]


def too_many_chunks(flag: str) -> FileError:
    return FileError(f"{flag} makes over {MAX_CHUNKS:,} chunks of this file: choose larger ones")


class RowChunks:
    """Predictions made from the second `pending_from` on get a later day, as they may still get a label."""

    def __init__(self, log: Log, size: int, pending_from: int) -> None:
        self._rows, self._pending_from = log.readers[0].event_count, pending_from
        self._size = min(size, self._rows)
        if (count := -(-self._rows // self._size)) > MAX_CHUNKS:
            raise too_many_chunks("--chunk")
        self._first, self._last = np.full(count, LATEST_MILLISECONDS), np.full(count, NO_TIME)

    def dates(self, predictions: FileEvents) -> NDArray[np.int64]:
        chunks, times = predictions.places // self._size, predictions.times
        np.minimum.at(self._first, chunks, np.where(times == NO_TIME, LATEST_MILLISECONDS, times))
        np.maximum.at(self._last, chunks, times)
        return (chunks + MAX_CHUNKS * (times >= self._pending_from * 1000)) * (DAY * 1000)

    def split(self, counted: Snapshot) -> Iterator[tuple[tuple[int, int], _Times, Snapshot]]:
        """Each chunk's first and last row, the range of its times, and its counts."""
        buckets, features = (_by_chunk(own, int(counted.now)) for own in (counted.buckets, counted.features))
        for chunk in sorted(buckets):
            first, last = int(self._first[chunk]) // 1000, int(self._last[chunk])
            yield (
                (chunk * self._size + 1, min((chunk + 1) * self._size, self._rows)),
                (None, None) if last == NO_TIME else (as_datetime(first), as_datetime(last // 1000 + 1)),
                replace(counted, buckets=buckets[chunk], features=features[chunk], timeline=Timeline()),
            )


def _by_chunk(buckets: tuple[Any, ...], now: int) -> dict[int, tuple[Any, ...]]:
    found: dict[int, tuple[Any, ...]] = defaultdict(tuple)
    for bucket in buckets:
        is_pending, chunk = divmod(bucket.start // DAY, MAX_CHUNKS)
        found[chunk] += (replace(bucket, start=now - 1, end=now) if is_pending else bucket,)
    return found
