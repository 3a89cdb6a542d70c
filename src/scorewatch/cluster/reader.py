"""The server's background threads, which read the counts and alarms topics and measure the workers' lag."""

import logging
import threading
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

from scorewatch.cluster.clients import is_end, make_reader, reason_of
from scorewatch.cluster.counts_view import CountsView
from scorewatch.cluster.metadata import MetadataView
from scorewatch.cluster.settings import Cluster
from scorewatch.cluster.topics import Stopped, TopicFinder
from scorewatch.errors import ConfigError, ScorewatchError
from scorewatch.events import printable
from scorewatch.notify.throttle import Throttle

log = logging.getLogger("scorewatch")

_POLL_SECONDS = 0.2
_MESSAGES_A_POLL = 1000
_STATS_SECONDS = 5.0
_QUERY_SECONDS = 3
_UNREACHABLE = (
    KafkaError._TIMED_OUT,
    KafkaError._TRANSPORT,
    KafkaError._ALL_BROKERS_DOWN,
    KafkaError._WAIT_COORD,
)


class QueueStats(NamedTuple):
    # By topic and partition.
    lag: dict[tuple[str, int], int]
    dead_letters: int


class ClusterReader:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._stopping = cluster, threading.Event()
        self._finder = TopicFinder(cluster, self._stopping)
        # Made now, so that a wrong setting stops the start.
        self._readers = make_reader(cluster), make_reader(cluster)
        self._partitions: dict[str, int] = {}
        self._failure: str | None = None
        self._unread: set[tuple[str, int]] | None = None
        self._warnings = Throttle(seconds=60)
        self._threads = [
            threading.Thread(target=target, name="scorewatch-read", daemon=True)
            for target in (self._read_topics, self._measure_lag)
        ]
        self.counts, self.metadata = CountsView(), MetadataView()
        # None while the brokers do not answer.
        self.queue_stats: QueueStats | None = None
        self.brokers_are_down = False
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    @property
    def shard_count(self) -> int:
        """0 until the topics are found."""
        return self._partitions.get(self._cluster.shards, 0)

    def why_not_caught_up(self) -> str | None:
        if self._failure:
            return self._failure
        if self._unread is None:
            return f"the server is waiting for {self._finder.waiting_for}: ask again shortly"
        return "the server is reading the shards' counts: ask again shortly" if self._unread else None

    def _read_topics(self) -> None:
        with closing(self._readers[0]) as reader:
            try:
                self._find_topics()
                self._read(reader)
            except Stopped:
                pass
            except Exception as error:
                self._failure = f"the server has stopped reading the shards' counts: {error}"
                log.error("%s", self._failure, exc_info=not isinstance(error, ScorewatchError))

    def _find_topics(self) -> None:
        cluster = self._cluster
        while not self._partitions:
            try:
                names = [cluster.events, cluster.counts, cluster.alarms, cluster.dead_letters]
                self._partitions = self._finder.partition_counts(names)
            except ConfigError as error:
                self._failure = str(error)
                log.error("%s", error)
                if self._stopping.wait(_STATS_SECONDS):
                    raise Stopped from None
        self._failure = None

    def _read(self, reader: Consumer) -> None:
        cluster = self._cluster
        unread = {
            (cluster.alarms, 0),
            *((cluster.counts, at) for at in range(self._partitions[cluster.counts])),
        }
        reader.assign([TopicPartition(*partition, OFFSET_BEGINNING) for partition in unread])
        self._unread = unread
        while not self._stopping.is_set():
            ends = set()
            for message in reader.consume(_MESSAGES_A_POLL, _POLL_SECONDS):
                with self._skipping_bad_messages():
                    if is_end(message):
                        ends.add((message.topic(), message.partition()))
                    elif message.topic() == cluster.counts:
                        self.counts.apply(message.key(), message.value())
                    else:
                        self.metadata.apply(message.key(), message.value(), message.offset())
            if unread <= ends:
                with self._skipping_bad_messages():
                    self.counts.refresh()
                if unread:
                    log.info("read the counts of %d of %d shards", len(self.counts.shards), self.shard_count)
            unread -= ends

    @contextmanager
    def _skipping_bad_messages(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            if error.args[0].fatal():
                raise
            self._warn(f"could not read from Kafka: {reason_of(error)}")
        except (ValueError, zlib.error) as error:
            self._warn(f"passing over a message that scorewatch did not write: {printable(str(error))}")

    def _warn(self, text: str) -> None:
        if self._warnings.allows():
            log.warning("%s", text)

    def _measure_lag(self) -> None:
        """It asks the brokers, so that the lag is right with no worker running."""
        with closing(self._readers[1]) as reader:
            while not self._stopping.wait(_STATS_SECONDS if self.queue_stats else 1):
                try:
                    self.queue_stats = self._queue_stats(reader) if self._partitions else None
                    self.brokers_are_down = False
                except KafkaException as error:
                    self.queue_stats = None
                    self.brokers_are_down = error.args[0].code() in _UNREACHABLE
                reader.poll(0)

    def _queue_stats(self, reader: Consumer) -> QueueStats:
        def partitions(*topics: str) -> list[TopicPartition]:
            return [TopicPartition(topic, at) for topic in topics for at in range(self._partitions[topic])]

        lag = {}
        for own in reader.committed(partitions(self._cluster.events, self._cluster.shards), _QUERY_SECONDS):
            start, end = reader.get_watermark_offsets(own, _QUERY_SECONDS)
            lag[own.topic, own.partition] = max(end - max(own.offset, start), 0)
        ends = [
            reader.get_watermark_offsets(own, _QUERY_SECONDS)[1]
            for own in partitions(self._cluster.dead_letters)
        ]
        return QueueStats(lag, sum(ends))
