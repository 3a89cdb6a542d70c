"""What a user can settle about a file. None leaves a choice to recognition; "" means no such column."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from scorewatch.config import TaskName

ScoreType = Literal["probability", "raw"]
DateOrder = Literal["dmy", "mdy", "ymd"]


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    id: str | None = None
    score: str | None = None
    score_prefix: str | None = None
    predicted: str | None = None
    label: str | None = None
    timestamp: str | None = None
    label_timestamp: str | None = None
    version: str | None = None
    item: str | None = None
    rank: str | None = None
    segments: tuple[str, ...] = ()
    positive: str | None = None
    threshold: float | None = None
    score_type: ScoreType | None = None
    k: tuple[int, ...] = ()
    date_order: DateOrder | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = None
    # Not flags, but what a configuration or a server knows of the model.
    task: TaskName | None = None
    classes: tuple[str, ...] = ()

    def over(
        self, task: TaskName | None, classes: Iterable[str], positive: str | None, score_type: ScoreType
    ) -> "FileOptions":
        """These options, with a model's settings where no flag was given."""
        return replace(
            self,
            task=task,
            classes=tuple(classes),
            positive=self.positive or positive,
            score_type=self.score_type or score_type,
        )

    def named_columns(self) -> list[str]:
        roles = (self.id, self.score, self.predicted, self.label, self.item, self.rank)
        extras = (self.timestamp, self.label_timestamp, self.version, *self.segments)
        return [name for name in (*roles, *extras) if name]
