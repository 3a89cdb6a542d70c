"""The ids that have labels and no prediction.

They are few, as a rule. So a new prediction looks here, and need not look through every old label.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from scorewatch.engine.join.ids import Ids
from scorewatch.runs.columns import Rows, blank, column, select
from scorewatch.runs.tree import RunTree
from scorewatch.stats.arrays import Array


class Arrival(NamedTuple):
    """Of some labels: each one's group of classes, and in epoch seconds when they came and count as held."""

    groups: Array
    received: int
    held_from: int


def one_row_an_id(rows: Rows) -> Array:
    return blank(len(rows["key"]))


class WaitingIds:
    """A row has the `Arrival` of the id's first label. Once its prediction has come, that is all zeros."""

    def __init__(self, tree: RunTree, recent: dict[int, int]) -> None:
        self.tree = tree
        # By the second from which they count as held: how many are not yet taken for orphans.
        self.recent = Counter(recent)
        self.count, self._oldest = sum(recent.values()), min(recent, default=np.inf)

    def among(self, ids: Ids, since: int) -> Rows:
        rows = ids.rows_in(self.tree, since)
        return select(rows, column(rows, "received") != 0)

    def add(self, ids: Ids, labels: Rows, since: int, arrival: Arrival) -> Array:
        """Returns the groups of the ids that were not waiting yet."""
        owners, firsts = np.unique(labels["id"], return_index=True)
        newest, known = np.zeros(len(ids), np.int64), ids.rows_in(self.tree, since)
        for rows in (labels, known):
            np.maximum.at(newest, rows["id"], rows["time"])
        known = select(known, column(known, "received") != 0)
        is_new = ~np.isin(owners, known["id"])
        owners, groups = owners[is_new], arrival.groups[firsts[is_new]].astype(np.int8)
        times = {
            "received": np.full(len(owners), arrival.received),
            "held_from": np.full(len(owners), arrival.held_from),
        }
        self.tree.add(ids.hashes(owners) | {"time": newest[owners], "group": groups} | times)
        # It must last as long as its newest label.
        extended = select(known, newest[known["id"]] > known["time"])
        self.tree.add(
            {name: own for name, own in extended.items() if name != "id"} | {"time": newest[extended["id"]]}
        )
        self.note(arrival.held_from, len(owners))
        return groups

    def note(self, held_from: int, count: int) -> None:
        if count:
            self.recent[held_from] += count
            self.count, self._oldest = self.count + count, min(self._oldest, held_from)

    def remove(self, rows: Rows) -> None:
        self.tree.add({name: rows[name] for name in ("key", "low", "time")})
        for held_from, count in Counter(column(rows, "held_from").tolist()).items():
            if held_from in self.recent:
                self.note(held_from, -min(count, self.recent[held_from]))

    def take_orphans(self, until: float) -> int:
        """How many have now waited too long to be called early. Their predictions would still find them."""
        if until < self._oldest:
            return 0
        orphans = sum(self.recent.pop(own) for own in list(self.recent) if own <= until)
        self.count, self._oldest = self.count - orphans, min(self.recent, default=np.inf)
        return orphans
