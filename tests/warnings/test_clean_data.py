"""No warning on the public data sets, nor in the demo."""

import numpy as np
import pandas as pd
import pytest

from scorewatch import Monitor
from scorewatch.demo import traffic
from tests.support.clock import Clock
from tests.support.monitors import monitor_with, report_of
from tests.support.needs import data_file


@pytest.mark.parametrize("name", ["hotel", "covid_ages", "covid_steady", "dengue_steady"])
def test_streams_with_late_labels(name):
    frame = pd.read_parquet(data_file(f"late_labels/{name}.parquet")).head(60_000)
    monitor = monitor_with(**({} if name == "hotel" else {"missing_label": 0}))
    monitor.log_predictions("m", frame["id"], predicted=frame["predicted"], score=frame.get("score"))
    labelled = frame.dropna(subset="label")
    monitor.log_labels("m", labelled["id"], labelled["label"])
    assert monitor.report("m").warnings == []


def test_hotel_prices():
    frame = pd.read_parquet(data_file("hotel_bookings.parquet"))
    assert report_of(frame["adr"], value=frame.groupby("hotel")["adr"].transform("mean")).warnings == []


@pytest.mark.ci
def test_the_demo_before_and_after_its_fault():
    clock = Clock()
    monitor = Monitor(traffic.CONFIG, clock=clock)
    feeds = [traffic.Traffic(own, monitor, clock.now, seed) for seed, own in enumerate(traffic.scenarios())]
    for second in np.arange(0, 120, 30):
        for feed in feeds:
            feed.play_to(clock.now)
            feed.fault_at = min(feed.fault_at, clock.now) if second else feed.fault_at
        for model in traffic.CONFIG["models"]:
            for window in traffic.WINDOWS:
                assert monitor.report(model, window=window).warnings == [], (model, window)
        clock.now += 30
