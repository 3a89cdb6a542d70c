"""The Parquet files of kept rows, on disk.

A file never changes. The index is replaced in one step, so a kill leaves the old set of files or the new
one. A file that is neither listed nor in use is deleted.
"""

import os
import secrets
import shutil
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np
import xxhash
from msgspec.structs import replace

from scorewatch.errors import StorageError
from scorewatch.events import iso, shown
from scorewatch.rows.columns import FILE_CELLS, FIXED_TYPES, Columns, type_of
from scorewatch.rows.database import SCRATCH_PREFIX, Job, arrays, literal, parquet
from scorewatch.rows.index import INDEX_FILE, RowFile, RowIndex, RowKind
from scorewatch.stats.arrays import Array
from scorewatch.storage.format import sync_folder

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# No dictionary for a column with many values, as trying one costs more than writing the column.
_PARQUET = "FORMAT parquet, COMPRESSION snappy, DICTIONARY_SIZE_LIMIT 1024, WRITE_BLOOM_FILTER false"
_INDEX_DRAFT = f"{INDEX_FILE}.new"
# An empty file with this after a damaged file's name says to go on without it.
_LOST = ".lost"
_COLUMNS_A_READ = 1_000


class Damaged(StorageError):
    """One file is missing, or is not as it was written."""


class Layout(NamedTuple):
    """What is known of a file that has been found sound."""

    columns: tuple[str, ...]
    checksum: int
    text_bytes: int

    def cells(self, rows: int) -> int:
        """The memory that all its rows take, in numbers of 8 bytes."""
        return rows * len(self.columns) + self.text_bytes // 8


