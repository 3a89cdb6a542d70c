"""A data folder in use: its journal, engine and checkpoints, and what is done when the disk is full."""

import logging
from collections.abc import Sequence
from pathlib import Path

from scorewatch.engine.durable import DurableEngine
from scorewatch.engine.records import Configure, Outcome, Record
from scorewatch.errors import StorageError
from scorewatch.service.checkpoints import Checkpointer
from scorewatch.storage.journal import DiskFull, SqliteJournal
from scorewatch.storage.reserve import SpaceReserve

log = logging.getLogger("scorewatch")


class DataFolder:
    """Its methods are called under the engine's lock."""

    def __init__(self, folder: Path, checkpoint_bytes: int) -> None:
        self._reserve = SpaceReserve(folder)
        self.journal = SqliteJournal(folder)
        try:
            self.durable = DurableEngine(self.journal, checkpoint_bytes)
        except BaseException:
            self.journal.close()
            raise
        self.checkpointer = Checkpointer(self.durable)
        self.write_failures = 0
        # Settings that are in force and not yet in the journal. They go ahead of the next record.
        self._unstored: list[Record] = []
        self._is_short_of_room = True

    def start(self, settings: Configure) -> None:
        """They are written even when unchanged, so that a read-only folder is found out at once."""
        try:
            self.submit([settings])
        except DiskFull as error:
            log.error("starting, but no event can be stored: %s", error)
            self.durable.engine.apply(settings)
            self._unstored = [settings]

    def submit(self, records: Sequence[Record]) -> list[Outcome | None]:
        try:
            outcomes = self.durable.submit([*self._unstored, *records], self.checkpointer.abandon)
        except StorageError:
            self.write_failures += 1
            self._is_short_of_room = True
            raise
        self._unstored = []
        if self._is_short_of_room:
            self._is_short_of_room = not self._reserve.refill()
        self.checkpointer.start_if_due()
        return outcomes[len(outcomes) - len(records) :]

    def submit_deletion(self, record: Record) -> None:
        """It may use the reserve. A checkpoint follows, as only that frees the room of what is deleted."""
        try:
            self.submit([record])
        except DiskFull:
            self._reserve.release()
            try:
                self.submit([record])
            except DiskFull:
                self.journal.empty_log()
                self.submit([record])
        self.checkpointer.start_now()
