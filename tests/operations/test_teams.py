"""Which team owns a model, and who is told of its alarms."""

import itertools
from fnmatch import fnmatchcase

import pytest

from scorewatch import ConfigError, Monitor
from scorewatch.config import load_config
from tests.operations.scenes import Hook, fire
from tests.support.clock import Clock
from tests.support.servers import Server, run_command, samples_of, wait_for
from tests.support.teams import ADS, FULL, RISK, TEAMS, VARIABLES, ask, log_alarming


def two_teams(first, second):
    return load_config({"teams": {"a": {"models": [first]}, "b": {"models": [second]}}})


def told(hook):
    return sorted((own["alarm"]["model"], own["alarm"]["team"], own["status"]) for own in hook.received)


def test_two_patterns_are_refused_just_when_some_name_fits_both():
    def words(letters, longest):
        return ["".join(own) for n in range(1, longest + 1) for own in itertools.product(letters, repeat=n)]

    names = words("ab", 6)
    fits = {pattern: {name for name in names if fnmatchcase(name, pattern)} for pattern in words("ab*", 3)}
    for first, second in itertools.product(fits, repeat=2):
        if fits[first] & fits[second]:
            with pytest.raises(ConfigError, match="teams 'a' and 'b' both claim"):
                two_teams(first, second)
        else:
            two_teams(first, second)


def test_only_a_star_is_a_pattern():
    config = two_teams("a[12]?.*", "b")
    names = ["a[12]?.x\ny", "a1x.y", "a[12]?x", "b", "b\n", "B", "ab"]
    assert list(map(config.team_of, names)) == ["a", None, None, "b", None, None, None]


@pytest.mark.parametrize(
    ("team", "cause"),
    [
        ({}, "needs a list of its models"),
        ({"models": "fraud"}, "needs a list of its models"),
        ({"models": ["a"], "token": "s3-cret"}, "did you mean 'token_env'"),
        ({"models": ["a"], "token_env": "s3-cret"}, "the name of a variable"),
        ({"models": ["a"], "notify": ["https://s3-cret"]}, r"\[\[teams.risk.notify\]\]"),
    ],
)
def test_a_mistake_in_a_team_is_named_without_its_secret(team, cause):
    with pytest.raises(ConfigError, match=cause) as raised:
        load_config({"teams": {"risk": team}})
    assert "s3-cret" not in str(raised.value)


def test_each_receiver_gets_its_teams_alarms_once_and_the_top_level_gets_all():
    with Hook().listen() as every, Hook().listen() as risk, Hook().listen() as both:
        teams = {
            "risk": {"models": ["fraud"], "notify": [{"url": own.url} for own in (risk, both, every)]},
            "ads": {"models": ["ads-*"], "notify": [{"url": both.url}]},
        }
        config = {
            "defaults": {"alarms": {"recall_floor": 0.8}},
            "notify": [{"url": every.url}],
            "teams": teams,
        }
        with Monitor(config, clock=Clock()) as monitor:
            assert [fire(monitor, model).team for model in ("fraud", "ads-1", "x")] == ["risk", "ads", None]
            monitor.delete_model("ads-1")
            for hook, count in ((every, 4), (risk, 1), (both, 3)):
                hook.wait_for(count)
        assert told(risk) == [("fraud", "risk", "firing")]
        assert told(both) == [("ads-1", "ads", "firing"), ("ads-1", "ads", "resolved"), *told(risk)]
        assert told(every) == [*told(both), ("x", None, "firing")]


def test_a_models_new_team_is_told_what_fires_and_the_old_one_no_more(tmp_path):
    with Hook().listen() as risk, Hook().listen() as ads:
        config = (
            TEAMS
            + f'[[teams.risk.notify]]\nurl = "{risk.url}"\n[[teams.zebra-ads.notify]]\nurl = "{ads.url}"'
        )
        with Server(tmp_path, config, FULL, variables=VARIABLES) as server:
            log_alarming(server, RISK, "fraud")
            server.get("/v1/alarms")
            risk.wait_for(1)
            for token, receiver in ((RISK, "teams.risk.notify.1"), (ADS, "teams.zebra-ads.notify.1")):
                series = samples_of(ask(server, token, "GET /metrics")[2])
                assert {labels["receiver"] for _, labels, _ in series if "receiver" in labels} == {receiver}
            file = tmp_path / "scorewatch.toml"
            file.write_text(config.replace('"fraud", ', "").replace('"fraud-zebra"', '"fraud"'))
            assert server.request("POST", "/v1/config/reload").status == 200
            assert ask(server, ADS, "POST /v1/models/fraud/alarms/accept")[0] == 200
            wait_for(lambda: len(ads.received) == 2, "the new team's notifications")
        assert told(risk) == [("fraud", "risk", "firing")]
        assert told(ads) == [("fraud", "zebra-ads", "accepted"), ("fraud", "zebra-ads", "firing")]
        assert run_command("test-notify", file).stdout.count(": sent") == 2
