"""The scripts and styles. Plotly's comes from the installed package, so no page needs the internet."""

import gzip
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files

import xxhash

_SCRIPT, _STYLE = "text/javascript; charset=utf-8", "text/css; charset=utf-8"
_OWN = "scorewatch.page"
# The HTML report has the first. A live page has both.
PLOT_SCRIPTS = ("plotly.js", "view.js", "plots.js", "timeline.js", "curves.js", "distributions.js")
LIVE_SCRIPTS = ("morph.js", "live.js", "controls.js", "actions.js", "fetched.js")
_SOURCES = {name: (_OWN, f"static/{name}", _SCRIPT) for name in PLOT_SCRIPTS + LIVE_SCRIPTS} | {
    "plotly.js": ("plotly", "package_data/plotly.min.js", _SCRIPT),
    "page.css": (_OWN, "static/page.css", _STYLE),
    "report.css": (_OWN, "static/report.css", _STYLE),
}
NAMES = tuple(_SOURCES)


@dataclass(frozen=True)
class Asset:
    content: bytes
    media_type: str

    @cached_property
    def digest(self) -> str:
        return xxhash.xxh3_64_hexdigest(self.content)

    @cached_property
    def gzipped(self) -> bytes:
        return gzip.compress(self.content, compresslevel=4, mtime=0)


@cache
def asset(name: str) -> Asset:
    package, path, media_type = _SOURCES[name]
    return Asset(files(package).joinpath(path).read_bytes(), media_type)


def asset_link(name: str) -> str:
    """A query on the page's own path, which is right behind any prefix, with or without its last slash."""
    return f"?asset={name}&v={asset(name).digest}"


def release() -> str:
    """It changes with any asset. An open page then loads itself again."""
    return xxhash.xxh3_64_hexdigest("".join(asset(name).digest for name in NAMES).encode())
