"""Links, menus, dates and zoom."""

import re
from datetime import datetime

import pandas as pd
import pytest
from playwright.sync_api import expect
from sklearn import metrics

from tests.page.sample import BROKEN, FRAUD, loans
from tests.page.tabs import link


def recall_of(rows):
    return metrics.recall_score(rows.actual, rows.flagged)


def expect_numbers_of(tab, rows):
    expect(tab.page.locator("#heading")).to_contain_text(f"{len(rows):,} predictions")
    expect(tab.page.locator(".tile[data-metric=recall] strong")).to_have_text(f"{recall_of(rows):.3f}")


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        ("model_version=v2", "write version"),
        ("segments=branch:1", "write segment"),
        ("from=2026-01-01", "write start"),
        ("colour=red", "a link may have model, window"),
        ("version=v1&version=v2", "two values"),
    ],
)
def test_a_wrong_link_says_so_and_shows_no_numbers(tab, mistake, advice):
    tab.go(f"{link('loans')}&{mistake}")
    expect(tab.page.locator("#problem")).to_contain_text(advice)
    expect(tab.page.locator("#tiles")).to_have_count(0)
    tab.forgive("status of 400")


def test_choices_made_while_the_server_is_slow_all_stand(tab):
    own, held = loans(), []
    tab.go(link("loans", window="3000d"))
    tab.page.route("**/*", lambda route: held.append(route))
    tab.page.select_option("#version", "v2")
    tab.page.select_option("#segment", "branch:7")
    with tab.page.expect_request(lambda request: "window=all" in request.url):
        tab.page.get_by_role("link", name="All", exact=True).click()
    # This lets the held requests go.
    tab.page.unroute_all()
    tab.loaded()
    assert tab.query() == {"model": "loans", "version": "v2", "segment": "branch:7", "window": "all"}
    expect_numbers_of(tab, own[(own.version == "v2") & (own.branch == 7)])


def test_show_opens_what_fell_with_before_and_since(sample, tab):
    server, fraud = sample[0], sample[1].fraud
    tab.go(link(FRAUD, metric="f1"))
    tab.page.locator(".alarm[data-kind=auc_drop]").get_by_text("Show").click()
    tab.loaded()
    query = tab.query()
    (alarm,) = (
        own for own in server.get("/v1/alarms").json() if (own["model"], own["kind"]) == (FRAUD, "auc_drop")
    )
    assert (query["metric"], query["start"], "window" in query) == ("roc_auc", alarm["since"], False)
    assert query["before"] == f"{alarm['reference_start']}/{alarm['reference_end']}"
    expect(tab.page.locator("#metric")).to_have_value("roc_auc")

    first, last, since = (
        datetime.fromisoformat(text).timestamp() for text in (*query["before"].split("/"), query["start"])
    )
    name, cells = next(iter(tab.rows("#before").items()))
    assert name == "ROC AUC"
    sides = [(fraud.times >= first) & (fraud.times < last), fraud.times >= since]
    for cell, chosen, most in zip(cells[:2], sides, (0.002, 0.01), strict=True):
        chosen &= fraud.shops == BROKEN
        truth = metrics.roc_auc_score(fraud.actual[chosen], fraud.scores[chosen])
        value, low, high = map(float, re.findall(r"\d\.\d{3}", cell))
        # Some labels have not come, so a corrected value is near the truth and not equal to it.
        assert low < truth < high and abs(value - truth) < most
    assert cells[2].endswith(" worse")
    assert tab.legend("before") == ["Before", "Since"]
    assert tab.x_range()[0] < query["start"]


def test_dates_and_zoom_change_every_number_and_the_link(tab):
    own = loans()
    start, end = (own.time.min().normalize() + pd.Timedelta(days=days) for days in (10, 40))
    between = own[(own.time >= start) & (own.time < end)]
    tab.go(link("loans"))
    tab.page.click("#dates-button")
    tab.page.get_by_label("From", exact=True).fill(f"{start:%Y-%m-%dT%H:%M}")
    tab.page.get_by_label("Up to").fill("2020-01-01T00:00")
    tab.page.get_by_role("button", name="Apply").click()
    expect(tab.page.locator("#dates")).to_contain_text("The end must come after the start")
    assert tab.query() == {"model": "loans"}
    tab.page.get_by_label("Up to").fill(f"{end:%Y-%m-%dT%H:%M}")
    tab.page.get_by_role("button", name="Apply").click()
    expect_numbers_of(tab, between)
    tab.loaded()

    tab.drag_over_plot(400, 800)
    expect(tab.page.locator("#unzoom")).to_be_visible()
    tab.loaded()
    # Counts this old are kept by the day.
    first, last = pd.Timestamp(tab.query()["start"]).floor("D"), pd.Timestamp(tab.query()["end"]).ceil("D")
    assert start < first < last < end
    expect_numbers_of(tab, own[(own.time >= first) & (own.time < last)])
    tab.page.click("#unzoom")
    expect_numbers_of(tab, between)

    tab.go(f"?model=loans&metric=precision&start={start:%Y-%m-%d}T02:00:00+02:00&end={end:%Y-%m-%d}")
    expect_numbers_of(tab, between)
    expect(tab.page.locator("#metric")).to_have_value("precision")
    assert tab.headings("#segments")[1] == "Precision"


def test_every_segment_can_be_reached_and_the_order_is_plain(tab):
    own = loans()
    tab.go(link("loans"))
    expect(tab.page.locator("#segments header")).to_contain_text("8 of 80")
    tab.page.get_by_role("link", name="Show all").click()
    tab.loaded()
    recalls = {f"branch = {branch}": f"{recall_of(rows):.3f}" for branch, rows in own.groupby("branch")}
    assert {name: cells[0][:5] for name, cells in tab.rows("#segments").items()} == recalls
    groups = tab.page.locator("#segments tbody").all()
    assert [group.locator("th").first.inner_text()[:12] for group in groups] == [
        "Surely worse",
        "Not surely w",
    ]
    for group in groups:
        values = group.locator(".lead").all_inner_texts()
        assert [text[:5] for text in values] == sorted(text[:5] for text in values)

    assert tab.page.locator("#segment optgroup option").all_text_contents() == list(map(str, range(80)))
    tab.page.focus("#segment")
    for _ in range(3):
        tab.page.keyboard.press("ArrowDown")
    assert "segment" not in tab.query()
    tab.page.keyboard.press("Enter")
    expect_numbers_of(tab, own[own.branch == 2])


def test_calendar_months(sample, tab):
    own = loans()
    months = {name: recall_of(rows) for name, rows in own.groupby(own.time.dt.strftime("%Y-%m"))}
    tab.go(link("loans"))
    tab.page.select_option("#step", label="Month")
    tab.loaded()
    assert tab.trace("timeline", "Value")["y"][:-1] == pytest.approx(list(months.values()))
    points = sample[0].get("/v1/models/loans/history", step="1mo").json()["points"]
    assert {point["start"]: point["metrics"]["recall"]["value"] for point in points} == pytest.approx(
        {f"{name}-01T00:00:00Z": recall for name, recall in months.items()}
    )
