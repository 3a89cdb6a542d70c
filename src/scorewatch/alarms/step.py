"""The alarms of one model: the step from one state to the next, and what an operator can change."""

from typing import NamedTuple

from msgspec.structs import replace

from scorewatch.alarms import score_drift, stalls
from scorewatch.alarms.falls import Rules
from scorewatch.alarms.measures import Measure, measures_of
from scorewatch.alarms.messages import FLOOR, fall_alarm, unlabelled_alarm
from scorewatch.alarms.performance import Tracks, Watch
from scorewatch.alarms.sources import Sources
from scorewatch.alarms.state import Acceptance, AlarmState, Book, Firing, Place, Subject
from scorewatch.config import ModelSettings
from scorewatch.engine.snapshot import Snapshot
from scorewatch.errors import InvalidQuery
from scorewatch.events import shown
from scorewatch.reports.early.scores import score_table
from scorewatch.reports.early.timing import history_span
from scorewatch.results import Alarm

KINDS = (
    "recall_drop",
    FLOOR,
    "precision_drop",
    "auc_drop",
    "accuracy_drop",
    "ndcg_drop",
    score_drift.KIND,
    stalls.LABELS,
    stalls.PREDICTIONS,
)
_NOT_ON_METRICS = (score_drift.KIND, stalls.LABELS, stalls.PREDICTIONS)
# These have no level to move, so accepting one silences it until it clears.
_MUTED_WHEN_ACCEPTED = (FLOOR, stalls.LABELS, stalls.PREDICTIONS)


class Verdict(NamedTuple):
    state: AlarmState
    alarms: list[Alarm]
    watched: list[tuple[str | None, str]]
    # All that the alarms on counts depend on, beside the state. Buckets compare by identity.
    basis: tuple[object, ...] = ()


def step(snapshot: Snapshot, state: AlarmState, previous: Verdict | None = None) -> Verdict:
    """The `previous` verdict only saves work: while no count changes, only a stall can be news."""
    if snapshot.task is None:
        return Verdict(state, [], [])
    book, sources, settings = Book(state), Sources(snapshot), snapshot.settings
    if settings.alarms.recall_floor is None:
        book.firing = {subject: firing for subject, firing in book.firing.items() if subject.kind != FLOOR}
    # A version that is no longer active gets no new alarm, but keeps those that it has.
    active = {version: _is_active(book, sources, version) for version in sources.versions}
    table = score_table(snapshot.task)

    basis = (snapshot.buckets, sources.ages.as_of, settings)
    if previous and (previous.basis, previous.state) == (basis, state):
        alarms = [alarm for alarm in previous.alarms if alarm.kind not in _NOT_ON_METRICS]
    else:
        alarms = _performance(book, sources, active)
        for version, is_active in active.items():
            if table:
                score_drift.DriftWatch(book, sources, table, version).step(is_active)

    stall_watch = stalls.StallWatch(book, sources)
    stall_watch.end_silences()
    stall_watch.step_predictions()
    for version, is_active in active.items():
        if is_active or Subject(stalls.LABELS, version) in book.firing:
            stall_watch.step_labels(version, is_active)
    alarms += [
        unlabelled_alarm(snapshot.model, firing, snapshot.now)
        for firing in book.firing.values()
        if firing.subject.kind in _NOT_ON_METRICS and not firing.muted
    ]
    alarms.sort(key=lambda alarm: (KINDS.index(alarm.kind), alarm.version or ""))

    kinds = [kind for measure in measures_of(snapshot.task) for kind in _rules_by_kind(measure, settings)]
    kinds += [stalls.LABELS, *([score_drift.KIND] if table else [])]
    watched: list[tuple[str | None, str]] = [(None, stalls.PREDICTIONS)]
    watched += [(version, kind) for version, is_active in active.items() if is_active for kind in kinds]
    return Verdict(book.state(snapshot.now - settings.retention_seconds), alarms, watched, basis)


def _rules_by_kind(measure: Measure, settings: ModelSettings) -> dict[str, Rules]:
    span, floor = history_span(settings), settings.alarms.recall_floor
    rules = {measure.kind: Rules(settings.alarms.min_drop, span)}
    if measure.floor_outcomes and floor is not None:
        rules[FLOOR] = Rules(0.0, span, floor)
    return rules


def _is_active(book: Book, sources: Sources, version: str) -> bool:
    last_time = sources.snapshot.feed.versions[version].last_time or 0
    return (
        bool(sources.snapshot.buckets)
        and sources.is_current(version)
        and last_time > book.retired.get(version, -1)
    )


