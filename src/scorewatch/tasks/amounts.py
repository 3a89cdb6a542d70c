"""Any task's metrics with amounts as weights: its own `evaluate`, on the twins of its tables.

An interval is the task's own too, on counts scaled down to the number of equal amounts that would be as
certain (the effective sample size).
"""

import math
import sys
from collections.abc import Callable, Iterator
from functools import cache, cached_property

import numpy as np

from scorewatch.counts.amounts import AMOUNT_BINS, BIN_AMOUNTS, SPREAD, amount_bins, trend_table, weighted
from scorewatch.counts.cases import AUDIT, marked
from scorewatch.counts.schema import Schema
from scorewatch.counts.tables import EVENTS, FIXED_POINT, LABELLED, Table
from scorewatch.counts.totals import EVERY_STATE, Totals
from scorewatch.results import UNDEFINED, Metric, Metrics
from scorewatch.stats.arrays import Array, run_starts, sum_by_key
from scorewatch.stats.exact_sums import PLACES, worth
from scorewatch.stats.grid import UNTIMED_BIN
from scorewatch.tasks.base import RowCounts, Task
from scorewatch.tasks.cases import Count, in_digits
from scorewatch.tasks.specs import spec_of

# A few predictions with no amount count as 0: this share of all, and of each outcome twice that and two more.
_MOST_WITHOUT, _STRAYS = 0.01, 2
# Sizes are unseen if a fair sample would miss them this rarely. They may hold this share of the money.
_BY_CHANCE, _MOST_UNSEEN = 1e-5, 0.1
# Formulas take counts for whole numbers. Weights are scaled to this many bits, where rounding moves nothing.
_BITS = 50
_FEWEST_TRIALS = 5

Sparse = tuple[Array, Array]


def amount_counts(schema: Schema, found: RowCounts, held: Array, delays: Array | None) -> Iterator[Count]:
    """What some rows add to the tables of amounts, from their `held_amounts` and their delays' bins."""
    given, amounts = np.flatnonzero(held), held.clip(0)
    outcomes = np.zeros(len(held), np.int64) if found.outcomes is None else found.outcomes
    bins = amount_bins(amounts)
    yield Count(schema.amounts, (outcomes * AMOUNT_BINS + bins)[given], rows=given)
    if delays is not None and schema.cases.are_own:
        timed, trend = np.flatnonzero((delays != UNTIMED_BIN) & (bins > 0)), trend_table(len(schema.outcomes))
        d, a = delays[timed], bins[timed]
        for place, terms in enumerate((None, d, d * d, a, a * a, a * d)):
            yield Count(trend, outcomes[timed] * trend.shape[1] + place, terms, timed)
    for power in () if found.spread is None else (1, 2):
        yield in_digits(Count(SPREAD, power - 1, found.spread * amounts**power))
    for table, indices, values, rows in (*found.counts, Count(EVENTS, 0)):
        if table.amount_digits:
            products = amounts if rows is None else amounts[rows]
            if values is not None:
                with np.errstate(over="ignore"):
                    products = (products * (values / FIXED_POINT**table.is_real)).clip(max=sys.float_info.max)
            yield in_digits(Count(weighted(table), indices, products, rows), table.amount_digits)


def summed(totals: Totals, table: Table, states: tuple[int, ...]) -> Sparse:
    """The sorted places of a table that have counts, each once, with their sums."""
    return sum_by_key(*_joined([totals.flat(table, (state,)) for state in states]), presorted=True)


def by_weight(totals: Totals, table: Table, states: tuple[int, ...]) -> Sparse:
    """As `summed`, with each prediction counted times its amount."""
    digits = summed(totals, weighted(table), states)
    return digits if table.is_exact else _as_floats(*digits)


def dense(table: Table, sparse: Sparse) -> Array:
    return np.bincount(*sparse, table.size).astype(np.float64).reshape(table.shape)


def _as_floats(index: Array, digits: Array) -> Sparse:
    places, starts = index // PLACES, np.flatnonzero(run_starts(index // PLACES))
    return places[starts], np.add.reduceat(worth(index % PLACES, digits), starts)


def _joined(parts: list[Sparse]) -> Sparse:
    return np.concatenate([places for places, _ in parts]), np.concatenate([own for _, own in parts])


