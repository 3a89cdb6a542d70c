"""Rankers: a list of items, judged later by each item's relevance."""

import numpy as np

from scorewatch.config import ModelSettings
from scorewatch.counts.tables import Table, fixed_point
from scorewatch.counts.totals import Totals
from scorewatch.intake.batches import ABSENT, JUDGEMENT, Labels, Predictions, Refusals
from scorewatch.intake.parse import is_given
from scorewatch.stats.arrays import Array, run_starts, spread, unpack_lists
from scorewatch.stats.grid import DELAY_BINS
from scorewatch.stats.intervals import mean_of_sums, rate
from scorewatch.tasks.base import Count, Evaluation, Rows, Tally, Task

# A query's outcome. It is GOOD when its NDCG at the largest K is at least a half; the two may be labelled
# at different speeds. It is LEFT_OUT when no item is relevant.
POOR, GOOD, LEFT_OUT = 0, 1, 2
QUERIES = Table("queries", (3,))
_AT_K = ("ndcg", "hit_rate", "precision", "recall")
_ROW_MIX = np.uint64(0x9E3779B97F4A7C15)


class Ranking(Task):
    name = "ranking"
    held_columns = {"ranking": object}
    label_type = object
    outcomes = ("scored", "scored", "no_relevant_item")
    # By (outcome, delay bin).
    delay = Table("delay", (3, DELAY_BINS))

    def __init__(self, settings: ModelSettings, classes: list[str]) -> None:
        super().__init__(settings, classes)
        self.metric_names = [*(f"{name}@{k}" for name in _AT_K for k in settings.cutoffs), "mrr"]
        # By (POOR or GOOD, position in `metric_names`, sum or sum of squares).
        self.sums = Table("sums", (2, len(self.metric_names), 2), is_real=True)

    @property
    def own_tables(self) -> list[Table]:
        return [QUERIES, self.sums]

    def meaning(self) -> dict[str, object]:
        return {"k": self.settings.cutoffs}

    def admit_predictions(self, batch: Predictions, refusals: Refusals) -> Rows:
        rankings = np.full(len(batch), None) if batch.ranking is None else batch.ranking
        self.refuse_misfits(~is_given(rankings), refusals, "give `ranking`, a list of items")
        return {"ranking": rankings}

    def admit_labels(self, batch: Labels, refusals: Refusals) -> Array:
        wanted = "give label as a list of relevant items, or as a mapping of item to relevance"
        self.refuse_misfits(batch.label.codes != ABSENT, refusals, wanted)
        return np.full(len(batch), None) if batch.judgements is None else batch.judgements

    def tally(self, rows: Rows, labels: Array | None) -> Tally:
        if labels is None:
            return Tally([], None)
        relevant, values = _query_metrics(rows["ranking"], labels, self.settings.cutoffs)
        is_good = values[f"ndcg@{self.settings.cutoffs[-1]}"] >= 0.5
        outcomes = np.where(relevant > 0, is_good, LEFT_OUT).astype(np.int64)
        scored = np.flatnonzero(relevant)
        first_cells = outcomes[scored] * len(self.metric_names)
        counts = [Count(QUERIES, outcomes)]
        for position, name in enumerate(self.metric_names):
            for power in (1, 2):
                index = 2 * (first_cells + position) + power - 1
                counts.append(Count(self.sums, index, fixed_point(values[name][scored] ** power), scored))
        return Tally(counts, outcomes)

    def evaluate(self, totals: Totals, *, brief: bool = False) -> Evaluation:
        poor, good, left_out = totals.dense(QUERIES).tolist()
        sums = totals.dense(self.sums).sum(axis=0).tolist()
        metrics = {
            name: rate(total, poor + good)
            if name.startswith("hit_rate")
            else mean_of_sums(poor + good, total, squares)
            for name, (total, squares) in zip(self.metric_names, sums, strict=True)
        }
        note = f"Queries with no relevant item are left out of the metrics: {left_out:,} here."
        return Evaluation(metrics, counts={"left_out": left_out}, notes=[note] if left_out else [])


def _query_metrics(rankings: Array, labels: Array, cutoffs: list[int]) -> tuple[Array, dict[str, Array]]:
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
