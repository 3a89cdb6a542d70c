"""Metrics by amount while labels are missing, and `amount_recall_drop`."""

import numpy as np
import pytest

from benchmarks.amounts import alarm, coverage
from benchmarks.amounts.alarm import KIND, Frauds
from tests.support.clock import DAY
from tests.support.monitors import monitor_with


@pytest.mark.ci
@pytest.mark.parametrize("name", coverage.SCENES)
def test_the_last_month_is_as_it_will_turn_out(name):
    months = [coverage.last_month(coverage.SCENES[name], seed) for seed in (1, 2, 3)]
    for key, (metric, truth) in months[0].items():
        assert metric.low < truth < metric.high, key
        # A few large amounts move one month's estimate by a tenth, so a bias shows only in several.
        found, true = np.mean([(month[key][0].value, month[key][1]) for month in months], axis=0)
        assert found == pytest.approx(true, rel=0.06 if truth < 1 and key != "bias" else 0.18), key


def test_a_hold_out_of_small_payments_says_nothing_of_large_ones():
    def only_small(rng):
        settings, columns, labels, came, means = coverage.chargebacks(rng, 30_000)
        columns["censored"] |= (columns["score"] >= 0.5) & (columns["amount"] > 200)
        return settings, columns, labels, np.where(columns["censored"], np.inf, came), means

    assert {metric.value for metric, _ in coverage.last_month(only_small, 0).values()} == {None}


def test_labels_for_small_amounts_alone_give_no_number_and_the_cause():
    amounts, monitor = np.arange(1_000), monitor_with()
    monitor.log_predictions("m", amounts, value=1.0, amount=amounts)
    monitor.log_labels("m", amounts[:500], 2.0)
    report = monitor.report("m")
    assert (report.observed["mae"].value, report.by_amount["mae"].value) == (1, None)
    assert "amounts over about 510, which hold 69% of the money" in " ".join(report.notes)


@pytest.mark.ci
def test_intervals_cover():
    assert min(coverage.covered("binary", 500, 0, 40).values()) >= 0.9


def test_large_frauds_that_get_through_alarm_though_recall_hardly_moves():
    days, alarms = alarm.incident(0, 100)
    assert days <= 14
    assert list(alarms) == [KIND]
    assert alarms[KIND].message.startswith("Recall by amount of model 'm' version 'default' fell")
    assert (alarms[KIND].reference, alarms[KIND].value) == pytest.approx((0.81, 0.58), abs=0.06)


def alarms_at_the_end(frauds):
    ((_, alarms),) = frauds.looks(frauds.days)
    return alarms


@pytest.mark.parametrize("day", [20, 59])
@pytest.mark.parametrize("is_caught", [False, True])
def test_one_huge_amount_neither_alarms_nor_hides_a_fall(day, is_caught):
    frauds = Frauds(1, 60, 100)
    since = frauds.times - frauds.times[0]
    huge = np.flatnonzero(frauds.is_fraud & (frauds.flagged == is_caught) & (since > day * DAY))[0]
    frauds.amounts[huge] = 1e12
    assert alarms_at_the_end(frauds) == {}
    frauds.flagged &= ~(frauds.is_fraud & (frauds.size > alarm.LARGE) & (since > 46 * DAY))
    assert KIND in alarms_at_the_end(frauds)


def test_it_names_the_segment():
    frauds = Frauds(2, 40, 400)
    shops = frauds.rng.choice(list("abcd"), len(frauds.times))
    is_late = frauds.times > frauds.times[0] + 26 * DAY
    frauds.flagged &= ~(frauds.is_fraud & (frauds.size > alarm.LARGE) & is_late & (shops == "c"))
    frauds.segments = {"shop": shops}
    assert alarms_at_the_end(frauds)[KIND].segment == {"shop": "c"}


def test_amounts_that_come_for_the_misses_at_last_are_no_fall():
    frauds = Frauds(3, 60, 100)
    frauds.amounts[~frauds.flagged & (frauds.times < frauds.times[0] + 40 * DAY)] = np.nan
    assert alarms_at_the_end(frauds) == {}


def test_large_misses_that_are_reported_sooner_are_no_fall():
    frauds = Frauds(4, 120, 500)
    frauds.label_times += (
        ~frauds.flagged * frauds.rng.gamma(2, 5 * DAY, len(frauds.size)) * np.exp(-frauds.size)
    )
    assert KIND not in alarms_at_the_end(frauds)
