"""`evaluate --html`, through the command, opened offline in Chromium."""

import csv
import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect
from sklearn import metrics

from tests.page.sample import CLASSES, MARKUP, TOPICS, prices
from tests.support.needs import ROOT

ENDS_A_SCRIPT = "</script><!--<u>"


def write_csv(path, columns):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


@pytest.mark.ci
def test_the_textbook_curve(report):
    tab = report(ROOT / "examples" / "roc_example.csv")
    assert tab.plots() == ["roc", "precision", "spread", "calibration"]
    roc = tab.trace("roc", "curve")
    assert metrics.auc(roc["x"], roc["y"]) == pytest.approx(60 / 77)
    tab.page.click(".tile[data-metric=roc_auc]")
    assert "UTC" not in tab.page.inner_text("main")


@pytest.mark.ci
def test_a_binary_file_by_day_with_segments_and_a_refused_row(report, tmp_path):
    random = np.random.default_rng(0)
    actual, days = random.random(900) < 0.5, np.repeat([1, 2, 3], 300)
    shops = random.choice([MARKUP, ENDS_A_SCRIPT], 900)
    scores = np.where(actual & ((shops == MARKUP) | (days == 1)), 0.45, 0.0) + random.random(900) * 0.55
    columns = {
        "timestamp": [f"2019-03-0{day}T12:00:00Z" for day in days],
        "label": actual,
        "score": scores,
        "shop": shops,
    }
    file = write_csv(tmp_path / "log.csv", columns)
    with file.open("a", encoding="utf-8") as more:
        more.write("2019-03-03T12:00:00Z,True,nan,web\n")

    tab = report(file, "--every", "1d", "--segment", "shop")
    expected = [metrics.recall_score(actual[days == day], scores[days == day] >= 0.5) for day in (1, 2, 3)]
    line = tab.trace("timeline", "Value")
    assert line["y"][:3] == pytest.approx(expected)
    assert [time[:10] for time in line["x"][:3]] == ["2019-03-01", "2019-03-02", "2019-03-03"]
    assert list(tab.rows("#segments")) == [f"shop = {ENDS_A_SCRIPT}", f"shop = {MARKUP}"]
    expect(tab.page.locator("#warnings")).to_contain_text("row 902")
    tab.page.select_option("#metric", "accuracy")
    assert tab.trace("timeline", "Value")["y"][0] == pytest.approx(
        metrics.accuracy_score(actual[:300], scores[:300] >= 0.5)
    )


@pytest.mark.ci
def test_a_multiclass_file_by_row(report, tmp_path):
    random = np.random.default_rng(0)
    scores, actual = random.dirichlet([1, 1, 1], 250), random.choice(CLASSES, 250)
    columns = {"label": actual} | {f"p_{name}": scores[:, place] for place, name in enumerate(CLASSES)}
    tab = report(write_csv(tmp_path / "log.csv", columns), "--score-prefix", "p_", "--chunk", 100, width=375)
    matrix = metrics.confusion_matrix(
        actual, np.array(CLASSES)[scores.argmax(axis=1)], labels=sorted(CLASSES)
    )
    assert tab.rows("#confusion") == dict(zip(sorted(CLASSES), matrix.astype(str).tolist(), strict=True))
    assert tab.trace("timeline", "Value")["x"][:3] == [50, 150, 225]
    assert tab.tooltip("timeline", "tooltips", 2).startswith("Rows 201 to 250")
    roc = tab.trace("roc", f"curve{ord('猫')}")
    assert metrics.auc(roc["x"], roc["y"]) == pytest.approx(
        metrics.roc_auc_score(actual == "猫", scores[:, 2]), abs=1e-3
    )


@pytest.mark.ci
def test_a_ranking_file(report, tmp_path):
    rows = [{"id": id, "ranking": ["a", "b", "c"], "label": ["a" if id < 100 else "c"]} for id in range(200)]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    tab = report(tmp_path / "log.jsonl")
    expect(tab.page.locator(".tile[data-metric='ndcg@10'] strong")).to_have_text("0.750")
    assert tab.trace("timeline", "Value")["y"][:2] == [1, 0.5]


