"""How one value is read: an id, a name, a class or a number. Each reader raises BadValue."""

import math
import re
import reprlib
from collections.abc import Sized
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from scorewatch.events.protocol import MAX_AMOUNT, MAX_ID_LENGTH, MAX_NAME_LENGTH

_WHOLE_DECIMAL = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")
_TRAILING_ZEROS = re.compile(r"(\.\d*?[1-9])0+$")
_ESCAPED_BYTE = re.compile(rb"""[^ -~]|['"\\]""")
# By the name of a narrow float type: from here on, it cannot tell neighbouring whole numbers apart.
EXACT_BELOW = {"float32": 2**24, "float16": 2**11, "bfloat16": 2**8}
# What a Parquet column or a database may hold, beside text and numbers.
_TYPED = (UUID, Decimal, date, time, bytes)
_BINARY_WORDS = {"true": True, "yes": True, "false": False, "no": False}
_BINARY_NUMBERS = {1.0: True, 0.0: False, -1.0: False}

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 60
_short.maxlevel = 2


class BadValue(ValueError):
    """One value cannot be used. The message names the field, the value and the way out."""


def shown(value: object) -> str:
    """A short, quoted, single-line form of a user's value, safe for a message or a log."""
    try:
        return _short.repr(value)
    except ValueError:  # Python refuses to print an integer of thousands of digits.
        return "<a huge number>"


def plain(value: Any) -> Any:
    """A numpy, pandas or Arrow scalar as its Python equal, with their missing values as None.

    A duration is its seconds, whatever its unit.
    """
    if type(value) in (str, int, float, bool, list, dict) or value is None:
        return value
    kind = type(value).__name__
    if kind in ("NAType", "NaTType"):
        return None
    if kind in ("datetime64", "timedelta64"):
        # Units finer than Python's come out as integers.
        return plain(value.astype(f"{kind}[us]").item() if isinstance(value.item(), int) else value.item())
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, Decimal) and value.is_nan():
        return math.nan
    if hasattr(value, "as_py"):
        return plain(value.as_py())
    return value.tolist() if hasattr(value, "tolist") else value


