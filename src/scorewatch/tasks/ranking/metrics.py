"""A ranker's metrics, query by query."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from scorewatch.results import Metric
from scorewatch.stats.arrays import Array, run_starts, spread, unpack_lists
from scorewatch.stats.intervals import rate, unit_mean_of_sums
from scorewatch.tasks import specs
from scorewatch.tasks.ranking.judgements import JUDGEMENT
from scorewatch.tasks.specs import MetricSpec

_ROW_MIX = np.uint64(0x9E3779B97F4A7C15)


class Queries:
    """Rankings beside their judgements. Each method gives a number for every query."""

    def __init__(self, rankings: Array, labels: Array) -> None:
        served, served_lengths = unpack_lists(rankings, "<u8")
        judged, self.relevant = unpack_lists(labels, JUDGEMENT)
        served_query, served_place = spread(served_lengths)
        self._judged_query, self._ideal_place = spread(self.relevant)
        # As shares of the query's best grade, which comes first, so that no sum can overflow.
        gains = judged["relevance"] / judged["relevance"][np.arange(len(judged)) - self._ideal_place]
        hit, match = _matches(served, served_query, judged["item"], self._judged_query)
        self._hit_query, self._hit_place = served_query[hit], served_place[hit]
        self._earned = gains[match] / np.log2(self._hit_place + 2)
        self._ideal = gains / np.log2(self._ideal_place + 2)
        self._hits: dict[int, Array] = {}

    def _summed(self, queries: Array, amounts: Array) -> Array:
        return np.bincount(queries, amounts, len(self.relevant)).astype(np.float64)

    def hits(self, k: int) -> Array:
        if k not in self._hits:
            self._hits[k] = self._summed(self._hit_query, self._hit_place < k)
        return self._hits[k]

    def ndcg(self, k: int) -> Array:
        best = self._summed(self._judged_query, self._ideal * (self._ideal_place < k))
        return self._summed(self._hit_query, self._earned * (self._hit_place < k)) / np.maximum(best, 1)

    def reciprocal_rank(self) -> Array:
        return self._summed(self._hit_query, run_starts(self._hit_query) / (self._hit_place + 1))


@dataclass(frozen=True)
class Mean:
    """The formula of a mean over the queries. Their values are summed as they are labelled."""

    per_query: Callable[..., Array]
    # Each query's value is 0 or 1.
    is_rate: bool = False

    def __call__(self, count: float, total: float, squares: float) -> Metric:
        return rate(total, count) if self.is_rate else unit_mean_of_sums(count, total, squares)


# Their order is that of the stored sums.
SPECS = (
    specs.NDCG.using(Mean(Queries.ndcg)),
    MetricSpec(
        "hit_rate",
        "Hit rate",
        "Share of queries with a relevant item among the top K",
        formula=Mean(lambda q, k: np.minimum(q.hits(k), 1), is_rate=True),
        by_cutoff=True,
    ),
    specs.PRECISION.using(Mean(lambda q, k: q.hits(k) / k), by_cutoff=True),
    specs.RECALL.using(Mean(lambda q, k: q.hits(k) / np.maximum(q.relevant, 1)), by_cutoff=True),
    MetricSpec(
        "mrr", "MRR", "Mean reciprocal rank of the first relevant item", formula=Mean(Queries.reciprocal_rank)
    ),
)


def means_by_key(cutoffs: list[int]) -> dict[str, tuple[Mean, tuple[int, ...]]]:
    """Each key of a report, with its formula and the K that it takes, if any."""
    return {
        f"{spec.name}@{k[0]}" if k else spec.name: (spec.formula, k)
        for spec in SPECS
        if isinstance(spec.formula, Mean)
        for k in ([(k,) for k in cutoffs] if spec.by_cutoff else [()])
    }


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
