"""Counts the features of new predictions. They wait only until many have come or someone reads."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from scorewatch.counts.features import FeatureBucket, FeatureCounts, regrouped
from scorewatch.counts.timeline import Timeline
from scorewatch.engine.checkpoint import Parts
from scorewatch.events import OTHER
from scorewatch.events.protocol import MAX_FEATURES
from scorewatch.intake.batches import ABSENT, FeatureColumn, Names, Predictions
from scorewatch.stats.arrays import Array, compact, run_starts
from scorewatch.stats.histograms import of_values

_VALUES_TO_COUNT = 1_000_000
_BATCHES_TO_COUNT = 200


class _Waiting(NamedTuple):
    seconds: Array
    scores: Array
    columns: dict[str, FeatureColumn]


class FeatureCounter:
    def __init__(self, timeline: Timeline, buckets: Iterable[FeatureBucket] = ()) -> None:
        self._timeline = timeline
        self._waiting: dict[str, list[_Waiting]] = defaultdict(list)
        self._values = self._batches = 0
        self._set_buckets(tuple(buckets))
        self._saved = set(self._buckets)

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

    def add(self, batch: Predictions, seconds: Array, scores: Array) -> None:
        """For predictions that are no duplicates, with the time and one finite score of each."""
        columns, seconds = self._within_limit(batch.features or {}), seconds.astype(np.int64)
        versions = compact(batch.version.codes.astype(np.int64))[0].tolist()
        for code in versions:
            own = slice(None) if len(versions) == 1 else batch.version.codes == code
            cut = columns if len(versions) == 1 else {name: column[own] for name, column in columns.items()}
            self._waiting[batch.version.values[code]].append(_Waiting(seconds[own], scores[own], cut))
        self._values += len(batch) * len(columns)
        self._batches += len(versions)
        self._oldest_end = min(self._oldest_end, int(seconds.min()))
        if self._values >= _VALUES_TO_COUNT or self._batches >= _BATCHES_TO_COUNT:
            self._flush()

    def _within_limit(self, columns: dict[str, FeatureColumn]) -> dict[str, FeatureColumn]:
        """The features past the limit become one column, OTHER, that only marks whose they were."""
        if self._names.issuperset(columns):
            return columns
        kept, left_out = {}, []
        for name, column in columns.items():
            if name != OTHER and len(self._names) < MAX_FEATURES and column.present.any():
                self._names.add(name)
            if name in self._names:
                kept[name] = column
            else:
                left_out.append(column.present)
        if left_out:
            kept[OTHER] = FeatureColumn(np.where(np.any(left_out, axis=0), 0.0, np.nan))
        return kept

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
        waiting, self._waiting = self._waiting, defaultdict(list)
        self._values = self._batches = 0
        new = [own for version, parts in waiting.items() for own in self._counted(version, _joined(parts))]
        if new:
            # The new ones go first, as the first of a group keeps the group's sum, and these are let go.
            self._buckets = regrouped([*new, *self._buckets], self._timeline)

    def _counted(self, version: str, rows: _Waiting) -> Iterable[FeatureBucket]:
        starts = self._timeline.bucket_starts(rows.seconds)
        if (starts[1:] < starts[:-1]).any():
            order = starts.argsort(kind="stable")
            starts, columns = starts[order], {name: column[order] for name, column in rows.columns.items()}
            rows = _Waiting(rows.seconds[order], rows.scores[order], columns)
        firsts = np.flatnonzero(run_starts(starts))
        for start, counts in zip(starts[firsts].tolist(), _counts_of(rows, firsts), strict=True):
            if counts.predictions or counts.left_out:
                yield FeatureBucket(start, start + self._timeline.width_at(start), version, counts)

    def mark_unsaved(self) -> None:
        self._saved = set()

    def take_changes(self) -> Parts:
        """The parts of a checkpoint, with None for those that the last call gave."""
        buckets = self.buckets()
        parts = {
            f"features/{bucket.start}/{bucket.version}": None if bucket in self._saved else bucket.stored()
            for bucket in buckets
        }
        self._saved = set(buckets)
        return parts


def _joined(parts: list[_Waiting]) -> _Waiting:
    if len(parts) == 1:
        return parts[0]
    lengths, nothing = [len(part.seconds) for part in parts], FeatureColumn()
    columns = {
        name: _joined_column([part.columns.get(name, nothing) for part in parts], lengths)
        for name in dict.fromkeys(name for part in parts for name in part.columns)
    }
    seconds, scores = (np.concatenate([part[place] for part in parts]) for place in (0, 1))
    return _Waiting(seconds, scores, columns)


def _joined_column(parts: list[FeatureColumn], lengths: list[int]) -> FeatureColumn:
    column, sized = FeatureColumn(), list(zip(parts, lengths, strict=True))
    if any(part.numbers is not None for part in parts):
        column.numbers = np.concatenate(
            [np.full(length, np.nan) if part.numbers is None else part.numbers for part, length in sized]
        )
    if any(part.texts is not None for part in parts):
        known: dict[str, int] = {}
        codes = [
            np.full(length, ABSENT)
            if part.texts is None
            else part.texts.translate([known.setdefault(text, len(known)) for text in part.texts.values])
            for part, length in sized
        ]
        column.texts = Names(list(known), np.concatenate(codes))
    return column


def _counts_of(rows: _Waiting, firsts: Array) -> Iterable[FeatureCounts]:
    """For each stretch of rows, given where they begin."""
    bounds, histograms = np.append(firsts, len(rows.scores)), {}
    has_any, left_out = np.zeros((2, len(rows.scores)), bool)
    for name, column in rows.columns.items():
        if name == OTHER:
            left_out = column.present
            continue
        has_any |= column.present
        names, codes = (column.texts.values, column.texts.codes) if column.texts else ([], None)
        histograms[name] = of_values(column.numbers, names, codes, rows.scores, bounds)
    scores = rows.scores * has_any
    sums = (np.add.reduceat(own, firsts).tolist() for own in (has_any * 1, scores, scores**2, left_out * 1))
    for place, (count, score_sum, score_squares, left) in enumerate(zip(*sums, strict=True)):
        filled = {
            name: own[place]
            for name, own in histograms.items()
            if own[place].numbers or own[place].categories
        }
        yield FeatureCounts(count, score_sum, score_squares, filled, left)
