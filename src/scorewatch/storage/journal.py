"""The engine's journal on SQLite. It only reads until the first write, so a refused store stays untouched."""

import sqlite3
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, cast

import msgspec
from filelock import FileLock, Timeout

from scorewatch.engine.durable import Checkpoint
from scorewatch.errors import StorageError
from scorewatch.storage.attachments import attach, has_attachments, unpack
from scorewatch.storage.format import (
    FORMAT_VERSION,
    STORE_FILE,
    check,
    checksum,
    create,
    damaged,
    open_read_only,
    write_manifest,
)

# A checkpoint goes in transactions of about this size, between which batches are stored.
_TRANSACTION_BYTES = 2 * 2**20
_ROWS_A_DELETE = 32
_BACKUP_PREFIX = "backup-"


# SQLite reports a lack of room as one of these, by the file and the call that met it.
_NO_ROOM = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE", "SQLITE_IOERR_SHMOPEN")


class DiskFull(StorageError):
    """A write failed for lack of room."""


class SqliteJournal:
    def __init__(self, folder: Path) -> None:
        self.path = folder / STORE_FILE
        self._lock = threading.Lock()
        # Once this is set, what is deleted is overwritten, so that `scrub` can leave no trace of a record.
        self.holds_ids = False
        self._is_writing = self._zeroes_deleted = False
        self._folder_lock = FileLock(folder / "lock", thread_local=False, blocking=False)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._folder_lock.acquire()
        except Timeout:
            raise StorageError(
                f"the data folder {folder} is in use by another scorewatch: stop it, or use another folder"
            ) from None
        except OSError as error:
            raise StorageError(f"cannot use {folder} as a data folder: {error.strerror}") from None
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def _open(self) -> None:
        try:
            if not self.path.exists():
                create(self.path)
            self._connection = open_read_only(self.path)
        except (OSError, sqlite3.Error) as error:
            raise self._unwritable(error) from None
        check(self._connection, self.path)
        checkpoints = self._query("SELECT position, checksum, manifest FROM checkpoint")
        if len(checkpoints) != 1:
            raise damaged(self.path, "its checkpoint is missing")
        self._manifest: dict[str, int] = msgspec.msgpack.decode(self._verified(*checkpoints[0]))
        self._saved_position: int = checkpoints[0][0]
        [(last_record,)] = self._query("SELECT max(position) FROM journal")
        self.position: int = max(self._saved_position, last_record or 0)

    def _query(self, statement: str, *parameters: object) -> list[Any]:
        try:
            with self._lock:
                return self._connection.execute(statement, parameters).fetchall()
        except sqlite3.Error as error:
            raise damaged(self.path, error) from None

    def _verified(self, row: object, expected: object, data: object) -> bytes:
        if not (isinstance(row, int) and isinstance(data, bytes) and checksum(data, row) == expected):
            raise damaged(self.path, "a checksum is wrong")
        return data

    def _blob(self, statement: str, row: int) -> bytes:
        found = self._query(statement, row)
        if not found:
            raise damaged(self.path, "a row is missing")
        return self._verified(row, *found[0])

    def read_part(self, name: str) -> bytes | None:
        row = self._manifest.get(name)
        return None if row is None else self._blob("SELECT checksum, data FROM parts WHERE id = ?", row)

    def records(self) -> Iterator[bytes]:
        for position in range(self._saved_position + 1, self.position + 1):
            yield self._blob("SELECT checksum, record FROM journal WHERE position = ?", position)

    def _unwritable(self, error: Exception) -> StorageError:
        is_full = getattr(error, "sqlite_errorname", None) in _NO_ROOM
        return (DiskFull if is_full else StorageError)(
            f"cannot write to {self.path} ({error}): free some disk space, or check the folder's permissions"
        )

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                if not self._is_writing:
                    self._start_writing()
                if self.holds_ids and not self._zeroes_deleted:
                    self._connection.execute("PRAGMA secure_delete = ON")
                    self._zeroes_deleted = True
                with self._connection:
                    yield self._connection
            except (OSError, sqlite3.Error) as error:
                raise self._unwritable(error) from None

    def _start_writing(self) -> None:
        self._connection.close()
        self._connection = sqlite3.connect(self.path, check_same_thread=False)
        # Some builds zero what is deleted, which would double the writes. Only macOS needs fullfsync.
        self._connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "PRAGMA secure_delete = OFF; PRAGMA wal_autocheckpoint = 512;"
            "PRAGMA journal_size_limit = 33554432;"
        )
        # An older store needs no rewriting. But from the first write on, an older release must not open it.
        if self._connection.execute("PRAGMA user_version").fetchone() != (FORMAT_VERSION,):
            self._connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        for leftover in self.path.parent.glob(f"{_BACKUP_PREFIX}*.tmp*"):
            leftover.unlink()
        self._is_writing = True

    def append(self, records: Sequence[bytes]) -> None:
        rows = [(row, checksum(data, row), data) for row, data in enumerate(records, self.position + 1)]
        with self._transaction() as connection:
            connection.executemany("INSERT OR REPLACE INTO journal VALUES (?, ?, ?)", rows)
        self.position += len(rows)

    def empty_log(self) -> None:
        """Move the write-ahead log into the store if there is room, so that its space can be used again."""
        with suppress(StorageError), self._transaction() as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def retract(self, count: int) -> None:
        with self._transaction() as connection:
            connection.execute("DELETE FROM journal WHERE position > ?", (self.position - count,))
        self.position -= count

    def save(self, checkpoint: Checkpoint) -> None:
        """New parts go beside the old ones, which stay valid until the manifest is replaced."""
        names = checkpoint.names
        manifest = {name: row for name, row in self._manifest.items() if name in names}
        [(last_row,)] = self._query("SELECT coalesce(max(id), 0) FROM parts")
        try:
            for group in _in_transactions(checkpoint.changed()):
                numbered = list(enumerate(group, last_row + 1))
                rows = [(row, checksum(data, row), data) for row, (_, data) in numbered]
                with self._transaction() as connection:
                    connection.executemany("INSERT INTO parts VALUES (?, ?, ?)", rows)
                manifest |= {name: row for row, (name, _) in numbered}
                last_row += len(group)
            with self._transaction() as connection:
                write_manifest(connection, checkpoint.position, manifest)
            self._manifest, self._saved_position = manifest, checkpoint.position
        finally:
            # What cannot be deleted now is found again by the next checkpoint.
            with suppress(StorageError):
                self._delete_unused()

    def _delete_unused(self) -> None:
        in_use = set(self._manifest.values())
        parts = [row for row in self._query("SELECT id FROM parts") if row[0] not in in_use]
        records = self._query("SELECT position FROM journal WHERE position <= ?", self._saved_position)
        for statement, rows in (
            ("DELETE FROM parts WHERE id = ?", parts),
            ("DELETE FROM journal WHERE position = ?", records),
        ):
            for start in range(0, len(rows), _ROWS_A_DELETE):
                with self._transaction() as connection:
                    connection.executemany(statement, rows[start : start + _ROWS_A_DELETE])

    @property
    def saved_position(self) -> int:
        return self._saved_position

    def scrub(self) -> None:
        """Leave no trace of any record in the files. The last checkpoint must cover them all."""
        if self._saved_position != self.position:
            raise StorageError(
                f"a checkpoint of {self.path} failed, so its journal may still have the ids: erase them again"
            )
        with self._transaction() as connection:
            connection.execute("DELETE FROM journal")
        if self._query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            raise StorageError(f"another program is reading {self.path}: stop it, and erase the ids again")

    def unpack_attachments(self) -> None:
        """Put back the files that a backup carries."""
        if has_attachments(self._connection):
            self.holds_ids = True
            with self._transaction() as connection:
                unpack(connection, self.path)

    @property
    def disk_bytes(self) -> int:
        return sum(path.stat().st_size for path in (self.path, Path(f"{self.path}-wal")) if path.exists())

    @contextmanager
    def backup(self, attachments: AbstractContextManager[list[Path]]) -> Iterator[BinaryIO]:
        """A consistent copy of the store, as a file that goes afterwards. Writing goes on meanwhile."""
        with ExitStack() as stack:
            try:
                copy = stack.enter_context(
                    tempfile.NamedTemporaryFile(prefix=_BACKUP_PREFIX, suffix=".tmp", dir=self.path.parent)
                )
                with (
                    attachments as files,
                    closing(open_read_only(self.path, is_live=True)) as source,
                    closing(sqlite3.connect(copy.name)) as target,
                ):
                    target.execute("PRAGMA journal_mode = OFF")
                    source.backup(target)
                    attach(target, self.path.parent, files)
            except (OSError, sqlite3.Error) as error:
                raise self._unwritable(error) from None
            yield cast(BinaryIO, copy.file)

    def close(self) -> None:
        with self._lock:
            if hasattr(self, "_connection"):
                self._connection.close()
        self._folder_lock.release()


def _in_transactions(parts: Iterable[tuple[str, bytes]]) -> Iterator[list[tuple[str, bytes]]]:
    group, size = [], 0
    for name, data in parts:
        group.append((name, data))
        size += len(data)
        if size >= _TRANSACTION_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group
