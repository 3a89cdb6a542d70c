"""One model: the way of an event from its checks, through the join, to the counts."""

import math
from collections.abc import Callable

import numpy as np

from scorewatch.config import Limits, ModelSettings
from scorewatch.counts.arrivals import Arrivals, add_arrivals, hour_of
from scorewatch.counts.feed import Feed, KindFeed, VersionFeed, add_count
from scorewatch.counts.recent import RecentResults
from scorewatch.counts.snapshot import IdShapes, Snapshot
from scorewatch.counts.timeline import DAY, MINUTE, Timeline, ages_kept, width_for
from scorewatch.engine.accumulator import Accumulator
from scorewatch.engine.checkpoint import Parts, ReadPart, SavedModel
from scorewatch.engine.codec import decode
from scorewatch.engine.join import UNTIMED, Change, Join, select
from scorewatch.engine.kept import Counted, Kept, kept_labels, kept_predictions
from scorewatch.engine.matching import RecentIds, class_groups, note_labels, note_predictions
from scorewatch.engine.provisional_classes import ProvisionalClasses
from scorewatch.engine.records import Ingest, Outcome
from scorewatch.engine.slice_registry import SliceRegistry, SliceRegistryState
from scorewatch.engine.stores import EarlyLabels, JoinedStore
from scorewatch.errors import ConfigError
from scorewatch.events import MAX_AHEAD_SECONDS, iso, shown
from scorewatch.intake.batches import CheckedBatch, Labels, Predictions, Refusals
from scorewatch.intake.features import with_categories
from scorewatch.stats.arrays import Array, compact
from scorewatch.tasks.base import Rows, Task
from scorewatch.tasks.registry import implied_task, make_task

_CLIENTS_REMEMBERED = 10_000


