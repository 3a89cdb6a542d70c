"""The fields of a prediction and of a label. This is the only list of them.

A field is one line here: its type in JSON, and its form, which says how its values are read. The SDK's
readers and checks, the intake's field names, the OpenAPI schema and the file flags are made from that.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct, structs

from scorewatch.events.protocol import MAX_AMOUNT, MAX_ID_LENGTH, MAX_NAME_LENGTH

Kind = Literal["predictions", "labels"]
Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)] | int
Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)] | float | bool
Time = Annotated[float | str, Meta(description="Epoch seconds or milliseconds, or ISO 8601. Left out, now.")]
Feature = float | str | bool | None
Truth = Name | list[Id] | dict[str, float]

DEFAULT_VERSION = "default"
# The name that stands for all the versions, segments or values past a limit.
OTHER = "__other__"

# A new field of one of these forms needs no new reader.
Form = Literal[
    "id",
    "number",
    "amount",
    "class",
    "name",
    "time",
    "flag",
    "scores",
    "ranking",
    "segments",
    "features",
    "truth",
]


@dataclass(frozen=True)
class Field:
    form: Form
    # The flag that names its column in a file, and that flag's help.
    flag: str = ""
    help: str = ""
    # Whether it holds what a model answered. A prediction needs at least one such.
    is_output: bool = False


class Prediction(Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """It needs one of `score` (binary), `scores` (by class), `predicted`, `ranking`, `value` and `tags`."""

    # Client.log_prediction gives these by position, so a new one goes last.
    id: Annotated[
        Id, Field("id", "--id", "The prediction's id, or a ranking's query. Repeat for a key of several.")
    ]
    score: Annotated[
        float | None,
        Field("number", "--score", "The score, or a list or mapping of class scores.", is_output=True),
    ] = None
    scores: Annotated[dict[str, float] | None, Field("scores", is_output=True)] = None
    predicted: Annotated[
        Name | None, Field("class", "--predicted", "The predicted class, or a ranked list.", is_output=True)
    ] = None
    ranking: Annotated[list[Id] | None, Field("ranking", is_output=True)] = None
    version: Annotated[
        Name | None,
        Field("name", "--model-version", "The model's version. If no column, the version of every row."),
    ] = None
    segments: Annotated[
        dict[str, Name | None] | None,
        Field("segments", "--segment", "A column to slice by. Repeat for more."),
    ] = None
    timestamp: Annotated[Time | None, Field("time", "--timestamp", "When the prediction was made.")] = None
    value: Annotated[
        float | None,
        Field("number", "--value", "The number that a regression model predicted.", is_output=True),
    ] = None
    features: Annotated[
        dict[str, Feature] | None,
        Field("features", "--feature", "An input of the model, or a pattern such as 'x_*'. Repeat for more."),
    ] = None
    censored: Annotated[
        bool,
        Meta(description="It was acted on, so its outcome will never be known."),
        Field("flag", "--censored", "True where acting on the decision hid its outcome."),
    ] = False
    amount: Annotated[
        Annotated[float, Meta(ge=0, le=MAX_AMOUNT)] | None,
        Field("amount", "--amount", "What is at stake, such as money, for the metrics by amount."),
    ] = None
    tags: Annotated[
        dict[str, float] | None,
        Field("scores", "--tags", "The tags' scores, or a pattern such as 'p_*'.", is_output=True),
    ] = None


class Label(Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """`label` is a class, a number, a list of true tags or relevant items, or item to relevance."""

    id: Annotated[Id, Field("id", "--label-id", "The same id, as the --labels file names it.")]
    label: Annotated[Truth, Field("truth", "--label", "The true class or number, or the relevance.")]
    timestamp: Annotated[Time | None, Field("time", "--label-timestamp", "When the label came.")] = None
    untimed: Annotated[
        bool, Meta(description="Its time says nothing of how late labels come."), Field("flag")
    ] = False
    audit: Annotated[
        bool,
        Meta(description="It was picked at random from those with no other label."),
        Field("flag", "--audit", "True where a label is of a random audit."),
    ] = False


EVENTS: dict[Kind, type[Prediction] | type[Label]] = {"predictions": Prediction, "labels": Label}
FIELDS: dict[Kind, dict[str, Field]] = {
    kind: {each.name: get_args(each.type)[-1] for each in structs.fields(event)}
    for kind, event in EVENTS.items()
}
FORMS = {name: field.form for fields in FIELDS.values() for name, field in fields.items()}
OUTPUTS = tuple(name for name, field in FIELDS["predictions"].items() if field.is_output)
NO_OUTPUT = f"{', '.join(OUTPUTS[:-1])} and {OUTPUTS[-1]} are all missing or null: give one of them"


def fields_of(*forms: Form) -> tuple[str, ...]:
    """The fields of these forms."""
    return tuple(name for name, form in FORMS.items() if form in forms)


def fields_in(arguments: Mapping[str, Any], kind: Kind) -> dict[str, Any]:
    """Those of a call's arguments that are fields."""
    return {name: arguments[name] for name in FIELDS[kind] if name in arguments}
