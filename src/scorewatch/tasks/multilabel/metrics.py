"""A multilabel model's metrics: each tag as a binary model, and averages over the tags."""

import math
from functools import cached_property, partial

import numpy as np

from scorewatch.counts.totals import Totals
from scorewatch.events import shown
from scorewatch.results import UNDEFINED, Metric
from scorewatch.stats.arrays import compact
from scorewatch.stats.classes import macro_average, mean_area
from scorewatch.stats.confusion import FN, FP, TN, TP, Confusion, Ratio, f1, precision, recall, share
from scorewatch.stats.curves import Sketch, roc_auc, sketch_of
from scorewatch.stats.intervals import rate, unit_mean
from scorewatch.tasks import specs
from scorewatch.tasks.base import Evaluation, Task
from scorewatch.tasks.checks import grid_of
from scorewatch.tasks.classes import SCORES_DROPPED, class_metrics, class_order
from scorewatch.tasks.multilabel.tables import (
    AUC_SUPPORT,
    CORRECT,
    PRODUCTS,
    SCORED,
    tag_cells,
    tag_score_table,
)
from scorewatch.tasks.specs import MetricSpec, evaluated

_WRONG = share([FN, FP], [TN, FN, FP, TP])


class Digest:
    """What the formulas read."""

    def __init__(self, task: Task, totals: Totals) -> None:
        self.task, self.totals = task, totals
        products = totals.dense(PRODUCTS)
        self.count, self.correct = (own[:, 0, 0].sum().item() for own in (products, products[CORRECT]))
        self._products = products.sum(axis=0) + np.triu(products.sum(axis=0), 1).T
        tags, cells, counts = tag_cells(totals)
        (self.scored,), _ = totals.cells(SCORED)
        # The range's tags: those that were scored, flagged or true, and those of the `classes` setting.
        configured = set(task.settings.classes or ())
        named = np.flatnonzero([name in configured for name in task.classes])
        self.codes, places = compact(np.concatenate([tags, self.scored, named]))
        sums = np.bincount(places[: len(tags)] * 4 + cells, counts, 4 * len(self.codes))
        self.cells = sums.astype(np.float64).reshape(-1, 4).clip(0)
        # Macro averages are over the tags that were flagged or true. Under half a case is no case.
        self.occurring = self.cells.sum(axis=1) >= 0.5
        self.cells[:, TN] = (self.count - self.cells.sum(axis=1)).clip(0)

    def design_effect(self, of: Ratio) -> float:
        """A pooled rate's variance, over what it would be if the tags of one prediction were independent."""
        cells = self._products[0].astype(np.float64)
        cells[TN] = cells[TN] * len(self.codes) - cells[1:].sum()
        residuals = np.array(of.above) - (of(Confusion(*cells)).value or 0) * np.array(of.below)
        in_sizes = np.append(residuals[TN] * len(self.codes), residuals[1:] - residuals[TN])
        independent = float(cells @ residuals**2)
        return max(float(in_sizes @ self._products @ in_sizes) / independent, 1.0) if independent > 0 else 1.0

    def sketch(self, place: int) -> Sketch:
        """The scores of the tag at a place in `codes`."""
        table = tag_score_table(grid_of(self.task.settings))
        (cells, bins), counts = self.totals.cells_at(table, int(self.codes[place]))
        wanted, found = self.cells[place], np.bincount(cells, counts, 4)
        # Expected scores are made up more coarsely than expected cells are, so they are scaled to those.
        scale = np.divide(wanted, found, out=np.zeros(4), where=found > 0)
        scale[TN] = min(scale[TN], 1)
        unscored = max(wanted[TN] - found[TN], 0)
        counts = np.append(counts * scale[cells], unscored)
        return sketch_of(np.append(bins, 0), np.append(cells % 2, 0), counts)

    @cached_property
    def names(self) -> list[str]:
        return [self.task.classes[code] for code in self.codes.tolist()]

    @cached_property
    def has_all_scores(self) -> bool:
        return bool(self.totals.dense(AUC_SUPPORT)[0] >= self.count * (1 - 1e-6))

    @cached_property
    def areas(self) -> dict[int, Metric]:
        """By place in `codes`."""
        places = np.flatnonzero(self.cells[:, [FN, TP]].sum(axis=1) >= 0.5).tolist()
        return {place: roc_auc(self.sketch(place)) for place in places if self.has_all_scores}


