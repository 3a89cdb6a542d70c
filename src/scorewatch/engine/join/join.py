"""Three trees by the hash of the id: the predictions, the labels, and the ids whose labels wait.

A batch reads the rows of its ids, works out which label stands for each prediction before it and after, and
adds rows. No row is changed in place, so one on disk is as good as one in memory. Each row has a time, and a
batch skips the runs that are too old to matter to it, which for new events is nearly all.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from scorewatch.engine.join import labels as label_rows
from scorewatch.engine.join.cases import WAITING, Repeats, cases_of_labels, made_at, sorted_into_cases
from scorewatch.engine.join.changes import Change, Effects, as_counted, counted, effects, labels_of
from scorewatch.engine.join.ids import NEVER, Ids, paired
from scorewatch.engine.join.waiting import Arrival, WaitingIds, one_row_an_id
from scorewatch.intake.batches import CheckedBatch, Labels
from scorewatch.runs.columns import NO_ROWS, Rows, column, joined, select, unless_blank
from scorewatch.runs.run import Run, RunSummary
from scorewatch.runs.space import RunSpace
from scorewatch.runs.tree import RunTree
from scorewatch.stats.arrays import Array

# The case of a label that was refused once its prediction showed what it meant.
_REFUSED = 1
_NO_PREDICTIONS = NO_ROWS | {"id": np.zeros(0, np.int64)}
_NO_LABELS = label_rows.unpacked(_NO_PREDICTIONS)
# From the raw values of labels that waited: their columns, and a mask of those that can be used.
Admit = Callable[[Array], tuple[Rows, Array]]


class SavedJoin(Struct):
    predictions: list[RunSummary] = []
    labels: list[RunSummary] = []
    waiting: list[RunSummary] = []
    recent_waiting: dict[int, int] = {}
    # In milliseconds. Rows of earlier times are gone, or are about to go.
    forgotten_before: int = 0
    # The furthest that a prediction is from the start of its case, in milliseconds.
    longest_offset: int = 0
    any_inherits: bool = False


class Verdict(NamedTuple):
    """On a batch of predictions. `is_repeat` marks those whose id and version have a prediction already."""

    is_repeat: Array
    # For the repeats: that prediction, as a `Change` has it.
    earlier: Rows
    ids: Ids
    times: Array
    cases: Array
    # By id, the start of the earliest case that its events are near, or NEVER.
    near: Array


class Placed(NamedTuple):
    """A batch of labels, with the predictions that they are for."""

    batch: Labels
    ids: Ids
    predictions: Rows
    since: Array
    cases: Array

    @property
    def is_matched(self) -> Array:
        matched: Array = self.cases != WAITING
        return matched

    def events(self, chosen: Array, values: Rows) -> Rows:
        owners, times = self.ids.of_event[chosen], self.batch.times[chosen]
        own = {"id": owners, "case": self.cases[chosen], "untimed": self.batch.untimed[chosen]}
        if self.batch.audit is not None:
            own["audit"] = self.batch.audit[chosen]
        return (
            values | self.ids.hashes(owners) | own | dict.fromkeys(("time", "born", "last", "since"), times)
        )


class Join:
    """It knows no task: it carries whatever columns it is given for a prediction or a label."""

    def __init__(self, space: RunSpace, saved: SavedJoin, run_of: Callable[[RunSummary], Run]) -> None:
        self._predictions = RunTree(space, None, list(map(run_of, saved.predictions)))
        self._labels = RunTree(space, label_rows.born_at, list(map(run_of, saved.labels)))
        waiting = RunTree(space, one_row_an_id, list(map(run_of, saved.waiting)))
        self._waiting = WaitingIds(waiting, saved.recent_waiting)
        self._trees = self._predictions, self._labels, waiting
        self._oldest = self._forgotten = saved.forgotten_before
        self._longest_offset = saved.longest_offset
        self._any_inherits = saved.any_inherits

    @property
    def waiting_labels(self) -> int:
        return self._waiting.count

    @property
    def runs(self) -> list[Run]:
        return [run for tree in self._trees for run in tree.runs]

    def state(self) -> SavedJoin:
        """It lists the `runs`."""
        for tree in self._trees:
            tree.tidy()
        runs = [[run.summary for run in tree.runs] for tree in self._trees]
        recent = {time: count for time, count in self._waiting.recent.items() if count}
        return SavedJoin(
            runs[0], runs[1], runs[2], recent, self._forgotten, self._longest_offset, self._any_inherits
        )

    def load(self, predictions: Rows, labels: Rows, waiting: Rows) -> None:
        """Rows from an earlier format, which are counted already."""
        self._note_offsets(predictions)
        self._predictions.add(predictions)
        self._labels.add(label_rows.packed(labels))
        self._waiting.tree.add(waiting)
        for held_from, count in zip(
            *np.unique(column(waiting, "held_from"), return_counts=True), strict=True
        ):
            self._waiting.note(int(held_from), int(count))

    def _note_offsets(self, predictions: Rows) -> None:
        if "offset" in predictions:
            self._longest_offset = max(self._longest_offset, int(np.abs(predictions["offset"]).max()))

    def expire(self, made_before: int) -> None:
        """Let go of the cases whose predictions were all made before an epoch second, with their labels."""
        self._oldest = max(self._forgotten, made_before * 1000 - self._longest_offset)
        for tree in self._trees:
            tree.expire(self._oldest)

    def forget(self, before: int) -> None:
        """Let go for good of the cases that began before an epoch second, though they are still counted."""
        self._forgotten = max(self._forgotten, before * 1000)
        self.expire(self._oldest // 1000)

    def bytes_to_remove(self, start: float, end: float) -> int:
        """The most that `remove` writes, for a range of epoch seconds."""
        since, before = start * 1000 - self._longest_offset, end * 1000 + self._longest_offset
        runs = [*(run for run in self._predictions.runs if run.summary.oldest < before), *self._labels.runs]
        return sum(run.file.size for run in runs if run.file and run.summary.newest >= since)

    def take_orphans(self, until: float) -> int:
        """How many labels, held from up to this time, still have no prediction. Each is counted once."""
        return self._waiting.take_orphans(until)

    def stop(self) -> None:
        for tree in self._trees:
            tree.stop()

    def clear(self) -> None:
        """Let go of every id."""
        self.stop()
        for tree in self._trees:
            tree.runs.clear()

    def judge(
        self, batch: CheckedBatch, versions: Array, outputs: Rows, version_of_slice: Array, repeats: Repeats
    ) -> Verdict:
        """It changes nothing."""
        ids, times = Ids(batch.id_high, batch.id_low), batch.times
        since = np.maximum(
            ids.earliest(ids.of_event, times) - repeats.case_gap - self._longest_offset, self._oldest
        )
        held = ids.rows_in(self._predictions, since)
        held_versions = version_of_slice[column(held, "slice")]
        cases, repeated = sorted_into_cases(ids, versions, times, held, held_versions, repeats)
        is_repeat, earlier = repeated >= 0, {}
        if is_repeat.any():
            earlier = select(joined([as_counted(held), outputs]), repeated[is_repeat])
        return Verdict(
            is_repeat,
            earlier,
            ids,
            times,
            np.maximum(cases, _REFUSED + 1),
            ids.earliest(held["id"], held["time"]),
        )

    def add_predictions(
        self, verdict: Verdict, rows: Rows, repeats: Repeats, admit: Admit, keeping: tuple[Array, int] | None
    ) -> tuple[Effects, Array | None, Rows]:
        """Hold the predictions that are no repeats, whose columns are `rows`.

        `keeping` has a mask of those whose rows are kept, and the first of the unused keys for them. Also
        returns the keys that they got, and the `received` and `group` of the labels that waited for them.
        """
        ids, is_new = verdict.ids, ~verdict.is_repeat
        owners, cases, times = ids.of_event[is_new], verdict.cases[is_new], verdict.times[is_new]
        new = rows | ids.hashes(owners) | {"id": owners, "time": cases}
        new |= unless_blank(offset=times - cases, inherits=np.full(len(cases), repeats.inherits))
        self._note_offsets(new)
        self._any_inherits |= repeats.inherits

        earliest = np.maximum(ids.earliest(owners, cases), self._oldest)
        met = self._waiting.among(ids, self._oldest)
        met = select(met, earliest[met["id"]] != NEVER)
        # An id that has labels from after the new case began, or that wait, needs all its rows.
        since = np.where(earliest == NEVER, NEVER, verdict.near)
        since[ids.rows_in(self._labels, earliest)["id"]] = since[met["id"]] = self._oldest
        held, before = _NO_PREDICTIONS, _NO_LABELS
        if (since != NEVER).any():
            held, before = ids.rows_in(self._predictions, since), self._labels_of(ids, since)
        if keeping:
            new["row_key"] = _keys_by_case(held, new, *keeping)
        found = Effects([Change(as_counted(new), 1)])
        if len(before["id"]):
            every, begun = (
                joined([held, new]),
                np.setdiff1d(paired(owners, cases), paired(held["id"], held["time"])),
            )
            moved = _admitted(label_rows.moved(before, every, begun), admit)
            found = effects(every, len(held["id"]), before, label_rows.replaced(before, moved))
            self._labels.add(label_rows.packed(moved))
        if len(met["id"]):
            self._waiting.remove(met)
        self._predictions.add({name: own for name, own in new.items() if name != "id"}, ids.order_of(owners))
        return found, new.get("row_key"), met

    def _labels_of(self, ids: Ids, since: Array | int) -> Rows:
        found = ids.rows_in(self._labels, since)
        return label_rows.unpacked(found) if len(found["id"]) else _NO_LABELS

    def place(self, batch: Labels) -> Placed:
        """It changes nothing."""
        ids = Ids(batch.id_high, batch.id_low)
        # A case that began before a label puts all earlier ones out of its reach, unless they inherit.
        last_by = None if self._any_inherits else ids.earliest(ids.of_event, batch.times)
        held = ids.rows_in(self._predictions, self._oldest, last_by)
        cases = cases_of_labels(held, ids.of_event, batch.times)
        is_settled = (cases != WAITING) & (not self._any_inherits)
        since = ids.earliest(ids.of_event, np.where(is_settled, np.minimum(cases, batch.times), self._oldest))
        held = select(held, held["time"] >= since[held["id"]])
        return Placed(batch, ids, held, np.maximum(since, self._oldest), cases)

    def add_labels(
        self, placed: Placed, chosen: Array, values: Rows, repeats: Repeats
    ) -> tuple[Array, Effects]:
        """Hold the `chosen` labels, which are all matched, and have `label` among their `values`.

        Returns a mask of those among them that changed something.
        """
        before, held = self._labels_of(placed.ids, placed.since), placed.predictions
        new, changed = label_rows.added(before, placed.events(chosen, values), "label", repeats.gap)
        self._labels.add(label_rows.packed(new), placed.ids.order_of(new["id"]))
        return changed, effects(held, len(held["id"]), before, label_rows.replaced(before, new))

    def add_waiting(
        self, placed: Placed, chosen: Array, raw: Array, repeats: Repeats, arrival: Arrival
    ) -> tuple[Array, Array]:
        """Hold the `chosen` labels, which have no prediction, as they came.

        Returns a mask of those among them that changed something, and the groups of the ids that now wait.
        """
        events = placed.events(chosen, {"raw": raw})
        since = np.where(placed.ids.earliest(events["id"], events["born"]) == NEVER, NEVER, self._oldest)
        new, changed = label_rows.added(self._labels_of(placed.ids, since), events, "raw", repeats.gap)
        self._labels.add(label_rows.packed(new))
        return changed, self._waiting.add(placed.ids, events, self._oldest, arrival)

    def is_waiting(self, high: Array, low: Array) -> Array:
        ids = Ids(high, low)
        return ids.among(self._waiting.among(ids, self._oldest))[ids.of_event]

    def has_label(self, high: Array, low: Array) -> Array:
        ids = Ids(high, low)
        return ids.among(ids.rows_in(self._labels, self._oldest))[ids.of_event]

    def _scan(self, start: float, end: float) -> Iterator[Rows]:
        slack = self._longest_offset
        for rows in self._predictions.scan(max(int(start * 1000) - slack, self._oldest), end * 1000 + slack):
            times = made_at(rows) // 1000
            yield select(rows, (times >= start) & (times < end))

    def predictions(self, start: float = 0, end: float = np.inf) -> Iterator[Rows]:
        """In pieces, those made in a range of epoch seconds, as a `Change` has them."""
        return map(as_counted, self._scan(start, end))

    def as_counted(
        self, start: float, end: float, is_chosen: Callable[[Rows], Array]
    ) -> Iterator[list[Change]]:
        """Some of `predictions`, each with its label."""
        for rows in self._scan(start, end):
            if len((rows := select(rows, is_chosen(as_counted(rows))))["key"]):
                ids = Ids(rows["key"], rows["low"])
                rows, labels = rows | {"id": ids.of_event}, self._labels_of(ids, self._oldest)
                yield counted(rows, labels, labels_of(rows, labels), 1)

    def labels(self, start: int = 0) -> Iterator[Rows]:
        """In pieces, each label's `seconds`, whether it `is_matched`, and if it `is_admitted` its `label`.

        Those from before the epoch second `start` may be left out.
        """
        for stored in self._labels.scan(max(start * 1000, self._oldest)):
            rows = label_rows.unpacked(stored)
            found = {"is_matched": rows["case"] > _REFUSED, "seconds": rows["last"] // 1000}
            found["is_admitted"] = column(rows, "raw", object) == b""
            yield found | {name: rows[name] for name in ("label",) if name in rows}

    def remove(self, start: float, end: float, is_chosen: Callable[[Rows], Array]) -> bool:
        """Let go of some of `predictions` now, and of the labels of the ids that are left with none."""

        def goes(rows: Rows) -> Array:
            own = as_counted(rows)
            mask: Array = (own["time"] >= start) & (own["time"] < end) & is_chosen(own)
            return mask

        going = [
            select({"key": rows["key"], "low": rows["low"]}, goes(rows)) for rows in self._scan(start, end)
        ]
        self._predictions.remove(
            goes, int(start * 1000) - self._longest_offset, end * 1000 + self._longest_offset
        )
        bare, since = [np.zeros(0, np.uint64)], int(start * 1000) - self._longest_offset
        for rows in (own for own in going if len(own["key"])):
            ids = Ids(rows["key"], rows["low"])
            is_bare = ~ids.among(ids.rows_in(self._predictions, self._oldest))
            bare.append(rows["key"][is_bare[ids.of_event]])
            held = ids.rows_in(self._labels, np.where(is_bare, self._oldest, NEVER))
            since = int(label_rows.born_at(held).min(initial=since))
        if len(keys := np.concatenate(bare)):
            # The pieces of a scan are in key order.
            self._labels.remove(
                lambda rows: keys.take(keys.searchsorted(rows["key"]), mode="clip") == rows["key"], since
            )
        return any(len(own["key"]) for own in going)


def _admitted(labels: Rows, admit: Admit) -> Rows:
    """With the raw values among them replaced by what they mean."""
    if not (is_raw := column(labels, "raw", object) != b"").any():
        return labels
    raw = select(labels, is_raw)
    values, is_usable = admit(raw["raw"])
    admitted = {name: own for name, own in raw.items() if name != "raw"} | values
    refused = raw | {"case": np.full(len(is_usable), _REFUSED)}
    return joined([select(labels, ~is_raw), select(admitted, is_usable), select(refused, ~is_usable)])


def _keys_by_case(held: Rows, new: Rows, is_kept: Array, first_key: int) -> Array:
    """The kept rows of one case share a key. A replay must give those that the files of rows have already."""
    held_cases = paired(held["id"], held["time"])
    distinct, places = np.unique(np.append(held_cases, paired(new["id"], new["time"])), return_inverse=True)
    keys, own = np.zeros(len(distinct), np.int64), places[len(held_cases) :]
    np.maximum.at(keys, places[: len(held_cases)], column(held, "row_key"))
    without = own[is_kept & (keys[own] == 0)]
    keys[without] = first_key + np.arange(len(without))
    return np.where(is_kept, keys[own], 0)
