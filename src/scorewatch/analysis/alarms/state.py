"""What alarms remember between steps. It is storage format: add fields with defaults, and remove none."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from scorewatch.stats.arrays import Array

Segment = tuple[str, str]

_EPISODES_KEPT = 50


class Subject(Struct, frozen=True, omit_defaults=True):
    """What one alarm is about. `version` is None for the whole model."""

    kind: str
    version: str | None
    segment: Segment | None = None
    class_name: str | None = None
    feature: str | None = None
    rule: str | None = None

    @property
    def whole(self) -> "Subject":
        return Subject(self.kind, self.version)

    @property
    def listed_as(self) -> "Subject":
        """A version's segments share one alarm, so that a fall pages once. A class or rule has its own."""
        return self.whole if self.segment and self.rule is None else self

    def of_version(self, version: str | None) -> "Subject":
        return Subject(self.kind, version, self.segment, self.class_name, self.feature, self.rule)

    def overlaps(self, other: "Subject") -> bool:
        """Whether two subjects can share cases. Two versions, classes or values of a segment cannot."""
        if (self.kind, self.feature, self.rule) != (other.kind, other.feature, other.rule):
            return False
        if None not in (self.version, other.version) and self.version != other.version:
            return False
        if self.segment and other.segment and self.segment[0] == other.segment[0]:
            return self.segment == other.segment
        return None in (self.class_name, other.class_name) or self.class_name == other.class_name


class SegmentFall(Struct, frozen=True):
    """A segment in which a metric fell."""

    segment: Segment
    value: float
    reference: float


