"""One model's counts from all shards, as the snapshot that a single engine would give."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scorewatch.cluster.counts_view import ShardModel
from scorewatch.cluster.feeds import summed_feed
from scorewatch.cluster.folding import fitted_slices
from scorewatch.cluster.recoding import Recoding, SourceBuckets, difference
from scorewatch.cluster.wire import NamesBlob
from scorewatch.config import Limits, ModelSettings
from scorewatch.counts.buckets import Bucket
from scorewatch.counts.features import FeatureBucket, regrouped
from scorewatch.counts.slices import LEFT_OUT, Slice, Slices
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.tables import EVENTS, PLANES
from scorewatch.counts.timeline import Timeline, ages_kept, widest
from scorewatch.counts.unlabelling import stored_tables
from scorewatch.engine.aging import AgingClock
from scorewatch.errors import ConfigError
from scorewatch.events import MAX_CLASSES, OTHER
from scorewatch.tasks.base import FREE_CLASS, Task
from scorewatch.tasks.registry import DEFAULT_TASK, make_task

ShardModels = Mapping[int, ShardModel]


class _MergedBucket(NamedTuple):
    sources: SourceBuckets
    bucket: Bucket


class ModelMerger:
    """Merges incrementally: a bucket that no shard changed stays the same object. Not thread-safe."""

    def __init__(self, name: str, settings: ModelSettings, limits: Limits) -> None:
        self._name, self._settings, self._limits = name, settings, limits
        self._ages = ages_kept(settings)
        self._task: Task | None = None
        self._clock = AgingClock()
        self._timeline = Timeline()
        # Codes are only added, as merged runs and their cached sums go on using them.
        self._class_codes: dict[str, int] = {}
        self._slice_codes: dict[Slice, int] = {}
        self._version_codes: dict[str, int] = {}
        self._slices = Slices()
        self._recodings: dict[int, Recoding] = {}
        self._merged: dict[int, _MergedBucket] = {}
        self._features: tuple[FeatureBucket, ...] = ()
        self._parts: ShardModels | None = None
        self._is_folded = False

    def snapshot(self, given: ShardModels, now: float) -> Snapshot:
        parts, notes = self._usable(given)
        self._clock.follow(int(now), self._settings.retention_seconds)
        timeline = widest(
            [self._clock.advanced(self._timeline, self._ages), *(own.timeline for own in parts.values())]
        )
        if parts != self._parts and (self._is_folded or _names(parts) != _names(self._parts or {})):
            self._assign_codes(parts)
        if parts != self._parts or timeline != self._timeline:
            self._parts, self._timeline = parts, timeline
            self._merge(parts)
            self._features = regrouped((one for own in parts.values() for one in own.features), timeline)
        # A shard that is behind has not dropped its oldest yet.
        oldest = now - self._settings.retention_seconds
        buckets = tuple(merged.bucket for merged in self._merged.values() if merged.bucket.end > oldest)
        features = tuple(bucket for bucket in self._features if bucket.end > oldest)
        feed = summed_feed([own.feed for own in parts.values()])
        snapshot = Snapshot(
            self._name,
            self._settings,
            now,
            self._task.schema if self._task else None,
            timeline,
            buckets,
            self._slices,
            feed,
            notes=notes,
            features=features,
            limits=self._limits,
        )
        return self._task.case_rules.as_meant(snapshot) if self._task else snapshot

    def _usable(self, parts: ShardModels) -> tuple[ShardModels, tuple[str, ...]]:
        """Leaves out, with a note, the shards whose counts the server's settings would misread."""
        settings = self._settings
        if self._task is None and (settings.declared_task or any(own.names.task for own in parts.values())):
            try:
                self._task = make_task(settings.declared_task or DEFAULT_TASK, settings)
            except ConfigError:
                self._task = None
        differing = [
            shard for shard, own in parts.items() if _counting(own.names.settings) != _counting(settings)
        ]
        unfit = [
            shard
            for shard, own in parts.items()
            if own.names.task and not self._fits(own.names, has_own_settings=shard in differing)
        ]
        notes = []
        if unfit:
            notes.append(
                f"Left out, as counted under settings that mean something else: {listed_shards(unfit)}. "
                "Give the workers and the server one configuration."
            )
        elif differing:
            notes.append(
                f"The settings of this model differ between the server and {listed_shards(differing)}."
            )
        return {shard: parts[shard] for shard in sorted(parts) if shard not in unfit}, tuple(notes)

    def _fits(self, names: NamesBlob, *, has_own_settings: bool) -> bool:
        task = self._task
        if task is None or names.task != task.name:
            return False
        return (
            not has_own_settings or make_task(task.name, names.settings).schema.meaning == task.schema.meaning
        )

    def _assign_codes(self, parts: ShardModels) -> None:
        by_shard = [[found for found in own.names.slices if found] for own in parts.values()]
        fitted = fitted_slices(by_shard, self._limits, partial(_slice_sizes, parts.values()))
        self._is_folded = any(found != own for found, own in fitted.items())
        in_use = set(fitted.values())
        if len(self._slice_codes) > 2 * len(in_use) + 1000:
            self._slice_codes, self._version_codes, self._recodings = {}, {}, {}
        for found in sorted(in_use - self._slice_codes.keys()):
            self._slice_codes[found] = len(self._slice_codes)
        versions = {found.version for found in in_use}.union(*(own.feed.versions for own in parts.values()))
        for name in sorted(versions - self._version_codes.keys()):
            self._version_codes[name] = len(self._version_codes)
        self._slices = Slices(
            tuple(found if found in in_use else None for found in self._slice_codes),
            tuple(name if name in versions else None for name in self._version_codes),
        )
        self._learn_classes(parts)
        for shard, own in parts.items():
            codes = [self._slice_codes[fitted[found]] if found else LEFT_OUT for found in own.names.slices]
            classes = [self._class_codes.get(name, LEFT_OUT) for name in own.names.classes]
            arrays = np.array(codes, np.int64), np.array(classes, np.int64)
            if shard not in self._recodings or not self._recodings[shard].grows_to(*arrays):
                self._recodings[shard] = Recoding(*arrays)

    def _learn_classes(self, parts: ShardModels) -> None:
        if self._task is None:
            return
        known = self._task.classes
        names = {name for own in parts.values() for name in own.names.classes} - {FREE_CLASS}
        if len(names.union(known)) > MAX_CLASSES:
            # Each shard is within the limit, but not all together. Classes with no counts need no code, which
            # keeps a flood of orphan labels out; so each new count calls for another look.
            self._is_folded = True
            names = set().union(*(_counted_classes(own, self._task) for own in parts.values()))
            known = [name for name in known if name in names]
        classes = [*known, *sorted(names.difference(known))]
        if len(classes) > MAX_CLASSES:
            classes[MAX_CLASSES - 1 :] = [OTHER]
        if classes != self._task.classes:
            self._task = make_task(self._task.name, self._settings, classes)
        codes = {name: code for code, name in enumerate(classes)}
        self._class_codes = dict.fromkeys(names, MAX_CLASSES - 1) | codes

    def _merge(self, parts: ShardModels) -> None:
        groups = defaultdict(set)
        for shard, own in parts.items():
            for bucket in own.buckets:
                groups[self._timeline.floor(bucket.start)].add((self._recodings[shard], bucket))
        self._merged = {start: self._bucket(start, groups[start]) for start in sorted(groups)}

    def _bucket(self, start: int, sources: SourceBuckets) -> _MergedBucket:
        empty = _MergedBucket(set(), Bucket(start, start + self._timeline.width_at(start)))
        old = self._merged.get(start, empty)
        # Counts under codes that are no longer in use must go altogether, and not just cancel out.
        if old.bucket.end != empty.bucket.end or not _recodings_of(old.sources) <= _recodings_of(sources):
            old = empty
        if old.sources == sources:
            return old
        assert self._task is not None
        changes = difference(sources - old.sources, old.sources - sources, stored_tables(self._task.schema))
        return _MergedBucket(sources, old.bucket.plus(changes))


