"""The confusion counts that a window should reach once its labels are in.

Each cell's labels so far are divided, once for the whole window, by the share of them that is due. The rest
gives honest intervals, and keeps the answer possible: a cell cannot gain more than is unlabelled.
Arrays end in (decision, actual).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scorewatch.stats.arrays import Array
from scorewatch.stats.delay import Due

DRAWS = 1000
Cell = tuple[int, int]
CELLS: tuple[Cell, ...] = ((0, 0), (0, 1), (1, 0), (1, 1))
_MISSED, _CAUGHT = (0, 1), (1, 1)

# How far the number of predictions that never get a label may stray from what history suggests.
_NEVER_LABELLED_SLACK = 0.3
# Under this many caught positives, their pattern over time says less than the traffic's does.
_PATTERN_LABELS = 30.0
# Misses are the fewer, so the same cases moving from caught to missed changes them by a larger share.
_PATTERN_ERROR = 3.0


@dataclass(frozen=True)
class OpenCohorts:
    """The buckets of a window that may still get labels, and what history says of them."""

    labelled: Array  # [bucket, decision, actual]
    unlabelled: Array  # [bucket, decision]
    due: Due  # each [bucket, decision, actual]
    usual: Array  # [decision, actual]: eventual labels for each prediction with that decision
    timing_groups: list[list[Cell]]  # cells whose labels run early or late together
    silent: int | None  # the class that no label stands for

    @property
    def predictions(self) -> Array:
        total: Array = self.labelled.sum(axis=2) + self.unlabelled
        return total


class _CellTotals(NamedTuple):
    """One cell, summed over the window."""

    seen: float
    expected: float
    share: float
    error: float
    # A further error, in the log-odds of `share`, from not knowing when the cell's cases happened.
    timing_error: float


def still_to_come(cohorts: OpenCohorts, rng: np.random.Generator) -> Array:
    """Draws of the labels that each cell will yet gain, as [draw, decision, actual]."""
    coming = np.zeros((DRAWS, 2, 2))
    for group in cohorts.timing_groups:
        cells = [_cell_totals(cohorts, cell) for cell in group]
        for cell, totals, share in zip(group, cells, _draw_shares(cells, rng), strict=True):
            # History counts for one label: enough to keep the answer finite, too little to hide a fall.
            eventual = rng.gamma(totals.seen + 1, size=DRAWS) / (share + 1 / totals.expected)
            # With a mean of 1, so that it widens the interval and does not move the value.
            eventual *= rng.lognormal(-(totals.timing_error**2) / 2, totals.timing_error, DRAWS)
            coming[:, cell[0], cell[1]] = rng.poisson(np.minimum(eventual * (1 - share), 1e15))

    waiting = cohorts.unlabelled.sum(axis=0)
    if cohorts.silent is not None:
        labelled = np.minimum(coming[:, :, 1 - cohorts.silent], waiting)
        coming[:, :, 1 - cohorts.silent], coming[:, :, cohorts.silent] = labelled, waiting - labelled
        return coming
    never = cohorts.predictions.sum(axis=0) * np.maximum(1 - cohorts.usual.sum(axis=1), 0.0)
    for decision in (0, 1):
        coming[:, decision] = _reconcile(coming[:, decision], waiting[decision], never[decision], rng)
    return coming


def labels_expected(cohorts: OpenCohorts, cell: Cell) -> tuple[float, float]:
    """The share of a cell's labels that is due, and how many labels that would usually be."""
    totals = _cell_totals(cohorts, cell)
    return totals.share, max(totals.share * totals.expected, totals.seen)


