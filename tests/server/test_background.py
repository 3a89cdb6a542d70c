"""A server's scrape hands on text that the background has made ready."""

import threading

import pytest
from prometheus_client import CollectorRegistry, generate_latest

from scorewatch.engine.core import Engine
from scorewatch.export import cache
from scorewatch.service import evaluator, rounds
from tests.support.clock import DAY, HOUR, Clock
from tests.support.monitors import monitor_with, scrape
from tests.support.servers import samples_of, values_of, wait_for
from tests.support.services import service_with

FLOOR = {"alarms": {"recall_floor": 0.9}}


def log(target, model, first=0, count=200):
    ids = range(first, first + count)
    target.log_predictions(model, ids, score=[0.9, 0.2] * (count // 2), segments={"shop": 'a "b"\\\né'})
    target.log_labels(model, ids, 1)


def served(service):
    return samples_of(service.scrapes.text().decode())


def collected(service):
    return samples_of(generate_latest(service.scrapes.collector()).decode())


class StoppingClock(Clock):
    """A thread named "stopped" waits inside it, with whatever lock it holds, until `go_on` is set."""

    def __init__(self):
        super().__init__()
        self.has_stopped, self.go_on = threading.Event(), threading.Event()

    def __call__(self):
        if threading.current_thread().name == "stopped":
            self.has_stopped.set()
            self.go_on.wait()
        return self.now


@pytest.fixture
def clock():
    return StoppingClock()


@pytest.fixture
def service(clock, monkeypatch):
    # So that a slow machine makes no reader give up.
    monkeypatch.setattr(rounds, "ROUND_SECONDS", 120)
    with service_with(clock, **FLOOR) as service:
        yield service


def test_the_text_is_what_prometheus_client_writes(service, clock):
    registry = CollectorRegistry()
    registry.register(service.scrapes.collector())
    for turn in range(3):
        for number in range(8 if turn == 0 else 2):
            log(service, f"model-{number}", 200 * turn, count=2)
        log(service, "m", 200 * turn)
        text = service.scrapes.text()
        assert sorted(text.splitlines()) == sorted(generate_latest(registry).splitlines())
        clock.now += 2 * HOUR
    names = [line.partition(b"{")[0] for line in text.splitlines() if line.startswith(b"scorewatch_recall{")]
    assert b"\n".join(line.partition(b"{")[0] for line in text.splitlines()).count(b"\n".join(names)) == 1


def test_a_scrape_computes_nothing_writes_nothing_and_takes_no_ingest_lock(service, clock, monkeypatch):
    log(service, "m")
    before, threads = served(service), set()
    for owner, name in [(service, "snapshot"), (Engine, "apply"), (evaluator, "step")]:
        real = getattr(owner, name)
        monkeypatch.setattr(
            owner,
            name,
            lambda *given, real=real: threads.add(threading.current_thread().name) or real(*given),
        )
    log(service, "other")
    threads.clear()
    assert values_of(served(service), "scorewatch_labels_total") == [200, 200]
    assert threads == {"scorewatch-evaluator"}
    monkeypatch.setattr(rounds, "ROUND_SECONDS", 0.05)
    # A snapshot reads the clock under the ingest lock.
    threading.Thread(target=service.snapshot, args=["m"], name="stopped").start()
    try:
        assert clock.has_stopped.wait(60)
        assert values_of(served(service), "scorewatch_recall", model="m") == values_of(
            before, "scorewatch_recall"
        )
    finally:
        clock.go_on.set()


def test_only_the_models_that_changed_are_worked_out_again(service, clock, monkeypatch):
    for model in "abm":
        log(service, model)
    clock.now += 10
    served(service)
    worked, real = [], cache.add_performance
    monkeypatch.setattr(cache, "add_performance", lambda out, own: worked.append(own.model) or real(out, own))
    clock.now += 15
    log(service, "b", 200)
    assert values_of(served(service), "scorewatch_metrics_age_seconds") == [0, 0, 0]
    assert worked == ["b"]
    clock.now += DAY
    assert values_of(served(service), "scorewatch_recall", window="1h", basis="observed") == []


@pytest.mark.parametrize(
    ("owner", "name", "part"), [(evaluator, "step", "alarms"), (cache, "add_performance", "windows")]
)
def test_a_model_that_fails_keeps_its_series_says_so_and_harms_no_other(
    service, clock, monkeypatch, caplog, owner, name, part
):
    def failing(*given):
        # Not another test's model of that name.
        if any(getattr(own, "settings", None) is settings for own in given):
            raise ZeroDivisionError
        return real(*given)

    real = getattr(owner, name)
    for model in "amz":
        log(service, model)
    served(service)
    settings = service.snapshot("m").settings
    monkeypatch.setattr(owner, name, failing)
    for turn in (1, 2):
        clock.now += 30
        for model in "amz":
            log(service, model, 200 * turn)
        samples = served(service)
    for found in (samples, collected(service)):
        assert values_of(found, "scorewatch_labels_total") == [600] * 3
        assert values_of(found, "scorewatch_evaluation_failing", model="m", part=part) == [1]
        assert len(values_of(found, "scorewatch_evaluation_failing")) == 1
        assert values_of(found, "scorewatch_alarm", model="m", kind="recall_floor") == [1]
    assert values_of(samples, "scorewatch_metrics_age_seconds") == [0, 60, 0]
    assert len(values_of(samples, "scorewatch_recall", window="1h", basis="observed")) == 3
    assert [alarm.kind for alarm in service.alarms()] == ["recall_floor"]
    assert sum(bool(record.exc_info) for record in caplog.records) == 1
    monkeypatch.setattr(owner, name, real)
    assert values_of(served(service), "scorewatch_evaluation_failing") == []


def test_the_first_scrape_of_a_large_server_has_alarms_and_counters_and_the_rest_follows(
    clock, tmp_path, monkeypatch
):
    with service_with(clock, tmp_path, **FLOOR) as service:
        for model in "abm":
            log(service, model)
        service.alarms()
    may_judge, real = threading.Event(), evaluator.step
    monkeypatch.setattr(evaluator, "step", lambda *given: may_judge.wait(60) and real(*given))
    monkeypatch.setattr(rounds, "_FEW_MODELS", 0)
    monkeypatch.setattr(rounds, "_SHORT_WAIT_SECONDS", 0.01)
    with service_with(clock, tmp_path, **FLOOR) as service:
        first = served(service)
        may_judge.set()
        assert values_of(first, "scorewatch_predictions_total") == [200] * 3
        assert values_of(first, "scorewatch_alarm", model="m", kind="recall_floor") == [1]
        assert (
            values_of(first, "scorewatch_recall") == values_of(first, "scorewatch_alarms_age_seconds") == []
        )
        wait_for(lambda: len(values_of(served(service), "scorewatch_metrics_age_seconds")) == 3, "windows")


def test_a_monitor_that_is_dropped_unclosed_ends_its_background_work():
    before, monitor = set(threading.enumerate()), monitor_with()
    log(monitor, "m")
    scrape(monitor)
    started = set(threading.enumerate()) - before
    assert started
    del monitor
    wait_for(lambda: not any(thread.is_alive() for thread in started), "the threads to end")


def test_a_deleted_model_leaves_the_collected(service):
    log(service, "gone")
    served(service)
    service.delete_model("gone")
    assert not any(labels.get("model") == "gone" for _, labels, _ in served(service))


def test_the_series_setting_exports_fewer_and_keeps_alarms_and_counters():
    def names(**settings):
        with monitor_with(**FLOOR, **settings) as monitor:
            log(monitor, "m")
            return {name.removeprefix("scorewatch_") for name, _, _ in scrape(monitor)}

    every, overall, minimal = names(), names(series="overall"), names(series="minimal")
    assert every - overall == {name for name in every if name.startswith("segment_")} != set()
    assert {"alarm", "alarm_value", "outcomes_total"} <= minimal < overall - {"recall", "drift", "confusion"}
