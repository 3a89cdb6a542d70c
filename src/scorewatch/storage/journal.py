"""The engine's journal and checkpoints in a data folder, and the erasing of what was deleted from them.

SQLite leaves copies of deleted rows in free pages, in its log, and even with `secure_delete` in the gaps of
pages that are still in use. So a scrub drops each table that had such rows, and then gives up the free pages.
"""

import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec
from filelock import FileLock, Timeout

from scorewatch.engine.checkpoint import RUNS
from scorewatch.engine.durable import Checkpoint
from scorewatch.errors import StorageError
from scorewatch.runs.space import SUFFIX
from scorewatch.storage.attachments import unpack
from scorewatch.storage.backup import copy_of, remove_leftovers
from scorewatch.storage.database import Database, DiskFull, unwritable
from scorewatch.storage.format import (
    SHARED_PARTS,
    STORE_FILE,
    damaged,
    insert_parts,
    insert_records,
    renew_journal,
    sync_folder,
    table_of,
    write_manifest,
)

# A checkpoint goes in transactions of about this size, between which batches are stored.
_TRANSACTION_BYTES = 2 * 2**20
_ROWS_A_CHANGE = 32
_Row = TypeVar("_Row")


class SqliteJournal:
    def __init__(self, folder: Path) -> None:
        self.path, self.run_folder = folder / STORE_FILE, folder / "join"
        self._folder_lock = FileLock(folder / "lock", thread_local=False, blocking=False)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._folder_lock.acquire()
            remove_leftovers(folder)
        except Timeout:
            raise StorageError(
                f"the data folder {folder} is in use by another scorewatch: stop it, or use another folder"
            ) from None
        except OSError as error:
            raise StorageError(f"cannot use {folder} as a data folder: {error.strerror}") from None
        # Held while a backup reads the store, as it needs the log and the checkpoint's files to stay.
        self._copying = threading.Lock()
        try:
            self._database = Database(self.path)
            self._open()
        except BaseException:
            self.close()
            raise

    def _open(self) -> None:
        database = self._database
        checkpoints = database.query("SELECT position, checksum, manifest FROM checkpoint")
        if len(checkpoints) != 1:
            raise damaged(self.path, "its checkpoint is missing")
        self._manifest: dict[str, int] = msgspec.msgpack.decode(database.verified(*checkpoints[0]))
        self.saved_position: int = checkpoints[0][0]
        [(last_record,)] = database.query("SELECT max(position) FROM journal")
        self.position: int = max(self.saved_position, last_record or 0)
        # Positions: of the last record whose traces must go, and of the last whose traces have.
        self._to_scrub = self._scrubbed = -1
        if database.has_old_layout or database.query("SELECT * FROM scrub"):
            self._to_scrub = self.position

    def _table(self, part: str) -> str:
        return SHARED_PARTS if self._database.has_old_layout else table_of(part)

    def read_part(self, name: str) -> bytes | None:
        if (row := self._manifest.get(name)) is None:
            return None
        return self._database.blob(f"SELECT checksum, data FROM {self._table(name)} WHERE id = ?", row)

    def records(self) -> Iterator[bytes]:
        for position in range(self.saved_position + 1, self.position + 1):
            yield self._database.blob("SELECT checksum, record FROM journal WHERE position = ?", position)

    def append(self, records: Sequence[bytes]) -> None:
        rows = list(enumerate(records, self.position + 1))
        self._database.write(partial(insert_records, rows=rows), sum(map(len, records)))
        self.position += len(records)

    def retract(self, count: int) -> None:
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM journal WHERE position > ?", (self.position - count,))
        self.position -= count

    def save(self, checkpoint: Checkpoint) -> None:
        """New parts go beside the old ones, which stay valid until the manifest is replaced."""
        names = checkpoint.names
        manifest = {name: row for name, row in self._manifest.items() if name in names}
        last_row = max(self._manifest.values(), default=0)
        try:
            for group in _in_transactions(checkpoint.changed(with_files=False)):
                rows = [
                    (self._table(name), row, data) for row, (name, data) in enumerate(group, last_row + 1)
                ]
                self._database.write(partial(insert_parts, rows=rows), sum(len(data) for _, data in group))
                manifest |= {name: row for row, (name, _) in enumerate(group, last_row + 1)}
                last_row += len(group)
            self._sync_runs()
            self._switch(checkpoint.position, manifest)
        finally:
            # What cannot be deleted now is found again by the next checkpoint.
            with suppress(StorageError):
                self._delete_unused()

    def _sync_runs(self) -> None:
        try:
            for folder in (self.run_folder, self.path.parent) if self.run_folder.exists() else ():
                sync_folder(folder)
        except OSError as error:
            raise unwritable(self.run_folder, error) from None

    @property
    def runs(self) -> dict[str, str]:
        """The join's runs that the last checkpoint has, from each one's name to its part's."""
        return {part.rpartition("/")[2]: part for part in self._manifest if part.split("/")[1:2] == [RUNS]}

    def _switch(self, position: int, manifest: dict[str, int]) -> None:
        def switch(connection: sqlite3.Connection) -> None:
            write_manifest(connection, position, manifest)
            # Until now, the record of the deletion would have told a restart to scrub.
            if self.needs_scrub:
                connection.execute("INSERT OR REPLACE INTO scrub VALUES (1)")

        with self._copying:
            self._database.write(switch)
            self._manifest, self.saved_position = manifest, position

    def _delete_unused(self) -> None:
        database, in_use = self._database, set(self._manifest.values())
        needed = {SHARED_PARTS, *map(self._table, self._manifest)}
        for table in database.tables(f"{SHARED_PARTS}*"):
            if table in needed:
                rows = [row for row in database.query(f"SELECT id FROM {table}") if row[0] not in in_use]
                self._change_rows(f"DELETE FROM {table} WHERE id = ?", rows)
            else:
                database.run(f"DROP TABLE {table}")
        covered = database.query("SELECT position FROM journal WHERE position <= ?", self.saved_position)
        self._change_rows("DELETE FROM journal WHERE position = ?", covered)

    def _change_rows(self, statement: str, rows: Sequence[tuple[int]]) -> None:
        self._in_steps(lambda connection, few: connection.executemany(statement, few), rows)

    def _in_steps(
        self, change: Callable[[sqlite3.Connection, Sequence[_Row]], object], rows: Sequence[_Row]
    ) -> None:
        """A few rows at a time, so that it holds up no batch. On a full disk, one at a time."""
        step = _ROWS_A_CHANGE
        while rows:
            try:
                self._database.write(lambda connection, few=rows[:step]: change(connection, few))  # type: ignore[misc]
                rows = rows[step:]
            except DiskFull:
                if step == 1:
                    raise
                step = 1

    def purge(self, records: Mapping[int, bytes], prefix: str | None) -> None:
        """Replace records, in the given order, and then drop the parts under a prefix. It needs no room.

        No checkpoint may be under way.
        """
        self._in_steps(insert_records, list(records.items()))
        if prefix is not None:
            kept = {name: row for name, row in self._manifest.items() if not name.startswith(prefix)}
            self._switch(self.saved_position, kept)
            self._delete_unused()

    def scrub_through(self, position: int) -> None:
        """Ask that no trace be left of what was deleted up to this record, nor of the records themselves."""
        self._to_scrub = max(self._to_scrub, position)

    @property
    def needs_scrub(self) -> bool:
        return self._to_scrub > self._scrubbed

    def scrub(self) -> None:
        """Do what `scrub_through` asked, as far as the last checkpoint allows. None may be under way."""
        database, covered = self._database, self.saved_position
        with self._copying:
            self._delete_unused()
            if database.has_old_layout:
                database.upgrade_layout(self._manifest, covered)
            elif covered >= self._to_scrub:
                database.write(renew_journal)
            database.shrink()
            if not database.empty_log():
                raise StorageError(f"another program is reading {self.path}: stop it")
            if covered >= self._to_scrub:
                database.run("DELETE FROM scrub")
                self._scrubbed = covered

    def unpack_attachments(self) -> None:
        """Put back the files that a backup carries."""
        if self._database.tables("files"):
            with self._database.transaction() as connection:
                unpack(connection, self.path)

    @property
    def disk_bytes(self) -> int:
        return self._database.disk_bytes

    def wait_for_backup(self) -> None:
        with self._copying:
            pass

    def backup(self, attachments: AbstractContextManager[list[Path]]) -> AbstractContextManager[BinaryIO]:
        @contextmanager
        def unchanging() -> Iterator[list[Path]]:
            with attachments as files, self._copying:
                # The store itself has the small runs.
                large = (name for name, part in self.runs.items() if not self.read_part(part))
                yield [*files, *(self.run_folder / f"{name}{SUFFIX}" for name in large)]

        return copy_of(self.path, unchanging())

    def close(self) -> None:
        if hasattr(self, "_database"):
            self._database.close()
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
