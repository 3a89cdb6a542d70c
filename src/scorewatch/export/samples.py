"""Samples, gathered by metric family."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate, starmap

from prometheus_client import Metric as Family
from prometheus_client.samples import Sample
from prometheus_client.utils import floatToGoString

from scorewatch.export.catalogue import MetricSeries, Series
from scorewatch.results import Metrics

LabelValues = dict[str, str]


class Samples:
    def __init__(self) -> None:
        # Each sample is its name, its labels and its value.
        self.by_series: dict[Series, list[tuple[str, LabelValues, float]]] = defaultdict(list)

    def add(self, series: Series, labels: LabelValues, value: float | None) -> None:
        """An undefined value has no series."""
        if value is not None:
            self.by_series[series].append((series.name, labels, value))

    def add_each(
        self, series: Series, labels: LabelValues, label: str, values: Mapping[str, float | None]
    ) -> None:
        for key, value in values.items():
            self.add(series, {**labels, label: key}, value)

    def add_metrics(self, group: Mapping[str, MetricSeries], labels: LabelValues, metrics: Metrics) -> None:
        """Those of the metrics that the group has a series for."""
        for key, metric in metrics.items():
            name, _, k = key.partition("@")
            if metric.value is None or name not in group:
                continue
            series, own = group[name], {**labels, "k": k} if k else labels
            self.add(series.value, own, metric.value)
            if series.lower and series.upper:
                self.add(series.lower, own, metric.low)
                self.add(series.upper, own, metric.high)

    def add_histogram(
        self,
        series: Series,
        labels: LabelValues,
        bounds: Sequence[float],
        counts: Sequence[int],
        total: float,
    ) -> None:
        """`counts` has one for each bound, and one for what lies beyond."""
        own = self.by_series[series]
        for bound, count in zip([*bounds, float("inf")], accumulate(counts), strict=True):
            own.append((f"{series.name}_bucket", {**labels, "le": floatToGoString(bound)}, count))  # type: ignore[no-untyped-call]
        own += [(f"{series.name}_count", labels, sum(counts)), (f"{series.name}_sum", labels, total)]

    def label_all(self, label: str, value: str) -> None:
        for own in self.by_series.values():
            own[:] = [(name, {**labels, label: value}, number) for name, labels, number in own]

    def extend(self, other: "Samples") -> None:
        for series, own in other.by_series.items():
            self.by_series[series] += own

    def families(self) -> list[Family]:
        """One for each name, although two tasks may give a metric different labels."""
        families: dict[str, Family] = {}
        for series, own in self.by_series.items():
            families.setdefault(series.name, family_of(series)).samples += starmap(Sample, own)
        return list(families.values())


def family_of(series: Series) -> Family:
    return Family(series.name.removesuffix("_total"), series.help, series.type)
