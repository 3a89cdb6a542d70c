"""The panels that the live page and the HTML report both have."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scorewatch.analysis.correction.answer import answer_of
from scorewatch.counts.scope import Scope
from scorewatch.errors import InvalidQuery
from scorewatch.events import shown
from scorewatch.page.breakdowns import Breakdown, FirstVersion, Row, RowOrder, weakness
from scorewatch.page.headlines import lead_metric, split_key
from scorewatch.results import Alarm, Metrics, Report
from scorewatch.tasks.base import Task
from scorewatch.tasks.panels import Matrix, ScorePanels, commonest_mistake
from scorewatch.tasks.specs import spec_of

_MOST_CLASS_ROWS = 100


class ClassRow(NamedTuple):
    name: str
    metrics: Metrics
    # Its group in the ranking by recall.
    group: int
    # The class that it is most often taken for, and how often.
    mistake: tuple[str, int] | None


@dataclass(frozen=True)
class Panels:
    scope: Scope
    report: Report
    ranking: RowOrder
    whole: Row
    # The metric that is plotted first.
    plotted: str
    headlines: list[str]
    matrix: Matrix | None
    scores: ScorePanels | None
    segments: Breakdown
    versions: Breakdown
    first_version: FirstVersion
    # The weakest first.
    classes: list[ClassRow]
    # The metrics that have a value for each K, if they are most of all and so make a table.
    by_cutoff: list[str]


def panels_of(
    scope: Scope,
    task: Task,
    report: Report,
    *,
    is_live: bool,
    most_segments: int,
    segment_page: int = 1,
    chosen: str | None = None,
    alarms: Sequence[Alarm] = (),
) -> Panels:
    """`chosen` is the key of the user's metric. Raises InvalidQuery if there is none such."""
    usual = lead_metric(task, report.metrics, alarms)
    plotted = chosen or usual
    ranking = RowOrder(task, plotted if _can_rank(task, report, plotted) else usual)
    whole = ranking.row(scope)
    first = usual if split_key(plotted)[1] is None else plotted
    headlines = task.headline_metrics
    # A file may have no times to tell which version is the newest.
    first_version: FirstVersion = "newest" if is_live else "busiest"
    by_cutoff = [spec.name for spec in task.metrics if spec.by_cutoff]
    return Panels(
        scope,
        report,
        ranking,
        whole,
        plotted,
        headlines if first in headlines else [first, *headlines[:-1]],
        *task.panels(scope, report, answer_of(scope, task).totals),
        ranking.segments(scope, whole, most_segments, segment_page),
        ranking.versions(scope, first_version),
        first_version,
        _class_rows(report),
        by_cutoff if 2 * len(by_cutoff) > len(task.metrics) else [],
    )


def _can_rank(task: Task, report: Report, key: str) -> bool:
    """Whether the metric has a better direction."""
    name, class_name = split_key(key)
    spec = spec_of(task.metrics, name)
    if name not in report.metrics or (class_name is not None and not (spec and spec.by_class)):
        raise InvalidQuery(f"metric is {shown(key)}: this model has {', '.join(report.metrics)}")
    if class_name is not None and class_name not in {*task.classes, *report.classes}:
        raise InvalidQuery(f"metric is {shown(key)}, and this model has no class {shown(class_name)}")
    return spec is not None and spec.higher_is_better is not None


def _class_rows(report: Report) -> list[ClassRow]:
    keys = {name: weakness(own["recall"], report.metrics["recall"]) for name, own in report.classes.items()}
    rows = [
        ClassRow(name, report.classes[name], keys[name][0], commonest_mistake(report, name))
        for name in sorted(keys, key=keys.__getitem__)[:_MOST_CLASS_ROWS]
    ]
    return sorted(rows, key=lambda row: (row.group, row.metrics["recall"].value or 0))
