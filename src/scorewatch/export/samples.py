"""Samples, gathered by metric family."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from prometheus_client import Metric as Family
from prometheus_client.utils import floatToGoString

from scorewatch.export.catalogue import MetricSeries, Series
from scorewatch.results import Metrics

LabelValues = dict[str, str]


class Samples:
    def __init__(self) -> None:
        self._families: dict[str, Family] = {}

    def _family(self, series: Series) -> Family:
        if series.name not in self._families:
            self._families[series.name] = family_of(series)
        return self._families[series.name]

    def add(self, series: Series, labels: LabelValues, value: float | None) -> None:
        """An undefined value has no series."""
        if value is not None:
            self._family(series).add_sample(series.name, labels, value)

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
        family = self._family(series)
        for bound, count in zip([*bounds, float("inf")], accumulate(counts), strict=True):
            family.add_sample(f"{series.name}_bucket", {**labels, "le": floatToGoString(bound)}, count)  # type: ignore[no-untyped-call]
        family.add_sample(f"{series.name}_count", labels, sum(counts))
        family.add_sample(f"{series.name}_sum", labels, total)

    def extend(self, other: "Samples") -> None:
        for name, family in other._families.items():
            self._families.setdefault(
                name, Family(family.name, family.documentation, family.type)
            ).samples += family.samples

    def families(self) -> Iterable[Family]:
        return self._families.values()


def family_of(series: Series) -> Family:
    return Family(series.name.removesuffix("_total"), series.help, series.type)
