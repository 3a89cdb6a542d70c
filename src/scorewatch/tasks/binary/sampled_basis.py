"""The `corrected` basis where labels are a sample: the metrics over all predictions, labelled or not."""

import numpy as np

from scorewatch.counts.delays.cohorts import Cohorts
from scorewatch.counts.delays.learned import delays_for
from scorewatch.counts.reader import Entries
from scorewatch.counts.scope import Scope
from scorewatch.counts.tables import Table
from scorewatch.results import UNDEFINED
from scorewatch.stats.arrays import Array
from scorewatch.stats.confusion import Confusion
from scorewatch.stats.correction import DRAWS
from scorewatch.stats.grid import ScoreGrid
from scorewatch.tasks.base import Basis
from scorewatch.tasks.binary.corrected import with_interval
from scorewatch.tasks.binary.measures import sample_of
from scorewatch.tasks.binary.metrics import EARLY_RATES
from scorewatch.tasks.binary.sample import NO_SCORE, Sample
from scorewatch.tasks.binary.tables import UNDECIDED

# A rate is undefined if strata with no labels could move it by more than this; a count, by this share.
_MOST_UNKNOWN = 0.1
_SMALLEST_SHARE_DUE = 0.01


def sample_in(scope: Scope, scores: Table) -> Sample | None:
    """None until some labels of each outcome are due. Its rows are those of the whole snapshot."""
    snapshot = scope.snapshot
    delays = delays_for(snapshot, scope.query.segments)
    first = int(delays.ages.starts.searchsorted(scope.start))

    def read(table: Table) -> Entries:
        entries = snapshot.selected(scope.buckets, scope.mask, table)
        return entries._replace(row=entries.row + first)

    cohorts = Cohorts(read, delays, len(snapshot.buckets))
    occurring = np.flatnonzero(delays.occurring).tolist()
    if not scope.buckets or not cohorts.have_known_levels(occurring):
        return None
    sample, volume = sample_of(cohorts, scores), cohorts.events.sum(axis=1)
    due = np.where(cohorts.is_complete[:, None], 1.0, delays.due.share[:, occurring])
    return None if delays.curves and (volume @ due < _SMALLEST_SHARE_DUE * volume.sum()).any() else sample


def sampled_basis(scope: Scope, scores: Table, grid: ScoreGrid) -> Basis:
    metrics = dict.fromkeys([*EARLY_RATES, *Confusion._fields], UNDEFINED)
    notes = [
        "Labels are a sample: the observed metrics are of that sample, and corrected of all predictions."
    ]
    sample = sample_in(scope, scores)
    if sample is None or not sample.has_labels.any():
        why = "labels of every outcome must be due in this range, and history be several times their delay."
        return Basis(metrics, [*notes, f"corrected is undefined: {why}"])

    def confusion(positive_shares: Array) -> Array:
        """From shares whose last axis is the stratum, to cells."""
        by_decision = sample.predictions[:, None] * (sample.decisions[:, None] == np.arange(UNDECIDED))
        cells = np.stack([(1 - positive_shares) @ by_decision, positive_shares @ by_decision], axis=-1)
        return cells.reshape(*positive_shares.shape[:-1], len(Confusion._fields))

    rng, shares = np.random.default_rng(0), sample.class_shares[:, 1]
    # A stratum with no labels is guessed to be like the rest of its decision, but may be all of either class.
    sampled = sample.predictions * sample.has_labels
    usual = np.bincount(sample.decisions, sampled * shares) / np.bincount(sample.decisions, sampled).clip(1)
    expected = confusion(np.where(sample.has_labels, shares, usual[sample.decisions]))
    extremes = confusion(np.where(sample.has_labels, shares, [[0.0], [1.0]]))
    draws = confusion(np.where(sample.has_labels, _drawn_shares(sample, rng), rng.integers(0, 2, (DRAWS, 1))))
    for place, name in enumerate(Confusion._fields):
        if np.ptp(extremes[:, place]) <= _MOST_UNKNOWN * expected[place] and expected.any():
            metrics[name] = with_interval(expected[place], draws[:, place])
    for name, rate in EARLY_RATES.items():
        above, below = rate.above, rate.below
        bounds = extremes @ above / np.maximum(extremes @ below, 1e-12)
        if expected @ below >= 0.5 and np.ptp(bounds) <= _MOST_UNKNOWN and (extremes @ below).all():
            metrics[name] = with_interval(
                float(expected @ above / (expected @ below)), draws @ above / (draws @ below).clip(1e-12)
            )
    return Basis(metrics, notes + _unsampled_notes(sample, grid))


def _drawn_shares(sample: Sample, rng: np.random.Generator) -> Array:
    """By (draw, stratum): the positive share, given the labels and the error of their delays."""
    # Jeffreys's half a label for each decision, in the strata where one label weighs most.
    weights = sample.predictions / np.maximum(sample.labels.sum(axis=1), 1e-6) * sample.has_labels
    prior = 0.5 * weights / np.bincount(sample.decisions, weights).clip(1e-12)[sample.decisions]
    negative, positive = rng.gamma(sample.labels.T[:, None] + prior, size=(2, DRAWS, len(prior)))
    counts = sample.counts
    by_row = np.bincount(counts.row, counts.amount * sample.delay_weights(counts), len(sample.weights.error))
    positive *= np.exp(rng.normal(0, by_row @ sample.weights.error / by_row.sum(), (DRAWS, 1)))
    shares: Array = positive / np.maximum(positive + negative, 1e-300)
    return shares


def _unsampled_notes(sample: Sample, grid: ScoreGrid) -> list[str]:
    counts, unsampled = sample.counts, ~sample.has_labels[sample.stratum_of_counts]
    if (total := int(counts.amount[unsampled].sum())) <= 0:
        return []
    bins = counts.bin[unsampled & (counts.bin != NO_SCORE)]
    low, high = grid.lower_edges(np.array([bins.min(), bins.max()])) if len(bins) else (None, None)
    where = "" if low is None else f", with scores from {low:.3g} to {high:.3g},"
    return [
        f"{total:,} predictions{where} are in a stretch that has no labels. The corrected metrics that "
        "depend on them are wider or undefined: label a random few there."
    ]
