"""Two teams on one server, and all that one of them can ask, by the routes of the OpenAPI document."""

import json
import re
import time

import numpy as np

from scorewatch import Client
from tests.support.servers import samples_of

VARIABLES = {
    "SCOREWATCH_TOKEN": "full-0123456789abcdef",
    "RISK_TOKEN": "risk-0123456789abcdef",
    "RISK_WRITE": "send-0123456789abcdef",
    "ADS_TOKEN": "ads-0123456789abcdef",
}
FULL, RISK, RISK_WRITE, ADS = VARIABLES.values()
TEAMS = """
[defaults]
task = "binary"
alarms = { recall_floor = 0.8 }

[teams.risk]
models = ["fraud", "risk-*"]
token_env = "RISK_TOKEN"
write_token_env = "RISK_WRITE"

[teams.zebra-ads]
models = ["zebra-*", "fraud-zebra"]
token_env = "ADS_TOKEN"
"""
# Another team's, one of those with a name like risk's own, and nobody's. "zebra" must never reach risk.
HIDDEN = ("zebra-clicks", "fraud-zebra", "unowned-zebra")
# What a team's token may do with each route. A new route needs a row.
ROUTES = {
    "POST /v1/models/{model}/predictions": "write",
    "POST /v1/models/{model}/labels": "write",
    "GET /v1/models": "list",
    "GET /v1/alarms": "list",
    "GET /v1/alarms/history": "list",
    "GET /metrics": "list",
    "GET /v1/models/{model}/report": "own",
    "GET /v1/models/{model}/curves": "own",
    "GET /v1/models/{model}/history": "own",
    "POST /v1/models/{model}/alarms/acknowledge": "own",
    "POST /v1/models/{model}/alarms/unacknowledge": "own",
    "POST /v1/models/{model}/alarms/accept": "own",
    "GET /v1/models/{model}/rows": "own",
    "GET /v1/models/{model}/export": "own",
    "GET /v1/models/{model}/explain": "own",
    "GET /v1/models/{model}/compare": "own",
    "POST /v1/models/{model}/erase": "never",
    "DELETE /v1/models/{model}": "never",
    "DELETE /v1/models/{model}/events": "never",
    "GET /v1/backup": "never",
    "POST /v1/config/reload": "never",
    "POST /v1/config/check": "never",
    "GET /healthz": "open",
    "GET /readyz": "open",
}
_BODIES = {
    "predictions": {"id": "x", "predicted": 1},
    "labels": {"id": "x", "label": 1},
    "erase": {"ids": [1]},
}


def log_alarming(server, token, model):
    """Two versions, of which v1 has a recall of 0.5."""
    with Client(server.url, token) as client:
        for version, caught in (("v1", 100), ("v2", 200)):
            flagged = (np.arange(400) < caught).astype(int)
            client.log_predictions(
                model, range(400), predicted=flagged, version=version, timestamp=time.time()
            )
        client.log_labels(model, range(400), [1] * 200 + [0] * 200)
        assert client.flush()


def ask(server, token, route, model="", query=""):
    """The status, the headers and the text of the reply."""
    method, path = route.split()
    query = "&".join(filter(None, ["a=v1&b=v2" * path.endswith("compare"), query]))
    path = path.replace("{model}", model)
    body = _BODIES.get(path.rpartition("/")[2])
    reply = server.request(method, f"{path}?{query}", body, {"Authorization": f"Bearer {token}"})
    headers = {name: value for name, value in reply.headers.items() if name.lower() != "date"}
    return reply.status, headers, reply.data.decode(errors="replace")


def operations(server):
    paths = server.get("/openapi.json").json()["paths"]
    return {f"{method.upper()} {path}": own for path in paths for method, own in paths[path].items()}


def answers_about(server, model):
    """Of every way to name a model, to both of risk's tokens."""
    questions = [
        ("GET /", f"model={model}{more}") for more in ("", "&panel=examples", "&window=bad", "&segment=")
    ]
    questions += [("GET /", f"model=risk-none&model={model}"), ("GET /", f"model={model}&model=risk-none")]
    for route, operation in operations(server).items():
        places = {own["name"]: own["in"] for own in operation.get("parameters", ())}
        if "model" in places:
            query = f"model={model}" * (places["model"] == "query")
            questions += [(route, query + more) for more in ("", "&window=bad", "&version=v9", "&typo=1")]
    return {
        (token, route, query): ask(server, token, route, model, query)
        for token in (RISK, RISK_WRITE)
        for route, query in questions
    }


def _without_times(answers):
    """A page says when it was made."""
    return {
        key: (status, headers, re.sub(r"\d", "0", text)) for key, (status, headers, text) in answers.items()
    }


def check_isolation(server, settle=lambda models: None):
    """Risk is told the same of the hidden models before and after they exist, and nowhere sees one."""
    assert operations(server).keys() == ROUTES.keys()
    log_alarming(server, RISK_WRITE, "fraud")
    settle(["fraud"])
    before = [_without_times(answers_about(server, model)) for model in HIDDEN]
    for model in HIDDEN:
        log_alarming(server, FULL, model)
    settle(HIDDEN)
    assert {alarm["model"] for alarm in server.get("/v1/alarms").json()} == {"fraud", *HIDDEN}

    def state():
        models = [own for own in server.get("/v1/models").json() if own["model"] in HIDDEN]
        return models, [server.get("/v1/alarms/history", model=model).json() for model in HIDDEN]

    untouched = state()
    for model, earlier in zip(HIDDEN, before, strict=True):
        assert _without_times(answers := answers_about(server, model)) == earlier
        assert all(status in (400, 403, 404) for status, _, _ in answers.values())
    assert state() == untouched

    lists = [route for route, use in ROUTES.items() if use == "list"]
    for route in [*lists, "GET /"]:
        assert "zebra" in ask(server, FULL, route)[2], route
        status, _, text = ask(server, RISK, route)
        assert (status, "fraud" in text, "zebra" in text) == (200, True, False), route
    assert "1 model, 1 alarm firing" in ask(server, RISK, "GET /")[2]
    assert {alarm["team"] for alarm in json.loads(ask(server, RISK, "GET /v1/alarms")[2])} == {"risk"}
    # The server's own series would tell of the others' traffic.
    for name, labels, _ in samples_of(ask(server, RISK, "GET /metrics")[2]):
        assert name == "scorewatch_build_info" or (labels["model"], labels["team"]) == ("fraud", "risk")

    # Errors that list the models, or offer a near one.
    unknown = {key: own for key, own in answers_about(server, "fraud-zebr").items() if "zebra" in own[2]}
    assert not unknown
    for route in [*ROUTES, "GET /", "GET /docs", "GET /openapi.json"]:
        for model in ("risk-unmade", "fraud"):
            if ROUTES.get(route) != "write":
                query = f"model={model}" * (route in ("GET /", "GET /v1/alarms", "GET /v1/alarms/history"))
                assert "zebra" not in ask(server, RISK, route, model, query)[2], route
