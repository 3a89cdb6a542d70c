"""From an alarm to its cause, and what can be done about it, in Chromium."""

import re
import time
from functools import partial
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from sklearn import metrics

from scorewatch import Client
from scorewatch.demo.models import STUCK_FEATURE
from tests.demo.test_demo import running_demo
from tests.page.sample import HOUR, MARKUP
from tests.page.tabs import Tab, link
from tests.support.servers import Server, wait_for

MODEL, INCOME = f"loans/{MARKUP}", f"income {MARKUP}"
CONFIG = '[defaults]\nwindows = ["1h", "12h", "2d"]\nhorizon = "1h"\nkeep_rows = "7d"'
TOKEN, READ_TOKEN = "may do anything at all", "may only look at it"


def login(password):
    return {"http_credentials": {"username": "anyone", "password": password}}


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    """For two hours, half of the incomes have been stuck. The channel drifts too, and does not matter."""
    random, now, size = np.random.default_rng(0), time.time(), 12_000
    times, incomes = random.uniform(now - 11 * HOUR, now - 60, size), random.integers(20, 90, size)
    actual, is_late = incomes + random.normal(0, 8, size) > 60, times > now - 2 * HOUR
    incomes = np.where(is_late & (random.random(size) < 0.5), 25, incomes)
    channels = np.where(random.random(size) < np.where(is_late, 0.8, 0.3), MARKUP, "web")
    features = pd.DataFrame({INCOME: incomes, "channel": channels, "age": random.normal(40, 9, size)})
    scores = 1 / (1 + np.exp((60 - incomes) / 5))
    variables = {"SCOREWATCH_READ_TOKEN": READ_TOKEN}
    with Server(tmp_path_factory.mktemp("broken"), CONFIG, TOKEN, variables=variables) as server:
        with Client(server.url, TOKEN, strict=True, timeout=120) as client:
            client.log_predictions(MODEL, features.index, score=scores, features=features, timestamp=times)
            client.log_labels(MODEL, features.index, actual, timestamp=times + 1)
            assert client.flush(120)
        yield server, features.assign(time=times, actual=actual, score=scores)


@pytest.fixture(scope="module")
def operator(browser, broken):
    tab = Tab(browser, f"{broken[0].url}/{link(MODEL)}", **login(TOKEN))
    tab.page.click("#pause")
    return tab


