"""The same engine on Kafka: workers run the shards, and the server merges the counts that they publish.

An event enters at `service` (HTTP) or `event_router` (the events topic). It then goes: `routing` -> the
shards topic -> `shard` -> `publisher` -> the counts topic -> `counts_view` -> `merge` -> a Snapshot.
"""

from importlib.util import find_spec

from scorewatch.errors import ConfigError


def require_kafka_extra() -> None:
    """Call it before importing any module of this package."""
    if find_spec("quixstreams") is None or find_spec("confluent_kafka") is None:
        raise ConfigError("--kafka needs the kafka extra: in a clone, run `pip install '.[kafka]'`")
