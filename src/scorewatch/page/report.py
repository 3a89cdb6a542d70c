"""The HTML report of a file: one page that holds all it needs."""

import base64
import hashlib
import re
from typing import Literal

from markupsafe import Markup

from scorewatch.counts.scope import Query, scope_of
from scorewatch.files.evaluate import Chunk, FileReport
from scorewatch.page import wording
from scorewatch.page.assets import PLOT_SCRIPTS, asset
from scorewatch.page.features import by_impact
from scorewatch.page.headlines import class_key, with_classes
from scorewatch.page.panels import Panels, panels_of
from scorewatch.page.periods import PlottedPeriod, without_strays
from scorewatch.page.render import render
from scorewatch.page.timeline import TimePlot, time_plot
from scorewatch.tasks.registry import task_of

_MOST_SEGMENT_ROWS = 200
# With fewer, a feature's drift is mostly chance.
_FEWEST_TO_COMPARE = 200


def render_report(evaluation: FileReport, title: str) -> str:
    snapshot, report = evaluation.snapshot, evaluation.report
    task = task_of(snapshot)
    assert task is not None
    scope = scope_of(snapshot, Query())
    panels = panels_of(scope, task, report, is_live=False, most_segments=_MOST_SEGMENT_ROWS)
    compared = _first_and_last(evaluation.chunks)
    scripts = [_inline(name) for name in PLOT_SCRIPTS]
    return render(
        "report.html",
        title=title,
        report=report,
        panels=panels,
        timeline=_timeline(evaluation.chunks, panels),
        features=by_impact((compared[1].report if compared else report).features),
        compared=compared,
        findings=evaluation.findings,
        style=_inline("page.css"),
        scripts=scripts,
        script_hashes=" ".join(map(_policy_hash, scripts)),
    )


def _first_and_last(chunks: list[Chunk]) -> tuple[Chunk, Chunk] | None:
    """Each chunk's features are measured against the first. The last is the last that is large enough."""
    large = [chunk for chunk in chunks if chunk.report.counts["predictions"] >= _FEWEST_TO_COMPARE]
    return (large[0], large[-1]) if len(large) > 1 and large[0] is chunks[0] else None


def _timeline(chunks: list[Chunk], panels: Panels) -> TimePlot | None:
    """A file cannot ask a server for more, so it has the recall of every class in its table."""
    keys = [class_key("recall", row.name) for row in panels.classes]
    periods = [period for chunk in chunks if (period := _period(chunk, keys))]
    if len(periods) < 2:
        return None
    kept, note = without_strays([own[:2] for own in periods], [own.counts["predictions"] for own in periods])
    axis: Literal["time", "rows"] = "rows" if chunks[0].rows else "time"
    return time_plot(axis, periods[kept], panels.ranking.task, panels.plotted, note)


def _period(chunk: Chunk, keys: list[str]) -> PlottedPeriod | None:
    report = chunk.report
    corrected = with_classes(report.metrics, report.classes, keys)
    observed = corrected | report.observed
    if chunk.rows:
        first, last = chunk.rows
        return PlottedPeriod(
            first - 1, last, f"Rows {first:,} to {last:,}", report.counts, observed, corrected
        )
    if not (report.start and report.end):
        return None
    start, end = report.start.timestamp(), report.end.timestamp()
    return PlottedPeriod(start, end, wording.period(start, end), report.counts, observed, corrected)


def _inline(name: str) -> Markup:
    # As the browser will read it, or its hash would differ. In a script, \x3C is the "<" that HTML overlooks.
    text = asset(name).content.decode().replace("\r\n", "\n")
    return Markup(re.sub(r"<(?=/script|!--)", r"\\x3C", text, flags=re.IGNORECASE))


def _policy_hash(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
