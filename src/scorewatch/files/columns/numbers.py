"""Columns of numbers, with a decimal point or a decimal comma."""

import math
import re
import unicodedata
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorewatch.events import SCORE_OVERSHOOT, binary_spelling
from scorewatch.files.batches import with_gaps
from scorewatch.files.findings import FileError
from scorewatch.files.options import FileOptions
from scorewatch.files.readers import RowBlock, SourceColumn, StagedTable

NO_VALUE = {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"}
# Beyond this share, scores outside 0 to 1 are not slips, and the rest would give a biased result.
_STRAY_SHARE = 0.01


def is_no_value(text: str | None) -> bool:
    """An empty cell, or one of the words that R, pandas, Excel and databases write for one."""
    return text is None or text.strip().casefold() in NO_VALUE


def parse_number(text: str, decimal: str = ".") -> float:
    """A number as people write it: grouped, as a percentage, in full-width digits. NaN if it is none."""
    text = unicodedata.normalize("NFKC", text).strip().replace("\u2212", "-")
    group = "," if decimal == "." else "."
    if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+(?:[{decimal}]\d*)?", text):
        text = re.sub(f"[{group} ']", "", text)
    scale = "e-2" if text.endswith("%") else ""
    try:
        return float(text.removesuffix("%").rstrip().replace(decimal, ".") + scale)
    except ValueError:
        return math.nan


def loose_number(text: str) -> float:
    """A number with either decimal mark, for telling what a column holds."""
    number = parse_number(text, ",") if "," in text else math.nan
    return parse_number(text) if math.isnan(number) else number


class NumberColumn:
    """Reads one column. DuckDB converts the plain cells, and Python the few others."""

    def __init__(
        self, staged: StagedTable, column: SourceColumn, options: FileOptions, *, fractions: bool = False
    ) -> None:
        """`fractions` says that no value reaches a thousand, so that a comma can only be a decimal mark."""
        self.column = column
        self._staged = staged
        self._fractions = fractions
        self._text = staged.text(column)
        self._parse: Callable[[str], float] = loose_number if fractions else parse_number
        self.sql = field = staged.field(column)
        if column.is_number:
            return
        if fractions:
            field = f"replace({field}, ',', '.')"
        elif options.decimal == "comma" or (not options.decimal and self._has_decimal_comma()):
            self._parse = partial(parse_number, decimal=",")
            field = f"CASE WHEN NOT contains({field}, '.') THEN replace({field}, ',', '.') END"
        self.sql = f"try_cast({field} AS DOUBLE)"

    def _has_decimal_comma(self) -> bool:
        def cite(mark: str, pattern: str, unless: str = "") -> str | None:
            where = f"contains({self._text}, '{mark}') AND regexp_full_match({self._text}, '{pattern}')"
            return self._staged.cite(
                self.column, f"{where} AND NOT regexp_full_match({self._text}, '{unless}')"
            )

        def decimal(mark: str, other: str) -> str | None:
            grouped = rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+"
            return cite(mark, rf"[-+]?[\d{other} ]*[{mark}]\d+([eE][-+]?\d+)? ?%?", grouped)

        if not (comma := cite(",", r"[-+]?[\d., ]*\d([eE][-+]?\d+)? ?%?")):
            return False
        if decimal(",", "."):
            return True
        if decimal(".", ","):
            return False
        raise FileError(
            f"{comma}, where the comma may mark decimals or thousands: "
            "say which is the decimal mark with --decimal comma or --decimal point"
        )

    def check_probabilities(self) -> None:
        if not self._fractions:
            return
        outside = f"isfinite({self.sql}) AND abs({self.sql} - 0.5) > {0.5 + SCORE_OVERSHOOT}"
        strays, numbers = self._staged.one(f"count(*) FILTER ({outside}), count({self.sql})")
        if strays > max(1, numbers * _STRAY_SHARE):
            raise FileError(
                f"{self._staged.cite(self.column, outside)}, and {strays:,} of its {numbers:,} values are "
                'not probabilities: pass --score-type raw (the setting is score_type = "raw"), or name '
                "another column with --score"
            )

    def read(self, block: RowBlock, fetched: NDArray[Any] | None = None) -> NDArray[np.float64]:
        """NaN for an empty cell. Any other that is no finite number refuses its row."""
        fetched = block.fetch(self.sql)[0] if fetched is None else fetched
        numbers: NDArray[np.float64] = np.ma.filled(fetched.astype(np.float64), np.nan)
        odd = np.flatnonzero(~np.isfinite(numbers)).tolist()
        texts = block.texts(self._text) if odd else []
        for index in odd:
            text = texts[index]
            if text is not None and not is_no_value(text):
                numbers[index] = self._parse(text)
                if not math.isfinite(numbers[index]):
                    block.refuse(index, self.column, text, "give a finite number")
        return numbers

    def read_with_gaps(self, block: RowBlock) -> NDArray[Any]:
        numbers = self.read(block)
        return with_gaps(numbers, np.isnan(numbers))


class GradeColumn(NumberColumn):
    """Relevance, which a column of clicks gives as true and false."""

    def __init__(self, staged: StagedTable, column: SourceColumn, options: FileOptions) -> None:
        super().__init__(staged, column, options)
        number = self._parse
        self._parse = lambda text: number(text) if (side := binary_spelling(text)) is None else float(side)
