"""The stored form of a model: named parts, of which a checkpoint writes only those that changed."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from scorewatch.config import Limits, ModelSettings, TaskName
from scorewatch.counts.buckets import Bucket, StoredBucket
from scorewatch.counts.features import FeatureBucket, StoredFeatures
from scorewatch.counts.feed import Feed
from scorewatch.counts.timeline import Timeline
from scorewatch.engine.accumulator import Accumulator
from scorewatch.engine.aging import AgingClock
from scorewatch.engine.codec import decode
from scorewatch.engine.features import FeatureCounter
from scorewatch.engine.ingest import hold_labels
from scorewatch.engine.join import ArenaLayout, Join, SavedJoin, migrated
from scorewatch.engine.model import Counters, Model
from scorewatch.engine.slice_registry import SliceRegistry, SliceRegistryState
from scorewatch.errors import StorageError
from scorewatch.intake.batches import Labels
from scorewatch.runs.run import Run
from scorewatch.runs.space import RunSpace
from scorewatch.tasks.registry import make_task

# By name: a NewRun, a value for `codec.encode` that nothing will change, or None if it is as last saved.
Parts = dict[str, Any]
ReadPart = Callable[[str], bytes | None]
RUNS = "runs"
# A smaller bucket is written whole at each change.
_SPLIT_BYTES = 2**16
# The long runs are one part, which is written whole. So it has only each table's first, which changes least.
_LONG_RUN, _LONG_RUNS_A_TABLE = 4096, 1
# By name: what a part is known by, and how to store it.
_Items = dict[str, tuple[object, Callable[[], object]]]
_Part = TypeVar("_Part")


class NewRun(NamedTuple):
    run: Run


class _SavedCounters(Struct):
    task: TaskName
    classes: list[str]
    timeline: Timeline
    dropped_before: int
    bucket_starts: list[int]
    feature_parts: list[str] = []
    # The starts of the buckets whose long runs are a part of their own.
    split_starts: list[int] = []
    # The join of formats 1 and 2.
    ids: ArenaLayout | None = None
    predictions: ArenaLayout | None = None


class _SavedModel(Struct):
    feed: Feed = field(default_factory=Feed)
    slices: SliceRegistryState = field(default_factory=SliceRegistryState, name="slicer")
    metadata: dict[str, bytes] = field(default={}, name="memos")
    client_drops: dict[str, int] = {}
    counters: _SavedCounters | None = field(default=None, name="stores")
    join: SavedJoin = field(default_factory=SavedJoin)
    clock: AgingClock = field(default_factory=AgingClock)
    # Formats 1 and 2 kept here the labels that came before the task was known, and when.
    early_labels: list[tuple[float, Labels]] = []


def take_changes(model: Model) -> Parts:
    """Those marked as unchanged refer to what the last call gave."""
    join, counters = model.join.state(), None
    items: _Items = {
        f"{RUNS}/{run.summary.name}": (run.summary.name, lambda run=run: NewRun(run))  # type: ignore[misc]
        for run in model.join.runs
    }
    if model.counters:
        own, buckets = model.counters.outcomes, model.counters.outcomes.buckets()
        features = {
            f"features/{one.start}/{one.version}": (one, one.stored)
            for one in model.counters.features.buckets()
        }
        items |= features
        for bucket in buckets:
            is_large = bucket.nbytes > _SPLIT_BYTES
            long, rest = bucket.split(_LONG_RUN, _LONG_RUNS_A_TABLE) if is_large else (None, bucket)
            items |= _parts_of(bucket, long, rest)
        starts = [bucket.start for bucket in buckets]
        split_starts = [start for start in starts if f"buckets/{start}/long" in items]
        task, parts = own.task, (starts, list(features), split_starts)
        counters = _SavedCounters(task.name, list(task.classes), own.timeline, own.dropped_before, *parts)
    state = _SavedModel(
        model.feed.copy(),
        model.slices.state(),
        dict(model.metadata),
        dict(model.client_drops),
        counters,
        join,
        replace(model.clock),
    )
    changes = {name: None if known in model.saved else stored() for name, (known, stored) in items.items()}
    model.saved = {known for known, _ in items.values()}
    return {"state": state, **changes}


def _parts_of(bucket: Bucket, long: Bucket | None, rest: Bucket) -> _Items:
    name = f"buckets/{bucket.start}"
    if long is None:
        return {name: (bucket, rest.stored)}
    known = bucket.start, bucket.end, frozenset(long.runs.items())
    return {name: ((bucket, known), rest.stored), f"{name}/long": (known, long.stored)}


def _read_bucket(model: Model, read: ReadPart, start: int, is_split: bool) -> Bucket:
    rest = Bucket.restored(_decoded(read, f"buckets/{start}", StoredBucket))
    long = Bucket.restored(_decoded(read, f"buckets/{start}/long", StoredBucket)) if is_split else None
    bucket = long.followed_by(rest) if long else rest
    model.saved.update(known for known, _ in _parts_of(bucket, long, rest).values())
    return bucket


def opened(name: str, settings: ModelSettings, limits: Limits, space: RunSpace, read: ReadPart) -> Model:
    """A model that has no parts is new, or was removed after the checkpoint and purged from it."""
    saved = decode(data, _SavedModel) if (data := read("state")) else _SavedModel()
    join = Join(space, saved.join, lambda run: space.restored(run, _required(read, f"{RUNS}/{run.name}")))
    slices, feed = SliceRegistry(saved.slices), saved.feed
    # Formats 1 and 2 had no such clock.
    saved.clock.believed = saved.clock.believed or int(
        max(feed.predictions.last_received or 0, feed.labels.last_received or 0)
    )
    model = Model(
        name, settings, limits, join, slices, saved.feed, saved.clock, saved.metadata, saved.client_drops
    )
    model.saved.update(run.summary.name for run in join.runs)
    if own := saved.counters:
        task = make_task(own.task, settings, own.classes)
        split = set(own.split_starts)
        buckets = [_read_bucket(model, read, start, start in split) for start in own.bucket_starts]
        features = [
            FeatureBucket.restored(_decoded(read, part, StoredFeatures)) for part in own.feature_parts
        ]
        outcomes = Accumulator(task, slices, saved.feed, own.timeline, own.dropped_before, buckets)
        model.counters = Counters(outcomes, FeatureCounter(own.timeline, features))
        model.saved.update(features)
        if own.ids and own.predictions:
            for rows in migrated(
                lambda page: decode(found) if (found := read(page)) else None,
                own.ids,
                own.predictions,
                task.name,
            ):
                join.load(*rows)
    for received, batch in saved.early_labels:
        hold_labels(model, batch, received)
    return model


def _required(read: ReadPart, name: str) -> bytes:
    if (data := read(name)) is None:
        raise StorageError(f"the checkpoint lacks its part {name}")
    return data


def _decoded(read: ReadPart, name: str, shape: type[_Part]) -> _Part:
    return decode(_required(read, name), shape)


def within(read: ReadPart, prefix: str) -> ReadPart:
    return lambda name: read(prefix + name)
