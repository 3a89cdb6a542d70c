"""What is asked of a task's single predictions, as the join holds them and as they are kept in rows.

In a kept row, a decision and a label are each one number, such as a class's code.
"""

from itertools import islice
from typing import ClassVar, NamedTuple

import msgspec
import numpy as np

from scorewatch.intake.batches import ClassScores, Predictions
from scorewatch.stats.arrays import Array, object_array
from scorewatch.stats.paired import Paired, proportions

# Where a decision and a label are sets, these columns have their members, as a JSON list.
DECISION_NAMES, LABEL_NAMES = "decision_names", "label_names"


def scores_as_json(given: ClassScores, none: str | None = None) -> Array:
    """`none` is the text for an event with no scores."""
    names = object_array(given.classes.values)[given.classes.codes]
    pairs = zip(names.tolist(), given.scores.tolist(), strict=True)
    lengths = given.lengths.tolist()
    return object_array(
        [msgspec.json.encode(dict(islice(pairs, n))).decode() if n else none for n in lengths]
    )


class Answers(NamedTuple):
    """What one version answered for some ids. NaN is no answer."""

    decisions: Array
    scores: Array
    amounts: Array | None = None


class RowRules:
    """Those of a model that chooses one answer, which is right or wrong."""

    # By the name of an output in a row, its stored column: `score`, `scores`, `decision` or DECISION_NAMES.
    # A task with none keeps no rows.
    outputs: ClassVar[dict[str, str]] = {}
    # The stored column that is shown as a row's label.
    label: ClassVar[str] = "label"
    # By the name that `rows` takes, a condition in SQL on `decision` and `label`.
    outcomes: ClassVar[dict[str, str]] = {"correct": "decision = label", "incorrect": "decision <> label"}
    # The outcomes that the page gives examples of, with their headings.
    mistakes: ClassVar[dict[str, str]] = {}

    def __init__(self, names: list[str] | list[int] | None = None, default_label: int | None = None) -> None:
        # What each code of a decision or a label stands for. None where they are quantities.
        self.names = names
        # The code of `missing_label`.
        self.default_label = default_label

    def same_outputs(self, batch: Predictions, held: dict[str, Array], earlier: dict[str, Array]) -> Array:
        """A mask of the events that say what the earlier ones said."""
        return np.asarray(np.all([held[name] == earlier[name] for name in held if name != "time"], axis=0))

    def levels(self, held: dict[str, Array]) -> Array:
        """One finite float64 for each prediction, on which the impact of a feature is measured.

        Where they are all the same, as for a task with no score, the impact is undefined.
        """
        return np.zeros(len(held["time"]))

    def classes_in(self, held: dict[str, Array]) -> Array:
        """The codes of the classes that these predictions name."""
        return np.zeros(0, np.intp)

    def classes_in_labels(self, held: Array) -> Array:
        return held

    def columns(self, batch: Predictions, held: dict[str, Array]) -> dict[str, Array]:
        """The stored columns among `outputs`."""
        return {}

    def labels(self, held: Array) -> Array:
        return held

    def label_names(self, held: Array) -> Array | None:
        """The column LABEL_NAMES, if `label` is that."""
        return None

    def errors(self, decisions: Array, labels: Array) -> dict[str, Array]:
        """By kind, each row's error. It is NaN for a row that could not have that kind of error."""
        return {"incorrect": (decisions != labels).astype(np.float64)}

    def compare(self, first: Answers, second: Answers, labels: Array) -> dict[str, Paired | None]:
        """By metric. None is undefined."""
        return {"accuracy": proportions(first.decisions == labels, second.decisions == labels)}