class RowFolder:
    """Hold `changing` to change the index. The files can be read and written from any thread."""

    def __init__(self, path: Path, changing: "threading.RLock") -> None:
        self.path, self.changing = path, changing
        try:
            self.index = msgspec.json.decode((path / INDEX_FILE).read_bytes(), type=RowIndex)
        except FileNotFoundError:
            if any(path.glob("*.parquet")):
                raise StorageError(
                    f"{path / INDEX_FILE} is missing, so the kept rows beside it cannot be read: "
                    "restore a backup, or move that folder aside to go on without them"
                ) from None
            self.index = RowIndex()
        except (OSError, msgspec.DecodeError) as error:
            raise StorageError(
                f"cannot read {path / INDEX_FILE} ({error}): restore a backup, or move that folder aside to "
                "go on without the kept rows"
            ) from None
        self._saved = self.index
        # By name, the size and time at which a file was checked, and its layout or its fault.
        self._checked: dict[str, tuple[tuple[int, int], Layout | str]] = {}
        # Files that have left the index, or never got into it.
        self.unlisted: set[str] = set()

    def source(self, files: Sequence[RowFile], *options: str) -> str:
        return parquet((self.path / file.name for file in files), *options)

    def layout(self, connection: "DuckDBPyConnection", file: RowFile) -> Layout:
        """Raises Damaged. DuckDB alone would read a changed number without complaint."""
        try:
            stamp = _stamp(self.path / file.name)
            if (known := self._checked.get(file.name)) is None or known[0] != stamp:
                known = self._checked[file.name] = stamp, self._examined(connection, file)
            found = known[1]
        except OSError as error:
            found = (
                "is missing" if isinstance(error, FileNotFoundError) else f"is unreadable ({error.strerror})"
            )
        if isinstance(found, Layout):
            return found
        span = f" from {iso(file.first // 1000)} to {iso(file.last // 1000)}" * (file.kind == "predictions")
        raise Damaged(
            f"{self.path / file.name} {found}. It has {file.rows:,} of the kept {file.kind} of model "
            f"{shown(file.model)}{span}: put it back from a backup or, to go on without them, make an empty "
            f"file {file.name}{_LOST} beside it"
        )

    def _examined(self, connection: "DuckDBPyConnection", file: RowFile) -> Layout | str:
        import duckdb

        path = self.path / file.name
        if path.stat().st_size != file.size or file.checksum not in (None, checksum := _checksum(path)):
            return "is damaged"
        try:
            columns = _shared(tuple(connection.sql(f"FROM {self.source([file])}").columns))
            if file.checksum is not None:
                return Layout(columns, checksum, file.text_bytes)
            for group in _groups(columns, file.rows * len(columns)):
                read = ", ".join(f'max(hash("{name}"))' for name in group)
                connection.execute(f"SELECT {read} FROM {self.source([file])}").fetchall()
            return Layout(columns, checksum, self._text_bytes(connection, file, columns))
        except (duckdb.InterruptException, duckdb.OutOfMemoryException):
            raise
        except duckdb.Error:
            return "is damaged"

    def _text_bytes(self, connection: "DuckDBPyConnection", file: RowFile, columns: Sequence[str]) -> int:
        texts, total = [name for name in columns if type_of(name, file.kind) == "VARCHAR"], 0
        for group in _groups(texts, max(file.rows * len(texts), file.size)):
            sums = ", ".join(f'coalesce(sum(strlen("{name}")), 0)' for name in group)
            total += sum(connection.execute(f"SELECT {sums} FROM {self.source([file])}").fetchall()[0])
        return total

    def is_given_up(self, file: RowFile) -> bool:
        return (self.path / f"{file.name}{_LOST}").exists()

    def read(
        self, connection: "DuckDBPyConnection", file: RowFile, rows: Array, wanted: Collection[str]
    ) -> Iterator[Columns]:
        """The rows at these positions, in that order, with a few of the wanted columns at a time."""
        layout = self.layout(connection, file)
        columns = [name for name in layout.columns if name in wanted]
        connection.register("positions", {"position": np.ascontiguousarray(rows)})
        for group in _groups(columns, layout.cells(file.rows) * len(columns) // len(layout.columns)):
            found = arrays(
                connection,
                f"""SELECT file_row_number, {quoted(group)} FROM {self.source([file], "file_row_number")}
                WHERE file_row_number BETWEEN {rows.min()} AND {rows.max()}
                    AND file_row_number IN (FROM positions)""",
            )
            order = (places := found.pop("file_row_number")).argsort()
            order = order[places[order].searchsorted(rows)]
            yield {name: values[order] for name, values in found.items()}

    def add(self, connection: "DuckDBPyConnection", job: Job, kind: RowKind, table: Columns) -> RowFile:
        chosen = [
            f"""{f'"{name}"' if name in table else "NULL"}::{type_of(name, kind)} AS "{name}" """
            for name in {**FIXED_TYPES[kind], **table}
        ]
        connection.register("fresh", table)
        try:
            return self.write(connection, job, kind, f"SELECT {', '.join(chosen)} FROM fresh")
        finally:
            connection.unregister("fresh")

    def write(self, connection: "DuckDBPyConnection", job: Job, kind: RowKind, select: str) -> RowFile:
        """A new file, from at least one row. It goes when the job ends, unless it has been listed by then."""
        path = self.path / f"{kind}-{secrets.token_hex(8)}.parquet"
        job.files.add(path.name)
        self.unlisted.add(path.name)
        connection.execute(f"COPY ({select}) TO {literal(path)[1:-1]} ({_PARQUET})")
        with path.open("rb+") as written:
            os.fsync(written.fileno())
        [(rows, first, last)] = connection.execute(
            f"SELECT count(*), min(time), max(time) FROM {parquet([path])}"
        ).fetchall()
        file = RowFile(path.name, job.model, kind, rows, first, last, path.stat().st_size)
        columns = _shared(tuple(connection.sql(f"FROM {parquet([path])}").columns))
        layout = Layout(columns, _checksum(path), self._text_bytes(connection, file, columns))
        self._checked[file.name] = _stamp(path), layout
        return replace(file, checksum=layout.checksum, text_bytes=layout.text_bytes)

    def change(self, index: RowIndex) -> None:
        """In memory only, which needs no room on the disk. It is for what a restart would do again."""
        before, self.index = self.index, index
        self.unlisted |= {file.name for file in before.files}
        self.unlisted -= {file.name for file in index.files}

    def prepare(self) -> None:
        """Before a file is written, so that files with no index can only mean that it was lost."""
        self.path.mkdir(exist_ok=True)
        with self.changing:
            if not (self.path / INDEX_FILE).exists():
                self.save(self.index, even_if_saved=True)

    def save(self, index: RowIndex, *, even_if_saved: bool = False) -> None:
        """If the index cannot be written, nothing changes."""
        if index == self._saved and not even_if_saved:
            return
        draft = self.path / _INDEX_DRAFT
        try:
            with draft.open("wb") as file:
                file.write(msgspec.json.encode(index))
                file.flush()
                os.fsync(file.fileno())
            sync_folder(self.path)
            draft.replace(self.path / INDEX_FILE)
            self._saved = index
            self.change(index)
            sync_folder(self.path)
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            raise StorageError(
                f"cannot change the kept rows in {self.path} ({error.strerror}): free some disk space, or "
                "check the folder's permissions"
            ) from None

    def sweep(self, names: Collection[str]) -> None:
        """Delete these unlisted files. One that will not go is tried again the next time."""
        for name in names:
            with suppress(OSError):
                (self.path / name).unlink(missing_ok=True)
                self._checked.pop(name, None)
                self.unlisted.discard(name)
                # The mark must outlast the entry, or a restart would find the file missing again.
                if self.index == self._saved:
                    (self.path / f"{name}{_LOST}").unlink(missing_ok=True)

    def clear_leftovers(self) -> None:
        """Delete what a kill has left behind. No work may be under way."""
        self.sweep(
            {path.name for path in self.path.glob("*.parquet")} - {own.name for own in self.index.files}
        )
        self.sweep([_INDEX_DRAFT])
        for path in self.path.glob(f"{SCRATCH_PREFIX}*"):
            shutil.rmtree(path, ignore_errors=True)


def quoted(columns: Collection[str]) -> str:
    return ", ".join(f'"{name}"' for name in columns)


def _groups(columns: Sequence[str], cells: int) -> Iterator[Sequence[str]]:
    """So many at a time as fit in memory, given the cells of them all."""
    step = min(max(len(columns) * FILE_CELLS // max(cells, 1), 1), _COLUMNS_A_READ)
    return (columns[start : start + step] for start in range(0, len(columns), step))


@lru_cache(maxsize=256)
def _shared(columns: tuple[str, ...]) -> tuple[str, ...]:
    """Most of a model's files have the same columns, and need only one copy of their names."""
    return columns


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_ctime_ns


def _checksum(path: Path) -> int:
    digest = xxhash.xxh3_64()
    with path.open("rb") as file:
        while piece := file.read(2**20):
            digest.update(piece)
    return digest.intdigest()
