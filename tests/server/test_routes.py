"""Reading and managing models on a real server, and who may."""

import base64
import json
import subprocess
import sys
import time

import numpy as np
import pytest
from sklearn import metrics

from scorewatch import Client
from tests.support.needs import program
from tests.support.servers import Server, run_command, values_of

DAY = 86400
AWKWARD = 'a/b "c" \\ {d}\n# e 欺诈 🙂 [bold]\x1b[31m'


def test_a_start_does_not_wait_for_the_slow_libraries():
    code = "import sys, scorewatch.cli.main, scorewatch.server.run, scorewatch.service.local"
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; print(*sys.modules)"], text=True
    ).split()
    assert not {"fastapi", "pydantic", "scipy", "jinja2", "duckdb", "river"}.intersection(loaded)


def test_the_token_guards_all_but_the_probes(server):
    def status(path, method="GET", **headers):
        return server.http.request(method, server.url + path, headers=headers).status

    assert (status("/healthz"), status("/readyz")) == (200, 200)
    for path in ("/", "/metrics", "/docs", "/openapi.json", "/v1/models", "/v1/backup", "/nowhere"):
        assert status(path) == status(path, Authorization="Bearer correct-hors") == 401
    assert status("/v1/models/m/labels", "POST") == status("/v1/models/credit", "DELETE") == 401
    assert values_of(server.scrape(), "scorewatch_ingest_requests_total", status="401") == [1]
    assert status("/metrics", Authorization="Basic é") == 401
    assert status("/docs", Authorization="Basic " + base64.b64encode(b"anyone:correct-horse").decode()) == 200


def test_another_sites_page_cannot_post_through_a_browser(server):
    assert server.post("m", "labels", [], {"Sec-Fetch-Site": "cross-site"}).status == 403
    assert server.post("m", "labels", [], {"Sec-Fetch-Site": "same-origin"}).status == 200


def test_it_will_not_start_open_to_the_network_or_on_what_is_taken(server, tmp_path):
    for arguments, words in [
        # On a port that is taken, so that not even a broken guard could open it.
        (
            ["--host", "0.0.0.0", "--port", server.port, "--data-dir", tmp_path / "new"],
            "set SCOREWATCH_TOKEN, or pass --no-auth",
        ),
        (["--port", server.port, "--data-dir", tmp_path / "new"], "choose another --host or --port"),
        (["--port", 0, "--data-dir", server.data_dir], "in use by another scorewatch"),
    ]:
        result = run_command("serve", *arguments)
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert words in result.stderr
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("model", ["curves", "credit"])
def test_the_curves_have_the_confusion_counts_of_each_threshold(server, model):
    random = np.random.default_rng(1)
    labels = random.random(2_000) < 0.3
    scores = 1 / (1 + np.exp(1 - 2 * labels - random.normal(size=2_000)))
    scores = np.rint(300 + 550 * scores) if model == "credit" else scores.round(3)
    server.post(model, "predictions", {"columns": {"id": list(range(2_000)), "score": scores.tolist()}})
    server.post(model, "labels", {"columns": {"id": list(range(2_000)), "label": labels.tolist()}})
    curves = server.get(f"/v1/models/{model}/curves").json()
    for place in range(0, len(curves["thresholds"]), 37):
        expected = metrics.confusion_matrix(labels, scores >= curves["thresholds"][place]).ravel().tolist()
        assert [curves[outcome][place] for outcome in ("tn", "fp", "fn", "tp")] == expected
    false_positive_rate, recall, _ = metrics.roc_curve(labels, scores, drop_intermediate=False)
    assert curves["false_positive_rate"] == pytest.approx(false_positive_rate[1:])
    assert curves["recall"] == pytest.approx(recall[1:])
    assert curves["precision"] == pytest.approx(metrics.precision_recall_curve(labels, scores)[0][-2::-1])


