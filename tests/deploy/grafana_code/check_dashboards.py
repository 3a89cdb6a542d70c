"""Every dashboard, through Grafana's own npm packages, on a real Prometheus. Run `make check-grafana`."""

import json
import socket
import subprocess
import time
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest

from scorewatch import Client
from tests.cluster.processes import SHARDS, RunningCluster
from tests.deploy.shipped import DASHBOARDS
from tests.deploy.test_queries import FRAUD, SINGLE_SERVER, SMALL, UNSAFE, stack  # noqa: F401
from tests.support.needs import program
from tests.support.prometheus import Prometheus
from tests.support.servers import Server, wait_for


@pytest.fixture(scope="module")
def open_url():
    """Gives a function of a Prometheus and a dashboard's URL, which returns what Grafana would show."""
    command = [program("node"), Path(__file__).with_name("view.cjs")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as node:

        def view(prometheus, url, series_endpoint=False):
            dashboard = DASHBOARDS[urlsplit(url).path.removeprefix("/d/scorewatch-")]
            # On a busy machine a scrape can time out, so look at the last moment when the server was up.
            last_up = prometheus.query("max(last_over_time(timestamp(up == 1)[10m:1s]))")
            at = last_up[0][1] if last_up else time.time()
            request = {"prometheus": prometheus.url, "dashboard": dashboard, "url": url, "time": at}
            print(json.dumps(request | {"seriesEndpoint": series_endpoint}), file=node.stdin, flush=True)
            shown = json.loads(node.stdout.readline())
            assert "error" not in shown, shown["error"]
            return shown

        yield view


def url_of(name, **variables):
    return f"/d/scorewatch-{name}?" + urlencode({f"var-{key}": value for key, value in variables.items()})


def panel_of(shown, title, kind):
    (panel,) = [own for own in shown["panels"] if (own["title"], own["type"]) == (title, kind)]
    return panel


def assert_every_panel_is_filled(shown):
    assert shown["chosen"]["datasource"] == "default"
    for panel in shown["panels"]:
        if panel["type"] == "table":
            assert panel["rows"] and not panel["unmerged"], panel
            assert not [name for name in panel["rows"][0] if name.startswith(("Value #", "link_"))], panel
            assert panel["overflow"] <= 0, panel["title"]
        elif panel["type"] == "stat":
            ((text, _),) = panel["numbers"]
            assert any(map(str.isdigit, text)), panel
        else:
            assert 0 < len(panel["lines"]) == len(set(panel["lines"])), panel
            assert set(panel["filledTo"]) <= set(panel["lines"]), panel


@pytest.mark.parametrize("series_endpoint", [False, True])
@pytest.mark.parametrize("name", SINGLE_SERVER)
def test_every_menu_and_panel_is_filled_and_every_table_fits(stack, open_url, name, series_endpoint):  # noqa: F811
    shown = open_url(stack[1], url_of(name), series_endpoint)
    assert all(shown["options"].values()), shown["options"]
    assert_every_panel_is_filled(shown)


def test_the_kafka_dashboard_is_filled(open_url, tmp_path):
    with (
        RunningCluster(tmp_path) as cluster,
        Prometheus(tmp_path / "prom", [cluster.server.url]) as prometheus,
    ):
        cluster.add_worker()
        ready = f"sum(scorewatch_shard_up) == {SHARDS}"
        for query in (
            ready,
            *(f"rate(scorewatch_{own}_total[1m])" for own in ("shard_lost_messages", "dead_letters")),
        ):
            cluster.wait_for(lambda query=query: prometheus.query(query), query)
        assert_every_panel_is_filled(open_url(prometheus, url_of("kafka")))


def test_every_link_opens_what_it_names_and_no_unquotable_name_is_in_one(stack, open_url):  # noqa: F811
    table = panel_of(open_url(stack[1], url_of("fleet")), "Models", "table")
    assert {FRAUD, UNSAFE} <= {row["model"] for row in table["rows"]}
    for row, (link,) in zip(table["rows"], table["links"], strict=True):
        chosen = open_url(stack[1], link)["chosen"]
        if row["model"] == UNSAFE or row["version"] == SMALL:
            assert (urlsplit(link).path, chosen["model"]) == ("/d/scorewatch-fleet", ["$__all"])
        else:
            assert urlsplit(link).path == f"/d/scorewatch-{row['task']}"
            assert (chosen["model"], chosen["version"]) == (row["model"], row["version"])
    for link in open_url(stack[1], url_of("binary", model=FRAUD, version=SMALL))["links"]:
        chosen = open_url(stack[1], link)["chosen"]
        if "var-model" in link:
            assert chosen["version"] in (SMALL, [SMALL])


def test_the_worst_come_first_and_blanks_last(open_url, tmp_path):
    # The countries from "c3" on have no positive label, and the classes from "c3" on are never the truth.
    ids = range(4000)
    groups = [f"c{number % 20}" for number in ids]
    is_right = [number // 20 % 10 < {"c0": 9, "c1": 3, "c2": 6}.get(groups[number], 0) for number in ids]
    is_defined = [number % 20 < 3 for number in ids]
    with (
        Server(tmp_path / "server") as server,
        Client(server.url) as client,
        Prometheus(tmp_path / "prometheus", [server.url]) as prometheus,
    ):
        common = {"timestamp": time.time() - 7200, "segments": {"country": groups}}
        client.log_predictions("fraud.eu", ids, score=[0.1 + 0.8 * own for own in is_right], **common)
        client.log_labels("fraud.eu", ids, is_defined)
        guesses = [
            group if right else f"c{3 + at % 17}"
            for at, (group, right) in enumerate(zip(groups, is_right, strict=True))
        ]
        client.log_predictions("kinds", ids, predicted=guesses, **common)
        client.log_labels(
            "kinds", [at for at in ids if is_defined[at]], [groups[at] for at in ids if is_defined[at]]
        )
        assert client.flush(timeout=60)
        wait_for(lambda: prometheus.query("scorewatch_class_recall"), "the scrape")
        for name, title, label in (("binary", "Segments", "value"), ("multiclass", "Classes", "class")):
            rows = panel_of(open_url(prometheus, url_of(name), series_endpoint=True), title, "table")["rows"]
            assert [(row[label], row["Recall"]) for row in rows[:3]] == [
                ("c1", "30.0%"),
                ("c2", "60.0%"),
                ("c0", "90.0%"),
            ]
            assert [row["Recall"] for row in rows[3:]] == [""] * 17


def test_no_number_is_green_while_the_server_is_down(open_url, tmp_path):
    # Prometheus connects to this socket, and never gets a reply.
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        Prometheus(tmp_path, [f"127.0.0.1:{silent.getsockname()[1]}"]) as prometheus,
    ):
        wait_for(lambda: prometheus.query("up == 0"), "the failed scrape")
        for name in DASHBOARDS:
            shown = open_url(prometheus, url_of(name))
            numbers = {own["title"]: own["numbers"][0] for own in shown["panels"] if own["type"] == "stat"}
            assert "green" not in [colour for _, colour in numbers.values()], numbers
            if name == "fleet":
                assert (numbers["Servers down"], numbers["Alarms firing"]) == (
                    ["1", "red"],
                    ["no data", "text"],
                )
