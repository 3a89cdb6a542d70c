"""Rankings and relevance in long form, one row a query and item, gathered into one event a query."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorewatch.events import binary_spelling, shown
from scorewatch.files.batches import NO_TIME, FileEvents, RowBatch, objects
from scorewatch.files.checks import check_few_ties
from scorewatch.files.columns import cells
from scorewatch.files.findings import counted
from scorewatch.files.options import FileOptions
from scorewatch.files.readers import Block
from scorewatch.files.staged import StagedFile

_BATCH_ROWS = 50_000


class LongFormReader:
    def __init__(self, file: StagedFile, options: FileOptions) -> None:
        assert file.ids and file.roles.item
        self.file, self._query, self._item = file, file.ids, file.roles.item
        self._order = file.roles.rank or file.roles.score
        if self._order:
            file.numbers.check(self._order, "--rank or --score")
        if file.roles.score and not file.roles.rank:
            check_few_ties(file, file.roles.score, options)
        self._unserved = 0
        # The queries whose rows do not make one whole list, by what is wrong with them.
        self._odd: dict[str, list[str]] = defaultdict(list)
        self.event_count = file.table.group_by(self._query.sql)

    def batches(self, with_ids: bool = True) -> Iterator[RowBatch]:
        name, note = self.file.name, self.file.table.findings.note
        self._unserved = 0
        self._odd.clear()
        yield from map(self._batch, self.file.table.blocks(_BATCH_ROWS))
        for what, queries in self._odd.items():
            note(f"{name} has {counted(len(queries), 'ranking')}, first {shown(queries[0])}, {what}")
        if self._unserved:
            rows = counted(self._unserved, "row")
            note(f"{name} has {rows} with a relevance but no score or rank, taken as judged but not served.")

    def _batch(self, block: Block) -> RowBatch:
        queries, texts = block.texts(self._query.sql), block.texts(self._item.text)
        items = [text and cells.name(text) for text in texts]
        for index in (at for at, pair in enumerate(zip(queries, items, strict=True)) if None in pair):
            block.refuse(index, self._item if queries[index] else self._query.column, None, "give it a value")
        # The score, or minus the rank. It is NaN for an item that was not served.
        priority = np.full(len(items), np.nan)
        if self._order:
            priority = self.file.numbers.read(self._order, block) * (-1 if self.file.roles.rank else 1)
        context = self.file.context(block)
        relevance, label_times = self._judgements(block, np.isnan(priority), context.get("timestamp"))
        is_good = ~np.isin(np.arange(len(items)), list(block.bad))
        places = block.fetch("group_number")[0]
        rows = FileEvents(self.file.name, {"id": objects(queries)}, block.rows, places)

        versions = np.broadcast_to(context.get("version", ""), len(items)).tolist()
        served = _groups(list(zip(queries, versions, strict=True)), is_good & ~np.isnan(priority))
        predictions = replace(rows, columns=rows.columns | context)[_firsts(served)]
        keys = list(zip(priority.tolist(), items, strict=True))
        rankings = [self._ranking(queries[own[0]], [keys[at] for at in own]) for own in served]
        predictions.columns["ranking"] = objects(rankings)
        if "timestamp" in context:
            times = (set(context["timestamp"][own].tolist()) - {NO_TIME} for own in served)
            predictions.columns["timestamp"] = np.array(
                [min(own, default=NO_TIME) for own in times], np.int64
            )

        judged = _groups(queries, is_good & ~np.isnan(relevance))
        labels, grades = rows[_firsts(judged)], relevance.tolist()
        in_order = [sorted(own, key=label_times.__getitem__) for own in judged]
        latest = ({items[at]: grades[at] for at in own} for own in in_order)
        # Most judged items are not relevant, and those change no metric.
        relevant = [{item: grade for item, grade in own.items() if grade > 0} for own in latest]
        last = np.array([label_times[own[-1]] for own in in_order], np.int64)
        labels.columns |= {"label": objects(relevant), "timestamp": last, "untimed": last == NO_TIME}
        return RowBatch(predictions, labels, len(items))

    def _judgements(
        self, block: Block, unserved: NDArray[np.bool_], row_times: NDArray[Any] | None
    ) -> tuple[NDArray[np.float64], list[int]]:
        """Each row's relevance, or NaN, and its label's time. Reports the block's bad rows."""
        # A bad label costs its row only the label: without its item, those below would move up.
        judging = block.with_own_refusals()
        # A list of items with no relevance beside them is a list of the relevant ones.
        relevance = np.full(len(unserved), np.nan if self._order else 1.0)
        if label := self.file.roles.label:
            relevance = self.file.numbers.read(label, judging)
            # A column of clicks has true and false.
            texts = judging.texts(label.text) if judging.bad else []
            for index in list(judging.bad):
                if (side := binary_spelling(texts[index] or "")) is not None:
                    relevance[index] = side
                    del judging.bad[index]
        times = self.file.label_times(judging, row_times, unserved).get("timestamp", NO_TIME)
        relevance[list(judging.bad)] = np.nan
        block.bad |= {at: why for at, why in judging.bad.items() if unserved[at]}
        if self._order:
            for index in np.flatnonzero(unserved & np.isnan(relevance)).tolist():
                block.refuse(index, self._order, None, "give it a number")
            self._unserved += len(set(np.flatnonzero(unserved).tolist()) - set(block.bad))
        block.report(judging.bad | block.bad)
        return relevance, np.broadcast_to(times, len(unserved)).tolist()

    def _ranking(self, query: Any, served: list[tuple[float, Any]]) -> list[str]:
        # Ties go by item, as in trec_eval. Row order would flatter a file that is sorted by relevance.
        priorities, items = zip(*sorted(served, reverse=True), strict=True)
        if len(set(items)) < len(items) or (self.file.roles.rank and len(set(priorities)) < len(items)):
            self._odd[
                f"where an item or a rank comes twice. If column {self._query.column} is shared by "
                "several lists, they were merged into one: name a column that tells them apart with --id."
            ].append(query)
        elif self.file.roles.rank and -priorities[-1] > len(items):
            self._odd[
                "whose ranks skip a place. The items below moved up: give a row for every item served."
            ].append(query)
        return list(items)


def _groups(keys: list[Any], chosen: NDArray[np.bool_]) -> list[list[int]]:
    """The positions of the chosen rows, in one list for each key."""
    groups = defaultdict(list)
    for index in np.flatnonzero(chosen).tolist():
        groups[keys[index]].append(index)
    return list(groups.values())


def _firsts(groups: list[list[int]]) -> NDArray[np.int64]:
    return np.array([own[0] for own in groups], np.int64)
