"""What an operator can do about an alarm: accept its level, or retire its version."""

from collections.abc import Iterable

from msgspec.structs import replace

from scorewatch.analysis.alarms.history import ModelHistory
from scorewatch.analysis.alarms.kinds import LABELS_STALLED, PREDICTIONS_STALLED, RULE_KINDS, alarm_titles
from scorewatch.analysis.alarms.state import Acceptance, AlarmState, Firing, Subject, WorkingState
from scorewatch.counts.snapshot import Snapshot
from scorewatch.errors import InvalidQuery
from scorewatch.events import MAX_AHEAD_SECONDS, shown
from scorewatch.results import Alarm
from scorewatch.tasks.registry import task_of

# These have no level to move, so accepting one silences it until it clears.
_MUTED_WHEN_ACCEPTED = (*RULE_KINDS, LABELS_STALLED, PREDICTIONS_STALLED)


def accept(snapshot: Snapshot, state: AlarmState, alarms: Iterable[Alarm], retired: str | None) -> AlarmState:
    """Take the level of some alarms as the reference, or stop judging what a version has predicted."""
    if (task := task_of(snapshot)) is None:
        return state
    working, history = WorkingState(state), ModelHistory(snapshot, task)
    listed = {
        Subject(own.kind, own.version, segment, own.class_name, own.feature, own.rule).listed_as
        for own in alarms
        for segment in (own.segment or {}).items() or [None]
    }
    chosen = [
        firing
        for firing in state.firing
        if firing.subject.listed_as in listed or (retired and firing.subject.version == retired)
    ]
    for firing in sorted(chosen, key=lambda firing: firing.level_since or firing.since):
        subject, until = firing.subject, _last_prediction(snapshot, firing.subject.version)
        if retired:
            working.end(subject, until)
        elif subject.kind in _MUTED_WHEN_ACCEPTED:
            working.firing[subject] = replace(firing, muted=True)
        else:
            del working.firing[subject]
            level_since = _settled_in(history, firing, until)
            for part in _accepted_with(firing, state, task.measures()[0].kind):
                working.accepted[part] = Acceptance(part, level_since, until)
    if retired:
        working.retired[retired] = _last_prediction(snapshot, retired)
    return working.state(forget_before=0)


def _last_prediction(snapshot: Snapshot, version: str | None) -> float:
    """Just after it, so that its bucket is never taken for a later one."""
    times = [own.last_time for name, own in snapshot.feed.versions.items() if version in (None, name)]
    last = max(filter(None, times), default=None)
    # A time far ahead came from a wrong clock, and would keep the version from being judged until then.
    return (snapshot.now if last is None or last > snapshot.now + MAX_AHEAD_SECONDS else last) + 0.5


def _accepted_with(firing: Firing, state: AlarmState, overall_kind: str) -> list[Subject]:
    """Only where the fall lies, so that other classes, or values of its segment, keep their references."""
    subject = firing.subject
    if subject.class_name is not None:
        # A fall that shows overall may be in every class, and they would then page one after another.
        overall = Subject(overall_kind, subject.version)
        is_broad = any(other.subject == overall for other in state.firing) or any(
            other.subject == overall and other.until > firing.since for other in state.acceptances
        )
        return [subject.whole if is_broad else subject]
    return [replace(subject, segment=place.segment) for place in firing.places] or [subject]


def _settled_in(history: ModelHistory, firing: Firing, until: float) -> float:
    """The start of a level is known only roughly, so its first part is left out of the new reference."""
    start = firing.level_since or firing.since
    settled = start + max(until - start, 0) / 4
    if firing.subject.version not in (None, *history.versions) or not history.snapshot.buckets:
        return settled
    filled = history.cohorts(firing.subject.version).events.any(axis=1)
    starts, ends = history.ages.starts[filled], history.ages.ends[filled]
    # The last bucket stays in, as it may be all there is. So does the empty time that it will widen into.
    return float(ends[:-1][starts[:-1] < settled].max(initial=0))


def check_filter(
    snapshot: Snapshot, state: AlarmState, version: str | None, kind: str | None, retire: bool = False
) -> None:
    if kind is not None and kind not in alarm_titles():
        raise InvalidQuery(f"kind is {shown(kind)}: use one of {', '.join(alarm_titles())}")
    known = sorted(
        {*snapshot.feed.versions, *filter(None, (firing.subject.version for firing in state.firing))}
    )
    if version is not None and version not in known:
        raise InvalidQuery(
            f"model {shown(snapshot.model)} has no version {shown(version)}: use one of {shown(known)}"
        )
    if retire and version is None:
        raise InvalidQuery("retire needs a version: name the one that no longer serves")
    if retire and kind is not None:
        raise InvalidQuery("retire clears every kind of alarm of a version: leave kind out")
