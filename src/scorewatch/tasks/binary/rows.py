"""A binary model's kept rows."""

import numpy as np

from scorewatch.config import ModelSettings
from scorewatch.events import binary_spelling
from scorewatch.intake.batches import Predictions
from scorewatch.intake.names import ABSENT
from scorewatch.stats import paired
from scorewatch.stats.arrays import Array
from scorewatch.stats.grid import PROBABILITIES, log_loss, logistic
from scorewatch.tasks.binary.codes import actuals_of, decisions_of
from scorewatch.tasks.binary.costs import prices_of
from scorewatch.tasks.binary.tables import UNDECIDED
from scorewatch.tasks.row_rules import Answers, RowRules
from scorewatch.tasks.two_classes import BinaryClasses


class BinaryRows(RowRules):
    outputs = {"score": "score", "predicted": "decision"}
    mistakes = {"fn": "Misses", "fp": "False positives"}
    outcomes = {
        "tp": "decision = 1 AND label = 1",
        "fp": "decision = 1 AND label = 0",
        "fn": "decision = 0 AND label = 1",
        "tn": "decision = 0 AND label = 0",
        **RowRules.outcomes,
    }

    def __init__(self, settings: ModelSettings, sides: BinaryClasses, silent_class: int | None) -> None:
        spelling = binary_spelling(sides.positive)
        if spelling is None:
            super().__init__([sides.negative or f"not {sides.positive}", sides.positive], silent_class)
        else:
            super().__init__([0, 1] if spelling else [1, 0], silent_class)
        self._costs = settings.costs
        self._is_raw = settings.score_type == "raw"

    def same_outputs(self, batch: Predictions, held: dict[str, Array], earlier: dict[str, Array]) -> Array:
        # To the last bit but one, as format 1 rounded raw scores otherwise.
        is_same: Array = np.isclose(held["score"], earlier["score"], rtol=2**-22, atol=0, equal_nan=True)
        if batch.predicted is not None:
            # A decision that was not logged follows the threshold, which may have changed since.
            agrees = decisions_of(held["decision"]) == decisions_of(earlier["decision"])
            is_same &= agrees | (batch.predicted.codes == ABSENT)
        return is_same

    def _scores(self, held: dict[str, Array]) -> Array:
        rounded = held["score"].astype(np.float64)
        return rounded if self._is_raw else logistic(rounded)

    def levels(self, held: dict[str, Array]) -> Array:
        return np.where(np.isnan(held["score"]), decisions_of(held["decision"]), self._scores(held))

    def columns(self, batch: Predictions, held: dict[str, Array]) -> dict[str, Array]:
        scores = np.full(len(batch), np.nan) if batch.score is None else batch.score
        if batch.scores is not None:
            scores = np.where(np.isnan(scores), self._scores(held), scores)
        decisions = decisions_of(held["decision"])
        return {"score": scores, "decision": np.where(decisions == UNDECIDED, np.nan, decisions)}

    def labels(self, held: Array) -> Array:
        return actuals_of(held)

    def errors(self, decisions: Array, labels: Array) -> dict[str, Array]:
        return {
            "fn": np.where(labels == 1, 1 - decisions, np.nan),
            "fp": np.where(labels == 0, decisions, np.nan),
        }

    def compare(self, first: Answers, second: Answers, labels: Array) -> dict[str, paired.Paired | None]:
        decided = ~np.isnan(first.decisions + second.decisions)
        actual, (a, b) = labels[decided] == 1, (own.decisions[decided] == 1 for own in (first, second))
        metrics = {
            "accuracy": paired.proportions(a == actual, b == actual),
            "precision": paired.ratios((a & actual, a), (b & actual, b)),
            "recall": paired.proportions(a[actual], b[actual]),
            "f1": paired.ratios(*((2.0 * (own & actual), 1.0 * own + actual) for own in (a, b))),
            "specificity": paired.proportions(~a[~actual], ~b[~actual]),
            "false_positive_rate": paired.proportions(a[~actual], b[~actual]),
        }
        if self._costs:
            fixed, per_amount = prices_of(self._costs)
            amounts = first.amounts[decided] if per_amount.any() and first.amounts is not None else 0
            costs = (fixed[2 * own + actual] + per_amount[2 * own + actual] * amounts for own in (a, b))
            metrics["cost"] = None if np.isnan(amounts).any() else paired.means(*costs)
        scored = ~np.isnan(first.scores + second.scores)
        truth, scores = labels[scored], [own.scores[scored] for own in (first, second)]
        metrics["roc_auc"] = paired.roc_aucs(scores[0], scores[1], truth == 1)
        if not self._is_raw:
            scores = [own.clip(0, 1) for own in scores]
            logits = (PROBABILITIES.encode(own).astype(np.float64) for own in scores)
            metrics["log_loss"] = paired.means(*(log_loss(own * (2 * truth - 1)) for own in logits))
            metrics["brier"] = paired.means(*((own - truth) ** 2 for own in scores))
        return metrics
