"""The alarms of one model: the step from one state to the next."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from scorewatch.analysis.alarms import score_drift, stalls
from scorewatch.analysis.alarms.falls import Criteria
from scorewatch.analysis.alarms.features import feature_alarms, with_likeliest_features
from scorewatch.analysis.alarms.history import ModelHistory
from scorewatch.analysis.alarms.kinds import (
    FEATURE_KINDS,
    FLOOR,
    GENERAL_KINDS,
    LABELS_STALLED,
    PREDICTIONS_STALLED,
    SCORE_DRIFT,
    alarm_titles,
)
from scorewatch.analysis.alarms.messages import fall_alarm, unlabelled_alarm
from scorewatch.analysis.alarms.performance import FallDetector, MeasureHistory
from scorewatch.analysis.alarms.state import (
    AlarmState,
    Announcement,
    Firing,
    SegmentFall,
    Subject,
    WorkingState,
)
from scorewatch.counts.snapshot import Snapshot
from scorewatch.results import Alarm
from scorewatch.tasks.measures import NO_ALARM, Measure
from scorewatch.tasks.registry import task_of
from scorewatch.tasks.specs import title_of


class StepResult(NamedTuple):
    state: AlarmState
    alarms: list[Alarm]
    watched: list[tuple[str | None, str]]
    # All that the alarms on counts depend on, beside the state. Buckets compare by identity.
    inputs: tuple[object, ...] = ()


def step(snapshot: Snapshot, state: AlarmState, previous: StepResult | None = None) -> StepResult:
    """The `previous` result only saves work: while no count changes, only a stall can be news."""
    if (task := task_of(snapshot)) is None:
        return StepResult(state, [], [])
    working, history, settings = WorkingState(state), ModelHistory(snapshot, task), snapshot.settings
    if settings.alarms.recall_floor is None:
        working.firing = {
            subject: firing for subject, firing in working.firing.items() if subject.kind != FLOOR
        }
    # A version that is no longer active gets no new alarm, but keeps those that it has.
    active = {version: _is_active(working, history, version) for version in history.versions}
    scores = task.schema.scores

    inputs = (snapshot.buckets, history.ages.watermark, settings)
    if previous and (previous.inputs, previous.state) == (inputs, state):
        alarms = [alarm for alarm in previous.alarms if alarm.kind not in GENERAL_KINDS]
    else:
        alarms = _performance(working, history, active)
        for version, is_active in active.items():
            if scores:
                score_drift.DriftDetector(working, history, scores.table, version).step(is_active)
        alarms = [with_likeliest_features(snapshot, alarm) for alarm in alarms]
        alarms += feature_alarms(working, history, active)

    stall_detector = stalls.StallDetector(working, history)
    stall_detector.end_silences()
    stall_detector.step_predictions()
    for version, is_active in active.items():
        if is_active or Subject(LABELS_STALLED, version) in working.firing:
            stall_detector.step_labels(version, is_active)
    alarms += [
        unlabelled_alarm(snapshot.model, firing, snapshot.now, scores.plural if scores else "")
        for firing in working.firing.values()
        if firing.subject.kind in GENERAL_KINDS and not firing.muted
    ]
    alarms = [with_likeliest_features(snapshot, own) if own.kind == SCORE_DRIFT else own for own in alarms]
    order = list(alarm_titles())
    alarms.sort(key=lambda alarm: (order.index(alarm.kind), alarm.version or ""))

    kinds = [kind for measure in history.task.measures() for kind in _criteria_by_kind(measure, snapshot)]
    kinds += [
        LABELS_STALLED,
        *([SCORE_DRIFT] if scores else []),
        *(FEATURE_KINDS if snapshot.features else []),
    ]
    watched: list[tuple[str | None, str]] = [(None, PREDICTIONS_STALLED)]
    watched += [(version, kind) for version, is_active in active.items() if is_active for kind in kinds]
    return StepResult(working.state(snapshot.now - settings.retention_seconds), alarms, watched, inputs)


def _criteria_by_kind(measure: Measure, snapshot: Snapshot) -> dict[str, Criteria]:
    if measure.kind == NO_ALARM:
        return {}
    span, floor = snapshot.baseline_span, snapshot.settings.alarms.recall_floor
    retention = snapshot.settings.retention_seconds
    # A fall must still be allowed to start where its last labels are only now arriving.
    margin = min(span, max(retention - snapshot.settings.horizon_seconds, 0)) / 2
    criteria = {measure.kind: Criteria(measure.min_drop, span, snapshot.now - retention + margin)}
    if measure.floor_outcomes and floor is not None:
        criteria[FLOOR] = Criteria(0.0, span, floor=floor)
    return criteria


def _is_active(working: WorkingState, history: ModelHistory, version: str) -> bool:
    last_time = history.snapshot.feed.versions[version].last_time or 0
    return (
        bool(history.snapshot.buckets)
        and history.is_current(version)
        and last_time > working.retired.get(version, -1)
    )


def _performance(working: WorkingState, history: ModelHistory, active: dict[str, bool]) -> list[Alarm]:
    snapshot = history.snapshot
    has_labels = snapshot.feed.labels.newest_time is not None
    alarms = []
    for measure in history.task.measures():
        title = title_of(history.task.metrics, measure.metric).partition(",")[0]
        measured = MeasureHistory(history, measure)
        for kind, criteria in _criteria_by_kind(measure, snapshot).items():
            # Alarms outlive their version's counts.
            gone = {
                subject.version or "" for subject in working.firing if subject.kind == kind
            } - active.keys()
            for version in [*active, *sorted(gone)]:
                whole = Subject(kind, version)
                if version in active and history.is_withheld(version, measure):
                    for subject in (whole, *working.parts_firing(whole)):
                        working.firing.pop(subject, None)
                elif version in active and snapshot.buckets:
                    may_fire = active[version] and has_labels
                    if may_fire and kind == FLOOR:
                        may_fire = history.cohorts(version).have_known_levels(measure.floor_outcomes)
                    FallDetector(working, measured, whole, criteria).step(may_fire)
                alarms += _listed(working, whole, partial(fall_alarm, snapshot.model, title, measure))
    return alarms


def _listed(
    working: WorkingState,
    whole: Subject,
    words: Callable[[Firing, Sequence[SegmentFall], Announcement | None], Alarm],
) -> list[Alarm]:
    """One alarm for each class, and one for the version with all its segments, so that a fall pages once."""

    def worded(firing: Firing, places: Sequence[SegmentFall]) -> Alarm:
        return words(firing, places, working.announced.get(firing.subject.listed_as))

    parts = [working.firing[subject] for subject in working.parts_firing(whole)]
    alarms = [worded(firing, []) for firing in parts if firing.subject.class_name and not firing.muted]
    in_segments = [firing for firing in parts if firing.subject.segment]
    if (overall := working.firing.get(whole)) and not overall.muted:
        alarms.append(worded(overall, overall.places))
    elif in_segments:
        in_segments.sort(key=lambda firing: firing.value - firing.reference)
        places = [
            SegmentFall(own.subject.segment, own.value, own.reference)
            for own in in_segments
            if own.subject.segment
        ]
        alarms.append(worded(in_segments[0], places))
    return alarms
