"""What the page shows of each kind of model."""

import re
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
    TAGS,
    TAKEN_FOR,
    WORST_TOPIC,
    loans,
    posts,
    prices,
    tickets,
)
from tests.page.tabs import link


def test_the_list_leads_from_an_alarm_to_its_segment(sample, tab):
    server, _ = sample
    tab.go("?")
    alarm = tab.page.locator(".alarm", has_text=FRAUD).first
    expect(alarm.locator("h3")).to_contain_text(f"{FRAUD}: Recall fell from 0.9")
    expect(alarm.locator(".place")).to_contain_text(f"{SEGMENT} = {BROKEN}")
    assert any(name.startswith(FRAUD) for name in list(tab.rows("#models"))[:3])

    alarm.get_by_text("Show").click()
    expect(tab.page.locator(".filter")).to_contain_text(f"{SEGMENT} = {BROKEN}")
    report = server.report(FRAUD, start=tab.query()["start"], segment=f"shop\\:kind:{BROKEN}")
    expect(tab.page.locator("#heading")).to_contain_text(f"{report['counts']['predictions']:,} predictions")
    tab.page.go_back()
    expect(tab.page.locator("#models")).to_be_visible()


@pytest.mark.usefixtures("with_plots")
def test_a_binary_model_agrees_with_scikit_learn_and_shows_names_as_text(sample, tab):
    server, fraud = sample[0], sample[1].fraud
    history = f"/v1/models/{quote(FRAUD, safe='')}/history"
    tab.go(link(FRAUD))
    page, flagged = tab.page, fraud.scores >= 0.5
    assert tab.plots() == ["timeline", "roc", "precision", "spread", "calibration", "drift", "delay"]
    assert FRAUD in page.title()

    tn, fp, fn, tp = metrics.confusion_matrix(fraud.actual, flagged).ravel()
    assert page.locator("#confusion .seen").all_inner_texts() == [f"({own:,})" for own in (tp, fn, fp, tn)]
    assert list(tab.rows("#confusion")) == ["<u>bad</u>", "ok"]
    roc = tab.trace("roc", "observed")
    assert metrics.auc(roc["x"], roc["y"]) == pytest.approx(
        metrics.roc_auc_score(fraud.actual, fraud.scores), abs=1e-3
    )

    def reported_recall(**query):
        return pytest.approx(server.report(FRAUD, **query)["metrics"]["recall"]["value"], abs=2e-3)

    worst, cells = next(iter(tab.rows("#segments").items()))
    assert worst == f"{SEGMENT} = {BROKEN}"
    assert float(cells[0][:5]) == reported_recall(segment=f"shop\\:kind:{BROKEN}")
    versions = {name: float(cells[0][:5]) for name, cells in tab.rows("#versions").items()}
    assert versions == {name: reported_recall(version=name) for name in (NEW_VERSION, "v1")}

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
    rows = tab.rows("#threshold")
    # Late misses lower the recall, at the slider and along the curve.
    curves = server.get(history.replace("history", "curves"), window="12h").json()
    corrected = curves["corrected"]["recall"][curves["thresholds"].index(threshold)]
    assert float(rows["Recall"][1]) == pytest.approx(corrected, abs=1e-3)
    assert corrected < metrics.recall_score(fraud.actual, lower)
    later = tab.trace("roc", "curve")
    assert metrics.auc(later["x"], later["y"]) < metrics.auc(roc["x"], roc["y"])


@pytest.mark.usefixtures("with_plots")
def test_the_other_tasks_on_a_phone(tab):
    tab.phone()
    tab.go(link("pets"))
    assert set(tab.rows("#classes")) == set(tab.rows("#confusion")) == set(CLASSES)
    assert sorted(tab.legend("roc")) == sorted(CLASSES)
    assert tab.tooltip("roc", f"curve{ord('&')}", 3).startswith("&lt;%{x}Recall")
    # With three classes, top-5 accuracy says nothing.
    assert "Top-" not in tab.page.inner_text("#tiles")
    expect(tab.page.locator("#classes .interval").first).to_be_visible()
    expect(tab.page.locator("#confusion .cut")).to_have_count(0)
    tab.expect_no_markup()
    assert not tab.overflows()

    tab.go(link("tickets"))
    cue = tab.page.eval_on_selector("#confusion .scroll", "own => getComputedStyle(own, '::before').content")
    assert "Scroll sideways" in cue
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


