"""The Client's calls that look at a server's models, answer its alarms, and delete."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from scorewatch import events
from scorewatch.results import Alarm, AlarmEvent, Curves, History, Models, ModelSummary
from scorewatch.sdk.delivery import Delivery
from scorewatch.sdk.transport import checking_arguments, duration_text, model_path, report_query

Time = datetime | str | float


class Operations:
    """Each call is one request. It waits for the answer, and leaves the queued events alone."""

    _delivery: Delivery

    def models(self) -> Models:
        """Every model that has had an event or is configured."""
        return Models(self._delivery.transport.request("GET", "/v1/models", shape=list[ModelSummary]))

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
        """Metrics by prediction time, with a point for each `step`, such as "1d"."""
        with checking_arguments():
            path, query = model_path(model, "history"), report_query(window, start, end, version, segments)
            query = [*query, *([] if step is None else [("step", duration_text(step, "step"))])]
        history: History = self._delivery.transport.request("GET", path, query=query, shape=History)
        return history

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
        with checking_arguments():
            path, query = model_path(model, "curves"), report_query(window, start, end, version, segments)
        curves: Curves = self._delivery.transport.request("GET", path, query=query, shape=Curves)
        return curves

    def alarm_history(self, model: str | None = None) -> list[AlarmEvent]:
        """Each firing, worsening, acknowledgement, acceptance and end, the oldest first."""
        with checking_arguments():
            query = [] if model is None else [("model", events.model_name(model))]
        transport = self._delivery.transport
        found: list[AlarmEvent] = transport.request(
            "GET", "/v1/alarms/history", query=query, shape=list[AlarmEvent]
        )
        return found

    def acknowledge(
        self,
        model: str,
        *,
        version: Any = None,
        kind: str | None = None,
        until: Time | timedelta | None = None,
        note: str | None = None,
    ) -> list[Alarm]:
        """Stop the paging for alarms that fire, until they worsen or `until`: a time, or such as "4h".

        They stay listed, and their references do not move. Returns those that were acknowledged.
        """
        with checking_arguments():
            path = model_path(model, "alarms/acknowledge")
            if isinstance(until, timedelta):
                until = duration_text(until, "until")
            elif not isinstance(until, str | None):
                until = events.epoch_milliseconds(until, "until") / 1000
            version = None if version is None else events.name_text(version, "version")
        body = {"version": version, "kind": events.plain(kind), "until": until, "note": events.plain(note)}
        found: list[Alarm] = self._delivery.transport.request("POST", path, body=body, shape=list[Alarm])
        return found

    def delete_events(
        self, model: str, *, version: Any = None, start: Time | None = None, end: Time | None = None
    ) -> int:
        """Delete a version, or the predictions from `start` up to `end`, with their labels.

        Returns how many predictions went. Call `flush` first, or queued events will arrive afterwards.
        """
        with checking_arguments():
            path, query = model_path(model, "events"), report_query(None, start, end, version, None)
        reply: dict[str, int] = self._delivery.transport.request("DELETE", path, query=query)
        return reply["deleted"]

    def delete_model(self, model: str) -> None:
        """Delete all of a model's events, counts and alarms. Its next event makes it anew."""
        with checking_arguments():
            path = model_path(model, "").removesuffix("/")
        self._delivery.transport.request("DELETE", path)
