"""Dates and times as people and spreadsheets write them, read by DuckDB. A time without a zone is UTC."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import product
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from scorewatch.events.times import (
    FLOAT_SLACK_MILLISECONDS,
    LATEST_MILLISECONDS,
    MILLISECONDS_FROM,
    is_valid_time,
)
from scorewatch.files.batches import NO_TIME
from scorewatch.files.findings import FileError
from scorewatch.files.options import DateOrder
from scorewatch.files.readers import Block, Column, Table
from scorewatch.files.readers.database import in_ascii, let

# DuckDB casts more than this, but takes "10:00 PM" for a zone, and guesses which "CST" is meant.
_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d(:?\d\d)?)?)?"
_PARTS = (
    r"(?i)^(.*?)(?:(?:[T_: 日]| at) *([上下]午)? *(\d\d?):(\d\d(?::\d\d(?:[.,]\d+)?)?)"
    r"(?: *([ap])\.?m\b\.?)?(.*?)( \d{4})?)?$"
)
_PART_NAMES = ["day", "early", "hour", "minutes", "late", "zone", "year"]
_BY_ORDER = {"dmy": ["%d %m %y", "%d %m %Y"], "mdy": ["%m %d %y", "%m %d %Y"], "ymd": ["%y %m %d"]}
_ANY_ORDER = ["%Y %m %d", "%d %b %y", "%d %b %Y", "%b %d %y", "%b %d %Y", "%Y %b %d", "%Y %m"]
_YEAR_LAST = r"^\D*(\d{1,2}[-/. ]+\d{1,2}[-/. ]+(?:\d{4}|\d\d))(?:\D|$)"
_FULL_DATE = r"^(\d{4}[-/.年]\d\d?[-/.月]\d|\d\d?[-/.]\d\d?[-/.]\d{4})"
# Days since 1899-12-30, from 1990 to 2100. Smaller numbers are likelier to be steps or durations.
_SERIAL_DAYS = (32_874, 73_051)
_SERIAL_OF_1970 = 25_569
_ADVICE = "give a date from 1970 to 2099, such as 2026-01-31 12:00:00+01:00, or epoch seconds"


def _written(text: str, order: str | None) -> str:
    """SQL for the TIMESTAMPTZ of a date that is written out, with or without a time of day."""
    day = r"regexp_replace(p.day || p.year, '(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*', '')"
    day = rf"regexp_replace({day}, '(?i)(\d)(?:st|nd|rd|th)|([a-z]{{3}})[a-z]*', '\1\2', 'g')"
    day = f"trim(regexp_replace({day}, '[-/., 年月日년월일]+', ' ', 'g'))"
    hour = (
        "CASE WHEN p.hour = '' THEN 0 WHEN p.early || p.late = '' OR p.hour::INT > 12 THEN p.hour::INT "
        "WHEN lower(p.early || p.late) IN ('p', '下午') THEN p.hour::INT % 12 + 12 ELSE p.hour::INT % 12 END"
    )
    offset, name = r"^ ?(?:GMT|UTC)? ?([-+]\d\d?:?(?:\d\d)?)(?:[ \[].*)?$", r"^ ?\[?(\w+/[\w/-]+)\]?$"
    zone = (
        "CASE WHEN upper(trim(p.zone)) IN ('', 'Z', 'UTC', 'GMT') THEN '' "
        rf"WHEN regexp_matches(p.zone, '{offset}') "
        rf"THEN regexp_replace(regexp_extract(p.zone, '{offset}', 1), '^(.)(\d(?::|$))', '\10\2') "
        f"ELSE ' ' || nullif(regexp_extract(p.zone, '{name}', 1), '') END"
    )
    date = f"try_strptime({day}, {_BY_ORDER.get(order or '', []) + _ANY_ORDER})::DATE"
    minutes = "CASE WHEN p.minutes = '' THEN '00' ELSE replace(p.minutes, ',', '.') END"
    minutes += " || CASE WHEN strlen(p.minutes) > 2 THEN '' ELSE ':00' END"
    moment = f"try_cast({date} || ' ' || {hour} || ':' || {minutes} || {zone} AS TIMESTAMPTZ)"
    spelled = let("p", f"regexp_extract({in_ascii(text)}, '{_PARTS}', {_PART_NAMES})", moment)
    is_iso = f"regexp_full_match({text}, '{_ISO}')"
    return f"CASE WHEN {is_iso} THEN try_cast({text} AS TIMESTAMPTZ) ELSE {spelled} END"


def time_sql(text: str, order: str | None, *, has_hours: bool = False) -> str:
    """SQL for epoch milliseconds, or NULL. With `has_hours`, 2026013114 is no number of seconds."""
    compact = r"(19|20)\d{6}([T _]?\d{6}Z?" + (r"|\d\d|\d{4}" if has_hours else "") + r")?(\.0)?"
    digits = rf"rpad(regexp_replace({text}, '\.0$|\D', '', 'g'), 14, '0')"
    scale = f"CASE WHEN n < {MILLISECONDS_FROM} THEN 1e3 "
    scale += "WHEN n < 1e14 THEN 1 WHEN n < 1e17 THEN 1e-3 ELSE 1e-6 END"
    # A spreadsheet keeps few digits, so without rounding midnight could fall on the day before.
    number = (
        f"CASE WHEN n BETWEEN {_SERIAL_DAYS[0]} AND {_SERIAL_DAYS[1]} "
        f"THEN round((n - {_SERIAL_OF_1970}) * 86400) * 1000 "
        f"WHEN n >= 1e8 THEN floor(n * {scale} + {FLOAT_SLACK_MILLISECONDS}) END"
    )
    number = let("n", f"try_cast(replace({text}, ',', '.') AS DOUBLE)", f"try_cast({number} AS BIGINT)")
    return (
        f"CASE WHEN regexp_full_match({text}, '{compact}') "
        f"THEN epoch_ms(try_strptime({digits}, '%Y%m%d%H%M%S')) "
        rf"WHEN regexp_full_match({text}, '\d+([.,]\d+)?([eE]\+?\d+)?') THEN {number} "
        f"ELSE epoch_us({_written(text, order)}) // 1000 END"
    )


def _valid(milliseconds: str) -> str:
    return let("ms", milliseconds, f"CASE WHEN ms BETWEEN 0 AND {LATEST_MILLISECONDS - 1} THEN ms END")


def _shortcuts(text: str, order: str | None) -> list[str]:
    """SQL that reads one usual spelling many times faster than `time_sql` does, and is NULL for others."""
    number = f"try_cast({text} AS DOUBLE)"
    date = {"dmy": "%d/%m/%Y", "mdy": "%m/%d/%Y"}.get(order or "", "%Y/%m/%d")
    clocks = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
    forms = [date.replace("/", mark) + clock for mark, clock in product("/.-", clocks)]
    return [
        f"CASE WHEN regexp_full_match({text}, '{_ISO}') "
        f"THEN epoch_us(try_cast({text} AS TIMESTAMPTZ)) // 1000 END",
        f"CASE WHEN {number} BETWEEN 1e8 AND 1e10 "
        f"THEN floor({number} * 1000 + {FLOAT_SLACK_MILLISECONDS})::BIGINT END",
        f"CASE WHEN {number} BETWEEN 1e12 AND 1e13 THEN floor({number})::BIGINT END",
        *(_valid(f"epoch_ms(try_strptime({text}, '{form}'))") for form in forms),
    ]


def holds_dates(table: Table, column: Column) -> bool:
    """Whether a column named like a time has dates, readable or not, rather than durations or steps."""
    sample = table.sample(column)
    numbers = [text for text in sample if re.fullmatch(r"[-+]?[\d]*[.,]?\d+([eE][-+]?\d+)?", text)]
    if len(numbers) > len(sample) / 2:
        unread = table.convert(_valid(time_sql("cell", None)), numbers).count(None)
        # Durations and counters may stray into the range of spreadsheet days, but seldom stay within it.
        are_short = all(len(re.split("[.,]", text)[0]) < 8 for text in numbers)
        return unread <= len(numbers) / (100 if are_short else 2)
    dated = [text for text in sample if re.search(r"(?<![.\d])(19|20)\d\d|\d[-/. ](?!day)\w+[-/. ]\d", text)]
    return len(dated) > len(sample) / 2


class Times:
    """Reads a staged file's columns of times, and the dates in its key, all in one order of day and month."""

    def __init__(
        self, table: Table, by_flag: dict[str, Column], key: Sequence[Column], order: DateOrder | None
    ) -> None:
        self._table = table
        self._dated = [each for each in key if any(re.match(_FULL_DATE, own) for own in table.sample(each))]
        self._order = order or self._only_order([*by_flag.values(), *self._dated])
        self._sql = {column: self._reading(column, flag) for flag, column in by_flag.items()}

    def _reading(self, column: Column, flag: str) -> str:
        table, text, first = self._table, column.text, "".join(self._table.sample(column)[:1])
        # As epoch seconds, 2026013114 would be in 2034. It is a date only if all of its column is.
        fits = f"starts_with({text}, '20') AND {time_sql(text, None, has_hours=True)} IS NOT NULL"
        may_have_hours = bool(re.fullmatch(r"20\d{8}(\d\d)?(\.0)?", first))
        has_hours = may_have_hours and not table.cite(
            column, rf"regexp_matches({text}, '^\d') AND NOT ({fits})"
        )
        of_cell, of_text = (time_sql(each, self._order, has_hours=has_hours) for each in ("cell", text))
        zones = "a zone is an offset, UTC or a name such as Europe/Paris, but no abbreviation"
        table.check_readable(
            column, _valid(of_cell), f"{_ADVICE}; {zones}. To do without these times, pass {flag} ''"
        )
        if re.fullmatch(r"\d{5}([.,]\d+)?", first):
            cited = table.cite(column, f"{text} = ?", first)
            table.findings.note(f"{cited}: such numbers were read as a spreadsheet's days.")
        ((time, *quick),) = table.convert(
            f"[{', '.join([of_cell, *_shortcuts('cell', self._order)])}]", [first]
        )
        if time is None or time not in quick:
            return of_text
        return f"coalesce({_shortcuts(text, self._order)[quick.index(time)]}, {of_text})"

    def _only_order(self, columns: list[Column]) -> DateOrder | None:
        """The one order of day, month and year that fits every date."""
        orders: list[DateOrder] = list(get_args(DateOrder))
        unsettled = []
        for column in columns:
            date = f"regexp_extract({column.text}, '{_YEAR_LAST}', 1)"
            is_unclear = f"NOT regexp_matches({column.text}, '^\\d{{4}}')"
            found = self._table.fetch(date, is_unclear, "GROUP BY 1 ORDER BY min(rowid) LIMIT 100000")
            if not (texts := [text for (text,) in found if text]):
                continue
            readings = {
                each: self._table.convert(_valid(time_sql("cell", each)), texts) for each in _BY_ORDER
            }
            for index, text in enumerate(texts):
                times = {order: own[index] for order, own in readings.items() if own[index] is not None}
                if times and not times.keys() & orders:
                    raise FileError(
                        f"{self._table.cite(column, f'{date} = ?', text)}, but the dates above it are in the "
                        f"order {' or '.join(orders)}: mend it, or choose the order with --date-order"
                    )
                # What is no date in any order refuses its own row, and says nothing of the others.
                if times:
                    orders = [order for order in orders if order in times]
                    unsettled.append((column, date, text, times))
        for column, date, text, times in unsettled:
            if len({times[order] for order in orders}) > 1:
                choices = " or ".join(
                    f"--date-order {order} ({datetime.fromtimestamp(times[order] / 1000, UTC):%d %B %Y})"
                    for order in orders
                )
                cited = self._table.cite(column, f"{date} = ?", text)
                raise FileError(f"{cited}, and no row shows which number is the day: pass {choices}")
        return orders[0] if unsettled else None

    def in_key(self, column: Column) -> str:
        """SQL for a date as it stands in an id, however it is written. NULL for any other cell."""
        if column not in self._dated:
            return "NULL"
        time = f"replace(({_written(column.text, self._order)})::TIMESTAMP::VARCHAR, ' 00:00:00', '')"
        return f"CASE WHEN regexp_matches({column.text}, '{_FULL_DATE}') THEN {time} END"

    def sql(self, column: Column) -> str:
        """For epoch milliseconds, or NULL."""
        return _valid(self._sql[column])

    def read(self, column: Column, block: Block) -> NDArray[np.int64]:
        """Epoch milliseconds, with NO_TIME for an empty cell. Any other that is no date refuses its row."""
        times: NDArray[np.int64] = np.ma.filled(block.fetch(self._sql[column])[0], NO_TIME)
        block.refuse_unread(column, is_unread := ~is_valid_time(times), _ADVICE)
        times[is_unread] = NO_TIME
        return times
