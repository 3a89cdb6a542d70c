"""What a page's URL asks for, and the links from it. A link is only a query, so any path prefix works."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any, NamedTuple
from urllib.parse import urlencode

from scorewatch.config import ModelSettings
from scorewatch.counts.scope import Query, read_query
from scorewatch.errors import InvalidQuery
from scorewatch.events import iso, shown

ALL = "all"
_RANGE = ("window", "start", "end", "before")
# Each is a field of Address, and may be given once.
_CHOICES = ("metric", "step", "threshold", "feature", "against", "by", "page")
_SINGLE = ("model", *_RANGE, "version", "alarm", *_CHOICES, "panel")
_PARAMETERS = (*_SINGLE, "segment")
_OTHER_NAMES = {"from": "start", "since": "start", "to": "end", "until": "end", "range": "window"}
# A "+" that is typed into a URL arrives as a space.
_SPACED_OFFSET = re.compile(r"(:[0-9]{2}(?:\.[0-9]+)?) (?=[0-9]{2}(?::?[0-9]{2})?(?:/|$))")


class Link(NamedTuple):
    """`sets` has the start of each parameter that it changes, such as "version=".

    The browser takes only those from `href`, so that an earlier choice which is still loading stands.
    """

    href: str
    sets: Sequence[str] = ()


@dataclass(frozen=True)
class Address:
    """With no model, it is the list of models. `page` is of that list, or of a model's segments."""

    model: str | None = None
    window: str | None = None
    start: str | None = None
    end: str | None = None
    # An earlier period to compare the range with, as "start/end".
    before: str | None = None
    version: str | None = None
    segments: Mapping[str, str] = field(default_factory=dict)
    metric: str | None = None
    step: str | None = None
    threshold: str | None = None
    # The one whose histogram is wanted.
    feature: str | None = None
    # Another version, to compare with `version` on the ids that both scored.
    against: str | None = None
    page: str | None = None
    # The id of the alarm that the view is about.
    alarm: str | None = None
    # A segment whose groups are compared.
    by: str | None = None
    # One panel alone, which the page's script asks for.
    panel: str | None = None

    @property
    def has_range(self) -> bool:
        return (self.window, self.start, self.end) != (None, None, None)

    @property
    def page_number(self) -> int | None:
        return None if self.page is None else max(int(self.page[:9]), 1) if self.page.isdecimal() else 1

    def query(self) -> Query:
        window = None if self.window == ALL else self.window
        return read_query(window, self.start, self.end, self.version, self.segments)

    def before_query(self) -> Query | None:
        if self.before is None:
            return None
        start, slash, end = self.before.partition("/")
        if not slash:
            raise InvalidQuery(
                f"before is {shown(self.before)}: give a period, such as 2026-01-01/2026-01-08"
            )
        return read_query(None, start, end, self.version, self.segments)

    @property
    def href(self) -> str:
        pairs = [(key, getattr(self, key)) for key in _SINGLE]
        pairs += [("segment", segment_parameter(*pair)) for pair in self.segments.items()]
        return "?" + urlencode([(key, value) for key, value in pairs if value is not None], safe=":/@")

    @property
    def everything(self) -> "Address":
        return Address(self.model, ALL)

    def link(self, **changes: Any) -> Link:
        return Link(replace(self, **changes).href, [f"{key}=" for key in changes])

    def of_panel(self, name: str) -> str:
        """Without what the panel does not depend on, as it is fetched again when this changes."""
        metric = self.metric if ":" in (self.metric or "") else None
        unused: dict[str, Any] = dict.fromkeys(["alarm", "step", "threshold", "by", "page"])
        return replace(self, panel=name, metric=metric, **unused).href

    def over(self, window: str) -> Link:
        return self.link(**dict.fromkeys((*_RANGE, "step")) | {"window": window})

    def within(self, name: str, value: str | None) -> Link:
        """With a segment's filter set, or for None removed."""
        segments = {own: kept for own, kept in {**self.segments, name: value}.items() if kept is not None}
        href = replace(self, segments=segments, page=None).href
        return Link(href, [f"segment={segment_parameter(name, '')}", "page="])


def segment_parameter(name: str, value: str) -> str:
    return name.replace("\\", "\\\\").replace(":", "\\:") + ":" + value


def period_parameter(start: float, end: float) -> str:
    return f"{iso(start)}/{iso(end)}"


def read_address(pairs: Sequence[tuple[str, str]], segments: Mapping[str, str]) -> Address:
    """Raises InvalidQuery, since a misspelt filter must not show the numbers of everything."""
    given: dict[str, Any] = {}
    # Mail and chat programs add parameters that begin with "utm_".
    for key, value in (pair for pair in pairs if pair[0] != "segment" and not pair[0].startswith("utm_")):
        # A notification's text escapes the & in its link, and not every chat program undoes that.
        key = key.removeprefix("amp;")
        if key not in _SINGLE:
            meant = _OTHER_NAMES.get(key) or next(iter(get_close_matches(key.lower(), _PARAMETERS, 1)), None)
            way_out = f"write {meant}" if meant else f"a link may have {', '.join(_PARAMETERS)}"
            raise InvalidQuery(f"the link has {shown(key)}, which the page does not know: {way_out}")
        if value and given.setdefault(key, value) != value:
            raise InvalidQuery(f"the link gives {key} two values: keep one")
    if "model" not in given and (segments or given.keys() - {"page"}):
        raise InvalidQuery("the link has filters but names no model: add model=NAME")
    if not _is_number(given.get("threshold", "0")):
        raise InvalidQuery(f"threshold is {shown(given['threshold'])}: give a score, such as 0.3")
    given |= {key: _SPACED_OFFSET.sub(r"\1+", given[key]) for key in _RANGE if key in given}
    return Address(segments=segments, **given)


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def windows_in_order(settings: ModelSettings) -> list[str]:
    return sorted(settings.windows, key=settings.window_seconds.__getitem__)


def usual_window(settings: ModelSettings) -> str:
    """The middle one."""
    windows = windows_in_order(settings)
    return windows[len(windows) // 2]