def _recodings_of(sources: SourceBuckets) -> set[Recoding]:
    return {recoding for recoding, _ in sources}


def listed_shards(shards: Iterable[int]) -> str:
    numbers = sorted(shards)
    return f"shard{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"


def _counting(settings: ModelSettings) -> ModelSettings:
    """The settings that affect counting: all but those that only the server reads."""
    return replace(settings, alarms=None, reference=None, costs=None, series="all")


def _names(parts: ShardModels) -> list[tuple[int, NamesBlob, set[str]]]:
    return [(shard, own.names, set(own.feed.versions)) for shard, own in parts.items()]


def _counted_classes(part: ShardModel, task: Task) -> set[str]:
    return {
        part.names.classes[code]
        for table in task.schema.tables
        for bucket in part.buckets
        for run in (bucket.runs.get(table.name, ()) if table.class_axes else ())
        for code in table.classes_at(run.keys)
    }


def _slice_sizes(parts: Iterable[ShardModel]) -> Counter[Slice]:
    sizes = Counter[Slice]()
    for own in parts:
        counts = np.zeros(len(own.names.slices), np.int64)
        for bucket in own.buckets:
            for run in bucket.runs.get(EVENTS.name, ()):
                np.add.at(counts, run.keys // PLANES, run.counts)
        sizes.update(
            {found: size for found, size in zip(own.names.slices, counts.tolist(), strict=True) if found}
        )
    return sizes
