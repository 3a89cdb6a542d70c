"""The programs in examples/ run as their docstrings say."""

import re
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

import pytest
import urllib3
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import confusion_matrix

from tests.support.needs import ROOT
from tests.support.servers import Server, environment, free_port, wait_for

EXAMPLES = ROOT / "examples"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    variables = {"SCOREWATCH_WRITE_TOKEN": "write"}
    with Server(tmp_path_factory.mktemp("examples"), token="full", variables=variables) as running:
        yield running


def as_a_sender(server):
    return environment(SCOREWATCH_URL=server.url, SCOREWATCH_WRITE_TOKEN="write")


def run(name, *arguments, **options):
    return subprocess.run(
        [sys.executable, EXAMPLES / name, *arguments], capture_output=True, text=True, **options
    )


def test_the_service_logs_what_it_serves_up_to_its_last_request(server):
    port, http = free_port(), urllib3.PoolManager(retries=False)
    command = ["-m", "uvicorn", "--app-dir", EXAMPLES, "--port", str(port), "serve_with_fastapi:app"]

    def post(path, **body):
        return http.request("POST", f"http://127.0.0.1:{port}{path}", json=body)

    def is_up():
        with suppress(urllib3.exceptions.HTTPError):
            return post("/predict")

    data, decisions = load_breast_cancer(), []
    labels = (data.target[::10] == 0).tolist()
    with subprocess.Popen([sys.executable, *command], env=as_a_sender(server)) as service:
        try:
            wait_for(is_up, "the service")
            for id, (radius, texture) in enumerate(data.data[::10, :2].tolist()):
                reply = post("/predict", case_id=f"c-{id}", clinic="north", radius=radius, texture=texture)
                decisions.append(reply.json()["malignant"])
                assert post("/biopsy", case_id=f"c-{id}", malignant=labels[id]).status == 204
        finally:
            service.terminate()
    found = server.report("tumours", segment="clinic:north")["confusion"]
    assert [found[cell] for cell in ("tn", "fp", "fn", "tp")] == confusion_matrix(
        labels, decisions
    ).ravel().tolist()


def test_the_nightly_job_can_run_twice_and_sends_corrections(server, tmp_path):
    def review(*rows):
        with closing(sqlite3.connect(tmp_path / "reviews.db")) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS reviews (transaction_id, is_fraud, reviewed_at)")
            for id, label, hours_ago in rows:
                time = (datetime.now(UTC) - timedelta(hours=hours_ago)).isoformat()
                database.execute("INSERT INTO reviews VALUES (?, ?, ?)", (id, label, time))
        return run("nightly_labels.py", tmp_path / "reviews.db", env=as_a_sender(server))

    server.post("fraud", "predictions", {"columns": {"id": [1, 2, 3], "score": [0.9, 0.2, 0.1]}})
    assert review((1, 1, 5), (2, 0, 4), (3, None, 3), (4, 1, 200)).stdout == "sent 2 labels\n"
    assert review((2, 1, 1)).returncode == 0
    assert server.report("fraud")["confusion"] == {"tn": 0, "fp": 0, "fn": 1, "tp": 1}
    refused = run("nightly_labels.py", tmp_path / "reviews.db", env=environment(SCOREWATCH_URL=server.url))
    assert (refused.returncode, "not every label was stored" in refused.stderr) == (1, True)


def test_the_online_learner_gets_rivers_own_recall():
    ours, rivers = re.findall(r"recall: +(0\.\d+)", run("river_online.py").stdout)
    assert ours == rivers
