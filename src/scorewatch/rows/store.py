"""The kept rows of all models.

New rows wait in memory, and are written before a query and before each checkpoint. Until then the journal has
them: a replay hands them over again, and the index says which are in the files already.
"""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from scorewatch.config import Config
from scorewatch.counts.timeline import DAY
from scorewatch.engine.kept import KeptLabels, KeptPredictions
from scorewatch.engine.records import Configure, DeleteEvents, Ingest, Outcome, Record, Remove
from scorewatch.errors import Overloaded, StorageError
from scorewatch.rows.columns import Columns, label_columns, prediction_columns, stacked
from scorewatch.rows.database import database, literal
from scorewatch.rows.folder import INDEX_FILE, RowFile, RowFolder, RowIndex, RowKind
from scorewatch.stats.arrays import object_array

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

log = logging.getLogger("scorewatch")

_CELLS_TO_WRITE = 8_000_000
_LEAST_CELLS_A_BATCH = 1_000
_TIDY_SECONDS = 600
_WAIT_SECONDS = 60
# Files under this many rows are merged once a model has a few of them.
_SMALL_FILE_ROWS, _SMALL_FILES = 50_000, 8


class _Change(NamedTuple):
    model: str
    position: int
    record: Ingest | Remove | DeleteEvents
    rows: KeptPredictions | KeptLabels | None = None


class RowStore:
    """Safe across threads. `note` never waits for the disk. It makes no file until rows come."""

    def __init__(self, path: Path | None, clock: Callable[[], float]) -> None:
        """With no `path`, the files are in a temporary folder until the store is closed."""
        self._path, self._clock = path, clock
        self._temporary: TemporaryDirectory[str] | None = None
        self._folder = RowFolder(path) if path and path.is_dir() else None
        index = self._folder.index if self._folder else RowIndex()
        self.position, self._kept_for = index.position, dict(index.kept_for)
        self._config = Config()
        self._waiting: list[_Change] = []
        self._cells = 0
        # In the order in which they are taken: long work on the files; one query at a time; the index.
        self.maintenance, self._reading, self._writing = threading.Lock(), threading.Lock(), threading.RLock()
        self._wake = threading.Event()
        self._thread: threading.Thread | None = None
        self._is_closed = False

    @property
    def is_used(self) -> bool:
        """Whether ids may be in the journal."""
        return bool(self._kept_for) or any(own.keep_rows for _, own in self._config.sections())

    def wants_ids(self, model: str) -> bool:
        return self._config.model(model).keep_rows is not None

    def has_kept(self, model: str) -> bool:
        return model in self._kept_for

    def note(self, position: int, record: Record, outcome: Outcome | None) -> None:
        """Hear of a record that the engine has applied. Calls come in order, from one thread at a time."""
        if isinstance(record, Configure):
            self._config = config = Config(record.models, defaults=record.defaults)
            self._kept_for = {
                name: config.model(name).keep_rows_seconds or own for name, own in self._kept_for.items()
            }
        if position <= self.position:
            return
        if isinstance(record, Ingest) and outcome and outcome.kept:
            if record.model not in self._kept_for:
                self._kept_for = self._kept_for | {
                    record.model: self._config.model(record.model).keep_rows_seconds
                }
            for rows in outcome.kept:
                self._waiting.append(_Change(record.model, position, record, rows))
                width = 10 + len(rows.batch.features or ()) if isinstance(rows, KeptPredictions) else 5
                self._cells += max(len(rows.keys) * width, _LEAST_CELLS_A_BATCH)
            if self._cells >= _CELLS_TO_WRITE:
                self._wake.set()
        elif isinstance(record, Remove | DeleteEvents) and self.has_kept(record.model):
            self._waiting.append(_Change(record.model, position, record))
        self.position = position

    def start(self) -> None:
        """Write and tidy in the background, from when there is anything to keep."""
        if self._thread is None and self.is_used:
            self._thread = threading.Thread(target=self._run, name="scorewatch-rows", daemon=True)
            self._thread.start()

    def _run(self) -> None:
        while not self._is_closed:
            try:
                self.tidy()
            except StorageError as error:
                log.warning("kept rows could not be written, and wait in memory: %s", error)
                self._cells = 0
            self._wake.wait(_TIDY_SECONDS)
            self._wake.clear()

    def _opened(self) -> RowFolder:
        if self._folder is None:
            try:
                if (path := self._path) is None:
                    self._temporary = TemporaryDirectory(prefix="scorewatch-rows-")
                    path = Path(self._temporary.name)
                path.mkdir(exist_ok=True)
            except OSError as error:
                raise StorageError(f"cannot make a folder for the kept rows: {error}") from None
            self._folder = RowFolder(path)
        return self._folder

    def flush(self) -> None:
        """Write all that waits. Raises StorageError, and then loses nothing."""
        with self._writing:
            # All the changes of one record are written together, or a replay would skip some.
            last = self.position
            if not (changes := [change for change in self._waiting[:] if change.position <= last]):
                return
            self._cells, folder = 0, self._opened()
            with database(folder.path) as connection:
                files = list(folder.index.files)
                for are_rows, group in groupby(changes, lambda change: change.rows is not None):
                    if are_rows:
                        files += _written(connection, folder, list(group))
                        continue
                    for change in group:
                        files = _deleted(connection, folder, files, change)
                folder.save(RowIndex(changes[-1].position, tuple(files), self._kept_for))
            del self._waiting[: len(changes)]

    def tidy(self) -> None:
        """Write what waits, take out the rows that have expired, and merge small files."""
        with self.maintenance:
            with self._writing:
                self.flush()
                if self._folder is None:
                    return
                folder = self._folder
                if (files := self._tidied(folder)) != list(folder.index.files):
                    with _as_storage_error(folder):
                        folder.save(replace(folder.index, files=tuple(files), kept_for=self._kept_for))
            self.sweep()

    def _tidied(self, folder: RowFolder) -> list[RowFile]:
        groups: dict[tuple[str, RowKind], list[RowFile]] = defaultdict(list)
        for file in folder.index.files:
            if file.last >= self.oldest(file.model):
                groups[file.model, file.kind].append(file)
        replaced: dict[RowFile, list[RowFile]] = {}
        for (model, kind), own in groups.items():
            # A file is rewritten for its oldest rows about once a day, and not every time that one expires.
            slack = min(DAY, self._kept_for[model]) * 1000
            jobs = [[file] for file in own if file.first < self.oldest(model) - slack]
            small = [file for file in own if file.rows < _SMALL_FILE_ROWS and [file] not in jobs]
            for job in jobs + [small] * (len(small) >= _SMALL_FILES):
                with database(folder.path) as connection:
                    select = f"FROM {folder.source(job)} WHERE time >= {self.oldest(model)}"
                    replaced |= {file: [] for file in job} | {
                        job[0]: folder.write(connection, model, kind, select)
                    }
        live = {file for own in groups.values() for file in own}
        return [new for file in folder.index.files if file in live for new in replaced.get(file, [file])]

    def oldest(self, model: str) -> int:
        """The time, in epoch milliseconds, before which the model's rows have expired."""
        seconds = self._kept_for.get(model) or self._config.model(model).keep_rows_seconds
        return int((self._clock() - seconds) * 1000)

    def sweep(self) -> None:
        """Delete the files that have been replaced, once no query reads them."""
        with self._reading, self._writing:
            if self._folder:
                with _as_storage_error(self._folder):
                    self._folder.sweep()

    @contextmanager
    def reading(self, model: str) -> Iterator[tuple[RowFolder, list[RowFile]]]:
        """A model's files, with all that was logged before the call. They stay until the block ends."""
        if not self._reading.acquire(timeout=_WAIT_SECONDS):
            raise Overloaded("another query on the kept rows is still running: ask again shortly")
        try:
            with self._writing:
                self.flush()
                folder = self._opened()
            files = [file for file in folder.index.files if file.model == model]
            if sum(file.rows < _SMALL_FILE_ROWS for file in files) >= 2 * _SMALL_FILES:
                self._wake.set()
            yield folder, files
        finally:
            self._reading.release()

    def erase(self, model: str, ids: Sequence[str]) -> int:
        """Rewrite the files without these ids' rows, and return how many there were. Hold `maintenance`."""
        with self._writing:
            self.flush()
            folder = self._opened()
            files = list(folder.index.files)
            if not (own := [file for file in files if (file.model, file.kind) == (model, "predictions")]):
                return 0
            with database(folder.path) as connection:
                connection.register("wanted", {"id": object_array(list(ids))})
                [(count,)] = connection.execute(
                    f"CREATE TABLE erased AS SELECT key FROM {folder.source(own)} "
                    "WHERE id IN (SELECT id::VARCHAR FROM wanted)"
                ).fetchall()
                files = folder.without(
                    connection, files, lambda file: file.model == model, "key IN (FROM erased)"
                )
                folder.save(replace(folder.index, files=tuple(files)))
        return int(count)

    @contextmanager
    def unchanging(self) -> Iterator[list[Path]]:
        """The files for a backup. No checkpoint ends meanwhile, so the journal has all that they lack."""
        with self.maintenance, self._writing:
            folder = self._folder
            names = [*(file.name for file in folder.index.files), INDEX_FILE] if folder else []
            yield [folder.path / name for name in names] if folder and folder.index.position else []

    @property
    def disk_bytes(self) -> int:
        return sum(file.size for file in self._folder.index.files) if self._folder else 0

    def close(self) -> None:
        self._is_closed = True
        self._wake.set()
        if self._thread:
            self._thread.join()
        if self._temporary:
            self._temporary.cleanup()


