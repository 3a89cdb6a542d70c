"""The counts of one stretch of prediction time, for all slices."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import starmap, takewhile

import numpy as np
from msgspec import Struct

from scorewatch.counts.packing import Packed
from scorewatch.counts.tables import PackedRun, Run, for_keeping, merged_run, with_run
from scorewatch.counts.timeline import WIDTHS, Timeline
from scorewatch.stats.arrays import Array


class StoredBucket(Struct):
    start: int
    end: int
    runs: dict[str, list[tuple[Array, Array]]]
    # The gaps and counts of the runs that are packed.
    packed_runs: dict[str, list[tuple[Packed, Packed]]] = {}


@dataclass(frozen=True, eq=False)
class Bucket:
    """It never changes, so readers need no lock, and a checkpoint can tell by identity what it has."""

    start: int
    end: int
    # By table name. The count of a key is its sum over the runs.
    runs: Mapping[str, tuple[Run, ...]] = field(default_factory=dict)

    def plus(self, additions: Mapping[str, Run]) -> "Bucket":
        changed = {name: with_run(self.runs.get(name, ()), run) for name, run in additions.items()}
        return Bucket(self.start, self.end, {**self.runs, **changed})

    @cached_property
    def nbytes(self) -> int:
        return sum(run.nbytes for runs in self.runs.values() for run in runs)

    def split(self, longer_than: int, most: int | None = None) -> tuple["Bucket", "Bucket"]:
        """The long runs that each table begins with, which late labels seldom change, and the rest."""
        long = {
            name: own
            for name, runs in self.runs.items()
            if (own := tuple(takewhile(lambda run: len(run) > longer_than, runs[:most])))
        }
        rest = {name: runs[len(long.get(name, ())) :] for name, runs in self.runs.items()}
        return Bucket(self.start, self.end, long), Bucket(self.start, self.end, rest)

    def followed_by(self, rest: "Bucket") -> "Bucket":
        """The reverse of `split`."""
        runs = {name: (*self.runs.get(name, ()), *own) for name, own in rest.runs.items()}
        return Bucket(self.start, self.end, runs)

    def stored(self) -> StoredBucket:
        stored = StoredBucket(self.start, self.end, {name: [] for name in self.runs})
        for name, runs in self.runs.items():
            for run in runs:
                if isinstance(run, PackedRun):
                    stored.packed_runs.setdefault(name, []).append((run.gaps, run.packed_counts))
                else:
                    stored.runs[name].append((run.keys, run.counts))
        return stored

    @staticmethod
    def restored(stored: StoredBucket) -> "Bucket":
        runs = {
            name: tuple([for_keeping(Run(keys, counts)) for keys, counts in own])
            for name, own in stored.runs.items()
        }
        for name, packed_runs in stored.packed_runs.items():
            runs[name] = (*starmap(PackedRun, packed_runs), *runs[name])
        return Bucket(stored.start, stored.end, runs)


def regrouped(buckets: Iterable[Bucket], timeline: Timeline) -> dict[int, Bucket]:
    """The buckets by start, with those that fall within one bucket of `timeline` added up."""
    by_start = {bucket.start: bucket for bucket in buckets}
    starts = np.fromiter(by_start, np.int64, len(by_start))
    # The timeline moves every few seconds, and seldom past a bucket.
    widths = np.array(WIDTHS[::-1])[np.searchsorted(timeline.since[::-1], starts, side="right")]
    if (starts + widths).tolist() == [bucket.end for bucket in by_start.values()]:
        return by_start
    groups = defaultdict(list)
    for bucket in by_start.values():
        groups[timeline.floor(bucket.start)].append(bucket)
    return {start: _sum(start, start + timeline.width_at(start), group) for start, group in groups.items()}


def _sum(start: int, end: int, buckets: list[Bucket]) -> Bucket:
    if len(buckets) == 1 and (buckets[0].start, buckets[0].end) == (start, end):
        return buckets[0]
    runs: dict[str, list[Run]] = defaultdict(list)
    for bucket in buckets:
        for name, own in bucket.runs.items():
            runs[name] += own
    return Bucket(
        start, end, {name: (for_keeping(merged_run(parts)),) for name, parts in runs.items() if parts}
    )
