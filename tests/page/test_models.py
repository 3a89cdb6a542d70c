"""What the page shows of each kind of model, in Chromium."""

from urllib.parse import quote, urlencode

import pytest
from playwright.sync_api import expect
from sklearn import metrics

from tests.page.sample import BROKEN, CLASSES, FRAUD, MARKUP, NEW_VERSION, SEGMENT
from tests.page.tabs import Tab
from tests.support.servers import wait_for


@pytest.fixture(scope="module")
def paused_tab(browser, sample):
    """One for all, as Plotly is slow to load."""
    tab = Tab(browser, f"{sample[0].url}/")
    tab.page.click("#pause")
    return tab


@pytest.fixture
def tab(paused_tab):
    paused_tab.page.set_viewport_size({"width": 1280, "height": 900})
    yield paused_tab
    paused_tab.check()


def link(model, **query):
    return "?" + urlencode({"model": model, **query})


def test_the_list_leads_from_an_alarm_to_its_segment(sample, tab):
    server, _ = sample
    tab.go("?")
    alarm = tab.page.locator(".alarm").first
    expect(alarm.locator("h2")).to_contain_text(f"{FRAUD}: Recall fell from 0.9")
    expect(alarm.locator("dl")).to_contain_text(f"{SEGMENT} = {BROKEN}")
    assert next(iter(tab.rows("#models"))).startswith(FRAUD)
    assert len(tab.rows("#models")) == len(server.get("/v1/models").json())
    tab.expect_no_markup()

    alarm.get_by_text("Show").click()
    expect(tab.page.locator(".filter")).to_contain_text(f"{SEGMENT} = {BROKEN}")
    report = server.report(FRAUD, window="12h", segment=f"shop\\:kind:{BROKEN}")
    expect(tab.page.locator("#heading")).to_contain_text(f"{report['counts']['predictions']:,} predictions")
    tab.page.go_back()
    expect(tab.page.locator("#models")).to_be_visible()


def test_a_binary_model_agrees_with_scikit_learn_and_shows_names_as_text(sample, tab):
    server, fraud = sample
    history = f"/v1/models/{quote(FRAUD, safe='')}/history"
    wait_for(lambda: server.get(history).json()["change_points"], "a change point", pause=1)
    tab.go(link(FRAUD))
    page, flagged = tab.page, fraud.scores >= 0.5
    assert tab.plots() == ["timeline", "roc", "precision", "spread", "calibration", "drift", "delay"]
    assert FRAUD in page.title()

    recall = page.locator("[data-metric=recall]")
    expect(recall).to_contain_text(f"Observed so far: {metrics.recall_score(fraud.actual, flagged):.3f}")
    expect(recall.locator(".basis")).to_have_text("corrected")
    tn, fp, fn, tp = metrics.confusion_matrix(fraud.actual, flagged).ravel()
    assert tab.rows("#confusion") == {
        "<u>bad</u>": [f"{tp:,}true positives", f"{fn:,}false negatives"],
        "ok": [f"{fp:,}false positives", f"{tn:,}true negatives"],
    }
    roc = tab.trace("roc", "curve")
    assert metrics.auc(roc["x"], roc["y"]) == pytest.approx(
        metrics.roc_auc_score(fraud.actual, fraud.scores), abs=1e-3
    )

    def observed_recall(chosen):
        return f"{metrics.recall_score(fraud.actual[chosen], flagged[chosen]):.3f}"

    worst, cells = next(iter(tab.rows("#segments").items()))
    assert (worst, cells[3]) == (f"{SEGMENT} = {BROKEN}", observed_recall(fraud.shops == BROKEN))
    versions = {name: cells[3] for name, cells in tab.rows("#versions").items()}
    assert versions == {name: observed_recall(fraud.versions == name) for name in (NEW_VERSION, "v1")}

    # Misses are labelled late, so the newest labels flatter the model.
    observed, corrected = (tab.trace("timeline", name)["y"] for name in ("Observed", "Corrected"))
    assert sum(observed[len(corrected) - 7 : len(corrected) - 2]) > sum(corrected[-7:-2])
    assert tab.trace("timeline", "alarm")["x"]
    tab.point_at_mark("version")
    expect(page.locator("#plot-timeline .hoverlayer")).to_contain_text(f"{NEW_VERSION} began")
    assert "Actual <u>bad</u>" in tab.tooltip("spread", "main", 20)
    expect(page.locator("#plot-spread .legend")).to_contain_text("Actual <u>bad</u>")
    assert tab.trace("timeline", "change")["x"]
    tab.expect_no_markup()

    page.locator("#threshold-slider").fill("30")
    threshold = float(page.locator("#threshold-value").inner_text())
    assert 0.2 < threshold < 0.4
    # The threshold shown is the edge of a bin, which lies just under its one score.
    lower = fraud.scores >= round(threshold, 2)
    _, new_fp, _, new_tp = metrics.confusion_matrix(fraud.actual, lower).ravel()
    rows = tab.rows("#threshold")
    assert rows["True positives"] == [f"{tp:,}", f"{new_tp:,}", f"+{new_tp - tp:,}"]
    assert rows["False positives"] == [f"{fp:,}", f"{new_fp:,}", f"+{new_fp - fp:,}"]
    assert rows["Precision"][1] == f"{metrics.precision_score(fraud.actual, lower):.3f}"


