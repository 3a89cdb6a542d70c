"""The benchmark's scenarios, on a few seeds and with fewer looks."""

import numpy as np

from benchmarks.early_warning import car_loan, late_labels, prompt_labels
from benchmarks.early_warning.late_labels import FALL, MAIN, SLOW_POSITIVES
from tests.support.needs import data_file


def test_late_labels():
    # Every fifth day meets each day of the week, the spike and the fall.
    runs = [late_labels.run(MAIN, 0, range(50, 100, 5))]
    assert late_labels.mean_error(runs, "recall", "corrected") <= 0.025
    assert late_labels.mean_error(runs, "recall", "labels so far") > 0.15
    assert late_labels.coverage(runs) >= 0.9
    assert late_labels.days_to_alarm(runs)[0] <= 8
    assert late_labels.early_alarms(runs) == [set()]


def test_labels_for_positives_only_whether_slow_or_nightly():
    for name, most in ((SLOW_POSITIVES, 0.03), ("nightly batch", 0.01)):
        runs = [late_labels.run(name, 1, [55, 62, FALL + 12])]
        assert late_labels.mean_error(runs, "precision", "corrected") <= most
        assert late_labels.mean_error(runs, "precision", "labels so far") > 0.5


def test_prompt_labels_are_as_quick_as_adwin():
    delays = [prompt_labels.delay_to_alarm(seed) for seed in range(12)]
    assert np.mean([run["scorewatch"] for run in delays]) <= np.mean([run["river ADWIN"] for run in delays])


def test_a_steady_stream_is_quiet():
    assert prompt_labels.false_alarms(0, 100_000, positives_a_look=1000)["scorewatch"] == 0


def test_the_car_loans_alarm_after_their_fall_and_not_before():
    files = (data_file(f"car_loan_{part}.csv.gz") for part in ("predictions", "labels"))
    first = car_loan.first_alarms(car_loan.stream_from(*files), rows_a_look=5000)
    assert all(row > car_loan.FALL_ROW for row, _ in first.values())
    assert {"recall_drop", "precision_drop"} <= first.keys()
