"""A column of text, with each distinct value held once."""

from typing import Any

import numpy as np
from msgspec import Struct

from scorewatch.stats.arrays import Array, compact

ABSENT = -1
_NOT_WORTH_PRUNING = 16


class Names(Struct):
    """A column of text: each event's code is a position in `values`, or ABSENT."""

    values: list[str]
    codes: Array

    def __getitem__(self, mask: Array) -> "Names":
        return Names(self.values, self.codes[mask])

    def translate(self, codes: list[Any], absent: Any = ABSENT) -> Array:
        """The column, with each of `values` replaced by its entry in `codes`."""
        translated: Array = np.array([*codes, absent])[self.codes]
        return translated

    def in_order_seen(self, mask: Array | None = None) -> list[int]:
        """The codes that events use, by first use."""
        codes = self.codes if mask is None else self.codes[mask]
        first_use = np.full(len(self.values) + 1, len(codes))
        np.minimum.at(first_use, codes, np.arange(len(codes)))
        used = np.flatnonzero(first_use[:-1] < len(codes))
        ordered: list[int] = used[np.argsort(first_use[used])].tolist()
        return ordered

    def pruned(self) -> "Names":
        """Without the values that no event uses, if there are many."""
        if len(self.values) <= _NOT_WORTH_PRUNING:
            return self
        is_given = self.codes != ABSENT
        used, places = compact(self.codes[is_given].astype(np.int64))
        codes = self.codes.copy()
        codes[is_given] = places
        return Names([self.values[code] for code in used.tolist()], codes)
