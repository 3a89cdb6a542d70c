"""What the engine needs of a task."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from scorewatch.config import ModelSettings, TaskName
from scorewatch.counts.tables import EVENTS, Table
from scorewatch.counts.totals import PENDING, Totals
from scorewatch.events import SCORE_OVERSHOOT, shown
from scorewatch.intake.batches import ABSENT, Labels, Names, Predictions, Refusals
from scorewatch.results import Metrics
from scorewatch.stats.arrays import Array
from scorewatch.stats.grid import PROBABILITIES, RAW_SCORES, ScoreGrid

Rows = dict[str, Array]


class Count(NamedTuple):
    """Add `values`, or 1, at these flat indices of a table. `rows` says whose each is, if not one a row."""

    table: Table
    indices: Array | int
    values: Array | None = None
    rows: Array | None = None


class Tally(NamedTuple):
    counts: list[Count]
    # For labelled rows: a position in the task's `outcomes`, and in the leading axes of its `delay`.
    outcomes: Array | None


@dataclass
class Evaluation:
    metrics: Metrics
    confusion: dict[str, Any] = field(default_factory=dict)
    classes: dict[str, Metrics] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # Counts that are safe to add up and divide: none that is too low because its class gets no labels.
    outcomes: dict[str, int] = field(default_factory=dict)


class Task(ABC):
    name: ClassVar[TaskName]
    # The columns held for each prediction, and the type held for each label.
    held_columns: ClassVar[dict[str, Any]]
    label_type: ClassVar[Any]
    outcomes: ClassVar[tuple[str, ...]]
    delay: ClassVar[Table]

    def __init__(self, settings: ModelSettings, classes: list[str]) -> None:
        """`classes` is what the task had learned. It only grows, so readers may share it."""
        self.settings = settings
        self.classes = classes
        self._configured = {name: place for place, name in enumerate(settings.classes or ())}
        self.is_raw = settings.score_type == "raw"
        self.grid: ScoreGrid = RAW_SCORES if self.is_raw else PROBABILITIES

    @property
    def usual_outcomes(self) -> tuple[str, ...]:
        """Those whose counters are exported from the start."""
        return self.outcomes

    @property
    def tables(self) -> list[Table]:
        return [EVENTS, self.delay, *self.own_tables]

    @property
    @abstractmethod
    def own_tables(self) -> list[Table]: ...

    @abstractmethod
    def meaning(self) -> dict[str, object]:
        """The settings that stored counts depend on, each in a form that is equal if they still hold."""

    @abstractmethod
    def admit_predictions(self, batch: Predictions, refusals: Refusals) -> Rows:
        """The `held_columns` for every event, with any value for those that it adds to `refusals`."""

    @abstractmethod
    def admit_labels(self, batch: Labels, refusals: Refusals) -> Array: ...

    @abstractmethod
    def tally(self, rows: Rows, labels: Array | None) -> Tally:
        """What these predictions count for. Unlabelled ones are counted as if they had `missing_label`."""

    @abstractmethod
    def evaluate(self, totals: Totals, *, brief: bool = False) -> Evaluation:
        """`brief` leaves out what needs a score histogram, which is most of the work."""

    def class_order(self, name: str) -> tuple[int, str]:
        """The order of the `classes` setting, else of the names. It settles ties, and orders reports."""
        return self._configured.get(name, len(self._configured)), name

    def tie_places(self, classes: Names) -> Array:
        """Of two equal scores, the one with the lower place ranks first."""
        place = {name: place for place, name in enumerate(sorted(classes.values, key=self.class_order))}
        return classes.translate([place[name] for name in classes.values])

    def awaits_silent_class(self, totals: Totals) -> bool:
        return self.settings.missing_label is not None and totals.count(PENDING) > 0

    def silent_class_note(self, totals: Totals) -> str:
        return (
            f"{totals.count(PENDING):,} predictions are pending, and missing_label says that class "
            f"{shown(self.settings.missing_label)} gets no labels. The observed metrics that need it are "
            "undefined until they settle."
        )

    def checked_scores(
        self, scores: Array, field: str, refusals: Refusals, owners: Array | None = None
    ) -> Array:
        """Refuse what is no probability, unless scores are raw. NaN stays, for an event with no score."""
        if self.is_raw:
            return scores
        # The slack keeps 1.001 itself in, which as a float is a little further out.
        for position in np.flatnonzero(np.abs(scores - 0.5) > 0.5 + SCORE_OVERSHOOT + 1e-12).tolist():
            refusals.add(
                position if owners is None else int(owners[position]),
                "score",
                f"{field} {scores[position]} is not a probability: send 0 to 1, "
                'or set score_type = "raw" for this model',
            )
        return scores.clip(0, 1)

    def refuse_misfits(self, misfits: Array, refusals: Refusals, wanted: str) -> None:
        refusals.add(
            np.flatnonzero(misfits),
            "task",
            f"this is a {self.name} model, so {wanted}; for another task, use another model name",
        )

    def refuse_list_labels(self, batch: Labels, refusals: Refusals) -> None:
        self.refuse_misfits(
            batch.label.codes == ABSENT, refusals, "give label as one class, not as a list or mapping"
        )
