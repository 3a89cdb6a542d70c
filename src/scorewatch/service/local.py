"""One engine in this process, in memory or on a data folder."""

import logging
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from scorewatch.config import Config
from scorewatch.counts.scope import Query
from scorewatch.counts.snapshot import Snapshot
from scorewatch.engine.core import CUT_OFF, Engine, configure_record, unknown_model
from scorewatch.engine.durable import CHECKPOINT_BYTES
from scorewatch.engine.records import ClientDrops, DeleteEvents, Outcome, Record, Remove, SetMetadata
from scorewatch.errors import InvalidQuery, Overloaded, ScorewatchError, StorageError, TooLarge
from scorewatch.events import id_text, iso, shown
from scorewatch.events.columns import Constant
from scorewatch.export import catalogue
from scorewatch.export.samples import Samples
from scorewatch.intake.parse import Parsed, parse
from scorewatch.intake.table import EventTable
from scorewatch.notify.receivers import receivers_of
from scorewatch.rows.store import RowStore
from scorewatch.runs.space import RunSpace
from scorewatch.service.base import (
    NO_EVENTS,
    Receipt,
    Service,
    Submission,
    ingest_record,
    receipt_of,
)
from scorewatch.service.clock import SteadyClock
from scorewatch.service.memory import MemoryGate
from scorewatch.service.store import DataFolder, Scrubbed

log = logging.getLogger("scorewatch")


