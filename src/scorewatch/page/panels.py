"""The panels that the live page and the HTML report both have."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from scorewatch.analysis.correction.answer import Answer, answer_of
from scorewatch.counts.scope import Scope
from scorewatch.errors import InvalidQuery
from scorewatch.events import shown
from scorewatch.page.breakdowns import Breakdown, FirstVersion, Row, RowOrder, Segments, weakness
from scorewatch.page.headlines import BY_AMOUNT, class_key, lead_metric, reported, split_key
from scorewatch.results import UNDEFINED, Alarm, Metrics, Report
from scorewatch.tasks.base import Task
from scorewatch.tasks.panels import Matrix, ScorePanels
from scorewatch.tasks.specs import spec_of

_MOST_CLASS_ROWS = 100
# The width of a rate's interval, or the reach of an error's to each side as a share of it.
_WIDE = 0.25
# A file cannot ask a server for another order, so it holds a table for each metric. They share these rows.
_MOST_ROWS_HELD = 1_500


class ClassRow(NamedTuple):
    name: str
    metrics: Metrics
    # Its group in the ranking by recall.
    group: int


@dataclass(frozen=True)
class Panels:
    scope: Scope
    report: Report
    # By the metric that is plotted first.
    ranking: RowOrder
    whole: Row
    headlines: list[str]
    matrix: Matrix | None
    scores: ScorePanels | None
    # Whether those two are of corrected counts; and whether they should be, and cannot.
    is_corrected: bool
    is_biased: bool
    # By each metric that can be chosen without a server, that of `ranking` first.
    segments: list[tuple[RowOrder, Breakdown]]
    versions: Breakdown
    first_version: FirstVersion
    # The weakest first.
    classes: list[ClassRow]
    # The metrics that have a value for each K, if they are most of all and so make a table.
    by_cutoff: list[str]
    # The notes on what is undefined, and why.
    gaps: list[str]

    @property
    def plotted(self) -> str:
        return self.ranking.lead

    @property
    def is_unknown(self) -> bool:
        return all(self.whole.metric(key).value is None for key in self.headlines)

    @property
    def is_unsure(self) -> bool:
        """Whether the first headline that has an interval could hide a large fall."""
        for key in self.ranking.task.headline_metrics:
            own, spec = self.whole.metric(key), spec_of(self.ranking.task.metrics, key)
            if spec and own.value is not None and own.low is not None and own.high is not None:
                return own.high - own.low > _WIDE * (1 if spec.high == 1 else 2 * abs(own.value))
        return True


def panels_of(
    scope: Scope,
    task: Task,
    report: Report,
    *,
    is_live: bool,
    most_segments: int,
    segment_page: int = 1,
    chosen: str | None = None,
    against: str | None = None,
    alarms: Sequence[Alarm] = (),
) -> Panels:
    """`chosen` is the key of the user's metric. Raises InvalidQuery if there is none such."""
    headlines = task.headline_metrics
    weighted = [
        key + BY_AMOUNT for key in headlines if report.by_amount.get(key, UNDEFINED).value is not None
    ]
    usual = lead_metric(task, reported(report, weighted), alarms)
    plotted = _checked(task, report, chosen) if chosen else usual
    classes = _class_rows(report)
    offered = (
        [] if is_live else [*report.metrics, *weighted, *(class_key("recall", row.name) for row in classes)]
    )
    leads = list(dict.fromkeys([plotted, *offered]))
    ranking = RowOrder(task, plotted, [*weighted, *offered])
    whole = ranking.row(scope)
    segments = Segments(scope, ranking, whole, leads)
    # By whether the metric is a class's.
    held = {
        False: min(_MOST_ROWS_HELD // len(report.metrics), most_segments),
        True: _MOST_ROWS_HELD // max(len(classes), len(report.metrics)),
    }
    first = usual if plotted in report.metrics else plotted
    orders = [replace(ranking, lead=key) for key in leads[1:]]
    # A file may have no times to tell which version is the newest.
    first_version: FirstVersion = "newest" if is_live else "busiest"
    by_cutoff = [spec.name for spec in task.metrics if spec.by_cutoff]
    answer = answer_of(scope, task)
    matrix, scores = task.panels(scope, report, answer.totals)
    return Panels(
        scope,
        report,
        ranking,
        whole,
        headlines if first in headlines else [first, *headlines[:-1]],
        matrix,
        scores,
        answer.totals is not None,
        answer.totals is None and answer_of(scores.scope if scores else scope, task).is_corrected,
        [
            (ranking, segments.ranked(ranking, most_segments, segment_page)),
            *((own, segments.ranked(own, held[":" in own.lead])) for own in orders),
        ],
        ranking.versions(scope, first_version, against),
        first_version,
        classes,
        by_cutoff if 2 * len(by_cutoff) > len(task.metrics) else [],
        _gaps(answer, headlines),
    )


def _gaps(answer: Answer, headlines: list[str]) -> list[str]:
    notes = [note for note in dict.fromkeys([*answer.notes, *answer.observed.notes]) if "undefined" in note]
    is_missing = any(answer.metrics.get(key, UNDEFINED).value is None for key in headlines)
    return notes or (answer.observed.notes if is_missing else [])


def _checked(task: Task, report: Report, key: str) -> str:
    name, class_name = split_key(key)
    spec = spec_of(task.metrics, name)
    forms = [
        name,
        spec and spec.by_amount and name + BY_AMOUNT,
        spec and spec.by_class and class_key(name, class_name),
    ]
    if name not in report.metrics or key not in forms:
        raise InvalidQuery(f"metric is {shown(key)}: this model has {', '.join(report.metrics)}")
    if class_name is not None and class_name not in {*task.classes, *report.classes}:
        raise InvalidQuery(f"metric is {shown(key)}, and this model has no class {shown(class_name)}")
    return key


def _class_rows(report: Report) -> list[ClassRow]:
    keys = {name: weakness(own["recall"], report.metrics["recall"]) for name, own in report.classes.items()}
    worst = sorted(keys, key=keys.__getitem__)[:_MOST_CLASS_ROWS]
    return [ClassRow(name, report.classes[name], keys[name][0]) for name in worst]
