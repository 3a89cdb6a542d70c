"""Notifications reach a real listener on loopback, whatever it or the server goes through."""

import logging
import signal
import time

import pytest

from scorewatch import Client, ConfigError, Monitor
from tests.operations.scenes import Hook, fire, log_hour, notifying, serve
from tests.support.clock import HOUR, Clock
from tests.support.monitors import scrape
from tests.support.servers import Server, run_command, values_of, wait_for


def test_a_recall_drop_arrives_though_the_receiver_was_down_and_the_server_killed(tmp_path):
    config = '[[notify]]\nurl_env = "HOOK"\n[defaults.alarms]\nstall_after = "1d"\n'
    with Hook() as hook, Server(tmp_path, config, "token-secret", variables={"HOOK": hook.url}) as server:
        with Client(server.url, server.token) as client:
            for hour in range(15):
                log_hour(client, time.time() - (15 - hour) * HOUR, 0.9 if hour < 12 else 0.6)
        # No scrape and no call asks for the alarms.
        wait_for(lambda: "cannot notify HOOK" in server.log, "a failed attempt")
        samples = server.scrape()
        assert values_of(samples, "scorewatch_notification_failures_total", receiver="HOOK")[0] >= 1
        assert values_of(samples, "scorewatch_notifications_waiting") == [1]
        server.kill()
        hook.listen()
        server.start()
        assert hook.wait_for(1) == ["firing"]
        (body,) = hook.received
        assert body["alarm"]["kind"] == "recall_drop"
        assert body["link"] == f"{server.url}/?model=m&alarm={body['alarm']['id']}"
        assert body["alarm"]["message"] in body["text"]
        assert server.get(body["link"].removeprefix(server.url)).status == 200

        with Client(server.url, server.token) as client:
            assert [alarm.acknowledged for alarm in client.acknowledge("m", until="1h", note="mine")] == [
                True
            ]
            listed = run_command("alarms", SCOREWATCH_URL=server.url, SCOREWATCH_TOKEN=server.token).stdout
            assert "recall_drop (acknowledged)" in listed
            client.accept_alarms("m")
            assert [event.status for event in client.alarm_history()] == [
                "firing",
                "acknowledged",
                "accepted",
            ]
        assert hook.wait_for(2) == ["firing", "accepted"]
        assert "not recovered" in hook.received[1]["text"]
        assert server.stop() == 0
        server.start()
        lines = run_command(
            "alarms", "m", "--history", "--url", server.url, SCOREWATCH_TOKEN=server.token
        ).stdout
        assert [line.split()[1] for line in lines.splitlines()] == ["FIRING:", "ACKNOWLEDGED", "ACCEPTED,"]
        assert values_of(server.scrape(), "scorewatch_notifications_waiting") == [0]
        assert len(hook.received) == 2
        pages = [server.get(path).data.decode() for path in ("/", "/?model=m", "/metrics", "/v1/models")]
        assert "secret" not in server.log + "".join(pages)
        assert not any(b"secret" in path.read_bytes() for path in server.data_dir.glob("*.db*"))
        assert "accepted model 'm'" in server.log


def test_a_receiver_that_hangs_or_fails_holds_up_no_other(caplog):
    caplog.set_level(logging.DEBUG)
    with Hook().listen() as slow, Hook([500, 429]).listen() as flaky, Hook().listen() as good:
        slow.gate.clear()
        with notifying(slow.url, flaky.url, good.url.replace("//", "//me:secret@")) as monitor:
            fire(monitor)
            monitor.accept_alarms("m")
            assert good.wait_for(2) == flaky.wait_for(2) == ["firing", "accepted"]
            assert good.headers[0]["Authorization"] == "Basic bWU6c2VjcmV0"
            assert slow.received == []
            assert values_of(scrape(monitor), "scorewatch_notification_failures_total") == [0, 2, 0]
            slow.gate.set()
            assert slow.wait_for(2) == ["firing", "accepted"]
    assert [body["id"] for body in slow.received] == [body["id"] for body in good.received]
    assert "it answered 500" in caplog.text
    assert "secret" not in caplog.text


