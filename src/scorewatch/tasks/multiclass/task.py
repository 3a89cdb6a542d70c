"""The multiclass task: what it accepts and counts, and where the rest of its behaviour is."""

import math
from functools import partial

import numpy as np
from msgspec.structs import replace

from scorewatch.config import ModelSettings
from scorewatch.counts.cases import NO_LEVEL, Cases
from scorewatch.counts.schema import Schema
from scorewatch.counts.scope import Scope
from scorewatch.counts.tables import CLASS_AXIS, fixed_point
from scorewatch.counts.totals import Totals
from scorewatch.errors import ConfigError
from scorewatch.events import binary_spelling, shown
from scorewatch.intake.batches import ClassScores, Labels, Predictions, Refusals
from scorewatch.intake.names import ABSENT, Names
from scorewatch.results import UNDEFINED, Report
from scorewatch.stats.arrays import Array, compact, object_array, spread, unpack_lists
from scorewatch.stats.grid import log_loss
from scorewatch.stats.intervals import rate
from scorewatch.tasks.base import Basis, ClassCounts, Doubt, Evaluation, RowCounts, Rows, Task
from scorewatch.tasks.cases import Count
from scorewatch.tasks.checks import checked_probabilities, class_labels, grid_of, refuse_misfits
from scorewatch.tasks.classes import ClassCodes, meaning_of, tie_places, while_pending
from scorewatch.tasks.doubts import withheld, without
from scorewatch.tasks.estimated import expected_outcomes
from scorewatch.tasks.measures import Measure
from scorewatch.tasks.multiclass import cases, metrics
from scorewatch.tasks.multiclass.doubts import doubts_of, shows_amounts
from scorewatch.tasks.multiclass.measures import rate_series
from scorewatch.tasks.multiclass.panels import matrix, score_panels
from scorewatch.tasks.multiclass.rows import MulticlassRows
from scorewatch.tasks.multiclass.tables import (
    AUC_SUPPORT,
    CONFUSION,
    HELD_SCORE,
    LOG_LOSS,
    MAX_AUC_CLASSES,
    OUTCOMES,
    PREDICTED,
    RANKS,
    TIES,
    UNSCORED,
    class_score_table,
)
from scorewatch.tasks.multiclass.ties import TIE_SPANS, tie_counts
from scorewatch.tasks.panels import TaskPanels
from scorewatch.tasks.top_scores import BINS_A_LEVEL, top_scores

_BOOLEANS = {"1": True, "true": True, "0": False, "false": False}


