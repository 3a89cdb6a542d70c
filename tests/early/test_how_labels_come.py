"""How labels come raises no alarm, and hides none."""

import numpy as np
import pytest

from benchmarks.early_warning import label_alarms
from benchmarks.early_warning.label_alarms import CASES, CHANGE, FALL, looks, traffic_of
from tests.support.clock import DAY, HOUR, Clock
from tests.support.monitors import monitor_with


def check(name, found):
    assert found.early == []
    assert found.days <= CASES[name].found_within
    assert found.alarms == 1
    assert found.said == pytest.approx(CASES[name].levels, rel=0.15)


@pytest.mark.thinned(4)
@pytest.mark.parametrize("name", CASES)
def test_it_is_quiet_until_the_fall_and_then_raises_one_true_alarm(name):
    # The looks are late in a week of uploads, and soon after the labelling changes.
    last = FALL + min(CASES[name].found_within, 34)
    check(name, label_alarms.run(name, 0, [CHANGE + 2, CHANGE + 8, 97, last - 4, last - 1]))


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_the_same_with_a_look_every_other_day(name, request):
    if CASES[name].traffic is label_alarms.clusters:
        reason = "the fall is missed: it shows as 0.19 on 90 independent cases"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    check(name, label_alarms.run(name, 1))


@pytest.mark.ci
def test_where_no_other_count_can_tell_quicker_misses_from_more_the_message_says_so():
    traffic = traffic_of(label_alarms.quicker_misses_of_positives_alone, 0, FALL + 16, 2000)
    early, real = (
        [alarm for alarm in alarms if alarm.kind == "recall_drop"]
        for _, alarms in looks(traffic, np.array([CHANGE + 7, FALL + 15]))
    )
    assert ["may be either" in alarm.message for alarm in early + real] == [True, False]


def test_hours_that_have_no_slow_label_by_luck_are_not_taken_for_finished():
    random, monitor = np.random.default_rng(0), monitor_with(clock := Clock())
    times = clock.now - random.uniform(0, 50 * DAY, 12_000)
    actual = random.random(len(times)) < 0.03
    flagged = random.random(len(times)) < np.where(actual, 0.85, 0.1)
    known = times + np.where(actual, random.uniform(4 * DAY, 12 * DAY, len(times)), 60)
    came = np.flatnonzero(known < clock.now)
    monitor.log_predictions("m", range(len(times)), predicted=flagged, timestamp=times)
    monitor.log_labels("m", came, actual[came], timestamp=known[came])
    assert monitor.alarms() == []


