"""The labels of an id, and which of them stands for each case.

Labels that were corrected are kept too: a prediction that comes late may show that they were of another case.
A label's row has its `case`, its `label` or, until a prediction shows what it means, its `raw` value, and:

    born    its timestamp, by which a later row replaces it
    last    the latest timestamp at which it was repeated; of a case's labels, the latest stands
    since   when the case first had this label, for the delay
    time    when it expires: with its case, and never before a row that it replaces

They are stored as differences, which are nearly always zero.
"""

import numpy as np

from scorewatch.counts.timeline import DAY
from scorewatch.engine.join.cases import WAITING, cases_of_labels
from scorewatch.engine.join.ids import paired
from scorewatch.runs.columns import Rows, column, joined, select, unless_blank
from scorewatch.stats.arrays import Array, run_starts

_WORKING, _STORED, _RARE = ("id", "born", "last", "since"), ("ahead", "later", "earlier"), ("untimed", "raw")
# Beside these, a row has what the model gave for the label.
OWN_COLUMNS = {"key", "low", "time", "case", *_RARE, *_WORKING}
# A job that resends recent labels with new timestamps adds one row a day for each, however often it runs.
_REPEATS_IN_ONE_ROW = DAY * 1000


def born_at(stored: Rows) -> Array:
    times: Array = stored["time"] - column(stored, "ahead")
    return times


def unpacked(stored: Rows) -> Rows:
    born = born_at(stored)
    rows = {name: own for name, own in stored.items() if name not in _STORED}
    times = {"born": born, "last": born + column(stored, "later"), "since": born - column(stored, "earlier")}
    return rows | times | {"case": column(stored, "case")}


def packed(rows: Rows) -> Rows:
    born, time = rows["born"], np.maximum(rows["time"], rows["case"])
    rare = unless_blank(
        ahead=time - born,
        later=rows["last"] - born,
        earlier=born - rows["since"],
        **{name: rows[name] for name in _RARE if name in rows},
    )
    return {name: own for name, own in rows.items() if name not in _WORKING + _RARE} | rare | {"time": time}


def standing(labels: Rows, ids: Array, cases: Array, inherits: Array | None = None) -> Array:
    """For each of these cases, the position of its label, or -1."""
    if not (len(labels["id"]) and len(ids)):
        return np.full(len(ids), -1)
    by_id, every = np.full(max(ids.max(), labels["id"].max()) + 1, -1), np.arange(len(labels["id"]))
    by_id[labels["id"]] = every
    if inherits is None and (by_id[labels["id"]] == every).all():
        return np.where(labels["case"][by_id[ids]] == cases, by_id[ids], -1)
    groups = paired(labels["id"], labels["case"])
    order = np.lexsort((labels["born"], labels["last"], groups))
    order = order[np.roll(run_starts(groups[order]), -1)]
    groups, wanted = groups[order], paired(ids, cases)
    places = groups.searchsorted(wanted).clip(max=len(groups) - 1)
    is_found = groups[places] == wanted
    if inherits is not None:
        is_found |= inherits & (groups[places] > wanted) & (groups[places] >> 42 == ids)
    return np.where(is_found, order[places], -1)


def replaced(labels: Rows, new: Rows) -> Rows:
    """With the new rows, in place of any that were born at the same time."""
    if not (len(labels["id"]) and len(new["id"])):
        return joined([labels, new])
    is_replaced = np.isin(paired(labels["id"], labels["born"]), paired(new["id"], new["born"]))
    return joined([select(labels, ~is_replaced), new])


