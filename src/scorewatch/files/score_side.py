"""Stop where a binary model's one score is not the positive class's, as every curve would be wrong."""

from scorewatch.config import same_binary_class
from scorewatch.events import shown
from scorewatch.files.class_columns import class_of
from scorewatch.files.classes import Names, Task
from scorewatch.files.findings import FileError
from scorewatch.files.numbers import Numbers
from scorewatch.files.rows import RowReader

# With fewer negative predictions, any pattern may be chance.
_FEWEST_NEGATIVES = 10


def check_side(reader: RowReader, task: Task) -> None:
    assert reader.score
    score = reader.score.column
    name, suffix = reader.staged.name, class_of(score)
    otherwise = f"or --score {score} if a high score does mean positive"
    if suffix and any(same_binary_class(suffix, own) and not side for own, side in task.sides.items()):
        raise FileError(
            f"{name}: column {score} looks like the score of the negative class: pass --positive "
            f"{shown(suffix)} if it is, {otherwise}"
        )
    if reader.predicted and (what := _other_meaning(reader.score, reader.predicted, task)):
        raise FileError(
            f"{name}: beside the classes in column {reader.predicted.column}, column {score} looks like "
            f"{what}: pass --score '' to leave it out, {otherwise}"
        )


def _other_meaning(score: Numbers, predicted: Names, task: Task) -> str | None:
    staged = predicted.staged
    sides = {text: task.sides.get(name, name) for text, name in predicted.meanings.items()}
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
