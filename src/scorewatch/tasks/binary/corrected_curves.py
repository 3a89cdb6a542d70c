"""The scores of a range's positives and negatives as they should stand once the labels are in."""

import numpy as np

from scorewatch.counts.delays.learned import delays_for
from scorewatch.counts.scope import Scope
from scorewatch.counts.tables import Table
from scorewatch.results import Metrics
from scorewatch.stats.arrays import Array
from scorewatch.stats.confusion import Confusion
from scorewatch.stats.curves import Sketch, sketch_of
from scorewatch.tasks.binary.sample import NO_SCORE, ScoredCounts, scored_counts
from scorewatch.tasks.binary.sampled_basis import sample_in
from scorewatch.tasks.binary.tables import CONFUSION, UNDECIDED

# A label from a bucket with next to none due would otherwise stand for its whole cell.
_SMALLEST_SHARE = 0.05


def corrected_sketch(
    scope: Scope, scores: Table, corrected: Metrics, silent_class: int | None
) -> Sketch | None:
    """Each cell keeps the shape of its labelled scores, weighted for delay, and gets its corrected count.

    So at the model's own threshold the curve agrees with the corrected basis. None where that is undefined.
    """
    totals = [corrected[name].value for name in Confusion._fields]
    if None in totals:
        return None
    counts, weights = _weighted(scope, scores)
    if counts.amount[counts.decision == UNDECIDED].any():
        return None
    outcomes = counts.outcome
    expected, seen = (
        np.array(totals),
        np.bincount(outcomes, counts.amount * weights, CONFUSION.size)[: len(totals)],
    )
    gets_labels = np.indices((UNDECIDED, 2))[1].ravel() != silent_class
    # A cell that should hold a real share of its class, and has no label yet, has no shape.
    of_class = np.tile(expected.reshape(UNDECIDED, 2).sum(axis=0), UNDECIDED)
    if (gets_labels & (seen <= 0) & (expected > np.maximum(0.01 * of_class, 1))).any():
        return None
    scored = (counts.bin != NO_SCORE) & (counts.decision != UNDECIDED)
    scale = np.append(expected / np.maximum(seen, 1e-12) * gets_labels, [0, 0])
    amounts = counts.amount * weights * scale[outcomes]
    sketch = sketch_of(counts.bin[scored], counts.actual[scored], amounts[scored])
    if silent_class is None:
        return sketch
    everyone = sketch_of(counts.bin[scored], 0 * counts.actual[scored], counts.amount[scored]).negatives
    # What the labelled class leaves, counted from the top so that no stretch of scores goes negative.
    left = np.maximum.accumulate((everyone - sketch.negatives - sketch.positives)[::-1].cumsum().clip(0))
    rest = np.diff(left, prepend=0)[::-1]
    return sketch._replace(negatives=rest) if silent_class == 0 else sketch._replace(positives=rest)


def _weighted(scope: Scope, scores: Table) -> tuple[ScoredCounts, Array]:
    """A range's counts, and what each of its labels stands for beside the others of its cell."""
    snapshot = scope.snapshot
    if snapshot.settings.label_sampling and (sample := sample_in(scope, scores)):
        labels = np.where(sample.has_labels, sample.labels.sum(axis=1), np.inf)
        weights = (
            sample.delay_weights(sample.counts) * (sample.predictions / labels)[sample.stratum_of_counts]
        )
        return sample.counts, weights
    tables = (snapshot.selected(scope.buckets, scope.mask, table) for table in (CONFUSION, scores))
    counts = scored_counts(next(tables), next(tables), scores)
    delays = delays_for(snapshot, scope.query.segments)
    shares = delays.due.share[counts.row + delays.ages.starts.searchsorted(scope.start), counts.outcome]
    return counts, counts.is_labelled / np.maximum(shares, _SMALLEST_SHARE)
