"""A multiclass model's observed metrics."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scorewatch.counts.totals import Totals
from scorewatch.events import shown
from scorewatch.results import UNDEFINED, Metric, Metrics
from scorewatch.stats import classes
from scorewatch.stats.arrays import Array
from scorewatch.stats.confusion import Confusion, Ratio, f1, precision, recall, specificity
from scorewatch.stats.curves import roc_auc
from scorewatch.stats.intervals import ratio
from scorewatch.tasks import specs
from scorewatch.tasks.base import Evaluation, Task
from scorewatch.tasks.checks import grid_of
from scorewatch.tasks.classes import class_order
from scorewatch.tasks.doubts import SURE
from scorewatch.tasks.multiclass.tables import (
    AUC_SUPPORT,
    CONFUSION,
    LOG_LOSS,
    MAX_AUC_CLASSES,
    RANKS,
    class_score_table,
)
from scorewatch.tasks.multiclass.ties import averaged_ranks
from scorewatch.tasks.specs import MetricSpec, evaluated


class Digest:
    """What the formulas read."""

    def __init__(self, task: Task, totals: Totals) -> None:
        self.task, self.totals = task, totals
        (self.actual, self.predicted), self.counts = totals.cells(CONFUSION)
        self.codes, self.cells = classes.class_confusions(self.actual, self.predicted, self.counts)
        self.ranks, self.rank_counts = averaged_ranks(totals)
        self.with_scores = totals.cells(RANKS).values.sum().item()
        self.is_raw = task.settings.score_type == "raw"

    @cached_property
    def areas(self) -> dict[int, Metric] | None:
        """Each class's AUC. None if some predictions' scores were not kept."""
        support = self.totals.dense(AUC_SUPPORT)
        if (total := support.sum().item()) < self.with_scores * (1 - 1e-9):
            return None
        table, areas = class_score_table(grid_of(self.task.settings)), {}
        scored = self.rank_counts[self.ranks > 0].sum() / max(self.with_scores, 1e-9)
        for code in range(len(self.task.classes)) if total else ():
            cells = self.totals.cells_at(table, code)
            if self.totals.is_expected:
                # Made-up scores are weighted by their size, so a class's need not add up to its support.
                support[code] = cells.values @ cells.indices[0] / max(scored, 1e-9)
            if support[code] >= 0.5 or (len(cells.values) and not support[code]):
                areas[code] = roc_auc(classes.one_against_rest(*cells, support[code], total))
        return areas


@dataclass(frozen=True)
class Macro:
    """The formula of a rate's mean over the classes. Each class's own is reported too."""

    of: Ratio

    def __call__(self, digest: Digest) -> Metric:
        return classes.macro_average(digest.cells, self.of)


def _weighted(spec: MetricSpec, word: str, of: Ratio) -> MetricSpec:
    return MetricSpec(
        f"{spec.name}_weighted",
        f"{spec.title}, weighted",
        f"Mean of the classes' {word}, weighted by their labels",
        formula=lambda d: classes.weighted_average(d.cells, of),
    )


def _log_loss(digest: Digest) -> Metric:
    total = None if digest.is_raw else float(digest.totals.dense(LOG_LOSS)[0])
    return Metric(ratio(total, digest.with_scores))


def _inverted(task: Task, totals: Totals) -> tuple[str, str] | None:
    # AUC takes long, so it waits until the true class is surely first less often than by chance.
    (ranks,), counts = totals.cells(RANKS)
    scored, chance = int(counts.sum()), 1 / max(len(task.classes), 2)
    least = scored * chance - SURE * math.sqrt(scored * chance * (1 - chance))
    if not scored or counts[ranks == 1].sum() > least:
        return None
    area = task.evaluate(totals).metrics["roc_auc"].value
    if area is None or area > 0.45:
        return None
    return "inverted_scores", (
        f"ROC AUC is {area:.3f} on {scored:,} labels, surely worse than chance. The scores may be distances "
        "or losses, or `classes` may not be in the order of their columns. Give the likeliest class the "
        "highest score."
    )


SPECS = (
    specs.ACCURACY.using(lambda d: classes.accuracy(d.cells)),
    specs.PRECISION.using(Macro(precision), title="Precision, macro", by_class=True),
    specs.RECALL.using(Macro(recall), title="Recall, macro", by_class=True),
    specs.F1.using(Macro(f1), title="F1, macro", by_class=True),
    specs.SPECIFICITY.using(Macro(specificity), title="Specificity, macro"),
    _weighted(specs.PRECISION, "precision", precision),
    _weighted(specs.RECALL, "recall", recall),
    _weighted(specs.F1, "F1", f1),
    specs.MCC.using(lambda d: classes.mcc(d.cells)),
    MetricSpec(
        "top_k_accuracy",
        "Top-K accuracy",
        "Share of predictions with the true class among the top K",
        formula=lambda d, k: classes.top_k_accuracy(d.ranks, d.rank_counts, k),
        by_cutoff=True,
        exports_interval=True,
    ),
    specs.NDCG.using(lambda d, k: classes.ndcg(d.ranks, d.rank_counts, k)),
    specs.LOG_LOSS.using(_log_loss),
    specs.ROC_AUC.using(
        lambda d: classes.mean_area((d.areas or {}).values()),
        title="ROC AUC, macro",
        by_class=True,
        needs_histogram=True,
        warning=_inverted,
    ),
)
_CLASS_RATES = {spec.name: spec.formula.of for spec in SPECS if isinstance(spec.formula, Macro)}


def evaluate(task: Task, totals: Totals, brief: bool) -> Evaluation:
    digest = Digest(task, totals)
    actual, predicted, counts = digest.actual, digest.predicted, digest.counts
    result = Evaluation(evaluated(SPECS, digest, brief, task.settings.cutoffs))
    scored, correct = counts.sum().item(), counts[actual == predicted].sum().item()
    result.outcomes = {"correct": correct, "incorrect": scored - correct}
    if without_scores := round(scored - digest.with_scores):
        result.notes.append(
            f"{without_scores:,} predictions have no scores; the score metrics leave them out."
        )
    if len(counts) and not np.isin(actual, predicted).any():
        pair = " and ".join(shown(task.classes[codes[0]]) for codes in (actual, predicted))
        result.notes.append(f"No label's class was ever predicted: check spellings such as {pair}.")
    if digest.is_raw:
        result.notes.append("log_loss needs probabilities, and the scores are raw.")
    if not brief:
        if digest.areas is None:
            result.notes.append(_why_no_auc(task))
        result.classes = _by_class(task, digest)
        result.confusion = _named_confusion(task, actual, predicted, counts)
    return result


def _by_class(task: Task, digest: Digest) -> dict[str, Metrics]:
    cells = digest.cells.astype(digest.counts.dtype).tolist()
    confusions = {code: Confusion(*own) for code, own in zip(digest.codes.tolist(), cells, strict=True)}
    areas, configured = digest.areas or {}, set(task.settings.classes or ())
    listed = {*confusions, *areas, *(code for code, name in enumerate(task.classes) if name in configured)}
    order, by_name = class_order(task.settings), {}
    for code in sorted(listed, key=lambda code: order(task.classes[code])):
        own = confusions.get(code, Confusion(0, 0, 0, 0))
        by_name[task.classes[code]] = {name: of(own) for name, of in _CLASS_RATES.items()} | {
            "roc_auc": areas.get(code, UNDEFINED),
            "support": Metric(own.tp + own.fn),
        }
    return by_name


def _why_no_auc(task: Task) -> str:
    trimmed = (
        "the oldest scores in this range were dropped at limits.class_score_megabytes. "
        "Ask for a more recent range, and raise that limit to keep more from now on."
    )
    if len(task.classes) <= MAX_AUC_CLASSES:
        return f"AUC is undefined: {trimmed}"
    return (
        f"AUC is undefined: it is kept only for predictions with up to {MAX_AUC_CLASSES} scores. "
        f"Log each prediction's top {MAX_AUC_CLASSES} to have it. If you do, {trimmed}"
    )


def _named_confusion(task: Task, actual: Array, predicted: Array, counts: Array) -> dict[str, dict[str, int]]:
    cells = [
        (task.classes[row], task.classes[column], count)
        for row, column, count in zip(actual.tolist(), predicted.tolist(), counts.tolist(), strict=True)
    ]
    order = class_order(task.settings)
    matrix: dict[str, dict[str, int]] = {}
    for row, column, count in sorted(cells, key=lambda cell: tuple(map(order, cell[:2]))):
        cells_of_row = matrix.setdefault(row, {})
        cells_of_row[column] = cells_of_row.get(column, 0) + count
    return matrix
