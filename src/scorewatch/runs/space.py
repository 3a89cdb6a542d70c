"""The memory and the folder that all the trees of one engine share."""

import logging
import os
import secrets
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import IO

import numpy as np

from scorewatch.errors import StorageError
from scorewatch.runs.bloom import BITS_IN_A_FILE
from scorewatch.runs.columns import Rows, joined
from scorewatch.runs.files import RunReader
from scorewatch.runs.run import Run, RunSummary, merged, write

log = logging.getLogger("scorewatch")

SUFFIX = ".run"
# A smaller run is not worth a file of its own while memory lasts: a checkpoint holds its bytes.
SMALL_BYTES = 2**20
# A merge in memory makes a run of at most this size, and this share of the room.
_LARGEST_IN_MEMORY, _MERGED_SHARE = 64 * 2**20, 1 / 12
# Once memory is full, this share of it is kept, so that not every batch has to free some.
_KEPT_SHARE = 0.8
# A file's filter spares far more reading than rows of its size would, so filters may crowd them out this far.
_INDEX_SHARE = 0.9
# Were a long merge synced only at its end, the journal's next sync would wait behind all of it.
_CHUNKS_A_SYNC = 8


class RunSpace:
    """Runs are made and freed on one thread at a time, but for the merges of `RunTree`.

    A run's file goes with the run, unless a checkpoint may list it: then `sweep` removes it.
    """

    def __init__(
        self,
        folder: Path | None = None,
        *,
        is_durable: bool = False,
        largest_run: int = 640 * 2**20,
        share: float = 1,
    ) -> None:
        """Unless it `is_durable`, its files have no names, so that none outlasts the process or its forks.

        The folder is by default the temporary one. It has a `share` of each limit in bytes.
        """
        self._folder, self._is_durable, self.largest_run = folder, is_durable, largest_run
        self.share, self.files_made = share, 0
        self._prefix, self._serials = secrets.token_hex(6), count()
        self._runs: weakref.WeakValueDictionary[str, Run] = weakref.WeakValueDictionary()
        self._lock = threading.Lock()
        self._most_bytes = self._most_rows = float("inf")
        # At least what is in memory: only `make_room` finds out what has gone.
        self._bytes = self._rows = 0
        # Beside those, the filters and directories of the runs that are only in files.
        self._index_bytes = 0
        # One long merge at a time.
        self.merging = threading.Lock()
        # Set when files have been replaced, which only a checkpoint lets go.
        self.has_stale_files = False
        # The process that may remove files from the folder.
        self._owner: int | None = os.getpid()

    def close(self) -> None:
        """Remove nothing from now on: the folder's next user gives the same runs the same files."""
        self._owner = None

    def _remove(self, path: Path) -> None:
        if os.getpid() == self._owner:
            with suppress(OSError):
                path.unlink()

    def set_limits(self, most_bytes: float, most_rows: float) -> None:
        self._most_bytes, self._most_rows = most_bytes * self.share, most_rows
        self.make_room()

    @property
    def folder(self) -> Path:
        return self._folder or Path(tempfile.gettempdir())

    def _path_of(self, name: str) -> Path:
        return self.folder / f"{name}{SUFFIX}"

    def _new_file(self, name: str, fill: Callable[[IO[bytes]], object]) -> RunReader:
        """Raises OSError."""
        self.folder.mkdir(exist_ok=True)
        with ExitStack() as undo:
            if self._is_durable:
                undo.callback(self._remove, path := self._path_of(name))
                with path.open("wb") as named:
                    fill(named)
                reader = RunReader(path)
            else:
                fill(file := undo.enter_context(tempfile.TemporaryFile(dir=self.folder)))
                file.flush()
                reader = RunReader(file)
            reader.removal = weakref.finalize(reader, undo.pop_all().close)
        self.files_made += 1
        return reader

    def _name(self) -> str:
        # A forked child must not reuse its parent's names.
        return f"{self._prefix}-{os.getpid():x}-{next(self._serials):x}"

    def _live(self) -> list[Run]:
        with self._lock:
            # One step, as another thread may free a run meanwhile.
            references = self._runs.valuerefs()
        return [run for reference in references if (run := reference())]

    def _adopted(self, run: Run) -> Run:
        with self._lock:
            self._runs[run.summary.name] = run
            self._bytes += run.memory_bytes
            self._rows += run.summary.count * (run.rows is not None)
        return run

    def new_run(self, rows: Rows) -> Run:
        return self._adopted(Run.of_rows(self._name(), rows))

    def run_of(self, chunks: Iterable[Rows], sources: Sequence[Run]) -> Run | None:
        """Of some of the rows of these runs; None if there are none. Raises OSError if it needs a file."""
        size = sum(run.summary.size for run in sources)
        if size <= (self.largest_in_memory if all(run.rows is not None for run in sources) else SMALL_BYTES):
            rows = joined(list(chunks))
            return self.new_run(rows) if len(rows["key"]) else None
        name, oldest, newest = self._name(), [], []

        def noted(file: IO[bytes]) -> Iterator[Rows]:
            for rows in (own for own in chunks if len(own["key"])):
                oldest.append(int(rows["time"].min()))
                newest.append(int(rows["time"].max()))
                yield rows
                if self._is_durable and len(oldest) % _CHUNKS_A_SYNC == 0:
                    os.fsync(file.fileno())

        # Until it is a run, this keeps `sweep` off its file.
        run = self._adopted(Run(RunSummary(name, 0, 0, 0, 0)))
        run.file = self._new_file(name, lambda file: write(file, noted(file), sources))
        rows_in = run.file.footer.count
        share = rows_in / sum(own.summary.count for own in sources)
        run.summary = RunSummary(
            name, rows_in, int(size * share) + 1, min(oldest, default=0), max(newest, default=0)
        )
        return run if rows_in else None

    def _write(self, run: Run) -> RunReader:
        """Give it a file, if it has none. Any thread may. Raises OSError."""
        with run.writing:
            if run.file is None:
                run.file = self._new_file(
                    run.summary.name, lambda file: write(file, merged([run], None), [run])
                )
            return run.file

    @property
    def _room(self) -> float:
        """For the runs in memory."""
        return max(self._most_bytes - self._index_bytes, (1 - _INDEX_SHARE) * self._most_bytes)

    @property
    def largest_in_memory(self) -> float:
        """In bytes."""
        return max(min(_LARGEST_IN_MEMORY, _MERGED_SHARE * self._room), SMALL_BYTES)

    def load_filter(self, run: Run) -> None:
        """If there is room for it."""
        before = run.memory_bytes
        if run.rows is not None:
            run.load_filter()
            self._bytes += run.memory_bytes - before
        elif self._index_bytes + run.summary.count * BITS_IN_A_FILE / 8 <= _INDEX_SHARE * self._most_bytes:
            run.load_filter()
            self._index_bytes += run.memory_bytes - before
            self.make_room()

    def make_room(self) -> None:
        """Move the oldest runs out of memory until the rest fit. Small ones free little, and go last."""
        if self._bytes <= self._room and self._rows <= self._most_rows:
            return
        runs = sorted(self._live(), key=lambda run: -run.summary.size)
        self._limit_filters([run for run in runs if run.rows is None])
        runs = [run for run in runs if run.rows is not None]
        runs.sort(key=lambda run: run.summary.newest if run.summary.size > SMALL_BYTES else np.inf)
        self._bytes, self._rows = (
            sum(run.memory_bytes for run in runs),
            sum(run.summary.count for run in runs),
        )
        for run in runs:
            if self._bytes <= _KEPT_SHARE * self._room and self._rows <= _KEPT_SHARE * self._most_rows:
                return
            self._bytes, self._rows = self._bytes - run.memory_bytes, self._rows - run.summary.count
            try:
                self._write(run)
            except OSError as error:
                log.warning("old predictions stay in memory, as they cannot be written to disk: %s", error)
                # It is tried again once as much more has come.
                self._bytes = self._rows = 0
                return
            # The file has a smaller filter.
            run.rows = run.filter = None

    def _limit_filters(self, runs: list[Run]) -> None:
        self._index_bytes = sum(run.memory_bytes for run in runs)
        for run in runs:
            if self._index_bytes > _INDEX_SHARE * self._most_bytes and run.filter is not None:
                self._index_bytes, run.filter = self._index_bytes - run.filter.nbytes, None

    def stored(self, run: Run, *, whole: bool) -> bytes:
        """A run as a part of a checkpoint: its bytes, or, unless `whole`, none if a synced file has them."""
        if run.summary.size <= SMALL_BYTES or (whole and run.file is None):
            return run.encoded()
        try:
            file = self._write(run)
            if whole:
                return file.contents()
            with self._path_of(run.summary.name).open("rb+") as opened:
                os.fsync(opened.fileno())
        except OSError as error:
            raise StorageError(
                f"cannot write to {self.folder} ({error.strerror}): free some disk space"
            ) from None
        if file.removal:
            file.removal.detach()
        return b""

    def restored(self, summary: RunSummary, data: bytes) -> Run:
        """The reverse of `stored`."""
        if found := self._runs.get(summary.name):
            return found
        if data and summary.size <= SMALL_BYTES:
            everything = np.array([[0], [2**64 - 1]], np.uint64)
            return self._adopted(Run(summary, RunReader(data).between(*everything)))
        name = summary.name
        file = self._new_file(name, lambda own: own.write(data)) if data else RunReader(self._path_of(name))
        return self._adopted(Run(summary, file=file))

    def sweep(self, listed: Collection[str]) -> None:
        """Remove the files that neither a run has nor the last checkpoint lists."""
        paths = list(self.folder.glob(f"*{SUFFIX}"))
        in_use = {*listed, *(run.summary.name for run in self._live())}
        for path in paths:
            if path.stem not in in_use:
                self._remove(path)

    def volume(self) -> tuple[int, int] | None:
        """The size of the folder's volume, and the room on it that runs have or could have."""
        if not self.folder.exists():
            return None
        usage, size = shutil.disk_usage(self.folder), 0
        # Files that are being written, or wait for a checkpoint to let them go, take room only for a while.
        for path in self.folder.glob(f"*{SUFFIX}") if self._is_durable else ():
            with suppress(OSError):
                size += path.stat().st_size
        return usage.total, usage.free + max(size, self.disk_bytes)

    @property
    def disk_bytes(self) -> int:
        return sum(run.file.size for run in self._live() if run.file)