@pytest.mark.ci
def test_a_printed_report_has_every_row_and_column(report, tmp_path):
    random = np.random.default_rng(0)
    names = np.array([f"Customer support, topic-{number}-end" for number in range(101)])
    actual = random.integers(101, size=20_000)
    predicted = np.where(
        random.random(20_000) < 0.8, actual, (actual + random.integers(3, size=20_000)) % 101
    )
    columns = {
        "label": names[actual],
        "predicted": names[predicted],
        "shop": random.integers(60, size=20_000),
    }
    tab = report(write_csv(tmp_path / "log.csv", columns), "--segment", "shop")
    assert "Prometheus" not in tab.page.inner_text("main")

    segments, _, rest = tab.printed(tmp_path).partition("Confusion matrix")
    matrix, _, classes = rest.partition("Classes, worst first")
    shown = list(tab.rows("#confusion"))[:-1]
    places = [np.where(np.isin(own, shown), own, "rest") for own in (names[actual], names[predicted])]
    for row in metrics.confusion_matrix(*places, labels=[*shown, "rest"]):
        assert " ".join(f"{count:,}" for count in row) in matrix
    recalls = dict(zip(names, metrics.recall_score(actual, predicted, average=None), strict=True))
    assert len(tab.rows("#classes")) == 100
    for name in tab.rows("#classes"):
        assert name in classes
        assert f"{recalls[name]:.3f}" in classes
    assert set(re.findall(r"shop = (\d+)", segments)) == set(map(str, range(60)))

    worst = next(iter(tab.rows("#classes")))
    tab.page.locator("#classes button").first.click()
    assert tab.query()["metric"] == tab.page.input_value("#metric") == f"recall:{worst}"
    assert tab.headings("#segments")[1] == f"Recall of {worst}"


def test_on_a_touch_screen_a_stray_date_and_long_names(report, tmp_path):
    random = np.random.default_rng(0)
    days = ["1970-01-02", *(f"2019-03-{1 + row % 28:02}" for row in range(599))]
    columns = {"timestamp": days, "label": random.choice(TOPICS[:10], 600)}
    columns |= {
        f"p_{name}": own for name, own in zip(TOPICS, random.dirichlet([1] * 10, 600).T, strict=False)
    }
    file = write_csv(tmp_path / "log.csv", columns)
    tab = report(file, "--score-prefix", "p_", "--every", "1d", width=375, has_touch=True)
    assert "Drag" not in tab.page.inner_text("#timeline")
    assert [time[:10] for time in tab.x_range()] == ["2019-03-01", "2019-03-29"]
    expect(tab.page.locator("#timeline")).to_contain_text("as far as 1970-01-02")
    assert tab.legend("roc") == TOPICS[:10]
    names = tab.page.locator("#metric option").all_text_contents()
    assert len({*names}) == len(names) > 10 and max(map(len, names)) <= 36
    tab.page.select_option("#metric", f"recall:{TOPICS[7]}")
    assert tab.page.text_content("#plotted") == f"Recall of {TOPICS[7]}"
    assert tab.page.eval_on_selector("#plot-roc", "plot => plot._fullLayout.yaxis._length") > 200


def test_a_regression_file_with_features(report, tmp_path):
    own = prices()
    area = np.where(own.index < 2_000, own.value, 0)
    columns = {"label": own.actual, "value": own.value, "area": area, "home": own.home, "kind": own.home}
    file = write_csv(tmp_path / "log.csv", columns)
    tab = report(
        file,
        "--value",
        "value",
        "--feature",
        "area",
        "--feature",
        "home",
        "--segment",
        "kind",
        "--chunk",
        500,
    )
    assert tab.plots() == ["timeline", "spread", "tolerance"]
    expect(tab.page.locator(".tile[data-metric=r2] strong")).to_have_text(
        f"{metrics.r2_score(own.actual, own.value):.3f}"
    )
    errors = (own.value - own.actual).groupby("kind = " + own.home)
    for key, truth in (
        ("bias", errors.mean().abs()),
        ("absolute_error_p99", errors.agg(lambda each: each.abs().quantile(0.99))),
    ):
        tab.page.select_option("#metric", key)
        assert tab.headings("#segments")[1] == tab.page.text_content("#plotted")
        assert list(tab.rows("#segments"))[:2] == list(truth.nlargest(2).index)
    assert list(tab.rows("#features")) == ["area", "home"]
    assert tab.rows("#features")["area"][3] == "0.000"
