"""The features of a batch: a matrix by columns, which is sparse where each event has only a few."""

from collections.abc import Container, Iterator, Mapping
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from scorewatch.events.features import feature_value
from scorewatch.intake.names import ABSENT, Names
from scorewatch.stats.arrays import Array


class FeatureColumn(Struct, omit_defaults=True):
    """Each cell has a number, a category, or neither. A gap in `numbers` is NaN."""

    numbers: Array | None = None
    texts: Names | None = None

    def __getitem__(self, chosen: Any) -> "FeatureColumn":
        numbers = None if self.numbers is None else self.numbers[chosen]
        return FeatureColumn(numbers, self.texts and self.texts[chosen])

    @property
    def present(self) -> Array:
        """A mask of the cells that have a value."""
        has_number = False if self.numbers is None else ~np.isnan(self.numbers)
        return np.asarray(has_number if self.texts is None else has_number | (self.texts.codes != ABSENT))


def joined_cells(parts: list[FeatureColumn], lengths: list[int]) -> FeatureColumn:
    if len(parts) == 1:
        return parts[0]
    column, sized = FeatureColumn(), list(zip(parts, lengths, strict=True))
    if any(part.numbers is not None for part in parts):
        column.numbers = np.concatenate(
            [np.full(length, np.nan) if part.numbers is None else part.numbers for part, length in sized]
        )
    if any(part.texts is not None for part in parts):
        known: dict[str, int] = {}
        translations = [
            [known.setdefault(text, len(known)) for text in part.texts.values] if part.texts else []
            for part in parts
        ]
        narrowest = np.min_scalar_type(-len(known) - 1)
        codes = [
            part.texts.translate(own).astype(narrowest) if part.texts else np.full(length, ABSENT, narrowest)
            for (part, length), own in zip(sized, translations, strict=True)
        ]
        column.texts = Names(list(known), np.concatenate(codes))
    return column


class Features(Struct, array_like=True):
    """The cells of each feature in `names`, end to end."""

    events: int
    names: list[str]
    cells: FeatureColumn
    # How many cells each feature has, and each cell's event. Both are None if every event has every cell.
    sizes: Array | None = None
    rows: Array | None = None
    # Read by the rules of format 2, and replayed from its journal.
    is_format_2: bool = False

    @staticmethod
    def of_columns(columns: Mapping[str, FeatureColumn], events: int) -> "Features":
        """As format 2 stored them. The categories are spelled anew, by today's rules."""
        cells = joined_cells(list(columns.values()), [events] * len(columns))
        if cells.texts:
            known: dict[str, int] = {}
            read = map(feature_value, cells.texts.values)
            codes = [known.setdefault(own, len(known)) if isinstance(own, str) else ABSENT for own in read]
            cells = FeatureColumn(cells.numbers, Names(list(known), cells.texts.translate(codes)))
        return Features(events, list(columns), cells, is_format_2=True)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def cell_count(self) -> int:
        return self.events * len(self.names) if self.rows is None else len(self.rows)

    def by_name(self, values: Array) -> Array:
        """From an array with a value for each name, one with a value for each cell."""
        return np.repeat(values, self.events if self.sizes is None else self.sizes)

    def by_event(self, values: Array) -> Array:
        """From an array with a value for each event, one with a value for each cell."""
        spread: Array = np.tile(values, len(self.names)) if self.rows is None else values[self.rows]
        return spread

    def __getitem__(self, mask: Array) -> "Features":
        """Of the events that a boolean mask selects."""
        chosen = np.flatnonzero(mask)
        if self.rows is None:
            places = np.add.outer(np.arange(len(self.names)) * self.events, chosen).ravel()
            return replace(self, events=len(chosen), cells=self.cells[places])
        kept = mask[self.rows]
        sizes = np.bincount(self.by_name(np.arange(len(self.names)))[kept], minlength=len(self.names))
        rows = (mask.cumsum() - 1).astype(np.int32)[self.rows[kept]]
        names = [self.names[place] for place in np.flatnonzero(sizes).tolist()]
        return Features(len(chosen), names, self.cells[kept], sizes[sizes > 0], rows)

    def only(self, names: Container[str]) -> "Features":
        is_wanted = np.array([name in names for name in self.names], bool)
        if is_wanted.all():
            return self
        kept = self.by_name(is_wanted)
        own = replace(self, names=[name for name in self.names if name in names], cells=self.cells[kept])
        if self.sizes is not None and self.rows is not None:
            own.sizes, own.rows = self.sizes[is_wanted], self.rows[kept]
        return own

    def items(self) -> Iterator[tuple[str, FeatureColumn]]:
        """A column for each feature, with a cell for each event, and no part that it has no value in."""
        sizes = [self.events] * len(self.names) if self.sizes is None else self.sizes.tolist()
        start = 0
        for name, size in zip(self.names, sizes, strict=True):
            own, start = slice(start, start + size), start + size
            cells, column = self.cells[own], FeatureColumn()
            if cells.numbers is not None and not np.isnan(cells.numbers).all():
                column.numbers = self._dense(cells.numbers, own, np.nan)
            if cells.texts is not None and (cells.texts.codes != ABSENT).any():
                column.texts = Names(cells.texts.values, self._dense(cells.texts.codes, own, ABSENT)).pruned()
            yield name, column

    def _dense(self, values: Array, cells: slice, gap: float) -> Array:
        if self.rows is None:
            return values
        column = np.full(self.events, gap, values.dtype)
        column[self.rows[cells]] = values
        return column
