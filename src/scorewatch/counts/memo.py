"""Results that outlive their snapshot, so that the next one need read only the buckets that changed.

A bucket never changes, so what was worked out from some buckets holds for as long as they are the same ones.
Nothing has to be told of a change, whatever it was: a late label, a deletion, a reload or a moved window.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from scorewatch.counts.buckets import Bucket
from scorewatch.counts.tables import Run

# Large results get only half of the room, as small ones save as much work.
_MOST_BYTES, _LARGE_BYTES, _BYTES_AN_OBJECT = 96_000_000, 50_000, 200
# One that is not used keeps counts alive that its model has replaced. It goes once so many have been.
_MOST_BYTES_REPLACED = 48_000_000
# One that was used lately does not make room for another: many models are read in a circle, and each would be
# gone just before its turn.
_SECONDS_KEPT, _SECONDS_SAFE = 300, 60
_Value = TypeVar("_Value")
Key = tuple[Hashable, ...]


class Kept(NamedTuple):
    inputs: Any
    value: Any


class Memo:
    """For all of a service's models. It is safe across threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # In the order of their use, each with the time of that, `_replaced` as it was then, and its size.
        self._kept: OrderedDict[Key, tuple[float, int, int, Kept]] = OrderedDict()
        self._bytes = self._replaced = 0

    def get(self, key: Key, inputs: object, compute: Callable[[Kept | None], _Value]) -> _Value:
        """The value for these inputs. For new ones, `compute` gets what the key had before, to build on."""
        *_, size, kept = self._kept.get(key, (0, 0, 0, None))
        if kept is None or kept.inputs != inputs:
            kept = Kept(inputs, compute(kept))
            size = _bytes_of(kept.value) + 4 * _BYTES_AN_OBJECT
        self._keep(key, size, kept)
        value: _Value = kept.value
        return value

    def move_on(self, model: str, buckets: tuple[Bucket, ...]) -> None:
        """Before a snapshot is read, to weigh the counts that only earlier results still hold."""

        def weigh(earlier: Kept | None) -> None:
            before, after = set(earlier.inputs if earlier else buckets), set(buckets)
            gone = _runs_of(before - after) - _runs_of(after - before)
            size = sum(run.nbytes + 2 * _BYTES_AN_OBJECT for run in gone)
            with self._lock:
                self._replaced += size

        self.get((model,), buckets, weigh)

    def starting_with(self, start: Key) -> list[Kept]:
        """It looks through every key."""
        with self._lock:
            return [kept for key, (*_, kept) in self._kept.items() if key[: len(start)] == start]

    def _keep(self, key: Key, size: int, kept: Kept) -> None:
        now, room = time.monotonic(), _MOST_BYTES // (1 + (size > _LARGE_BYTES)) - size
        with self._lock:
            before = self._kept.pop(key, (0, 0, 0))[2]
            self._bytes -= before
            while self._kept:
                oldest, (used, replaced, freed, _) = next(iter(self._kept.items()))
                is_recent = used > now - (_SECONDS_KEPT if self._bytes <= room else _SECONDS_SAFE)
                if is_recent and self._replaced - replaced <= _MOST_BYTES_REPLACED:
                    break
                self._bytes -= freed
                del self._kept[oldest]
            if self._bytes <= room or size <= before:
                self._kept[key] = now, self._replaced, size, kept
                self._bytes += size


def _runs_of(buckets: set[Bucket]) -> set[Run]:
    return {run for bucket in buckets for runs in bucket.runs.values() for run in runs}


def _bytes_of(value: object) -> int:
    if isinstance(value, tuple):
        return sum(map(_bytes_of, value))
    return _BYTES_AN_OBJECT + (value.nbytes if isinstance(value, np.ndarray) else 0)
