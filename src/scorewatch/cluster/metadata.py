"""The alarms topic, which holds each model's metadata (its alarm state) and the removals of models."""

import threading
import zlib

import msgspec

from scorewatch.cluster.wire import MESSAGE_BYTES, packed, unpacked
from scorewatch.errors import StorageError


def metadata_message(model: str, key: str, value: bytes | None) -> tuple[bytes, bytes | None]:
    data = None if value is None else packed(zlib.compress(value, 1))
    if len(data or b"") > MESSAGE_BYTES:
        raise StorageError(f"the alarm state is over {MESSAGE_BYTES:,} bytes: retire versions that are gone")
    return msgspec.json.encode([model, key]), data


def removal_message(model: str, offsets: dict[int, int]) -> tuple[bytes, bytes]:
    """`offsets` has, for each shard, the offset of the message that removes the model."""
    return msgspec.json.encode([model]), packed(offsets)


class MetadataView:
    """The topic's latest values. Thread-safe. A server applies its own messages before it reads them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._offsets: dict[bytes | None, int] = {}
        self._values: dict[str, dict[str, bytes]] = {}
        self._removals: dict[str, dict[int, int]] = {}

    def apply(self, key: bytes | None, value: bytes | None, offset: int) -> None:
        """Raises NewerFormat, or ValueError for a message that no server wrote."""
        model, *name = msgspec.json.decode(key or b"", type=list[str])
        with self._lock:
            if offset <= self._offsets.get(key, -1):
                return
            self._offsets[key] = offset
            if not name:
                self._removals[model] = {} if value is None else unpacked(value, dict[int, int])
            elif value is None:
                self._values.get(model, {}).pop(name[0], None)
            else:
                self._values.setdefault(model, {})[name[0]] = zlib.decompress(unpacked(value, bytes))

    def of(self, model: str) -> dict[str, bytes]:
        with self._lock:
            return dict(self._values.get(model, {}))

    def removed_at(self, model: str, shard: int) -> int:
        """A shard's counts of the model are ignored below this offset."""
        with self._lock:
            return self._removals.get(model, {}).get(shard, -1)
