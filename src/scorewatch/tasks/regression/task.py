"""The regression task: what it accepts, counts and watches."""

import math

import numpy as np

from scorewatch.config import ModelSettings
from scorewatch.counts.schema import Schema, Scores
from scorewatch.counts.scope import Scope
from scorewatch.counts.totals import Totals
from scorewatch.errors import ConfigError
from scorewatch.events import shown
from scorewatch.intake.batches import Labels, Predictions, Refusals
from scorewatch.intake.names import ABSENT
from scorewatch.results import Report
from scorewatch.stats.arrays import Array
from scorewatch.stats.grid import RAW_SCORES
from scorewatch.tasks.base import Evaluation, RowCounts, Rows, Task
from scorewatch.tasks.cases import Count
from scorewatch.tasks.checks import refuse_misfits
from scorewatch.tasks.measures import Measure
from scorewatch.tasks.panels import TaskPanels
from scorewatch.tasks.regression import cases, metrics, tables
from scorewatch.tasks.regression.measures import error_series, to_mae
from scorewatch.tasks.regression.panels import score_panels
from scorewatch.tasks.regression.rows import RegressionRows
from scorewatch.tasks.regression.tables import ERRORS, LARGEST, VALUES


class Regression(Task):
    name = "regression"
    output = "value"
    metrics = metrics.SPECS
    case_rules = cases.RegressionCases()
    row_rules = RegressionRows()

    def __init__(self, settings: ModelSettings, classes: list[str]) -> None:
        super().__init__(settings, classes)
        if settings.classes or settings.missing_label is not None:
            raise ConfigError("a regression model has no classes and no missing_label: remove them")

    @property
    def schema(self) -> Schema:
        own = VALUES, ERRORS, tables.SUMS, tables.ZERO_LABELS
        return Schema(
            self.name, tables.OUTCOMES, own, Scores(VALUES, RAW_SCORES, "Value", "values"), (), cases.TABLES
        )

    def admit_predictions(self, batch: Predictions, refusals: Refusals) -> Rows:
        values = np.full(len(batch), np.nan) if batch.value is None else batch.value
        refuse_misfits(self.name, np.isnan(values), refusals, "give `value`, the predicted number")
        for position in np.flatnonzero(np.abs(values) > LARGEST).tolist():
            refusals.add(position, "score", f"value is {values[position]}: give one within ±{LARGEST:g}")
        return {"value": values}

    def admit_labels(self, batch: Labels, refusals: Refusals) -> Array:
        if batch.numbers is not None:
            numbers, names = batch.numbers.astype(np.float64), None
        else:
            names = batch.as_names()
            refuse_misfits(self.name, names.codes == ABSENT, refusals, "give label as one number")
            numbers = names.translate(list(map(_number, names.values)), 0.0)
        for position in np.flatnonzero(~(np.abs(numbers) <= LARGEST)).tolist():
            label = names.values[names.codes[position]] if names else float(numbers[position])
            refusals.add(
                position,
                "class",
                f"label is {shown(label)}, and this is a regression model: give a number within ±{LARGEST:g}",
            )
        return numbers

    def count_rows(self, rows: Rows, labels: Array | None) -> RowCounts:
        values = rows["value"]
        bins = RAW_SCORES.bins(RAW_SCORES.encode(values))
        counts, found = [Count(VALUES, bins)], cases.cases_of(values, bins, labels)
        if labels is None:
            return RowCounts(counts, None, found)
        outcomes = (values >= labels).astype(np.int64)
        counts += tables.error_counts(values, labels, outcomes)
        return RowCounts(counts, outcomes, found, spread=(values - labels) ** 2)

    def evaluate(self, totals: Totals, *, brief: bool = False) -> Evaluation:
        return metrics.evaluate(totals, brief)

    def measures(self) -> list[Measure]:
        least_fall = math.log1p(self.settings.alarms.min_rise)
        return [Measure("error_rise", "Error rose", "mae", error_series, least_fall, to_metric=to_mae)]

    @property
    def headline_metrics(self) -> list[str]:
        return ["mae", "mape", "bias", "r2"]

    def panels(self, scope: Scope, report: Report, expected: Totals | None) -> TaskPanels:
        return TaskPanels(scores=score_panels(scope, expected or scope.totals))


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
