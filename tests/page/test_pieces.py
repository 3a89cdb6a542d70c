"""What needs no browser."""

import re
import time
from html import unescape
from itertools import product

import numpy as np
import pandas as pd
import pytest

from scorewatch import Client, Monitor
from scorewatch.counts.scope import scope_of
from scorewatch.page import assets, figures, wording
from scorewatch.page.address import Address
from scorewatch.page.breakdowns import weakness
from scorewatch.page.features import feature_panel
from scorewatch.page.fleet import MODELS_A_PAGE
from scorewatch.page.live import model_page
from scorewatch.results import Metric
from tests.support.needs import data_file
from tests.support.servers import Server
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


def test_nor_does_a_percentage():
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


def test_a_few_unlucky_labels_do_not_make_the_worst_segment():
    sure, unlucky, fine = Metric(0.6, 0.55, 0.65), Metric(0.0, 0.0, 0.85), Metric(0.9, 0.88, 0.92)
    ranked = sorted([Metric(None), fine, unlucky, sure], key=lambda own: weakness(own, Metric(0.8)))
    assert ranked == [sure, unlucky, fine, Metric(None)]


def test_the_page_is_no_part_of_the_api(sample):
    assert "/" not in sample[0].get("/openapi.json").json()["paths"]


def test_assets_are_kept_only_under_their_own_links(sample):
    server, _ = sample
    links = [unescape(link) for link in re.findall(r'"(\?asset=[^"]+)"', server.get("/").data.decode())]
    assert len(links) == len(assets.NAMES)
    for link in links:
        plain, packed = (
            server.request("GET", f"/{link}", headers={"Accept-Encoding": way})
            for way in ("identity", "gzip")
        )
        assert packed.headers["Content-Encoding"] == "gzip"
        assert plain.data == packed.data
        assert "immutable" in packed.headers["Cache-Control"]
    assert server.get("/", asset="live.js", v="older").headers["Cache-Control"] == "no-store"
    assert server.get("/", asset="missing.js").status == 404


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ({"model": "nobody"}, 404),
        ({"model": "pets", "segment": "no colon"}, 400),
        ({"model": "pets", "start": "2020-01-02", "end": "2020-01-01"}, 400),
        ({"model": "pets", "start": "2020-01-01", "window": "1d"}, 200),
        ({"model": "pets", "start": "2090-01-01"}, 200),
        ({"model": "pets", "window": "70000d"}, 200),
        ({"model": "pets", "segment": "no:such"}, 200),
        ({"model": "pets", "utm_source": "chat"}, 200),
        ({"model": "pets", "metric": "rmse"}, 400),
        ({"model": "pets", "metric": "recall:dog"}, 400),
        ({"model": "pets", "metric": "log_loss:猫"}, 400),
        ({"model": "pets", "metric": "log_loss", "page": "7"}, 200),
        ({"model": "prices", "metric": "bias"}, 200),
        ({"model": "pets", "threshold": "high"}, 400),
        ({"model": "pets", "step": "often"}, 400),
        ({"model": "pets", "before": "2020-01-01"}, 400),
        ({"model": "pets", "before": "2020-01-01/2020-01-02"}, 200),
        ({"model": "pets", "start": "2021-01-01", "before": "2022-01-01/2022-01-02"}, 400),
        ({"version": "v2"}, 400),
        ({"page": "-3"}, 200),
        ({"page": "9" * 5000}, 200),
    ],
)
def test_a_link_made_by_hand_gets_a_page(sample, query, status):
    reply = sample[0].get("/", **query)
    assert (reply.status, reply.headers["Content-Type"]) == (status, "text/html; charset=utf-8")


def test_a_long_list_has_pages(tmp_path):
    names = [f"m{number:02}" for number in range(MODELS_A_PAGE + 2)]
    with Server(tmp_path) as server:
        with Client(server.url, "") as client:
            for name in names:
                client.log_prediction(name, 1, score=0.5)
            assert client.flush(120)
        pages = [
            re.findall(r'href="\?model=(\w+)"', server.get("/", page=page).data.decode()) for page in "12"
        ]
    assert pages == [names[:-2], names[-2:]]


def test_the_histogram_of_any_feature_adds_up():
    random, size, now = np.random.default_rng(0), 1_000, time.time()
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
    monitor = Monitor({"defaults": {"retention": "30000d"}})
    monitor.log_predictions("loans", rows.id, predicted=rows.y_pred, timestamp=rows.timestamp)
    monitor.log_labels("loans", rows.id, rows.repaid)
    points = monitor.history("loans", step="1mo").points
    assert {f"{own.start:%Y-%m-%d}": round(own.metrics["recall"].value, 3) for own in points} == {
        "2019-03-01": 0.926,
        "2019-04-01": 0.906,
    }
