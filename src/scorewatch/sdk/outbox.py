"""The bounded queues between the caller and the background threads, and the count of every event's fate."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from scorewatch.errors import ServerError
from scorewatch.events import Kind, shown
from scorewatch.sdk.batch import BATCH_BYTES, Batch, leading, merged, of_rows
from scorewatch.sdk.notices import Notices
from scorewatch.sdk.transport import is_temporary

# Rows up to this size are bounded by their number alone, so that appending one needs no lock.
SMALL_ROW = 512
MAX_LANE_BYTES = 64 * 2**20
MAX_MODELS = 10_000


class Stats(msgspec.Struct, frozen=True):
    """What became of the events of this client, in this process. Each is in exactly one of the four."""

    sent: int
    rejected: int
    dropped: int
    pending: int

    def to_dict(self) -> dict[str, int]:
        return msgspec.structs.asdict(self)


@dataclass(eq=False)
class Losses:
    """How many of a model's events never reached the server, and how many of those it has been told of."""

    total: int = 0
    # The total at the last tick or flush. Reporting only that keeps a run of losses to a request a tick.
    due: int = 0
    reported: int = 0
    # Set when the total was inherited, through the spool, from a client that has ended.
    client_id: str | None = None


@dataclass(eq=False, slots=True, weakref_slot=True)
class Lane:
    """One model's predictions, or its labels. They leave in the order they came, which corrections need."""

    model: str
    kind: Kind
    losses: Losses
    # Any thread may append a small row without the lock, while there are fewer than `unlocked_rows`.
    rows: list[bytes] = field(default_factory=list)
    unlocked_rows: int = 0
    batches: deque[Batch] = field(default_factory=deque)
    # The batches in memory, with the one being sent.
    held_events: int = 0
    held_bytes: int = 0
    bytes_not_due: int = 0
    spooled_events: int = 0
    # Running totals of events, each no more than the one before.
    entered: int = 0
    due: int = 0
    taken: int = 0
    settled: int = 0
    # The last request's failure, and when that request began.
    error: ServerError | None = None
    error_at: float = 0.0

    @property
    def reports_losses(self) -> bool:
        """Every batch carries the model's losses. For want of one, one of its lanes sends an empty batch."""
        return self.kind == "labels" or self.losses.client_id is not None


class Bell:
    """Wakes a thread. Unlike an Event, it is safe to ring from a signal handler or a finalizer."""

    def __init__(self) -> None:
        # Looked up only now, as gevent may have replaced it since this module was imported.
        self._silence = threading.Lock()
        self._silence.acquire()

    def ring(self) -> None:
        with suppress(RuntimeError):  # It has been rung already.
            self._silence.release()

    def wait(self, seconds: float) -> None:
        self._silence.acquire(timeout=max(seconds, 0.001))


