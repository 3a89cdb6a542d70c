"""The same engine on Kafka: workers run the shards, and the server merges what they publish.

An event goes: front or stage -> routing -> the shards topic -> shard -> publisher -> the counts topic ->
board -> merge -> a Snapshot like that of a single engine.
"""

from importlib.util import find_spec

from scorewatch.errors import ConfigError


def require_kafka_extra() -> None:
    """Call it before importing any module of this package."""
    if find_spec("quixstreams") is None or find_spec("confluent_kafka") is None:
        raise ConfigError("--kafka needs the kafka extra: in a clone, run `pip install '.[kafka]'`")
