"""An engine behind a journal: a record is stored, then applied. Checkpoints let old records go."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from scorewatch.engine.checkpoint import NewRun, Parts
from scorewatch.engine.codec import decode, encode
from scorewatch.engine.core import Engine
from scorewatch.engine.records import DeleteEvents, Ingest, Outcome, Record
from scorewatch.runs.space import RunSpace

# A checkpoint is due when the journal has grown by this much, and by this share of the whole state.
# The share bounds both the replay at a restart and how often the same counts are written.
CHECKPOINT_BYTES = 32 * 2**20
_CHECKPOINT_SHARE = 1 / 8
# Small records cost more to replay than their bytes say.
_LEAST_RECORD_BYTES = 8192


# Hears of each record that is applied for good, with its position, and again in a replay.
Observer = Callable[[int, Record, Outcome | None], None]


@dataclass
class Checkpoint:
    """The state after the record at `position`."""

    position: int
    parts: Parts
    space: RunSpace

    @property
    def names(self) -> set[str]:
        """Every stored part that is not among these can go."""
        return set(self.parts)

    def changed(self, *, with_files: bool) -> Iterator[tuple[str, bytes]]:
        """Encoded one at a time. It needs no lock, as the parts never change.

        A large run of the join is an empty part and a synced file, unless the parts are to come `with_files`.
        """
        for name, value in self.parts.items():
            if isinstance(value, NewRun):
                yield name, self.space.stored(value.run, whole=with_files)
            elif value is not None:
                yield name, encode(value)

    def absorb(self, unsaved: "Checkpoint") -> None:
        """Take over the changes of an earlier checkpoint that could not be stored."""
        for name, value in self.parts.items():
            if value is None:
                self.parts[name] = unsaved.parts.get(name)


class Journal(Protocol):
    """Where an engine's records and checkpoints are kept. Failures raise StorageError."""

    @property
    def position(self) -> int:
        """That of the last record, counted from 1."""

    def append(self, records: Sequence[bytes]) -> None:
        """Store all or none, durably."""

    def retract(self, count: int) -> None:
        """Remove the last records."""

    def read_part(self, name: str) -> bytes | None:
        """A part of the last checkpoint."""

    def records(self) -> Iterator[bytes]:
        """Those after the last checkpoint, in order."""

    def save(self, checkpoint: Checkpoint) -> None:
        """Switch to a new checkpoint in one step, and drop the records that it covers."""


class DurableEngine:
    """Not safe across threads, but `Journal.save` may run beside it.

    An `observer` needs `saved_position`, which gives that of the last checkpoint.
    """

    def __init__(
        self,
        journal: Journal,
        space: RunSpace,
        checkpoint_bytes: int = CHECKPOINT_BYTES,
        observer: Observer = lambda *_: None,
        saved_position: Callable[[], int] = int,
    ) -> None:
        self._saved_position = saved_position
        self._observer = observer
        self.journal, self.space = journal, space
        self._least_bytes = checkpoint_bytes
        self.engine = self._load()

    def _load(self) -> Engine:
        engine = Engine(self.space, self.journal.read_part)
        self._journal_bytes, self._due_at = 0, self._least_bytes
        self._observer(0, engine.settings, None)
        started = time.thread_time()
        for position, data in enumerate(self.journal.records(), self._saved_position() + 1):
            self._note(data)
            record: Record = decode(data, Record)
            self._observer(position, record, engine.apply(record))
        # About how long a restart would take over the records since the last checkpoint.
        self.replay_seconds = time.thread_time() - started
        return engine

    def reload(self) -> None:
        """Replace a broken engine by what the journal has. No checkpoint may be under way."""
        self.engine.discard()
        self.engine = self._load()

    def _note(self, data: bytes) -> None:
        self._journal_bytes += max(len(data), _LEAST_RECORD_BYTES)

    def submit(
        self, records: Sequence[Record], before_rollback: Callable[[], None] = lambda: None
    ) -> list[Outcome | None]:
        """Store records and apply them, or do neither.

        A record that was half applied, for lack of memory say, would break every restart. So it is taken out
        of the journal, and the engine is loaded again.
        """
        for record in records:
            if isinstance(record, Ingest | DeleteEvents):
                record.aged_to = int(self.engine.aged_to(record.model, record.received))
        encoded = [encode(record) for record in records]
        self.journal.append(encoded)
        for data in encoded:
            self._note(data)
        started = time.thread_time()
        try:
            outcomes = [self.engine.apply(record) for record in records]
        except BaseException:
            before_rollback()
            self.journal.retract(len(records))
            self.reload()
            raise
        self.replay_seconds += time.thread_time() - started
        for position, applied in enumerate(
            zip(records, outcomes, strict=True), self.journal.position - len(records) + 1
        ):
            self._observer(position, *applied)
        return outcomes

    @property
    def has_unsaved_records(self) -> bool:
        return self._journal_bytes > 0 or self.space.has_stale_files

    @property
    def checkpoint_is_due(self) -> bool:
        if self._journal_bytes >= self._due_at:
            self._due_at = max(self._least_bytes, int(self.engine.nbytes * _CHECKPOINT_SHARE))
        return self._journal_bytes >= self._due_at or self.space.has_stale_files

    def checkpoint(self) -> Checkpoint:
        """It must be saved, or absorbed by the next one."""
        self._journal_bytes, self._due_at, self.replay_seconds = 0, self._least_bytes, 0.0
        parts, self.space.has_stale_files = self.engine.take_changes(), False
        return Checkpoint(self.journal.position, parts, self.space)
