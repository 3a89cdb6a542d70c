"""The readers of a multilabel log's scores and labels."""

from functools import lru_cache, partial
from typing import Any

from scorewatch.events import shown
from scorewatch.files.batches import objects
from scorewatch.files.checks import check_probabilities
from scorewatch.files.columns import cells
from scorewatch.files.columns.classes import ClassCoding
from scorewatch.files.columns.tags import is_pattern
from scorewatch.files.fields import (
    FieldReading,
    Fields,
    class_scores,
    classes_in_cells,
    read_cells,
    read_matrix,
)
from scorewatch.files.findings import FileError
from scorewatch.files.options import FileOptions
from scorewatch.files.readers import Column
from scorewatch.files.staged import StagedFile

_SETS_KEPT = 10_000
# Not -1, which often stands for a tag that was not judged.
_MARKS = dict.fromkeys(("1", "1.0", "true", "yes"), True) | dict.fromkeys(("0", "0.0", "false", "no"), False)


def of_tags(main: StagedFile, labels: StagedFile, options: FileOptions) -> Fields:
    roles, outputs = main.roles, dict[str, FieldReading]()
    lists = [column for column in (roles.scores, roles.classes) if column]
    scored = list(roles.class_scores) or classes_in_cells(main, lists)
    for column in list(roles.class_scores.values())[:5]:
        check_probabilities(main, column, options)
    if roles.class_scores:
        outputs["tags"] = partial(read_matrix, main)
    elif lists:
        outputs["tags"] = partial(read_cells, lists, _tag_scores)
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
    return {tag: score for tag, score in class_scores(*texts).items() if score is not None}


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
    # A header is often in another case than the cells, and has _ for a space.
    spelled = {_as_header(tag): tag for tag in scored}
    if column.name == options.label and is_pattern(column.name) and sample:
        judged = set(map(_as_header, cells.nested(sample[0])))
        if lacking_tags := [tag for tag in scored if _as_header(tag) not in judged]:
            raise FileError(
                f"{file.name} has no column like {column} for the tag {shown(lacking_tags[0])}, which would "
                "never be true: add one, or leave its scores out of --tags"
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
        elif (
            isinstance(found, list)
            and len({*map(str, found)}) < len(found)
            and {*map(str, found)} <= _MARKS.keys()
        ):
            raise ValueError("give the names of the tags, or name the tag of each 1 and 0 with --classes")
        found = found if isinstance(found, dict) else dict.fromkeys(map(_tag_name, found), 1)
        if odd := [tag for tag, own in found.items() if str(own).casefold() not in _MARKS]:
            raise ValueError(f"give 1 or 0 for the tag {shown(odd[0])}")
        true = (tag for tag, own in found.items() if _MARKS[str(own).casefold()])
        return [tag if tag in scored else spelled.get(_as_header(tag), tag) for tag in true]

    return partial(read_cells, [column], parse, blank=[] if options.blank_tags == "none" else None)


def _tag_name(item: Any) -> str:
    if not isinstance(item, str | int | float) or isinstance(item, bool):
        raise ValueError("give the names of the tags")
    return cells.name(str(item))


def _as_header(tag: str) -> str:
    return tag.casefold().replace(" ", "_")
