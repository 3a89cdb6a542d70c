"""The cluster's topics: their settings, and creating, awaiting and checking them."""

import logging
import threading
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic

from scorewatch.cluster.clients import REQUEST_SECONDS, make_client, reason_of
from scorewatch.cluster.settings import Cluster
from scorewatch.errors import ConfigError
from scorewatch.notify.throttle import Throttle

log = logging.getLogger("scorewatch")

_MINUTE_MS, _DAY_MS = 60_000, 86_400_000
_QUEUE = {"cleanup.policy": "delete", "retention.ms": str(7 * _DAY_MS)}
# Compaction keeps a key's last value, which for some seconds after a fail-over is not its highest.
_STATE = {
    "cleanup.policy": "compact",
    "min.compaction.lag.ms": str(10 * _MINUTE_MS),
    "segment.ms": str(10 * _MINUTE_MS),
}
_METADATA_SECONDS = 3
# What a request to create topics meets while the brokers start, or elect a controller.
_RETRIABLE = (
    KafkaError._TIMED_OUT,
    KafkaError._TIMED_OUT_QUEUE,
    KafkaError._TRANSPORT,
    KafkaError.NOT_CONTROLLER,
    KafkaError.REQUEST_TIMED_OUT,
    KafkaError.THROTTLING_QUOTA_EXCEEDED,
)


class TopicPlan(NamedTuple):
    name: str
    partitions: int
    settings: dict[str, str]


class Stopped(Exception):
    """The process was told to stop while it waited."""


def topic_plans(cluster: Cluster, shards: int) -> list[TopicPlan]:
    """The first is the topic whose partitions are the shards."""
    return [
        TopicPlan(cluster.shards, shards, _QUEUE),
        TopicPlan(cluster.events, shards, _QUEUE),
        TopicPlan(cluster.changelog, shards, _STATE),
        # A starting server reads all of it, so it is compacted long before it has doubled.
        TopicPlan(cluster.counts, shards, _STATE | {"min.cleanable.dirty.ratio": "0.1"}),
        TopicPlan(cluster.alarms, 1, _STATE),
        TopicPlan(cluster.dead_letters, 1, _QUEUE | {"retention.ms": str(30 * _DAY_MS)}),
    ]


class TopicFinder:
    """Waits for brokers that are down and topics that are missing, until `stopping` is set."""

    def __init__(self, cluster: Cluster, stopping: threading.Event) -> None:
        self._cluster = cluster
        self._stopping = stopping
        self._producer: Producer = make_client(Producer, cluster, {})
        self._warnings = Throttle(seconds=30)
        self._must_create = cluster.creates_topics
        self._must_check = True
        self._has_controller = False
        self.waiting_for = "the Kafka brokers"

    def partition_counts(self, names: list[str]) -> dict[str, int]:
        """The partitions of the shards topic and of those named. Raises ConfigError or Stopped."""
        cluster = self._cluster
        if self._must_create:
            # With no name, so that a broker which makes topics on demand does not make this one.
            while self._metadata(None) is None:
                pass
            self._create(topic_plans(cluster, cluster.new_shards)[:1])
        counts = {cluster.shards: self._partition_count(cluster.shards)}
        if self._must_create:
            self._create(topic_plans(cluster, counts[cluster.shards])[1:])
            self._must_create = False
        counts |= {name: self._partition_count(name) for name in names}
        if self._must_check:
            compacted = (cluster.changelog, cluster.counts, cluster.alarms)
            self._check_compaction([name for name in names if name in compacted])
            self._must_check = False
        return counts

    def _check_compaction(self, names: list[str]) -> None:
        """Raises ConfigError for a topic that would delete state. It only warns if it may not ask."""
        if not names or not self._has_controller:
            return
        admin = make_client(AdminClient, self._cluster, {})
        resources = [ConfigResource(ConfigResource.Type.TOPIC, name) for name in names]
        for topic, future in admin.describe_configs(resources, request_timeout=REQUEST_SECONDS).items():
            try:
                settings = {name: entry.value for name, entry in future.result().items()}
            except KafkaException as error:
                log.warning("could not check that %s is compacted: %s", topic.name, reason_of(error))
                continue
            policy = settings.get("cleanup.policy", "compact")
            if "delete" not in policy:
                continue
            advice = (
                f"the topic {topic.name} has cleanup.policy={policy}, so Kafka would %s. Run: "
                f"kafka-configs.sh --bootstrap-server {self._cluster.brokers} --alter --topic {topic.name} "
                f"--add-config {','.join(map('='.join, _STATE.items()))}"
            )
            if {settings.get("retention.ms"), settings.get("retention.bytes")} != {"-1"}:
                raise ConfigError(advice % "delete the state in it")
            if "compact" not in policy:
                log.warning(advice, "let it grow without end")

    def _create(self, plans: list[TopicPlan]) -> None:
        while reason := self._try_to_create(plans):
            self._wait("the Kafka brokers to create the topics", reason)

    def _try_to_create(self, plans: list[TopicPlan]) -> str | None:
        """Returns why to try again, if there is a reason."""
        admin = make_client(AdminClient, self._cluster, {})
        replication = self._cluster.replication or -1
        topics = [NewTopic(name, count, replication, config=settings) for name, count, settings in plans]
        for name, future in admin.create_topics(topics, request_timeout=REQUEST_SECONDS).items():
            try:
                future.result()
            except KafkaException as error:
                if error.args[0].code() in _RETRIABLE:
                    return reason_of(error)
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise ConfigError(
                        f"could not create the topic {name} ({reason_of(error)}): "
                        "make the topics beforehand, and pass --no-create-topics"
                    ) from None
            else:
                log.info("created the topic %s", name)
        return None

    def _partition_count(self, name: str) -> int:
        while True:
            if (topics := self._metadata(name)) is None:
                continue
            error, count = topics.get(name, (None, 0))
            if error is None and count:
                return count
            self._wait(f"the topic {name}", error.str() if error else "it has no partitions yet")

    def _metadata(self, name: str | None) -> dict[str, tuple[KafkaError | None, int]] | None:
        try:
            found = self._producer.list_topics(name, timeout=_METADATA_SECONDS)
        except KafkaException as error:
            self._producer.poll(0)  # It logs why, such as a refused password.
            self._wait(f"the Kafka brokers {self._cluster.brokers}", reason_of(error))
            return None
        # Without one, as on librdkafka's mock, an admin call only times out.
        self._has_controller = found.controller_id in found.brokers
        return {own: (topic.error, len(topic.partitions)) for own, topic in found.topics.items()}

    def _wait(self, what: str, why: str) -> None:
        self.waiting_for = what
        if self._warnings.allows(what):
            log.warning("waiting for %s: %s", what, why)
        if self._stopping.wait(1):
            raise Stopped
