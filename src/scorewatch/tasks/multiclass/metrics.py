"""A multiclass model's observed metrics."""

import math
from functools import cached_property

import numpy as np

from scorewatch.counts.totals import Totals
from scorewatch.events import shown
from scorewatch.results import UNDEFINED, Metric, Metrics
from scorewatch.stats import classes
from scorewatch.stats.confusion import Confusion, Ratio, f1, precision, recall, specificity
from scorewatch.stats.curves import roc_auc
from scorewatch.stats.intervals import ratio
from scorewatch.tasks import specs
from scorewatch.tasks.base import Evaluation, Task
from scorewatch.tasks.checks import grid_of
from scorewatch.tasks.classes import SCORES_DROPPED, class_metrics, class_order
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


def _macro(spec: MetricSpec, of: Ratio, *, by_class: bool = True) -> MetricSpec:
    return spec.using(
        lambda d: classes.macro_average(d.cells, of), title=f"{spec.title}, macro", by_class=by_class
    )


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
    _macro(specs.PRECISION, precision),
    _macro(specs.RECALL, recall),
    _macro(specs.F1, f1),
    _macro(specs.SPECIFICITY, specificity, by_class=False),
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
        result.confusion = named_confusion(task, totals)
    return result


def _by_class(task: Task, digest: Digest) -> dict[str, Metrics]:
    cells = digest.cells.astype(digest.counts.dtype).tolist()
    confusions = {code: Confusion(*own) for code, own in zip(digest.codes.tolist(), cells, strict=True)}
    areas, configured = digest.areas or {}, set(task.settings.classes or ())
    listed = {*confusions, *areas, *(code for code, name in enumerate(task.classes) if name in configured)}
    order, by_name = class_order(task.settings), {}
    for code in sorted(listed, key=lambda code: order(task.classes[code])):
        own = confusions.get(code, Confusion(0, 0, 0, 0))
        by_name[task.classes[code]] = class_metrics(own, areas.get(code, UNDEFINED))
    return by_name


def _why_no_auc(task: Task) -> str:
    if len(task.classes) <= MAX_AUC_CLASSES:
        return f"AUC is undefined: {SCORES_DROPPED}"
    return (
        f"AUC is undefined: it is kept only for predictions with up to {MAX_AUC_CLASSES} scores. "
        f"Log each prediction's top {MAX_AUC_CLASSES} to have it. If you do, {SCORES_DROPPED}"
    )


def named_confusion(task: Task, totals: Totals) -> dict[str, dict[str, int]]:
    (actual, predicted), counts = totals.cells(CONFUSION)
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
