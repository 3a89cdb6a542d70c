"""The columns of classes: their gaps, which class is the positive one, and the task that the engine sees."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from scorewatch.config import ModelSettings, same_binary_class
from scorewatch.events import MAX_CLASSES, BadValue, binary_spelling, shown
from scorewatch.files.columns import cells
from scorewatch.files.columns.categories import Categories, note_near_twins
from scorewatch.files.columns.numbers import numbers_in
from scorewatch.files.findings import FileError, counted
from scorewatch.files.options import FileOptions
from scorewatch.files.readers import Column
from scorewatch.files.readers.database import is_no_value
from scorewatch.intake.parse import parse
from scorewatch.intake.table import table_of
from scorewatch.tasks.registry import implied_task, output_of
from scorewatch.tasks.two_classes import BinaryClasses

# These stand for a gap in one file, and for North America or "no damage" in another.
_MAY_BE_CLASSES = {"na", "n/a", "none"}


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
    columns: list[Categories] = field(default_factory=list)

    def other_than(self, listed: str) -> str:
        """The class of all that a table of the class `listed` leaves out."""
        if self.output != "score":
            raise FileError(
                "--label-value says nothing of the rows that are not listed, as the model is not binary: "
                "give --config with its missing_label, or name a column of labels with --label"
            )
        if not self.sides.get(cells.name(listed)):
            return self.positive or "1"
        return self.negative or ("1" if binary_spelling(self.positive or "1") is False else "0")

    def spell_as_numbers(self) -> None:
        # A -1 stays, so that the counts can tell it from a 0.
        numbers = {name: -1 if name == "-1" and not side else int(side) for name, side in self.sides.items()}
        for column in self.columns:
            column.rename(numbers)


def implied_output(columns: dict[str, Any], settings: ModelSettings) -> str | None:
    """That of the task which the engine would give a model whose first predictions these are."""
    batch: Any = parse("predictions", table_of("predictions", columns), 0).batch
    return output_of(implied_task(batch, settings)) if len(batch) else None


def class_coding(
    predicted: Categories | None,
    label: Categories | None,
    scored: list[str],
    score: Column | None,
    options: FileOptions,
) -> ClassCoding:
    """`scored` are the classes that have a score of their own, and `score` is a column of one score a row."""
    columns = [column for column in (predicted, label) if column]
    for column in columns:
        if not column.is_complete:
            raise FileError(
                f"{column.table.name}: column {column.column} has over {MAX_CLASSES:,} distinct values, "
                "too many for classes: name the right columns with --label and --predicted, or numbers "
                "with --value"
            )
    _clear_gaps(columns, {*scored, *options.known_classes}, predicted, options)
    counts: Counter[str] = sum((column.counts() for column in columns), Counter())
    output = "score" if options.positive else options.output or _output(predicted, counts, scored, score)
    if output == "score":
        return _binary(columns, counts, scored, score, options)
    if columns:
        note_near_twins([*counts, *scored], "classes", columns[0].table.findings)
    _check_classes_meet(columns, counts, scored)
    return ClassCoding("scores")


def _output(
    predicted: Categories | None, counts: Counter[str], scored: list[str], score: Column | None
) -> str | None:
    """The engine goes by a model's first events, so it is shown events that stand for the whole file."""
    if scored:
        events: dict[str, Any] = {"id": [0], "scores": [dict.fromkeys(scored, 0.0)]}
    elif predicted and not (score and len(set(map(str.casefold, counts))) <= 2):
        names = [name for name, _ in predicted.counts().most_common()]
        if not score:
            # Beside a score, a rare odd name is a slip. With classes alone, it is one of them.
            names.sort(key=lambda name: binary_spelling(name) is not None)
            others = [name for name in counts if name not in names]
            # Labels of 0 beside decisions of -1, or the reverse, show two codes and no third class.
            names += [name for name in others if name not in ("-1", "0") or counts.keys() - {"-1", "0", "1"}]
        events = {"id": list(range(len(names))), "predicted": names}
    else:
        # Labels ahead of their model stay as they are: its predictions will show what "yes" is.
        return "score" if score else None
    # A threshold says that scores for 0 and 1 are one binary score, as they are in any file.
    return implied_output(events, ModelSettings(threshold=0.5))


