"""One model's state, and what settings and time do to it."""

import math
from dataclasses import dataclass, field
from itertools import takewhile

from scorewatch.config import Limits, ModelSettings
from scorewatch.counts.buckets import Bucket
from scorewatch.counts.features import FeatureBucket
from scorewatch.counts.feed import Feed
from scorewatch.counts.recent import RecentResults
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.timeline import DAY, MINUTE, WIDTHS, Timeline, ages_kept, width_for
from scorewatch.engine.accumulator import Accumulator, predictions_in
from scorewatch.engine.aging import AgingClock
from scorewatch.engine.features import FeatureCounter
from scorewatch.engine.join import Join, Repeats
from scorewatch.engine.matching import RecentIds
from scorewatch.engine.slice_registry import SliceRegistry
from scorewatch.errors import ConfigError
from scorewatch.events import shown
from scorewatch.tasks.base import Task
from scorewatch.tasks.registry import make_task


@dataclass
class Counters:
    """What a model has once a prediction has shown its task."""

    outcomes: Accumulator
    features: FeatureCounter

    @property
    def nbytes(self) -> int:
        return self.outcomes.nbytes + self.features.nbytes


@dataclass(eq=False)
class Model:
    name: str
    settings: ModelSettings
    limits: Limits
    join: Join
    slices: SliceRegistry
    feed: Feed
    clock: AgingClock
    # By key, such as the state of its alarms.
    metadata: dict[str, bytes]
    # By client, the events that it has said it lost.
    client_drops: dict[str, int]
    counters: Counters | None = None
    # The buckets and runs that the last checkpoint has.
    saved: set[object] = field(default_factory=set)
    recent_ids: RecentIds = field(default_factory=RecentIds)

    def __post_init__(self) -> None:
        settings = self.settings
        self._horizon, self._retention = settings.horizon_seconds, settings.retention_seconds
        self._ages = ages_kept(settings)
        self._hold_step = min(width_for(self._horizon), MINUTE)
        self._advanced_to = self._forgot_on_day = -1
        is_each = settings.repeated_ids == "each"
        self.repeats = Repeats(0 if is_each else self._horizon * 1000, inherits=is_each)

    @property
    def task(self) -> Task | None:
        """None until a prediction has been counted."""
        return self.counters.outcomes.task if self.counters else None

    @property
    def expected_task(self) -> Task | None:
        declared = self.settings.declared_task
        return self.task or (make_task(declared, self.settings) if declared else None)

    def counters_for(self, task: Task) -> Counters:
        """They are made for this task if there are none yet."""
        if self.counters is None:
            timeline = self._timeline(Timeline())
            self.counters = Counters(
                Accumulator(task, self.slices, self.feed, timeline), FeatureCounter(timeline)
            )
        return self.counters

    def task_under(self, settings: ModelSettings) -> Task | None:
        """The task with new settings. Raises ConfigError if the stored counts would mean something else."""
        if self.task is None:
            return None
        changed = ["task"]
        if settings.declared_task in (None, self.task.name):
            task = make_task(self.task.name, settings, self.task.classes)
            meant = self.task.schema.meaning
            changed = [name for name, value in task.schema.meaning.items() if value != meant[name]]
            if not changed:
                return task
        before = self.task.name if changed == ["task"] else getattr(self.settings, changed[0])
        raise ConfigError(
            f"the stored counts of model {shown(self.name)} were made with {changed[0]} "
            f"{'not set' if before is None else f'= {shown(before)}'}, and would mean something else now. "
            "Restore that setting. To change it, log under a new model name, or first remove the model "
            "with DELETE /v1/models/NAME."
        )

    def configure(self, settings: ModelSettings, limits: Limits) -> None:
        if self.counters and (task := self.task_under(settings)):
            self.counters.outcomes.flush()
            self.counters.outcomes.task = task
        self.settings, self.limits = settings, limits
        self.__post_init__()

    def keep_periods_apart(self, seconds: int) -> None:
        """For a log file: no bucket will widen so far that it straddles two periods of this length."""
        widest = max(width for width in WIDTHS if seconds % width == 0)
        self._ages = [
            2**40 if width >= widest else age for width, age in zip(WIDTHS, self._ages, strict=False)
        ]

    def held_from(self, received: float) -> int:
        # Rounded up, so that waiting labels become orphans in stretches, and none before its horizon.
        return math.ceil(received / self._hold_step) * self._hold_step

    def _timeline(self, timeline: Timeline) -> Timeline:
        return self.clock.advanced(timeline, self._ages)

    def advance(self, now: float, believed: int = 0) -> None:
        """Do what time alone does. A replay is told what was `believed`, as it has not seen the time pass."""
        self.clock.believed = max(self.clock.believed, believed)
        second = math.floor(now)
        if second == self._advanced_to:
            return
        self._advanced_to, aged_to = second, self.clock.follow(second, self._retention)
        self.feed.orphans += self.join.take_orphans(aged_to - self._horizon)
        oldest = aged_to - self._retention
        if self.counters is None:
            self.join.expire(oldest)
            return
        outcomes = self.counters.outcomes
        outcomes.advance(self._timeline(outcomes.timeline), oldest)
        outcomes.trim(self.limits.class_score_megabytes * 1_000_000)
        self.counters.features.advance(outcomes.timeline, oldest)
        self.join.expire(outcomes.timeline.floor(oldest))
        if aged_to // DAY != self._forgot_on_day:
            self._forgot_on_day = aged_to // DAY
            outcomes.flush()
            self.slices.forget(self._forgot_on_day * DAY - max(self._retention, self._horizon) - 2 * DAY)
            names = set(self.slices.slices.version_names)
            self.feed.versions = {name: own for name, own in self.feed.versions.items() if name in names}

    def snapshot(self, now: float, recent: RecentResults | None = None) -> Snapshot:
        self.advance(now)
        timeline = self._timeline(Timeline())
        buckets: tuple[Bucket, ...] = ()
        features: tuple[FeatureBucket, ...] = ()
        held, oldest = 0, now - self._retention
        if self.counters:
            timeline, buckets = self.counters.outcomes.timeline, self.counters.outcomes.buckets()
            features = self.counters.features.buckets()
            gone = takewhile(lambda own: own.end <= oldest or own.start < self.feed.forgotten_before, buckets)
            held = self.counters.outcomes.predictions - predictions_in(gone)
        if self.clock.landed is not None:
            # They are kept in case the clock comes back.
            buckets = tuple(own for own in buckets if own.end > oldest)
            features = tuple(own for own in features if own.end > oldest)
        feed, task = self.feed.copy(), self.expected_task
        feed.waiting_labels = self.join.waiting_labels
        feed.held_predictions = held
        snapshot = Snapshot(
            self.name,
            self.settings,
            now,
            task.schema if task else None,
            timeline,
            buckets,
            self.slices.slices,
            feed,
            dict(self.metadata),
            features=features,
            limits=self.limits,
            id_shapes=self.recent_ids.shapes(self.join),
            recent=recent or RecentResults(),
        )
        return task.case_rules.as_meant(snapshot) if task else snapshot
