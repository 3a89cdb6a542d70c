"""From the SDK to a webhook, through the real server, Prometheus and Alertmanager and the shipped files."""

import re
import time
from contextlib import ExitStack
from itertools import count

import numpy as np
import pytest

from scorewatch import Client
from tests.deploy.shipped import DEPLOY, RULE_FILES, alertmanager_with_examples
from tests.deploy.validators import read_yaml
from tests.support.prometheus import Alertmanager, Prometheus, Webhook
from tests.support.servers import Server, wait_for

TOKEN = "a token for this test"
MODEL = 'card "fraud" \\ {eu}'
CONFIG = f"""
[models.'{MODEL}']
windows = ["1m", "10m"]
horizon = "5m"
# So that a pause of this test on a busy machine is no stall.
alarms.stall_after = "1h"
"""
HEALTHY, FALLEN, COLLAPSED = 0.9, 0.5, 0.2


class Stream:
    """A model that flags the same share of its traffic throughout. Its recall falls as it misses more."""

    def __init__(self, client):
        self.client, self.random, self.batches = client, np.random.default_rng(5), count()

    def send(self, recall, size=2000, past_seconds=0):
        batch, scores = next(self.batches), self.random.random(size)
        caught = min(0.8, recall / (1 - recall))
        positive = self.random.random(size) < np.where(scores >= 0.5, caught, caught * (1 - recall) / recall)
        ids, times = (
            [f"{batch}-{i}" for i in range(size)],
            time.time() - past_seconds * self.random.random(size),
        )
        self.client.log_predictions(MODEL, ids, score=scores, version="v3", timestamp=times)
        self.client.log_labels(MODEL, ids, positive, timestamp=times)
        assert self.client.flush(timeout=60)

    def until(self, recall, condition, what):
        return wait_for(lambda: self.send(recall) or condition(), what, pause=0.5)


def alertmanager_config(webhook):
    """The shipped routes, without their waits, to the example webhooks."""
    config = alertmanager_with_examples()
    for route in (config["route"], *config["route"]["routes"]):
        route |= {"group_wait": "0s", "group_interval": "1s"}
        if route["receiver"] == "heartbeat":
            route["repeat_interval"] = "1s"
    config["receivers"] = [
        {
            "name": receiver["name"],
            "webhook_configs": [own | {"url": webhook.url} for own in receiver.get("webhook_configs", [])],
        }
        for receiver in config["receivers"]
    ]
    return config


def prometheus_config(folder, server, alertmanager):
    """The shipped one, with these addresses and paths, and quicker."""
    config = read_yaml(DEPLOY / "prometheus" / "prometheus.yml")
    (folder / "token").write_text(TOKEN, encoding="utf-8")
    config["global"] = dict.fromkeys(config["global"], "1s")
    config["rule_files"] = [str(DEPLOY / "prometheus" / pattern) for pattern in config["rule_files"]]
    config["alerting"]["alertmanagers"][0]["static_configs"][0]["targets"] = [alertmanager.address]
    (job,) = config["scrape_configs"]
    job["authorization"]["credentials_file"] = str(folder / "token")
    job["static_configs"][0]["targets"] = [server.url.removeprefix("http://")]
    return config


