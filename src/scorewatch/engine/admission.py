"""The limits on a whole monitor, for one engine and for a cluster alike."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from scorewatch.config import Limits
from scorewatch.errors import Overloaded
from scorewatch.events import Kind, shown
from scorewatch.intake.batches import Refusals

# Labels mostly meet a held prediction and take no room, so they go on a while after predictions stop.
_SHARE_OF_LIMIT: dict[Kind, float] = {"predictions": 1.0, "labels": 1.1}
# While one model holds this share of the limit, the others go on until a quarter more is held.
_DOMINANT, _HEADROOM = 2 / 3, 0.25


class Held(NamedTuple):
    """What one model counts against the limit, and how much of that is labels with no prediction."""

    events: int = 0
    waiting_labels: int = 0


def check_room(model: str, kind: Kind, by_model: Mapping[str, Held], limits: Limits, where: str = "") -> None:
    """Raises Overloaded if the model may not add to what is held.

    If one model has taken most of the limit, those with less than an equal share go on. As its events expire
    they take the room, so that one model's flood cannot stop the rest.
    """
    limit, held = limits.held_events, sum(own.events for own in by_model.values())
    allowed = limit * _SHARE_OF_LIMIT[kind]
    if held < allowed:
        return
    own = by_model.get(model, Held())
    share = limit / len({model, *(name for name, other in by_model.items() if other.events)})
    is_modest = own.events < share
    if kind == "labels":
        is_modest |= own.waiting_labels < (allowed / limit - 1) * share - 0.5
    # What one large batch took beyond the limit does not use up the others' headroom.
    largest = max(by_model, key=lambda name: by_model[name].events)
    excess = max(by_model[largest].events - limit, 0) if largest != model else 0
    headroom = limit * _HEADROOM if by_model[largest].events >= limit * _DOMINANT else 0
    if not is_modest or held - excess >= allowed + headroom:
        raise Overloaded(
            f"{held:,} events are held{where}, and limits.held_events is {limit:,}. Model {shown(largest)} "
            f"holds the most, {by_model[largest].events:,}: send this later, raise the limit, or shorten a "
            "horizon"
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
