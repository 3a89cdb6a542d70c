"""The text of one cell as a name, a list or a mapping."""

import ast
import re
import unicodedata
from contextlib import suppress
from typing import Any

import msgspec

_WHOLE_DECIMAL = re.compile(r"(-?(?:0|[1-9][0-9]*))(?:\.0+|,00?)")
_BETWEEN_QUOTED = re.compile(r"""(?<=['"])\s+(?=['"])""")


def trimmed(text: str) -> str:
    """Without padding, and with accents in one form."""
    return unicodedata.normalize("NFC", text.strip())


def name(text: str) -> str:
    """A class or an item, where 7.0 is 7."""
    text = trimmed(text)
    whole = _WHOLE_DECIMAL.fullmatch(text)
    return whole[1] if whole else text


def is_nested(text: str) -> bool:
    return text[:1] + text[-1:] in ("[]", "{}")


def nested(text: str) -> Any:
    """A list or a mapping, written as JSON, as Python or numpy print it, or as items between separators."""
    if is_nested(text):
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(text)
        if "..." in text.split():
            raise ValueError("the list was shortened when it was printed; save it as JSON")
        # numpy prints no commas, and Python would join ['a' 'b'] into one item.
        spaced = text if "," in text else _BETWEEN_QUOTED.sub(",", text)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return msgspec.json.decode(msgspec.json.encode(ast.literal_eval(spaced)))
        text = text[1:-1]
    if text[:1] in ("[", "{") or re.search(r"['\"(]", text):
        raise ValueError('give a JSON list or mapping, such as ["a", "b"]')
    separator = next((mark for mark in "|;," if mark in text), None)
    return [item.strip() for item in text.split(separator) if item.strip()]


def items(text: str) -> Any:
    """A ranking, or the relevant items, named as they would be in a column of their own."""
    value = nested(text)
    if isinstance(value, dict):
        return {_item(item): grade for item, grade in value.items()}
    return [_item(item) for item in value]


def _item(item: Any) -> Any:
    return name(item) if isinstance(item, str) else item