@pytest.mark.usefixtures("with_plots")
def test_undefined_is_never_drawn_as_zero(tab):
    tab.go(link("gaps"))
    assert tab.trace("timeline", "Value")["y"] == [1, None, 0, None, 1, None]
    assert "Recall: undefined" in tab.tooltip("timeline", "tooltips", 1)

    tab.go(link("one-class"))
    expect(tab.page.locator(".tile[data-metric=recall] strong")).to_have_text("undefined")
    expect(tab.page.locator("#plot-roc")).to_contain_text("Undefined")
    assert tab.rows("#threshold")["Recall"] == ["—", "—", "—"]

    tab.go(link("no-labels"))
    assert tab.page.locator(".tile strong").all_inner_texts() == ["undefined"] * 4
    expect(tab.page.locator("#plot-timeline")).to_contain_text("Recall is undefined here")
    assert tab.rows("#segments")["app = web"][0] == "—"

    tab.go(link("silent"))
    assert tab.rows("#confusion")["negative"] == [
        "—false positives, not known",
        "—true negatives, not known",
    ]

    tab.go(link("raw"))
    expect(tab.page.locator("#metric")).to_have_value("roc_auc")
    assert tab.rows("#threshold")["Recall"][0] == "—"


@pytest.mark.usefixtures("with_plots")
def test_models_with_little_or_odd_data(tab):
    tab.go(link("rare"))
    expect(tab.page.locator("#plot-spread")).to_contain_text("log-odds")
    assert sum(height > 0 for height in tab.trace("spread", "main")["y"]) > 10
    tab.show_lower_plots(False)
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


@pytest.mark.ci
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


def test_a_version_is_set_against_the_other_whatever_the_filter(tab):
    own = loans()
    recalls = own.query("actual").groupby("version").flagged.mean()
    for search in (link("loans", against="v1"), link("loans", version="v2", against="v1")):
        tab.go(search)
        assert "Against v1" in tab.headings("#versions")
        assert tab.rows("#versions")["v2"][2] == f"−{recalls.v1 - recalls.v2:.3f} worse"
    assert "Against this view" in tab.headings("#segments")
    expect(tab.page.locator("#pairing")).to_contain_text("Set keep_rows")


def test_warnings_are_at_the_top_and_in_the_list(tab):
    tab.go(link("refused"))
    expect(tab.page.locator("#verdict + #warnings [data-code=refused_events]")).to_contain_text("'maybe'")
    tab.go("?")
    expect(tab.page.locator("[id='model?model=inverted'] .state .warn")).to_have_text("Inverted scores")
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
    assert (worst, cells[1]) == (
        WORST_TOPIC,
        f"{TAKEN_FOR} in {(taken_for == TAKEN_FOR).mean():.0%} of its cases",
    )
    tab.page.locator("#classes button").first.click()
    tab.loaded()
    assert tab.query()["metric"] == tab.page.input_value("#metric") == f"recall:{WORST_TOPIC}"
    recall = metrics.recall_score(own.actual, own.predicted, labels=[WORST_TOPIC], average="macro")
    expect(tab.page.locator(".tile strong").first).to_have_text(f"{recall:.3f}")
    assert np.nanmean(np.array(tab.trace("timeline", "Value")["y"], float)) == pytest.approx(recall, abs=0.1)

    tab.go(link("digits"))
    assert list(tab.rows("#confusion")) == list(map(str, range(12)))


def test_one_wrong_date_does_not_shrink_the_plot(tab):
    tab.go(link("stray", window="all"))
    start, end = map(datetime.fromisoformat, tab.x_range())
    assert 36 <= (end - start).days < 45
    expect(tab.page.locator("#timeline")).to_contain_text("leaves out 1 prediction dated far from the rest")
    expect(tab.page.locator("#heading")).to_contain_text("300 predictions")


