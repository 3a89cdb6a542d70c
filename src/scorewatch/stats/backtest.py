"""How well a range's early labels have foretold its late ones, in earlier periods like it."""

from typing import NamedTuple

import numpy as np

from scorewatch.stats.arrays import Array
from scorewatch.stats.batches import DAY
from scorewatch.stats.development import Development
from scorewatch.stats.readings import Reading
from scorewatch.stats.triangle import EDGES, TINY, Triangle

PERIODS_TESTED = 26
# The standard errors by which the periods must agree on a rhythm.
_RHYTHM_ERRORS = 3.0
# Until history shows otherwise, a rate is taken to move by 15% between periods. That counts as two periods.
USUAL_MOVE, _PERIODS_ASSUMED = 0.15, 2.0


class Movement(NamedTuple):
    """Relative variances between periods, beyond chance: of a rate, and of its early and its late labels."""

    level: Array
    early: Array
    late: Array


def _steady_ratio(seen: Array, due: Array) -> Array:
    """Of the sums over periods, as far as the periods agree that it is not 1."""
    total = np.maximum(due.sum(axis=0), TINY)
    gap = seen.sum(axis=0) / total - 1
    periods = total**2 / np.maximum((due**2).sum(axis=0), TINY**2)
    scatter = ((seen - (1 + gap) * due) ** 2).sum(axis=0) / total**2 * periods / np.maximum(periods - 1, TINY)
    doubt = _RHYTHM_ERRORS**2 * np.maximum(scatter, 1 / total) / np.maximum(gap**2, TINY)
    ratio: Array = 1 + gap * (1 - doubt).clip(0) * (periods >= 3)
    return ratio.clip(0.02)


def step_between(length: float, batch: float) -> float:
    """For periods like a range. Whole weeks, days and batches start each at one point of those rhythms."""
    unit = max(next((own for own in (7 * DAY, DAY) if length > own / 2), 0), batch) or length
    return max(round(length / unit), 1) * unit


class Backtest:
    """Earlier periods as long as a range, each split into the labels that it had at the range's age, and the
    rest. Arrays are by (period, outcome)."""

    def __init__(
        self, past: Triangle, development: Development, youngest: float, length: float, step: float
    ) -> None:
        curves, batch, lags = development.curves, development.periods, development.lags
        periods, within = np.divmod((past.youngest + past.oldest) / 2 - youngest, step)
        chosen = (periods == np.arange(1, PERIODS_TESTED + 1)[:, None]) * (within <= length).astype(float)
        ages, lived = (youngest + within)[:, None] - lags, np.minimum(past.lived(lags), curves.reach)
        # Half a period on takes in all of the last batch, however wide the cohort.
        cuts = np.minimum(
            EDGES.searchsorted(np.where(ages > 0, ages + batch / 2, np.sign(ages + batch))), lived
        )
        at_cut, at_end = (curves.share[np.arange(len(lags)), own] * (own > 0) for own in (cuts, lived))
        if batch.any():
            at_batch = development.shares(curves, np.tile(youngest + within, (2, 1)))
            at_cut = np.where((cuts < lived) & (batch > 0), at_batch, at_cut)
        self._predictions = chosen @ past.predictions
        row, outcome, bins, _ = past.labels
        early, whole = (chosen @ past.by_row(bins < own[row, outcome]) for own in (cuts, lived))
        due_early, due = (chosen @ (past.exposed * own) for own in (np.minimum(at_cut, at_end), at_end))
        rate = whole.sum(axis=0) / np.maximum(due.sum(axis=0), TINY)
        sides = (early, due_early * rate), (whole - early, (due - due_early) * rate)
        # By outcome, for the early labels and the late: how they always stand to the curve at this point of a
        # period, as on the day before a weekly batch.
        self.rhythm = [_steady_ratio(*side) for side in sides]
        # The labels and what was expected of them, for the early ones and the late.
        self.sides = [(seen, due * ratio) for (seen, due), ratio in zip(sides, self.rhythm, strict=True)]

    def mix_variance(self) -> Array:
        """By decision: how far its share of the predictions usually moves from period to period."""
        counts = self._predictions[self._predictions.any(axis=1)]
        if len(counts) < 3:
            return np.ones(counts.shape[1])
        moves = np.sort(np.diff(counts / counts.sum(axis=1, keepdims=True), axis=0) ** 2, axis=0)
        # The median square of the difference of two normal variables is 0.91 of their variance.
        variance: Array = moves[len(moves) // 2] / 0.91
        return variance

    def movement(self, readings: list[Reading], shares: Array) -> Movement:
        """From the readings of `sides`, which are then net of them. Each group has a share of a wider one."""
        for (_, due), reading in zip(self.sides, readings, strict=True):
            due[:] *= reading.factors
        early, late = readings
        early_weight, late_weight = (own.evidence / (own.evidence + 1 / USUAL_MOVE**2) for own in readings)

        def mean(values: Array, weights: Array) -> Array:
            # A group's own move is partly taken out with that of the group that it belongs to.
            total = (values * weights).sum(axis=0) / np.maximum(1 - shares, 0.5)
            found: Array = (total + _PERIODS_ASSUMED * USUAL_MOVE**2) / (weights.sum(0) + _PERIODS_ASSUMED)
            return found.clip(0)

        excess = [
            mean(own.deviation**2 - (1 - shares) / own.evidence, weight**2)
            for own, weight in ((early, early_weight), (late, late_weight))
        ]
        level = np.minimum(
            mean(early.deviation * late.deviation, early_weight * late_weight), np.minimum(*excess)
        )
        return Movement(level, excess[0] - level, excess[1] - level)
