"""The alarms of one model: the step from one state to the next."""

from typing import NamedTuple

from scorewatch.analysis.alarms import stalls
from scorewatch.analysis.alarms.features import drift_alarms, with_likeliest_features
from scorewatch.analysis.alarms.history import ModelHistory
from scorewatch.analysis.alarms.kinds import (
    FEATURE_KINDS,
    LABELS_STALLED,
    PREDICTIONS_STALLED,
    SCORE_DRIFT,
    alarm_titles,
)
from scorewatch.analysis.alarms.messages import stall_alarm
from scorewatch.analysis.alarms.quality import quality_alarms
from scorewatch.analysis.alarms.rules import rule_alarms, rules_of
from scorewatch.analysis.alarms.state import (
    AlarmState,
    Subject,
    WorkingState,
)
from scorewatch.analysis.status import Watched
from scorewatch.counts.snapshot import Snapshot
from scorewatch.results import Alarm
from scorewatch.tasks.measures import NO_ALARM
from scorewatch.tasks.registry import task_of

_STALLS = (LABELS_STALLED, PREDICTIONS_STALLED)


class StepResult(NamedTuple):
    state: AlarmState
    alarms: list[Alarm]
    watched: list[Watched]
    # All that the alarms on counts depend on, beside the state. Buckets compare by identity.
    inputs: tuple[object, ...] = ()
    # All that any alarm depends on, beside the state and the length of a silence.
    all_inputs: tuple[object, ...] = ()
    # With the same inputs, no alarm begins or ends from the first of these times up to the second.
    quiet: tuple[float, float] = (0, 0)


def step(snapshot: Snapshot, state: AlarmState, previous: StepResult | None = None) -> StepResult:
    """The `previous` result only saves work: while no count changes, only a stall can be news."""
    if (task := task_of(snapshot)) is None:
        return StepResult(state, [], [])
    working, now, rules = WorkingState(state), snapshot.now, rules_of(task)
    windows = [own.window_seconds for own in rules.values() if own.window_seconds]
    edges = [snapshot.timeline.floor(now - seconds) for seconds in windows]
    rows = list(map(snapshot.rows_before, edges + [snapshot.settled_before] * bool(rules)))
    all_inputs = snapshot.window_key, snapshot.horizon, snapshot.metadata, rows
    found = previous if previous and previous.state == state else StepResult(state, [], [])
    if found.all_inputs != all_inputs or not found.quiet[0] <= now < found.quiet[1]:
        found = _judged(working, ModelHistory(snapshot, task), rows, found)
    alarms = [alarm for alarm in found.alarms if alarm.kind not in _STALLS] + [
        stall_alarm(snapshot.model, firing, now)
        for firing in working.firing.values()
        if firing.subject.kind in _STALLS and not firing.muted
    ]
    alarms.sort(key=lambda alarm: (list(alarm_titles()).index(alarm.kind), alarm.version or ""))
    after = working.state(now - snapshot.settings.retention_seconds)
    # One change may lead to another.
    return found._replace(state=after, alarms=alarms, all_inputs=all_inputs if after == state else ())


def _judged(working: WorkingState, history: ModelHistory, rows: list[int], last: StepResult) -> StepResult:
    """It changes the working state, and leaves the stalls in that to be worded."""
    snapshot, task = history.snapshot, history.task
    # A version that is no longer active gets no new alarm, but keeps those that it has.
    active = {version: _is_active(working, history, version) for version in history.versions}
    alarms, inputs = last.alarms, (snapshot.buckets, history.ages.watermark, snapshot.settings, rows)
    if inputs != last.inputs:
        alarms = quality_alarms(working, history, active) + rule_alarms(working, history, active)
        alarms = [with_likeliest_features(snapshot, alarm) for alarm in alarms]
        alarms += drift_alarms(working, history, active)

    stall_detector = stalls.StallDetector(working, history)
    stall_detector.end_silences()
    stall_detector.step_predictions()
    for version, is_active in active.items():
        if is_active or Subject(LABELS_STALLED, version) in working.firing:
            stall_detector.step_labels(version, is_active)

    of_both: list[tuple[str, str | None]] = [
        (own.kind, None) for own in task.measures() if own.kind != NO_ALARM
    ]
    of_both += [(own.kind, own.rule) for own in rules_of(task)]
    others = [
        LABELS_STALLED,
        *[SCORE_DRIFT] * bool(history.scores),
        *(FEATURE_KINDS if snapshot.features else []),
    ]
    watched = [
        Watched(None, PREDICTIONS_STALLED),
        *(Watched(None, *own) for own in of_both if len(active) > 1),
    ]
    for version in filter(active.get, active):
        watched += [Watched(version, *own) for own in of_both] + [Watched(version, own) for own in others]
    return StepResult(last.state, alarms, watched, inputs, quiet=(snapshot.now, stall_detector.quiet_until))


def _is_active(working: WorkingState, history: ModelHistory, version: str) -> bool:
    last_time = history.snapshot.feed.versions[version].last_time or 0
    return (
        bool(history.snapshot.buckets)
        and history.is_current(version)
        and last_time > working.retired.get(version, -1)
    )
