"""Which columns join a file of labels to its predictions. Names suggest them, and values check them."""

import re
from collections import defaultdict
from collections.abc import Collection
from itertools import product

from scorewatch.files import names
from scorewatch.files.columns.picker import ColumnPicker
from scorewatch.files.findings import FileError
from scorewatch.files.options import FileOptions
from scorewatch.files.readers import Column, Table
from scorewatch.files.readers.database import plain_id

# A column of the predictions, and one of the labels.
Pair = tuple[Column, Column]
_MOSTLY = 0.9


def id_like(table: Table, also: Collection[str] = ()) -> list[Column]:
    """The columns with a usual name for an id, and the unique ones named like an id or one of `also`."""

    def is_id(column: Column) -> bool:
        if (key := names.key(column.name)) in names.ANY_ID or column == table.row_names:
            return True
        sample = table.sample(column) if key in also or names.is_id_like(column.name) else []
        return len(set(sample)) > _MOSTLY * len(sample)

    return list(filter(is_id, table.columns))


def counts_rows(table: Table, column: Column | None) -> bool:
    """Whether a column only numbers the rows, from 0 or 1."""
    sample = table.sample(column) if column else []
    return any(sample == list(map(str, range(start, start + len(sample)))) for start in (0, 1))


def join_keys(
    main: ColumnPicker, labels: ColumnPicker, key: list[Column], tiers: names.Tiers, options: FileOptions
) -> tuple[list[Column], list[Column]]:
    """`key` is that of the predictions, if it is known. Files that pair by position get none."""
    given, tables = options.label_id or options.id, (main.table, labels.table)
    if "" in given:
        _check_same_order(*tables)
        return [], []
    if max(len(given), 1) != max(len(options.id), 1):
        raise FileError("the two keys differ in length: give --id and --label-id equally often")
    if len(given) > 1:
        return key, labels.key(given, "--label-id", ())
    id = key[0] if key else None
    if not options.label_id and id and (same := labels.table.find(id.name)):
        rivals = [
            each for each in labels.candidates(names.ID[:1]) if names.key(same.name) == "id" and each != same
        ]
        label_id = labels.only([*rivals, same], "--label-id")
    else:
        label_id = labels.take(next(iter(options.label_id), None), "--label-id", tiers)
    unknown = [column for column in labels.free if names.key(column.name) not in names.KNOWN]
    shared = [
        each for each in ([label_id] if label_id else unknown) if main.table.find(each.name) in main.free
    ]
    if not id and len(shared) == 1:
        id, label_id = (
            main.only([main.named(shared[0].name, "--id")], "--id"),
            labels.only(shared, "--label-id"),
        )
    if not id and not label_id:
        are_counted = [counts_rows(table, table.row_names) for table in tables]
        if len(labels.table.columns) == 1 + bool(all(are_counted) and labels.table.row_names):
            return [], []
        if not any(are_counted):
            id, label_id = main.table.row_names, labels.table.row_names
    if id and label_id:
        return [id], [label_id]
    advice = f"give --id one of {main.table.listing()}, and --label-id one of {labels.table.listing()}"
    advice += ". Repeat them for a key of several columns"
    if found := list(_matches(*tables)):
        by_position = ", or --id '' if the rows are in the same order" * all(map(_has_row_names, found))
        advice = f"pass {_flags(found)}{by_position}"
    raise FileError(f"{tables[bool(id)].name} has no id by a usual name to join the labels by: {advice}")


def _has_row_names(pair: Pair) -> bool:
    """Their order proves little, since a data frame that is rebuilt numbers its rows anew."""
    return names.ROW_NAMES in (pair[0].name, pair[1].name)


def _check_same_order(main: Table, labels: Table) -> None:
    for a, b in _matches(main, labels):
        firsts = zip(main.sample(a), labels.sample(b), strict=False)
        is_moved = any(ours.removesuffix(".0") != theirs.removesuffix(".0") for ours, theirs in firsts)
        if is_moved and not _has_row_names((a, b)) and not (counts_rows(main, a) and counts_rows(labels, b)):
            raise FileError(
                f"{main.name} and {labels.name} have the same ids in another order, so their rows cannot be "
                f"paired by position: pass {_flags([(a, b)])}"
            )


def check_no_rival(main: Table, labels: Table, chosen: Pair, options: FileOptions) -> None:
    """Stop if other columns join about as many labels, but to other predictions."""
    if options.id and options.label_id:
        return
    found = _matches(main, labels, chosen)
    own = found.pop(chosen, {})
    # A second pair of columns that agrees with the chosen one settles it.
    for rows in found.values():
        agreements = [bool(rows[label] & own[label]) for label in rows.keys() & own.keys()]
        if sum(agreements) > _MOSTLY * len(agreements):
            return

    def is_rival(a: Column, b: Column) -> bool:
        overrules_flag = (options.id and a != chosen[0]) or (options.label_id and b != chosen[1])
        return not overrules_flag and not _has_row_names((a, b)) and len(found[a, b]) >= _MOSTLY * len(own)

    if rivals := [pair for pair in found if not own or is_rival(*pair)]:
        raise FileError(
            f"the labels of {labels.name} could be joined to {main.name} by other columns than {chosen[0]} "
            f"and {chosen[1]}: pass {_flags([*rivals, chosen] if own else rivals)}"
        )


def _flags(pairs: list[Pair]) -> str:
    return " or ".join(f"--id {id} --label-id {label_id}" for id, label_id in pairs[:4])


def _has_letters(table: Table, column: Column) -> bool:
    return any(re.search(r"[^-+.\deE]", text) for text in table.sample(column))


def _matches(main: Table, labels: Table, chosen: Pair | None = None) -> dict[Pair, dict[int, set[int]]]:
    """For each pair of columns that could join the files, which predictions the first labels meet."""
    ours, theirs = ({names.key(column.name) for column in table.columns} for table in (main, labels))
    sides = [
        list(dict.fromkeys([*(chosen or ())[at : at + 1], *id_like(table, (ours & theirs) - names.KNOWN)]))[
            :8
        ]
        for at, table in enumerate((main, labels))
    ]
    # Reading the predictions is slow, so it is spared where numbers could only be compared with words.
    pairs = [(a, b) for a, b in product(*sides) if _has_letters(main, a) == _has_letters(labels, b)]
    if set(pairs) <= {chosen}:
        return {}
    ids, label_ids = ([plain_id(column.text) for column in side] for side in sides)
    label_rows = labels.fetch(", ".join(label_ids), "true", "LIMIT 200")
    wanted = " OR ".join(f"{sql} IN (SELECT unnest($1::VARCHAR[]))" for sql in ids)
    # As a set, since a row that comes again is the same prediction.
    rows = set(
        main.fetch(
            ", ".join(ids), wanted, "LIMIT 100000", list({id for row in label_rows for id in row if id})
        )
    )
    found = {}
    for (ours_at, a), (theirs_at, b) in product(*map(enumerate, sides)):
        owners = defaultdict(set)
        for number, row in enumerate(rows):
            owners[row[ours_at] or ""].add(number)
        met = {at: owners[row[theirs_at]] for at, row in enumerate(label_rows) if row[theirs_at] in owners}
        # Under one name in both files, an id may well stand for several rows, as one for each version.
        is_key = a.name == b.name or len(met) >= _MOSTLY * sum(map(len, met.values()))
        if met and ((is_key and len(met) >= len(label_rows) / 4) or (a, b) == chosen):
            found[a, b] = met
    return found
