"""DuckDB, with bounds on its time and memory."""

import glob
import math
import os
import secrets
import shutil
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from scorewatch.errors import InvalidQuery, Overloaded, StorageError
from scorewatch.stats.arrays import Array

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MEMORY = "1GB"
_SPILL = "20GB"
SCRATCH_PREFIX = "scratch-"
# Half the processors are left to ingest. Each thread needs its own share of the memory.
MOST_THREADS = min(max((os.cpu_count() or 1) // 2, 1), 8)


@dataclass(eq=False)
class Job:
    """Some work on one model's files, which another thread can stop."""

    model: str
    # Set once nobody waits for the result.
    abandoned: threading.Event = field(default_factory=threading.Event)
    # The names of the files that must stay until it ends.
    files: set[str] = field(default_factory=set)
    ended: threading.Event = field(default_factory=threading.Event)
    why_stopped: str | None = None
    # Only a query has these. The result is a file that is being sent, and is closed to stop that.
    result: BinaryIO | None = None
    seconds: float | None = None
    deadline: float = math.inf

    def set_limit(self, seconds: float) -> None:
        self.seconds, self.deadline = seconds, time.monotonic() + seconds

    @property
    def must_stop(self) -> bool:
        return bool(self.why_stopped) or self.abandoned.is_set() or time.monotonic() > self.deadline

    def check(self) -> None:
        if self.why_stopped or self.abandoned.is_set():
            raise Overloaded(self.why_stopped or "the client has hung up")
        if self.must_stop:
            raise InvalidQuery(f"the query needs over {self.seconds:g} seconds: ask for a shorter range")


@contextmanager
def scratch_path(folder: Path) -> Iterator[Path]:
    """A name for a folder that goes when the block ends. It is not made yet, as the disk may be full."""
    path = folder / f"{SCRATCH_PREFIX}{secrets.token_hex(8)}"
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


@contextmanager
def database(folder: Path, job: Job, threads: int = 1) -> Iterator["DuckDBPyConnection"]:
    """What does not fit in memory spills into `folder`."""
    import duckdb  # A monitor that keeps no rows never loads it.

    job.check()
    with explained(folder, job), scratch_path(folder) as scratch:
        settings = {
            "memory_limit": _MEMORY,
            "threads": str(threads),
            "temp_directory": str(scratch),
            "max_temp_directory_size": _SPILL,
            "autoinstall_known_extensions": "false",
            "preserve_insertion_order": "false",
            "enable_external_file_cache": "false",
        }
        with duckdb.connect(config=dict(settings)) as connection, _watched(connection, job):
            # An array of objects is always text. DuckDB would guess its type from a sample, and 1.x fails
            # where the sample is all None.
            connection.execute("SET enable_progress_bar = false; SET GLOBAL pandas_analyze_sample = 0")
            yield connection


@contextmanager
def explained(folder: Path, job: Job) -> Iterator[None]:
    """Turns the errors of DuckDB and of the disk into ours."""
    import duckdb

    try:
        yield
    except (duckdb.Error, OSError, MemoryError) as error:
        job.check()
        if isinstance(error, duckdb.OutOfMemoryException | MemoryError):
            if job.seconds is not None:
                raise InvalidQuery(
                    f"the query needs over {_MEMORY} of memory, or more than is free: ask for a shorter range"
                ) from None
            way_out = "give the server more memory"
        else:
            way_out = "free some disk space, or check the folder's permissions"
        cause = str(error).partition("\n")[0][:300]
        raise StorageError(f"cannot use the kept rows in {folder} ({cause}): {way_out}") from None


@contextmanager
def _watched(connection: "DuckDBPyConnection", job: Job) -> Iterator[None]:
    done = threading.Event()

    def interrupt() -> None:
        # Again and again, as an interrupt between two statements is lost.
        while not done.wait(0.02):
            if job.must_stop:
                connection.interrupt()

    watch = threading.Thread(target=interrupt, name="scorewatch-rows-watch", daemon=True)
    watch.start()
    try:
        yield
    finally:
        done.set()
        watch.join()


def arrays(connection: "DuckDBPyConnection", select: str) -> dict[str, Array]:
    """By column. A null is NaN among numbers, and None among text."""
    return {
        name: np.where(np.ma.getmask(values), gap(values), np.ma.getdata(values))
        if np.ma.is_masked(values)
        else np.asarray(values)
        for name, values in connection.execute(select).fetchnumpy().items()
    }


def gap(like: Array) -> Array:
    return np.array(None if like.dtype == object else np.nan)


def literal(text: object) -> str:
    """Text as SQL."""
    return "('" + str(text).replace("'", "''").replace("\0", "' || chr(0) || '") + "')"


def parquet(paths: Iterable[Path], *options: str) -> str:
    """The SQL that reads these files as one table. Each of `options` is turned on."""
    # DuckDB takes a path for a pattern.
    patterns = (glob.escape(str(path)) for path in paths)
    listed, turned_on = ", ".join(map(literal, patterns)), "".join(f", {own} = true" for own in options)
    return f"read_parquet([{listed}], hive_partitioning = false{turned_on})"
