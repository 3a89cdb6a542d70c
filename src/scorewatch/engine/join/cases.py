"""Which predictions are of one case, and so share a label.

An id may come back, as a customer does who is scored each month. A case is its predictions, one a version,
that were made within a gap of the first to arrive. It is known by that one's time, its rows' `time`.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from scorewatch.engine.join.ids import NEVER, Ids, paired
from scorewatch.runs.columns import Rows, column
from scorewatch.stats.arrays import Array

# The case of a label whose id has no prediction.
WAITING = 0


class Repeats(NamedTuple):
    """How a model tells the predictions of one id apart."""

    # Milliseconds. Two of one version that are further apart are both counted.
    gap: int
    # Whether a prediction with no label of its own takes that of the id's next case.
    inherits: bool = False
    # Whether versions share a case however far apart they are, as in the journals of formats 1 and 2.
    any_distance: bool = False

    @property
    def case_gap(self) -> int:
        return NEVER if self.any_distance else self.gap


def made_at(predictions: Rows) -> Array:
    times: Array = predictions["time"] + column(predictions, "offset")
    return times


def sorted_into_cases(
    ids: Ids, versions: Array, times: Array, held: Rows, held_versions: Array, repeats: Repeats
) -> tuple[Array, Array]:
    """Each event's case, and the prediction that it repeats, or -1.

    That is a position among the `held` predictions, with the events after them. Only ids with more than
    one prediction go one by one, as each event depends on those before it.
    """
    cases, repeated = times.copy(), np.full(len(times), -1)
    if not (ids.has_repeats or len(held["id"])):
        return cases, repeated
    sizes = np.bincount(np.append(ids.of_event, held["id"]))
    events = np.flatnonzero(sizes[ids.of_event] > 1)
    # By id and version, in order: each prediction's time, position and case.
    made: dict[tuple[int, int], list[tuple[int, int, int]]] = defaultdict(list)
    starts: dict[int, list[int]] = defaultdict(list)
    order = np.lexsort((made_at(held), held["id"]))
    known = (held["id"][order], held_versions[order], made_at(held)[order], order, held["time"][order])
    for id, version, time, position, case in zip(*(own.tolist() for own in known), strict=True):
        made[id, version].append((time, position, case))
        insort(starts[id], case)
    found_cases, found_repeats, first, gap, case_gap = [], [], len(order), repeats.gap, repeats.case_gap
    new = (events, ids.of_event[events], versions[events], times[events])
    for event, id, version, time in zip(*(own.tolist() for own in new), strict=True):
        own, case, repeat = made[id, version], time, -1
        place = bisect_left(own, (time,))
        near, distance = own[max(place - 1, 0) : place + 1], gap + 1
        for other, position, _ in near:
            if abs(other - time) < distance:
                repeat, distance = position, abs(other - time)
        if repeat < 0:
            at, distance = bisect_left(all_cases := starts[id], time), case_gap + 1
            for other in all_cases[max(at - 1, 0) : at + 1]:
                if abs(other - time) < distance and not (near and other in (near[0][2], near[-1][2])):
                    case, distance = other, abs(other - time)
            if distance > case_gap:
                all_cases.insert(at, time)
            own.insert(place, (time, first + event, case))
        found_cases.append(case)
        found_repeats.append(repeat)
    cases[events], repeated[events] = found_cases, found_repeats
    return cases, repeated


def cases_of_labels(predictions: Rows, ids: Array, times: Array) -> Array:
    """The newest case that began by each label's time, or else its id's first, or else WAITING."""
    if not len(predictions["id"]):
        return np.full(len(ids), WAITING)
    by_id = np.full(max(ids.max(initial=0), predictions["id"].max()) + 1, WAITING)
    by_id[predictions["id"]] = predictions["time"]
    if (by_id[predictions["id"]] == predictions["time"]).all():
        return by_id[ids]
    cases = np.sort(paired(predictions["id"], predictions["time"]))
    after = cases.searchsorted(paired(ids, times), "right")
    earlier, later = cases.take(after - 1, mode="clip"), cases.take(after, mode="clip")
    chosen = np.where(earlier >> 42 == ids, earlier, later)
    return np.where(chosen >> 42 == ids, chosen & NEVER, WAITING)
