"""Takes every model through the evaluator, in the background, and keeps their samples ready for a scrape."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from scorewatch.counts.snapshot import Snapshot
from scorewatch.errors import ScorewatchError, UnknownModel
from scorewatch.export.catalogue import METRICS_AGE
from scorewatch.export.health import add_alarms, add_feed
from scorewatch.export.performance import add_performance
from scorewatch.export.samples import Samples
from scorewatch.service.evaluator import Evaluator

log = logging.getLogger("scorewatch")

# Past this, the models that are left keep their last values until the next round. The rest of Prometheus's
# default timeout, 10 s, is for writing the text.
ROUND_SECONDS = 4.0
_REST_SECONDS = 5.0
# With many models a round takes long, and must leave the processor to the events.
_REST_PER_SECOND_OF_WORK = 10


class _Computed(NamedTuple):
    """A model's costly series: its alarms, and all that have a window."""

    at: float
    samples: Samples


class Rounds:
    def __init__(
        self, evaluator: Evaluator, names: Callable[[], list[str]], snapshot: Callable[[str], Snapshot]
    ) -> None:
        self._evaluator, self._names, self._snapshot = evaluator, names, snapshot
        self._running = threading.Lock()
        # The one that has waited longest comes first.
        self._computed: dict[str, _Computed] = {}
        # By model, as of the last round. It is replaced whole, so readers need no lock.
        self.samples: dict[str, Samples] = {}
        # Readers that wait for the next round. Windows are worked out only once a scrape has asked.
        self._waiting: list[threading.Event] = []
        self._is_scraped = False
        self._wake = threading.Event()
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []

    def run(self, *, with_samples: bool = True) -> None:
        """One round, on this thread. The feed's series are cheap, and every model's are renewed."""
        with self._running:
            deadline, names = time.monotonic() + ROUND_SECONDS, dict.fromkeys(self._names())
            self._computed = {name: own for name, own in self._computed.items() if name in names}
            new, samples = [name for name in names if name not in self._computed], {}
            for place, name in enumerate([*new, *self._computed]):
                # A new model has nothing to repeat, and one of the others moves on however late it is.
                is_its_turn = place <= len(new) or time.monotonic() < deadline
                if self._stopping.is_set() and threading.current_thread() in self._threads:
                    return
                try:
                    if with_samples:
                        samples[name] = self._samples_of(name, is_its_turn)
                    else:
                        self._evaluator.evaluate(name)
                except UnknownModel:  # It was removed meanwhile.
                    continue
                except Exception:
                    log.exception("could not evaluate model %r", name)
            if with_samples:
                self.samples = samples

    def _samples_of(self, model: str, is_its_turn: bool) -> Samples:
        if is_its_turn:
            status, costly = self._evaluator.evaluate(model), Samples()
            add_alarms(costly, status)
            add_performance(costly, status.snapshot)
            self._computed.pop(model, None)
            self._computed[model] = _Computed(status.snapshot.now, costly)
        snapshot = status.snapshot if is_its_turn else self._snapshot(model)
        samples, computed = Samples(), self._computed[model]
        samples.extend(computed.samples)
        samples.add(METRICS_AGE, {"model": model}, max(snapshot.now - computed.at, 0))
        add_feed(samples, snapshot)
        return samples

    def refresh(self, *, with_samples: bool) -> None:
        """Ask the background for a round and wait for it, though not for long. With no background, run it."""
        if not self._threads:
            self.run(with_samples=with_samples)
            return
        self._is_scraped |= with_samples
        self._waiting.append(done := threading.Event())
        self._wake.set()
        done.wait(ROUND_SECONDS)

    def start(self) -> None:
        """Look for alarms and change points every few seconds, whether or not anyone asks."""
        if not self._threads:
            # Change points are slow, and no scrape should wait behind them.
            loops = {"evaluator": (self._round, self._wake), "change-points": (self._search, self._stopping)}
            for name, loop in loops.items():
                self._threads.append(
                    threading.Thread(None, self._repeat, f"scorewatch-{name}", loop, daemon=True)
                )
                self._threads[-1].start()

    def _repeat(self, work: Callable[[], None], wake: threading.Event) -> None:
        rest = _REST_SECONDS
        while not self._stopping.is_set():
            wake.wait(rest)
            started = time.thread_time()
            try:
                work()
            except Exception:
                log.exception("the background evaluation failed")
            rest = max(_REST_SECONDS, _REST_PER_SECOND_OF_WORK * (time.thread_time() - started))

    def _round(self) -> None:
        self._wake.clear()
        waiting = [self._waiting.pop() for _ in range(len(self._waiting))]
        try:
            self.run(with_samples=self._is_scraped)
        finally:
            for done in waiting:
                done.set()

    def _search(self) -> None:
        for status in list(self._evaluator.published.values()):
            if not self._stopping.is_set():
                with suppress(ScorewatchError):
                    self._evaluator.find_change_points(status.snapshot)

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()
        for thread in self._threads:
            thread.join()
