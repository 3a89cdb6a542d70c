"""Signs that a binary model's scores, decisions or labels do not mean what its metrics take them to mean."""

import math
from collections.abc import Iterator

from scorewatch.counts.tables import LABELLED, Table
from scorewatch.counts.totals import EVERY_STATE, Totals
from scorewatch.stats.curves import Sketch, roc_auc, sketch_of
from scorewatch.stats.grid import PROBABILITIES
from scorewatch.tasks.binary.codes import CODES, MINUS_ONE, OTHERWISE
from scorewatch.tasks.binary.tables import UNDECIDED
from scorewatch.tasks.warnings import LEAST_SHARE_OF_A_CODE, SURE

# Of each decision, before their scores are compared.
_FEWEST_DECISIONS = 5
_HALF = PROBABILITIES.size // 2


def check(
    scores: Table, is_raw: bool, missing_label: str | None, totals: Totals
) -> Iterator[tuple[str, str]]:
    if message := _mixed_codes(totals, missing_label):
        yield "mixed_codes", message
    if not is_raw and (message := _confidence(totals, scores)):
        yield "score_is_confidence", message
    elif message := _inverted(totals, scores):
        yield "inverted_scores", message


def _mixed_codes(totals: Totals, missing_label: str | None) -> str | None:
    decisions = totals.dense(CODES, *EVERY_STATE).sum(axis=1).tolist()
    labels = totals.dense(CODES, LABELLED).sum(axis=0).tolist()

    def uses(counts: list[int], spelling: int) -> bool:
        return counts[spelling] > LEAST_SHARE_OF_A_CODE * (counts[MINUS_ONE] + counts[OTHERWISE])

    if uses(labels, MINUS_ONE) and (uses(labels, OTHERWISE) or missing_label == "0"):
        return (
            f"{labels[MINUS_ONE]:,} of {sum(labels):,} labels are -1, and count as the same class as 0. "
            'If -1 means "no label", do not log those. Otherwise give that class one code.'
        )
    if uses(decisions, MINUS_ONE) and uses(decisions, OTHERWISE):
        return (
            f"{decisions[MINUS_ONE]:,} decisions are -1 and {decisions[OTHERWISE]:,} are 0, and both count "
            'as one class. If -1 means "no decision", do not log those. Otherwise give that class one code.'
        )
    if uses(decisions, MINUS_ONE) and (uses(labels, OTHERWISE) or missing_label == "0"):
        return (
            "decisions are -1 and 1, but labels are not, so a decision of -1 counts as a label of 0. If -1 "
            "marks an anomaly, as from IsolationForest, log `predicted == -1` and leave `positive` unset. "
            "Otherwise log `predicted == 1`."
        )
    if uses(decisions, OTHERWISE) and uses(labels, MINUS_ONE):
        return (
            "decisions are 0 and 1, but labels are -1 and 1, so a label of -1 counts as 0. If -1 marks an "
            'anomaly, log `label == -1`, and if it means "no label", do not log those. Otherwise log `label '
            "== 1`."
        )
    return None


def _confidence(totals: Totals, scores: Table) -> str | None:
    """No score is under a half, and no threshold explains the decisions. It needs no labels."""
    (decisions, _, bins), counts = totals.cells(scores, *EVERY_STATE)
    if counts[bins < _HALF].sum() > 0.01 * counts.sum():
        return None
    decided = decisions != UNDECIDED
    sketch = sketch_of(bins[decided], decisions[decided], counts[decided])
    negatives, positives = int(sketch.negatives.sum()), int(sketch.positives.sum())
    if min(negatives, positives) < _FEWEST_DECISIONS:
        return None
    # A threshold, even one that has changed or that differs by segment, keeps the negatives lower.
    above = sketch.negatives[sketch.positives.cumsum() >= positives / 2].sum()
    highest_negative = sketch.bins[sketch.negatives > 0][-1]
    if above < 0.02 * negatives or (
        highest_negative == sketch.bins[sketch.positives > 0][0] and len(sketch.bins) > 1
    ):
        return None
    return (
        f"even the {negatives:,} negative decisions have scores of 0.5 or more, as high as the positive "
        "ones. So the score looks like the confidence in whichever class was chosen, and AUC, log loss and "
        "calibration are wrong. Log the positive class's probability: 1 - score where the decision is "
        "negative."
    )


def _inverted(totals: Totals, scores: Table) -> str | None:
    (_, actual, bins), counts = totals.cells(scores)
    sketch = sketch_of(bins, actual, counts)
    area = roc_auc(sketch).value
    if area is None or 0.5 - area < max(SURE * _error_by_chance(sketch), 0.01):
        return None
    return (
        f"ROC AUC is {area:.3f} on {int(counts.sum()):,} labels, surely worse than chance. The score may be "
        "the negative class's, or the labels may be swapped. Log the positive class's score (1 - score, or "
        "-score if it is raw), or use a new model name with `positive` set to the class that a high score "
        "stands for."
    )


def _error_by_chance(sketch: Sketch) -> float:
    """The standard error of the AUC of a score that says nothing, as in the Mann-Whitney test."""
    negatives, positives = float(sketch.negatives.sum()), float(sketch.positives.sum())
    return math.sqrt((negatives + positives + 1) / (12 * negatives * positives))
