"""The binary task: what it accepts and counts, and where the rest of its behaviour is."""

from functools import partial
from typing import Any

import numpy as np

from scorewatch.config import ModelSettings, folded
from scorewatch.counts.amounts import has_amounts
from scorewatch.counts.cases import CaseTables
from scorewatch.counts.schema import Schema, delay_table
from scorewatch.counts.scope import Scope
from scorewatch.counts.tables import FIXED_POINT, fixed_point
from scorewatch.counts.totals import Totals
from scorewatch.errors import ConfigError
from scorewatch.events import BadValue, binary_spelling
from scorewatch.intake.batches import ClassScores, Labels, Predictions, Refusals
from scorewatch.intake.names import ABSENT, Names
from scorewatch.results import Curves, Report
from scorewatch.stats.arrays import Array, spread
from scorewatch.stats.confusion import FN, FP, TN, TP
from scorewatch.stats.drift import DECILES
from scorewatch.stats.grid import PROBABILITIES, log_loss, logistic
from scorewatch.tasks.base import Basis, ClassCounts, Doubt, Evaluation, RowCounts, Rows, Task
from scorewatch.tasks.binary import codes, metrics
from scorewatch.tasks.binary.amount_recall import amount_recall_series
from scorewatch.tasks.binary.cases import BinaryCases
from scorewatch.tasks.binary.costs import with_cost
from scorewatch.tasks.binary.curves import curves_in
from scorewatch.tasks.binary.doubts import doubts_of
from scorewatch.tasks.binary.measures import BinarySeries
from scorewatch.tasks.binary.panels import matrix, score_panels
from scorewatch.tasks.binary.rows import BinaryRows
from scorewatch.tasks.binary.tables import CALIBRATION, CONFUSION, LOSSES, OUTCOMES, UNDECIDED, scores_of
from scorewatch.tasks.cases import Count
from scorewatch.tasks.checks import checked_probabilities, class_labels, refuse_misfits
from scorewatch.tasks.classes import tie_places, while_pending
from scorewatch.tasks.doubts import withheld, without
from scorewatch.tasks.measures import NO_ALARM, Measure
from scorewatch.tasks.panels import TaskPanels
from scorewatch.tasks.two_classes import BinaryClasses

_DECILE_EDGES = PROBABILITIES.encode(np.arange(1, DECILES) / DECILES)


