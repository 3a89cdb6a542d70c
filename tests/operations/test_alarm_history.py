"""An alarm's life as the history tells it, and what acknowledging does."""

import logging
import lzma
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from msgspec.structs import replace

from scorewatch import Alarm, InvalidQuery, Monitor, UnknownModel
from scorewatch.notify.history import AlarmHistory, Ending, as_time
from tests.formats.write_store import CONFIG, KEPT
from tests.operations.scenes import Hook, fire, kinds, notifying, serve
from tests.support.clock import DAY, HOUR, Clock
from tests.support.monitors import monitor_with, scrape
from tests.support.servers import values_of
from tests.support.services import DirectService

QUIET = {"alarms": {"stall_after": "1000d"}}


def fallen(clock, data_dir=None, **settings):
    monitor = monitor_with(clock, data_dir, **QUIET, **settings)
    serve(monitor, clock, 12, 0.9)
    assert monitor.alarms() == []
    serve(monitor, clock, 3, 0.6)
    assert kinds(monitor.alarms()) == ["recall_drop"]
    return monitor


def statuses(monitor):
    return [event.status for event in monitor.alarm_history()]


def is_acknowledged(monitor):
    (alarm,) = monitor.alarms()
    samples = scrape(monitor)
    assert values_of(samples, "scorewatch_alarm", kind="recall_drop") == [1]
    assert values_of(samples, "scorewatch_alarm_acknowledged") == [alarm.acknowledged]
    return alarm.acknowledged


def test_an_acknowledged_alarm_stays_as_it_was_across_a_restart_and_then_resolves(tmp_path, caplog):
    caplog.set_level(logging.INFO, "scorewatch")
    clock = Clock()
    with fallen(clock, tmp_path) as monitor:
        (before,) = monitor.alarms()
        assert not is_acknowledged(monitor)
        assert kinds(monitor.acknowledge("m", version="v1", note="Ana\nis on it")) == ["recall_drop"]
    with monitor_with(clock, tmp_path, **QUIET) as monitor:
        serve(monitor, clock, 2, 0.6)
        assert is_acknowledged(monitor)
        assert monitor.alarms()[0].reference == before.reference
        serve(monitor, clock, 12, 0.9)
        assert monitor.alarms() == []
        events = monitor.alarm_history("m")
    assert [(own.status, own.note) for own in events] == [
        ("firing", None),
        ("acknowledged", "Ana\nis on it"),
        ("resolved", None),
    ]
    assert events[0].alarm == before
    assert events[-1].time.timestamp() == clock.now
    lines = [line for line in caplog.messages if line.startswith("alarm ")]
    assert [line.split()[1] for line in lines] == ["FIRING:", "ACKNOWLEDGED:", "RESOLVED:"]
    assert "\n" not in "".join(lines)


@pytest.mark.parametrize("until", ["2h", timedelta(hours=2), "time", "seconds"])
def test_an_acknowledgement_runs_out(until):
    clock = Clock()
    with fallen(clock) as monitor:
        end = clock.now + 2 * HOUR
        monitor.acknowledge(
            "m", until={"time": datetime.fromtimestamp(end, UTC), "seconds": end}.get(until, until)
        )
        clock.now = end - 1
        assert is_acknowledged(monitor)
        clock.now = end
        assert not is_acknowledged(monitor)
        assert statuses(monitor) == ["firing", "acknowledged", "firing"]


@pytest.mark.parametrize("retire", [False, True])
def test_accepting_is_no_recovery(retire):
    monitor = fallen(Clock())
    monitor.accept_alarms("m", version="v1", retire=retire)
    assert statuses(monitor) == ["firing", "accepted"]


def test_a_mistaken_acknowledgement_changes_nothing():
    monitor = fallen(Clock())
    for mistake in (
        {"version": "v2"},
        {"kind": "recal_drop"},
        {"until": "soon"},
        {"until": 3600},
        {"note": "x" * 1001},
    ):
        with pytest.raises(InvalidQuery):
            monitor.acknowledge("m", **mistake)
    with pytest.raises(UnknownModel):
        monitor.acknowledge("n")
    assert monitor.acknowledge("m", kind="auc_drop") == []
    assert statuses(monitor) == ["firing"]


def test_the_history_ends_with_the_retention_and_the_alarm_does_not():
    clock = Clock()
    monitor = fallen(clock, retention="10d")
    monitor.acknowledge("m")
    clock.now += 11 * DAY
    assert statuses(monitor) == []
    assert [alarm.acknowledged for alarm in monitor.alarms()] == [True]


def test_each_further_fall_is_told_once_even_after_the_count_starts_again():
    alarm = Alarm(
        model="m", version="v", kind="recall_drop", since=as_time(0), value=0, reference=1, message=""
    )
    history = AlarmHistory()
    for time, count in enumerate([0, 1, 1, 0, 1]):
        alarms = [replace(alarm, escalations=count)]
        history = history.recounted(alarms)
        history = AlarmHistory.decoded(history.plus(history.changes(alarms, time, Ending())).encoded())
    assert [(event.status, event.time.second) for event in history.events] == [
        ("firing", 0),
        ("worsened", 1),
        ("worsened", 4),
    ]


@pytest.mark.parametrize("clients_return", [True, False])
def test_a_servers_own_downtime_is_no_stall(tmp_path, clients_return):
    clock, config = Clock(), {"defaults": {"alarms": {"stall_after": "10m"}}}
    with Monitor(config, tmp_path, clock) as monitor:
        monitor.log_prediction("m", 1, score=0.5)
    clock.now += HOUR
    with DirectService(config, tmp_path, clock) as service:
        service.evaluator.alarm_log.start_serving("http://127.0.0.1", clock.now)
        assert (kinds(service.alarms()), statuses(service)) == (["predictions_stalled"], [])
        clock.now += 61
        if clients_return:
            service.log_predictions("m", [2], score=0.5)
        assert statuses(service) == ([] if clients_return else ["firing"])