@pytest.mark.ci
def test_a_recall_drop_pages_and_only_a_recovery_resolves_it(tmp_path):
    with ExitStack() as running:
        webhook = running.enter_context(Webhook())
        server = running.enter_context(Server(tmp_path / "server", CONFIG, TOKEN))
        alertmanager = running.enter_context(
            Alertmanager(tmp_path / "am", config=alertmanager_config(webhook))
        )
        config = prometheus_config(tmp_path, server, alertmanager)
        prometheus = running.enter_context(Prometheus(tmp_path / "prometheus", config=config))
        stream = Stream(running.enter_context(Client(server.url, TOKEN)))

        def received(receiver, status="firing"):
            return [own for own in webhook.alerts if (own["receiver"], own["status"]) == (receiver, status)]

        def after_heartbeats(more):
            """They take the pages' path, so by then a page that was due has come."""
            wanted = len(received("heartbeat")) + more
            return lambda: len(received("heartbeat")) >= wanted

        stream.send(HEALTHY, size=30_000, past_seconds=1200)
        watched = 'model_version_kind:scorewatch_alarm:held{kind="recall_drop"} == 0'
        stream.until(HEALTHY, lambda: prometheus.query(watched), "the alarm to be watched")
        stream.until(HEALTHY, after_heartbeats(2), "the heartbeat")
        assert received("page") == received("ticket") == []

        (page, *_) = stream.until(FALLEN, lambda: received("page"), "a page")
        assert page["labels"] == {
            "alertname": "ScorewatchRecallDrop",
            "severity": "critical",
            "job": "scorewatch",
            "model": MODEL,
            "model_version": "v3",
            "kind": "recall_drop",
        }
        value, reference = re.search(r"fell to (\S+) from ([\d.]+)", page["annotations"]["summary"]).groups()
        assert FALLEN - 0.05 < float(value) < HEALTHY - 0.05
        assert float(reference) == pytest.approx(HEALTHY, abs=0.02)
        assert page["annotations"]["dashboard"].startswith("/d/scorewatch-binary?")

        stream.client.acknowledge(MODEL, kind="recall_drop")

        def is_inhibited():
            (own,) = [own for own in alertmanager.alerts() if own["fingerprint"] == page["fingerprint"]]
            return own["status"]["inhibitedBy"]

        wait_for(is_inhibited, "the acknowledgement")
        server.kill()
        wait_for(lambda: "not a recovery" in str(alertmanager.alerts()), "the alarm to be held")
        wait_for(after_heartbeats(2), "the heartbeat")
        assert prometheus.query("scorewatch_alarm") == []
        server.start()
        wait_for(
            lambda: prometheus.query('scorewatch_alarm{kind="recall_drop"} == 1'), "the alarm to be back"
        )
        assert is_inhibited()
        assert received("page", "resolved") == []
        assert "Acknowledged" not in str(webhook.alerts)

        (resolved, *_) = stream.until(HEALTHY, lambda: received("page", "resolved"), "the page to resolve")
        assert resolved["fingerprint"] == page["fingerprint"]
        assert {own["fingerprint"] for own in received("page")} == {page["fingerprint"]}
        rules = [rule for group in prometheus.api("rules")["groups"] for rule in group["rules"]]
        assert {group["file"] for group in prometheus.api("rules")["groups"]} == set(map(str, RULE_FILES))
        assert [rule for rule in rules if rule["health"] != "ok"] == []

        def pages_of(alert):
            return [own for own in received("page") if own["labels"]["alertname"] == alert]

        # A further fall pages while the first alarm is still firing.
        pages = len(pages_of("ScorewatchRecallDrop"))
        stream.until(FALLEN, lambda: len(pages_of("ScorewatchRecallDrop")) > pages, "a second page")
        stream.until(FALLEN, after_heartbeats(2), "the heartbeat")
        assert pages_of("ScorewatchFurtherFall") == []
        stream.until(
            COLLAPSED,
            lambda: [
                own for own in pages_of("ScorewatchFurtherFall") if own["labels"]["kind"] == "recall_drop"
            ],
            "a page for the further fall",
        )


def test_another_alarms_recovery_does_not_close_an_acknowledged_alarms_incident(tmp_path):
    def post(name, kind, ends="2100-01-01T00:00:00Z", severity="critical"):
        labels = {"alertname": name, "severity": severity, "job": "j", "model": "m", "kind": kind}
        alert = {"labels": labels, "startsAt": "2020-01-01T00:00:00Z", "endsAt": ends}
        assert server.http.request("POST", f"{server.url}/api/v2/alerts", json=[alert]).status == 200

    def incidents(status):
        return {own["labels"]["kind"]: own["groupKey"] for own in webhook.alerts if own["status"] == status}

    with Webhook() as webhook, Alertmanager(tmp_path, config=alertmanager_config(webhook)) as server:
        post("ScorewatchRecallDrop", "recall_drop")
        post("ScorewatchPrecisionDrop", "precision_drop")
        wait_for(lambda: len(incidents("firing")) == 2, "two pages")
        post("ScorewatchAlarmAcknowledged", "recall_drop", severity="none")
        post("ScorewatchPrecisionDrop", "precision_drop", ends="2020-01-02T00:00:00Z")
        closed = wait_for(lambda: incidents("resolved"), "the recovery")
        assert list(closed) == ["precision_drop"]
        assert incidents("firing")["recall_drop"] not in closed.values()
