"""Signs that a multiclass model's classes or scores do not mean what its metrics take them to mean."""

import math
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from scorewatch.counts.totals import EVERY_STATE, Totals
from scorewatch.events import binary_spelling, shown
from scorewatch.stats.arrays import Array, run_starts
from scorewatch.tasks.base import Count, Task
from scorewatch.tasks.checks import grid_of
from scorewatch.tasks.multiclass.tables import CONFUSION, PREDICTED, RANKS, TIES, UNSCORED, class_score_table
from scorewatch.tasks.warnings import LEAST_SHARE_OF_A_CODE, SURE

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?")
_FEWEST_NUMBERS = 20
# With fewer labels a class than this, a class may be absent on one side by chance.
_LABELS_A_CLASS = 3
_LEAST_TIED_SHARE = 0.05
_LEAST_UNSCORED_SHARE = 0.01


def warning_counts(
    scores: Array, owners: Array, places: Array, is_true: Array, lengths: Array
) -> list[Count]:
    """From labelled predictions' scores, best first and end to end, with each one's owner and place."""
    true_scores = np.full(len(lengths), np.nan, scores.dtype)
    true_scores[owners[is_true]] = scores[is_true]
    unscored = np.flatnonzero(np.isnan(true_scores) & (lengths > 0))
    equal = np.flatnonzero(scores == true_scores[owners])
    is_first = run_starts(owners[equal])
    first, last = equal[is_first], equal[np.roll(is_first, -1)]
    first, last = first[first != last], last[first != last]
    return [
        Count(UNSCORED, lengths[unscored], rows=unscored),
        Count(TIES, places[first], rows=owners[first]),
        Count(TIES, TIES.shape[1] + places[last], rows=owners[last]),
    ]


def check(task: Task, totals: Totals) -> Iterator[tuple[str, str]]:
    if not totals.count(*EVERY_STATE):
        return
    (actual, guessed), counts = totals.cells(CONFUSION)
    (decided,), decisions = totals.cells(PREDICTED, *EVERY_STATE)
    labels, predicted = _by_name(task, actual, counts), _by_name(task, decided, decisions)
    top = task.schema.scores
    has_scores = top is not None and len(totals.cells(top.table, *EVERY_STATE).values) > 0
    if not has_scores and (
        message := _not_classes(task, labels, predicted, int(counts[actual == guessed].sum()))
    ):
        yield "not_classes", message
        return
    found = {
        "mixed_codes": _mixed_codes(task, totals, labels, predicted),
        "two_class_scores": _two_classes(task),
    }
    if scored := int(totals.cells(RANKS).values.sum()):
        found |= {
            "inverted_scores": None if found["mixed_codes"] else _inverted(task, totals, scored),
            "tied_scores": _ties(task, totals, scored),
            "short_score_lists": _short_lists(task, totals, scored, len(predicted)),
        }
    yield from ((code, message) for code, message in found.items() if message)


def _by_name(task: Task, codes: Array, counts: Array) -> Counter[str]:
    sums = np.bincount(codes, counts)
    return Counter({task.classes[code]: int(sums[code]) for code in np.flatnonzero(sums).tolist()})


def _scored_classes(task: Task, totals: Totals) -> set[str]:
    (codes, _, _), _ = totals.cells(class_score_table(grid_of(task.settings)))
    return {task.classes[code] for code in np.unique(codes).tolist()}


def _not_classes(task: Task, labels: Counter[str], predicted: Counter[str], right: int) -> str | None:
    names = labels.keys() | predicted.keys()
    if task.settings.classes or len(names) < _FEWEST_NUMBERS or right > 0.2 * labels.total():
        return None
    numbers = [name for name in names if _NUMBER.fullmatch(name)]
    fractions = [name for name in numbers if not name.lstrip("-").isdigit()]
    # Real classes may be numbered too, and many. They are told apart by being right, or by coming again.
    is_judged = labels.total() >= _FEWEST_NUMBERS
    are_new = len(predicted) >= 0.5 * predicted.total() or len(labels) >= max(0.5 * labels.total(), 1)
    if len(fractions) >= len(names) / 2:
        is_quantity = is_judged or are_new
    else:
        is_quantity = is_judged and (are_new or (len(names) >= 200 and right < 0.02 * labels.total()))
    if len(numbers) < 0.9 * len(names) or not is_quantity:
        return None
    return (
        f"there are {len(names):,} classes for {predicted.total():,} predictions, and they are numbers such "
        f"as {min(fractions or numbers)}. They look like quantities, which accuracy does not measure. For "
        "regression, log them as `value` (--value for a file), under a new model name."
    )