def test_a_further_fall_ends_an_acknowledgement():
    clock = Clock()
    with fallen(clock) as monitor:
        serve(monitor, clock, 6, 0.6)
        monitor.acknowledge("m")
        serve(monitor, clock, 6, 0.2)
        assert not is_acknowledged(monitor)
        assert statuses(monitor) == ["firing", "acknowledged", "worsened"]


def test_an_alarm_keeps_its_id_until_it_ends_and_has_a_new_one_next_time(tmp_path):
    clock = Clock()
    with fallen(clock, tmp_path) as monitor:
        (first,) = monitor.alarms()
        assert [alarm.id for alarm in monitor.acknowledge("m")] == [first.id]
    with monitor_with(clock, tmp_path, **QUIET, windows=["2h"]) as monitor:
        serve(monitor, clock, 6, 0.6)
        serve(monitor, clock, 6, 0.2)
        assert [alarm.id for alarm in monitor.accept_alarms("m")] == [first.id]
        serve(monitor, clock, 12, 0.2)
        serve(monitor, clock, 6, 0.02)
        (second,) = monitor.alarms()
        events = [(event.status, event.alarm.id) for event in monitor.alarm_history()]
    assert "" != first.id != second.id != ""
    life = [(status, first.id) for status in ("firing", "acknowledged", "worsened", "accepted")]
    assert events == [*life, ("firing", second.id)]


def test_the_same_events_sent_again_after_a_deletion_are_a_new_incident():
    monitor = notifying()
    ids = [fire(monitor).id, fire(monitor, "other").id]
    monitor.delete_model("m")
    ids.append(fire(monitor).id)
    monitor.delete_events("m", version="v1")
    ids.append(fire(monitor).id)
    assert len(set(ids)) == 4


def test_two_servers_of_the_same_counts_agree_on_the_id_and_another_deployment_does_not(tmp_path):
    clock = Clock()
    with monitor_with(clock, tmp_path / "a", **QUIET) as monitor:
        serve(monitor, clock, 12, 0.9)
        serve(monitor, clock, 3, 0.6)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    found = []
    for name in "ab":
        clock.now += 2
        with monitor_with(clock, tmp_path / name, **QUIET) as monitor:
            found += monitor.alarms()
    elsewhere = monitor_with(clock := Clock(), **QUIET)
    elsewhere.log_prediction("m", "first", predicted=0, version="v1", timestamp=clock.now - 7)
    serve(elsewhere, clock, 12, 0.9)
    serve(elsewhere, clock, 3, 0.6)
    (other,) = elsewhere.alarms()
    assert found[0].since == other.since
    assert found[0].id == found[1].id != other.id


def test_an_incident_that_another_servers_history_lacks_is_ended():
    def history_of(since):
        alarm = Alarm(
            model="m", version="v", kind="k", since=as_time(since), value=0, reference=1, message=""
        )
        empty = AlarmHistory(unsent={"hook": ()})
        return empty.plus(empty.changes(empty.marked([alarm], 0), 9, Ending()))

    ours, theirs = history_of(1), history_of(2)
    joined = theirs.joined(ours, 10)
    assert joined.firing == theirs.firing
    assert [(event.status, {event.alarm.id}) for event in joined.unsent["hook"]] == [
        ("firing", theirs.ids),
        ("resolved", ours.ids),
    ]
    assert AlarmHistory().joined(ours, 10).firing == ours.firing


def test_a_history_of_format_2_gets_ids_and_sends_what_waited(tmp_path, monkeypatch):
    """While HOOK was down, that release saw the floor fire and recover, then fire beside a drop."""
    kept = Path(__file__).with_name("alarms-format-2.db.xz")
    (tmp_path / "scorewatch.db").write_bytes(lzma.decompress(kept.read_bytes()))
    clock = Clock()
    clock.now += 24 * HOUR
    with Hook().listen() as hook:
        monkeypatch.setenv("HOOK", hook.url)
        with notifying("HOOK", data_dir=tmp_path, clock=clock) as monitor:
            drop, floor = (own for own in monitor.alarms() if own.kind.startswith("recall"))
            assert hook.wait_for(4)[:4] == ["firing", "resolved", "firing", "firing"]
            ids = [event.alarm.id for event in monitor.alarm_history()]
        with notifying("HOOK", data_dir=tmp_path, clock=clock) as monitor:
            assert [event.alarm.id for event in monitor.alarm_history()] == ids
    assert (drop.acknowledged, floor.acknowledged) == (True, True)
    assert ids == [ids[0], ids[0], drop.id, floor.id, drop.id, floor.id]
    assert len(set(ids) - {""}) == 3
    assert [body["alarm"]["id"] for body in hook.received] == ids[:4]


def test_a_fall_that_format_1_stored_pages_again_only_when_it_falls_further(tmp_path):
    (tmp_path / "scorewatch.db").write_bytes(lzma.decompress((KEPT / "format-1.db.xz").read_bytes()))

    def drops():
        return [
            own for own in monitor.alarms("falling") if (own.version, own.kind) == ("firing", "recall_drop")
        ]

    with Monitor(CONFIG, tmp_path, clock := Clock()) as monitor:
        (first,) = drops()
        serve(monitor, clock, 3, 0.3, model="falling", version="firing")
        assert [(own.id, own.escalations) for own in drops()] == [(first.id, 0)]
        serve(monitor, clock, 4, 0.05, model="falling", version="firing")
        assert [(own.id, own.escalations) for own in drops()] == [(first.id, 1)]
