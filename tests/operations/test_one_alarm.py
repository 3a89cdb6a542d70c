"""Acknowledging and accepting one alarm, by its id."""

import pytest
from typer.testing import CliRunner

from scorewatch import Client, InvalidQuery, Monitor
from scorewatch.cli.main import app
from tests.support.clock import HOUR, Clock
from tests.support.servers import Server


@pytest.fixture
def monitor():
    """Two features of one version have drifted."""
    clock = Clock()
    with Monitor(clock=clock) as own:
        for hour in range(40):
            clock.now += HOUR
            values = [number % 100 + 500 * (hour >= 34) for number in range(1000)]
            ids = [f"{hour}-{number}" for number in range(1000)]
            own.log_predictions("m", ids, score=0.3, features={"age": values, "income": values})
        yield own


def test_an_id_names_one_of_several_alarms_of_one_version_and_kind(monitor):
    first, second = monitor.alarms("m")
    assert (first.version, first.kind) == (second.version, second.kind)
    assert [own.id for own in monitor.acknowledge("m", id=second.id)] == [second.id]
    assert [own.acknowledged for own in monitor.alarms("m")] == [False, True]
    assert [own.id for own in monitor.accept_alarms("m", id=first.id)] == [first.id]
    assert [own.id for own in monitor.alarms("m")] == [second.id]

    for action in (monitor.acknowledge, monitor.accept_alarms):
        with pytest.raises(InvalidQuery, match="has no firing alarm"):
            action("m", id=first.id)
    with pytest.raises(InvalidQuery, match="leave id out"):
        monitor.accept_alarms("m", id=second.id, version="default", retire=True)
    assert [own.id for own in monitor.alarms("m")] == [second.id]


FLOOR = {"defaults": {"alarms": {"recall_floor": 0.9, "stall_after": "30d"}}}


def log_two_bad_versions(target):
    target.log_predictions("m", range(400), score=[0.9, 0.2] * 200, version=["a"] * 200 + ["b"] * 200)
    target.log_labels("m", range(400), 1)


def test_an_acknowledgement_is_extended_and_undone_across_restarts(tmp_path):
    clock = Clock()
    with Monitor(FLOOR, tmp_path, clock=clock) as monitor:
        log_two_bad_versions(monitor)
        first, second = monitor.acknowledge("m", until="1h", note="Retraining.")
        (extended,) = monitor.acknowledge("m", id=first.id, until="4h")
        assert extended.acknowledged_until.timestamp() == clock.now + 4 * HOUR
    clock.now += 2 * HOUR
    with Monitor(FLOOR, tmp_path, clock=clock) as monitor:
        assert [own.acknowledged_until for own in monitor.alarms("m")] == [extended.acknowledged_until, None]
        assert monitor.unacknowledge("m", id=second.id) == []
        assert [own.id for own in monitor.unacknowledge("m", note="Off shift.")] == [first.id]
        assert not any(own.acknowledged or own.acknowledged_until for own in monitor.alarms("m"))
        assert [(own.status, own.note) for own in monitor.alarm_history("m") if own.alarm.id == first.id] == [
            ("firing", None),
            ("acknowledged", "Retraining."),
            ("acknowledged", "Retraining."),
            ("firing", "Its acknowledgement was undone. Off shift."),
        ]


def test_the_terminal_answers_one_alarm_of_a_server(tmp_path):
    with Server(tmp_path, "[defaults.alarms]\nrecall_floor = 0.9\n") as server, Client(server.url) as client:

        def run(*words):
            return CliRunner().invoke(app, [*words, "--url", server.url], catch_exceptions=False).output

        log_two_bad_versions(client)
        client.flush()
        first, second = client.alarms("m")
        assert second.id in run("acknowledge", "m", "--id", second.id, "--until", "4h")
        listed = run("alarms").splitlines()
        assert [("acknowledged until" in line, line.split()[-1]) for line in listed] == [
            (False, first.id),
            (True, second.id),
        ]
        assert f"Paging again: recall_floor {second.id}" in run("unacknowledge", "m")
        assert run("unacknowledge", "m") == "No alarm was changed.\n"
        run("accept", "m", "--id", first.id)
        assert [(own.id, own.acknowledged) for own in client.alarms("m")] == [(second.id, False)]
