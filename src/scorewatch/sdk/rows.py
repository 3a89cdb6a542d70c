"""One event as JSON.

An event is encoded during the call that logs it. So the caller may reuse its dicts and lists, a value that
cannot be encoded costs only its own event, and the queue holds nothing for the garbage collector to walk.

Only what JSON would lose or disguise is settled here. The server judges the rest, and counts its refusals.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from typing import Any, TypeGuard

import msgspec

from scorewatch import events
from scorewatch.events import OUTPUTS, BadValue, Kind, plain, shown
from scorewatch.events.containers import (
    as_mapping,
    is_column,
    listed,
    only_member,
    ranking_items,
    relevance_by_item,
)
from scorewatch.events.features import feature_mapping, feature_name, feature_value
from scorewatch.events.fields import FORMS, NO_OUTPUT, Form, Label, Prediction
from scorewatch.events.protocol import MAX_FEATURES, MAX_NAME_LENGTH
from scorewatch.events.values import amount_value

encode = msgspec.json.Encoder().encode

_AS_THEY_ARE = frozenset({str, int, bool, type(None)})
_TEXT = frozenset({str})
_FLOAT = frozenset({float})
_NUMBERS = frozenset({float, int})


def event(kind: Kind, fields: Mapping[str, Any], now: float) -> Prediction | Label:
    """An event that is ready to encode. `now` is its time if it gives none."""
    values: Any = {key: each if each is None else READERS[key](each, key) for key, each in fields.items()}
    if values.get("timestamp") is None:
        values["timestamp"] = now
    return Prediction(**values) if kind == "predictions" else Label(label=values.pop("label", None), **values)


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


def identifier(value: Any, field: str = "id") -> Any:
    return value if type(value) in _AS_THEY_ARE else events.id_text(value, field)


def name(value: Any, field: str) -> Any:
    if type(value) in _AS_THEY_ARE:
        return value
    value = plain(value)
    if events.is_missing(value):
        return None
    if type(value) in _AS_THEY_ARE or (type(value) is float and math.isfinite(value)):
        return value
    return events.name_text(value, field)


def decision(value: Any, field: str = "predicted") -> Any:
    return value if type(value) in _AS_THEY_ARE else name(only_member(value), field)


def output(value: Any, field: str) -> Any:
    """A score or a value."""
    return number(value if isinstance(value, float) else only_member(value), field)


def amount(value: Any, field: str = "amount") -> Any:
    """NaN is an empty cell."""
    return None if (value := output(value, field)) == "nan" else value


def number(value: Any, field: str) -> Any:
    value = float(value) if isinstance(value, float) else plain(value)
    if type(value) is float:
        # JSON would turn NaN into null, which means "not given". As text it is refused by its name.
        return value if math.isfinite(value) else repr(value)
    return None if value is None else events.finite_number(value, field)


def moment(value: Any, now: float | None) -> Any:
    value = plain(value)
    if events.is_missing(value):
        return now
    if type(value) in (str, int) or (type(value) is float and math.isfinite(value)):
        return value
    return events.epoch_milliseconds(value) / 1000


def column(values: list[Any], read: Callable[[Any, str], Any], field: str) -> list[Any]:
    """Many values of a field that holds one value an event. Plain ones cost no call."""
    if _AS_THEY_ARE.issuperset(map(type, values)) or all_finite(values):
        return values
    return [read(value, field) for value in values]


def all_finite(values: Iterable[Any]) -> bool:
    return _FLOAT.issuperset(map(type, values)) and math.isfinite(sum(values))


def _is_plain_numbers(value: Any) -> TypeGuard[dict[str, Any]]:
    """A dict of text to finite numbers, which JSON takes as it is."""
    return (
        type(value) is dict
        and _TEXT.issuperset(map(type, value))
        and _NUMBERS.issuperset(map(type, value.values()))
        and math.isfinite(sum(value.values()))
    )


def segment_values(value: Any, field: str = "segments") -> dict[str, Any]:
    return _mapping(value, field, "name to value", name)


def feature_values(value: Any, field: str = "features") -> dict[str, Any]:
    """It never raises. One past the limit is sent, so that the server reports it."""
    items = (value if type(value) is dict else feature_mapping(value)).items()
    return {
        key if type(key) is str and key.isascii() and len(key) <= MAX_NAME_LENGTH else feature_name(key): (
            each if type(each) is float else feature(each)
        )
        for key, each in islice(items, MAX_FEATURES + 1)
    }


def feature(value: Any) -> Any:
    """JSON turns NaN and infinity into null, which is what they mean here."""
    kind = type(value)
    if kind is str and len(value) <= MAX_NAME_LENGTH and value.isascii():
        return value
    return value if kind is int and abs(value) < 2**53 else feature_value(value)


def class_scores(value: Any, field: str = "scores") -> dict[str, Any] | None:
    if _is_plain_numbers(value):
        return value
    if not hasattr(value, "items") and events.is_missing(plain(value)):
        return None
    return _mapping(value, field, "class to probability", number)


def ranked_items(value: Any, field: str = "ranking") -> list[Any] | None:
    if type(value) is list and _AS_THEY_ARE.issuperset(map(type, value)):
        return value
    items = ranking_items(value)
    return None if items is None else column(items, identifier, f"an item of {field}")


def outcome(value: Any, field: str = "label") -> Any:
    """A class, a number, a mapping of item to relevance, or a list of relevant items."""
    if type(value) in _AS_THEY_ARE or (type(value) is float and math.isfinite(value)):
        return value
    if type(value) is list and _AS_THEY_ARE.issuperset(map(type, value)):
        return value
    if _is_plain_numbers(value):
        return value
    if not is_column(value) and not isinstance(value, Mapping):
        return name(value, field)
    if (grades := relevance_by_item(value)) is not None:
        return _mapping(grades, field, "item to relevance", number)
    return column(listed(value) or [], name, f"an item of {field}")


_READERS_BY_FORM: dict[Form, Callable[[Any, str], Any]] = {
    "id": identifier,
    "number": output,
    "amount": amount,
    "class": decision,
    "name": name,
    "time": lambda value, _: moment(value, None),
    "flag": name,
    "scores": class_scores,
    "ranking": ranked_items,
    "segments": segment_values,
    "features": feature_values,
    "truth": outcome,
}
# For each field, what makes one of its values fit for JSON.
READERS = {field: _READERS_BY_FORM[form] for field, form in FORMS.items()}


def _mapping(value: Any, field: str, meaning: str, read: Callable[[Any, str], Any]) -> dict[str, Any]:
    if (mapping := as_mapping(value)) is None:
        raise BadValue(f"{field} is {shown(value)}: give a mapping of {meaning}")
    result = {}
    for key, each in mapping.items():
        text = key if type(key) is str else events.name_text(key, f"a key of {field}")
        if text in result:
            raise BadValue(f"{field} has {shown(text)} twice: give it once")
        result[text] = read(each, f"a value of {field}")
    return result


def _check(event: Prediction | Label) -> None:
    """Raise for what any server would refuse, whatever the model's settings."""
    for field, value in zip(event.__struct_fields__, msgspec.structs.astuple(event), strict=True):
        form = FORMS[field]
        if form == "id":
            events.id_text(value, field)
        elif value is None and form != "truth":
            continue
        elif form == "time":
            events.epoch_milliseconds(value, field)
        elif form == "number":
            _check_numbers([value], field)
        elif form == "amount":
            amount_value(float(value), field)
        elif form in ("scores", "truth") and isinstance(value, dict):
            _check_numbers(value.values(), f"a value of {field}")
        elif form in ("class", "name", "truth") and not isinstance(value, list):
            events.name_text(value, field)
        elif form == "ranking":
            for item in value:
                events.id_text(item, f"an item of {field}")
    if isinstance(event, Prediction) and all(getattr(event, field) is None for field in OUTPUTS):
        raise BadValue(NO_OUTPUT)


def _check_numbers(values: Iterable[Any], field: str) -> None:
    for value in values:
        events.finite_number(float(value) if isinstance(value, str) else value, field)
