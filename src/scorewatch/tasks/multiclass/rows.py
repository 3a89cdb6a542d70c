"""A multiclass model's kept rows."""

import numpy as np

from scorewatch.intake.batches import Predictions
from scorewatch.stats import paired
from scorewatch.stats.arrays import Array
from scorewatch.tasks.row_rules import Answers, RowRules, scores_as_json


class MulticlassRows(RowRules):
    outputs = {"scores": "scores", "predicted": "decision"}
    mistakes = {"incorrect": "Mistakes"}
    outcomes = {"correct": "decision = label", "incorrect": "decision <> label"}

    def columns(self, batch: Predictions, held: dict[str, Array]) -> dict[str, Array]:
        columns = {"decision": held["predicted"].astype(np.float64)}
        if batch.scores is not None:
            columns["scores"] = scores_as_json(batch.scores)
        return columns

    def errors(self, decisions: Array, labels: Array) -> dict[str, Array]:
        return {"incorrect": (decisions != labels).astype(np.float64)}

    def compare(self, first: Answers, second: Answers, labels: Array) -> dict[str, paired.Paired | None]:
        return {"accuracy": paired.proportions(first.decisions == labels, second.decisions == labels)}
