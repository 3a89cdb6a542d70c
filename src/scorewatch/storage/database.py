"""The one connection to a store. It only reads until the first write, so a refused store stays untouched."""

import shutil
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scorewatch.errors import StorageError
from scorewatch.storage import format
from scorewatch.storage.format import PAGE_BYTES, checksum, damaged, open_read_only
from scorewatch.storage.reserve import reserve_bytes

# SQLite reports a lack of room as one of these, by the file and the call that met it.
_NO_ROOM = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE", "SQLITE_IOERR_SHMOPEN")
_MOST_PAGES_A_STEP = 256
# For the pages that any transaction changes beside its data.
_SPARE_BYTES = 8 * PAGE_BYTES


class DiskFull(StorageError):
    """A write failed for lack of room."""


def unwritable(path: Path, error: Exception | str) -> StorageError:
    is_full = getattr(error, "sqlite_errorname", None) in _NO_ROOM
    return (DiskFull if is_full else StorageError)(
        f"cannot write to {path} ({error}): free some disk space, or check the folder's permissions"
    )


class Database:
    """Safe across threads. Failures raise StorageError."""

    def __init__(self, path: Path) -> None:
        self.path, self._log = path, Path(f"{path}-wal")
        self._lock = threading.RLock()
        self._is_writing = False
        try:
            if not path.exists():
                format.create(path)
            self._connection = open_read_only(path)
        except (OSError, sqlite3.Error) as error:
            raise unwritable(path, error) from None
        try:
            format.check(self._connection, path)
            self.has_old_layout = format.has_old_layout(self._connection)
        except BaseException:
            self.close()
            raise

    def query(self, statement: str, *parameters: object) -> list[Any]:
        try:
            with self._lock:
                return self._connection.execute(statement, parameters).fetchall()
        except sqlite3.Error as error:
            raise damaged(self.path, error) from None

    def tables(self, pattern: str) -> list[str]:
        found = self.query("SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB ?", pattern)
        return [name for (name,) in found]

    def verified(self, row: object, expected: object, data: object) -> bytes:
        if not (isinstance(row, int) and isinstance(data, bytes) and checksum(data, row) == expected):
            raise damaged(self.path, "a checksum is wrong")
        return data

    def blob(self, statement: str, row: int) -> bytes:
        """The statement selects a row's checksum and its data."""
        if not (found := self.query(statement, row)):
            raise damaged(self.path, "a row is missing")
        return self.verified(row, *found[0])

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                if not self._is_writing:
                    self._connection.close()
                    self._connection = sqlite3.connect(self.path, check_same_thread=False)
                    format.prepare_to_write(self._connection, reserve_bytes(self.path.parent) // 2)
                    self._is_writing = True
                yield self._connection
            except (OSError, sqlite3.Error) as error:
                raise unwritable(self.path, error) from None

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._writing() as connection, connection:
            connection.execute("BEGIN")
            yield connection

    def write(self, change: Callable[[sqlite3.Connection], object], size: int = 0) -> None:
        """One transaction, which adds `size` bytes.

        They go to the log first, and from there into the store. A log that had no room to move could never be
        emptied, not even to delete something, so the room for both is made sure of beforehand.
        """
        with self._writing():
            if self._free_bytes() < 2 * size + self._log_bytes() + _SPARE_BYTES:
                self.empty_log()
                if size and self._free_bytes() < 2 * size + _SPARE_BYTES:
                    raise DiskFull(f"cannot write to {self.path}, as its disk is full: free some disk space")
            with self.transaction() as connection:
                change(connection)

    def run(self, statement: str) -> None:
        self.write(lambda connection: connection.execute(statement))

    def _free_bytes(self) -> int:
        return shutil.disk_usage(self.path.parent).free

    def _log_bytes(self) -> int:
        return self._log.stat().st_size if self._log.exists() else 0

    def empty_log(self) -> bool:
        """Move the write-ahead log into the store, and cut it to nothing. False if a reader is in the way."""
        with self._writing() as connection:
            return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]

    def shrink(self) -> None:
        """Give the free pages, with whatever they held, back to the disk. Others may write meanwhile."""
        while not self.has_old_layout and self.query("PRAGMA freelist_count") != [(0,)]:
            with self._writing() as connection:
                # A page that moves is first written to the log.
                pages = min(max(self._free_bytes() // PAGE_BYTES // 4, 1), _MOST_PAGES_A_STEP)
                connection.executescript(f"PRAGMA incremental_vacuum({pages})")
                if pages < _MOST_PAGES_A_STEP:
                    self.empty_log()

    def upgrade_layout(self, parts: dict[str, int], position: int) -> None:
        """Replace a store of the old layout by a copy of these parts and the records after a position."""
        with self._writing() as connection:
            [(used,)] = connection.execute(
                "SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count"
            )
            if self._free_bytes() < (needed := used * PAGE_BYTES):
                raise DiskFull(f"{self.path} must be copied once: free {needed / 1e6:,.0f} MB of disk space")
            if not self.empty_log():
                raise StorageError(f"another program is reading {self.path}: stop it")
            with format.draft_of(self.path) as draft:
                format.copy_rows(connection, draft, parts, position)
                connection.close()
                self._is_writing = False
            self.has_old_layout = False
        with self._writing():
            pass

    @property
    def disk_bytes(self) -> int:
        return self.path.stat().st_size + self._log_bytes()

    def close(self) -> None:
        with self._lock:
            self._connection.close()