def _performance(book: Book, sources: Sources, active: dict[str, bool]) -> list[Alarm]:
    snapshot = sources.snapshot
    assert snapshot.task is not None
    has_labels = snapshot.feed.labels.newest_time is not None
    alarms = []
    for measure in measures_of(snapshot.task):
        tracks = Tracks(sources, measure)
        for kind, rules in _rules_by_kind(measure, snapshot.settings).items():
            # Alarms outlive their version's counts.
            gone = {subject.version or "" for subject in book.firing if subject.kind == kind} - active.keys()
            for version in [*active, *sorted(gone)]:
                whole = Subject(kind, version)
                if version in active and snapshot.buckets:
                    may_fire = active[version] and has_labels
                    if may_fire and kind == FLOOR:
                        may_fire = sources.source(version).cohorts.have_known_levels(measure.floor_outcomes)
                    Watch(book, tracks, whole, rules).step(may_fire)
                alarms += _listed(book, whole, snapshot.model, measure.title)
    return alarms


def _listed(book: Book, whole: Subject, model: str, title: str) -> list[Alarm]:
    """One alarm for each class, and one for the version with all its segments, so that a fall pages once."""
    parts = [book.firing[subject] for subject in book.parts_firing(whole)]
    alarms = [
        fall_alarm(model, title, firing, [])
        for firing in parts
        if firing.subject.class_name and not firing.muted
    ]
    in_segments = [firing for firing in parts if firing.subject.segment]
    if (overall := book.firing.get(whole)) and not overall.muted:
        alarms.append(fall_alarm(model, title, overall, overall.places))
    elif in_segments:
        in_segments.sort(key=lambda firing: firing.value - firing.reference)
        places = [
            Place(own.subject.segment, own.value, own.reference) for own in in_segments if own.subject.segment
        ]
        alarms.append(fall_alarm(model, title, in_segments[0], places))
    return alarms


def accept(
    snapshot: Snapshot, state: AlarmState, version: str | None, kind: str | None, retire: bool
) -> AlarmState:
    """Take the level of what is firing as the reference, or stop judging what a version has predicted."""
    _check_acceptance(snapshot, state, version, kind, retire)
    book, sources = Book(state), Sources(snapshot)
    chosen = [
        firing
        for firing in state.firing
        if version in (None, firing.subject.version) and kind in (None, firing.subject.kind)
    ]
    for firing in sorted(chosen, key=lambda firing: firing.level_since or firing.since):
        subject, until = firing.subject, _last_prediction(snapshot, firing.subject.version)
        if retire:
            book.end(subject, until)
        elif subject.kind in _MUTED_WHEN_ACCEPTED:
            book.firing[subject] = replace(firing, muted=True)
        else:
            del book.firing[subject]
            level_since = _settled_in(sources, firing, until)
            for part in _accepted_with(firing, state):
                book.accepted[part] = Acceptance(part, level_since, until)
    if retire and version is not None:
        book.retired[version] = _last_prediction(snapshot, version)
    return book.state(forget_before=0)


def _last_prediction(snapshot: Snapshot, version: str | None) -> float:
    """Just after it, so that its bucket is never taken for a later one."""
    feed = snapshot.feed.versions.get(version or "")
    return (feed.last_time if feed and feed.last_time is not None else snapshot.now) + 0.5


def _accepted_with(firing: Firing, state: AlarmState) -> list[Subject]:
    """Only where the fall lies, so that other classes, or values of its segment, keep their references."""
    subject = firing.subject
    if subject.class_name is not None:
        # A fall that shows in accuracy may be in every class, and they would then page one after another.
        accuracy = Subject("accuracy_drop", subject.version)
        is_broad = any(other.subject == accuracy for other in state.firing) or any(
            other.subject == accuracy and other.until > firing.since for other in state.acceptances
        )
        return [subject.whole if is_broad else subject]
    return [replace(subject, segment=place.segment) for place in firing.places] or [subject]


def _settled_in(sources: Sources, firing: Firing, until: float) -> float:
    """The start of a level is known only roughly, so its first part is left out of the new reference."""
    start = firing.level_since or firing.since
    settled = start + max(until - start, 0) / 4
    if firing.subject.version not in sources.versions or not sources.snapshot.buckets:
        return settled
    filled = sources.source(firing.subject.version).events.any(axis=1)
    starts, ends = sources.ages.starts[filled], sources.ages.ends[filled]
    # The last bucket stays in, as it may be all there is. So does the empty time that it will widen into.
    return float(ends[:-1][starts[:-1] < settled].max(initial=0))


def _check_acceptance(
    snapshot: Snapshot, state: AlarmState, version: str | None, kind: str | None, retire: bool
) -> None:
    if kind is not None and kind not in KINDS:
        raise InvalidQuery(f"kind is {shown(kind)}: use one of {', '.join(KINDS)}")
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