def test_a_late_label_changes_the_past_in_the_history(server):
    midnight = time.time() // DAY * DAY
    times = [midnight - days * DAY + 100 for days in (30, 30, 20)]
    server.post(
        "past", "predictions", {"columns": {"id": [1, 2, 3], "score": [0.9, 0.1, 0.9], "timestamp": times}}
    )
    server.post("past", "labels", {"columns": {"id": [1, 2], "label": 1}})
    points = server.get("/v1/models/past/history", step="1d").json()["points"]
    assert [point["metrics"]["recall"]["value"] for point in points] == [0.5, None]
    assert points[0]["start"] == time.strftime("%Y-%m-%dT00:00:00Z", time.gmtime(times[0]))


@pytest.mark.parametrize(
    ("route", "query", "words"),
    [
        ("report", {"window": "soon"}, "window is 'soon'"),
        ("report", {"start": "today"}, "start is 'today'"),
        ("report", {"model_version": "v1"}, "unknown parameter 'model_version'"),
        ("curves", {"segment": "DE"}, "country:DE"),
        ("history", {"step": "0s"}, "step is '0s'"),
    ],
)
def test_a_bad_question_is_named(server, route, query, words):
    reply = server.get(f"/v1/models/credit/{route}", **query)
    assert reply.status == 400
    assert words in reply.json()["detail"]


def test_a_removed_model_stays_gone_and_its_name_is_free(tmp_path):
    with Server(tmp_path) as server:
        server.post("typo", "predictions", {"id": 1, "score": 0.5})
        assert server.request("DELETE", "/v1/models/typo").status == 204
        assert server.request("DELETE", "/v1/models/typo").status == 404
        server.kill()
        assert server.start().get("/v1/models").json() == []
        assert server.post("typo", "predictions", {"id": 1, "ranking": ["a"]}).json()["duplicates"] == 0
        assert [(model["model"], model["task"]) for model in server.get("/v1/models").json()] == [
            ("typo", "ranking")
        ]


def test_awkward_names_stay_text_in_metrics_and_the_terminal(server):
    with Client(server.url, token=server.token) as client:
        client.log_prediction(
            AWKWARD, 1, scores={AWKWARD: 1}, version=AWKWARD, segments={AWKWARD + ":": AWKWARD}
        )
        client.log_label(AWKWARD, 1, AWKWARD)
        assert client.flush(60)
        assert client.report(AWKWARD, segments={AWKWARD + ":": AWKWARD}).confusion == {AWKWARD: {AWKWARD: 1}}
    names = {"model": AWKWARD, "model_version": AWKWARD, "window": "1h", "basis": "observed"}
    samples = server.scrape()
    assert values_of(samples, "scorewatch_segment_recall", segment_value=AWKWARD, **names) == [1]
    assert values_of(samples, "scorewatch_class_recall", **names, **{"class": AWKWARD}) == [1]
    lint = subprocess.run(
        [program("promtool"), "check", "metrics"], input=server.get("/metrics").data, capture_output=True
    )
    assert (lint.returncode, lint.stderr) == (0, b"")
    table = run_command("report", AWKWARD, SCOREWATCH_URL=server.url, SCOREWATCH_TOKEN=server.token).stdout
    assert "欺诈 🙂 [bold]\\x1b[31m" in table
    assert "\x1b" not in table


def test_the_report_command(server):
    server.post("shown", "predictions", {"columns": {"id": [1, 2, 3], "score": [0.9, 0.1, 0.8]}})
    server.post("shown", "labels", {"columns": {"id": [1, 2, 3], "label": 1}})
    arguments = ["report", "shown", "--url", server.url]
    rows = [
        line.split() for line in run_command(*arguments, SCOREWATCH_TOKEN=server.token).stdout.splitlines()
    ]
    assert ["recall", "0.6667", "0.2077", "to", "0.9385"] in [row[:5] for row in rows]
    assert ["roc_auc", "undefined"] in [row[:2] for row in rows]
    as_json = run_command(*arguments, "--json", "--window", "1h", SCOREWATCH_TOKEN=server.token).stdout
    assert json.loads(as_json)["confusion"] == {"tn": 0, "fp": 0, "fn": 1, "tp": 2}
    refused = run_command(*arguments)
    assert (refused.returncode, "SCOREWATCH_TOKEN" in refused.stderr, "Traceback" in refused.stderr) == (
        1,
        True,
        False,
    )
