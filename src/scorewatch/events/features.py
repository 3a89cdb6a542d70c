"""How the name and the value of a feature are read. Neither can cost a prediction, so nothing here raises."""

import math
from collections.abc import Mapping
from numbers import Number
from typing import Any

from scorewatch.events.containers import as_mapping, column_names, is_column
from scorewatch.events.fields import OTHER
from scorewatch.events.protocol import MAX_NAME_LENGTH
from scorewatch.events.times import standard_spelling
from scorewatch.events.values import BadValue, is_missing, name_text, plain

# The category of a value that is neither a number nor text, such as a list.
UNREADABLE = "(unreadable)"
# What R, pandas, Excel and databases write for no value, in a format that has no types.
NO_VALUE = {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"}
# CSV cannot tell empty text from a gap, so nothing does. The client of format 2 sends the second.
_EMPTY = ("", "(empty)")


def feature_name(name: Any) -> str:
    """OTHER for a name that cannot be used. Values under that name are left out, and reported."""
    try:
        return name_text(name, "feature name")
    except BadValue:
        return OTHER


def feature_value(value: Any) -> float | str | None:
    """A finite number, the text of a category, or None for a missing value.

    >>> [feature_value(value) for value in (41, "dealer", True, float("nan"), "", [1, 2])]
    [41.0, 'dealer', 'true', None, None, '(unreadable)']
    """
    try:
        value = plain(value)
        if value is None or (isinstance(value, bytes) and not value):
            return None
        if isinstance(value, str):
            text = str.encode(value[:MAX_NAME_LENGTH], errors="replace").decode()
        elif isinstance(value, Number) and not isinstance(value, bool):
            return number if math.isfinite(number := float(value)) else None  # type: ignore[arg-type]
        elif is_column(value) or isinstance(value, Mapping):
            return UNREADABLE
        else:
            text = name_text(value, "feature")
        return None if text in _EMPTY else standard_spelling(text)
    except Exception:  # The caller's own objects can raise anything.
        return UNREADABLE


def feature_mapping(features: Any) -> Mapping[Any, Any]:
    """One prediction's features by name, from a mapping, a named tuple, or one row of a frame."""
    if isinstance(features, Mapping):
        return features
    try:
        if hasattr(features, "_asdict"):
            return dict(features._asdict())
        if hasattr(features, "as_py"):
            features = features.as_py()
        if names := column_names(features) or getattr(getattr(features, "dtype", None), "names", None):
            cells = {name: features[name] for name in names}
            if not any(map(is_column, cells.values())):
                return cells
            if len(features) == 1 and len(cells) == len(names):
                # numpy would list a time in nanoseconds as an integer.
                return {name: next(iter(column)) for name, column in cells.items()}
        elif (mapping := as_mapping(features)) is not None or is_missing(plain(features)):
            return mapping or {}
    except Exception:
        pass
    return {OTHER: UNREADABLE}