def test_an_alarm_that_came_and_went_during_an_outage_is_told_in_order(tmp_path):
    clock = Clock()
    with Hook() as hook:
        with notifying(hook.url, data_dir=tmp_path, clock=clock) as monitor:
            fire(monitor)
            serve(monitor, clock, 12, 0.95)
            assert monitor.alarms() == []
        with notifying(hook.listen().url, data_dir=tmp_path, clock=clock) as monitor:
            monitor.alarms()
            assert hook.wait_for(2) == ["firing", "resolved"]


def test_a_new_receiver_hears_what_fires_now_and_of_a_deleted_model(tmp_path):
    with notifying(data_dir=tmp_path) as monitor:
        for model in ("accepted", "acknowledged", "<!channel> & co"):
            fire(monitor, model)
        monitor.accept_alarms("accepted")
        monitor.acknowledge("acknowledged")
    with Hook().listen() as hook:
        with notifying(hook.url, data_dir=tmp_path) as monitor:
            monitor.alarms()
            monitor.delete_model("<!channel> & co")
        assert hook.wait_for(2) == ["firing", "resolved"]
    assert {body["alarm"]["model"] for body in hook.received} == {"<!channel> & co"}
    assert "'&lt;!channel&gt; &amp; co'" in hook.received[0]["text"]
    assert "<" not in hook.received[0]["text"]


def test_another_scheme_goes_through_apprise(caplog):
    caplog.set_level(logging.DEBUG)
    with Hook([503]).listen() as hook, notifying(hook.url.replace("http:", "json:")) as monitor:
        fire(monitor, "a&b")
        (body,) = wait_for(lambda: hook.received, "the notification")
    assert (body["type"], "recall_floor of model 'a&b'" in body["message"]) == ("failure", True)
    assert "secret" not in caplog.text


@pytest.mark.parametrize(
    "notify",
    [
        "https://example.com/secret",
        ["https://example.com/secret"],
        {"url": "https://example.com/secret"},
        [{}],
        [{"url": "https://example.com/secret", "url_env": "HOOK"}],
        [{"url_env": "https://example.com/secret"}],
        [{"url_env": "NO_SUCH_VARIABLE"}],
        [{"url": "example.com/secret"}],
        [{"url": "https:///secret"}],
        [{"url": "nonsense://secret"}],
    ],
)
def test_a_mistaken_receiver_is_refused_without_its_url(notify):
    with pytest.raises(ConfigError, match=r"notify") as caught:
        Monitor({"notify": notify})
    assert "secret" not in str(caught.value)


def test_the_test_message(tmp_path):
    with Hook().listen() as hook, Hook() as down:
        (tmp_path / "a.toml").write_text(f'[[notify]]\nurl = "{down.url}"\n[[notify]]\nurl_env = "HOOK"\n')
        result = run_command("test-notify", tmp_path / "a.toml", HOOK=hook.url)
    assert result.stdout == "notify.1: failed, as no connection could be made\nHOOK: sent\n"
    assert (result.returncode, hook.wait_for(1)) == (1, ["test"])


def test_a_reload_adds_receivers_and_the_history_tells_of_a_refusal(tmp_path):
    floor = "[defaults.alarms]\nrecall_floor = 0.8\n"
    with Hook().listen() as hook, Hook([410]).listen() as gone, Server(tmp_path, floor) as server:
        with Client(server.url) as client:
            log_hour(client, time.time(), 0.5)
            assert client.flush()
            (alarm,) = client.alarms()
        receivers = "".join(f'[[notify]]\nurl = "{own.url}"\n' for own in (hook, gone))
        (tmp_path / "scorewatch.toml").write_text(floor + receivers)
        server.process.send_signal(signal.SIGHUP)
        assert hook.wait_for(1) == ["firing"]
        assert hook.received[0]["alarm"]["id"] == server.get("/v1/alarms").json()[0]["id"] == alarm.id != ""
        wait_for(lambda: server.get("/v1/alarms/history").json()[0]["undelivered"], "the refusal")
        printed = run_command("alarms", "--history", "--url", server.url).stdout
        assert printed.splitlines()[1] == "    Not delivered to notify.2, as it answered 410"
