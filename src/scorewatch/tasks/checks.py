"""Checks that several tasks make of the events that they admit."""

import numpy as np

from scorewatch.config import ModelSettings
from scorewatch.events import SCORE_OVERSHOOT
from scorewatch.intake.batches import Labels, Refusals
from scorewatch.intake.names import ABSENT, Names
from scorewatch.stats.arrays import Array
from scorewatch.stats.grid import PROBABILITIES, RAW_SCORES, ScoreGrid


def grid_of(settings: ModelSettings) -> ScoreGrid:
    return RAW_SCORES if settings.score_type == "raw" else PROBABILITIES


def checked_probabilities(
    scores: Array, field: str, refusals: Refusals, owners: Array | None = None
) -> Array:
    """Refuse what is no probability. NaN stays, for an event with no score."""
    # The slack keeps 1.001 itself in, which as a float is a little further out.
    for position in np.flatnonzero(np.abs(scores - 0.5) > 0.5 + SCORE_OVERSHOOT + 1e-12).tolist():
        refusals.add(
            position if owners is None else int(owners[position]),
            "score",
            f"{field} {scores[position]} is not a probability: send 0 to 1, "
            'or set score_type = "raw" for this model',
        )
    return scores.clip(0, 1)


def refuse_misfits(task: str, misfits: Array, refusals: Refusals, wanted: str) -> None:
    refusals.add(
        np.flatnonzero(misfits),
        "task",
        f"this is a {task} model, so {wanted}; for another task, use another model name",
    )


def class_labels(task: str, batch: Labels, refusals: Refusals) -> Names:
    names = batch.as_names()
    refuse_misfits(task, names.codes == ABSENT, refusals, "give label as one class, not as a list or mapping")
    return names
