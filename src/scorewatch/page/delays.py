"""How late the labels of each outcome come."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from scorewatch.counts.schema import Schema
from scorewatch.counts.scope import Scope
from scorewatch.counts.tables import LABELLED
from scorewatch.counts.totals import PENDING
from scorewatch.stats.arrays import Array
from scorewatch.stats.grid import DELAY_EDGES, UNTIMED_BIN

_FEWEST_SETTLED_LABELS = 30
_UPPER_EDGES = np.append(DELAY_EDGES[1:], 2 * DELAY_EDGES[-1])


class DelayLine(Struct):
    """The share of an outcome's labels that came within each of `seconds`."""

    name: str
    tone: str
    seconds: list[float]
    shares: list[float]


@dataclass(frozen=True)
class DelayPanel:
    # Settled predictions if there are any, since recent ones have shown only their quick labels.
    scope: Scope
    is_complete: bool
    arrivals: list[DelayLine]
    median: float
    ninth_decile: float


def delay_panel(scope: Scope, schema: Schema) -> DelayPanel | None:
    """None when no label tells its delay."""
    is_complete = not scope.totals.count(PENDING)
    if not is_complete and _timed(settled := scope.settled, schema).sum() >= _FEWEST_SETTLED_LABELS:
        scope, is_complete = settled, True
    labels = _timed(scope, schema)
    pooled = labels.sum(axis=0)
    if not pooled.any():
        return None
    # Delays are whole seconds, so most of the narrow bins of the first few are always empty.
    used = np.flatnonzero(pooled)
    arrivals = [
        DelayLine(
            outcome.title,
            outcome.tone,
            _UPPER_EDGES[used].tolist(),
            (own[used].cumsum() / own.sum()).round(5).tolist(),
        )
        for outcome, own in zip(schema.outcomes, labels, strict=True)
        if own.any()
    ]
    quantiles = pooled.cumsum().searchsorted(np.array([0.5, 0.9]) * pooled.sum())
    median, ninth_decile = ((DELAY_EDGES + _UPPER_EDGES)[quantiles] / 2).tolist()
    return DelayPanel(scope, is_complete, arrivals, median, ninth_decile)


def _timed(scope: Scope, schema: Schema) -> Array:
    """By (outcome, delay bin)."""
    return scope.totals.dense(schema.delay, LABELLED)[:, :UNTIMED_BIN]
