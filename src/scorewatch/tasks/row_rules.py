"""What kept rows ask of a task. A decision and a label are each one number, such as a class's code."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from scorewatch.intake.batches import Predictions
from scorewatch.stats.arrays import Array
from scorewatch.stats.paired import Paired


class Answers(NamedTuple):
    """What one version answered for some ids. NaN is no answer."""

    decisions: Array
    scores: Array
    amounts: Array | None = None


class RowRules(ABC):
    # By the name of an output in a row, its stored column: `score`, `scores` or `decision`.
    outputs: ClassVar[dict[str, str]]
    # By the name that `rows` takes, a condition in SQL on `decision` and `label`.
    outcomes: ClassVar[dict[str, str]]
    # The outcomes that the page gives examples of, with their headings.
    mistakes: ClassVar[dict[str, str]]

    def __init__(self, names: list[str] | list[int] | None = None, default_label: int | None = None) -> None:
        # What each code of a decision or a label stands for. None where they are quantities.
        self.names = names
        # The code of `missing_label`.
        self.default_label = default_label

    @abstractmethod
    def columns(self, batch: Predictions, held: dict[str, Array]) -> dict[str, Array]:
        """The stored columns among `outputs`."""

    def labels(self, held: Array) -> Array:
        return held

    @abstractmethod
    def errors(self, decisions: Array, labels: Array) -> dict[str, Array]:
        """By kind, each row's error. It is NaN for a row that could not have that kind of error."""

    @abstractmethod
    def compare(self, first: Answers, second: Answers, labels: Array) -> dict[str, Paired | None]:
        """By metric. None is undefined."""
