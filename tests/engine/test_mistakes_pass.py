"""A mistake that fills a limit is refused with a way out, or does no harm."""

from contextlib import suppress

import numpy as np
import pytest

from scorewatch import InvalidEvent
from scorewatch.events import MAX_CLASSES
from tests.support.clock import Clock
from tests.support.monitors import monitor_with, reason_for

PETS = ["cat", "dog", "fox"]


def swap_ids_and_labels(monitor, batches=1):
    for part in np.array_split(np.arange(20_000), batches):
        with suppress(InvalidEvent):
            monitor.log_labels("m", [f"{PETS[n % 3]}{n}" for n in part], [f"request-{n}" for n in part])


@pytest.mark.parametrize("batches", [1, 4])
@pytest.mark.parametrize("restart", [False, True])
def test_orphan_labels_do_not_keep_real_classes_out(tmp_path, batches, restart):
    monitor = monitor_with(data_dir=tmp_path, task="multiclass")
    monitor.log_predictions("m", [1, 2], predicted=["cat", "dog"])
    monitor.log_labels("m", ["early", "earlier"], "owl")
    swap_ids_and_labels(monitor, batches)
    if restart:
        monitor.close()
        monitor = monitor_with(data_dir=tmp_path, task="multiclass")
    with monitor:
        monitor.log_label("m", 1, "elk")
        monitor.log_predictions("m", [3, "early", "new"], predicted=["fox", "cat", "cat"])
        monitor.log_labels("m", [2, 3], ["dog", "fox"])
        report = monitor.report("m")
    support = {name: own["support"].value for name, own in report.classes.items()}
    assert support == {"cat": 0, "dog": 1, "elk": 1, "fox": 1, "owl": 1}
    assert report.counts["pending"] == 1


def test_labels_that_come_first_are_not_kept_out_by_orphans():
    monitor = monitor_with(task="multiclass")
    swap_ids_and_labels(monitor)
    monitor.log_label("m", 1, "cat")
    monitor.log_prediction("m", 1, predicted="cat")
    assert monitor.report("m").confusion == {"cat": {"cat": 1}}


def test_the_limit_on_classes_names_a_way_out_that_works():
    monitor, ids = monitor_with(task="multiclass"), np.arange(MAX_CLASSES - 3)
    monitor.log_prediction("m", "real", scores={"cat": 0.7, "dog": 0.3})
    monitor.log_labels("m", ids, [f"c{n}" for n in ids])
    monitor.log_predictions("m", ids, predicted="mistake", version="bad")
    assert "delete_events" in reason_for(monitor.log_prediction, "m", "more", predicted="fox")
    monitor.delete_events("m", version="bad")
    monitor.log_prediction("m", "more", predicted="fox")
    monitor.log_labels("m", ["real", "more"], ["dog", "owl"])
    report = monitor.report("m")
    assert report.confusion == {"dog": {"cat": 1}, "owl": {"fox": 1}}
    assert report.metrics["top_k_accuracy@5"].value == 1


def test_an_orphan_label_does_not_become_the_negative_class():
    monitor = monitor_with(positive="spam")
    monitor.log_predictions("m", [1, 2], score=[0.9, 0.1])
    swap_ids_and_labels(monitor)
    monitor.log_labels("m", [1, 2], ["spam", "ham"])
    monitor.log_prediction("m", "cat0", score=0.1)
    assert monitor.report("m").confusion == {"tn": 1, "fp": 0, "fn": 0, "tp": 1}


def test_the_limit_on_versions_names_a_way_out_that_works():
    monitor = monitor_with(clock := Clock(), limits={"versions": 50})
    with suppress(InvalidEvent):
        monitor.log_predictions("m", range(100), score=0.5, version=[f"request-{n}" for n in range(100)])
    assert "delete_events" in reason_for(monitor.log_prediction, "m", "a", score=0.5, version="v2")
    monitor.delete_events("m", start=clock.now, end=clock.now + 1)
    monitor.log_prediction("m", "a", score=0.5, version="v2")
    assert monitor.report("m").versions == ["v2"]
