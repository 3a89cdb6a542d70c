"""Many events as columns: the arguments of a plural call, or the `columns` of a request.

`line_up` checks that the columns fit together. It leaves arrays as they are, so a huge call is not copied.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

from scorewatch.errors import InvalidEvent
from scorewatch.events.containers import (
    as_mapping,
    column_names,
    exact_ids,
    is_column,
    is_unordered,
    listed,
    scores_row,
)
from scorewatch.events.fields import FIELDS, OTHER, Kind, fields_of
from scorewatch.events.protocol import MAX_CLASSES
from scorewatch.events.values import (
    BadValue,
    binary_spelling,
    class_name,
    is_missing,
    name_text,
    plain,
    shown,
)

# A list, an array or a data frame with an entry for each event, or a Constant.
Column = Any
# A label of shape (n, 1) is left to the task, as for a ranking it names one relevant item a query.
_ONE_VALUE_FIELDS = fields_of("id", "number", "amount", "class")
_ID_FIELDS = fields_of("id", "ranking")
_SCORE_FIELDS = fields_of("scores")
_ROWS_CHECKED = 1000
_UNEQUAL = "{name} has {values} values for {ids} ids"


@dataclass(frozen=True)
class Constant:
    """One value that stands for a whole column."""

    value: Any


@dataclass
class AlignedColumns:
    """Columns of one length, by field. Segments and features that were given by name stand apart."""

    length: int
    columns: dict[str, Column]
    segments: dict[str, Column] = field(default_factory=dict)
    # The names of the columns of `scores` or `tags`, where those are rows of numbers.
    classes: list[str] | None = None
    features: dict[Any, Column] = field(default_factory=dict)

    @property
    def headed(self) -> list[str]:
        """The fields whose rows of numbers `classes` names."""
        return [name for name in _SCORE_FIELDS if name in self.columns and self.classes]

    def cut(self, start: int, stop: int) -> "AlignedColumns":
        """The events from `start` up to `stop`."""
        columns, segments, features = (
            {name: part_of(column, start, stop) for name, column in group.items()}
            for group in (self.columns, self.segments, self.features)
        )
        return AlignedColumns(min(stop, self.length) - start, columns, segments, self.classes, features)


def as_list(column: Column, length: int) -> list[Any]:
    """Each event's value, as a Python object. The row of a data frame is a list."""
    if isinstance(column, Constant):
        return [column.value] * length
    if (names := column_names(column)) is not None:
        return [list(row) for row in zip(*(as_list(column[name], length) for name in names), strict=True)]
    # numpy would turn times in nanoseconds into integers.
    is_time = getattr(getattr(column, "dtype", None), "kind", None) in ("M", "m")
    return list(column) if is_time else listed(column) or []


def unknown_field(kind: Kind, name: object) -> str:
    return f"unknown field {shown(name)}: the fields of {kind} are {', '.join(FIELDS[kind])}"


def line_up(kind: Kind, given: Mapping[str, Any], unequal: str = _UNEQUAL) -> AlignedColumns:
    """From field name to a column, one value for all, or None. Raises InvalidEvent if they do not fit.

    `unequal` words the error for a column of the wrong length.

    >>> line_up("labels", {"id": ["a", "b"], "label": 1}).columns
    {'id': ['a', 'b'], 'label': Constant(value=1)}
    """
    try:
        return _line_up(kind, {name: values for name, values in given.items() if values is not None}, unequal)
    except BadValue as error:
        raise InvalidEvent(str(error)) from None


