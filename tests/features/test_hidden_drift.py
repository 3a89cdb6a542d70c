"""Drift among rare categories and beside outliers, and the words for what changed."""

import re

import numpy as np
import pytest
from scipy.stats import ks_2samp

from tests.features.test_histograms import features_between
from tests.support.clock import DAY, Clock
from tests.support.monitors import monitor_with, values

SHOPS = np.array([f"shop-{place}" for place in range(60)])
SHOP_SHARES = np.repeat([0.38 / 20, 0.62 / 40], [20, 40])


def latitudes(random, shift, count=5000, outliers=250):
    return random.permutation(
        np.append(random.normal(48.86 + shift, 0.02, count), random.uniform(-90, 90, outliers))
    )


def monitor_after(days):
    """A monitor that had each of these columns for a day, as the feature "x"."""
    clock = Clock()
    monitor = monitor_with(clock)
    for day, column in enumerate(days):
        ids = np.arange(len(column)) + day * 10**6
        monitor.log_predictions("m", ids, score=0.5, features={"x": column})
        clock.now += DAY
    return monitor


def alarms_of(monitor):
    return [alarm.message for alarm in monitor.alarms() if alarm.kind == "feature_drift"]


def message_for(usual, changed):
    (message,) = alarms_of(monitor_after([usual] * 8 + [changed]))
    return message


@pytest.mark.parametrize("days", [1, 6])
def test_the_rarer_shops_get_new_names(days):
    random, clock = np.random.default_rng(0), Clock()
    monitor, renamed = monitor_with(clock), np.append(SHOPS[:20], np.char.add("new-", SHOPS[20:]))
    for day in range(8 + days):
        shops = random.permutation(np.repeat(np.arange(60), np.rint(SHOP_SHARES * 2000).astype(int)))
        features = {"shop": (SHOPS if day < 8 else renamed)[shops]}
        monitor.log_predictions("m", np.arange(2000) + day * 2000, score=shops % 7 / 7, features=features)
        clock.now += DAY
    (message,) = alarms_of(monitor)
    assert re.search(r"40 new categories \('new-shop-\d+', .* in 62% of predictions, up from 0%", message)
    assert "40 categories ('shop-" in message
    assert monitor.report("m", window=f"{days}d").features["shop"]["psi"].value > 1


def test_psi_is_over_all_the_categories_that_have_enough_values():
    random = np.random.default_rng(0)
    shares = SHOP_SHARES * np.append(np.ones(20), np.tile([0.3, 1.7], 20))
    before, after = (random.choice(60, 20_000, p=own) for own in (SHOP_SHARES, shares))
    old, new = (np.bincount(own) / 20_000 for own in (before, after))
    found = features_between({"x": SHOPS[before]}, {"x": SHOPS[after]}).features["x"]["psi"].value
    assert found == pytest.approx(((new - old) * np.log(new / old)).sum())


@pytest.mark.parametrize("count", [250, 3000])
@pytest.mark.parametrize("categories", [60, 250, 1500])
def test_a_steady_long_tail_is_no_drift(categories, count):
    random, weights = np.random.default_rng(1), 1 / np.arange(1, categories + 1)
    days = [random.choice(categories, count, p=weights / weights.sum()).astype(str) for _ in range(12)]
    monitor = monitor_after(days)
    assert alarms_of(monitor) == []
    assert monitor.report("m", window="4d").features["x"]["psi"].value < 0.25


@pytest.mark.parametrize("days", [1, 30])
def test_the_bulk_moves_beside_outliers_all_over_the_world(days):
    random = np.random.default_rng(0)
    before, after = ([latitudes(random, shift) for _ in range(days)] for shift in (0, 0.04))
    monitor = monitor_after(before + after)
    found = monitor.report("m", window=f"{days}d").features["x"]
    assert found["ks"].value == pytest.approx(0.65, abs=0.015)
    assert found["ks"].value == pytest.approx(
        ks_2samp(np.ravel(before), np.ravel(after)).statistic, abs=0.002
    )
    assert found["psi"].value > 2


def test_a_measure_that_its_error_bound_swamps_is_undefined():
    random = np.random.default_rng(0)
    report = features_between(*({"x": latitudes(random, own, 200_000, 50_000)} for own in (0, 0.04)))
    found = values(report.features["x"])
    assert [found[key] for key in ("ks", "psi", "jensen_shannon", "impact")] == [None] * 4
    assert any("clip them" in note and "'x'" in note for note in report.notes)


@pytest.mark.parametrize("default", [0, -1, 99.9, 52_341.5])
def test_a_common_default_does_not_swamp_the_measures(default):
    random = np.random.default_rng(0)
    columns = (np.where(random.random(50_000) < 0.7, default, random.normal(0, 50, 50_000)) for _ in range(2))
    found = features_between(*({"x": own} for own in columns)).features["x"]
    assert found["ks"].value < 0.02 and found["ks"].error_bound < 0.05 and found["psi"].value < 0.01


@pytest.mark.parametrize("count", [600, 30_000])
@pytest.mark.parametrize(("value", "said"), [(-1, "-1"), (0, "0"), (0.35, "0.35"), (-999, "-999")])
@pytest.mark.thinned(2)
def test_a_stuck_value_has_its_exact_shares(value, said, count):
    usual = np.random.default_rng(0).normal(size=count)
    stuck = np.where(np.arange(count) % 3 == 0, value, usual)
    assert f": it is {said} in 33% of predictions, up from 0%." in message_for(usual, stuck)


@pytest.mark.parametrize(
    "change",
    [lambda own: own * 3, lambda own: own - 1, lambda own: np.where(own > 0.5, 1 / np.e, own)],
    ids=["spread", "shift", "stuck_at_a_long_number"],
)
@pytest.mark.parametrize("count", [400, 10_000])
@pytest.mark.parametrize("centre", [0, 1e6])
@pytest.mark.thinned(2)
def test_the_shares_in_a_sentence_are_those_of_the_data(change, count, centre):
    half = np.random.default_rng(0).normal(size=count)
    usual = np.concatenate([half, -half, np.full(count // 2, np.nan)])
    usual, changed = usual + centre, change(usual) + centre
    message = message_for(usual, changed)
    where, now, was = re.search(
        r"it is (.*) in ([\d.]+)% of predictions, up from ([\d.]+)%", message
    ).groups()
    ends = [float(own.replace(",", "")) for own in re.findall(r"-?\d[\d,.]*", where)]
    if where.startswith(("under", "over")) or where.endswith(("less", "more")):
        ends = [-np.inf, *ends] if "under" in where or "less" in where else [*ends, np.inf]
    slack = 1e-7 * max(centre, 1) / 3
    for column, share in ((usual, was), (changed, now)):
        is_inside = (column >= ends[0] - slack) & (column <= ends[-1] + slack)
        assert 100 * is_inside.mean() == pytest.approx(float(share), abs=1.5), message
    assert not re.search(r"from (\S+) to \1,", message)