class View(Totals):
    """Totals that are read through a function and scaled. All their predictions count as labelled."""

    is_expected = True

    def __init__(self, read: Callable[[Table], Sparse], scale: float = 1.0) -> None:
        self._read, self._scale = read, scale

    def flat(self, table: Table, states: tuple[int, ...], places: range | None = None) -> Sparse:
        if states and LABELLED not in states:
            return np.zeros(0, np.int64), np.zeros(0)
        index, values = self._read(table)
        places = places or range(table.size)
        own = slice(*index.searchsorted([places.start, places.stop]))
        return index[own] - places.start, values[own] * self._scale


class Amounts:
    """Those of the predictions of some observed totals that are in some states."""

    def __init__(self, schema: Schema, totals: Totals, states: tuple[int, ...]) -> None:
        self._schema, self.totals, self.states = schema, totals, states
        self.histogram = dense(schema.amounts, summed(totals, schema.amounts, states))
        self.total = float(by_weight(totals, EVENTS, states)[1].sum())
        # Scaled so that the bins' amounts add up to the true total. These two are by outcome.
        sizes = BIN_AMOUNTS * (self.total / ((self.histogram @ BIN_AMOUNTS).sum() or 1))
        self.sums, self.squares = self.histogram @ sizes, self.histogram @ sizes**2

    def unit(self, sides: tuple[tuple[int, ...], ...], expected: Array | None) -> float:
        """The amount that counts as one trial. `expected` is the corrected sums by (decision, result)."""
        sums, squares, grown = self.sums, self.squares, self.squares
        if expected is not None:
            # A case that stands for several adds as many times the variance. A silent class's own sum is too
            # high while labels are due, so its decision's says how many that is.
            seen = np.where(sums > 0, sums, np.inf).reshape(expected.shape)
            of_decision = expected.sum(axis=1) / sums.reshape(expected.shape).sum(axis=1).clip(1e-300)
            sums, squares = expected.ravel(), squares * (expected / seen).ravel()
            grown = squares * np.maximum(expected / seen, of_decision[:, None]).clip(1, 1e30).ravel()
            # Where there are audits, they alone stand for the unlabelled.
            audits, made_up = self._audits, 1 - self.sums / np.maximum(sums, self.sums).clip(1e-300)
            grown *= np.maximum((audits > 0) * made_up**2 * self.histogram.sum(axis=1) / audits.clip(1), 1)
        if not sides:
            return max(float((grown / np.where(sums > 0, sums, np.inf)).max()), self._unit_of_errors)
        sums, squares, grown = (
            np.array([own[list(side)].sum() for side in sides]) for own in (sums, squares, grown)
        )
        # Kish's holds if outcomes do not depend on amounts, and the sandwich estimate if the sample is large.
        sandwich = (grown / np.where(sums > 0, sums, np.inf)) @ sums[::-1]
        return float(max(squares.sum(), sandwich) / (sums.sum() or 1))

    @cached_property
    def _audits(self) -> Array:
        return np.asarray(self.totals.dense(marked(self._schema.amounts, AUDIT), LABELLED).sum(axis=1))

    @cached_property
    def _unit_of_errors(self) -> float:
        """Where large errors go with large amounts, the rare cases that matter most may not have come yet.

        The sandwich estimate is then too low, and the more so the further it is above Kish's. The power that
        makes up for it was chosen by simulation.
        """
        first, second = np.bincount(*_as_floats(*summed(self.totals, SPREAD, self.states)), 2).tolist()
        sandwich, kish = second / first if first else 0.0, self.squares.sum() / self.total
        return float(max(sandwich, min(sandwich * (sandwich / kish) ** 2, self.total / _FEWEST_TRIALS)))

    def gaps(self, *, with_unlabelled: bool = False) -> tuple[bool, list[str]]:
        """Whether so many lack an amount that the rest could mislead, and a note if any does."""
        schema, totals = self._schema, self.totals
        states = EVERY_STATE if with_unlabelled else self.states
        count, given = totals.count(*states), totals.dense(schema.amounts, *states).sum(axis=1)
        if not (without := count - int(given.sum())):
            return False, []
        if schema.cases.are_own:
            counts = totals.dense(schema.cases.pairs, *states).ravel()
        else:
            counts, given = (
                totals.dense(own, LABELLED).sum(axis=1) for own in (schema.delay, schema.amounts)
            )
        lacking, note = counts - given, f"{without:,} of {count:,} predictions have no amount"
        allowed = np.minimum(2 * _MOST_WITHOUT * counts + _STRAYS, counts / 10)
        if without <= _MOST_WITHOUT * count and (lacking <= allowed).all():
            return False, [f"{note}, and count as an amount of 0."]
        if without <= _MOST_WITHOUT * count:
            worst = int((lacking - allowed).argmax())
            note += (
                f', with {lacking[worst]:,} of the {counts[worst]:,} under "{schema.outcomes[worst].title}"'
            )
        return True, [
            f"{note}, so what goes by amount is undefined. Log one with each, 0 where it should not count, "
            "or ask for a range, version or segment that has them."
        ]


