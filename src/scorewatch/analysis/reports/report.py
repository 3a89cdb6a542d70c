"""The report of one model over one range."""

from typing import Protocol, runtime_checkable

import numpy as np
from msgspec.structs import replace

from scorewatch.analysis.correction.answer import Answer, answer_of
from scorewatch.analysis.drift import drift_of
from scorewatch.analysis.features import features_of
from scorewatch.analysis.reports.amounts import by_amount
from scorewatch.analysis.warnings import warnings_in
from scorewatch.analysis.warnings.folded import exact_scope
from scorewatch.counts.scope import Query, Scope, as_datetime
from scorewatch.counts.slices import LEFT_OUT
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.tables import EVENTS
from scorewatch.counts.totals import OVERDUE, PENDING, Totals
from scorewatch.errors import InvalidQuery
from scorewatch.events import OTHER, iso, shown
from scorewatch.results import Curves, ModelWarning, Report
from scorewatch.tasks.base import Basis, Evaluation, Task
from scorewatch.tasks.registry import task_of
from scorewatch.tasks.specs import MOST_EXPORTED_CLASSES

_MOST_LISTED = 6


@runtime_checkable
class _HasCurves(Protocol):
    def curves(self, scope: Scope, expected: Totals | None) -> Curves: ...


def blank_report(scope: Scope) -> Report:
    snapshot = scope.snapshot
    return Report(
        model=snapshot.model,
        task=snapshot.schema.task if snapshot.schema else None,
        start=as_datetime(scope.start),
        end=as_datetime(scope.end),
        counts={},
        confusion={},
        metrics={},
        horizon=snapshot.horizon.text,
    )


def plain_report(scope: Scope) -> Report:
    """With no basis but the corrected and the observed, and no drift."""
    snapshot, task = scope.snapshot, task_of(scope.snapshot)
    answer = answer_of(scope, task) if task else Answer(Evaluation({}), Evaluation({}), {})
    report = replace(blank_report(scope), versions=versions_in(scope), warnings=warnings_in(scope))
    report = with_answer(report, answer, scope.totals, task)
    return replace(report, notes=[*snapshot.notes, *_scope_notes(scope, report.counts), *report.notes])


def with_answer(
    report: Report, answer: Answer, totals: Totals, task: Task | None, *, brief: bool = False
) -> Report:
    weighted = by_amount(task, totals, answer, brief=brief) if task else Basis({}, [])
    return replace(
        report,
        counts=totals.event_counts() | answer.observed.counts,
        confusion=answer.observed.confusion,
        metrics=answer.metrics,
        observed=answer.observed.metrics,
        corrected=answer.corrected,
        classes=answer.expected.classes,
        by_amount=weighted.metrics,
        notes=list(dict.fromkeys([*answer.notes, *answer.observed.notes, *weighted.notes])),
    )


def full_report(snapshot: Snapshot, query: Query) -> Report:
    return report_on_every_basis(exact_scope(snapshot, query))


def report_on_every_basis(scope: Scope) -> Report:
    snapshot, report = scope.snapshot, plain_report(scope)
    if (task := task_of(snapshot)) is None:
        return report
    settled = scope.settled
    if not settled.totals.count():
        note = f"settled is undefined: it needs labelled predictions over {snapshot.horizon.text} old."
    elif (settled.start, settled.end) != (scope.start, scope.end):
        note = f"settled covers {iso(settled.start)} to {iso(settled.end)}."
    else:
        note = ""
    versions = len(report.versions)
    pooled = f"{versions} versions are pooled; name a version to see one alone." if versions > 1 else ""
    capped = f"Prometheus gets series for the {MOST_EXPORTED_CLASSES} commonest classes only."
    answer, estimated, drift = answer_of(scope, task), task.estimated(scope), drift_of(scope, task)
    features = features_of(scope)
    return replace(
        report,
        settled=answer.knowable(task.evaluate(settled.totals).metrics),
        estimated=answer.knowable(estimated.metrics),
        drift=drift.metrics,
        features=features.features,
        notes=[
            *report.notes,
            *filter(None, [len(report.classes) > MOST_EXPORTED_CLASSES and capped, pooled, note]),
            *estimated.notes,
            *drift.notes,
            *features.notes,
        ],
    )


def curves_of(snapshot: Snapshot, query: Query) -> Curves:
    """Raises InvalidQuery for a task that has none."""
    scope = exact_scope(snapshot, query)
    if (task := task_of(snapshot)) is not None:
        if not isinstance(task, _HasCurves):
            raise InvalidQuery(
                f"curves are for binary models, and {shown(snapshot.model)} is {task.name}: "
                "ask for its report"
            )
        answer = answer_of(scope, task)
        curves = task.curves(scope, answer.totals)
        message = (
            f"{scope.totals.count(OVERDUE, PENDING):,} predictions of this range have no label, and there is "
            "no corrected curve; the report's notes say why. These curves are of the labels so far, which "
            "are no fair sample: do not choose a threshold on them."
        )
        is_biased = answer.is_corrected and curves.thresholds and curves.corrected is None
        biased = [ModelWarning(code="uncorrected_curves", message=message)] if is_biased else []
        return replace(curves, warnings=[*warnings_in(scope), *biased])
    notes = [*snapshot.notes, "No prediction in this range has both a score and a label."]
    return Curves(snapshot.model, as_datetime(scope.start), as_datetime(scope.end), notes=notes)


def versions_in(scope: Scope) -> list[str]:
    """Those with predictions in the scope, sorted."""
    slices = scope.snapshot.slices
    groups = np.where(scope.mask, slices.version_codes, LEFT_OUT)
    predictions = scope.snapshot.sums(scope.buckets, groups).dense(EVENTS).sum(axis=(0, 2, 3))
    return sorted(slices.version_names[code] or "" for code in np.flatnonzero(predictions).tolist())


def listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return (", ".join(map(shown, names[:_MOST_LISTED])) or "no value") + more


def _scope_notes(scope: Scope, counts: dict[str, int]) -> list[str]:
    snapshot, slices = scope.snapshot, scope.snapshot.slices
    notes = []
    shadows = [name for name in snapshot.settings.shadow_versions if name in snapshot.feed.versions]
    if shadows and scope.query.version is None:
        notes.append(f"The shadow versions {shown(shadows)} are left out; name one to see it.")
    if not snapshot.buckets:
        waiting = snapshot.feed.waiting_labels
        notes.append(
            "The model has no predictions." + (f" {waiting:,} labels wait for theirs." if waiting else "")
        )
    elif not scope.with_shadows.mask.any():
        known = {"version": sorted(filter(None, slices.version_names))}
        known |= {name: slices.by_segment(name)[0] for name in scope.query.segments}
        told = "; ".join(f"{shown(name)} has {listed(values)}" for name, values in known.items())
        notes.append(f"No prediction has this version and these segment values: {told}.")
    elif not counts["predictions"]:
        notes.append("No prediction was made in this range.")
    elif not counts["labelled"] + counts["defaulted"]:
        notes.append("No prediction in this range has a label, so the metrics are undefined.")
    if (refused := sum(snapshot.feed.labels.refused.values())) and not counts["labelled"]:
        causes = ", ".join(sorted(snapshot.feed.labels.refused))
        notes.append(f"{refused:,} labels of this model were refused, for their {causes}.")
    for name in scope.query.segments:
        if OTHER in slices.by_segment(name)[0]:
            notes.append(f"Segment {shown(name)} passed a limit, so some predictions count under {OTHER}.")
    return notes
