"""Outcomes whose labels come in a nightly or weekly batch of their own, as chargebacks do beside reviews."""

from typing import NamedTuple

import numpy as np

from scorewatch.stats.arrays import Array
from scorewatch.stats.grid import UNTIMED_BIN
from scorewatch.stats.triangle import EDGES, Triangle

DAY = 86400.0
# A period is searched in so many steps, and its batch may be this many early or late.
_STEPS, _SLACK = 168, 2
# Batches further back than this many periods are not read.
_PERIODS_READ = 4
# One outcome needs the first number of labels to show a batch, and another the second to share it.
_LABELS_TO_SHOW, _LABELS_TO_SHARE = 30, 4
_IN_A_BATCH = 0.95
_MOST_SOURCES = 3


class Batch(NamedTuple):
    # In seconds: the time between two batches, and that from the last one to the watermark.
    period: float
    lag: float
    # A mask of the outcomes.
    members: Array


class Wait(NamedTuple):
    """How one outcome's labels come. With a period of 0 they come steadily."""

    period: float
    # The share of the last batch that is in.
    share_in: float
    lag: float = 0.0


def by_outcome(batches: list[Batch], shared_period: float, count: int) -> tuple[Array, Array]:
    """Each outcome's period and lag."""
    periods, lags = np.full(count, shared_period), np.zeros(count)
    for batch in batches:
        periods[batch.members], lags[batch.members] = batch.period, batch.lag
    return periods, lags


def own_batches(triangle: Triangle, shared_period: float) -> list[Batch]:
    """Those that are further apart than the model's usual batches, if it has any, or at another hour."""
    labels, found = triangle.labels, []
    labels = labels.where((labels.bin != UNTIMED_BIN) & (labels.amount > 0) & triangle.is_timed[labels.row])
    # How long before the watermark each lot of labels came, at least and at most.
    least = (triangle.youngest[labels.row] - EDGES[labels.bin + 1]).clip(0)
    most = (triangle.oldest[labels.row] - EDGES[labels.bin]).clip(least)
    is_free = np.ones(len(triangle.decision), bool)
    for period in (own for own in (7 * DAY, DAY) if own >= shared_period):
        is_sharp = (most - least <= period / 3) & (least < _PERIODS_READ * period)
        _, outcomes, bins, amounts = labels.where(is_sharp)
        step, count = period / _STEPS, len(is_free)
        first, last = (
            (own[is_sharp] // step).astype(int) + by for own, by in ((least, -_SLACK), (most, _SLACK))
        )
        covering, totals = (
            _covering(first, last, outcomes, amounts, count),
            np.bincount(outcomes, amounts, count),
        )
        is_in = (covering >= _IN_A_BATCH * totals[:, None]) & (totals >= _LABELS_TO_SHARE)[:, None]
        if period == shared_period:
            is_in &= (covering[:, 0] < totals / 2)[:, None]
        shows = is_in.any(axis=1) & (totals >= _LABELS_TO_SHOW)
        for outcome in np.flatnonzero(shows & is_free):
            own = outcomes == outcome
            shows[outcome] = _has_waited(EDGES[bins[own]], amounts[own], period)
        for _ in range(_MOST_SOURCES):
            if not (shows & is_free).any():
                break
            leader = (totals * (shows & is_free)).argmax()
            # A batch is sure to lie where the lots overlap most.
            best = np.flatnonzero(covering[leader] == covering[leader].max())
            phase = int(best[len(best) // 2])
            members = is_in[:, phase] & is_free
            back = last - (last - phase) % _STEPS
            lag = _newest(back, amounts * (members[outcomes] & (back >= first))) * step
            found.append(Batch(period, lag, members))
            is_free &= ~members
    return found


def _covering(first: Array, last: Array, outcomes: Array, amounts: Array, count: int) -> Array:
    """By (outcome, step of the period): the labels that could have come then."""
    starts = outcomes * 2 * _STEPS + first % _STEPS
    changes = np.bincount(
        np.append(starts, starts + last - first + 1), np.append(amounts, -amounts), count * 2 * _STEPS
    )
    return np.asarray(changes.reshape(count, -1).cumsum(axis=1).reshape(count, 2, _STEPS).sum(axis=1))


def _has_waited(delays: Array, amounts: Array, period: float) -> bool:
    """Labels also come in bursts when the predictions do, but then their delays show no wait."""
    low, high = np.quantile(delays, [0.25, 0.75], weights=amounts, method="inverted_cdf")
    return bool(high - low > period / 4)


def _newest(steps_back: Array, amounts: Array) -> float:
    """Of the batches. A few labels are strays."""
    return max(float(np.quantile(steps_back, 1 - _IN_A_BATCH, weights=amounts, method="inverted_cdf")), 0.0)
