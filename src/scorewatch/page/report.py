"""The HTML report of a file: one page that holds all it needs."""

import base64
import hashlib
import re

from markupsafe import Markup

from scorewatch.counts.scope import Query, scope_of
from scorewatch.files.evaluate import Evaluation
from scorewatch.page.assets import PLOT_SCRIPTS, asset
from scorewatch.page.panels import panels_of
from scorewatch.page.render import render
from scorewatch.page.timeline import TimePlot, over_rows, over_time

_MOST_SEGMENT_ROWS = 200


def render_report(evaluation: Evaluation, title: str) -> str:
    """The snapshot's times are made up, so every time shown is a report's."""
    snapshot, report = evaluation.snapshot, evaluation.report
    assert snapshot.task is not None
    # Made-up times cannot tell which version is the newest.
    panels = panels_of(
        scope_of(snapshot, Query()), snapshot.task, report, _MOST_SEGMENT_ROWS, first_version="busiest"
    )
    scripts = [_inline(name) for name in PLOT_SCRIPTS]
    return render(
        "report.html",
        title=title,
        report=report,
        panels=panels,
        timeline=_timeline(evaluation, snapshot.task.name, panels.lead),
        findings=evaluation.findings,
        style=_inline("page.css"),
        scripts=scripts,
        script_hashes=" ".join(map(_policy_hash, scripts)),
    )


def _timeline(evaluation: Evaluation, task: str, lead: str) -> TimePlot | None:
    reports = [chunk.report for chunk in evaluation.chunks]
    if len(reports) < 2:
        return None
    rows = [chunk.rows for chunk in evaluation.chunks if chunk.rows]
    return over_rows(reports, rows, task, lead) if rows else over_time(reports, task, lead)


def _inline(name: str) -> Markup:
    # As the browser will read it, or its hash would differ. In a script, \x3C is the "<" that HTML overlooks.
    text = asset(name).content.decode().replace("\r\n", "\n")
    return Markup(re.sub(r"<(?=/script|!--)", r"\\x3C", text, flags=re.IGNORECASE))


def _policy_hash(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
