"""Columns of features. A type is believed; without one, the first values say whether they are numbers."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorewatch.events.features import UNREADABLE
from scorewatch.events.times import spelled_seconds
from scorewatch.files.batches import objects
from scorewatch.files.columns import cells
from scorewatch.files.columns.categories import Categories
from scorewatch.files.columns.numbers import Numbers, holds_numbers, numbers_in
from scorewatch.files.readers import Block, Column, Table
from scorewatch.files.readers.database import is_no_value


def is_numeric(table: Table, column: Column) -> bool:
    if column.type != "text":
        return column.type == "number"
    sample = table.sample(column)
    # A leading zero marks a code, such as a postcode.
    is_code = any(re.fullmatch(r"0\d+", text) for text in sample)
    return not is_code and len(numbers_in(table, sample)) >= len(sample) / 2


def _category(text: str) -> str | None:
    # No tool writes a gap as "none" in small letters.
    return None if is_no_value(text) and text != "none" else cells.trimmed(text)


def _has_durations(sample: list[str]) -> bool:
    """As pandas writes them. A bare 12:30:00 may be a time of day."""
    return any("day" in text for text in sample) and None not in map(spelled_seconds, sample)


def _duration(text: str | None) -> float | str | None:
    return text and (_category(text) if (seconds := spelled_seconds(text)) is None else seconds)


def _has_lists(sample: list[str]) -> bool:
    return bool(sample) and all(map(cells.is_nested, sample))


def _list(text: str) -> str | None:
    return UNREADABLE if cells.is_nested(text) else _category(text)


class Features:
    """No value refuses its row. Text among numbers stays text, as it would from the SDK."""

    def __init__(self, table: Table, columns: dict[str, Column], numbers: Numbers) -> None:
        self._numbers = numbers
        self._numeric = {name: each for name, each in columns.items() if is_numeric(table, each)}
        self._strings = {name: each for name, each in columns.items() if each.type == "string"}
        for column in (each for each in self._strings.values() if holds_numbers(table, each)):
            table.findings.note(
                f"{table.name}: column {column} has its numbers as strings, so they are categories."
            )
        rest = {name: each for name, each in columns.items() if name not in self._numeric | self._strings}
        self._durations = {name: each for name, each in rest.items() if _has_durations(table.sample(each))}
        self._categories = {
            name: Categories(table, each, _list if _has_lists(table.sample(each)) else _category).with_types()
            for name, each in rest.items()
            if name not in self._durations
        }

    def read(self, block: Block) -> dict[str, NDArray[Any]]:
        features = {name: column.read(block) for name, column in self._categories.items()}
        features |= {name: objects(block.texts(column.field)) for name, column in self._strings.items()}
        for name, column in self._durations.items():
            features[name] = objects(list(map(_duration, block.texts(column.text))))
        odd = block.with_own_refusals()
        found = self._numbers.read_all(list(self._numeric.values()), odd)
        for (name, column), numbers in zip(self._numeric.items(), found, strict=True):
            features[name] = numbers
            if unread := [at for at in odd.bad if np.isnan(numbers[at])]:
                texts = block.texts(column.text)
                features[name] = objects(numbers.tolist())
                features[name][unread] = [None if is_no_value(texts[at]) else texts[at] for at in unread]
        return features