def _line_up(kind: Kind, given: dict[str, Any], unequal: str) -> AlignedColumns:
    classes = given.pop("classes", None) if kind == "predictions" else None
    if unknown := [name for name in given if name not in FIELDS[kind]]:
        raise BadValue(unknown_field(kind, unknown[0]))
    if not is_column(given.get("id")):
        raise BadValue(f"the id column is {shown(given.get('id'))}: give a list, with one id an event")
    segments: Any = given.get("segments")
    names = list(segments) if isinstance(segments, Mapping) else column_names(segments)
    if names is not None:
        del given["segments"]
    features = _feature_columns(given)
    columns = {name: _column(values, name) for name, values in given.items()}
    for name in columns.keys() & _ONE_VALUE_FIELDS:
        columns[name] = _flattened(columns[name], name)
    for name in columns.keys() & _ID_FIELDS:
        columns[name] = exact_ids(columns[name])
    table = AlignedColumns(len(columns["id"]), columns, features=features)
    for name in names or ():
        table.segments[name_text(name, "segment name")] = _column(segments[name], f"segment {shown(name)}")
    for name in filter(columns.__contains__, _SCORE_FIELDS):
        table.classes = _classes(classes, columns[name], name) or table.classes
    if _is_one_ranking(columns.get("ranking", [])):
        columns["ranking"] = Constant(as_list(columns["ranking"], 1))
    for name, column in (*columns.items(), *table.segments.items(), *features.items()):
        if not isinstance(column, Constant) and len(column) != table.length:
            problem = unequal.format(name=name, values=len(column), ids=table.length)
            raise BadValue(f"{problem}: give one value an event, or a single value for all")
    return table


def _feature_columns(given: dict[str, Any]) -> dict[Any, Column]:
    """Takes `features` out of `given` if it is a mapping of columns or a data frame, and not one an event."""
    features: Any = given.get("features")
    if isinstance(features, Mapping):
        pairs = list(features.items())
    elif (
        names := column_names(features) or getattr(getattr(features, "dtype", None), "names", None)
    ) is None:
        if _has_no_names(features):
            raise BadValue(
                "features has values but no names: give a data frame, or a mapping of name to column, "
                "such as dict(zip(names, matrix.T))"
            )
        return {}
    elif hasattr(features, "iloc"):
        pairs = [(name, _nth(features, position)) for position, name in enumerate(names)]
    else:
        pairs = [(name, features[name]) for name in names]
    del given["features"]
    columns: dict[Any, Column] = {}
    for name, values in pairs:
        column = Constant(values) if is_unordered(values) else _column(values, "features")
        columns[OTHER if name in columns else name] = column
    return columns


def _has_no_names(features: Any) -> bool:
    """Whether it is a matrix, or nothing but rows of bare values."""
    if type(features) is list:
        return bool(features) and all(
            type(row) in (list, tuple) and row and as_mapping(row) is None for row in features
        )
    return len(getattr(features, "shape", ())) > 1


def _column(values: Any, name: str) -> Column:
    if not is_column(values):
        return Constant(values)
    if is_unordered(values):
        raise BadValue(f"{name} is a set, which has no order: give a list")
    is_array = any(hasattr(values, method) for method in ("tolist", "to_list", "to_pylist", "to_numpy"))
    return values if is_array or isinstance(values, list | range) else list(values)


def _flattened(column: Column, name: str) -> Column:
    """The one column of a table of shape (n, 1). Of predict_proba's two, the positive class's."""
    shape: Any = getattr(column, "shape", ())
    if type(column) is list and column and type(first := column[0]) is list:
        # A list with one odd row among good ones loses only that row, later.
        is_even = all(type(row) is list and len(row) == len(first) for row in column)
        shape = (len(column), len(first)) if is_even and len(first) in (1, 2) else ()
    if len(shape) < 2:
        return column
    if tuple(shape[1:]) == (1,):
        return _nth(column, 0)
    if name != "score" or tuple(shape[1:]) != (2,):
        advice = (
            ", such as probabilities[:, 1] of a binary model. For several classes, give scores and classes"
        )
        raise BadValue(f"{name} has the shape {tuple(shape)}: give one column{advice * (name == 'score')}")
    pairs = as_list(part_of(column, 0, _ROWS_CHECKED), 0)
    if any(
        all(isinstance(each, int | float) for each in pair) and abs(sum(pair) - 1) > 0.02 for pair in pairs
    ):
        raise BadValue(
            "score has two columns that do not add up to 1, so they are not two probabilities: give one "
            'column. Of two logits give the second less the first, with score_type = "raw" for this model'
        )
    sides = [binary_spelling(str(each)) for each in column_names(column) or ()]
    return _nth(column, 0 if sides == [True, False] else 1)


