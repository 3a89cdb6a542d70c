"""Takes the models through the evaluator in the background, and keeps their series ready for a scrape.

One thread goes round a loop:

1. A *sweep* looks at every model. It renews the counters, and notes whose alarms and windows are out of date.
2. *Alarms* are judged for those with no new events, and then for the one that has waited longest.
3. *Windows* are worked out likewise, for a limited time, and only after a scrape has asked for them.

A reader asks for a sweep and waits. If little is then left to do, it waits for that too, so a small server's
answers are fresh. Otherwise it takes what is ready, and the rest is there for the next.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from scorewatch.counts.snapshot import Snapshot
from scorewatch.errors import ScorewatchError
from scorewatch.export.cache import SeriesCache
from scorewatch.service.evaluator import Evaluator
from scorewatch.service.pacing import BusyTime, Pacer

# How long a reader waits, on a server of up to _FEW_MODELS and on a larger one. Prometheus gives up at 10 s.
ROUND_SECONDS, _SHORT_WAIT_SECONDS = 4.0, 0.6
_FEW_MODELS = 100
_FIRST_SWEEP_SECONDS = 8.0
# What a model's alarms, or its windows, are taken to cost until they have been timed.
_GUESSED_SECONDS = 0.03
# From one sweep to the next. They are spread out as models get many.
_SWEEP_SECONDS, _SWEEP_SECONDS_A_MODEL = 2.0, 0.004
# On a server that cannot keep up, windows get a third of the time. They may fall this far behind that.
_MOST_SECONDS_OWED = 10.0
_PAUSE_FACTOR = 2
# In an application's process, a round is followed by a rest this many times as long.
_EMBEDDED_REST_FACTOR = 4
_SEARCH_REST_SECONDS, _SEARCH_REST_FACTOR = 5.0, 10


class PublishingService(Protocol):
    """What the rounds need of a service."""

    def names(self) -> list[str]: ...

    def snapshot(self, model: str) -> Snapshot: ...

    def has_all_counts(self) -> bool: ...

    def now(self) -> float: ...


class _WorkQueue:
    """The models that wait for one kind of work, in the order that they began to."""

    def __init__(self, work: Callable[[str], None]) -> None:
        self._work = work
        # Each with whether it has changed. The others take little time, and go first.
        self.waiting: dict[str, bool] = {}
        # By model: the processor time that its last turn took, and when that was.
        self.costs: dict[str, float] = {}
        self.done_at: dict[str, float] = {}

    @property
    def seconds_left(self) -> float:
        return sum(self.costs.get(model, _GUESSED_SECONDS) for model in self.waiting)

    def run(self, model: str) -> None:
        started = time.thread_time()
        self.waiting.pop(model, None)
        self._work(model)
        self.costs[model], self.done_at[model] = time.thread_time() - started, time.monotonic()

    def keep_only(self, models: set[str]) -> None:
        for table in (self.waiting, self.costs, self.done_at):
            for model in table.keys() - models:
                del table[model]


def _interval(models: list[str]) -> float:
    return max(_SWEEP_SECONDS, _SWEEP_SECONDS_A_MODEL * len(models))


class Rounds:
    def __init__(self, evaluator: Evaluator, models: PublishingService, ingest: BusyTime) -> None:
        self._evaluator, self._models = evaluator, models
        self.series = SeriesCache()
        self.is_embedded = False
        self._alarms, self._windows = _WorkQueue(self._judge), _WorkQueue(self._work_out_windows)
        self._pacer = Pacer(ingest, _PAUSE_FACTOR)
        # Readers that have asked, each with whether it wants windows; and those that wait for the queues.
        self._asking: list[tuple[threading.Event, bool]] = []
        self._held: list[threading.Event] = []
        self._next_sweep_at = self._next_answer_at = -math.inf
        self._has_swept = False
        self._reading, self._starting = threading.Lock(), threading.Lock()
        # Held by whichever thread changes the queues and the series.
        self._working = threading.Lock()
        self._wake = threading.Event()
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []

    @property
    def _has_few_models(self) -> bool:
        return len(self._evaluator.published) <= _FEW_MODELS

    @property
    def _patience(self) -> float:
        return ROUND_SECONDS if self._has_few_models else _SHORT_WAIT_SECONDS

    def refresh(self, *, with_windows: bool) -> None:
        """Ask the background to catch up, and wait for it, though not for long."""
        if self._stopping.is_set() or (self._has_swept and not (with_windows or self._has_few_models)):
            return
        self.start()
        patience = self._patience if self._has_swept else _FIRST_SWEEP_SECONDS
        self._asking.append((done := threading.Event(), with_windows))
        self._wake.set()
        done.wait(patience)

    def catch_up(self) -> None:
        """Do a round on this thread. If it takes too long, the models take turns from call to call."""
        with self.standing_by(), self._working:
            deadline, done_at = time.monotonic() + ROUND_SECONDS, self._windows.done_at
            names = self._sweep(is_asked=True, with_windows=False)
            # A new model has nothing to repeat, and one of the others moves on however late it is.
            at_least = len(set(names) - done_at.keys()) + 1
            for place, model in enumerate(sorted(names, key=lambda name: done_at.get(name, -math.inf))):
                if place < at_least or time.monotonic() < deadline:
                    self._alarms.run(model)
                    self._windows.run(model)

    @contextmanager
    def standing_by(self) -> Iterator[None]:
        """The background starts no new work meanwhile, which would halve a reader's speed."""
        with self._reading:
            yield

    def start(self) -> None:
        """Look for alarms and change points every few seconds, whether or not anyone asks."""
        with self._starting:
            if self._threads:
                return
            # Change points are slow, and no scrape should wait behind them.
            for name, loop in (
                ("evaluator", self._evaluate_forever),
                ("change-points", self._search_forever),
            ):
                self._threads.append(threading.Thread(None, loop, f"scorewatch-{name}", daemon=True))
                self._threads[-1].start()

    def ask_to_stop(self) -> None:
        self._stopping.set()
        self._wake.set()

    def stop(self) -> None:
        self.ask_to_stop()
        for thread in self._threads:
            thread.join()

    def _evaluate_forever(self) -> None:
        owed = 0.0
        while not self._stopping.is_set():
            self._wake.clear()
            worked = time.thread_time()
            with self._turn():
                if time.monotonic() >= self._next_sweep_at and not self._held:
                    self._sweep(is_asked=False, with_windows=False)
            started = time.monotonic()
            self._work_through(self._alarms, math.inf)
            # Windows get the time until the next sweep, and more only if they are far behind their share.
            judged = time.monotonic()
            owed += (judged - started) / 2
            self._work_through(self._windows, max(self._next_sweep_at, judged + owed - _MOST_SECONDS_OWED))
            owed = max(owed - (time.monotonic() - judged), 0.0) if self._windows.waiting else 0.0
            if self.is_embedded:
                self._stopping.wait(_EMBEDDED_REST_FACTOR * (time.thread_time() - worked))
            if not (self._alarms.waiting or self._windows.waiting):
                self._release()
                if not self._asking:
                    self._wake.wait(self._next_sweep_at - time.monotonic())
        self._held += [done for done, _ in self._asking]
        self._release()

    def _work_through(self, queue: _WorkQueue, deadline: float) -> None:
        for place, model in enumerate(sorted(waiting := dict(queue.waiting), key=waiting.__getitem__)):
            if self._stopping.is_set() or (place and time.monotonic() > deadline):
                return
            with self._turn():
                if model in queue.waiting:
                    queue.run(model)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Around each piece of work. Readers come before it, and ingest gets a pause after it."""
        with self._reading:
            pass
        with self._working, self._pacer.working():
            # Readers in a loop must not keep it sweeping.
            has_backlog = bool(self._alarms.waiting or self._windows.waiting)
            if (
                self._asking
                and not self._held
                and (not has_backlog or time.monotonic() >= self._next_answer_at)
            ):
                self._answer_readers()
            yield
        if not self._held:
            self._pacer.pause(self._stopping)

    def _release(self) -> None:
        while self._held:
            self._held.pop().set()

    def _answer_readers(self) -> None:
        asking = [self._asking.pop() for _ in range(len(self._asking))]
        self._held = [done for done, _ in asking]
        started = time.monotonic()
        self._sweep(is_asked=True, with_windows=any(wants_windows for _, wants_windows in asking))
        self._next_answer_at = started + 3 * (time.monotonic() - started)
        # Wall time is longer than processor time, so a margin is left.
        if self._alarms.seconds_left + self._windows.seconds_left > 0.75 * self._patience:
            self._release()

    def _sweep(self, *, is_asked: bool, with_windows: bool) -> list[str]:
        """Returns the models."""
        started, names = time.monotonic(), []
        try:
            names = self._models.names()
            self.series.forget(self.series.names.difference(names))
            for queue in (self._alarms, self._windows):
                queue.keep_only(set(names))
            # With no new events a stall can still be news.
            idle_before = started - (0 if is_asked and len(names) <= _FEW_MODELS else _interval(names) / 2)
            for model in names:
                if self._stopping.is_set() and not is_asked:
                    break
                with self._evaluator.guarded(model, "counters"):
                    self._look_at(model, idle_before, with_windows)
            self._has_swept = True
        except ScorewatchError:  # It is not ready, and /readyz says why.
            pass
        finally:
            self._next_sweep_at = time.monotonic() + _interval(names)
        return names

    def _look_at(self, model: str, idle_before: float, with_windows: bool) -> None:
        snapshot = self._models.snapshot(model)
        if self._models.has_all_counts():
            self.series.update_feed(snapshot)
            if with_windows and not self.series.confirm_windows(snapshot):
                self._windows.waiting[model] = True
        # First, so that a model whose stored state cannot be read goes on to fail where that shows.
        if self._alarms.done_at.get(model, idle_before) <= idle_before:
            self._alarms.waiting.setdefault(model, False)
        status = self._evaluator.published.get(model) or self._evaluator.restore(snapshot)
        self.series.update_alarms(status)
        if (status.snapshot.content_key, status.snapshot.metadata) != (
            snapshot.content_key,
            snapshot.metadata,
        ):
            self._alarms.waiting[model] = True

    def _judge(self, model: str) -> None:
        with self._evaluator.guarded(model, "alarms"):
            self.series.update_alarms(self._evaluator.evaluate(model))

    def _work_out_windows(self, model: str) -> None:
        with self._evaluator.guarded(model, "windows"):
            snapshot = self._models.snapshot(model)
            if self._models.has_all_counts():
                self.series.update_windows(snapshot)

    def _search_forever(self) -> None:
        rest = 0.0
        while not self._stopping.wait(max(rest, _SEARCH_REST_SECONDS)):
            rest = 0.0
            for model in list(self._evaluator.published):
                started = time.thread_time()
                with self._evaluator.guarded(model, "change points"), suppress(ScorewatchError, KeyError):
                    self._evaluator.find_change_points(self._evaluator.published[model].snapshot)
                rest += _SEARCH_REST_FACTOR * (time.thread_time() - started)
                # Alarms and windows come first.
                if rest > _SEARCH_REST_SECONDS and (self._alarms.waiting or self._windows.waiting):
                    self._stopping.wait(rest)
                    rest = 0.0
                if self._stopping.is_set():
                    return
