"""The changes to kept rows that only the journal has so far, by model."""

import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scorewatch.engine.kept import Kept, KeptLabels, KeptPredictions
from scorewatch.engine.records import DeleteEvents, Remove
from scorewatch.rows.columns import Columns, file_tables, label_columns, prediction_parts
from scorewatch.rows.index import Deletion, RowKind

# A small batch costs more memory than its cells say.
_LEAST_CELLS_A_BATCH, _LEAST_CELLS_A_FEATURE = 1_000, 40
_END_OF_TIME = 2**62


class Change(NamedTuple):
    position: int
    what: Kept | Deletion | Remove
    received: float = 0

    @property
    def cells(self) -> int:
        if isinstance(rows := self.what, KeptPredictions):
            features = len(rows.batch.features or ())
            cells = len(rows.keys) * 10 + max(len(rows.keys), _LEAST_CELLS_A_FEATURE) * features
        else:
            cells = len(rows.keys) * 5 if isinstance(rows, KeptLabels) else 0
        return max(cells, _LEAST_CELLS_A_BATCH)


def deletion_of(record: DeleteEvents) -> Deletion:
    end = _END_OF_TIME if record.end is None else record.end * 1000
    return Deletion(record.version, (record.start or 0) * 1000, end)


class Waiting:
    """Safe across threads."""

    def __init__(self) -> None:
        self._changes: dict[str, list[Change]] = {}
        self._lock = threading.Lock()
        self.cells = 0

    def add(self, model: str, changes: list[Change]) -> None:
        """All the changes of one record come together, or a replay would skip some."""
        with self._lock:
            self._changes.setdefault(model, []).extend(changes)
            self.cells += sum(change.cells for change in changes)

    def models(self) -> list[str]:
        with self._lock:
            return list(self._changes)

    def of(self, model: str) -> list[Change]:
        with self._lock:
            return list(self._changes.get(model, ()))

    def forget(self, model: str, through: int) -> None:
        with self._lock:
            changes = self._changes.pop(model, [])
            self.cells -= sum(change.cells for change in changes if change.position <= through)
            if later := [change for change in changes if change.position > through]:
                self._changes[model] = later


def tables_of(changes: list[Change]) -> Iterator[tuple[RowKind, Columns]]:
    """What to write for one model's changes. A row that a later one deletes never reaches the disk."""
    deletions = [(own.position, own.what) for own in changes if isinstance(own.what, Deletion)]
    staying = (
        _without(own.what, [deletion for position, deletion in deletions if position > own.position])
        for own in changes
        if isinstance(own.what, KeptPredictions)
    )
    for table in file_tables(part for kept in staying if len(kept.keys) for part in prediction_parts(kept)):
        yield "predictions", table
    labels = (
        (label_columns(own.what, own.position, own.received), 0)
        for own in changes
        if isinstance(own.what, KeptLabels)
    )
    for table in file_tables(labels):
        yield "labels", table


def under_old_keys(changes: list[Change], last_key: int) -> Columns:
    """The key and version of each prediction that joins a case whose key is up to `last_key`."""
    keys, versions = [], []
    for kept in (own.what for own in changes if isinstance(own.what, KeptPredictions)):
        names, is_old = kept.batch.version, kept.keys <= last_key
        keys += kept.keys[is_old].tolist()
        versions += [names.values[code] for code in names.codes[is_old]]
    return {"key": np.array(keys, np.int64), "version": np.array(versions, object)}


def _without(kept: KeptPredictions, deletions: list[Deletion]) -> KeptPredictions:
    times, versions, goes = kept.batch.times, kept.batch.version, np.zeros(len(kept.keys), bool)
    for own in deletions:
        is_version = versions.translate([own.version in (None, name) for name in versions.values], False)
        goes |= is_version & (times >= own.start) & (times < own.end)
    return kept.selected(~goes)
