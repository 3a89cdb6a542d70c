"""A multiclass model's observed metrics."""

import numpy as np

from scorewatch.counts.totals import Totals
from scorewatch.events import shown
from scorewatch.results import UNDEFINED, Metric, Metrics
from scorewatch.stats.arrays import Array
from scorewatch.stats.classes import CLASS_RATES, averages, class_confusions, one_against_rest, rank_metrics
from scorewatch.stats.confusion import RATES
from scorewatch.stats.curves import roc_auc
from scorewatch.stats.intervals import ratio
from scorewatch.tasks import specs
from scorewatch.tasks.base import Evaluation, Task
from scorewatch.tasks.multiclass.tables import (
    AUC_SUPPORT,
    CONFUSION,
    LOG_LOSS,
    MAX_AUC_CLASSES,
    RANKS,
    class_score_table,
)
from scorewatch.tasks.specs import MetricSpec

_AVERAGED = {specs.PRECISION: "precision", specs.RECALL: "recall", specs.F1: "F1"}
SPECS = (
    specs.ACCURACY,
    *(own._replace(title=f"{own.title}, macro", by_class=True) for own in (*_AVERAGED, specs.ROC_AUC)),
    specs.SPECIFICITY._replace(title="Specificity, macro"),
    *(
        MetricSpec(
            f"{own.name}_weighted",
            f"{own.title}, weighted",
            f"Mean of the classes' {word}, weighted by their labels",
        )
        for own, word in _AVERAGED.items()
    ),
    specs.MCC,
    MetricSpec(
        "top_k_accuracy",
        "Top-K accuracy",
        "Share of predictions with the true class among the top K",
        by_cutoff=True,
        exports_interval=True,
    ),
    specs.NDCG,
    specs.LOG_LOSS,
)


def evaluate(task: Task, totals: Totals, brief: bool) -> Evaluation:
    (actual, predicted), counts = totals.cells(CONFUSION)
    confusions = class_confusions(actual, predicted, counts)
    (ranks,), rank_counts = totals.cells(RANKS)
    with_scores = int(rank_counts.sum())
    result = Evaluation(averages(confusions) | rank_metrics(ranks, rank_counts, task.settings.cutoffs))
    correct = int(counts[actual == predicted].sum())
    result.outcomes = {"correct": correct, "incorrect": int(counts.sum()) - correct}
    log_loss = None if task.is_raw else float(totals.dense(LOG_LOSS)[0])
    result.metrics["log_loss"] = Metric(ratio(log_loss, with_scores))
    if without_scores := int(counts.sum()) - with_scores:
        result.notes.append(
            f"{without_scores:,} predictions have no scores; the score metrics leave them out."
        )
    if len(counts) and not np.isin(actual, predicted).any():
        pair = " and ".join(shown(task.classes[codes[0]]) for codes in (actual, predicted))
        result.notes.append(f"No label's class was ever predicted: check spellings such as {pair}.")
    if task.is_raw:
        result.notes.append("log_loss needs probabilities, and the scores are raw.")
    if not brief:
        areas = _areas(task, totals, with_scores, result)
        configured = set(task.settings.classes or ())
        listed = {
            *confusions,
            *areas,
            *(code for code, name in enumerate(task.classes) if name in configured),
        }
        for code in sorted(listed, key=lambda code: task.class_order(task.classes[code])):
            own = confusions.get(code)
            rates = {name: RATES[name](own) if own else UNDEFINED for name in CLASS_RATES}
            support = Metric(own.tp + own.fn if own else 0)
            result.classes[task.classes[code]] = rates | {
                "roc_auc": areas.get(code, UNDEFINED),
                "support": support,
            }
        result.confusion = _named_confusion(task, actual, predicted, counts)
    if task.awaits_silent_class(totals):
        _hide_silent_class(task, result)
        result.notes.append(task.silent_class_note(totals))
    return result


def _areas(task: Task, totals: Totals, with_scores: int, result: Evaluation) -> dict[int, Metric]:
    """Each class's AUC. The macro AUC goes into `result`."""
    support = totals.dense(AUC_SUPPORT)
    areas: dict[int, Metric] = {}
    if support.sum() < with_scores:
        result.notes.append(_why_no_auc(task))
    else:
        table, total = class_score_table(task.grid), int(support.sum())
        for code in range(len(task.classes)) if total else ():
            cells = totals.cells_at(table, code)
            if support[code] or len(cells.values):
                areas[code] = roc_auc(one_against_rest(*cells, support[code], total))
    defined = [area for area in areas.values() if area.value is not None]
    result.metrics["roc_auc"] = Metric(
        ratio(sum(area.value or 0 for area in defined), len(defined)),
        error_bound=ratio(sum(area.error_bound or 0 for area in defined), len(defined)),
    )
    return areas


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
    matrix: dict[str, dict[str, int]] = {}
    for row, column, count in sorted(cells, key=lambda cell: tuple(map(task.class_order, cell[:2]))):
        cells_of_row = matrix.setdefault(row, {})
        cells_of_row[column] = cells_of_row.get(column, 0) + count
    return matrix


def _hide_silent_class(task: Task, result: Evaluation) -> None:
    def hidden(metrics: Metrics, known: tuple[str, ...]) -> Metrics:
        return {name: metric if name in known else UNDEFINED for name, metric in metrics.items()}

    silent = task.settings.missing_label or ""
    result.metrics = hidden(result.metrics, ())
    result.outcomes = {}
    for name, metrics in result.classes.items():
        result.classes[name] = hidden(metrics, () if name == silent else ("recall", "support"))
