"""For the alarms, cases that stand for others: sampled labels, audits, and the uncensored predictions.

Predictions are split by decision, and then by time and score until the share of stand-ins is even in each
part. A stand-in counts for its stratum's cases over its stand-ins (inverse probability weighting).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scorewatch.counts.cases import AUDIT, CENSORED, NO_LEVEL, CaseTables, marked
from scorewatch.counts.delays.cohorts import Cohorts
from scorewatch.counts.reader import Entries
from scorewatch.counts.tables import EVENTS, LABELLED, PLANES, UNLABELLED, Table
from scorewatch.counts.timeline import DAY
from scorewatch.stats.arrays import Array, compact, divided
from scorewatch.stats.strata import differ_in_share, even_cuts, even_runs, stratify

# What stands in, beside the two marks: all labels.
LABELS = "labels"
# Labels are a sample if some predictions get them this many times as often as others, once this share is due.
_UNEVEN, _MOSTLY_DUE = 1.25, 0.9
_MOST_GROUPS = 4
_STRETCHES = 1, 1 / 5, 1 / 25, 1 / 125
# Beside its delay curve's usual label, a slow one counts for at most so many.
_HEAVIEST = 3.0
# A kind of case with no label for less long may only be waiting for a batch.
_LONG_GAP = 3 * DAY


class CaseCounts(NamedTuple):
    """Stored counts, as parallel columns. Those of marked predictions are there twice."""

    row: Array
    code: Array
    plane: Array
    decision: Array
    result: Array
    level: Array
    amount: Array
    is_mark: Array


def _counts_of(read: Callable[[Table], Entries], tables: CaseTables, mark: str = LABELS) -> CaseCounts:
    """Every prediction. Those with no level are all less those with one."""
    parts = []
    for is_mark in {False, mark != LABELS}:
        pairs, some = (read(marked(own, mark) if is_mark else own) for own in (tables.pairs, tables.levels))
        cells, levels = divided(some.place, tables.levels.shape[-1])
        own = [(some.row, some.code, cells, levels, some.amount)]
        if pairs.amount.sum() != some.amount.sum():
            own.append((pairs.row, pairs.code, pairs.place, NO_LEVEL + 0 * pairs.row, pairs.amount))
            own.append((some.row, some.code, cells, NO_LEVEL + 0 * levels, -some.amount))
        parts += [(*part, np.full(len(part[0]), is_mark)) for part in own]
    rows, codes, cells, levels, amounts, marks = map(np.concatenate, zip(*parts, strict=True))
    planes, decisions, results = np.unravel_index(cells, (PLANES, *tables.pairs.shape))
    return CaseCounts(rows, codes, planes, decisions, results, levels, amounts, marks)


def _is_due(known: Array) -> Array:
    is_due: Array = known >= _MOSTLY_DUE * known.max(initial=0)
    return is_due


def _by_decision(cohorts: Cohorts, rows: Array) -> tuple[Array, Array]:
    """The predictions in a mask of the rows, and the labelled ones of them."""
    pairs = cohorts.cases.pairs
    entries = cohorts.entries(pairs)
    by_plane = np.bincount(
        entries.place // pairs.shape[1], entries.amount * rows[entries.row], PLANES * pairs.shape[0]
    ).reshape(PLANES, -1)
    return by_plane.sum(axis=0), by_plane[LABELLED]


def stand_ins_of(cohorts: Cohorts, known: Array, *, is_told: bool, is_silent: bool) -> str | None:
    """What stands for the cases whose outcome is never known. None where nothing need stand for any."""
    audited, censored = (cohorts.entries(marked(EVENTS, mark)).amount.any() for mark in (AUDIT, CENSORED))
    if audited or (censored and is_silent):
        return AUDIT if audited else CENSORED
    if is_told or censored:
        return LABELS
    is_sample = not is_silent and any(_are_uneven(cohorts, own) for own in _stretches(cohorts, known))
    return LABELS if is_sample else None


def _stretches(cohorts: Cohorts, known: Array) -> list[Array]:
    """Masks of the rows whose labels are due: all, and ever fewer of the newest, as sampling may be new."""
    onwards = (cohorts.events.sum(axis=1) * _is_due(known))[::-1].cumsum()[::-1]
    return [_is_due(known) & (onwards <= onwards[0] * share) for share in _STRETCHES]


def _are_uneven(cohorts: Cohorts, rows: Array) -> bool:
    if not cohorts.events[rows, UNLABELLED].any():
        return False
    cases, labels = _by_decision(cohorts, rows)
    if (labels >= _MOSTLY_DUE * cases).all():
        return False
    if differ_in_share(cases, labels) and _is_uneven(cases, labels):
        return True
    table = cohorts.cases.levels
    entries = cohorts.entries(table)
    cells, levels = divided(entries.place, table.shape[-1])
    planes, decisions = divided(cells // table.shape[1], table.shape[0])
    groups, amounts = _groups(cohorts, rows), entries.amount * rows[entries.row]
    places, size = groups[decisions] * table.shape[-1] + levels, (groups.max() + 1) * table.shape[-1]
    every, seen = (
        np.bincount(places, own, size).reshape(-1, table.shape[-1])
        for own in (amounts, amounts * (planes == LABELLED))
    )
    for made, labelled in zip(every, seen, strict=True):
        cases, labels = made[made > 0], labelled[made > 0]
        for cut in even_cuts(cases, labels, is_sure=True):
            if _is_uneven(*(np.add.reduceat(own, [0, cut]) for own in (cases, labels))):
                return True
    return False


def _is_uneven(cases: Array, labels: Array) -> bool:
    shares = labels[cases > 0] / cases[cases > 0]
    return bool(shares.max() > _UNEVEN * shares.min())


def _groups(cohorts: Cohorts, *stretches: Array) -> Array:
    """By decision. Where there may be many, those with a like labelled share in each stretch are one."""
    if (count := cohorts.cases.pairs.shape[0]) <= _MOST_GROUPS:
        return np.arange(count)
    groups = np.zeros(count, np.intp)
    for rows in stretches:
        groups *= _MOST_GROUPS
        for number, run in enumerate(even_runs(*_by_decision(cohorts, rows), _MOST_GROUPS)):
            groups[run] += number
    return compact(groups)[1]


class Sample:
    """The strata of some cohorts."""

    def __init__(
        self,
        cohorts: Cohorts,
        stand_ins: str,
        known: Array,
        by_side: Callable[[CaseCounts], Array],
        *,
        is_partial: bool = False,
    ) -> None:
        """`known` is how much each row counts for. `by_side` weights counts for their delay, by (count, side)
        of a metric. With `is_partial`, the kinds of case that have had no stand-in for days are left out at
        all times.
        """
        self._tables, self._stand_ins, self._by_side = cohorts.cases, stand_ins, by_side
        counts = _counts_of(cohorts.entries, self._tables, stand_ins)
        # A new version has too few labels to show which decisions are sampled alike.
        model = cohorts.of_model()
        self.groups = _groups(model, *_stretches(model, known)[::2])
        groups, count = self.groups[counts.decision], int(self.groups.max()) + 1
        # A decision with no audits has only its other labels to go by.
        self._is_audited = (np.bincount(groups, counts.is_mark, count) > 0)[self.groups]
        own, standing = self._roles(counts)
        sides, due = by_side(counts), counts.amount * known[counts.row]
        size = due if stand_ins == CENSORED else counts.amount * sides.sum(axis=1)
        cases, chosen = due * ~counts.is_mark - size * own, size * standing
        self._strata = [
            stratify(*(column[groups == group] for column in (counts.row, counts.level, cases, chosen)))
            for group in range(count)
        ]
        self._firsts = np.cumsum([0, *(int(part.numbers.max()) + 1 for part in self._strata)])
        strata = self._stratum_of(counts)

        def summed(values: Array) -> Array:
            return np.bincount(strata, values, self._firsts[-1])

        predictions, seen = summed(counts.amount * ~counts.is_mark), summed(counts.amount * standing)
        # One or two labels in a large stratum are strays, not a sample of it.
        self._has_any = has_any = (summed(chosen) > 1e-6) & ((seen > 2) | (predictions <= 100 * seen))
        self._factors = summed(cases).clip(0) / np.where(has_any, summed(chosen), np.inf)
        newest, starts = np.flatnonzero(_is_due(known))[-1], cohorts.ages.starts
        self._lately = [newest, starts.searchsorted(starts[newest] - _LONG_GAP)] if is_partial else []

        # By (side, stratum), for each prediction: the cases that count for themselves, and those stood for.
        # The trace gives a design effect to a side that no label has shown yet.
        each = np.maximum(summed(due * ~counts.is_mark), 1e-12)
        plain, stood_for = (
            np.stack([summed(counts.amount * role * side).clip(0) for side in sides.T]) * factors / each
            for role, factors in ((own, 1.0), (standing, self._factors))
        )
        stood_for += 1e-6 * has_any
        made = np.zeros((cohorts.rows, self._firsts[-1]))
        np.add.at(made, (counts.row, strata), counts.amount * ~counts.is_mark * self._is_kept(counts))

        def by_group(values: Array) -> Array:
            return np.add.reduceat(made * values, self._firsts[:-1], axis=1)

        totals = np.stack([by_group(side) for side in plain + stood_for], axis=2)
        squares = np.stack([by_group(side) for side in plain + stood_for * self._factors], axis=2)
        is_unsampled = by_group(~has_any) > 0.01 * by_group(np.ones(len(has_any)))
        effects = np.where(is_unsampled[..., None], np.inf, (squares / np.maximum(totals, 1e-12)).clip(1))
        # A short bucket may lack a decision. It must not count for more than its neighbours for that.
        has_group = by_group(np.ones(len(has_any))) > 0
        nearest = np.maximum.accumulate(has_group * np.arange(cohorts.rows)[:, None], axis=0)
        # By (row, group, side): how many of its weighted cases are worth one label. It is infinite where more
        # than a trace of the group's predictions has no stand-in.
        self.design_effects: Array = effects[np.maximum(nearest, has_group.argmax(axis=0)), np.arange(count)]
        # By (group, side).
        self.totals: Array = totals.sum(axis=0)

    def factors(self, read: Callable[[Table], Entries]) -> tuple[CaseCounts, Array]:
        """Some of the cohorts' counts, and how many cases each one counts for, but for its delay."""
        counts = _counts_of(read, self._tables, self._stand_ins)
        own, standing = self._roles(counts)
        return counts, (own + standing * self._factors[self._stratum_of(counts)]) * self._is_kept(counts)

    def weighted(self, read: Callable[[Table], Entries]) -> tuple[CaseCounts, Array]:
        """The same by (count, side), with the delay."""
        counts, factors = self.factors(read)
        return counts, self._by_side(counts) * factors[:, None]

    def _is_kept(self, counts: CaseCounts) -> Array:
        strata = [self._stratum_of(counts._replace(row=0 * counts.row + row)) for row in self._lately]
        return np.asarray(self._has_any[strata].any(axis=0)) if strata else np.ones(1, bool)

    def _roles(self, counts: CaseCounts) -> tuple[Array, Array]:
        """What each count adds to the cases that count only for themselves, and to the stand-ins."""
        unmarked, is_labelled = np.where(counts.is_mark, -1.0, 1.0), counts.plane == LABELLED
        if self._stand_ins == CENSORED:
            return 0 * unmarked, unmarked
        is_audited = self._is_audited[counts.decision]
        return unmarked * is_labelled * is_audited, 1.0 * is_labelled * (counts.is_mark == is_audited)

    def _stratum_of(self, counts: CaseCounts) -> Array:
        found, groups = np.zeros(len(counts.row), np.intp), self.groups[counts.decision]
        for group, strata in enumerate(self._strata):
            own = groups == group
            found[own] = self._firsts[group] + strata.of(counts.row[own], counts.level[own])
        return found


