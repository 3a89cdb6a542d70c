"""The series of a Monitor's collector, which are brought up to date on the thread that scrapes."""

import threading
import time

from scorewatch.export.cache import SeriesCache
from scorewatch.export.samples import Samples
from scorewatch.service import rounds
from scorewatch.service.evaluator import Evaluator


class OnDemandSeries:
    """Counters are always fresh. If the rest takes too long, the models take turns from scrape to scrape."""

    def __init__(self, evaluator: Evaluator, models: rounds.PublishingService) -> None:
        self._evaluator, self._models = evaluator, models
        self._cache = SeriesCache[Samples](lambda samples: samples)
        self._lock = threading.Lock()
        # The one that has waited longest comes first.
        self._turns: dict[str, None] = {}

    def add_to(self, samples: Samples) -> None:
        with self._lock:
            deadline, names = time.monotonic() + rounds.ROUND_SECONDS, dict.fromkeys(self._models.names())
            self._cache.forget(self._cache.names.difference(names))
            self._turns = {name: None for name in self._turns if name in names}
            new = [name for name in names if name not in self._turns]
            for place, name in enumerate([*new, *self._turns]):
                # A new model has nothing to repeat, and one of the others moves on however late it is.
                self._update(name, is_its_turn=place <= len(new) or time.monotonic() < deadline)
            if self._models.has_all_counts():
                for own in self._cache.series(self._models.now()):
                    samples.extend(own)

    def _update(self, model: str, *, is_its_turn: bool) -> None:
        evaluator, snapshot = self._evaluator, None
        if is_its_turn:
            self._turns.pop(model, None)
            self._turns[model] = None
            with evaluator.guarded(model, "alarms"):
                snapshot = evaluator.evaluate(model).snapshot
        with evaluator.guarded(model, "counters"):
            snapshot = snapshot or self._models.snapshot(model)
            self._cache.update_feed(snapshot)
            self._cache.update_alarms(evaluator.published.get(model) or evaluator.restore(snapshot))
        if snapshot and is_its_turn:
            with evaluator.guarded(model, "windows"):
                self._cache.update_windows(snapshot)