@pytest.mark.parametrize("seed", range(3))
def test_a_sample_that_waits_for_its_date_has_not_stopped(seed):
    random, monitor = np.random.default_rng(seed), monitor_with(clock := Clock())
    start = clock.now // DAY * DAY + DAY
    times = start + np.sort(random.uniform(0, 20.1 * DAY, 10_000))
    actual = random.choice(3, len(times), p=[0.55, 0.27, 0.18])
    chosen = np.where(random.random(len(times)) < 0.8, actual, random.integers(3, size=len(times)))
    known = np.where(random.random(len(times)) < np.where(chosen, 0.15, 1), times, np.inf)
    known += np.where(chosen, 0.4 * DAY, 60)
    clock.now, names = start + 20.1 * DAY, np.array(["a", "b", "c"])
    for week in range(3):
        own = np.flatnonzero((times - start) // (7 * DAY) == week)
        monitor.log_predictions("m", own, predicted=names[chosen[own]], timestamp=times[own], version=week)
    came = np.flatnonzero(known < clock.now)
    monitor.log_labels("m", came, names[actual[came]], timestamp=known[came] // DAY * DAY)
    assert [own.message for own in monitor.alarms() if own.kind.endswith("drop")] == []


def test_labels_with_bare_dates_do_not_show_which_of_todays_come_first():
    random, monitor = np.random.default_rng(0), monitor_with(clock := Clock())
    start = clock.now // DAY * DAY + DAY
    times, clock.now = start + np.arange(21).repeat(500) * DAY + 2 * HOUR, start + 20 * DAY + 3 * HOUR
    actual = random.random(len(times)) < 0.2
    flagged = random.random(len(times)) < np.where(actual, 0.85, 0.1)
    came = np.flatnonzero(times + actual * 5 * HOUR < clock.now)
    monitor.log_predictions("m", range(len(times)), predicted=flagged, timestamp=times)
    monitor.log_labels("m", came, actual[came], timestamp=times[came] // DAY * DAY)
    assert monitor.alarms() == []


@pytest.mark.parametrize("has_fallen", [False, True])
def test_good_searches_that_are_slower_than_fair_ones(has_fallen):
    random, monitor = np.random.default_rng(0), monitor_with(clock := Clock())
    times = clock.now - random.uniform(0, 60 * DAY, 30_000)
    is_worse = has_fallen & (times > clock.now - 8 * DAY)
    places = np.minimum(random.geometric(np.where(is_worse, 0.25, 0.45)), 8)
    known = times + np.where(places > 2, 60, random.exponential(8 * DAY, len(times)))
    came, ranking = np.flatnonzero(known < clock.now), np.tile(np.arange(1, 9), (len(times), 1))
    monitor.log_predictions("m", range(len(times)), ranking=ranking, timestamp=times)
    monitor.log_labels("m", came, places[came, None], timestamp=known[came])
    assert [own.kind for own in monitor.alarms()] == ["ndcg_drop"] * has_fallen


@pytest.mark.parametrize(("predictions", "reviews"), [(1500, 200), (500, 120)], ids=["surge", "fewer"])
@pytest.mark.parametrize("accuracy", [0.85, 0.55])
def test_a_smaller_share_of_labels_hides_no_fall_and_feigns_none(predictions, reviews, accuracy):
    random, monitor = np.random.default_rng(0), monitor_with(clock := Clock())
    for day, (count, labelled, right) in enumerate(
        [(500, 200, 0.85)] * 20 + [(predictions, reviews, accuracy)] * 3
    ):
        ids, times = np.arange(count) + day * 10_000, clock.now + random.uniform(0, DAY - HOUR, count)
        clock.now += DAY
        actual = random.integers(4, size=count)
        chosen = np.array(list("abcd"))[[(actual + (random.random(count) > right)) % 4, actual]]
        monitor.log_predictions("m", ids, predicted=chosen[0], timestamp=times)
        monitor.log_labels("m", ids[:labelled], chosen[1, :labelled], timestamp=times[:labelled] + HOUR)
    assert ("accuracy_drop" in {own.kind for own in monitor.alarms()}) == (accuracy < 0.85)


def falls_with(times, known, actual, settings=None, **columns):
    """The alarms on metrics, by the labels that are known at time 0. Times are in days."""
    monitor, came = monitor_with(clock := Clock(), **(settings or {})), np.flatnonzero(known <= 0)
    monitor.log_predictions("m", range(len(times)), timestamp=clock.now + times * DAY, **columns)
    monitor.log_labels("m", came, actual[came], timestamp=clock.now + known[came] * DAY)
    return [own.message for own in monitor.alarms() if own.kind.endswith(("drop", "rise"))]


@pytest.mark.parametrize("days", [6, 16])
@pytest.mark.parametrize("settings", [{}, {"missing_label": 0}], ids=["all", "positives"])
def test_the_first_weekly_batches_feign_no_fall(days, settings):
    random = np.random.default_rng(0)
    times, actual = -random.uniform(0, days, 1500 * days), random.random(1500 * days) < 0.3
    flagged = random.random(len(times)) < np.where(actual, 0.85, 0.1)
    known = np.ceil((times + random.gamma(3, np.where(flagged == actual, 2, 0.1))) / 7) * 7
    known[~actual & bool(settings)] = np.inf
    assert falls_with(times, known, actual, settings, predicted=flagged) == []


def test_one_decision_with_a_fixed_delay_and_nightly_batches_feigns_no_fall():
    random = np.random.default_rng(0)
    times, actual = -random.uniform(0, 12, 60_000), random.integers(3, size=60_000)
    chosen = np.where(random.random(len(times)) < 0.8, actual, random.integers(3, size=len(times)))
    known = np.ceil(times + np.where(chosen, random.exponential(1.1, len(times)), 2.3))
    known -= random.uniform(0, 0.003, len(times))
    names = np.array(["a", "b", "c"])
    assert falls_with(times, known, names[actual], predicted=names[chosen]) == []


def test_a_batch_that_is_still_arriving_feigns_no_fall():
    random = np.random.default_rng(0)
    times, actual = -random.uniform(0, 28, 30_000), random.random(30_000) < 0.15
    flagged = random.random(len(times)) < np.where(actual, 0.85, 0.1)
    known = np.ceil((times + 0.5 * ~flagged) / 7) * 7 + random.uniform(-0.04, 0.04, len(times))
    known[~actual] = np.inf
    assert falls_with(times, known, actual, {"missing_label": 0}, predicted=flagged) == []


def test_a_small_batch_at_the_usual_hour_is_no_stray():
    random = np.random.default_rng(0)
    times = -random.uniform(0, 30, 15_000)
    times = times[(times < -1.3) | (random.random(len(times)) < 0.02)]
    flagged = random.random(len(times)) < 0.85
    known = np.ceil(times + np.where(flagged, 0, random.gamma(4, 0.25, len(times))))
    known -= random.uniform(0, 0.003, len(times))
    assert falls_with(times, known, np.ones(len(times), bool), predicted=flagged) == []


def test_the_first_week_of_dates_does_not_say_how_full_today_is():
    random, monitor = np.random.default_rng(0), monitor_with(clock := Clock(), missing_label=0)
    times, actual = clock.now + random.uniform(0, 9.1 * DAY, 30_000), random.random(30_000) < 0.3
    flagged = random.random(len(times)) < np.where(actual, 0.85, 0.06)
    known, clock.now = times + random.uniform(2.4 * DAY, 5 * DAY, len(times)), clock.now + 9.1 * DAY
    came = np.flatnonzero(actual & (known < clock.now))
    monitor.log_predictions("m", range(len(times)), predicted=flagged, timestamp=times)
    monitor.log_labels("m", came, actual[came], timestamp=known[came] // DAY * DAY)
    assert monitor.alarms() == []


def test_large_errors_that_come_sooner_than_they_did_are_no_rise():
    random = np.random.default_rng(0)
    times, value = -random.uniform(0, 60, 40_000), random.lognormal(1, 0.5, 40_000)
    actual = value * random.lognormal(0, 0.4, len(times))
    known = times + actual * np.where(times > -11, 0.5, 1)
    known[random.random(len(times)) < 0.25] = np.inf
    assert falls_with(times, known, actual, value=value) == []
