"""Judge from a ranking file's first rows how its items and their relevance are written."""

from scorewatch.events import binary_spelling, shown
from scorewatch.files import cells, names
from scorewatch.files.class_columns import holds_numbers
from scorewatch.files.findings import FileError
from scorewatch.files.layout import Layout
from scorewatch.files.table import Column, Table

_GRADES = {*"012345", "True", "False"}


def check_labels_are_items(table: Table, layout: Layout) -> None:
    """A list of grades, one a rank, would be read as the items 0 and 1, and every query as missed."""
    if layout.item or not layout.label:
        return
    sample = [text for text in table.sample(layout.label) if text.startswith("[")]
    lists = {text: [cells.name(item) for item in cells.listed_items([text])] for text in sample}
    repeating = [text for text, items in lists.items() if len(set(items)) < len(items)]
    if repeating and all(_GRADES.issuperset(items) for items in lists.values()):
        raise FileError(
            f"{table.name}: column {layout.label} has {shown(repeating[0])}, which looks like one grade "
            "a rank: give the relevant items, each once, or a mapping of item to relevance"
        )


def check_no_grades_are_missed(table: Table, layout: Layout) -> None:
    """Items with no relevance beside them are all relevant, which a column by an unusual name may deny."""
    if not layout.item or layout.label or layout.has_output:
        return
    for column in table.columns:
        if not column.name or column in layout.columns() or names.key(column.name).endswith("id"):
            continue
        sample = table.sample(column)
        if holds_numbers(table, column) or (sample and None not in map(binary_spelling, sample)):
            raise FileError(
                f"{table.name}: column {column} may be the relevance: pass --label {column} if it is, or "
                "--label '' if every item in the file is relevant"
            )


def marks_within_items(tables: list[Table], layouts: list[Layout]) -> tuple[str, str]:
    """For the ranking, by its own items; for the labels, by theirs too."""

    def first_items(table: Table, layout: Layout, lists: Column | None) -> list[str]:
        if layout.item:
            return table.sample(layout.item)
        return cells.listed_items(table.sample(lists)) if lists else []

    served = first_items(tables[0], layouts[0], layouts[0].ranking)
    judged = first_items(tables[-1], layouts[-1], layouts[-1].label)
    return cells.marks_within(served), cells.marks_within(served + judged)
