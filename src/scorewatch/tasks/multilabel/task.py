"""The multilabel task: what it accepts, and where the rest of its behaviour is."""

from functools import partial

import numpy as np

from scorewatch.config import NO_TAGS, ModelSettings
from scorewatch.counts.schema import Schema
from scorewatch.counts.scope import Query, Scope, scope_of
from scorewatch.counts.tables import CLASS_AXIS
from scorewatch.counts.totals import Totals
from scorewatch.errors import ConfigError
from scorewatch.events import shown
from scorewatch.intake.batches import INDICATOR_ROW, ClassScores, Labels, Predictions, Refusals
from scorewatch.intake.names import ABSENT, Names
from scorewatch.results import Report
from scorewatch.stats.arrays import Array, pack_lists, run_starts
from scorewatch.stats.confusion import FN, FP, precision, recall
from scorewatch.tasks.base import ClassCounts, Doubt, Evaluation, RowCounts, Rows, Task
from scorewatch.tasks.checks import checked_probabilities, grid_of, refuse_misfits
from scorewatch.tasks.classes import ClassCodes, labelled_scope, meaning_of, tie_places, while_pending
from scorewatch.tasks.doubts import withheld
from scorewatch.tasks.measures import Measure
from scorewatch.tasks.multilabel import cases, metrics, tables
from scorewatch.tasks.multilabel.counting import count_rows
from scorewatch.tasks.multilabel.doubts import doubts_of
from scorewatch.tasks.multilabel.measures import WITH_FLAGGED, WITH_TRUE, f1_series, rate_series
from scorewatch.tasks.multilabel.panels import score_panels
from scorewatch.tasks.multilabel.rows import MultilabelRows
from scorewatch.tasks.multilabel.tables import EMPTY, HELD_SCORE
from scorewatch.tasks.panels import TaskPanels
from scorewatch.tasks.top_scores import top_scores

_A_LABEL = 'give label as the list of its true tags, such as ["spam"] or [], or as a mapping of tag to 1 or 0'


