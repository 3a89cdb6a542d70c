"""Lists, arrays and data frames, known by their methods, so that none of their libraries is imported."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

from scorewatch.events import plain


def is_column(value: Any) -> bool:
    if value is None or isinstance(value, str | bytes | bytearray | Mapping):
        return False
    return getattr(value, "ndim", 1) != 0 and isinstance(value, Iterable)


def is_unordered(value: Any) -> bool:
    return isinstance(value, Set) and not isinstance(value, type({}.keys()))


def listed(value: Any) -> list[Any] | None:
    """The members of a list, an array or the like; None for a single value or a mapping."""
    if type(value) is list:
        return value
    if isinstance(value, str | bytes | bytearray | Mapping):
        return None
    for method in ("to_pylist", "to_list"):
        if hasattr(value, method):
            return list(getattr(value, method)())
    value = plain(value)
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else None


def column_names(frame: Any) -> list[Any] | None:
    """The names in a data frame or an Arrow table; None for anything else."""
    for attribute in ("column_names", "columns"):
        if hasattr(type(frame), attribute):
            return list(getattr(frame, attribute))
    return None
