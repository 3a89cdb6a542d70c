"""From an alarm to its cause, and what can be done about it."""

import re
from functools import partial

import pandas as pd
import pytest
from playwright.sync_api import expect
from sklearn.metrics import recall_score

from scorewatch.demo.models import STUCK_FEATURE
from tests.demo.test_demo import running_demo
from tests.page.sample import CREDIT, FRAUD, INCOME, MARKUP, TOKEN, TOKENS, transfers
from tests.page.tabs import link, login
from tests.support.servers import wait_for


def twins(server):
    """Two alarms that differ only in their version."""
    return {own["version"]: own for own in server.get("/v1/alarms").json() if own["model"] == "twins"}


def test_under_an_alarm_are_its_likeliest_features(sample, tab):
    rows, page = sample[1].credit, tab.page
    tab.go(link(CREDIT))
    page.locator(".alarm[data-kind=recall_drop]").get_by_text("Show").click()
    tab.loaded()
    cause = page.locator(".feature").first
    expect(cause.locator("h3")).to_have_text(INCOME)
    query = tab.query()
    first, last, since = (
        pd.Timestamp(own).timestamp() for own in (*query["before"].split("/"), query["start"])
    )
    sides = rows[rows.time.between(first, last, "left")], rows[rows.time >= since]
    expect(cause).to_contain_text(f"It is 25 in {(sides[1][INCOME] == 25).mean():.0%} of predictions")
    bars = tab.rows(".feature:first-child")
    assert bars["25"][1:] == [f"{(own[INCOME] == 25).mean():.0%}" for own in sides]
    low, high = next(
        found for name in bars if (found := re.fullmatch(r"(\d+) to under (\d+)", name))
    ).groups()
    shares = [own[INCOME].between(int(low), int(high), "left").mean() for own in sides]
    assert bars[f"{low} to under {high}"][1:] == [f"{share:.0%}" for share in shares]

    assert next(iter(tab.rows("#all-features"))) == INCOME
    page.locator("#all-features").get_by_text("channel").click()
    expect(cause.locator("h3")).to_have_text("channel")
    assert tab.rows(".feature:first-child")[MARKUP][2] == f"{(sides[1].channel == MARKUP).mean():.0%}"
    tab.phone()
    tab.wait_until("() => document.documentElement.scrollWidth <= innerWidth")


def test_every_model_has_a_card_and_the_acknowledged_stand_apart(sample, tab):
    server, _ = sample
    taken = next(own for own in server.get("/v1/alarms").json() if own["model"] == FRAUD)["id"]
    server.post(FRAUD, "alarms/acknowledge", {"id": taken, "until": "2090-01-02T03:04:05Z", "note": MARKUP})
    tab.go("?")
    models = tab.page.eval_on_selector_all(
        "#alarms > .alarm .actions", "all => all.map((own) => own.dataset.model)"
    )
    alarms = server.get("/v1/alarms").json()
    assert sorted(models) == sorted({own["model"] for own in alarms})
    assert tab.page.title().startswith(f"({len(alarms) - 1})")
    expect(tab.page.locator(f"#acknowledged #alarm-{taken}")).to_contain_text(
        f"Acknowledged until 2090-01-02 03:04:05 UTC. {MARKUP}"
    )
    server.post(FRAUD, "alarms/unacknowledge", {"id": taken})


def test_a_broken_rule_leads_to_the_groups_that_broke_it(tab):
    tab.go(link("towns"))
    card = tab.page.locator(".alarm[data-kind=rule]")
    expect(card.locator("h3")).to_have_text("Rule 'even' is broken")
    expect(card.locator(".place strong")).to_have_text("Between the groups of town")
    assert "default" not in card.inner_text()
    card.get_by_text("Show").click()
    tab.loaded()
    _, lowest, highest = tab.rows("#ratios")["MAE"]
    assert lowest.endswith("in cheap") and highest.endswith("in dear")
    # It was broken from the first prediction, so there is no time before.
    expect(tab.page.locator("#before")).to_have_count(0)
    expect(tab.page.locator("#alarms + #ratios")).to_be_visible()


def test_an_alarm_of_the_whole_model_leads_to_all_its_versions(tab):
    tab.go(link("split"))
    card = tab.page.locator(".alarm[data-kind=recall_drop]")
    expect(card.locator(".place")).to_contain_text("Overall · every version · since 12:")
    card.get_by_text("Show").click()
    tab.loaded()
    assert "version" not in tab.query()
    assert tab.rows("#before")["Recall"][2].endswith(" worse")
    recalls = {name: float(cells[0][:5]) for name, cells in tab.rows("#versions").items()}
    assert recalls == pytest.approx({"blue": 0.6, "green": 0.6}, abs=0.08)


