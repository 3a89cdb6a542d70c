"""The HTML report of a file: one page that holds all it needs."""

import base64
import hashlib
import math
import re
from datetime import datetime
from functools import partial
from typing import Literal

from markupsafe import Markup

from scorewatch.counts.scope import Query, Scope, as_datetime, scope_of
from scorewatch.counts.steps import Step
from scorewatch.counts.timeline import DAY
from scorewatch.files.evaluate import Chunk, FileReport
from scorewatch.files.replay import Replay
from scorewatch.page import wording
from scorewatch.page.assets import PLOT_SCRIPTS, asset
from scorewatch.page.features import by_impact
from scorewatch.page.headlines import lead_metric, reported
from scorewatch.page.incidents import Watched, findings_of, gravest_falls, marks_of
from scorewatch.page.panels import Panels, panels_of
from scorewatch.page.periods import PlottedPeriod, main_stretch, step_for, without_strays
from scorewatch.page.render import render
from scorewatch.page.segment_trends import ByPeriod, Segment, before_and_since, by_period
from scorewatch.page.timeline import Mark, TimePlot, time_plot
from scorewatch.tasks.registry import task_of

_MOST_SEGMENT_ROWS = 200
# Of periods. They must fit on paper.
_MOST_COLUMNS = 14
# With fewer, a feature's drift is mostly chance.
_FEWEST_TO_COMPARE = 200


def render_report(evaluation: FileReport, replay: Replay | None) -> str:
    """A log with no times has no `replay`."""
    snapshot, report = evaluation.snapshot, evaluation.report
    task = task_of(snapshot)
    assert task is not None
    scope = scope_of(snapshot, Query())
    lead = lead_metric(task, report.metrics)
    found = findings_of(snapshot, task, replay, lead) if replay else []
    falls = gravest_falls(found)
    gravest = [own.incident.alarm for own in falls[:1]]
    panels = panels_of(scope, task, report, is_live=False, most_segments=_MOST_SEGMENT_ROWS, alarms=gravest)
    changes = before_and_since(falls)
    watched = falls[0].watched if falls else Watched(task, lead)
    compared = _first_and_last(evaluation.chunks)
    scripts = [_inline(name) for name in PLOT_SCRIPTS]
    return render(
        "report.html",
        title=report.model,
        report=report,
        panels=panels,
        replay=replay,
        found=found,
        falls=falls,
        changes=changes,
        trends=_trends(
            evaluation,
            scope,
            watched,
            [row.segment for own in changes for row in own.rows[1:] if row.is_worse],
        ),
        when=partial(_day, has_clock=bool(replay and replay.step % DAY)),
        timeline=_timeline(evaluation.chunks, panels, marks_of(found)),
        features=by_impact((compared[1].report if compared else report).features),
        compared=compared,
        findings=evaluation.findings,
        style=_inline("page.css") + _inline("report.css"),
        scripts=scripts,
        script_hashes=" ".join(map(_policy_hash, scripts)),
    )


def _day(time: datetime | float, has_clock: bool) -> str:
    moment = as_datetime(wording.epoch(time))
    return f"{moment.day} {moment:%B %Y}" + f" at {moment:%H:%M}" * has_clock


def _trends(
    evaluation: FileReport, scope: Scope, watched: Watched, fallen: list[Segment]
) -> tuple[ByPeriod, list[tuple[str, str]]] | None:
    """With each column's title, in two lines."""
    if start := evaluation.report.start:
        scope, _ = main_stretch(scope_of(scope.snapshot, Query(start=start.timestamp())))
        step = step_for(scope, _MOST_COLUMNS)
    else:
        step = Step(math.ceil(scope.end / DAY / _MOST_COLUMNS) * DAY)
    if not (table := by_period(scope, watched, step, fallen)):
        return None
    if rows := not start and evaluation.chunks[0].rows:
        size = rows[1] - rows[0] + 1
        return table, [("From row", f"{max(own, 0) // DAY * size + 1:,}") for own, _ in table.periods]
    upper, lower = (
        ("%b", "%Y")
        if step.months
        else ("%H:%M:%S" if step.seconds % 60 else "%H:%M", "%d %b")
        if step.seconds % DAY
        else ("%d %b", "%Y")
    )
    starts = [as_datetime(own) for own, _ in table.periods]
    # The lower line is written only where it changes.
    under = [f"{own:{lower}}" for own in starts]
    return table, [
        (f"{own:{upper}}", text * (text != last))
        for own, text, last in zip(starts, under, ["", *under], strict=False)
    ]


def _first_and_last(chunks: list[Chunk]) -> tuple[Chunk, Chunk] | None:
    """Each chunk's features are measured against the first. The last is the last that is large enough."""
    large = [chunk for chunk in chunks if chunk.report.counts["predictions"] >= _FEWEST_TO_COMPARE]
    return (large[0], large[-1]) if len(large) > 1 and large[0] is chunks[0] else None


def _timeline(chunks: list[Chunk], panels: Panels, marks: list[Mark]) -> TimePlot | None:
    periods = [period for chunk in chunks if (period := _period(chunk, panels.ranking.keys))]
    if len(periods) < 2:
        return None
    kept, note = without_strays([own[:2] for own in periods], [own.counts["predictions"] for own in periods])
    axis: Literal["time", "rows"] = "rows" if chunks[0].rows else "time"
    plot = time_plot(axis, periods[kept], panels.ranking.task, panels.plotted, note)
    if axis == "time":
        plot.marks = marks
    return plot


def _period(chunk: Chunk, keys: list[str]) -> PlottedPeriod | None:
    report = chunk.report
    corrected = reported(report, keys)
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
