"""A prometheus-client collector over a monitor's snapshots."""

import threading
import time
from collections.abc import Callable, Iterable
from importlib.metadata import version
from typing import NamedTuple

from prometheus_client import Metric as Family
from prometheus_client.registry import Collector

from scorewatch.alarms.status import Status
from scorewatch.engine.snapshot import Snapshot
from scorewatch.errors import UnknownModel
from scorewatch.export.catalogue import BUILD_INFO, CATALOGUE, METRICS_AGE, SCRAPE_WORK_SECONDS
from scorewatch.export.health import add_alarms, add_feed
from scorewatch.export.performance import add_performance
from scorewatch.export.samples import Samples, family_of


class _Computed(NamedTuple):
    """A model's costly series: its alarms, and all that have a window."""

    at: float
    samples: Samples


class MonitorCollector(Collector):
    """Computes outside the monitor's lock.

    A scrape that times out loses every model's alarms. So when they cannot all be computed in time, models
    take turns, and the others repeat their last values. The feed's series are cheap, and always fresh.
    """

    def __init__(
        self,
        names: Callable[[], Iterable[str]],
        snapshot: Callable[[str], Snapshot],
        status: Callable[[str], tuple[Snapshot, Status]],
        add_own: Callable[[Samples], None],
    ) -> None:
        self._names = names
        self._snapshot = snapshot
        self._status = status
        self._add_own = add_own
        self._build = {"version": version("scorewatch")}
        self._lock = threading.Lock()
        # The one that has waited longest comes first.
        self._computed: dict[str, _Computed] = {}

    def describe(self) -> Iterable[Family]:
        return map(family_of, CATALOGUE.values())

    def collect(self) -> Iterable[Family]:
        samples = Samples()
        with self._lock:
            self._add_models(samples)
        self._add_own(samples)
        samples.add(BUILD_INFO, self._build, 1)
        return samples.families()

    def _add_models(self, samples: Samples) -> None:
        deadline, names = time.monotonic() + SCRAPE_WORK_SECONDS, dict.fromkeys(self._names())
        self._computed = {name: own for name, own in self._computed.items() if name in names}
        new = [name for name in names if name not in self._computed]
        for place, name in enumerate([*new, *self._computed]):
            # A new model has nothing to repeat, and one of the others moves on however late it is.
            is_its_turn = place <= len(new) or time.monotonic() < deadline
            try:
                snapshot = self._compute(name) if is_its_turn else self._snapshot(name)
            except UnknownModel:  # It was removed meanwhile.
                continue
            computed = self._computed[name]
            samples.extend(computed.samples)
            samples.add(METRICS_AGE, {"model": name}, max(snapshot.now - computed.at, 0))
            add_feed(samples, snapshot)

    def _compute(self, model: str) -> Snapshot:
        snapshot, status = self._status(model)
        samples = Samples()
        add_alarms(samples, model, status)
        add_performance(samples, snapshot)
        self._computed.pop(model, None)
        self._computed[model] = _Computed(snapshot.now, samples)
        return snapshot
