"""Which columns join a file of labels to its predictions. Names suggest them, and values check them."""

import re
from collections import defaultdict
from collections.abc import Collection
from itertools import product

from scorewatch.files import names
from scorewatch.files.columns.picker import ColumnPicker
from scorewatch.files.findings import FileError
from scorewatch.files.options import FileOptions
from scorewatch.files.readers import SourceColumn, SourceTable
from scorewatch.files.readers.staging import plain_id

# A column of the predictions, and one of the labels.
Pair = tuple[SourceColumn, SourceColumn]
_MOSTLY = 0.9


def take_id(
    picker: ColumnPicker, given: tuple[str, ...], flag: str, tiers: names.Tiers
) -> SourceColumn | None:
    """Several columns make one key, with "|" between their values."""
    if len(given) < 2:
        return picker.take(given[0] if given else None, flag, tiers)
    parts = [picker.named(name, flag) for name in given]
    return SourceColumn(" + ".join(part.name for part in parts), " || '|' || ".join(map(_key_part, parts)))


def _key_part(column: SourceColumn) -> str:
    """The same text for one number or one time, whether a file holds it as text or typed."""
    text = f"{column.sql}::VARCHAR"
    time = f"replace((try_cast({text} AS TIMESTAMPTZ)::TIMESTAMP)::VARCHAR, ' 00:00:00', '')"
    time = rf"CASE WHEN regexp_matches({text}, '^\d{{4}}-\d\d-\d\d[T ]') THEN {time} END"
    return rf"regexp_replace(coalesce({time}, {plain_id(text)}), '[|\\]', '\\\0', 'g')"


def id_like(table: SourceTable, also: Collection[str] = ()) -> list[SourceColumn]:
    """The columns with a usual name for an id, and the unique ones named like an id or one of `also`."""

    def is_id(column: SourceColumn) -> bool:
        if (key := names.key(column.name)) in names.ANY_ID or column == table.row_names:
            return True
        sample = table.sample(column) if key in also or names.is_id_like(column.name) else []
        return len(set(sample)) > _MOSTLY * len(sample)

    return list(filter(is_id, table.columns))


def counts_rows(table: SourceTable, column: SourceColumn | None) -> bool:
    """Whether a column only numbers the rows, from 0 or 1."""
    sample = table.sample(column) if column else []
    return any(sample == list(map(str, range(start, start + len(sample)))) for start in (0, 1))


def join_columns(
    main: ColumnPicker,
    labels: ColumnPicker,
    id: SourceColumn | None,
    tiers: names.Tiers,
    options: FileOptions,
) -> Pair | None:
    """`id` is that of the predictions, if it is known. Returns None for files that pair by position."""
    given, tables = options.label_id or options.id, (main.table, labels.table)
    if "" in given:
        _check_same_order(*tables)
        return None
    if max(len(given), 1) != max(len(options.id), 1):
        raise FileError("the two keys differ in length: give --id and --label-id equally often")
    if options.label_id or len(given) > 1:
        label_id = take_id(labels, given, "--label-id", ())
    elif same := id and labels.table.find(id.name):
        rivals = [
            each for each in labels.candidates(names.ID[:1]) if names.key(same.name) == "id" and each != same
        ]
        label_id = labels.only([*rivals, same], "--label-id")
    else:
        label_id = labels.only(labels.candidates(tiers), "--label-id")
    unknown = [column for column in labels.free if names.key(column.name) not in names.KNOWN]
    shared = [
        each
        for each in ([label_id] if label_id else unknown)
        if not id and main.table.find(each.name) in main.free
    ]
    if len(shared) == 1:
        label_id, id = (
            labels.only(shared, "--label-id"),
            main.only([main.named(shared[0].name, "--id")], "--id"),
        )
    if not id and not label_id:
        are_counted = [counts_rows(table, table.row_names) for table in tables]
        if len(labels.table.columns) == 1 + bool(all(are_counted) and labels.table.row_names):
            return None
        if not any(are_counted):
            id, label_id = main.table.row_names, labels.table.row_names
    if id and label_id:
        return id, label_id
    advice = f"give --id one of {main.table.listing()}, and --label-id one of {labels.table.listing()}"
    advice += ". Repeat them for a key of several columns"
    if found := list(_matches(*tables)):
        by_position = ", or --id '' if the rows are in the same order" * all(map(_has_row_names, found))
        advice = f"pass {_flags(found)}{by_position}"
    raise FileError(f"{tables[bool(id)].name} has no id by a usual name to join the labels by: {advice}")


def _has_row_names(pair: Pair) -> bool:
    """Their order proves little, since a data frame that is rebuilt numbers its rows anew."""
    return names.ROW_NAMES in (pair[0].name, pair[1].name)


def _check_same_order(main: SourceTable, labels: SourceTable) -> None:
    for a, b in _matches(main, labels):
        firsts = zip(main.sample(a), labels.sample(b), strict=False)
        is_moved = any(ours.removesuffix(".0") != theirs.removesuffix(".0") for ours, theirs in firsts)
        if is_moved and not _has_row_names((a, b)) and not (counts_rows(main, a) and counts_rows(labels, b)):
            raise FileError(
                f"{main.name} and {labels.name} have the same ids in another order, so their rows cannot be "
                f"paired by position: pass {_flags([(a, b)])}"
            )


def check_no_rival(main: SourceTable, labels: SourceTable, chosen: Pair, options: FileOptions) -> None:
    """Stop if other columns join about as many labels, but to other predictions."""
    if options.id and (options.label_id or options.id[1:]):
        return
    found = _matches(main, labels, chosen)
    own = found.pop(chosen, {})
    # A second pair of columns that agrees with the chosen one settles it.
    for rows in found.values():
        agreements = [bool(rows[label] & own[label]) for label in rows.keys() & own.keys()]
        if sum(agreements) > _MOSTLY * len(agreements):
            return

    def is_rival(a: SourceColumn, b: SourceColumn) -> bool:
        overrules_flag = (options.id and a != chosen[0]) or (options.label_id and b != chosen[1])
        return not overrules_flag and not _has_row_names((a, b)) and len(found[a, b]) >= _MOSTLY * len(own)

    if rivals := [pair for pair in found if not own or is_rival(*pair)]:
        raise FileError(
            f"the labels of {labels.name} could be joined to {main.name} by other columns than {chosen[0]} "
            f"and {chosen[1]}: pass {_flags([*rivals, chosen] if own else rivals)}"
        )


def _flags(pairs: list[Pair]) -> str:
    return " or ".join(f"--id {id} --label-id {label_id}" for id, label_id in pairs[:4])


def _has_letters(table: SourceTable, column: SourceColumn) -> bool:
    return any(re.search(r"[^-+.\deE]", text) for text in table.sample(column))


def _matches(
    main: SourceTable, labels: SourceTable, chosen: Pair | None = None
) -> dict[Pair, dict[int, set[int]]]:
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
    ids, label_ids = ([plain_id(f"{column.sql}::VARCHAR") for column in side] for side in sides)
    label_rows = labels.rows(label_ids, "true", 200)
    wanted = " OR ".join(f"{sql} IN (SELECT unnest($1::VARCHAR[]))" for sql in ids)
    # As a set, since a row that comes again is the same prediction.
    rows = set(main.rows(ids, wanted, 100_000, [list({id for row in label_rows for id in row if id})]))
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
