"""A worker's membership of the consumer group. Quix Streams assigns shards, commits and recovers state."""

import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from confluent_kafka import TopicPartition
from quixstreams import Application, message_context
from quixstreams.models import TopicAdmin, TopicConfig, TopicManager
from quixstreams.state.rocksdb import RocksDBOptions

from scorewatch.cluster.cache import CacheCleaner, worker_id
from scorewatch.cluster.clients import (
    CheckedProducer,
    KafkaUnavailable,
    client_settings,
    make_reader,
    read_partition,
)
from scorewatch.cluster.dead_letters import DeadLetters, SourceMessage
from scorewatch.cluster.event_gaps import EventGaps
from scorewatch.cluster.event_router import EventRouter
from scorewatch.cluster.offset_checks import check_loaded
from scorewatch.cluster.publisher import Publisher
from scorewatch.cluster.settings import Cluster
from scorewatch.cluster.shard import Shard
from scorewatch.cluster.wire import Tick, packed
from scorewatch.config import Config
from scorewatch.errors import ScorewatchError

log = logging.getLogger("scorewatch")

TICK_SECONDS = _COMMIT_SECONDS = 1.0
_SEND_TIMEOUT_SECONDS = 60
# The state is read only when a shard is loaded, so a large cache would be memory wasted.
_STORE_OPTIONS = RocksDBOptions(write_buffer_size=16 * 2**20, block_cache_size=16 * 2**20)
# After a recovery Quix Streams wrongly reports a TTL migration, and suggests a setting that would harm us.
logging.getLogger("quixstreams.state.rocksdb.partition").addFilter(
    lambda record: "TTL" not in str(record.msg)
)


class _KnownTopics(TopicAdmin):
    """Answers from the metadata already fetched, so that Quix Streams makes no admin call."""

    def __init__(self, cluster: Cluster, partitions: dict[str, int]) -> None:
        super().__init__(cluster.brokers)
        self._partitions = partitions

    def inspect_topics(self, topic_names: list[str], timeout: float = 30) -> dict[str, TopicConfig | None]:
        return {name: TopicConfig(self._partitions[name], 1, {"retention.ms": "-1"}) for name in topic_names}


class _Application(Application):
    """Quix Streams handles SIGTERM while it runs. This passes a stop on to the worker, in `stopping`."""

    stopping: threading.Event

    def stop(self, fail: bool = False) -> None:
        if not fail:
            self.stopping.set()
        super().stop(fail)

    def _on_lost(self, consumer: Any, topic_partitions: list[TopicPartition]) -> None:
        super()._on_lost(consumer, topic_partitions)
        # Quix Streams would go on to commit the work on those partitions, and write to their closed stores.
        self._processing_context.init_checkpoint()  # type: ignore[no-untyped-call]


def _application(cluster: Cluster, partitions: dict[str, int], data_dir: Path) -> _Application:
    consumer = {"client.id": f"scorewatch-{worker_id(data_dir)}", "fetch.wait.max.ms": 100}
    # By default, a client whose queue has filled up stops fetching for a whole second.
    consumer["fetch.queue.backoff.ms"] = 100
    return _Application(
        cluster.brokers,
        consumer_group=cluster.group,
        auto_offset_reset="earliest",
        commit_interval=_COMMIT_SECONDS,
        consumer_poll_timeout=_COMMIT_SECONDS / 4,
        consumer_extra_config=client_settings(cluster, consumer),
        producer_extra_config=client_settings(cluster, {"compression.type": "lz4"}),
        state_dir=data_dir,
        rocksdb_options=_STORE_OPTIONS,
        topic_manager=TopicManager(
            _KnownTopics(cluster, partitions), cluster.group, auto_create_topics=False
        ),
        broker_availability_timeout=0,
        loglevel=None,
        # The worker reports each of these once, when it decides whether to go on.
        on_consumer_error=lambda *_: False,
        on_processing_error=lambda *_: False,
    )


@dataclass
class OwnedShard:
    """A shard, with the store partition and the transaction that it was last used under."""

    shard: Shard
    publisher: Publisher | None = None
    partition: object = None
    transaction: object = None
    has_cleaned_up: bool = False


