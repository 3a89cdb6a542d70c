"""One partition's engine. Its state follows from the partition's messages alone, so a replay is the same."""

import logging
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec.structs import replace

from scorewatch.cluster.journal import StateJournal, StateStore
from scorewatch.cluster.wire import LostEvents, NewerFormat, ShardMessage, Tick, checksum, unpacked
from scorewatch.config import Config
from scorewatch.counts.snapshot import Snapshot
from scorewatch.engine.core import Engine, configure_record
from scorewatch.engine.durable import CHECKPOINT_BYTES, DurableEngine
from scorewatch.engine.records import Configure, Ingest
from scorewatch.errors import ConfigError, StorageError
from scorewatch.runs.space import RunSpace
from scorewatch.service.clock import SteadyClock

log = logging.getLogger("scorewatch")

# A segment's values are folded after the merge. A shard's own limit is wider, and only guards its memory.
_LIMIT_FACTOR = 4
# A run of the join goes to the changelog in one transaction, which is held in memory.
_LARGEST_RUN = 128 * 2**20

Messages = Iterable[tuple[int, bytes | None]]
# Takes the offset and value of a message that cannot be used, and the reason.
Discard = Callable[[int, bytes | None, str], None]


def shard_settings(config: Config) -> Configure:
    limits = config.limits
    wider = replace(limits, segment_values=_LIMIT_FACTOR * limits.segment_values)
    return replace(configure_record(config), limits=wider)


class Shard:
    def __init__(
        self,
        state: StateStore,
        config: Config,
        shards: int,
        checkpoint_bytes: int = CHECKPOINT_BYTES,
        folder: Path | None = None,
    ) -> None:
        """Old ids that do not fit in memory go to files in the `folder`. The changelog has them too."""
        self.journal = StateJournal(state, shards)
        self.root = self.journal.root
        if self.root.shards != shards:
            raise ConfigError(
                f"the shards topic had {self.root.shards} partitions and now has {shards}, so labels would "
                "miss their predictions. Start afresh under another kafka.prefix."
            )
        self._durable = DurableEngine(
            self.journal, RunSpace(folder, largest_run=_LARGEST_RUN, share=1 / shards), checkpoint_bytes
        )
        settings = shard_settings(config)
        if settings != self.engine.settings:
            self.engine.check_settings(settings)
            self._durable.submit([settings])

    @property
    def engine(self) -> Engine:
        return self._durable.engine

    def process(self, messages: Messages, discard: Discard) -> None:
        """Apply messages, given as (offset, value) in order. Those already applied are skipped."""
        for offset, value in messages:
            if offset <= self.root.offset:
                continue
            self.root.lost_messages += offset - self.root.offset - 1
            self._apply(offset, value, discard)
            self.root.offset, self.root.checksum = offset, checksum(value or b"")
            if records := self.engine.to_forget():
                self._durable.submit(records)
            if self._durable.checkpoint_is_due:
                self.journal.save(self._durable.checkpoint())
        self.journal.write_root()

    def _apply(self, offset: int, value: bytes | None, discard: Discard) -> None:
        try:
            message: ShardMessage = unpacked(value or b"", ShardMessage)
        except NewerFormat:
            raise
        except Exception as error:
            discard(offset, value, f"{error}: only scorewatch writes here, so use the events topic")
            return
        if isinstance(message, Tick):
            self._advance(message.time)
            return
        if isinstance(message, LostEvents):
            # After a fail-over, a second worker reports the same loss.
            counted = self.root.losses_counted.get(message.partition, 0)
            self.root.lost_messages += len(range(max(message.start, counted), message.end))
            self.root.losses_counted[message.partition] = max(message.end, counted)
            return
        if isinstance(message, Ingest):
            message.received = self._advance(message.received)
        try:
            (outcome,) = self._durable.submit([message])
        except (MemoryError, StorageError):
            raise
        except Exception as error:
            if self.engine.why_broken:  # It could not be rolled back.
                raise
            log.exception("could not apply a batch")
            discard(offset, value, f"scorewatch failed on it ({error!r}): report this")
            return
        if outcome and outcome.refusals:
            # Only a limit gets this far, and the sender has had its reply.
            first = outcome.refusals[min(outcome.refusals)].reason
            discard(offset, value, f"{len(outcome.refusals):,} events of the batch were refused: {first}")

    def _advance(self, time: float) -> float:
        """The senders' clocks differ a little, and the engine's must not step back."""
        self.root.clock = SteadyClock(lambda: time, self.root.clock)()
        return self.root.clock

    def snapshots(self) -> list[Snapshot]:
        return [model.snapshot(self.root.clock) for model in self.engine.models.values()]

    @property
    def held(self) -> int:
        return sum(
            model.counters.outcomes.predictions for model in self.engine.models.values() if model.counters
        )
