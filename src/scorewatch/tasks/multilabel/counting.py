"""From held predictions and labels to counts. A tag with no score is not flagged, and ranks lowest."""

import numpy as np

from scorewatch.counts.cases import NO_LEVEL, Cases
from scorewatch.counts.tables import CLASS_AXIS
from scorewatch.stats.arrays import Array, divided, object_array, run_starts, sum_by_key, unpack_lists
from scorewatch.stats.confusion import FN, FP, TP
from scorewatch.stats.grid import ScoreGrid
from scorewatch.tasks.base import RowCounts, Rows
from scorewatch.tasks.cases import Count
from scorewatch.tasks.multilabel.cases import cell_places, first_misses, outcomes_of
from scorewatch.tasks.multilabel.tables import (
    AUC_SUPPORT,
    CELLS,
    EMPTY,
    FEWER,
    HELD_SCORE,
    MISSED,
    PRODUCTS,
    SAME,
    SCORED,
    TAG,
    tag_score_table,
)
from scorewatch.tasks.top_scores import BINS_A_LEVEL, top_scores

_FIRST, _SECOND = np.triu_indices(4)


def _keys(tags: Array, lengths: Array) -> Array:
    """Of each pair of a row and a tag. They come sorted."""
    return np.asarray(np.repeat(np.arange(len(lengths)) * CLASS_AXIS, lengths) + tags)


def count_rows(
    rows: Rows, labels: Array | None, names: list[str], grid: ScoreGrid, *, with_scores: bool
) -> RowCounts:
    """With no labels, they are counted as if they had no true tag."""
    length = len(rows["decision"])
    flagged = _keys(*unpack_lists(rows["flagged"], TAG))
    true = flagged[:0] if labels is None else _keys(*unpack_lists(labels, TAG))
    # FP and FN add up to TP.
    marks = np.repeat([FP, FN], [len(flagged), len(true)])
    keys, cells = sum_by_key(np.append(flagged, true), marks, presorted=True)
    owners, tags = divided(keys, CLASS_AXIS)
    sizes = np.bincount(owners * 4 + cells, minlength=4 * length).reshape(length, 4)
    results = np.select([sizes[:, TP] == 0, sizes[:, FP] > 0], [EMPTY, FEWER], SAME)
    # By name, as each shard has codes of its own.
    misses, ranks = np.flatnonzero(cells == FN), object_array(names).argsort().argsort()
    first = misses[np.lexsort((ranks[tags[misses]], owners[misses]))][run_starts(owners[misses])]
    results[owners[first]], rest = MISSED + tags[first], np.delete(np.arange(len(keys)), first)

    scored = np.flatnonzero(~np.isnan(rows["highest"]))
    top_bins, levels = grid.bins(rows["highest"][scored]), np.full(length, NO_LEVEL)
    levels[scored] = top_bins // BINS_A_LEVEL
    cases = Cases(rows["decision"].astype(np.int64), results, levels)
    outcomes = outcomes_of(cases)
    counts = [
        first_misses(cases),
        Count(CELLS, cell_places(tags, outcomes[owners], cells)[rest], rows=owners[rest]),
        Count(top_scores(grid).table, (results[scored] != EMPTY) * grid.size + top_bins, rows=scored),
    ]
    if with_scores:
        counts += [_products(sizes, outcomes), *_score_counts(rows["tags"], keys, cells, grid)]
    return RowCounts(counts, outcomes, cases)


def _products(sizes: Array, outcomes: Array) -> Count:
    sizes[:, 0] = 1
    products = sizes[:, _FIRST] * sizes[:, _SECOND]
    owners, pairs = products.nonzero()
    places = (outcomes[owners] * 4 + _FIRST[pairs]) * 4 + _SECOND[pairs]
    return Count(PRODUCTS, places, products[owners, pairs], owners)


def _score_counts(packed: Array, keys: Array, cells: Array, grid: ScoreGrid) -> list[Count]:
    """`keys` are those of the flagged and the true tags, with their cells."""
    held, lengths = unpack_lists(packed, HELD_SCORE)
    owners, tags = np.repeat(np.arange(len(lengths)), lengths), held["tag"].astype(np.int64)
    scored = np.append(owners * CLASS_AXIS + tags, len(lengths) * CLASS_AXIS)
    found = scored.searchsorted(keys)
    has_score = scored[found] == keys
    places = tags * (4 * grid.size) + grid.bins(held["score"])
    places[found[has_score]] += cells[has_score] * grid.size
    table, (rows, left_out) = tag_score_table(grid), divided(keys[~has_score], CLASS_AXIS)
    return [
        Count(AUC_SUPPORT, 0),
        Count(SCORED, tags, rows=owners),
        Count(table, places, rows=owners),
        Count(table, (left_out * 4 + FN) * grid.size, rows=rows),
    ]
