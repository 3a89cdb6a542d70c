"""The distinct ids of a batch, and the rows that they have."""

import numpy as np

from scorewatch.runs.columns import Rows, select
from scorewatch.runs.run import Keys
from scorewatch.runs.tree import RunTree
from scorewatch.stats.arrays import Array, run_starts

# Later than any time, in epoch milliseconds.
NEVER = 2**42 - 1


def paired(ids: Array, times: Array) -> Array:
    """One number that sorts by id and then by time."""
    pairs: Array = ids << 42 | times
    return pairs


class Ids:
    """Each is known by its position among them. Within one batch, 63 bits of the hash tell ids apart."""

    def __init__(self, high: Array, low: Array) -> None:
        order = high.argsort()
        keys = high[order]
        is_first = run_starts(keys)
        self.has_repeats = not is_first.all()
        self.of_event = np.empty(len(high), np.int64)
        self.of_event[order] = is_first.cumsum() - 1
        self._keys, self._lows = keys[is_first], low[order[is_first]]
        self._wanted = Keys(self._keys, self._lows)

    def __len__(self) -> int:
        return len(self._keys)

    def hashes(self, ids: Array) -> Rows:
        return {"key": self._keys[ids], "low": self._lows[ids]}

    def order_of(self, ids: Array) -> Array | None:
        """How some rows sort by key, unless two are of one id."""
        places = np.full(len(self), -1)
        places[ids] = np.arange(len(ids))
        return places if len(places := places[places >= 0]) == len(ids) else None

    def among(self, rows: Rows) -> Array:
        """A mask of those that have any of these rows."""
        return np.bincount(rows["id"], minlength=len(self)) > 0

    def earliest(self, ids: Array, times: Array) -> Array:
        """For each id the least of its times, or NEVER."""
        least = np.full(len(self), NEVER)
        np.minimum.at(least, ids, times)
        return least

    def rows_in(self, tree: RunTree, since: Array | int, last_by: Array | None = None) -> Rows:
        """Their rows from a time on, with the column `id`. The times are as in `RunTree.find`."""
        rows = tree.find(self._wanted, since, last_by)
        ids = self._wanted.places_of(rows["key"])
        if not len(ids):
            return rows | {"id": ids}
        is_own = (self._lows[ids] == rows["low"]) & (
            rows["time"] >= (since if isinstance(since, int) else since[ids])
        )
        return select(rows | {"id": ids}, is_own)
