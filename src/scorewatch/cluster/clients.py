"""Kafka clients with the cluster's settings, and the two things done with them: send, and read a stretch."""

import logging
import time
from collections.abc import Iterator
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from scorewatch.cluster.settings import Cluster
from scorewatch.errors import ConfigError, StorageError

REQUEST_SECONDS = 10
_SECONDS_BETWEEN_REPEATS = 30


class KafkaTrouble(StorageError):
    """The brokers did not answer, or refused. It may pass."""


class _ClientLogFilter(logging.Filter):
    """A client repeats a failure at each retry."""

    def __init__(self) -> None:
        super().__init__()
        self._said_at: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        facility, now = record.getMessage().partition(" ")[0], time.monotonic()
        # One table of settings serves producers and consumers, and each warns of those meant for the other.
        if facility == "CONFWARN":
            return False
        if facility in self._said_at and now - self._said_at[facility] < _SECONDS_BETWEEN_REPEATS:
            return False
        self._said_at[facility] = now
        return True


_client_log = logging.getLogger("scorewatch.kafka")
for _logger in (
    _client_log,
    logging.getLogger("quixstreams.kafka.consumer"),
    logging.getLogger("quixstreams.kafka.producer"),
):
    _logger.addFilter(_ClientLogFilter())


def reason_of(error: Exception) -> str:
    cause = error.args[0] if error.args else error
    return str(cause.str() if isinstance(cause, KafkaError) else error)


def make_client(kind: Any, cluster: Cluster, defaults: dict[str, Any]) -> Any:
    """The user's settings go over the defaults. Raises ConfigError."""
    settings = {"client.id": "scorewatch", **defaults, **cluster.client}
    try:
        return kind({**settings, "bootstrap.servers": cluster.brokers, "logger": _client_log})
    except (KafkaException, TypeError, ValueError) as error:
        raise ConfigError(f"in kafka.client: {reason_of(error)}") from None


def make_reader(cluster: Cluster) -> Consumer:
    """It is given its partitions. It has the group's name, but never joins the group or commits."""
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


def read_stretch(cluster: Cluster, topic: str, partition: int, first: int) -> Iterator[Message]:
    """What is left of a partition from an offset to its present end. Raises KafkaTrouble."""
    reader = make_reader(cluster)
    try:
        start, end = reader.get_watermark_offsets(TopicPartition(topic, partition), REQUEST_SECONDS)
        reader.assign([TopicPartition(topic, partition, max(first, start))])
        while True:
            message = reader.poll(3 * REQUEST_SECONDS)
            if message is None:
                raise KafkaTrouble(f"Kafka gave no answer to a read of {topic}[{partition}]")
            if is_end(message) or message.offset() >= end:
                return
            yield message
    except KafkaException as error:
        raise KafkaTrouble(f"could not read {topic}[{partition}]: {reason_of(error)}") from None
    finally:
        reader.close()


def is_end(message: Message) -> bool:
    """Whether it only marks the end of a partition. Raises KafkaException for any other error."""
    error = message.error()
    if error is not None and error.code() != KafkaError._PARTITION_EOF:
        raise KafkaException(error)
    return error is not None


class Outbox:
    """A producer whose failures are not missed. `put` is safe across threads."""

    def __init__(self, cluster: Cluster, patience: int) -> None:
        """`patience` is how many seconds a message may wait for the brokers."""
        self._cluster = cluster
        self._defaults = {
            "enable.idempotence": True,
            "compression.type": "lz4",
            "message.timeout.ms": 1000 * patience,
        }
        self.producer: Producer = make_client(Producer, cluster, self._defaults)
        self._failure: KafkaError | None = None
        # By topic and partition, the offset of the last message that was confirmed.
        self.offsets: dict[tuple[str, int], int] = {}

    def put(self, topic: str, partition: int, value: bytes | None, **fields: Any) -> None:
        """`fields` are `key` and `headers`. Partition -1 leaves the choice to the client."""
        while True:
            try:
                self.producer.produce(topic, value, partition=partition, on_delivery=self._note, **fields)
            except BufferError:
                self.producer.poll(0.1)
            except KafkaException as error:
                self._failure = self._failure or error.args[0]
                return
            else:
                return

    def _note(self, error: KafkaError | None, message: Message) -> None:
        if error is None:
            self.offsets[message.topic(), message.partition()] = message.offset()
        else:
            self._failure = self._failure or error

    def drain(self) -> None:
        """Wait until the brokers have all that was put. Raises KafkaTrouble."""
        try:
            self.producer.flush()
        except KafkaException as error:
            self._failure = error.args[0]
        failure, self._failure = self._failure, None
        if failure is None:
            return
        if failure.fatal() or failure.code() == KafkaError._FATAL:
            self.producer = make_client(Producer, self._cluster, self._defaults)
        raise KafkaTrouble(
            f"Kafka did not take a message ({failure.str()}): check the brokers, and send it again"
        )