class Binary(Task):
    name = "binary"
    output = "score"
    metrics = metrics.SPECS

    def __init__(self, settings: ModelSettings, classes: list[str]) -> None:
        super().__init__(settings, classes)
        self.is_raw, self.sides = settings.score_type == "raw", BinaryClasses(settings, classes)
        self.scores, self.grid, *_ = scores_of(settings)
        try:
            # The `actual` under which unlabelled predictions are counted.
            missing = settings.missing_label
            self.presumed = 0 if missing is None else int(self.sides.is_positive(missing, "missing_label"))
        except BadValue as error:
            raise ConfigError(str(error)) from None
        self._silent_class = None if missing is None else self.presumed

    @property
    def schema(self) -> Schema:
        tables = CONFUSION, self.scores, CALIBRATION, LOSSES, codes.CODES, codes.LOGGED
        cases = CaseTables(CONFUSION, delay_table(len(OUTCOMES)), self.scores, are_own=True)
        spelling = binary_spelling(self.sides.positive)
        meaning = {
            "positive": folded(self.sides.positive) if spelling is None else spelling,
            "score_type": self.settings.score_type,
            "missing_label": self.presumed,
        }
        scores = scores_of(self.settings)
        return Schema(self.name, OUTCOMES, tables, scores, tuple(self.classes), cases, meaning=meaning)

    @property
    def case_rules(self) -> BinaryCases:
        return BinaryCases(self, self.sides.titles, self._silent_class)

    def admit_predictions(self, batch: Predictions, refusals: Refusals) -> Rows:
        scores = np.full(len(batch), np.nan) if batch.score is None else batch.score
        by_pair, wins = np.zeros(len(batch), bool), np.zeros(len(batch), bool)
        if batch.scores is not None:
            paired, has_rival, wins = self._read_pairs(batch.scores)
            by_pair = np.isnan(scores) & has_rival & (self.settings.threshold is None)
            scores = np.where(np.isnan(scores), paired, scores)
        if not self.is_raw:
            scores = checked_probabilities(scores, "score", refusals)
        limits = [self.settings.threshold_for(version) for version in batch.version.values]
        thresholds = batch.version.translate([np.nan if limit is None else limit for limit in limits], np.nan)
        decisions = (scores >= thresholds).astype(np.int8)
        decisions[np.isnan(thresholds)] = UNDECIDED
        decisions[by_pair] = wins[by_pair]
        unusable, logged = np.isnan(scores), np.zeros(len(batch), bool)
        if batch.predicted is not None:
            logged = batch.predicted.codes != ABSENT
            decisions[logged] = self._sides_of(batch.predicted, "predicted", refusals)[logged]
            unusable &= ~logged
        refuse_misfits(self.name, unusable, refusals, "give `score`, the positive class's, or `predicted`")
        held = codes.held_decisions(decisions, batch, logged | by_pair)
        return {"score": self.grid.encode(scores), "decision": held}

    def _read_pairs(self, given: ClassScores) -> tuple[Array, Array, Array]:
        """From one score a class: the score, whether there were two, and whether the positive is ahead."""

        def is_positive(name: str) -> bool:
            try:
                # A copy of what is learned, as the keys of `scores` must not name the negative class.
                return BinaryClasses(self.settings, [*self.classes]).is_positive(name, "scores")
            except BadValue:
                return False

        names, length = given.classes, len(given.lengths)
        owners, _ = spread(given.lengths)
        sides = names.translate(list(map(is_positive, names.values)), False).astype(np.intp)
        scores, places = np.full((2, length), np.nan), np.zeros((2, length))
        scores[sides, owners] = given.scores
        places[sides, owners] = tie_places(self.settings, names)
        negative, positive = np.where(given.lengths <= 2, scores, np.nan)
        has_rival = ~np.isnan(negative)
        wins = (positive > negative) | ((positive == negative) & (places[1] < places[0]))
        # Two logits say something only by their difference.
        with np.errstate(over="ignore"):
            return np.where(has_rival & self.is_raw, positive - negative, positive), has_rival, wins

    def admit_labels(self, batch: Labels, refusals: Refusals) -> Array:
        names = class_labels(self.name, batch, refusals)
        sides, settings = self._sides_of(names, "label", refusals), self.settings
        is_class = "-1" in (settings.positive, settings.missing_label, *(settings.classes or ()))
        return codes.held_labels(sides, names, batch.revision, is_class=is_class)

    def _sides_of(self, names: Names, field: str, refusals: Refusals) -> Array:
        sides = [0] * len(names.values)
        errors = {}
        for code in names.in_order_seen(refusals.kept(len(names.codes))):
            try:
                sides[code] = self.sides.is_positive(names.values[code], field)
            except BadValue as error:
                errors[code] = str(error)
        refusals.add_by_code(names.codes, "class", errors)
        return names.translate(sides, 0).astype(np.int8)

    def count_rows(self, rows: Rows, labels: Array | None) -> RowCounts:
        held = rows["decision"]
        actual = np.full(len(held), self.presumed, np.int8) if labels is None else codes.actuals_of(labels)
        outcomes = (2 * codes.decisions_of(held) + actual).astype(np.int64)
        class_of_minus_one = int(binary_spelling(self.sides.positive) is False)
        counts = [Count(CONFUSION, outcomes), codes.code_count(held, labels, class_of_minus_one)]
        counts.append(codes.logged_count(held))
        encoded, cells, scored = rows["score"], outcomes, None
        if np.isnan(encoded).any():
            scored = np.flatnonzero(~np.isnan(encoded))
            encoded, cells, actual = encoded[scored], outcomes[scored], actual[scored]
        counts.append(Count(self.scores, cells * self.grid.size + self.grid.bins(encoded), rows=scored))
        if not self.is_raw:
            counts += _probability_counts(encoded, actual, scored)
        return RowCounts(
            counts, outcomes, may_be_no_label=None if labels is None else codes.may_be_no_label(labels)
        )

    @property
    def row_rules(self) -> BinaryRows:
        return BinaryRows(self.settings, self.sides, self._silent_class)

    def evaluate(self, totals: Totals, *, brief: bool = False) -> Evaluation:
        found = while_pending(self, totals, metrics.evaluate(self, totals, brief))
        return withheld(found, self.doubts(totals, brief=brief))

    def doubts(self, totals: Totals, *, brief: bool = False) -> list[Doubt]:
        return [] if totals.is_expected else list(doubts_of(self, totals, brief))

    def estimated(self, scope: Scope) -> Basis:
        found, notes = with_cost(metrics.estimated_basis(scope, self.scores), self.settings.costs)
        return Basis(without(found, self.doubts(scope.totals)), notes)

    def class_counts(self, totals: Totals, *states: int) -> ClassCounts:
        predicted = totals.dense(CONFUSION, *states)[:UNDECIDED].sum(axis=1)
        return ClassCounts(self.sides.titles, predicted, totals.dense(CONFUSION).sum(axis=0))

    def curves(self, scope: Scope, expected: Totals | None) -> Curves:
        return curves_in(self, scope, expected)

    def measures(self) -> list[Measure]:
        min_drop = self.settings.alarms.min_drop
        own = BinarySeries(self.scores, self._silent_class, bool(self.settings.label_sampling))
        recall, precision = (partial(own.rate, [TP], [bad]) for bad in (FN, FP))
        series = partial(amount_recall_series, self.snapshot, recall)
        by_amount = Measure(
            "amount_recall_drop", "Recall by amount fell", "recall", series, min_drop, by_amount=True
        )
        return [
            Measure("recall_drop", "Recall fell", "recall", recall, min_drop),
            *[by_amount] * (self.snapshot is None or has_amounts(self.snapshot.buckets)),
            Measure("precision_drop", "Precision fell", "precision", precision, min_drop),
            Measure("auc_drop", "ROC AUC fell", "roc_auc", own.auc, min_drop, is_critical=False),
            Measure(NO_ALARM, "", "accuracy", partial(own.rate, [TN, TP], [FN, FP]), min_drop),
        ]

    @property
    def headline_metrics(self) -> list[str]:
        return ["recall", "precision", "f1", "roc_auc", *["cost"] * bool(self.settings.costs)]

    def panels(self, scope: Scope, report: Report, expected: Totals | None) -> TaskPanels:
        return TaskPanels(matrix(report, self.sides.titles), score_panels(self, scope, expected))


def _probability_counts(encoded: Array, actual: Array, rows: Array | None) -> list[Count]:
    logits = encoded.astype(np.float64)
    probabilities = logistic(logits)
    # A score on an edge goes to the tenth below, as in scikit-learn's calibration_curve.
    deciles: Any = sum((encoded > edge).view(np.int8) for edge in _DECILE_EDGES)
    deciles = 3 * deciles.astype(np.int64)
    return [
        Count(CALIBRATION, deciles, np.full(len(logits), FIXED_POINT), rows),
        Count(CALIBRATION, deciles + 1, actual.astype(np.int64) * FIXED_POINT, rows),
        Count(CALIBRATION, deciles + 2, fixed_point(probabilities), rows),
        Count(LOSSES, 0, fixed_point(log_loss(logits * (2 * actual - 1))), rows),
        Count(LOSSES, 1, fixed_point((probabilities - actual) ** 2), rows),
    ]
