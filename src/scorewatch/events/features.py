"""How the name and the value of a feature are read. Neither can cost a prediction, so nothing here raises."""

import math
from collections.abc import Mapping
from numbers import Number
from typing import Any

from scorewatch.events.containers import as_mapping, is_column
from scorewatch.events.fields import OTHER
from scorewatch.events.protocol import MAX_NAME_LENGTH
from scorewatch.events.values import BadValue, is_missing, name_text, plain

# The category of a value that is neither a number nor text, such as a list.
UNREADABLE = "(unreadable)"


def feature_name(name: Any) -> str:
    """OTHER for a name that cannot be used. Values under that name are left out, and reported."""
    try:
        return name_text(name, "feature name")
    except BadValue:
        return OTHER


def feature_value(value: Any) -> float | str | None:
    """A finite number, the text of a category, or None for a missing value.

    >>> [feature_value(value) for value in (41, "dealer", True, float("nan"), [1, 2])]
    [41.0, 'dealer', 'true', None, '(unreadable)']
    """
    try:
        value = plain(value)
        if value is None:
            return None
        if isinstance(value, str):
            return str.encode(value[:MAX_NAME_LENGTH], errors="replace").decode() or "(empty)"
        if isinstance(value, Number) and not isinstance(value, bool):
            return number if math.isfinite(number := float(value)) else None  # type: ignore[arg-type]
        return UNREADABLE if is_column(value) or isinstance(value, Mapping) else name_text(value, "feature")
    except Exception:  # The caller's own objects can raise anything.
        return UNREADABLE


def feature_mapping(features: Any) -> Mapping[Any, Any]:
    """One prediction's features by name, from a mapping, a row of a data frame, or a named tuple."""
    if isinstance(features, Mapping):
        return features
    try:
        if hasattr(features, "_asdict"):
            return dict(features._asdict())
        if (mapping := as_mapping(features)) is not None or is_missing(plain(features)):
            return mapping or {}
    except Exception:
        pass
    return {OTHER: UNREADABLE}