def unseen_amounts(task: Task, totals: Totals) -> str | None:
    """A note if much of the money is in sizes that surely get no label, as when only small payments are let
    through. Each decision is looked at alone, where the outcomes show it."""
    schema, known = task.schema, donor_states(task)
    rows = schema.cases.pairs.shape[0] if schema.cases.are_own else 1
    every, seen = (
        own.reshape(rows, -1, AMOUNT_BINS).sum(axis=1)
        for own in (
            totals.dense(schema.amounts, *EVERY_STATE),
            dense(schema.amounts, summed(totals, schema.amounts, known)),
        )
    )
    for word, order in (("over", slice(None, None, -1)), ("under", slice(None))):
        beyond = every * (seen[:, order].cumsum(axis=1) == 0)[:, order]
        is_sure = (1 - beyond.sum(axis=1) / every.sum(axis=1).clip(1)) ** seen.sum(axis=1) < _BY_CHANCE
        shares = is_sure * (beyond @ BIN_AMOUNTS) / np.maximum(every @ BIN_AMOUNTS, 1e-300)
        if shares.max() > _MOST_UNSEEN:
            edge = BIN_AMOUNTS[order][seen[shares.argmax(), order].nonzero()[0][0]]
            whole = "the money of one decision" if rows > 1 else "the money"
            return (
                f"No outcome is known for amounts {word} about {float(f'{edge:.2g}'):,.12g}, which hold "
                f"{shares.max():.0%} of {whole}, so what goes by amount is undefined. Get labels for a "
                "random few of every size."
            )
    return None


def donor_states(task: Task) -> tuple[int, ...]:
    """Of the predictions whose outcome is known, or nearly so. Read one by one, they omit the censored."""
    return (LABELLED,) if task.settings.missing_label is None else EVERY_STATE


def weighted_reader(task: Task, totals: Totals, states: tuple[int, ...] = ()) -> Callable[[Table], Sparse]:
    """Of any table, by amount. Corrected totals must be of a task that has `made_up_amounts`."""
    more = task.case_rules.made_up_amounts(totals) if totals.is_expected else None

    @cache
    def read(table: Table) -> Sparse:
        if more is None:
            return by_weight(totals, table, states or totals.scored_states)
        return sum_by_key(*_joined([by_weight(totals.observed, table, (LABELLED,)), more(table)]))

    return read


def weighted_metrics(task: Task, totals: Totals, amounts: Amounts, brief: bool) -> Metrics:
    """`totals` are those of the amounts, or the same corrected."""
    read, pairs = weighted_reader(task, totals, amounts.states), task.schema.cases.pairs
    expected = dense(pairs, read(pairs)) if totals.is_expected else None
    total = float(read(EVENTS)[1].sum())

    @cache
    def evaluated(scale: float, brief: bool) -> Metrics:
        return task.evaluate(View(read, scale), brief=brief).metrics

    found = {}
    for key, metric in evaluated(math.ldexp(1, _BITS - math.frexp(total)[1]), brief).items():
        if (spec := spec_of(task.metrics, key)) is None or not spec.by_amount:
            continue
        found[key] = Metric(metric.value, error_bound=metric.error_bound)
        if metric.value is not None and metric.low is not None:
            trials = max(math.floor(total / (amounts.unit(spec.sides, expected) or total) + 1e-6), 1)
            own = evaluated(trials / total, brief or bool(spec.sides)).get(key, UNDEFINED)
            if own.low is not None and own.high is not None:
                ends = min(own.low, metric.value), max(own.high, metric.value)
                found[key] = Metric(metric.value, *ends, metric.error_bound)
    return found