class Multiclass(Task):
    name = "multiclass"
    output = "scores"
    metrics = metrics.SPECS

    def __init__(self, settings: ModelSettings, classes: list[str]) -> None:
        super().__init__(settings, classes)
        self.is_raw, self.grid = settings.score_type == "raw", grid_of(settings)
        if settings.classes and settings.missing_label not in (None, *settings.classes):
            raise ConfigError(
                f"missing_label {shown(settings.missing_label)} is not in classes: use one of them"
            )
        self._codes = ClassCodes(settings, classes)
        self.presumed = None if settings.missing_label is None else self._codes.learn(settings.missing_label)
        # By (was right, bin of the highest score). With no label and no missing_label, it counts as wrong.
        self.scores = top_scores(self.grid).table
        self.class_scores = class_score_table(self.grid)

    @property
    def schema(self) -> Schema:
        tables = PREDICTED, CONFUSION, RANKS, LOG_LOSS, AUC_SUPPORT, UNSCORED, TIES, TIE_SPANS
        own, scores = (*tables, self.scores, self.class_scores), top_scores(self.grid)
        own_cases, meaning = cases.tables_of(self.grid), meaning_of(self.settings)
        return Schema(self.name, OUTCOMES, own, scores, tuple(self.classes), own_cases, meaning=meaning)

    @property
    def case_rules(self) -> cases.MulticlassCases:
        return cases.MulticlassCases(tuple(self.classes), self.presumed, self.grid)

    def _respelled(self, names: Names, revision: int, *, are_keys: bool = False) -> Names:
        """In a model of just the classes 1 and 0, or True and False, each goes by its first name."""
        if revision < 2 or len(self.classes) > 2:
            return names
        used = [names.values[code] for code in names.in_order_seen()]
        if not all(name.casefold() in _BOOLEANS for name in (*self.classes, *used)):
            return names
        first = {_BOOLEANS[name.casefold()]: name for name in reversed([*self.classes, *used])}
        known = {
            name: name if name in self._codes.known else first[_BOOLEANS[name.casefold()]] for name in used
        }
        # One event's scores must not name a class twice.
        if are_keys and len(set(known.values())) < len(known):
            return names
        return Names([known.get(name, name) for name in names.values], names.codes)

    def admit_predictions(self, batch: Predictions, refusals: Refusals) -> Rows:
        predicted = np.full(len(batch), ABSENT, np.int16)
        held = np.full(len(batch), b"", object)
        if not self.classes and (amount := shows_amounts(batch, self.settings)):
            reason = (
                f"predicted is a class, and {amount} looks like an amount: log it as `value` for regression, "
                'or as `score` if it is a probability, or set task = "multiclass" if these are classes'
            )
            refusals.add(np.arange(len(batch)), "task", reason)
        if batch.scores is not None:
            classes = self._respelled(batch.scores.classes, batch.revision, are_keys=True)
            self._rank_scores(replace(batch.scores, classes=classes), refusals, predicted, held)
        if batch.predicted is not None:
            logged = self._codes.coded(
                self._respelled(batch.predicted, batch.revision), "predicted", refusals, len(batch)
            )
            predicted = np.where(logged == ABSENT, predicted, logged)
        wanted = "give `scores`, one a class, or `predicted`"
        if batch.tags and self.settings.classes:
            wanted += ', or if `classes` lists its tags, set task = "multilabel"'
        refuse_misfits(self.name, predicted == ABSENT, refusals, wanted)
        return {"predicted": predicted, "scores": held}

    def _rank_scores(self, given: ClassScores, refusals: Refusals, best: Array, held: Array) -> None:
        """Fill in each event's best class, and its scores packed in order."""
        owners, _ = spread(given.lengths)
        scores = given.scores
        if not self.is_raw:
            scores = checked_probabilities(scores, "a value in scores,", refusals, owners)
        codes = self._codes.coded(given.classes, "a class in scores,", refusals, len(best), owners)
        tie_order = tie_places(self.settings, given.classes)
        starts = np.cumsum(given.lengths) - given.lengths
        for length in compact(given.lengths[given.lengths > 0])[0].tolist():
            events = np.flatnonzero(given.lengths == length)
            pairs = starts[events, None] + np.arange(length)
            # Ranked before rounding, and before clipping, which could both make ties.
            order = np.lexsort((tie_order[pairs], -given.scores[pairs]), axis=1)
            pairs = np.take_along_axis(pairs, order, axis=1)
            packed = np.empty(pairs.shape, HELD_SCORE)
            packed["class"], packed["score"] = codes[pairs], self.grid.encode(scores[pairs])
            best[events] = packed["class"][:, 0]
            held[events] = object_array(packed.view(f"V{length * HELD_SCORE.itemsize}").ravel().tolist())

    def admit_labels(self, batch: Labels, refusals: Refusals) -> Array:
        names = class_labels(self.name, batch, refusals)
        return self._codes.coded(self._respelled(names, batch.revision), "label", refusals, len(batch))

    def count_rows(self, rows: Rows, labels: Array | None) -> RowCounts:
        predicted = rows["predicted"].astype(np.int64)
        if labels is None and self.presumed is not None:
            labels = np.full(len(predicted), self.presumed)
        right = (
            np.zeros(len(predicted), np.int64) if labels is None else (predicted == labels).astype(np.int64)
        )
        held, lengths = unpack_lists(rows["scores"], HELD_SCORE)
        scored = np.flatnonzero(lengths)
        top_bins = self.grid.bins(held["score"][(np.cumsum(lengths) - lengths)[scored]])
        counts = [
            Count(PREDICTED, predicted),
            Count(self.scores, right[scored] * self.grid.size + top_bins, rows=scored),
        ]
        levels = np.full(len(predicted), NO_LEVEL)
        levels[scored] = top_bins // BINS_A_LEVEL
        # Any class in use will do for no label, as long as it is the same on every shard.
        actual = predicted if labels is None else labels.astype(np.int64)
        if labels is not None:
            counts.append(Count(CONFUSION, actual * CLASS_AXIS + predicted))
            counts += self._score_counts(held, lengths, actual)
        return RowCounts(counts, right, Cases(predicted, actual, levels))

    def _score_counts(self, held: Array, lengths: Array, actual: Array) -> list[Count]:
        owners, places = spread(lengths)
        is_true = held["class"] == actual[owners]
        scored = np.flatnonzero(lengths)
        ranks = np.zeros(len(actual), np.int64)
        ranks[owners[is_true]] = places[is_true] + 1
        within_cap = (lengths > 0) & (lengths <= MAX_AUC_CLASSES)
        pairs = within_cap[owners]
        cells = 2 * held["class"][pairs].astype(np.int64) + is_true[pairs]
        counts = [
            Count(RANKS, ranks[scored], rows=scored),
            Count(AUC_SUPPORT, actual[within_cap], rows=np.flatnonzero(within_cap)),
            Count(
                self.class_scores,
                cells * self.grid.size + self.grid.bins(held["score"][pairs]),
                rows=owners[pairs],
            ),
            *tie_counts(held["score"], owners, places, is_true, lengths),
        ]
        if not self.is_raw:
            logits = np.full(len(actual), -np.inf)
            logits[owners[is_true]] = held["score"][is_true]
            counts.append(Count(LOG_LOSS, 0, fixed_point(log_loss(logits[scored])), scored))
        return counts

    @property
    def row_rules(self) -> MulticlassRows:
        return MulticlassRows(self.classes, self.presumed, self.is_raw)

    def evaluate(self, totals: Totals, *, brief: bool = False) -> Evaluation:
        return withheld(
            while_pending(self, totals, metrics.evaluate(self, totals, brief)), self.doubts(totals)
        )

    def doubts(self, totals: Totals, *, brief: bool = False) -> list[Doubt]:
        return [] if totals.is_expected else list(doubts_of(self, totals))

    def estimated(self, scope: Scope) -> Basis:
        found, notes = expected_outcomes(scope, self.scores)
        if found is None:
            return Basis({"accuracy": UNDEFINED}, notes)
        right, wrong = (float(own.sum()) * found.shrinkage for own in (found.positives, found.negatives))
        return Basis(without({"accuracy": rate(right, right + wrong)}, self.doubts(scope.totals)), notes)

    def class_counts(self, totals: Totals, *states: int) -> ClassCounts:
        (actual, _), counts = totals.cells(CONFUSION)
        return ClassCounts(
            self.classes, totals.last_axis(PREDICTED, *states), np.bincount(actual, counts, CLASS_AXIS)
        )

    def measures(self) -> list[Measure]:
        accuracy, recalls = (partial(rate_series, self.presumed, by_class) for by_class in (False, True))
        min_drop = self.settings.alarms.min_drop
        return [
            Measure("accuracy_drop", "Accuracy fell", "accuracy", accuracy, min_drop),
            Measure("recall_drop", "Recall fell", "recall", recalls, min_drop, by_class=True),
        ]

    @property
    def headline_metrics(self) -> list[str]:
        # With K at least the number of classes, top-K accuracy is always 1.
        tops = (f"top_k_accuracy@{k}" for k in self.settings.cutoffs if 1 < k < len(self.classes))
        return ["accuracy", "f1", next(tops, "recall"), "roc_auc"]

    def panels(self, scope: Scope, report: Report, expected: Totals | None) -> TaskPanels:
        return TaskPanels(
            matrix(self, report, expected) if report.confusion else None, score_panels(self, scope, expected)
        )


