"""A reader for each output of a log's model, and for its label."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorewatch.config import same_binary_class
from scorewatch.events import shown
from scorewatch.files.batches import objects, with_gaps
from scorewatch.files.checks import check_probabilities, check_score_is_positives
from scorewatch.files.columns import cells
from scorewatch.files.columns.categories import Categories
from scorewatch.files.columns.classes import ClassCoding, class_coding
from scorewatch.files.findings import FileError
from scorewatch.files.options import FileOptions
from scorewatch.files.readers import Block, Column
from scorewatch.files.readers.database import is_no_value
from scorewatch.files.staged import StagedFile

# Gives a block's values of one field, with None for an empty cell, and refuses the rows that it cannot read.
FieldReading = Callable[[Block], NDArray[Any]]
_SETS_KEPT = 10_000
# Not -1, which often stands for a tag that was not judged.
_MARKS = dict.fromkeys(("1", "1.0", "true", "yes"), True) | dict.fromkeys(("0", "0.0", "false", "no"), False)


@dataclass(frozen=True)
class Fields:
    """`outputs` are by the name of the event's field. `classes` names the columns of a matrix of scores."""

    coding: ClassCoding
    outputs: dict[str, FieldReading]
    label: FieldReading | None
    classes: tuple[str, ...] = ()
    # These two say how much memory a row takes.
    class_count: int = 0
    has_lists: bool = False


def of_values(main: StagedFile, labels: StagedFile, options: FileOptions) -> Fields:
    value, label = main.roles.value, labels.roles.label
    outputs = {"value": _numbers(main, value, "--value")} if value else {}
    return Fields(ClassCoding("value"), outputs, _numbers(labels, label, "--label") if label else None)


def _numbers(file: StagedFile, column: Column, flag: str) -> FieldReading:
    file.numbers.check(column, flag)
    return partial(file.numbers.read_with_gaps, column)


def of_rankings(main: StagedFile, labels: StagedFile, options: FileOptions) -> Fields:
    def first_items(file: StagedFile, lists: Column | None) -> list[str]:
        if file.roles.item:
            return file.table.sample(file.roles.item)
        return cells.listed_items(file.table.sample(lists)) if lists else []

    def reading(column: Column, known_items: list[str]) -> FieldReading:
        return partial(_read_cells, [column], partial(cells.items, within=cells.marks_within(known_items)))

    ranking, label = main.roles.ranking, labels.roles.label
    served, judged = first_items(main, ranking), first_items(labels, label)
    outputs = {"ranking": reading(ranking, served)} if ranking else {}
    return Fields(
        ClassCoding("ranking"), outputs, reading(label, served + judged) if label else None, has_lists=True
    )


def of_tags(main: StagedFile, labels: StagedFile, options: FileOptions) -> Fields:
    roles, outputs = main.roles, dict[str, FieldReading]()
    lists = [column for column in (roles.scores, roles.classes) if column]
    scored = list(roles.class_scores) or _classes_in_cells(main, lists)
    for column in list(roles.class_scores.values())[:5]:
        check_probabilities(main, column, options)
    if roles.class_scores:
        outputs["tags"] = partial(_read_matrix, main)
    elif lists:
        outputs["tags"] = partial(_read_cells, lists, _tag_scores)
    elif roles.tags:
        flagged = _tag_sets(main, roles.tags, [], options, is_label=False)
        outputs["tags"] = lambda block: objects(
            [None if own is None else dict.fromkeys(own, 1.0) for own in flagged(block)]
        )
    label = (
        _tag_sets(labels, labels.roles.label, scored, options, is_label=True) if labels.roles.label else None
    )
    return Fields(ClassCoding("tags"), outputs, label, tuple(roles.class_scores), len(scored), has_lists=True)


def _tag_scores(*texts: str) -> dict[str, Any]:
    # A column of mappings saved as Parquet gives every row all the keys, with nulls.
    return {tag: score for tag, score in _class_scores(*texts).items() if score is not None}


def _tag_sets(
    file: StagedFile, column: Column, scored: list[str], options: FileOptions, *, is_label: bool
) -> FieldReading:
    """A cell is a list of tags, or a mapping of tag to 1 or 0; or with --classes, a 1 or 0 for each."""
    sample = file.table.sample(column)
    # A tag often has a space in it, so only other marks part two.
    within = cells.marks_within([*scored, *cells.listed_items(sample), " "])
    is_bare = not any(map(cells.is_nested, sample))
    blanks = f"{column.text} IS NULL OR lower({column.text}) = 'none'"
    if is_bare and not options.blank_tags and (count := file.table.count(blanks)):
        lacking = "label yet" if is_label else "prediction"
        raise FileError(
            f"{file.name}: column {column} names no tag in {count:,} rows: pass --blank-tags 'none' if those "
            f"have no tag, or --blank-tags 'unknown' if they have no {lacking}"
        )

    @lru_cache(_SETS_KEPT)
    def parse(text: str) -> list[Any]:
        found = cells.items(text, within)
        if (
            options.classes
            and isinstance(found, list)
            and len(found) == len(scored)
            and {*map(str, found)} <= _MARKS.keys()
        ):
            found = dict(zip(scored, found, strict=True))
        if not isinstance(found, dict):
            return list(found)
        if odd := [tag for tag, own in found.items() if str(own).casefold() not in _MARKS]:
            raise ValueError(f"give 1 or 0 for the tag {shown(odd[0])}")
        return [tag for tag, own in found.items() if _MARKS[str(own).casefold()]]

    return partial(_read_cells, [column], parse, blank=[] if options.blank_tags == "none" else None)


