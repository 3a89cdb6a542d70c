"""One engine in this process, in memory or on a data folder."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import BinaryIO

from scorewatch.config import Config
from scorewatch.engine.core import Engine, configure_record, unknown_model
from scorewatch.engine.durable import CHECKPOINT_BYTES, DurableEngine
from scorewatch.engine.records import ClientDrops, Outcome, Record, Remember, Remove
from scorewatch.engine.snapshot import Snapshot
from scorewatch.errors import InvalidQuery, Overloaded, ScorewatchError, StorageError
from scorewatch.export import catalogue
from scorewatch.export.samples import Samples
from scorewatch.intake.parse import Parsed, parse
from scorewatch.service.base import (
    LIMIT_FOR,
    NO_EVENTS,
    Receipt,
    Service,
    Submission,
    ingest_record,
    receipt_of,
)
from scorewatch.service.checkpoints import Checkpointer
from scorewatch.service.clock import SteadyClock
from scorewatch.storage.journal import SqliteJournal


class LocalService(Service):
    def __init__(
        self,
        config: Config,
        data_dir: Path | None,
        clock: Callable[[], float],
        checkpoint_bytes: int = CHECKPOINT_BYTES,
    ) -> None:
        super().__init__()
        settings = configure_record(config)
        self._limit = config.limits.held_events
        self._lock = threading.Lock()
        self._process = os.getpid()
        self._why_closed: str | None = None
        self._write_failures = 0
        self._engine = Engine()
        self._store = None if data_dir is None else _Store(data_dir, checkpoint_bytes)
        try:
            if self._store:
                self._engine = self._store.durable.engine
            self._engine.check_settings(settings)
            # Written even when unchanged, so that a folder that cannot be written is found out at once.
            self._submit([settings])
        except BaseException:
            if self._store:
                self._store.journal.close()
            raise
        self._clock = SteadyClock(clock, self._engine.last_received)

    @contextmanager
    def _locked(self) -> Iterator[Engine]:
        if self._store and os.getpid() != self._process:
            raise StorageError(
                "a Monitor with a data_dir cannot be used after a fork: run `scorewatch serve`, "
                "and give each worker a Client"
            )
        with self._lock:
            if self._why_closed:
                raise StorageError(self._why_closed)
            yield self._engine

    def _submit(self, records: Sequence[Record]) -> list[Outcome | None]:
        store = self._store
        try:
            if store:
                store.durable.store(records)
        except StorageError:
            self._write_failures += 1
            raise
        try:
            outcomes = [self._engine.apply(record) for record in records]
        except BaseException:
            self._why_closed = (
                "a batch was cut off half way, so the counts cannot be trusted: start a new monitor"
            )
            if store:
                self._undo(store, len(records))
            raise
        if store:
            store.checkpointer.start_if_due()
        return outcomes

    def _undo(self, store: "_Store", count: int) -> None:
        """A record that was half applied, for lack of memory say, must not stay to break every restart."""
        store.checkpointer.abandon()
        store.journal.retract(count)
        self._engine = store.durable.engine = Engine()
        store.durable.reload()
        self._engine, self._why_closed = store.durable.engine, None

    def ingest(
        self, submissions: Sequence[Submission], drops: Sequence[ClientDrops] = ()
    ) -> list[Receipt | ScorewatchError]:
        results: list[Receipt | ScorewatchError] = [NO_EVENTS] * len(submissions)
        batches: dict[int, Parsed] = {}
        arrived = self._clock()
        for place, (_, kind, table) in enumerate(submissions):
            try:
                if table.length:
                    batches[place] = parse(kind, table, arrived)
            except ScorewatchError as error:
                results[place] = error
        with self._locked() as engine:
            now = self._clock()
            held = self._held(now)
            records: dict[int, Record] = {}
            for place, parsed in batches.items():
                model, kind, _ = submissions[place]
                if held < self._limit * LIMIT_FOR[kind]:
                    records[place] = ingest_record(model, now, parsed)
                else:
                    results[place] = Overloaded(
                        f"{held:,} events are held, and limits.held_events is {self._limit:,}: "
                        "send this later, raise the limit, or shorten a horizon"
                    )
            news = [report for report in drops if _is_news(engine, report)]
            outcomes = self._submit([*records.values(), *news]) if records or news else []
        for place, outcome in zip(records, outcomes, strict=False):
            assert outcome is not None
            results[place] = receipt_of(batches[place], outcome)
        return results

    def _held(self, now: float) -> int:
        models = self._engine.models.values()
        if (held := sum(model.held for model in models)) < self._limit:
            return held
        for model in models:
            model.advance(now)
        return sum(model.held for model in models)

    def names(self) -> list[str]:
        with self._locked() as engine:
            return engine.names()

    def snapshot(self, model: str) -> Snapshot:
        with self._locked() as engine:
            return engine.snapshot(model, self._clock())

    def remember(self, model: str, key: str, value: bytes) -> None:
        with self._locked():
            self._submit([Remember(model, key, value)])

    def remove(self, model: str) -> None:
        with self._locked() as engine:
            if model not in engine.names():
                raise unknown_model(model, engine.names())
            self._submit([Remove(model)])
        self.watcher.forget(model)

    def backup(self) -> AbstractContextManager[BinaryIO]:
        if self._store is None:
            raise InvalidQuery("this monitor keeps nothing on disk, so there is nothing to back up")
        return self._store.journal.backup()

    def why_not_ready(self) -> str | None:
        # A full disk leaves it ready: reports and scrapes still work, and they carry the news.
        return self._why_closed

    def add_own_samples(self, samples: Samples) -> None:
        with self._locked():
            samples.add(catalogue.HELD_SHARE, {}, self._held(self._clock()) / self._limit)
        if self._store:
            samples.add(catalogue.STORAGE_BYTES, {}, self._store.journal.disk_bytes)
            samples.add(
                catalogue.STORAGE_FAILURES, {}, self._write_failures + self._store.checkpointer.failures
            )

    def close(self) -> None:
        super().close()
        if self._store is None or os.getpid() != self._process:
            return
        with self._lock:
            if self._why_closed is None:
                self._store.checkpointer.finish()
            self._why_closed = "the monitor is closed: make a new one on the same data_dir"
            self._store.journal.close()


class _Store:
    def __init__(self, folder: Path, checkpoint_bytes: int) -> None:
        self.journal = SqliteJournal(folder)
        try:
            self.durable = DurableEngine(self.journal, checkpoint_bytes)
        except BaseException:
            self.journal.close()
            raise
        self.checkpointer = Checkpointer(self.durable)


def _is_news(engine: Engine, report: ClientDrops) -> bool:
    model = engine.find(report.model)
    return report.total > (model.client_drops.get(report.client, 0) if model else 0)
