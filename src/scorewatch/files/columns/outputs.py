"""Find the columns that hold what a model answered: by a flag or a usual name, and by the shape of a cell."""

import json
import math
import re
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from typing import Any

from scorewatch.events import binary_spelling, shown
from scorewatch.files import names
from scorewatch.files.columns import cells
from scorewatch.files.columns.numbers import holds_numbers, numbers_in
from scorewatch.files.columns.picker import ColumnPicker
from scorewatch.files.findings import FileError
from scorewatch.files.options import FileOptions
from scorewatch.files.readers import Column, Table
from scorewatch.files.readers.database import literal

# A model with one output wraps its number, as in [0.93] or [{"score": 0.93}].
_WRAPPED_NUMBER = r'^\[+\s*(?:\{\s*"score":\s*)?([-+.\deE]+)\s*\}?\s*\]+$'
# More whole numbers than this may be amounts.
_FEW_CLASSES = 10


class LabelValues:
    """The distinct labels, which take a pass over the file, so they are found only if they are asked for."""

    def __init__(self, table: Table, column: Column | None) -> None:
        self._table, self._column = table, column

    @cached_property
    def names(self) -> set[str]:
        return set(map(cells.name, self._table.values(self._column))) if self._column else set()

    @cached_property
    def are_amounts(self) -> bool:
        numbers = numbers_in(self._table, list(self.names))
        fractions = sum(number % 1 > 0 for number in numbers)
        are_many = len(numbers) > _FEW_CLASSES or fractions >= len(numbers) / 2
        return len(numbers) > len(self.names) / 2 and are_many

    @property
    def are_classes(self) -> bool:
        amounts = numbers_in(self._table, [name for name in self.names if binary_spelling(name) is None])
        return bool(self.names) and len(amounts) <= len(self.names) / 4


def take_ranking(picker: ColumnPicker, options: FileOptions) -> Column | None:
    if options.predicted == "" or options.value:
        return None
    if options.predicted:
        found = [picker.named(options.predicted, "--predicted")]
    elif found := picker.candidates(names.RANKING):
        return picker.only(found, "--predicted")
    found = found or picker.candidates(names.PREDICTED)
    is_ranked = any(nesting(picker.table, column) == "items" for column in found)
    return picker.only(found, "--predicted") if is_ranked or options.output == "ranking" else None


def take_outputs(picker: ColumnPicker, labels: LabelValues, options: FileOptions) -> dict[str, Any]:
    """The columns by role."""
    table = picker.table
    if options.value or options.output == "value":
        given = options.value or options.predicted or options.score
        value = picker.take(given, "--value", names.VALUE + names.PREDICTED + names.SCORE)
        return {"value": value and _unwrapped(table, value)}
    score = picker.named(options.score, "--score") if options.score else None
    predicted = picker.take(options.predicted, "--predicted", names.PREDICTED)
    if predicted and nesting(table, predicted):
        score, predicted = score or predicted, None
    elif predicted and not options.predicted and not _holds_classes(table, predicted, labels):
        is_classifier = score or options.output or options.positive or options.threshold is not None
        if not is_classifier and labels.are_amounts:
            return {"value": predicted}
        picker.free.append(predicted)
        predicted = None
    found = {"predicted": predicted}
    if options.score is None and not score:
        usual = picker.candidates(names.SCORE + names.PREDICTED[:2])
        has_lists = len(usual) == 1 and nesting(table, usual[0]) and not options.score_prefix
        if not has_lists and (columns := _class_columns(picker, labels, predicted, options, bool(usual))):
            classes = list(map(cells.name, options.classes.split(","))) if options.classes else list(columns)
            if len(set(classes)) != len(columns):
                raise FileError(
                    f"there are {len(columns)} columns of scores: give --classes as many names, "
                    "such as cat,dog"
                )
            return found | {"class_scores": dict(zip(classes, columns.values(), strict=True))}
        score = picker.only(usual or _likely_scores(picker, predicted), "--score")
    if not score:
        return found if predicted or options.output else {"value": _take_value(picker, labels, options)}
    if nesting(table, score := _unwrapped(table, score)):
        return found | {"scores": score, "classes": take_classes(picker, score, labels, options.classes)}
    if options.classes:
        raise FileError(
            f"--classes names the classes of a list of scores, and column {score} has no lists: leave it out"
        )
    return found | {"score": score}


