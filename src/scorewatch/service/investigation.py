"""The questions that kept rows answer, for the server and `Monitor` alike."""

import math
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import BinaryIO

from scorewatch.analysis.alarms.kinds import LABELS_STALLED, PREDICTIONS_STALLED
from scorewatch.counts.scope import Query, Scope, scope_of
from scorewatch.errors import InvalidQuery
from scorewatch.results import Comparison, Explanation, KeptRow
from scorewatch.rows.compare import compare
from scorewatch.rows.database import Job, scratch_path
from scorewatch.rows.explain import explain
from scorewatch.rows.listing import export_rows, listed_rows
from scorewatch.rows.store import RowStore
from scorewatch.rows.table import QUERY_SECONDS, RowTable, open_table, rules_of
from scorewatch.service.base import Service
from scorewatch.tasks.registry import task_of

EXPORT_SECONDS = 600


class Investigation:
    """Of one model. Each method raises InvalidQuery if its rows are not kept, and says how to keep them."""

    def __init__(self, service: Service, model: str, abandoned: threading.Event | None = None) -> None:
        """A query stops once `abandoned` is set."""
        self._service, self._model, self._abandoned = service, model, abandoned

    def _store(self) -> RowStore:
        snapshot = self._service.snapshot(self._model)
        store = self._service.kept_rows(self._model)
        rules_of(snapshot)
        return store

    @contextmanager
    def _table(
        self, store: RowStore, job: Job, query: Query, seconds: float
    ) -> Iterator[tuple[RowTable, Scope]]:
        with open_table(store, job, lambda: self._service.snapshot(self._model), seconds) as table:
            yield table, scope_of(table.snapshot, query)

    @contextmanager
    def _opened(self, query: Query, seconds: float = QUERY_SECONDS) -> Iterator[tuple[RowTable, Scope]]:
        store = self._store()
        with (
            store.job(self._model, self._abandoned) as job,
            self._table(store, job, query, seconds) as opened,
        ):
            yield opened

    def rows(self, query: Query, outcome: str | None, limit: int) -> list[KeptRow]:
        with self._opened(query) as (table, scope):
            return listed_rows(table, scope, outcome, limit)

    @contextmanager
    def exported(self, query: Query, outcome: str | None, format: str) -> Iterator[BinaryIO]:
        """A file that has no name any more, so a slow reader holds up nothing."""
        store = self._store()
        store.upgrade(self._model)
        with store.job(self._model, self._abandoned) as job, ExitStack() as stack:
            with (
                self._table(store, job, query, EXPORT_SECONDS) as (table, scope),
                scratch_path(table.folder.path) as scratch,
            ):
                scratch.mkdir()
                export_rows(table, scope, outcome, format, path := scratch / "export")
                file = stack.enter_context(path.open("rb"))
            job.result, job.deadline = file, math.inf
            job.check()
            try:
                yield file
            except ValueError:  # A deletion has closed the file.
                job.check()
                raise

    def explain(self, query: Query) -> Explanation:
        if (query.window, query.start, query.end) == (None, None, None):
            query = self._likeliest_range(query)
        with self._opened(query) as (table, scope):
            _check_meaning(scope, "accuracy")
            return explain(table, scope)

    def _likeliest_range(self, query: Query) -> Query:
        """Since the gravest alarm began. With none, the middle window, up to the last prediction."""
        status = self._service.evaluator.evaluate(self._model)
        for alarm in status.firing:
            is_concerned = None in (query.version, alarm.version) or query.version == alarm.version
            if is_concerned and alarm.kind not in (LABELS_STALLED, PREDICTIONS_STALLED):
                return replace(query, start=alarm.since.timestamp(), version=alarm.version or query.version)
        snapshot = status.snapshot
        windows = sorted(snapshot.settings.window_seconds.values())
        feeds = [own for name, own in snapshot.feed.versions.items() if query.version in (None, name)]
        first = min((own.first_time or 0 for own in feeds), default=0)
        last = max((own.last_time or 0 for own in feeds), default=0)
        # A short history leaves half of itself for the reference.
        return replace(query, start=max(last - windows[len(windows) // 2], (first + last) / 2))

    def compare(self, query: Query, a: str, b: str) -> Comparison:
        if query.version is not None:
            raise InvalidQuery("a comparison names its two versions as a and b: leave version out")
        with self._opened(query) as (table, scope):
            for version in (a, b):
                _check_meaning(
                    scope_of(table.snapshot, replace(query, version=version)), "accuracy", "roc_auc"
                )
            return compare(table, scope, a, b)

    def erase(self, ids: list[str]) -> int:
        self._service.snapshot(self._model)
        return self._service.erase_rows(self._model, ids)


def _check_meaning(scope: Scope, *keys: str) -> None:
    """Rows must not give the numbers that a report withholds."""
    if scope.snapshot.omits_labels:
        raise InvalidQuery(
            'this model has labels of -1 that mean "no label", which its kept rows have as 0: use its '
            "report, by segment or version"
        )
    task = task_of(scope.snapshot)
    for doubt in task.doubts(scope.totals) if task else ():
        if doubt.code and any(map(doubt.spoils, keys)):
            raise InvalidQuery(doubt.message)
