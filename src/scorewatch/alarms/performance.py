"""The alarms on one measure of one version: overall, in each segment, and in each class."""

from functools import cached_property

import numpy as np
from msgspec.structs import replace

from scorewatch.alarms.falls import (
    Inheritance,
    Rules,
    candidates,
    find_fall,
    follow_fall,
    last_level,
    usable_rows,
)
from scorewatch.alarms.measures import Measure
from scorewatch.alarms.sources import Sources
from scorewatch.alarms.state import Book, Firing, Place, Subject
from scorewatch.counts.slices import LEFT_OUT
from scorewatch.stats.levels import Level, evidence_of_fall
from scorewatch.stats.scan import MARGIN_LIMIT, Track

# Each has its own pass over the counts at every step.
_MOST_SEGMENTS_FOLLOWED, _MOST_CLASSES_FOLLOWED = 3, 10
# History that is loaded at once may hold several falls and recoveries.
_MOST_EPISODES_A_STEP = 20
# A version that had fewer trials than this is passed over as a reference, if an earlier one had more.
_TRIALS_TO_INHERIT = 200
_VERSIONS_LOOKED_BACK = 5
_TRIALS_TO_PLACE = 5_000


class Tracks:
    """One measure's tracks for any version, each built once in a step."""

    def __init__(self, sources: Sources, measure: Measure) -> None:
        self.sources = sources
        self.measure = measure
        task = sources.snapshot.task
        self.classes = list(task.classes) if task and measure.by_class else []
        self._built: dict[tuple[object, ...], Track] = {}

    def alone(self, subject: Subject) -> Track:
        """Bucket by bucket."""
        key = (subject.version, subject.segment, subject.class_name)
        if key not in self._built:
            source = self.sources.source(subject.version or "", subject.segment)
            layout = self.sources.every_row(source)
            if self.measure.by_class:
                layout = layout._replace(
                    groups=np.where(np.array(self.classes) == subject.class_name, 0, LEFT_OUT)
                )
            self._built[key] = self.measure.build(source, layout)
        return self._built[key]

    def side_by_side(self, version: str, segment_name: str | None, edges: tuple[float, ...]) -> Track:
        """In coarse periods, with a group for each value of a segment, or else for each class."""
        key = (version, segment_name, edges)
        if key not in self._built:
            source = self.sources.source(version)
            if segment_name is None:
                count = len(self.classes)
                layout = self.sources.coarse_rows(source, edges)._replace(
                    groups=np.arange(count), group_count=count
                )
            else:
                layout = self.sources.by_segment(version, segment_name, edges)
            self._built[key] = self.measure.build(source, layout)
        return self._built[key]


