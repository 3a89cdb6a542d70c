"""Find a multilabel log's columns. Its scores and its labels are each one cell a row, or one column a tag."""

import re
from collections import defaultdict
from typing import Any

from scorewatch.events import binary_spelling, shown
from scorewatch.files import names
from scorewatch.files.columns import cells
from scorewatch.files.columns.numbers import holds_numbers
from scorewatch.files.columns.outputs import LabelValues, first_nested, nesting, take_classes
from scorewatch.files.columns.picker import ColumnPicker
from scorewatch.files.findings import FileError
from scorewatch.files.options import FileOptions
from scorewatch.files.readers import Column, Table
from scorewatch.files.readers.database import literal


def is_pattern(name: str | None) -> bool:
    return name is not None and name.count("*") == 1


def says_tags(picker: ColumnPicker, options: FileOptions) -> bool:
    """Whether a flag, a setting or a column's name does. Beside another output, `tags` is something else."""
    if options.tags is not None:
        return bool(options.tags)
    if options.output == "tags" or is_pattern(options.label):
        return True
    if options.output or options.score or options.score_prefix or options.value or options.predicted:
        return False
    others = picker.candidates(names.SCORE + names.VALUE + names.RANKING)
    others += [each for each in picker.candidates(names.PREDICTED) if not nesting(picker.table, each)]
    return not others and bool(_usual(picker))


def _usual(picker: ColumnPicker) -> list[Column]:
    """A column `tags` with no scores in it may as well be the labels, or notes on the row."""

    def has_scores(column: Column) -> bool:
        first = first_nested(picker.table, column)
        return isinstance(first, dict) and any(isinstance(own, float) for own in first.values())

    return [own for own in picker.candidates(names.TAGS) if names.key(own.name) != "tags" or has_scores(own)]


def holds_sets(table: Table, column: Column | None) -> bool:
    """Whether some of the first cells are lists, and not just of one class."""
    cells_in = filter(cells.is_nested, table.sample(column) if column else ())
    return any(text[0] == "[" and len(cells.listed_items([text])) != 1 for text in cells_in)


def take_tags(picker: ColumnPicker, labels: LabelValues, options: FileOptions) -> dict[str, Any]:
    """The columns by role. Empty if there are none."""
    table, given = picker.table, options.tags or options.score
    if given and is_pattern(given):
        return {"class_scores": _matching(picker, given, "--tags")}
    if options.score_prefix:
        return {"class_scores": _matching(picker, f"{options.score_prefix}*", "--score-prefix")}
    scores = [own for own in picker.candidates(names.SCORE + names.PREDICTED) if nesting(table, own)]
    if not (
        column := picker.named(given, "--tags") if given else picker.only(_usual(picker) or scores, "--tags")
    ):
        prefixes = defaultdict(list)
        for own in picker.free:
            if (match := names.CLASS_SCORE.fullmatch(own.name)) and match[2] and holds_numbers(table, own):
                prefixes[own.name[: match.start(2)]].append(own)
        if len(found := [f"{prefix}*" for prefix, own in prefixes.items() if len(own) > 1]) > 1:
            choices = " or ".join(f"--tags {shown(own)}" for own in found)
            raise FileError(f"{table.name} has more than one set of scores: pass {choices}")
        return {"class_scores": _matching(picker, found[0], "--tags")} if found else {}
    if not options.classes and nesting(table, column) != "scores":
        if (
            not first_nested(table, column)
            and any("." in own for own in table.sample(column))
            and holds_numbers(table, column)
        ):
            raise FileError(
                f"{table.name}: column {column} has one number a row, and each tag needs its own: give "
                "--tags a column of mappings, or a pattern such as 'score_*'"
            )
        return {"tags": column}
    return {"scores": column, "classes": take_classes(picker, column, labels, options.classes, add_up=False)}


def take_indicators(picker: ColumnPicker, pattern: str) -> Column:
    """One column of 1 or 0 for each tag, as one of mappings. A row with none filled in has no label."""
    columns = _matching(picker, pattern, "--label")
    pairs = ", ".join(f"{literal(tag)}, coalesce({own.text}, '')" for tag, own in columns.items())
    is_given = " OR ".join(f"{own.text} IS NOT NULL" for own in columns.values())
    return picker.table.derived(pattern, f"CASE WHEN {is_given} THEN json_object({pairs})::VARCHAR END")


def _holds_marks_or_numbers(table: Table, column: Column) -> bool:
    return holds_numbers(table, column) or None not in map(binary_spelling, table.sample(column))


def _matching(picker: ColumnPicker, pattern: str, flag: str) -> dict[str, Column]:
    """Takes the free columns that fit, each under the tag that the * stands for."""
    before, _, after = map(re.escape, pattern.strip().partition("*"))
    form = re.compile(rf"{before}[_.:\s]*(.+){after}", re.IGNORECASE | re.DOTALL)
    parents = {own.name.rpartition(".")[0] for own in picker.table.columns}
    fitting = [
        (match[1], own)
        for own in picker.free
        if own.name not in parents and (match := form.fullmatch(own.name))
    ]
    if not before + after:
        fitting = [(tag, own) for tag, own in fitting if _holds_marks_or_numbers(picker.table, own)]
    found = {cells.name(tag): own for tag, own in fitting}
    if not found:
        raise picker.lacks(f"unused column like {shown(pattern)}", flag)
    if len(found) < len(fitting):
        raise FileError(f"{picker.table.name} has two columns like {shown(pattern)} for one tag: rename one")
    picker.free = [own for own in picker.free if own not in found.values()]
    return found
