"""Signs that a binary model's scores, decisions or labels do not mean what its metrics take them to mean."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from scorewatch.counts.reader import by_slice
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.tables import LABELLED, Table
from scorewatch.counts.totals import EVERY_STATE, OVERDUE, PENDING, Totals, remembered
from scorewatch.counts.unlabelling import may_unlabel, unlabelled, unlabelling
from scorewatch.events import shown
from scorewatch.stats.arrays import Array
from scorewatch.stats.curves import sketch_of
from scorewatch.stats.grid import PROBABILITIES
from scorewatch.tasks.base import Doubt, Task
from scorewatch.tasks.binary.codes import CODES, LOGGED, MINUS_ONE, NEITHER, OTHERWISE
from scorewatch.tasks.binary.metrics import SPECS
from scorewatch.tasks.binary.tables import CALIBRATION, CONFUSION, UNDECIDED, scores_of
from scorewatch.tasks.doubts import LEAST_SHARE_OF_A_CODE, in_some_version

# Of each decision, before their scores are compared.
_FEWEST_DECISIONS = 5
_HALF = PROBABILITIES.size // 2
# Standard errors. Mixed codes are a suspicion already, so it takes fewer than elsewhere.
_WORSE_THAN_CHANCE = 2.33
# With this many labels of 0 for each of the other class, 0 is in use, however many -1s there are.
_ZEROS_IN_USE = 0.05
_OF_SCORES = {spec.name for spec in SPECS if spec.needs_histogram}


def _needs_decisions(key: str) -> bool:
    return key not in _OF_SCORES and key != "prevalence"


def doubts_of(task: Task, totals: Totals, brief: bool) -> Iterator[Doubt]:
    yield from _mixed_codes(task, totals)
    yield from _unused_thresholds(task, totals)
    if not brief and task.settings.score_type != "raw":
        yield from _confidence(task, scores_of(task.settings).table, totals)


def _uses(counts: Array, spelling: int) -> bool:
    return bool(counts[spelling] > LEAST_SHARE_OF_A_CODE * (counts[MINUS_ONE] + counts[OTHERWISE]))


def _labels_use_both(labels: Array) -> bool:
    is_common = labels[OTHERWISE] > _ZEROS_IN_USE * labels[NEITHER] > 0
    return _uses(labels, MINUS_ONE) and (_uses(labels, OTHERWISE) or bool(is_common))


def without_minus_ones(snapshot: Snapshot) -> Snapshot:
    """Where labels use both -1 and 0, a -1 is no label."""
    if not any(map(may_unlabel, snapshot.buckets)):
        return snapshot
    counted, change = (
        by_slice(snapshot.buckets, table).dense(len(snapshot.buckets), table)[:, LABELLED].sum(axis=(0, 1))
        for table in (CODES, unlabelling(CODES))
    )
    # However few the -1s are.
    least = min(LEAST_SHARE_OF_A_CODE * counted[MINUS_ONE], _ZEROS_IN_USE * counted[NEITHER] or math.inf)
    if not change[MINUS_ONE] or counted[OTHERWISE] <= least:
        return snapshot
    note = (
        f"This model's labels use both -1 and 0, so its {-change[MINUS_ONE]:,.0f} labels of -1 count as no "
        "label. If they are a class, send them again as 0."
    )
    buckets = tuple(map(unlabelled, snapshot.buckets))
    return replace(snapshot, buckets=buckets, notes=(*snapshot.notes, note), omits_labels=True)


@remembered
def _spellings(totals: Totals) -> tuple[Array, Array]:
    """Of the decisions and of the labels."""
    return totals.dense(CODES, *EVERY_STATE).sum(axis=1), totals.dense(CODES, LABELLED).sum(axis=0)


def _mixed_codes(task: Task, totals: Totals) -> Iterator[Doubt]:
    decisions, labels = _spellings(totals)
    decides, is_labelled = _uses(decisions, MINUS_ONE), _uses(labels, MINUS_ONE)
    known = partial(in_some_version, task.snapshot)
    # Older counts cannot give their -1s back, and nor can a model whose settings name -1 as a class.
    if is_labelled and known(lambda own: _labels_use_both(_spellings(own)[1]), "labels"):
        message = (
            f"the metrics are undefined: {labels[MINUS_ONE]:,.0f} labels are -1, and were counted as the "
            'same class as those that are 0. If -1 means "no label", do not log those. Otherwise give '
            "that class one code."
        )
        yield Doubt("mixed_codes", message, lambda key: True)
    elif decides and known(
        lambda own: all(_uses(_spellings(own)[0], at) for at in (MINUS_ONE, OTHERWISE)), "decisions"
    ):
        message = (
            f"the metrics that need a decision are undefined: {decisions[MINUS_ONE]:,.0f} decisions are -1, "
            'and others are 0. If -1 means "no decision", do not log those. Otherwise give that class one '
            "code."
        )
        yield Doubt("mixed_codes", message, _needs_decisions)
    elif decides != is_labelled and known(partial(_is_reversed, decides), f"reversed {decides}"):
        field, other = ("predicted", "labels") if decides else ("label", "decisions")
        message = (
            f"the metrics are undefined: `{field}` is -1 and 1 but the {other} are not, and with -1 read as "
            "0 they agree less often than by chance. If -1 marks an anomaly, as from IsolationForest, log "
            f"`{field} == -1`, with `positive` unset. Or write the {other} as -1 and 1 too, and use a new "
            f"model name with positive = -1. If the model is really that bad, log `{field} == 1`."
        )
        yield Doubt("mixed_codes", message, lambda key: key != "prevalence" or not decides)


def _is_reversed(decides: bool, totals: Totals) -> bool:
    """Whether just one side uses -1, the decisions if `decides`, and agreement is surely under chance."""
    if tuple(_uses(own, MINUS_ONE) for own in _spellings(totals)) != (decides, not decides):
        return False
    cells = totals.dense(CONFUSION, LABELLED)[:UNDECIDED].astype(np.float64)
    # Where only one class gets labels, the unlabelled stand for the other.
    cells[:, ~cells.any(axis=0)] = totals.dense(CONFUSION, OVERDUE, PENDING)[:UNDECIDED].sum(axis=1)[:, None]
    spread = math.sqrt(cells.sum(axis=0).prod() * cells.sum(axis=1).prod())
    return bool(np.linalg.det(cells) * math.sqrt(cells.sum()) < -_WORSE_THAN_CHANCE * spread < 0)


def _unused_thresholds(task: Task, totals: Totals) -> Iterator[Doubt]:
    table, snapshot = task.settings.threshold, task.snapshot
    if not isinstance(table, dict) or snapshot is None or not (keys := table.keys() - {"default"}):
        return
    if keys & snapshot.feed.versions.keys() or not totals.count(*EVERY_STATE):
        return
    if totals.dense(LOGGED, *EVERY_STATE).sum() < max(totals.dense(CODES, *EVERY_STATE).sum(), 1):
        message = (
            "the metrics that need a decision are undefined: the keys of `threshold` are versions, and the "
            f"model has none of {shown(sorted(keys))}. For a threshold by anything else, log the decision as "
            "`predicted`. If those versions are still to come, or are gone, give `threshold` as a number."
        )
        yield Doubt("unused_threshold", message, _needs_decisions)


@remembered
def _high_and_low(totals: Totals, scores: Table) -> tuple[float, bool]:
    """How many negative decisions have scores of a half or more, and whether any score is lower."""
    (decisions, _, bins), counts = totals.cells(scores, *EVERY_STATE)
    return counts[(decisions == 0) & (bins >= _HALF)].sum(), bool(counts[bins < _HALF].any())


def _confidence(task: Task, scores: Table, totals: Totals) -> Iterator[Doubt]:
    high, has_low = _high_and_low(totals, scores)
    if not high:
        return
    is_sure = partial(_is_confidence, scores)
    if is_sure(totals) or (
        in_some_version(task.snapshot, is_sure, "confidence")
        and (not has_low or _defy_any_threshold(scores, totals))
    ):
        message = (
            f"the AUCs, log loss and calibration are undefined: {high:,.0f} negative decisions have scores "
            "of 0.5 or more, as high as the positive ones, so `score` looks like the confidence in whichever "
            "class was chosen. Log the positive class's probability: 1 - score where the decision is "
            "negative."
        )
        yield Doubt("score_is_confidence", message, _OF_SCORES.__contains__)


def _is_confidence(scores: Table, totals: Totals) -> bool:
    """No score is under a half, and no threshold explains the decisions. It needs no labels."""
    # The small table settles it for most models.
    by_decile = totals.dense(CALIBRATION, *EVERY_STATE)[:, 0]
    if by_decile[:4].sum() > 0.01 * by_decile.sum():
        return False
    (_, _, bins), counts = totals.cells(scores, *EVERY_STATE)
    return counts[bins < _HALF].sum() <= 0.01 * counts.sum() and _defy_any_threshold(scores, totals)


def _defy_any_threshold(scores: Table, totals: Totals) -> bool:
    """A threshold, even one that has changed or that differs by segment, keeps the negatives lower."""
    (decisions, _, bins), counts = totals.cells(scores, *EVERY_STATE)
    decided = decisions != UNDECIDED
    sketch = sketch_of(bins[decided], decisions[decided], counts[decided])
    negatives, positives = sketch.negatives.sum(), sketch.positives.sum()
    if min(negatives, positives) < _FEWEST_DECISIONS:
        return False
    above = sketch.negatives[sketch.positives.cumsum() >= positives / 2].sum()
    meet = sketch.bins[sketch.negatives > 0][-1] == sketch.bins[sketch.positives > 0][0]
    return bool(above >= 0.02 * negatives and not (meet and len(sketch.bins) > 1))
