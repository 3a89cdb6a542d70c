"""Writes checkpoints on a thread of their own, so that no reply waits for one."""

import ctypes
import logging
import sys
import threading
from collections.abc import Callable

from scorewatch.engine.durable import Checkpoint, DurableEngine
from scorewatch.errors import StorageError

log = logging.getLogger("scorewatch")


class Checkpointer:
    """Its methods are called under the engine's lock."""

    def __init__(self, durable: DurableEngine, before_save: Callable[[], None] = lambda: None) -> None:
        self._before_save = before_save
        self._durable = durable
        self._thread: threading.Thread | None = None
        self._unsaved: Checkpoint | None = None
        self.failures = 0

    def start_if_due(self) -> None:
        if not (self._thread and self._thread.is_alive()) and self._durable.checkpoint_is_due:
            self.start_now()

    def start_now(self) -> None:
        self.wait()
        self._take()
        self._thread = threading.Thread(target=self._save, name="scorewatch-checkpoint", daemon=True)
        self._thread.start()

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def abandon(self) -> None:
        """Before the engine is loaded again from the store."""
        self.wait()
        self._unsaved = None

    def finish(self) -> None:
        """Leave nothing to replay."""
        self.wait()
        if self._unsaved or self._durable.has_unsaved_records:
            self._take()
            self._save()

    def _take(self) -> None:
        checkpoint = self._durable.checkpoint()
        if self._unsaved:
            checkpoint.absorb(self._unsaved)
        self._unsaved = checkpoint

    def _save(self) -> None:
        assert self._unsaved is not None
        try:
            self._before_save()
            self._durable.journal.save(self._unsaved)
        except StorageError as error:
            self.failures += 1
            log.warning("a checkpoint failed; nothing is lost, as the journal is kept: %s", error)
        else:
            self._unsaved = None
            _give_back_memory()


def _give_back_memory() -> None:
    """glibc would keep the memory that a checkpoint's copies took."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
