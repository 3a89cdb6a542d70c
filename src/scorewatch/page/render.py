"""Fills the templates. Every value is escaped, so users' names stay text."""

from functools import cache
from typing import Any

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from scorewatch.page import breakdowns, figures, headlines, wording
from scorewatch.page.address import segment_parameter
from scorewatch.page.assets import LIVE_SCRIPTS, PLOT_SCRIPTS, asset_link, release
from scorewatch.results import UNDEFINED

_FILTERS = (
    figures.count,
    figures.logged,
    figures.percent,
    wording.ago,
    wording.alarm_detail,
    wording.alarm_headline,
    wording.alarm_said,
    wording.alarm_title,
    wording.counted,
    wording.duration,
    wording.meaning,
    wording.metric_name,
    wording.moment,
    wording.sentence,
    wording.with_spaces,
    wording.words,
)


def _json_attribute(data: object) -> Markup:
    """For an attribute in single quotes."""
    text = msgspec.json.encode(data).decode()
    for character in "&'<>":
        text = text.replace(character, f"\\u{ord(character):04x}")
    return Markup(text)


def _exact(text: str) -> Markup:
    """For an attribute that a script reads, so that a control character is not spelled out."""
    return escape(text).replace("\r", Markup("&#13;"))


def _visible(value: Any) -> Any:
    return wording.visible(value) if type(value) is str else value


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("scorewatch.page"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {function.__name__: function for function in _FILTERS}
    templates.filters |= {"json_attribute": _json_attribute, "exact": _exact}
    shared: dict[str, Any] = {
        "UNDEFINED": UNDEFINED,
        "SCRIPTS": PLOT_SCRIPTS + LIVE_SCRIPTS,
        "asset_link": asset_link,
        "release": release,
        "format_for": figures.format_for,
        "format_of": wording.format_of,
        "period": wording.period,
        "metric_spec": wording.metric_spec,
        "has_direction": breakdowns.has_direction,
        "verdict": breakdowns.verdict,
        "paired_verdict": breakdowns.paired_verdict,
        "class_key": headlines.class_key,
        "segment_parameter": segment_parameter,
    }
    templates.globals.update(shared)
    return templates


def render(template: str, **values: object) -> str:
    return _templates().get_template(template).render(values)
