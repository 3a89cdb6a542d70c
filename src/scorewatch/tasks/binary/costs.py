"""The mean cost of a prediction, from the `costs` setting, and the threshold at which it is lowest."""

import math

import numpy as np

from scorewatch.config import Costs
from scorewatch.results import UNDEFINED, Curves, Metric
from scorewatch.stats.arrays import Array
from scorewatch.stats.confusion import Confusion
from scorewatch.tasks.base import Basis

_Z = 1.959964


def prices_of(costs: Costs) -> Array:
    """In the order of `Confusion`, which is by 2 * decision + actual."""
    return np.array([getattr(costs, name) for name in Confusion._fields])


def mean_cost(costs: Costs, counts: list[float]) -> Metric:
    prices, total = prices_of(costs), sum(counts)
    if not total:
        return UNDEFINED
    mean = float(prices @ counts) / total
    # With a case more of each outcome, as a rare and dear one may just not have come up yet.
    padded = np.add(counts, 1.0)
    centre = float(prices @ padded / padded.sum())
    variance = float((prices - centre) ** 2 @ padded) / padded.sum() ** 2
    low, high = np.clip(
        [centre - _Z * math.sqrt(variance), centre + _Z * math.sqrt(variance)], prices.min(), prices.max()
    ).tolist()
    return Metric(mean, min(low, mean), max(high, mean))


def with_cost(basis: Basis, costs: Costs | None) -> Basis:
    """For a basis that has the expected count of each outcome."""
    if costs is None:
        return basis
    cells = [basis.metrics.get(name, UNDEFINED) for name in Confusion._fields]
    counts = [cell.value for cell in cells if cell.value is not None]
    cost = mean_cost(costs, counts) if len(counts) == 4 else UNDEFINED
    return basis._replace(metrics=basis.metrics | {"cost": cost})


def add_costs(curves: Curves, costs: Costs) -> None:
    """The cheapest threshold is the corrected curve's where there is one, as late misses count there."""
    for own in (curves, curves.corrected):
        if own is None or not own.thresholds:
            continue
        counts = np.array([getattr(own, name) for name in Confusion._fields], np.float64)
        own.cost = (prices_of(costs) @ counts / counts.sum(axis=0)).tolist()
        best = int(np.argmin(own.cost))
        curves.cheapest_threshold, curves.cheapest_cost = own.thresholds[best], own.cost[best]
        tn, fn, fp, tp = counts[:, 0].tolist()
        if (unflagged := ((tn + fp) * costs.tn + (fn + tp) * costs.fn) / (tn + fn + fp + tp)) < own.cost[
            best
        ]:
            curves.cheapest_threshold, curves.cheapest_cost = None, unflagged
    if curves.cheapest_cost is not None and curves.cheapest_threshold is None:
        curves.notes.append("Flagging nothing is cheaper than any threshold.")
