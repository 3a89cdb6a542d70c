"""Counts the features of new predictions. They wait only until many have come or someone reads."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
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
# From so many predictions for each bucket, it pays to count a column at a time. That takes so much less
# room that several times as many values can wait, and share the fixed costs.
_LONG_COLUMN, _COLUMN_SAVING = 500, 4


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
        # Those with long columns are under their features' names, and all the others under none.
        self._waiting: dict[tuple[str, ...], list[_Waiting]] = defaultdict(list)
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
            names = tuple(piece.features.names) if _has_long_columns(piece, self._timeline) else ()
            (own := self._waiting[names]).append(piece)
            values = piece.features.cell_count // (_COLUMN_SAVING if names else 1)
            self._values += max(values, len(piece.seconds))
            if self._values >= _VALUES_TO_COUNT or len(own) >= _BATCHES_TO_COUNT:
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
        waiting, self._waiting, self._values = self._waiting, defaultdict(list), 0
        each = (_buckets_of(parts, self._timeline, bool(names)) for names, parts in waiting.items())
        if new := list(chain.from_iterable(each)):
            # The new ones go first, as the first of a group keeps the group's sum, and these are let go.
            self._buckets = regrouped([*new, *self._buckets], self._timeline)


def _has_long_columns(batch: _Waiting, timeline: Timeline) -> bool:
    if batch.features.rows is not None or len(batch.seconds) < _LONG_COLUMN:
        return False
    buckets = len(compact(timeline.bucket_starts(batch.seconds))[0]) * len(batch.versions.values)
    return bool(len(batch.seconds) >= _LONG_COLUMN * buckets)


def _pieces(batch: _Waiting) -> Iterator[_Waiting]:
    """Few buckets are in more than one."""
    if (count := min(batch.features.cell_count // _VALUES_TO_COUNT, len(batch.seconds))) < 2:
        yield batch
        return
    for events in np.array_split(np.lexsort((batch.seconds, batch.versions.codes)), count):
        mask = np.zeros(len(batch.seconds), bool)
        mask[events] = True
        yield _Waiting._make(own[mask] for own in batch)


def _buckets_of(parts: list[_Waiting], timeline: Timeline, by_column: bool) -> Iterator[FeatureBucket]:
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
    """As `_by_cell`, where every prediction has a cell for every name, in one order."""
    count, has_any = int(buckets.max()) + 1, np.zeros(len(scores), bool)
    chosen = [slice(None)] if count == 1 else [np.flatnonzero(buckets == at) for at in range(count)]
    own_scores, by_name = [scores[events] for events in chosen], {}
    for columns in zip(*(own.items() for own in each), strict=True):
        column = joined_cells([cells for _, cells in columns], [own.events for own in each])
        has_any |= column.present
        by_name[columns[0][0]] = [
            counted_column(*_parts_of(column[events]), own)
            for events, own in zip(chosen, own_scores, strict=True)
        ]
    histograms = [by_name[name][at] for at in range(count) for name in names]
    return np.arange(len(histograms)), from_list(histograms), has_any


def _parts_of(cells: FeatureColumn) -> tuple[Array | None, list[str], Array | None]:
    texts = cells.texts
    return (cells.numbers, texts.values, texts.codes) if texts else (cells.numbers, [], None)
