"""What the page shows of each kind of model, in Chromium."""

from datetime import datetime
from urllib.parse import quote

import numpy as np
import pytest
from playwright.sync_api import expect
from sklearn import metrics

from tests.page.sample import (
    BROKEN,
    CLASSES,
    FRAUD,
    MARKUP,
    NEW_VERSION,
    SEGMENT,
    TAKEN_FOR,
    WORST_TOPIC,
    loans,
    prices,
    tickets,
)
from tests.page.tabs import link
from tests.support.servers import wait_for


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
    report = server.report(FRAUD, start=tab.query()["start"], segment=f"shop\\:kind:{BROKEN}")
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
    expect(recall).to_contain_text(f"% with a label: {metrics.recall_score(fraud.actual, flagged):.3f}")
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
    assert versions.pop("All versions") == observed_recall(slice(None))
    assert versions == {name: observed_recall(fraud.versions == name) for name in (NEW_VERSION, "v1")}
    assert tab.headings("#segments")[4:8] == [
        "Recall, observed",
        "Precision, corrected",
        "F1, corrected",
        "ROC AUC, corrected",
    ]

    # Misses are labelled late, so the newest labels flatter the model.
    observed, corrected = (tab.trace("timeline", name)["y"] for name in ("Observed", "Corrected"))
    assert sum(observed[len(corrected) - 7 : len(corrected) - 2]) > sum(corrected[-7:-2])
    assert tab.trace("timeline", "alarm")["x"]
    tab.point_at_mark("version")
    expect(page.locator("#plot-timeline .hoverlayer")).to_contain_text(f"{NEW_VERSION} began")
    assert "Actual <u>bad</u>" in tab.tooltip("spread", "main", 20)
    assert tab.legend("spread") == ["Actual ok", "Actual <u>bad</u>"]
    assert tab.trace("timeline", "change")["x"]
    tab.expect_no_markup()

    page.locator("#threshold-slider").fill("30")
    threshold = float(page.locator("#threshold-value").inner_text())
    assert 0.2 < threshold < 0.4
    lower = fraud.scores >= threshold
    _, new_fp, _, new_tp = metrics.confusion_matrix(fraud.actual, lower).ravel()
    rows = tab.rows("#threshold")
    assert rows["True positives"][:3] == [f"{tp:,}", f"{new_tp:,}", f"+{new_tp - tp:,}"]
    assert rows["False positives"][:3] == [f"{fp:,}", f"{new_fp:,}", f"+{new_fp - fp:,}"]
    assert rows["Precision"][1] == f"{metrics.precision_score(fraud.actual, lower):.3f}"
    # Late misses lower the recall, at the slider and along the curve.
    curves = server.get(history.replace("history", "curves"), window="12h").json()
    corrected = curves["corrected"]["recall"][curves["thresholds"].index(threshold)]
    assert float(rows["Recall"][3]) == pytest.approx(corrected, abs=1e-3)
    assert corrected < metrics.recall_score(fraud.actual, lower)
    later = tab.trace("roc", "corrected")
    assert metrics.auc(later["x"], later["y"]) < metrics.auc(roc["x"], roc["y"])


def test_the_other_tasks_on_a_phone(tab):
    tab.page.set_viewport_size({"width": 375, "height": 800})
    tab.go(link("pets"))
    assert set(tab.rows("#classes")) == set(tab.rows("#confusion")) == set(CLASSES)
    assert sorted(tab.legend("roc")) == sorted(CLASSES)
    assert tab.tooltip("roc", f"curve{ord('&')}", 3).startswith("&lt;%{x}Recall")
    # With three classes, top-5 accuracy says nothing.
    assert "Top-" not in tab.page.inner_text("#tiles")
    expect(tab.page.locator("#classes .interval").first).to_be_visible()
    expect(tab.page.locator("#confusion .more")).to_be_hidden()
    tab.expect_no_markup()
    assert not tab.overflows()

    tab.go(link("tickets"))
    expect(tab.page.locator("#confusion .more")).to_contain_text("all 15 columns")
    expect(tab.page.locator("#confusion .more")).to_be_visible()
    name = tab.page.locator("#confusion tbody th").first
    before = name.bounding_box()["x"]
    tab.page.eval_on_selector("#confusion .scroll", "own => own.scrollTo(999, 0)")
    assert name.bounding_box()["x"] == pytest.approx(before, abs=4)

    tab.go(link("search"))
    # A third of the queries have their item first, a third have it third, and a third do not have it.
    assert tab.rows("#cutoffs")["5"][0].startswith("0.500")
    assert list(tab.rows("#segments")) == [f"app = {MARKUP}"]
    tab.expect_no_markup()
    assert not tab.overflows()
    for search in (link(FRAUD), link("tickets"), link("prices"), "?"):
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
        (link("loans", version="v9"), "'version' has 'v1', 'v2'."),
        (link("pet"), "Open pets"),
        (link("pets", window="soon"), "give a duration"),
        (link(MARKUP), "No such model"),
    ]:
        tab.go(search)
        expect(tab.page.locator("main")).to_contain_text(text)
        expect(tab.page.locator("main")).not_to_contain_text("['")
    tab.expect_no_markup()
    tab.forgive("status of 400", "status of 404")


