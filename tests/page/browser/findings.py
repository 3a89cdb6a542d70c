"""The findings that open the report on a file, opened offline in Chromium."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from sklearn.metrics import recall_score

from tests.page.sample import MARKUP
from tests.support.logs import DAY, NEW_YEAR, shop_log

MARKET = f"Market {MARKUP}"


@pytest.fixture
def report_on(report, tmp_path):
    def open_report(rows, *flags, **options):
        rows.to_parquet(tmp_path / "log.parquet")
        return report(tmp_path / "log.parquet", "--segment", "shop", *flags, **options)

    return open_report


@pytest.fixture(scope="module")
def shops():
    """The Outlet is the worst over the whole log, but it is the Market that fell, for ten days."""
    found = shop_log(24_000, 48, broken=(21, 31)).replace({"shop": {"Market": MARKET}})
    return found.assign(label_timestamp=found.timestamp + 60)


def recall(rows, shop, first, last):
    own = rows[
        (rows.shop == shop) & rows.timestamp.between(NEW_YEAR + first * DAY, NEW_YEAR + last * DAY, "left")
    ]
    return f"{recall_score(own.label, own.score >= 0.5):.3f}"


@pytest.mark.ci
def test_it_opens_with_where_and_when_recall_fell_and_why(report_on, shops, tmp_path):
    tab = report_on(shops, "--feature", "income", "--feature", "age", width=375)
    before, since = recall(shops, MARKET, 0, 21), recall(shops, MARKET, 21, 31)
    first = tab.page.locator("#findings li").first
    expect(first).to_contain_text(
        f"Recall fell from {before} to {since} in shop = {MARKET}, "
        "from 22 January 2019 until 1 February 2019."
    )
    expect(first).to_contain_text("The likeliest cause is the feature income")
    assert first.bounding_box()["y"] < tab.page.locator("#tiles").bounding_box()["y"]
    assert "Outlet" not in tab.page.inner_text("#findings")

    table = tab.rows(".before-and-since")
    assert list(table)[:2] == ["All", f"shop = {MARKET}"]
    assert [cell.split()[0] for cell in table["shop = Outlet"][:2]] == [
        recall(shops, "Outlet", 0, 21),
        recall(shops, "Outlet", 21, 31),
    ]
    assert [name for name, cells in table.items() if "surely worse" in cells[2]] == [
        "All",
        f"shop = {MARKET}",
    ]

    # The weeks start on Monday, 31 December.
    weeks = tab.rows("#segments-by-period")
    assert weeks[f"shop = {MARKET}"][3] == "▼" + recall(shops, MARKET, 20, 27)
    assert weeks["shop = Outlet"][:2] == [recall(shops, "Outlet", 0, 6), recall(shops, "Outlet", 6, 13)]
    assert "▼" not in "".join(weeks["shop = Outlet"] + weeks[f"shop = {MARKET}"][5:])

    marks = [tab.trace("timeline", kind)["x"][0][:10] for kind in ("fired", "ended")]
    alarm = tab.page.inner_text("#replayed [data-kind=recall_drop]")
    assert all(f"{pd.Timestamp(day):%-d %B %Y}" in alarm for day in marks)
    assert re.search(
        f"Said at the time.*fell.*How it turned out.*{before} before, and {since}", alarm, re.DOTALL
    )
    assert "model '" not in alarm

    expect(tab.page.locator(".trend td.worse").first).to_be_visible()
    assert tab.page.locator(".trend td.worse").first.bounding_box()["x"] < 300
    text = tab.printed(tmp_path).replace(" ", "")
    assert "Recallfellfrom" in text.partition("Bypredictiontime")[0]
    assert "".join(weeks["shop = Web"]) in text


@pytest.mark.ci
def test_with_no_times_it_says_so_and_shows_the_segments_by_row(report_on, shops):
    tab = report_on(shops[["score", "label", "shop"]])
    expect(tab.page.locator("#findings")).to_contain_text("This log has no times")
    own = shops[2_400:4_800].query("shop == 'Web'")
    assert (
        tab.rows("#segments-by-period")["shop = Web"][1] == f"{recall_score(own.label, own.score >= 0.5):.3f}"
    )


@pytest.mark.ci
def test_a_replay_of_a_healthy_log_says_that_nothing_fell(report_on):
    """Its labels trickle in long after the last prediction, which is no stall."""
    rows = shop_log(4_000, 8)
    rows.loc[0, "label_timestamp"] = NEW_YEAR + 30 * DAY
    tab = report_on(rows, "--step", "1d", command="replay")
    expect(tab.page.locator("#findings")).to_contain_text("No fall in quality")
    expect(tab.page.locator("#replayed, .before-and-since")).to_have_count(0)


@pytest.mark.ci
def test_a_fall_by_amount_is_told_and_plotted_by_amount(report_on):
    rows = shop_log(12_000, 12).drop(columns="label_timestamp")
    rows["amount"] = np.where(rows.age > 74, 200, 10)
    is_late = rows.timestamp >= NEW_YEAR + 7 * DAY
    rows.loc[is_late & (rows.age > 74), "score"] = 0.1
    tab = report_on(rows, "--amount", "amount", "--step", "1d", command="replay")
    before, since = (
        recall_score(own.label, own.score >= 0.5, sample_weight=own.amount)
        for _, own in rows.groupby(is_late)
    )
    expect(tab.page.locator(".finding").first).to_contain_text(
        f"Recall by amount fell from {before:.3f} to {since:.3f}"
    )
    assert tab.page.text_content("#plotted") == tab.headings("#segments")[1] == "Recall by amount"
    assert np.mean(tab.trace("timeline", "Value")["y"][-17:-1]) == pytest.approx(since, abs=0.1)
