"""Rankings and relevance in long form, one row a query and item, gathered into one event a query."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from scorewatch.events import shown
from scorewatch.files import cells
from scorewatch.files.batches import Batch, Columns, Events, objects
from scorewatch.files.findings import counted
from scorewatch.files.layout import Layout
from scorewatch.files.numbers import Grades, Numbers
from scorewatch.files.options import Options
from scorewatch.files.rows import RowReader
from scorewatch.files.staging import Block, Staged
from scorewatch.files.times import NO_TIME

_BATCH_ROWS = 50_000


class _Row(NamedTuple):
    number: int
    query: str
    item: str
    # Higher is better. This and the relevance are NaN where the cell is empty.
    merit: float
    relevance: float
    time: int
    label_time: int
    version: str | None
    segments: tuple[Any, ...]


class LongFormReader(RowReader):
    def __init__(self, staged: Staged, layout: Layout, options: Options) -> None:
        super().__init__(staged, layout, options, ranked=True)
        self._rank = layout.rank and Numbers(staged, layout.rank, options)
        self._relevance = layout.label and Grades(staged, layout.label, options)
        # A query is one event, unless several versions have ranked it.
        self.ids_repeat = layout.version is not None
        self._unserved = 0
        # The queries whose rows do not make one whole list.
        self._repeating: list[str] = []
        self._gapped: list[str] = []
        (self.event_count,) = staged.one(f"count(DISTINCT {self.id_sql})")
        staged.group_by(str(self.id_sql))

    def batches(self, with_ids: bool = True) -> Iterator[Batch]:
        queries: list[list[_Row]] = []
        done = held = 0
        rows = (row for block in self.staged.blocks(_BATCH_ROWS) for row in self._rows(block))
        for _, group in groupby(rows, attrgetter("query")):
            queries.append(list(group))
            held += len(queries[-1])
            if held >= _BATCH_ROWS:
                yield self._gathered(queries, done)
                done += len(queries)
                queries, held = [], 0
        yield self._gathered(queries, done)
        self._note_oddities()

    def _note_oddities(self) -> None:
        def note(queries: list[str], what: str) -> None:
            if queries:
                rankings = counted(len(queries), "ranking")
                self.staged.findings.note(
                    f"{self.staged.name} has {rankings}, first {shown(queries[0])}, {what}"
                )

        note(
            self._repeating,
            f"where an item or a rank comes twice. If column {self.layout.id} is shared by several lists, "
            "they were merged into one: name a column that tells them apart with --id.",
        )
        note(
            self._gapped,
            "whose ranks skip a place. The items below moved up: give a row for every item that was served.",
        )
        if self._unserved:
            self.staged.findings.note(
                f"{self.staged.name} has {counted(self._unserved, 'row')} with a relevance but no score or "
                "rank, taken as judged but not served."
            )

    def _check_list(self, rows: list[_Row]) -> None:
        ranks = {-row.merit for row in rows} if self._rank else None
        if len({row.item for row in rows}) < len(rows) or (ranks and len(ranks) < len(rows)):
            self._repeating.append(rows[0].query)
        elif ranks and max(ranks) > len(rows):
            self._gapped.append(rows[0].query)

    def _rows(self, block: Block) -> Iterator[_Row]:
        layout, size = self.layout, len(block.rows)
        assert layout.id and layout.item and self.id_sql
        queries, items = block.texts(self.id_sql), block.texts(self.staged.text(layout.item))
        order = self._rank or self.score
        merits = order.read(block) * (-1 if self._rank else 1) if order else np.full(size, np.nan)
        # A list of items with no relevance beside them is a list of the relevant ones.
        relevance = np.full(size, np.nan if order else 1.0)
        # A bad label costs its row only the label: without its item, those below would move up.
        judging = block.with_refusals({})
        if self._relevance:
            relevance = self._relevance.read(judging)
        context = self.context(block)
        label = self.label_times(judging)
        relevance[list(judging.bad)] = np.nan
        block.bad |= {at: why for at, why in judging.bad.items() if np.isnan(merits[at])}
        self.time_labels(label, context.get("timestamp"), np.isnan(merits))
        for index in range(size):
            if queries[index] is None or items[index] is None:
                block.refuse(index, layout.item if queries[index] else layout.id, None, "give it a value")
        if order:
            # With a relevance, it is an item that was judged but not served.
            for index in np.flatnonzero(np.isnan(merits) & np.isnan(relevance)).tolist():
                block.refuse(index, order.column, None, "give it a number")
            unserved = [at for at in np.flatnonzero(np.isnan(merits)).tolist() if at not in block.bad]
            self._unserved += len(unserved)
        for index, reason in (judging.bad | block.bad).items():
            self.staged.findings.refuse(self.staged.name, block.rows[index], reason)

        def each(column: Any) -> Any:
            return column.tolist() if isinstance(column, np.ndarray) else repeat(column)

        segments = context.get("segments", {}).values()
        fields = (
            block.rows.tolist(),
            queries,
            [item and cells.name(item) for item in items],
            merits.tolist(),
            relevance.tolist(),
            each(context.get("timestamp", NO_TIME)),
            each(label.get("timestamp", NO_TIME)),
            each(context.get("version")),
            zip(*segments, strict=True) if segments else repeat(()),
        )
        return (row for index, row in enumerate(map(_Row, *fields)) if index not in block.bad)

    def _gathered(self, queries: list[list[_Row]], first_place: int) -> Batch:
        served: list[tuple[int, list[_Row]]] = []
        judged: list[tuple[int, list[_Row]]] = []
        for place, rows in enumerate(queries, first_place):
            by_version = defaultdict(list)
            for row in rows:
                if row.merit == row.merit:
                    by_version[row.version].append(row)
            served += [(place, own) for own in by_version.values()]
            if graded := [row for row in rows if row.relevance == row.relevance]:
                judged.append((place, graded))
        for _, rows in served:
            self._check_list(rows)
        predictions = self._events(served, self._predictions([rows for _, rows in served]))
        labels = self._events(judged, self._judgements([rows for _, rows in judged]))
        return Batch(predictions, labels, sum(map(len, queries)))

    def _events(self, groups: list[tuple[int, list[_Row]]], columns: Columns) -> Events:
        ids = objects([rows[0].query for _, rows in groups])
        numbers = np.array([rows[0].number for _, rows in groups], np.int64)
        places = np.array([place for place, _ in groups], np.int64)
        return Events(self.staged.name, {"id": ids, **columns}, numbers, places)

    def _predictions(self, groups: list[list[_Row]]) -> Columns:
        # Ties go by item, as in trec_eval. Row order would flatter a file that is sorted by relevance.
        ranked = (sorted(rows, key=attrgetter("merit", "item"), reverse=True) for rows in groups)
        columns: Columns = {
            "ranking": objects([[row.item for row in rows] for rows in ranked]),
            "version": objects([rows[0].version for rows in groups]),
            "segments": {
                name: objects([rows[0].segments[index] for rows in groups])
                for index, name in enumerate(self.layout.segments)
            },
        }
        if self.times:
            firsts = [
                min((row.time for row in rows if row.time != NO_TIME), default=NO_TIME) for rows in groups
            ]
            columns["timestamp"] = np.array(firsts, np.int64)
        return columns

    def _judgements(self, groups: list[list[_Row]]) -> Columns:
        in_order = (sorted(rows, key=attrgetter("label_time")) for rows in groups)
        times = np.array([max(row.label_time for row in rows) for rows in groups], np.int64)
        grades = ({row.item: row.relevance for row in rows} for rows in in_order)
        # Most judged items are not relevant, and those change no metric.
        labels = objects([{item: grade for item, grade in own.items() if grade > 0} for own in grades])
        return {"label": labels, "timestamp": times, "untimed": times == NO_TIME}