@contextmanager
def _as_storage_error(folder: RowFolder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"cannot change the kept rows in {folder.path}: {error.strerror}") from None


def _written(connection: "DuckDBPyConnection", folder: RowFolder, changes: list[_Change]) -> list[RowFile]:
    tables: dict[tuple[str, RowKind], list[Columns]] = defaultdict(list)
    for model, position, record, rows in changes:
        if isinstance(rows, KeptPredictions):
            tables[model, "predictions"].append(prediction_columns(rows))
        elif rows is not None and isinstance(record, Ingest):
            tables[model, "labels"].append(label_columns(rows, position, record.received))
    return [
        file for owner, parts in tables.items() for file in folder.add(connection, *owner, stacked(parts))
    ]


def _deleted(
    connection: "DuckDBPyConnection", folder: RowFolder, files: list[RowFile], change: _Change
) -> list[RowFile]:
    record = change.record
    if not isinstance(record, DeleteEvents):
        return [file for file in files if file.model != change.model]
    conditions = ["true" if record.version is None else f"version = {literal(record.version)}"]
    conditions += [
        f"time {sign} {edge * 1000}"
        for sign, edge in ((">=", record.start), ("<", record.end))
        if edge is not None
    ]
    owner = (change.model, "predictions")
    return folder.without(
        connection, files, lambda file: (file.model, file.kind) == owner, " AND ".join(conditions)
    )
