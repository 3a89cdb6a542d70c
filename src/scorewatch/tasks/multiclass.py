"""Classifiers with any number of classes, which may appear mid-stream."""

import numpy as np

from scorewatch.config import ModelSettings
from scorewatch.counts.tables import CLASS_AXIS, Table, fixed_point
from scorewatch.counts.totals import Totals
from scorewatch.events import MAX_CLASSES, shown
from scorewatch.intake.batches import ABSENT, ClassScores, Labels, Names, Predictions, Refusals
from scorewatch.results import UNDEFINED, Metric, Metrics
from scorewatch.stats.arrays import Array, compact, object_array, spread, unpack_lists
from scorewatch.stats.classes import CLASS_RATES, averages, class_confusions, one_against_rest, rank_metrics
from scorewatch.stats.confusion import RATES
from scorewatch.stats.grid import DELAY_BINS, surprise
from scorewatch.stats.intervals import ratio
from scorewatch.tasks.base import Count, Evaluation, Rows, Tally, Task

# Each scored class of each label is one more count, so AUC stops at this many.
MAX_AUC_CLASSES = 100
MOST_EXPORTED_CLASSES = 100

# What a prediction's scores are held as, best first.
_HELD_SCORE = np.dtype([("class", "<i2"), ("score", "<f4")])

PREDICTED = Table("predicted", (CLASS_AXIS,), class_axes=(0,))
# By (actual, predicted).
CONFUSION = Table("confusion", (CLASS_AXIS, CLASS_AXIS), class_axes=(0, 1))
# By the place of the true class among the scores, from 1; 0 when it has no score.
RANKS = Table("ranks", (MAX_CLASSES + 1,))
LOG_LOSS = Table("log_loss", (1,), is_real=True)
# The true classes of the predictions that `class_scores` covers.
AUC_SUPPORT = Table("auc_support", (CLASS_AXIS,), class_axes=(0,))


