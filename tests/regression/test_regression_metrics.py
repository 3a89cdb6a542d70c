"""Regression's metrics against scikit-learn, numpy and exact fractions."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from sklearn import metrics as sk

from scorewatch import Client, ConfigError
from scorewatch.stats.exact_sums import ONE, digits_of, exact_squares, total
from tests.support.clock import DAY, Clock
from tests.support.monitors import monitor_with, reason_for, report_of, scrape, values
from tests.support.needs import data_file
from tests.support.servers import Server, values_of, wait_for

SCALES = [1e-6, 1e-3, 1, 1e3, 186_000, 1e9, 1e12]


def assert_matches(metrics, labels, predicted):
    found, is_kept = values(metrics), labels != 0
    expected = {
        "mae": sk.mean_absolute_error(labels, predicted),
        "mse": sk.mean_squared_error(labels, predicted),
        "rmse": sk.root_mean_squared_error(labels, predicted),
        "mape": sk.mean_absolute_percentage_error(labels[is_kept], predicted[is_kept]),
        "bias": np.mean(predicted - labels),
        "r2": sk.r2_score(labels, predicted),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-6, abs=0)
    for percent in (50, 90, 99):
        exact = np.percentile(np.abs(predicted - labels), percent)
        assert found[f"absolute_error_p{percent}"] == pytest.approx(exact, rel=0.008, abs=0)


def prices(scale, size=3000, seed=0):
    draw = np.random.default_rng(seed)
    labels = scale * draw.lognormal(0, 0.6, size)
    return labels, labels * draw.lognormal(0.02, 0.2, size)


@seed(0)
@settings(deadline=None, database=None)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=20))
def test_a_sum_of_any_floats_is_exact(numbers):
    places, digits = digits_of(np.array(numbers, np.float64))
    assert Fraction(total(places.ravel(), digits.ravel()), ONE) == sum(map(Fraction, numbers))


def test_squares_are_exact():
    numbers = prices(1e12, 200)[0]
    for number, square, rest in zip(numbers, *exact_squares(numbers), strict=True):
        assert Fraction(square) + Fraction(rest) == Fraction(number) ** 2


@pytest.mark.parametrize("scale", SCALES)
def test_every_scale_and_a_wild_label_that_is_corrected(scale):
    labels, predicted = prices(scale)
    clock = Clock()
    monitor = monitor_with(clock)
    monitor.log_predictions("m", range(len(labels)), value=predicted)
    monitor.log_labels("m", range(len(labels)), labels)
    before = monitor.report("m")
    assert before.task == "regression"
    assert_matches(before.metrics, labels, predicted)
    for wild in (1e30, -1e99, 1e-300, 0):
        clock.now += 1
        monitor.log_label("m", 7, wild)
        assert monitor.report("m").metrics != before.metrics
    monitor.log_label("m", 7, labels[7])
    after = monitor.report("m")
    assert (after.metrics, after.counts) == (before.metrics, before.counts)


@pytest.mark.parametrize(("mean", "spread"), [(1e12, 1), (1e9, 1e-3), (-1.7e9, 30), (1, 1e-9)])
def test_a_large_mean_with_a_small_variance(mean, spread):
    draw = np.random.default_rng(1)
    labels = mean + spread * draw.normal(size=2000)
    predicted = labels + spread * draw.normal(0.1, 0.5, 2000)
    assert_matches(report_of(labels, value=predicted).metrics, labels, predicted)


def test_hotel_prices_by_segment_and_version():
    frame = pd.read_parquet(data_file("hotel_bookings.parquet"))
    ids, labels = np.arange(len(frame)), frame["adr"].to_numpy(np.float64)
    versions = {
        "by-hotel": frame.groupby("hotel")["adr"].transform("median") + frame["adults"] * 9.5,
        "by-market": frame.groupby(["hotel", "market_segment"])["adr"].transform("median"),
    }
    monitor = monitor_with()
    monitor.log_labels("m", ids[::2], frame["adr"][::2])
    for version, predicted in versions.items():
        monitor.log_predictions("m", ids, value=predicted, version=version, segments=frame[["hotel"]])
    monitor.log_labels("m", ids[1::2], frame["adr"][1::2])
    for version, predicted in versions.items():
        for hotel in frame["hotel"].unique():
            own = (frame["hotel"] == hotel).to_numpy()
            report = monitor.report("m", version=version, segments={"hotel": hotel})
            assert_matches(report.metrics, labels[own], predicted.to_numpy(np.float64)[own])
            assert report.counts["zero_labels"] == (labels[own] == 0).sum() > 0


def test_the_intervals_cover_the_truth():
    draw, monitor, trials = np.random.default_rng(2), monitor_with(), 300
    errors = draw.laplace(0, 2, (trials, 400))
    ids, trial = np.arange(errors.size), np.repeat(np.arange(trials), 400)
    monitor.log_predictions("m", ids, value=100 + errors.ravel(), segments={"trial": trial})
    monitor.log_labels("m", ids, 100)
    reports = [monitor.report("m", segments={"trial": each}).metrics for each in range(trials)]
    truths = {
        "mae": 2,
        "mse": 8,
        "rmse": 8**0.5,
        "bias": 0,
        "mape": 0.02,
        "absolute_error_p90": 2 * np.log(10),
    }
    for name, truth in truths.items():
        assert 0.91 <= np.mean([own[name].low <= truth <= own[name].high for own in reports]) <= 0.99, name


def test_what_is_undefined_is_never_0():
    monitor = monitor_with()
    monitor.log_predictions("m", [1, 2], value=[3, -1])
    assert set(values(monitor.report("m").metrics).values()) == {None}
    monitor.log_labels("m", [1, 2], 0)
    report = monitor.report("m")
    assert [values(report.metrics)[name] for name in ("mae", "bias", "mape", "r2")] == [2, 1, None, None]
    assert "2 of 2 labels are 0, so mape is undefined." in report.notes
    assert values_of(scrape(monitor), "scorewatch_r2") == []


def test_a_perfect_model():
    found = values(report_of([1.5, 2, 3], value=[1.5, 2, 3]).metrics)
    assert found == dict.fromkeys(found, 0) | {"r2": 1}


def test_the_extremes_stay_finite():
    report = report_of([1e-49, 2e-49, -1e-49], value=[1e100, -1e100, 0])
    numbers = [each for metric in report.to_dict()["metrics"].values() for each in metric.values()]
    assert np.isfinite(np.array(numbers, np.float64)).all()


def test_settled_waits_for_the_horizon():
    clock = Clock()
    monitor = monitor_with(clock, horizon="2d")
    monitor.log_predictions("m", [1, 2], value=10, timestamp=[clock.now - 3 * DAY, clock.now])
    monitor.log_labels("m", [1, 2], [14, "11.0"])
    report = monitor.report("m")
    assert (report.metrics["mae"].value, report.settled["mae"].value) == (2.5, 4)
    assert (report.corrected, report.estimated) == (report.observed, {})


@pytest.mark.parametrize("label", ["cheap", True, "nan", "inf", 1e300, [1, 2], {"a": 1}])
def test_a_label_that_is_no_number_is_refused(label):
    monitor = monitor_with()
    monitor.log_prediction("m", 1, value=1)
    assert "regression model" in reason_for(monitor.log_label, "m", 1, label)


def test_an_event_of_another_task_is_refused():
    monitor = monitor_with()
    monitor.log_prediction("m", 1, value=1)
    monitor.log_prediction("binary", 1, score=1)
    assert "give `value`" in reason_for(monitor.log_prediction, "m", 2, score=0.5)
    assert "binary model" in reason_for(monitor.log_prediction, "binary", 2, value=0.5)
    assert "finite" in reason_for(monitor.log_prediction, "m", 2, value=np.nan)
    assert "within" in reason_for(monitor.log_prediction, "m", 2, value=1e300)
    with pytest.raises(ConfigError, match="no missing_label"):
        monitor_with(task="regression", missing_label=0)


def test_through_a_spool_and_http_and_a_kill(tmp_path):
    labels, predicted = prices(1e9, 1200)
    server = Server(tmp_path / "server")
    with Client(server.url, spool_dir=tmp_path / "spool") as early:
        early.log_predictions("m", range(1000), value=predicted[:1000])
        for id in range(1000, 1100):
            early.log_prediction("m", id, value=predicted[id])
        early.close(timeout=0)
    with server, Client(server.url, spool_dir=tmp_path / "spool") as client:
        rows = [{"id": id, "value": predicted[id]} for id in range(1100, 1200)]
        assert server.post("m", "predictions", rows).json()["accepted"] == 100
        client.log_labels("m", range(1200), labels)
        assert client.flush()
        wait_for(lambda: client.report("m").counts["labelled"] == 1200, "the spool")
        server.kill()
        server.start()
        assert_matches(client.report("m").metrics, labels, predicted)
