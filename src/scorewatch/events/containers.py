"""Lists, arrays and data frames, known by their methods, so that none of their libraries is imported."""

from collections.abc import Hashable, Iterable, Mapping, Set, Sized
from typing import Any

from scorewatch.events.values import EXACT_BELOW, BadValue, exact_id, is_missing, plain, shown


def is_column(value: Any) -> bool:
    """Whether this holds several values in a row, as opposed to one value or a mapping."""
    if value is None or isinstance(value, str | bytes | bytearray | Mapping):
        return False
    return getattr(value, "ndim", 1) != 0 and (isinstance(value, Iterable) or hasattr(value, "column_names"))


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


def only_member(value: Any, depth: int = 2) -> Any:
    """The 0.9 in [0.9] or [[0.9]], as a network with one output gives it. Any other value as it is."""
    inner = value
    for _ in range(depth):
        if is_column(inner) and isinstance(inner, Sized) and len(inner) == 1:
            inner = (listed(inner) or [inner])[0]
    return value if is_column(inner) else inner


def exact_ids(ids: Any) -> Any:
    """An array of narrow floats as a list, with a RoundedId for each that is too large. Else unchanged."""
    # An array of integers is the usual case, and the name of its type takes long to make.
    if isinstance(ids, list | tuple | range) or getattr(getattr(ids, "dtype", None), "kind", "f") != "f":
        return ids
    # numpy, pandas and polars say float32 in some letter case, torch says torch.float32, and Arrow float.
    name = str(getattr(ids, "dtype", getattr(ids, "type", ""))).lower().removeprefix("torch.")
    name = name.removesuffix("[pyarrow]")
    float_type = {"float": "float32", "halffloat": "float16"}.get(name, name)

    def checked(value: Any) -> Any:
        return list(map(checked, value)) if isinstance(value, list) else exact_id(value, float_type)

    return checked(listed(ids)) if float_type in EXACT_BELOW and is_column(ids) else ids


def as_mapping(value: Any) -> Mapping[Any, Any] | None:
    """A mapping, a pandas Series, or a Parquet map as Arrow and polars list it. None for anything else."""
    if hasattr(value, "items"):
        return value if isinstance(value, Mapping) else dict(value.items())
    # A generator could be read only once.
    pairs = listed(value) if isinstance(value, Sized) else None
    if pairs and all(type(pair) is dict and pair.keys() == {"key", "value"} for pair in pairs):
        pairs = [(pair["key"], pair["value"]) for pair in pairs]
    is_pair = (
        type(pair) is tuple and len(pair) == 2 and isinstance(pair[0], Hashable) for pair in pairs or ()
    )
    return dict(pairs) if pairs and all(is_pair) else None


def relevance_by_item(label: Any) -> Mapping[Any, Any] | None:
    """A ranking's label as item to relevance. None for one that lists items, or is a class."""
    if type(label) is list and not (label and isinstance(label[0], tuple | dict)):
        return None
    if hasattr(label, "iloc") and not _is_indexed_by_item(label):
        return None
    grades = as_mapping(label)
    # A column of mappings saved as Parquet gives every row all the keys, with nulls.
    return grades and {item: grade for item, grade in grades.items() if grade is not None}


def _is_indexed_by_item(series: Any) -> bool:
    """Whether a pandas Series is item to relevance, and not a list of items beside their row numbers."""
    index = series.index
    if series.ndim != 1 or series.dtype.kind not in "biuf" or not index.is_unique:
        return False
    if index.dtype.kind not in "iu" or index.name is not None:
        return True
    if list(index) == list(range(len(index))):
        return False
    # A column that was cut from a frame has a name, and keeps the numbers of its rows.
    return series.name is None or not series.is_unique or bool((series % 1).any())


def ranking_items(value: Any) -> list[Any] | None:
    """The items of one ranking, best first; None if it is missing. Raises BadValue."""
    items = listed(exact_ids(value))
    if is_unordered(value) or (items is None and not is_missing(plain(value))):
        raise BadValue(f"ranking is {shown(value)}: give a list of items, best first")
    return items


def scores_row(row: list[Any], classes: list[str], field: str) -> list[Any]:
    """One row of a table of scores, checked against the classes that head the table. Raises BadValue."""
    if len(row) != len(classes):
        raise BadValue(f"{field} has {len(row)} values for {len(classes)} classes: give one a class")
    return row
