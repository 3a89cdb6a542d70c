"""The ranking task: what it accepts, counts and watches."""

import numpy as np

from scorewatch.config import ModelSettings
from scorewatch.counts.cases import NO_LEVEL, Cases, case_tables
from scorewatch.counts.reader import Entries
from scorewatch.counts.schema import Outcome, Schema
from scorewatch.counts.tables import FIXED_POINT, PLANES, Table, fixed_point
from scorewatch.counts.totals import Totals
from scorewatch.errors import ConfigError
from scorewatch.intake.batches import Labels, Predictions, Refusals
from scorewatch.intake.parse import is_given
from scorewatch.stats.arrays import Array
from scorewatch.stats.estimates import read_unit_mean
from scorewatch.stats.scan import TimeSeries
from scorewatch.tasks.base import Evaluation, RowCounts, Rows, Task
from scorewatch.tasks.cases import CaseRules, Count
from scorewatch.tasks.checks import refuse_misfits
from scorewatch.tasks.measures import Grouping, Measure, rate_factors
from scorewatch.tasks.ranking.judgements import packed_judgements
from scorewatch.tasks.ranking.metrics import SPECS, Queries, means_by_key
from scorewatch.tasks.sample import sampling_weights

# A query's outcome. It is GOOD when its NDCG at the largest K is at least a half; the two may be labelled
# at different speeds. It is LEFT_OUT when no item is relevant.
POOR, GOOD, LEFT_OUT = 0, 1, 2
OUTCOMES = (
    Outcome("scored", "NDCG under 0.5", "warm"),
    Outcome("scored", "NDCG of 0.5 or more", "main"),
    Outcome("no_relevant_item", "Nothing relevant", "plain"),
)
QUERIES = Table("queries", (3,))
# A case's result is the sixth of the scale that its NDCG is in, then an NDCG of 1, and last LEFT_OUT.
_STEPS = 6


def _outcome_of(results: Array) -> Array:
    return np.where(results > _STEPS, LEFT_OUT, 2 * results >= _STEPS)