def is_missing(value: Any) -> bool:
    """None, or the NaN that a data frame puts in an empty cell."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def name_text(value: Any, field: str, limit: int = MAX_NAME_LENGTH) -> str:
    """The text of a name, where 7, 7.0 and "7" are the same.

    >>> name_text(7.0, "version"), name_text(date(2026, 1, 31), "segment")
    ('7', '2026-01-31')
    """
    value = plain(value)
    if isinstance(value, str):
        text = str.__str__(value)
    elif isinstance(value, bool):
        text = "true" if value else "false"
    elif isinstance(value, int) and value.bit_length() <= 512:
        text = str(int(value))
    elif isinstance(value, float) and math.isfinite(value):
        text = _float_text(value)
    elif isinstance(value, _TYPED):
        text = _typed_text(value, field)
    elif not isinstance(value, int | float | Sized) and _has_own_text(value):
        text = str(value)
    else:
        raise BadValue(f"{field} is {shown(value)}: give text or a number")
    if not text:
        raise BadValue(f"{field} is empty: give it a value")
    if len(text) > limit:
        raise BadValue(f"{field} {shown(text)} has {len(text)} characters: shorten it to {limit}")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise BadValue(f"{field} {shown(text)} is not valid Unicode: remove the lone surrogate") from None
    return text


def _has_own_text(value: Any) -> bool:
    """As a bin from pandas.cut has. Any other object would be named after its address."""
    return any("__str__" in vars(kind) for kind in type(value).__mro__[:-1])


def _float_text(value: float) -> str:
    # Past that size, the digits would be too long for a name.
    return str(int(value)) if value.is_integer() and abs(value) < 1e255 else repr(value)


def _typed_text(value: UUID | Decimal | date | time | bytes, field: str) -> str:
    """Spelled as the file reader spells a Parquet cell, so that ids from a file and from Python meet."""
    if isinstance(value, Decimal):
        if not value.is_finite() or abs(value.adjusted()) > MAX_ID_LENGTH:
            raise BadValue(f"{field} is {shown(value)}: give text or a finite number")
        return str(int(value)) if value == int(value) else f"{value:f}"
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return _ESCAPED_BYTE.sub(lambda byte: b"\\x%02X" % ord(byte[0]), value).decode()
    if isinstance(value, datetime) and value.tzinfo:
        return _typed_text(value.astimezone(timezone.utc).replace(tzinfo=None), field) + "+00"
    return _TRAILING_ZEROS.sub(r"\1", str(value))


def segment_value(value: Any, field: str) -> str:
    # An empty value is no reason to lose an event.
    return "(empty)" if isinstance(value, str | bytes) and not value else name_text(value, field)


def model_name(value: Any) -> str:
    name = name_text(value, "model")
    if name in (".", ".."):
        raise BadValue(f"model {shown(name)} cannot stand in a URL: choose another name")
    return name


def id_text(value: Any, field: str = "id") -> str:
    """The text that an id is hashed from. What it gives for a value is part of the stored format."""
    value = exact_id(plain(value), type(value).__name__)
    if isinstance(value, RoundedId):
        raise BadValue(
            f"{field} is {value.number:.0f} as a {value.float_type}, which rounds so large a number to "
            "another id: keep ids as integers or text from where they are read"
        )
    if is_missing(value):
        raise BadValue(f"{field} is missing: give text or a whole number")
    # A float past 2**53 has lost digits, so two different ids could meet in it.
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) <= 2**53
    if isinstance(value, bool) or not (is_whole or isinstance(value, (str, int, *_TYPED))):
        raise BadValue(f"{field} is {shown(value)}: give text or a whole number")
    return name_text(value, field, MAX_ID_LENGTH)


@dataclass(frozen=True)
class RoundedId:
    """Stands for an id that was too large for its float type, once that type is out of sight."""

    number: float
    float_type: str


def exact_id(value: Any, float_type: str) -> Any:
    """The value, or a RoundedId if the type that it came from may have rounded it."""
    is_rounded = type(value) is float and abs(value) >= EXACT_BELOW.get(float_type, math.nan)
    return RoundedId(value, float_type) if is_rounded else value


def class_name(value: Any, field: str) -> str:
    """The text of a class. "7.0" is "7" too, as that is how a float comes out of JSON keys and CSV."""
    if type(value) is float and math.isfinite(value):  # A regression's labels, which all differ.
        return _float_text(value)
    text = name_text(value, field)
    whole = _WHOLE_DECIMAL.fullmatch(text)
    return whole[1] if whole else text


def binary_spelling(name: str) -> bool | None:
    """True or False for any spelling of 1/0, 1/-1, true/false and yes/no; None for another name."""
    word = name.strip().casefold()
    if word in _BINARY_WORDS:
        return _BINARY_WORDS[word]
    try:
        return _BINARY_NUMBERS.get(float(word))
    except ValueError:
        return None


def finite_number(value: Any, field: str) -> float:
    value = plain(value)
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise BadValue(f"{field} is {shown(value)}: give a finite number")
    return number


def amount_value(value: Any, field: str = "amount") -> float | None:
    """None for an empty cell.

    >>> amount_value(Decimal("120.50")), amount_value(math.nan)
    (120.5, None)
    """
    if is_missing(value := plain(value)):
        return None
    if not 0 <= (amount := finite_number(value, field)) <= MAX_AMOUNT:
        way_out = "give its size, with no sign" if amount < 0 else f"give at most {MAX_AMOUNT:g}"
        raise BadValue(f"{field} is {shown(value)}: {way_out}, or 0 if it should not count")
    return amount


def printable(text: str) -> str:
    """With control characters spelled out, so that text cannot steer a terminal or forge a log line."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
