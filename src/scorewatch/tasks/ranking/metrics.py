"""A ranker's metrics, query by query."""

import numpy as np

from scorewatch.intake.batches import JUDGEMENT
from scorewatch.stats.arrays import Array, run_starts, spread, unpack_lists
from scorewatch.tasks import specs
from scorewatch.tasks.specs import MetricSpec

# Their order is that of the stored sums.
SPECS = (
    specs.NDCG,
    MetricSpec(
        "hit_rate", "Hit rate", "Share of queries with a relevant item among the top K", by_cutoff=True
    ),
    specs.PRECISION._replace(by_cutoff=True),
    specs.RECALL._replace(by_cutoff=True),
    MetricSpec("mrr", "MRR", "Mean reciprocal rank of the first relevant item"),
)
_ROW_MIX = np.uint64(0x9E3779B97F4A7C15)


def query_metrics(rankings: Array, labels: Array, cutoffs: list[int]) -> tuple[Array, dict[str, Array]]:
    """Each query's number of relevant items, and its value of every metric."""
    served, served_lengths = unpack_lists(rankings, "<u8")
    judged, relevant = unpack_lists(labels, JUDGEMENT)
    served_query, served_place = spread(served_lengths)
    judged_query, ideal_place = spread(relevant)
    # As shares of the query's best grade, which comes first, so that no sum can overflow.
    gains = judged["relevance"] / judged["relevance"][np.arange(len(judged)) - ideal_place]
    hit, match = _matches(served, served_query, judged["item"], judged_query)
    hit_query, hit_place = served_query[hit], served_place[hit]

    def per_query(queries: Array, amounts: Array) -> Array:
        return np.bincount(queries, amounts, len(rankings)).astype(np.float64)

    earned, ideal = gains[match] / np.log2(hit_place + 2), gains / np.log2(ideal_place + 2)
    values = {}
    for k in cutoffs:
        hits = per_query(hit_query, hit_place < k)
        best = per_query(judged_query, ideal * (ideal_place < k))
        values[f"ndcg@{k}"] = per_query(hit_query, earned * (hit_place < k)) / np.maximum(best, 1)
        values[f"hit_rate@{k}"] = np.minimum(hits, 1)
        values[f"precision@{k}"] = hits / k
        values[f"recall@{k}"] = hits / np.maximum(relevant, 1)
    values["mrr"] = per_query(hit_query, run_starts(hit_query) / (hit_place + 1))
    return relevant, values


def _matches(served: Array, served_query: Array, judged: Array, judged_query: Array) -> tuple[Array, Array]:
    """The positions of the served items that are relevant to their query, and of their judgements."""
    if len(judged) == 0:
        return np.zeros(0, np.intp), np.zeros(0, np.intp)
    judged_keys = judged + judged_query.astype(np.uint64) * _ROW_MIX
    served_keys = served + served_query.astype(np.uint64) * _ROW_MIX
    order = np.argsort(judged_keys)
    nearest = order[judged_keys[order].searchsorted(served_keys).clip(max=len(order) - 1)]
    hit = np.flatnonzero(judged_keys[nearest] == served_keys)
    return hit, nearest[hit]