def _mixed_codes(task: Task, totals: Totals, labels: Counter[str], predicted: Counter[str]) -> str | None:
    if task.settings.classes:
        return None
    names = labels.keys() | predicted.keys()
    advice = "Log both in one code. Each spelling counts as a class of its own."
    if len(names) > 2 and None not in map(binary_spelling, names) and names != {"-1", "0", "1"}:
        return f"the classes {shown(sorted(names))} are spellings of just two. {advice}"
    if not labels or labels.total() < _LABELS_A_CLASS * len(labels):
        return None
    sides = f"labels are {shown(sorted(labels))}, but decisions are {shown(sorted(predicted))}"
    if min(len(labels), len(predicted)) > 1 and labels.keys().isdisjoint(predicted):
        return f"{sides}, so no decision is ever right. {advice}"
    if len(labels) == len(predicted) > 1 and all(re.fullmatch(r"-?[0-9]{1,9}", name) for name in names):
        if (set(labels), set(predicted)) in (({"0", "1"}, {"-1", "1"}), ({"-1", "1"}, {"0", "1"})):
            return f"{sides}. {advice}"
        shifts = {a - b for a, b in zip(sorted(map(int, labels)), sorted(map(int, predicted)), strict=True)}
        if shifts in ({1}, {-1}):
            return f"{sides}: one side counts from 0 and the other from 1. Number both alike."
    is_stray = "-1" not in predicted and task.settings.missing_label != "-1"
    if (
        is_stray
        and labels["-1"] > LEAST_SHARE_OF_A_CODE * labels.total()
        and "-1" not in _scored_classes(task, totals)
    ):
        return (
            f"{labels['-1']:,} of {labels.total():,} labels are -1, which the model never predicts, so they "
            'count as its mistakes. If -1 means "no label", do not log those. If it is a class, list it in '
            "`classes`."
        )
    return None


def _two_classes(task: Task) -> str | None:
    settings = task.settings
    if len(task.classes) != 2 or (settings.task and settings.classes):
        return None
    is_binary = set(map(binary_spelling, task.classes)) == {False, True}
    if not is_binary and settings.threshold is None:
        return None
    return (
        f"this model is multiclass, with just the classes {shown(sorted(task.classes))}. So its recall, "
        "precision and F1 are averages over "
        f"both{'' if settings.threshold is None else ', and `threshold` is not used'}. For those of the "
        "positive class, log its probability as `score`, under a new model "
        f'name{"" if is_binary else " with `positive` set"}. To keep the averages, set task = "multiclass" '
        "and `classes`."
    )


def _inverted(task: Task, totals: Totals, scored: int) -> str | None:
    # AUC takes long, so it waits until the true class is surely first less often than by chance.
    (ranks,), counts = totals.cells(RANKS)
    chance = 1 / max(len(task.classes), 2)
    if counts[ranks == 1].sum() > scored * chance - SURE * math.sqrt(scored * chance * (1 - chance)):
        return None
    area = task.evaluate(totals).metrics["roc_auc"].value
    if area is None or area > 0.45:
        return None
    return (
        f"ROC AUC is {area:.3f} on {scored:,} labels, surely worse than chance. The scores may be distances "
        "or losses, or `classes` may not be in the order of their columns. Give the likeliest class the "
        "highest score."
    )


def _ties(task: Task, totals: Totals, scored: int) -> str | None:
    (ends, places), counts = totals.cells(TIES)
    # A tie decides the top K if it begins within them and ends after them.
    decided = {k: int((counts * (1 - 2 * ends))[places < k].sum()) for k in task.settings.cutoffs}
    k = max(decided, key=decided.__getitem__)
    if decided[k] < _LEAST_TIED_SHARE * scored:
        return None
    return (
        f"in {decided[k]:,} of {scored:,} predictions, a tie decides whether the true class is in the top "
        f"{k}. Ties go by the order of `classes`, else by name, so top-K accuracy and NDCG are partly "
        "arbitrary. Log unrounded scores, or set `k` to cut-offs that the scores can tell apart."
    )


def _short_lists(task: Task, totals: Totals, scored: int, classes_predicted: int) -> str | None:
    (lengths,), counts = totals.cells(UNSCORED)
    k = task.settings.cutoffs[-1]
    if counts[lengths < k].sum() < _LEAST_UNSCORED_SHARE * scored:
        return None
    # A list of all the model's classes is not short. The label is then a class that the model does not know.
    is_short = lengths < min(k, max(classes_predicted, len(_scored_classes(task, totals))))
    if counts[is_short].sum() < _LEAST_UNSCORED_SHARE * scored:
        return None
    length = int(lengths[is_short].min())
    return (
        f"{int(counts[is_short].sum()):,} of {scored:,} predictions have as few as {length} scores, and none "
        f"for the true class. So top-K accuracy and NDCG past K = {length} are too low, and log loss is too "
        f"high. Log at least {k} scores a prediction, or set `k` to at most {length}."
    )
