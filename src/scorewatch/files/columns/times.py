"""Columns of dates and times, as epoch milliseconds. A time without a zone is UTC."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from itertools import product
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from scorewatch.events.times import (
    FLOAT_SLACK_MILLISECONDS,
    LATEST_MILLISECONDS,
    MILLISECONDS_FROM,
    epoch_milliseconds,
    is_valid_time,
    to_milliseconds,
    whole_milliseconds,
)
from scorewatch.files.columns.numbers import is_no_value, loose_number
from scorewatch.files.findings import FileError
from scorewatch.files.options import DateOrder
from scorewatch.files.readers import RowBlock, SourceColumn, StagedTable

NO_TIME = -1
_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")
_NUMERIC_DATE = re.compile(
    r"(?<![\d:])(\d{1,4}) ?[-/. 年년] ?(\d\d?) ?[-/. 月월] ?(\d{1,4})(?![\d:])[日일.]?"
)
_MONTH_NAME = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_CLOCK = re.compile(
    r"(?:(?<=\d{4}):|(?<![\d:]))(?P<half>[上下]午)? ?(?P<hour>\d\d?):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>(?:[0-5]\d|60)(?:[.,]\d+)?))?(?![\d:])"
)
_ZONE_NAME = re.compile(r"\[?\b([a-z]+(?:/[a-z_-]+)+)\]?", re.IGNORECASE)
# DuckDB reads more than this, but takes "10:00 PM" for a zone.
_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d(:?\d\d)?)?)?"
_YEAR_LAST = r"^\D*(\d{1,2}[-/. ]+\d{1,2}[-/. ]+(?:\d{4}|\d\d))(?:\D|$)"
# Days since 1899-12-30, from 1990 to 2100. Smaller numbers are likelier to be steps or durations.
_SERIAL_DAYS = (32_874, 73_051)
_SERIAL_OF_1970 = 25_569
_EPOCH_FROM = 1e8
_ADVICE = "give a date from 1970 to 2099, such as 2026-01-31 12:00:00+01:00, or epoch seconds"


def parse_time(text: str, order: DateOrder | None) -> int:
    """Epoch milliseconds, or NO_TIME if the text is no date."""
    text = unicodedata.normalize("NFKC", text).strip()
    try:
        milliseconds = whole_milliseconds(_milliseconds(text, order))
    except (ValueError, OverflowError, LookupError, OSError):
        return NO_TIME
    return milliseconds if is_valid_time(milliseconds) else NO_TIME


def looks_like_times(sample: list[str]) -> bool:
    """Whether a column that is named like a time holds dates, rather than durations or times of day."""
    given = [text for text in sample if not is_no_value(text)]
    dates = sum(any(parse_time(text, order) != NO_TIME for order in _ORDERS) for text in given)
    # Durations and counters may stray into the range of spreadsheet days, but seldom stay within it.
    small = sum(loose_number(text) < _SERIAL_DAYS[0] for text in given)
    return dates > len(given) / 2 and small <= len(given) / 100


def _milliseconds(text: str, order: DateOrder | None) -> float:
    if re.fullmatch(_ISO, text):
        return epoch_milliseconds(text)
    if compact := re.fullmatch(r"((?:19|20)\d{6})(?:[T _]?(\d{6})Z?)?", text):
        return datetime.fromisoformat(f"{compact[1]}T{compact[2] or '00'}Z").timestamp() * 1000
    if re.fullmatch(r"\d+(?:[.,]\d+)?(?:[eE]\+?\d+)?", text):
        return _from_number(loose_number(text))
    if not (clock := _CLOCK.search(text)):
        return _moment(text, order) * 1000
    # Parsing is slow, so it is done once for all the times of one hour.
    half = {"上午": " AM", "下午": " PM"}.get(clock["half"], "")
    hour = _moment(f"{text[: clock.start()]} {clock['hour']}:00{half}{text[clock.end() :]}", order)
    return (hour + int(clock["minute"]) * 60 + float((clock["second"] or "0").replace(",", "."))) * 1000


def _from_number(number: float) -> float:
    if _SERIAL_DAYS[0] <= number < _SERIAL_DAYS[1]:
        # A spreadsheet keeps few digits, so midnight could otherwise fall on the day before.
        return round((number - _SERIAL_OF_1970) * 86_400) * 1000
    if number < _EPOCH_FROM:
        raise ValueError
    # Beyond what the API takes, files also hold microseconds and nanoseconds.
    return float(to_milliseconds(number / (1e6 if number >= 1e17 else 1e3 if number >= 1e14 else 1)))


@lru_cache(maxsize=1 << 16)
def _moment(text: str, order: DateOrder | None) -> float:
    """Epoch seconds. dateutil would guess the order of a date's numbers, so they are put in order first."""
    from dateutil import parser  # type: ignore[import-untyped]

    if not _MONTH_NAME.search(_ZONE_NAME.sub("", text)):
        (date,) = _NUMERIC_DATE.finditer(text)
        parts = dict(zip("ymd" if len(date[1]) == 4 else order or "", map(int, date.groups()), strict=True))
        year = parts["y"] + (0 if parts["y"] > 99 else 1900 if parts["y"] >= 70 else 2000)
        text = text.replace(date[0], f" {datetime(year, parts['m'], parts['d'], tzinfo=UTC):%d %b %Y} ")
    named = _ZONE_NAME.search(text)

    def zone(abbreviation: str | None, offset: int | None) -> tzinfo:
        if offset is not None:
            return timezone(timedelta(seconds=offset))
        if abbreviation:  # CST alone is in America, China or Cuba.
            raise ValueError
        return ZoneInfo(named[1]) if named else UTC

    # dateutil reads GMT+1 as POSIX does, an hour behind.
    text = re.sub(r"(?:GMT|UTC) ?(?=[-+]\d)|(?<=[-+]\d{4}) [A-Z]{3,4}$", "", _ZONE_NAME.sub("", text))
    return float(parser.parse(text, default=datetime(1, 1, 1, tzinfo=UTC), tzinfos=zone).timestamp())


