"""Kafka clients with the cluster's settings: a producer that reports failures, and a partition reader."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from scorewatch.cluster.settings import Cluster
from scorewatch.errors import ConfigError, StorageError
from scorewatch.notify.throttle import Throttle

REQUEST_SECONDS = 10


class KafkaUnavailable(StorageError):
    """The brokers did not answer, or refused a request. A retry may succeed."""


def _limit_repeats(logger: logging.Logger) -> None:
    """librdkafka repeats a failure at each retry."""
    throttle = Throttle(seconds=30)

    def is_written(record: logging.LogRecord) -> bool:
        facility = record.getMessage().partition(" ")[0]
        # One table of settings serves producers and consumers, and each warns of those meant for the other.
        return facility != "CONFWARN" and throttle.allows(facility)

    logger.addFilter(is_written)


_client_log = logging.getLogger("scorewatch.kafka")
for _name in (_client_log.name, "quixstreams.kafka.consumer", "quixstreams.kafka.producer"):
    _limit_repeats(logging.getLogger(_name))


def reason_of(error: BaseException) -> str:
    cause = error.args[0] if error.args else error
    return str(cause.str() if isinstance(cause, KafkaError) else error)


def client_settings(cluster: Cluster, defaults: dict[str, Any]) -> dict[str, Any]:
    """The user's settings override the defaults."""
    # A topic made on demand is not compacted, so the broker would delete the state in it after a week.
    return {"client.id": "scorewatch", "allow.auto.create.topics": False, **defaults, **cluster.client}


def make_client(kind: Any, cluster: Cluster, defaults: dict[str, Any]) -> Any:
    """Raises ConfigError."""
    settings = client_settings(cluster, defaults)
    try:
        return kind({**settings, "bootstrap.servers": cluster.brokers, "logger": _client_log})
    except (KafkaException, TypeError, ValueError) as error:
        if "GSSAPI" in reason_of(error):
            raise ConfigError(
                "in kafka.client, sasl.mechanism is GSSAPI (Kerberos), which is its default, but the "
                "confluent-kafka wheel lacks it: set it to SCRAM-SHA-512, SCRAM-SHA-256, PLAIN or OAUTHBEARER"
            ) from None
        raise ConfigError(f"in kafka.client: {reason_of(error)}") from None


def make_reader(cluster: Cluster) -> Consumer:
    """A consumer to assign partitions to. It can read the group's offsets, but never joins or commits."""
    defaults = {
        "group.id": cluster.group,
        "enable.auto.commit": False,
        "auto.offset.reset": "earliest",
        "enable.partition.eof": True,
        "fetch.wait.max.ms": 100,
        "fetch.queue.backoff.ms": 100,
    }
    reader: Consumer = make_client(Consumer, cluster, defaults)
    return reader


@contextmanager
def temporary_reader(cluster: Cluster) -> Iterator[Consumer]:
    """A reader that is closed afterwards, and whose failures become KafkaUnavailable."""
    with closing(make_reader(cluster)) as reader:
        try:
            yield reader
        except KafkaException as error:
            raise KafkaUnavailable(f"could not read from Kafka: {reason_of(error)}") from None


def offset_range(reader: Consumer, topic: str, partition: int) -> range:
    """The offsets from the start of a partition's log to its end."""
    return range(*reader.get_watermark_offsets(TopicPartition(topic, partition), REQUEST_SECONDS))


def read_ranges(reader: Consumer, topic: str, ranges: Mapping[int, range]) -> Iterator[Message]:
    """The messages that each partition still has at these offsets."""
    unread = {partition: offsets for partition, offsets in ranges.items() if offsets}
    reader.assign([TopicPartition(topic, partition, offsets.start) for partition, offsets in unread.items()])
    while unread:
        message = reader.poll(3 * REQUEST_SECONDS)
        if message is None:
            raise KafkaUnavailable(f"Kafka gave no answer to a read of {topic}[{min(unread)}]")
        has_ended, partition = is_end(message), message.partition()
        if partition not in unread:
            continue
        if not has_ended and message.offset() in unread[partition]:
            yield message
        if has_ended or message.offset() >= unread[partition][-1]:
            del unread[partition]
            reader.incremental_unassign([TopicPartition(topic, partition)])


def read_partition(cluster: Cluster, topic: str, partition: int, first: int) -> Iterator[Message]:
    """A partition's messages, from offset `first` to its present end. Raises KafkaUnavailable."""
    with temporary_reader(cluster) as reader:
        kept = offset_range(reader, topic, partition)
        yield from read_ranges(reader, topic, {partition: range(max(first, kept.start), kept.stop)})


def is_end(message: Message) -> bool:
    """Whether it only marks the end of a partition. Raises KafkaException for any other error."""
    error = message.error()
    if error is not None and error.code() != KafkaError._PARTITION_EOF:
        raise KafkaException(error)
    return error is not None


class CheckedProducer:
    """A producer whose `flush` raises if any message was not delivered. `send` is thread-safe."""

    def __init__(self, cluster: Cluster, timeout_seconds: int) -> None:
        self._cluster = cluster
        self._defaults = {
            "enable.idempotence": True,
            "compression.type": "lz4",
            "message.timeout.ms": 1000 * timeout_seconds,
        }
        self.client: Producer = make_client(Producer, cluster, self._defaults)
        self._failure: KafkaError | None = None
        # By topic and partition, the offset of the last message that was confirmed.
        self.offsets: dict[tuple[str, int], int] = {}

    def send(self, topic: str, partition: int, value: bytes | None, **fields: Any) -> None:
        """`fields` are `key` and `headers`. Partition -1 leaves the choice to the client."""
        while True:
            try:
                self.client.produce(topic, value, partition=partition, on_delivery=self._record, **fields)
                return
            except BufferError:
                self.client.poll(0.1)
            except KafkaException as error:
                self._failure = self._failure or error.args[0]
                return

    def _record(self, error: KafkaError | None, message: Message) -> None:
        if error is None:
            self.offsets[message.topic(), message.partition()] = message.offset()
        else:
            self._failure = self._failure or error

    def flush(self) -> None:
        """Wait until the brokers have every message sent so far. Raises KafkaUnavailable."""
        try:
            self.client.flush()
        except KafkaException as error:
            self._failure = error.args[0]
        failure, self._failure = self._failure, None
        if failure is None:
            return
        if failure.fatal() or failure.code() == KafkaError._FATAL:
            self.client = make_client(Producer, self._cluster, self._defaults)
        raise KafkaUnavailable(
            f"Kafka did not take a message ({failure.str()}): check the brokers, and send it again"
        )