class LocalService(Service):
    def __init__(
        self,
        config: Config,
        data_dir: Path | None,
        clock: Callable[[], float],
        checkpoint_bytes: int = CHECKPOINT_BYTES,
    ) -> None:
        super().__init__()
        settings, receivers = configure_record(config), receivers_of(config)
        self._lock = threading.Lock()
        self._process = os.getpid()
        self._backups: list[object] = []
        self._why_closed: str | None = None
        self._in_memory, self._memory = Engine(RunSpace()), MemoryGate()
        self._store = None if data_dir is None else DataFolder(data_dir, checkpoint_bytes, clock)
        self._rows = self._store.rows if self._store else RowStore(None, clock)
        try:
            self._engine.check_settings(settings)
            (self._store.start if self._store else self._apply_in_memory)(settings)
        except BaseException:
            if self._store:
                self._store.close()
            raise
        self._clock = SteadyClock(clock, self._engine.last_received)
        self._set_teams(config, receivers)
        self._rows.aged_to = lambda model, now: self._engine.aged_to(model, now)
        self._rows.start()

    @contextmanager
    def _locked(self) -> Iterator[Engine]:
        if self._store and os.getpid() != self._process:
            raise StorageError(
                "a Monitor with a data_dir cannot be used after a fork: run `scorewatch serve`, "
                "and give each worker a Client"
            )
        with self._lock:
            self.check_readable()
            engine = self._engine
            try:
                yield engine
            except ScorewatchError:
                raise
            except BaseException:
                # Reads change the engine too, so Ctrl-C or a lack of memory may have left it half changed.
                engine.why_broken = CUT_OFF
                if self._store and engine is self._engine:
                    self._store.reload()
                raise

    @property
    def _engine(self) -> Engine:
        return self._store.durable.engine if self._store else self._in_memory

    def _submit(self, records: Sequence[Record]) -> list[Outcome | None]:
        if self._store:
            return self._store.submit(records)
        return list(map(self._apply_in_memory, records))

    def _apply_in_memory(self, record: Record) -> Outcome | None:
        outcome = self._in_memory.apply(record)
        self._rows.note(self._rows.position + 1, record, outcome)
        return outcome

    def ingest(
        self, submissions: Sequence[Submission], drops: Sequence[ClientDrops] = ()
    ) -> list[Receipt | ScorewatchError]:
        results: list[Receipt | ScorewatchError] = [NO_EVENTS] * len(submissions)
        batches: dict[int, Parsed] = {}
        arrived = self._clock()
        for place, (model, kind, table) in enumerate(submissions):
            try:
                if table.length:
                    self._rows.check_room(model)
                    batches[place] = parse(kind, table, arrived, keep_ids=self._rows.wants_ids(model))
            except ScorewatchError as error:
                results[place] = error
        with self._locked() as engine:
            now = self._clock()
            promised = 0
            records: dict[int, Record] = {}
            for place, parsed in batches.items():
                model, kind, _ = submissions[place]
                try:
                    promised += self._memory.admit(parsed.batch, promised) if self._store else 0
                    records[place] = ingest_record(model, now, parsed)
                except (Overloaded, TooLarge) as error:
                    results[place] = error
            news = [report for report in drops if _is_news(engine, report)]
            outcomes = self._submit([*records.values(), *news]) if records or news else []
            for place, outcome in zip(records, outcomes, strict=False):
                if outcome and (found := self._engine.models.get(submissions[place].model)):
                    text_of = partial(_id_at, submissions[place].table, batches[place])
                    found.recent_ids.note(batches[place].batch, outcome.unmatched, text_of)
            # A backup's copy takes room only for a while, so no id goes for it.
            if not self._backups and (forgetting := self._engine.to_forget()):
                # The events are stored, whatever becomes of this.
                with suppress(StorageError):
                    self._submit(forgetting)
        for place, outcome in zip(records, outcomes, strict=False):
            assert outcome is not None
            results[place] = receipt_of(batches[place], outcome)
        return results

    def now(self) -> float:
        return self._clock()

    def names(self) -> list[str]:
        with self._locked() as engine:
            return engine.names()

    def snapshot(self, model: str) -> Snapshot:
        with self._locked() as engine:
            return engine.snapshot(model, self._clock())

    def set_metadata(self, model: str, key: str, value: bytes) -> None:
        with self._locked():
            self._submit([SetMetadata(model, key, value)])

    def remove(self, model: str) -> None:
        with self._locked_between_checkpoints() as engine:
            if model not in engine.names():
                raise unknown_model(model, engine.names())
            scrubbed = self._submit_deletion(Remove(model))
        self.evaluator.forget(model)
        self._rows.purge(model, is_removed=True)
        _wait_for(scrubbed, f"model {shown(model)} is deleted")

    def delete_events(self, model: str, query: Query) -> int:
        version = query.version
        start, end = (None if time is None else math.floor(time) for time in (query.start, query.end))
        if (version, start, end) == (None, None, None):
            raise InvalidQuery("give version, start or end. To delete every event, delete the model.")
        with (
            self.evaluator.deleting(model, start or 0, math.inf if end is None else end),
            self._locked_between_checkpoints() as engine,
        ):
            record = DeleteEvents(model, self._clock(), version, start, end)
            known = sorted(engine.snapshot(model, record.received).feed.versions)
            if version is not None and version not in known:
                raise InvalidQuery(
                    f"model {shown(model)} has no version {shown(version)}: use one of {shown(known)}"
                )
            deleted = deletion.predictions if (deletion := engine.deletion(record)) else 0
            if self._store and deletion:
                self._store.check_room_to_rewrite(deletion.bytes_to_write)
            scrubbed = self._submit_deletion(record)
        which = [f"version {version!r}"] * (version is not None)
        which += [
            f"{word} {iso(time)}" for word, time in (("from", start), ("up to", end)) if time is not None
        ]
        log.warning("deleted %d predictions of model %r: %s", deleted, model, ", ".join(which))
        done = f"{deleted:,} predictions are deleted from every report"
        try:
            self._rows.purge(model)
        except StorageError as error:
            raise StorageError(f"{done} and query, but a file may still have their rows: {error}") from None
        _wait_for(scrubbed, done)
        return deleted

    def _locked_between_checkpoints(self) -> AbstractContextManager[Engine]:
        """For work that waits for the checkpoint under way. Events need not wait for it too."""
        if self._store:
            self._store.wait_for_long_work()
        return self._locked()

    def _submit_deletion(self, record: Remove | DeleteEvents) -> Scrubbed | None:
        if self._store:
            return self._store.submit_deletion(record)
        self._apply_in_memory(record)
        return None

    def kept_rows(self, model: str) -> RowStore:
        if not self._rows.wants_ids(model):
            raise InvalidQuery(
                f'model {shown(model)} keeps no rows: set keep_rows = "30d" for it in the configuration. '
                "That stores its ids and features on disk, from then on"
            )
        return self._rows

    def erase_rows(self, model: str, ids: list[str]) -> int:
        rows = self._rows if self._rows.has_kept(model) else self.kept_rows(model)
        erased = rows.erase(model, ids)
        if self._store:
            with self._locked_between_checkpoints():
                scrubbed = self._store.scrub()
            _wait_for(scrubbed, f"{erased:,} rows are erased")
        return erased

    def check_settings(self, config: Config) -> list[str]:
        settings = configure_record(config)
        with self._locked() as engine:
            return engine.losses_under(settings)

    def apply_settings(self, config: Config) -> None:
        settings = configure_record(config)
        with self._locked() as engine:
            engine.check_settings(settings)
            self._submit([settings])
        self._rows.start()

    @contextmanager
    def backup(self) -> Iterator[BinaryIO]:
        if self._store is None:
            raise InvalidQuery("this monitor keeps nothing on disk, so there is nothing to back up")
        self._backups.append(None)
        try:
            with self._store.journal.backup(self._rows.unchanging()) as copy:
                yield copy
        finally:
            self._backups.pop()

    def why_not_ready(self) -> str | None:
        # A full disk leaves it ready: reports and scrapes still work, and they carry the news.
        return self._why_closed or self._engine.why_broken

    def add_own_samples(self, samples: Samples) -> None:
        samples.add(catalogue.HELD_SHARE, {}, self._engine.disk_share)
        if self._store:
            samples.add(
                catalogue.STORAGE_BYTES,
                {},
                self._store.journal.disk_bytes + self._rows.disk_bytes + self._engine.space.disk_bytes,
            )
            samples.add(
                catalogue.STORAGE_FAILURES, {}, self._store.write_failures + self._store.checkpointer.failures
            )

    def close(self) -> None:
        super().close()
        if os.getpid() != self._process:
            return
        self._rows.close()
        if self._store is None:
            return
        with self._lock:
            is_sound = self.why_not_ready() is None
            self._why_closed = "the monitor is closed: make a new one on the same data_dir"
            try:
                if is_sound:
                    self._store.checkpointer.finish()
            finally:
                self._store.close()


def _wait_for(scrubbed: Scrubbed | None, done: str) -> None:
    try:
        if scrubbed:
            scrubbed()
    except StorageError as error:
        raise StorageError(f"{done}, but the store has traces until its next checkpoint: {error}") from None


def _id_at(table: EventTable, parsed: Parsed, position: int) -> str:
    column = table.columns["id"]
    return id_text(column.value if isinstance(column, Constant) else column[parsed.positions[position]])


def _is_news(engine: Engine, report: ClientDrops) -> bool:
    model = engine.models.get(report.model)
    return report.total > (model.client_drops.get(report.client, 0) if model else 0)
