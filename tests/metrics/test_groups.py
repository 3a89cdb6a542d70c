"""report(by=...): each group's report, the ratios between them, and how often their intervals hold."""

import numpy as np
import pytest
from sklearn import metrics as sk

from scorewatch import InvalidQuery
from scorewatch.analysis.reports.groups import report_by
from scorewatch.counts.scope import Query
from scorewatch.stats.intervals import rate
from scorewatch.stats.ratios import lowest_over_highest
from tests.cluster.in_memory import MemoryCluster
from tests.support.clock import DAY, Clock
from tests.support.monitors import monitor_with


def traffic(sizes, seed=0):
    """Recall is lower in each country than in the one before."""
    rng = np.random.default_rng(seed)
    country = np.repeat(list(sizes), list(sizes.values()))
    labels = rng.random(len(country)) < 0.3
    skill = np.repeat(0.35 - 0.1 * np.arange(len(sizes)), list(sizes.values()))
    return country, labels, (rng.normal(0.3, 0.15, len(country)) + skill * labels).clip(0, 1)


def logged(sizes, **settings):
    country, labels, scores = traffic(sizes)
    monitor, ids = monitor_with(**settings), np.arange(len(country))
    monitor.log_predictions("m", ids, score=scores, segments={"country": country, "odd": ids % 2})
    monitor.log_labels("m", ids, labels)
    return monitor, country, labels, scores


def test_groups_are_the_filtered_reports_and_ratios_are_scikit_learns():
    monitor, country, labels, scores = logged({"DE": 2000, "FR": 1000, "IT": 500})
    report = monitor.report("m", by="country")
    assert report.metrics == monitor.report("m").metrics and list(report.groups) == ["DE", "FR", "IT"]
    for value, group in report.groups.items():
        alone = monitor.report("m", segments={"country": value})
        for key in ("counts", "confusion", "metrics", "observed", "versions", "start", "end"):
            assert getattr(group, key) == getattr(alone, key)
    for key, formula in {
        "recall": sk.recall_score,
        "precision": sk.precision_score,
        "accuracy": sk.accuracy_score,
        "f1": sk.f1_score,
        "selection_rate": lambda _, flagged: flagged.mean(),
    }.items():
        each = {own: formula(labels[country == own], scores[country == own] >= 0.5) for own in report.groups}
        ratio = report.ratios[key]
        assert ratio.value == pytest.approx(min(each.values()) / max(each.values()))
        assert (ratio.lowest, ratio.highest) == (min(each, key=each.get), max(each, key=each.get))
        assert ratio.low < ratio.value < ratio.high < 1
    frame = report.to_frame()
    assert (
        frame.query("basis == 'ratio' and metric == 'recall'").value.item() == report.ratios["recall"].value
    )
    assert frame.query("group == 'FR' and basis == 'observed' and metric == 'recall'").value.item() == (
        report.groups["FR"].metrics["recall"].value
    )
    assert "by country" in report._repr_html_()
    odd = monitor.report("m", by="country", segments={"odd": 1})
    assert [own.counts["predictions"] for own in odd.groups.values()] == [1000, 500, 250]


def test_a_small_group_decides_no_ratio_that_it_has_too_few_cases_for():
    monitor, *_ = logged({"DE": 2000, "FR": 1000, "IS": 60, "MT": 8})
    monitor.log_prediction("m", "nowhere", score=0.5)
    report = monitor.report("m", by="country")
    assert len(report.groups) == 4
    assert (report.ratios["recall"].lowest, report.ratios["accuracy"].lowest) == ("FR", "IS")
    assert any("Too small" in note and "any ratio: 'MT'" in note for note in report.notes)
    assert any("recall" in note and "accuracy," not in note and "'IS'" in note for note in report.notes)
    assert "1 predictions have no 'country', and are in no group." in report.notes


def test_without_labels_only_the_selection_rate_has_a_ratio():
    monitor = monitor_with()
    scores = [0.9] * 20 + [0.1] * 80 + [0.9] * 50 + [0.1] * 50
    monitor.log_predictions("m", range(200), score=scores, segments={"sex": ["f"] * 100 + ["m"] * 100})
    report = monitor.report("m", by="sex")
    assert {key: own.value for key, own in report.ratios.items() if own.value is not None} == {
        "selection_rate": pytest.approx(0.4)
    }
    assert (report.selection_rate.value, report.groups["f"].selection_rate.value) == (0.35, 0.2)


