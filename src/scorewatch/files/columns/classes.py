"""What kind of model a file is of, and what the values in its class columns mean."""

import math
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorewatch.config import ModelSettings, same_binary_class
from scorewatch.events import MAX_CLASSES, BadValue, binary_spelling, shown
from scorewatch.files.columns import cells
from scorewatch.files.columns.numbers import is_no_value, loose_number
from scorewatch.files.findings import FileError, Findings, counted
from scorewatch.files.options import FileOptions
from scorewatch.files.readers import RowBlock, SourceColumn, StagedTable
from scorewatch.tasks.two_classes import BinaryClasses

# These stand for a gap in one file, and for North America or "no damage" in another.
_MAY_BE_CLASSES = {"na", "n/a", "none"}
_IF_A_GAP = "If it means no value, leave those cells empty."


class CategoryColumn:
    """Reads a column of few distinct values, each of which is cleaned once."""

    def __init__(self, staged: StagedTable, column: SourceColumn, *, are_classes: bool = True) -> None:
        # Version 2.0 is not version 2.
        self._clean = cells.name if are_classes or column.is_number else cells.trimmed
        self.staged = staged
        self.column = column
        self._text = staged.text(column)
        query = staged.select(f"{self._text}, count(*)", f"{self._text} IS NOT NULL")
        found = staged.database.execute(
            f"{query} GROUP BY 1 ORDER BY min(rowid) LIMIT {MAX_CLASSES + 1}"
        ).fetchall()
        self.is_complete = len(found) <= MAX_CLASSES
        self.meanings: dict[str, Any] = {text: self._clean(text) or None for text, _ in found}
        # Names that refuse their row, each with the way out.
        self.unusable: dict[str, str] = {}
        self._rows: dict[str, int] = dict(found)
        self._type = f"{staged.table}_{staged.field(column)}"
        if self.is_complete and found:
            query = f"CREATE TYPE IF NOT EXISTS {self._type} AS ENUM (SELECT unnest(?))"
            staged.database.execute(query, [list(self.meanings)])

    def counts(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for text, name in self.meanings.items():
            if name is not None:
                counts[name] += self._rows[text]
        return counts

    def cite(self, name: str) -> str | None:
        texts = [text for text, meaning in self.meanings.items() if meaning == name]
        return self.staged.cite(self.column, f"{self._text} = ?", texts[:1]) if texts else None

    def rename(self, renamed: dict[str, Any]) -> None:
        self.meanings = {text: renamed.get(name, name) for text, name in self.meanings.items()}

    def respell_as_typed(self) -> None:
        """Spell booleans and whole numbers as Parquet and the SDK do, or a server would see two values."""
        counts = self.counts()
        if all(name.casefold() in ("true", "false") for name in counts):
            self.rename({name: name.casefold() for name in counts})
        # A data frame writes whole numbers as 7.0 once one of them is missing.
        elif counts.total() < self.staged.rows and all(cells.name(name) != name for name in counts):
            self.rename({name: cells.name(name) for name in counts})

    def read(self, block: RowBlock) -> NDArray[Any]:
        if not self.is_complete or not self.meanings:
            return np.array([text and self._clean(text) for text in block.texts(self._text)], object)
        (codes,) = block.fetch(f"coalesce(enum_code({self._text}::{self._type})::INTEGER, -1)")
        values = np.array([*self.meanings.values(), None], object)
        if self.unusable:
            texts = list(self.meanings)
            refused = [code for code, name in enumerate(values) if name in self.unusable]
            for index in np.flatnonzero(np.isin(codes, refused)).tolist():
                block.refuse(index, self.column, texts[codes[index]], self.unusable[values[codes[index]]])
        is_whole = np.array([type(value) is int for value in values])
        # The engine is fastest on numbers.
        if is_whole[codes].all():
            values = np.where(is_whole, values, 0).astype(np.int64)
        named: NDArray[Any] = values[codes]
        return named


@dataclass
class ClassCoding:
    """The kind of model that a file is of and, if it has two classes, which names mean the positive one."""

    # The main output field of its task: "score" for two classes, "scores" for more, "ranking" or "value".
    output: str
    # Of a binary model whose positive class was named: that one, and the usual other.
    positive: str | None = None
    negative: str | None = None
    # Of a binary model: whether each name is the positive class, and the columns that hold the names.
    sides: dict[str, bool] = field(default_factory=dict)
    columns: list[CategoryColumn] = field(default_factory=list)

    def spell_as_numbers(self) -> None:
        for column in self.columns:
            # A -1 stays, so that the counts can tell it from a 0.
            column.rename(
                {name: -1 if name == "-1" and not side else int(side) for name, side in self.sides.items()}
            )


def decide(
    columns: list[CategoryColumn],
    scored: list[str],
    *,
    score: SourceColumn | None,
    has_predicted: bool,
    options: FileOptions,
    findings: Findings,
) -> ClassCoding:
    """`columns` are the predicted classes, then the labels. `scored` classes have a score of their own."""
    positive, declared, has_score = options.positive, options.output, score is not None
    for column in columns:
        if not column.is_complete:
            raise FileError(
                f"{column.staged.name}: column {column.column} has over {MAX_CLASSES:,} distinct values, "
                "too many for classes: name the right columns with --label and --predicted, or numbers "
                "with --value"
            )
    # Labels that are sent on their own have no predictions to be compared with.
    speaks_for_model = has_predicted or (declared == "scores" and not scored)
    _clear_gaps(columns, [*scored, *options.known_classes], speaks_for_model, positive, findings)
    counts: Counter[str] = sum((column.counts() for column in columns), Counter())
    if positive is not None:
        return _named_binary(columns, counts, scored, cells.name(positive), options.positive_source)
    outputs = scored or (list(columns[0].counts()) if has_predicted else [])
    if not (outputs or has_score or has_predicted or declared):
        # Labels ahead of their model. Its predictions will show whether "yes" is 1 or one class of many.
        return ClassCoding("scores")
    if declared != "scores" and _is_binary(counts, outputs, has_score):
        coding = _binary(columns, counts, None, None)
        coding.spell_as_numbers()
        return coding
    kinds = {name.casefold() for name in counts}
    if declared == "score" or (has_score and declared is None and not (has_predicted and len(kinds) > 2)):
        raise FileError(_which_is_positive(columns, counts, score))
    note_near_twins([*counts, *scored], "classes", findings)
    _check_classes_meet(columns, counts, scored)
    if scored and (unscored := sorted(counts.keys() - set(scored))):
        findings.note(f"{_cite(columns, unscored[0])}, a class that was not found among the scores.")
    return ClassCoding("scores")


def _check_classes_meet(columns: list[CategoryColumn], counts: Counter[str], scored: list[str]) -> None:
    """Stop where the outputs and the labels name the classes differently, as no prediction would be right."""
    is_numbered = set(scored) == set(map(str, range(len(scored))))
    is_from_one = bool(scored) and is_numbered and "0" not in counts and str(len(scored)) in counts
    if is_from_one or (scored and counts and not counts.keys() & set(scored)):
        cited = _cite(columns, str(len(scored)) if is_from_one else next(iter(counts)))
        raise FileError(
            f"{cited}, {'so the classes seem to count from 1, ' * is_from_one}but the scores are for the "
            f"classes {shown(scored)}: name the classes in the order of the scores, with --classes "
            "NAME,NAME,..."
        )
    seen = [column.counts().keys() for column in columns]
    if len(seen) == 2 and min(map(len, seen)) > 1 and not seen[0] & seen[1]:
        raise FileError(
            f"the predicted classes {shown(list(seen[0]))} and the labels {shown(list(seen[1]))} have no "
            f"name in common: write them alike, or pass --value {columns[0].column} if they are amounts"
        )


def _clear_gaps(
    columns: list[CategoryColumn],
    known: list[str],
    speaks_for_model: bool,
    positive: str | None,
    findings: Findings,
) -> None:
    """Words for "no value" become empty cells, unless the model itself uses one as a class.

    `speaks_for_model` is said of the first column.
    """
    seen = [set(column.counts()) for column in columns]
    everything = set().union(*seen)
    words = {name for name in everything if is_no_value(name)}
    unsure = {name for name in words if name.casefold() in _MAY_BE_CLASSES}
    plain = everything - words
    kept = unsure & {*known, positive}
    if any(binary_spelling(name) is None for name in plain):
        if speaks_for_model:
            # No tool writes a gap as "none" in small letters.
            guessed = unsure & seen[0] & {"none", *(seen[1] if len(seen) == 2 else ())}
            for name in sorted(guessed - kept):
                findings.note(f"{columns[0].cite(name)}, which was read as a class. {_IF_A_GAP}")
            kept |= guessed
        if positive is not None and all(same_binary_class(name, positive) for name in plain):
            kept |= {name for name in unsure if name.casefold() == "none"}
    for column in columns:
        for name, rows in column.counts().items():
            if name in words - kept:
                findings.note(
                    f"{column.cite(name)}, which was read as an empty cell ({counted(rows, 'row')})."
                )
        column.rename(dict.fromkeys(words - kept))


def _is_binary(counts: Counter[str], outputs: list[str], has_score: bool) -> bool:
    spelled = {name: rows for name, rows in counts.items() if binary_spelling(name) is not None}
    numbers = {float(name) for name in [*counts, *outputs] if name.lstrip("-").isdecimal()}
    if has_score and all(binary_spelling(name) is not None for name in outputs):
        # With one side only, a common other name is no slip: the classes may be 1 and 2.
        has_both = len(set(map(binary_spelling, spelled))) == 2
        return sum(spelled.values()) >= counts.total() * (0.5 if has_both else 0.9)
    if not numbers <= {0, 1} and not numbers <= {-1, 1}:
        return False
    return all(binary_spelling(name) is not None for name in outputs or counts) or (
        has_score and sum(spelled.values()) >= 0.9 * counts.total()
    )


def _binary(
    columns: list[CategoryColumn], counts: Counter[str], positive: str | None, negative: str | None
) -> ClassCoding:
    reading = BinaryClasses(ModelSettings(positive=positive), [negative] if negative else [])
    coding = ClassCoding("score", positive, negative, columns=columns)
    advice = f"give {shown(positive)} or {shown(negative)}" if negative else "give 1/0, true/false or yes/no"
    for name in counts:
        try:
            coding.sides[name] = reading.is_positive(name, "class")
        except BadValue:
            for column in columns:
                column.unusable[name] = advice
    return coding


def _named_binary(
    columns: list[CategoryColumn], counts: Counter[str], scored: list[str], positive: str, source: str
) -> ClassCoding:
    if len(scored) > 2:
        raise FileError(f"{source} is for two classes, and there are scores for {len(scored)}: leave it out")
    found = [*(name for name, _ in counts.most_common()), *scored]
    # The engine would take the first other name, but a slip in row 1 must not become the negative class.
    others = [name for name in found if not same_binary_class(name, positive)]
    named = [name for name in others if binary_spelling(name) is None]
    is_spelled = binary_spelling(positive) is not None
    if is_spelled and named and len(named) == len(others) < len(found):
        # Beside a positive 1, the engine takes only a spelling of 0, where the file may have 2.
        opposite = "0" if binary_spelling(positive) else "1"
        for column in columns:
            column.rename({named[0]: opposite})
        counts = sum((column.counts() for column in columns), Counter())
    negative = None if is_spelled else next(iter(others if positive.isdigit() else named), None)
    coding = _binary(columns, counts, positive, negative)
    is_plain_negative = is_spelled and coding.sides
    if len(coding.sides) < len(counts) and not any(coding.sides.values()) and not is_plain_negative:
        listed = ", ".join(map(shown, list(dict.fromkeys(others))[:10]))
        raise FileError(
            f"{source} is {shown(positive)}, which is not among the classes: give one of {listed}"
        )
    return coding


def _cite(columns: list[CategoryColumn], name: str) -> str:
    return next(filter(None, (column.cite(name) for column in reversed(columns))), "the classes have names")


def _which_is_positive(
    columns: list[CategoryColumn], counts: Counter[str], score: SourceColumn | None
) -> str:
    names = [name for name, _ in counts.most_common()]
    first = next((name for name in names if binary_spelling(name) is None), "")
    cited = _cite(columns, first)
    are_numbers = all(math.isfinite(loose_number(name)) for name in names)
    # A third name that is rare may be a slip, which refuses only its own row.
    kinds = len({name.casefold() for name in names})
    if kinds > 3 or (kinds == 3 and counts[names[2]] > max(1, counts.total() / 20)):
        amounts = f"pass --value {score} if they are amounts; or " if are_numbers and score else ""
        return (
            f"{cited}, one of {len(names):,} different labels, but there is only one score a row: "
            f"{amounts}name the predicted class with --predicted, or one score a class with --score-prefix"
        )
    choices = " or ".join(f"--positive {shown(name)}" for name in names[:2])
    return f"{cited}, and nothing says which class a high score stands for: pass {choices}"


def note_near_twins(names: list[str], what: str, findings: Findings) -> None:
    first: dict[str, str] = {}
    for name in names:
        folded = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if (twin := first.setdefault(folded, name)) != name:
            findings.note(f"The {what} {shown(twin)} and {shown(name)} look alike, but count as two.")
            return