class Firing(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """An alarm that has fired and not cleared."""

    subject: Subject
    since: float
    value: float
    reference: float
    # The version that the reference came from, if it was another.
    compared_with: str | None = None
    # Accepted by an operator, for kinds that have no level to move. It is not listed, and clears as usual.
    muted: bool = False

    # For the model's alarm: the version that it fired for, if it has outlasted one.
    first_version: str | None = None
    # For a version's alarm: another version has held up beside it.
    is_cause: bool = False

    # For a fall: the reference period, and the most trials that it and the fallen period have had.
    reference_from: float | None = None
    reference_to: float | None = None
    reference_trials: float = 0
    reference_dispersion: float = 1
    fallen_trials: float = 0
    # When the level in `value` began, if the metric has moved again since it fell.
    level_since: float | None = None
    # When the latest further fall began.
    fell_again_at: float = 0
    # The segments that an overall fall lies in, the clearest first.
    places: tuple[SegmentFall, ...] = ()

    # For a feed that fell silent: the receipt time of its last event.
    last_received: float | None = None


class Episode(Struct, frozen=True):
    """An alarm that is over. For a fall that ended in a recovery, `reference` is the level before it."""

    subject: Subject
    start: float
    end: float
    reference: float | None = None


class Announcement(Struct, frozen=True):
    """The latest fall that a listed alarm has paged for, and how many came after its first."""

    subject: Subject
    # The end of the predictions that had been judged by then.
    time: float
    since: float
    before: float
    value: float
    escalations: int = 0


class Acceptance(Struct, frozen=True):
    """The level from `level_since` is the reference, and only what follows `until` can fall from it.

    It holds for every subject that overlaps its own.
    """

    subject: Subject
    level_since: float
    until: float


class Silence(Struct, frozen=True):
    """A wait between two receipts that timestamps do not explain. `end` is None while it lasts."""

    start: float
    end: float | None = None


class AlarmState(Struct, frozen=True, omit_defaults=True):
    firing: list[Firing] = []
    episodes: list[Episode] = []
    acceptances: list[Acceptance] = []
    # By version, the time up to which its predictions are not judged.
    retired: dict[str, float] = {}
    # By kind of stall, the oldest first.
    silences: dict[str, tuple[Silence, ...]] = {}
    announcements: list[Announcement] = []


class WorkingState:
    """A copy of the state that one step changes, indexed by subject."""

    def __init__(self, state: AlarmState) -> None:
        self.firing = {firing.subject: firing for firing in state.firing}
        self.accepted = {acceptance.subject: acceptance for acceptance in state.acceptances}
        self.retired = dict(state.retired)
        self.silences = dict(state.silences)
        self.announced = self._of_firing(state.announcements)
        self._episodes: dict[Subject, list[Episode]] = {}
        for episode in state.episodes:
            self._episodes.setdefault(episode.subject, []).append(episode)

    def state(self, forget_before: float) -> AlarmState:
        return AlarmState(
            list(self.firing.values()),
            [found for own in self._episodes.values() for found in own if found.end > forget_before],
            [found for found in self.accepted.values() if found.until > forget_before],
            {version: time for version, time in self.retired.items() if time > forget_before},
            dict(self.silences),
            list(self._of_firing(self.announced.values()).values()),
        )

    def _of_firing(self, announcements: Iterable[Announcement]) -> dict[Subject, Announcement]:
        listed = {subject.listed_as for subject in self.firing}
        return {own.subject.listed_as: own for own in announcements if own.subject.listed_as in listed}

    def parts_firing(self, whole: Subject) -> list[Subject]:
        """The segments or classes of a subject that have an alarm of their own."""
        return [subject for subject in self.firing if subject != whole and subject.whole == whole]

    def end(self, subject: Subject, time: float, reference: float | None = None) -> None:
        episode = Episode(subject, self.firing.pop(subject).since, time, reference)
        self._episodes[subject] = [*self._episodes.get(subject, ()), episode][-_EPISODES_KEPT:]

    def listed(self, subject: Subject) -> list[Firing]:
        """What one listed alarm is made of: its overall fall, and then its segments', the deepest first."""
        found = [own for key, own in self.firing.items() if key.listed_as == subject]
        return sorted(found, key=lambda own: (own.subject != subject, own.value - own.reference))

    def move(self, listed: Subject, version: str | None, **changes: Any) -> None:
        """Hand a listed alarm to another version, or to the model."""
        for firing in self.listed(listed):
            moved = self.firing.pop(firing.subject).subject.of_version(version)
            self.firing[moved] = replace(firing, subject=moved, **changes)
        if last := self.announced.pop(listed, None):
            self.announced[listed.of_version(version)] = replace(
                last, subject=last.subject.of_version(version)
            )

    def drop(self, listed: Subject) -> None:
        for firing in self.listed(listed):
            del self.firing[firing.subject]
        self.announced.pop(listed, None)

    def episodes_of(self, subject: Subject) -> Iterable[Episode]:
        """The model and its versions share their past, so that neither finds the other's fall again."""
        for own, episodes in self._episodes.items():
            if own.overlaps(subject) and own in (
                subject.of_version(own.version),
                Subject(own.kind, own.version),
            ):
                yield from episodes

    def last_episode(self, subject: Subject) -> Episode | None:
        own = (x for x in self.episodes_of(subject) if x.subject.of_version(subject.version) == subject)
        return max(own, key=lambda found: found.end, default=None)

    def acceptance(self, subject: Subject) -> Acceptance | None:
        """The latest that holds for a subject."""
        own = (found for found in self.accepted.values() if found.subject.overlaps(subject))
        return max(own, key=lambda found: (found.until, found.level_since), default=None)

    def watched_from(self, subject: Subject) -> float:
        """The earliest time at which a new alarm may begin."""
        acceptance = self.acceptance(subject)
        return max(
            self.retired.get(subject.version or "", 0.0),
            acceptance.until if acceptance else 0.0,
            *(episode.end for episode in self.episodes_of(subject)),
        )

    def turning_points(self, whole: Subject) -> tuple[float, ...]:
        """The times that a subject's references and runs start or end at."""
        times = [time for episode in self.episodes_of(whole) for time in (episode.start, episode.end)]
        if firing := self.firing.get(whole):
            times += [firing.since, firing.reference_from or firing.since, firing.fell_again_at]
            times += [firing.level_since or firing.since]
        for acceptance in self.accepted.values():
            if acceptance.subject.whole.overlaps(whole):
                times += [acceptance.level_since, acceptance.until]
        return tuple(times)

    def last_good_period(self, subject: Subject, starts: Array, ends: Array) -> Array:
        """A mask of the periods before a fall that had no recovery, and since any accepted one."""
        acceptance = self.acceptance(subject)
        falls = [own.start for own in self.episodes_of(subject) if own.end > starts[-1]]
        falls += [self.firing[own].since for own in {subject, subject.whole} & self.firing.keys()]
        good: Array = (starts >= (acceptance.level_since if acceptance else 0)) & (
            ends <= min(falls, default=np.inf)
        )
        return good
