"""The Client's calls on kept rows. They need the `keep_rows` setting, and the token with every right."""

import os
from collections.abc import Mapping
from contextlib import closing
from datetime import datetime, timedelta
from itertools import chain
from pathlib import Path
from typing import Any

from scorewatch import events
from scorewatch.events.queries import export_format, listed_ids
from scorewatch.results import Comparison, Explanation, KeptRow
from scorewatch.sdk.delivery import Delivery
from scorewatch.sdk.transport import Query, Transport, checking_arguments, model_path, report_query

Time = datetime | str | float
# The server gives up on an export after ten minutes, and on other queries much sooner.
_TIMEOUT_SECONDS = 720


class Investigations:
    """Each call is one request, on what the server has now. Call `flush` first to include queued events."""

    _delivery: Delivery

    def _patient(self) -> "closing[Transport]":
        return closing(self._delivery.transport.with_timeout(_TIMEOUT_SECONDS))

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
        """The newest predictions, with their features and labels. `outcome` is "fn", "fp" and so on."""
        with checking_arguments():
            path, query = model_path(model, "rows"), report_query(window, start, end, version, segments)
        with self._patient() as server:
            rows: list[KeptRow] = server.request(
                "GET", path, query=[*query, *_given(outcome=outcome, limit=limit)], shape=list[KeptRow]
            )
        return rows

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
        with checking_arguments():
            route, query = model_path(model, "export"), report_query(window, start, end, version, segments)
        with self._patient() as server:
            pieces = server.stream(
                route, query=[*query, *_given(outcome=outcome, format=export_format(path))]
            )
            # A refusal comes before the first piece, and must leave an existing file alone.
            first = next(pieces, b"")
            with Path(path).open("wb") as file:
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
        with checking_arguments():
            path, query = model_path(model, "explain"), report_query(window, start, end, version, segments)
        with self._patient() as server:
            explanation: Explanation = server.request("GET", path, query=query, shape=Explanation)
        return explanation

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
        with checking_arguments():
            path, query = model_path(model, "compare"), report_query(window, start, end, None, segments)
            versions = _given(a=events.name_text(a, "version a"), b=events.name_text(b, "version b"))
        with self._patient() as server:
            comparison: Comparison = server.request("GET", path, query=[*query, *versions], shape=Comparison)
        return comparison

    def erase(self, model: str, ids: Any) -> int:
        """Remove these ids' rows from the server's disk, and return how many there were. The counts stay."""
        with checking_arguments():
            path = model_path(model, "erase")
        with self._patient() as server:
            reply: dict[str, int] = server.request(
                "POST", path, body={"ids": listed_ids(ids)}, shape=dict[str, int]
            )
        return reply["erased"]


def _given(**parameters: object) -> Query:
    return [(name, str(value)) for name, value in parameters.items() if value is not None]
