"""Ties with the true class's score. Metrics by rank are averaged over every order of the tied classes."""

import numpy as np

from scorewatch.counts.tables import Table
from scorewatch.counts.totals import Totals
from scorewatch.events import MAX_CLASSES
from scorewatch.stats.arrays import Array, run_starts
from scorewatch.tasks.cases import Count
from scorewatch.tasks.multiclass.tables import RANKS, TIES, UNSCORED

# The tied predictions, by (first, last) place of the tie, from 0. Row 0 has each under its place in RANKS
# instead, twice over. Formats 1 and 2 have none of it.
TIE_SPANS = Table("tie_spans", (2, MAX_CLASSES, MAX_CLASSES))


def tie_counts(scores: Array, owners: Array, places: Array, is_true: Array, lengths: Array) -> list[Count]:
    """From labelled predictions' scores, best first and end to end, with each one's owner and place."""
    true_scores, true_places = np.full(len(lengths), np.nan, scores.dtype), np.zeros(len(lengths), np.int64)
    true_scores[owners[is_true]], true_places[owners[is_true]] = scores[is_true], places[is_true]
    unscored = np.flatnonzero(np.isnan(true_scores) & (lengths > 0))
    equal = np.flatnonzero(scores == true_scores[owners])
    is_first = run_starts(owners[equal])
    first, last = equal[is_first], equal[np.roll(is_first, -1)]
    first, last = first[first != last], last[first != last]
    tied, first, last = owners[first], places[first].astype(np.int64), places[last]
    return [
        Count(UNSCORED, lengths[unscored], rows=unscored),
        Count(TIES, first, rows=tied),
        Count(TIES, MAX_CLASSES + last, rows=tied),
        Count(TIE_SPANS, true_places[tied] * (MAX_CLASSES + 1), rows=tied),
        Count(TIE_SPANS, (MAX_CLASSES + first) * MAX_CLASSES + last, rows=tied),
    ]


def averaged_ranks(totals: Totals) -> tuple[Array, Array]:
    """As RANKS, with each tied prediction shared out evenly among the places of its tie."""
    (ranks,), counts = totals.cells(RANKS)
    (is_span, first, last), tied = totals.cells(TIE_SPANS)
    if not len(tied):
        return ranks, counts
    shares, size = (2 * is_span - 1) * tied / (last - first + 1), RANKS.size + 1
    steps = np.bincount(first + 1, shares, size) - np.bincount(last + 2, shares, size)
    averaged = np.bincount(ranks, counts, size) + steps.cumsum()
    ranks = np.flatnonzero(averaged > 1e-9)
    return ranks, averaged[ranks]


def unaveraged_ties(totals: Totals) -> Array:
    """Those of older counts, as in TIES."""
    found = totals.dense(TIES).astype(np.float64)
    (is_span, *ends), tied = totals.cells(TIE_SPANS)
    for own, places in zip(found, ends, strict=True):
        own -= np.bincount(places, tied * is_span, MAX_CLASSES)
    return found