def test_the_other_tasks_on_a_phone(tab):
    tab.page.set_viewport_size({"width": 375, "height": 800})
    tab.go(link("pets"))
    assert set(tab.rows("#classes")) == set(tab.rows("#confusion")) == set(CLASSES)
    assert sorted(tab.page.locator("#plot-roc .legendtext").all_text_contents()) == sorted(CLASSES)
    assert tab.tooltip("roc", f"curve{ord('&')}", 3).startswith("&lt;%{x}Recall")
    tab.expect_no_markup()
    assert not tab.overflows()

    tab.go(link("search"))
    # A third of the queries have their item first, a third have it third, and a third do not have it.
    assert tab.rows("#cutoffs")["5"][0].startswith("0.500")
    assert list(tab.rows("#segments")) == [f"app = {MARKUP}"]
    tab.expect_no_markup()
    assert not tab.overflows()
    for search in (link(FRAUD), "?"):
        tab.go(search)
        assert not tab.overflows(), search


def test_undefined_is_never_drawn_as_zero(tab):
    tab.go(link("gaps"))
    assert tab.trace("timeline", "Observed")["y"] == [1, None, 0, None, 1, None]
    assert "Recall: undefined" in tab.tooltip("timeline", "tooltips", 1)

    tab.go(link("one-class"))
    expect(tab.page.locator("[data-metric=recall] strong")).to_have_text("undefined")
    expect(tab.page.locator("#plot-roc")).to_contain_text("Undefined")
    assert tab.rows("#threshold")["Recall"] == ["—", "—", "—"]

    tab.go(link("no-labels"))
    assert tab.page.locator(".tile strong").all_inner_texts() == ["undefined"] * 4
    expect(tab.page.locator("#plot-timeline")).to_contain_text("Recall is undefined here")
    assert tab.rows("#segments")["app = web"][0] == "—"

    tab.go(link("silent"))
    assert tab.rows("#confusion")["negative"] == [
        "—false positives, not known yet",
        "—true negatives, not known yet",
    ]

    tab.go(link("raw"))
    expect(tab.page.locator("#metric")).to_have_value("roc_auc")
    assert tab.rows("#threshold")["Recall"][0] == "—"


def test_models_with_little_or_odd_data(tab):
    tab.go(link("rare"))
    expect(tab.page.locator("#plot-spread")).to_contain_text("log-odds")
    assert sum(height > 0 for height in tab.trace("spread", "main")["y"]) > 10
    for search, text in [
        (link("no-scores"), "predictions have no score"),
        (link("many"), "286 others"),
        (link("old"), "300 predictions"),
        (link("old", window="1h"), "No prediction was made in this range"),
        (link("labels-only"), "1 labels wait"),
        (link("unused"), "The model has no predictions"),
        (link("pets", version="v9"), "No prediction has this version"),
        (link("pets", window="soon"), "give a duration"),
        (link(MARKUP), "No such model"),
    ]:
        tab.go(search)
        expect(tab.page.locator("main")).to_contain_text(text)
    tab.expect_no_markup()
    tab.forgive("status of 400", "status of 404")
