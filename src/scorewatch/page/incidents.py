"""The alarms of a replay with hindsight: what each said, and what the whole log shows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from scorewatch.analysis.alarms.kinds import LABELS_STALLED, PREDICTIONS_STALLED
from scorewatch.analysis.alarms.rules import rules_of
from scorewatch.analysis.alarms.state import Subject
from scorewatch.analysis.causes import what_changed
from scorewatch.analysis.correction.answer import answer_of
from scorewatch.analysis.features import side_of
from scorewatch.analysis.reports.history import periods_of
from scorewatch.counts.reference import period_before
from scorewatch.counts.scope import Query, Scope, scope_of
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.steps import Step
from scorewatch.counts.timeline import DAY
from scorewatch.counts.totals import EVERY_STATE, OVERDUE, PENDING, Totals
from scorewatch.files.replay import Incident, Replay
from scorewatch.page.features import of_all_segments
from scorewatch.page.figures import Format, format_for
from scorewatch.page.headlines import alarm_metric, measured, split_key
from scorewatch.page.timeline import Mark
from scorewatch.page.wording import alarm_rank, alarm_title, metric_name, metric_spec
from scorewatch.results import UNDEFINED, Metric
from scorewatch.tasks.base import Task
from scorewatch.tasks.specs import MetricSpec


class Watched(NamedTuple):
    """One metric of a task, by a key such as "recall" or "recall:cat"."""

    task: Task
    key: str

    @property
    def title(self) -> str:
        return metric_name(self.key, self.task.name)

    @property
    def spec(self) -> MetricSpec | None:
        return metric_spec(self.key, self.task.name)

    @property
    def sign(self) -> int:
        """That of a change for the better."""
        return -1 if self.spec and self.spec.higher_is_better is False else 1

    @property
    def _is_brief(self) -> bool:
        return not (split_key(self.key)[1] or (self.spec and self.spec.needs_histogram))

    def of(self, scope: Scope, totals: Totals | None = None) -> Metric:
        # A brief correction is rougher, and would differ from the report's other tables.
        is_brief = self._is_brief and not (totals or scope.totals).count(PENDING, OVERDUE)
        answer = answer_of(scope, self.task, totals, brief=is_brief)
        found = measured(self.task, totals or scope.totals, answer, [self.key], brief=self._is_brief)
        return found.get(self.key, UNDEFINED)

    def observed(self, totals: Totals) -> Metric:
        found = self.task.evaluate(totals, brief=self._is_brief)
        return measured(self.task, totals, found, [self.key], brief=self._is_brief).get(self.key, UNDEFINED)

    def loss(self, before: Metric, after: Metric) -> float:
        """How much worse it has got beyond chance, by the two intervals. 0 unless it surely has."""
        if before.value is None or after.value is None:
            return 0.0
        chance = math.hypot(half_width(before), half_width(after))
        return max(self.sign * (before.value - after.value) - chance, 0.0)

    def format(self, metrics: Sequence[Metric | float | None]) -> Format:
        return format_for(metrics, self.spec)


def half_width(metric: Metric) -> float:
    return 0.0 if metric.low is None or metric.high is None else (metric.high - metric.low) / 2


@dataclass(frozen=True)
class Finding:
    """For an alarm that watches no metric, `watched` is the report's first. All is of the alarm's segment."""

    number: int
    incident: Incident
    watched: Watched
    is_fall: bool
    # Of a rule: "floor" or "ceiling".
    limit: str | None
    earlier: Scope
    # From the alarm's start to where the metric came back, which is earlier than the alarm's end.
    during: Scope
    before: Metric
    since: Metric
    # Of the predictions that the alarm spoke of when it fired.
    at_firing: Metric
    # What changed in the likeliest feature, as a clause.
    change: str | None

    @property
    def has_held(self) -> bool:
        return self.watched.loss(self.before, self.since) > 0

    @property
    def is_stall(self) -> bool:
        return self.incident.alarm.kind in (LABELS_STALLED, PREDICTIONS_STALLED)

    @property
    def format(self) -> Format:
        return self.watched.format([self.before, self.since, self.at_firing])


def findings_of(snapshot: Snapshot, task: Task, replay: Replay, lead: str) -> list[Finding]:
    """In the order in which they fired."""
    step = Step(min(replay.step, DAY))
    return [
        _finding(at, own, snapshot, Watched(task, lead), step) for at, own in enumerate(replay.incidents, 1)
    ]


def gravest_falls(findings: Sequence[Finding]) -> list[Finding]:
    """Those that the labels bear out come first, and of those, the ones that are not of a single class."""

    def rank(own: Finding) -> tuple[float, ...]:
        alarm, loss = own.incident.alarm, own.watched.loss(own.before, own.since)
        # A fall by amount ranks with the plain one, so the greater of the two leads.
        metric = split_key(own.watched.key)[0]
        plain = (each.kind for each in own.watched.task.measures() if each.metric == metric)
        kind = alarm.kind if own.limit else next(plain, alarm.kind)
        return not loss, alarm.class_name is not None, alarm_rank(kind), own.incident.ended is not None, -loss

    return sorted((own for own in findings if own.is_fall), key=rank)


def _finding(number: int, incident: Incident, snapshot: Snapshot, lead: Watched, step: Step) -> Finding:
    alarm, first = incident.alarm, incident.fired.alarm
    rule = rules_of(lead.task).get(Subject(alarm.kind, None, rule=alarm.rule))
    # A ratio can break while the metric of the whole stays as it was.
    key = None if rule and rule.ratio_by else alarm_metric(lead.task, alarm)
    watched = Watched(lead.task, key) if key else lead
    # A start at 23:00 is told, and measured, as the next day's.
    last = snapshot.buckets[-1].start
    start = step.fixed_start(min(int(alarm.since.timestamp()) + step.seconds // 2, last))
    query = Query(start=start, version=alarm.version, segments=alarm.segment or {})
    during = scope_of(
        snapshot, replace(query, end=incident.ended.time.timestamp() if incident.ended else None)
    )
    earlier = _reference(during, incident)
    before = watched.of(earlier)
    if key and incident.ended and before.value is not None:
        during = _until_recovery(during, watched, before.value, step)
    said_of = Query(
        None, first.since.timestamp(), incident.fired.time.timestamp(), first.version, first.segment or {}
    )
    return Finding(
        number,
        incident,
        watched,
        key is not None,
        ("floor" if rule.above is None else "ceiling") if rule else None,
        earlier,
        during,
        before,
        watched.of(during),
        watched.of(scope_of(snapshot, said_of)) if key else UNDEFINED,
        incident.feature and _change(incident.feature, earlier, during),
    )


def _reference(during: Scope, incident: Incident) -> Scope:
    """The alarm's own, or else the time before it. A new version is compared with those before it."""
    alarm, timeline = incident.alarm, during.snapshot.timeline
    of_all = replace(during.of_all_versions, query=replace(during.query, version=None))
    for scope in (during, of_all):
        found = period_before(scope, during.start)
        if alarm.reference_start and alarm.reference_end:
            start, end = (
                timeline.floor(own.timestamp()) for own in (alarm.reference_start, alarm.reference_end)
            )
            end = during.start if alarm.reference_end == alarm.since else end
            found = replace(scope, start=start, end=min(end, during.start)) if start < during.start else found
        if found.totals.count(*EVERY_STATE):
            break
    return found


