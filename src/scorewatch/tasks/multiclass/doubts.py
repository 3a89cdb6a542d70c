"""Signs that a multiclass model's classes or scores do not mean what its metrics take them to mean."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from scorewatch.config import ModelSettings
from scorewatch.counts.totals import EVERY_STATE, Totals
from scorewatch.events import MAX_CLASSES, binary_spelling, shown
from scorewatch.intake.batches import Predictions
from scorewatch.intake.names import ABSENT
from scorewatch.stats.arrays import Array
from scorewatch.tasks.base import Doubt, Task
from scorewatch.tasks.checks import grid_of
from scorewatch.tasks.doubts import LEAST_SHARE_OF_A_CODE, versions_of
from scorewatch.tasks.multiclass.tables import (
    AUC_SUPPORT,
    CONFUSION,
    PREDICTED,
    RANKS,
    UNSCORED,
    class_score_table,
)
from scorewatch.tasks.multiclass.ties import unaveraged_ties

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?")
_FEWEST_NUMBERS, _FEWEST_WHOLE_AMOUNTS = 20, 100
# With fewer labels a class than this, a class may be absent on one side by chance.
_LABELS_A_CLASS = 3
_AVERAGES = ("precision", "recall", "f1", "specificity")
_POSITIVE = ", with `positive` set"
_OF_SCORES = ("top_k_accuracy", "ndcg", "log_loss", "roc_auc")


def doubts_of(task: Task, totals: Totals) -> Iterator[Doubt]:
    if not totals.count(*EVERY_STATE):
        return
    for code, test in (("not_classes", _not_classes), ("mixed_codes", _mixed_codes)):
        if not task.settings.classes and (message := _in_a_like_version(task, totals, test)):
            yield Doubt(code, f"the metrics are undefined: {message}", lambda key: True)
            return
    yield from _two_classes(task)
    if scored := totals.cells(RANKS).values.sum():
        yield from _short_lists(task, totals, scored)
        yield from _old_ties(task, totals, scored)


def _in_a_like_version(task: Task, totals: Totals, test: Callable[[Task, Totals], str | None]) -> str | None:
    """The test's message on a whole version, if these totals have a cell that only such versions have.

    A part of the counts proves nothing: a segment may have only labels 1 and 2 for decisions 0 and 1.
    """
    if (snapshot := task.snapshot) is None:
        return None

    def judged() -> list[tuple[str | None, set[tuple[int, int]]]]:
        found = [(test(task, own), own) for own in versions_of(snapshot)]
        return [(message, _pairs(own)) for message, own in found] if any(own for own, _ in found) else []

    versions = snapshot.derived(test, judged)
    clean = set().union(*(pairs for message, pairs in versions if not message))
    own = _pairs(totals) - clean if versions else set()
    return next((message for message, pairs in versions if message and own & pairs), None)


def _pairs(totals: Totals) -> set[tuple[int, int]]:
    """Each (label, decision) that occurs, and each decision alone."""
    ((actual, guessed), _), ((decided,), _) = totals.cells(CONFUSION), totals.cells(PREDICTED, *EVERY_STATE)
    return {
        *zip(actual.tolist(), guessed.tolist(), strict=True),
        *((ABSENT, own) for own in decided.tolist()),
    }


def _sides(task: Task, totals: Totals) -> tuple[Counter[str], Counter[str]]:
    """The labels and the decisions, by class."""
    (actual, _), counts = totals.cells(CONFUSION)
    (decided,), decisions = totals.cells(PREDICTED, *EVERY_STATE)
    return _by_name(task, actual, counts), _by_name(task, decided, decisions)


def _by_name(task: Task, codes: Array, counts: Array) -> Counter[str]:
    sums = np.bincount(codes, counts)
    return Counter({task.classes[code]: int(sums[code]) for code in np.flatnonzero(sums).tolist()})


def _scored_classes(task: Task, totals: Totals) -> Counter[str]:
    """How many labelled predictions have a score for each."""
    (codes, _, _), counts = totals.cells(class_score_table(grid_of(task.settings)))
    return _by_name(task, codes, counts)


def shows_amounts(batch: Predictions, settings: ModelSettings) -> str | None:
    """One of the numbers, if a model's first predictions are surely amounts rather than classes."""
    if settings.task or settings.classes or batch.revision < 3 or batch.scores or not batch.predicted:
        return None
    names = [batch.predicted.values[code] for code in batch.predicted.in_order_seen()]
    if not names or not all(map(_NUMBER.fullmatch, names)):
        return None
    fractions = [name for name in names if float(name) % 1]
    are_scattered = len(names) >= max(_FEWEST_WHOLE_AMOUNTS, 0.9 * len(batch)) and (
        np.ptp(list(map(float, names))) > MAX_CLASSES
    )
    return (fractions or names)[0] if len(fractions) > len(names) / 2 or are_scattered else None


