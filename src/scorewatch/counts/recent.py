"""Intermediate results, such as delay curves, for the few snapshots that were read last.

They can be many times the size of the counts, so they cannot be kept for every model.
"""

import threading
from collections.abc import Hashable
from typing import Any

from scorewatch.counts.memo import Memo

# One more than the threads that read at once.
_KEPT = 6


class RecentResults:
    """A least-recently-used cache. Keys need only compare equal, and it is safe across threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # By model: its slowest label delay, which every snapshot needs, and what that was learned from.
        self.delays: dict[str, tuple[object, float]] = {}
        self.memo = Memo()
        self._entries: list[tuple[object, dict[Hashable, Any]]] = []

    def of(self, key: object) -> dict[Hashable, Any]:
        """The results under a key, for the caller to read and add to."""
        with self._lock:
            entries = self._entries
            place = next((at for at, (own, _) in enumerate(entries) if own is key or own == key), None)
            results = {} if place is None else entries.pop(place)[1]
            self._entries = [(key, results), *entries[: _KEPT - 1]]
        return results
