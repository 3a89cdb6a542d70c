"""How a timestamp is read. Inside scorewatch, an event's time is whole milliseconds since 1970, in UTC."""

import math
import re
from contextlib import suppress
from datetime import date, datetime, timezone
from typing import Any

from scorewatch.events.values import BadValue, plain, shown

# As seconds this is the year 5138, and as milliseconds 1973.
MILLISECONDS_FROM = 1e11
# A time in floating point can lie just under the millisecond that it stands for.
FLOAT_SLACK_MILLISECONDS = 0.0005
# The year 2100. The join keeps seconds in 32 bits.
LATEST_MILLISECONDS = 4_102_444_800_000
_NOT_A_TIME = -(2**63)

_ISO_8601 = re.compile(
    r"(\d{4})-?(\d\d)-?(\d\d)"
    r"(?:[T ](\d\d)(?::?(\d\d)(?::?(\d\d)(?:[.,](\d+))?)?)?(?:Z|([+-]\d\d):?(\d\d)?)?)?"
)
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")
# As Python and pandas print one.
_DURATION = re.compile(r"(?=.)(?:(-?\d{1,9}) days?,? ?\+?)?(?:(\d\d?):(\d\d):(\d\d(?:\.\d+)?))?")


def epoch_milliseconds(value: Any, field: str = "timestamp") -> int:
    """A time given as epoch seconds or milliseconds, ISO 8601 or a datetime. No zone means UTC."""
    value = plain(value)
    try:
        milliseconds = whole_milliseconds(_milliseconds(value))
    except (TypeError, ValueError, OverflowError):
        raise BadValue(
            f"{field} is {shown(value)}: give epoch seconds or milliseconds, "
            "or ISO 8601 such as 2026-01-31T12:00:00Z"
        ) from None
    if not is_valid_time(milliseconds):
        raise BadValue(
            f"{field} {shown(value)} is not between 1970 and 2100: give a number in seconds or milliseconds"
        )
    return milliseconds


def whole_milliseconds(milliseconds: float) -> int:
    """Rounded down, so that 23:59:59.9999 stays in its day."""
    return math.floor(milliseconds + FLOAT_SLACK_MILLISECONDS)


def to_milliseconds(epoch: Any) -> Any:
    """Epoch seconds or milliseconds, told apart by size, as milliseconds. Takes a number or an array."""
    return epoch * (1 + 999 * (epoch < MILLISECONDS_FROM))


def is_valid_time(milliseconds: Any) -> Any:
    """Whether a time lies from 1970 up to 2100. Takes a number or an array."""
    return (milliseconds >= 0) & (milliseconds < LATEST_MILLISECONDS)


def _milliseconds(value: Any) -> Any:
    if isinstance(value, str):
        text = value.strip()
        # Eight digits are a compact ISO date; as seconds they would be before 1974.
        is_number = len(text) != 8 and text.replace(".", "", 1).isdigit()
        value = float(text) if is_number else _from_iso(text.upper())
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.replace(tzinfo=timezone.utc)).timestamp() * 1000
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day, tzinfo=timezone.utc).timestamp() * 1000
    if isinstance(value, bool):
        raise TypeError
    return to_milliseconds(float(value))


def _from_iso(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:  # Python 3.10 reads only the spelling that `isoformat` writes.
        if not (parts := _ISO_8601.fullmatch(text)):
            raise
    *fields, decimals, offset_hours, offset_minutes = parts.groups("00")
    plain_time = "{}-{}-{}T{}:{}:{}".format(*fields) + f".{decimals:0<6.6}"
    return datetime.fromisoformat(f"{plain_time}{offset_hours:+>3}:{offset_minutes}")


def standard_spelling(text: str) -> str:
    """An ISO 8601 time in UTC with no zone, and midnight as its date. Any other text as it is.

    >>> standard_spelling("2026-01-31T01:00:00+01:00"), standard_spelling("2026-01-31T12:30:00.500Z")
    ('2026-01-31', '2026-01-31 12:30:00.5')
    """
    if _MOMENT.match(text):
        with suppress(ValueError, OverflowError):
            moment = _from_iso(text)
            moment = (moment.astimezone(timezone.utc) if moment.tzinfo else moment).replace(tzinfo=None)
            return str(moment).rstrip("0") if moment.microsecond else str(moment).removesuffix(" 00:00:00")
    return text


def spelled_seconds(text: str) -> float | None:
    """The seconds in a printed duration, or None for any other text.

    >>> spelled_seconds("-1 days +23:59:58.5"), spelled_seconds("2 days"), spelled_seconds("0:01:00")
    (-1.5, 172800.0, 60.0)
    """
    if not (parts := _DURATION.fullmatch(text)):
        return None
    days, hours, minutes, seconds = map(float, parts.groups("0"))
    return round(((days * 24 + hours) * 60 + minutes) * 60 + seconds, 6)


def datetime_column_seconds(column: Any) -> list[float | None] | None:
    """A numpy, pandas or polars column of datetimes as epoch seconds, in bulk. None for any other column."""
    dtype = getattr(column, "dtype", None)
    if getattr(dtype, "kind", None) == "M":
        if hasattr(column, "to_numpy"):  # pandas, which moves a zoned time to UTC here
            column = column.to_numpy(dtype="datetime64[us]", na_value=None)
        microseconds = column.astype("datetime64[us]").astype("int64").tolist()
    elif str(dtype).startswith("Date") and hasattr(column, "dt"):  # polars
        microseconds = column.dt.epoch("us").to_list()
    else:
        return None
    return [None if each is None or each == _NOT_A_TIME else each / 1e6 for each in microseconds]


def iso(seconds: float) -> str:
    """Epoch seconds as ISO 8601 in UTC, to the second."""
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