class Multilabel(Task):
    name = "multilabel"
    output = "tags"
    metrics = metrics.SPECS

    def __init__(self, settings: ModelSettings, classes: list[str]) -> None:
        super().__init__(settings, classes)
        if settings.missing_label not in (None, NO_TAGS):
            raise ConfigError("a multilabel model's missing_label can only be [], for no tag: set it so")
        self._is_silent = settings.missing_label is not None
        self._is_raw, self._grid = settings.score_type == "raw", grid_of(settings)
        self._codes = ClassCodes(settings, classes)

    @property
    def schema(self) -> Schema:
        scores, own_cases = top_scores(self._grid), cases.tables_of(self._grid)
        plain = tables.CELLS, tables.FIRST_MISSES, tables.PRODUCTS, tables.SCORED, tables.AUC_SUPPORT
        own = *plain, tables.tag_score_table(self._grid), scores.table
        tags, meaning = tuple(self.classes), meaning_of(self.settings)
        return Schema(self.name, tables.OUTCOMES, own, scores, tags, own_cases, decisions=2, meaning=meaning)

    @property
    def case_rules(self) -> cases.MultilabelCases:
        def support() -> Array:
            assert self.snapshot is not None
            return self.class_counts(scope_of(self.snapshot, Query()).totals).actual

        return cases.MultilabelCases(self.classes, self._grid, EMPTY if self._is_silent else None, support)

    def admit_predictions(self, batch: Predictions, refusals: Refusals) -> Rows:
        length, nothing = len(batch), np.zeros(0, np.int64)
        given = batch.tags or ClassScores(np.zeros(length, np.int64), Names([], nothing), np.zeros(0))
        refuse_misfits(self.name, ~given.is_given, refusals, "give `tags`, with a score for each")
        if batch.predicted is not None:
            wanted = "leave out `predicted`, as `threshold` and `tag_thresholds` decide what is flagged"
            refuse_misfits(self.name, batch.predicted.codes != ABSENT, refusals, wanted)
        owners, scores = np.repeat(np.arange(length), given.lengths), given.scores
        if not self._is_raw:
            scores = checked_probabilities(scores, "a value in tags,", refusals, owners)
        flagged = np.flatnonzero(scores >= self._thresholds(batch, given, owners, refusals))
        codes = self._codes.coded(given.classes, "the tag", refusals, length, owners)

        held = np.empty(len(owners), HELD_SCORE)
        held["tag"], held["score"] = codes, self._grid.encode(scores)
        highest, has_any = np.full(length, np.nan, np.float32), given.lengths > 0
        highest[has_any] = np.maximum.reduceat(
            held["score"], (given.lengths.cumsum() - given.lengths)[has_any]
        )
        ties = tie_places(self.settings, given.classes[flagged])
        best = flagged[np.lexsort((ties, -scores[flagged], owners[flagged]))][run_starts(owners[flagged])]
        decisions = np.zeros(length, np.int16)
        decisions[owners[best]] = codes[best] + 1
        return {
            "tags": _packed(held, codes, owners, length),
            "flagged": _packed(codes[flagged], codes[flagged], owners[flagged], length),
            "decision": decisions,
            "highest": highest,
        }

    def _thresholds(self, batch: Predictions, given: ClassScores, owners: Array, refusals: Refusals) -> Array:
        """Of each score."""
        settings, tags = self.settings, given.classes
        by_version = batch.version.translate(list(map(settings.threshold_for, batch.version.values)), None)
        found: Array = np.repeat(by_version.astype(np.float64), given.lengths)
        if settings.tag_thresholds:
            own = tags.translate([settings.tag_thresholds.get(name, np.nan) for name in tags.values], np.nan)
            found = np.where(np.isnan(own), found, own)
        if self._is_raw:
            reason = "raw scores need a threshold to flag a tag by: set `threshold` for this model"
            refusals.add(np.unique(owners[np.isnan(found)]), "score", reason)
        return found

    def admit_labels(self, batch: Labels, refusals: Refusals) -> Array:
        length, lists = len(batch), batch.lists
        refuse_misfits(
            self.name, np.ones(length, bool) if lists is None else ~lists.is_given, refusals, _A_LABEL
        )
        if lists is None:
            return np.full(length, b"", object)
        owners, names = np.repeat(np.arange(length), lists.lengths), lists.names
        if INDICATOR_ROW in names.values:
            reason = f"label is zeros and ones with no names: give log_labels `classes`, or {_A_LABEL}"
            refusals.add(owners[names.codes == names.values.index(INDICATOR_ROW)], "class", reason)
        if lists.numbers is not None:
            for place in np.flatnonzero(~np.isin(lists.numbers, (0, 1))).tolist():
                tag, number = shown(names.values[names.codes[place]]), lists.numbers[place]
                refusals.add(int(owners[place]), "class", f"label has {number:g} for {tag}: {_A_LABEL}")
            owners, names = owners[lists.numbers == 1], names[lists.numbers == 1]
        codes = self._codes.coded(names, "the tag", refusals, length, owners)
        return _packed(codes, codes, owners, length)

    def count_rows(self, rows: Rows, labels: Array | None) -> RowCounts:
        return count_rows(
            rows, labels, self.classes, self._grid, with_scores=labels is not None or self._is_silent
        )

    @property
    def row_rules(self) -> MultilabelRows:
        return MultilabelRows(self.classes, self._is_silent, self._is_raw)

    def evaluate(self, totals: Totals, *, brief: bool = False) -> Evaluation:
        return withheld(
            while_pending(self, totals, metrics.evaluate(self, totals, brief)), self.doubts(totals)
        )

    def doubts(self, totals: Totals, *, brief: bool = False) -> list[Doubt]:
        return [] if totals.is_expected else list(doubts_of(self, totals))

    def class_counts(self, totals: Totals, *states: int) -> ClassCounts:
        def by_tag(without: int, *states: int) -> Array:
            tags, cells, counts = tables.tag_cells(totals, *states)
            return np.bincount(tags, counts * (cells != without), CLASS_AXIS)

        return ClassCounts(self.classes, by_tag(FN, *states), by_tag(FP))

    def measures(self) -> list[Measure]:
        silent, min_drop = self._is_silent, self.settings.alarms.min_drop
        recalls = partial(rate_series, recall, WITH_TRUE, silent)
        precisions = partial(rate_series, precision, WITH_FLAGGED, silent)
        return [
            Measure("f1_drop", "F1 fell", "f1_micro", partial(f1_series, silent), min_drop),
            Measure("recall_drop", "Recall fell", "recall", recalls, min_drop, True),
            Measure("precision_drop", "Precision fell", "precision", precisions, min_drop, True),
        ]

    @property
    def headline_metrics(self) -> list[str]:
        return ["f1_micro", "recall", "precision", "roc_auc"]

    def panels(self, scope: Scope, report: Report, expected: Totals | None) -> TaskPanels:
        scope = scope if expected else labelled_scope(scope)
        return TaskPanels(None, score_panels(self, scope, expected or scope.totals))


def _packed(values: Array, codes: Array, owners: Array, length: int) -> Array:
    """A byte string for each event, in the order of the codes, so that equal sets pack alike."""
    keys = owners * (2 * CLASS_AXIS) + codes
    if (keys[1:] < keys[:-1]).any():
        values = values[keys.argsort(kind="stable")]
    return pack_lists(values, np.bincount(owners, minlength=length))
