"""How the page writes a number. Those that are read together, such as a column's, share one `Format`."""

import math
from collections.abc import Iterable

from msgspec import Struct

from scorewatch.results import Metric
from scorewatch.tasks.specs import MetricSpec

NOT_DEFINED = "—"

_MOST_DECIMALS = 10
_LARGEST_IN_FULL = 1e15
# Sums of floats leave dust, which is not worth showing.
_DUST = 1e-14


class Format(Struct, frozen=True):
    """The plots' scripts get it too, and `number` in plots.js follows it.

    >>> column = format_for([9079.2, 93.029])
    >>> column.number(9079.2), column.change(93.029), column.number(0.2)
    ('9,079', '+93', '<1')
    """

    # None is scientific notation.
    decimals: int | None = 3
    is_percent: bool = False
    # A value that is short of 1 must not pass for it.
    is_rate: bool = False

    def number(self, value: float | None) -> str:
        if value is None or math.isnan(value):
            return NOT_DEFINED
        digits, unit = self._digits(value), "%" * self.is_percent
        if self.decimals is not None:
            step = 10**-self.decimals / (100 if self.is_percent else 1)
            if value > _DUST and digits == self._digits(0):
                return f"<{self._digits(step)}{unit}"
            if self.is_rate and 0 < value < 1 - _DUST and digits == self._digits(1):
                return f">{self._digits(1 - step)}{unit}"
        return f"{'−' * (value < -_DUST)}{digits}{unit}"

    def change(self, value: float | None) -> str:
        if value is None or math.isnan(value):
            return NOT_DEFINED
        if abs(value) <= _DUST:
            return "0"
        if (digits := self._digits(value)) == self._digits(0):
            return "≈0"
        return f"{'−' if value < 0 else '+'}{digits}{' points' * self.is_percent}"

    def difference(self, after: Metric, before: Metric) -> str:
        return self.change(
            None if after.value is None or before.value is None else after.value - before.value
        )

    def interval(self, metric: Metric) -> str:
        if metric.low is None or metric.high is None:
            return ""
        low, high = (f"{'−' * (end < -_DUST)}{self._digits(end)}" for end in (metric.low, metric.high))
        return (
            f"{low}{' to ' if metric.low < 0 or self.decimals is None else '–'}{high}{'%' * self.is_percent}"
        )

    def _digits(self, value: float) -> str:
        size = abs(value) * (100 if self.is_percent else 1)
        return f"{size:.2e}" if self.decimals is None else f"{size:,.{self.decimals}f}"


def format_for(
    values: Iterable[Metric | float | None],
    spec: MetricSpec | None = None,
    changes: Iterable[Metric | float | None] = (),
) -> Format:
    """The precision that suits `values` together, and that shows the largest of `changes`.

    Three decimals come only under 1, so that 9.079 is never read as 9,079.
    """
    is_percent = bool(spec and spec.is_percent)
    sizes, steps = ([own * (100 if is_percent else 1) for own in _sizes(each)] for each in (values, changes))
    largest = max(sizes, default=0.5)
    if not 10 ** (1 - _MOST_DECIMALS) <= largest < _LARGEST_IN_FULL:
        return Format(None, is_percent)
    is_rate = not is_percent and largest <= 1 and (spec is None or spec.high == 1)
    if is_percent:
        decimals = max(int(largest < 1000), _decimals(largest, 2))
    elif is_rate or largest < 1:
        gaps = _sizes(1 - own for own in sizes) if is_rate else []
        decimals = max(3, _decimals(largest, 2 if is_rate else 3), _decimals(max(gaps, default=1), 1))
    else:
        decimals = min(max(_decimals(largest, 4), _decimals(min(sizes), 2)), 2)
    if steps:
        decimals = max(decimals, _decimals(max(steps), 2))
    return Format(min(decimals, _MOST_DECIMALS), is_percent, is_rate)


def _sizes(values: Iterable[Metric | float | None]) -> list[float]:
    numbers = (own.value if isinstance(own, Metric) else own for own in values)
    return [abs(own) for own in numbers if own is not None and _DUST < abs(own) < math.inf]


def _decimals(size: float, digits: int) -> int:
    """Those that give `size` this many significant digits."""
    return max(digits - 1 - math.floor(math.log10(size)), 0)


def number(value: float | None) -> str:
    """Of one that stands alone."""
    return format_for([value]).number(value)


def logged(value: object) -> str:
    """An output, a label or a feature's value, with the digits that it was logged with."""
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "(none)"
    if isinstance(value, float):
        return f"{value:.{6 if abs(value) < 1e4 else 12}g}"
    return NOT_DEFINED if value is None else str(value)


def count(value: float | None) -> str:
    return NOT_DEFINED if value is None else f"{value:,.0f}"


def percent(part: float, whole: float) -> str:
    """With decimals only where it would otherwise pass for none or for all."""
    if not whole:
        return NOT_DEFINED
    share = 100 * part / whole
    gap = min(_sizes([share, 100 - share]))
    return f"{share:,.{min(_decimals(gap, 1), _MOST_DECIMALS) if gap <= 0.5 else 0}f}%"
