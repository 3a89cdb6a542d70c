"""One model: the way of an event from its checks, through the join, to the counts."""

import math
from collections import deque
from collections.abc import Iterable
from copy import deepcopy

import numpy as np

from scorewatch.config import Limits, ModelSettings
from scorewatch.counts.feed import Feed, KindFeed, VersionFeed, add_count
from scorewatch.counts.timeline import DAY, MINUTE, Timeline, ages_kept, width_for
from scorewatch.engine.join import UNTIMED, Change, Join, select
from scorewatch.engine.ledger import Ledger
from scorewatch.engine.records import Ingest, Outcome
from scorewatch.engine.slicer import Slicer, SlicerState
from scorewatch.engine.snapshot import Snapshot
from scorewatch.errors import ConfigError
from scorewatch.events import MAX_AHEAD_SECONDS, iso, shown
from scorewatch.intake.batches import Batch, Labels, Predictions, Refusals
from scorewatch.stats.arrays import Array, compact
from scorewatch.tasks.base import Rows, Task
from scorewatch.tasks.registry import implied_task, make_task

# Against limits.held_events, this much of a long score list or ranking counts as one more event.
_BYTES_AN_EVENT = 64
_CLIENTS_REMEMBERED = 10_000


class Stores:
    """What a model has once its task is known."""

    def __init__(self, task: Task, slicer: Slicer, feed: Feed) -> None:
        self.join = Join(task)
        self.ledger = Ledger(task, slicer, feed)


class EarlyLabels:
    """Labels that came before anything showed the task. They are checked when something does."""

    def __init__(self, batches: Iterable[tuple[float, Labels]] = ()) -> None:
        self.batches = deque(batches)
        self.count = sum(len(batch) for _, batch in self.batches)

    def add(self, hold_from: float, batch: Labels) -> None:
        self.batches.append((hold_from, batch))
        self.count += len(batch)

    def release(self, until: float) -> int:
        before = self.count
        while self.batches and self.batches[0][0] <= until:
            self.count -= len(self.batches.popleft()[1])
        return before - self.count


