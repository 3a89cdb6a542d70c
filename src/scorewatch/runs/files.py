"""A sorted run as bytes. This is storage format.

    block ... block | Bloom filter | directory | footer, in MessagePack | its length and checksum

A block is a fixed number of rows of one width, and then their byte strings. An integer is stored less its
column's lowest, in as few bytes as the column's range needs. The directory has each block's first key, end
and checksum, so finding a key reads one block.
"""

import os
import struct
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from scorewatch.errors import StorageError
from scorewatch.runs import bloom
from scorewatch.runs.columns import Rows, column, joined, select
from scorewatch.runs.reading import read_spans
from scorewatch.stats.arrays import Array, object_array, run_starts, spread

_BLOCK_BYTES, _MOST_ROWS_A_BLOCK = 2048, 64
# So many stay in the processor's cache.
_BLOCKS_AT_ONCE = 256
_DIRECTORY = np.dtype([("key", "<u8"), ("end", "<i8"), ("checksum", "<u4")])
_TRAILER = struct.Struct("<IQ")


class ColumnType(Struct, frozen=True, array_like=True):
    """numpy's code for it. Of integers, the range; of byte strings, that of their lengths."""

    dtype: str
    lowest: int = 0
    highest: int = 0

    @property
    def is_raw(self) -> bool:
        return self.dtype == "<u8" or self.dtype[1] == "f"

    @property
    def width(self) -> int:
        return int(self.dtype[2:]) if self.is_raw else ((self.highest - self.lowest).bit_length() + 7) // 8


Layout = dict[str, ColumnType]


class Footer(Struct, frozen=True):
    layout: Layout
    count: int
    rows_a_block: int
    filter_start: int
    directory_start: int
    directory_end: int
    filter_checksum: int
    directory_checksum: int


def layout_of(rows: Rows) -> Layout:
    layout = {}
    for name, values in rows.items():
        if not (own := ColumnType(values.dtype.str)).is_raw:
            numbers = _lengths(values) if values.dtype == object else values
            own = ColumnType(own.dtype, int(numbers.min()), int(numbers.max()))
        layout[name] = own
    return layout


def common_layout(layouts: Sequence[Layout]) -> Layout:
    types = {name: own.dtype for layout in layouts for name, own in layout.items()}
    each = {name: [own.get(name, ColumnType(dtype)) for own in layouts] for name, dtype in types.items()}
    return {
        name: ColumnType(types[name], min(one.lowest for one in own), max(one.highest for one in own))
        for name, own in each.items()
    }


