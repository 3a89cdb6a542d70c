"""The alarms on one measure of one version, or of the model: overall, in each segment, and in each class."""

from functools import cached_property, partial

import numpy as np
from msgspec.structs import replace

from scorewatch.analysis.alarms.falls import (
    Bounds,
    Criteria,
    Fall,
    Predecessor,
    candidates,
    find_fall,
    is_fall,
)
from scorewatch.analysis.alarms.following import firing_of, follow_fall, further_fall
from scorewatch.analysis.alarms.history import ModelHistory, Traffic
from scorewatch.analysis.alarms.label_mix import is_of_the_labels
from scorewatch.analysis.alarms.state import Announcement, Firing, SegmentFall, Subject, WorkingState
from scorewatch.counts.slices import LEFT_OUT
from scorewatch.stats.estimates import Estimate, evidence_of_fall
from scorewatch.stats.scan import FEWEST_TRIALS, SOME_EVIDENCE, STRONG_EVIDENCE, TimeSeries
from scorewatch.tasks.measures import Grouping, Measure

# Each has its own pass over the counts at every step.
_MOST_SEGMENTS_FOLLOWED, _MOST_CLASSES_FOLLOWED = 3, 10
# History that is loaded at once may hold several falls and recoveries.
_MOST_EPISODES_A_STEP = 20
# A version that had fewer trials than this is passed over as a reference, if an earlier one had more.
_TRIALS_TO_INHERIT = 200
_VERSIONS_LOOKED_BACK = 5
_TRIALS_TO_PLACE = 5_000


class MeasureHistory:
    """One measure's time series for any version, each built once in a step."""

    def __init__(self, history: ModelHistory, measure: Measure) -> None:
        self.history = history
        self.measure = measure
        self.classes = list(history.task.classes) if measure.by_class else []
        # The versions whose traffic is the model's.
        self.pool = frozenset(history.versions)
        self._built: dict[tuple[object, ...], TimeSeries] = {}

    def _build(self, grouping: Grouping) -> TimeSeries:
        return self.measure.build(grouping).clustered(self.history.delays.design_effect)

    def alone(self, subject: Subject, traffic: Traffic = None) -> TimeSeries:
        """Bucket by bucket. `traffic` takes the place of the subject's version."""
        traffic = traffic or subject.version or self.pool
        key = (traffic, subject.segment, subject.class_name)
        if key not in self._built:
            cohorts = self.history.cohorts(traffic, subject.segment)
            grouping = self.history.every_row(cohorts)
            if self.measure.by_class:
                grouping = grouping._replace(
                    groups=np.where(np.array(self.classes) == subject.class_name, 0, LEFT_OUT)
                )
            self._built[key] = self._build(grouping)
        return self._built[key]

    def side_by_side(
        self, version: Traffic, segment_name: str | None, edges: tuple[float, ...]
    ) -> TimeSeries:
        """In coarse periods, with a group for each value of a segment, or else for each class."""
        key = (version, segment_name, edges)
        if key not in self._built:
            cohorts = self.history.cohorts(version)
            if segment_name is None:
                count = len(self.classes)
                grouping = self.history.coarse_rows(cohorts, edges)._replace(
                    groups=np.arange(count), group_count=count
                )
            else:
                grouping = self.history.by_segment(version, segment_name, edges)
            self._built[key] = self._build(grouping)
        return self._built[key]