def added(held: Rows, events: Rows, value: str, gap: int) -> tuple[Rows, Array]:
    """The rows that some labels add, and a mask of the labels that changed what stood when they came.

    `value` is the column by which they are compared. No row spans more than the `gap` between two cases.
    """
    stamps, values, groups = events["born"], events[value], paired(events["id"], events["case"])
    if not len(held["id"]) and np.bincount(events["id"]).max() == 1:
        return events, np.ones(len(stamps), bool)
    places = standing(held, events["id"], events["case"])
    had_label = places >= 0
    # A last row of zeros stands for no label.
    before = select(joined([held, {name: np.zeros_like(own[:1]) for name, own in events.items()}]), places)

    order = np.flatnonzero(stamps >= before["last"])
    order = order[groups[order].argsort(kind="stable")]
    # With the group's number above the stamp, one running maximum serves every group.
    ranked = paired(run_starts(groups[order]).cumsum(), stamps[order])
    winners = order[ranked == np.maximum.accumulate(ranked)]
    is_first = run_starts(groups[winners])
    previous = np.where(is_first, before[value][winners], np.roll(values[winners], 1))
    is_change = (values[winners] != previous) | (is_first & ~had_label[winners])
    changed = np.zeros(len(stamps), bool)
    changed[winners] = is_change

    is_last = np.roll(is_first, -1)
    last_change = np.maximum.accumulate(np.where(is_change | is_first, np.arange(len(winners)), 0))[is_last]
    finals, origins = winners[is_last], winners[last_change]
    # A batch that ends on the label that stood must not move that label's time.
    is_same = had_label[finals] & (values[finals] == before[value][finals])
    is_repeat = is_same & ~is_change[last_change]
    merges = is_repeat & (stamps[finals] - before["born"][finals] < min(gap, _REPEATS_IN_ONE_ROW))
    rows = select(events, finals)
    rows |= {
        name: np.where(is_same, before[name][finals], events[name][origins]) for name in ("since", "untimed")
    }
    rows["born"] = np.where(merges, before["born"][finals], rows["born"])
    rows["time"] = np.maximum(rows["time"], before["time"][finals])
    rows = select(rows, ~(is_repeat & (stamps[finals] == before["last"][finals])))

    # Of the others, the last with each timestamp stays, unless a row spans that time or has the same to say.
    births, others = np.unique(paired(events["id"], stamps)[::-1], return_index=True)
    others = len(stamps) - 1 - others[~np.isin(births, paired(events["id"], stamps)[finals])]
    is_spanned = np.isin(groups[others], groups[finals[merges]]) & (stamps[others] >= before["last"][others])
    others = others[~is_spanned]
    _, own, old = np.intersect1d(
        paired(events["id"], stamps)[others], paired(held["id"], held["born"]), return_indices=True
    )
    is_known = held["last"][old] > held["born"][old]
    is_known |= column(held, value, values.dtype)[old] == values[others[own]]
    times = stamps.copy()
    times[others[own]] = held["time"][old]
    return joined([select(events | {"time": times}, np.delete(others, own[is_known])), rows]), changed


def moved(labels: Rows, predictions: Rows, new_cases: Array) -> Rows:
    """The labels that belong to cases which have just begun, with those cases. `new_cases` are `paired`."""

    def cases_at(rows: Rows, name: str) -> tuple[Array, Array]:
        cases = cases_of_labels(predictions, rows["id"], rows[name])
        return cases, np.isin(paired(rows["id"], cases), new_cases)

    is_split = labels["last"] > labels["born"]
    if is_split.any():
        # A label and its repeat may turn out to be of two cases.
        (first, is_first_new), (last, is_last_new) = cases_at(labels, "born"), cases_at(labels, "last")
        is_split &= (first != last) & (is_first_new | is_last_new)
        is_taken = np.isin(paired(labels["id"], labels["last"]), paired(labels["id"], labels["born"]))
        repeats = select(labels | {"born": labels["last"]}, is_split & ~is_taken)
        labels = joined([labels | {"last": np.where(is_split, labels["born"], labels["last"])}, repeats])
        is_split = np.append(is_split, np.ones(len(repeats["id"]), bool))
    born, old, (cases, is_new) = labels["born"], labels["case"], cases_at(labels, "born")
    # The label of a case that has expired or was deleted does not go to a later one.
    moves = is_new & (cases != old) & ((cases <= born) | (old == WAITING) | ((old > born) & (old > cases)))
    since = np.where(moves & (labels["since"] < cases) & (cases <= born), born, labels["since"])
    return select(labels | {"case": np.where(moves, cases, old), "since": since}, moves | is_split)
