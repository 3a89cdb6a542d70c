"""The panels that the live page and the HTML report both have."""

from collections.abc import Sequence
from dataclasses import dataclass

from scorewatch.counts.scope import Scope
from scorewatch.page.breakdowns import (
    Breakdown,
    Correct,
    FirstVersion,
    Row,
    versions_side_by_side,
    weakness,
    worst_segments,
)
from scorewatch.page.headlines import lead_metric
from scorewatch.results import Alarm, Metric, Metrics, Report
from scorewatch.tasks.base import Task
from scorewatch.tasks.panels import Matrix, ScorePanels
from scorewatch.tasks.specs import MetricSpec

_MOST_CLASS_ROWS = 100


@dataclass(frozen=True)
class Panels:
    scope: Scope
    report: Report
    lead: str
    headlines: list[str]
    matrix: Matrix | None
    scores: ScorePanels | None
    segments: Breakdown
    versions: Breakdown
    first_version: FirstVersion
    # The weakest first.
    classes: list[tuple[str, Metrics]]
    # Whether most of the metrics have a value for each K, and so make a table.
    by_cutoff: bool
    lead_spec: MetricSpec | None

    def gauge_top(self, rows: list[Row]) -> float:
        """The end of the scale on which the rows' lead metric is drawn."""
        if self.lead_spec is None or self.lead_spec.high == 1:
            return 1.0
        values = (row.observed[self.lead].value or 0 for row in rows)
        return 1.25 * max(self.report.metrics[self.lead].value or 0, *values) or 1.0

    def is_worse(self, metric: Metric, overall: float | None) -> bool:
        """Whether a part is surely worse than the whole: by 0.02 for a rate, and by 5% for an error."""
        if overall is None or metric.low is None or metric.high is None:
            return False
        if self.lead_spec and self.lead_spec.higher_is_better is False:
            return metric.low > 1.05 * overall
        return metric.high < overall - 0.02


def panels_of(
    scope: Scope,
    task: Task,
    report: Report,
    most_segments: int,
    alarms: Sequence[Alarm] = (),
    correct: Correct | None = None,
    first_version: FirstVersion = "newest",
) -> Panels:
    lead = lead_metric(task, report.metrics, alarms)
    headlines = task.headline_metrics
    classes = sorted(
        report.classes.items(), key=lambda own: weakness(own[1]["recall"], report.metrics["recall"])
    )
    return Panels(
        scope,
        report,
        lead,
        headlines if lead in headlines else [lead, *headlines[:-1]],
        task.matrix(scope, report),
        task.score_panels(scope),
        worst_segments(scope, task, lead, most_segments, correct),
        versions_side_by_side(scope, task, first_version, correct),
        first_version,
        classes[:_MOST_CLASS_ROWS],
        2 * sum(spec.by_cutoff for spec in task.metrics) > len(task.metrics),
        task.spec(lead),
    )
