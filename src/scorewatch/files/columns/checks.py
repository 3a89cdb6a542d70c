"""Stop where a column is missing, or where its values say that its name misleads."""

from scorewatch.config import same_binary_class
from scorewatch.events import binary_spelling, shown
from scorewatch.files import names
from scorewatch.files.columns import cells
from scorewatch.files.columns.class_columns import class_of, holds_numbers
from scorewatch.files.columns.classes import CategoryColumn, ClassCoding
from scorewatch.files.columns.numbers import NumberColumn
from scorewatch.files.columns.roles import ColumnRoles
from scorewatch.files.findings import FileError
from scorewatch.files.options import FileOptions
from scorewatch.files.readers import SourceTable, StagedTable

_GRADES = {*"012345", "True", "False"}
# With fewer negative predictions, any pattern may be chance.
_FEWEST_NEGATIVES = 10


def check_score_is_positives(
    staged: StagedTable, scores: NumberColumn, predicted: CategoryColumn | None, coding: ClassCoding
) -> None:
    score = scores.column
    name, suffix = staged.name, class_of(score)
    otherwise = f"or --score {score} if a high score does mean positive"
    if suffix and any(same_binary_class(suffix, own) and not side for own, side in coding.sides.items()):
        raise FileError(
            f"{name}: column {score} looks like the score of the negative class: pass --positive "
            f"{shown(suffix)} if it is, {otherwise}"
        )
    if predicted and (what := _other_meaning(scores, predicted, coding)):
        raise FileError(
            f"{name}: beside the classes in column {predicted.column}, column {score} looks like "
            f"{what}: pass --score '' to leave it out, {otherwise}"
        )


def _other_meaning(score: NumberColumn, predicted: CategoryColumn, coding: ClassCoding) -> str | None:
    staged = predicted.staged
    sides = {text: coding.sides.get(name, name) for text, name in predicted.meanings.items()}
    (_, low_positive, high_positive, _), (negatives, low_negative, _, usual_negative) = (
        staged.one(
            f"count(*), min({score.sql}), max({score.sql}), avg({score.sql})",
            f"list_contains(?::VARCHAR[], {staged.text(predicted.column)}) AND isfinite({score.sql})",
            [[text for text, side in sides.items() if side == wanted]],
        )
        for wanted in (True, False)
    )
    if low_positive is None or negatives < _FEWEST_NEGATIVES:
        return None
    if high_positive < low_negative:
        return "the score of the negative class"
    are_halves = min(low_positive, low_negative) >= 0.5 and max(high_positive, usual_negative) <= 1
    if are_halves and usual_negative > low_positive:
        return "the confidence in whichever class was predicted"
    return None


def check_roles(
    tables: list[SourceTable], all_roles: list[ColumnRoles], options: FileOptions, needs_both: bool
) -> None:
    """Stop if a column that the command needs was not found."""
    table, roles, is_alone = tables[0], all_roles[0], len(tables) == 1
    if not roles.outputs and not ((roles.label or roles.item) and is_alone and not needs_both):
        raise FileError(
            f"{table.name} has no column of scores or predictions by a usual name: give --score, "
            f"--score-prefix, --predicted or --value one of {table.listing()}"
        )
    if not roles.outputs and not roles.id:
        raise FileError(
            f"{table.name} has labels, but no id or prediction by a usual name: give --id, --score or "
            f"--predicted one of {table.listing()}"
        )
    if needs_both and is_alone and not roles.label:
        raise FileError(
            f"{table.name} has no column of labels by a usual name: name a file of them with --labels, or "
            f"give --label one of {table.listing()}"
        )
    if options.label is None:
        _check_no_grades_are_missed(tables[-1], all_roles[-1])


def check_labels_are_items(table: SourceTable, roles: ColumnRoles) -> None:
    """A list of grades, one a rank, would be read as the items 0 and 1, and every query as missed."""
    if roles.item or not roles.label:
        return
    sample = [text for text in table.sample(roles.label) if text.startswith("[")]
    lists = {text: [cells.name(item) for item in cells.listed_items([text])] for text in sample}
    repeating = [text for text, items in lists.items() if len(set(items)) < len(items)]
    if repeating and all(_GRADES.issuperset(items) for items in lists.values()):
        raise FileError(
            f"{table.name}: column {roles.label} has {shown(repeating[0])}, which looks like one grade "
            "a rank: give the relevant items, each once, or a mapping of item to relevance"
        )


def _check_no_grades_are_missed(table: SourceTable, roles: ColumnRoles) -> None:
    """Items with no relevance beside them are all relevant, which a column by an unusual name may deny."""
    if not roles.item or roles.label or roles.outputs:
        return
    for column in table.columns:
        if not column.name or column in roles.columns() or names.key(column.name).endswith("id"):
            continue
        sample = table.sample(column)
        if holds_numbers(table, column) or (sample and None not in map(binary_spelling, sample)):
            raise FileError(
                f"{table.name}: column {column} may be the relevance: pass --label {column} if it is, or "
                "--label '' if every item in the file is relevant"
            )
