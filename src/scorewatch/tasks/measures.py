"""The metrics that alarms watch, and the means to turn a task's counts into their time series."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from scorewatch.counts.delays.cohorts import Cohorts, Weights
from scorewatch.counts.reader import Entries
from scorewatch.counts.tables import Table
from scorewatch.stats.arrays import Array
from scorewatch.stats.estimates import Reader, read_rate
from scorewatch.stats.scan import TimeSeries

# The kind of a measure in which only change points are looked for.
NO_ALARM = ""


class Grouping(NamedTuple):
    """Where counts go in a time series: each bucket to a period, and each code to a group or to none."""

    cohorts: Cohorts
    # The first bucket of each period.
    first_rows: Array
    entries: Callable[[Table], Entries]
    groups: Array | None = None
    group_count: int = 1

    def summed(self, entries: Entries, weights: Array, columns: Array | int = 0, width: int = 1) -> Array:
        """Each entry's count times its weight, added up by (period, group, column)."""
        return self.each_summed(entries, [weights], columns, width)[0]

    def each_summed(
        self, entries: Entries, weightings: Iterable[Array], columns: Array | int = 0, width: int = 1
    ) -> list[Array]:
        """As `summed`, for several arrays of weights."""
        periods = self.first_rows.searchsorted(np.arange(self.cohorts.rows), side="right") - 1
        # One spare group takes the counts that belong to none.
        groups = self.group_count + (self.groups is not None)
        places = (periods * (groups * width))[entries.row] + columns
        if self.groups is not None:
            places += (self.groups % groups * width)[entries.code]
        size, amounts = len(self.first_rows) * groups * width, entries.amount.astype(np.float64)
        sums = (np.bincount(places, amounts * own, size).astype(np.float64, copy=False) for own in weightings)
        return [own.reshape(-1, groups, width)[:, : self.group_count] for own in sums]

    def columns(self, entries: Entries, cells: Array, *factors: Array) -> list[Array]:
        """One column of sums for each array of factors by (row, cell), where `cells` is each entry's."""
        places = entries.row * factors[0].shape[1] + cells
        return self.each_summed(entries, (factor.ravel()[places] for factor in factors))

    def series(self, columns: list[Array], read: Reader = read_rate) -> TimeSeries:
        """Of the periods that have any count. The columns are those that `read` takes."""
        sums, ages = np.concatenate(columns, axis=2), self.cohorts.ages
        ends = ages.ends[np.append(self.first_rows[1:], self.cohorts.rows) - 1]
        return TimeSeries(ages.starts[self.first_rows], ends, sums, read).rows(
            np.asarray(sums.any(axis=(1, 2)))
        )


def rate_factors(weights: Weights, good: list[int], bad: list[int]) -> tuple[Array, Array, Array]:
    """The factors for the columns of `read_rate`, by (row, plane and outcome)."""
    by_cell = weights.by_outcome.reshape(len(weights.error), -1, weights.by_outcome.shape[-1])
    trials = by_cell[..., good + bad].sum(axis=2)
    return trials, trials * weights.error[:, None], by_cell[..., good].sum(axis=2)


class Measure(NamedTuple):
    """A metric that is followed through time. Its time series is higher when the model is better."""

    # Of the alarm that a fall raises, and its headline.
    kind: str
    title: str
    # The metric's key in a report.
    metric: str
    build: Callable[[Grouping], TimeSeries]
    # A smaller fall of the time series does not alarm.
    min_drop: float
    # Its groups are classes, where another measure's are the values of a segment.
    by_class: bool = False
    # From a value of the time series to the metric, where they differ, as for an error.
    to_metric: Callable[[float], float] = float
    # The Prometheus alert pages someone, where another is only a warning.
    is_critical: bool = True
    # It is the metric of that key in `by_amount`.
    by_amount: bool = False

    def named(self, title: str) -> str:
        """From the title of its metric."""
        return title.partition(",")[0] + " by amount" * self.by_amount
