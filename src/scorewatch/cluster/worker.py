"""A worker process. It joins the consumer group, and joins again after an error, until it is stopped."""

import logging
import signal
import threading
from contextlib import suppress
from pathlib import Path

from confluent_kafka import KafkaException
from quixstreams.checkpointing.exceptions import CheckpointConsumerCommitError, CheckpointProducerTimeout
from quixstreams.exceptions import QuixException
from quixstreams.kafka.exceptions import KafkaConsumerException, KafkaProducerDeliveryError
from quixstreams.state.exceptions import InvalidStoreChangelogOffset

from scorewatch.cluster.clients import KafkaUnavailable, reason_of
from scorewatch.cluster.member import GroupMember, OwnedShard
from scorewatch.cluster.offset_checks import check_topics
from scorewatch.cluster.settings import Cluster
from scorewatch.cluster.shutdown import STOP_SIGNALS, limit_shutdown_time
from scorewatch.cluster.topics import Stopped, TopicFinder
from scorewatch.config import Config
from scorewatch.errors import ConfigError, StorageError

log = logging.getLogger("scorewatch")

_PAUSE_SECONDS = 0.5
# After any of these the committed state is sound, and joining the group again goes on from it.
_RETRIABLE_ERRORS = (
    CheckpointConsumerCommitError,
    CheckpointProducerTimeout,
    KafkaConsumerException,
    KafkaException,
    KafkaProducerDeliveryError,
    KafkaUnavailable,
)
# Quix Streams raises a plain RuntimeError for these, when the brokers do not answer during a recovery.
_RETRIABLE_TEXTS = ("Recovery stuck", "Failed to get committed offsets")


class Worker:
    def __init__(self, config: Config, cluster: Cluster, data_dir: Path) -> None:
        self._config, self._cluster, self._data_dir = config, cluster, data_dir
        self._stopping = threading.Event()
        self._finder = TopicFinder(cluster, self._stopping)
        self._member: GroupMember | None = None
        self._has_checked_topics = False
        # Kept across rebalances: a shard that comes back unchanged is not loaded again.
        self._owned: dict[int, OwnedShard] = {}

    @property
    def shard_count(self) -> int:
        member = self._member
        return len(member.assigned) if member else 0

    def why_not_ready(self) -> str | None:
        return None if self._member else f"waiting for {self._finder.waiting_for}"

    def run(self) -> None:
        """Work until SIGTERM or SIGINT. Call it on the main thread."""
        cluster = self._cluster
        names = [cluster.events, cluster.changelog, cluster.counts, cluster.dead_letters]
        limit_shutdown_time()
        with suppress(Stopped):
            while not self._stopping.is_set():
                for number in STOP_SIGNALS:
                    signal.signal(number, lambda *_: self._stopping.set())
                self._join_group(self._finder.partition_counts(names))
                self._stopping.wait(_PAUSE_SECONDS)

    def _join_group(self, partitions: dict[str, int]) -> None:
        cluster = self._cluster
        if partitions[cluster.changelog] != partitions[cluster.shards]:
            raise ConfigError(
                f"the topic {cluster.changelog} has {partitions[cluster.changelog]} partitions: "
                f"make it with {partitions[cluster.shards]}, as {cluster.shards} has"
            )
        try:
            if not self._has_checked_topics:
                check_topics(cluster, partitions)
                self._has_checked_topics = True
            self._member = GroupMember(self._config, cluster, partitions, self._data_dir, self._owned)
            self._member.run(self._stopping)
        except InvalidStoreChangelogOffset:
            raise StorageError(
                f"the folder {self._data_dir} is ahead of the changelog topic, so it is of another cluster: "
                "delete it, or give another --data-dir"
            ) from None
        except (OSError, QuixException, RuntimeError, *_RETRIABLE_ERRORS) as error:
            # What goes wrong in a rebalance comes wrapped.
            cause = error if isinstance(error, _RETRIABLE_ERRORS) else error.__cause__ or error
            if not isinstance(cause, _RETRIABLE_ERRORS) and not str(cause).startswith(_RETRIABLE_TEXTS):
                raise StorageError(
                    f"the worker failed ({cause}). If its folder {self._data_dir} is the cause, "
                    "it is only a cache: delete it, or give another --data-dir."
                ) from None
            if not self._stopping.is_set():
                log.warning("joining the group again, after: %s", reason_of(cause))
        finally:
            self._member = None
