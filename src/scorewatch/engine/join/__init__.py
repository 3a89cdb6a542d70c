"""The join of predictions and labels by id, in either order, for as long as they are retained."""

from scorewatch.engine.join.cases import Repeats
from scorewatch.engine.join.changes import UNTIMED, Change, Effects, KeptChange
from scorewatch.engine.join.join import Join, SavedJoin, Verdict
from scorewatch.engine.join.migration import ArenaLayout, migrated
from scorewatch.engine.join.waiting import Arrival

__all__ = [
    "UNTIMED",
    "ArenaLayout",
    "Arrival",
    "Change",
    "Effects",
    "Join",
    "KeptChange",
    "Repeats",
    "SavedJoin",
    "Verdict",
    "migrated",
]