class GroupMember:
    def __init__(
        self,
        config: Config,
        cluster: Cluster,
        partitions: dict[str, int],
        data_dir: Path,
        owned: dict[int, OwnedShard],
    ) -> None:
        self._config, self._cluster, self._partitions, self._owned = config, cluster, partitions, owned
        self._producer = CheckedProducer(cluster, _SEND_TIMEOUT_SECONDS)
        self._dead_letters = DeadLetters(self._producer, cluster.dead_letters)
        self._leaving = threading.Event()
        self._cleaner = ThreadPoolExecutor(1, "scorewatch-cleanup")
        self._data_dir = data_dir
        self._app = app = _application(cluster, partitions, data_dir)
        self._reader, self._cache = make_reader(cluster), CacheCleaner()
        gaps = EventGaps(self._reader, cluster.events)
        self._router = EventRouter(cluster, config, partitions[cluster.shards], self._producer, gaps)
        app.dataframe(app.topic(cluster.events, value_deserializer="bytes")).sink(self._router)
        frame = app.dataframe(app.topic(cluster.shards, value_deserializer="bytes"))
        frame.register_store()
        frame.update(self._on_message)
        self._stream, self._context = frame.stream_id, frame.processing_context
        self._store = self._context.state_manager.get_store(self._stream)
        # By shard. Quix Streams keeps it up to date.
        self.assigned = self._store.partitions

    def run(self, stopping: threading.Event) -> None:
        self._app.stopping = stopping
        ticker = threading.Thread(target=self._tick, name="scorewatch-tick", daemon=True)
        ticker.start()
        try:
            if not stopping.is_set():
                self._app.run()
        finally:
            self._leaving.set()
            ticker.join()
            self._cleaner.shutdown(cancel_futures=True)
            self._producer.client.flush(_COMMIT_SECONDS)
            self._reader.close()

    def _tick(self) -> None:
        """Send each shard the time every second, so that an idle one also expires events and publishes."""
        while not self._leaving.wait(TICK_SECONDS):
            # A flush waits for an empty queue, which ticks for a broker that is down would never leave it.
            if self._router.is_flushing:
                continue
            for index in list(self.assigned):
                self._producer.send(self._cluster.shards, index, packed(Tick(time.time())))

    def _on_message(self, value: bytes | None) -> None:
        context = message_context()
        index, offset = context.partition, context.offset

        def discard(at: int, unusable: bytes | None, reason: str) -> None:
            self._dead_letters.put(SourceMessage(context.topic, index, at, None, unusable), reason)

        try:
            own = self._owned_shard(index, offset)
            own.shard.process(self._with_missed(index, own.shard.root.offset + 1, offset, value), discard)
        except BaseException as error:
            self._owned.pop(index, None)
            if isinstance(error, ScorewatchError):
                raise type(error)(f"in shard {index}, {error}") from None
            raise
        if own.publisher is None:
            own.publisher, own.has_cleaned_up = self._new_publisher(index, offset), False
        if own.publisher.is_due:
            own.publisher.publish(own.shard)

    def _owned_shard(self, index: int, offset: int) -> OwnedShard:
        # A stateful step would get the state of its message's key; a shard's is that of the partition.
        transaction = self._context.checkpoint.get_store_transaction(self._stream, index)
        owned = self._owned
        if index in owned and owned[index].transaction is transaction:
            return owned[index]
        state: Any = transaction.as_state(prefix=b"shard")
        for gone in owned.keys() - self.assigned.keys():
            del owned[gone]
        self._cache.clean(self._store, self._partitions[self._cluster.shards])
        if index in owned and not owned[index].shard.journal.continues_in(state):
            del owned[index]
        if index not in owned:
            owned[index] = OwnedShard(self._load(index, state))
        own = owned[index]
        if own.partition is not self.assigned[index]:
            # Another worker may have had the shard meanwhile, and cleared what this one had published.
            own.partition, own.publisher = self.assigned[index], None
            log.info("running shard %d from offset %d, with %d events held", index, offset, own.shard.held)
        elif own.publisher and not own.has_cleaned_up:
            own.has_cleaned_up = True
            self._cleaner.submit(self._delete_old_counts, index, own.publisher)
        own.transaction = transaction
        own.shard.journal.delete_garbage()
        return own

    def _load(self, index: int, state: Any) -> Shard:
        shard = Shard(state, self._config, self._partitions[self._cluster.shards], folder=self._data_dir)
        check_loaded(self._cluster, index, shard.root)
        return shard

    def _with_missed(
        self, index: int, first: int, offset: int, value: bytes | None
    ) -> Iterator[tuple[int, bytes | None]]:
        """Yields this message, preceded by any committed ones that the recovered state has not applied."""
        if first < offset:
            log.warning(
                "shard %d lacks the offsets %d to %d: reading what is left of them", index, first, offset - 1
            )
            messages = read_partition(self._cluster, self._cluster.shards, index, first)
            yield from takewhile(
                lambda pair: pair[0] < offset, ((one.offset(), one.value()) for one in messages)
            )
        yield offset, value

    def _counts_partition(self, index: int) -> int:
        return index % self._partitions[self._cluster.counts]

    def _new_publisher(self, index: int, offset: int) -> Publisher:
        topic, partition = self._cluster.counts, self._counts_partition(index)
        return Publisher(
            index, offset, lambda key, value: self._producer.send(topic, partition, value, key=key)
        )

    def _delete_old_counts(self, index: int, publisher: Publisher) -> None:
        """Delete what the shard's earlier owners published to the counts topic."""
        topic, partition = self._cluster.counts, self._counts_partition(index)
        messages = takewhile(
            lambda _: not self._leaving.is_set(), read_partition(self._cluster, topic, partition, 0)
        )
        try:
            for key in publisher.obsolete_keys((own.key(), own.value()) for own in messages):
                self._producer.send(topic, partition, None, key=key)
        except KafkaUnavailable as error:
            log.warning("the old counts of shard %d stay until its next rebalance: %s", index, error)
