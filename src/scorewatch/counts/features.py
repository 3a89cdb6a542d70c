"""The counts of a model's features, by time bucket and version.

They are apart from the other counts, as labels never change them. They carry their own names in place of
codes, so any two add up, whichever engine made them.
"""

import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import count, groupby
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace

from scorewatch.counts.timeline import DAY, HOUR, Timeline
from scorewatch.events.features import feature_value
from scorewatch.stats.histogram_arrays import Histograms, from_list, merged, respelled
from scorewatch.stats.histograms import FeatureHistogram

# The sums over these aligned stretches are kept, so that a long range adds few parts.
_STRETCHES = (8 * DAY, DAY, HOUR)
_serials = count()
_Cached = TypeVar("_Cached")


class NamedHistograms(Mapping[str, FeatureHistogram]):
    """By feature. `names` is sorted."""

    __slots__ = ("arrays", "names")

    def __init__(self, names: Iterable[str], arrays: Histograms) -> None:
        self.names, self.arrays = _shared(tuple(names)), arrays

    @staticmethod
    def of(histograms: Mapping[str, FeatureHistogram]) -> "NamedHistograms":
        if isinstance(histograms, NamedHistograms):
            return histograms
        names = sorted(histograms)
        return NamedHistograms(names, from_list([histograms[name] for name in names]))

    def __getitem__(self, name: str) -> FeatureHistogram:
        place = bisect_left(self.names, name)
        if self.names[place : place + 1] != (name,):
            raise KeyError(name)
        return self.arrays[place]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


@lru_cache(maxsize=256)
def _shared(names: tuple[str, ...]) -> tuple[str, ...]:
    """Thousands of buckets have the same names."""
    return tuple(map(sys.intern, names))


class FeatureCounts(Struct, frozen=True):
    """Of the predictions that had a value for at least one feature."""

    predictions: int = 0
    score_sum: float = 0.0
    score_squares: float = 0.0
    histograms: Mapping[str, FeatureHistogram] = {}
    # Predictions with a feature that could not be counted: one past the limit, or with no usable name.
    left_out: int = 0
    # Whether any was counted by format 2, which read the strings of a typed file as it read CSV.
    has_guessed_types: bool = False

    @property
    def score_variance(self) -> float:
        """0 if the score never varied, to within rounding."""
        mean_square = self.score_squares / max(self.predictions, 1)
        variance = mean_square - (self.score_sum / max(self.predictions, 1)) ** 2
        return variance if variance > 1e-13 * mean_square else 0.0


class _StoredCounts(Struct):
    predictions: int
    score_sum: float
    score_squares: float
    # The mapping is format 2.
    histograms: tuple[Sequence[str], Histograms] | dict[str, FeatureHistogram]
    left_out: int
    has_guessed_types: bool = False


class StoredFeatures(Struct):
    start: int
    end: int
    version: str
    counts: _StoredCounts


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

    @cached_property
    def nbytes(self) -> int:
        return NamedHistograms.of(self.counts.histograms).arrays.nbytes

    def stored(self) -> StoredFeatures:
        own, named = self.counts, NamedHistograms.of(self.counts.histograms)
        counts = replace(_StoredCounts(**asdict(own)), histograms=(named.names, named.arrays))
        return StoredFeatures(self.start, self.end, self.version, counts)

    @staticmethod
    def restored(stored: StoredFeatures) -> "FeatureBucket":
        own, saved = stored.counts, stored.counts.histograms
        counts = FeatureCounts(**asdict(own))
        counts = (
            _of_format_2(counts)
            if isinstance(saved, dict)
            else replace(counts, histograms=NamedHistograms(*saved))
        )
        return FeatureBucket(stored.start, stored.end, stored.version, counts)


def _of_format_2(counts: FeatureCounts) -> FeatureCounts:
    """With its categories spelled by today's rules."""

    def anew(histogram: FeatureHistogram) -> FeatureHistogram:
        texts = () if histogram.is_hashed else histogram.categories.values.tolist()
        return respelled(histogram, {text: new for text in texts if (new := feature_value(text)) != text})

    named = NamedHistograms.of({name: anew(own) for name, own in counts.histograms.items()})
    return replace(counts, histograms=named, has_guessed_types=True)


def added(parts: Sequence[FeatureCounts], *, is_stored: bool = True) -> FeatureCounts:
    if len(parts) == 1:
        return parts[0]
    return FeatureCounts(
        sum(part.predictions for part in parts),
        sum(part.score_sum for part in parts),
        sum(part.score_squares for part in parts),
        _merged_by_name(
            [NamedHistograms.of(part.histograms) for part in parts if part.histograms], is_stored
        ),
        sum(part.left_out for part in parts),
        any(part.has_guessed_types for part in parts),
    )


def _merged_by_name(parts: list[NamedHistograms], is_stored: bool) -> Mapping[str, FeatureHistogram]:
    if len(parts) <= 1:
        return parts[0] if parts else {}
    each = {id(part.names): part.names for part in parts}
    place_of = {name: place for place, name in enumerate(sorted(set().union(*each.values())))}
    groups = {key: np.array([place_of[name] for name in names]) for key, names in each.items()}
    arrays = merged(
        [part.arrays for part in parts],
        [groups[id(part.names)] for part in parts],
        len(place_of),
        is_stored=is_stored,
    )
    return NamedHistograms(place_of, arrays)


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
        return added([bucket.counts for bucket in buckets], is_stored=False)
    groups = groupby(buckets, lambda bucket: bucket.start // stretches[0])
    return added([_kept_sum(list(group), stretches) for _, group in groups], is_stored=False)


def _kept_sum(group: list[FeatureBucket], stretches: Sequence[int]) -> FeatureCounts:
    name = (stretches[0], frozenset(bucket.version for bucket in group))
    return group[0].cached(name, serials(group), lambda: summed(group, stretches[1:]))
