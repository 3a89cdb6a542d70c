"""The arguments of a plural call as batches, a slice at a time, so that a huge call needs little memory.

numpy, pandas, polars and Arrow are known by their methods and never imported.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import repeat
from typing import Any

from scorewatch import events
from scorewatch.containers import column_names, is_column, is_unordered, listed
from scorewatch.errors import Rejection
from scorewatch.events import BadValue, shown
from scorewatch.sdk import rows
from scorewatch.sdk.batch import BATCH_BYTES, Batch, halves, of_rows

# A smaller call is sent as rows, which can share a request with the calls around it.
_COLUMNS_FROM = 500
_NOT_A_TIME = -(2**63)


class Column:
    """Either a value for each event, or one `value` for them all."""

    def __init__(self, source: Any, field: str, length: int | None, *, single: bool = False) -> None:
        self.single = single or not is_column(source)
        self.value = source
        if self.single:
            return
        if is_unordered(source):
            raise BadValue(f"{field} is a set, which has no order: give a list")
        if not isinstance(source, list | tuple | range) and not _is_array(source):
            self.value = list(source)
        if length is not None and len(self.value) != length:
            raise BadValue(
                f"{field} has {len(self.value)} values for {length} ids: give one for each id, or one for all"
            )

    def part(self, span: slice) -> Any:
        # A pandas column is cut by position, whatever its index.
        return getattr(self.value, "iloc", self.value)[span]

    def each(self, span: slice) -> Iterable[Any]:
        return repeat(self.value, span.stop - span.start) if self.single else _as_list(self.part(span))

    def names(self, span: slice, field: str) -> Any:
        if self.single:
            return rows.name(self.value, field)
        return rows.names(_as_list(self.part(span)), field)


class Table:
    """What predictions and labels have in common. Raises BadValue if the columns do not line up."""

    def __init__(self, ids: Any, timestamp: Any, now: float) -> None:
        self._ids = Column(ids, "ids", None)
        if self._ids.single:
            raise BadValue(f"ids is {shown(ids)}: give a list or an array, with an id for each event")
        self.length = len(self._ids.value)
        self._timestamp = Column(timestamp, "timestamp", self.length)
        self._now = now

    def batches(self, max_events: int, strict: bool) -> Iterator[tuple[list[Batch], list[Rejection]]]:
        """For each slice of the events, its batches and those that could not be encoded."""
        start = 0
        size = max_events if self.length < _COLUMNS_FROM else self._fitting(slice(0, 1), max_events)
        while start < self.length:
            span = slice(start, min(start + size, self.length))
            refused: list[Rejection] = []
            batch = None if strict or self.length < _COLUMNS_FROM else self._as_columns(span)
            batch = batch or self._as_rows(span, strict, refused)
            yield list(_within_reason(batch)), refused
            start = span.stop
            size = _events_that_fit(batch, max_events)

    def _columns(self, span: slice) -> dict[str, Any]:
        raise NotImplementedError

    def _rows(self, span: slice) -> tuple[Callable[..., Any], list[Iterable[Any]]]:
        """A function that makes one event, and its arguments after the id and the time."""
        raise NotImplementedError

    def _fitting(self, span: slice, max_events: int) -> int:
        return _events_that_fit(self._as_rows(span, False, []), max_events)

    def _as_columns(self, span: slice) -> Batch | None:
        try:
            ids = _as_list(self._ids.part(span))
            if not {str, int}.issuperset(map(type, ids)):
                ids = [rows.identifier(each) for each in ids]
            columns = {"id": ids, "timestamp": self._timestamp_column(span), **self._columns(span)}
            given = {field: column for field, column in columns.items() if column is not None}
            return Batch(len(ids), rows.encode({"columns": given}))
        except Exception:  # Row by row, the bad value is found and costs only its own event.
            return None

    def _as_rows(self, span: slice, strict: bool, refused: list[Rejection]) -> Batch:
        make, arguments = self._rows(span)
        lines = []
        for index, values in enumerate(
            zip(self._ids.each(span), self._times(span), *arguments, strict=True), span.start
        ):
            try:
                lines.append(rows.encoded(make(*values, self._now), strict))
            except Exception as error:
                refused.append(Rejection(index=index, reason=rows.reason(error)))
        return of_rows(lines)

    def _timestamp_column(self, span: slice) -> Any:
        if self._timestamp.single:
            return rows.moment(self._timestamp.value, self._now)
        times = list(self._times(span))
        if rows.all_finite(times) or {str, int}.issuperset(map(type, times)):
            return times
        return [rows.moment(each, self._now) for each in times]

    def _times(self, span: slice) -> Iterable[Any]:
        if self._timestamp.single:
            return self._timestamp.each(span)
        part = self._timestamp.part(span)
        dtype = getattr(part, "dtype", None)
        if getattr(dtype, "kind", None) == "M":
            if hasattr(part, "to_numpy"):  # pandas, which moves a zoned time to UTC here
                part = part.to_numpy(dtype="datetime64[us]", na_value=None)
            microseconds = part.astype("datetime64[us]").astype("int64").tolist()
        elif str(dtype).startswith("Date") and hasattr(part, "dt"):  # polars
            microseconds = part.dt.epoch("us").to_list()
        else:
            return _as_list(part)
        return [None if each is None or each == _NOT_A_TIME else each / 1e6 for each in microseconds]


class Predictions(Table):
    def __init__(
        self,
        ids: Any,
        *,
        score: Any,
        scores: Any,
        classes: Any,
        predicted: Any,
        ranking: Any,
        version: Any,
        segments: Any,
        timestamp: Any,
        now: float,
    ) -> None:
        super().__init__(ids, timestamp, now)
        if classes is None:
            classes = column_names(scores)
        self._classes = None if classes is None else _class_names(classes)
        self._score = Column(score, "score", self.length)
        self._scores = Column(scores, "scores", self.length)
        self._predicted = Column(predicted, "predicted", self.length)
        self._ranking = _ranking_column(ranking, self.length)
        self._version = Column(version, "version", self.length)
        by_name = _segment_columns(segments, self.length)
        self._segments = by_name or {}
        self._segments_by_event = Column(segments if by_name is None else None, "segments", self.length)
        shape: Any = getattr(scores, "shape", ())
        if len(shape) == 2 and shape[1] != len(self._classes or ()):
            raise BadValue(f"scores has {shape[1]} columns: give classes, with a name for each of them")
        if len(getattr(score, "shape", ())) > 1:
            raise BadValue(
                f"score has the shape {tuple(score.shape)}: give one column, such as probabilities[:, 1], "
                "or give scores and classes"
            )

    def _as_columns(self, span: slice) -> Batch | None:
        return super()._as_columns(span) if self._segments_by_event.value is None else None

    def _columns(self, span: slice) -> dict[str, Any]:
        columns = {
            "version": self._version.names(span, "version"),
            "predicted": self._predicted.names(span, "predicted"),
            "segments": {name: each.names(span, "segments") for name, each in self._segments.items()} or None,
        }
        if self._score.single:
            columns["score"] = rows.number(self._score.value, "score")
        else:
            columns["score"] = rows.numbers(_as_list(self._score.part(span)), "score")
        if self._ranking.value is not None:
            columns["ranking"] = [rows.ranked_items(each) for each in self._ranking.each(span)]
        if self._scores.single:
            columns["scores"] = rows.class_scores(self._scores.value)
        elif self._classes is None:
            columns["scores"] = [rows.class_scores(each) for each in self._scores.each(span)]
        else:
            columns["classes"] = self._classes
            columns["scores"] = [rows.numbers(self._row(each), "scores") for each in self._scores.each(span)]
        return columns

    def _rows(self, span: slice) -> tuple[Callable[..., Any], list[Iterable[Any]]]:
        segments = self._segments_by_event.each(span)
        if self._segments:
            values = zip(*(column.each(span) for column in self._segments.values()), strict=True)
            segments = (dict(zip(self._segments, each, strict=True)) for each in values)
        rest = (self._predicted, self._scores, self._ranking)
        arguments = [self._score.each(span), self._version.each(span), segments]
        make = rows.prediction if self._classes is None else self._prediction_by_classes
        return make, arguments + [column.each(span) for column in rest]

    def _prediction_by_classes(self, *values: Any) -> rows.Prediction:
        *before, scores, ranking, now = values
        if not (isinstance(scores, Mapping) or events.is_missing(events.plain(scores))):
            scores = dict(zip(self._classes or (), self._row(scores), strict=True))
        return rows.prediction(*(*before, scores, ranking, now))

    def _row(self, scores: Any) -> list[Any]:
        row = listed(scores)
        if row is None or len(row) != len(self._classes or ()):
            raise BadValue(f"scores is {shown(scores)}: give a probability for each of the classes")
        return row


class Labels(Table):
    def __init__(self, ids: Any, labels: Any, *, timestamp: Any, untimed: bool, now: float) -> None:
        super().__init__(ids, timestamp, now)
        self._labels = Column(labels, "labels", self.length)
        self._untimed = bool(untimed)

    def _columns(self, span: slice) -> dict[str, Any]:
        labels = list(self._labels.each(span))
        if not ({str, int, bool}.issuperset(map(type, labels)) or rows.all_finite(labels)):
            labels = [rows.outcome(each) for each in labels]
        return {"label": labels, "untimed": self._untimed or None}

    def _rows(self, span: slice) -> tuple[Callable[..., Any], list[Iterable[Any]]]:
        return rows.label, [self._labels.each(span), repeat(self._untimed, span.stop - span.start)]


def _is_array(value: Any) -> bool:
    return any(hasattr(value, method) for method in ("tolist", "to_list", "to_pylist", "to_numpy"))


def _as_list(part: Any) -> list[Any]:
    if isinstance(part, list | tuple | range):
        return list(part)
    if (names := column_names(part)) is not None:
        return [list(row) for row in zip(*(_as_list(part[name]) for name in names), strict=True)]
    return listed(part) or []


def _class_names(classes: Any) -> list[str]:
    given = listed(classes)
    if given is None:
        raise BadValue(f"classes is {shown(classes)}: give a list, with a name for each column of scores")
    names = [events.class_name(each, "a name in classes") for each in given]
    if len(set(names)) != len(names):
        raise BadValue(f"classes {shown(names)} has a name twice: give each once")
    return names


def _ranking_column(ranking: Any, length: int) -> Column:
    column = Column(ranking, "ranking", None)
    if column.single:
        return column
    for index in range(len(column.value)):
        first = _as_list(column.part(slice(index, index + 1)))[0]
        if is_column(first):
            break
        if not events.is_missing(events.plain(first)):
            return Column(_as_list(column.value), "ranking", length, single=True)
    return Column(column.value, "ranking", length)


def _segment_columns(segments: Any, length: int) -> dict[str, Column] | None:
    """None unless the segments are given by name, as a mapping or a data frame."""
    if segments is None:
        return {}
    names = list(segments) if isinstance(segments, Mapping) else column_names(segments)
    if names is None:
        return None
    return {
        events.name_text(name, "a key of segments"): Column(segments[name], f"segment {shown(name)}", length)
        for name in names
    }


def _events_that_fit(sample: Batch, max_events: int) -> int:
    if not sample.events:
        return min(max_events, _COLUMNS_FROM)
    return max(1, min(max_events, BATCH_BYTES * sample.events // len(sample.body)))


def _within_reason(batch: Batch) -> Iterator[Batch]:
    """Slices are sized by the one before, so events that grow can make one far too large."""
    if len(batch.body) > 4 * BATCH_BYTES and batch.events > 1:
        for half in halves(batch):
            yield from _within_reason(half)
    elif batch.events:
        yield batch
