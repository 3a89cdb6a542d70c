"""One sorted run. Its rows never change, and are in memory, in a file, or both."""

import io
import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import IO

import numpy as np
from msgspec import Struct

from scorewatch.runs import bloom, files
from scorewatch.runs.columns import NO_ROWS, Identity, Rows, in_key_order, joined, select, size_of
from scorewatch.runs.files import Layout, RunReader
from scorewatch.stats.arrays import Array, spread

# Long work goes in pieces of this size, so that it takes little memory and lets other threads run.
_CHUNK_BYTES = 2 * 2**20
# Fewer keys are found quicker without a filter than it takes to make or read one.
_KEYS_FOR_A_FILTER = 64


class RunSummary(Struct, frozen=True, array_like=True):
    name: str
    count: int
    # In memory.
    size: int
    oldest: int
    newest: int


class Keys:
    """The distinct keys to look for, in order, with the rest of their hashes."""

    def __init__(self, keys: Array, lows: Array) -> None:
        self.keys, self.lows, self.are_many = keys, lows, len(keys) >= _KEYS_FOR_A_FILTER

    def places_of(self, some: Array) -> Array:
        is_all = len(some) == len(self.keys) and (some == self.keys).all()
        return np.arange(len(some)) if is_all else self.keys.searchsorted(some)

    @cached_property
    def hashes(self) -> tuple[Array, Array]:
        return bloom.hashes_of(self.keys)


class Run:
    def __init__(self, summary: RunSummary, rows: Rows | None = None, file: RunReader | None = None) -> None:
        self.summary, self.rows, self.file = summary, rows, file
        self.filter: Array | None = None
        self._keys_read = 0
        self.writing = threading.Lock()

    @staticmethod
    def of_rows(name: str, rows: Rows) -> "Run":
        """They are in key order, and there are some."""
        times = rows["time"]
        return Run(RunSummary(name, len(times), size_of(rows), int(times.min()), int(times.max())), rows)

    @property
    def memory_bytes(self) -> int:
        rows = self.summary.size * (self.rows is not None)
        return (
            rows
            + (self.file.memory_bytes if self.file else 0)
            + (0 if self.filter is None else self.filter.nbytes)
        )

    @property
    def layout(self) -> Layout:
        rows = self.rows
        return self.file.footer.layout if self.file else files.layout_of(rows or NO_ROWS)

    def wants_filter(self, wanted: Keys) -> bool:
        """Asked before each search. A file is so slow to search that many small searches count as one."""
        self._keys_read += len(wanted.keys) * (self.rows is None)
        return self.filter is None and (wanted.are_many or self._keys_read >= _KEYS_FOR_A_FILTER)

    def find(self, wanted: Keys, chosen: Array | None) -> Rows:
        """The rows with these keys, or with those of them that a mask has `chosen`."""
        keys, rows = wanted.keys, self.rows
        if self.filter is not None and (rows is None or wanted.are_many):
            passes = bloom.passing(self.filter, *wanted.hashes)
            chosen = passes if chosen is None else passes & chosen
        keys = keys if chosen is None else keys.take(chosen.nonzero()[0])
        if not len(keys):
            return NO_ROWS
        if rows is None:
            assert self.file
            return self.file.between(keys, keys)
        own = rows["key"]
        firsts = own.searchsorted(keys)
        if not len(firsts := firsts[own.take(firsts, mode="clip") == keys]):
            return NO_ROWS
        if (own.take(firsts + 1, mode="wrap") == own[firsts]).any():
            owners, steps = spread(own.searchsorted(own[firsts], "right") - firsts)
            firsts = firsts[owners] + steps
        return select(rows, firsts)

    def load_filter(self) -> None:
        if (rows := self.rows) is not None:
            bloom.add(words := bloom.empty(self.summary.count, bloom.BITS_IN_MEMORY), rows["key"])
            self.filter = words
        elif self.file:
            self.filter = self.file.read_filter()

    def between(self, lowest: int, highest: int) -> Rows:
        ends = np.array([lowest], np.uint64), np.array([highest], np.uint64)
        if (rows := self.rows) is None:
            assert self.file
            return self.file.between(*ends)
        keys = rows["key"]
        return select(rows, slice(keys.searchsorted(ends[0])[0], keys.searchsorted(ends[1], "right")[0]))

    def encoded(self) -> bytes:
        write(data := io.BytesIO(), merged([self], None), [self])
        return data.getvalue()


def write(file: IO[bytes], chunks: Iterable[Rows], sources: Sequence[Run]) -> None:
    """Some of the rows of these runs."""
    count, size = sum(run.summary.count for run in sources), sum(run.summary.size for run in sources)
    files.write(file, chunks, files.common_layout([run.layout for run in sources]), count, size / count)


def merged(runs: Sequence[Run], identity: Identity | None) -> Iterator[Rows]:
    """The rows of runs that are given oldest first, in key order and in pieces. No key is in two pieces."""
    pieces = sum(run.summary.size for run in runs) // _CHUNK_BYTES + 1
    # Keys are hashes with the highest bit set, so equal ranges hold about as many.
    edges = [2**63 + 2**63 * piece // pieces for piece in range(pieces + 1)]
    for lowest, end in pairwise(edges):
        rows = joined([run.between(lowest, end - 1) for run in runs])
        if len(rows["key"]):
            yield rows if len(runs) == 1 else in_key_order(rows, identity, are_runs=True)
