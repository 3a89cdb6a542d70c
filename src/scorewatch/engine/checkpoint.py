"""The stored form of a model: named parts, of which a checkpoint writes only those that changed."""

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct, field

from scorewatch.config import TaskName
from scorewatch.counts.feed import Feed
from scorewatch.counts.timeline import Timeline
from scorewatch.engine.arena import ArenaLayout
from scorewatch.engine.codec import decode
from scorewatch.engine.slice_registry import SliceRegistryState
from scorewatch.errors import StorageError
from scorewatch.intake.batches import Labels

# By name: a value for `codec.encode` that nothing will change, or None for a part that is as last saved.
Parts = dict[str, Any]
ReadPart = Callable[[str], bytes | None]
_Part = TypeVar("_Part")


class SavedStore(Struct):
    task: TaskName
    classes: list[str]
    timeline: Timeline
    dropped_before: int
    bucket_starts: list[int]
    ids: ArenaLayout
    predictions: ArenaLayout
    feature_parts: list[str] = []


class ProvisionalClass(Struct, frozen=True, array_like=True):
    name: str
    labels: int = 0
    last_received: float = 0


class SavedModel(Struct):
    feed: Feed
    slices: SliceRegistryState = field(name="slicer")
    early_labels: list[tuple[float, Labels]]
    metadata: dict[str, bytes] = field(name="memos")
    client_drops: dict[str, int]
    store: SavedStore | None = field(default=None, name="stores")
    provisional_classes: dict[int, ProvisionalClass] = {}


def required(read: ReadPart, name: str, shape: type[_Part]) -> _Part:
    if (data := read(name)) is None:
        raise StorageError(f"the checkpoint lacks its part {name}")
    return decode(data, shape)


def within(read: ReadPart, prefix: str) -> ReadPart:
    return lambda name: read(prefix + name)
