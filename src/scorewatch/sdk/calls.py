"""The calls that a Client and a Monitor share. Each is one route, on the server or in this process."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import closing
from datetime import datetime, timedelta
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scorewatch.events import Kind, model_name, name_text, plain
from scorewatch.events.columns import true_tags
from scorewatch.events.fields import fields_in
from scorewatch.events.queries import asking, export_format, listed_ids
from scorewatch.results import (
    Alarm,
    AlarmEvent,
    Comparison,
    Curves,
    Explanation,
    History,
    KeptRow,
    Models,
    Report,
)
from scorewatch.sdk import routes
from scorewatch.sdk.routes import Filters, Reply, Route

if TYPE_CHECKING:
    from typing import Self

Time = float | str | datetime


class Calls(ABC):
    """A Client's answers are of what the server has now. Call `flush` first to include queued events."""

    @abstractmethod
    def _log_table(self, model: Any, kind: Kind, given: dict[str, Any]) -> None:
        """`given` has a column, one value or None for each field."""

    @abstractmethod
    def _answer(
        self, route: Route[Reply], model: str | None, filters: Filters, **arguments: Any
    ) -> Reply: ...

    @abstractmethod
    def close(self, timeout: float | None = None) -> None: ...

    def _call(
        self, route: Route[Reply], model: Any = None, filters: Filters = routes.UNFILTERED, **arguments: Any
    ) -> Reply:
        with asking():
            name = None if model is None and not route.needs_model else model_name(model)
            return self._answer(route, name, filters, **arguments)

    def log_predictions(
        self,
        model: str,
        ids: Any,
        *,
        score: Any = None,
        scores: Any = None,
        classes: Any = None,
        predicted: Any = None,
        ranking: Any = None,
        value: Any = None,
        version: Any = None,
        segments: Any = None,
        features: Any = None,
        timestamp: Any = None,
        censored: Any = None,
        amount: Any = None,
        tags: Any = None,
    ) -> None:
        """Log columns: lists, arrays, or pandas or polars series. One value stands for a whole column.

        Raises InvalidEvent if they do not line up. A Client waits for room, or raises ServerError.
        """
        given = fields_in(locals(), "predictions")
        self._log_table(model, "predictions", {"id": ids, "classes": classes, **given})

    def log_labels(
        self,
        model: str,
        ids: Any,
        labels: Any,
        *,
        classes: Any = None,
        timestamp: Any = None,
        untimed: bool = False,
        audit: Any = None,
    ) -> None:
        """Log columns of labels. `untimed` says that their times tell nothing of how late labels come.

        `audit` says that the case was picked at random from those that got no other label.
        True tags may be a frame of zeros and ones, or such a matrix with `classes` to name its columns.
        """
        labels = true_tags(labels, classes)
        given = {"id": ids, "label": labels, "timestamp": timestamp, "untimed": bool(untimed) or None}
        self._log_table(model, "labels", given | {"audit": audit})

    def models(self) -> Models:
        """Every model that has had an event or is configured."""
        return Models(self._call(routes.MODELS))

    def report(
        self,
        model: str,
        *,
        window: str | timedelta | None = None,
        start: Time | None = None,
        end: Time | None = None,
        version: Any = None,
        segments: Mapping[str, Any] | None = None,
        by: str | None = None,
    ) -> Report:
        """The metrics. With no range it covers all that is retained; with no version it pools them.

        `by` names a segment, and adds each value's report as `groups`, and the `ratios` between them.
        """
        return self._call(routes.REPORT, model, Filters(window, start, end, version, segments), by=by)

    def history(
        self,
        model: str,
        *,
        step: str | timedelta | None = None,
        window: str | timedelta | None = None,
        start: Time | None = None,
        end: Time | None = None,
        version: Any = None,
        segments: Mapping[str, Any] | None = None,
    ) -> History:
        """Metrics by prediction time, with a point for each `step`, such as "1d".

        >>> from scorewatch import Monitor
        >>> monitor = Monitor()
        >>> monitor.log_predictions("fraud", [1, 2], score=[0.9, 0.2])
        >>> monitor.log_labels("fraud", [1, 2], 1)
        >>> monitor.history("fraud", step="1d").to_frame()["recall"].tolist()
        [0.5]
        """
        return self._call(routes.HISTORY, model, Filters(window, start, end, version, segments), step=step)

    def curves(
        self,
        model: str,
        *,
        window: str | timedelta | None = None,
        start: Time | None = None,
        end: Time | None = None,
        version: Any = None,
        segments: Mapping[str, Any] | None = None,
    ) -> Curves:
        """A binary model's ROC and precision-recall curves, with the confusion counts at each threshold."""
        return self._call(routes.CURVES, model, Filters(window, start, end, version, segments))

    def alarms(self, model: str | None = None) -> list[Alarm]:
        """The alarms that fire, for one model or for all, judged on all that is stored by now."""
        return self._call(routes.ALARMS, model)

    def alarm_history(self, model: str | None = None) -> list[AlarmEvent]:
        """Each firing, worsening, acknowledgement, acceptance and end that was seen, the oldest first."""
        return self._call(routes.ALARM_HISTORY, model)

    def accept_alarms(
        self,
        model: str,
        *,
        id: str | None = None,
        version: str | None = None,
        kind: str | None = None,
        retire: bool = False,
    ) -> list[Alarm]:
        """Take the present level as the reference, or retire a version. Returns the alarms that cleared."""
        return self._call(
            routes.ACCEPT,
            model,
            id=plain(id),
            version=_version(version),
            kind=plain(kind),
            retire=bool(retire),
        )

    def acknowledge(
        self,
        model: str,
        *,
        id: str | None = None,
        version: Any = None,
        kind: str | None = None,
        until: Time | timedelta | None = None,
        note: str | None = None,
    ) -> list[Alarm]:
        """Stop the paging for alarms that fire, until they worsen or `until`: a time, or such as "4h".

        `id` names one alarm. They stay listed, and their references do not move. Returns them.
        Call it again to extend an acknowledgement.
        """
        body = {"version": _version(version), "kind": plain(kind), "until": until, "note": plain(note)}
        return self._call(routes.ACKNOWLEDGE, model, id=plain(id), **body)

    def unacknowledge(
        self,
        model: str,
        *,
        id: str | None = None,
        version: Any = None,
        kind: str | None = None,
        note: str | None = None,
    ) -> list[Alarm]:
        """Undo acknowledgements. Returns the alarms that page again."""
        body = {"version": _version(version), "kind": plain(kind), "note": plain(note)}
        return self._call(routes.UNACKNOWLEDGE, model, id=plain(id), **body)

    def delete_events(
        self, model: str, *, version: Any = None, start: Time | None = None, end: Time | None = None
    ) -> int:
        """Delete a version, or the predictions from `start` up to `end`, with their labels.

        Returns how many predictions went. A Client's queued events arrive afterwards, so `flush` first.

        >>> from scorewatch import Monitor
        >>> monitor = Monitor()
        >>> monitor.log_predictions("fraud", [1, 2, 3], score=0.9, version=["v1", "typo", "typo"])
        >>> monitor.delete_events("fraud", version="typo"), monitor.report("fraud").versions
        (2, ['v1'])
        """
        return self._call(routes.DELETE_EVENTS, model, Filters(None, start, end, version))["deleted"]

    def delete_model(self, model: str) -> None:
        """Delete all of a model's events, counts and alarms. Its next event makes it anew."""
        self._call(routes.DELETE_MODEL, model)

    def rows(
        self,
        model: str,
        *,
        outcome: str | None = None,
        limit: int = 1000,
        window: str | timedelta | None = None,
        start: Time | None = None,
        end: Time | None = None,
        version: Any = None,
        segments: Mapping[str, Any] | None = None,
    ) -> list[KeptRow]:
        """The newest predictions, with their features and labels. `outcome` is "fn", "fp" and so on.

        Like `export`, `explain` and `compare`, it needs `keep_rows`, and the team's token or the full one.

        >>> from scorewatch import Monitor
        >>> with Monitor({"models": {"fraud": {"keep_rows": "30d"}}}) as monitor:
        ...     monitor.log_predictions("fraud", ["a", "b"], score=[0.9, 0.2], features={"age": [30, 41]})
        ...     monitor.log_labels("fraud", ["a", "b"], [1, 1])
        ...     [(row["id"], row["features"]) for row in monitor.rows("fraud", outcome="fn")]
        [('b', {'age': 41.0})]
        """
        return self._call(
            routes.ROWS, model, Filters(window, start, end, version, segments), outcome=outcome, limit=limit
        )

    def export(
        self,
        model: str,
        path: str | os.PathLike[str],
        *,
        outcome: str | None = None,
        window: str | timedelta | None = None,
        start: Time | None = None,
        end: Time | None = None,
        version: Any = None,
        segments: Mapping[str, Any] | None = None,
    ) -> None:
        """Write all the chosen rows to a file whose name ends in .csv or .parquet."""
        filters = Filters(window, start, end, version, segments)
        pieces = self._call(routes.EXPORT, model, filters, outcome=outcome, format=export_format(path))
        # A refusal comes before the first piece, and must leave an existing file alone.
        first = next(pieces, b"")
        with closing(pieces), Path(path).open("wb") as file:
            try:
                file.writelines(chain([first], pieces))
            except BaseException:
                file.truncate(0)
                raise

    def explain(
        self,
        model: str,
        *,
        window: str | timedelta | None = None,
        start: Time | None = None,
        end: Time | None = None,
        version: Any = None,
        segments: Mapping[str, Any] | None = None,
    ) -> Explanation:
        """Which feature most likely moved the score, and where the extra errors lie.

        With no range it covers the time since the model's alarm began.
        """
        return self._call(routes.EXPLAIN, model, Filters(window, start, end, version, segments))

    def compare(
        self,
        model: str,
        a: Any,
        b: Any,
        *,
        window: str | timedelta | None = None,
        start: Time | None = None,
        end: Time | None = None,
        segments: Mapping[str, Any] | None = None,
    ) -> Comparison:
        """Version b less version a, on the ids that both scored."""
        with asking():
            a, b = name_text(a, "version a"), name_text(b, "version b")
        return self._call(routes.COMPARE, model, Filters(window, start, end, None, segments), a=a, b=b)

    def erase(self, model: str, ids: Any) -> int:
        """Remove these ids' rows from the disk, and return how many there were. The counts stay."""
        return self._call(routes.ERASE, model, ids=listed_ids(ids))["erased"]

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _version(version: Any) -> str | None:
    with asking():
        return None if version is None else name_text(version, "version")
