"""`scorewatch demo`, as a real process. tests/project/test_installed.py runs it with --duration."""

import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest
import urllib3

from scorewatch import Client
from scorewatch.demo import server as demo_server
from tests.support.servers import environment, run_command, wait_for

# The same command, without most of the pause that lets a user open the page.
EARLY_FAULT = [
    sys.executable,
    "-c",
    "from scorewatch.demo import run; run.FAULT_AT = 2; from scorewatch.cli.main import main; main()",
]


@contextmanager
def listening():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield listener, listener.getsockname()[1]


@contextmanager
def running_demo(folder, **settings):
    """Its working folder is `folder`, and its temporary files go to `folder`/tmp."""
    (folder / "tmp").mkdir()
    with (folder / "output").open("w") as output:
        process = subprocess.Popen(
            [*EARLY_FAULT, "demo", "--port", "0"],
            env=environment(TMPDIR=str(folder / "tmp"), **settings),
            cwd=folder,
            stdout=output,
            stderr=output,
        )
    try:
        yield process, (folder / "output").read_text
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        process.wait()


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*"))


@pytest.mark.ci
def test_recall_falls_an_alarm_fires_and_nothing_of_the_users_is_touched(tmp_path):
    with listening() as (users_server, port):
        users_own = {
            "SCOREWATCH_URL": f"http://127.0.0.1:{port}",
            "SCOREWATCH_TOKEN": "the user's",
            "SCOREWATCH_DATA_DIR": str(tmp_path / "data"),
            "SCOREWATCH_CONFIG": str(tmp_path / "absent.toml"),
        }
        with running_demo(tmp_path, **users_own) as (process, output):

            def printed(pattern):
                assert process.poll() is None, output()
                return re.search(pattern, output())

            url, page = wait_for(
                lambda: printed(r"Open (http://127\.0\.0\.1:\d+)(\S+)"), "the URL", 180
            ).groups()
            assert "Simulated:" in output() and "unmatched_labels" not in output()
            assert "scorewatch.db" in files_in(tmp_path / "tmp")
            models = {
                own["model"]: own for own in urllib3.request("GET", f"{url}/v1/models", timeout=120).json()
            }
            assert sorted(own["task"] for own in models.values()) == ["binary", "multiclass", "ranking"]
            assert all(
                own["segments"] and len(own["versions"]) == 2 and own["labels"] for own in models.values()
            )

            wait_for(lambda: printed("ALARM recall_drop"), "the alarm", 120, pause=0.5)
            assert "ALARM" not in output().partition("Fault:")[0]
            with Client(url, "", timeout=120) as client:
                assert {alarm.model for alarm in client.alarms()} == {"phishing"}
                (alarm,) = (alarm for alarm in client.alarms() if alarm.kind == "recall_drop")
                before = client.report("phishing", end=alarm.since).corrected["recall"]
                after = client.report("phishing", start=alarm.since).corrected["recall"]
                features = client.report("phishing", start=alarm.since).features
                assert client.explain("phishing").features[0].name == "popup_window"
            assert "The likeliest cause is feature 'popup_window'" in alarm.message
            assert features["browser_release"]["psi"].value > features["popup_window"]["psi"].value
            assert after.value < before.value - 0.05
            assert "Recall fell" in urllib3.request("GET", url + page, timeout=120).data.decode()

            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        with pytest.raises(BlockingIOError):
            users_server.accept()
    assert re.search(r"recall: 0\.\d\d observed, 0\.\d\d corrected", output())
    assert "Traceback" not in output() and "alarm FIRING" not in output()
    assert files_in(tmp_path) == ["output", "tmp"]


def test_it_takes_another_port_when_the_usual_one_is_taken(monkeypatch):
    with listening() as (_, taken):
        monkeypatch.setattr(demo_server, "USUAL_PORT", taken)
        with demo_server.listen(None) as listener:
            assert listener.getsockname()[1] not in (0, taken)


def test_a_port_that_was_asked_for_is_not_swapped():
    with listening() as (_, taken):
        done = run_command("demo", "--port", taken)
    assert done.returncode == 1
    assert (
        done.stderr == f"scorewatch: cannot listen on port {taken}: choose another --port, or leave it out\n"
    )
