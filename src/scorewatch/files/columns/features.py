"""Columns of features. A text file has no types, so a column's first values say whether it holds numbers."""

import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorewatch.files.batches import objects
from scorewatch.files.columns.classes import CategoryColumn
from scorewatch.files.columns.numbers import NumberColumn, is_no_value, loose_number
from scorewatch.files.options import FileOptions
from scorewatch.files.readers import RowBlock, SourceColumn, StagedTable


class FeatureReader:
    """No value refuses its row. Text among numbers stays text, as it would from the SDK."""

    def __init__(self, staged: StagedTable, columns: dict[str, SourceColumn], options: FileOptions) -> None:
        self._staged = staged
        self._numbers: dict[str, NumberColumn] = {}
        self._categories: dict[str, CategoryColumn] = {}
        for name, column in columns.items():
            given = [text for text in staged.sample(column) if not is_no_value(text)]
            # A leading zero marks a code, such as a postcode.
            is_code = any(re.fullmatch(r"0\d+", text) for text in given)
            if not is_code and 2 * sum(math.isnan(loose_number(text)) for text in given) <= len(given):
                self._numbers[name] = NumberColumn(staged, column, options)
            else:
                own = self._categories[name] = CategoryColumn(staged, column, are_classes=False)
                own.rename({text: None for text in own.counts() if is_no_value(text) and text != "none"})
                own.respell_as_typed()

    def read(self, block: RowBlock) -> dict[str, NDArray[Any]]:
        features = {name: column.read(block) for name, column in self._categories.items()}
        fetched = block.fetch(*(column.sql for column in self._numbers.values())) if self._numbers else []
        for (name, column), raw in zip(self._numbers.items(), fetched, strict=True):
            odd = block.with_own_refusals()
            features[name] = column.read(odd, raw)
            if words := [at for at in odd.bad if np.isnan(features[name][at])]:
                features[name] = objects(features[name].tolist())
                features[name][words] = objects(block.texts(self._staged.text(column.column)))[words]
        return features
