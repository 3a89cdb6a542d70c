"""Checked events as columns. A batch stands alone: it is what the journal stores and a cluster forwards."""

from collections import Counter
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
from msgspec import Struct, field
from msgspec.structs import astuple, replace

from scorewatch.events import class_name
from scorewatch.intake.feature_values import FeatureColumn, Features
from scorewatch.intake.names import ABSENT, Names
from scorewatch.stats.arrays import Array, compact

Cause = Literal["shape", "id", "timestamp", "score", "class", "ranking", "slice", "task", "limit", "repeat"]
CAUSES: tuple[Cause, ...] = get_args(Cause)
# The reasons for these causes may quote an id or a whole event, so only the sender hears them.
PRIVATE_REASONS = {
    "id": "the id is missing, too long, or neither text nor a whole number",
    "shape": "the event is malformed, or has an unknown field or no output; the sender is told which",
}
# Of the rules by which tasks read a batch. A journal replays each batch under the rules that it first met.
# 2: two-class `scores` with a threshold imply a binary model, True and False are the classes 1 and 0,
# and a binary model holds whether a class was spelled -1.
#    Slices may be marginal, and versions have a reserve.
# 3: versions have no reserve, and share a label only if their predictions are close in time.
REVISION = 3
# A list of zeros and ones with a repeat, such as [0, 1, 0], also gets this name, with the number 0.
INDICATOR_ROW = ""


class Refusal(NamedTuple):
    cause: Cause
    reason: str


class Refusals(dict[int, Refusal]):
    """Why each refused event of a batch was refused, by its position. The first reason stands."""

    def add(self, positions: int | Array, cause: Cause, reason: str) -> None:
        refusal = Refusal(cause, reason)
        for position in [positions] if isinstance(positions, int) else positions.tolist():
            self.setdefault(position, refusal)

    def add_by_code(
        self, codes: Array, cause: Cause, reasons: dict[int, str], owners: Array | None = None
    ) -> None:
        """Refuse the events whose code has a reason. `owners` gives each code's event, if need be."""
        if reasons:
            for position in np.flatnonzero(np.isin(codes, list(reasons))).tolist():
                self.add(
                    position if owners is None else int(owners[position]), cause, reasons[codes[position]]
                )

    def tally(self) -> tuple[dict[str, int], dict[str, str]]:
        """By cause: how many events were refused, and the commonest reason, unless it is private."""
        counts: dict[str, int] = {}
        reasons: dict[str, str] = {}
        for (cause, reason), count in Counter(self.values()).most_common() if self else ():
            counts[cause] = counts.get(cause, 0) + count
            reasons.setdefault(cause, PRIVATE_REASONS.get(cause, reason))
        return counts, reasons

    def kept(self, length: int) -> Array:
        """A mask of the events that were not refused."""
        mask = np.ones(length, bool)
        mask[list(self)] = False
        return mask


class ClassScores(Struct):
    """Every event's (class, score) pairs, end to end. An event with none has a length of 0."""

    lengths: Array
    classes: Names
    scores: Array
    # A mask of the events that gave an empty mapping, as `tags` may be. None if there is none.
    is_empty: Array | None = None

    @property
    def is_given(self) -> Array:
        return np.asarray((self.lengths > 0) | (False if self.is_empty is None else self.is_empty))

    def __getitem__(self, mask: Array) -> "ClassScores":
        pairs, is_empty = (
            np.repeat(mask, self.lengths),
            None if self.is_empty is None else self.is_empty[mask],
        )
        return ClassScores(self.lengths[mask], self.classes[pairs], self.scores[pairs], is_empty)

    def pruned(self) -> "ClassScores":
        return replace(self, classes=self.classes.pruned())


class NamedLists(Struct):
    """Every event's distinct names, end to end, each with a number: 1 for those of a plain list."""

    # A list may be empty, so a length of 0 does not say that there is none.
    is_given: Array
    lengths: Array
    names: Names
    # None where all are 1.
    numbers: Array | None

    def __getitem__(self, mask: Array) -> "NamedLists":
        own = np.repeat(mask, self.lengths)
        numbers = None if self.numbers is None else self.numbers[own]
        return NamedLists(self.is_given[mask], self.lengths[mask], self.names[own], numbers)


class CheckedBatch(Struct):
    """An id is the 96 bits of its hash; times are epoch milliseconds."""

    id_high: Array
    id_low: Array
    times: Array

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, mask: Array) -> Self:
        """The events that a boolean mask selects."""

        def select(column: Any) -> Any:
            if isinstance(column, dict):
                return {name: values[mask] for name, values in column.items()}
            return column if column is None or isinstance(column, int) else column[mask]

        return self if mask.all() else type(self)(*map(select, astuple(self)))


class Predictions(CheckedBatch, tag="predictions"):
    """A column that no event has is None. Within one, a gap is NaN among numbers and None in `ranking`."""

    version: Names
    segments: dict[str, Names]
    score: Array | None = None
    predicted: Names | None = None
    scores: ClassScores | None = None
    # Byte strings of uint64 item hashes, best first.
    ranking: Array | None = None
    value: Array | None = None
    revision: int = 1
    # Format 2 had a column for each name here. It is read once, into `features`.
    columns_of_format_2: dict[str, FeatureColumn] | None = field(default=None, name="features")
    # As text, only for a model that keeps rows.
    ids: Array | None = None
    features: Features | None = field(default=None, name="feature_values")
    censored: Array | None = None
    amount: Array | None = None
    tags: ClassScores | None = None

    @property
    def score_lists(self) -> list[ClassScores]:
        return [own for own in (self.scores, self.tags) if own]

    def __post_init__(self) -> None:
        if self.columns_of_format_2:
            self.features = Features.of_columns(self.columns_of_format_2, len(self))
            self.columns_of_format_2 = None


class Labels(CheckedBatch, tag="labels"):
    """What each label was: a number, a name, or a list or mapping of names. A task reads the kind it needs.

    A batch has `numbers` only if all its labels are numbers. A list of one, such as ["cat"], is a name too.
    """

    names: Names | None = field(name="label")
    untimed: Array
    # Integers keep their type, as float64 would round a long one to another class.
    numbers: Array | None = None
    lists: NamedLists | None = None
    revision: int = 1
    # Formats 1 and 2 had this for `lists`. It has no names to get back: only a ranking can use its hashes.
    judgements: Array | None = None
    audit: Array | None = None

    def as_names(self) -> Names:
        """As classes. A list has none."""
        if self.numbers is None:
            return self.names or Names([], np.full(len(self), ABSENT))
        if self.numbers.dtype.kind == "f":
            distinct, codes = np.unique(self.numbers, return_inverse=True)
        else:
            distinct, codes = compact(self.numbers.astype(np.int64))
        return Names([class_name(number, "label") for number in distinct.tolist()], codes)
