"""A report for each value of a segment, and how far apart their rates are."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scorewatch.analysis.correction.answer import answer_of
from scorewatch.analysis.reports.report import blank_report, full_report, listed, with_answer
from scorewatch.analysis.reports.segments import segments_of
from scorewatch.analysis.warnings.folded import folded_combinations
from scorewatch.counts.scope import Query, Scope, scope_of
from scorewatch.counts.slices import LEFT_OUT
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.tables import EVENTS
from scorewatch.counts.totals import EVERY_STATE, Totals
from scorewatch.errors import InvalidQuery
from scorewatch.events import OTHER, name_text, shown
from scorewatch.events.queries import asking
from scorewatch.results import UNDEFINED, GroupRatio, Metric, Metrics, Report
from scorewatch.stats.intervals import rate
from scorewatch.stats.ratios import lowest_over_highest, trials_behind
from scorewatch.tasks.base import Task
from scorewatch.tasks.doubts import spoils
from scorewatch.tasks.registry import task_of
from scorewatch.tasks.rules import SELECTION_RATE, ratio_specs, selects
from scorewatch.tasks.specs import MetricSpec, spec_of

# A group decides no ratio of a rate that rests on fewer cases, as a recall rests on the positives.
FEWEST_CASES = 30


class Ratios(NamedTuple):
    ratios: dict[str, GroupRatio]
    notes: list[str]


def report_by(snapshot: Snapshot, query: Query, by: object) -> Report:
    """For a user's `by`, which may be None. Raises InvalidQuery."""
    if by is None:
        return full_report(snapshot, query)
    with asking():
        name = name_text(by, "by")
    return with_groups(full_report(snapshot, query), scope_of(snapshot, query), name)


def with_groups(report: Report, scope: Scope, by: str) -> Report:
    """`report` is the scope's. Raises InvalidQuery if there is no such segment, or no exact answer."""
    names, filters = scope.snapshot.slices.segment_names, scope.query.segments
    if (task := task_of(scope.snapshot)) is None or not scope.snapshot.buckets:
        return replace(report, by=by)
    if by not in names:
        way_out = f"use one of {listed(names)}" if names else "log it in `segments`, as the model has none"
        raise InvalidQuery(f"by is {shown(by)}, which is not a segment of this model: {way_out}")
    if filters.keys() - {by} and (reason := folded_combinations(scope, {by: None, **filters})):
        raise InvalidQuery(reason)
    groups = groups_of(scope, by)
    ratios, notes = ratios_of(task, groups)
    if without := report.counts["predictions"] - sum(own.counts["predictions"] for own in groups.values()):
        notes.append(f"{without:,} predictions have no {shown(by)}, and are in no group.")
    return replace(
        report,
        by=by,
        groups=groups,
        ratios=ratios,
        selection_rate=selection_rate(task, scope.totals),
        notes=[*report.notes, *notes],
    )


def groups_of(scope: Scope, by: str, *, brief: bool = False) -> dict[str, Report]:
    """By value, on the corrected and the observed basis. `brief` is as for `Task.evaluate`."""
    slices, task = scope.snapshot.slices, task_of(scope.snapshot)
    assert task
    blank, versions = blank_report(scope), _versions_by_value(scope, by)
    return {
        value: replace(
            with_answer(blank, answer_of(part, task, totals, brief=brief), totals, task, brief=brief),
            versions=versions[value],
            selection_rate=selection_rate(task, totals),
        )
        for value, part, totals in segments_of(scope, by, [*filter(OTHER.__ne__, slices.by_segment(by)[0])])
    }


def ratios_of(task: Task, groups: Mapping[str, Report], basis: str = "metrics") -> Ratios:
    """`basis` names the attribute of a report that is compared. The notes name who was left out."""
    specs, ratios = ratio_specs(task), {}
    rates = {value: _rates(own, basis) for value, own in groups.items() if value != OTHER}
    left_out: dict[tuple[str, str], list[str]] = defaultdict(list)
    for key in dict.fromkeys(key for own in rates.values() for key in own):
        if spec := spec_of(specs, key):
            judged = {}
            for value, own in rates.items():
                if cause := _why_not_judged(spec, own.get(key, UNDEFINED), groups[value]):
                    left_out[cause, value].append(key)
                else:
                    judged[value] = own[key]
            ratios[key] = _ratio(spec, judged)
    notes = _left_out_notes(left_out, len(ratios))
    if OTHER in groups:
        notes.append(f"{OTHER} pools the values past a limit, so it decides no ratio.")
    if groups and all(own.value is None for own in ratios.values()):
        notes.append("The ratios are undefined: each needs two groups that can be judged.")
    return Ratios(ratios, notes)


def _rates(group: Report, basis: str) -> Metrics:
    own = group.selection_rate if basis == "metrics" else None
    metrics: Metrics = getattr(group, basis)
    return ({SELECTION_RATE.name: own} if own else {}) | metrics


_TOO_SMALL = f"Too small to judge, with under {FEWEST_CASES} cases' worth of evidence"
_UNDEFINED = "Undefined there, for a cause in the group's own notes"


def _why_not_judged(spec: MetricSpec, metric: Metric, group: Report) -> str | None:
    cases: float = group.counts["labelled"] + group.counts["defaulted"]
    if metric.value is not None and metric.low is not None and spec.high == 1:
        trials = round(trials_behind(metric))
        cases = trials if spec is SELECTION_RATE else min(cases, trials)
    if cases < FEWEST_CASES:
        return _TOO_SMALL
    return _UNDEFINED if metric.value is None else None


def _ratio(spec: MetricSpec, judged: Metrics) -> GroupRatio:
    if len(judged) < 2:
        return GroupRatio(None)
    found = lowest_over_highest(list(judged.values()), are_rates=spec.high == 1)
    if found.value is None:
        return GroupRatio(None)
    lowest, *_, highest = sorted(judged, key=lambda value: judged[value].value or 0)
    return GroupRatio(found.value, found.low, found.high, lowest=lowest, highest=highest)


def _left_out_notes(left_out: Mapping[tuple[str, str], list[str]], ratios: int) -> list[str]:
    """One for the groups that are out of the same ratios for the same cause."""
    alike: dict[tuple[str, str], list[str]] = defaultdict(list)
    for (cause, value), keys in left_out.items():
        alike[cause, "any ratio" if len(keys) == ratios else f"the ratios of {', '.join(keys)}"].append(value)
    return [
        f"{cause}, so not in {which}: {', '.join(map(shown, values))}."
        for (cause, which), values in alike.items()
    ]


def selection_rate(task: Task, totals: Totals) -> Metric | None:
    """It needs no labels, so it is of all the predictions."""
    if not selects(task) or (counts := task.class_counts(totals, *EVERY_STATE)) is None:
        return None
    if spoils(task.doubts(totals, brief=True), SELECTION_RATE.name):
        return UNDEFINED
    return rate(float(counts.predicted[1]), float(counts.predicted.sum()))


def _versions_by_value(scope: Scope, by: str) -> dict[str, list[str]]:
    slices = scope.snapshot.slices
    (values, groups), names = slices.by_segment(by), slices.version_names
    pairs = np.where(scope.mask & (groups != LEFT_OUT), groups * len(names) + slices.version_codes, LEFT_OUT)
    predictions = scope.snapshot.sums(scope.buckets, pairs).dense(EVENTS).sum(axis=(0, 2, 3))
    found = defaultdict(list)
    for pair in sorted(np.flatnonzero(predictions).tolist(), key=lambda own: names[own % len(names)] or ""):
        found[values[pair // len(names)]].append(names[pair % len(names)] or "")
    return found
