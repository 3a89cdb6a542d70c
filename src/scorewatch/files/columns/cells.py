"""The text of one cell as a name, a list or a mapping."""

import ast
import re
import unicodedata
from contextlib import suppress
from typing import Any

import msgspec

from scorewatch.events import MAX_CLASSES

_WHOLE_DECIMAL = re.compile(r"(-?(?:0|[1-9][0-9]*))(?:\.0+|,00?)")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_NUMPY_SCALAR = re.compile(r"""np\.\w+\(('[^']*'|"[^"]*"|[^()]*)\)""")
_SEPARATORS = "|;,"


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
        text = _NUMPY_SCALAR.sub(r"\1", text)
        if "..." in text.split():
            raise ValueError("the list was shortened when it was printed; save it as JSON")
        # numpy prints no commas, and Python would join ['a' 'b'] into one item.
        is_bare = not _QUOTED.sub("", text[1:-1]).strip()
        spaced = f"[{','.join(_QUOTED.findall(text))}]" if is_bare else text
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return msgspec.json.decode(msgspec.json.encode(ast.literal_eval(spaced)))
        text = text[1:-1]
    if text[:1] in ("[", "{") or re.search(r"['\"(]", text):
        raise ValueError('give a JSON list or mapping, such as ["a", "b"]')
    return [item.strip() for item in text.split(_separator(text)) if item.strip()]


def _separator(text: str) -> str | None:
    return next((mark for mark in _SEPARATORS if mark in text), None)


def scores(text: str) -> dict[str, Any]:
    """A row's scores by class. The classes of a list are 0, 1, 2 and so on."""
    value = nested(text)
    if isinstance(value, dict) and "type" in value and isinstance(value.get("values"), list):
        value = _spark_vector(value)
    elif isinstance(value, list) and all(isinstance(each, dict) and "label" in each for each in value):
        # As BigQuery ML and Transformers write them.
        value = {str(each["label"]): each.get("prob", each.get("score")) for each in value}
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    return {name(str(key)): score for key, score in pairs}


def _spark_vector(vector: dict[str, Any]) -> list[Any]:
    values: list[Any] = vector["values"]
    if vector["type"] == 1:
        return values
    size, indices = vector.get("size"), vector.get("indices")
    if not isinstance(size, int) or size > MAX_CLASSES or not isinstance(indices, list):
        raise ValueError("give a list with one score a class")
    given = dict(zip(map(str, indices), values, strict=False))
    return [given.get(str(index), 0.0) for index in range(size)]


def listed_items(texts: list[str]) -> list[str]:
    """The items of those cells that show where an item ends, by brackets or a separator."""
    found: list[str] = []
    for text in texts:
        if is_nested(text) or _separator(text):
            with suppress(ValueError):
                found += map(str, items(text))
    return found


def marks_within(known_items: list[str]) -> str:
    """The characters that could part two items, but are inside one of these."""
    return "".join(mark for mark in _SEPARATORS + " " if any(mark in item for item in known_items))


def items(text: str, within: str = "") -> Any:
    """A ranking, or the relevant items, named as they would be in a column of their own.

    `within` is what `marks_within` found: where items have spaces, "New York" is one.
    """
    separator = _separator(text)
    is_bare = text[:1] not in "[{('\""
    if is_bare and separator and separator in within:
        raise ValueError(f'some items hold a "{separator}", so give a JSON list, such as ["a", "b"]')
    if is_bare and " " in within:
        return [name(item) for item in (text.split(separator) if separator else [text]) if item.strip()]
    value = nested(text)
    if isinstance(value, dict):
        # A column of mappings saved as Parquet gives every row all the keys, with nulls.
        return {_item(item): grade for item, grade in value.items() if grade is not None}
    return [_item(item) for item in value]


def _item(item: Any) -> Any:
    return name(item) if isinstance(item, str) else item
