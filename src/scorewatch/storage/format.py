"""The layout of the store, its version, and the checks made before anything is written to it."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
from xxhash import xxh3_64_intdigest

from scorewatch.errors import StorageError

# Raise it with any change to the tables, the records or the checkpoint parts that an older release could
# not read, and keep reading every older version.
FORMAT_VERSION = 3
STORE_FILE = "scorewatch.db"
_APPLICATION_ID = int.from_bytes(b"scwa")

PAGE_BYTES = 16384
# Has the parts that belong to no model. In the old layout, that of formats 1 and 2, it has them all.
SHARED_PARTS = "parts"

_JOURNAL = "(position INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, record BLOB NOT NULL, padding BLOB)"
_PARTS = "(id INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, data BLOB NOT NULL, padding BLOB)"
# It has a row while the store may hold traces of something deleted.
_SCRUB = "CREATE TABLE scrub (is_due INTEGER PRIMARY KEY)"
_SCHEMA = f"""
PRAGMA page_size = {PAGE_BYTES};
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE journal {_JOURNAL};
CREATE TABLE {SHARED_PARTS} {_PARTS};
CREATE TABLE checkpoint (position INTEGER NOT NULL, checksum INTEGER NOT NULL, manifest BLOB NOT NULL);
{_SCRUB};
"""
# A long row fills its last page, unless its length is up to an eighth of a page over a whole number of them.
# The rest of that page could keep bytes of a deleted row, so such a row is padded.
_OVERFLOW_BYTES, _PADDING_BYTES, _HEADER_BYTES = PAGE_BYTES - 4, PAGE_BYTES // 7, 96


def checksum(data: bytes, row: int) -> int:
    """It covers the row's number too, so that a row in the wrong place is found out."""
    return xxh3_64_intdigest(data, row % 2**64) >> 1


def damaged(path: Path, why: object) -> StorageError:
    return StorageError(
        f"the store {path} is damaged ({why}), and was left as it is. "
        "Restore a backup, or move the folder aside to start empty."
    )


def write_manifest(connection: sqlite3.Connection, position: int, manifest: dict[str, int]) -> None:
    """Make these parts, by name, the checkpoint that covers the journal up to `position`."""
    encoded = msgspec.msgpack.encode(manifest)
    connection.execute("DELETE FROM checkpoint")
    connection.execute(
        "INSERT INTO checkpoint VALUES (?, ?, ?)", (position, checksum(encoded, position), encoded)
    )


def table_of(part: str) -> str:
    """A model's parts, whose names begin with its number, have a table that can be dropped whole."""
    number, is_a_models, _ = part.partition("/")
    return f"{SHARED_PARTS}_{int(number)}" if is_a_models else SHARED_PARTS


def _insert(connection: sqlite3.Connection, table: str, row: int, data: bytes) -> None:
    pages, rest = divmod(len(data) + _HEADER_BYTES, _OVERFLOW_BYTES)
    padding = bytes(_PADDING_BYTES) if pages and rest < _PADDING_BYTES else None
    connection.execute(
        f"INSERT OR REPLACE INTO {table} VALUES (?, ?, ?, ?)", (row, checksum(data, row), data, padding)
    )


def insert_records(connection: sqlite3.Connection, rows: Iterable[tuple[int, bytes]]) -> None:
    for position, data in rows:
        _insert(connection, "journal", position, data)


def insert_parts(connection: sqlite3.Connection, rows: Iterable[tuple[str, int, bytes]]) -> None:
    """Each is a table, a row's id and its data."""
    for table, row, data in rows:
        connection.execute(f"CREATE TABLE IF NOT EXISTS {table} {_PARTS}")
        _insert(connection, table, row, data)


def renew_journal(connection: sqlite3.Connection) -> None:
    """Move the records to a table whose pages never had any other."""
    connection.execute(f"CREATE TABLE renewed {_JOURNAL}")
    connection.execute("INSERT INTO renewed SELECT * FROM journal")
    connection.execute("DROP TABLE journal")
    connection.execute("ALTER TABLE renewed RENAME TO journal")


