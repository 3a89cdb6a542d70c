"""How one value is read: an id, a name, a class or a number. Each reader raises BadValue."""

import math
import re
import reprlib
from typing import Any
from uuid import UUID

from scorewatch.events.protocol import MAX_ID_LENGTH, MAX_NAME_LENGTH

_WHOLE_DECIMAL = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")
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
    """A numpy or pandas scalar as its Python equal, with their missing values as None."""
    if type(value) in (str, int, float, bool, list, dict) or value is None:
        return value
    kind = type(value).__name__
    if kind in ("NAType", "NaTType"):
        return None
    if kind == "datetime64":
        return value.astype("datetime64[us]").item()
    return value.tolist() if hasattr(value, "tolist") else value


def is_missing(value: Any) -> bool:
    """None, or the NaN that a data frame puts in an empty cell."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def name_text(value: Any, field: str, limit: int = MAX_NAME_LENGTH) -> str:
    """The text of a name, where 7, 7.0 and "7" are the same."""
    value = plain(value)
    if isinstance(value, str):
        text = str.__str__(value)
    elif isinstance(value, bool):
        text = "true" if value else "false"
    elif isinstance(value, int) and value.bit_length() <= 512:
        text = str(int(value))
    elif isinstance(value, float) and math.isfinite(value):
        text = str(int(value)) if value.is_integer() else repr(value)
    elif isinstance(value, UUID):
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


def segment_value(value: Any, field: str) -> str:
    # An empty value is no reason to lose an event.
    return "(empty)" if isinstance(value, str) and not value else name_text(value, field)


def model_name(value: Any) -> str:
    name = name_text(value, "model")
    if name in (".", ".."):
        raise BadValue(f"model {shown(name)} cannot stand in a URL: choose another name")
    return name


def id_text(value: Any, field: str = "id") -> str:
    value = plain(value)
    if is_missing(value):
        raise BadValue(f"{field} is missing: give text or a whole number")
    # A float past 2**53 has lost digits, so two different ids could meet in it.
    inexact = isinstance(value, float) and not (value.is_integer() and abs(value) <= 2**53)
    if inexact or isinstance(value, bool):
        raise BadValue(f"{field} is {shown(value)}: give text or a whole number")
    return name_text(value, field, MAX_ID_LENGTH)


def class_name(value: Any, field: str) -> str:
    """The text of a class. "7.0" is "7" too, as that is how a float comes out of JSON keys and CSV."""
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


def printable(text: str) -> str:
    """With control characters spelled out, so that text cannot steer a terminal or forge a log line."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
