"""The kept rows of all models.

New rows wait in memory, and are written before a query and before each checkpoint. Until then the journal has
them: a replay hands them over again, and the index says which are in the files already.

That is all that a checkpoint needs, and it reads no file. A deletion only drops files from the index, or
marks them there. Whatever reads or rewrites files is a job of one model, so its faults stay with that model.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from scorewatch.config import Config
from scorewatch.counts.timeline import DAY
from scorewatch.engine.records import Configure, DeleteEvents, Ingest, Outcome, Record, Remove
from scorewatch.errors import Overloaded, ScorewatchError, StorageError
from scorewatch.events import printable, shown
from scorewatch.rows.columns import FILE_CELLS
from scorewatch.rows.database import Job, database, explained
from scorewatch.rows.folder import RowFolder
from scorewatch.rows.index import INDEX_FILE, Deletion, RowFile, RowIndex
from scorewatch.rows.jobs import Jobs
from scorewatch.rows.rewriting import SMALL_FILES, Rewriter, is_small
from scorewatch.rows.waiting import Change, Waiting, deletion_of, tables_of, under_old_keys

log = logging.getLogger("scorewatch")

_TIDY_SECONDS = 600
_RETRY_SECONDS = 5
# With more than this waiting, a model's events wait for its rows to be written, or are refused if that fails.
_MOST_WAITING_CELLS, _MOST_UNWRITABLE_CELLS = 8 * FILE_CELLS, 2 * FILE_CELLS


class RowStore:
    """Safe across threads. `note` never waits for the disk. It makes no file until rows come."""

    def __init__(self, path: Path | None, clock: Callable[[], float]) -> None:
        """With no `path`, the files are in a temporary folder until the store is closed."""
        self._path, self._clock = path, clock
        # From a model and the clock, the time by which its files expire: not after a jump that may be undone.
        self.aged_to: Callable[[str, float], float] = lambda model, now: now
        self._temporary: TemporaryDirectory[str] | None = None
        self._changing = threading.RLock()
        self._folder = RowFolder(path, self._changing) if path and path.is_dir() else None
        self._at_start = self._index
        self._heard, self._kept_for = self._index.position, dict(self._index.kept_for)
        self._config = Config()
        self._waiting, self._jobs = Waiting(), Jobs()
        # By model, why its waiting rows could not be written.
        self._unwritten: dict[str, StorageError] = {}
        self._wake_writer, self._wake_tidier = threading.Event(), threading.Event()
        self._threads: list[threading.Thread] = []
        self._untidy: set[str] = set()
        # By model, the checkpoint's position and last key, while its files have later rows of format 2.
        self._ahead: dict[str, tuple[int, int]] = {}

    def replay_from(self, position: int, last_key_of: Callable[[str], int]) -> None:
        """Before the replay: the checkpoint's position, and the highest key that a model had by then.

        Format 2 told repeats apart by other rules, so its records may now give their rows other keys. What
        it wrote for those after the checkpoint is therefore taken out, and written again from the replay.
        """
        if position < self._heard:
            self._heard, models = position, {file.model for file in self._index.files}
            self._ahead = {own: (position, last_key_of(own)) for own in models - self._index.positions.keys()}

    @property
    def _index(self) -> RowIndex:
        return self._folder.index if self._folder else RowIndex()

    @property
    def position(self) -> int:
        """That of the last record that it knows of."""
        return max([self._heard, self._at_start.position, *self._at_start.positions.values()])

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
        if position <= self._heard:
            return
        self._heard = position
        if not isinstance(record, Ingest | Remove | DeleteEvents):
            return
        if position <= self._at_start.positions.get(model := record.model, 0):
            return
        if outcome and outcome.kept and self.wants_ids(model) and not self.has_kept(model):
            self._kept_for = self._kept_for | {model: self._config.model(model).keep_rows_seconds}
        if not self.has_kept(model):
            return
        if isinstance(record, Remove):
            self._kept_for = {name: own for name, own in self._kept_for.items() if name != model}
            self._waiting.add(model, [Change(position, record)])
            self._waiting.forget(model, position - 1)
        elif isinstance(record, DeleteEvents):
            self._waiting.add(model, [Change(position, deletion_of(record))])
        elif outcome and outcome.kept:
            self._waiting.add(model, [Change(position, rows, record.received) for rows in outcome.kept])
            if self._waiting.cells >= FILE_CELLS and not self._unwritten:
                self._wake_writer.set()

    def check_room(self, model: str) -> None:
        """Before a batch. Raises StorageError if more of this model's rows would only pile up in memory."""
        if self._waiting.cells > _MOST_WAITING_CELLS and model not in self._unwritten:
            with suppress(StorageError):
                self.flush(model)
        if (fault := self._unwritten.get(model)) and self._waiting.cells > _MOST_UNWRITABLE_CELLS:
            raise StorageError(f"model {shown(model)} takes no events until its rows are written: {fault}")

    def start(self) -> None:
        """Write and tidy in the background, from when there is anything to keep. Call it after the replay."""
        if self._threads or not (self._folder or any(own.keep_rows for _, own in self._config.sections())):
            return
        with self._changing:
            if self._folder:
                self._folder.clear_leftovers()
                self._drop(self._waiting.models())
        for work, name in ((self._keep_writing, "writer"), (self._keep_tidying, "tidier")):
            self._threads.append(threading.Thread(target=work, name=f"scorewatch-rows-{name}", daemon=True))
            self._threads[-1].start()

    def _keep_writing(self) -> None:
        while not self._jobs.are_closed:
            with _logged("kept rows could not be written, and wait in memory", quiet=bool(self._unwritten)):
                self.flush()
            self._wake_writer.wait(_RETRY_SECONDS if self._unwritten else _TIDY_SECONDS)
            self._wake_writer.clear()

    def _keep_tidying(self) -> None:
        due = 0.0
        while not self._jobs.are_closed:
            if time.monotonic() >= due:
                self._untidy, due = set(self._kept_for), time.monotonic() + _TIDY_SECONDS
            while self._untidy and not self._jobs.are_closed:
                model = self._untidy.pop()
                with _logged(f"the kept rows of model {shown(model)} could not be tidied"):
                    self.tidy(model)
            self._wake_tidier.wait(due - time.monotonic())
            self._wake_tidier.clear()

    def _opened(self) -> RowFolder:
        if self._folder:
            return self._folder
        with self._changing:
            if self._folder is None:
                try:
                    if (path := self._path) is None:
                        self._temporary = TemporaryDirectory(prefix="scorewatch-rows-")
                        path = Path(self._temporary.name)
                    path.mkdir(exist_ok=True)
                except OSError as error:
                    raise StorageError(f"cannot make a folder for the kept rows: {error}") from None
                self._folder = RowFolder(path, self._changing)
            return self._folder

    def _drop(self, models: Sequence[str]) -> dict[str, list[Change]]:
        """Carry out these models' waiting deletions in the index, and give the changes left to write.

        It needs no room on the disk, and cannot fail. A replay would do it again until the index is saved.
        """
        left = {}
        for model in models:
            # A save that failed at its very end has still listed its files.
            self._waiting.forget(model, self._index.positions.get(model, 0))
            for position, what, _ in (changes := self._waiting.of(model)):
                if isinstance(what, Deletion) and self._folder:
                    self._folder.change(self._index.after(model, what))
                elif isinstance(what, Remove):
                    if self._folder:
                        self._folder.change(self._index.without(model))
                    self._waiting.forget(model, position)
                    self._unwritten.pop(model, None)
                    changes = [change for change in changes if change.position > position]
            if changes:
                left[model] = changes
        self._sweep()
        return left

    def flush(self, model: str | None = None) -> None:
        """Write all that waits, or all of one model's. Raises StorageError, and then loses nothing."""
        if model is not None and not self._waiting.of(model) and model not in self._ahead:
            return
        faults = self._take_back([own for own in list(self._ahead) if model in (None, own)])
        with self._changing:
            changes = self._drop(models := self._waiting.models() if model is None else [model])
            changes = {name: own for name, own in changes.items() if name not in faults}
            faults |= self._write(changes) if changes else {}
            if faults and not self._unwritten:
                self._wake_writer.set()
            others = {name: own for name, own in self._unwritten.items() if name not in models}
            self._unwritten = others | faults
            if faults:
                raise StorageError(str(next(iter(faults.values()))))
            if self._folder and model is None:
                self._save(self._folder)

    def _take_back(self, models: list[str]) -> dict[str, StorageError]:
        """As `replay_from` says. Returns the faults, by model."""
        faults = {}
        for model in models:
            try:
                with self._rewriting(model) as rewriter:
                    # Another thread may have done it meanwhile, and written the rows again.
                    if model in self._ahead:
                        position, last_key = self._ahead[model]
                        rewriter.take_back(
                            position, last_key, under_old_keys(self._waiting.of(model), last_key)
                        )
                        if not rewriter.faults:
                            del self._ahead[model]
            except StorageError as error:
                faults[model] = error
        return faults

    def _save(
        self, folder: RowFolder, files: Sequence[RowFile] = (), positions: Mapping[str, int] = {}
    ) -> None:
        index = folder.index
        # A model that has just been removed stays here for as long as its files are listed.
        kept_for = dict.fromkeys(positions, 0) | index.kept_for | self._kept_for
        folder.save(
            RowIndex((*index.files, *files), kept_for, {**index.positions, **positions}, index.position)
        )

    def _write(self, changes: dict[str, list[Change]]) -> dict[str, StorageError]:
        """Returns the faults, by model."""
        faults: dict[str, StorageError] = {}
        files: list[RowFile] = []
        try:
            folder = self._opened()
            with database(folder.path, Job("")) as connection:
                folder.prepare()
                for model, own in changes.items():
                    try:
                        with explained(folder.path, job := Job(model)):
                            files += [folder.add(connection, job, *table) for table in tables_of(own)]
                    except StorageError as error:
                        # A copy, as the error's traceback holds the table.
                        faults[model] = StorageError(str(error))
                        folder.sweep(job.files)
            done = {model: own[-1].position for model, own in changes.items() if model not in faults}
            self._save(folder, files, done)
            for model, position in done.items():
                self._waiting.forget(model, position)
        except StorageError as error:
            faults = dict.fromkeys(changes, StorageError(str(error)))
        finally:
            self._sweep()
        return faults

    def _sweep(self) -> None:
        """Delete the unlisted files that no job uses."""
        if self._folder and self._folder.unlisted:
            with self._changing:
                self._folder.sweep(self._jobs.unused(self._folder.unlisted))

    def oldest(self, model: str) -> int:
        """The time, in epoch milliseconds, before which the model's rows have expired."""
        seconds = self._kept_for.get(model) or self._config.model(model).keep_rows_seconds
        return int((self._clock() - seconds) * 1000)

    def _forget_files(self, model: str, goes: Callable[[RowFile], bool]) -> None:
        """For files that have expired or been given up. They go even if the disk has no room for an index."""
        going = {file.name for file in self._index.of(model) if goes(file)}
        if going and (folder := self._folder):
            with self._changing:
                files = tuple(file for file in folder.index.files if file.name not in going)
                with suppress(StorageError):
                    folder.save(replace(folder.index, files=files))
                folder.change(replace(folder.index, files=files))
                self._sweep()

    @contextmanager
    def _using(self, job: Job, files: Sequence[RowFile]) -> Iterator[bool]:
        try:
            names = {file.name for file in files}
            listed = self._jobs.use(job, lambda: [own for own in self._index.files if own.name in names])
            yield len(listed) == len(names)
        finally:
            job.files.clear()
            self._sweep()

    @contextmanager
    def _rewriting(self, model: str) -> Iterator[Rewriter]:
        """Raises the first fault, once all else is done."""
        folder = self._opened()
        with self._jobs.rewriting(model) as job, database(folder.path, job) as connection:
            self._forget_files(model, folder.is_given_up)
            yield (rewriter := Rewriter(folder, connection, job, self._using))
        if rewriter.faults:
            raise rewriter.faults[0]

    def tidy(self, model: str) -> None:
        """Take out the rows that have expired or been deleted, and merge small files."""
        if not (seconds := self._kept_for.get(model)):
            return
        # A file is rewritten for its oldest rows about once a day, and not each time that one expires.
        oldest, slack = int((self.aged_to(model, self._clock()) - seconds) * 1000), min(DAY, seconds) * 1000
        self._forget_files(model, lambda file: file.last < oldest)
        files = self._index.of(model)
        is_due = (file.deleted or file.checksum is None or file.first < oldest - slack for file in files)
        if any(is_due) or sum(map(is_small, files)) >= SMALL_FILES:
            with self._rewriting(model) as rewriter:
                rewriter.purge()
                rewriter.expire(oldest, slack)
                rewriter.upgrade()
                rewriter.merge()

    def upgrade(self, model: str) -> None:
        """Split the model's files that are too large for an export. The query will meet any fault."""
        if any(file.checksum is None for file in self._index.of(model)):
            with suppress(StorageError), self._rewriting(model) as rewriter:
                rewriter.upgrade()

    def purge(self, model: str, *, is_removed: bool = False) -> None:
        """After a deletion: leave nothing of the deleted rows on disk.

        It raises StorageError for a file that could not be rewritten. A removed model has none to rewrite.
        """
        with self._changing:
            self._drop([model])
        self._jobs.end(model, with_rewrites=is_removed)
        if self._folder and self.has_kept(model) and not is_removed:
            try:
                with self._rewriting(model) as rewriter:
                    rewriter.purge()
            finally:
                self._jobs.end(model)
        with self._changing, suppress(StorageError):
            self._sweep()
            if self._folder:
                self._save(self._folder)

    def erase(self, model: str, ids: Sequence[str]) -> int:
        """Rewrite the files without these ids' rows, and return how many there were."""
        count = None
        try:
            self.flush(model)
            with self._rewriting(model) as rewriter:
                count = rewriter.erase(ids)
        except StorageError as error:
            raise StorageError(
                f"some rows of these ids may remain, so erase them again after this: {error}"
            ) from None
        finally:
            if count != 0:
                self._jobs.end(model)
        return count

    def job(self, model: str, abandoned: threading.Event | None) -> AbstractContextManager[Job]:
        """For a query, and for sending what it found. A deletion of the model's rows ends it."""
        return self._jobs.query(model, abandoned)

    @contextmanager
    def reading(self, job: Job) -> Iterator[tuple[RowFolder, list[RowFile]]]:
        """A model's files, with all that was logged before the call. They stay until the block ends."""
        with self._jobs.turn(job):
            self.flush(job.model)
            folder = self._opened()
            self._forget_files(job.model, folder.is_given_up)
            try:
                yield folder, (files := self._jobs.use(job, lambda: folder.index.of(job.model)))
            finally:
                job.files.clear()
                self._sweep()
        if sum(map(is_small, files)) >= 2 * SMALL_FILES:
            self._untidy.add(job.model)
            self._wake_tidier.set()

    @contextmanager
    def unchanging(self) -> Iterator[list[Path]]:
        """The files for a backup. No checkpoint ends meanwhile, so the journal has all that they lack."""
        with self._changing:
            paths = []
            if (folder := self._folder) and (folder.path / INDEX_FILE).exists():
                for file in folder.index.files:
                    if os.access(path := folder.path / file.name, os.R_OK) and path.is_file():
                        paths.append(path)
                    else:
                        log.warning("the backup lacks %s, of model %r: it is unreadable", path, file.model)
                paths.append(folder.path / INDEX_FILE)
            yield paths

    @property
    def disk_bytes(self) -> int:
        return sum(file.size for file in self._index.files)

    def close(self) -> None:
        """Stop all jobs. A last checkpoint can still write what waits."""
        self._jobs.close()
        self._wake_writer.set()
        self._wake_tidier.set()
        for thread in self._threads:
            thread.join()
        if self._temporary:
            self._temporary.cleanup()


@contextmanager
def _logged(what: str, *, quiet: bool = False) -> Iterator[None]:
    """No fault may end a thread that all models need."""
    try:
        yield
    except Overloaded:
        pass
    except Exception as error:
        if not quiet:
            log.warning(
                "%s: %s", what, printable(str(error)), exc_info=not isinstance(error, ScorewatchError)
            )
