"""Columns of names: classes, versions, segments, and features that are not numbers."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorewatch.events import MAX_CLASSES, shown
from scorewatch.files.columns import cells
from scorewatch.files.findings import Findings
from scorewatch.files.readers import Block, Column, Table


class Categories:
    """Reads a staged column. While it has few distinct values, each is cleaned once."""

    def __init__(self, table: Table, column: Column, clean: Callable[[str], Any] = cells.name) -> None:
        self.table, self.column, self._clean = table, column, clean
        found = table.fetch(
            f"{column.text}, count(*)",
            f"{column.text} IS NOT NULL",
            f"GROUP BY 1 ORDER BY min(rowid) LIMIT {MAX_CLASSES + 1}",
        )
        self.is_complete = len(found) <= MAX_CLASSES
        self.meanings: dict[str, Any] = {text: clean(text) or None for text, _ in found}
        # Names that refuse their row, each with the way out.
        self.unusable: dict[str, str] = {}
        self._rows: dict[str, int] = dict(found)
        self._type = f"{table.staged}_{column.field}"
        if self.is_complete and found:
            query = f"CREATE TYPE IF NOT EXISTS {self._type} AS ENUM (SELECT unnest(?))"
            table.database.execute(query, [list(self.meanings)])

    def counts(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for text, name in self.meanings.items():
            if name is not None:
                counts[name] += self._rows[text]
        return counts

    def cite(self, name: str) -> str | None:
        texts = [text for text, meaning in self.meanings.items() if meaning == name]
        return self.table.cite(self.column, f"{self.column.text} = ?", texts[0]) if texts else None

    def rename(self, renamed: dict[str, Any]) -> None:
        self.meanings = {text: renamed.get(name, name) for text, name in self.meanings.items()}

    def with_types(self) -> "Categories":
        """Read untyped booleans and whole numbers as the SDK would get them, or a server sees two values."""
        counts = self.counts() if self.column.type == "text" else Counter()
        if all(name.casefold() in ("true", "false") for name in counts):
            self.rename({name: name.casefold() == "true" for name in counts})
        # A data frame writes whole numbers as 7.0 once one of them is missing.
        elif counts.total() < self.table.rows and all(cells.name(name) != name for name in counts):
            self.rename({name: cells.name(name) for name in counts})
        return self

    def read(self, block: Block) -> NDArray[Any]:
        if not self.is_complete or not self.meanings:
            return np.array([text and self._clean(text) for text in block.texts(self.column.text)], object)
        (codes,) = block.fetch(f"coalesce(enum_code({self.column.text}::{self._type})::INTEGER, -1)")
        values = np.array([*self.meanings.values(), None], object)
        if self.unusable:
            texts = list(self.meanings)
            refused = [code for code, name in enumerate(values) if name in self.unusable]
            for index in np.flatnonzero(np.isin(codes, refused)).tolist():
                block.refuse(index, self.column, texts[codes[index]], self.unusable[values[codes[index]]])
        is_whole = np.array([type(value) is int for value in values])
        # The engine is fastest on numbers.
        if is_whole[codes].all():
            values = np.where(is_whole, values, 0).astype(np.int64)
        named: NDArray[Any] = values[codes]
        return named


def note_near_twins(names: Iterable[Any], what: str, findings: Findings) -> None:
    first: dict[str, str] = {}
    for name in map(str, names):
        folded = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if (twin := first.setdefault(folded, name)) != name:
            findings.note(f"The {what} {shown(twin)} and {shown(name)} look alike, but count as two.")
            return
