"""The dashboards' queries, against a real Prometheus that scrapes a real server."""

import re
import time
from contextlib import ExitStack

import numpy as np
import pytest

from scorewatch import Client
from scorewatch.export import catalogue
from tests.deploy.grafana_like import View
from tests.deploy.shipped import DASHBOARDS, RULE_FILES, RULES
from tests.deploy.validators import run
from tests.support.needs import ROOT, program
from tests.support.prometheus import Prometheus
from tests.support.servers import Server, wait_for

# Read as a pattern, the first would match the decoy; put between double quotes, it would end them.
FRAUD, DECOY = 'card "fraud" (e.u\\d)|decoy', "decoy"
DIGITS, SEARCH, PRICE, UNSAFE = "digits", "search", "price", "tick`s"
POSTS = "posts"
BIG, SMALL = "v2 'new'", "v1+"
SETTINGS = 'windows = ["24h"]\nhorizon = "2d"\nalarms.stall_after = "30d"\n'
CONFIG = "".join(f"[models.'{name}']\n{SETTINGS}" for name in (FRAUD, DIGITS, SEARCH, PRICE, POSTS))
DAY = 86400
SINGLE_SERVER = [name for name in DASHBOARDS if name != "kafka"]


def send_days(client, random, start, end, skill):
    """Two versions of a model of each task, from `start` to `end` days ago. Labels take about an hour."""
    now = time.time()
    for version, each_day, own_skill in ((BIG, 1500, skill), (SMALL, 500, skill - 0.2)):
        size = each_day * (start - end)
        ids = np.array([f"{version}-{start}-{i}" for i in range(size)])
        times = now - DAY * random.uniform(end, start, size)
        label_times = times + random.exponential(3600, size)
        is_right, actual = random.random(size) < own_skill, random.integers(0, 6, size)
        sureness = random.uniform(0.55, 0.99, size)
        guess = np.where(is_right, actual, actual + 1)
        common = {
            "version": version,
            "timestamp": times,
            "amount": 100 * sureness,
            "segments": {"country": random.choice(["DE", "<b>"], size)},
            "features": {"sureness": sureness, "guess": guess.astype(str)},
        }
        client.log_predictions(FRAUD, ids, score=np.where(guess % 2, sureness, 1 - sureness), **common)
        scores = np.where(np.eye(3)[guess % 3], sureness[:, None], (1 - sureness[:, None]) / 2)
        client.log_predictions(DIGITS, ids, scores=scores, classes=["0", "1", "2"], **common)
        client.log_predictions(POSTS, ids, tags=scores, classes=["0", "1", "2"], **common)
        client.log_predictions(SEARCH, ids, ranking=[[int(item), 9] for item in guess], **common)
        client.log_predictions(PRICE, ids, value=100 * (guess + sureness), **common)
        due = label_times < now
        labels = {
            FRAUD: actual[due] % 2,
            DIGITS: actual[due] % 3,
            POSTS: [[int(item)] for item in actual[due] % 3],
            PRICE: 100 * actual[due] + 75,
            SEARCH: [[int(item)] for item in actual[due]],
        }
        for model, own in labels.items():
            client.log_labels(model, ids[due], own, timestamp=label_times[due])
    assert client.flush(timeout=120)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """Each model has fallen since Prometheus first saw it. The server is scraped twice, as if it were two."""
    folder, random = tmp_path_factory.mktemp("stack"), np.random.default_rng(3)
    with ExitStack() as running:
        server = running.enter_context(Server(folder / "server", CONFIG, "a token"))
        client = running.enter_context(Client(server.url, "a token"))
        target = [server.url.removeprefix("http://")]
        job = {
            "job_name": "scorewatch",
            "authorization": {"credentials": "a token"},
            "static_configs": [{"targets": target, "labels": {"instance": name}} for name in "ab"],
        }
        prometheus = running.enter_context(
            Prometheus(
                folder / "prometheus", rule_files=RULE_FILES, interval="3s", config={"scrape_configs": [job]}
            )
        )

        def wait_until(query, count):
            wait_for(lambda: len(prometheus.query(query)) >= count, query, pause=0.2)

        send_days(client, random, 8, 2, skill=0.9)
        for model in (DECOY, UNSAFE):
            client.log_prediction(model, 1, score=0.9, version=BIG)
            client.log_label(model, 1, 1)
        assert client.flush(timeout=60)
        wait_until('scorewatch_change_points_total{signal="error_rate"} == 0', 2 * 8)
        send_days(client, random, 2, 0, skill=0.55)
        assert server.post(FRAUD, "predictions", {"id": "bad", "score": 7}).status == 422
        wait_until("increase(scorewatch_refused_events_total[10m]) > 0", 2)
        wait_until('increase(scorewatch_change_points_total{signal="error_rate"}[10m]) > 0', 2 * 6)
        wait_until("model:scorewatch_predictions:rate5m > 0", 3)
        yield server, prometheus


