"""Stop where a column's values say that its name misleads, as every number would then be wrong."""

from scorewatch.config import same_binary_class
from scorewatch.events import SCORE_OVERSHOOT, shown
from scorewatch.files import names
from scorewatch.files.columns import cells
from scorewatch.files.columns.categories import Categories
from scorewatch.files.columns.classes import ClassCoding
from scorewatch.files.findings import FileError, counted
from scorewatch.files.options import FileOptions
from scorewatch.files.readers import Column
from scorewatch.files.staged import StagedFile

# Beyond this share, scores outside 0 to 1 are not slips, and the rest would give a biased result.
_STRAY_SHARE = 0.01
# The share of repeated ids that retries and corrections may explain.
_FEW_REPEATS = 0.02
_FEW_TIES = 0.05
# With fewer, any pattern may be chance.
_FEWEST_NEGATIVES, _FEWEST_SCORES = 10, 20


def check_probabilities(file: StagedFile, column: Column, options: FileOptions) -> None:
    if options.score_type == "raw":
        return
    outside = f"abs({file.numbers.sql(column)} - 0.5) BETWEEN {0.5 + SCORE_OVERSHOOT} AND 1e308"
    if (strays := file.table.count(outside)) > 1:
        numbers = file.table.count(f"{file.numbers.sql(column)} IS NOT NULL")
        if strays > numbers * _STRAY_SHARE:
            raise FileError(
                f"{file.table.cite(column, outside)}, and {strays:,} of its {numbers:,} values are not "
                'probabilities: pass --score-type raw (the setting is score_type = "raw"), or name '
                f"another column with --score, or pass --value {column} if they are amounts"
            )


def check_score_is_positives(
    file: StagedFile, score: Column, predicted: Categories | None, coding: ClassCoding, *, is_named: bool
) -> None:
    """A score that no flag named may be the negative class's, or the confidence in the predicted class."""
    otherwise = f"--score {score} if a high score does mean positive"
    if is_named:
        return
    if not predicted:
        _check_is_no_confidence(file, score, coding, otherwise)
    match = names.CLASS_SCORE.fullmatch(score.name)
    suffix = match[match.lastindex or 0] if match else ""
    if any(same_binary_class(suffix, own) and not side for own, side in coding.sides.items()):
        raise FileError(
            f"{file.name}: column {score} looks like the score of the negative class: pass --positive "
            f"{shown(suffix)} if it is, or {otherwise}"
        )
    if predicted and (what := _other_meaning(file, file.numbers.sql(score), predicted, coding)):
        raise FileError(
            f"{file.name}: beside the classes in column {predicted.column}, column {score} looks like "
            f"{what}: pass --score '' to leave it out, or {otherwise}"
        )


def _other_meaning(file: StagedFile, score: str, predicted: Categories, coding: ClassCoding) -> str | None:
    sides = {text: coding.sides.get(name, name) for text, name in predicted.meanings.items()}
    (_, low_positive, high_positive, _), (negatives, low_negative, _, usual_negative) = (
        file.table.fetch(
            f"count(*), min({score}), max({score}), avg({score})",
            f"list_contains(?::VARCHAR[], {predicted.column.text}) AND isfinite({score})",
            "",
            [text for text, side in sides.items() if side == wanted],
        )[0]
        for wanted in (True, False)
    )
    if low_positive is None or negatives < _FEWEST_NEGATIVES:
        return None
    if high_positive < low_negative:
        return "the score of the negative class"
    are_halves = min(low_positive, low_negative) >= 0.5 and max(high_positive, usual_negative) <= 1
    return (
        "the confidence in whichever class was predicted"
        if are_halves and usual_negative > low_positive
        else None
    )


def _check_is_no_confidence(file: StagedFile, score: Column, coding: ClassCoding, otherwise: str) -> None:
    """Of two classes, the one that is chosen never has less than half of the probability."""
    table, sample = file.table, file.table.sample(score)
    if len(set(sample)) < 3 or table.cite(score, f"{file.numbers.sql(score)} NOT BETWEEN 0.5 AND 1"):
        return
    classes = set(map(str.casefold, coding.sides))
    unused = (each for each in table.columns if each not in file.roles.columns())
    own = {each: {cells.name(text).casefold() for text in table.sample(each)} for each in unused}
    two_valued = (each for each in own if len(own[each]) == 2)
    column = next(
        (each for each in two_valued if own[each] <= classes or names.key(each.name) in names.ANY_LABEL), None
    )
    if column or len(sample) >= _FEWEST_SCORES:
        raise FileError(
            f"{file.name}: column {score} is never below 0.5, like a confidence in the predicted class: "
            f"pass --predicted {column or 'COLUMN'} --score '' if it is, or {otherwise}"
        )


