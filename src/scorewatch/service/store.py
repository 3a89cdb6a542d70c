"""A data folder in use: its journal, engine and checkpoints, and what is done when the disk is full."""

import logging
import shutil
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from scorewatch.counts.feed import Feed
from scorewatch.engine.codec import decode, encode
from scorewatch.engine.core import saved_prefix
from scorewatch.engine.durable import DurableEngine
from scorewatch.engine.records import ClientDrops, Configure, DeleteEvents, Ingest, Outcome, Record, Remove
from scorewatch.errors import StorageError
from scorewatch.machine import free_memory
from scorewatch.rows.store import RowStore
from scorewatch.runs.space import RunSpace
from scorewatch.service.checkpoints import Checkpointer
from scorewatch.storage.database import DiskFull
from scorewatch.storage.journal import SqliteJournal
from scorewatch.storage.reserve import SpaceReserve

log = logging.getLogger("scorewatch")

ROWS_FOLDER = "rows"
# Call it without the lock. It waits until the store has no trace of something, or raises StorageError.
Scrubbed = Callable[[], object]


class _SavedFeed(Struct):
    """Of a model's part "state"."""

    feed: Feed


class DataFolder:
    """Its methods are called under the engine's lock."""

    def __init__(self, folder: Path, checkpoint_bytes: int, clock: Callable[[], float]) -> None:
        self._reserve = SpaceReserve(folder)
        self.journal = SqliteJournal(folder)
        # The positions of the batches that no checkpoint covers, with their models.
        self._batches: deque[tuple[int, str]] = deque()
        space = RunSpace(self.journal.run_folder, is_durable=True)
        try:
            self.journal.unpack_attachments()
            self.rows = RowStore(folder / ROWS_FOLDER, clock)
            if self.rows.position > self.journal.position:
                raise StorageError(
                    f"the kept rows in {folder / ROWS_FOLDER} are newer than the store beside them: "
                    "restore a whole backup into an empty folder, or move the rows aside"
                )
            self.rows.replay_from(self.journal.saved_position, self._last_key)
            self.durable = DurableEngine(
                self.journal,
                space,
                checkpoint_bytes,
                self._observe,
                lambda: self.journal.saved_position,
            )
        except BaseException:
            space.close()
            self.journal.close()
            raise
        self.checkpointer = Checkpointer(self.durable, self.journal, before_save=self.rows.flush)
        self.durable.space.sweep(self.journal.runs)
        self.write_failures = 0
        # Settings that are in force and not yet in the journal. They go ahead of the next record.
        self._unstored: list[Record] = []
        self._is_short_of_room = True

    def reload(self) -> None:
        self.checkpointer.abandon()
        self.durable.reload()

    def close(self) -> None:
        self.checkpointer.wait()
        self.durable.engine.stop()
        self.durable.space.close()
        self.journal.close()

    def _last_key(self, model: str) -> int:
        """Of its kept rows, in the checkpoint. Keys count the predictions."""
        prefix = saved_prefix(self.journal.read_part, model)
        state = prefix and self.journal.read_part(f"{prefix}state")
        return int(decode(state, _SavedFeed).feed.predictions.stored) if state else 0

    def _observe(self, position: int, record: Record, outcome: Outcome | None) -> None:
        self.rows.note(position, record, outcome)
        while self._batches and self._batches[0][0] <= self.journal.saved_position:
            self._batches.popleft()
        if isinstance(record, Ingest | DeleteEvents):
            self._batches.append((position, record.model))
        if isinstance(record, Remove | DeleteEvents):
            self.journal.scrub_through(position)

    def start(self, settings: Configure) -> None:
        """They are written even when unchanged, so that a read-only folder is found out at once."""
        try:
            self.submit([settings])
        except DiskFull as error:
            log.error("starting, but no event can be stored: %s", error)
            self.durable.engine.apply(settings)
            self._observe(0, settings, None)
            self._unstored = [settings]
        if self.journal.needs_scrub:
            self.checkpointer.wait()

    def _store(self, records: Sequence[Record]) -> list[Outcome | None]:
        try:
            outcomes = self.durable.submit([*self._unstored, *records], self.checkpointer.abandon)
        except StorageError:
            self.write_failures += 1
            self._is_short_of_room = True
            raise
        self._unstored = []
        return outcomes[len(outcomes) - len(records) :]

    def submit(self, records: Sequence[Record]) -> list[Outcome | None]:
        outcomes = self._store(records)
        has_room_again = self._is_short_of_room and self._reserve.refill()
        self._is_short_of_room &= not has_room_again
        # A kill or a full disk may have cut a scrub short.
        self.checkpointer.start_if_due(to_scrub=has_room_again and self.journal.needs_scrub)
        return outcomes

    def wait_for_long_work(self) -> None:
        """Without the lock, before work that would wait for the same things while it holds up every event."""
        self.journal.wait_for_backup()
        self.checkpointer.wait()

    def check_room_to_rewrite(self, size: int) -> None:
        """A deletion writes the join's files anew beside the old ones, or else holds what stays in memory."""
        if size > max(shutil.disk_usage(self.journal.path.parent).free * 0.9, free_memory() / 8):
            raise DiskFull(
                f"deleting this rewrites up to {size / 1e6:,.0f} MB: "
                "free that much disk space, or delete a whole model"
            )

    def submit_deletion(self, record: Remove | DeleteEvents) -> Scrubbed:
        """It may use the reserve."""
        self.checkpointer.wait()
        # The checkpoint that follows may use up all that is released, and the next deletion needs some too.
        self._reserve.release(0.5)
        try:
            self._store([record])
        except DiskFull:
            self._reserve.release(1)
            self._store([record])
        self._is_short_of_room = True
        is_purged = isinstance(record, Remove) and self._purge(record.model)
        done = self.checkpointer.start_now()
        # The other models may have no room for their checkpoint. That does not hold up a purged one.
        return done.exception if is_purged else done.result

    def _purge(self, model: str) -> bool:
        """Free a removed model's room at once, as the disk may have none for a checkpoint of the others."""
        # Like a batch, it makes the model, so a replay meets the same limit on models.
        stand_in = encode(ClientDrops(model, "", 0))
        # The newest first, so that a kill half way leaves a history that can be replayed.
        positions = sorted(
            (own for own, name in self._batches if name == model and own > self.journal.saved_position),
            reverse=True,
        )
        try:
            self.journal.purge(
                dict.fromkeys(positions, stand_in), saved_prefix(self.journal.read_part, model)
            )
        except StorageError:
            return False
        return True

    def scrub(self) -> Scrubbed:
        """Of every record so far."""
        self.journal.scrub_through(self.journal.position)
        return self.checkpointer.start_now().result