def test_the_printed_threshold_gives_the_printed_counts(tab):
    own, slider = loans(), tab.page.locator("#threshold-slider")
    tab.go(link("loans", threshold=0.3))
    assert float(tab.page.inner_text("#threshold-value")) == pytest.approx(0.3, abs=3e-4)
    for place in (None, *range(300, 4000, 900)):
        if place:
            slider.fill(str(place))
        threshold, rows = tab.page.inner_text("#threshold-value"), tab.rows("#threshold")
        _, fp, fn, tp = metrics.confusion_matrix(own.actual, own.score >= float(threshold)).ravel()
        shown = [rows[name][1] for name in ("True positives", "False negatives", "False positives")]
        assert shown == [f"{count:,}" for count in (tp, fn, fp)]
    assert tab.query()["threshold"] == threshold

    tab.page.click("#threshold-cheapest")
    flagged = own.score >= float(tab.page.inner_text("#threshold-value"))
    cost = (metrics.confusion_matrix(own.actual, flagged, normalize="all").ravel() * [0, 3, 20, -1]).sum()
    assert tab.rows("#threshold")["Cost of a prediction"][1] == f"{cost:.3f}"
    _, fp, fn, tp, _ = metrics.confusion_matrix_at_thresholds(own.actual, own.score)
    assert cost == pytest.approx((3 * fp + 20 * fn - tp).min() / len(own), abs=1e-3)


def test_a_version_is_set_against_all_versions_whatever_the_filter(tab):
    own = loans()
    v2 = own[own.version == "v2"]
    gap = metrics.recall_score(own.actual, own.flagged) - metrics.recall_score(v2.actual, v2.flagged)
    for search in (link("loans"), link("loans", version="v2")):
        tab.go(search)
        assert tab.rows("#versions")["v2"][2] == f"−{gap:.3f}"
    assert "Against this view" in tab.headings("#segments")


def test_warnings_come_first_and_refused_labels_are_no_good_news(tab):
    tab.go(link("inverted"))
    expect(tab.page.locator("#heading + #warnings [data-code=inverted_scores]")).to_be_visible()
    expect(tab.page.locator("#calm:not(.good)")).to_contain_text("see the warning")
    tab.go(link("refused"))
    expect(tab.page.locator("[data-code=refused_events]")).to_contain_text("'maybe'")
    expect(tab.page.locator("#calm")).to_contain_text("every label was refused")
    expect(tab.page.locator("#calm.good")).to_have_count(0)
    tab.go("?")
    expect(tab.page.locator("[id='model?model=inverted'] .state")).to_have_text("Inverted scores")
    expect(tab.page.locator("[id='model?model=refused'] .state .good")).to_have_count(0)
    expect(tab.page.locator("#warnings")).to_be_visible()


def test_the_worst_of_many_classes_is_shown_whole_and_can_be_plotted(tab):
    own = tickets()
    tab.go(link("tickets"))
    matrix = tab.rows("#confusion")
    names = list(matrix)[:-1]
    assert {WORST_TOPIC, TAKEN_FOR} <= set(names)
    assert [int(name.rpartition(" ")[2]) for name in names] == sorted(int(name[-2:]) for name in names)
    expected = metrics.confusion_matrix(own.actual, own.predicted, labels=names)
    assert [matrix[name][:-1] for name in names] == expected.astype(str).tolist()
    is_cut = "cells => cells.some((cell) => cell.scrollWidth > cell.clientWidth)"
    assert not tab.page.eval_on_selector_all("#confusion th", is_cut)

    worst, cells = next(iter(tab.rows("#classes").items()))
    taken_for = own.predicted[own.actual == WORST_TOPIC]
    assert (worst, cells[1]) == (WORST_TOPIC, f"{TAKEN_FOR} {(taken_for == TAKEN_FOR).mean():.0%}")
    tab.page.locator("#classes button").first.click()
    tab.loaded()
    assert tab.query()["metric"] == tab.page.input_value("#metric") == f"recall:{WORST_TOPIC}"
    recall = metrics.recall_score(own.actual, own.predicted, labels=[WORST_TOPIC], average="macro")
    expect(tab.page.locator(".tile strong").first).to_have_text(f"{recall:.3f}")
    assert np.nanmean(np.array(tab.trace("timeline", "Observed")["y"], float)) == pytest.approx(
        recall, abs=0.1
    )

    tab.go(link("digits"))
    assert list(tab.rows("#confusion")) == list(map(str, range(12)))


def test_one_wrong_date_does_not_shrink_the_plot(tab):
    tab.go(link("stray", window="all"))
    start, end = map(datetime.fromisoformat, tab.x_range())
    assert 36 <= (end - start).days < 45
    expect(tab.page.locator("#timeline")).to_contain_text("leaves out 1 prediction dated far from the rest")
    expect(tab.page.locator("#heading")).to_contain_text("300 predictions")


def test_a_regression_model(tab):
    own = prices()
    errors, flats = own.value - own.actual, own[own.home == "flat"]
    tab.go(link("prices"))
    mae = metrics.mean_absolute_error(own.actual, own.value)
    expect(tab.page.locator("[data-metric=mae] strong")).to_have_text(f"{mae:.2f}")
    worst, cells = next(iter(tab.rows("#segments").items()))
    assert (worst, cells[2]) == (
        "home = flat",
        f"+{metrics.mean_absolute_error(flats.actual, flats.value) - mae:.2f}",
    )
    low, high = (tab.trace("spread", tone) for tone in ("warm", "main"))
    assert (sum(low["y"]), sum(high["y"])) == pytest.approx(((errors < 0).mean(), (errors >= 0).mean()))
    assert low["y"][11] == pytest.approx(errors.between(2 * low["x"][11], 0, "left").mean())
    within = tab.trace("tolerance", "within")
    assert within["y"] == pytest.approx([(errors.abs() <= size).mean() for size in within["x"]])
