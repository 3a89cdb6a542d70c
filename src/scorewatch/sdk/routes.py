"""The routes that read and manage models, and how a call to one is put as an HTTP request."""

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any, Generic, NamedTuple, TypeVar

from scorewatch import events, results
from scorewatch.events import BadValue, shown
from scorewatch.results import Alarm
from scorewatch.sdk.transport import Query, Transport, model_path

Reply = TypeVar("Reply")
# The server gives up on an export after ten minutes, and on other queries of kept rows much sooner.
_ROWS_SECONDS = 720


@dataclass(frozen=True)
class Route(Generic[Reply]):
    method: str
    # A whole path, or what follows the model's.
    path: str
    # None for a file, which comes in pieces.
    shape: type[Reply] | None
    min_timeout: float = 0

    @property
    def needs_model(self) -> bool:
        return not self.path.startswith("/")


class Filters(NamedTuple):
    """As the caller gave them."""

    window: object = None
    start: object = None
    end: object = None
    version: object = None
    segments: Mapping[str, object] | None = None


UNFILTERED = Filters()

MODELS = Route("GET", "/v1/models", list[results.ModelSummary])
ALARMS = Route("GET", "/v1/alarms", list[Alarm])
ALARM_HISTORY = Route("GET", "/v1/alarms/history", list[results.AlarmEvent])
REPORT = Route("GET", "report", results.Report)
HISTORY = Route("GET", "history", results.History)
CURVES = Route("GET", "curves", results.Curves)
ACCEPT = Route("POST", "alarms/accept", list[Alarm])
ACKNOWLEDGE = Route("POST", "alarms/acknowledge", list[Alarm])
UNACKNOWLEDGE = Route("POST", "alarms/unacknowledge", list[Alarm])
DELETE_EVENTS = Route("DELETE", "events", dict[str, int])
DELETE_MODEL = Route("DELETE", "", object)
ROWS = Route("GET", "rows", list[results.KeptRow], _ROWS_SECONDS)
EXPORT: Route[Generator[bytes, None, None]] = Route("GET", "export", None, _ROWS_SECONDS)
EXPLAIN = Route("GET", "explain", results.Explanation, _ROWS_SECONDS)
COMPARE = Route("GET", "compare", results.Comparison, _ROWS_SECONDS)
ERASE = Route("POST", "erase", dict[str, int], _ROWS_SECONDS)


def request(
    server: Transport, route: Route[Any], model: str | None, filters: Filters, **arguments: Any
) -> Any:
    """The arguments are the body of a POST, and else the URL's parameters. Raises BadValue."""
    if route.needs_model:
        path = model_path(model, route.path).removesuffix("/")
    else:
        path, arguments["model"] = route.path, model
    given = {
        name: _SPELLINGS[name](value, name) if name in _SPELLINGS else value
        for name, value in (filters._replace(segments=None)._asdict() | arguments).items()
        if value is not None
    }
    body, parameters = (given, {}) if route.method == "POST" else (None, given)
    query = [*((name, str(value)) for name, value in parameters.items()), *_segments(filters.segments)]
    if route.shape is None:
        return server.stream(path, query=query, min_timeout=route.min_timeout)
    return server.request(
        route.method, path, query=query, body=body, shape=route.shape, min_timeout=route.min_timeout
    )


def _duration(value: object, field: str) -> str:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return f"{value:.0f}s" if is_number else events.name_text(value, field)


def _time(value: object, field: str) -> str:
    moment = datetime.fromtimestamp(events.epoch_milliseconds(value, field) / 1000, timezone.utc)
    return moment.isoformat(timespec="milliseconds")


_SPELLINGS: dict[str, Callable[[object, str], str]] = {
    "window": _duration,
    "step": _duration,
    "start": _time,
    "end": _time,
    "until": lambda value, field: (_duration if isinstance(value, str | timedelta) else _time)(value, field),
    "version": events.name_text,
    "by": events.name_text,
}


def _segments(segments: object) -> Query:
    if not isinstance(segments, Mapping | None):
        raise BadValue(f"segments is {shown(segments)}: give a mapping of name to value")
    query = []
    for name, value in (segments or {}).items():
        escaped = events.name_text(name, "segment name").replace("\\", "\\\\").replace(":", "\\:")
        query.append(("segment", f"{escaped}:{events.segment_value(value, 'segment value')}"))
    return query