def _not_classes(task: Task, totals: Totals) -> str | None:
    if len(task.classes) < _FEWEST_NUMBERS:
        return None
    (actual, guessed), counts = totals.cells(CONFUSION)
    (labels, predicted), right = _sides(task, totals), counts[actual == guessed].sum()
    names = labels.keys() | predicted.keys()
    numbers = [name for name in names if _NUMBER.fullmatch(name)]
    if len(numbers) < max(_FEWEST_NUMBERS, 0.9 * len(names)) or right > 0.2 * labels.total():
        return None
    if (top := task.schema.scores) and len(totals.cells(top.table, *EVERY_STATE).values):
        return None
    fractions = [name for name in numbers if not name.lstrip("-").isdigit()]
    # Real classes may be numbered too, and many. They are told apart by being right, or by coming again.
    is_judged = labels.total() >= _FEWEST_NUMBERS
    are_new = len(predicted) >= 0.5 * predicted.total() or len(labels) >= max(0.5 * labels.total(), 1)
    if len(fractions) >= len(names) / 2:
        is_quantity = is_judged or are_new
    else:
        is_hopeless = len(names) >= 200 and right < 0.02 * labels.total()
        is_quantity = is_judged and (are_new or is_hopeless or _misses_are_near(task, totals))
    if not is_quantity:
        return None
    return (
        f"there are {len(names):,} classes for {predicted.total():,} predictions, and they are numbers such "
        f"as {min(fractions or numbers)}. They look like quantities, which accuracy does not measure. For "
        "regression, log them as `value` (--value for a file), under a new model name. If they are classes, "
        "list them in `classes`."
    )


def _misses_are_near(task: Task, totals: Totals) -> bool:
    """Whether a wrong decision is far closer to its label than another prediction's label is."""
    (actual, guessed), counts = totals.cells(CONFUSION)
    values = np.array([float(name) if _NUMBER.fullmatch(name) else np.nan for name in task.classes])
    values = values.clip(-1e100, 1e100)
    kept = (actual != guessed) & ~np.isnan(values[actual] + values[guessed]) & (counts > 0)
    if counts[kept].sum() < _FEWEST_NUMBERS:
        return False
    mean = partial(np.average, weights=counts[kept])
    truth, errors = values[actual[kept]], (values[actual] - values[guessed])[kept]
    return bool(mean(errors**2) < mean((truth - mean(truth)) ** 2))


def _mixed_codes(task: Task, totals: Totals) -> str | None:
    labels, predicted = _sides(task, totals)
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
            'would count as its mistakes. If -1 means "no label", do not log those. If it is a class, '
            "list it in `classes`."
        )
    return None


def _two_classes(task: Task) -> Iterator[Doubt]:
    settings, classes = task.settings, shown(sorted(task.classes))
    if len(task.classes) != 2 or settings.task:
        return
    way_out = (
        "For the positive class's metrics, log its probability as `score` under a new model name{}. To have "
        'them averaged over both classes, set task = "multiclass".'
    ).format("" if (is_binary := set(map(binary_spelling, task.classes)) == {False, True}) else _POSITIVE)
    if settings.threshold is not None:
        message = (
            "the metrics that need a decision are undefined: `threshold` is set, but this model is "
            f"multiclass, with the classes {classes}, and does not use it. {way_out}"
        )
        yield Doubt("unused_threshold", message, lambda key: not key.startswith(_OF_SCORES))
    elif is_binary:
        message = (
            f"precision, recall and F1 are given only by class: this model is multiclass, but its classes "
            f"are {classes}. {way_out}"
        )
        yield Doubt("", message, lambda key: key.startswith(_AVERAGES), spares_classes=True)


def _cutoff(key: str) -> int:
    """0 for a metric that has none."""
    return int(key.partition("@")[2] or 0)


def _short_lists(task: Task, totals: Totals, scored: float) -> Iterator[Doubt]:
    (lengths,), counts = totals.cells(UNSCORED)
    if not len(counts) and totals.dense(RANKS)[0] and (covered := totals.dense(AUC_SUPPORT).sum()):
        # Format 1 did not count the lengths, so their mean stands for them.
        lengths, counts = np.array([round(_scored_classes(task, totals).total() / covered)]), np.ones(1)
    if not (counts[lengths < len(task.classes)] > 0).any():
        return
    # A list of all the model's classes is not short. The label is then a class that the model does not know.
    known = len(by_class := _scored_classes(task, totals))
    if snapshot := task.snapshot:
        decided = (len(_sides(task, own)[1]) for own in versions_of(snapshot))
        known = max(known, snapshot.derived(_short_lists, lambda: max(decided, default=0)))
    # Nor is one from before a class was added, which has just the classes that every prediction scores.
    always = sum(count >= 0.99 * scored for count in by_class.values()) if len(by_class) == known else 0
    # RANKS is corrected for missing labels, and UNSCORED is not.
    shares = (
        counts * ((always < lengths) & (lengths < known)) / counts.sum() * totals.dense(RANKS)[0] / scored
    )
    too_many = np.flatnonzero(np.bincount(lengths, shares).cumsum() >= LEAST_SHARE_OF_A_CODE)
    if len(too_many):
        length = int(too_many[0])
        message = (
            f"log loss, AUC, and top-K accuracy and NDCG past K = {length}, are undefined: "
            f"{shares.sum():.1%} of the labelled predictions have scores for only some classes, and none "
            "for the true one. Log every class in `scores`."
        )
        yield Doubt("", message, lambda key: _cutoff(key) > length or key in ("log_loss", "roc_auc"))


def _old_ties(task: Task, totals: Totals, scored: float) -> Iterator[Doubt]:
    begun, ended = unaveraged_ties(totals).cumsum(axis=1)
    spoiled = {
        f"{name}@{k}"
        for k in task.settings.cutoffs
        # A tie decides the top K if it begins within them and ends after them.
        for name, ties in (("top_k_accuracy", begun - ended), ("ndcg", begun))
        if ties[min(k, MAX_CLASSES) - 1] >= LEAST_SHARE_OF_A_CODE * scored
    }
    if spoiled:
        message = (
            f"the metrics {', '.join(sorted(spoiled))} are undefined: an earlier release counted some of "
            "this range's tied scores in the order of their classes. Ask for a later range."
        )
        yield Doubt("", message, spoiled.__contains__)
