"""Find the columns that hold what a model answered, and tell from their cells which kind each is."""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from scorewatch.events import shown
from scorewatch.files import names
from scorewatch.files.columns import cells, class_columns
from scorewatch.files.columns.numbers import is_no_value, loose_number
from scorewatch.files.columns.picker import ColumnPicker
from scorewatch.files.findings import FileError
from scorewatch.files.options import FileOptions
from scorewatch.files.readers import SourceColumn, SourceTable
from scorewatch.files.readers.table import literal

# A model with one output wraps its number, as in [0.93] or [{"score": 0.93}].
_WRAPPED_NUMBER = r'^\[+\s*(?:\{\s*"score":\s*)?([-+.\deE]+)\s*\}?\s*\]+$'
# With fewer, all may be high by chance.
_FEWEST_SCORES = 20


def classes_in(table: SourceTable, column: SourceColumn | None) -> list[str]:
    return [cells.name(text) for text in table.values(column) if not is_no_value(text)] if column else []


def take_ranking(picker: ColumnPicker, options: FileOptions) -> SourceColumn | None:
    if options.predicted == "" or options.value:
        return None
    if options.predicted:
        found = [picker.named(options.predicted, "--predicted")]
    elif found := picker.candidates(names.RANKING):
        return picker.only(found, "--predicted")
    found = found or picker.candidates(names.PREDICTED)
    is_ranked = any(_nesting(picker.table, column) == "items" for column in found)
    return picker.only(found, "--predicted") if is_ranked or options.output == "ranking" else None


def take_outputs(
    picker: ColumnPicker, labels: Callable[[], list[str]], options: FileOptions
) -> dict[str, Any]:
    """The columns by role. `labels` gives the classes that occur among the labels."""
    table = picker.table
    if options.value or options.output == "value":
        given = options.value or options.predicted or options.score
        value = picker.take(given, "--value", names.VALUE + names.PREDICTED + names.SCORE)
        return {"value": value and _unwrapped(table, value)}
    score = picker.named(options.score, "--score") if options.score else None
    predicted = picker.take(options.predicted, "--predicted", names.PREDICTED)
    if predicted and _nesting(table, predicted):
        score, predicted = score or predicted, None
    elif predicted and not options.predicted and _holds_scores(table, predicted, labels):
        picker.free.append(predicted)
        predicted = None

    def known() -> list[str]:
        return sorted({*labels(), *classes_in(table, predicted)})

    found: dict[str, Any] = {"predicted": predicted}
    if options.score_prefix:
        columns = class_columns.with_prefix(table, picker.free, options.score_prefix, known())
        return found | {"class_scores": _renamed(columns, options.classes)}
    if options.score is None and not score:
        usual = picker.candidates(names.SCORE + names.PREDICTED[:2])
        is_nested = len(usual) == 1 and _nesting(table, usual[0])
        may_be_split = not is_nested and (not usual or class_columns.may_be_prefixed(picker.free))
        if may_be_split and (columns := class_columns.recognised(table, picker.free, known())):
            return found | {"class_scores": _renamed(columns, options.classes)}
        score = picker.only(usual or _likely_scores(picker, predicted), "--score")
    if not score:
        # "value" is a common name, so it takes labels that are amounts to make it the output.
        amounts = [] if predicted or options.output else list(map(loose_number, labels()))
        is_regression = len(amounts) > 2 and sum(map(math.isfinite, amounts)) > 0.9 * len(amounts)
        return {"value": picker.take(options.value, "--value", names.VALUE)} if is_regression else found
    if _nesting(table, score := _unwrapped(table, score)):
        return found | {"scores": score, "classes": _take_classes(picker, score, known, options.classes)}
    if options.classes:
        raise FileError(
            f"--classes names the classes of a list of scores, and column {score} has no lists: leave it out"
        )
    if not predicted:
        _check_is_no_confidence(picker, score, labels, is_named=bool(options.score))
    return found | {"score": score}


def _renamed(columns: dict[str, SourceColumn], given: str | None) -> dict[str, SourceColumn]:
    classes = [cells.name(name) for name in given.split(",")] if given else list(columns)
    if len(set(classes)) != len(columns):
        raise FileError(
            f"there are {len(columns)} columns of scores: give --classes as many names, such as cat,dog"
        )
    return dict(zip(classes, columns.values(), strict=True))


def _first_nested(table: SourceTable, column: SourceColumn) -> Any:
    """The first list or mapping in a column that is not empty, or None."""
    for text in filter(cells.is_nested, table.sample(column)):
        with suppress(ValueError):
            if value := cells.nested(text):
                return value
    return None


def _nesting(table: SourceTable, column: SourceColumn) -> str | None:
    """Whether the cells hold several "scores", several "items", or one value."""
    if not (value := _first_nested(table, column)):
        return None
    has_fractions = any("." in str(each) and math.isfinite(loose_number(str(each))) for each in value)
    return "scores" if isinstance(value, dict) or has_fractions else "items"


