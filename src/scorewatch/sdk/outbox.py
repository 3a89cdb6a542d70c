"""Bounded queues between the caller and the background threads, with counts of each event's outcome."""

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
from scorewatch.sdk.notices import RateLimitedLog
from scorewatch.sdk.transport import is_temporary

# Rows up to this size are bounded by their number alone, so that appending one needs no lock.
SMALL_ROW = 512
MAX_QUEUE_BYTES = 64 * 2**20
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
class DropCount:
    """How many of a model's events never reached the server, and how many of those it has been told of."""

    total: int = 0
    # The total at the last tick or flush. Reporting only that keeps a run of losses to a request a tick.
    due: int = 0
    reported: int = 0
    # Set when the total was inherited, through the spool, from a client that has ended.
    client_id: str | None = None


@dataclass(eq=False)
class EventQueue:
    """One model's predictions, or its labels, first in first out: a correction must follow its label."""

    model: str
    kind: Kind
    losses: DropCount
    # Any thread may append a small row without the lock, while there are fewer than `unlocked_rows`.
    rows: list[bytes] = field(default_factory=list)
    unlocked_rows: int = 0
    batches: deque[Batch] = field(default_factory=deque)
    # The batches in memory, with the one being sent.
    held_events: int = 0
    held_bytes: int = 0
    bytes_not_due: int = 0
    spooled_events: int = 0
    # Running totals, in the order of an event's life: queued, due to be sent, taken for a request, finished.
    entered: int = 0
    due: int = 0
    taken: int = 0
    settled: int = 0
    # The last request's failure, and when that request began.
    error: ServerError | None = None
    error_at: float = 0.0

    @property
    def reports_losses(self) -> bool:
        """Whether this queue sends an empty batch to report the model's drops, when no other batch will."""
        return self.kind == "labels" or self.losses.client_id is not None


class Wakeup:
    """An auto-resetting event. Unlike threading.Event, a signal handler or a finalizer may set it."""

    def __init__(self) -> None:
        # Looked up only now, as gevent may have replaced it since this module was imported.
        self._lock = threading.Lock()
        self._lock.acquire()

    def set(self) -> None:
        with suppress(RuntimeError):  # It is set already.
            self._lock.release()

    def wait(self, seconds: float) -> None:
        self._lock.acquire(timeout=max(seconds, 0.001))


