"""The same values in two types, or counted by two releases, are no drift. A real change still is."""

import lzma
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from scorewatch import Monitor
from tests.features import write_format_2
from tests.features.test_histograms import features_between
from tests.support.clock import DAY, Clock
from tests.support.monitors import monitor_with

RATES, FLAGS = np.tile([0.1, 0.2, 0.3, 0.7, 0.9, 1 / 3], 200), np.tile([True, False, False], 400)
HOURS = np.arange(1200) % 30
DAYS = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(1200) % 400, unit="D")
SAME = {
    "float32": (RATES, RATES.astype(np.float32)),
    "float32_as_a_list": (RATES, RATES.astype(np.float32).tolist()),
    "float16": (RATES, RATES.astype(np.float16)),
    "large": (RATES * 1e12, (RATES * 1e12).astype(np.float32)),
    "last_digit": (RATES, RATES * 3 / 3 + 1e-16),
    "flag": (FLAGS, FLAGS.astype(int)),
    "flag_as_a_float": (FLAGS.astype(float), FLAGS),
    "flag_as_a_code": (FLAGS, FLAGS.astype(int)),
    "rate_as_a_code": (RATES.round(1), RATES.round(1).astype(np.float32)),
    "duration": (HOURS.astype("timedelta64[h]"), [timedelta(hours=int(own)) for own in HOURS]),
    "duration_as_seconds": (pd.to_timedelta(HOURS, unit="h"), HOURS * 3600),
    "printed_duration": (HOURS * 3600, [str(timedelta(hours=int(own))) for own in HOURS]),
    "date": (DAYS, DAYS.date),
    "iso_date": (DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo"), DAYS.strftime("%Y-%m-%dT%H:%M:%SZ")),
}
CODES = ["flag_as_a_code", "rate_as_a_code"]
WRITTEN = 1_798_757_176


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_the_same_values_in_two_types(order):
    sides = ({name: pair[side] for name, pair in SAME.items()} for side in order)
    report = features_between(*sides, categorical=CODES)
    assert {name: own["psi"].value for name, own in report.features.items()} == dict.fromkeys(SAME, 0)
    assert not any("type changed" in note for note in report.notes)


def test_a_change_of_type_in_the_stream_raises_no_alarm_and_explains_nothing(tmp_path):
    clock = Clock()
    with monitor_with(clock, tmp_path, categorical=CODES, keep_rows="30d") as monitor:
        for day in range(11):
            features, ids = (
                {name: pair[day >= 9] for name, pair in SAME.items()},
                np.arange(1200) + 1200 * day,
            )
            monitor.log_predictions("m", ids, score=(RATES + FLAGS) / 2, features=features)
            clock.now += DAY
        assert [alarm.message for alarm in monitor.alarms() if alarm.feature] == []
        found = monitor.explain("m", window="2d").features
        assert {own.change for own in found} == {"It has not changed by more than chance."}
        assert max(own.impact for own in found) < 1e-6


def test_near_numbers_that_do_differ_stay_apart():
    before = {"code": np.tile([20260130, 20260133], 500), "rate": RATES[:1000], "flag": FLAGS[:1000]}
    after = {"code": before["code"] - 1, "rate": before["rate"] + 1e-5, "flag": 1 - before["flag"]}
    assert all(own["ks"].value > 0.15 for own in features_between(before, after).features.values())


@pytest.mark.parametrize(
    ("model", "undefined"), [("sent", {"zip", "born"}), ("logged", {"born"}), ("replayed", set())]
)
def test_features_of_format_2_show_no_drift_against_the_same_data(tmp_path, model, undefined):
    (tmp_path / "scorewatch.db").write_bytes(lzma.decompress(write_format_2.STORE.read_bytes()))
    frame = write_format_2.frame().drop(columns=["wait"] * (model == "sent"))
    scores, clock = frame.pop("score"), Clock(WRITTEN + 2 * DAY)
    config = {"models": {model: {"reference": {"start": WRITTEN - DAY, "end": WRITTEN + DAY}}}}
    # The second time, the old counts have been stored in today's format.
    for first in (10_000, 20_000):
        with Monitor(config, tmp_path, clock) as monitor:
            monitor.log_predictions(model, frame.index + first, score=scores, features=frame)
            clock.now += DAY
            report = monitor.report(model, window="2d")
            found = {name: own["psi"].value for name, own in report.features.items()}
            assert found == {name: None if name in undefined else pytest.approx(0) for name in frame}
            assert any("earlier release" in note for note in report.notes) == bool(undefined)
            assert [alarm.message for alarm in monitor.alarms() if alarm.feature] == []
    with Monitor(config, tmp_path, clock) as monitor:
        monitor.log_predictions(model, range(30_000, 36_000), score=0.5, features={"code": "205"})
        assert monitor.report(model, window="1h").features["code"]["psi"].value > 1
