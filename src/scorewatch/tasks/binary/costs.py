"""The mean cost of a prediction, from the `costs` setting, and the threshold at which it is lowest."""

import math
from typing import NamedTuple

import numpy as np

from scorewatch.config import AmountPrice, Costs
from scorewatch.counts.totals import Totals
from scorewatch.results import UNDEFINED, CorrectedCurves, Curves, Metric
from scorewatch.stats.arrays import Array
from scorewatch.stats.confusion import FN, TN, Confusion
from scorewatch.stats.intervals import Z95
from scorewatch.tasks.amounts import Amounts, View, dense, donor_states, unseen_amounts, weighted_reader
from scorewatch.tasks.base import Basis, Task
from scorewatch.tasks.binary.tables import CONFUSION


class Prices(NamedTuple):
    """In the order of `Confusion`, which is by 2 * decision + actual."""

    fixed: Array
    per_amount: Array


def prices_of(costs: Costs) -> Prices:
    given = (getattr(costs, name) for name in Confusion._fields)
    pairs = [(own.fixed, own.per_amount) if isinstance(own, AmountPrice) else (own, 0) for own in given]
    return Prices(*np.array(pairs, np.float64).T)


def mean_cost(
    costs: Costs, counts: list[float], sums: Array | float = 0, squares: Array | float = 0
) -> Metric:
    """`sums` are each outcome's amounts added up, and `squares` their squares."""
    (fixed, per_amount), total = prices_of(costs), sum(counts)
    if not total:
        return UNDEFINED
    mean = float((fixed * counts + per_amount * sums).sum()) / total
    # With a case more of each outcome, as a rare and dear one may just not have come up yet.
    large = _large_amounts(np.array(counts), sums + 0 * fixed, squares + 0 * fixed)
    padded, sums, squares = np.add(counts, 1.0), sums + large, squares + large**2
    centre = float((fixed * padded + per_amount * sums).sum() / padded.sum())
    gaps = fixed - centre
    variation = float((gaps**2 * padded + 2 * gaps * per_amount * sums + per_amount**2 * squares).sum())
    reach = Z95 * math.sqrt(max(variation, 0)) / padded.sum()
    lowest = -math.inf if (per_amount < 0).any() else fixed.min()
    highest = math.inf if (per_amount > 0).any() else fixed.max()
    # A sum of amounts is skewed, so the end that they push towards is one large case further out.
    tail = per_amount * large / padded.sum()
    ends = centre - reach + min(tail.min(), 0), centre + reach + max(tail.max(), 0)
    low, high = np.clip(ends, lowest, highest).tolist()
    return Metric(mean, min(low, mean), max(high, mean))


def _large_amounts(counts: Array, sums: Array, squares: Array) -> Array:
    """By outcome, the amount that a typical unit of money is part of. All outcomes together show more of the
    tail than a rare one does, so it is at least theirs, scaled up if its mean is higher."""
    if not sums.any():
        return sums
    scales = np.maximum(sums / np.maximum(counts, 1) / (sums.sum() / counts.sum()), 1)
    large: Array = np.maximum(squares / np.where(sums > 0, sums, np.inf), scales * squares.sum() / sums.sum())
    return large


def amounts_for_costs(task: Task, totals: Totals) -> tuple[Amounts | None, list[str]]:
    """Those of the predictions whose outcome is known, or None if too many are missing; with any note."""
    states = donor_states(task) if totals.is_expected else totals.scored_states
    amounts = Amounts(task.schema, totals.observed, states)
    has_gaps, notes = amounts.gaps(with_unlabelled=totals.is_expected)
    if not has_gaps and totals.is_expected and (note := unseen_amounts(task, totals.observed)):
        return None, [note]
    return None if has_gaps else amounts, notes


def cost_in(task: Task, totals: Totals, counts: list[float]) -> tuple[Metric | None, list[str]]:
    """None for a model with no costs."""
    if (costs := task.settings.costs) is None or isinstance(totals, View):
        return None, []
    if not prices_of(costs).per_amount.any():
        return mean_cost(costs, counts), []
    amounts, notes = amounts_for_costs(task, totals)
    if amounts is None:
        return UNDEFINED, notes
    sums = dense(CONFUSION, weighted_reader(task, totals)(CONFUSION)).ravel()
    squares = amounts.squares * (sums / np.where(amounts.sums > 0, amounts.sums, np.inf)) ** 2
    return mean_cost(costs, counts, sums[:4], squares[:4]), notes


def with_cost(basis: Basis, costs: Costs | None) -> Basis:
    """For a basis that has the expected count of each outcome."""
    if costs is None:
        return basis
    if prices_of(costs).per_amount.any():
        note = "The estimated cost is undefined: scores do not tell what amounts the positives have."
        return Basis(basis.metrics | {"cost": UNDEFINED}, [*basis.notes, note])
    cells = [basis.metrics.get(name, UNDEFINED) for name in Confusion._fields]
    counts = [cell.value for cell in cells if cell.value is not None]
    cost = mean_cost(costs, counts) if len(counts) == 4 else UNDEFINED
    return basis._replace(metrics=basis.metrics | {"cost": cost})


def add_costs(curves: Curves, own: Curves | CorrectedCurves, prices: Prices, amounts: Array) -> None:
    """To one of the curves. `amounts` are by (outcome, threshold), as its counts are."""
    counts = np.array([getattr(own, name) for name in Confusion._fields], np.float64)
    own.cost = ((prices.fixed @ counts + prices.per_amount @ amounts) / counts.sum(axis=0)).tolist()
    best, passed = int(np.argmin(own.cost)), [TN, FN, TN, FN]
    unflagged = prices.fixed[passed] @ counts[:, 0] + prices.per_amount[passed] @ amounts[:, 0]
    curves.cheapest_threshold, curves.cheapest_cost = own.thresholds[best], own.cost[best]
    if (unflagged := float(unflagged / counts[:, 0].sum())) < own.cost[best]:
        curves.cheapest_threshold, curves.cheapest_cost = None, unflagged