class Watch:
    def __init__(self, book: Book, tracks: Tracks, whole: Subject, rules: Rules) -> None:
        self._book = book
        self._tracks = tracks
        self._whole = whole
        self._version = whole.version or ""
        self._rules = rules

    def step(self, may_fire: bool) -> None:
        by_class = self._tracks.measure.by_class
        if not by_class:
            self._update(self._whole, may_fire)
        for subject in self._book.parts_firing(self._whole):
            self._update(subject, may_fire)
        if firing := self._book.firing.get(self._whole):
            self._book.firing[self._whole] = replace(firing, places=self._places(firing))
        elif may_fire:
            listed = [
                part for part in self._book.parts_firing(self._whole) if not self._book.firing[part].muted
            ]
            room = (_MOST_CLASSES_FOLLOWED if by_class else _MOST_SEGMENTS_FOLLOWED) - len(listed)
            for subject in self._suspects()[:room] if room > 0 else ():
                self._update(subject, may_fire)

    def _update(self, subject: Subject, may_fire: bool) -> None:
        book = self._book
        if not may_fire and subject not in book.firing:
            return
        track = self._tracks.alone(subject)
        for _ in range(_MOST_EPISODES_A_STEP):
            if subject not in book.firing:
                groups = 1 if subject == self._whole else sum(map(len, self._families.values()))
                inherited = self._inheritance([subject]) if may_fire else None
                found = find_fall(book, subject, track, self._rules, inherited, groups) if may_fire else None
                if found is None:
                    return
                book.firing[subject] = found
            follow_fall(book, subject, track, self._rules)
            if subject in book.firing:
                return

    def _side_by_side(self, version: str, segment_name: str | None) -> Track:
        edges = self._book.turning_points(self._whole.of_version(version))
        return self._tracks.side_by_side(version, segment_name, edges)

    @cached_property
    def _families(self) -> dict[str | None, list[Subject]]:
        """The parts to search: the classes, or each segment's values."""
        kind, slices = self._whole.kind, self._tracks.sources.snapshot.slices
        if self._tracks.measure.by_class:
            return {None: [Subject(kind, self._version, class_name=name) for name in self._tracks.classes]}
        names = slices.segment_names if self._rules.floor is None else []
        values = {name: slices.by_segment(name)[0] for name in names}
        return {
            name: [Subject(kind, self._version, (name, value)) for value in own]
            for name, own in values.items()
            if len(own) > 1
        }

    def _inheritance(
        self, subjects: list[Subject], family: tuple[str | None] | None = None
    ) -> Inheritance | None:
        """For one subject alone, or for a family side by side."""
        if self._rules.floor is not None or all(map(self._book.acceptance, subjects)):
            return None
        best = None
        for version in self._tracks.sources.predecessors(self._version)[:_VERSIONS_LOOKED_BACK]:
            theirs = [subject.of_version(version) for subject in subjects]
            track = self._side_by_side(version, *family) if family else self._tracks.alone(theirs[0])
            if len(track) == 0:
                continue
            found = Inheritance(version, track, last_level(self._book, theirs, track, self._rules.span))
            if found.level.trials.sum() >= _TRIALS_TO_INHERIT:
                return found
            if best is None or found.level.trials.sum() > best.level.trials.sum():
                best = found
        return best

    def _suspects(self) -> list[Subject]:
        """The parts that may have fallen, the likeliest first."""
        strengths: dict[Subject, float] = {}
        for name, subjects in self._families.items():
            track = self._side_by_side(self._version, name)
            if len(track):
                inherited, usable = (
                    self._inheritance(subjects, (name,)),
                    usable_rows(self._book, subjects, track),
                )
                found = candidates(self._book, subjects, track, self._rules, inherited, usable)
                strongest = found.evidence(self._rules.min_drop).max(axis=0)
                strengths |= {
                    subjects[g]: strongest[g] for g in np.flatnonzero(strongest >= self._rules.limit)
                }
        return sorted(strengths.keys() - self._book.firing.keys(), key=lambda subject: -strengths[subject])

    def _places(self, firing: Firing) -> tuple[Place, ...]:
        """The segments that an overall fall lies in; none if the rest fell too.

        Once the counts from before the fall are out of reach, the last answer stands.
        """
        by_name = [self._places_in(firing, name, subjects) for name, subjects in self._families.items()]
        answers = [found for found in by_name if found is not None]
        return tuple(max(answers, key=lambda found: found[0])[1]) if answers else firing.places

    def _places_in(
        self, firing: Firing, name: str | None, subjects: list[Subject]
    ) -> tuple[float, list[Place]] | None:
        track = self._side_by_side(self._version, name)
        version, past = self._version, track.between(firing.reference_from or 0, firing.since)
        if firing.compared_with is not None and firing.compared_with in self._tracks.sources.versions:
            version, past = firing.compared_with, self._side_by_side(firing.compared_with, name)
        past = past.rows(self._book.usable(self._whole.of_version(version), past.starts, past.ends))
        before, after = past.sums.sum(axis=0), track.between(firing.since).sums.sum(axis=0)
        references, runs = past.read(before), track.read(after)
        if references.trials.sum() < min(firing.reference_trials / 2, _TRIALS_TO_PLACE) or not after.any():
            return None
        strengths = evidence_of_fall(references, runs)
        fell = (strengths >= MARGIN_LIMIT + np.log(len(subjects))) & (strengths >= strengths.max() / 10)
        rest = past.read(before[~fell].sum(axis=0)), track.read(after[~fell].sum(axis=0))
        fallen = past.read(before[fell].sum(axis=0)), track.read(after[fell].sum(axis=0))
        if not fell.any() or not self._is_spared(*rest, *fallen):
            return 0.0, []
        order = np.flatnonzero(fell)[np.argsort(-strengths[fell])]
        values, reference_values = (level.value.round(3).tolist() for level in (runs, references))
        return float(strengths.max()), [
            Place(segment, values[g], reference_values[g]) for g in order if (segment := subjects[g].segment)
        ]

    def _is_spared(self, rest_before: Level, rest_after: Level, before: Level, after: Level) -> bool:
        """Whether the rest of the traffic surely fell less than some segments did, and hardly at all."""
        as_far = rest_before.lowered(before.value - after.value)
        held_up = evidence_of_fall(rest_before.lowered(self._rules.min_drop / 2), rest_after) < 2
        return bool(held_up and evidence_of_fall(rest_after, as_far) >= MARGIN_LIMIT)
