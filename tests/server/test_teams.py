"""A team's tokens reach its own models, and cannot learn of any other."""

import json
import resource
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from scorewatch import Client, UnknownModel
from tests.support.servers import Server, run_command, values_of, wait_for
from tests.support.teams import (
    ADS,
    FULL,
    RISK,
    RISK_WRITE,
    ROUTES,
    TEAMS,
    VARIABLES,
    ask,
    check_isolation,
    log_alarming,
)

CONFIG = TEAMS.replace("[defaults]", '[defaults]\nkeep_rows = "1d"')


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("teams"), CONFIG, FULL, variables=VARIABLES) as running:
        yield running
        assert "Traceback" not in running.log
        assert "0123456789abcdef" not in running.log


def reload(server, text):
    (server.folder / "scorewatch.toml").write_text(text)
    return server.request("POST", "/v1/config/reload")


def test_no_route_tells_a_team_of_another_model(server):
    check_isolation(server)


def test_a_team_may_do_all_but_manage_and_its_write_token_only_sends(server):
    log_alarming(server, RISK, "risk-own")
    for route, use in ROUTES.items():
        assert ask(server, RISK, route, "risk-own")[0] == (403 if use == "never" else 200), route
        assert ask(server, RISK_WRITE, route, "risk-own")[0] == (200 if use in ("write", "open") else 403)
    with Client(server.url, RISK) as client:
        assert [own.status for own in client.alarm_history("risk-own")] == [
            "firing",
            "acknowledged",
            "firing",
            "accepted",
        ]
        with pytest.raises(UnknownModel, match=r"team 'risk' has no model 'fruad'.*'risk-\*'"):
            client.report("fruad")


def test_a_teams_page_has_the_buttons_and_the_rows(server):
    log_alarming(server, RISK, "risk-page")
    assert 'data-action="acknowledge"' in ask(server, RISK, "GET /", query="model=risk-page")[2]
    assert ask(server, RISK, "GET /", query="model=risk-page&panel=examples")[0] == 200


def test_equal_requests_of_two_teams_share_no_answer(server):
    log_alarming(server, RISK, "risk-shared")
    log_alarming(server, ADS, "zebra-shared")
    questions = [(token, route) for route in ("GET /v1/models", "GET /metrics") for token in (ADS, RISK) * 6]
    with ThreadPoolExecutor(len(questions)) as pool:
        texts = [text for _, _, text in pool.map(lambda own: ask(server, *own), questions)]
    seen = [("zebra-shared" in text, "risk-shared" in text) for text in texts]
    assert seen == [(True, False), (False, True)] * 12


def test_a_reload_gives_a_model_to_another_team(server):
    log_alarming(server, RISK, "fraud")
    server.scrape()
    moved = CONFIG.replace('"fraud", ', "").replace('"fraud-zebra"', '"fraud"')
    assert reload(server, moved).status == 200
    assert [ask(server, token, "GET /v1/models/fraud/report")[0] for token in (RISK, ADS)] == [404, 200]
    assert '"fraud"' not in ask(server, RISK, "GET /metrics")[2]
    history = json.loads(ask(server, ADS, "GET /v1/alarms/history", query="model=fraud")[2])
    assert {event["alarm"]["team"] for event in history} == {"zebra-ads"}
    wait_for(
        lambda: (
            {own["team"] for _, own, _ in server.scrape() if own.get("model") == "fraud"} == {"zebra-ads"}
        ),
        "the label",
    )
    assert values_of(server.scrape(), "scorewatch_model_info", model="fraud") == [1]

    for mistake, cause in (
        ("UNSET_TOKEN", "is not set"),
        ("ADS_TOKEN", "the same token"),
        ("SCOREWATCH_TOKEN", "the same token"),
    ):
        assert cause in reload(server, CONFIG.replace("RISK_WRITE", mistake)).json()["detail"]
        assert ask(server, ADS, "GET /v1/models/fraud/report")[0] == 200
    assert reload(server, CONFIG).status == 200


def test_a_fault_of_the_whole_server_tells_a_team_nothing(tmp_path):
    with Server(tmp_path, TEAMS, FULL, variables=VARIABLES) as server:
        assert (
            server.post("fraud", "predictions", {"columns": {"id": [*range(9)], "score": 0.5}}).status == 200
        )
        # No file may grow past this, which a write meets just as it meets a full disk.
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
        route = "POST /v1/models/fraud/predictions"
        assert str(server.data_dir) in ask(server, FULL, route)[2]
        status, headers, text = ask(server, RISK, route)
        assert (status, headers["retry-after"]) == (503, "5")
        assert "scorewatch.db" not in text
        assert not any(map(str.isdigit, text))
        assert "scorewatch.db" in server.log


def test_taking_away_the_last_token_does_not_open_the_server(tmp_path):
    with Server(tmp_path, TEAMS, variables=VARIABLES | {"SCOREWATCH_TOKEN": None}) as server:
        assert server.get("/v1/models").status == 401
        (tmp_path / "scorewatch.toml").write_text("")
        server.process.send_signal(signal.SIGHUP)
        wait_for(lambda: "reloaded the settings" in server.log, "the reload")
        assert (server.get("/v1/models").status, ask(server, RISK, "GET /v1/models")[0]) == (401, 401)


def test_check_config_asks_whether_a_reload_would_be_taken(server, tmp_path):
    def check(text):
        (tmp_path / "models.toml").write_text(text)
        return run_command("check-config", tmp_path, "--url", server.url, SCOREWATCH_TOKEN=FULL)

    log_alarming(server, RISK, "risk-checked")
    (tmp_path / "teams.toml").write_text(CONFIG)
    taken = check("[models.risk-checked]\nretention = '9d'\n[models.risk-planned]")
    assert (taken.returncode, "would take" in taken.stdout) == (0, True)
    assert "retention of model 'risk-checked' falls from 400d to 9d" in taken.stdout
    assert "discarded" not in server.log
    assert "risk-planned" not in server.get("/v1/models").data.decode()
    refused = check('[models.risk-checked]\ntask = "regression"')
    assert (refused.returncode, "would refuse" in refused.stderr, "risk-checked" in refused.stderr) == (
        1,
        True,
        True,
    )

    def detail(text):
        return server.request("POST", "/v1/config/check", {"files": {"a.toml": CONFIG + text}}).json()[
            "detail"
        ]

    assert "NEW_TOKEN" in detail('[teams.new]\nmodels = ["new"]\ntoken_env = "NEW_TOKEN"')
    assert "NEW_HOOK" in detail('[[teams.risk.notify]]\nurl_env = "NEW_HOOK"')
    assert "a.toml is not valid TOML" in detail("[")
    assert server.request("POST", "/v1/config/check").json() == {"warnings": []}