def test_segments_rank_by_any_chosen_metric_on_a_phone(tab):
    own = prices()
    errors = (own.value - own.actual).groupby("home = " + own.home)
    tab.phone()
    for key, title, truth in [
        ("absolute_error_p90", "Absolute error, p90", errors.agg(lambda each: each.abs().quantile(0.9))),
        ("bias", "Bias", errors.mean()),
    ]:
        tab.go(link("prices", metric=key))
        expect(tab.page.locator("#segments thead th:visible").nth(1)).to_have_text(title)
        shown = {
            name: float(cells[0].split()[0].replace("−", "-"))
            for name, cells in tab.rows("#segments").items()
        }
        worst = truth[truth.abs().nlargest(8).index].to_dict()
        assert shown == pytest.approx(worst, abs=0.006)
        assert list(shown)[:2] == list(worst)[:2]
    rows = tab.rows("#segments")
    assert re.fullmatch(r"−\S+ −\S+ to −\S+ predicts too low", rows["home = flat"][0])
    assert rows["home = farm"][0].endswith("predicts too high")
    assert re.search(r"−[\d.]+ \(−[\d.]+ to .?[\d.]+\)", tab.tooltip("timeline", "tooltips", 3))


def test_a_column_has_one_precision_and_mape_has_its_unit(tab):
    tab.go(link("towns"))
    for cells in tab.rows("#segments").values():
        assert re.fullmatch(r"[\d,]+ [\d,]+–[\d,]+", cells[0])
        assert re.fullmatch(r"[+−][\d,]+( worse)?", cells[2])
    own = prices()
    tab.go(link("prices"))
    mape = metrics.mean_absolute_percentage_error(own.actual, own.value)
    expect(tab.page.locator(".tile[data-metric=mape] strong")).to_have_text(f"{mape:.1%}")


@pytest.mark.usefixtures("with_plots")
def test_a_multilabel_model_on_a_phone(tab):
    actual, scores = posts()
    tab.phone()
    tab.go(link("posts", metric="recall:spam"))
    recalls = metrics.recall_score(actual, scores >= 0.5, average=None)
    assert {name: cells[0][:5] for name, cells in tab.rows("#classes").items()} == {
        name: f"{own:.3f}" for name, own in zip(TAGS, recalls, strict=True)
    }
    assert tab.legend("roc") == sorted(TAGS)
    tab.page.click("#examples button")
    missed = tab.page.locator("#examples table").first.locator("tbody tr")
    expect(missed).to_have_count(5)
    for row in missed.all():
        is_flagged = scores[int(row.locator("th").inner_text()), 1] >= 0.5
        assert is_flagged != ("spam" in row.locator("[data-label=Label]").inner_text())
    assert "['" not in tab.page.inner_text("#examples")
    assert not tab.overflows()


def test_on_a_phone_a_long_axis_names_its_months(tab):
    tab.phone()
    tab.go(link("seasons", window="all"))
    ticks = tab.page.locator("#plot-timeline .xtick").all_text_contents()
    assert len(ticks) >= 3 and all(re.match("[A-Z][a-z]{2}", own) for own in ticks)


@pytest.mark.usefixtures("with_plots")
def test_a_regression_model(tab):
    own = prices()
    errors, flats = own.value - own.actual, own[own.home == "flat"]
    tab.go(link("prices"))
    mae = metrics.mean_absolute_error(own.actual, own.value)
    expect(tab.page.locator(".tile[data-metric=mae] strong")).to_have_text(f"{mae:.2f}")
    worst, cells = next(iter(tab.rows("#segments").items()))
    assert (worst, cells[2]) == (
        "home = flat",
        f"+{metrics.mean_absolute_error(flats.actual, flats.value) - mae:.2f} worse",
    )
    low, high = (tab.trace("spread", tone) for tone in ("warm", "main"))
    assert (sum(low["y"]), sum(high["y"])) == pytest.approx(((errors < 0).mean(), (errors >= 0).mean()))
    assert low["y"][11] == pytest.approx(errors.between(2 * low["x"][11], 0, "left").mean())
    within = tab.trace("tolerance", "within")
    assert within["y"] == pytest.approx([(errors.abs() <= size).mean() for size in within["x"]])