def _unwrapped(table: SourceTable, column: SourceColumn) -> SourceColumn:
    given = [text for text in table.sample(column) if not is_no_value(text)]
    if not given or not all(re.match(_WRAPPED_NUMBER, text) for text in given):
        return column
    return SourceColumn(column.name, rf"regexp_replace({column.sql}, {literal(_WRAPPED_NUMBER)}, '\1')")


def _take_classes(
    picker: ColumnPicker, scores: SourceColumn, known: Callable[[], list[str]], given: str | None
) -> SourceColumn | None:
    """The column that names the class of each score in a list."""
    table = picker.table
    if given and "," in given and not table.find(given):
        return SourceColumn(given, literal(json.dumps(given.split(","))))
    first = _first_nested(table, scores)
    if (
        isinstance(first, dict)
        and "values" not in first
        and (inner := [key for key in first if isinstance(first[key], list | dict)])
    ):
        fields = " or ".join(
            f"--score {shown(f'{scores.name}.{key}')}"
            for key in sorted(inner, key=lambda key: "." not in str(first[key]))
        )
        raise FileError(f"{table.name}: column {scores} holds fields, not scores: pass {fields}")
    if given is not None or not isinstance(first, list) or isinstance(first[0], dict):
        return picker.take(given, "--classes", ())
    if usual := [each for each in picker.free if names.key(each.name.split(".")[-1]) in names.CLASSES]:
        return picker.only(usual, "--classes")
    for column in (each for each in picker.free if _nesting(table, each) == "items"):
        classes = {cells.name(str(item)) for item in _first_nested(table, column)}
        if len(classes) == len(first) and (not known() or classes & set(known())):
            raise FileError(
                f"{table.name}: column {column} may name the classes of the scores in {scores}: pass "
                f"--classes {column} if it does, or --classes '' if they are 0, 1, 2 and so on"
            )
    numbers = [loose_number(str(each)) for each in first]
    if all(0 <= each <= 1 for each in numbers) and abs(sum(numbers) - 1) > 0.05:
        picker.findings.note(
            f"{table.name}: column {scores} starts with {shown(first)}, which does not add up to 1, and was "
            "read as one score a class. If a row holds several predictions, give each a row of its own."
        )
    return None


def _likely_scores(picker: ColumnPicker, predicted: SourceColumn | None) -> list[SourceColumn]:
    """Columns such as fraud_score. Beside a predicted class, a confidence is no score of the positive one."""
    likely = [column for column in picker.free if names.SCORE_WORD.search(column.name)]
    likely += [] if predicted else picker.candidates(names.CONFIDENCE)
    likely = [column for column in likely if not set(picker.table.sample(column)) <= {"0", "1"}]
    return [
        column for column in likely if class_columns.holds_numbers(picker.table, column, probabilities=True)
    ]


def _holds_scores(table: SourceTable, column: SourceColumn, labels: Callable[[], list[str]]) -> bool:
    """Whether a column named like "prediction" holds scores rather than classes."""
    values = set(classes_in(table, column))
    numbers = {text: number for text in values if math.isfinite(number := loose_number(text))}
    if len(numbers) <= len(values) / 2:
        return False
    classes = set(labels())
    is_fractional = any(not number.is_integer() and text not in classes for text, number in numbers.items())
    return is_fractional or (len(numbers) > 10 and 0 < len(classes) < 4)


def _check_is_no_confidence(
    picker: ColumnPicker, score: SourceColumn, labels: Callable[[], list[str]], is_named: bool
) -> None:
    """Of two classes, the one that is chosen never has less than half of the probability."""
    table, number = picker.table, f"try_cast(replace({score.sql}::VARCHAR, ',', '.') AS DOUBLE)"
    sample = [loose_number(text) for text in table.sample(score)]
    is_high = len(set(sample)) > 2 and all(0.5 <= each <= 1 for each in sample)
    if not is_high or table.rows(["1"], f"{number} < 0.5", 1):
        return
    doubt = f"{table.name}: column {score} is never below 0.5, like a confidence in the predicted class"
    classes = {name.casefold() for name in labels()}
    own = {each: {cells.name(text).casefold() for text in table.sample(each)} for each in picker.free}
    two_valued = (each for each in own if len(own[each]) == 2)
    column = next(
        (each for each in two_valued if own[each] <= classes or names.key(each.name) in names.ANY_LABEL), None
    )
    way_out = f"pass --predicted {column or 'COLUMN'} --score '' if it is"
    if not is_named:
        way_out += f", or --score {score} if a high score does mean positive"
    if column and not is_named:
        raise FileError(f"{doubt}: {way_out}")
    if len(sample) >= _FEWEST_SCORES and (column or not is_named):
        picker.findings.warn("score_is_confidence", f"{doubt}: {way_out}.")