def _nth(table: Any, position: int) -> Column:
    if type(table) is list:
        return [row[position] for row in table]
    if hasattr(table, "iloc"):
        return table.iloc[:, position]
    return table[:, position] if (names := column_names(table)) is None else table[names[position]]


def part_of(column: Column, start: int, stop: int) -> Column:
    # A pandas column is cut by position, whatever its index.
    by_position: Any = getattr(column, "iloc", column)
    return column if isinstance(column, Constant) else by_position[start:stop]


def _classes(classes: Any, scores: Column, field: str) -> list[str] | None:
    given = column_names(scores) if classes is None else as_list(_column(classes, "classes"), 1)
    names = [class_name(name, "an entry of classes") for name in given or ()]
    # A frame that has these very names knows their order best.
    if len(headings := column_names(scores) or []) == len(names) and set(headings) == set(names):
        names = headings
    if len(set(names)) < len(names):
        raise BadValue(f"classes {shown(names)} has a name twice: give each once")
    if given is not None and not 0 < len(names) <= MAX_CLASSES:
        raise BadValue(f"classes is {shown(given)}: name 1 to {MAX_CLASSES:,} classes, each once")
    shape: Any = getattr(scores, "shape", ())
    if len(shape) == 2 and shape[1] != len(names):
        raise BadValue(f"{field} has {shape[1]} columns: give classes, with a name for each of them")
    return names or None


def true_tags(labels: Any, classes: Any) -> Any:
    """A table of zeros and ones as each row's true tags. Other labels as they are. Raises InvalidEvent.

    >>> true_tags([[1, 0, 1], [0, 0, 0]], ["a", "b", "c"])
    [['a', 'c'], []]
    """
    if classes is None and not _is_indicator_frame(labels):
        return labels
    table = _column(labels.toarray() if hasattr(labels, "toarray") else labels, "labels")
    try:
        names, found = _classes(classes, table, "labels") or [], []
        for start in range(0, 1 if isinstance(table, Constant) else len(table), _ROWS_CHECKED):
            found += [
                _true_in(row, names) for row in as_list(part_of(table, start, start + _ROWS_CHECKED), 1)
            ]
    except BadValue as error:
        raise InvalidEvent(str(error)) from None
    return found


def _is_indicator_frame(labels: Any) -> bool:
    """As against one of a ranking's relevant items. A stray value must not change what it is taken for."""
    if len(column_names(labels) or ()) < 2:
        return False
    cells = [plain(cell) for row in as_list(part_of(labels, 0, _ROWS_CHECKED), 0) for cell in row]
    given = [cell for cell in cells if not is_missing(cell)]
    return given.count(0) + given.count(1) > 0.9 * len(given)


def _true_in(row: Any, names: list[str]) -> list[str] | dict[str, Any]:
    if (cells := listed(row)) is None:
        raise BadValue(f"labels has {shown(row)}: beside classes, give a row of zeros and ones for each id")
    cells = scores_row(cells, names, "a row of labels")
    if set(map(type, cells)) <= {int, float, bool} and set(cells) <= {0, 1}:
        return list(compress(names, cells))
    # The model's task judges these. A gap is not taken for a zero.
    return {name: math.nan if plain(cell) is None else cell for name, cell in zip(names, cells, strict=True)}


def _is_one_ranking(column: Column) -> bool:
    """A flat list of items is one ranking for every event."""

    def holds_items(part: Column) -> bool:
        return not any(
            is_column(each) or isinstance(each, Mapping) or is_missing(plain(each))
            for each in as_list(part, 1)
        )

    if isinstance(column, Constant) or len(column) == 0:
        return False
    return holds_items(part_of(column, 0, 1)) and holds_items(column)
