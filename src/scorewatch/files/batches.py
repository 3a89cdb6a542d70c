"""A bounded run of events as columns in the wire's shape, each with the row it came from."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

Columns = dict[str, Any]
# Among times, which are epoch milliseconds.
NO_TIME = -1


@dataclass
class FileEvents:
    """A column is an array, or one value for all. "classes" names the columns of a 2-D "scores"."""

    file: str
    columns: Columns
    rows: NDArray[np.int64]
    # Each event's place among the file's data rows (among its queries, in long form), from 0.
    places: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def times(self) -> NDArray[np.int64]:
        times: NDArray[np.int64] | None = self.columns.get("timestamp")
        return np.full(len(self), NO_TIME) if times is None else times

    def with_columns(self, **columns: Any) -> "FileEvents":
        return replace(self, columns=self.columns | columns)

    @staticmethod
    def joined(file: str, parts: list["FileEvents"]) -> "FileEvents":
        """Runs of one file's events, end to end."""
        parts = [part for part in parts if len(part)] or parts[:1]
        # In a log of events, only the runs with a label alone on its row have the labels' times.
        if any("timestamp" in part.columns for part in parts):
            parts = [part.with_columns(timestamp=part.times) for part in parts]

        def whole(columns: Sequence[Any]) -> Any:
            if isinstance(columns[0], dict):
                return {name: whole([own[name] for own in columns]) for name in columns[0]}
            if not any(isinstance(own, np.ndarray) for own in columns):
                return columns[0]
            arrays = [
                own if isinstance(own, np.ndarray) else np.full(len(part), own)
                for own, part in zip(columns, parts, strict=True)
            ]
            # A matrix with a gap is an array of lists.
            is_ragged = len({own.ndim for own in arrays}) > 1
            return np.concatenate([objects(own.tolist()) for own in arrays] if is_ragged else arrays)

        return FileEvents(
            file, *map(whole, zip(*((own.columns, own.rows, own.places) for own in parts), strict=True))
        )

    def __getitem__(self, chosen: NDArray[Any] | slice) -> "FileEvents":
        def part(column: Any) -> Any:
            if isinstance(column, dict):
                return {name: part(values) for name, values in column.items()}
            return column[chosen] if isinstance(column, np.ndarray) else column

        if isinstance(chosen, np.ndarray) and chosen.dtype == bool and chosen.all():
            return self
        return FileEvents(self.file, part(self.columns), self.rows[chosen], self.places[chosen])


@dataclass
class RowBatch:
    """What a run of rows holds. A row with both a prediction and a label is in both, with one row number."""

    predictions: FileEvents
    labels: FileEvents
    rows_read: int

    def labels_of(self, kept: FileEvents) -> FileEvents:
        """The labels, but for those beside a prediction that was refused and is not among `kept`."""
        if len(kept) == len(self.predictions):
            return self.labels
        return self.labels[~np.isin(self.labels.places, np.setdiff1d(self.predictions.places, kept.places))]


def objects(values: list[Any]) -> NDArray[Any]:
    """An array with one element a value, even where the values are lists."""
    return np.fromiter(values, object, len(values))


def with_gaps(values: NDArray[Any], is_gap: NDArray[np.bool_]) -> NDArray[Any]:
    """The values, with None for "not given"."""
    if not is_gap.any():
        return values
    gapped = objects(values.tolist())
    gapped[is_gap] = None
    return gapped


def is_given(column: NDArray[Any]) -> NDArray[np.bool_]:
    if column.dtype != object:
        return np.ones(len(column), bool)
    return np.fromiter(map(operator.is_not, column.tolist(), repeat(None)), bool, len(column))
