"""What reading a file has to tell its user."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from scorewatch.errors import ScorewatchError
from scorewatch.results import ModelWarning

MAX_EXAMPLES = 10


class FileError(ScorewatchError, ValueError):
    """A file cannot be read, or can be read in more than one way."""


class RefusedRow(NamedTuple):
    file: str
    row: int
    reason: str

    def __str__(self) -> str:
        return f"{self.file}, row {self.row}: {self.reason}"


@dataclass
class Findings:
    """The columns taken, the choices made, and the rows refused (all counted, the first few kept)."""

    taken: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[ModelWarning] = field(default_factory=list)
    refused: int = 0
    examples: list[RefusedRow] = field(default_factory=list)
    # Called with each warning as it is found, since the rest is told only at the end.
    on_warning: Callable[[ModelWarning], None] = lambda _: None
    # Called with what is under way, how much of it is done, and how much there is.
    progress: Callable[[str, int, int], object] = lambda *_: None
    _refused_rows: dict[str, bytearray] = field(default_factory=dict)

    def warn(self, code: str, message: str) -> None:
        """A later one of the same code replaces it."""
        self.warnings = [own for own in self.warnings if own["code"] != code]
        self.warnings.append(ModelWarning(code=code, message=message))
        self.on_warning(self.warnings[-1])

    def warnings_over(self, others: Iterable[ModelWarning]) -> list[ModelWarning]:
        """These can cite rows and ids, so each stands in for the counts' warning of its code."""
        return list({each["code"]: each for each in (*others, *self.warnings)}.values())

    def first_refusal(self) -> str:
        """The end of a message that says why nothing was usable."""
        return "".join(f" Refused {example}" for example in self.examples[:1])

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def refuse(self, file: str, row: int, reason: str) -> None:
        """A row that is read again is counted once."""
        known = self._refused_rows.setdefault(file, bytearray())
        known.extend(bytes(max(row + 1 - len(known), 0)))
        if known[row]:
            return
        known[row] = True
        self.refused += 1
        refusal = RefusedRow(file, int(row), reason)
        if len(self.examples) < MAX_EXAMPLES or refusal < self.examples[-1]:
            self.examples = sorted([*self.examples, refusal])[:MAX_EXAMPLES]

    def lines(self) -> list[str]:
        return self.notes + self.refusal_lines()

    def refusal_lines(self) -> list[str]:
        lines = [f"Refused {example}" for example in self.examples]
        if more := self.refused - len(lines):
            lines.append(f"Refused {counted(more, 'more row')}, {self.refused:,} in all.")
        return lines


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