class FallDetector:
    """Fires, updates and clears one kind of alarm for a version or the model, and for its parts."""

    def __init__(
        self, state: WorkingState, measured: MeasureHistory, whole: Subject, criteria: Criteria
    ) -> None:
        self._state = state
        self._measured = measured
        self._whole = whole
        self._version = whole.version
        self._criteria = criteria
        # Once enough segments are followed, another is added only for a fall after this time.
        self._news_from = 0.0

    def step(self, may_fire: bool) -> None:
        by_class = self._measured.measure.by_class
        if not by_class:
            self._update(self._whole, may_fire)
        for subject in self._state.parts_firing(self._whole):
            self._update(subject, may_fire)
        if firing := self._state.firing.get(self._whole):
            self._state.firing[self._whole] = replace(firing, places=self._places(firing))
        if may_fire:
            listed = [
                part for part in self._state.parts_firing(self._whole) if not self._state.firing[part].muted
            ]
            room = (_MOST_CLASSES_FOLLOWED if by_class else _MOST_SEGMENTS_FOLLOWED) - len(listed)
            if not by_class and room <= 0 and len(listed) < _MOST_CLASSES_FOLLOWED:
                last = self._state.announced.get(self._whole)
                room, self._news_from = 1, self._past_the_step(last.since) if last else 0.0
            for subject in self._suspects()[:room] if room > 0 else ():
                self._update(subject, may_fire)

    def _update(self, subject: Subject, may_fire: bool) -> None:
        state, criteria = self._state, self._criteria
        if not may_fire and subject not in state.firing:
            return
        series, is_new = self._measured.alone(subject), False
        for _ in range(_MOST_EPISODES_A_STEP):
            if subject not in state.firing:
                if not may_fire:
                    return
                if (fall := self._new_fall(subject, series)) is None:
                    return
                state.firing[subject], is_new = firing_of(subject, fall), True
            follow_fall(state, subject, series, criteria)
            if subject in state.firing:
                break
        if subject in state.firing and len(series):
            self._announce(state.firing[subject], series, is_new)

    def _new_fall(self, subject: Subject, series: TimeSeries) -> Fall | None:
        measured, bounds, predecessor = self._measured, self._bounds(subject), self.predecessor([subject])
        groups = 1 if subject == self._whole else sum(map(len, self._families.values()))
        while fall := find_fall(series, bounds, self._criteria, predecessor, groups):
            if subject.segment or not is_of_the_labels(
                measured.history, measured.measure, fall, self._version or measured.pool, subject.class_name
            ):
                break
            # What is labelled as it is now is still compared with itself.
            start, predecessor = self._past_the_step(fall.since), None
            bounds = bounds._replace(fall_from=start, reference_from=start)
        return fall

    def _announce(self, firing: Firing, series: TimeSeries, is_new: bool) -> None:
        """A listed alarm pages again for a fall that its last announcement did not cover."""
        state, subject = self._state, firing.subject
        listed = subject.listed_as
        last, now = state.announced.get(listed), float(series.ends[-1])
        since, before = firing.since, firing.reference
        if fall := further_fall(firing, series, self._criteria):
            since, before = fall.since, round(float(fall.reference.value), 3)
            state.firing[subject] = replace(firing, fell_again_at=since)
        value = round(float(fall.run.value), 3) if fall else firing.value
        if last is None:
            state.announced[listed] = Announcement(subject, now, since, before, firing.value)
        elif fall or is_new:
            is_deeper = subject == last.subject and value < last.value - self._criteria.min_drop
            is_later = is_new and subject != last.subject and self._began_after(last, firing, series)
            if since >= last.time or is_deeper or is_later:
                state.announced[listed] = Announcement(
                    subject, now, since, before, value, last.escalations + 1
                )

    def _began_after(self, last: Announcement, firing: Firing, series: TimeSeries) -> bool:
        """With late labels, a second fall may begin before the first is announced, but only once it holds."""
        start, first = self._past_the_step(last.since), self._measured.alone(last.subject)
        level = first.between(start, firing.since).level().at(0)
        return (
            is_fall(first.fixed(last.before), level, self._criteria.min_drop)
            and find_fall(series, Bounds(start, start), self._criteria) is not None
        )

    def _past_the_step(self, time: float) -> float:
        """The bucket in which a fall began mixes two levels, and would feign a second fall after it."""
        return self._measured.history.snapshot.timeline.ceiling(time + 1)

    def _bounds(self, subject: Subject) -> Bounds:
        state, history = self._state, self._measured.history
        acceptance, overall = state.acceptance(subject), state.firing.get(self._whole)
        reference_from = max(acceptance.level_since if acceptance else 0.0, self._news_from)
        # What a wider alarm has announced is no news in a part of it.
        for wider in (overall, *self._models_falls(subject)):
            if wider:
                reference_from = max(
                    reference_from, self._past_the_step(max(wider.since, wider.fell_again_at))
                )
        bounds = Bounds(state.watched_from(subject), reference_from, state.last_episode(subject))
        if self._version is None:
            return bounds
        serving = history.serving[self._version]
        is_held = not (overall or self._news_from or (acceptance and acceptance.until > serving.released))
        return bounds._replace(
            fall_from=max(bounds.fall_from, history.snapshot.timeline.floor(serving.first)),
            released=serving.released if is_held else np.inf,
            pooled=partial(self._measured.alone, subject, frozenset(history.versions))
            if len(history.versions) > 1
            else None,
        )

    def _models_falls(self, subject: Subject) -> list[Firing]:
        """Those that a version's subject lies in."""
        wider = {subject.of_version(None), self._whole.of_version(None)} if self._version else set()
        return [self._state.firing[own] for own in wider & self._state.firing.keys()]

    def _side_by_side(self, version: str | None, segment_name: str | None, *more_edges: float) -> TimeSeries:
        edges = self._state.turning_points(self._whole.of_version(version))
        if version and (serving := self._measured.history.serving[version]).released > serving.first:
            edges += (serving.released,)
        return self._measured.side_by_side(
            version or self._measured.pool, segment_name, (*edges, *more_edges)
        )

    @cached_property
    def _families(self) -> dict[str | None, list[Subject]]:
        """The parts to search: the classes, or each segment's values."""
        kind, slices = self._whole.kind, self._measured.history.snapshot.slices
        if self._measured.measure.by_class:
            return {None: [Subject(kind, self._version, class_name=name) for name in self._measured.classes]}
        values = {name: slices.by_segment(name)[0] for name in slices.segment_names}
        return {
            name: [Subject(kind, self._version, (name, value)) for value in own]
            for name, own in values.items()
            if len(own) > 1
        }

    def predecessor(
        self, subjects: list[Subject], family: tuple[str | None] | None = None
    ) -> Predecessor | None:
        """For one subject alone, or for a family side by side."""
        if self._version is None:
            return None
        best, history = None, self._measured.history
        earlier = history.predecessors(self._version, history.serving[self._version].released)
        for version in earlier[:_VERSIONS_LOOKED_BACK]:
            if version == self._version:
                # It was rolled back to from a bad release, so its own past is the reference.
                break
            if self._measured.history.is_withheld(version, self._measured.measure):
                continue
            theirs = [subject.of_version(version) for subject in subjects]
            series = self._side_by_side(version, *family) if family else self._measured.alone(theirs[0])
            if (found := self._last_good_level(version, theirs, series)) is None:
                continue
            if found.level.trials.sum() >= _TRIALS_TO_INHERIT:
                return found
            if best is None or found.level.trials.sum() > best.level.trials.sum():
                best = found
        return best

    def _last_good_level(
        self, version: str, subjects: list[Subject], series: TimeSeries
    ) -> Predecessor | None:
        """Of a version's last span, or of the span before a fall that it never recovered from."""
        if len(series) == 0:
            return None
        usable = np.stack(
            [self._state.last_good_period(own, series.starts, series.ends) for own in subjects], axis=1
        )
        for group, subject in enumerate(subjects):
            for fall in self._models_falls(subject):
                # While the model is down, a version is held to the level that it has fallen to.
                usable[:, group] = series.starts >= max(fall.since, fall.fell_again_at)
        sums, first_rows = series.sums_before(np.array([len(series)]), usable, self._criteria.span)
        period = series.rows(usable.any(axis=1) & (np.arange(len(series)) >= first_rows.min()))
        return Predecessor(version, period, series.read(sums)) if len(period) else None

    def _suspects(self) -> list[Subject]:
        """The parts that may have fallen, the likeliest first."""
        strengths: dict[Subject, float] = {}
        for name, subjects in self._families.items():
            series = self._side_by_side(self._version, name)
            if len(series):
                bounds, predecessor = list(map(self._bounds, subjects)), self.predecessor(subjects, (name,))
                found = candidates(series, bounds, self._criteria, predecessor)
                strongest = np.max([own.evidence.max(axis=0) for own in found], axis=0)
                likely = np.flatnonzero(strongest >= STRONG_EVIDENCE)
                strengths |= {subjects[group]: strongest[group] for group in likely}
        return sorted(strengths.keys() - self._state.firing.keys(), key=lambda subject: -strengths[subject])

    def _places(self, firing: Firing) -> tuple[SegmentFall, ...]:
        """The segments that an overall fall lies in; none if the rest fell too, or the whole fell further.

        Once the counts from before the fall are out of reach, the last answer stands.
        """
        by_name = [self._places_in(firing, name, subjects) for name, subjects in self._families.items()]
        answers = [found for found in by_name if found is not None]
        return tuple(max(answers, key=lambda found: found[0])[1]) if answers else firing.places

    def _places_in(
        self, firing: Firing, name: str | None, subjects: list[Subject]
    ) -> tuple[float, list[SegmentFall]] | None:
        series = self._side_by_side(self._version, name)
        period = firing.reference_from or 0, firing.reference_to or firing.since
        past = series.between(*period)
        if firing.compared_with is not None and firing.compared_with in self._measured.history.versions:
            past = self._side_by_side(firing.compared_with, name, *period).between(*period)
        before, after = past.sums.sum(axis=0), series.between(firing.since).sums.sum(axis=0)
        references, runs = past.read(before), series.read(after)
        if references.trials.sum() < min(firing.reference_trials / 2, _TRIALS_TO_PLACE) or not after.any():
            return None
        strengths = evidence_of_fall(references, runs)
        fell = (strengths >= SOME_EVIDENCE + np.log(len(subjects))) & (strengths >= strengths.max() / 10)
        rest = past.read(before[~fell].sum(axis=0)), series.read(after[~fell].sum(axis=0))
        fallen = past.read(before[fell].sum(axis=0)), series.read(after[fell].sum(axis=0))
        if not fell.any() or not self._is_spared(*rest, *fallen):
            return 0.0, []
        lately = series.between(firing.level_since or firing.since).sums.sum(axis=0)
        levels = np.where((own := series.read(lately)).trials >= FEWEST_TRIALS, own.value, runs.value)
        # AUC can fall between segments as well as within them, and any metric when their mix changes.
        overall = past.read(before.sum(axis=0)).value - series.read(lately.sum(axis=0)).value
        if not (is_worse := fell & (references.value - levels >= overall)).any():
            return 0.0, []
        order = [group for group in np.lexsort([-strengths, ~is_worse]) if fell[group]]
        values, reference_values = levels.round(3).tolist(), references.value.round(3).tolist()
        return float(strengths[order[0]]), [
            SegmentFall(segment, values[g], reference_values[g])
            for g in order
            if (segment := subjects[g].segment)
        ]

    def _is_spared(
        self, rest_before: Estimate, rest_after: Estimate, before: Estimate, after: Estimate
    ) -> bool:
        """Whether the rest of the traffic surely fell less than some segments did, and hardly at all."""
        as_far = rest_before.lowered(before.value - after.value)
        held_up = evidence_of_fall(rest_before.lowered(self._criteria.min_drop / 2), rest_after) < 2
        return bool(held_up and evidence_of_fall(rest_after, as_far) >= SOME_EVIDENCE)
