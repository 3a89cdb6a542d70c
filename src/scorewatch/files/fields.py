"""A reader for each output of a log's model, and for its label."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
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
        return partial(read_cells, [column], partial(cells.items, within=cells.marks_within(known_items)))

    ranking, label = main.roles.ranking, labels.roles.label
    served, judged = first_items(main, ranking), first_items(labels, label)
    outputs = {"ranking": reading(ranking, served)} if ranking else {}
    return Fields(
        ClassCoding("ranking"), outputs, reading(label, served + judged) if label else None, has_lists=True
    )


def of_classes(main: StagedFile, labels: StagedFile, options: FileOptions) -> Fields:
    roles, note = main.roles, main.table.findings.note
    predicted = Categories(main.table, roles.predicted) if roles.predicted else None
    label = Categories(labels.table, labels.roles.label) if labels.roles.label else None
    lists = [column for column in (roles.scores, roles.classes) if column]
    scored = list(roles.class_scores) or classes_in_cells(main, lists)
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
            outputs["score"] = partial(read_cells, lists, lambda *texts: class_scores(*texts).get(positive))
        elif score := roles.class_scores.get(positive, roles.score):
            outputs["score"] = _numbers(main, score, "--score")
            if roles.score:
                check_score_is_positives(main, roles.score, predicted, coding, is_named=bool(options.score))
            check_probabilities(main, score, options)
    elif roles.class_scores:
        for column in list(roles.class_scores.values())[:5]:
            check_probabilities(main, column, options)
        outputs["scores"] = partial(read_matrix, main)
    elif lists:
        outputs["scores"] = partial(read_cells, lists, class_scores)
    elif roles.score:
        note(f"Column {roles.score} was not used: a multiclass model needs one score a class.")
        roles.score = None
    if options.threshold is not None and "score" not in outputs:
        note("--threshold was not used: it needs the score of a binary model.")
    elif options.threshold is not None and predicted:
        note(f"The classes in column {roles.predicted} stand. To decide by --threshold, add --predicted ''.")
    classes = tuple(roles.class_scores) if "scores" in outputs else ()
    return Fields(coding, outputs, label.read if label else None, classes, len(scored), bool(lists))


def classes_in_cells(file: StagedFile, lists: list[Column]) -> list[str]:
    """The classes that have a score in the first rows of a column of lists or mappings."""
    found: dict[str, Any] = {}
    for texts in zip(*map(file.table.sample, lists), strict=False):
        with suppress(ValueError):
            found |= class_scores(*texts)
    return list(found)


def class_scores(text: str, *classes: str | None) -> dict[str, Any]:
    scores = cells.scores(text)
    for cell in classes:
        named = [cells.name(str(name)) for name in cells.nested(cell or "")]
        if len(set(named)) != len(scores) or list(scores) != list(map(str, range(len(named)))):
            raise ValueError(f"give a list with one score for each of the classes {shown(named)}")
        scores = dict(zip(named, scores.values(), strict=True))
    return {
        name: float(own.replace(",", ".")) if isinstance(own, str) else own for name, own in scores.items()
    }


def read_matrix(file: StagedFile, block: Block) -> NDArray[Any]:
    columns = list(file.roles.class_scores.values())
    matrix = np.column_stack(file.numbers.read_all(columns, block))
    gaps = np.isnan(matrix)
    for index in np.flatnonzero(gaps.any(axis=1) & ~gaps.all(axis=1)).tolist():
        block.refuse(index, columns[gaps[index].argmax()], None, "give a score for every class")
    return with_gaps(matrix, np.asarray(gaps.all(axis=1)))


def read_cells(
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
