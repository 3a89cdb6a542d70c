"""The limits on a whole monitor, for one engine and for a cluster alike."""

import numpy as np

from scorewatch.config import Limits
from scorewatch.errors import Overloaded
from scorewatch.events import Kind, shown
from scorewatch.intake.batches import Refusals

# Labels mostly meet a held prediction and take no room, so they go on a while after predictions stop.
_SHARE_OF_LIMIT: dict[Kind, float] = {"predictions": 1.0, "labels": 1.1}


def check_room(kind: Kind, held: int, limits: Limits, where: str = "") -> None:
    """Raises Overloaded if no more events may be held."""
    if held >= limits.held_events * _SHARE_OF_LIMIT[kind]:
        raise Overloaded(
            f"{held:,} events are held{where}, and limits.held_events is {limits.held_events:,}: "
            "send this later, raise the limit, or shorten a horizon"
        )


def one_model_too_many(model: str, events: int, limits: Limits) -> Refusals:
    refusals = Refusals()
    refusals.add(
        np.arange(events),
        "limit",
        f"model {shown(model)} is one more than the {limits.models:,} allowed: "
        "remove one that is not in use, or raise limits.models",
    )
    return refusals
