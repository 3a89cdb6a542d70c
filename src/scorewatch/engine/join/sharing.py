"""The label of an id that several versions scored far apart, as when a new version scores old ids.

Such predictions are of different cases, since the id may be a customer who came back. While nothing shows
that, the one case that has a label lends it to the others. The copies are stored, so that what was counted
can be taken back whatever has expired or been deleted since. Each of the id's cases has a row, with a copy or
without, and so the rows also tell a batch to read all of this id's history.
"""

import numpy as np
from msgspec import Struct

from scorewatch.engine.join import labels as label_rows
from scorewatch.engine.join.cases import REFUSED, WAITING
from scorewatch.engine.join.ids import NEVER, Ids, paired
from scorewatch.runs.columns import Rows, column, joined, select
from scorewatch.stats.arrays import Array

# To look for every new id in all of history would cost a few reads of the disk for each. So once this many
# predictions in a row were of no old id, only one id in so many is looked for, until one is found.
_SEARCHED_IN_A_ROW, _SAMPLED_ONE_IN = 250_000, 256


class Search(Struct):
    """Decides which new predictions are looked for among the old ones."""

    versions: int = 0
    # Since the last that was found, or the last new version.
    misses: int = 0

    def chosen(self, ids: Ids, versions: int) -> Array:
        """A mask by id, for a model that has this many versions."""
        if versions != self.versions:
            self.versions, self.misses = versions, 0
        if versions == 1 or self.misses < _SEARCHED_IN_A_ROW:
            return np.full(len(ids), versions > 1)
        is_sampled: Array = ids.lows % _SAMPLED_ONE_IN == 0
        return is_sampled


def _scored_twice(ids: Array, versions: Array) -> Array:
    scored, times = np.unique(paired(ids, versions & NEVER), return_counts=True)
    twice: Array = scored[times > 1] >> 42
    return twice


def may_share(count: int, ids: Array, cases: Array, versions: Array) -> Array:
    """A mask by id, from all their predictions: it has several cases, and no version has scored it twice."""
    one_case = np.zeros(count, np.int64)
    one_case[ids] = cases
    shares = np.bincount(ids[cases != one_case[ids]], minlength=count) > 0
    if shares.any():
        shares[_scored_twice(ids, versions)] = False
    return shares


def copies(count: int, predictions: Rows, versions: Array, labels: Rows) -> Rows:
    """Label rows for the cases that have none, of the ids that share and have just one labelled case."""
    labelled = np.unique(paired(labels["id"], labels["case"])[labels["case"] > REFUSED])
    lender = np.zeros(count, np.int64)
    lender[labelled >> 42] = labelled & NEVER
    lends = np.bincount(labelled >> 42, minlength=count) == 1
    ids, cases = predictions["id"], predictions["time"]
    lends[_scored_twice(ids, versions)] = False
    taking = np.unique(paired(ids, cases)[lends[ids] & (cases != lender[ids])])
    ids, cases = taking >> 42, taking & NEVER
    rows = select(labels, label_rows.standing(labels, ids, lender[ids]))
    # A label from before the prediction says nothing of how long labels take.
    untimed = column(rows, "untimed", bool) | (rows["since"] < cases)
    return rows | dict.fromkeys(("time", "born", "case"), cases) | {"untimed": untimed}


def copies_among(stored: Rows) -> Rows:
    rows = label_rows.unpacked(stored)
    return select(rows, rows["case"] != WAITING)


def to_store(ids: Ids, cases: Array, lent: Rows) -> Rows:
    """A row for each of these `paired` cases."""
    bare = np.setdiff1d(cases, paired(lent["id"], lent["case"]))
    return joined([label_rows.packed(lent), ids.hashes(bare >> 42) | {"time": bare & NEVER}])
