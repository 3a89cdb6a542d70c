"""The alarms on features, and the features that other alarms name."""

import numpy as np
import pytest

from tests.features.traffic import Traffic, harmless_drift, stuck_beside_harmless, stuck_income
from tests.support.clock import DAY, NEW_YEAR, Clock
from tests.support.monitors import monitor_with, scrape


def started(days=15, data_dir=None, **settings):
    clock = Clock()
    traffic = Traffic(monitor_with(clock, data_dir, **settings), clock)
    traffic.run(days)
    return traffic


def on_features(traffic):
    return [(alarm.kind, alarm.feature) for alarm in traffic.monitor.alarms() if alarm.feature]


def nulled(features):
    features["income"][::3] = np.nan


def test_the_stuck_feature_is_named_while_harmless_ones_drift_further():
    traffic = started()
    assert traffic.monitor.alarms() == []
    began = traffic.clock.now
    traffic.run(1, stuck_beside_harmless)
    features = traffic.monitor.report("m", window="24h").features
    assert features["noise"]["psi"].value > features["income"]["psi"].value
    assert features["income"]["impact"].value > 10 * features["noise"]["impact"].value
    alarms = {alarm.kind: alarm for alarm in traffic.monitor.alarms()}
    assert on_features(traffic) == [("feature_drift", "income")]
    assert alarms["feature_drift"].since.timestamp() == began
    for kind in ("recall_drop", "score_drift"):
        assert "The likeliest cause is feature 'income': it is 60,000 in 50%" in alarms[kind].message
        assert "noise" not in alarms[kind].message
    firing = [labels for name, labels, _ in scrape(traffic.monitor) if name == "scorewatch_alarm_value"]
    assert {"kind": "feature_drift", "where": "feature income"}.items() <= firing[-1].items()
    traffic.run(1, harmless_drift)
    assert on_features(traffic) == []


def test_the_same_fault_fires_again_later():
    traffic = started()
    for fault, expected in [(stuck_income, 1), (None, 0), (None, 0), (stuck_income, 1)]:
        traffic.run(1, fault)
        assert len(on_features(traffic)) == expected


def test_a_feature_goes_missing_outlasts_a_restart_and_comes_back(tmp_path):
    traffic = started(9, tmp_path)
    traffic.run(1, nulled)
    (alarm,) = [alarm for alarm in traffic.monitor.alarms() if alarm.feature]
    assert (alarm.kind, alarm.feature, alarm.value, alarm.reference) == ("feature_missing", "income", 0.33, 0)
    traffic.monitor.close()
    with monitor_with(traffic.clock, tmp_path) as traffic.monitor:
        assert alarm in traffic.monitor.alarms()
        traffic.run(1)
        assert on_features(traffic) == []


def test_a_renamed_category_is_told_in_words():
    def renamed(features):
        features["channel"][features["channel"] == "dealer"] = "DEALER"

    traffic = started(9)
    traffic.run(1, renamed)
    (alarm,) = [alarm for alarm in traffic.monitor.alarms() if alarm.feature]
    assert "it is 'DEALER' in" in alarm.message and "'dealer' went from 29% to 0%" in alarm.message


def test_accepting_makes_the_new_values_the_reference():
    traffic = started(9)
    traffic.run(2, stuck_income)
    assert [alarm.feature for alarm in traffic.monitor.accept_alarms("m", kind="feature_drift")] == ["income"]
    traffic.run(3, stuck_income)
    assert on_features(traffic) == []


def test_a_new_version_is_compared_with_the_one_before():
    traffic = started(9)
    traffic.run(1, stuck_income, version="v2")
    assert [(own.version, own.feature) for own in traffic.monitor.alarms() if own.feature] == [
        ("v2", "income")
    ]


def test_a_total_break_fires_on_the_first_day():
    traffic = started(0.5)
    traffic.run(0.25, stuck_income)
    assert on_features(traffic) == [("feature_drift", "income")]


def test_starting_to_log_features_is_no_alarm():
    clock = Clock()
    traffic = Traffic(monitor_with(clock), clock)
    scores = traffic.scores(traffic.features(5000))
    traffic.monitor.log_predictions(
        "m", range(-5000, 0), score=scores, timestamp=np.linspace(-9 * DAY, -1, 5000) + clock.now
    )
    traffic.run(2)
    assert on_features(traffic) == []


@pytest.mark.parametrize("version", [None, "training"])
def test_training_data_is_the_reference_from_the_first_day(version):
    def richer(features):
        features["income"] *= 1.6

    traffic = started(0, reference={"start": NEW_YEAR, "end": NEW_YEAR + DAY})
    traffic.run(1, version=version)
    traffic.clock.now += 100 * DAY
    traffic.run(1, richer)
    assert on_features(traffic) == [("feature_drift", "income")]
    assert traffic.monitor.report("m", window="24h").features["income"]["psi"].value > 0.5


@pytest.mark.ci
def test_a_weekly_rhythm_is_no_drift_and_hides_no_fault():
    def weekend(features):
        features["income"] *= 1.8
        features["noise"][::4] = np.nan

    traffic = started(0)
    for day in range(23):
        traffic.run(1, weekend if day % 7 >= 5 else None)
        assert on_features(traffic) == [], day
    traffic.run(1, stuck_beside_harmless)
    assert on_features(traffic) == [("feature_drift", "income")]


@pytest.mark.parametrize("comes_back", [True, False])
def test_a_first_day_that_differs_is_a_reference_only_if_it_never_recurs(comes_back):
    def richer(features):
        features["income"] *= 1.8

    traffic = started(0)
    for day in range(11):
        traffic.run(1, richer if day == 0 or (comes_back and day == 7) else None, labels=False)
    assert on_features(traffic) == [("feature_drift", "income")] * (not comes_back)