def shows_many_classes(batch: Predictions, settings: ModelSettings) -> bool:
    """Whether a classifier's first batch, which is not empty, is that of a multiclass model."""
    if batch.scores is not None and batch.scores.lengths[0]:
        first = [batch.scores.classes.values[code] for code in batch.scores.classes.codes[:2].tolist()]
        is_pair = batch.scores.lengths[0] == 2 and set(map(binary_spelling, first)) == {False, True}
        if is_pair and settings.threshold is not None and batch.revision >= 2:
            return False
        # The best two of more classes add up to less than 1.
        are_all = settings.score_type == "raw" or abs(batch.scores.scores[:2].sum() - 1) <= 0.02
        others = (batch.scores.classes.values[code] for code in batch.scores.classes.in_order_seen())
        return not (is_pair and are_all and batch.revision >= 3 and None not in map(binary_spelling, others))
    has_score = batch.score is not None and not math.isnan(batch.score[0])
    if has_score or batch.predicted is None or batch.predicted.codes[0] == ABSENT:
        return False
    names = [batch.predicted.values[code] for code in batch.predicted.in_order_seen()]
    # Classes 0, 1, 2 or -1, 0, 1 open with a binary spelling as often as not.
    is_numbered = any(name.isdigit() and binary_spelling(name) is None for name in names)
    return binary_spelling(names[0]) is None or is_numbered or {"-1", "0"} <= set(names)