@pytest.mark.parametrize("name", SINGLE_SERVER)
def test_every_query_returns_data(stack, name):
    View(stack[1], DASHBOARDS[name]).check_every_query()


def test_a_number_is_one_series_and_a_table_has_a_column_for_each_label(stack):
    for view in (View(stack[1], DASHBOARDS[name]) for name in SINGLE_SERVER):
        for panel in view.dashboard["panels"]:
            if panel["type"] == "stat":
                assert len(view.run(panel["targets"][0])) == 1, panel["title"]
            if panel["type"] == "table":
                layout = panel["transformations"][-1]["options"]
                labels = {label for own in panel["targets"] for found, _ in view.run(own) for label in found}
                # These models have no rules, and their versions fall together, so the alarms lack these.
                labels |= {"rule", "model_version"} if panel["title"] == "Firing alarms" else set()
                assert labels - layout["excludeByName"].keys() == {
                    column for column in layout["indexByName"] if "#" not in column
                }, panel["title"]


@pytest.mark.parametrize("basis", catalogue.BASES)
def test_each_basis_shows_what_the_report_says_inside_its_band(stack, basis):
    server, prometheus = stack
    view = View(prometheus, DASHBOARDS["binary"], model=FRAUD, version=SMALL, basis=basis)
    report = server.report(FRAUD, window="24h", version=SMALL)
    expected = report[basis]["recall"]
    for query, end in enumerate(("value", "high", "low")):
        ((_, shown),) = view.panel("Recall", "timeseries", query)
        # The window may have moved by a bucket since the scrape.
        assert shown == pytest.approx(expected[end], abs=0.03)
    segments = view.panel("Segments", "table")
    assert {labels["basis"] for labels, _ in segments} == {"corrected" if basis == "estimated" else basis}


def test_ratios_come_from_summed_counts_and_two_servers_count_once(stack):
    server, prometheus = stack
    view = View(prometheus, DASHBOARDS["fleet"], model=FRAUD)
    reports = [
        server.report(FRAUD, window="24h", **own) for own in ({}, {"version": BIG}, {"version": SMALL})
    ]
    pooled, big, small = (report["metrics"]["recall"]["value"] for report in reports)
    assert abs(pooled - (big + small) / 2) > 0.03
    ((_, shown),) = view.panel("Recall of binary models", "timeseries")
    assert shown == pytest.approx(pooled, abs=0.01)
    predictions = sum(count for _, count in view.panel("Models", "table"))
    assert predictions == pytest.approx(reports[0]["counts"]["predictions"], rel=0.1)
    recorded = prometheus.query('model:scorewatch_recall:ratio{basis="corrected", window="24h"}')
    assert {labels["model"]: value for labels, value in recorded}[FRAUD] == pytest.approx(pooled, abs=0.01)


def test_names_stay_text(stack):
    def models(**choices):
        return {
            labels["model"]
            for labels, _ in View(stack[1], DASHBOARDS["fleet"], **choices).panel("Models", "table")
        }

    assert models(model=FRAUD) == {FRAUD}
    assert models(model=[FRAUD, SEARCH]) == {FRAUD, SEARCH}
    assert models() == {FRAUD, DECOY, DIGITS, SEARCH, PRICE, POSTS, UNSAFE}
    assert View(stack[1], DASHBOARDS["binary"]).options["model"] == [FRAUD, DECOY]


def test_promtool_accepts_the_scrape(stack):
    assert run(program("promtool"), "check", "metrics", input=stack[0].get("/metrics").data.decode()) == ""


def test_every_recording_rule_for_users_has_data(stack):
    for rule in RULES:
        if re.fullmatch(r"model:.*:(ratio|rate5m)", rule.get("record", "")):
            wait_for(lambda rule=rule: stack[1].query(rule["record"]), rule["record"])


def test_the_manuals_queries_return_data(stack):
    manual = (ROOT / "docs" / "prometheus.md").read_text(encoding="utf-8")
    queries = re.findall(r"```promql\n(.*?)```", manual, re.DOTALL)
    assert queries
    for query in queries:
        assert stack[1].query(query), query
