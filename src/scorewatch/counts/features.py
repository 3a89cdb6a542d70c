"""The counts of a model's features, by time bucket and version.

They are apart from the other counts, as labels never change them. They carry their own names in place of
codes, so any two add up, whichever engine made them.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, groupby
from typing import Any, TypeVar

from msgspec import Struct

from scorewatch.counts.timeline import DAY, HOUR, Timeline
from scorewatch.stats.histograms import FeatureHistogram, merged

# A sum over many buckets may have this many times the bins of a stored histogram.
_ROOM_IN_A_SUM = 8
# The sums over these aligned stretches are kept, so that a long range adds few parts.
_STRETCHES = (8 * DAY, DAY, HOUR)
_serials = count()
_Cached = TypeVar("_Cached")


class FeatureCounts(Struct, frozen=True):
    """Of the predictions that had a value for at least one feature."""

    predictions: int = 0
    score_sum: float = 0.0
    score_squares: float = 0.0
    histograms: Mapping[str, FeatureHistogram] = {}
    # Predictions with a feature that could not be counted: one past the limit, or with no usable name.
    left_out: int = 0

    @property
    def score_variance(self) -> float:
        """0 if the score never varied, to within rounding."""
        mean_square = self.score_squares / max(self.predictions, 1)
        variance = mean_square - (self.score_sum / max(self.predictions, 1)) ** 2
        return variance if variance > 1e-13 * mean_square else 0.0


class StoredFeatures(Struct):
    start: int
    end: int
    version: str
    counts: FeatureCounts


@dataclass(frozen=True, eq=False)
class FeatureBucket:
    """It never changes, and compares by identity."""

    start: int
    end: int
    version: str
    counts: FeatureCounts
    # Stands for the bucket in a cache, without keeping it alive.
    serial: int = field(default_factory=_serials.__next__, repr=False)
    _cache: dict[Hashable, tuple[Hashable, Any]] = field(default_factory=dict, repr=False)

    def cached(self, name: Hashable, inputs: Hashable, compute: Callable[[], _Cached]) -> _Cached:
        """One value a name is kept with the bucket, for as long as its `inputs` stay the same."""
        found = self._cache.get(name)
        if found is None or found[0] != inputs:
            found = self._cache[name] = (inputs, compute())
        value: _Cached = found[1]
        return value

    def has_cached(self, name: Hashable, inputs: Hashable) -> bool:
        return self._cache.get(name, (None,))[0] == inputs

    @property
    def nbytes(self) -> int:
        return self.cached("nbytes", 0, lambda: sum(own.nbytes for own in self.counts.histograms.values()))

    def stored(self) -> StoredFeatures:
        return StoredFeatures(self.start, self.end, self.version, self.counts)

    @staticmethod
    def restored(stored: StoredFeatures) -> "FeatureBucket":
        return FeatureBucket(stored.start, stored.end, stored.version, stored.counts)


def added(parts: Sequence[FeatureCounts], room: int = 1) -> FeatureCounts:
    if len(parts) == 1:
        return parts[0]
    by_name = defaultdict(list)
    for part in parts:
        for name, histogram in part.histograms.items():
            by_name[name].append(histogram)
    return FeatureCounts(
        sum(part.predictions for part in parts),
        sum(part.score_sum for part in parts),
        sum(part.score_squares for part in parts),
        {name: merged(own, room) for name, own in by_name.items()},
        sum(part.left_out for part in parts),
    )


def regrouped(buckets: Iterable[FeatureBucket], timeline: Timeline) -> tuple[FeatureBucket, ...]:
    """In order of time, with those of one version that fall within one bucket of `timeline` added up."""
    groups = defaultdict(list)
    for bucket in buckets:
        groups[timeline.floor(bucket.start), bucket.version].append(bucket)
    return tuple(
        _as_one(start, start + timeline.width_at(start), groups[start, version])
        for start, version in sorted(groups)
    )


def _as_one(start: int, end: int, group: list[FeatureBucket]) -> FeatureBucket:
    first = group[0]
    if len(group) == 1 and (first.start, first.end) == (start, end):
        return first
    # A cluster's server regroups the shards' buckets again and again, and most have not changed.
    return first.cached(
        "regrouped",
        (start, end, serials(group)),
        lambda: FeatureBucket(start, end, first.version, added([own.counts for own in group])),
    )


def serials(buckets: Iterable[FeatureBucket]) -> tuple[int, ...]:
    return tuple(bucket.serial for bucket in buckets)


def summed(buckets: Sequence[FeatureBucket], stretches: Sequence[int] = _STRETCHES) -> FeatureCounts:
    """The counts of buckets that are in order of time."""
    if len(buckets) <= 8 or not stretches:
        return added([bucket.counts for bucket in buckets], _ROOM_IN_A_SUM)
    groups = groupby(buckets, lambda bucket: bucket.start // stretches[0])
    return added([_kept_sum(list(group), stretches) for _, group in groups], _ROOM_IN_A_SUM)


def _kept_sum(group: list[FeatureBucket], stretches: Sequence[int]) -> FeatureCounts:
    name = (stretches[0], frozenset(bucket.version for bucket in group))
    return group[0].cached(name, serials(group), lambda: summed(group, stretches[1:]))
