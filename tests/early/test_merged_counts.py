import numpy as np
import pytest
from msgspec.structs import replace

from benchmarks.early_warning.streams import MODEL
from scorewatch.analysis.alarms.state import AlarmState
from scorewatch.analysis.alarms.step import step
from scorewatch.analysis.reports.report import full_report
from scorewatch.counts.scope import read_query
from tests.cluster.in_memory import MemoryCluster
from tests.early.scenes import LATE, QUICK, at, replayed, scene
from tests.support.clock import Clock


def test_three_shards_merged_give_one_monitors_correction_and_alarm():
    stream = scene(200, {0: 0.8, 170: 0.5}, delays=LATE, per_minute=100)
    ids, labelled = np.arange(len(stream.times)), np.flatnonzero(stream.label_times <= at(200))
    cluster = MemoryCluster({"models": {MODEL: QUICK}}, Clock(at(200)), 3)
    cluster.send(MODEL, "predictions", {"id": ids, "score": stream.scores, "timestamp": stream.times})
    labels = {"id": labelled, "label": stream.actual[labelled], "timestamp": stream.label_times[labelled]}
    cluster.send(MODEL, "labels", labels)
    cluster.work()
    merged, single = cluster.snapshot(MODEL), replayed(stream, 200, QUICK)

    recall = full_report(merged, read_query("15m")).corrected["recall"]
    assert recall == single.report(window="15m").corrected["recall"]
    assert recall.value == pytest.approx(0.5, abs=0.1)
    alarms = [alarm for alarm in step(merged, AlarmState()).alarms if alarm.kind == "recall_drop"]
    # The history gives an alarm its id.
    assert alarms == [replace(own, id="") for own in single.alarms("recall_drop")] != []