def _until_recovery(during: Scope, watched: Watched, level: float, step: Step) -> Scope:
    """It ends at the likeliest change point: where the mean shortfall so far is the most significant."""
    shortfall = labels = 0.0
    ends = {}
    for part, totals in periods_of(during, step, most=len(during.buckets)):
        if (value := watched.observed(totals).value) is not None:
            shortfall += watched.sign * (level - value) * totals.count()
            labels += totals.count()
            ends[part.end] = shortfall / math.sqrt(labels or 1)
    return replace(during, end=max(ends, key=ends.__getitem__, default=during.end))


def _change(feature: str, earlier: Scope, during: Scope) -> str | None:
    """Features are not counted by segment, so it is of all the version's predictions."""
    before, after = (side_of(of_all_segments(own)) for own in (earlier, during))
    return what_changed(feature, before, after) if before.total and after.total else None


def marks_of(findings: Sequence[Finding]) -> list[Mark]:
    """Each alarm's start, and also the firing and the end of a fall."""
    marks = []
    for own in findings:
        incident = own.incident
        title = f"{own.number}. {alarm_title(incident.alarm.kind)}"
        marks.append(Mark("alarm", incident.alarm.since.timestamp(), title))
        if own.is_fall:
            marks.append(Mark("fired", incident.fired.time.timestamp(), f"{title}: fired"))
        if own.is_fall and incident.ended:
            marks.append(Mark("ended", incident.ended.time.timestamp(), f"{title}: ended"))
    return marks