def check_few_ties(file: StagedFile, score: Column, options: FileOptions) -> None:
    """Of a ranking in long form, whose tied items are put in the order of their names."""
    assert file.ids
    depth, number = max(options.k, default=10), file.numbers.sql(score)
    order = f"OVER (PARTITION BY {file.ids.with_version(file.roles.version)} ORDER BY {number} DESC)"
    places = file.table.select(
        f"{number} = lead({number}) {order} AS is_tied, row_number() {order} AS nth", f"{number} IS NOT NULL"
    )
    query = f"SELECT avg(is_tied::INT) FROM ({places}) WHERE nth <= {depth}"
    ((share,),) = file.table.database.execute(query).fetchall()
    if (share or 0) <= _FEW_TIES:
        return
    found = f"{file.name}: {share:.0%} of the first {depth} places tie with the next item's score"
    # A TREC run is ordered so by definition.
    if not options.score and not file.table.find("Q0"):
        raise FileError(
            f"{found}, so the order is unknown: give the order that was served with --rank, or pass "
            f"--score {score} to order ties by item name, as trec_eval does"
        )
    file.table.findings.note(f"{found}. Ties go by item name, as in trec_eval.")


def check_unique(main: StagedFile, labels: StagedFile) -> None:
    """Stop where the id is a customer's, say, who was scored many times."""
    if not main.ids or main.roles.item or not main.roles.outputs:
        return
    found = different_predictions(main)
    if not found and labels is not main and _labels_share_times(main, labels) and labels.roles.label:
        found = _repeats(labels, [labels.roles.label], labels.has_label, "labels")
    if not found:
        return
    # The time may complete the key, and so may any unused column of both files.
    unused = [each for each in main.table.columns if labels is not main and each not in main.roles.columns()]
    shared = {each.name for each in labels.table.columns} - {
        names.ROW_NAMES,
        *(own.name for own in main.roles.key),
    }
    if others := [each for each in (main.roles.timestamp, *unused) if each and each.name in shared]:
        way_out = f"pass {main.ids.flags} --id {others[0]} if these together name a prediction"
    elif labels is main and main.roles.label:
        way_out = "pass --id '' if each row is a prediction of its own"
    else:
        way_out = "add a column that tells them apart, and repeat --id for each column of the key"
    raise FileError(f"{found}: {way_out}")


def different_predictions(file: StagedFile) -> str | None:
    """In words, if more than a few ids have several."""
    outputs = file.roles.outputs[:3]
    return _repeats(file, outputs, file.has_prediction, "predictions") if outputs else None


def _repeats(file: StagedFile, answers: list[Column], where: str, what: str) -> str | None:
    if not (ids := file.ids) or not ids.repeats:
        return None
    key, answer = ids.with_version(file.roles.version), ", ".join(each.field for each in answers)
    ((keys, different),) = file.table.fetch(
        f"count(DISTINCT hash({key})), count(DISTINCT hash({key}, {answer}))",
        f"{ids.sql} IS NOT NULL AND ({where})",
    )
    if different - keys <= max(1, different * _FEW_REPEATS):
        return None
    return (
        f"{file.name} has {different:,} different {what} for {counted(keys, 'id')} in column {ids.column}"
        f"{ids.cite_repeat(file.roles.version)}, so a prediction could get the wrong label"
    )


def _labels_share_times(main: StagedFile, labels: StagedFile) -> bool:
    """Whether labels carry their predictions' own times, so that a later one is no correction."""
    ours, theirs = main.roles.timestamp, labels.roles.label_timestamp
    if not (ours and theirs and main.ids and labels.ids and ours.name == theirs.name and labels.ids.repeats):
        return False
    keys = labels.table.select(f"hash({labels.ids.sql}, {theirs.text})")
    return main.table.count(f"hash({main.ids.sql}, {ours.text}) IN ({keys})") > main.table.rows / 2


def check_labels_meet(main: StagedFile, labels: StagedFile, *, must: bool = False) -> None:
    """Warn of the labels whose id no prediction has. With `must`, stop if that is all of them."""
    if not (main.ids and labels.ids):
        return
    ours, theirs = main.ids.distinct(main.has_prediction), labels.ids.distinct(labels.has_label)
    query = "SELECT count(*), arg_min(a.id, a.place) FROM {} a ANTI JOIN {} b USING (id)".format
    ((count, stray),) = main.table.database.execute(query(theirs, ours)).fetchall()
    if not count:
        return
    ((_, waiting),) = main.table.database.execute(query(ours, theirs)).fetchall()
    example = waiting or min(main.table.sample(main.ids.column), default=None)
    message = (
        f"{counted(count, 'label')} met no prediction: {labels.name} has the id {shown(stray)}, and "
        f"{main.name} has ids such as {shown(example)}. Check that both write their ids alike and "
        "cover the same period, or name other columns with --id and --label-id."
    )
    if must and (count,) == main.table.database.execute(f"SELECT count(*) FROM {theirs}").fetchone():
        raise FileError(message)
    main.table.findings.warn("unmatched_labels", message)


def warn_of_invented_ids(main: StagedFile, candidates: list[Column]) -> None:
    has_id = f"{main.ids.sql} IS NOT NULL" if main.ids else "false"
    if rows := main.table.count(f"({main.has_prediction}) AND NOT ({has_id} OR {main.has_label})"):
        flags = " or ".join(f"--id {column}" for column in candidates if column not in main.roles.key)
        main.table.findings.warn(
            "invented_ids",
            f"{main.name} has {counted(rows, 'prediction')} with no id and no label. They get made-up "
            f"ids, so NO LABEL CAN EVER MEET THEM. If labels will come, send the file with {flags or 'ids'} "
            "under another --model, or after deleting this one. If none will, --id '' says so.",
        )
