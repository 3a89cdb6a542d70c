"""One event as JSON.

An event is encoded during the call that logs it. So the caller may reuse its dicts and lists, a value that
cannot be encoded costs only its own event, and the queue holds nothing for the garbage collector to walk.

Only what JSON would lose or disguise is settled here. The server judges the rest, and counts its refusals.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec

from scorewatch import events
from scorewatch.containers import is_unordered, listed
from scorewatch.events import BadValue, plain, shown

encode = msgspec.json.Encoder().encode

_AS_THEY_ARE = frozenset({str, int, bool, type(None)})
_TEXT = frozenset({str})
_FLOAT = frozenset({float})


class Prediction(msgspec.Struct, omit_defaults=True, gc=False):
    id: Any
    timestamp: Any
    score: Any = None
    version: Any = None
    segments: Any = None
    predicted: Any = None
    scores: Any = None
    ranking: Any = None


class Label(msgspec.Struct, omit_defaults=True, gc=False):
    id: Any
    timestamp: Any
    label: Any
    untimed: bool = False


def prediction(
    id: Any,
    timestamp: Any,
    score: Any,
    version: Any,
    segments: Any,
    predicted: Any,
    scores: Any,
    ranking: Any,
    now: float,
) -> Prediction:
    return Prediction(
        id if type(id) is str else identifier(id),
        now if timestamp is None else moment(timestamp, now),
        None if score is None else number(score, "score"),
        None if version is None else name(version, "version"),
        None if segments is None else segment_values(segments),
        None if predicted is None else name(predicted, "predicted"),
        None if scores is None else class_scores(scores),
        None if ranking is None else ranked_items(ranking),
    )


def label(id: Any, timestamp: Any, value: Any, untimed: bool, now: float) -> Label:
    return Label(identifier(id), moment(timestamp, now), outcome(value), untimed)


def encoded(event: Prediction | Label, strict: bool) -> bytes:
    if strict:
        _check(event)
    try:
        return encode(event)
    except UnicodeEncodeError as error:
        raise BadValue(f"{shown(error.object)} is not valid Unicode: remove the lone surrogate") from None


def reason(error: Exception) -> str:
    """Why an event could not be encoded. The caller's own objects can raise anything."""
    if isinstance(error, BadValue):
        return str(error)
    return f"a value could not be read ({shown(error)}): give text, numbers, lists and dicts"


def identifier(value: Any) -> Any:
    return value if type(value) in _AS_THEY_ARE else events.id_text(value)


def name(value: Any, field: str) -> Any:
    if type(value) in _AS_THEY_ARE:
        return value
    value = plain(value)
    if events.is_missing(value):
        return None
    if type(value) in _AS_THEY_ARE or (type(value) is float and math.isfinite(value)):
        return value
    return events.name_text(value, field)


def number(value: Any, field: str) -> Any:
    value = float(value) if isinstance(value, float) else plain(value)
    if type(value) is float:
        # JSON would turn NaN into null, which means "not given". As text it is refused by its name.
        return value if math.isfinite(value) else repr(value)
    return None if value is None else events.finite_number(value, field)


def moment(value: Any, now: float) -> Any:
    value = plain(value)
    if events.is_missing(value):
        return now
    if type(value) in (str, int) or (type(value) is float and math.isfinite(value)):
        return value
    return events.epoch_milliseconds(value) / 1000


def names(values: list[Any], field: str) -> list[Any]:
    if _AS_THEY_ARE.issuperset(map(type, values)):
        return values
    return [name(value, field) for value in values]


def numbers(values: list[Any], field: str) -> list[Any]:
    return values if all_finite(values) else [number(value, field) for value in values]


def all_finite(values: Iterable[Any]) -> bool:
    return _FLOAT.issuperset(map(type, values)) and math.isfinite(sum(values))


def segment_values(value: Any) -> dict[str, Any]:
    return _mapping(value, "segments", "name to value", name)


def class_scores(value: Any) -> dict[str, Any] | None:
    if type(value) is dict and _TEXT.issuperset(map(type, value)) and all_finite(value.values()):
        return value
    if not hasattr(value, "items") and events.is_missing(plain(value)):
        return None
    return _mapping(value, "scores", "class to probability", number)


def ranked_items(value: Any) -> list[Any] | None:
    items = listed(value)
    if items is not None and not is_unordered(value):
        return names(items, "an item of ranking")
    if events.is_missing(plain(value)):
        return None
    raise BadValue(f"ranking is {shown(value)}: give a list of items, best first")


def outcome(value: Any) -> Any:
    """A class, a mapping of item to relevance, or a list of relevant items."""
    if type(value) in _AS_THEY_ARE:
        return value
    if isinstance(value, Mapping):
        return _mapping(value, "label", "item to relevance", number)
    items = listed(value)
    return name(value, "label") if items is None else names(items, "an item of label")


def _mapping(value: Any, field: str, meaning: str, read: Callable[[Any, str], Any]) -> dict[str, Any]:
    if not hasattr(value, "items"):
        raise BadValue(f"{field} is {shown(value)}: give a mapping of {meaning}")
    result = {}
    for key, each in value.items():
        text = key if type(key) is str else events.name_text(key, f"a key of {field}")
        if text in result:
            raise BadValue(f"{field} has {shown(text)} twice: give it once")
        result[text] = read(each, f"a value of {field}")
    return result


def _check(event: Prediction | Label) -> None:
    """Raise for what any server would refuse, whatever the model's settings."""
    events.id_text(event.id)
    events.epoch_milliseconds(event.timestamp)
    if isinstance(event, Label):
        if isinstance(event.label, dict):
            _check_numbers(event.label.values(), "a value of label")
        elif not isinstance(event.label, list):
            events.name_text(event.label, "label")
        return
    if all(each is None for each in (event.score, event.scores, event.predicted, event.ranking)):
        raise BadValue("the prediction is empty: give score, scores, predicted or ranking")
    if event.score is not None:
        _check_numbers([event.score], "score")
    _check_numbers((event.scores or {}).values(), "a value of scores")
    for field, value in (("version", event.version), ("predicted", event.predicted)):
        if value is not None:
            events.name_text(value, field)
    for item in event.ranking or ():
        events.id_text(item, "an item of ranking")


def _check_numbers(values: Iterable[Any], field: str) -> None:
    for value in values:
        events.finite_number(float(value) if isinstance(value, str) else value, field)