class Model:
    """One model's state: what it holds, what it has counted, and the metadata that is stored with it."""

    def __init__(
        self,
        name: str,
        settings: ModelSettings,
        limits: Limits,
        read: ReadPart | None = None,
        *,
        offline: bool = False,
    ) -> None:
        """`read` gives the parts of a checkpoint.

        An `offline` model counts a file. It takes events of any time, and nothing in it ages. Its
        predictions come with `bucket_keys`: small numbers that, instead of their times, choose their buckets.
        """
        # A model that was removed after the checkpoint may have been purged from it.
        state = read("state") if read else None
        saved = decode(state, SavedModel) if state else SavedModel(Feed(), SliceRegistryState(), [], {}, {})
        self.name, self._offline = name, offline
        self.feed, self.metadata, self.client_drops = saved.feed, saved.metadata, saved.client_drops
        # What the batch in hand adds to the kept rows.
        self._kept: list[Kept] = []
        self.slices = SliceRegistry(saved.slices)
        self._provisional, self._recent_ids = ProvisionalClasses(saved.provisional_classes), RecentIds()
        self.store: EarlyLabels | JoinedStore = EarlyLabels(saved.early_labels)
        if read and saved.store:
            task = make_task(saved.store.task, settings, saved.store.classes)
            self.store = JoinedStore.restored(task, self.slices, self.feed, saved.store, read)
        self._use(settings, limits)

    @property
    def task(self) -> Task | None:
        """None until an event has been counted."""
        return self.store.accumulator.task if isinstance(self.store, JoinedStore) else None

    def _known_task(self) -> Task | None:
        declared = self.settings.declared_task
        return self.task or (make_task(declared, self.settings) if declared else None)

    def task_under(self, settings: ModelSettings) -> Task | None:
        """The task with new settings. Raises ConfigError if the stored counts would mean something else."""
        if self.task is None:
            return None
        changed = ["task"]
        if settings.declared_task in (None, self.task.name):
            task = make_task(self.task.name, settings, self.task.classes)
            changed = [name for name, value in task.meaning().items() if value != self.task.meaning()[name]]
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
        if isinstance(self.store, JoinedStore) and (task := self.task_under(settings)):
            self.store.accumulator.flush()
            self.store.accumulator.task = task
        self._use(settings, limits)

    def _use(self, settings: ModelSettings, limits: Limits) -> None:
        self.settings, self._limits = settings, limits
        self._horizon, self._retention = settings.horizon_seconds, settings.retention_seconds
        self._ages = ages_kept(settings)
        self._hold_step = min(width_for(self._horizon), MINUTE)
        self._advanced_to = self._forgot_on_day = -1

    def _hold_from(self, received: float) -> int:
        # Rounded up, so that ids go in stretches and none before its horizon.
        return math.ceil(received / self._hold_step) * self._hold_step

    def advance(self, now: float) -> None:
        """Do what time alone does. The result is the same however often it is called on the way."""
        second = math.floor(now)
        if second == self._advanced_to or self._offline:
            return
        self._advanced_to = second
        until = second - self._horizon
        self.feed.orphans += self.store.release(until)
        if isinstance(self.store, EarlyLabels):
            return
        accumulator = self.store.accumulator
        accumulator.advance(accumulator.timeline.advanced(second, self._ages), second - self._retention)
        accumulator.trim(self._limits.class_score_megabytes * 1_000_000)
        self.store.features.advance(accumulator.timeline, second - self._retention)
        if second // DAY != self._forgot_on_day:
            self._forgot_on_day = second // DAY
            accumulator.flush()
            self.slices.forget(self._forgot_on_day * DAY - max(self._retention, self._horizon) - 2 * DAY)
            names = set(self.slices.slices.version_names)
            self.feed.versions = {name: own for name, own in self.feed.versions.items() if name in names}
            self._provisional.expire(self.store, self._forgot_on_day * DAY - self._horizon - MINUTE)

    def ingest(self, record: Ingest, bucket_keys: Array | None = None) -> Outcome:
        batch, received = self._typed(record.batch), record.received
        self.advance(received)
        outcome = Outcome(np.zeros(len(batch), bool), Refusals())
        feed = self.feed.predictions if isinstance(batch, Predictions) else self.feed.labels
        if len(batch):
            self._refuse_times(batch, received, outcome.refusals)
            if isinstance(batch, Predictions):
                self._add_predictions(batch, received, outcome, bucket_keys)
            else:
                self._add_labels(batch, received, outcome)
        _note_refusals(feed, received, record.refused, record.reasons)
        _note_outcome(feed, outcome, received)
        fresh = outcome.refusals.kept(len(batch)) & ~outcome.duplicates
        if fresh.any():
            feed.last_received = received
            feed.newest_time = max(feed.newest_time or 0, int(batch.times[fresh].max()) / 1000)
        kept, self._kept = tuple(self._kept), []
        return outcome._replace(kept=kept) if kept else outcome

    def note_ids(self, batch: CheckedBatch, text_of: Callable[[int], str]) -> None:
        """Keep a few ids of a batch that was just ingested, in memory only, for a warning to show."""
        self._recent_ids.note(
            batch, text_of, self.store.join if isinstance(self.store, JoinedStore) else None
        )

    def _typed(self, batch: Predictions | Labels) -> Predictions | Labels:
        return with_categories(batch, self.settings.categorical) if isinstance(batch, Predictions) else batch

    def _refuse_times(self, batch: CheckedBatch, received: float, refusals: Refusals) -> None:
        if self._offline:
            return
        refuse_times(batch, received, self.settings, refusals)
        dropped = self.store.accumulator.dropped_before if isinstance(self.store, JoinedStore) else 0
        if dropped and isinstance(batch, Predictions):
            refusals.add(
                np.flatnonzero(batch.times < dropped * 1000),
                "timestamp",
                f"timestamp is before {iso(dropped)}, up to which this model's counts have passed their "
                "retention and are gone: load older history under another model name",
            )

    def _joined(self, task: Task, now: float) -> JoinedStore:
        """The store, which is opened for this task if it has none yet."""
        if isinstance(early := self.store, JoinedStore):
            return early
        timeline = Timeline() if self._offline else Timeline().advanced(math.floor(now), self._ages)
        store = self.store = JoinedStore(Join(task), Accumulator(task, self.slices, self.feed, timeline))
        for hold_from, batch in early.batches:
            outcome = Outcome(np.zeros(len(batch), bool), Refusals())
            self._add_labels(batch, hold_from, outcome)
            _note_outcome(self.feed.labels, outcome, now, counted_as_stored=True)
        return store

    def _admit(
        self, batch: Predictions, received: float, refusals: Refusals, bucket_keys: Array | None
    ) -> tuple[JoinedStore, Rows, Array] | None:
        """A batch with no good event settles nothing, not even the task."""
        if len(refusals) == len(batch):
            return None
        task = self.task
        if task is None:
            name = self.settings.declared_task or implied_task(
                batch[refusals.kept(len(batch))], self.settings
            )
            try:
                task = make_task(name, self.settings)
            except ConfigError as error:
                refusals.add(np.arange(len(batch)), "task", f"this model's settings do not fit it: {error}")
                return None
        task, rows = self._provisional.admit_predictions(self.store, task, batch, refusals)
        versions = self.slices.version_codes(batch, received, refusals, self._limits, self.feed.versions)
        if len(refusals) == len(batch):
            return None
        rows["time"] = (batch.times // 1000 if bucket_keys is None else bucket_keys).astype(np.uint32)
        return self._joined(task, received), rows, versions

    def _add_predictions(
        self, batch: Predictions, received: float, outcome: Outcome, bucket_keys: Array | None
    ) -> None:
        if (admitted := self._admit(batch, received, outcome.refusals, bucket_keys)) is None:
            return
        store, rows, versions = admitted
        join, hold_from = store.join, self._hold_from(received)
        good = outcome.refusals.kept(len(batch))
        may_meet_labels = join.waiting_labels > 0
        id_slots = join.claim(batch[good], hold_from)
        if may_meet_labels:
            note_predictions(join, self.feed.labels.hours, id_slots, received)
        repeated = join.repeated_predictions(id_slots, versions[good], self.slices.version_of_slice)
        outcome.duplicates[good] = repeated
        if not repeated.all():
            fresh = good & ~outcome.duplicates
            rows = self._placed(batch[fresh], select(rows, fresh), versions[fresh], received)
            changes = join.add_predictions(id_slots[~repeated], rows, hold_from)
            self._provisional.confirm_joined(changes)
            store.accumulator.add(changes)
            if batch.ids is not None and self.settings.keep_rows:
                first_key, oldest = (
                    self.feed.predictions.stored + 1,
                    received - self.settings.keep_rows_seconds,
                )
                task, slots = store.accumulator.task, id_slots[~repeated]
                counted = Counted(store.features.names, self.slices.segment_values)
                self._kept += kept_predictions(
                    join, task, batch[fresh], rows, slots, first_key, oldest, counted
                )

    def _placed(self, batch: Predictions, rows: Rows, versions: Array, received: float) -> Rows:
        """Give new predictions their slices, note them in the feed, and count their features."""
        if batch.features and isinstance(store := self.store, JoinedStore):
            levels = store.accumulator.task.output_levels(rows)
            store.features.add(batch.features, batch.version, rows["time"], levels)
        codes, positions = compact(versions)
        for position, code in enumerate(codes.tolist()):
            times = batch.times if len(codes) == 1 else batch.times[positions == position]
            own = self.feed.versions.setdefault(self.slices.version_name(code), VersionFeed())
            first, last = int(times.min()) // 1000, int(times.max()) // 1000
            own.predictions += len(times)
            own.first_time = first if own.first_time is None else min(own.first_time, first)
            own.last_time = max(own.last_time or 0, last)
        return rows | self.slices.slice_columns(batch, received, self._limits)

    def _add_labels(self, batch: Labels, received: float, outcome: Outcome) -> None:
        task, labels = self._known_task(), np.zeros(0)
        if task:
            task, labels = self._provisional.admit_labels(self.store, task, batch, outcome.refusals)
        good = outcome.refusals.kept(len(batch))
        if not good.any():
            return
        if task is None:
            assert isinstance(self.store, EarlyLabels)
            self.store.add(self._hold_from(received), batch[good])
            return
        store, batch = self._joined(task, received), batch[good]
        id_slots = store.join.claim(batch, self._hold_from(received))
        labels = labels[good]
        repeated, changes = store.join.add_labels(id_slots, batch, labels)
        outcome.duplicates[good] = repeated
        groups = class_groups(batch, labels)[~repeated]
        note_labels(store.join, self.feed.labels.hours, id_slots[~repeated], groups, received)
        self._provisional.confirm_joined(changes)
        self._provisional.count(labels, received)
        store.accumulator.add(changes)
        self._kept += kept_labels(store.join, task, id_slots[~repeated])

    def count_joined(
        self,
        batch: Predictions,
        labels: Labels,
        has_label: Array,
        now: float,
        bucket_keys: Array | None = None,
    ) -> tuple[Refusals, Refusals]:
        """Count predictions whose ids are known to be unique, and their labels, without holding them.

        `labels` has one event for each True in `has_label`. Returns the refusals of the two batches; a
        prediction whose label is refused counts as unlabelled. No record holds this, so it is not durable.
        """
        self.advance(now)
        batch = with_categories(batch, self.settings.categorical)
        refusals, label_refusals = Refusals(), Refusals()
        self._refuse_times(batch, now, refusals)
        if (admitted := self._admit(batch, now, refusals, bucket_keys)) is None:
            return refusals, label_refusals
        store, rows, versions = admitted
        values = store.accumulator.task.admit_labels(labels, label_refusals)
        good = refusals.kept(len(batch))
        usable = label_refusals.kept(len(labels)) & good[has_label]
        joined = np.zeros(len(batch), bool)
        joined[has_label] = usable
        rows, joined = self._placed(batch[good], select(rows, good), versions[good], now), joined[good]
        label_rows = {"label": values, "label_time": np.where(labels.untimed, UNTIMED, labels.times // 1000)}
        store.accumulator.add(
            [Change(select(rows, ~joined), 1), Change(select(rows, joined) | select(label_rows, usable), 1)]
        )
        return refusals, label_refusals

    def note_client_drops(self, client: str, total: int) -> None:
        known = self.client_drops.pop(client, 0)
        self.feed.dropped_by_clients += max(total - known, 0)
        self.client_drops[client] = max(total, known)
        if len(self.client_drops) > _CLIENTS_REMEMBERED:
            del self.client_drops[next(iter(self.client_drops))]

    def snapshot(self, now: float, recent: RecentResults | None = None) -> Snapshot:
        self.advance(now)
        store = self.store
        if isinstance(store, JoinedStore):
            timeline, buckets = store.accumulator.timeline, store.accumulator.buckets()
            features = store.features.buckets()
            shapes = self._recent_ids.shapes(store.join)
        else:
            timeline, buckets, features, shapes = Timeline().advanced(now, self._ages), (), (), IdShapes()
        feed = self.feed.copy()
        feed.held_predictions, feed.waiting_labels = store.held_predictions, store.waiting_labels
        task, slices, metadata = self._known_task(), self.slices.slices, dict(self.metadata)
        return Snapshot(
            self.name,
            self.settings,
            now,
            task,
            task.schema if task else None,
            timeline,
            buckets,
            slices,
            feed,
            metadata,
            held=store.held,
            features=features,
            limits=self._limits,
            example_ids=shapes,
            recent=recent or RecentResults(),
        )

    def take_changes(self) -> Parts:
        """The parts of a checkpoint. Those marked as unchanged refer to what the last call gave."""
        store, parts = self.store.take_changes() if isinstance(self.store, JoinedStore) else (None, {})
        early = list(self.store.batches) if isinstance(self.store, EarlyLabels) else []
        state = SavedModel(
            self.feed.copy(),
            self.slices.state(),
            early,
            dict(self.metadata),
            dict(self.client_drops),
            store,
            self._provisional.state(),
        )
        return {"state": state, **parts}


def refuse_times(batch: CheckedBatch, received: float, settings: ModelSettings, refusals: Refusals) -> None:
    """Refuse the events that are older than the retention, or over an hour ahead."""
    too_old = batch.times < (received - settings.retention_seconds) * 1000
    too_new = batch.times > (received + MAX_AHEAD_SECONDS) * 1000
    for position in np.flatnonzero(too_old | too_new).tolist():
        why = (
            f"is older than the retention of {settings.retention}: raise this model's `retention` to load it"
            if too_old[position]
            else f"is over an hour ahead of the monitor's {iso(received)}: check the clock and the time zone"
        )
        refusals.add(position, "timestamp", f"timestamp {iso(batch.times[position] / 1000)} {why}")


def _note_refusals(feed: KindFeed, received: float, counts: dict[str, int], reasons: dict[str, str]) -> None:
    for cause, count in counts.items():
        add_count(feed.refused, cause, count)
    if counts:
        add_arrivals(feed.hours, hour_of(received), Arrivals(refused=counts, reasons=reasons))


def _note_outcome(
    feed: KindFeed, outcome: Outcome, received: float, *, counted_as_stored: bool = False
) -> None:
    duplicates = int(np.count_nonzero(outcome.duplicates))
    feed.duplicates += duplicates
    _note_refusals(feed, received, *outcome.refusals.tally())
    accepted = len(outcome.duplicates) - len(outcome.refusals)
    feed.stored += 0 if counted_as_stored else accepted - duplicates
    # Early labels were accepted once already, so those that are refused now are taken back.
    if change := -len(outcome.refusals) if counted_as_stored else accepted:
        add_arrivals(feed.hours, hour_of(received), Arrivals(accepted=change))
