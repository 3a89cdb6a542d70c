"""A multiclass model's kept rows."""

from itertools import islice

import msgspec
import numpy as np

from scorewatch.intake.batches import Predictions
from scorewatch.stats import paired
from scorewatch.stats.arrays import Array, object_array
from scorewatch.tasks.row_rules import Answers, RowRules


class MulticlassRows(RowRules):
    outputs = {"scores": "scores", "predicted": "decision"}
    mistakes = {"incorrect": "Mistakes"}
    outcomes = {"correct": "decision = label", "incorrect": "decision <> label"}

    def columns(self, batch: Predictions, held: dict[str, Array]) -> dict[str, Array]:
        columns = {"decision": held["predicted"].astype(np.float64)}
        if (given := batch.scores) is not None:
            names = object_array(given.classes.values)[given.classes.codes]
            pairs = zip(names.tolist(), given.scores.tolist(), strict=True)
            texts = [
                msgspec.json.encode(dict(islice(pairs, length))).decode() if length else None
                for length in given.lengths.tolist()
            ]
            columns["scores"] = object_array(texts)
        return columns

    def errors(self, decisions: Array, labels: Array) -> dict[str, Array]:
        return {"incorrect": (decisions != labels).astype(np.float64)}

    def compare(self, first: Answers, second: Answers, labels: Array) -> dict[str, paired.Paired | None]:
        return {"accuracy": paired.proportions(first.decisions == labels, second.decisions == labels)}