class Multiclass(Task):
    name = "multiclass"
    held_columns = {"predicted": np.int16, "scores": object}
    label_type = np.int16
    outcomes = ("incorrect", "correct")
    # By (was right, delay bin).
    delay = Table("delay", (2, DELAY_BINS))

    def __init__(self, settings: ModelSettings, classes: list[str]) -> None:
        super().__init__(settings, classes)
        named = [*(settings.classes or ()), *filter(None, [settings.missing_label])]
        self._codes = {name: code for code, name in enumerate(classes)}
        for name in named:
            self._learn(name)
        self.presumed = None if settings.missing_label is None else self._codes[settings.missing_label]
        # By (was right, bin of the highest score). With no label and no missing_label, it counts as wrong.
        self.top_scores = Table("top_scores", (2, self.grid.size))
        # By (class, is the true class, score bin).
        self.class_scores = Table("class_scores", (CLASS_AXIS, 2, self.grid.size), class_axes=(0,))

    @property
    def own_tables(self) -> list[Table]:
        return [PREDICTED, CONFUSION, RANKS, LOG_LOSS, AUC_SUPPORT, self.top_scores, self.class_scores]

    def meaning(self) -> dict[str, object]:
        return {"score_type": self.settings.score_type, "missing_label": self.settings.missing_label}

    def _learn(self, name: str) -> int:
        if name not in self._codes:
            self._codes[name] = len(self.classes)
            self.classes.append(name)
        return self._codes[name]

    def _coded(
        self, names: Names, field: str, refusals: Refusals, length: int, owners: Array | None = None
    ) -> Array:
        kept = refusals.kept(length)
        codes = [ABSENT] * len(names.values)
        errors = {}
        for position in names.in_order_seen(kept if owners is None else kept[owners]):
            name = names.values[position]
            if self._configured and name not in self._configured:
                errors[position] = (
                    f"{field} {shown(name)} is not in this model's classes {shown(self.settings.classes)}: "
                    "mend the value, or add it to the setting"
                )
            elif name not in self._codes and len(self.classes) >= MAX_CLASSES:
                errors[position] = (
                    f"{field} {shown(name)} is one class more than the {MAX_CLASSES:,} allowed: "
                    "group rare classes before logging"
                )
            else:
                codes[position] = self._learn(name)
        refusals.add_by_code(names.codes, "class", errors, owners)
        return names.translate(codes).astype(np.int16)

    def admit_predictions(self, batch: Predictions, refusals: Refusals) -> Rows:
        predicted = np.full(len(batch), ABSENT, np.int16)
        held = np.full(len(batch), b"", object)
        if batch.scores is not None:
            self._rank_scores(batch.scores, refusals, predicted, held)
        if batch.predicted is not None:
            logged = self._coded(batch.predicted, "predicted", refusals, len(batch))
            predicted = np.where(logged == ABSENT, predicted, logged)
        self.refuse_misfits(predicted == ABSENT, refusals, "give `scores`, one a class, or `predicted`")
        return {"predicted": predicted, "scores": held}

    def _rank_scores(self, given: ClassScores, refusals: Refusals, best: Array, held: Array) -> None:
        """Fill in each event's best class, and its scores packed in order."""
        owners, _ = spread(given.lengths)
        scores = self.checked_scores(given.scores, "a value in scores,", refusals, owners)
        codes = self._coded(given.classes, "a class in scores,", refusals, len(best), owners)
        tie_order = self.tie_places(given.classes)
        starts = np.cumsum(given.lengths) - given.lengths
        for length in compact(given.lengths[given.lengths > 0])[0].tolist():
            events = np.flatnonzero(given.lengths == length)
            pairs = starts[events, None] + np.arange(length)
            # Ranked before rounding, and before clipping, which could both make ties.
            order = np.lexsort((tie_order[pairs], -given.scores[pairs]), axis=1)
            pairs = np.take_along_axis(pairs, order, axis=1)
            packed = np.empty(pairs.shape, _HELD_SCORE)
            packed["class"], packed["score"] = codes[pairs], self.grid.encode(scores[pairs])
            best[events] = packed["class"][:, 0]
            held[events] = object_array(packed.view(f"V{length * _HELD_SCORE.itemsize}").ravel().tolist())

    def admit_labels(self, batch: Labels, refusals: Refusals) -> Array:
        self.refuse_list_labels(batch, refusals)
        return self._coded(batch.label, "label", refusals, len(batch))

    def tally(self, rows: Rows, labels: Array | None) -> Tally:
        predicted = rows["predicted"].astype(np.int64)
        if labels is None and self.presumed is not None:
            labels = np.full(len(predicted), self.presumed)
        right = (
            np.zeros(len(predicted), np.int64) if labels is None else (predicted == labels).astype(np.int64)
        )
        held, lengths = unpack_lists(rows["scores"], _HELD_SCORE)
        scored = np.flatnonzero(lengths)
        top_bins = self.grid.bins(held["score"][(np.cumsum(lengths) - lengths)[scored]])
        counts = [
            Count(PREDICTED, predicted),
            Count(self.top_scores, right[scored] * self.grid.size + top_bins, rows=scored),
        ]
        if labels is not None:
            actual = labels.astype(np.int64)
            counts.append(Count(CONFUSION, actual * CLASS_AXIS + predicted))
            counts += self._score_counts(held, lengths, actual)
        return Tally(counts, right)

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
        ]
        if not self.is_raw:
            logits = np.full(len(actual), -np.inf)
            logits[owners[is_true]] = held["score"][is_true]
            counts.append(Count(LOG_LOSS, 0, fixed_point(surprise(logits[scored])), scored))
        return counts

    def evaluate(self, totals: Totals, *, brief: bool = False) -> Evaluation:
        (actual, predicted), counts = totals.entries(CONFUSION)
        confusions = class_confusions(actual, predicted, counts)
        (ranks,), rank_counts = totals.entries(RANKS)
        with_scores = int(rank_counts.sum())
        result = Evaluation(averages(confusions) | rank_metrics(ranks, rank_counts, self.settings.cutoffs))
        correct = int(counts[actual == predicted].sum())
        result.outcomes = {"correct": correct, "incorrect": int(counts.sum()) - correct}
        log_loss = None if self.is_raw else float(totals.dense(LOG_LOSS)[0])
        result.metrics["log_loss"] = Metric(ratio(log_loss, with_scores))
        if without_scores := int(counts.sum()) - with_scores:
            result.notes.append(
                f"{without_scores:,} predictions have no scores; the score metrics leave them out."
            )
        if len(counts) and not np.isin(actual, predicted).any():
            pair = " and ".join(shown(self.classes[codes[0]]) for codes in (actual, predicted))
            result.notes.append(f"No label's class was ever predicted: check spellings such as {pair}.")
        if self.is_raw:
            result.notes.append("log_loss needs probabilities, and the scores are raw.")
        if not brief:
            areas = self._areas(totals, with_scores, result)
            listed = {*confusions, *areas, *(self._codes[name] for name in self._configured)}
            for code in sorted(listed, key=lambda code: self.class_order(self.classes[code])):
                own = confusions.get(code)
                rates = {name: RATES[name](own) if own else UNDEFINED for name in CLASS_RATES}
                support = Metric(own.tp + own.fn if own else 0)
                result.classes[self.classes[code]] = rates | {
                    "roc_auc": areas.get(code, UNDEFINED),
                    "support": support,
                }
            if len(listed) > MOST_EXPORTED_CLASSES:
                result.notes.append(
                    f"Prometheus gets series for the {MOST_EXPORTED_CLASSES} commonest classes only."
                )
            result.confusion = self._named_confusion(actual, predicted, counts)
        if self.awaits_silent_class(totals):
            self._hide_silent_class(result)
            result.notes.append(self.silent_class_note(totals))
        return result

    def _areas(self, totals: Totals, with_scores: int, result: Evaluation) -> dict[int, Metric]:
        """Each class's AUC. The macro AUC goes into `result`."""
        support = totals.dense(AUC_SUPPORT)
        areas: dict[int, Metric] = {}
        if support.sum() < with_scores:
            result.notes.append(
                f"AUC is undefined: it is kept only for predictions with up to {MAX_AUC_CLASSES} scores. "
                f"Log each prediction's top {MAX_AUC_CLASSES} to have it."
            )
        else:
            (classes, is_true, bins), counts = totals.entries(self.class_scores)
            areas = one_against_rest(classes, is_true, bins, counts, support)
        defined = [area for area in areas.values() if area.value is not None]
        result.metrics["roc_auc"] = Metric(
            ratio(sum(area.value or 0 for area in defined), len(defined)),
            error_bound=ratio(sum(area.error_bound or 0 for area in defined), len(defined)),
        )
        return areas

    def _named_confusion(self, actual: Array, predicted: Array, counts: Array) -> dict[str, dict[str, int]]:
        cells = [
            (self.classes[row], self.classes[column], count)
            for row, column, count in zip(actual.tolist(), predicted.tolist(), counts.tolist(), strict=True)
        ]
        matrix: dict[str, dict[str, int]] = {}
        for row, column, count in sorted(cells, key=lambda cell: tuple(map(self.class_order, cell[:2]))):
            cells_of_row = matrix.setdefault(row, {})
            cells_of_row[column] = cells_of_row.get(column, 0) + count
        return matrix

    def _hide_silent_class(self, result: Evaluation) -> None:
        def hidden(metrics: Metrics, known: tuple[str, ...]) -> Metrics:
            return {name: metric if name in known else UNDEFINED for name, metric in metrics.items()}

        silent = self.settings.missing_label or ""
        result.metrics = hidden(result.metrics, ())
        result.outcomes = {}
        for name, metrics in result.classes.items():
            result.classes[name] = hidden(metrics, () if name == silent else ("recall", "support"))
