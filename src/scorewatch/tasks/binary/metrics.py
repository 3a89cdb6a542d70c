"""A binary model's metrics, on the observed and the estimated basis."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from scorewatch.config import ModelSettings
from scorewatch.counts.scope import Scope
from scorewatch.counts.tables import Table
from scorewatch.counts.totals import Totals
from scorewatch.results import UNDEFINED, Metric
from scorewatch.stats.arrays import Array
from scorewatch.stats.confusion import (
    FN,
    FP,
    TN,
    TP,
    Confusion,
    Ratio,
    balanced_accuracy,
    f1,
    mcc,
    precision,
    recall,
    share,
    specificity,
)
from scorewatch.stats.curves import Sketch, average_precision, roc_auc, sketch_of
from scorewatch.stats.intervals import rate, ratio
from scorewatch.tasks import specs
from scorewatch.tasks.base import Basis, Evaluation, Task
from scorewatch.tasks.binary.costs import cost_in
from scorewatch.tasks.binary.tables import CALIBRATION, CONFUSION, LOSSES, UNDECIDED
from scorewatch.tasks.estimated import expected_outcomes
from scorewatch.tasks.specs import MetricSpec, evaluated


@dataclass
class Digest:
    """What the formulas read."""

    totals: Totals
    confusion: Confusion
    scores: Table
    settings: ModelSettings
    cost: Metric | None

    @cached_property
    def sketch(self) -> Sketch:
        return labelled_sketch(self.totals, self.scores)

    @cached_property
    def with_score(self) -> float:
        return float(self.sketch.negatives.sum() + self.sketch.positives.sum())

    def mean(self, total: float) -> Metric:
        """Of a sum over probabilities."""
        return (
            UNDEFINED if self.settings.score_type == "raw" else Metric(ratio(float(total), self.with_score))
        )


@dataclass(frozen=True)
class OfCells:
    """A formula of the confusion counts alone. An early one is also on the estimated basis."""

    of: Callable[[Confusion], Metric]
    is_early: bool = False

    def __call__(self, digest: Digest) -> Metric:
        return self.of(digest.confusion)


def _early(weights: Ratio) -> OfCells:
    return OfCells(weights, is_early=True)


def _spec(name: str, help: str, formula: Callable[[Digest], Metric | None], **more: Any) -> MetricSpec:
    return MetricSpec(name, name.replace("_", " ").capitalize(), help, formula=formula, **more)


def _calibration_error(digest: Digest) -> Metric:
    _, positives, score_sums = digest.totals.dense(CALIBRATION).T
    return digest.mean(np.abs(positives - score_sums).sum())


def _with_sides(spec: MetricSpec) -> MetricSpec:
    rate = spec.formula.of if isinstance(spec.formula, OfCells) else None
    return replace(spec, sides=rate.sides) if isinstance(rate, Ratio) else spec


_ALL = TN, FN, FP, TP
_SPECS = (
    specs.ACCURACY.using(_early(share([TP, TN], _ALL))),
    specs.PRECISION.using(_early(precision)),
    specs.RECALL.using(_early(recall)),
    specs.F1.using(_early(f1)),
    specs.SPECIFICITY.using(_early(specificity)),
    _spec(
        "false_positive_rate",
        "Share of actual negatives that were flagged",
        _early(share([FP], [TN, FP])),
        higher_is_better=False,
    ),
    _spec(
        "false_negative_rate",
        "Share of actual positives that were missed",
        OfCells(share([FN], [TP, FN])),
        higher_is_better=False,
    ),
    _spec(
        "negative_predictive_value",
        "Share of negative decisions that were right",
        OfCells(share([TN], [TN, FN])),
    ),
    _spec(
        "false_discovery_rate",
        "Share of positive decisions that were wrong",
        OfCells(share([FP], [TP, FP])),
        higher_is_better=False,
    ),
    _spec(
        "false_omission_rate",
        "Share of negative decisions that were wrong",
        OfCells(share([FN], [TN, FN])),
        higher_is_better=False,
    ),
    _spec(
        "prevalence",
        "Share of labels that are positive",
        _early(share([TP, FN], _ALL)),
        higher_is_better=None,
    ),
    _spec(
        "positive_likelihood_ratio",
        "Recall over the false positive rate",
        OfCells(lambda c: Metric(ratio(c.tp * (c.tn + c.fp), c.fp * (c.tp + c.fn)))),
        high=math.inf,
    ),
    _spec(
        "negative_likelihood_ratio",
        "False negative rate over specificity",
        OfCells(lambda c: Metric(ratio(c.fn * (c.tn + c.fp), c.tn * (c.tp + c.fn)))),
        high=math.inf,
        higher_is_better=False,
    ),
    _spec(
        "diagnostic_odds_ratio",
        "Positive over negative likelihood ratio",
        OfCells(lambda c: Metric(ratio(c.tp * c.tn, c.fp * c.fn))),
        high=math.inf,
    ),
    _spec("balanced_accuracy", "Mean of recall and specificity", OfCells(balanced_accuracy)),
    specs.MCC.using(OfCells(mcc)),
    specs.ROC_AUC.using(lambda d: roc_auc(d.sketch), needs_histogram=True),
    _spec(
        "average_precision",
        "Area under the precision-recall curve, in steps",
        lambda d: average_precision(d.sketch),
        needs_histogram=True,
    ),
    specs.LOG_LOSS.using(lambda d: d.mean(d.totals.dense(LOSSES)[0]), needs_histogram=True),
    MetricSpec(
        "brier",
        "Brier score",
        "Mean squared error of the probabilities",
        formula=lambda d: d.mean(d.totals.dense(LOSSES)[1]),
        higher_is_better=False,
        needs_histogram=True,
    ),
    _spec(
        "calibration_error",
        "Mean gap between score and positive rate over ten even bins",
        _calibration_error,
        higher_is_better=False,
        needs_histogram=True,
    ),
    _spec(
        "cost",
        "Mean cost of a prediction",
        lambda d: d.cost,
        low=-math.inf,
        high=math.inf,
        higher_is_better=False,
        exports_interval=True,
        by_segment=True,
        by_amount=False,
    ),
)
SPECS = tuple(map(_with_sides, _SPECS))
EARLY_RATES = {
    spec.name: own.of
    for spec in SPECS
    if isinstance(own := spec.formula, OfCells) and own.is_early and isinstance(own.of, Ratio)
}
# What can be known from the labels of one class alone, by that class.
FROM_ONE_CLASS = {
    1: ("recall", "false_negative_rate", "fn", "tp"),
    0: ("specificity", "false_positive_rate", "tn", "fp"),
}


def labelled_sketch(totals: Totals, scores: Table) -> Sketch:
    (_, actual, bins), counts = totals.cells(scores)
    return sketch_of(bins, actual, counts)


def evaluate(task: Task, totals: Totals, scores: Table, brief: bool) -> Evaluation:
    cells = totals.dense(CONFUSION)
    confusion = Confusion(*cells[:UNDECIDED].ravel().tolist())
    cost, notes = cost_in(task, totals, list(confusion))
    digest = Digest(totals, confusion, scores, task.settings, cost)
    metrics = evaluated(SPECS, digest, brief)
    # A prediction with no decision is in no cell, but its label counts here.
    metrics["prevalence"] = rate(cells[:, 1].sum().item(), cells.sum().item())
    notes += _undecided_notes(totals) + ([] if brief else _score_notes(digest))
    notes += _why_undefined(cells)
    return Evaluation(metrics, confusion.to_dict(), notes=notes, outcomes=confusion.to_dict())


def of_one_class(result: Evaluation, totals: Totals, labelled_class: int, why: str) -> Evaluation:
    """Only what is known while the other class's predictions are pending."""
    known = FROM_ONE_CLASS[labelled_class]
    return Evaluation(
        {name: metric if name in known else UNDEFINED for name, metric in result.metrics.items()},
        result.confusion,
        notes=[*_undecided_notes(totals), why],
        outcomes={name: count for name, count in result.outcomes.items() if name in known},
    )


