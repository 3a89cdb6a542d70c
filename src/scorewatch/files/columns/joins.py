"""Which columns join a file of labels to its predictions. Names suggest them, and values check them."""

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


def id_like(table: SourceTable) -> list[SourceColumn]:
    """The columns that are named like an id, and whose first values are nearly all different."""
    named = [each for each in table.columns if names.is_id_like(each.name) or each == table.row_names]
    return [column for column in named if _is_distinct(table.sample(column))]


def _is_distinct(sample: list[str]) -> bool:
    return len(set(sample)) > _MOSTLY * len(sample)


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
    given = options.label_id or options.id
    if "" in given:
        # The order of row names may differ by chance: a data frame that is rebuilt numbers its rows anew.
        links = [
            pair
            for pair in _matches(main.table, labels.table)
            if names.ROW_NAMES not in (pair[0].name, pair[1].name)
        ]
        if moved := [
            (a, b) for a, b in links if _in_another_order(main.table.sample(a), labels.table.sample(b))
        ]:
            raise FileError(
                f"{main.table.name} and {labels.table.name} have the same ids in another order, so their "
                f"rows cannot be paired by position: pass {_flags(moved)}"
            )
        return None
    if options.label_id or len(given) > 1:
        label_id = take_id(labels, given, "--label-id", ())
    else:
        same = labels.table.find(id.name) if id else None
        label_id = labels.only([same] if same else labels.candidates(tiers), "--label-id")
    if not id:
        unknown = [column for column in labels.free if names.key(column.name) not in names.KNOWN]
        shared = [each for each in ([label_id] if label_id else unknown) if main.table.find(each.name)]
        if len(shared) == 1:
            label_id = labels.only(shared, "--label-id")
            id = main.only([main.named(shared[0].name, "--id")], "--id")
    if not id and not label_id:
        is_counted = [counts_rows(each.table, each.table.row_names) for each in (main, labels)]
        if len(labels.table.columns) == 1 or (
            all(is_counted) and labels.table.row_names and len(labels.table.columns) == 2
        ):
            return None
        if not any(is_counted):
            id, label_id = main.table.row_names, labels.table.row_names
    if not id or not label_id:
        raise _no_id(main.table, labels.table, labels.table if id else main.table)
    if max(len(given), 1) != max(len(options.id), 1):
        raise FileError("the two keys differ in length: give --id and --label-id equally often")
    return id, label_id


def _in_another_order(first: list[str], second: list[str]) -> bool:
    return any(a.removesuffix(".0") != b.removesuffix(".0") for a, b in zip(first, second, strict=False))


def _no_id(main: SourceTable, labels: SourceTable, lacking: SourceTable) -> FileError:
    if found := list(_matches(main, labels)):
        advice = f"pass {_flags(found)}"
        if all(names.ROW_NAMES in (a.name, b.name) for a, b in found):
            advice += ", or --id '' if both files have their rows in the same order"
    else:
        advice = f"give --id one of {main.listing()}, and --label-id one of {labels.listing()}"
    return FileError(f"{lacking.name} has no id by a usual name to join predictions and labels by: {advice}")


def check_no_rival(main: SourceTable, labels: SourceTable, chosen: Pair, options: FileOptions) -> None:
    """Stop if other columns join about as many labels, but to other predictions."""
    if options.id and (options.label_id or options.id[1:]):
        return
    found = _matches(main, labels, chosen)
    own = found.pop(chosen, {})
    # A second pair of columns that agrees with the chosen one settles it.
    if any(len(rows.items() & own.items()) > _MOSTLY * len(rows) for rows in found.values()):
        return
    rivals = [
        (a, b)
        for (a, b), rows in found.items()
        if not own or len(rows) >= _MOSTLY * len(own)
        if not own or ((a == chosen[0] or not options.id) and (b == chosen[1] or not options.label_id))
    ]
    if rivals:
        raise FileError(
            f"the labels of {labels.name} could be joined to {main.name} by other columns than {chosen[0]} "
            f"and {chosen[1]}: pass {_flags([*rivals, chosen] if own else rivals)}"
        )


def _flags(pairs: list[Pair]) -> str:
    return " or ".join(f"--id {id} --label-id {label_id}" for id, label_id in pairs[:4])


def _matches(
    main: SourceTable, labels: SourceTable, chosen: Pair | None = None
) -> dict[Pair, dict[int, int]]:
    """For each pair of columns that could join the files, which predictions the first labels meet."""
    shared = {names.key(each.name) for each in main.columns} & {
        names.key(each.name) for each in labels.columns
    }
    sides = []
    for place, table in enumerate((main, labels)):
        # With no id at all, any column that both files have may be one.
        others = [
            each
            for each in table.columns
            if names.key(each.name) in shared - names.KNOWN and _is_distinct(table.sample(each))
        ]
        sides.append(list(dict.fromkeys([*([chosen[place]] if chosen else others), *id_like(table)]))[:8])
    if not all(sides) or (chosen and len(sides[0]) == len(sides[1]) == 1):
        return {}
    ours, theirs = ([plain_id(f"{column.sql}::VARCHAR") for column in side] for side in sides)
    label_rows = labels.rows(theirs, "true", 200)
    wanted = " OR ".join(f"{sql} IN (SELECT unnest($1::VARCHAR[]))" for sql in ours)
    rows = main.rows(ours, wanted, 100_000, [list({id for row in label_rows for id in row if id})])
    found = {}
    for (ours_at, a), (theirs_at, b) in product(*map(enumerate, sides)):
        # The rows of several versions share their ids, and count as one.
        owners: dict[str, set[int]] = {}
        for row in rows:
            owners.setdefault(row[ours_at], set()).add(hash(row))
        met = {
            at: owners[row[theirs_at]]
            for at, row in enumerate(label_rows)
            if row[theirs_at] and row[theirs_at] in owners
        }
        is_key = len(met) >= _MOSTLY * sum(map(len, met.values()))
        if met and ((a, b) == chosen or (is_key and len(met) > len(label_rows) / 4)):
            found[a, b] = {at: min(own) for at, own in met.items()}
    return found
