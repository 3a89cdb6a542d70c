"""The work that is under way on kept rows: whose turn it is, which files it uses, and how it is ended."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager

from scorewatch.errors import Overloaded
from scorewatch.rows.database import Job
from scorewatch.rows.index import RowFile

_WAIT_SECONDS = 60
# So long a deletion waits for a query to end by itself.
_GRACE_SECONDS = 2
_REWRITES_AT_ONCE = 2
_CLOSED = "the monitor is stopping: ask again once it is back"
_DELETED = "some of this model's rows were deleted meanwhile: ask again"


class Jobs:
    """Safe across threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._queries: set[Job] = set()
        self._rewrites: set[Job] = set()
        self._query_turn, self._rewrite_turns = threading.Semaphore(), threading.Semaphore(_REWRITES_AT_ONCE)
        self._model_turns: dict[str, threading.Semaphore] = defaultdict(threading.Semaphore)
        self.are_closed = False

    @contextmanager
    def _running(self, job: Job, jobs: set[Job]) -> Iterator[Job]:
        with self._lock:
            if self.are_closed:
                raise Overloaded(_CLOSED)
            jobs.add(job)
        try:
            yield job
        finally:
            with self._lock:
                jobs.discard(job)
            job.ended.set()

    def query(self, model: str, abandoned: threading.Event | None) -> AbstractContextManager[Job]:
        return self._running(Job(model, abandoned or threading.Event()), self._queries)

    def turn(self, job: Job) -> AbstractContextManager[None]:
        """Queries run one at a time."""
        return _taken(self._query_turn, job, _WAIT_SECONDS)

    @contextmanager
    def rewriting(self, model: str) -> Iterator[Job]:
        with (
            self._running(Job(model), self._rewrites) as job,
            _taken(self._model_turns[model], job),
            _taken(self._rewrite_turns, job),
        ):
            yield job

    def use(self, job: Job, listed: Callable[[], list[RowFile]]) -> list[RowFile]:
        """The files that are listed now. They are not `unused` until the job lets go of them."""
        with self._lock:
            files = listed()
            job.files.update({file.name for file in files})
        return files

    def unused(self, names: set[str]) -> set[str]:
        with self._lock:
            return set(names).difference(*(job.files for job in self._queries | self._rewrites))

    def end(self, model: str, *, with_rewrites: bool = False) -> None:
        """Return once no query that is under way can give any more of the model's rows."""
        with self._lock:
            queries = [job for job in self._queries if job.model == model and not job.why_stopped]
            rewrites = [job for job in self._rewrites if job.model == model and with_rewrites]
        _stop(rewrites, _DELETED)
        _wait_for(queries, _GRACE_SECONDS)
        _stop(queries, _DELETED)

    def close(self) -> None:
        with self._lock:
            self.are_closed, jobs = True, self._queries | self._rewrites
        _stop(jobs, _CLOSED)


def _stop(jobs: Collection[Job], why: str) -> None:
    for job in jobs:
        job.why_stopped = why
        if job.result:
            job.result.close()
    # One with a result has only its client left to wait for.
    _wait_for([job for job in jobs if not job.result], _WAIT_SECONDS)


def _wait_for(jobs: Collection[Job], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for job in jobs:
        job.ended.wait(deadline - time.monotonic())


@contextmanager
def _taken(turns: threading.Semaphore, job: Job, seconds: float = math.inf) -> Iterator[None]:
    deadline = time.monotonic() + seconds
    while not turns.acquire(timeout=0.05):
        job.check()
        if time.monotonic() > deadline:
            raise Overloaded("another query on the kept rows is still running: ask again shortly")
    try:
        yield
    finally:
        turns.release()
