"""The interface of a task: all that the engine, reports, alarms, exporter and page ask of a kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from scorewatch.config import ModelSettings
from scorewatch.counts.cases import Cases
from scorewatch.counts.schema import Schema
from scorewatch.counts.scope import Scope
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.totals import Totals
from scorewatch.intake.batches import Labels, Predictions, Refusals
from scorewatch.results import Metrics, Report
from scorewatch.stats.arrays import Array
from scorewatch.tasks.cases import CaseRules, Count
from scorewatch.tasks.measures import Measure
from scorewatch.tasks.panels import TaskPanels
from scorewatch.tasks.row_rules import RowRules
from scorewatch.tasks.specs import MetricSpec

Rows = dict[str, Array]
# In a task's `classes`, the place of one that was forgotten. No class has this name.
FREE_CLASS = ""


class RowCounts(NamedTuple):
    """What some predictions add to the tables."""

    counts: list[Count]
    # For labelled rows: a position in the schema's `outcomes`.
    outcomes: Array | None
    # Left out, each row's result is its outcome.
    cases: Cases | None = None
    # Where errors have no bound: about how much each row adds to the metrics' variance. Large errors on large
    # amounts then widen the intervals by amount.
    spread: Array | None = None
    # A mask of the labels that `CaseRules.as_meant` may take back.
    may_be_no_label: Array | None = None


class ClassCounts(NamedTuple):
    """Two arrays by class, which may be longer than `names`."""

    names: Sequence[str]
    # The predictions in the states that were asked for, by the class that they chose.
    predicted: Array
    # The scored predictions, by their label.
    actual: Array


@dataclass
class Evaluation:
    """The metrics of some totals."""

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


class Doubt(NamedTuple):
    """Why some metrics would be wrong. The message says what is undefined, the evidence and the way out."""

    # Of the warning that makes a ticket of it, as no alarm watches those metrics. Empty for none.
    code: str
    message: str
    # Of a metric's key.
    spoils: Callable[[str], bool]
    spares_classes: bool = False


class Task(ABC):
    """A kind of model. A new one is a subclass, in a folder of its own, listed in `registry.TASKS`.

    The class variables and abstract members say what is held, counted, reported and watched. The others add
    what not every task has.
    """

    name: ClassVar[str]
    # The field of a prediction that its models mainly answer in. A first event that has it implies the task.
    output: ClassVar[str]
    metrics: ClassVar[tuple[MetricSpec, ...]]
    # The one whose counts it reads. The engine's task has none.
    snapshot: Snapshot | None = None

    def __init__(self, settings: ModelSettings, classes: list[str]) -> None:
        """`classes` is what the task had learned, by code.

        Raises ConfigError for settings that do not fit the task.
        """
        self.settings = settings
        self.classes = classes

    @property
    @abstractmethod
    def schema(self) -> Schema: ...

    @abstractmethod
    def admit_predictions(self, batch: Predictions, refusals: Refusals) -> Rows:
        """The columns that the join holds, with any value for the events that it adds to `refusals`."""

    @abstractmethod
    def admit_labels(self, batch: Labels, refusals: Refusals) -> Array: ...

    @abstractmethod
    def count_rows(self, rows: Rows, labels: Array | None) -> RowCounts:
        """What these predictions count for. Unlabelled ones are counted as if they had `missing_label`."""

    @abstractmethod
    def evaluate(self, totals: Totals, *, brief: bool = False) -> Evaluation:
        """`brief` leaves out what needs a histogram, which is most of the work. Counts may be fractions."""

    @abstractmethod
    def measures(self) -> list[Measure]:
        """The metrics that are followed through time. The first speaks for the model as a whole."""

    @property
    @abstractmethod
    def headline_metrics(self) -> list[str]:
        """The keys that a page puts first."""

    @property
    def row_rules(self) -> RowRules:
        """How its predictions are read one by one, and kept as rows."""
        return RowRules()

    @property
    def case_rules(self) -> CaseRules:
        """How its missing labels are made up for."""
        return CaseRules()

    def estimated(self, scope: Scope) -> Basis:
        """The metrics that the scores alone suggest."""
        return Basis({}, [])

    def doubts(self, totals: Totals, *, brief: bool = False) -> list[Doubt]:
        """What `evaluate` withholds of these totals, and alarms pass over. `brief` is as there."""
        return []

    def class_counts(self, totals: Totals, *states: int) -> ClassCounts | None:
        """None for a task whose predictions choose no class."""
        return None

    def panels(self, scope: Scope, report: Report, expected: Totals | None) -> TaskPanels:
        """`expected` are the scope's corrected totals, if it has any."""
        return TaskPanels()
