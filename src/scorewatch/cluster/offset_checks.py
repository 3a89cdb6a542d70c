"""Refuses state that does not belong to the shards topic.

A shard skips every message up to the offset in its state. That is right only while offsets keep their
meaning. A tool such as MirrorMaker numbers the messages of its copy anew, so a shard would skip events that
it has never counted. Each root and each head therefore records a checksum of the last message applied, and
the message at that offset must still be the same one.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

from confluent_kafka import Consumer, Message

from scorewatch.cluster.clients import offset_range, read_ranges, temporary_reader
from scorewatch.cluster.journal import Root, is_root_key
from scorewatch.cluster.settings import Cluster
from scorewatch.cluster.wire import Head, ShardMessage, Tick, checksum, read_key, unpacked
from scorewatch.engine.records import Ingest
from scorewatch.errors import StorageError

_FIRST_WINDOW = 8


def check_topics(cluster: Cluster, partitions: Mapping[str, int]) -> None:
    """Check the latest state in the changelog and the counts topic: a copy may include only one of them."""
    with temporary_reader(cluster) as reader:
        for topic, read in ((cluster.changelog, _root_in), (cluster.counts, _head_in)):
            found = _latest(reader, topic, range(partitions[topic]), read)
            states = {shard: state for shard, state in found if shard in range(partitions[cluster.shards])}
            _check(reader, cluster, states, f"the state in {topic}")


def check_loaded(cluster: Cluster, shard: int, root: Root) -> None:
    """Check the state that a worker has just recovered, part of which came from its folder."""
    with temporary_reader(cluster) as reader:
        if root.offset >= 0:
            advice = "If the brokers were restored from a backup, delete this worker's folder. Otherwise: "
            _check(reader, cluster, {shard: root}, "the worker's state", advice)
            return
        # Quix Streams recovers only what the group's offsets cover, and Kafka forgets those of an idle group.
        stored = dict(_latest(reader, cluster.changelog, [shard], _root_in)).get(shard)
        # Counting again from offset 0 is safe, unless a root of a later epoch would outrank the new ones.
        if isinstance(stored, Root) and (stored.epoch or offset_range(reader, cluster.shards, shard).start):
            raise StorageError(
                f"the changelog has state that was not recovered, so the offsets of {cluster.group} "
                f"were lost or reset. Stop the workers, delete their folders, and reset its offsets in "
                f"{cluster.shards} to the latest: the shards then read what they missed."
            )


def _check(
    reader: Consumer, cluster: Cluster, states: Mapping[int, Root | Head], whose: str, advice: str = ""
) -> None:
    wrong, last_applied = [], {}
    for shard, state in states.items():
        kept = offset_range(reader, cluster.shards, shard)
        if state.offset >= kept.stop:
            wrong.append(shard)
        elif state.offset in kept:
            last_applied[shard] = range(state.offset, state.offset + 1)
    for message in read_ranges(reader, cluster.shards, last_applied):
        if not _was_applied_last(message.value(), states[message.partition()]):
            wrong.append(message.partition())
    if wrong:
        raise StorageError(
            f"{whose} does not match {cluster.shards}[{min(wrong)}] at offset {states[min(wrong)].offset}, "
            "so events would be skipped. The topic was made anew, has lost its end, or was copied by a tool "
            f"that renumbers messages, such as MirrorMaker. {advice}Go back to the original brokers or a "
            "backup of their disks, or start afresh under another kafka.prefix."
        )


def _was_applied_last(value: bytes | None, state: Root | Head) -> bool:
    if state.checksum is not None:
        return checksum(value or b"") == state.checksum
    # Format 1 has no checksum. But a shard's clock is never behind the message that it applied last.
    try:
        message = unpacked(value or b"", ShardMessage)
    except ValueError:
        return True
    if isinstance(message, Ingest):
        return message.received <= state.clock
    return not isinstance(message, Tick) or message.time <= state.clock


def _latest(
    reader: Consumer,
    topic: str,
    partitions: Iterable[int],
    read: Callable[[Message], tuple[int, Root | Head] | None],
) -> Iterator[tuple[int, Root | Head]]:
    """What `read` finds nearest the end of each partition, in order. It looks back in growing windows."""
    unread = {partition: offset_range(reader, topic, partition) for partition in partitions}
    size = _FIRST_WINDOW
    while unread:
        windows = {partition: offsets[-size:] for partition, offsets in unread.items()}
        unread = {partition: offsets[:-size] for partition, offsets in unread.items() if len(offsets) > size}
        for message in read_ranges(reader, topic, windows):
            with suppress(ValueError):  # scorewatch did not write it.
                if found := read(message):
                    unread.pop(message.partition(), None)
                    yield found
        size *= 4


def _root_in(message: Message) -> tuple[int, Root] | None:
    if not is_root_key(message.key() or b""):
        return None
    return message.partition(), unpacked(message.value() or b"", Root)


def _head_in(message: Message) -> tuple[int, Head] | None:
    shard = read_key(message.key())
    return (shard, unpacked(message.value() or b"", Head)) if isinstance(shard, int) else None