def _take_value(picker: ColumnPicker, labels: LabelValues, options: FileOptions) -> Column | None:
    if not picker.candidates(names.VALUE) or options.value == "" or not labels.are_classes:
        return picker.take(options.value, "--value", names.VALUE)
    # "value" is a common name, so beside classes it is no output. A forecast is one, of some kind.
    for column in (each for each in picker.candidates(names.VALUE) if names.key(each.name) != "value"):
        raise FileError(
            f"{picker.table.name} has labels such as {shown(min(labels.names))}, which are no amounts: mend "
            f"them, or say what column {column} is with --score {column}, "
            f"--predicted {column} or --value {column}"
        )
    return None


def _holds_classes(table: Table, column: Column, labels: LabelValues) -> bool:
    """Whether a column named like "prediction" holds classes, rather than scores or amounts."""
    if not holds_numbers(table, column):
        return True
    values = set(map(cells.name, table.values(column)))
    if len(values) <= _FEW_CLASSES and not any(number % 1 > 0 for number in numbers_in(table, list(values))):
        return True
    others = numbers_in(table, list(values - labels.names))
    if any(number % 1 > 0 for number in others) or (0 < len(labels.names) < 4 and others):
        return False
    if labels.names and len(others) > len(values) / 2:
        raise FileError(
            f"{table.name}: column {column} has {len(values):,} different whole numbers, and most are "
            f"never a label: pass --value {column} if they are amounts, "
            f"or --predicted {column} if they are classes"
        )
    return True


def _likely_scores(picker: ColumnPicker, predicted: Column | None) -> list[Column]:
    """Columns such as fraud_score. Beside a predicted class, a confidence is no score of the positive one."""
    likely = [column for column in picker.free if names.SCORE_WORD.search(column.name)]
    likely += [] if predicted else picker.candidates(names.CONFIDENCE)
    likely = [column for column in likely if not set(picker.table.sample(column)) <= {"0", "1"}]
    return [column for column in likely if holds_numbers(picker.table, column, probabilities=True)]


def _class_columns(
    picker: ColumnPicker, labels: LabelValues, predicted: Column | None, options: FileOptions, has_score: bool
) -> dict[str, Column]:
    """One column a class: p0 and p1, or prob_cat and prob_dog; failing those, the classes' own names."""
    table, prefix = picker.table, (options.score_prefix or "").strip()
    form = re.compile(rf"({re.escape(prefix)})[_.:\s]*(.+)", re.IGNORECASE) if prefix else names.CLASS_SCORE
    groups = defaultdict(list)
    for column in picker.free:
        if match := form.fullmatch(column.name):
            groups[match[1].casefold()].append((match[match.lastindex or 0], column))
    if has_score and not prefix and all(len(group) < 2 for group in groups.values()):
        return {}
    classes = labels.names | set(map(cells.name, table.values(predicted) if predicted else ()))
    spelled = {name.casefold(): name for name in sorted(classes)}

    def by_class(group: list[tuple[str, Column]]) -> dict[str, Column]:
        """As the labels spell each class, since a header is often in another case."""
        chosen: dict[str, Column] = {}
        for name, column in ((cells.name(name), each) for name, each in group if holds_numbers(table, each)):
            name = name if name in classes else spelled.get(name.casefold(), name)
            if chosen.setdefault(name, column) != column:
                raise FileError(
                    f"{table.name} has two score columns for the class {shown(name)}, "
                    f"{chosen[name]} and {column}: rename one"
                )
        return chosen if len(chosen) > 1 else {}

    def fits(found: dict[str, Column]) -> bool:
        is_pair = len(found) == 2 and set(map(binary_spelling, found)) == {True, False}
        return bool(prefix) or is_pair or len(found.keys() & classes) >= min(len(classes), 2)

    def adds_up(group: list[tuple[str, Column]]) -> bool:
        firsts = numbers_in(table, [text for _, column in group for text in table.sample(column)[:20]])
        return bool(group) and math.isclose(sum(firsts), len(firsts) / len(group), rel_tol=1e-3)

    fitting = {start: own for start, group in groups.items() if (own := by_class(group)) and fits(own)}
    if len(fitting) > 1:
        choices = " or ".join(f"--score-prefix {start}" for start in fitting)
        raise FileError(f"{table.name} has more than one set of class scores: pass {choices}")
    if fitting:
        return fitting.popitem()[1]
    if prefix:
        raise FileError(
            f"--score-prefix {shown(prefix)} must start the names of two or more columns of numbers, one a "
            f"class. {table.name} has {table.listing()}"
        )
    named = [(column.name, column) for column in picker.free if cells.name(column.name).casefold() in spelled]
    if len(named) > 1 and not adds_up(named):
        # A class that never occurs is known only by the probability that the others lack.
        whole = [(each.name, each) for each in picker.free if holds_numbers(table, each, probabilities=True)]
        named = whole if adds_up(whole) else named
    return by_class(named)


