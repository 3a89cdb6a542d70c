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

# Large results get only half of the room, as small ones save as much work.
_MOST_BYTES, _LARGE_BYTES, _BYTES_AN_OBJECT = 96_000_000, 50_000, 200
# One that is not used keeps buckets alive that its model has replaced. One that was used lately does not make
# room for another: many models are read in a circle, and each would be gone just before its turn.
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
        # In the order of their use, each with the time of that and its size.
        self._kept: OrderedDict[Key, tuple[float, int, Kept]] = OrderedDict()
        self._bytes = 0

    def get(self, key: Key, inputs: object, compute: Callable[[Kept | None], _Value]) -> _Value:
        """The value for these inputs. For new ones, `compute` gets what the key had before, to build on."""
        _, size, kept = self._kept.get(key, (0, 0, None))
        if kept is None or kept.inputs != inputs:
            kept = Kept(inputs, compute(kept))
            size = _bytes_of(kept.value) + 4 * _BYTES_AN_OBJECT
        self._keep(key, size, kept)
        value: _Value = kept.value
        return value

    def starting_with(self, start: Key) -> list[Kept]:
        """It looks through every key."""
        with self._lock:
            return [kept for key, (_, _, kept) in self._kept.items() if key[: len(start)] == start]

    def _keep(self, key: Key, size: int, kept: Kept) -> None:
        now, room = time.monotonic(), _MOST_BYTES // (1 + (size > _LARGE_BYTES)) - size
        with self._lock:
            before = self._kept.pop(key, (0, 0))[1]
            self._bytes -= before
            while self._kept:
                oldest, (used, freed, _) = next(iter(self._kept.items()))
                if used > now - (_SECONDS_KEPT if self._bytes <= room else _SECONDS_SAFE):
                    break
                self._bytes -= freed
                del self._kept[oldest]
            if self._bytes <= room or size <= before:
                self._kept[key] = now, size, kept
                self._bytes += size


def _bytes_of(value: object) -> int:
    if isinstance(value, tuple):
        return sum(map(_bytes_of, value))
    return _BYTES_AN_OBJECT + (value.nbytes if isinstance(value, np.ndarray) else 0)
