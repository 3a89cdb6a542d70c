"""From the roles of a log's columns to the task that it is of, and a reader for each output and the label."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorewatch.config import same_binary_class
from scorewatch.events import shown
from scorewatch.files.batches import objects, with_gaps
from scorewatch.files.columns import cells, checks, classes
from scorewatch.files.columns.classes import CategoryColumn, ClassCoding
from scorewatch.files.columns.numbers import NumberColumn, is_no_value, loose_number
from scorewatch.files.columns.roles import ColumnRoles
from scorewatch.files.findings import FileError
from scorewatch.files.options import FileOptions
from scorewatch.files.readers import RowBlock, SourceColumn, SourceTable, StagedTable

# Gives a block's values of one field, with None for an empty cell, and refuses the rows that it cannot read.
FieldReading = Callable[[RowBlock], NDArray[Any]]


class StagedFile(NamedTuple):
    table: StagedTable
    roles: ColumnRoles


@dataclass(frozen=True)
class Meaning:
    """`outputs` are by the name of the event's field. `classes` names the columns of a matrix of scores."""

    coding: ClassCoding
    outputs: dict[str, FieldReading]
    label: FieldReading | None
    classes: tuple[str, ...] = ()
    # These two say how much memory a row takes.
    class_count: int = 0
    has_lists: bool = False


def output_of_roles(table: SourceTable, roles: ColumnRoles, options: FileOptions) -> str | None:
    """The field that the model answers in, where the roles show it. Classes take more telling."""
    if roles.outputs or roles.item:
        return "ranking" if roles.item or roles.ranking else "value" if roles.value else None
    # Labels that are sent on their own, perhaps before the server knows the model.
    sample = table.sample(roles.label) if roles.label else []
    if any(text[0] in "[{" for text in sample):
        return "ranking"
    are_amounts = any(loose_number(text) % 1 > 0 for text in sample) and len(set(sample)) > len(sample) / 2
    return options.output or ("value" if are_amounts else None)


def of_values(main: StagedFile, labels: StagedFile, options: FileOptions) -> Meaning:
    value, label = (
        NumberColumn(table, column, options).read_with_gaps if column else None
        for table, column in ((main.table, main.roles.value), (labels.table, labels.roles.label))
    )
    return Meaning(ClassCoding("value"), {"value": value} if value else {}, label)


def of_rankings(main: StagedFile, labels: StagedFile, options: FileOptions) -> Meaning:
    served, judged = _first_items(main, main.roles.ranking), _first_items(labels, labels.roles.label)
    ranking, label = (
        partial(_read_cells, file.table, [column], partial(cells.items, within=cells.marks_within(known)))
        if column
        else None
        for file, column, known in (
            (main, main.roles.ranking, served),
            (labels, labels.roles.label, served + judged),
        )
    )
    return Meaning(ClassCoding("ranking"), {"ranking": ranking} if ranking else {}, label, has_lists=True)


def _first_items(file: StagedFile, lists: SourceColumn | None) -> list[str]:
    if file.roles.item:
        return file.table.sample(file.roles.item)
    return cells.listed_items(file.table.sample(lists)) if lists else []