def _with_format_of(example: str, order: DateOrder | None, text: str, sql: str) -> str:
    """Let DuckDB also read the cells in the format of `example`, if that is a usual one."""
    dates = {"dmy": "%d/%m/%Y", "mdy": "%m/%d/%Y"}.get(order or "", "%Y/%m/%d")
    for mark, clock in product("/.-", ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")):
        form = dates.replace("/", mark) + clock
        with suppress(ValueError):
            datetime.strptime(example, form).replace(tzinfo=UTC)
            return f"coalesce({sql}, epoch_ms(try_strptime({text}, '{form}')))"
    return sql


def _run_together_format(staged: StagedTable, text: str, example: str) -> str | None:
    """The format of a column such as 2026013114, which as epoch seconds would be in 2034."""
    digits = re.fullmatch(r"20\d{8}(\d\d)?", example.removesuffix(".0"))
    if not digits:
        return None
    form = "%Y%m%d%H" + ("%M" if digits[1] else "") + example[digits.end() :]
    misfit = f"try_cast({text} AS DOUBLE) IS NOT NULL AND try_strptime({text}, '{form}') IS NULL"
    return None if staged.first(text, misfit) else form


class TimeColumn:
    """Reads one column. DuckDB converts the usual spellings, and Python the others."""

    def __init__(self, staged: StagedTable, column: SourceColumn, order: DateOrder | None) -> None:
        self._column = column
        self._text = text = staged.text(column)
        # A cast that fails is slow, so dates are kept from it.
        number = f"CASE WHEN NOT contains({text}, '-') THEN try_cast({text} AS DOUBLE) END"
        self._sql = (
            f"CASE WHEN regexp_full_match({text}, '{_ISO}') "
            f"THEN epoch_us(try_cast({text} AS TIMESTAMPTZ)) // 1000 "
            f"WHEN {number} BETWEEN {_EPOCH_FROM} AND {LATEST_MILLISECONDS / 1000} "
            f"THEN floor({number} * 1000 + {FLOAT_SLACK_MILLISECONDS})::BIGINT "
            f"WHEN {number} BETWEEN {MILLISECONDS_FROM} AND {LATEST_MILLISECONDS} "
            f"THEN floor({number})::BIGINT END"
        )
        self._order = order or self._only_order(staged)
        if (first := staged.first(text, f"{text} IS NOT NULL")) and not re.fullmatch(_ISO, first[1]):
            self._sql = _with_format_of(first[1], self._order, text, self._sql)
            if form := _run_together_format(staged, text, first[1]):
                self._sql = f"epoch_ms(try_strptime({text}, '{form}'))"
        if serial := staged.cite(column, f"{number} BETWEEN {_SERIAL_DAYS[0]} AND {_SERIAL_DAYS[1]}"):
            staged.findings.note(f"{serial}: such numbers were read as a spreadsheet's days.")

    def _only_order(self, staged: StagedTable) -> DateOrder | None:
        """The one order of day, month and year that fits every date in the column."""
        date = f"regexp_extract({self._text}, '{_YEAR_LAST}', 1)"
        query = staged.select(date, f"NOT regexp_matches({self._text}, '^\\d{{4}}')")
        found = staged.database.execute(f"{query} GROUP BY 1 ORDER BY min(rowid) LIMIT 100000").fetchall()
        readings = {text: {order: parse_time(text, order) for order in _ORDERS} for (text,) in found}
        # What is no date in any order refuses its own row, and says nothing of the others.
        readings = {text: times for text, times in readings.items() if set(times.values()) != {NO_TIME}}
        orders = list(_ORDERS)
        for text, times in readings.items():
            fitting = [order for order in orders if times[order] != NO_TIME]
            if not fitting:
                raise FileError(
                    f"{staged.cite(self._column, f'{date} = ?', [text])}, but the dates above it are in the "
                    f"order {' or '.join(orders)}: mend it, or choose the order with --date-order"
                )
            orders = fitting
        for text, times in readings.items():
            if len({times[order] for order in orders}) > 1:
                choices = " or ".join(
                    f"--date-order {order} ({datetime.fromtimestamp(times[order] / 1000, UTC):%d %B %Y})"
                    for order in orders
                )
                cited = staged.cite(self._column, f"{date} = ?", [text])
                raise FileError(f"{cited}, and no row shows which number is the day: pass {choices}")
        return orders[0] if readings else None

    def read(self, block: RowBlock) -> NDArray[np.int64]:
        """The block's times, with NO_TIME for an empty cell. Any other that is no date refuses its row."""
        times: NDArray[np.int64] = np.ma.filled(block.fetch(self._sql)[0], NO_TIME)
        odd = np.flatnonzero(~is_valid_time(times)).tolist()
        texts = block.texts(self._text) if odd else []
        for index in odd:
            text = texts[index]
            if text is not None and not is_no_value(text):
                times[index] = parse_time(text, self._order)
                if times[index] == NO_TIME:
                    block.refuse(index, self._column, text, _ADVICE)
        return times