def test_a_regressions_errors_have_ratios():
    monitor, errors = monitor_with(), np.random.default_rng(0).normal(size=400) * np.repeat([1, 2], 200)
    monitor.log_predictions("m", range(400), value=50 + errors, segments={"shop": np.repeat(["a", "b"], 200)})
    monitor.log_labels("m", range(400), 50)
    ratio = monitor.report("m", by="shop").ratios["mae"]
    assert ratio.value == pytest.approx(abs(errors[:200]).mean() / abs(errors[200:]).mean())
    assert 0.35 < ratio.low < 0.5 < ratio.high < 0.7


def test_what_cannot_be_grouped_exactly_is_refused():
    monitor, *_ = logged({"DE": 50, "FR": 50, "IT": 50}, limits={"slices": 3})
    with pytest.raises(InvalidQuery, match="not a segment of this model: use one of 'country', 'odd'"):
        monitor.report("m", by="Country")
    with pytest.raises(InvalidQuery, match="by is"):
        monitor.report("m", by=["country", "odd"])
    with pytest.raises(InvalidQuery, match=r"limits\.slices"):
        monitor.report("m", by="country", segments={"odd": 1})
    groups = monitor.report("m", by="country").groups
    assert [(own.counts["predictions"], own.versions) for own in groups.values()] == [(50, ["default"])] * 3


def test_ratios_are_of_the_corrected_rates():
    """Misses come to light late in both shops, which flatters the one whose traffic is newer."""
    rng, clock = np.random.default_rng(1), Clock()
    monitor, start, size = monitor_with(clock), clock.now, 20_000
    made = start + np.sort(rng.random(size)) * 60 * DAY
    shop = np.where(rng.random(size) < np.where(made > start + 55 * DAY, 0.7, 0.005), "new", "old")
    labels = rng.random(size) < 0.5
    flagged = rng.random(size) < np.where(labels, 0.6, 0.1)
    due = made + rng.exponential(np.where(labels & ~flagged, 4, 0.2)) * DAY
    clock.now = start + 60 * DAY
    monitor.log_predictions("m", range(size), predicted=flagged, segments={"shop": shop}, timestamp=made)
    came = np.flatnonzero(due < clock.now)
    monitor.log_labels("m", came, labels[came], timestamp=due[came])
    report = monitor.report("m", by="shop")
    assert (
        report.groups["old"].observed["recall"].value / report.groups["new"].observed["recall"].value < 0.87
    )
    assert report.ratios["recall"].value > 0.92 and report.ratios["recall"].high == 1


def test_shards_on_kafka_give_one_servers_groups():
    sizes = {"DE": 300, "FR": 200}
    monitor, country, labels, scores = logged(sizes)
    cluster, ids = MemoryCluster({}, Clock(), 3), list(range(500))
    cluster.send("m", "predictions", {"id": ids, "score": scores, "segments": {"country": country}})
    cluster.send("m", "labels", {"id": ids, "label": labels})
    cluster.work()
    merged = report_by(cluster.snapshot("m"), Query(), "country")
    assert merged.ratios == monitor.report("m", by="country").ratios


@pytest.mark.parametrize(
    ("rates", "cases"),
    [
        ([0.8] * 2, 200),
        ([0.8] * 20, 50),
        ([0.02] * 10, 200),
        ([0.6, 0.8], 30),
        ([0.6] * 5 + [0.8] * 5, 200),
        ([0.78, 0.8, 0.8], [30, 5000, 5000]),
        ([0.01, 0.1], [40, 5000]),
    ],
)
def test_the_interval_covers_the_true_ratio(rates, cases):
    rng, cases, truth = np.random.default_rng(0), np.broadcast_to(cases, len(rates)), min(rates) / max(rates)
    found = [
        lowest_over_highest(list(map(rate, rng.binomial(cases, rates), cases)), are_rates=True)
        for _ in range(400)
    ]
    assert np.mean([own.low <= truth <= own.high for own in found]) >= 0.92