def create(path: Path) -> None:
    if Path(f"{path}-wal").exists():
        raise damaged(path, "it is gone, but its -wal file is there")
    with draft_of(path) as draft:
        # There is always a checkpoint, so that a lost one cannot pass for a new store.
        write_manifest(draft, 0, {})


@contextmanager
def draft_of(path: Path) -> Iterator[sqlite3.Connection]:
    """An empty store that takes the name when the block ends, so that a partial one can only mean damage."""
    draft = path.with_suffix(".new")
    draft.unlink(missing_ok=True)
    try:
        with closing(sqlite3.connect(draft)) as connection:
            connection.executescript(_SCHEMA)
            with connection:
                yield connection
            connection.execute("PRAGMA journal_mode = WAL")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)


def has_old_layout(connection: sqlite3.Connection) -> bool:
    """It stays in use until there is room to copy it. Its file cannot shrink."""
    return bool(connection.execute("PRAGMA auto_vacuum").fetchone() == (0,))


def copy_rows(
    old: sqlite3.Connection, new: sqlite3.Connection, parts: Mapping[str, int], position: int
) -> None:
    """From the old layout: the checkpoint of these parts, and the records after its position."""
    write_manifest(new, position, dict(parts))
    for name, row in parts.items():
        [(data,)] = old.execute(f"SELECT data FROM {SHARED_PARTS} WHERE id = ?", (row,))
        insert_parts(new, [(table_of(name), row, data)])
    insert_records(new, old.execute("SELECT position, record FROM journal WHERE position > ?", (position,)))


def prepare_to_write(connection: sqlite3.Connection, log_bytes: int) -> None:
    """The log is moved into the store whenever it has grown to `log_bytes`."""
    # FAST zeroes what is deleted only where that takes no further write. Only macOS needs fullfsync.
    connection.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
        f"PRAGMA secure_delete = FAST; PRAGMA wal_autocheckpoint = {log_bytes // PAGE_BYTES};"
        "PRAGMA journal_size_limit = 33554432;"
    )
    # From the first write on, an older release must not open it.
    if connection.execute("PRAGMA user_version").fetchone() < (3,):
        with connection:
            connection.executescript(
                f"BEGIN; {_SCRUB}; ALTER TABLE journal ADD padding; ALTER TABLE {SHARED_PARTS} ADD padding;"
                f"PRAGMA user_version = {FORMAT_VERSION};"
            )


def sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def open_read_only(path: Path, *, is_live: bool = False) -> sqlite3.Connection:
    # Even a reader makes a -wal file unless told that nothing can change.
    mode = "mode=ro" if is_live or Path(f"{path}-wal").exists() else "immutable=1"
    # With no other connection, the log's index can be in memory. As a file it would need room on a full disk.
    is_alone = not is_live and os.name == "posix"
    uri = f"{path.resolve().as_uri()}?{mode}{'&vfs=unix-none' * is_alone}"
    connection = sqlite3.connect(uri, uri=True, check_same_thread=False)
    if is_alone:
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    return connection


def check(connection: sqlite3.Connection, path: Path) -> None:
    """Raises StorageError unless this is a sound store of a known format."""
    try:
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if application != _APPLICATION_ID or version < 1:
            raise damaged(path, "it is not a scorewatch store")
        if version > FORMAT_VERSION:
            raise StorageError(
                f"the store {path} has format {version}, and this scorewatch reads up to {FORMAT_VERSION}. "
                "It was left as it is. Upgrade scorewatch, or use another data folder."
            )
        (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    except (sqlite3.Error, UnicodeDecodeError) as error:
        raise damaged(path, error) from None
    if verdict != "ok":
        raise damaged(path, " ".join(verdict.split()))