def of_classes(main: StagedFile, labels: StagedFile, options: FileOptions) -> Meaning:
    (staged, roles), findings = main, main.table.findings
    predicted = CategoryColumn(staged, roles.predicted) if roles.predicted else None
    label = labels.roles.label and CategoryColumn(labels.table, labels.roles.label)
    scored = list(roles.class_scores) or _classes_in_cells(main)
    coding = classes.decide(
        [column for column in (predicted, label) if column],
        scored,
        score=roles.score,
        has_predicted=predicted is not None,
        options=options,
        findings=findings,
    )
    outputs: dict[str, FieldReading] = {"predicted": predicted.read} if predicted else {}
    if coding.output == "score":
        outputs |= _positive_score(main, scored, predicted, coding, options)
    elif roles.class_scores:
        columns = [_scores(staged, column, options) for column in roles.class_scores.values()]
        for column in columns[:5]:
            column.check_probabilities()
        outputs["scores"] = partial(_read_matrix, columns)
    elif roles.scores:
        outputs["scores"] = partial(_read_cells, staged, _score_cells(roles), _class_scores)
    elif roles.score:
        findings.note(f"Column {roles.score} was not used: a multiclass model needs one score a class.")
        roles.score = None
    if options.threshold is not None and "score" not in outputs:
        findings.note("--threshold was not used: it needs the score of a binary model.")
    elif options.threshold is not None and predicted:
        findings.note(
            f"The classes in column {roles.predicted} stand. To decide by --threshold, add --predicted ''."
        )
    matrix_classes = tuple(roles.class_scores) if "scores" in outputs else ()
    return Meaning(
        coding, outputs, label.read if label else None, matrix_classes, len(scored), bool(roles.scores)
    )


def _scores(staged: StagedTable, column: SourceColumn, options: FileOptions) -> NumberColumn:
    return NumberColumn(staged, column, options, fractions=options.score_type != "raw")


def _positive_score(
    main: StagedFile,
    scored: list[str],
    predicted: CategoryColumn | None,
    coding: ClassCoding,
    options: FileOptions,
) -> dict[str, FieldReading]:
    """The one score of a binary model. Where both classes have one, it is the positive class's."""
    staged, roles = main
    wanted = coding.positive or "1"
    positive = next((name for name in scored if same_binary_class(name, wanted)), "")
    if scored and not positive:
        raise FileError(
            f"{staged.name} has scores for {shown(scored)} and none for {shown(wanted)}: "
            "name one of those with --positive, or one column with --score"
        )
    if roles.scores:
        return {
            "score": partial(
                _read_cells, staged, _score_cells(roles), lambda *texts: _class_scores(*texts).get(positive)
            )
        }
    if not (column := roles.class_scores.get(positive, roles.score)):
        return {}
    score = _scores(staged, column, options)
    if roles.score and not options.score:
        checks.check_score_is_positives(staged, score, predicted, coding)
    score.check_probabilities()
    return {"score": score.read_with_gaps}


def _score_cells(roles: ColumnRoles) -> list[SourceColumn]:
    return [column for column in (roles.scores, roles.classes) if column]


def _classes_in_cells(file: StagedFile) -> list[str]:
    """The classes that have a score in the first rows of a column of lists or mappings."""
    found: dict[str, Any] = {}
    for texts in zip(*map(file.table.sample, _score_cells(file.roles)), strict=False):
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
    return {name: loose_number(score) if isinstance(score, str) else score for name, score in scores.items()}


def _read_matrix(columns: list[NumberColumn], block: RowBlock) -> NDArray[Any]:
    fetched = block.fetch(*(column.sql for column in columns))
    matrix = np.column_stack([column.read(block, raw) for column, raw in zip(columns, fetched, strict=True)])
    gaps = np.isnan(matrix)
    for index in np.flatnonzero(gaps.any(axis=1) & ~gaps.all(axis=1)).tolist():
        block.refuse(index, columns[gaps[index].argmax()].column, None, "give a score for every class")
    return with_gaps(matrix, np.asarray(gaps.all(axis=1)))


def _read_cells(
    staged: StagedTable, columns: list[SourceColumn], parse: Callable[..., Any], block: RowBlock
) -> NDArray[Any]:
    """`parse` gets a row's cell of each column, if that of the first is not empty."""
    values = []
    for index, texts in enumerate(zip(*(block.texts(staged.text(each)) for each in columns), strict=True)):
        try:
            values.append(None if is_no_value(texts[0]) else parse(*texts))
        except ValueError as error:
            values.append(None)
            block.refuse(index, columns[0], texts[0], str(error))
    return objects(values)
