"""What a page's URL asks for, and the links from it. A link is only a query, so any path prefix works."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlencode

from scorewatch.config import ModelSettings
from scorewatch.counts.scope import Query, read_query

ALL = "all"


@dataclass(frozen=True)
class Address:
    model: str
    window: str | None = None
    start: str | None = None
    end: str | None = None
    version: str | None = None
    segments: Mapping[str, str] = field(default_factory=dict)

    @property
    def has_range(self) -> bool:
        return (self.window, self.start, self.end) != (None, None, None)

    def query(self) -> Query:
        window = None if self.window == ALL else self.window
        return read_query(window, self.start, self.end, self.version, self.segments)

    def link(self, **changes: Any) -> str:
        to = replace(self, **changes)
        parts = [(key, getattr(to, key)) for key in ("model", "window", "start", "end", "version")]
        for name, value in to.segments.items():
            parts.append(("segment", name.replace("\\", "\\\\").replace(":", "\\:") + ":" + value))
        return "?" + urlencode([(key, value) for key, value in parts if value is not None])

    def over(self, window: str) -> str:
        return self.link(window=window, start=None, end=None)

    def within(self, name: str, value: str) -> str:
        return self.link(segments={**self.segments, name: value})

    def without(self, name: str) -> str:
        return self.link(segments={own: value for own, value in self.segments.items() if own != name})


def windows_in_order(settings: ModelSettings) -> list[str]:
    return sorted(settings.windows, key=settings.window_seconds.__getitem__)


def usual_window(settings: ModelSettings) -> str:
    """The middle one."""
    windows = windows_in_order(settings)
    return windows[len(windows) // 2]