def of_classes(main: StagedFile, labels: StagedFile, options: FileOptions) -> Fields:
    roles, note = main.roles, main.table.findings.note
    predicted = Categories(main.table, roles.predicted) if roles.predicted else None
    label = Categories(labels.table, labels.roles.label) if labels.roles.label else None
    lists = [column for column in (roles.scores, roles.classes) if column]
    scored = list(roles.class_scores) or _classes_in_cells(main, lists)
    coding = class_coding(predicted, label, scored, roles.score, options)
    outputs: dict[str, FieldReading] = {"predicted": predicted.read} if predicted else {}
    if coding.output == "score":
        # Where both classes have a score, the model's is the positive one's.
        wanted = coding.positive or "1"
        positive = next((name for name in scored if same_binary_class(name, wanted)), "")
        if scored and not positive:
            raise FileError(
                f"{main.name} has scores for {shown(scored)} and none for {shown(wanted)}: "
                "name one of those with --positive, or one column with --score"
            )
        if lists:
            outputs["score"] = partial(_read_cells, lists, lambda *texts: _class_scores(*texts).get(positive))
        elif score := roles.class_scores.get(positive, roles.score):
            outputs["score"] = _numbers(main, score, "--score")
            if roles.score:
                check_score_is_positives(main, roles.score, predicted, coding, is_named=bool(options.score))
            check_probabilities(main, score, options)
    elif roles.class_scores:
        for column in list(roles.class_scores.values())[:5]:
            check_probabilities(main, column, options)
        outputs["scores"] = partial(_read_matrix, main)
    elif lists:
        outputs["scores"] = partial(_read_cells, lists, _class_scores)
    elif roles.score:
        note(f"Column {roles.score} was not used: a multiclass model needs one score a class.")
        roles.score = None
    if options.threshold is not None and "score" not in outputs:
        note("--threshold was not used: it needs the score of a binary model.")
    elif options.threshold is not None and predicted:
        note(f"The classes in column {roles.predicted} stand. To decide by --threshold, add --predicted ''.")
    classes = tuple(roles.class_scores) if "scores" in outputs else ()
    return Fields(coding, outputs, label.read if label else None, classes, len(scored), bool(lists))


def _classes_in_cells(file: StagedFile, lists: list[Column]) -> list[str]:
    """The classes that have a score in the first rows of a column of lists or mappings."""
    found: dict[str, Any] = {}
    for texts in zip(*map(file.table.sample, lists), strict=False):
        with suppress(ValueError):
            found |= _class_scores(*texts)
    return list(found)


def _class_scores(text: str, *classes: str | None) -> dict[str, Any]:
    scores = cells.scores(text)
    for cell in classes:
        named = [cells.name(str(name)) for name in cells.nested(cell or "")]
        if len(set(named)) != len(scores) or list(scores) != list(map(str, range(len(named)))):
            raise ValueError(f"give a list with one score for each of the classes {shown(named)}")
        scores = dict(zip(named, scores.values(), strict=True))
    return {
        name: float(own.replace(",", ".")) if isinstance(own, str) else own for name, own in scores.items()
    }


def _read_matrix(file: StagedFile, block: Block) -> NDArray[Any]:
    columns = list(file.roles.class_scores.values())
    matrix = np.column_stack(file.numbers.read_all(columns, block))
    gaps = np.isnan(matrix)
    for index in np.flatnonzero(gaps.any(axis=1) & ~gaps.all(axis=1)).tolist():
        block.refuse(index, columns[gaps[index].argmax()], None, "give a score for every class")
    return with_gaps(matrix, np.asarray(gaps.all(axis=1)))


def _read_cells(
    columns: list[Column], parse: Callable[..., Any], block: Block, blank: Any = None
) -> NDArray[Any]:
    """`parse` gets a row's cell of each column, if that of the first is not empty."""
    values = []
    for index, texts in enumerate(zip(*(block.texts(each.text) for each in columns), strict=True)):
        try:
            values.append(blank if is_no_value(texts[0]) else parse(*texts))
        except ValueError as error:
            values.append(None)
            block.refuse(index, columns[0], texts[0], str(error))
    return objects(values)
