"""The interface of a task: all that the engine, reports, alarms, exporter and page ask of a kind of model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from scorewatch.config import ModelSettings
from scorewatch.counts.schema import Schema
from scorewatch.counts.scope import Scope
from scorewatch.counts.tables import Table
from scorewatch.counts.totals import PENDING, Totals
from scorewatch.errors import InvalidQuery
from scorewatch.events import SCORE_OVERSHOOT, shown
from scorewatch.intake.batches import ABSENT, Labels, Names, Predictions, Refusals
from scorewatch.results import Curves, Metrics, ModelWarning, Report
from scorewatch.stats.arrays import Array
from scorewatch.stats.grid import PROBABILITIES, RAW_SCORES, ScoreGrid
from scorewatch.stats.scan import TimeSeries
from scorewatch.tasks.measures import Grouping, Measure
from scorewatch.tasks.panels import Matrix, ScorePanels
from scorewatch.tasks.row_rules import RowRules
from scorewatch.tasks.specs import MetricSpec

Rows = dict[str, Array]
# In a task's `classes`, the place of one that was forgotten. No class has this name.
FREE_CLASS = ""


class Count(NamedTuple):
    """Add `values`, or 1, at these flat indices of a table. `rows` says whose each is, if not one a row."""

    table: Table
    indices: Array | int
    values: Array | None = None
    rows: Array | None = None


class RowCounts(NamedTuple):
    """What some predictions add to the tables."""

    counts: list[Count]
    # For labelled rows: a position in the schema's `outcomes`.
    outcomes: Array | None


@dataclass
class Evaluation:
    """The observed metrics of some totals."""

    metrics: Metrics
    confusion: dict[str, Any] = field(default_factory=dict)
    classes: dict[str, Metrics] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # Counts that are safe to add up and divide: none that is too low because its class gets no labels.
    outcomes: dict[str, float] = field(default_factory=dict)


class Basis(NamedTuple):
    """Metrics on a basis other than the observed one, with the reasons for any that are undefined."""

    metrics: Metrics
    notes: list[str]


class Task(ABC):
    """A kind of model. A new one is a subclass, in a folder of its own, listed in `registry.TASKS`.

    The abstract members say what is held, counted, reported and watched. The others are optional.
    """

    name: ClassVar[str]
    # The field of a prediction that its models mainly answer in. The file reader goes by this.
    output: ClassVar[str] = "score"
    metrics: ClassVar[tuple[MetricSpec, ...]]
    # The headline of each kind of alarm that its measures can raise.
    alarm_titles: ClassVar[dict[str, str]]
    # The type of each column that is held for a prediction, and of "label".
    held_columns: ClassVar[dict[str, Any]]
    # Whether `success_series` is a proportion, so that change points are searched for in it.
    has_error_rate: ClassVar[bool] = True

    def __init__(self, settings: ModelSettings, classes: list[str]) -> None:
        """`classes` is what the task had learned. A class keeps its code, so readers may share it.

        Raises ConfigError for settings that do not fit the task.
        """
        self.settings = settings
        self.classes = classes
        self._configured = {name: place for place, name in enumerate(settings.classes or ())}
        self.is_raw = settings.score_type == "raw"
        self.grid: ScoreGrid = RAW_SCORES if self.is_raw else PROBABILITIES

    @staticmethod
    @abstractmethod
    def is_implied_by(batch: Predictions, settings: ModelSettings) -> bool:
        """Whether a model's first batch, which is not empty, shows this task. Later tasks are asked first."""

    @property
    @abstractmethod
    def schema(self) -> Schema: ...

    @abstractmethod
    def meaning(self) -> dict[str, object]:
        """The settings that stored counts depend on, each in a form that is equal if they still hold."""

    @abstractmethod
    def admit_predictions(self, batch: Predictions, refusals: Refusals) -> Rows:
        """The `held_columns` for every event, with any value for those that it adds to `refusals`."""

    @abstractmethod
    def admit_labels(self, batch: Labels, refusals: Refusals) -> Array: ...

    @abstractmethod
    def count_rows(self, rows: Rows, labels: Array | None) -> RowCounts:
        """What these predictions count for. Unlabelled ones are counted as if they had `missing_label`."""

    @property
    def row_rules(self) -> RowRules | None:
        """How its predictions are kept as rows. None if they cannot be."""
        return None

    def output_levels(self, rows: Rows) -> Array:
        """One finite float64 for each prediction, on which the impact of a feature is measured.

        Where they are all the same, as for a task with no score, the impact is undefined.
        """
        return np.zeros(len(rows["time"]))

    @abstractmethod
    def evaluate(self, totals: Totals, *, brief: bool = False) -> Evaluation:
        """`brief` leaves out what needs a score histogram, which is most of the work."""

    @abstractmethod
    def measures(self) -> list[Measure]:
        """What alarms watch. The first speaks for the model as a whole."""

    @property
    @abstractmethod
    def headline_metrics(self) -> list[str]:
        """The keys that a page puts first."""

    def success_series(self, grouping: Grouping) -> TimeSeries:
        """1 less the error rate, for change points."""
        return self.measures()[0].build(grouping)

    def corrected(self, scope: Scope) -> Basis:
        """What the observed metrics should become once the labels are in."""
        return Basis({}, [])

    def estimated(self, scope: Scope) -> Basis:
        """The metrics that the scores alone suggest."""
        return Basis({}, [])

    def warnings(self, scope: Scope) -> list[ModelWarning]:
        """Signs that the data does not mean what the metrics take it to mean. Each code comes at most once.

        Every report and the evaluator ask, also for an empty scope, so it must be cheap.
        """
        return []

    def decision_counts(self, totals: Totals, *states: int) -> dict[str, int]:
        """The predictions by the class that they chose, without those that none chose."""
        return {}

    def class_mixes(self, scope: Scope) -> dict[str, Array]:
        """Counts by class, under the key of the drift measure that compares them. Zeros where unknown."""
        return {}

    def curves(self, scope: Scope) -> Curves:
        raise InvalidQuery(
            f"curves are for binary models, and {shown(scope.snapshot.model)} is {self.name}: "
            "ask for its report"
        )

    def matrix(self, scope: Scope, report: Report) -> Matrix | None:
        return None

    def score_panels(self, scope: Scope) -> ScorePanels | None:
        return None

    @classmethod
    def spec(cls, key: str) -> MetricSpec | None:
        """Of a key in a report, such as "ndcg@5"."""
        return next((spec for spec in cls.metrics if spec.name == key.partition("@")[0]), None)

    @classmethod
    def title(cls, key: str) -> str:
        name, _, cutoff = key.partition("@")
        title = spec.title if (spec := cls.spec(key)) else name.replace("_", " ").capitalize()
        if "-K " in title and cutoff:
            return title.replace("-K ", f"-{cutoff} ")
        return f"{title}@{cutoff}" if cutoff else title

    def class_order(self, name: str) -> tuple[int, str]:
        """The order of the `classes` setting, else of the names. It settles ties, and orders reports."""
        return self._configured.get(name, len(self._configured)), name

    def tie_places(self, classes: Names) -> Array:
        """Of two equal scores, the one with the lower place ranks first."""
        place = {name: place for place, name in enumerate(sorted(classes.values, key=self.class_order))}
        return classes.translate([place[name] for name in classes.values])

    def awaits_silent_class(self, totals: Totals) -> bool:
        return self.settings.missing_label is not None and totals.count(PENDING) > 0

    def labelled_scope(self, scope: Scope) -> Scope:
        """Without pending predictions, if they would all pass for the class that gets no labels."""
        return scope.settled if self.awaits_silent_class(scope.totals) else scope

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
