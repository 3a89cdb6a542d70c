"""A bounded run of events as columns in the wire's shape, each with the row it came from."""

import operator
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

Columns = dict[str, Any]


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
