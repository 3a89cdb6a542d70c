"""The findings that open the report on a file, opened offline in Chromium."""

import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from sklearn.metrics import recall_score
from typer.testing import CliRunner

from scorewatch.cli.main import app
from tests.page.sample import MARKUP
from tests.support.logs import DAY, NEW_YEAR, shop_log
from tests.support.needs import program

MARKET = f"Market {MARKUP}"


def written(folder, rows, command, *flags):
    rows.to_parquet(folder / "log.parquet")
    arguments = [
        command,
        folder / "log.parquet",
        "--html",
        folder / "report.html",
        "--segment",
        "shop",
        *flags,
    ]
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return (folder / "report.html").as_uri()


@pytest.fixture(scope="module")
def shops():
    """The Outlet is the worst over the whole log, but it is the Market that fell, for ten days."""
    found = shop_log(24_000, 48, broken=(21, 31)).replace({"shop": {"Market": MARKET}})
    return found.assign(label_timestamp=found.timestamp + 60)


@pytest.fixture(scope="module")
def shops_report(shops, tmp_path_factory):
    return written(
        tmp_path_factory.mktemp("findings"), shops, "evaluate", "--feature", "income", "--feature", "age"
    )


def recall(rows, shop, first, last):
    own = rows[
        (rows.shop == shop) & rows.timestamp.between(NEW_YEAR + first * DAY, NEW_YEAR + last * DAY, "left")
    ]
    return f"{recall_score(own.label, own.score >= 0.5):.3f}"


@pytest.mark.ci
def test_it_opens_with_where_and_when_recall_fell_and_why(shops_report, shops, visit):
    tab = visit(shops_report, offline=True)
    tab.expect_no_markup()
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


@pytest.mark.slow
def test_it_fits_a_phone_and_prints_whole(shops_report, visit, tmp_path):
    assert not visit(shops_report, offline=True, width=375).overflows()
    tab = visit(shops_report, offline=True)
    tab.page.pdf(path=tmp_path / "report.pdf", format="A4")
    command = [program("pdftotext"), "-layout", tmp_path / "report.pdf", "-"]
    text = "".join(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert "Recallfellfrom" in text.partition("Bypredictiontime")[0]
    assert "".join(tab.rows("#segments-by-period")["shop = Web"]) in text


@pytest.mark.ci
def test_with_no_times_it_says_so_and_shows_the_segments_by_row(shops, visit, tmp_path):
    tab = visit(written(tmp_path, shops[["score", "label", "shop"]], "evaluate"), offline=True)
    expect(tab.page.locator("#findings")).to_contain_text("This log has no times")
    own = shops[2_400:4_800].query("shop == 'Web'")
    assert (
        tab.rows("#segments-by-period")["shop = Web"][1] == f"{recall_score(own.label, own.score >= 0.5):.3f}"
    )


@pytest.mark.slow
def test_a_replay_of_a_healthy_log_says_that_nothing_fell(shops, visit, tmp_path):
    tab = visit(written(tmp_path, shops[:4_000], "replay", "--step", "1d"), offline=True)
    expect(tab.page.locator("#findings")).to_contain_text("No fall in quality")
    expect(tab.page.locator("#replayed, .before-and-since")).to_have_count(0)


@pytest.mark.ci
def test_a_fall_by_amount_is_told_by_amount(tmp_path):
    rows = shop_log(12_000, 12).drop(columns="label_timestamp")
    rows["amount"] = np.where(rows.age > 74, 200, 10)
    is_late = rows.timestamp >= NEW_YEAR + 7 * DAY
    rows.loc[is_late & (rows.age > 74), "score"] = 0.1
    written(tmp_path, rows, "replay", "--amount", "amount", "--step", "1d")
    before, since = (
        recall_score(own.label, own.score >= 0.5, sample_weight=own.amount)
        for _, own in rows.groupby(is_late)
    )
    assert f"Recall by amount fell from {before:.3f} to {since:.3f}" in (tmp_path / "report.html").read_text(
        "utf-8"
    )
