"""A mistake that fills a limit does not lock a model out."""

from contextlib import suppress

import numpy as np
import pytest

from scorewatch import InvalidEvent, Monitor, Overloaded
from scorewatch.events import MAX_CLASSES
from tests.support.clock import DAY, HOUR, Clock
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
        monitor.log_predictions("m", [3, "early", "cat0"], predicted=["fox", "cat", "cat"])
        monitor.log_labels("m", [2, 3], ["dog", "fox"])
        report = monitor.report("m")
    support = {name: own["support"].value for name, own in report.classes.items()}
    assert support == {"cat": 0, "dog": 1, "elk": 1, "fox": 1, "owl": 1}
    assert report.counts["pending"] == 1


def test_the_classes_of_expired_labels_make_room_for_labels_that_come_first():
    monitor = monitor_with(clock := Clock(), task="multiclass")
    swap_ids_and_labels(monitor)
    assert "16,384" in reason_for(monitor.log_label, "m", 1, "cat")
    clock.now += 9 * DAY
    monitor.log_label("m", 1, "cat")
    monitor.log_prediction("m", 1, predicted="cat")
    assert list(monitor.report("m").classes) == ["cat"]


def test_classes_that_are_counted_are_never_given_up():
    monitor, ids = monitor_with(task="multiclass"), np.arange(MAX_CLASSES - 1)
    monitor.log_labels("m", ids, [f"c{n}" for n in ids])
    monitor.log_predictions("m", ids, predicted="c0")
    monitor.log_prediction("m", "last", predicted="last")
    assert "16,384" in reason_for(monitor.log_prediction, "m", "more", predicted="more")


def test_an_orphan_label_does_not_become_the_negative_class():
    monitor = monitor_with(positive="spam")
    monitor.log_predictions("m", [1, 2], score=[0.9, 0.1])
    swap_ids_and_labels(monitor)
    monitor.log_labels("m", [1, 2], ["spam", "ham"])
    monitor.log_prediction("m", "cat0", score=0.1)
    assert monitor.report("m").confusion == {"tn": 1, "fp": 0, "fn": 0, "tp": 1}


def test_a_typo_does_not_displace_the_labels_that_came_first():
    monitor = monitor_with(positive="spam")
    monitor.log_labels("m", range(100), "ham")
    monitor.log_prediction("m", "x", score=0.1)
    assert "third class" in reason_for(monitor.log_label, "m", "x", "hamm")
    monitor.log_predictions("m", range(100), score=0.1)
    assert monitor.report("m").confusion["tn"] == 100


def send_request_ids(monitor, first, count, each=1):
    ids = np.arange(first, first + count * each)
    with suppress(InvalidEvent):
        monitor.log_predictions("m", ids, score=0.5, version=[f"request-{n // each}" for n in ids])


def predictions_of(monitor, version):
    return monitor.report("m", version=version).counts["predictions"]


@pytest.mark.parametrize("each", [1, 10])
def test_request_ids_as_versions_do_not_block_a_real_one(each):
    monitor = monitor_with()
    send_request_ids(monitor, 0, 3_000, each)
    monitor.log_predictions("m", [f"real-{n}" for n in range(50)], score=0.5, version="v2")
    assert predictions_of(monitor, "v2") == 50
    send_request_ids(monitor, 10**6, 3_000, each)
    assert len(monitor.report("m").versions) == 2_001


def test_a_real_version_that_sends_one_prediction_at_a_time_gets_in():
    monitor = monitor_with(clock := Clock(), limits={"versions": 50})
    send_request_ids(monitor, 0, 100)
    assert "limits.versions" in reason_for(monitor.log_prediction, "m", "a", score=0.5, version="v2")
    monitor.log_prediction("m", "b", score=0.5, version="v2")
    clock.now += HOUR
    monitor.log_prediction("m", "c", score=0.5, version="v3")
    assert (predictions_of(monitor, "v2"), predictions_of(monitor, "v3")) == (1, 1)


def test_a_slow_trickle_of_request_ids_leaves_room_and_the_versions_stay_bounded():
    monitor = monitor_with(clock := Clock(), limits={"versions": 20})
    for number in range(100):
        clock.now += HOUR
        send_request_ids(monitor, number, 1)
    monitor.log_predictions("m", ["a", "b", "c"], score=0.5, version="v2")
    for number in range(1, 100):
        send_request_ids(monitor, 1_000 * number, 1, each=10)
    assert predictions_of(monitor, "v2") == 3
    assert len(monitor.report("m").versions) <= 2 * 20


def fill(monitor, model, log="log_predictions", first=0):
    """How many events get in, 50 at a time."""
    for count in range(0, 10_000, 50):
        try:
            ids = range(first + count, first + count + 50)
            if log == "log_labels":
                monitor.log_labels(model, ids, 1)
            else:
                monitor.log_predictions(model, ids, score=0.5)
        except Overloaded:
            return count
    pytest.fail("nothing was turned away")


@pytest.mark.parametrize("mistake", ["log_predictions", "log_labels"])
def test_one_model_cannot_use_all_of_held_events(mistake):
    monitor = Monitor({"limits": {"held_events": 1_000}}, clock=Clock())
    assert 1_000 <= fill(monitor, "greedy", mistake) <= 1_100
    monitor.log_predictions("modest", range(100), score=0.9)
    monitor.log_labels("modest", range(100), 1)
    assert monitor.report("modest").confusion["tp"] == 100
    with pytest.raises(Overloaded, match="'greedy' holds"):
        monitor.log_prediction("greedy", "more", score=0.5)


def test_the_others_take_the_room_as_a_greedy_models_events_expire_within_a_bound():
    monitor = Monitor({"limits": {"held_events": 1_000}}, clock=(clock := Clock()))
    assert fill(monitor, "first") == 1_000
    clock.now += DAY
    assert fill(monitor, "second") + fill(monitor, "third") == 250
    clock.now += 6 * DAY + HOUR
    assert fill(monitor, "first", first=10**6) == 750
    assert fill(monitor, "second", first=10**6) == 250
