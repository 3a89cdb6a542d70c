"""Binary classifiers: one score, a decision, and a label that is positive or negative."""

from typing import Any

import numpy as np

from scorewatch.config import ModelSettings, folded
from scorewatch.counts.tables import FIXED_POINT, Table, fixed_point
from scorewatch.counts.totals import Totals
from scorewatch.errors import ConfigError
from scorewatch.events import BadValue, binary_spelling
from scorewatch.intake.batches import ABSENT, ClassScores, Labels, Names, Predictions, Refusals
from scorewatch.results import UNDEFINED, Metric, Metrics
from scorewatch.stats.arrays import Array, spread
from scorewatch.stats.confusion import RATES, Confusion
from scorewatch.stats.curves import Sketch, average_precision, roc_auc, sketch_of
from scorewatch.stats.grid import DELAY_BINS, PROBABILITIES, logistic, surprise
from scorewatch.stats.intervals import rate, ratio
from scorewatch.tasks.base import Count, Evaluation, Rows, Tally, Task
from scorewatch.tasks.binary_classes import BinaryClasses

# A decision is 0, 1, or this: a raw score with no threshold.
UNDECIDED = 2
DECILES = 10

# By (decision, actual).
CONFUSION = Table("confusion", (3, 2))
# For each tenth of the probability scale: predictions, positives, and the sum of their scores.
CALIBRATION = Table("calibration", (DECILES, 3), is_real=True)
# The sums of log loss and of squared error.
LOSSES = Table("losses", (2,), is_real=True)

SCORE_METRICS = ("roc_auc", "average_precision", "log_loss", "brier", "calibration_error")
# What can be known from the labels of one class alone, by that class.
_FROM_ONE_CLASS = {1: ("recall", "false_negative_rate"), 0: ("specificity", "false_positive_rate")}
_OUTCOMES_OF_CLASS = {1: ("fn", "tp"), 0: ("tn", "fp")}
_DECILE_EDGES = PROBABILITIES.encode(np.arange(1, DECILES) / DECILES)


