"""The checks that one engine and a cluster's routers make alike."""

import numpy as np

from scorewatch.config import Limits, ModelSettings
from scorewatch.events import MAX_AHEAD_SECONDS, iso, shown
from scorewatch.intake.batches import CheckedBatch, Refusals


def refuse_times(
    batch: CheckedBatch,
    received: float,
    settings: ModelSettings,
    refusals: Refusals,
    aged_to: int | None = None,
) -> None:
    """Refuse the events that are older than the retention, or over an hour ahead.

    `aged_to` is the second by which ages are measured, if the clock has jumped past it.
    """
    now = received if aged_to is None or received < aged_to + 1 else aged_to
    too_old = batch.times < (now - settings.retention_seconds) * 1000
    too_new = batch.times > (received + MAX_AHEAD_SECONDS) * 1000
    for position in np.flatnonzero(too_old | too_new).tolist():
        why = (
            f"is older than the retention of {settings.retention}: raise this model's `retention` to load it"
            if too_old[position]
            else f"is over an hour ahead of the monitor's {iso(received)}: check the clock and the time zone"
        )
        refusals.add(position, "timestamp", f"timestamp {iso(batch.times[position] / 1000)} {why}")


def one_model_too_many(model: str, events: int, limits: Limits) -> Refusals:
    refusals = Refusals()
    refusals.add(
        np.arange(events),
        "limit",
        f"model {shown(model)} is one more than the {limits.models:,} allowed: "
        "remove one that is not in use, or raise limits.models",
    )
    return refusals
