"""A binary model's metrics, on the observed and the estimated basis."""

import math

import numpy as np

from scorewatch.counts.scope import Scope
from scorewatch.counts.tables import Table
from scorewatch.counts.totals import Totals
from scorewatch.results import UNDEFINED, Metric, Metrics
from scorewatch.stats.arrays import Array
from scorewatch.stats.confusion import RATES, Confusion
from scorewatch.stats.curves import Sketch, average_precision, roc_auc, sketch_of
from scorewatch.stats.intervals import rate, ratio
from scorewatch.tasks import specs
from scorewatch.tasks.base import Basis, Evaluation
from scorewatch.tasks.binary.tables import CALIBRATION, CONFUSION, LOSSES, UNDECIDED
from scorewatch.tasks.estimated import expected_outcomes
from scorewatch.tasks.specs import MetricSpec


def _spec(name: str, help: str, higher_is_better: bool | None = True, high: float = 1.0) -> MetricSpec:
    return MetricSpec(name, name.replace("_", " ").capitalize(), help, 0, high, higher_is_better)


SPECS = (
    specs.ACCURACY,
    specs.PRECISION,
    specs.RECALL,
    specs.F1,
    specs.SPECIFICITY,
    _spec("false_positive_rate", "Share of actual negatives that were flagged", False),
    _spec("false_negative_rate", "Share of actual positives that were missed", False),
    _spec("negative_predictive_value", "Share of negative decisions that were right"),
    _spec("false_discovery_rate", "Share of positive decisions that were wrong", False),
    _spec("false_omission_rate", "Share of negative decisions that were wrong", False),
    _spec("prevalence", "Share of labels that are positive", None),
    _spec("positive_likelihood_ratio", "Recall over the false positive rate", True, math.inf),
    _spec("negative_likelihood_ratio", "False negative rate over specificity", False, math.inf),
    _spec("diagnostic_odds_ratio", "Positive over negative likelihood ratio", True, math.inf),
    _spec("balanced_accuracy", "Mean of recall and specificity"),
    specs.MCC,
    specs.ROC_AUC,
    _spec("average_precision", "Area under the precision-recall curve, in steps"),
    specs.LOG_LOSS,
    MetricSpec(
        "cost",
        "Cost",
        "Mean cost of a prediction",
        -math.inf,
        math.inf,
        False,
        exports_interval=True,
        by_segment=True,
    ),
    MetricSpec("brier", "Brier score", "Mean squared error of the probabilities", higher_is_better=False),
    _spec("calibration_error", "Mean gap between score and positive rate over ten even bins", False),
)
# Those that the corrected and estimated bases have.
EARLY_RATES = ("accuracy", "precision", "recall", "f1", "specificity", "false_positive_rate", "prevalence")
# What can be known from the labels of one class alone, by that class.
_FROM_ONE_CLASS = {
    1: ("recall", "false_negative_rate", "fn", "tp"),
    0: ("specificity", "false_positive_rate", "tn", "fp"),
}


def labelled_sketch(totals: Totals, scores: Table) -> Sketch:
    (_, actual, bins), counts = totals.cells(scores)
    return sketch_of(bins, actual, counts)


def evaluate(totals: Totals, scores: Table | None, *, is_raw: bool) -> Evaluation:
    """With no table of `scores`, only the metrics of the confusion counts."""
    cells = totals.dense(CONFUSION)
    confusion, scored = Confusion(*cells[:UNDECIDED].ravel().tolist()), int(cells.sum())
    metrics = {name: formula(confusion) for name, formula in RATES.items()}
    metrics["prevalence"] = rate(int(cells[:, 1].sum()), scored)
    notes = _undecided_notes(totals)
    if scores:
        metrics |= _score_metrics(totals, labelled_sketch(totals, scores), is_raw, notes)
    notes += _why_undefined(cells)
    return Evaluation(metrics, confusion.to_dict(), notes=notes, outcomes=confusion.to_dict())


def of_one_class(result: Evaluation, totals: Totals, labelled_class: int, why: str) -> Evaluation:
    """Only what is known while the other class's predictions are pending."""
    known = _FROM_ONE_CLASS[labelled_class]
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


def _score_metrics(totals: Totals, sketch: Sketch, is_raw: bool, notes: list[str]) -> Metrics:
    with_score = int(sketch.negatives.sum() + sketch.positives.sum())
    if without_score := totals.count() - with_score:
        notes.append(f"{without_score:,} predictions have no score; the score metrics leave them out.")
    if is_raw:
        notes.append("log_loss, brier and calibration_error need probabilities, and the scores are raw.")
    log_loss, squared_error = totals.dense(LOSSES).tolist()
    _, positives, score_sums = totals.dense(CALIBRATION).T
    gap = float(np.abs(positives - score_sums).sum())
    sums = {"log_loss": log_loss, "brier": squared_error, "calibration_error": gap}
    means = {name: UNDEFINED if is_raw else Metric(ratio(total, with_score)) for name, total in sums.items()}
    return {"roc_auc": roc_auc(sketch), "average_precision": average_precision(sketch)} | means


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
    metrics = {name: RATES[name](Confusion(*(count * shrinkage for count in counts))) for name in EARLY_RATES}
    both = np.concatenate([negatives, positives]) * shrinkage
    sketch = sketch_of(np.tile(bins, 2), np.repeat([0, 1], len(bins)), both)
    metrics["prevalence"] = rate(float(sketch.positives.sum()), float(both.sum()))
    metrics |= {"roc_auc": roc_auc(sketch), "average_precision": average_precision(sketch)}
    metrics |= {name: Metric(count) if any(counts) else UNDEFINED for name, count in counts.to_dict().items()}
    return Basis(metrics, notes)
