"""A multiclass model's single predictions."""

import numpy as np

from scorewatch.intake.batches import Predictions
from scorewatch.stats.arrays import Array, unpack_lists
from scorewatch.stats.grid import logistic
from scorewatch.tasks.base import Rows
from scorewatch.tasks.multiclass.tables import HELD_SCORE
from scorewatch.tasks.row_rules import RowRules, scores_as_json


class MulticlassRows(RowRules):
    outputs = {"scores": "scores", "predicted": "decision"}
    mistakes = {"incorrect": "Mistakes"}

    def __init__(self, classes: list[str], silent_class: int | None, is_raw: bool) -> None:
        super().__init__(classes, silent_class)
        self._is_raw = is_raw

    def levels(self, held: Rows) -> Array:
        scores, lengths = unpack_lists(held["scores"], HELD_SCORE)
        highest = scores["score"][(np.cumsum(lengths) - lengths)[lengths > 0]].astype(np.float64)
        levels = np.zeros(len(lengths))
        levels[lengths > 0] = highest if self._is_raw else logistic(highest)
        return levels

    def classes_in(self, held: Rows) -> Array:
        return np.append(held["predicted"], unpack_lists(held["scores"], HELD_SCORE)[0]["class"])

    def columns(self, batch: Predictions, held: Rows) -> Rows:
        columns = {"decision": held["predicted"].astype(np.float64)}
        if batch.scores is not None:
            columns["scores"] = scores_as_json(batch.scores)
        return columns