def _cell_totals(cohorts: OpenCohorts, cell: Cell) -> _CellTotals:
    at = (slice(None), *cell)
    volume = cohorts.predictions[:, cell[0]]
    weights, timing_error = _spread(volume), 0.0
    if cell == _MISSED and cohorts.silent != 1:
        weights, timing_error = _spread_of_misses(cohorts)
    share = float(weights @ cohorts.due.share[at])
    error = float(weights @ np.hypot(cohorts.due.error[at], cohorts.due.overdispersion[at]))
    timing_error = min(timing_error / max(share * (1 - share), 1e-9), 1.0)
    seen = float(cohorts.labelled[at].sum())
    expected = max(float(volume.sum() * cohorts.usual[cell]), seen, 1e-9)
    if share > 0:
        expected = max(expected, min((seen - 1) / (2 * share), float(volume.sum())))
    return _CellTotals(seen, expected, min(share, 1.0), error, timing_error)


def _spread(volume: Array) -> Array:
    spread: Array = volume / max(volume.sum(), 1e-12)
    return spread


def _spread_of_misses(cohorts: OpenCohorts) -> tuple[Array, float]:
    """When the missed positives happened, and the standard error that this gives the share due.

    They may follow the traffic, or the caught ones, as in a wave of fraud. This takes the middle. They may
    also rise as the caught ones fall, when recall does, so a real pattern in those widens the error.
    """
    traffic = _spread(cohorts.predictions[:, 0])
    flagged, seen = cohorts.predictions[:, 1], cohorts.labelled[:, *_CAUGHT]
    caught_due, missed_due = cohorts.due.share[:, *_CAUGHT], cohorts.due.share[:, *_MISSED]
    rate = min((seen.sum() + cohorts.usual[_CAUGHT]) / (flagged @ caught_due + 1), 1.0)
    caught = _spread(seen + rate * flagged * (1 - caught_due) + _PATTERN_LABELS * traffic)

    contrast = missed_due - traffic @ missed_due
    by_chance = np.sqrt(traffic @ contrast**2 / (seen.sum() + _PATTERN_LABELS))
    pattern = max(abs(caught @ contrast) - 2 * by_chance, 0.0)
    return _spread(traffic + caught), float(_PATTERN_ERROR * pattern)


def _draw_shares(cells: list[_CellTotals], rng: np.random.Generator) -> list[Array]:
    """Draws of the share that is really in, for cells that run early or late together.

    Far fewer labels than usual, where timing is known to vary, more likely means a batch is yet to come.
    """
    shares = []
    likelihood = np.zeros(DRAWS)
    for seen, expected, share, error, _ in cells:
        drawn = np.full(DRAWS, share)
        if error > 1e-6 and 1e-9 < share < 1 - 1e-9:
            size = max(share * (1 - share) / error**2 - 1, 0.5)
            drawn = np.sort(rng.beta(share * size, (1 - share) * size, DRAWS))
        due = np.maximum(drawn * expected, 1e-300)
        likelihood += seen * np.log(due) - (seen + 1) * np.log1p(due)
        shares.append(drawn)
    chosen = rng.choice(DRAWS, DRAWS, p=_spread(np.exp(likelihood - likelihood.max())))
    return [drawn[chosen] for drawn in shares]


def _reconcile(coming: Array, waiting: float, never: float, rng: np.random.Generator) -> Array:
    """Move the draws of one decision's two cells towards the number of its predictions that await a label.

    The less certain cell moves more (an ensemble Kalman step). Where every prediction gets a label in the
    end, this works a slow cell out from the quick one.
    """
    slack = np.sqrt((_NEVER_LABELLED_SLACK * never) ** 2 + never)
    total = coming.sum(axis=1)
    centred = total - total.mean()
    gain = (centred @ coming / DRAWS) / max(centred @ centred / DRAWS + slack**2, 1e-12)
    target = np.clip(waiting - never + slack * rng.standard_normal(DRAWS), 0.0, waiting)
    moved = np.maximum(coming + np.outer(target - total, gain), 0.0)
    possible: Array = moved * np.minimum(waiting / np.maximum(moved.sum(axis=1), 1e-12), 1.0)[:, None]
    return possible
