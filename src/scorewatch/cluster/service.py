"""The server's side of a cluster. It forwards events and merges counts, and keeps nothing on disk."""

import dataclasses
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import BinaryIO

from msgspec.structs import replace

from scorewatch.cluster.clients import CheckedProducer, KafkaUnavailable
from scorewatch.cluster.counts_view import ShardCounts, ShardModel
from scorewatch.cluster.merge import ModelMerger, listed_shards
from scorewatch.cluster.metadata import metadata_message, removal_message
from scorewatch.cluster.reader import ClusterReader
from scorewatch.cluster.routing import Routed, home_shard, route
from scorewatch.cluster.settings import Cluster
from scorewatch.cluster.wire import packed
from scorewatch.config import Config
from scorewatch.counts.recent import RecentResults
from scorewatch.counts.scope import Query
from scorewatch.counts.snapshot import Snapshot
from scorewatch.engine.admission import one_model_too_many
from scorewatch.engine.core import unknown_model
from scorewatch.engine.records import ClientDrops, Remove
from scorewatch.errors import ConfigError, InvalidQuery, ScorewatchError, StorageError
from scorewatch.events import iso
from scorewatch.export import catalogue
from scorewatch.export.samples import Samples
from scorewatch.intake.batches import Refusals
from scorewatch.notify.receivers import receivers_of
from scorewatch.service.base import Receipt, Service, Submission
from scorewatch.service.clock import SteadyClock

# Under the client's own timeout, so that the client gets the reason.
_SEND_TIMEOUT_SECONDS = 8
_CLIENTS_REMEMBERED = 10_000