class Model:
    def __init__(self, name: str, settings: ModelSettings, limits: Limits) -> None:
        self.name = name
        self.feed = Feed()
        self.slicer = Slicer(SlicerState())
        self.stores: Stores | None = None
        self.early_labels = EarlyLabels()
        self.memos: dict[str, bytes] = {}
        self.client_drops: dict[str, int] = {}
        self.configure(settings, limits)

    @property
    def task(self) -> Task | None:
        return self.stores.ledger.task if self.stores else None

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
        if self.stores and (task := self.task_under(settings)):
            self.stores.ledger.settle()
            self.stores.ledger.task = task
        self.settings, self._limits = settings, limits
        self._horizon, self._retention = settings.horizon_seconds, settings.retention_seconds
        self._ages = ages_kept(settings)
        self._hold_step = min(width_for(self._horizon), MINUTE)
        self._advanced_to = self._forgot_on_day = -1

    @property
    def held(self) -> int:
        """How much the model counts against limits.held_events."""
        if self.stores is None:
            return self.early_labels.count
        ids, predictions = self.stores.join.ids, self.stores.join.predictions
        return (
            max(ids.count, predictions.count)
            + (ids.object_bytes + predictions.object_bytes) // _BYTES_AN_EVENT
        )

    def _hold_from(self, received: float) -> int:
        # Rounded up, so that ids go in stretches and none before its horizon.
        return math.ceil(received / self._hold_step) * self._hold_step

    def advance(self, now: float) -> None:
        """Do what time alone does. The result is the same however often it is called on the way."""
        second = math.floor(now)
        if second == self._advanced_to:
            return
        self._advanced_to = second
        until = second - self._horizon
        if self.stores is None:
            self.feed.orphans += self.early_labels.release(until)
            return
        self.feed.orphans += self.stores.join.release(until)
        ledger = self.stores.ledger
        ledger.advance(ledger.timeline.advanced(second, self._ages), second - self._retention)
        if second // DAY != self._forgot_on_day:
            self._forgot_on_day = second // DAY
            ledger.settle()
            self.slicer.forget(self._forgot_on_day * DAY - max(self._retention, self._horizon) - 2 * DAY)
            names = set(self.slicer.slices.version_names)
            self.feed.versions = {name: own for name, own in self.feed.versions.items() if name in names}

    def ingest(self, record: Ingest) -> Outcome:
        batch, received = record.batch, record.received
        self.advance(received)
        outcome = Outcome(np.zeros(len(batch), bool), Refusals())
        feed = self.feed.predictions if isinstance(batch, Predictions) else self.feed.labels
        if len(batch):
            self._refuse_times(batch, received, outcome.refusals)
            if isinstance(batch, Predictions):
                self._add_predictions(batch, received, outcome)
            else:
                self._add_labels(batch, received, outcome)
        for cause, count in record.refused.items():
            add_count(feed.refused, cause, count)
        _note_outcome(feed, outcome)
        fresh = outcome.refusals.kept(len(batch)) & ~outcome.duplicates
        if fresh.any():
            feed.last_received = received
            feed.newest_time = max(feed.newest_time or 0, int(batch.times[fresh].max()) / 1000)
        return outcome

    def _refuse_times(self, batch: Batch, received: float, refusals: Refusals) -> None:
        refuse_times(batch, received, self.settings, refusals)
        if self.stores and isinstance(batch, Predictions) and (dropped := self.stores.ledger.dropped_before):
            refusals.add(
                np.flatnonzero(batch.times < dropped * 1000),
                "timestamp",
                f"timestamp is before {iso(dropped)}, up to which this model's counts have passed their "
                "retention and are gone: load older history under another model name",
            )

    def _open(self, task: Task, now: float) -> Stores:
        self.stores = Stores(task, self.slicer, self.feed)
        self.stores.ledger.timeline = Timeline().advanced(math.floor(now), self._ages)
        early, self.early_labels = self.early_labels, EarlyLabels()
        for hold_from, batch in early.batches:
            outcome = Outcome(np.zeros(len(batch), bool), Refusals())
            self._add_labels(batch, hold_from, outcome)
            _note_outcome(self.feed.labels, outcome, counted_as_stored=True)
        return self.stores

    def _admit(
        self, batch: Predictions, received: float, refusals: Refusals
    ) -> tuple[Stores, Rows, Array] | None:
        """A batch with no good event settles nothing, not even the task."""
        if len(refusals) == len(batch):
            return None
        task = self.task
        if task is None:
            name = self.settings.declared_task or implied_task(batch[refusals.kept(len(batch))])
            try:
                task = make_task(name, self.settings)
            except ConfigError as error:
                refusals.add(np.arange(len(batch)), "task", f"this model's settings do not fit it: {error}")
                return None
        rows = task.admit_predictions(batch, refusals)
        versions = self.slicer.version_codes(batch.version, refusals, self._limits)
        if len(refusals) == len(batch):
            return None
        rows["time"] = (batch.times // 1000).astype(np.uint32)
        return self.stores or self._open(task, received), rows, versions

    def _add_predictions(self, batch: Predictions, received: float, outcome: Outcome) -> None:
        if (admitted := self._admit(batch, received, outcome.refusals)) is None:
            return
        stores, rows, versions = admitted
        join, hold_from = stores.join, self._hold_from(received)
        good = outcome.refusals.kept(len(batch))
        id_slots = join.claim(batch[good], hold_from)
        repeated = join.repeated_predictions(id_slots, versions[good], self.slicer.version_of_slice)
        outcome.duplicates[good] = repeated
        if not repeated.all():
            fresh = good & ~outcome.duplicates
            rows = self._placed(batch[fresh], select(rows, fresh), versions[fresh], received)
            stores.ledger.add(join.add_predictions(id_slots[~repeated], rows, hold_from))

    def _placed(self, batch: Predictions, rows: Rows, versions: Array, received: float) -> Rows:
        """Give new predictions their slices, and note them in the feed."""
        codes, positions = compact(versions)
        for position, code in enumerate(codes.tolist()):
            times = rows["time"] if len(codes) == 1 else rows["time"][positions == position]
            own = self.feed.versions.setdefault(self.slicer.version_name(code), VersionFeed())
            first, last = int(times.min()), int(times.max())
            own.predictions += len(times)
            own.first_time = first if own.first_time is None else min(own.first_time, first)
            own.last_time = max(own.last_time or 0, last)
        return rows | {"slice": self.slicer.slice_codes(batch, received, self._limits)}

    def _add_labels(self, batch: Labels, received: float, outcome: Outcome) -> None:
        declared = self.settings.declared_task
        task = self.task or (make_task(declared, self.settings) if declared else None)
        labels = task.admit_labels(batch, outcome.refusals) if task else np.zeros(0)
        good = outcome.refusals.kept(len(batch))
        if not good.any():
            return
        if task is None:
            self.early_labels.add(self._hold_from(received), batch[good])
            return
        stores, batch = self.stores or self._open(task, received), batch[good]
        id_slots = stores.join.claim(batch, self._hold_from(received))
        outcome.duplicates[good], changes = stores.join.add_labels(id_slots, batch, labels[good])
        stores.ledger.add(changes)

    def count_joined(
        self, batch: Predictions, labels: Labels, has_label: Array, now: float
    ) -> tuple[Refusals, Refusals]:
        """Count predictions whose ids are known to be unique, and their labels, without holding them.

        `labels` has one event for each True in `has_label`. Returns the refusals of the two batches; a
        prediction whose label is refused counts as unlabelled. No record holds this, so it is not durable.
        """
        self.advance(now)
        refusals, label_refusals = Refusals(), Refusals()
        self._refuse_times(batch, now, refusals)
        if (admitted := self._admit(batch, now, refusals)) is None:
            return refusals, label_refusals
        stores, rows, versions = admitted
        values = stores.ledger.task.admit_labels(labels, label_refusals)
        good = refusals.kept(len(batch))
        usable = label_refusals.kept(len(labels)) & good[has_label]
        joined = np.zeros(len(batch), bool)
        joined[has_label] = usable
        rows, joined = self._placed(batch[good], select(rows, good), versions[good], now), joined[good]
        label_rows = {"label": values, "label_time": np.where(labels.untimed, UNTIMED, labels.times // 1000)}
        stores.ledger.add(
            [Change(select(rows, ~joined), 1), Change(select(rows, joined) | select(label_rows, usable), 1)]
        )
        return refusals, label_refusals

    def note_client_drops(self, client: str, total: int) -> None:
        known = self.client_drops.pop(client, 0)
        self.feed.dropped_by_clients += max(total - known, 0)
        self.client_drops[client] = max(total, known)
        if len(self.client_drops) > _CLIENTS_REMEMBERED:
            del self.client_drops[next(iter(self.client_drops))]

    def snapshot(self, now: float) -> Snapshot:
        self.advance(now)
        stores = self.stores
        buckets = stores.ledger.buckets() if stores else ()
        feed = deepcopy(self.feed)
        feed.held_predictions = stores.join.predictions.count if stores else 0
        feed.waiting_labels = stores.join.waiting_labels if stores else self.early_labels.count
        declared = self.settings.declared_task
        task = self.task or (make_task(declared, self.settings) if declared else None)
        timeline = stores.ledger.timeline if stores else Timeline().advanced(now, self._ages)
        return Snapshot(
            self.name, self.settings, now, task, timeline, buckets, self.slicer.slices, feed, dict(self.memos)
        )


def refuse_times(batch: Batch, received: float, settings: ModelSettings, refusals: Refusals) -> None:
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


def _note_outcome(feed: KindFeed, outcome: Outcome, *, counted_as_stored: bool = False) -> None:
    duplicates = int(np.count_nonzero(outcome.duplicates))
    feed.duplicates += duplicates
    for refusal in outcome.refusals.values():
        add_count(feed.refused, refusal.cause, 1)
    if not counted_as_stored:
        feed.stored += len(outcome.duplicates) - duplicates - len(outcome.refusals)
