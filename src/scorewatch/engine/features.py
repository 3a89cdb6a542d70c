"""Counts the features of new predictions. They wait only until many have come or someone reads."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from scorewatch.counts.features import FeatureBucket, FeatureCounts, NamedHistograms, regrouped
from scorewatch.counts.timeline import Timeline
from scorewatch.events import OTHER
from scorewatch.events.protocol import MAX_FEATURES
from scorewatch.intake.feature_values import FeatureColumn, Features, joined_cells
from scorewatch.intake.names import Names
from scorewatch.stats.arrays import Array, compact
from scorewatch.stats.histogram_arrays import Histograms, counted, counted_column, from_list

# Counting takes about 100 bytes a value while it runs, so a larger batch is counted in pieces.
_VALUES_TO_COUNT = 500_000
_BATCHES_TO_COUNT = 200
# From so many predictions for each bucket and each batch, it pays to count a column at a time.
_LONG_COLUMN = 500


class _Waiting(NamedTuple):
    """All but `features` have a value for each prediction."""

    seconds: Array
    scores: Array
    versions: Names
    # Whether it had a feature past the limit, or with no usable name.
    left_out: Array
    features: Features


class FeatureCounter:
    def __init__(self, timeline: Timeline, buckets: Iterable[FeatureBucket] = ()) -> None:
        self._timeline = timeline
        self._waiting: list[_Waiting] = []
        self._values = 0
        self._set_buckets(tuple(buckets))

    def _set_buckets(self, buckets: tuple[FeatureBucket, ...]) -> None:
        self._buckets = buckets
        self._names = {name for bucket in buckets for name in bucket.counts.histograms}
        self._oldest_end = min((bucket.end for bucket in buckets), default=2**40)

    @property
    def names(self) -> Collection[str]:
        """Those that are counted, within the limit."""
        return self._names

    @property
    def nbytes(self) -> int:
        return sum(bucket.nbytes for bucket in self._buckets)

    def add(self, features: Features, versions: Names, seconds: Array, scores: Array) -> None:
        """For predictions that are no duplicates, with one finite score each."""
        features, left_out = self._within_limit(features)
        batch = _Waiting(seconds.astype(np.int64), scores, versions, left_out, features)
        self._oldest_end = min(self._oldest_end, int(seconds.min()))
        for piece in _pieces(batch):
            self._waiting.append(piece)
            self._values += max(piece.features.cell_count, len(piece.seconds))
            if self._values >= _VALUES_TO_COUNT or len(self._waiting) >= _BATCHES_TO_COUNT:
                self._flush()

    def _within_limit(self, features: Features) -> tuple[Features, Array]:
        """With a mask of the predictions that had others too."""
        left_out = np.zeros(features.events, bool)
        if self._names.issuperset(features.names):
            return features, left_out
        owners, present = features.by_name(np.arange(len(features), dtype=np.int32)), features.cells.present
        in_use = (features.names[place] for place in compact(owners[present])[0].tolist())
        # Those that have a value get the last places under the limit.
        given = dict.fromkeys([*in_use, *features.names])
        new = (name for name in given if name not in self._names and name != OTHER)
        self._names.update(list(islice(new, max(MAX_FEATURES - len(self._names), 0))))
        if (is_extra := np.array([name not in self._names for name in features.names])).any():
            left_out[features.by_event(np.arange(features.events))[present & is_extra[owners]]] = True
        return features.only(self._names), left_out

    def advance(self, timeline: Timeline, drop_until: float) -> None:
        """Widen the buckets that have aged, and drop those that end by `drop_until`."""
        if timeline != self._timeline:
            self._timeline, self._buckets = timeline, regrouped(self._buckets, timeline)
        if self._oldest_end <= drop_until:
            self._set_buckets(tuple(bucket for bucket in self.buckets() if bucket.end > drop_until))

    def delete(self, versions: Collection[str], starts: Collection[int]) -> None:
        """Drop these versions' buckets that start at these times."""
        kept = (own for own in self.buckets() if not (own.version in versions and own.start in starts))
        self._set_buckets(tuple(kept))

    def buckets(self) -> tuple[FeatureBucket, ...]:
        """In time order, with all that waited counted."""
        self._flush()
        return self._buckets

    def _flush(self) -> None:
        waiting, self._waiting, self._values = self._waiting, [], 0
        if waiting and (new := list(_buckets_of(waiting, self._timeline))):
            # The new ones go first, as the first of a group keeps the group's sum, and these are let go.
            self._buckets = regrouped([*new, *self._buckets], self._timeline)


