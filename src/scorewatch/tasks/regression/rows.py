"""A regression model's kept rows. The decision is the predicted value."""

import numpy as np

from scorewatch.intake.batches import Predictions
from scorewatch.stats import paired
from scorewatch.stats.arrays import Array
from scorewatch.tasks.regression.tables import OUTCOMES
from scorewatch.tasks.row_rules import Answers, RowRules


class RegressionRows(RowRules):
    outputs = {"value": "decision"}
    mistakes = {outcome.name: outcome.title for outcome in OUTCOMES}
    outcomes = {"below_label": "decision < label", "at_or_above_label": "decision >= label"}

    def levels(self, held: dict[str, Array]) -> Array:
        return held["value"]

    def columns(self, batch: Predictions, held: dict[str, Array]) -> dict[str, Array]:
        return {"decision": held["value"]}

    def errors(self, decisions: Array, labels: Array) -> dict[str, Array]:
        return {"absolute_error": np.abs(decisions - labels)}

    def compare(self, first: Answers, second: Answers, labels: Array) -> dict[str, paired.Paired | None]:
        a, b, nonzero = first.decisions - labels, second.decisions - labels, labels != 0
        return {
            "mae": paired.means(np.abs(a), np.abs(b)),
            "mse": paired.means(a * a, b * b),
            "rmse": paired.root_means(a * a, b * b),
            "mape": paired.means(*(np.abs(own[nonzero] / labels[nonzero]) for own in (a, b))),
            "bias": paired.means(a, b),
        }
