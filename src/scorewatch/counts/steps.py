"""The length of the periods that a history is cut into: a fixed time, or calendar months in UTC."""

import re
from datetime import UTC, datetime
from typing import Any, NamedTuple

from scorewatch.config import duration_seconds
from scorewatch.counts.timeline import DAY
from scorewatch.events import BadValue

_MONTHS = re.compile(r"([1-9][0-9]{0,2})\s*mo")
_WEEK, _FIRST_MONDAY = 7 * DAY, 4 * DAY


class Step(NamedTuple):
    """For a step of `months`, `seconds` is nominal: 30 days to a month.

    >>> [time // DAY for time in read_step("1mo").period_at(40 * DAY)]
    [31, 59]
    """

    seconds: int
    months: int = 0

    @classmethod
    def of_months(cls, months: int) -> "Step":
        return cls(30 * DAY * months, months)

    def fixed_start(self, time: Any) -> Any:
        """For a step that is not months. Weeks start on Monday. Takes a number or an array."""
        return time - (time - (0 if self.seconds % _WEEK else _FIRST_MONDAY)) % self.seconds

    def period_at(self, time: int) -> tuple[int, int]:
        """The start and end of the period that holds a time. Counted from 1970, so 3 months are a quarter."""
        if not self.months:
            start = self.fixed_start(time)
            return start, start + self.seconds
        day = datetime.fromtimestamp(time, UTC)
        first = (12 * (day.year - 1970) + day.month - 1) // self.months * self.months
        return _month_start(first), _month_start(first + self.months)


def _month_start(months_since_1970: int) -> int:
    years, month = divmod(months_since_1970, 12)
    return int(datetime(1970 + years, month + 1, 1, tzinfo=UTC).timestamp())


def read_step(value: object, field: str = "step") -> Step:
    """From a duration, or from months such as "1mo". Raises BadValue."""
    if isinstance(value, str) and (match := _MONTHS.fullmatch(value.strip())):
        return Step.of_months(int(match[1]))
    try:
        return Step(duration_seconds(value, field))
    except BadValue as error:
        raise BadValue(f"{error}, or calendar months, such as 1mo") from None