class Outbox:
    """A client's queues. Each has its own bound, so a refused model takes no room from the others."""

    def __init__(self, max_queue: int, batch_size: int, flush_interval: float) -> None:
        # Half a queue at most, so that it is being emptied while there is still room.
        self.batch_size = min(batch_size, max(1, max_queue // 2))
        self.predictions: dict[str, EventQueue] = {}
        self.labels: dict[str, EventQueue] = {}
        self._inherited: list[EventQueue] = []
        self.notices = RateLimitedLog()
        self.closed = False
        # Reentrant, as a signal handler may log while its thread holds the lock. Never held during I/O.
        self.changed = threading.Condition(threading.RLock())
        self._max_queue = max_queue
        self._flush_interval = flush_interval
        self._next_tick = time.monotonic() + flush_interval
        self._wakeups: list[Wakeup] = []
        self._locks_appends = False
        self._sent = self._rejected = self._dropped = 0

    def queues(self) -> list[EventQueue]:
        with self.changed:
            return [*self._inherited, *self.predictions.values(), *self.labels.values()]

    def queue(self, model: str, kind: Kind) -> EventQueue | None:
        """None when there are too many models, as when ids are passed in their place."""
        queues = self.predictions if kind == "predictions" else self.labels
        if model not in queues:
            with self.changed:
                if model not in queues and len(queues) < MAX_MODELS:
                    losses = DropCount()
                    self.predictions[model] = EventQueue(model, "predictions", losses)
                    self.labels[model] = EventQueue(model, "labels", losses)
        return queues.get(model)

    def inherit(self, queues: list[EventQueue]) -> None:
        with self.changed:
            self._inherited += queues
            for queue in queues:
                self._release(queue)

    def disinherit(self, queues: list[EventQueue]) -> None:
        with self.changed:
            self._inherited = [queue for queue in self._inherited if queue not in queues]

    def clear(self) -> None:
        """Forget everything, as it is another process's to send and to count."""
        with self.changed:
            self.predictions.clear()
            self.labels.clear()
            self.notices = RateLimitedLog()
            self._sent = self._rejected = self._dropped = 0

    def lock_every_append(self) -> None:
        self._locks_appends = True
        self.release_all()

    def stats(self) -> Stats:
        with self.changed:
            pending = sum(len(queue.rows) + queue.entered - queue.settled for queue in self.queues())
            return Stats(self._sent, self._rejected, self._dropped, pending)

    def new_wakeup(self) -> Wakeup:
        self._wakeups.append(wakeup := Wakeup())
        return wakeup

    def wake_threads(self) -> None:
        for wakeup in self._wakeups:
            wakeup.set()

    def put_row(self, queue: EventQueue, row: bytes) -> None:
        """Queue one event, or drop it if there is no room."""
        with self.changed:
            room = self._max_queue - queue.held_events
            if self.closed:
                self.drop(queue, 1, "the client is closed")
            elif len(queue.rows) >= room or queue.held_bytes >= MAX_QUEUE_BYTES:
                self.drop(queue, 1, "the queue is full; check the server, raise max_queue or set spool_dir")
            else:
                queue.rows.append(row)
                queue.bytes_not_due += len(row)
                self._release_if_full(queue)

    def put_batch(self, queue: EventQueue, batch: Batch, max_wait: float) -> None:
        """Queue a batch, waiting for room. Raises ServerError, with the batch not queued, if none comes."""
        began = time.monotonic()
        with self.changed:
            while not self.closed and not self._has_room(queue, batch):
                self._release(queue)
                self.wake_threads()
                left = began + max_wait - time.monotonic()
                if queue.error and (left <= 0 or not is_temporary(queue.error)):
                    raise ServerError(str(queue.error), queue.error.status)
                self.changed.wait(left if left > 0 else 1.0)
            if self.closed:
                raise ServerError("the client is closed: make a new one")
            self._seal(queue)
            self._append(queue, batch)
            queue.bytes_not_due += len(batch.body)
            self._release_if_full(queue)

    def tick(self) -> None:
        """Once each flush interval, mark all queued events as due to be sent."""
        if self.until_tick() <= 0:
            self._next_tick = time.monotonic() + self._flush_interval
            self.release_all()
            self.wake_threads()

    def until_tick(self) -> float:
        return self._next_tick - time.monotonic()

    def has_work(self) -> bool:
        return bool(self.stats().pending) or any(x.losses.total > x.losses.reported for x in self.queues())

    def release_all(self) -> None:
        with self.changed:
            for queue in self.queues():
                self._release(queue)

    def take(self, queue: EventQueue) -> Batch | None:
        """The next request's worth. It counts against the bound until `free` is called."""
        with self.changed:
            if queue.taken >= queue.due or not queue.batches:
                return None
            parts = leading(queue.batches, self.batch_size)
            for _ in parts:
                queue.batches.popleft()
            batch = merged(parts)
            queue.held_bytes += len(batch.body) - sum(len(part.body) for part in parts)
            queue.taken += batch.events
            return batch

    def put_back(self, queue: EventQueue, batches: list[Batch]) -> None:
        with self.changed:
            queue.batches.extendleft(reversed(batches))
            queue.taken -= sum(batch.events for batch in batches)

    def free(self, queue: EventQueue, batch: Batch, *, spooled: bool = False) -> None:
        with self.changed:
            queue.held_events -= batch.events
            queue.held_bytes -= len(batch.body)
            queue.spooled_events += batch.events if spooled else 0
            self._measure_room(queue)
            self.changed.notify_all()

    def settle(
        self, queue: EventQueue, *, spooled: bool, sent: int = 0, rejected: int = 0, damaged: int = 0
    ) -> None:
        """Count the queue's oldest events as sent, rejected or damaged."""
        with self.changed:
            if self.closed and not spooled:  # The request outlasted `close`, which counted them as dropped.
                return
            queue.settled += sent + rejected + damaged
            queue.spooled_events -= sent + rejected + damaged if spooled else 0
            self._sent += sent
            self._rejected += rejected
            if damaged:
                self.drop(queue, damaged, "their part of the spool is damaged or gone")
                queue.losses.due = queue.losses.total
            self.changed.notify_all()

    def drop(self, queue: EventQueue | None, events: int, why: str) -> None:
        with self.changed:
            self._dropped += events
            self._lose(queue, events, why, lambda: f"dropped: {why}")

    def refuse(self, queue: EventQueue | None, events: int, reason: str) -> None:
        """Count events that could not be encoded, and so never reach the server."""
        with self.changed:
            self._rejected += events
            self._lose(queue, events, "invalid", lambda: f"rejected before sending, the first as {reason}")

    def close(self) -> None:
        """Take no more events. What is still in memory can be moved to the spool until `drop_unsent`."""
        with self.changed:
            self.closed = True
            self.release_all()
            self.changed.notify_all()
        self.wake_threads()

    def drop_unsent(self) -> None:
        with self.changed:
            for queue in self.queues():
                self._seal(queue)
                queue.batches.clear()
                if unsent := queue.entered - queue.settled - queue.spooled_events:
                    queue.settled += unsent
                    self.drop(queue, unsent, "the client closed before the server confirmed them")

    def _lose(self, queue: EventQueue | None, events: int, cause: str, text: Callable[[], str]) -> None:
        topic = (cause, queue and queue.model)
        if queue:
            queue.losses.total += events
        if self.notices.is_waiting(topic):
            self.notices.add(topic, "", events)
        else:
            self.notices.add(topic, f"of model {shown(queue.model)} {text()}" if queue else text(), events)

    def _has_room(self, queue: EventQueue, batch: Batch) -> bool:
        # Half of the queue is left to the single calls, which cannot wait.
        held = queue.held_events + len(queue.rows)
        fits = held + batch.events <= self._max_queue // 2
        return not held or (fits and queue.held_bytes + len(batch.body) <= MAX_QUEUE_BYTES // 2)

    def _release_if_full(self, queue: EventQueue) -> None:
        not_due = len(queue.rows) + queue.entered - queue.due
        if not_due >= self.batch_size or queue.bytes_not_due >= BATCH_BYTES:
            self._release(queue)
            self.wake_threads()
        self._measure_room(queue)

    def _release(self, queue: EventQueue) -> None:
        self._seal(queue)
        queue.due = queue.entered
        queue.losses.due = queue.losses.total
        queue.bytes_not_due = 0
        self._measure_room(queue)

    def _seal(self, queue: EventQueue) -> None:
        # The list is trimmed, not replaced: another thread may be about to append to it.
        while rows := queue.rows[: self.batch_size]:
            batch = of_rows(rows)
            del queue.rows[: len(rows)]
            self._append(queue, batch)
            if len(rows) < self.batch_size:
                break

    def _append(self, queue: EventQueue, batch: Batch) -> None:
        queue.batches.append(batch)
        queue.entered += batch.events
        queue.held_events += batch.events
        queue.held_bytes += len(batch.body)

    def _measure_room(self, queue: EventQueue) -> None:
        is_open = not self.closed and not self._locks_appends and queue.held_bytes < MAX_QUEUE_BYTES
        queue.unlocked_rows = min(self.batch_size - 1, self._max_queue - queue.held_events) if is_open else 0
