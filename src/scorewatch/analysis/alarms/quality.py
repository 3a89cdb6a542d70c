"""The alarms on a task's measures, and whose each is: one version's, or the model's.

Each version is searched for falls, and so is their pooled traffic. One incident must be one alarm, so:

- A fall is a version's if it began with its release, if the version has served for long, or if another
  version holds up beside it. Any other fall is the model's.
- A version's alarm passes to the model once other versions show the fall too. It ends once the newer
  versions that replaced it have recovered.
- A version with an alarm of its own is left out of the pool, so that it raises no second one.
"""

from collections.abc import Mapping

from msgspec.structs import replace

from scorewatch.analysis.alarms.falls import Criteria, Fall, Predecessor, is_fall
from scorewatch.analysis.alarms.following import firing_of
from scorewatch.analysis.alarms.history import ModelHistory, Traffic
from scorewatch.analysis.alarms.messages import fall_alarm
from scorewatch.analysis.alarms.performance import FallDetector, MeasureHistory
from scorewatch.analysis.alarms.state import Firing, SegmentFall, Subject, WorkingState
from scorewatch.counts.snapshot import Snapshot
from scorewatch.results import Alarm
from scorewatch.stats.estimates import Estimate, evidence_of_fall
from scorewatch.stats.scan import SOME_EVIDENCE, is_back
from scorewatch.tasks.measures import NO_ALARM, Measure
from scorewatch.tasks.specs import title_of

# A version has served for long if it made this share of the predictions in the span before a fall.
_SHARE_OF_LONG_SERVICE = 0.25
# One version explains a pooled fall if its own evidence is within three standard errors of the pool's, whose
# start was picked to give the most.
_EVIDENCE_LOST = SOME_EVIDENCE
_TRIALS_FOR_A_LEVEL = 50
_EITHER = (
    " This may be either a real fall, or mistakes that are confirmed sooner than before: "
    "no other count can tell yet."
)


def _criteria(measure: Measure, snapshot: Snapshot) -> Criteria:
    span, retention = snapshot.baseline_span, snapshot.settings.retention_seconds
    # A fall must still be allowed to start where its last labels are only now arriving.
    margin = min(span, max(retention - snapshot.settings.horizon_seconds, 0)) / 2
    return Criteria(measure.min_drop, span, snapshot.now - retention + margin)


def quality_alarms(state: WorkingState, history: ModelHistory, active: Mapping[str, bool]) -> list[Alarm]:
    """A version that is not `active` gets no new alarm, but keeps those that it has."""
    alarms = []
    for measure in [own for own in history.task.measures() if own.kind != NO_ALARM]:
        title = measure.named(title_of(history.task.metrics, measure.metric))
        measured = MeasureHistory(history, measure)
        watch = _Watch(state, measured, measure.kind, _criteria(measure, history.snapshot))
        if history.snapshot.buckets:
            watch.step(active)
        for subject in watch.listed():
            first, *_ = firings = state.listed(subject)
            places = [
                SegmentFall(x.subject.segment, x.value, x.reference) for x in firings if x.subject.segment
            ]
            if not first.muted:
                places = places if first.subject.segment else list(first.places)
                last = state.announced.get(subject)
                alarm = fall_alarm(history.snapshot.model, title, measure, first, places, last)
                origin = next((own.first_version for own in firings if own.first_version), None)
                message = alarm.message + _EITHER * watch.may_be_early(first.subject)
                alarms.append(replace(alarm, message=message, first_version=origin))
    return alarms


