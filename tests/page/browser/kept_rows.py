"""Examples, explanations and the paired comparison."""

from urllib.parse import urlsplit

import numpy as np
from playwright.sync_api import expect
from sklearn import metrics

from tests.page.sample import CREDIT, DAY, INCOME, MARKUP, NOW
from tests.page.tabs import link


def test_examples_put_the_likeliest_feature_first_and_hide_none(sample, tab):
    rows, page = sample[1].credit, tab.page
    tab.phone()
    tab.go(link(CREDIT))
    page.locator(".alarm[data-kind=recall_drop]").get_by_text("Show").click()
    expect(page.locator("#examples h3")).to_have_text(["Misses", "False positives"])
    misses = rows[rows.actual & (rows.score < 0.5)].nlargest(5, "time")
    shown = tab.rows("#examples > table:first-of-type")
    assert list(shown) == list(map(str, misses.index))
    for cells, income in zip(shown.values(), misses[INCOME], strict=True):
        assert cells[-1].startswith(f"{INCOME} = {income} ")
    first = page.locator("#examples tbody tr").first
    first.get_by_text("18 more").click()
    expect(first.locator(".input:visible")).to_have_count(24)
    assert tab.cut_off("#examples") == []

    page.click("#explanation button")
    expect(page.locator("#explanation li").first).to_contain_text(INCOME)
    tab.go(f"?{urlsplit(page.url).query}&step=1h")
    assert sum("panel=explanation" in url for url in tab.requests) == 1
    expect(page.locator("#explanation li").first).to_be_visible()


def test_the_paired_comparison_follows_the_events_and_says_what_it_covers(sample, tab):
    service, random, page = sample[0].service, np.random.default_rng(1), tab.page
    actual = random.random(3_000) < 0.5
    old, new = (random.random(3_000) * 0.6 + skill * actual for skill in (0.2, 0.4))
    # Of the first 1,200, half are too old to be kept. In the rest, the challenger is far worse.
    times, new[1_200:] = NOW - 60 - 3 * DAY * (np.arange(3_000) < 600), 0.1

    def log(ids):
        for version, scores in (("old", old), (MARKUP, new)):
            service.log_predictions("paired", ids, score=scores[ids], version=version, timestamp=times[ids])
        service.log_labels("paired", ids, actual[ids])

    def recalls(ids):
        return (metrics.recall_score(actual[ids], scores[ids] >= 0.5) for scores in (old, new))

    log(np.arange(1_200))
    tab.phone()
    tab.go(link("paired", window="7d", version=MARKUP))
    page.select_option("#against", "old")
    expect(page.locator("#comparison h3")).to_contain_text("600 kept ids")
    expect(page.locator("#comparison")).to_contain_text(
        "1,200 predictions in this range, and rows are kept of only 600"
    )
    a, b = recalls(np.arange(600, 1_200))
    assert tab.rows("#comparison")["Recall"][:3] == [f"{a:.3f}", f"{b:.3f}", f"+{b - a:.3f} better"]
    assert tab.cut_off("#comparison") == []

    log(np.arange(1_200, 3_000))
    tab.refresh()
    expect(page.locator("#comparison:not(.behind)", has_text="600 kept ids")).to_have_count(0)
    # Past the rest that it takes between two readings.
    page.evaluate("() => { const now = Date.now; Date.now = () => now() + 3600e3; }")
    tab.refresh()
    expect(page.locator("#comparison h3")).to_contain_text("2,400 kept ids")
    a, b = recalls(np.arange(600, 3_000))
    assert tab.rows("#comparison")["Recall"][2] == f"−{a - b:.3f} worse"


def test_a_small_difference_is_not_printed_as_none(sample, tab):
    actual, scores = np.arange(400) % 2, np.random.default_rng(0).uniform(0.3, 0.7, 400)
    better = scores + np.where(actual, 2e-4, -2e-4)
    service = sample[0].service
    for version, own in (("a", scores), ("b", better)):
        service.log_predictions("close", range(400), score=own, version=version)
    service.log_labels("close", range(400), actual)
    tab.go(link("close"))
    tab.page.click("#pairing a")
    expect(tab.page.locator("#comparison h3")).to_be_visible()
    gap = metrics.brier_score_loss(actual, scores) - metrics.brier_score_loss(actual, better)
    assert tab.rows("#comparison")["Brier score"][2] == f"−{gap:.5f} better"