def _pieces(batch: _Waiting) -> Iterator[_Waiting]:
    """Few buckets are in more than one."""
    if (count := min(batch.features.cell_count // _VALUES_TO_COUNT, len(batch.seconds))) < 2:
        yield batch
        return
    for events in np.array_split(np.lexsort((batch.seconds, batch.versions.codes)), count):
        mask = np.zeros(len(batch.seconds), bool)
        mask[events] = True
        yield _Waiting._make(own[mask] for own in batch)


def _buckets_of(parts: list[_Waiting], timeline: Timeline) -> Iterator[FeatureBucket]:
    versions = sorted({name for part in parts for name in part.versions.values})
    names = sorted({name for part in parts for name in part.features.names})
    version_code = {name: code for code, name in enumerate(versions)}
    seconds, scores = (
        np.concatenate([own.seconds for own in parts]),
        np.concatenate([own.scores for own in parts]),
    )
    codes = np.concatenate(
        [own.versions.translate(list(map(version_code.get, own.versions.values))) for own in parts]
    )
    keys, bucket_of_event = compact(timeline.bucket_starts(seconds) * len(versions) + codes)

    each = [part.features for part in parts]
    has_format_2 = any(own.is_format_2 for own in each)
    is_long = len(seconds) >= _LONG_COLUMN * max(len(keys), len(parts))
    by_column = is_long and names and all(own.rows is None and len(own) == len(names) for own in each)
    pairs, histograms, has_any = (_by_column if by_column else _by_cell)(each, names, bucket_of_event, scores)
    left_out, scores = np.concatenate([own.left_out for own in parts]), scores * has_any
    sums = (np.bincount(bucket_of_event, own).tolist() for own in (has_any, scores, scores**2, left_out))
    bounds = pairs.searchsorted(np.arange(len(keys) + 1) * len(names)).tolist()
    for key, low, high, count, score_sum, squares, left in zip(
        keys.tolist(), bounds, bounds[1:], *sums, strict=False
    ):
        if not (high > low or left):
            continue
        own_names = map(names.__getitem__, (pairs[low:high] % max(len(names), 1)).tolist())
        named = NamedHistograms(own_names, histograms.between(low, high)) if high > low else {}
        start, version = divmod(key, len(versions))
        counts = FeatureCounts(int(count), score_sum, squares, named, int(left), has_format_2)
        yield FeatureBucket(start, start + timeline.width_at(start), versions[version], counts)


def _by_cell(
    each: list[Features], names: list[str], buckets: Array, scores: Array
) -> tuple[Array, Histograms, Array]:
    """The pairs of bucket and name, a histogram for each, and a mask of the predictions with any value."""
    name_code = {name: code for code, name in enumerate(names)}
    firsts = np.cumsum([0, *(own.events for own in each)]).tolist()
    cells = joined_cells([own.cells for own in each], [own.cell_count for own in each])
    events = np.concatenate(
        [own.by_event(np.arange(own.events) + first) for own, first in zip(each, firsts, strict=False)]
    )
    owners = np.concatenate(
        [own.by_name(np.array([name_code[name] for name in own.names], np.intp)) for own in each]
    )
    # A feature that is named but has no value gets an empty histogram, and so a missing rate.
    pairs, groups = compact((buckets * len(names))[events] + owners)
    if not (present := cells.present if len(events) else np.zeros(0, bool)).all():
        cells, events, groups = cells[present], events[present], groups[present]
    has_any = np.zeros(len(scores), bool)
    has_any[events] = True
    return pairs, counted(groups, len(pairs), *_parts_of(cells), scores[events]), has_any


def _by_column(
    each: list[Features], names: list[str], buckets: Array, scores: Array
) -> tuple[Array, Histograms, Array]:
    """As `_by_cell`, where every prediction has a cell for every name."""
    given, lengths = [dict(own.items()) for own in each], [own.events for own in each]
    columns = [joined_cells([own[name] for own in given], lengths) for name in names]
    count, has_any = int(buckets.max()) + 1, np.zeros(len(scores), bool)
    for column in columns:
        has_any |= column.present
    histograms = [
        counted_column(*_parts_of(column[events]), scores[events])
        for events in (
            [slice(None)] if count == 1 else (np.flatnonzero(buckets == at) for at in range(count))
        )
        for column in columns
    ]
    return np.arange(len(histograms)), from_list(histograms), has_any


def _parts_of(cells: FeatureColumn) -> tuple[Array | None, list[str], Array | None]:
    texts = cells.texts
    return (cells.numbers, texts.values, texts.codes) if texts else (cells.numbers, [], None)
