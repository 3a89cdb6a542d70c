"""The benchmark's scenarios, on a few seeds and with fewer looks."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.early_warning import car_loan, late_labels, prompt_labels, real_streams
from benchmarks.early_warning.late_labels import FALL, MAIN, SLOW_POSITIVES
from tests.support.needs import data_file


@pytest.mark.ci
def test_late_labels():
    # Every fifth day meets each day of the week, the spike and the fall.
    runs = [late_labels.run(MAIN, 0, range(50, 100, 5))]
    assert late_labels.mean_error(runs, "recall", "corrected") <= 0.025
    assert late_labels.mean_error(runs, "recall", "labels so far") > 0.15
    assert late_labels.coverage(runs) >= 0.9
    assert late_labels.days_to_alarm(runs)[0] <= 8
    assert late_labels.early_alarms(runs) == [set()]


@pytest.mark.ci
def test_labels_for_positives_only_whether_slow_or_nightly():
    for name, most in ((SLOW_POSITIVES, 0.03), ("nightly batch", 0.01)):
        runs = [late_labels.run(name, 1, [55, 62, FALL + 12])]
        assert late_labels.mean_error(runs, "precision", "corrected") <= most
        assert late_labels.mean_error(runs, "precision", "labels so far") > 0.5


@pytest.mark.slow
def test_prompt_labels_are_as_quick_as_adwin():
    delays = [prompt_labels.delay_to_alarm(seed) for seed in range(12)]
    assert np.mean([run["scorewatch"] for run in delays]) <= np.mean([run["river ADWIN"] for run in delays])


@pytest.mark.slow
def test_a_steady_stream_is_quiet():
    assert prompt_labels.false_alarms(0, 100_000, positives_a_look=1000)["scorewatch"] == 0


@pytest.mark.slow
def test_the_car_loans_alarm_after_their_fall_and_not_before():
    files = (data_file(f"car_loan_{part}.csv.gz") for part in ("predictions", "labels"))
    first = car_loan.first_alarms(stream := car_loan.stream_from(*files), rows_a_look=5000)
    assert all(row > car_loan.FALL_ROW for row, _ in first.values())
    for kind in ("recall_drop", "precision_drop"):
        assert abs(first[kind][1].since.timestamp() - stream.times[car_loan.FALL_ROW]) < 7 * 86400


def real_run(name, days_a_look, **days):
    setup = replace(real_streams.STREAMS[name], days_a_look=days_a_look)
    folder = data_file(f"late_labels/{setup.file}.parquet").parents[1]
    return real_streams.run(real_streams.read_stream(folder, setup, **days), setup)


@pytest.mark.ci
def test_the_hotels_slow_decay_is_found_against_its_true_level():
    pages = real_run("hotel", 30).pages
    assert all(page.is_true and abs(page.alarm.reference - page.before) <= 0.07 for page in pages)
    assert f"{pages[-1].alarm.since:%Y-%m}" == "2017-02"


@pytest.mark.parametrize(
    "name", [pytest.param("covid_steady", marks=pytest.mark.ci), "covid_steady, bare dates"]
)
def test_real_delays_that_drift_are_corrected_for_and_raise_no_alarm(name):
    result = real_run(name, 12, first_day=150, last_day=350)
    assert result.error("corrected") <= 0.025 < result.error("labels so far")
    assert np.mean(result.covered) >= 0.9
    assert result.pages == []


@pytest.mark.slow
def test_a_recall_that_wanders_raises_true_alarms_and_its_collapse_is_announced():
    result, days = real_streams.run_wandering(0, days=420)
    assert all(page.is_true for page in result.pages)
    assert days <= 21
