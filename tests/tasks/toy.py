"""A whole task in one small class: a model that guesses a number of days, judged by its gap."""

import numpy as np

from scorewatch import Metric
from scorewatch.counts.schema import Outcome, Schema
from scorewatch.counts.tables import Table
from scorewatch.stats.estimates import read_mean
from scorewatch.stats.intervals import ratio
from scorewatch.tasks.base import Evaluation, RowCounts, Task
from scorewatch.tasks.cases import Count
from scorewatch.tasks.measures import Measure, rate_factors
from scorewatch.tasks.specs import MetricSpec, evaluated

# Labelled predictions, the sum of their gaps, and the sum of the squares.
GAPS = Table("gaps", (3,))


def _numbers(names):
    return names.translate([int(name) for name in names.values], 0).astype(np.int32)


class Days(Task):
    name = "days"
    output = "predicted"
    metrics = (
        MetricSpec(
            "days_off",
            "Days off",
            "Mean gap in days",
            0,
            np.inf,
            False,
            by_segment=True,
            formula=lambda sums: Metric(ratio(sums[1], sums[0])),
        ),
    )
    schema = Schema(name, (Outcome("scored", "Near", "main"), Outcome("scored", "Far", "warm")), (GAPS,))
    headline_metrics = ("days_off",)

    def admit_predictions(self, batch, refusals):
        return {"guess": _numbers(batch.predicted)}

    def admit_labels(self, batch, refusals):
        return batch.numbers.astype(np.int32)

    def count_rows(self, rows, labels):
        if labels is None:
            return RowCounts([], None)
        gaps = np.abs(rows["guess"] - labels).astype(np.int64)
        return RowCounts([Count(GAPS, power, gaps**power) for power in range(3)], 1 * (gaps > 22))

    def evaluate(self, totals, *, brief=False):
        return Evaluation(evaluated(self.metrics, totals.dense(GAPS).tolist(), brief))

    def measures(self):
        return [
            Measure("gap_rise", "The gap rose", "days_off", self._series, 0.5, to_metric=lambda value: -value)
        ]

    def _series(self, grouping):
        weights, _, _ = rate_factors(grouping.cohorts.weights([0, 1]), [0], [1])
        entries = grouping.entries(GAPS)
        count, total, squares = np.split(
            grouping.summed(entries, weights[entries.row, 0], entries.place, 3), 3, 2
        )
        return grouping.series([count, 0 * count, -total, squares], read_mean)
