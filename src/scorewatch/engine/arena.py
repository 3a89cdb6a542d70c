"""Rows in numpy columns, let go in the order they came. Only `remove` moves one; slot 0 means none."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from scorewatch.stats.arrays import Array

# A checkpoint writes only the pages that changed. Pages of byte strings are short, as each may be long.
_PAGE_BITS, _OBJECT_PAGE_BITS = 15, 10


class ArenaLayout(Struct):
    top: int
    # (time, first slot, end slot) of the rows in use, oldest first.
    held: list[tuple[float, int, int]]
    free: list[tuple[int, int]]
    # The int32 columns that `add_column` made.
    added_columns: list[str] = []


class SavedArena(NamedTuple):
    layout: ArenaLayout
    read_page: Callable[[str], Array | None]


class _ArenaColumn:
    def __init__(self, dtype: Any, capacity: int) -> None:
        self.values = np.zeros(capacity, dtype)
        self.is_object = self.values.dtype == object
        self.page_bits = _OBJECT_PAGE_BITS if self.is_object else _PAGE_BITS
        self.changed = np.zeros((capacity >> self.page_bits) + 1, bool)
        # Memory that is never written costs nothing, so a column of zeros is left alone.
        self.is_blank = True

    def reserve(self, length: int) -> None:
        capacity = len(self.values)
        if length <= capacity:
            return
        while capacity < length:
            capacity *= 2
        values = np.zeros(capacity, self.values.dtype)
        if not self.is_blank:
            values[: len(self.values)] = self.values
        self.values = values
        self.changed = np.pad(self.changed, (0, (capacity >> self.page_bits) + 1 - len(self.changed)))

    def page(self, number: int, top: int) -> Array:
        return self.values[number << self.page_bits : min((number + 1) << self.page_bits, top)]

    def page_count(self, top: int) -> int:
        return 0 if self.is_blank else ((top - 1) >> self.page_bits) + 1


class Arena:
    """A new row is zero in every column."""

    def __init__(self, types: Mapping[str, Any], saved: SavedArena | None = None) -> None:
        # Unequal sizes, so that the columns double at different times and no batch pays for them all.
        self._columns = {
            name: _ArenaColumn(dtype, 1024 + 136 * place) for place, (name, dtype) in enumerate(types.items())
        }
        layout = saved.layout if saved else ArenaLayout(1, [], [])
        self.top, self._held, self._free = layout.top, deque(layout.held), deque(layout.free)
        self.count = sum(end - start for _, start, end in layout.held)
        # The total length of the byte strings in object columns.
        self.object_bytes = 0
        self.added_columns: list[str] = []
        for name in layout.added_columns:
            self.add_column(name)
        if saved:
            self._load(saved.read_page)

    def add_column(self, name: str) -> None:
        """One of int32 that few arenas need, so that the others do not pay for it."""
        self._columns[name] = _ArenaColumn(np.int32, self.top)
        self.added_columns.append(name)

    def __getitem__(self, name: str) -> Array:
        """For reading. Do not keep it: growth replaces it."""
        return self._columns[name].values

    def write(self, slots: Array, **values: Array | int) -> None:
        pages = {}
        for name, new in values.items():
            column = self._columns[name]
            if column.is_object:
                self.object_bytes += _total_length(np.asarray(new)) - _total_length(column.values[slots])
            elif column.is_blank and not np.any(new):
                continue
            column.values[slots] = new
            column.is_blank = False
            if column.page_bits not in pages:
                pages[column.page_bits] = slots >> column.page_bits
            column.changed[pages[column.page_bits]] = True

    def allocate(self, count: int, time: float) -> Array:
        """Slots for rows that `release` lets go once it passes `time`."""
        self.count += count
        ranges = []
        while count:
            if self._free:
                start, end = self._free.popleft()
                if end - start > count:
                    self._free.appendleft((start + count, end))
                    end = start + count
                # The pages on disk still have the rows that were let go.
                for column in self._columns.values():
                    column.changed[start >> column.page_bits : ((end - 1) >> column.page_bits) + 1] = True
            else:
                start, end = self.top, self.top + count
                self.top = end
                for column in self._columns.values():
                    column.reserve(end)
            self._hold(time, start, end)
            ranges.append(np.arange(start, end))
            count -= end - start
        return np.concatenate(ranges) if ranges else np.zeros(0, np.intp)

    def _hold(self, time: float, start: int, end: int) -> None:
        if self._held:
            last_time, last_start, last_end = self._held[-1]
            time = max(time, last_time)
            if (last_time, last_end) == (time, start):
                self._held.pop()
                start = last_start
        self._held.append((time, start, end))

    def release(self, until: float) -> Iterator[slice]:
        """Let go of the rows up to a time, showing each stretch before it is cleared."""
        while self._held and self._held[0][0] <= until:
            _, start, end = self._held.popleft()
            yield slice(start, end)
            self._clear(start, end)
            self.count -= end - start
            if self._free and self._free[-1][1] == start:
                start, _ = self._free.pop()
            self._free.append((start, end))

    def slots(self) -> Array:
        """Those in use, the oldest first."""
        return np.concatenate(
            [np.zeros(0, np.intp), *(np.arange(start, end) for _, start, end in self._held)]
        )

    def remove(self, going: Array) -> Array:
        """Let go of these rows now, and close the gaps. Returns each old slot's new one, or 0."""
        stays = np.ones(self.top, bool)
        stays[going] = False
        slots, held = self.slots(), self._held
        kept = slots[stays[slots]]
        self._held, self.count = deque(), 0
        for time, start, end in held:
            if count := int(np.count_nonzero(stays[start:end])):
                self._hold(time, self.count + 1, self.count + 1 + count)
                self.count += count
        for column in self._columns.values():
            if not column.is_blank:
                column.values[1 : self.count + 1] = column.values[kept]
                column.values[self.count + 1 : self.top] = 0
                column.changed[:] = True
        self._free = deque([(self.count + 1, self.top)] if self.count + 1 < self.top else [])
        self.object_bytes = sum(_total_length(own.values) for own in self._columns.values() if own.is_object)
        moved = np.zeros(self.top, np.intp)
        moved[kept] = np.arange(1, self.count + 1)
        return moved

    def _clear(self, start: int, end: int) -> None:
        for column in self._columns.values():
            if column.is_object:
                self.object_bytes -= _total_length(column.values[start:end])
            if not column.is_blank:
                column.values[start:end] = 0

    @property
    def nbytes(self) -> int:
        row_bytes = sum(column.values.itemsize for column in self._columns.values() if not column.is_blank)
        return self.top * row_bytes + self.object_bytes

    def layout(self) -> ArenaLayout:
        return ArenaLayout(self.top, list(self._held), list(self._free), list(self.added_columns))

    def mark_unsaved(self) -> None:
        for column in self._columns.values():
            column.changed[:] = True

    def take_changes(self) -> dict[str, Array | None]:
        """Copies of the pages that changed since the last call, and None for the others."""
        pages = {}
        for name, column in self._columns.items():
            for number in range(column.page_count(self.top)):
                is_changed = column.changed[number]
                pages[f"{name}/{number}"] = column.page(number, self.top).copy() if is_changed else None
            column.changed[:] = False
        return pages

    def _load(self, read_page: Callable[[str], Array | None]) -> None:
        """A page that was never written is all zeros."""
        for name, column in self._columns.items():
            column.reserve(self.top)
            for number in range(((self.top - 1) >> column.page_bits) + 1):
                if (page := read_page(f"{name}/{number}")) is not None:
                    column.page(number, self.top)[: len(page)] = page
                    column.is_blank = False
            if column.is_object:
                self.object_bytes += _total_length(column.values[: self.top])
        for start, end in self._free:
            self._clear(start, end)


def _total_length(strings: Array) -> int:
    return sum(map(len, filter(None, strings.tolist())))