def write(
    file: IO[bytes], chunks: Iterable[Rows], layout: Layout, most_rows: int, bytes_a_row: float
) -> None:
    """The chunks are in key order, and fit the layout."""
    rows_a_block = int(min(max(_BLOCK_BYTES // bytes_a_row, 1), _MOST_ROWS_A_BLOCK))
    words, entries, count, end = bloom.empty(most_rows, bloom.BITS_IN_A_FILE), [np.zeros(0, _DIRECTORY)], 0, 0
    for rows in _in_whole_blocks(chunks, rows_a_block):
        bloom.add(words, rows["key"])
        blocks = _packed(rows, layout, rows_a_block)
        entries.append(own := np.empty(len(blocks), _DIRECTORY))
        own["key"], own["end"] = rows["key"][::rows_a_block], end + np.cumsum(list(map(len, blocks)))
        own["checksum"] = _checksums(blocks)
        file.write(b"".join(blocks))
        count, end = count + len(rows["key"]), int(own["end"][-1])
    parts = words.view(np.uint8).data, np.concatenate(entries).tobytes()
    edges = accumulate(map(len, parts), initial=end)
    footer = msgspec.msgpack.encode(
        Footer(layout, count, rows_a_block, *edges, *(xxh3_64_intdigest(own) for own in parts))
    )
    file.writelines([*parts, footer, _TRAILER.pack(len(footer), xxh3_64_intdigest(footer))])


def _in_whole_blocks(chunks: Iterable[Rows], rows_a_block: int) -> Iterator[Rows]:
    """But for the last."""
    rest: list[Rows] = []
    for chunk in chunks:
        rows = joined([*rest, chunk])
        if whole := len(rows["key"]) // rows_a_block * rows_a_block:
            yield select(rows, slice(whole))
        rest = [select(rows, slice(whole, None))]
    yield from (own for own in rest if len(own["key"]))


def _packed(rows: Rows, layout: Layout, rows_a_block: int) -> list[bytes]:
    count, width = len(rows["key"]), sum(own.width for own in layout.values())
    table = np.zeros((-(-count // rows_a_block) * rows_a_block, width), np.uint8)
    start, strings = 0, []
    for name, own in layout.items():
        values = column(rows, name, own.dtype)
        if values.dtype == object:
            strings.append(values.tolist())
            values = _lengths(values)
        values = np.ascontiguousarray(values) if own.is_raw else values.astype(np.int64) - own.lowest
        if own.width:
            low_bytes = np.ndarray(count, f"V{own.width}", values, 0, values.strides)
            np.ndarray(count, low_bytes.dtype, table, start, (width,))[:] = low_bytes
        start += own.width
    blocks: list[bytes] = table.reshape(-1).view(f"V{rows_a_block * width}").tolist()
    for texts in strings:
        starts = range(0, count, rows_a_block)
        blocks = [
            b"".join([block, *texts[at : at + rows_a_block]])
            for block, at in zip(blocks, starts, strict=True)
        ]
    return blocks


def _lengths(strings: Array) -> Array:
    return np.fromiter(map(len, strings), np.int64, len(strings))


def _positions(firsts: Array, ends: Array) -> Array:
    owners, steps = spread(np.maximum(ends - firsts, 0))
    positions: Array = firsts[owners] + steps
    return positions


def _checksums(blocks: Sequence[bytes | memoryview]) -> Array:
    return np.fromiter(map(xxh3_64_intdigest, blocks), np.uint64, len(blocks)).astype(np.uint32)


class RunReader:
    """Of a file or of bytes. Safe across threads. It raises StorageError when it reads what is damaged.

    A file with a name is open only while it is read, as there may be thousands.
    """

    def __init__(self, source: Path | IO[bytes] | bytes) -> None:
        self._source = source
        # Removes the file when this is let go.
        self.removal: weakref.finalize[Any, Any] | None = None

    @cached_property
    def size(self) -> int:
        try:
            return self._length()
        except StorageError:
            return 0

    def _length(self) -> int:
        with self._opened() as data:
            return len(data) if isinstance(data, bytes) else os.fstat(data.fileno()).st_size

    @cached_property
    def footer(self) -> Footer:
        if (end := self._length() - _TRAILER.size) < 0:
            raise self._damaged("it is missing or empty")
        length, checksum = _TRAILER.unpack(self._read(end, end + _TRAILER.size))
        footer = self._section(max(end - length, 0), end, checksum)
        return msgspec.msgpack.decode(footer, type=Footer)

    @property
    def memory_bytes(self) -> int:
        return sum(own.nbytes for own in self.__dict__.get("_directory", ()))

    def contents(self) -> bytes:
        return self._read(0, self._length())

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes] | bytes]:
        try:
            with (
                self._source.open("rb", 0)
                if isinstance(self._source, Path)
                else nullcontext(self._source) as own
            ):
                yield own
        except FileNotFoundError:
            raise self._damaged("it is missing or empty") from None
        except OSError as error:
            raise StorageError(f"cannot read {self._name} ({error.strerror}): try again") from None

    def _read(self, starts: Array | int, ends: Array | int) -> bytes:
        with self._opened() as data:
            return read_spans(data, np.atleast_1d(starts), np.atleast_1d(ends))

    @property
    def _name(self) -> str:
        return str(self._source) if isinstance(self._source, Path) else "a run of old predictions"

    def _damaged(self, why: str) -> StorageError:
        return StorageError(f"{self._name} is damaged ({why}). Restore a backup, or delete this model.")

    def _section(self, start: int, end: int, checksum: int) -> bytes:
        if xxh3_64_intdigest(data := self._read(start, end)) != checksum:
            raise self._damaged("a checksum is wrong")
        return data

    def read_filter(self) -> Array:
        own = self.footer
        return np.frombuffer(
            self._section(own.filter_start, own.directory_start, own.filter_checksum), np.uint64
        )

    @cached_property
    def _directory(self) -> tuple[Array, Array, Array]:
        own = self.footer
        data = self._section(own.directory_start, own.directory_end, own.directory_checksum)
        entries = np.frombuffer(data, _DIRECTORY)
        edges = np.append(0, entries["end"]).astype(np.min_scalar_type(own.filter_start))
        return entries["key"].copy(), edges, entries["checksum"].copy()

    @property
    def first_keys(self) -> Array:
        """Of the blocks."""
        return self._directory[0]

    def between(self, lowest: Array, highest: Array) -> Rows:
        """The rows with keys in some ranges, which are in order, do not overlap, and include their ends."""
        firsts = np.maximum(self.first_keys.searchsorted(lowest) - 1, 0)
        numbers = np.sort(_positions(firsts, self.first_keys.searchsorted(highest, "right")))
        numbers = numbers[run_starts(numbers)]
        pieces = (numbers[at : at + _BLOCKS_AT_ONCE] for at in range(0, len(numbers), _BLOCKS_AT_ONCE))
        with self._opened() as source:
            return joined([self._rows_of(source, own, lowest, highest) for own in pieces])

    def _rows_of(self, source: IO[bytes] | bytes, numbers: Array, lowest: Array, highest: Array) -> Rows:
        (_, edges, checksums), footer = self._directory, self.footer
        lows, highs = (edges[own].astype(np.int64) for own in (numbers, numbers + 1))
        view = memoryview(data := read_spans(source, lows, highs))
        firsts_in_data = np.append(0, np.cumsum(highs - lows))
        blocks = [view[start:end] for start, end in pairwise(firsts_in_data.tolist())]
        if (_checksums(blocks) != checksums[numbers]).any():
            raise self._damaged("a checksum is wrong")
        *starts, width = accumulate((own.width for own in footer.layout.values()), initial=0)
        fixed = footer.rows_a_block * width
        # Every column is read 8 bytes at a time, so the last row needs some after it.
        tables = [view] if len(view) == fixed * len(blocks) else [block[:fixed] for block in blocks]
        table = b"".join([*tables, bytes(8)])
        count = len(blocks) * footer.rows_a_block - max(
            (int(numbers[-1]) + 1) * footer.rows_a_block - footer.count, 0
        )
        start_of = dict(zip(footer.layout, starts, strict=True))

        def read(name: str, chosen: Array | slice) -> Array:
            own = footer.layout[name]
            values: Array = np.ndarray(
                count, own.dtype if own.is_raw else "<i8", table, start_of[name], (width,)
            )[chosen]
            return (
                values.copy()
                if own.is_raw
                else (values & (256**own.width - 1 if own.width < 8 else -1)) + own.lowest
            )

        keys = read("key", slice(None))
        near = slice(highest.searchsorted(keys[0]), lowest.searchsorted(keys[-1], "right"))
        firsts = keys.searchsorted(lowest[near])
        lasts, rows, used = keys.searchsorted(highest[near], "right"), {}, firsts_in_data[:-1] + fixed
        chosen = slice(firsts[0], lasts[0]) if len(firsts) == 1 else _positions(firsts, lasts)
        for name, own in footer.layout.items():
            if own.dtype != "|O":
                rows[name] = read(name, chosen).astype(own.dtype, copy=False)
                continue
            lengths = np.zeros((len(blocks), footer.rows_a_block), np.int64)
            lengths.ravel()[:count] = read(name, slice(None))
            ends = lengths.cumsum(axis=1) + used[:, None]
            used = ends[:, -1]
            spans = (ends - lengths).ravel()[chosen].tolist(), ends.ravel()[chosen].tolist()
            rows[name] = object_array([data[start:end] for start, end in zip(*spans, strict=True)])
        return rows
