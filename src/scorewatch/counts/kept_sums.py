"""Sums that outlive their snapshot, so that the next one need read only the buckets that changed.

A run never changes, and counts add. So a range's sum is that of any earlier range, plus the runs that only
the new one has, less those that only the old one had. Nothing has to be told of a change, and the result is
exact whatever it was: a late label, a deletion, a reload or a window that moved.
"""

import threading
import time
from collections.abc import Hashable
from typing import NamedTuple

from scorewatch.counts.chunked import SortedSums
from scorewatch.counts.tables import Run

_MOST_BYTES, _BYTES_A_RUN = 48_000_000, 64
# One that is not used keeps runs alive that its model has replaced.
_SECONDS_KEPT = 300
_RANGES_A_KEY = 8


class KeptSum(NamedTuple):
    # Those of the buckets that are past the horizon, and those of the rest.
    runs: tuple[frozenset[Run], frozenset[Run]]
    sums: SortedSums

    @property
    def nbytes(self) -> int:
        return int(sum(own.nbytes for own in self.sums)) + _BYTES_A_RUN * sum(map(len, self.runs))


class KeptSums:
    """For all of a service's models. The least recently used go first, and it is safe across threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # In the order of their use, each with the time of that.
        self._kept: dict[Hashable, tuple[float, list[KeptSum]]] = {}
        self._bytes = 0

    def nearest(self, key: Hashable, runs: tuple[frozenset[Run], frozenset[Run]]) -> KeptSum | None:
        """The one that differs from these runs in the fewest counts, if that is under half of them."""
        best, fewest = None, sum(run.length for own in runs for run in own) / 2
        for kept in self._kept.get(key, (0, []))[1]:
            differing = sum(run.length for old, new in zip(kept.runs, runs, strict=True) for run in old ^ new)
            if differing < fewest:
                best, fewest = kept, differing
        return best

    def keep(self, key: Hashable, found: KeptSum, in_place_of: KeptSum | None) -> None:
        with self._lock:
            now, before = time.monotonic(), self._kept.pop(key, (0, []))[1]
            after = [own for own in before if own is not in_place_of][1 - _RANGES_A_KEY :]
            after += [found] * (found.nbytes <= _MOST_BYTES / 2)
            self._kept[key] = now, after
            self._bytes += sum(own.nbytes for own in after) - sum(own.nbytes for own in before)
            while self._kept:
                oldest, (used, dropped) = next(iter(self._kept.items()))
                if self._bytes <= _MOST_BYTES and used > now - _SECONDS_KEPT:
                    break
                self._bytes -= sum(own.nbytes for own in dropped)
                del self._kept[oldest]
