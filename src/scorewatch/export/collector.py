"""A prometheus-client collector. It computes nothing: it hands on samples that are ready."""

from collections.abc import Callable, Iterable
from importlib.metadata import version

from prometheus_client import Metric as Family
from prometheus_client.registry import Collector

from scorewatch.export.catalogue import BUILD_INFO, CATALOGUE
from scorewatch.export.samples import Samples, family_of

_BUILD = {"version": version("scorewatch")}


def gathered(*sources: Callable[[Samples], None]) -> Samples:
    """Each source adds its samples to a scrape."""
    samples = Samples()
    for add_samples in sources:
        add_samples(samples)
    samples.add(BUILD_INFO, _BUILD, 1)
    return samples


class MonitorCollector(Collector):
    def __init__(self, *sources: Callable[[Samples], None]) -> None:
        self._sources = sources

    def describe(self) -> Iterable[Family]:
        return map(family_of, CATALOGUE.values())

    def collect(self) -> Iterable[Family]:
        return gathered(*self._sources).families()