def test_under_an_alarm_are_its_likeliest_features(broken, operator):
    (_, rows), page = broken, operator.page
    page.locator(".alarm[data-kind=recall_drop]").get_by_text("Show").click()
    operator.loaded()
    cause = page.locator(".feature").first
    expect(cause.locator("h3")).to_have_text(INCOME)
    expect(cause).to_contain_text("It is 25 in 5")
    query = operator.query()
    first, last, since = (
        pd.Timestamp(own).timestamp() for own in (*query["before"].split("/"), query["start"])
    )
    sides = rows[rows.time.between(first, last, "left")], rows[rows.time >= since]
    bars = operator.rows(".feature:first-child")
    assert bars["25"][1:] == [f"{(own[INCOME] == 25).mean():.0%}" for own in sides]
    low, high = next(
        found for name in bars if (found := re.fullmatch(r"(\d+) to under (\d+)", name))
    ).groups()
    shares = [own[INCOME].between(int(low), int(high), "left").mean() for own in sides]
    assert bars[f"{low} to under {high}"][1:] == [f"{share:.0%}" for share in shares]

    assert next(iter(operator.rows("#all-features"))) == INCOME
    page.locator("#all-features").get_by_text("channel").click()
    expect(cause.locator("h3")).to_have_text("channel")
    assert operator.rows(".feature:first-child")[MARKUP][2] == f"{(sides[1].channel == MARKUP).mean():.0%}"
    operator.expect_no_markup()
    page.set_viewport_size({"width": 375, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")
    page.set_viewport_size({"width": 1280, "height": 900})
    operator.check()


def test_example_misses_and_where_the_errors_lie(broken, operator):
    (_, rows), page = broken, operator.page
    operator.go(link(MODEL))
    page.locator(".alarm[data-kind=recall_drop]").get_by_text("Show").click()
    expect(page.locator("#examples h3")).to_have_text(["Misses", "False positives"])
    misses = rows[rows.actual & (rows.score < 0.5)].nlargest(5, "time")
    shown = operator.rows("#examples > div:first-of-type")
    assert list(shown) == list(map(str, misses.index))
    for cells, income in zip(shown.values(), misses[INCOME], strict=True):
        assert f"{INCOME} {income}" in cells[-1]
    page.click("#explanation button")
    expect(page.locator("#explanation li").first).to_contain_text(INCOME)
    operator.go(f"?{urlsplit(page.url).query}&step=1h")
    assert sum("panel=explanation" in url for url in operator.requests) == 1
    expect(page.locator("#explanation li").first).to_be_visible()
    operator.expect_no_markup()
    operator.check()


def test_two_versions_on_the_same_ids(broken, operator):
    random = np.random.default_rng(1)
    actual = random.random(900) < 0.5
    old, new = (random.random(900) * 0.6 + skill * actual for skill in (0.2, 0.4))
    with Client(broken[0].url, TOKEN, strict=True, timeout=120) as client:
        client.log_predictions("paired", range(900), score=old, version="old")
        client.log_predictions("paired", range(600), score=new[:600], version=MARKUP)
        client.log_labels("paired", range(900), actual)
        assert client.flush(120)
    operator.go(link("paired", version=MARKUP))
    operator.page.select_option("#against", "old")
    expect(operator.page.locator("#comparison h3")).to_contain_text("600 ids")
    a, b = (metrics.recall_score(actual[:600], scores[:600] >= 0.5) for scores in (old, new))
    assert operator.rows("#comparison")["Recall"][:3] == [f"{a:.3f}", f"{b:.3f}", f"+{b - a:.3f}"]
    operator.expect_no_markup()
    operator.check()


def test_only_the_full_token_and_only_this_site_may_act(broken):
    server, _ = broken
    for token, may in ((TOKEN, True), (READ_TOKEN, False)):
        get = partial(server.request, "GET", "/", headers={"Authorization": f"Bearer {token}"}, model=MODEL)
        text = get().data.decode()
        assert ["Recall fell" in text, "data-action" in text, "panel=" in text] == [True, may, may]
        assert get(panel="examples").status == (200 if may else 403)
    # What a browser sends for another site's form, over HTTPS and over plain HTTP.
    for headers in (
        {"Sec-Fetch-Site": "cross-site"},
        {"Origin": "http://elsewhere.example"},
        {"Origin": "null"},
    ):
        assert server.post(MODEL, "alarms/accept", None, headers).status == 403


def test_acknowledge_accept_and_the_history(broken, operator):
    (server, _), page = broken, operator.page
    operator.go(link(MODEL))
    alarm = page.locator(".alarm[data-kind=recall_drop]")

    def recall_alarms():
        return [own for own in server.get("/v1/alarms").json() if own["kind"] == "recall_drop"]

    alarm.get_by_role("button", name="Acknowledge").click()
    page.get_by_label("Note").fill(MARKUP)
    page.select_option("#acknowledge select", "4h")
    page.click("#acknowledge .primary")
    expect(alarm).to_contain_text("Acknowledged")
    assert [own["acknowledged"] for own in recall_alarms()] == [True]

    alarm.get_by_role("button", name="Accept").click()
    page.click("#accept [data-closes]")
    assert recall_alarms()
    alarm.get_by_role("button", name="Accept").click()
    page.click("#accept .primary")
    expect(alarm).to_have_count(0)
    assert not recall_alarms()

    steps = page.locator("#alarm-history tbody tr", has_text="Recall fell")
    expect(steps.locator(".pill")).to_have_text(["Accepted", "Acknowledged", "Firing"])
    expect(steps.nth(1)).to_contain_text(f"{MARKUP} until")
    operator.expect_no_markup()
    steps.last.get_by_role("link").click()
    expect(page.locator("#before")).to_be_visible()
    assert "end" in operator.query()
    operator.check()


@pytest.mark.slow
def test_from_the_demos_alarm_to_the_stuck_feature_in_two_clicks(tmp_path, visit):
    with running_demo(tmp_path) as (_, output):
        wait_for(lambda: "ALARM recall_drop" in output(), "the demo's alarm", seconds=240, pause=0.5)
        tab = visit(re.search(r"http://127\.0\.0\.1:\d+/", output())[0])
        tab.page.get_by_role("link", name="phishing", exact=True).click()
        tab.page.locator("#heading", has_text="Binary").wait_for()
        tab.page.locator(".alarm[data-kind=recall_drop]").get_by_text("Show").click()
        expect(tab.page.locator("#before + #features .feature h3").first).to_have_text(STUCK_FEATURE)
        tab.page.close()
