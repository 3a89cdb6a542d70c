"""The live page of one model."""

from collections.abc import Sequence
from dataclasses import replace

from scorewatch.analysis.reports.groups import with_groups
from scorewatch.analysis.reports.report import report_on_every_basis
from scorewatch.analysis.reports.segments import busiest_values
from scorewatch.analysis.status import ModelStatus
from scorewatch.analysis.warnings.folded import exact_scope
from scorewatch.counts.schema import Schema
from scorewatch.counts.scope import Scope
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.timeline import HOUR
from scorewatch.page.address import ALL, Address, usual_window, windows_in_order
from scorewatch.page.alarms import firing_in, history_in
from scorewatch.page.before import before_panel, earlier_scope
from scorewatch.page.delays import delay_panel
from scorewatch.page.drift import drift_panel
from scorewatch.page.features import feature_panel
from scorewatch.page.headlines import alarm_metric
from scorewatch.page.panels import Panels, panels_of
from scorewatch.page.periods import main_stretch, periods_in, span_of, step_choices, step_for
from scorewatch.page.render import render
from scorewatch.page.timeline import TimePlot, marks_in, time_plot
from scorewatch.results import AlarmEvent
from scorewatch.tasks.panels import natural_order
from scorewatch.tasks.registry import task_of

QUICK_REFRESH, SLOW_REFRESH = 3, 15
_MOST_POINTS = 64
# The segments that are shown at first, and on a page of them all.
_FIRST_SEGMENTS, _SEGMENTS_A_PAGE = 8, 100
_MOST_SEGMENT_CHOICES = 1_000
_MOST_VERSION_CHOICES = 200


def with_range(snapshot: Snapshot, address: Address) -> Address:
    """With none asked for, the usual window; or all that is kept, if no prediction is that recent."""
    if address.has_range:
        return address
    window, buckets = usual_window(snapshot.settings), snapshot.buckets
    is_quiet = buckets and buckets[-1].end <= snapshot.now - snapshot.settings.window_seconds[window]
    return replace(address, window=ALL if is_quiet else window)


def model_page(
    status: ModelStatus, asked: Address, history: Sequence[AlarmEvent] = (), *, may_manage: bool = False
) -> str:
    """Raises InvalidQuery."""
    snapshot = status.snapshot
    address, task = with_range(snapshot, asked), task_of(snapshot)
    scope = exact_scope(snapshot, address.query())
    report = report_on_every_basis(scope)
    if address.by is not None:
        report = with_groups(report, scope, address.by)
    shown = dict.fromkeys(["panels", "before", "timeline", "steps", "features", "drift", "delays"])
    if task is not None and report.counts["predictions"]:
        panels = panels_of(
            scope,
            task,
            report,
            is_live=True,
            most_segments=_SEGMENTS_A_PAGE if address.page else _FIRST_SEGMENTS,
            segment_page=address.page_number or 1,
            chosen=address.metric,
            against=address.against,
            alarms=[own for own in status.firing if own.id == address.alarm] or status.firing,
        )
        shown |= _model_panels(status, address, task.schema, panels)
    return render(
        "model.html",
        now=snapshot.now,
        refresh=QUICK_REFRESH if scope.end - scope.start <= 2 * HOUR else SLOW_REFRESH,
        snapshot=snapshot,
        events=snapshot.feed.predictions.stored + snapshot.feed.labels.stored,
        # Those of the range have its evidence, so they replace the model's of the same code.
        warnings=list({own["code"]: own for own in (*status.warnings, *report.warnings)}.values()),
        firing=firing_in(snapshot, status.firing, history),
        alarming={alarm_metric(task, own) for own in status.firing if task},
        # The last that is known of the alarm that the link names.
        linked=next((own for own in reversed(history) if own.alarm.id == address.alarm), None),
        history=history_in(snapshot, history),
        history_length=len(history),
        may_manage=may_manage,
        keeps_rows=snapshot.settings.keep_rows is not None and bool(task and task.row_rules.outputs),
        address=address,
        windows=[*windows_in_order(snapshot.settings), ALL],
        versions=sorted({*_newest_versions(snapshot), *filter(None, [address.version])}, key=natural_order),
        segment_choices={
            name: sorted(busiest_values(scope, name, _MOST_SEGMENT_CHOICES), key=natural_order)
            for name in snapshot.slices.segment_names
            if name not in address.segments
        },
        report=report,
        **shown,
    )


def _model_panels(status: ModelStatus, address: Address, schema: Schema, panels: Panels) -> dict[str, object]:
    scope, query = panels.scope, address.before_query()
    earlier = earlier_scope(scope, query) if query else None
    plotted, note = main_stretch(scope) if address.window == ALL else (scope, "")
    if earlier:
        plotted = replace(plotted, start=earlier.start)
    return {
        "panels": panels,
        "before": earlier and before_panel(panels, earlier),
        "timeline": _timeline(status, address, panels, plotted, earlier, note),
        "steps": step_choices(plotted, address.step),
        "features": feature_panel(scope, earlier, address.feature),
        "drift": schema.scores and drift_panel(scope, schema.scores),
        "delays": delay_panel(scope, schema),
    }


def _timeline(
    status: ModelStatus, address: Address, panels: Panels, scope: Scope, earlier: Scope | None, note: str
) -> TimePlot:
    task, step = panels.ranking.task, step_for(scope, _MOST_POINTS, address.step)
    plot = time_plot("time", periods_in(scope, task, step, panels.ranking.keys), task, panels.plotted, note)
    plot.span, plot.marks = span_of(scope), marks_in(scope, status.firing, status.change_points)
    plot.before = (earlier.start, earlier.end) if earlier else None
    return plot


def _newest_versions(snapshot: Snapshot) -> list[str]:
    feeds = snapshot.feed.versions
    return sorted(feeds, key=lambda name: -(feeds[name].last_time or 0))[:_MOST_VERSION_CHOICES]
