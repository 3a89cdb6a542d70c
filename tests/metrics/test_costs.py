"""The metric `cost` on every basis, and the cheapest threshold."""

import math

import numpy as np
import pytest

from scorewatch import ConfigError
from scorewatch.config import Costs
from scorewatch.tasks.binary.costs import mean_cost
from tests.support.clock import DAY, Clock
from tests.support.monitors import monitor_with, report_of, scrape
from tests.support.servers import values_of

COSTS = {"fn": 50, "fp": 4, "tp": 1}


def cost_of(labels, flagged):
    return np.mean(np.where(flagged, np.where(labels, 1, 4), np.where(labels, 50, 0)))


def test_by_hand():
    labels, scores = [1, 0, 0, 1, 1, 0], [0.9, 0.2, 0.6, 0.4, 0.8, 0.1]
    assert report_of(labels, {"costs": COSTS}, score=scores).metrics["cost"].value == pytest.approx(56 / 6)
    assert "cost" not in report_of(labels, score=scores).metrics


def test_every_basis_has_it_and_late_misses_are_made_up_for():
    random, clock = np.random.default_rng(0), Clock()
    monitor, count = monitor_with(clock, costs=COSTS, horizon="3d", keep_rows="30d"), 30_000
    times, scores = clock.now - random.uniform(0, 12 * DAY, count), random.beta(1, 3, count).round(2)
    labels = random.random(count) < scores
    due = times + random.uniform(0, DAY, count) * np.where(labels & (scores < 0.5), 2.5, 0.2)
    monitor.log_predictions("m", np.arange(count), score=scores, timestamp=times, segments={"s": "x"})
    come = np.flatnonzero(due < clock.now)
    monitor.log_labels("m", come, labels[come], timestamp=due[come])
    report, recent = monitor.report("m", window="2d"), times >= clock.now - 2 * DAY
    truth = cost_of(labels[recent], scores[recent] >= 0.5)
    assert report.observed["cost"].high < truth
    assert report.corrected["cost"].low < truth < report.corrected["cost"].high
    for basis in (report.settled, report.estimated):
        assert basis["cost"].value == pytest.approx(truth, rel=0.1)
    assert len(values_of(scrape(monitor), "scorewatch_cost", window="24h")) == 4

    old = times < clock.now - 4 * DAY
    curves = monitor.curves("m", end=clock.now - 4 * DAY)
    by_threshold = {own: cost_of(labels[old], scores[old] >= own) for own in np.unique(scores[old]).tolist()}
    assert curves.cheapest_threshold == pytest.approx(min(by_threshold, key=by_threshold.get), abs=0.005)
    assert curves.cheapest_cost == pytest.approx(min(by_threshold.values())) == min(curves.cost)

    monitor.log_predictions("m", np.flatnonzero(old), score=1.0, version="all", timestamp=times[old])
    expected = cost_of(labels[old], True) - cost_of(labels[old], scores[old] >= 0.5)
    assert monitor.compare("m", "default", "all").metrics["cost"].value == pytest.approx(expected)
    monitor.close()


BY_AMOUNT = {"fn": {"per_amount": 1}, "fp": {"fixed": 4, "per_amount": 0.02}, "tp": 1}


def test_by_amount_with_the_cheapest_threshold_and_in_kept_rows(tmp_path):
    random, ids = np.random.default_rng(1), np.arange(2_000)
    scores, amounts = random.beta(1, 3, len(ids)).round(2), random.lognormal(3, 1.5, len(ids)).round(2)
    labels = random.random(len(ids)) < scores**2

    def cost(flagged):
        return np.mean(np.where(flagged, np.where(labels, 1, 4 + 0.02 * amounts), labels * amounts))

    with monitor_with(costs=BY_AMOUNT, keep_rows="30d") as monitor:
        monitor.log_predictions("m", ids, score=scores, amount=amounts)
        monitor.log_labels("m", ids, ~labels)
        monitor.log_labels("m", ids, labels)
        report, curves = monitor.report("m"), monitor.curves("m")
        assert report.metrics["cost"].value == pytest.approx(cost(scores >= 0.5), rel=1e-12)
        assert "cost" not in report.by_amount
        expected = [cost(scores >= own) for own in curves.thresholds]
        assert curves.cost == pytest.approx(expected, rel=1e-6)
        assert curves.cheapest_threshold == curves.thresholds[np.argmin(expected)]

        monitor.log_predictions("m", ids, score=1.0, version="all")
        found = monitor.compare("m", "default", "all").metrics["cost"]
        assert found.value == pytest.approx(cost(True) - cost(scores >= 0.5))
        rows = monitor.rows("m", version="default", limit=2_000)
        assert {int(row["id"]): row["amount"] for row in rows} == dict(enumerate(amounts))
        assert monitor.rows("m", version="all", limit=1)[0]["amount"] is None


def test_a_price_per_amount_needs_amounts():
    with monitor_with(costs=BY_AMOUNT) as monitor:
        monitor.log_predictions("m", [1, 2], score=[0.9, 0.2])
        monitor.log_labels("m", [1, 2], 1)
        report, curves = monitor.report("m"), monitor.curves("m")
    assert (report.metrics["cost"].value, curves.cost, curves.cheapest_cost) == (None, [], None)
    for notes in (report.notes, curves.notes):
        assert sum("2 of 2 predictions have no amount" in note for note in notes) == 1


def test_the_interval_covers():
    random, shares, costs = np.random.default_rng(0), [0.9, 0.02, 0.05, 0.03], Costs(**COSTS)
    truth = np.dot(shares, [0, 50, 4, 1])
    found = [mean_cost(costs, counts.tolist()) for counts in random.multinomial(1000, shares, 2000)]
    assert 0.93 <= np.mean([own.low <= truth <= own.high for own in found]) <= 0.97


def test_it_is_undefined_while_a_silent_class_is_pending_and_flagging_nothing_may_be_cheapest():
    assert report_of([1], {"costs": COSTS}, score=[0.9]).metrics["cost"].value == 1
    monitor = monitor_with(costs=COSTS, missing_label=0)
    monitor.log_predictions("m", [1, 2], score=0.9)
    monitor.log_label("m", 1, 1)
    assert monitor.report("m").metrics["cost"].value is None
    monitor = monitor_with(costs={"fp": 9, "fn": 1})
    monitor.log_predictions("m", [1, 2], score=[0.9, 0.2])
    monitor.log_labels("m", [1, 2], [0, 1])
    assert (monitor.curves("m").cheapest_threshold, monitor.curves("m").cheapest_cost) == (None, 0.5)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"costs": {"fnn": 1}}, "did you mean 'fn'"),
        ({"costs": {"fn": math.inf}}, "costs"),
        ({"costs": {"fn": {"per_amont": 1}}}, "did you mean 'per_amount'"),
        ({"costs": {"fn": 1}, "task": "multiclass"}, "binary"),
    ],
)
def test_mistakes_in_the_setting(settings, words):
    with pytest.raises(ConfigError, match=words):
        monitor_with(**settings)