class RankingCases(CaseRules):
    def __init__(self, sums: Table) -> None:
        self._sums = sums

    def families(self, cases: Cases) -> Array:
        return _outcome_of(cases.result)

    def extremes(self, cases: Cases) -> list[list[Count]]:
        """Every metric is 0, or every one is 1."""
        nothing, places = 0 * cases.result, range(self._sums.size // 2, self._sums.size)
        ones = [Count(self._sums, place, nothing + FIXED_POINT) for place in places]
        return [[Count(QUERIES, POOR)], [Count(QUERIES, GOOD), *ones]]


class Ranking(Task):
    name = "ranking"
    output = "ranking"
    metrics = SPECS

    def __init__(self, settings: ModelSettings, classes: list[str]) -> None:
        super().__init__(settings, classes)
        if settings.classes or settings.missing_label is not None:
            raise ConfigError("a ranking model has no classes and no missing_label: remove them")
        self._means = means_by_key(settings.cutoffs)
        self._main = f"ndcg@{settings.cutoffs[-1]}"
        # By (POOR or GOOD, position in `_means`, sum or sum of squares).
        self.sums = Table("sums", (2, len(self._means), 2), is_real=True)

    @property
    def schema(self) -> Schema:
        own = QUERIES, self.sums
        cases = case_tables(1, _STEPS + 2, 1, own, _STEPS + 2)
        return Schema(self.name, OUTCOMES, own, own_cases=cases, meaning={"k": self.settings.cutoffs})

    @property
    def case_rules(self) -> RankingCases:
        return RankingCases(self.sums)

    def admit_predictions(self, batch: Predictions, refusals: Refusals) -> Rows:
        rankings = np.full(len(batch), None) if batch.ranking is None else batch.ranking
        refuse_misfits(self.name, ~is_given(rankings), refusals, "give `ranking`, a list of items")
        return {"ranking": rankings}

    def admit_labels(self, batch: Labels, refusals: Refusals) -> Array:
        wanted = "give label as a list of relevant items, or as a mapping of item to relevance"
        judgements = np.full(len(batch), None) if batch.judgements is None else batch.judgements
        if batch.lists:
            judgements = np.where(batch.lists.is_given, packed_judgements(batch.lists), judgements)
        refuse_misfits(self.name, ~is_given(judgements), refusals, wanted)
        return judgements

    def count_rows(self, rows: Rows, labels: Array | None) -> RowCounts:
        if labels is None:
            return RowCounts([], None)
        queries = Queries(rows["ranking"], labels)
        values = {key: mean.per_query(queries, *k) for key, (mean, k) in self._means.items()}
        is_good = values[self._main] >= 0.5
        outcomes = np.where(queries.relevant > 0, is_good, LEFT_OUT).astype(np.int64)
        scored = np.flatnonzero(queries.relevant)
        first_cells = outcomes[scored] * len(self._means)
        counts = [Count(QUERIES, outcomes)]
        for position, name in enumerate(self._means):
            for power in (1, 2):
                index = 2 * (first_cells + position) + power - 1
                counts.append(Count(self.sums, index, fixed_point(values[name][scored] ** power), scored))
        results = np.where(queries.relevant > 0, values[self._main] * _STEPS + 1e-9, _STEPS + 1).astype(
            np.int64
        )
        return RowCounts(counts, outcomes, Cases(0 * results, results, 0 * results + NO_LEVEL))

    def evaluate(self, totals: Totals, *, brief: bool = False) -> Evaluation:
        poor, good, left_out = totals.dense(QUERIES).tolist()
        sums = totals.dense(self.sums).sum(axis=0).tolist()
        metrics = {
            key: mean(poor + good, *own)
            for (key, (mean, _)), own in zip(self._means.items(), sums, strict=True)
        }
        note = f"Queries with no relevant item are left out of the metrics: {left_out:,} here."
        return Evaluation(metrics, counts={"left_out": left_out}, notes=[note] if left_out else [])

    def measures(self) -> list[Measure]:
        return [
            Measure("ndcg_drop", "NDCG fell", self._main, self._ndcg_series, self.settings.alarms.min_drop)
        ]

    def _ndcg_series(self, grouping: Grouping) -> TimeSeries:
        cohorts = grouping.cohorts
        trials, errors, _ = rate_factors(cohorts.both, [GOOD], [POOR])
        rows, places = np.indices(trials.shape).reshape(2, -1)
        # Places of the other plane count as LEFT_OUT.
        each = Entries(rows, rows, places, rows)
        factors = sampling_weights(cohorts, each, _outcome_of, place_of=_outcome_of)
        # An outcome's cases may differ in delay too. They are known to a sixth of the scale, which will do
        # for how far their own weights differ from the outcome's mean weight.
        cases = grouping.entries(cohorts.cases.pairs)
        cases = cases.where(cases.place <= _STEPS)
        weights, error = cohorts.case_weights(cases, _outcome_of)
        cells = cases.row * PLANES * len(OUTCOMES) + _outcome_of(cases.place)
        counts, weighted = (np.bincount(cells, cases.amount * own, trials.size) for own in (1, weights))
        trials = np.where(counts > 0, weighted / np.maximum(counts, 1), trials.ravel()).reshape(trials.shape)
        trials, errors = ((own.ravel() * factors).reshape(own.shape) for own in (trials, errors))
        weights *= np.broadcast_to(factors, trials.size)[cells]

        queries, sums = grouping.entries(QUERIES), grouping.entries(self.sums)
        outcomes, metrics, powers = np.unravel_index(sums.place, self.sums.shape)
        wanted = metrics == list(self._means).index(self._main)
        sums = sums.where(wanted)
        moments = grouping.summed(sums, trials[sums.row, outcomes[wanted]], powers[wanted], 2)
        sums_by_outcome = np.concatenate(
            [*grouping.columns(queries, queries.place, trials, errors), moments], 2
        )
        more, levels = weights - trials.ravel()[cells], np.minimum((cases.place + 0.5) / _STEPS, 1)
        changes = more, weights * error - errors.ravel()[cells], more * levels, more * levels**2
        sums_by_case = np.concatenate(grouping.each_summed(cases, changes), 2)
        return grouping.series([sums_by_outcome + sums_by_case], read_unit_mean)

    @property
    def headline_metrics(self) -> list[str]:
        cutoffs = self.settings.cutoffs
        return [self._main, f"hit_rate@{cutoffs[0]}", f"recall@{cutoffs[-1]}", "mrr"]
