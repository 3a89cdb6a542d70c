"""Lists, arrays and data frames, known by their methods, so that none of their libraries is imported."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

from scorewatch.events.values import BadValue, is_missing, plain, shown


def is_column(value: Any) -> bool:
    """Whether this holds several values in a row, as opposed to one value or a mapping."""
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


def ranking_items(value: Any) -> list[Any] | None:
    """The items of one ranking, best first; None if it is missing. Raises BadValue."""
    items = listed(value)
    if is_unordered(value) or (items is None and not is_missing(plain(value))):
        raise BadValue(f"ranking is {shown(value)}: give a list of items, best first")
    return items


def scores_row(row: list[Any], classes: list[str]) -> list[Any]:
    """One row of a table of scores, checked against the classes that head the table. Raises BadValue."""
    if len(row) != len(classes):
        raise BadValue(f"scores has {len(row)} values for {len(classes)} classes: give one a class")
    return row
