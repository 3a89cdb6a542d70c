"""A data folder in use: its journal, engine and checkpoints, and what is done when the disk is full."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from scorewatch.engine.durable import DurableEngine
from scorewatch.engine.records import Configure, Outcome, Record
from scorewatch.errors import StorageError
from scorewatch.rows.store import RowStore
from scorewatch.service.checkpoints import Checkpointer
from scorewatch.storage.journal import DiskFull, SqliteJournal
from scorewatch.storage.reserve import SpaceReserve

log = logging.getLogger("scorewatch")

ROWS_FOLDER = "rows"


class DataFolder:
    """Its methods are called under the engine's lock."""

    def __init__(self, folder: Path, checkpoint_bytes: int, clock: Callable[[], float]) -> None:
        self._reserve = SpaceReserve(folder)
        self.journal = SqliteJournal(folder)
        try:
            self.journal.unpack_attachments()
            self.rows = RowStore(folder / ROWS_FOLDER, clock)
            if self.rows.position > self.journal.position:
                raise StorageError(
                    f"the kept rows in {folder / ROWS_FOLDER} are newer than the store beside them: "
                    "restore a whole backup into an empty folder, or move the rows aside"
                )
            self.durable = DurableEngine(
                self.journal, checkpoint_bytes, self._observe, lambda: self.journal.saved_position
            )
        except BaseException:
            self.journal.close()
            raise
        self.checkpointer = Checkpointer(self.durable, before_save=self.rows.flush)
        self.write_failures = 0
        # Settings that are in force and not yet in the journal. They go ahead of the next record.
        self._unstored: list[Record] = []
        self._is_short_of_room = True

    def _observe(self, position: int, record: Record, outcome: Outcome | None) -> None:
        self.rows.note(position, record, outcome)
        self.journal.holds_ids |= self.rows.is_used

    def start(self, settings: Configure) -> None:
        """They are written even when unchanged, so that a read-only folder is found out at once."""
        try:
            self.submit([settings])
        except DiskFull as error:
            log.error("starting, but no event can be stored: %s", error)
            self.durable.engine.apply(settings)
            self._observe(0, settings, None)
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