def _clear_gaps(
    columns: list[Categories], known: set[str], predicted: Categories | None, options: FileOptions
) -> None:
    """In untyped text, words for "no value" become empty cells, unless the model uses one as a class."""
    seen = [set(column.counts()) for column in columns]
    plain = {name for own in seen for name in own if not is_no_value(name)}
    guessed: set[str] = set()
    if any(binary_spelling(name) is None for name in plain):
        if predicted or options.output == "scores":
            # No tool writes a gap as "none" in small letters.
            guessed = seen[0] & {"none", *(seen[1] if len(seen) == 2 else ())}
        if options.positive and all(same_binary_class(name, options.positive) for name in plain):
            known = known | {"none", "None", "NONE"}
    for column in (each for each in columns if each.column.type != "string"):
        for name, rows in column.counts().items():
            may_be_class = name.casefold() in _MAY_BE_CLASSES
            if not is_no_value(name) or (may_be_class and name in (*known, options.positive)):
                continue
            if may_be_class and name in guessed:
                reading = "a class. If it means no value, leave those cells empty."
            else:
                reading = f"an empty cell ({counted(rows, 'row')})."
            column.table.findings.note(f"{column.cite(name)}, which was read as {reading}")
            column.rename({} if may_be_class and name in guessed else {name: None})


def _binary(
    columns: list[Categories],
    counts: Counter[str],
    scored: list[str],
    score: Column | None,
    options: FileOptions,
) -> ClassCoding:
    positive, source = options.positive and cells.name(options.positive), options.positive_source
    if positive and len(scored) > 2:
        raise FileError(f"{source} is for two classes, and there are scores for {len(scored)}: leave it out")
    found = [*(name for name, _ in counts.most_common()), *scored]
    # The engine would take the first other name, but a slip in row 1 must not become the negative class.
    others = [name for name in dict.fromkeys(found) if positive and not same_binary_class(name, positive)]
    named = [name for name in others if binary_spelling(name) is None]
    negative = next(iter(others if positive and positive.isdigit() else named), None)
    if positive and binary_spelling(positive) is not None:
        negative = None
        if named and named == others and len(named) < len(set(found)):
            # Beside a positive 1, the engine takes only a spelling of 0, where the file may have 2.
            opposite = "0" if binary_spelling(positive) else "1"
            counts[opposite] = counts.pop(named[0], 0)
            for column in columns:
                column.rename({named[0]: opposite})
    reading = BinaryClasses(ModelSettings(positive=positive), [negative] if negative else [])
    coding = ClassCoding("score", positive, negative, columns=columns)
    advice = f"give {shown(positive)} or {shown(negative)}" if negative else "give 1/0, true/false or yes/no"
    for name in counts:
        try:
            coding.sides[name] = reading.is_positive(name, "class")
        except BadValue:
            for column in columns:
                column.unusable[name] = advice
    if not positive:
        # With one side only, a common other name is no slip: the classes may be 1 and 2.
        least = 0.5 if len(set(coding.sides.values())) == 2 else 0.9
        if sum(counts[name] for name in coding.sides) < least * counts.total():
            raise FileError(_which_is_positive(columns, counts, score))
        coding.spell_as_numbers()
    elif (
        len(coding.sides) < len(counts) and not any(coding.sides.values()) and (negative or not coding.sides)
    ):
        listed = ", ".join(map(shown, others[:10]))
        raise FileError(
            f"{source} is {shown(positive)}, which is not among the classes: give one of {listed}"
        )
    return coding


def _which_is_positive(columns: list[Categories], counts: Counter[str], score: Column | None) -> str:
    names = [name for name, _ in counts.most_common()]
    cited = _cite(columns, next(name for name in names if binary_spelling(name) is None))
    # A third name that is rare may be a slip, which refuses only its own row.
    kinds = len({name.casefold() for name in names})
    if kinds > 3 or (kinds == 3 and counts[names[2]] > max(1, counts.total() / 20)):
        are_numbers = len(numbers_in(columns[0].table, names)) > len(names) / 2
        amounts = f"pass --value {score} if they are amounts; or " if are_numbers and score else ""
        return (
            f"{cited}, one of {len(names):,} different labels, but there is only one score a row: "
            f"{amounts}name the predicted class with --predicted, or one score a class with --score-prefix"
        )
    choices = " or ".join(f"--positive {shown(name)}" for name in names[:2])
    return f"{cited}, and nothing says which class a high score stands for: pass {choices}"


def _check_classes_meet(columns: list[Categories], counts: Counter[str], scored: list[str]) -> None:
    """Stop where the outputs and the labels name the classes differently, as no prediction would be right."""
    is_numbered = bool(scored) and set(scored) == set(map(str, range(len(scored))))
    is_from_one = is_numbered and "0" not in counts and str(len(scored)) in counts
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
    if scored and (unscored := sorted(counts.keys() - set(scored))):
        note = f"{_cite(columns, unscored[0])}, a class that was not found among the scores."
        columns[0].table.findings.note(note)


def _cite(columns: list[Categories], name: str) -> str:
    return next(filter(None, (column.cite(name) for column in reversed(columns))), "the classes have names")