def _undecided_notes(totals: Totals) -> list[str]:
    undecided = int(totals.dense(CONFUSION)[UNDECIDED].sum())
    note = (
        f"{undecided:,} raw scores came with no `predicted` and no threshold, so they have no "
        "decision and are not in the confusion counts. Set threshold for this model."
    )
    return [note] if undecided else []


def _score_notes(digest: Digest) -> list[str]:
    notes = []
    if without_score := digest.totals.count() - round(digest.with_score):
        notes.append(f"{without_score:,} predictions have no score; the score metrics leave them out.")
    if digest.settings.score_type == "raw":
        notes.append("log_loss, brier and calibration_error need probabilities, and the scores are raw.")
    return notes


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


def estimated_basis(scope: Scope, scores: Table) -> Basis:
    expected, notes = expected_outcomes(scope, scores, needs_both_outcomes=True)
    if expected is None:
        keys = [*EARLY_RATES, "roc_auc", "average_precision", *Confusion._fields]
        return Basis(dict.fromkeys(keys, UNDEFINED), notes)
    decisions, bins, negatives, positives, shrinkage = expected
    counts = Confusion(
        *(float(own[decisions == side].sum()) for side in (0, 1) for own in (negatives, positives))
    )
    shrunk = Confusion(*(count * shrinkage for count in counts))
    metrics = {name: formula(shrunk) for name, formula in EARLY_RATES.items()}
    both = np.concatenate([negatives, positives]) * shrinkage
    sketch = sketch_of(np.tile(bins, 2), np.repeat([0, 1], len(bins)), both)
    metrics["prevalence"] = rate(float(sketch.positives.sum()), float(both.sum()))
    metrics |= {"roc_auc": roc_auc(sketch), "average_precision": average_precision(sketch)}
    metrics |= {name: Metric(count) if any(counts) else UNDEFINED for name, count in counts.to_dict().items()}
    return Basis(metrics, notes)
