"""Takes the models through the evaluator in the background, and keeps their text ready for a scrape.

One thread does three kinds of work, the cheapest first:

1. A *sweep* looks at every model. It renews the counters, and notes whose alarms and windows are out of date.
2. *Alarms* are judged for those models, the one that has waited longest first.
3. *Windows* are worked out likewise, but only after a scrape has asked for them.

A reader asks for a sweep and waits. If little is then left to do, it waits for that too, so a small server's
answers are fresh. Otherwise it takes what is ready, and the rest is there for the next.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from scorewatch.counts.snapshot import Snapshot
from scorewatch.errors import ScorewatchError
from scorewatch.export.cache import SeriesCache
from scorewatch.export.text import text_of
from scorewatch.service.evaluator import Evaluator
from scorewatch.service.pacing import BusyTime, Pacer

log = logging.getLogger("scorewatch")

# How long a reader waits, on a server of up to _FEW_MODELS and on a larger one. Prometheus gives up at 10 s.
ROUND_SECONDS, _SHORT_WAIT_SECONDS = 4.0, 0.6
_FEW_MODELS = 100
_FIRST_SWEEP_SECONDS = 8.0
# What a model's alarms, or its windows, are taken to cost until they have been timed.
_GUESSED_SECONDS = 0.03
_SWEEP_SECONDS = 3.0
# With no new events only a stall can be news. Looking for one is spread out as models get many.
_IDLE_SECONDS, _IDLE_SECONDS_A_MODEL = 5.0, 0.04
# While both wait, alarms get this many seconds for each that windows get.
_ALARM_SECONDS_PER_WINDOW_SECOND = 2
_PAUSE_FACTOR = 2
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
        self.waiting: dict[str, None] = {}
        # By model: the processor time that its last turn took, and when that was.
        self.costs: dict[str, float] = {}
        self.done_at: dict[str, float] = {}

    @property
    def seconds_left(self) -> float:
        return sum(self.costs.get(model, _GUESSED_SECONDS) for model in self.waiting)

    def run_next(self) -> float:
        """Returns the processor time that it took."""
        model, started = next(iter(self.waiting)), time.thread_time()
        del self.waiting[model]
        self._work(model)
        self.costs[model], self.done_at[model] = time.thread_time() - started, time.monotonic()
        return self.costs[model]

    def keep_only(self, models: set[str]) -> None:
        for table in (self.waiting, self.costs, self.done_at):
            for model in table.keys() - models:
                del table[model]


class Rounds:
    def __init__(self, evaluator: Evaluator, models: PublishingService, ingest: BusyTime) -> None:
        self._evaluator, self._models = evaluator, models
        self.text = SeriesCache(text_of)
        self._alarms, self._windows = _WorkQueue(self._judge), _WorkQueue(self._work_out_windows)
        self._pacer = Pacer(ingest, _PAUSE_FACTOR)
        # Readers that have asked, each with whether it wants windows; and those that wait for the queues.
        self._asking: list[tuple[threading.Event, bool]] = []
        self._held: list[threading.Event] = []
        self._swept_at, self._next_answer_at = -_SWEEP_SECONDS, 0.0
        self._has_swept = False
        self._alarms_credit = 0.0
        self._reading, self._starting = threading.Lock(), threading.Lock()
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
        while not self._stopping.is_set():
            self._wake.clear()
            with self._reading:
                pass
            with self._pacer.working():
                has_worked = self._step()
            if not (self._alarms.waiting or self._windows.waiting):
                self._release()
            if not self._held:
                self._stopping.wait(self._pacer.take_pause())
            if not has_worked:
                self._wake.wait(self._swept_at + _SWEEP_SECONDS - time.monotonic())
        self._held += [done for done, _ in self._asking]
        self._release()

    def _release(self) -> None:
        while self._held:
            self._held.pop().set()

    def _step(self) -> bool:
        """Do the most urgent piece of work. False if there is none."""
        since_sweep = time.monotonic() - self._swept_at
        has_backlog = bool(self._alarms.waiting or self._windows.waiting)
        # Readers in a loop must not keep it sweeping.
        may_answer = not has_backlog or time.monotonic() >= self._next_answer_at
        if self._asking and not self._held and may_answer:
            self._answer_readers()
        elif not self._alarms.waiting and not self._held and since_sweep >= _SWEEP_SECONDS:
            self._sweep(is_asked=False, with_windows=False)
        elif self._alarms.waiting and (self._alarms_credit >= 0 or not self._windows.waiting):
            self._alarms_credit -= self._alarms.run_next() * bool(self._windows.waiting)
        elif self._windows.waiting:
            earned = _ALARM_SECONDS_PER_WINDOW_SECOND * self._windows.run_next()
            self._alarms_credit = min(self._alarms_credit + earned, _SWEEP_SECONDS)
        else:
            return False
        return True

    def _answer_readers(self) -> None:
        asking = [self._asking.pop() for _ in range(len(self._asking))]
        self._held = [done for done, _ in asking]
        started = time.monotonic()
        self._sweep(is_asked=True, with_windows=any(wants_windows for _, wants_windows in asking))
        self._next_answer_at = self._swept_at + 2 * (self._swept_at - started)
        # Wall time is longer than processor time, so a margin is left.
        if self._alarms.seconds_left + self._windows.seconds_left > 0.75 * self._patience:
            self._release()

    def _sweep(self, *, is_asked: bool, with_windows: bool) -> None:
        started = time.monotonic()
        try:
            names = self._models.names()
            self.text.forget(self.text.names.difference(names))
            for queue in (self._alarms, self._windows):
                queue.keep_only(set(names))
            idle_seconds = max(_IDLE_SECONDS, _IDLE_SECONDS_A_MODEL * len(names))
            idle_before = started if is_asked and len(names) <= _FEW_MODELS else started - idle_seconds
            for model in names:
                if self._stopping.is_set():
                    return
                with self._evaluator.guarded(model, "counters"):
                    self._look_at(model, idle_before, with_windows)
            self._has_swept = True
        except ScorewatchError:  # It is not ready, and /readyz says why.
            pass
        finally:
            self._swept_at = time.monotonic()

    def _look_at(self, model: str, idle_before: float, with_windows: bool) -> None:
        snapshot = self._models.snapshot(model)
        if self._models.has_all_counts():
            self.text.update_feed(snapshot)
            if with_windows and not self.text.confirm_windows(snapshot):
                self._windows.waiting[model] = None
        # First, so that a model whose stored state cannot be read goes on to fail where that shows.
        if self._alarms.done_at.get(model, idle_before) <= idle_before:
            self._alarms.waiting[model] = None
        status = self._evaluator.published.get(model) or self._evaluator.restore(snapshot)
        self.text.update_alarms(status)
        if (status.snapshot.content_key, status.snapshot.metadata) != (
            snapshot.content_key,
            snapshot.metadata,
        ):
            self._alarms.waiting[model] = None

    def _judge(self, model: str) -> None:
        with self._evaluator.guarded(model, "alarms"):
            self.text.update_alarms(self._evaluator.evaluate(model))

    def _work_out_windows(self, model: str) -> None:
        with self._evaluator.guarded(model, "windows"):
            snapshot = self._models.snapshot(model)
            if self._models.has_all_counts():
                self.text.update_windows(snapshot)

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