class Outbox:
    """Each lane has its own bound, so a model that the server refuses takes no room from the others."""

    def __init__(self, max_queue: int, batch_size: int, flush_interval: float) -> None:
        # Half a queue at most, so that it is being emptied while there is still room.
        self.batch_size = min(batch_size, max(1, max_queue // 2))
        self.predictions: dict[str, Lane] = {}
        self.labels: dict[str, Lane] = {}
        self._inherited: list[Lane] = []
        self.notices = Notices()
        self.closed = False
        # Reentrant, as a signal handler may log while its thread holds the lock. Never held during I/O.
        self.changed = threading.Condition(threading.RLock())
        self._max_queue = max_queue
        self._flush_interval = flush_interval
        self._next_tick = time.monotonic() + flush_interval
        self._bells: list[Bell] = []
        self._sent = self._rejected = self._dropped = 0

    def lanes(self) -> list[Lane]:
        with self.changed:
            return [*self._inherited, *self.predictions.values(), *self.labels.values()]

    def lane(self, model: str, kind: Kind) -> Lane | None:
        """None when there are too many models, as when ids are passed in their place."""
        lanes = self.predictions if kind == "predictions" else self.labels
        if model not in lanes:
            with self.changed:
                if model not in lanes and len(lanes) < MAX_MODELS:
                    losses = Losses()
                    self.predictions[model] = Lane(model, "predictions", losses)
                    self.labels[model] = Lane(model, "labels", losses)
        return lanes.get(model)

    def inherit(self, lanes: list[Lane]) -> None:
        with self.changed:
            self._inherited += lanes
            for lane in lanes:
                self._release(lane)

    def disinherit(self, lanes: list[Lane]) -> None:
        with self.changed:
            self._inherited = [lane for lane in self._inherited if lane not in lanes]

    def stats(self) -> Stats:
        with self.changed:
            pending = sum(len(lane.rows) + lane.entered - lane.settled for lane in self.lanes())
            return Stats(self._sent, self._rejected, self._dropped, pending)

    def new_bell(self) -> Bell:
        self._bells.append(bell := Bell())
        return bell

    def ring(self) -> None:
        for bell in self._bells:
            bell.ring()

    def put_row(self, lane: Lane, row: bytes) -> None:
        """Queue one event, or drop it if there is no room."""
        with self.changed:
            if self.closed:
                self.drop(lane, 1, "the client is closed")
            elif lane.held_events + len(lane.rows) >= self._max_queue or lane.held_bytes >= MAX_LANE_BYTES:
                self.drop(lane, 1, "the queue is full; check the server, raise max_queue or set spool_dir")
            else:
                lane.rows.append(row)
                lane.bytes_not_due += len(row)
                self._release_if_full(lane)

    def put_batch(self, lane: Lane, batch: Batch, patience: float) -> None:
        """Queue a batch, waiting for room. Raises ServerError, with the batch not queued, if none comes."""
        began = time.monotonic()
        with self.changed:
            while not self.closed and not self._has_room(lane, batch):
                self._release(lane)
                self.ring()
                left = began + patience - time.monotonic()
                if lane.error and (left <= 0 or not is_temporary(lane.error)):
                    raise ServerError(str(lane.error), lane.error.status)
                self.changed.wait(left if left > 0 else 1.0)
            if self.closed:
                raise ServerError("the client is closed: make a new one")
            self._seal(lane)
            self._append(lane, batch)
            lane.bytes_not_due += len(batch.body)
            self._release_if_full(lane)

    def tick(self) -> None:
        """Make everything due, once each interval."""
        if self.until_tick() <= 0:
            self._next_tick = time.monotonic() + self._flush_interval
            self.release_all()
            self.ring()

    def until_tick(self) -> float:
        return self._next_tick - time.monotonic()

    def has_work(self) -> bool:
        return bool(self.stats().pending) or any(x.losses.total > x.losses.reported for x in self.lanes())

    def release_all(self) -> None:
        with self.changed:
            for lane in self.lanes():
                self._release(lane)

    def take(self, lane: Lane) -> Batch | None:
        """The next request's worth. It counts against the bound until `free` is called."""
        with self.changed:
            if lane.taken >= lane.due or not lane.batches:
                return None
            parts = leading(lane.batches, self.batch_size)
            for _ in parts:
                lane.batches.popleft()
            batch = merged(parts)
            lane.held_bytes += len(batch.body) - sum(len(part.body) for part in parts)
            lane.taken += batch.events
            return batch

    def put_back(self, lane: Lane, batches: list[Batch]) -> None:
        with self.changed:
            lane.batches.extendleft(reversed(batches))
            lane.taken -= sum(batch.events for batch in batches)

    def free(self, lane: Lane, batch: Batch, *, spooled: bool = False) -> None:
        with self.changed:
            lane.held_events -= batch.events
            lane.held_bytes -= len(batch.body)
            lane.spooled_events += batch.events if spooled else 0
            self._measure_room(lane)
            self.changed.notify_all()

    def settle(
        self, lane: Lane, *, spooled: bool, sent: int = 0, rejected: int = 0, damaged: int = 0
    ) -> None:
        """Count the fate of the lane's oldest events."""
        with self.changed:
            if self.closed and not spooled:  # The request outlasted `close`, which counted them as dropped.
                return
            lane.settled += sent + rejected + damaged
            lane.spooled_events -= sent + rejected + damaged if spooled else 0
            self._sent += sent
            self._rejected += rejected
            if damaged:
                self.drop(lane, damaged, "their part of the spool is damaged or gone")
                lane.losses.due = lane.losses.total
            self.changed.notify_all()

    def drop(self, lane: Lane | None, events: int, why: str) -> None:
        with self.changed:
            self._dropped += events
            self._lose(lane, events, why, lambda: f"dropped: {why}")

    def refuse(self, lane: Lane | None, events: int, reason: str) -> None:
        """Count events that could not be encoded, and so never reach the server."""
        with self.changed:
            self._rejected += events
            self._lose(lane, events, "unencodable", lambda: f"rejected before sending, the first as {reason}")

    def close(self) -> None:
        """Take no more events. What is still in memory can be moved to the spool until `drop_unsent`."""
        with self.changed:
            self.closed = True
            self.release_all()
            self.changed.notify_all()
        self.ring()

    def drop_unsent(self) -> None:
        with self.changed:
            for lane in self.lanes():
                self._seal(lane)
                lane.batches.clear()
                if unsent := lane.entered - lane.settled - lane.spooled_events:
                    lane.settled += unsent
                    self.drop(lane, unsent, "the client closed before the server confirmed them")

    def _lose(self, lane: Lane | None, events: int, cause: str, text: Callable[[], str]) -> None:
        topic = (cause, lane and lane.model)
        if lane:
            lane.losses.total += events
        if self.notices.is_waiting(topic):
            self.notices.add(topic, "", events)
        else:
            self.notices.add(topic, f"of model {shown(lane.model)} {text()}" if lane else text(), events)

    def _has_room(self, lane: Lane, batch: Batch) -> bool:
        # Half of the queue is left to the single calls, which cannot wait.
        held = lane.held_events + len(lane.rows)
        fits = held + batch.events <= self._max_queue // 2
        return not held or (fits and lane.held_bytes + len(batch.body) <= MAX_LANE_BYTES // 2)

    def _release_if_full(self, lane: Lane) -> None:
        if len(lane.rows) + lane.entered - lane.due >= self.batch_size or lane.bytes_not_due >= BATCH_BYTES:
            self._release(lane)
            self.ring()
        self._measure_room(lane)

    def _release(self, lane: Lane) -> None:
        self._seal(lane)
        lane.due = lane.entered
        lane.losses.due = lane.losses.total
        lane.bytes_not_due = 0
        self._measure_room(lane)

    def _seal(self, lane: Lane) -> None:
        # The list is trimmed, not replaced: another thread may be about to append to it.
        while rows := lane.rows[: self.batch_size]:
            del lane.rows[: len(rows)]
            self._append(lane, of_rows(rows))
            if len(rows) < self.batch_size:
                break

    def _append(self, lane: Lane, batch: Batch) -> None:
        lane.batches.append(batch)
        lane.entered += batch.events
        lane.held_events += batch.events
        lane.held_bytes += len(batch.body)

    def _measure_room(self, lane: Lane) -> None:
        # No bell means no thread yet, and the locked path is the one that starts it.
        is_open = self._bells and not self.closed and lane.held_bytes < MAX_LANE_BYTES
        lane.unlocked_rows = min(self.batch_size - 1, self._max_queue - lane.held_events) if is_open else 0