class ClusterService(Service):
    def __init__(self, config: Config, cluster: Cluster, clock: Callable[[], float]) -> None:
        super().__init__()
        self._config, self._cluster, self._clock = config, cluster, SteadyClock(clock)
        self._producer, self._sending = CheckedProducer(cluster, _SEND_TIMEOUT_SECONDS), threading.Lock()
        # Apart from the events', so that neither waits for the other.
        self._alarms_producer = CheckedProducer(cluster, _SEND_TIMEOUT_SECONDS)
        self._storing = threading.Lock()
        self._drops_sent: dict[tuple[str, str], int] = {}
        self._mergers: dict[str, ModelMerger] = {}
        self._merging = threading.Lock()
        self._recent = RecentResults()
        self._frozen: dict[str, Snapshot] = {}
        self._set_teams(config, receivers_of(config))
        self._reader = ClusterReader(cluster)

    def ingest(
        self, submissions: Sequence[Submission], drops: Sequence[ClientDrops] = ()
    ) -> list[Receipt | ScorewatchError]:
        if not (shards := self._reader.shard_count):
            raise StorageError(self._reader.why_not_caught_up())
        now = self._clock()
        results: list[Receipt | ScorewatchError] = []
        messages = []
        for submission in submissions:
            try:
                routed = self._routed(submission, now, shards)
            except ScorewatchError as error:
                results.append(error)
            else:
                messages += routed.messages
                results.append(Receipt(None, routed.refusals))
        news = [own for own in drops if own.total > self._drops_sent.get((own.model, own.client), 0)]
        self._send([*messages, *((home_shard(own.model, shards), packed(own)) for own in news)])
        if len(self._drops_sent) > _CLIENTS_REMEMBERED:
            self._drops_sent.clear()
        self._drops_sent |= {(own.model, own.client): own.total for own in news}
        return results

    def _routed(self, submission: Submission, now: float, shards: int) -> Routed:
        (model, kind, table), limits = submission, self._config.limits
        if table.length == 0:
            return Routed([], Refusals())
        if self._is_one_too_many(model):
            return Routed([], one_model_too_many(model, table.length, limits))
        return route(model, kind, table, self._config.model(model), now, shards)

    def _is_one_too_many(self, model: str) -> bool:
        if model in self._config.models or self._model_by_shard(model, self._reader.counts.shards):
            return False
        return len(self._names_with_counts()) >= self._config.limits.models

    def _send(self, messages: list[tuple[int, bytes]]) -> dict[int, int]:
        """Returns each shard's last offset, once the brokers have every message."""
        topic = self._cluster.shards
        with self._sending:
            for shard, value in messages:
                self._producer.send(topic, shard, value)
            self._producer.flush()
            return {shard: self._producer.offsets[topic, shard] for shard, _ in messages}

    def _store(self, key: bytes, value: bytes | None) -> None:
        topic = self._cluster.alarms
        # Otherwise a scrape would wait for the send timeout once for each model.
        if self._reader.brokers_are_down:
            raise KafkaUnavailable("the Kafka brokers do not answer: check them, and try again")
        with self._storing:
            self._alarms_producer.send(topic, 0, value, key=key)
            self._alarms_producer.flush()
            self._reader.metadata.apply(key, value, self._alarms_producer.offsets[topic, 0])

    def _shards(self) -> dict[int, ShardCounts]:
        """Raises StorageError while only part of the counts topic is read, as totals would then fall."""
        self.check_readable()
        return self._reader.counts.shards

    def _model_by_shard(self, model: str, shards: dict[int, ShardCounts]) -> dict[int, ShardModel]:
        return {
            shard: counts.models[model]
            for shard, counts in shards.items()
            if model in counts.models and counts.head.offset >= self._reader.metadata.removed_at(model, shard)
        }

    def _names_with_counts(self) -> list[str]:
        shards = self._reader.counts.shards
        seen = {name for counts in shards.values() for name in counts.models}
        return [name for name in seen if self._model_by_shard(name, shards)]

    def now(self) -> float:
        return self._clock()

    def names(self) -> list[str]:
        return [] if self.why_not_ready() else sorted({*self._config.models, *self._names_with_counts()})

    def snapshot(self, model: str) -> Snapshot:
        with self._merging:
            shards, now = self._shards(), self._clock()
            parts = self._model_by_shard(model, shards)
            if not parts and model not in self._config.models:
                self._mergers.pop(model, None)
                raise unknown_model(model, self.names())
            if model not in self._mergers:
                self._mergers[model] = ModelMerger(model, self._config.model(model), self._config.limits)
            merged = self._mergers[model].snapshot(parts, now)
        notes = (*self._shard_notes(shards, now), *merged.notes)
        return dataclasses.replace(
            merged, metadata=self._reader.metadata.of(model), notes=notes, recent=self._recent
        )

    def _missing(self, shards: dict[int, ShardCounts]) -> set[int]:
        return set(range(self._reader.shard_count)) - shards.keys()

    def _stale(self, shards: dict[int, ShardCounts], now: float) -> dict[int, float]:
        """The stale shards, each with the time of its latest counts."""
        clocks = {shard: counts.head.clock for shard, counts in shards.items()}
        return {shard: clock for shard, clock in clocks.items() if now - clock > self._cluster.stale_after}

    def _shard_notes(self, shards: dict[int, ShardCounts], now: float) -> Iterator[str]:
        total = self._reader.shard_count
        if missing := self._missing(shards):
            yield (
                f"The counts are incomplete: {listed_shards(missing)} of {total} missing. "
                "Check that a worker is running."
            )
        if stale := self._stale(shards, now):
            yield (
                f"The counts are behind: {listed_shards(stale)} of {total} stale, the oldest as of "
                f"{iso(min(stale.values()))}. Alarms keep their state. Check the workers and their lag."
            )
        if losing := [shard for shard, counts in shards.items() if counts.head.lost_messages]:
            yield f"Events may be missing: Kafka deleted unread messages of {listed_shards(losing)}."

    def for_alarms(self, snapshot: Snapshot) -> Snapshot:
        """It is frozen while a shard is stale, or lag would look like a stall."""
        model = snapshot.model
        if not (stale := self._stale(self._shards(), snapshot.now)):
            self._frozen.pop(model, None)
            return snapshot
        held = self._frozen.setdefault(model, dataclasses.replace(snapshot, now=max(stale.values())))
        return dataclasses.replace(held, metadata=snapshot.metadata)

    def set_metadata(self, model: str, key: str, value: bytes) -> None:
        self._store(*metadata_message(model, key, value))

    def remove(self, model: str) -> None:
        self._shards()
        if model not in self.names():
            raise unknown_model(model, self.names())
        offsets = self._send([(shard, packed(Remove(model))) for shard in range(self._reader.shard_count)])
        self._store(*removal_message(model, offsets))
        with self._merging:
            self._mergers.pop(model, None)
        self._frozen.pop(model, None)
        self.evaluator.forget(model)
        for key in self._reader.metadata.of(model):
            self._store(*metadata_message(model, key, None))
        self._drops_sent = {}

    def delete_events(self, model: str, query: Query) -> int:
        raise InvalidQuery(
            "on Kafka part of a model cannot be deleted, as its shards cannot agree to all do it or none: "
            "retire the version or list it in shadow_versions, or delete the model and send its history again"
        )

    def check_settings(self, config: Config) -> list[str]:
        if replace(config, notify=(), teams={}) != replace(self._config, notify=(), teams={}):
            raise ConfigError(
                "on Kafka a reload can change only [[notify]] and [teams], as each worker reads the rest at "
                "its start: restart the workers and the servers with the new settings"
            )
        return []

    def apply_settings(self, config: Config) -> None:
        self.check_settings(config)

    def backup(self) -> AbstractContextManager[BinaryIO]:
        raise InvalidQuery("on Kafka the data is in the topics: back up the brokers' disks (docs/kafka.md)")

    def why_not_ready(self) -> str | None:
        # A missing shard leaves it ready: events are still taken, and reports carry the news.
        return self._reader.why_not_caught_up()

    def has_all_counts(self) -> bool:
        # Prometheus would take the sum of some shards for a counter that was reset.
        return not self._missing(self._shards())

    def add_own_samples(self, samples: Samples) -> None:
        shards, now = self._shards(), self._clock()
        down = self._missing(shards).union(self._stale(shards, now))
        for shard in range(self._reader.shard_count):
            samples.add(catalogue.SHARD_UP, {"shard": str(shard)}, int(shard not in down))
        for shard, counts in shards.items():
            samples.add(catalogue.SHARD_AGE, {"shard": str(shard)}, max(now - counts.head.clock, 0))
            samples.add(catalogue.SHARD_LOST, {"shard": str(shard)}, counts.head.lost_messages)
        fullest = max((own.head.disk_share for own in shards.values()), default=0)
        samples.add(catalogue.HELD_SHARE, {}, fullest)
        if stats := self._reader.queue_stats:
            samples.add(catalogue.DEAD_LETTERS, {}, stats.dead_letters)
            for (topic, partition), lag in stats.lag.items():
                samples.add(catalogue.CONSUMER_LAG, {"topic": topic, "partition": str(partition)}, lag)

    def close(self) -> None:
        super().close()
        self._reader.stop()