class _Watch:
    """One step of one kind of alarm. A *listed* subject is one that pages: see `Subject.listed_as`."""

    def __init__(self, state: WorkingState, measured: MeasureHistory, kind: str, criteria: Criteria) -> None:
        self._state, self._measured, self._history = state, measured, measured.history
        self._kind, self._criteria = kind, criteria
        self._has_owners, self._paged = len(self._history.versions) > 1, self.listed()

    def listed(self) -> list[Subject]:
        return list(dict.fromkeys(own.listed_as for own in self._state.firing if own.kind == self._kind))

    def may_be_early(self, subject: Subject) -> bool:
        has_counts = bool(self._history.snapshot.buckets) and subject.version in (
            None,
            *self._history.versions,
        )
        return has_counts and self._measured.alone(subject).may_be_early

    def _listed_for(self, version: str | None) -> list[Subject]:
        return [own for own in self.listed() if own.version == version]

    def _detector(self, version: str | None) -> FallDetector:
        return FallDetector(self._state, self._measured, Subject(self._kind, version), self._criteria)

    def step(self, active: Mapping[str, bool]) -> None:
        history, measure = self._history, self._measured.measure
        has_labels = history.snapshot.feed.labels.newest_time is not None
        withheld = set()
        for version, is_active in active.items():
            known = self._listed_for(version)
            if not (is_active or known):
                continue
            if history.is_withheld(version, measure):
                withheld.add(version)
                for subject in known:
                    self._state.drop(subject)
                continue
            may_fire = is_active and has_labels and not self._is_covered(version)
            self._detector(version).step(may_fire)
            for subject in self._listed_for(version) if self._has_owners else ():
                self._settle(subject, is_new=subject not in known)
        if self._has_owners or self._listed_for(None):
            self._step_model(withheld, may_fire=has_labels and self._has_owners, active=active)

    def _origins(self) -> dict[Subject, str]:
        firing = self._state.firing.values()
        return {
            x.subject.listed_as: x.first_version
            for x in firing
            if x.first_version and x.subject.kind == self._kind
        }

    def _keep(self, origins: dict[Subject, str]) -> None:
        """The first version is part of a listed alarm's identity, while its segments come and go."""
        for subject, version in origins.items():
            self._state.move(subject, None, first_version=version)

    def _is_covered(self, version: str) -> bool:
        """While the model's alarm fires, a version can be blamed only beside another."""
        firings, released = (
            self._state.listed(Subject(self._kind, None)),
            self._history.serving[version].released,
        )
        return bool(firings) and self._beside(version, max(released, firings[0].since)) is None

    def _step_model(self, withheld: set[str], may_fire: bool, active: Mapping[str, bool]) -> None:
        state, history, known, origins = self._state, self._history, self._listed_for(None), self._origins()
        left_out = withheld | {own.version for own in self.listed()}
        left_out |= {
            name for name in history.versions if history.serving[name].last <= state.retired.get(name, -1)
        }
        self._measured.pool = frozenset(history.versions) - left_out
        # A pool of which only one version has served lately can show nothing that the version does not.
        lately = max(own.last for own in history.serving.values()) - 2 * self._criteria.span
        if not self._measured.pool or not (
            known or sum(own.last > lately for own in history.serving.values()) > 1
        ):
            return
        self._detector(None).step(may_fire and any(active[name] for name in self._measured.pool))
        self._keep(origins)
        for subject in self._listed_for(None):
            if subject not in known and not self._joins_a_version(subject):
                self._blame(subject, [name for name in self._measured.pool if active[name]])

    def _joins_a_version(self, subject: Subject) -> bool:
        """A new fall of the pool that runs into a version's is the same incident. The first to page stays."""
        state, since = self._state, self._state.listed(subject)[0].since
        for own in self.listed():
            if own.version is None or own.of_version(None) != subject:
                continue
            fall, serving = state.listed(own)[0], self._history.serving.get(own.version)
            # A start is dated only roughly.
            if fall.is_cause or not serving or since - serving.last > (serving.last - fall.since) / 4:
                continue
            if own in self._paged or fall.since < since:
                state.drop(subject)
                origin = own.version if own in self._paged else None
                state.move(own, None, first_version=origin, compared_with=None)
            else:
                state.drop(own)
            return True
        return False

    def _blame(self, subject: Subject, versions: list[str]) -> None:
        """The pool has the longer reference, so it may be the first to find one version's fall."""
        state, fall = self._state, self._state.listed(subject)[0]
        reference = self._reference(fall, None)
        needed = evidence_of_fall(reference, self._level(fall, None, fall.since)) - _EVIDENCE_LOST
        for version in sorted(versions, key=lambda name: -self._history.serving[name].released):
            own, since = fall.subject.of_version(version), self._released(version)
            run = self._level(fall, version, since)
            before = self._before(own) if evidence_of_fall(reference, run) >= needed else None
            if before and is_fall(level := before.level.at(0, 0), run, self._criteria.min_drop):
                state.move(subject, version)
                state.firing[own] = firing_of(own, Fall(since, run, level, before.period, before.version))
            elif self._has_served_long(version, fall.since) and (
                evidence_of_fall(reference, self._level(fall, version, fall.since)) >= needed
            ):
                state.move(subject, version)
            else:
                continue
            self._settle(own.listed_as, is_new=True)
            return

    def _before(self, subject: Subject) -> Predecessor | None:
        """As it is without the model's alarm, which would hold a version only to the fallen level."""
        firing = self._state.firing
        aside = {
            own.subject: firing.pop(own.subject)
            for own in self._state.listed(subject.of_version(None).listed_as)
        }
        found = self._detector(subject.version).predecessor([subject])
        firing |= aside
        return found

    def _settle(self, subject: Subject, is_new: bool) -> None:
        """Leave a version's alarm as it is, hand it to the model, or end it."""
        state, version, fall = self._state, subject.version or "", self._state.listed(subject)[0]
        min_drop, is_models = self._criteria.min_drop, False
        if successors := self._history.successors(version):
            start = self._history.snapshot.timeline.floor(self._history.serving[version].last)
            level, reference = self._level(fall, frozenset(successors), start), self._reference(fall, version)
            if is_back(fall.value, level, reference, min_drop):
                for own in state.listed(subject):
                    state.end(own.subject, max(start, fall.since), own.reference)
                state.drop(subject)
                return
            is_models = _has_fallen(reference, level, min_drop)
        elif not fall.is_cause and (other := self._beside(version, fall.since)):
            before = self._level(fall, other, fall.reference_from or 0, fall.since)
            before = before if before.trials >= _TRIALS_FOR_A_LEVEL else self._reference(fall, version)
            after, half = self._level(fall, other, fall.since), (fall.reference - fall.value) / 2
            if evidence_of_fall(after, before.lowered(half)) >= SOME_EVIDENCE:
                state.move(subject, version, is_cause=True)
                if self._origins().get(subject.of_version(None)) == version:
                    state.drop(subject)
                return
            is_models = _has_fallen(before, after, max(half, min_drop))
        if is_new and (successors or not self._beside(version, fall.since)):
            is_models |= fall.since > self._released(version) and not self._has_served_long(
                version, fall.since
            )
        if state.listed(subject.of_version(None)):
            if is_new or is_models:
                state.drop(subject)
        elif is_models:
            origin = None if is_new else version
            state.move(subject, None, first_version=origin, compared_with=None, is_cause=False)

    def _beside(self, version: str, since: float) -> str | None:
        """The busiest other version since a time, of those that are not at fault and not accepted."""
        history = self._history
        blamed = {
            own.version for own, x in self._state.firing.items() if x.is_cause and own.kind == self._kind
        }
        accepted = (own for own in self._state.accepted.values() if own.until > since)
        blamed |= {own.subject.version for own in accepted if own.subject.kind == self._kind}
        start = history.snapshot.timeline.ceiling(since + 1)
        others = [
            x for x in history.versions if x not in {version, *blamed} and history.serving[x].last > start
        ]
        return max(others, key=lambda name: history.predictions(name, start), default=None)

    def _released(self, version: str) -> float:
        return self._history.snapshot.timeline.floor(self._history.serving[version].released)

    def _has_served_long(self, version: str, until: float) -> bool:
        own, every = (
            self._history.predictions(x, until - self._criteria.span, until) for x in (version, None)
        )
        return own >= _SHARE_OF_LONG_SERVICE * every

    def _level(self, fall: Firing, traffic: Traffic, start: float, end: float = float("inf")) -> Estimate:
        """Of the segment or class that fell, in some other traffic."""
        series = self._measured.alone(fall.subject.of_version(None), traffic)
        return series.between(start, end).level().at(0)

    def _reference(self, fall: Firing, traffic: Traffic) -> Estimate:
        series = self._measured.alone(fall.subject.of_version(None), traffic)
        return series.fixed(fall.reference, fall.reference_trials, fall.reference_dispersion)


def _has_fallen(before: Estimate, after: Estimate, by: float) -> bool:
    return bool(after.value < before.value - by and evidence_of_fall(before, after) >= SOME_EVIDENCE)
