"""What needs no browser."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from scorewatch import Monitor
from scorewatch.counts.scope import scope_of
from scorewatch.page import figures, wording
from scorewatch.page.address import Address
from scorewatch.page.breakdowns import weakness
from scorewatch.page.features import feature_panel
from scorewatch.page.live import model_page
from scorewatch.results import Metric
from tests.page.sample import NOW
from tests.support.needs import data_file
from tests.support.services import DirectService


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (None, "—"),
        (0, "0.000"),
        (1, "1.000"),
        (0.9999994, "0.9999994"),
        (2e-5, "0.000020"),
        (1234.2, "1,234"),
    ],
)
def test_a_number_never_passes_for_nothing_or_for_perfect(value, text):
    assert figures.number(value) == text


@pytest.mark.parametrize(
    ("column", "texts"),
    [
        ([9079.2, 93.029], ["9,079", "93"]),
        ([93.029, 9.079], ["93.03", "9.08"]),
        ([1.41e9, 638037483], ["1,410,000,000", "638,037,483"]),
        ([3e18, -2e14], ["3.00e+18", "−2.00e+14"]),
        ([0.9, 0.0002, 0.9998, 1, None], ["0.900", "<0.001", ">0.999", "1.000", "—"]),
        ([0.00123, 0.0002], ["0.0012", "0.0002"]),
    ],
)
def test_a_column_has_one_precision(column, texts):
    assert list(map(figures.format_for(column).number, column)) == texts


def test_a_percentage_never_passes_for_none_or_for_all():
    assert [figures.percent(part, 10_000) for part in (0, 1, 9_999, 10_000)] == [
        "0%",
        "0.01%",
        "99.99%",
        "100%",
    ]
    assert figures.percent(0, 0) == "—"


def test_a_sentence_keeps_a_name_that_is_a_time():
    text = "version '1970-01-02T00:00:00Z' fell since 1970-01-02T03:04:05Z."
    assert wording.sentence(text, now=100_000) == "Version '1970-01-02T00:00:00Z' fell since 03:04:05."


def test_a_period_that_ends_today_keeps_its_dates():
    text = "The reference is 1970-01-01T00:00:00Z to 1970-01-03T00:00:00Z."
    assert wording.sentence(text, now=180_000) == "The reference is 1970-01-01 to 1970-01-02."


def test_a_few_unlucky_labels_do_not_make_the_worst_segment():
    sure, unlucky, fine = Metric(0.6, 0.55, 0.65), Metric(0.0, 0.0, 0.85), Metric(0.9, 0.88, 0.92)
    ranked = sorted([Metric(None), fine, unlucky, sure], key=lambda own: weakness(own, Metric(0.8)))
    assert ranked == [sure, unlucky, fine, Metric(None)]


def test_the_histogram_of_any_feature_adds_up():
    random, size, now = np.random.default_rng(0), 1_000, NOW
    is_late = np.arange(size) >= size / 2
    features = {
        "id": [f"u{number}" for number in range(size)],
        "constant": [7] * size,
        "flag": random.random(size) < 0.5,
        "epoch": 1.7e9 + random.random(size),
        "tiny": random.normal(0, 1e-200, size),
        "huge": random.choice([-1.7e308, 1.7e308], size),
        "gone": np.where(is_late, np.nan, random.random(size)),
        "new": np.where(is_late, random.random(size), np.nan),
        "retyped": ["n/a" if late and number % 2 else number % 9 for number, late in enumerate(is_late)],
    }
    service = DirectService(clock=lambda: now)
    times = np.where(is_late, now - 60, now - 7200)
    service.log_predictions("m", range(size), score=random.random(size), features=features, timestamp=times)
    status = service.evaluator.evaluate("m")
    for name, window in product(features, ("1h", "all")):
        address = Address("m", window, feature=name)
        assert f'data-feature="{name}"' in model_page(status, address)
        bars = feature_panel(scope_of(status.snapshot, address.query()), None, name).details[0].bars
        assert sum(bar.since for bar in bars) == pytest.approx(1)
        assert len({bar.values for bar in bars}) == len(bars), bars


def test_the_car_loans_by_calendar_month():
    files = (pd.read_csv(data_file(f"car_loan_{part}.csv.gz")) for part in ("predictions", "labels"))
    rows = pd.merge(*files, on="id").query("'2019-03' <= timestamp < '2019-05'")
    monitor = Monitor({"defaults": {"retention": "30000d"}}, clock=lambda: NOW)
    monitor.log_predictions("loans", rows.id, predicted=rows.y_pred, timestamp=rows.timestamp)
    monitor.log_labels("loans", rows.id, rows.repaid)
    points = monitor.history("loans", step="1mo").points
    assert {f"{own.start:%Y-%m-%d}": round(own.metrics["recall"].value, 3) for own in points} == {
        "2019-03-01": 0.926,
        "2019-04-01": 0.906,
    }
