"""The programs in examples/ run as their docstrings say."""

import re
import subprocess
import sys
from contextlib import suppress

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


@pytest.mark.ci
def test_the_online_learner_gets_rivers_own_recall():
    ours, rivers = re.findall(r"recall: +(0\.\d+)", run("river_online.py").stdout)
    assert ours == rivers