class Binary(Task):
    name = "binary"
    held_columns = {"score": np.float32, "decision": np.int8}
    label_type = np.int8
    outcomes = ("tn", "fn", "fp", "tp", "undecided", "undecided")
    # By (decision, actual, delay bin).
    delay = Table("delay", (3, 2, DELAY_BINS))

    def __init__(self, settings: ModelSettings, classes: list[str]) -> None:
        super().__init__(settings, classes)
        self.sides = BinaryClasses(settings, classes)
        # By (decision, actual, score bin).
        self.scores = Table("scores", (3, 2, self.grid.size))
        try:
            # The `actual` under which unlabelled predictions are counted.
            missing = settings.missing_label
            self.presumed = 0 if missing is None else int(self.sides.is_positive(missing, "missing_label"))
        except BadValue as error:
            raise ConfigError(str(error)) from None

    @property
    def usual_outcomes(self) -> tuple[str, ...]:
        return Confusion._fields

    @property
    def own_tables(self) -> list[Table]:
        return [CONFUSION, self.scores, CALIBRATION, LOSSES]

    def meaning(self) -> dict[str, object]:
        spelling = binary_spelling(self.sides.positive)
        return {
            "positive": folded(self.sides.positive) if spelling is None else spelling,
            "score_type": self.settings.score_type,
            "missing_label": self.presumed,
        }

    def admit_predictions(self, batch: Predictions, refusals: Refusals) -> Rows:
        scores = np.full(len(batch), np.nan) if batch.score is None else batch.score
        by_pair, wins = np.zeros(len(batch), bool), np.zeros(len(batch), bool)
        if batch.scores is not None:
            paired, has_rival, wins = self._read_pairs(batch.scores)
            by_pair = np.isnan(scores) & has_rival & (self.settings.threshold is None)
            scores = np.where(np.isnan(scores), paired, scores)
        scores = self.checked_scores(scores, "score", refusals)
        limits = [self.settings.threshold_for(version) for version in batch.version.values]
        thresholds = batch.version.translate([np.nan if limit is None else limit for limit in limits], np.nan)
        decisions = (scores >= thresholds).astype(np.int8)
        decisions[np.isnan(thresholds)] = UNDECIDED
        decisions[by_pair] = wins[by_pair]
        unusable = np.isnan(scores)
        if batch.predicted is not None:
            logged = batch.predicted.codes != ABSENT
            decisions[logged] = self._sides_of(batch.predicted, "predicted", refusals)[logged]
            unusable &= ~logged
        self.refuse_misfits(unusable, refusals, "give `score`, the positive class's, or `predicted`")
        return {"score": self.grid.encode(scores), "decision": decisions}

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
        scores, tie_places = np.full((2, length), np.nan), np.zeros((2, length))
        scores[sides, owners] = given.scores
        tie_places[sides, owners] = self.tie_places(names)
        negative, positive = np.where(given.lengths <= 2, scores, np.nan)
        has_rival = ~np.isnan(negative)
        wins = (positive > negative) | ((positive == negative) & (tie_places[1] < tie_places[0]))
        # Two logits say something only by their difference.
        with np.errstate(over="ignore"):
            return np.where(has_rival & self.is_raw, positive - negative, positive), has_rival, wins

    def admit_labels(self, batch: Labels, refusals: Refusals) -> Array:
        self.refuse_list_labels(batch, refusals)
        return self._sides_of(batch.label, "label", refusals)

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

    def tally(self, rows: Rows, labels: Array | None) -> Tally:
        actual = np.full(len(rows["decision"]), self.presumed, np.int8) if labels is None else labels
        outcomes = (2 * rows["decision"] + actual).astype(np.int64)
        counts = [Count(CONFUSION, outcomes)]
        encoded, cells, scored = rows["score"], outcomes, None
        if np.isnan(encoded).any():
            scored = np.flatnonzero(~np.isnan(encoded))
            encoded, cells, actual = encoded[scored], outcomes[scored], actual[scored]
        counts.append(Count(self.scores, cells * self.grid.size + self.grid.bins(encoded), rows=scored))
        if not self.is_raw:
            counts += _probability_counts(encoded, actual, scored)
        return Tally(counts, outcomes)

    def sketch(self, totals: Totals, *states: int) -> Sketch:
        (_, actual, bins), counts = totals.entries(self.scores, *states)
        return sketch_of(bins, actual, counts)

    def evaluate(self, totals: Totals, *, brief: bool = False) -> Evaluation:
        cells = totals.dense(CONFUSION)
        (tn, fn), (fp, tp), undecided = cells.tolist()
        confusion = Confusion(tn, fp, fn, tp)
        scored = int(cells.sum())
        metrics = {name: formula(confusion) for name, formula in RATES.items()}
        metrics["prevalence"] = rate(int(cells[:, 1].sum()), scored)
        result = Evaluation(metrics, confusion._asdict(), outcomes=confusion._asdict())
        if sum(undecided):
            result.notes.append(
                f"{sum(undecided):,} raw scores came with no `predicted` and no threshold, so they have no "
                "decision and are not in the confusion counts. Set threshold for this model."
            )
        if self.awaits_silent_class(totals):
            known = _FROM_ONE_CLASS[1 - self.presumed]
            names = [*metrics, *(() if brief else SCORE_METRICS)]
            result.metrics = {name: metrics[name] if name in known else UNDEFINED for name in names}
            result.outcomes = {name: result.outcomes[name] for name in _OUTCOMES_OF_CLASS[1 - self.presumed]}
            result.notes.append(self.silent_class_note(totals))
            return result
        if not brief:
            metrics |= self._score_metrics(totals, scored, result.notes)
        result.notes += _why_undefined(cells)
        return result

    def _score_metrics(self, totals: Totals, scored: int, notes: list[str]) -> Metrics:
        sketch = self.sketch(totals)
        with_score = int(sketch.negatives.sum() + sketch.positives.sum())
        metrics = dict.fromkeys(SCORE_METRICS, UNDEFINED)
        metrics |= {"roc_auc": roc_auc(sketch), "average_precision": average_precision(sketch)}
        if with_score < scored:
            notes.append(
                f"{scored - with_score:,} predictions have no score; the score metrics leave them out."
            )
        if self.is_raw:
            notes.append("log_loss, brier and calibration_error need probabilities, and the scores are raw.")
            return metrics
        log_loss, squared_error = totals.dense(LOSSES).tolist()
        _, positives, score_sums = totals.dense(CALIBRATION).T
        gap = float(np.abs(positives - score_sums).sum())
        sums = {"log_loss": log_loss, "brier": squared_error, "calibration_error": gap}
        return metrics | {name: Metric(ratio(total, with_score)) for name, total in sums.items()}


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
        Count(LOSSES, 0, fixed_point(surprise(logits * (2 * actual - 1))), rows),
        Count(LOSSES, 1, fixed_point((probabilities - actual) ** 2), rows),
    ]


def _why_undefined(cells: Array) -> list[str]:
    if not cells.any():
        return []
    gaps = {
        "No label is positive, so recall and AUC are undefined.": not cells[:, 1].any(),
        "No label is negative, so specificity and AUC are undefined.": not cells[:, 0].any(),
        "No labelled prediction was positive, so precision is undefined.": cells[0].any()
        and not cells[1].any(),
    }
    return [note for note, applies in gaps.items() if applies]