def first_nested(table: Table, column: Column) -> Any:
    """The first list or mapping in a column that is not empty, or None."""
    for text in filter(cells.is_nested, table.sample(column)):
        with suppress(ValueError):
            if value := cells.nested(text):
                return value
    return None


def nesting(table: Table, column: Column) -> str | None:
    """Whether the cells hold several "scores", several "items", or one value."""
    if not (value := first_nested(table, column)):
        return None
    has_fractions = numbers_in(table, [str(each) for each in value if "." in str(each)])
    return "scores" if isinstance(value, dict) or has_fractions else "items"


def _unwrapped(table: Table, column: Column) -> Column:
    if not (sample := table.sample(column)) or not all(re.match(_WRAPPED_NUMBER, text) for text in sample):
        return column
    return table.derived(column.name, rf"regexp_replace({column.text}, {literal(_WRAPPED_NUMBER)}, '\1')")


def take_classes(
    picker: ColumnPicker, scores: Column, labels: LabelValues, given: str | None, *, add_up: bool = True
) -> Column | None:
    """The column that names the class of each score in a list."""
    table, first = picker.table, first_nested(picker.table, scores)
    if given and "," in given and not table.find(given):
        return table.derived(given, literal(json.dumps(given.split(","))))
    is_mapping = isinstance(first, dict) and "values" not in first
    if is_mapping and (inner := [key for key in first if isinstance(first[key], list | dict)]):
        inner.sort(key=lambda key: "." not in str(first[key]))
        fields = " or ".join(f"--score {shown(f'{scores.name}.{key}')}" for key in inner)
        raise FileError(f"{table.name}: column {scores} holds fields, not scores: pass {fields}")
    if given is not None or not isinstance(first, list) or isinstance(first[0], dict):
        return picker.take(given, "--classes", ())
    if usual := [each for each in picker.free if names.key(each.name.split(".")[-1]) in names.CLASSES]:
        return picker.only(usual, "--classes")
    for column in (each for each in picker.free if nesting(table, each) == "items"):
        classes = {cells.name(str(item)) for item in first_nested(table, column)}
        if len(classes) == len(first) and (not labels.names or classes & labels.names):
            raise FileError(
                f"{table.name}: column {column} may name the classes of the scores in {scores}: pass "
                f"--classes {column} if it does, or --classes '' if they are 0, 1, 2 and so on"
            )
    numbers = numbers_in(table, list(map(str, first)))
    if add_up and all(0 <= each <= 1 for each in numbers) and abs(sum(numbers) - 1) > 0.05:
        table.findings.note(
            f"{table.name}: column {scores} starts with {shown(first)}, which does not add up to 1, and was "
            "read as one score a class. If a row holds several predictions, give each a row of its own."
        )
    return None
