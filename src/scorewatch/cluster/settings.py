"""The `[kafka]` settings, and the checks that a cluster adds to the models' settings."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from msgspec import Meta, Struct

from scorewatch.config import Config, duration_seconds, read_section
from scorewatch.engine.core import configure_record
from scorewatch.errors import ConfigError
from scorewatch.events import BadValue, shown
from scorewatch.service.base import NO_ROWS_ON_KAFKA
from scorewatch.tasks.two_classes import learns_negative_class

# Exact counts depend on these, or they come from another setting.
_FIXED = frozenset(
    {
        "acks",
        "auto.offset.reset",
        "bootstrap.servers",
        "delivery.report.only.error",
        "enable.auto.commit",
        "enable.auto.offset.store",
        "enable.idempotence",
        "enable.partition.eof",
        "group.id",
        "group.protocol",
        "metadata.broker.list",
        "partition.assignment.strategy",
        "request.required.acks",
        "transactional.id",
    }
)
# librdkafka takes any setting as text, but Quix Streams calculates with this one.
_POLL_INTERVAL = "max.poll.interval.ms"


class _KafkaSection(Struct, frozen=True):
    prefix: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}\Z")] = "scorewatch"
    shards: Annotated[int, Meta(ge=1, le=1024)] = 12
    replication: Annotated[int, Meta(ge=1)] | None = None
    stale_after: str = "60s"
    client: dict[str, Any] = {}
    client_from_env: dict[str, Any] = {}


@dataclass(frozen=True)
class Cluster:
    """Where the cluster is, and what its topics are called."""

    brokers: str
    creates_topics: bool
    prefix: str
    # These two are used only to create topics.
    new_shards: int
    replication: int | None
    stale_after: int
    client: dict[str, str | int] = field(repr=False)

    @property
    def group(self) -> str:
        return f"{self.prefix}.workers"

    @property
    def events(self) -> str:
        return f"{self.prefix}.events"

    @property
    def shards(self) -> str:
        return f"{self.prefix}.shards"

    @property
    def changelog(self) -> str:
        """Quix Streams chooses this name."""
        return f"changelog__{self.group}--{self.shards}--default"

    @property
    def counts(self) -> str:
        return f"{self.prefix}.counts"

    @property
    def alarms(self) -> str:
        return f"{self.prefix}.alarms"

    @property
    def dead_letters(self) -> str:
        return f"{self.prefix}.dead-letters"


def cluster_of(config: Config, brokers: str, *, creates_topics: bool) -> Cluster:
    """Raises ConfigError. No message shows the value of a client setting."""
    if not brokers.strip():
        raise ConfigError("--kafka is empty: give the brokers, such as kafka-1:9092,kafka-2:9092")
    section = read_section(config.kafka, _KafkaSection, "kafka")
    _check_models(config)
    try:
        stale_after = duration_seconds(section.stale_after, "stale_after")
    except BadValue as error:
        raise ConfigError(f"in kafka, {error}") from None
    client: dict[str, str | int] = dict(_flattened(section.client))
    for name, variable in _flattened(section.client_from_env):
        if variable not in os.environ:
            raise ConfigError(
                f"the environment variable that kafka.client_from_env names for {shown(name)} "
                "is not set: set it, or remove the line"
            )
        client[name] = os.environ[variable]
    if fixed := sorted(_FIXED & client.keys()):
        raise ConfigError(f"scorewatch sets the Kafka client's {shown(fixed[0])} itself: remove it")
    if _POLL_INTERVAL in client:
        try:
            client[_POLL_INTERVAL] = int(client[_POLL_INTERVAL])
        except ValueError:
            raise ConfigError(f"give the Kafka client's {shown(_POLL_INTERVAL)} as a whole number") from None
    return Cluster(
        brokers.strip(),
        creates_topics,
        section.prefix,
        section.shards,
        section.replication,
        stale_after,
        client,
    )


def _flattened(table: Mapping[str, Any], path: str = "") -> Iterator[tuple[str, str]]:
    """TOML reads an unquoted `sasl.username` as a table within a table."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{path}{key}.")
        elif isinstance(value, str | int | float):
            yield f"{path}{key}", str(value).lower() if isinstance(value, bool) else str(value)
        else:
            raise ConfigError(f"give the Kafka client's {shown(path + key)} as text, a number or a boolean")


def _check_models(config: Config) -> None:
    configure_record(config)
    for place, settings in config.sections():
        if settings.keep_rows:
            raise ConfigError(f"in {place}, remove keep_rows: {NO_ROWS_ON_KAFKA}")
        if learns_negative_class(settings):
            raise ConfigError(
                f"in {place}, the negative class has no name, and on Kafka each shard could learn "
                f"another: add classes = [NEGATIVE, {shown(settings.positive)}]"
            )
