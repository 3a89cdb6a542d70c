import numpy as np
import pytest

from scorewatch import Monitor
from tests.support.clock import MINUTE, NEW_YEAR, Clock

COUNT = 24_000
TIMES = NEW_YEAR - 120 * MINUTE + (np.arange(COUNT) + 0.5) * 120 * MINUTE / COUNT
LATER = TIMES > NEW_YEAR - 40 * MINUTE


def alarms_of(labels, label_times=TIMES, settings=None, **outputs):
    monitor = Monitor({"models": {"m": settings or {}}}, clock=Clock())
    monitor.log_predictions("m", np.arange(len(labels)), timestamp=TIMES[: len(labels)], **outputs)
    rows = np.flatnonzero(label_times <= NEW_YEAR)
    monitor.log_labels("m", rows, [labels[row] for row in rows], timestamp=label_times[rows])
    return monitor.alarms()


def classified(classes, recall_of):
    rng = np.random.default_rng(0)
    actual = rng.integers(0, classes, COUNT)
    is_right = rng.random(COUNT) < recall_of(actual)
    predicted = np.where(is_right, actual, (actual + rng.integers(1, classes, COUNT)) % classes)
    return np.char.mod("c%d", actual), np.char.mod("c%d", predicted), is_right


def slower_when(is_good):
    return TIMES + is_good * np.random.default_rng(1).uniform(0, 30 * MINUTE, COUNT)


def test_one_class_of_many_is_named():
    actual, predicted, _ = classified(40, lambda actual: np.where(LATER & (actual == 3), 0.5, 0.9))
    (alarm,) = alarms_of(actual, predicted=predicted)
    assert (alarm.kind, alarm.class_name) == ("recall_drop", "c3")
    assert (alarm.reference, alarm.value) == pytest.approx((0.9, 0.5), abs=0.08)
    assert "class 'c3'" in alarm.message


def test_a_fall_in_every_class_is_a_fall_in_accuracy_with_a_bounded_list():
    actual, predicted, _ = classified(40, lambda actual: np.where(LATER, 0.5, 0.9))
    found = [alarm.kind for alarm in alarms_of(actual, predicted=predicted)]
    assert (found.count("accuracy_drop"), found.count("recall_drop")) == (1, 10)


@pytest.mark.parametrize(
    ("fallen", "found"), [([3, 4], ["c4"]), (range(40), [])], ids=["one class", "with accuracy"]
)
def test_accepting_a_class_leaves_the_others_their_references_unless_accuracy_fell(fallen, found):
    last = TIMES > NEW_YEAR - 20 * MINUTE
    actual, predicted, _ = classified(
        40, lambda actual: np.where(np.isin(actual, fallen) & np.where(actual == 4, last, LATER), 0.6, 0.95)
    )
    monitor = Monitor(clock=Clock())

    def log(rows):
        monitor.log_predictions("m", rows, predicted=predicted[rows], timestamp=TIMES[rows])
        monitor.log_labels("m", rows, actual[rows], timestamp=TIMES[rows])

    log(np.flatnonzero(~last))
    assert monitor.accept_alarms("m")
    log(np.flatnonzero(last))
    assert [alarm.class_name for alarm in monitor.alarms()] == found


def test_the_floor_is_by_class():
    actual, predicted, _ = classified(4, lambda actual: np.where(actual == 1, 0.6, 0.9))
    (alarm,) = alarms_of(actual, settings={"alarms": {"recall_floor": 0.7}}, predicted=predicted)
    assert (alarm.kind, alarm.class_name) == ("recall_floor", "c1")


def test_accuracy_in_one_segment():
    shops = np.arange(COUNT) % 20
    actual, predicted, _ = classified(3, lambda actual: np.where(LATER & (shops == 5), 0.65, 0.9))
    (alarm,) = alarms_of(actual, predicted=predicted, segments={"shop": shops})
    assert (alarm.kind, alarm.segment) == ("accuracy_drop", {"shop": "5"})


def test_complaints_that_come_before_praise_are_no_fall():
    actual, predicted, is_right = classified(4, lambda actual: 0.8)
    assert alarms_of(actual, slower_when(is_right), predicted=predicted) == []


@pytest.mark.parametrize(("fallen", "named"), [(0.8, set()), (0.5, {"c1"})])
def test_a_silent_class_waits_for_the_horizon_and_the_others_do_not(fallen, named):
    actual, predicted, _ = classified(3, lambda actual: np.where(LATER & (actual == 1), fallen, 0.8))
    settings = {"missing_label": "c0", "horizon": "1h"}
    alarms = alarms_of(actual, np.where(actual == "c0", np.inf, TIMES), settings, predicted=predicted)
    assert {alarm.class_name for alarm in alarms} == named


def ranked(chance_of_next_place):
    places = np.minimum(np.random.default_rng(0).geometric(1 - chance_of_next_place, COUNT) - 1, 11)
    return [[int(place)] for place in places], [list(range(10))] * COUNT, places


def test_ndcg_falls():
    labels, rankings, places = ranked(np.where(LATER, 0.6, 0.5))
    (alarm,) = alarms_of(labels, ranking=rankings)
    ndcg = (places < 10) / np.log2(places + 2)
    assert alarm.kind == "ndcg_drop"
    assert (alarm.reference, alarm.value) == pytest.approx(
        (ndcg[~LATER].mean(), ndcg[LATER].mean()), abs=0.005
    )
    assert alarm.message.startswith("NDCG@10 ")


def test_good_rankings_that_are_judged_later_are_no_fall():
    labels, rankings, places = ranked(0.6)
    assert alarms_of(labels, slower_when(places <= 2), ranking=rankings) == []
