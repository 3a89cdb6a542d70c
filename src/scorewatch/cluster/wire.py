"""The messages of the cluster's own topics. They are stored data, so each starts with a format version."""

from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import Struct
from xxhash import xxh32_intdigest

from scorewatch.config import ModelSettings, TaskName
from scorewatch.counts.buckets import StoredBucket
from scorewatch.counts.feed import Feed
from scorewatch.counts.slices import Slice
from scorewatch.counts.timeline import Timeline
from scorewatch.engine.codec import decode, encode
from scorewatch.engine.records import ClientDrops, Ingest, Remove
from scorewatch.errors import StorageError

# Raise it with any change, here or in the engine's records and checkpoints, that an older release could
# not read, and keep reading every older version.
FORMAT_VERSION = 3
_MAGIC = b"\x00sw"
# Under the 1,000,000 bytes that clients and brokers take by default, with room for a key and headers.
MESSAGE_BYTES = 900_000


class NewerFormat(StorageError):
    """A newer release wrote the message. Skipping it would lose events, so its reader stops."""


def packed(value: object) -> bytes:
    return _MAGIC + bytes([FORMAT_VERSION]) + encode(value)


def unpacked(data: bytes, shape: Any) -> Any:
    """Raises NewerFormat, or ValueError for what scorewatch did not write."""
    if len(data) <= len(_MAGIC) or not data.startswith(_MAGIC):
        raise ValueError("it is not in scorewatch's own format")
    if (version := data[len(_MAGIC)]) > FORMAT_VERSION:
        raise NewerFormat(
            f"the topics hold format {version}, and this scorewatch reads up to {FORMAT_VERSION}: upgrade it"
        )
    return decode(data[len(_MAGIC) + 1 :], shape)


def checksum(data: bytes) -> int:
    """32 bits, and never 0."""
    return xxh32_intdigest(data) or 1


def pieces_of(data: bytes) -> list[bytes]:
    """Cut data into messages. Only the last is short, and none is empty, which some clients read as null."""
    data += b"."
    data += b"\0" * (len(data) % MESSAGE_BYTES == 0)
    return [data[start : start + MESSAGE_BYTES] for start in range(0, len(data), MESSAGE_BYTES)]


def joined(piece_at: Callable[[int], bytes | None]) -> bytes | None:
    """The reverse of `pieces_of`; None if a piece is missing."""
    pieces: list[bytes] = []
    while not pieces or len(pieces[-1]) == MESSAGE_BYTES:
        if (piece := piece_at(len(pieces))) is None:
            return None
        pieces.append(piece)
    return b"".join(pieces).removesuffix(b"\0")[:-1]


# The shards topic.


class Tick(Struct, tag="tick"):
    """Time reaches a shard in line with its events, so that a backlog expires nothing early."""

    time: float


class LostEvents(Struct, tag="lost_events"):
    """Kafka deleted the offsets from `start` up to `end` of an events partition before they were read."""

    partition: int
    start: int
    end: int


ShardMessage = Ingest | ClientDrops | Remove | Tick | LostEvents


# The counts topic. A shard's counts are a tree of blobs under one Head. A blob's key has a number, which its
# writer uses again once the blob is deleted, so that compaction leaves few keys. A parent refers to a blob by
# number and checksum, so a reader never mixes the blobs of two publications.

_NUMBER_BITS = 32


def blob_reference(number: int, data: bytes) -> int:
    return checksum(data) << _NUMBER_BITS | number


def blob_number(reference: int) -> int:
    return reference % (1 << _NUMBER_BITS)


def refers_to(reference: int, data: bytes) -> bool:
    """Format 1 used no number twice, and its references have no checksum."""
    return reference >> _NUMBER_BITS in (0, checksum(data))


class Head(Struct):
    writer: str
    # In the shards topic: the counts are of all its messages up to this one.
    offset: int
    clock: float
    lost_messages: int
    # A dict of model name to the reference of its ModelBlob.
    models: int
    # Of the message at `offset`. Format 1 has none.
    checksum: int | None = None
    # How much of its limit on disk the shard's join has.
    disk_share: float = 0


class ModelBlob(Struct):
    names: int
    timeline: Timeline
    feed: Feed
    buckets: list[int]
    # Each is a StoredFeatures.
    features: list[int] = []


class NamesBlob(Struct):
    """What one shard's codes for a model stand for."""

    settings: ModelSettings
    task: TaskName | None
    classes: list[str]
    slices: list[Slice | None]


class BucketBlob(Struct):
    """A long run is a blob of its own, a pair of arrays, so that a few late labels do not resend it."""

    short: StoredBucket
    long: list[tuple[str, int]]


class BlobKey(NamedTuple):
    shard: int
    # "OFFSET-RANDOM": one Publisher, with the offset at which its worker took the shard.
    writer: str
    number: int
    piece: int

    def encoded(self) -> bytes:
        return "/".join(map(str, self)).encode()

    @property
    def first_offset(self) -> int:
        return int(self.writer.partition("-")[0])


def head_key(shard: int) -> bytes:
    return str(shard).encode()


def read_key(key: bytes | None) -> int | BlobKey:
    """A Head's shard, or a BlobKey. Raises ValueError."""
    shard, *rest = (key or b"").decode().split("/")
    if not rest:
        return int(shard)
    writer, number, piece = rest
    int(writer.partition("-")[0])
    return BlobKey(int(shard), writer, int(number), int(piece))