def _micro(of: Ratio, d: Digest) -> Metric:
    cells = d.cells.sum(axis=0)
    if (value := of(Confusion(*cells.tolist())).value) is None:
        return UNDEFINED
    found = of(Confusion(*(cells / d.design_effect(of)).tolist()))
    return Metric(value, min(found.low or 0, value), max(found.high or 0, value))


def _macro(of: Ratio, d: Digest) -> Metric:
    cells = d.cells[d.occurring]
    if (value := macro_average(cells, of).value) is None:
        return UNDEFINED
    # Half a case more in each cell gives a variance to a tag whose few cases all went one way.
    is_defined = cells @ of.below > 0
    smooth = cells[is_defined] + 0.5
    trials = smooth @ of.below
    residuals = np.array(of.above) - np.outer(smooth @ of.above / trials, of.below)
    variance = math.fsum((smooth * residuals**2).sum(axis=1) / trials / (cells[is_defined] @ of.below))
    found = unit_mean(value, variance * d.design_effect(of) / len(cells) ** 2, math.fsum(cells @ of.below))
    # A tag whose rate is undefined counts as 0, but could be anything.
    return Metric(value, found.low, min((found.high or 0) + 1 - float(is_defined.mean()), 1.0))


def _macro_auc(d: Digest) -> Metric:
    """The tags' margins add in quadrature. Their errors are taken to go together as their misses do."""
    found = mean_area(areas := [own for own in d.areas.values() if own.value is not None])
    if found.value is None:
        return found
    value, low, high = np.array([(own.value, own.low, own.high) for own in areas], float).T
    below, above = (
        math.hypot(*own) * math.sqrt(d.design_effect(recall)) / len(areas)
        for own in (value - low, high - value)
    )
    return Metric(
        found.value, max(found.value - below, 0.0), min(found.value + above, 1.0), found.error_bound
    )


def _with_both(spec: MetricSpec, of: Ratio) -> tuple[MetricSpec, MetricSpec]:
    pooled = f"{spec.title} of all the tags' decisions, pooled"
    return (
        spec.using(partial(_macro, of), title=f"{spec.title}, macro", by_class=True),
        spec.using(partial(_micro, of), name=f"{spec.name}_micro", title=f"{spec.title}, micro", help=pooled),
    )


SPECS = (
    specs.ACCURACY.using(lambda d: rate(d.correct, d.count)),
    *_with_both(specs.PRECISION, precision),
    *_with_both(specs.RECALL, recall),
    *_with_both(specs.F1, f1),
    MetricSpec(
        "hamming_loss",
        "Hamming loss",
        "Share of the decisions on each tag that were wrong",
        higher_is_better=False,
        exports_interval=True,
        formula=partial(_micro, _WRONG),
    ),
    specs.ROC_AUC.using(_macro_auc, title="ROC AUC, macro", by_class=True, needs_histogram=True),
)


def evaluate(task: Task, totals: Totals, brief: bool) -> Evaluation:
    digest = Digest(task, totals)
    outcomes = {"correct": digest.correct, "incorrect": digest.count - digest.correct}
    result = Evaluation(evaluated(SPECS, digest, brief), outcomes=outcomes)
    if brief or not digest.count:
        return result
    names, order = digest.names, class_order(task.settings)
    cells = digest.cells.astype(type(digest.count)).tolist()
    for place in sorted(range(len(names)), key=lambda own: order(names[own])):
        own = Confusion(*cells[place])
        result.classes[names[place]] = class_metrics(own, digest.areas.get(place, UNDEFINED))
        result.confusion[names[place]] = own.to_dict()
    result.notes = [] if totals.is_expected else _notes(digest)
    return result


def _notes(digest: Digest) -> list[str]:
    (_, fn, fp, tp), names = digest.cells.T, np.array(digest.names, object)
    is_unscored = ~np.isin(digest.codes, digest.scored)
    said = {
        "were true but never given a score, so each time they count as missed": is_unscored & (fn > 0),
        "were true but never flagged, so their precision is undefined, and 0 in the macro average": (
            (fn > 0) & (tp + fp == 0) & ~is_unscored
        ),
        "were flagged but never true, so their recall is undefined, and 0 in the macro average": (
            (fp > 0) & (tp + fn == 0)
        ),
    }
    notes = [f"These tags {what}: {shown(sorted(names[own]))}." for what, own in said.items() if own.any()]
    if unknown := sorted(digest.task.settings.tag_thresholds.keys() - digest.task.classes):
        notes.append(f"tag_thresholds names tags that this model has never had: {shown(unknown)}.")
    if not digest.has_all_scores:
        notes.append(f"AUC is undefined: {SCORES_DROPPED}")
    return notes
