"""The cases of a range and of the history nearest to it, and the bands of score that they fall into."""

from functools import cached_property
from itertools import pairwise

import numpy as np

from scorewatch.analysis.correction.past import Past
from scorewatch.counts.cases import AUDIT, CENSORED, Cases, marked
from scorewatch.counts.tables import LABELLED
from scorewatch.counts.totals import OVERDUE, PENDING, Totals
from scorewatch.stats.arrays import Array, compact, run_starts, sum_by_key
from scorewatch.stats.strata import differ_in_share, even_cuts

# Within a stratum, scores are cut further into at most so many bands, of at least so many labels.
_MOST_BANDS, _LABELS_A_BAND = 12, 40


class Stock:
    """Arrays are by case, in the order of group and level. Those named `past_` are of the history."""

    def __init__(self, past: Past, own: Totals, history: Totals | None) -> None:
        self._past = past
        columns = [*self._read(own), *self._read(history)]
        results, levels = past.tables.levels.shape[1:]
        keys, places = compact(np.concatenate([keys for keys, _ in columns]))
        pairs, level = np.divmod(keys, levels + 1)
        order = np.lexsort((level, past.group_of[pairs // results]))
        self.pairs = pairs[order]
        self.cases = Cases(self.pairs // results, self.pairs % results, level[order] - 1)
        self.group = past.group_of[self.cases.decision]
        ends = np.cumsum([len(amounts) for _, amounts in columns])
        counts = [
            np.bincount(own, amounts, len(keys))[order].clip(0).astype(np.float64)
            for own, (_, amounts) in zip(np.split(places, ends[:-1]), columns, strict=True)
        ]
        # Every label; those that are neither audits nor of censored predictions; audits; then the unlabelled.
        self.labelled, self.plain, self.audited, self.waiting, self.censored = counts[:5]
        self.past_labelled, self.past_plain, self.past_audited, self.past_waiting, self.past_censored = (
            counts[5:]
        )

    def _read(self, totals: Totals | None) -> list[tuple[Array, Array]]:
        tables, nothing = self._past.tables, (np.zeros(0, np.int64), np.zeros(0, np.int64))
        width = tables.levels.shape[2] + 1

        def read(mark: str | None, *states: int) -> tuple[Array, Array]:
            if totals is None or (mark and mark not in self._past.marks):
                return nothing
            (pairs, every), (places, some) = (
                totals.flat(marked(table, mark) if mark else table, states)
                for table in (tables.pairs, tables.levels)
            )
            # Those with no level are all less those with one.
            owners = places // (width - 1)
            keys = np.concatenate([pairs * width, owners * width, places + owners + 1])
            return sum_by_key(keys, np.concatenate([every, -some, some]))

        def less(whole: tuple[Array, Array], *parts: tuple[Array, Array]) -> tuple[Array, Array]:
            keys = np.concatenate([whole[0], *(keys for keys, _ in parts)])
            return keys, np.concatenate([whole[1], *(-amounts for _, amounts in parts)])

        labelled, audited, censored = (
            read(None, LABELLED),
            read(AUDIT, LABELLED),
            read(CENSORED, OVERDUE, PENDING),
        )
        plain = less(labelled, audited, read(CENSORED, LABELLED))
        return [labelled, plain, audited, less(read(None, OVERDUE, PENDING), censored), censored]

    @cached_property
    def _points(self) -> tuple[Array, list[slice]]:
        """Each case's place among the distinct pairs of group and level, and the places of each group."""
        is_new = run_starts(self.group) | run_starts(self.cases.level)
        starts = np.append(np.flatnonzero(run_starts(self.group[is_new])), is_new.sum()).tolist()
        return is_new.cumsum() - 1, [slice(*ends) for ends in pairwise(starts)]

    def _by_point(self, *counts: Array) -> list[Array]:
        return [np.bincount(self._points[0], own) for own in counts]

    @cached_property
    def is_uneven(self) -> bool:
        """Whether the range's labelled share surely depends on the decision or the score."""
        cases, groups = self.plain + self.waiting, self._points[1]
        if differ_in_share(np.bincount(self.group, cases), np.bincount(self.group, self.plain)):
            return True
        cases, labels = self._by_point(cases, self.plain)
        return any(even_cuts(cases[own], labels[own], is_sure=True) for own in groups)

    def bands(self, *, is_sampled: bool) -> tuple[Array, Array]:
        """Each case's stratum, which was labelled and censored at one rate, and its band in that."""
        places, groups = self._points
        plain, audited, waiting, censored, past_plain, past_audited, past_waiting = self._by_point(
            *(self.plain, self.audited, self.waiting, self.censored),
            *(self.past_plain, self.past_audited, self.past_waiting),
        )
        starts_stratum, starts_band = np.zeros((2, len(plain)), bool)
        for own in groups:
            if (audited + past_audited)[own].any():
                labels, tests = audited + past_audited, [(audited + waiting, audited)]
            else:
                labels = plain + past_plain * min(1, 4 * _LABELS_A_BAND / max(past_plain[own].sum(), 1))
                tests = [(plain + waiting, plain), (past_plain + past_waiting, past_plain)] * is_sampled
            tests.append((plain + audited + waiting + censored, censored))
            cuts = {cut for cases, chosen in tests for cut in even_cuts(cases[own], chosen[own])}
            edges = own.start + np.array(sorted({0, *cuts, own.stop - own.start}))
            starts_stratum[edges[:-1]] = True
            for start, stop in zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True):
                before = labels[start:stop].cumsum() - labels[start:stop]
                total = labels[start:stop].sum()
                bands = max(min(_MOST_BANDS, total // _LABELS_A_BAND), 1)
                starts_band[start:stop] = run_starts(np.minimum(before * bands // max(total, 1), bands - 1))
        return starts_stratum.cumsum()[places] - 1, starts_band.cumsum()[places] - 1
