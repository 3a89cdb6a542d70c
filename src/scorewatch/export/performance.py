"""The series of each version and window: metrics by basis, segment and class, and drift."""

from scorewatch.analysis.correction.answer import Answer, answer_of
from scorewatch.analysis.drift import drift_of
from scorewatch.analysis.reports.amounts import by_amount
from scorewatch.analysis.reports.report import versions_in
from scorewatch.analysis.reports.segments import busiest_values, segments_of
from scorewatch.counts.scope import Query, Scope, scope_of
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.totals import EVERY_STATE, Totals
from scorewatch.events import OTHER
from scorewatch.export import catalogue
from scorewatch.export.features import add_features
from scorewatch.export.samples import LabelValues, Samples
from scorewatch.stats.intervals import ratio
from scorewatch.tasks.base import Evaluation, Task
from scorewatch.tasks.registry import task_of


def add_performance(samples: Samples, snapshot: Snapshot) -> None:
    task, settings = task_of(snapshot), snapshot.settings
    if task is None or settings.series == "minimal":
        return
    windows = settings.window_seconds
    reach = scope_of(snapshot, Query(start=scope_of(snapshot, Query(max(windows.values()))).settled.start))
    feeds = snapshot.feed.versions
    newest_first = sorted(
        versions_in(reach.with_shadows), key=lambda version: -(feeds[version].last_time or 0)
    )
    for rank, version in enumerate(newest_first[: catalogue.MOST_VERSIONS]):
        in_detail = settings.series == "all" and rank < catalogue.MOST_VERSIONS_IN_DETAIL
        # One choice of values for all windows and bases, so that __other__ means one thing.
        whole = scope_of(snapshot, Query(start=reach.start, version=version))
        names = snapshot.slices.segment_names if in_detail else []
        kept = {name: busiest_values(whole, name, catalogue.MOST_SEGMENT_VALUES) for name in names}
        for window, seconds in windows.items():
            scope = scope_of(snapshot, Query(seconds, version=version))
            labels = {"model": snapshot.model, "model_version": version, "window": window}
            _add_window(samples, task, scope, labels)
            if in_detail and snapshot.features:
                add_features(samples, scope, labels)
            _add_bases(samples, task, scope, labels, kept, in_detail)


def _add_window(samples: Samples, task: Task, scope: Scope, labels: LabelValues) -> None:
    counts = scope.totals.event_counts()
    predictions = counts.pop("predictions")
    samples.add_each(catalogue.WINDOW_PREDICTIONS, labels, "state", counts)
    samples.add(catalogue.COVERAGE, labels, ratio(counts["labelled"], predictions))
    if not predictions:
        return
    own, metrics = (
        {**labels, "basis": "estimated"},
        answer_of(scope, task).knowable(task.estimated(scope).metrics),
    )
    samples.add_metrics(catalogue.metric_groups(task.metrics).overall, own, metrics)
    outcomes = {name: metrics[name].value for name, *_ in task.schema.outcomes if name in metrics}
    samples.add_each(catalogue.CONFUSION, own, "outcome", outcomes)
    samples.add_each(
        catalogue.DRIFT,
        labels,
        "measure",
        {name: found.value for name, found in drift_of(scope, task).metrics.items()},
    )


def _add_bases(
    samples: Samples,
    task: Task,
    scope: Scope,
    labels: LabelValues,
    kept: dict[str, list[str]],
    in_detail: bool,
) -> None:
    groups, whole, settled = catalogue.metric_groups(task.metrics), answer_of(scope, task), scope.settled
    weighted = catalogue.metric_groups(task.metrics, by_amount=True)
    for basis, part, evaluation in (
        ("corrected", scope, whole.expected),
        ("observed", scope, whole.observed),
        ("settled", settled, whole.knowable_in(task.evaluate(settled.totals))),
    ):
        if part.totals.count(*EVERY_STATE):
            own = {**labels, "basis": basis}
            samples.add_metrics(groups.overall, own, evaluation.metrics)
            samples.add_each(catalogue.CONFUSION, own, "outcome", evaluation.outcomes)
            found = by_amount(task, part.totals, whole if basis == "corrected" else evaluation.metrics)
            samples.add_metrics(weighted.overall, own, found.metrics)
            if in_detail:
                _add_classes(samples, task, evaluation, own)

    def add_segment(
        basis: str,
        name: str,
        value: str,
        totals: Totals,
        evaluation: Evaluation,
        answer: Answer | None = None,
    ) -> None:
        own, known = (
            {**labels, "basis": basis, "segment": name, "segment_value": value},
            whole.knowable_in(evaluation),
        )
        samples.add_metrics(groups.by_segment, own, known.metrics)
        samples.add_each(catalogue.SEGMENT_CONFUSION, own, "outcome", known.outcomes)
        found = by_amount(task, totals, answer or known.metrics, brief=True)
        samples.add_metrics(weighted.by_segment, own, whole.knowable(found.metrics))

    for name, values in kept.items():
        for value, part, totals in segments_of(scope, name, values):
            answer = answer_of(part, task, totals, brief=True)
            add_segment("corrected", name, value, totals, answer.expected, answer)
            add_segment("observed", name, value, totals, answer.observed)
        for value, _, totals in segments_of(settled, name, values):
            add_segment("settled", name, value, totals, task.evaluate(totals, brief=True))


def _add_classes(samples: Samples, task: Task, evaluation: Evaluation, labels: LabelValues) -> None:
    support = {name: metrics["support"].value for name, metrics in evaluation.classes.items()}
    commonest = sorted(support, key=lambda name: -(support[name] or 0))
    for name in commonest[: catalogue.MOST_CLASSES]:
        own = {**labels, "class": name}
        samples.add_metrics(catalogue.metric_groups(task.metrics).by_class, own, evaluation.classes[name])
        samples.add(catalogue.CLASS_SUPPORT, own, support.pop(name))
    if support:
        # A class really named so may be among the commonest, and a series must not appear twice.
        other = OTHER if OTHER not in commonest[: catalogue.MOST_CLASSES] else f"{OTHER}_"
        samples.add(catalogue.CLASS_SUPPORT, {**labels, "class": other}, sum(filter(None, support.values())))
