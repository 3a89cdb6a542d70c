"""A binary model's metrics, on the observed and the estimated basis."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from scorewatch.counts.scope import Scope
from scorewatch.counts.tables import Table
from scorewatch.counts.totals import Totals, remembered
from scorewatch.results import UNDEFINED, Metric
from scorewatch.stats import confusion
from scorewatch.stats.arrays import Array
from scorewatch.stats.confusion import FN, FP, TN, TP, Confusion, Ratio, share
from scorewatch.stats.curves import Sketch, average_precision, roc_auc, sketch_of
from scorewatch.stats.intervals import rate, ratio
from scorewatch.tasks import specs
from scorewatch.tasks.base import Basis, Evaluation, Task
from scorewatch.tasks.binary.costs import cost_in
from scorewatch.tasks.binary.tables import CALIBRATION, CONFUSION, LOSSES, UNDECIDED, scores_of
from scorewatch.tasks.classes import awaits_silent_class
from scorewatch.tasks.doubts import SURE
from scorewatch.tasks.estimated import expected_outcomes
from scorewatch.tasks.specs import Formula, MetricSpec, evaluated


class _Scored(NamedTuple):
    """Of the labelled predictions that have a score."""

    negatives: float
    positives: float
    roc_auc: Metric
    average_precision: Metric


@remembered
def _scored(totals: Totals, scores: Table) -> _Scored:
    sketch = labelled_sketch(totals, scores)
    sizes = float(sketch.negatives.sum()), float(sketch.positives.sum())
    return _Scored(*sizes, roc_auc(sketch), average_precision(sketch))


class Digest:
    """What the formulas read."""

    def __init__(self, task: Task, totals: Totals) -> None:
        self.totals, self.cells = totals, totals.dense(CONFUSION)
        self.confusion = Confusion(*self.cells[:UNDECIDED].ravel().tolist())
        self.tn, self.fn, self.fp, self.tp = self.confusion
        self.cost, self.cost_notes = cost_in(task, totals, list(self.confusion))
        self.is_raw, self._scores = task.settings.score_type == "raw", scores_of(task.settings).table

    @cached_property
    def scored(self) -> _Scored:
        return _scored(self.totals, self._scores)

    @property
    def with_score(self) -> float:
        return self.scored.negatives + self.scored.positives

    def mean(self, total: float) -> Metric:
        """Of a sum over probabilities."""
        return UNDEFINED if self.is_raw else Metric(ratio(float(total), self.with_score))


@dataclass(frozen=True)
class _Rate:
    of: Ratio
    is_early: bool

    def __call__(self, digest: Digest) -> Metric:
        return self.of(digest.confusion)


def _rate(spec: MetricSpec, of: Ratio, *, is_early: bool = False) -> MetricSpec:
    """An early one is also on the estimated basis."""
    return spec.using(_Rate(of, is_early), sides=of.sides)


def _spec(name: str, help: str, formula: Formula | None = None, **more: Any) -> MetricSpec:
    return MetricSpec(name, name.replace("_", " ").capitalize(), help, formula=formula, **more)


def _calibration_error(digest: Digest) -> Metric:
    _, positives, score_sums = digest.totals.dense(CALIBRATION).T
    return digest.mean(np.abs(positives - score_sums).sum())


def _inverted(task: Task, totals: Totals) -> tuple[str, str] | None:
    """A model that is really served upside down looks the same, so its metrics stand and its alarms fire."""
    negatives, positives, auc, _ = _scored(totals, scores_of(task.settings).table)
    if (area := auc.value) is None:
        return None
    # The standard error of the AUC of a score that says nothing, as in the Mann-Whitney test.
    by_chance = math.sqrt((negatives + positives + 1) / (12 * negatives * positives))
    if 0.5 - area < max(SURE * by_chance, 0.01):
        return None
    return "inverted_scores", (
        f"ROC AUC is {area:.3f} on {int(negatives + positives):,} labels, surely worse than chance. The "
        "score may be the negative class's, or the labels may be swapped. Log the positive class's score "
        "(1 - score, or -score if it is raw), or use a new model name with `positive` set to the class that "
        "a high score stands for."
    )


_early, _error = partial(_rate, is_early=True), partial(_spec, higher_is_better=False)
SPECS = (
    _early(specs.ACCURACY, share([TP, TN], [TN, FN, FP, TP])),
    _early(specs.PRECISION, confusion.precision),
    _early(specs.RECALL, confusion.recall),
    _early(specs.F1, confusion.f1),
    _early(specs.SPECIFICITY, confusion.specificity),
    _early(
        _error("false_positive_rate", "Share of actual negatives that were flagged"), share([FP], [TN, FP])
    ),
    _rate(_error("false_negative_rate", "Share of actual positives that were missed"), share([FN], [TP, FN])),
    _rate(
        _spec("negative_predictive_value", "Share of negative decisions that were right"),
        share([TN], [TN, FN]),
    ),
    _rate(
        _error("false_discovery_rate", "Share of positive decisions that were wrong"), share([FP], [TP, FP])
    ),
    _rate(
        _error("false_omission_rate", "Share of negative decisions that were wrong"), share([FN], [TN, FN])
    ),
    _spec(
        "prevalence",
        "Share of labels that are positive",
        # A prediction with no decision is in no cell of `confusion`, but its label counts here.
        lambda d: rate(d.cells[:, 1].sum().item(), d.cells.sum().item()),
        higher_is_better=None,
        sides=((FN, TP), (TN, FP)),
    ),
    _spec(
        "positive_likelihood_ratio",
        "Recall over the false positive rate",
        lambda d: Metric(ratio(d.tp * (d.tn + d.fp), d.fp * (d.tp + d.fn))),
        high=math.inf,
    ),
    _error(
        "negative_likelihood_ratio",
        "False negative rate over specificity",
        lambda d: Metric(ratio(d.fn * (d.tn + d.fp), d.tn * (d.tp + d.fn))),
        high=math.inf,
    ),
    _spec(
        "diagnostic_odds_ratio",
        "Positive over negative likelihood ratio",
        lambda d: Metric(ratio(d.tp * d.tn, d.fp * d.fn)),
        high=math.inf,
    ),
    _spec(
        "balanced_accuracy",
        "Mean of recall and specificity",
        lambda d: confusion.balanced_accuracy(d.confusion),
    ),
    specs.MCC.using(lambda d: confusion.mcc(d.confusion)),
    specs.ROC_AUC.using(lambda d: d.scored.roc_auc, needs_histogram=True, warning=_inverted),
    _spec(
        "average_precision",
        "Area under the precision-recall curve, in steps",
        lambda d: d.scored.average_precision,
        needs_histogram=True,
    ),
    specs.LOG_LOSS.using(lambda d: d.mean(d.totals.dense(LOSSES)[0]), needs_histogram=True),
    _error("brier", "Mean squared error of the probabilities").using(
        lambda d: d.mean(d.totals.dense(LOSSES)[1]), title="Brier score", needs_histogram=True
    ),
    _error(
        "calibration_error",
        "Mean gap between score and positive rate over ten even bins",
        _calibration_error,
        needs_histogram=True,
    ),
    _error("cost", "Mean cost of a prediction", low=-math.inf, high=math.inf).using(
        lambda d: d.cost, exports_interval=True, by_segment=True, by_amount=False
    ),
)
_EARLY_RATES = {
    spec.name: own.of for spec in SPECS if isinstance(own := spec.formula, _Rate) and own.is_early
}


def labelled_sketch(totals: Totals, scores: Table) -> Sketch:
    (_, actual, bins), counts = totals.cells(scores)
    return sketch_of(bins, actual, counts)


def evaluate(task: Task, totals: Totals, brief: bool) -> Evaluation:
    digest, notes = Digest(task, totals), []
    if undecided := int(digest.cells[UNDECIDED].sum()):
        notes.append(
            f"{undecided:,} raw scores came with no `predicted` and no threshold, so they have no "
            "decision and are not in the confusion counts. Set threshold for this model."
        )
    # The other notes are on metrics that cannot be known until then.
    if not awaits_silent_class(task.settings, totals):
        of_scores = [] if brief else _score_notes(digest)
        notes = [*digest.cost_notes, *notes, *of_scores, *_why_undefined(digest.cells)]
    metrics, counts = evaluated(SPECS, digest, brief), digest.confusion.to_dict()
    return Evaluation(metrics, counts, notes=notes, outcomes=dict(counts))


def _score_notes(digest: Digest) -> list[str]:
    notes = []
    if without_score := digest.totals.count() - round(digest.with_score):
        notes.append(f"{without_score:,} predictions have no score; the score metrics leave them out.")
    if digest.is_raw:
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
        keys = [*_EARLY_RATES, "prevalence", "roc_auc", "average_precision", *Confusion._fields]
        return Basis(dict.fromkeys(keys, UNDEFINED), notes)
    decisions, bins, negatives, positives, shrinkage = expected
    counts = Confusion(
        *(float(own[decisions == side].sum()) for side in (0, 1) for own in (negatives, positives))
    )
    shrunk = Confusion(*(count * shrinkage for count in counts))
    metrics = {name: formula(shrunk) for name, formula in _EARLY_RATES.items()}
    both = np.concatenate([negatives, positives]) * shrinkage
    sketch = sketch_of(np.tile(bins, 2), np.repeat([0, 1], len(bins)), both)
    metrics["prevalence"] = rate(float(sketch.positives.sum()), float(both.sum()))
    metrics |= {"roc_auc": roc_auc(sketch), "average_precision": average_precision(sketch)}
    metrics |= {name: Metric(count) if any(counts) else UNDEFINED for name, count in counts.to_dict().items()}
    return Basis(metrics, notes)
