"""Check that a log's ids do what ids are for: each names one prediction, and its label can find it."""

from scorewatch.events import shown
from scorewatch.files.findings import FileError, counted
from scorewatch.files.readers import SourceColumn
from scorewatch.files.rows import EventReader

# The share of repeats that retries and corrections may explain.
_FEW_REPEATS = 0.02


def check_unique(main: EventReader, labels: EventReader, others: list[SourceColumn], is_named: bool) -> None:
    """Stop where the id is a customer's, say, who was scored many times. If a flag named it, only warn.

    `others` are the columns that might complete the key.
    """
    if not main.ids or main.roles.item or not main.roles.outputs:
        return
    found = _repeats(main, main.roles.outputs[:3], main.has_prediction, "predictions")
    if not found and labels is not main and _labels_share_times(main, labels) and labels.roles.label:
        found = _repeats(labels, [labels.roles.label], labels.has_label, "labels")
    if not found:
        return
    id = main.ids.column
    if others:
        way_out = f"pass --id {id} --id {others[0]} if the two together name a prediction"
    elif labels is main and main.roles.label:
        way_out = "pass --id '' if each row is a prediction of its own"
    else:
        way_out = "add a column that tells them apart, and repeat --id for each column of the key"
    if not is_named:
        raise FileError(f"{found}: {way_out}, or pass --id {id} to count each id once")
    main.staged.findings.warn("repeated_ids", f"{found}. Each id counts once: {way_out}.")


def _repeats(reader: EventReader, answers: list[SourceColumn], where: str, what: str) -> str | None:
    staged, ids, version = reader.staged, reader.ids, reader.roles.version
    if not ids or not ids.repeats:
        return None
    key = ", ".join([ids.sql, *([staged.field(version)] if version else [])])
    keys, different = staged.one(
        f"count(DISTINCT hash({key})), count(DISTINCT hash({key}, {', '.join(map(staged.field, answers))}))",
        f"{ids.sql} IS NOT NULL AND ({where})",
    )
    if different - keys <= max(1, different * _FEW_REPEATS):
        return None
    return (
        f"{staged.name} has {different:,} different {what} for {counted(keys, 'id')} in column {ids.column}"
        f"{ids.cite_repeat(version)}, so a prediction could get the wrong label"
    )


def _labels_share_times(main: EventReader, labels: EventReader) -> bool:
    """Whether labels carry their predictions' own times, so that a later one is no correction."""
    ours, theirs = main.roles.timestamp, labels.roles.label_timestamp
    if not (ours and theirs and main.ids and labels.ids and ours.name == theirs.name and labels.ids.repeats):
        return False
    keys = labels.staged.select(f"hash({labels.ids.sql}, {labels.staged.text(theirs)})")
    (shared,) = main.staged.one("count(*)", f"hash({main.ids.sql}, {main.staged.text(ours)}) IN ({keys})")
    return bool(shared > main.staged.rows / 2)


def check_labels_meet(main: EventReader, labels: EventReader, *, must: bool = False) -> None:
    """Warn of the labels whose id no prediction has. With `must`, stop instead."""
    if not (main.ids and labels.ids):
        return
    ours, theirs = main.ids.distinct(main.has_prediction), labels.ids.distinct(labels.has_label)
    query = "SELECT count(*), arg_min(a.id, a.place) FROM {} a ANTI JOIN {} b USING (id)".format
    ((count, stray),) = main.staged.database.execute(query(theirs, ours)).fetchall()
    if not count:
        return
    ((_, waiting),) = main.staged.database.execute(query(ours, theirs)).fetchall()
    example = waiting or min(main.staged.sample(main.ids.column), default=None)
    message = (
        f"{counted(count, 'label')} met no prediction: {labels.staged.name} has the id {shown(stray)}, and "
        f"{main.staged.name} has ids such as {shown(example)}. Check that both write their ids alike and "
        "cover the same period, or name other columns with --id and --label-id."
    )
    if must:
        raise FileError(message)
    main.staged.findings.warn("unmatched_labels", message)


def warn_of_invented_ids(main: EventReader, candidates: list[SourceColumn]) -> None:
    has_id = f"{main.ids.sql} IS NOT NULL" if main.ids else "false"
    if rows := main.staged.one("count(*)", f"({main.has_prediction}) AND NOT ({has_id} OR {main.has_label})")[
        0
    ]:
        flags = " or ".join(f"--id {column}" for column in candidates if column != main.roles.id)
        main.staged.findings.warn(
            "invented_ids",
            f"{main.staged.name} has {counted(rows, 'prediction')} with no id and no label. They get made-up "
            f"ids, so NO LABEL CAN EVER MEET THEM. If labels will come, send the file with {flags or 'ids'} "
            "under another --model, or after deleting this one. If none will, --id '' says so.",
        )
