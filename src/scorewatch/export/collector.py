"""A prometheus-client collector over a monitor's snapshots."""

from collections.abc import Callable, Iterable
from importlib.metadata import version

from prometheus_client import Metric as Family
from prometheus_client.registry import Collector

from scorewatch.alarms.status import Status
from scorewatch.engine.snapshot import Snapshot
from scorewatch.export.catalogue import BUILD_INFO, CATALOGUE
from scorewatch.export.health import add_alarms, add_feed
from scorewatch.export.performance import add_performance
from scorewatch.export.samples import Samples, family_of


class MonitorCollector(Collector):
    """Each scrape is computed afresh, outside the monitor's lock."""

    def __init__(
        self,
        models: Callable[[], Iterable[tuple[Snapshot, Status]]],
        add_own: Callable[[Samples], None],
    ) -> None:
        self._models = models
        self._add_own = add_own
        self._build = {"version": version("scorewatch")}

    def describe(self) -> Iterable[Family]:
        return map(family_of, CATALOGUE.values())

    def collect(self) -> Iterable[Family]:
        samples = Samples()
        for snapshot, status in self._models():
            add_alarms(samples, snapshot.model, status)
            add_performance(samples, snapshot)
            add_feed(samples, snapshot)
        self._add_own(samples)
        samples.add(BUILD_INFO, self._build, 1)
        return samples.families()
