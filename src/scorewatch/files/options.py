"""What a user can settle about a file. None leaves a choice to recognition; "" means no such column."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from scorewatch.events import binary_spelling
from scorewatch.files.findings import FileError

ScoreType = Literal["probability", "raw"]
DateOrder = Literal["dmy", "mdy", "ymd"]
Decimal = Literal["point", "comma"]
BlankTags = Literal["none", "unknown"]


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    # Each of these two is a key of one or more columns.
    id: tuple[str, ...] = ()
    label_id: tuple[str, ...] = ()
    score: str | None = None
    score_prefix: str | None = None
    classes: str | None = None
    value: str | None = None
    predicted: str | None = None
    # A column, or a pattern for one column a tag, as `label` may then be too.
    tags: str | None = None
    # What an empty cell means in a column of bare tags.
    blank_tags: BlankTags | None = None
    label: str | None = None
    # The label of every row in a table that only lists ids.
    label_value: str | None = None
    timestamp: str | None = None
    label_timestamp: str | None = None
    version: str | None = None
    censored: str | None = None
    amount: str | None = None
    audit: str | None = None
    item: str | None = None
    rank: str | None = None
    segments: tuple[str, ...] = ()
    # Names or patterns.
    features: tuple[str, ...] = ()
    positive: str | None = None
    threshold: float | None = None
    score_type: ScoreType | None = None
    k: tuple[int, ...] = ()
    date_order: DateOrder | None = None
    decimal: Decimal | None = None
    encoding: str | None = None
    # Of a workbook: the first is the log's, and the last that of the labels.
    sheets: tuple[str, ...] = ()
    # Not flags, but what a configuration or a server knows of the model: the output that its task takes.
    output: str | None = None
    known_classes: tuple[str, ...] = ()
    has_repeat_rule: bool = False
    positive_source: str = "--positive"

    def __post_init__(self) -> None:
        if self.score and self.score_prefix:
            raise FileError("give --score or --score-prefix, not both")
        if self.value and {self.score, self.score_prefix, self.predicted} - {None, "", self.value}:
            raise FileError("--value is a model's only output: leave out --score and --predicted")

    def over(
        self, output: str | None, classes: Iterable[str], positive: str | None, score_type: ScoreType
    ) -> "FileOptions":
        """These options, with a model's settings where no flag was given."""
        return replace(
            self,
            output=output,
            known_classes=tuple(classes),
            positive=self.positive or positive,
            positive_source="--positive" if self.positive else "the setting `positive` in the configuration",
            score_type=self.score_type or score_type,
        )

    def with_segment(self, name: str | None) -> "FileOptions":
        return self if name is None else replace(self, segments=(*self.segments, name))

    def with_listed_class_positive(self) -> "FileOptions":
        """A table lists the positives, unless its label is spelled as 1 or 0 is, and so says which."""
        if binary_spelling(self.label_value or "1") is not None:
            return self
        return replace(self, positive=self.label_value, positive_source="--label-value")

    @property
    def prediction_columns(self) -> list[str | None]:
        outputs = [self.score, self.classes, self.value, self.predicted, self.tags, self.item, self.rank]
        features = [name for name in self.features if "*" not in name]
        return [*outputs, self.censored, self.amount, self.timestamp, self.version, *features]

    @property
    def label_columns(self) -> list[str | None]:
        return [self.label, self.label_timestamp, self.audit]

    def named_columns(self) -> list[str]:
        named = (*self.id, *self.label_id, *self.prediction_columns, *self.label_columns, *self.segments)
        return [name for name in (*named, *self.features) if name]
