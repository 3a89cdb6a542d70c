"""Defaults, checking a file, and reloading it."""

import signal
import threading

import pytest

from scorewatch import Client, ConfigError, Monitor
from tests.faults import stream
from tests.support.servers import Server, run_command, wait_for

DEFAULTS = {"horizon": "30d", "threshold": 0.8, "alarms": {"recall_floor": 0.9, "min_drop": 0.1}}


def test_a_models_own_table_overrides_the_defaults(tmp_path):
    config = {"defaults": DEFAULTS, "models": {"own": {"threshold": 0.6, "alarms": {"min_drop": 0.2}}}}
    with Monitor(config, tmp_path) as monitor:
        for model in ("own", "unnamed"):
            monitor.log_predictions(model, range(400), score=[0.7, 0.1] * 200)
            monitor.log_labels(model, range(400), 1)
    with Monitor(config, tmp_path) as monitor:
        assert [(own.horizon, own.threshold) for own in monitor.models()] == [("30d", 0.6), ("30d", 0.8)]
        assert [(own.model, own.value, own.reference) for own in monitor.alarms()] == [
            ("own", 0.5, 0.9),
            ("unnamed", 0, 0.9),
        ]


def test_forgotten_defaults_discard_nothing(tmp_path):
    defaults, models = {"retention": "600d"}, {"own": {"retention": "900d"}}
    with Monitor({"defaults": defaults, "models": models}, tmp_path) as monitor:
        for model in ("own", "unnamed"):
            monitor.log_prediction(model, 1, score=0.5)
    for config, model in [({"models": models}, "unnamed"), ({"defaults": defaults}, "own")]:
        with pytest.raises(ConfigError, match=f"retention of model '{model}' falls"):
            Monitor(config, tmp_path)
    Monitor({"defaults": {"retention": "10d"}, "models": {"own": {}}}, tmp_path).close()


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"models": {"*": {"horizon": "30d"}}}, r"rename it \[defaults\]"),
        ({"defaults": {"horizn": "30d"}}, "in defaults: did you mean 'horizon'"),
        ({"defaults": {"task": "ranking", "classes": ["a", "b"]}}, "in defaults, "),
        (
            {"defaults": {"positive": "a"}, "models": {"m": {"task": "ranking"}}},
            r"models.m with \[defaults\]",
        ),
        ({"defaults": {"shadow_versions": "v2"}}, "shadow_versions"),
    ],
)
def test_a_mistake_is_placed(config, words):
    with pytest.raises(ConfigError, match=words):
        Monitor(config)


def test_check_config(tmp_path):
    file = tmp_path / "settings.toml"
    file.write_text('[defaults]\nhorizon = "30d"\n[models.a]\n[[notify]]\nurl_env = "ONLY_IN_PRODUCTION"\n')
    good = run_command("check-config", file)
    assert (good.returncode, "ONLY_IN_PRODUCTION is not set" in good.stdout) == (0, True)
    file.write_text('[models.a]\ntask = "binary"\nclasses = ["x", "y", "z"]\n')
    bad = run_command("check-config", file)
    assert (bad.returncode, bad.stderr.count("\n"), "in models.a" in bad.stderr) == (1, 1, True)


def test_reloads_under_load_lose_nothing_and_a_bad_file_changes_nothing(tmp_path):
    file, statuses, is_done = tmp_path / "scorewatch.toml", [], threading.Event()

    def horizons():
        return {model["horizon"] for model in server.get("/v1/models").json()}

    def with_horizon(days):
        return f'[defaults]\nretention = "500d"\nhorizon = "{days}d"\n{stream.CONFIG}'

    def load():
        while not is_done.is_set() and len(statuses) < 3_000:
            statuses.append(stream.post(server, len(statuses)).status)

    with Server(tmp_path, stream.CONFIG) as server:
        sender = threading.Thread(target=load)
        sender.start()
        try:
            for days in range(8, 14):
                wait_for(lambda count=len(statuses): len(statuses) > count + 6, "more batches")  # noqa: B008
                file.write_text(with_horizon(days))
                if days % 2:
                    server.process.send_signal(signal.SIGHUP)
                    wait_for(lambda days=days: horizons() == {f"{days}d"}, "the reload")
                else:
                    assert server.request("POST", "/v1/config/reload").status == 200
                    assert horizons() == {f"{days}d"}
            longer = with_horizon(20)
            for bad in (
                "[models",
                "",
                f"{longer}k = [2]",
                f'{longer}[[notify]]\nurl_env = "NO_SUCH_VARIABLE"',
            ):
                file.write_text(bad)
                assert server.request("POST", "/v1/config/reload").status == 400
            server.process.send_signal(signal.SIGHUP)
            wait_for(lambda: server.log.count("were not reloaded") == 5, "the refusal")
        finally:
            is_done.set()
            sender.join()
        assert (horizons(), set(statuses), server.log.count("reloaded the settings")) == ({"13d"}, {200}, 6)
        file.write_text(with_horizon(13))
        server.kill()
        assert stream.found(server.start().report) == stream.expected(len(statuses))


def test_deleting_through_a_server_is_logged_and_outlasts_a_kill(tmp_path):
    with Server(tmp_path) as server, Client(server.url) as client:
        server.process.send_signal(signal.SIGHUP)
        wait_for(lambda: "has no file of settings" in server.log, "the refusal")
        for model in ("m", "m/events"):
            client.log_predictions(model, [1, 2, 3], score=0.5, version=["a", "b", "b"])
        assert client.flush()
        assert (
            "give version, start or end" in server.request("DELETE", "/v1/models/m/events").json()["detail"]
        )
        assert client.delete_events("m/events", version="a") == 1
        assert client.delete_events("m", version="b") == 2
        client.delete_model("m/events")
        server.kill()
        server.start()
        assert [(own.model, own.versions) for own in client.models()] == [("m", ["a"])]
        assert "deleted 2 predictions of model 'm': version 'b'" in server.log
        assert "deleted model 'm/events'" in server.log
