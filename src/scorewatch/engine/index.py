"""From an id's hash to its slot: open addressing with double hashing, a whole batch at a time.

An entry is only a slot number, checked against the hash in that slot. So a row that is let go needs no
removal: its entry just stops matching. When the table fills, a new one is built a little with each batch.
"""

import numpy as np

from scorewatch.engine.arena import Arena
from scorewatch.stats.arrays import Array

_SMALLEST = 1024
_LOAD_WHEN_NEW, _LOAD_TO_REBUILD, _LOAD_AT_MOST = 0.42, 0.6, 0.8
_SLOTS_MOVED_PER_INSERT = 10
_BULK = 2**17


class _HashTable:
    def __init__(self, rows: int) -> None:
        self.size = _SMALLEST
        while self.size * _LOAD_WHEN_NEW < rows:
            self.size *= 2
        self.entries = np.zeros(self.size, np.int32)
        self.used = 0

    def probes(self, high: Array, low: Array) -> tuple[Array, Array]:
        """The first position and the step. An odd step visits every position."""
        return high.view(np.int64) & (self.size - 1), (low | 1).astype(np.int64)

    def insert(self, high: Array, low: Array, slots: Array) -> None:
        self.used += len(slots)
        assert self.used < self.size, "probing a full table would never end"
        positions, steps = self.probes(high, low)
        slots = slots.astype(np.int32)
        while len(slots):
            found = self.entries.take(positions)
            # Of several that want one empty position, the last write wins, and the others move on.
            self.entries[positions] = np.where(found == 0, slots, found)
            unplaced = (self.entries.take(positions) != slots).nonzero()[0]
            slots, steps = slots.take(unplaced), steps.take(unplaced)
            positions = (positions.take(unplaced) + steps) & (self.size - 1)


class Index:
    """Over an arena with the columns `high` and `low`, where a free slot's `high` is 0."""

    def __init__(self, rows: Arena) -> None:
        self._rows = rows
        self._table = _HashTable(0)
        self._next: _HashTable | None = None
        # The slots below this are in the next table.
        self._moved = 0
        self._rebuild_now()

    def find(self, high: Array, low: Array) -> Array:
        """Each id's slot, or 0."""
        table, held_high, held_low = self._table, self._rows["high"], self._rows["low"]
        slots = np.zeros(len(high), np.intp)
        positions, steps = table.probes(high, low)
        seeking, wanted = np.arange(len(high)), high
        while len(seeking):
            found = table.entries.take(positions)
            goes_on = found != 0
            near = (held_high.take(found) == wanted).nonzero()[0]
            if len(near):
                same = near[held_low.take(found.take(near)) == low.take(seeking.take(near))]
                slots[seeking.take(same)] = found.take(same)
                goes_on[same] = False
            rest = goes_on.nonzero()[0]
            seeking, wanted, steps = seeking.take(rest), wanted.take(rest), steps.take(rest)
            positions = (positions.take(rest) + steps) & (table.size - 1)
        return slots

    def add(self, high: Array, low: Array, slots: Array) -> None:
        """Index rows that were just written, and whose ids were not found."""
        if self._table.used + len(slots) > _LOAD_AT_MOST * self._table.size:
            self._rebuild_now()
            return
        self._table.insert(high, low, slots)
        if self._next is None and self._table.used > _LOAD_TO_REBUILD * self._table.size:
            self._next, self._moved = _HashTable(self._rows.count), 0
        if self._next is None:
            return
        to_move = _SLOTS_MOVED_PER_INSERT * len(slots) + 256
        # It was sized for the rows of its own time, and may have kept entries of rows let go since.
        if self._next.used + len(slots) + min(to_move, self._rows.count) > _LOAD_AT_MOST * self._next.size:
            self._rebuild_now()
            return
        passed = slots < self._moved
        self._next.insert(high[passed], low[passed], slots[passed])
        self._move(self._next, to_move)

    def _rebuild_now(self) -> None:
        self._next, self._moved = _HashTable(self._rows.count), 0
        while self._next is not None:
            self._move(self._next, _BULK)

    def _move(self, table: _HashTable, count: int) -> None:
        start, self._moved = self._moved, min(self._moved + count, self._rows.top)
        slots = start + np.flatnonzero(self._rows["high"][start : self._moved] != 0)
        table.insert(self._rows["high"][slots], self._rows["low"][slots], slots)
        if self._moved == self._rows.top:
            self._table, self._next = table, None
