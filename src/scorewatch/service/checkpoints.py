"""Writes checkpoints on a thread of their own, so that no reply waits for one."""

import ctypes
import logging
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress

from scorewatch.engine.durable import Checkpoint, DurableEngine
from scorewatch.errors import StorageError
from scorewatch.storage.journal import SqliteJournal

log = logging.getLogger("scorewatch")

# One is also due once a replay would take this long, and this many times as long as the last one took.
_REPLAY_SECONDS, _REPLAY_FACTOR = 1.5, 3


class Checkpointer:
    """Its methods, but for `wait`, are called under the engine's lock."""

    def __init__(
        self, durable: DurableEngine, journal: SqliteJournal, before_save: Callable[[], None]
    ) -> None:
        self._journal = journal
        self._before_save = before_save
        self._durable = durable
        # Not its thread: a join that Ctrl-C cuts off can mark a running thread as ended.
        self._last: Future[None] | None = None
        self._unsaved: Checkpoint | None = None
        self._seconds = 0.0
        self.failures = 0

    def start_if_due(self, *, to_scrub: bool = False) -> None:
        if self._last and not self._last.done():
            return
        is_slow = self._durable.replay_seconds >= max(_REPLAY_SECONDS, _REPLAY_FACTOR * self._seconds)
        if to_scrub or is_slow or self._durable.checkpoint_is_due:
            self.start_now()

    def start_now(self) -> Future[None]:
        """The future ends once the checkpoint is saved and any scrub that was asked for is done."""
        self.wait()
        self._take()
        done: Future[None] = Future()
        try:
            self._last = done
            threading.Thread(target=self._run, args=[done], name="scorewatch-checkpoint", daemon=True).start()
        except BaseException:
            done.cancel()
            raise
        return done

    def wait(self) -> None:
        if last := self._last:
            with suppress(CancelledError):
                last.exception()

    def abandon(self) -> None:
        """Before the engine is loaded again from the store."""
        self.wait()
        self._unsaved = None

    def finish(self) -> None:
        """Leave nothing to replay."""
        self.wait()
        if self._unsaved or self._durable.has_unsaved_records:
            self._take()
            self._run(Future())

    def _take(self) -> None:
        started = time.thread_time()
        checkpoint = self._durable.checkpoint()
        self._seconds = time.thread_time() - started
        if self._unsaved:
            checkpoint.absorb(self._unsaved)
        self._unsaved = checkpoint

    def _run(self, done: Future[None]) -> None:
        if not done.set_running_or_notify_cancel():
            return
        started = time.thread_time()
        try:
            self._save()
        except Exception as error:
            self.failures += 1
            log.warning(
                "a checkpoint failed; nothing is lost, as the journal is kept: %s",
                error,
                exc_info=not isinstance(error, StorageError),
            )
            done.set_exception(error)
        else:
            self._seconds += time.thread_time() - started
            done.set_result(None)

    def _save(self) -> None:
        assert self._unsaved is not None
        try:
            self._before_save()
            self._journal.save(self._unsaved)
        except StorageError:
            # On a full disk, that still gives back the room of a model that was removed.
            with suppress(StorageError):
                self._scrub()
            raise
        self._unsaved = None
        _give_back_memory()
        self._scrub()

    def _scrub(self) -> None:
        self._durable.space.sweep(self._journal.runs)
        if self._journal.needs_scrub:
            self._journal.scrub()


def _give_back_memory() -> None:
    """glibc would keep the memory that a checkpoint's copies took."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
