"""Whether the model is all right, how sure that is, and where it is not."""

import pytest
from playwright.sync_api import expect
from sklearn import metrics

from tests.page.sample import BROKEN, FRAUD, SEGMENT, loans, payments, reviews
from tests.page.tabs import link


def counts_in(cell):
    return [int(word.strip("()").replace(",", "")) for word in cell.replace(")", ") ").split()[:2]]


def test_three_answers_in_order_on_one_basis(sample, tab):
    report, page = sample[0].report(FRAUD, window="12h"), tab.page
    tab.go(link(FRAUD))
    expect(page.locator("#verdict.bad")).to_contain_text("Needs attention")
    expect(page.locator("#labels")).to_contain_text(f"{report['counts']['pending']:,} labels may still come")
    expect(page.locator("#labels")).to_contain_text("corrected for the missing labels")
    expect(page.locator(".alarm .place").first).to_contain_text(f"{SEGMENT} = {BROKEN}")
    tops = [
        page.locator(part).first.bounding_box()["y"] for part in ("#verdict", "#tiles", "#labels", ".alarm")
    ]
    assert tops == sorted(tops) and tops[-1] < 600
    assert not {"Observed", "Estimated", "Settled"} & {*page.inner_text("#status").split()}
    assert not tab.trace("timeline", "Observed")["visible"]

    page.get_by_role("link", name="All metrics and bases").click()
    expect(page.locator("#all-metrics table")).to_be_in_viewport()
    assert tab.headings("#all-metrics")[1:3] == ["Corrected", "Observed"]
    fraud = sample[1].fraud
    recall = metrics.recall_score(fraud.actual, fraud.scores >= 0.5)
    assert tab.rows("#all-metrics")["Recall"][1].startswith(f"{recall:.3f}")


@pytest.mark.parametrize(
    ("model", "tone", "text"),
    [
        ("pets", "good", "No alarm is firing"),
        ("few", "plain", "too few labels to be sure"),
        ("no-labels", "plain", "performance is not known"),
        ("inverted", "warn", "see the warning"),
        ("refused", "warn", "every label was refused"),
    ],
)
def test_silence_is_good_news_only_with_enough_labels(tab, model, tone, text):
    tab.go(link(model))
    expect(tab.page.locator(f"#verdict.{tone}")).to_contain_text(text)


@pytest.mark.usefixtures("with_plots")
def test_the_matrix_and_the_curves_allow_for_the_censored(tab):
    own = payments()
    flagged = own.score >= 0.5
    tab.go(link("blocked"))
    expect(tab.page.locator("#labels")).to_contain_text(f"{own.blocked.sum():,} are censored")
    expected, seen = counts_in(tab.rows("#confusion")["positive"][0])
    assert expected == pytest.approx((own.actual & flagged).sum(), rel=0.08)
    assert seen == (own.actual & flagged & ~own.blocked).sum()
    recall = metrics.recall_score(own.actual, flagged)
    assert float(tab.rows("#threshold")["Recall"][0]) == pytest.approx(recall, abs=0.03)
    roc = tab.trace("roc", "curve")
    assert metrics.auc(roc["x"], roc["y"]) == pytest.approx(
        metrics.roc_auc_score(own.actual, own.score), abs=0.02
    )
    assert not tab.trace("roc", "observed")["visible"]
    assert sum(tab.trace("spread", "main")["y"][13:]) == pytest.approx(
        (own.score[own.actual] >= 0.52).mean(), abs=0.04
    )
    weighted = tab.page.inner_text(".tile[data-metric=recall]").partition("By amount: ")[2]
    assert float(weighted) == pytest.approx(
        metrics.recall_score(own.actual, flagged, sample_weight=own.amount), abs=0.04
    )
    tab.page.select_option("#metric", "recall_by_amount")
    expect(tab.page.locator(".tile[data-metric=recall_by_amount] strong")).to_have_text(weighted)


def test_what_cannot_be_corrected_is_not_drawn_and_the_cause_is_given(tab):
    tab.go(link("blind"))
    expect(tab.page.locator(".tile[data-metric=recall] strong")).to_have_text("undefined")
    for part in ("#gaps", "#withheld"):
        expect(tab.page.locator(part)).to_contain_text("few")
    assert not {"roc", "precision", "spread", "calibration"} & {*tab.plots()}
    assert tab.page.locator("#threshold").count() == 0
    assert tab.rows("#confusion")["positive"][0].startswith("—")


def test_audited_labels_stand_for_the_rest_in_the_matrix(tab):
    own = reviews()
    fives = own[own.actual == "5"]
    tab.go(link("reviewed"))
    expected, seen = counts_in(tab.rows("#confusion")["5"][1])
    assert (expected, seen) == (pytest.approx((fives.predicted == "5").sum(), rel=0.02), fives.audit.sum())
    assert tab.rows("#classes")["5"][1] == f"8 in {(fives.predicted == '8').mean():.0%} of its cases"


def test_the_ratios_between_groups(tab):
    recalls = loans().query("actual").groupby("branch").flagged.mean()
    tab.go(link("loans"))
    tab.page.select_option("#by", "branch")
    tab.loaded()
    ratio, lowest, _ = tab.rows("#ratios")["Recall"]
    assert ratio.startswith(f"{recalls.min() / recalls.max():.3f}")
    assert lowest == f"{recalls.min():.3f} in {recalls.idxmin()}"
