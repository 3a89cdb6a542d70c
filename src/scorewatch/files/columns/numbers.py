"""Numbers as people and spreadsheets write them, read by DuckDB."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorewatch.files.batches import with_gaps
from scorewatch.files.findings import FileError
from scorewatch.files.readers import Block, Column, Table
from scorewatch.files.readers.database import in_ascii, let, literal

# By the decimal mark. India groups by hundreds above the thousand.
_DIGITS = {
    ".": r"(?:[1-9]\d{0,2}(?:,\d\d)*(?:[, ']\d{3})+(?:\.\d*)?|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)",
    ",": r"(?:[1-9]\d{0,2}(?:[. ']\d{3})+(?:,\d*)?|(?:\d+,?\d*|,\d+)(?:[eE][-+]?\d+)?)",
}
_OTHER = {".": ",", ",": "."}
_CURRENCY = r" *(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|[元円]) *"
_ADVICE = "give a finite number"


def _bare(text: str) -> str:
    return f"trim(regexp_replace({in_ascii(text)}, '{_CURRENCY}', ' '))"


def _fits(bare: str, mark: str) -> str:
    """Accounts write a negative number as (45.5) or 45.5-."""
    digits = _DIGITS[mark]
    form = rf"[-+]? ?{digits} ?%?|\( ?{digits} ?%? ?\)|{digits} ?-"
    return f"regexp_full_match({bare}, {literal(form)})"


def number_sql(text: str, mark: str = ".") -> str:
    """A cell that is a number with only one of the marks has that one. `mark` settles those such as 1,200."""

    def reading(own: str) -> str:
        digits = f"regexp_replace(bare, '^[-(]|[-)%]$|[{_OTHER[own]} ''%]', '', 'g')"
        scaled = f"replace({digits}, ',', '.') || CASE WHEN contains(bare, '%') THEN 'e-2' ELSE '' END"
        return f"WHEN {_fits('bare', own)} THEN try_cast({scaled} AS DOUBLE)"

    sign = "CASE WHEN regexp_matches(bare, '^[-(]|-$') THEN -1 ELSE 1 END"
    written = let("bare", _bare(text), f"{sign} * CASE {reading(mark)} {reading(_OTHER[mark])} END")
    plain = text if mark == "." else f"CASE WHEN NOT contains({text}, '.') THEN replace({text}, ',', '.') END"
    return f"CASE WHEN {text} IS NOT NULL THEN coalesce(try_cast({plain} AS DOUBLE), {written}) END"


def numbers_in(table: Table, texts: list[str]) -> list[float]:
    """Those of some cells that are numbers, for telling what a column holds."""
    try:
        return [float(text) for text in texts]
    except ValueError:
        return [number for number in table.convert(number_sql("cell"), texts) if number is not None]


def holds_numbers(table: Table, column: Column, *, probabilities: bool = False) -> bool:
    sample = table.sample(column)
    good = [each for each in numbers_in(table, sample) if not probabilities or 0 <= each <= 1.001]
    return len(good) > len(sample) * (0.9 if probabilities else 0.5)


class Numbers:
    """Reads a staged file's columns of numbers, all with one decimal mark."""

    def __init__(self, table: Table, columns: Iterable[Column], decimal: str | None) -> None:
        self._table = table
        self._untyped = [column for column in columns if column.type != "number"]
        self._mark = {"point": ".", "comma": ","}[decimal] if decimal else self._only_mark()

    def _only_mark(self) -> str:
        def cite(mark: str, *, fits_other: bool) -> str | None:
            for column in self._untyped:
                fits = f"{_fits('bare', mark)} AND {_fits('bare', _OTHER[mark])} = {fits_other}"
                # 1,200 fits both marks, and 1,200,300 only the point, though it has none.
                twice = f"{column.text} LIKE '%{_OTHER[mark]}%{_OTHER[mark]}%'"
                has_mark = f"contains({column.text}, '{mark}')" + f" OR {twice}" * (not fits_other)
                where = f"CASE WHEN {has_mark} THEN {let('bare', _bare(column.text), fits)} END"
                if cited := self._table.cite(column, where):
                    return cited
            return None

        # Semicolons part the cells where the comma is the decimal mark, even if no cell has one.
        commas = " OR ".join(f"contains({column.text}, ',')" for column in self._untyped)
        if not commas or not (self._table.separator == ";" or self._table.fetch("1", commas, "LIMIT 1")):
            return "."
        shown = {mark: cited for mark in _DIGITS if (cited := cite(mark, fits_other=False))}
        if len(shown) != 1 and (unclear := cite(",", fits_other=True) or cite(".", fits_other=True)):
            why = f"the file has both marks ({'; '.join(shown.values())})" if shown else "no cell shows which"
            raise FileError(
                f"{unclear}, where the mark may be for decimals or thousands, and {why}: say which is the "
                "decimal mark with --decimal comma or --decimal point"
            )
        return next(iter(shown), ".")

    def sql(self, column: Column) -> str:
        if column.type == "number":
            return f"try_cast({column.field} AS DOUBLE)"
        return number_sql(column.text, self._mark)

    def check(self, column: Column, flag: str) -> None:
        self._table.check_readable(
            column, number_sql("cell"), f"{_ADVICE}, or name another column with {flag}"
        )

    def read_all(self, columns: Sequence[Column], block: Block) -> list[NDArray[np.float64]]:
        """NaN for an empty cell. Any other that is no finite number refuses its row."""
        found = []
        # The full rule is slow to plan, so a column is read by it only where a cast leaves cells unread.
        casts = (
            self.sql(each) if self._mark == "," else f"try_cast({each.field} AS DOUBLE)" for each in columns
        )
        for column, numbers in zip(columns, block.fetch(*casts) if columns else (), strict=True):
            if column.type != "number" and np.ma.is_masked(numbers):
                (numbers,) = block.fetch(self.sql(column))
            found.append(np.ma.filled(numbers, np.nan))
            block.refuse_unread(column, ~np.isfinite(found[-1]), _ADVICE)
        return found

    def read(self, column: Column, block: Block) -> NDArray[np.float64]:
        return self.read_all([column], block)[0]

    def read_with_gaps(self, column: Column, block: Block) -> NDArray[Any]:
        numbers = self.read(column, block)
        return with_gaps(numbers, np.isnan(numbers))