def sampling_weights(
    cohorts: Cohorts,
    entries: Entries,
    outcome_of: Callable[[Array], Array],
    *,
    place_of: Callable[[Array], Array] = np.asarray,
    by_class: bool = False,
    is_silent: Callable[[], bool] = bool,
) -> Array | float:
    """For a task whose metric is made of outcomes 0 and 1: what each entry's weight is to be multiplied by.

    `outcome_of` takes places in `CaseTables.pairs`, and `place_of` turns such places, of either plane, into
    those of the entries.
    """
    model, pairs = cohorts.of_model(), cohorts.cases.pairs

    def by_side(counts: CaseCounts) -> Array:
        cases, known = counts.decision * pairs.shape[1] + counts.result, of_rows[counts.row]
        weights = np.minimum(known / cohorts.case_shares(counts.row, cases, outcome_of), _HEAVIEST)
        weights = np.where(counts.plane == LABELLED, weights, known * (stand_ins == CENSORED))
        return np.asarray(np.eye(2)[np.minimum(outcome_of(cases), 1)] * weights[:, None])

    def sample_of(*choices: str) -> Sample | None:
        samples = (Sample(cohorts, own, of_rows, by_side, is_partial=True) for own in choices)
        return next((own for own in samples if own.totals.any()), None)

    if not model.events[:, UNLABELLED].any():
        return 1.0
    stand_ins = model.derived(
        stand_ins_of,
        lambda: stand_ins_of(model, model.case_known(outcome_of), is_told=False, is_silent=is_silent()),
    )
    if stand_ins is None:
        return 1.0
    of_rows = cohorts.case_known(outcome_of)
    # If the audits have stopped, the other labels are all that there is.
    choices = [stand_ins, *[LABELS] * (stand_ins == AUDIT)]
    if (sample := cohorts.derived(Sample, lambda: sample_of(*choices))) is None:
        return 1.0
    counts, factors = cohorts.derived(CaseCounts, lambda: sample.factors(cohorts.entries))
    places = place_of(counts.plane * pairs.size + counts.decision * pairs.shape[1] + counts.result)
    keys = np.append(counts.row, entries.row) * (PLANES * pairs.size) + np.append(places, entries.place)
    distinct, numbers = compact(keys)
    weighted, plain = (
        np.bincount(numbers[: len(places)], counts.amount * own, len(distinct))
        for own in (factors, ~counts.is_mark)
    )
    # Each row is scaled down to the labels that it is worth. The rarer side makes most of the variance.
    sides = (totals := sample.totals + 1e-9).sum(axis=0)
    shares = totals / sides * (sides[::-1] + 0.5)
    effects = (sample.design_effects * shares / shares.sum()).sum(axis=(1, 2))
    if by_class:
        # One class's mistakes may all be of the decision that gets the fewest labels.
        effects = sample.design_effects.max(axis=(1, 2))
    return np.asarray(
        (weighted.clip(0) / np.maximum(plain, 1))[numbers[len(places) :]] / effects[entries.row]
    )
