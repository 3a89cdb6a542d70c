"""An alarm is one incident, which ends with it. Every request goes to a mock on loopback."""

import json
import re

import pytest

from tests.operations.scenes import Hook, divert, fire, notifying, serve
from tests.support.clock import Clock
from tests.support.servers import run_command, wait_for

KEY = "0123456789abcdef0123456789abcdef"
UUID = "01234567-89ab-cdef-0123-456789abcdef"


class PagerDuty:
    """The rules of the Events API v2, from "Send an Alert Event" in PagerDuty's developer docs."""

    def __init__(self):
        self.open, self.opened = set(), []

    def __call__(self, path, body):
        action, key, payload = body["event_action"], body.get("dedup_key", ""), body.get("payload", {})
        is_valid = path == "/v2/enqueue" and len(body["routing_key"]) == 32 and len(key) <= 255
        if action == "trigger":
            is_valid &= 0 < len(payload["summary"]) <= 1024 and bool(payload["source"])
            is_valid &= payload["severity"] in ("critical", "error", "warning", "info")
        if not is_valid or action not in ("trigger", "acknowledge", "resolve"):
            return 400, '{"status": "invalid event"}'
        if action == "trigger" and (not key or key not in self.open):
            self.opened.append(key)
            self.open.add(key)
        elif action == "resolve":
            self.open.discard(key)
        return 202, '{"status": "success"}'


class Opsgenie(PagerDuty):
    """The rules of its Alert API. It takes a request to close an unknown alert, and does nothing."""

    def __call__(self, path, body):
        if path.endswith("/v2/alerts"):
            alias = body.get("alias", "")
            if not 0 < len(body["message"]) <= 130 or len(alias) > 512 or len(body["description"]) > 15000:
                return 422, "{}"
            if not alias or alias not in self.open:
                self.opened.append(alias)
                self.open.add(alias)
        elif closed := re.search(r"/v2/alerts/([^/]+)/close\?identifierType=alias$", path):
            self.open.discard(closed[1])
        return 202, json.dumps({"result": "Request will be processed", "requestId": UUID})


@pytest.mark.parametrize(
    ("url", "rules", "address"),
    [
        (f"pagerduty://{KEY}@token", PagerDuty, "https://events.pagerduty.com/"),
        (f"pagerduty://{KEY}@token?region=eu&dedup=mine&action=trigger", PagerDuty, "https://events.eu."),
        (f"opsgenie://{UUID}", Opsgenie, "https://api.opsgenie.com/"),
        (f"opsgenie://{UUID}/#risk/@ana?region=eu&alias=mine", Opsgenie, "https://api.eu.opsgenie.com/"),
        (f"jira://{UUID}", Opsgenie, "https://api.atlassian.com/"),
    ],
)
def test_each_alarm_opens_one_incident_and_ends_it_after_a_restart(
    url, rules, address, tmp_path, monkeypatch
):
    service, clock = rules(), Clock()
    with Hook(answer=service).listen() as hook:
        divert(monkeypatch, hook)
        with notifying(url, data_dir=tmp_path, clock=clock) as monitor:
            ids = [fire(monitor, model).id for model in ("m", "long" * 30)]
            wait_for(lambda: len(hook.attempts) == 2, "two incidents")
        assert service.open == set(ids)
        with notifying(url, data_dir=tmp_path, clock=clock) as monitor:
            monitor.accept_alarms("long" * 30)
            wait_for(lambda: service.open == {ids[0]}, "the accepted alarm's incident to end")
            serve(monitor, clock, 3, 0.99)
            assert monitor.alarms("m") == []
            wait_for(lambda: not service.open, "the recovered alarm's incident to end")
    assert service.opened == ids
    assert [status for status, _ in hook.attempts] == [202] * 4
    assert all(own["Meant-For"].startswith(address) for own in hook.headers)
    if rules is Opsgenie:
        assert {own["Authorization"] for own in hook.headers} == {f"GenieKey {UUID}"}
        assert len(hook.received[0].get("responders", [])) == (2 if "risk" in url else 0)


@pytest.mark.parametrize(
    ("url", "key", "end"),
    [
        ("splunk://route@abc123", "entity_id", ("message_type", "RECOVERY")),
        ("victorops://route@abc123", "entity_id", ("message_type", "RECOVERY")),
        (f"firehydrant://{KEY}", "idempotency_key", ("status", "CLOSED")),
        (f"goalert://example.com/{UUID}", "dedup", ("action", "close")),
        (f"ilert://{KEY}", "alertKey", ("eventType", "RESOLVE")),
        (f"incidentio://{KEY}/01GW2G3V0S59R238FAHPDS1R66", "deduplication_key", ("status", "resolved")),
        (f"opsimate://{KEY}@example.com", "id", ("status", "resolved")),
        ("pagertree://int_abcdefghijk", "id", ("event_type", "resolve")),
        ("signl4://abc123?status=new", "X-S4-ExternalID", ("X-S4-Status", "resolved")),
        (f"squadcast://{KEY}", "event_id", ("status", "resolve")),
    ],
)
def test_the_other_incident_tools_get_the_id_as_their_key(url, key, end, monkeypatch):
    with Hook().listen() as hook:
        divert(monkeypatch, hook)
        with notifying(url) as monitor:
            alarm = fire(monitor)
            monitor.accept_alarms("m")
            wait_for(lambda: len(hook.received) == 2, "the end")
    first, last = hook.received
    assert first[key] == last[key] == alarm.id
    assert first.get(end[0]) != last[end[0]] == end[1]


@pytest.mark.parametrize("url", [f"spike://{KEY}", f"betterstack://{KEY}?from=ana@example.com"])
def test_a_tool_that_cannot_end_an_incident_is_not_given_a_second(url, monkeypatch):
    with Hook().listen() as hook:
        divert(monkeypatch, hook)
        with notifying(url) as monitor:
            fire(monitor)
            monitor.accept_alarms("m")
            fire(monitor, "next")
            wait_for(lambda: "next" in str(hook.received), "the next alarm")
    assert ["FIRING" in str(body) for body in hook.received] == [True, True]


def test_the_test_message_leaves_no_incident_open(tmp_path):
    with Hook().listen() as hook:
        (tmp_path / "a.toml").write_text(f'[[notify]]\nurl = "goalert://{hook.address}/{UUID}"\n')
        assert run_command("test-notify", tmp_path / "a.toml").stdout == "notify.1: sent\n"
    first, last = hook.received
    assert (first.get("action"), last["action"], last["dedup"]) == (None, "close", first["dedup"])