def test_a_fall_by_amount_is_shown_and_plotted_by_amount(tab):
    own, page = transfers(), tab.page

    def by_amount(rows):
        return f"{recall_score(rows.actual, rows.flagged, sample_weight=rows.amount):.3f}"

    tab.go("?")
    expect(page.locator("[id='model?model=transfers'] .lead")).to_have_text(
        f"{by_amount(own)} Recall by amount"
    )
    tab.go(link("transfers"))
    expect(page.locator(".tile:has(.pill) strong")).to_have_text(by_amount(own))
    card = page.locator(".alarm[data-kind=amount_recall_drop]")
    expect(card.locator("h3")).to_contain_text("Recall by amount fell from 0.8")
    card.get_by_text("Show").click()
    tab.loaded()
    is_since = own.time >= pd.Timestamp(tab.query()["start"]).timestamp()
    rows = tab.rows("#before")
    assert list(rows)[:2] == ["Recall by amount", "Recall"]
    assert [cell[:5] for cell in rows["Recall by amount"][:2]] == [
        by_amount(own[~is_since]),
        by_amount(own[is_since]),
    ]
    assert page.text_content("#plotted") == "Recall by amount"
    first_hour = own[own.time // 3600 == own.time.min() // 3600]
    assert f"{tab.trace('timeline', 'Value')['y'][0]:.3f}" == by_amount(first_hour)

    page.select_option("#metric", "recall")
    tab.loaded()
    assert list(tab.rows("#before"))[:2] == ["Recall", "Recall by amount"]


def test_what_each_token_is_told(sample, visit):
    server, _ = sample
    for token, may in ((TOKEN, True), (TOKENS["SCOREWATCH_READ_TOKEN"], False)):
        get = partial(server.request, "GET", "/", headers={"Authorization": f"Bearer {token}"})
        text = get(model=CREDIT).data.decode()
        assert "Recall fell" in text
        assert ["data-action" in text, "panel=" in text, "may only read" not in text] == [may] * 3
        assert get(model=CREDIT, panel="examples").status == (200 if may else 403)
        # A 401 makes the browser ask for another token.
        assert get(sign_in="operate").status == (303 if may else 401)
    get = partial(server.request, "GET", "/", headers={"Authorization": f"Bearer {TOKENS['RISK_TOKEN']}"})
    assert re.findall(r'<tr id="model\?model=([^"]+)"', get().data.decode()) == ["twins"]
    assert "data-action" in get(model="twins").data.decode()
    # What a browser sends for another site's form, over HTTPS and over plain HTTP.
    for headers in (
        {"Sec-Fetch-Site": "cross-site"},
        {"Origin": "http://elsewhere.example"},
        {"Origin": "null"},
    ):
        assert server.post(CREDIT, "alarms/accept", None, headers).status == 403

    tab = visit(f"{server.url}/", has_plots=False, **login(TOKENS["SCOREWATCH_WRITE_TOKEN"]))
    expect(tab.page.locator("#problem")).to_contain_text("This token may only send events")
    with tab.page.expect_response(lambda reply: "sign_in" in reply.url and reply.status == 401):
        tab.page.get_by_role("link", name="Give another token").click()
    tab.page.close()
    tab.forgive("status of 403", "status of 401")


def test_a_link_shows_its_own_alarm_and_the_buttons_act_on_it_alone(sample, tab):
    (server, _), page = sample, tab.page
    for version, alarm in twins(server).items():
        tab.go(link("twins"))
        page.locator(f"#alarm-{alarm['id']}").get_by_text("Show").click()
        tab.loaded()
        expect(page.locator(".alarm:visible .place")).to_contain_text(f"version {version}")
    (other,) = twins(server).keys() - {version}

    def act(button, dialog):
        page.locator(".alarm:visible").get_by_role("button", name=button).click()
        expect(page.locator(f"#{dialog}")).to_contain_text(
            re.compile(f"version {version}.*{alarm['id']}", re.S)
        )
        return page.locator(f"#{dialog} .primary")

    def acknowledged():
        return {name: own["acknowledged"] for name, own in twins(server).items()}

    confirm = act("Acknowledge", "acknowledge")
    page.get_by_label("Note").fill(MARKUP)
    page.select_option("#acknowledge select", "4h")
    confirm.click()
    expect(page.locator(".alarm:visible .taken")).to_contain_text(f"UTC. {MARKUP}")
    expect(page.locator(":focus")).to_have_text("Extend")
    assert acknowledged() == {version: True, other: False}
    act("Extend", "acknowledge").click()
    expect(page.locator(".alarm:visible .taken")).to_have_text(
        f"Acknowledged for as long as it fires. {MARKUP}"
    )
    act("Undo", "unacknowledge").click()
    expect(page.locator(":focus")).to_have_text("Acknowledge")
    assert acknowledged() == {version: False, other: False}

    act("Accept", "accept")
    page.click("#accept [data-closes]")
    assert len(twins(server)) == 2
    act("Accept", "accept").click()
    expect(page.locator("#ended")).to_contain_text(f"version {version}. It was accepted")
    expect(page.locator("[data-action]:visible")).to_have_count(0)
    assert list(twins(server)) == [other]

    tab.phone()
    steps = page.locator("#alarm-history tbody tr", has_text=f"version {version}")
    expect(steps.locator(".pill")).to_have_text(
        ["Accepted", "Firing", "Acknowledged", "Acknowledged", "Firing"]
    )
    expect(steps.nth(3)).to_contain_text(f"{MARKUP} until")
    assert tab.cut_off("#alarm-history") == []
    steps.last.get_by_role("link").click()
    tab.loaded()
    assert {"start", "end"} <= tab.query().keys() and tab.query()["alarm"] == alarm["id"]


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
