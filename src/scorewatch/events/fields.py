"""The fields of a prediction and of a label. This is the only list of them.

The SDK encodes these structs, the intake accepts their field names, and the OpenAPI schema is made from them.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from scorewatch.events.protocol import MAX_ID_LENGTH, MAX_NAME_LENGTH

Kind = Literal["predictions", "labels"]
Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)] | int
Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)] | float | bool
Time = Annotated[float | str, Meta(description="Epoch seconds or milliseconds, or ISO 8601. Left out, now.")]
Feature = float | str | bool | None
Truth = Name | list[Id] | dict[str, float]

DEFAULT_VERSION = "default"
# The name that stands for all the versions, segments or values past a limit.
OTHER = "__other__"


class Prediction(Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """It needs one of `score` (binary), `scores` (by class), `predicted`, `ranking` and `value`."""

    id: Id
    score: float | None = None
    scores: dict[str, float] | None = None
    predicted: Name | None = None
    ranking: list[Id] | None = None
    version: Name | None = None
    segments: dict[str, Name | None] | None = None
    timestamp: Time | None = None
    value: float | None = None
    features: dict[str, Feature] | None = None


class Label(Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """`label` is a class or a number; for a ranking, item to relevance, or a list of the relevant items."""

    id: Id
    label: Truth
    timestamp: Time | None = None
    untimed: Annotated[bool, Meta(description="Its time says nothing of how late labels come.")] = False


FIELDS: dict[Kind, tuple[str, ...]] = {
    "predictions": Prediction.__struct_fields__,
    "labels": Label.__struct_fields__,
}
# The fields that hold what a model answered. A prediction needs at least one.
OUTPUTS = ("score", "scores", "predicted", "ranking", "value")
NO_OUTPUT = f"{', '.join(OUTPUTS[:-1])} and {OUTPUTS[-1]} are all missing or null: give one of them"
