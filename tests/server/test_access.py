"""Every route of the OpenAPI schema, against every token and against what it does not take."""

import pytest

from scorewatch import Client, ServerError
from tests.support.servers import Server, run_command

TOKENS = {
    "full": ["full-secret-0123456789", "full-secret-before-0123"],
    "read": ["read-secret-0123456789", "read-secret-before-0123"],
    "write": ["write-secret-0123456789", "write-secret-before-0123"],
}
VARIABLES = {"SCOREWATCH_READ_TOKEN": "read", "SCOREWATCH_WRITE_TOKEN": "write", "SCOREWATCH_TOKEN": "full"}
# The least token that each route takes. A new route needs a row.
NEEDS = {
    "POST /v1/models/{model}/predictions": "write",
    "POST /v1/models/{model}/labels": "write",
    "GET /v1/models": "read",
    "GET /v1/alarms": "read",
    "GET /v1/models/{model}/report": "read",
    "GET /v1/models/{model}/curves": "read",
    "GET /v1/models/{model}/history": "read",
    "GET /v1/alarms/history": "read",
    "GET /metrics": "read",
    "POST /v1/models/{model}/alarms/accept": "full",
    "DELETE /v1/models/{model}": "full",
    "POST /v1/models/{model}/alarms/acknowledge": "full",
    "POST /v1/models/{model}/alarms/unacknowledge": "full",
    "DELETE /v1/models/{model}/events": "full",
    "POST /v1/config/reload": "full",
    "POST /v1/config/check": "full",
    "GET /v1/models/{model}/rows": "full",
    "GET /v1/models/{model}/export": "full",
    "GET /v1/models/{model}/explain": "full",
    "GET /v1/models/{model}/compare": "full",
    "POST /v1/models/{model}/erase": "full",
    "GET /v1/backup": "full",
    "GET /healthz": None,
    "GET /readyz": None,
}
OUTSIDE_THE_SCHEMA = {"GET /": "read", "GET /docs": "read", "GET /openapi.json": "read"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    variables = {name: ", ".join(TOKENS[kind]) for name, kind in VARIABLES.items()}
    with Server(tmp_path_factory.mktemp("access"), token=TOKENS["full"][0], variables=variables) as running:
        yield running
        shown = running.log + "".join(running.get(path).data.decode() for path in ("/", "/metrics"))
        assert "secret" not in shown
        assert "Traceback" not in shown


def operations(server):
    paths = server.get("/openapi.json").json()["paths"]
    return {f"{method.upper()} {path}": own for path in paths for method, own in paths[path].items()}


def call(server, route, model="m", query="", body=None, headers=None):
    method, path = route.split()
    return server.request(method, path.replace("{model}", model) + query, body, headers)


def test_the_table_has_every_route(server):
    assert operations(server).keys() == NEEDS.keys()


@pytest.mark.parametrize(("route", "needs"), (NEEDS | OUTSIDE_THE_SCHEMA).items())
def test_each_token_has_its_rights_and_no_other(server, route, needs):
    for kind, tokens in (TOKENS | {"unknown": ["", "read-secret", ","]}).items():
        for token in tokens:
            status = call(server, route, headers={"Authorization": f"Bearer {token}"}).status
            if needs is None or kind in (needs, "full"):
                assert status in (200, 204, 400, 404)
            else:
                assert status == (401 if kind == "unknown" else 403), kind


def test_no_route_ignores_a_parameter_or_a_body(server):
    server.post("kept", "predictions", {"id": 1, "score": 0.5})
    for route, operation in operations(server).items():
        declared = {own["name"]: own for own in operation.get("parameters", ()) if own["in"] == "query"}
        body = {"id": 2, "score": 0.5} if route.endswith("predictions") else None
        for name in {"verison", "version", "model"} - declared.keys():
            reply = call(server, route, "kept", f"?{name}=v9", body)
            assert reply.status == 400, route
            assert f"unknown parameter '{name}'" in reply.json()["detail"]
        if "version" in declared:
            assert "is repeated" in call(server, route, "kept", "?version=a&version=b").json()["detail"]
        if "requestBody" not in operation and not route.startswith("GET"):
            assert "takes no body" in call(server, route, "kept", body={"version": "v9"}).json()["detail"]
    assert server.report("kept")["counts"]["predictions"] == 1
    assert server.get("/v1/models/kept/report?segment=a:1&segment=b:2").status == 200


def test_a_client_takes_its_scoped_tokens_from_the_environment(server, monkeypatch):
    monkeypatch.delenv("SCOREWATCH_TOKEN", raising=False)
    monkeypatch.setenv("SCOREWATCH_WRITE_TOKEN", TOKENS["write"][0])
    with Client(server.url) as client:
        client.log_prediction("scoped", 1, score=0.5)
        assert client.flush()
        with pytest.raises(ServerError, match=r"403: .*SCOREWATCH_READ_TOKEN"):
            client.report("scoped")
    monkeypatch.setenv("SCOREWATCH_READ_TOKEN", ",".join(TOKENS["read"]))
    with Client(server.url) as client:
        client.log_label("scoped", 1, 1)
        assert client.flush()
        assert client.report("scoped").counts["labelled"] == 1
    read = run_command("report", "scoped", "--url", server.url, SCOREWATCH_READ_TOKEN=TOKENS["read"][1])
    assert read.returncode == 0


def test_events_sent_with_the_read_token_are_kept_by_the_client(server):
    client = Client(server.url, TOKENS["read"][0])
    client.log_prediction("refused", 1, score=0.5)
    assert not client.flush()
    assert client.stats.pending == 1
    client.close(0)


def test_a_file_is_sent_with_the_write_token_unless_a_flag_must_be_checked(server, tmp_path):
    (tmp_path / "a.csv").write_text("id,score,label\n1,0.9,yes\n2,0.2,yes\n3,0.1,no\n")
    command = ["send", tmp_path / "a.csv", "--model", "filed", "--url", server.url]
    refused = run_command(*command, "--positive", "no", SCOREWATCH_WRITE_TOKEN=TOKENS["write"][0])
    assert (refused.returncode, "SCOREWATCH_READ_TOKEN" in refused.stderr) == (1, True)
    assert run_command(*command, SCOREWATCH_WRITE_TOKEN=TOKENS["write"][0]).returncode == 0
    assert server.report("filed")["confusion"] == {"tn": 1, "fp": 0, "fn": 1, "tp": 1}
