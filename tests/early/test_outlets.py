"""Change points, and the ways out: HTTP and Prometheus."""

import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.early_warning.streams import MODEL, Replay
from scorewatch import Client
from tests.early.scenes import LATE, QUICK, at, minutes_of, on_a_service, scene
from tests.support.servers import Server, values_of, wait_for


def change_points(service):
    evaluator = service.evaluator
    evaluator.find_change_points(evaluator.evaluate(MODEL).snapshot)
    status = evaluator.evaluate(MODEL)
    return replace(status, change_points=list(status.change_points))


def test_a_change_is_marked_once_and_outlives_a_restart(tmp_path):
    with Replay(scene(120, {0: 0.9, 60: 0.5})) as replay:
        on_a_service(replay, data_dir=tmp_path)
        assert change_points(replay.advance(at(60)).monitor).change_counts == {
            ("default", "error_rate"): 0,
            ("default", "mean_score"): 0,
        }
        for minute in (70, 90, 120):
            status = change_points(replay.advance(at(minute)).monitor)
            on_a_service(replay, data_dir=tmp_path)
    assert list(status.change_counts.values()) == [1, 1]
    errors, scores = sorted(status.change_points, key=lambda point: point.signal)
    assert minutes_of(errors.time) == minutes_of(scores.time) == 60
    assert (errors.before, errors.after) == pytest.approx((0.1, 0.3), abs=0.04)
    assert scores.before - scores.after == pytest.approx(0.1, abs=0.03)


def test_late_labels_mark_no_change():
    replay = Replay(scene(200, {0: 0.8}, delays=LATE))
    service = on_a_service(replay, QUICK)
    replay.advance(at(200))
    assert change_points(service).change_points == []


def test_alarms_and_reports_do_not_load_river():
    script = """
import sys, time, scorewatch
monitor, ids = scorewatch.Monitor(), range(2000)
times = [time.time() - 2000 + row for row in ids]
monitor.log_predictions("m", ids, score=[0.9] * 1500 + [0.1] * 500, timestamp=times)
monitor.log_labels("m", ids, 1, timestamp=times)
assert monitor.alarms() and monitor.report("m", window="5m").drift and "river" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_server_lists_exports_keeps_and_accepts_an_alarm(tmp_path):
    stream = scene(200, {0: 0.8, 150: 0.5}, delays=LATE)
    shift = time.time() - at(200)
    labelled = np.flatnonzero(stream.label_times <= at(200))
    config = '[models.fraud]\nhorizon = "1h"\nwindows = ["30m"]\n'
    with Server(tmp_path, config) as server:
        with Client(server.url) as client:
            client.log_predictions(
                MODEL, np.arange(len(stream.times)), score=stream.scores, timestamp=stream.times + shift
            )
            client.log_labels(
                MODEL, labelled, stream.actual[labelled], timestamp=stream.label_times[labelled] + shift
            )
            assert client.flush(timeout=60)
            (alarm,) = (alarm for alarm in client.alarms(MODEL) if alarm.kind == "recall_drop")
        assert alarm.value == pytest.approx(0.5, abs=0.06)

        samples = server.scrape()
        assert values_of(samples, "scorewatch_alarm", kind="recall_drop") == [1]
        assert values_of(samples, "scorewatch_alarm", kind="labels_stalled") == [0]
        recall = {
            basis: values_of(samples, "scorewatch_recall", basis=basis)[0]
            for basis in ("observed", "corrected", "estimated")
        }
        assert recall["corrected"] == pytest.approx(0.5, abs=0.05)
        assert min(recall["observed"], recall["estimated"]) > 0.6
        assert values_of(samples, "scorewatch_drift", measure="psi")[0] > 0
        wait_for(
            lambda: server.get("/v1/models/fraud/history").json()["change_points"],
            "a change point",
            pause=0.5,
        )
        assert sum(values_of(server.scrape(), "scorewatch_change_points_total")) > 0

        server.kill()
        server.start()
        cleared = server.request("POST", "/v1/models/fraud/alarms/accept", {"kind": "recall_drop"}).json()
        assert [found["since"] for found in cleared] == [alarm.to_dict()["since"]]
        assert values_of(server.scrape(), "scorewatch_alarm", kind="recall_drop") == [0]
