"""The warnings about the feed: each comes with its evidence, stays away from clean data, and ends."""

from contextlib import suppress

import numpy as np
import pytest

from scorewatch import InvalidEvent
from tests.support.clock import DAY, HOUR, Clock
from tests.support.monitors import monitor_with, scrape
from tests.support.servers import values_of


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def monitor(clock):
    return monitor_with(clock)


def warnings_of(monitor, **query):
    return {warning["code"]: warning["message"] for warning in monitor.report("m", **query).warnings}


def ids_of(period, count=100):
    return [f"{period}-{number}" for number in range(count)]


def log_pairs(monitor, period, count=100, label_prefix=""):
    monitor.log_predictions("m", ids_of(period, count), predicted=np.arange(count) % 2)
    monitor.log_labels("m", ids_of(f"{label_prefix}{period}", count), np.arange(count) % 2)


def test_ids_spelled_differently_are_described_and_not_shown(monitor):
    monitor.log_prediction("m", 7654321, score=0.9)
    monitor.log_label("m", "7654321.0", 1)
    message = warnings_of(monitor)["unmatched_labels"]
    assert "One's id has 7 digits and .0, and a prediction's has 7 digits." in message
    assert "7654321" not in message
    assert "horizon" not in message
    assert values_of(scrape(monitor), "scorewatch_warning", code="unmatched_labels") == [1]


def test_the_warning_outlives_a_restart_and_no_id_is_stored(clock, tmp_path):
    with monitor_with(clock, tmp_path) as monitor:
        log_pairs(monitor, "secret", label_prefix="x")
        assert "characters (digits, lower-case letters, '-')" in warnings_of(monitor)["unmatched_labels"]
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.iterdir())
    with monitor_with(clock, tmp_path) as monitor:
        assert warnings_of(monitor)["unmatched_labels"].startswith("100 of the last 100 labels")
        monitor.log_predictions("m", ids_of("xsecret"), predicted=np.arange(100) % 2)
        assert warnings_of(monitor) == {}


def test_unmatched_labels_end_a_day_after_the_ids_are_mended(monitor, clock):
    found = []
    for day in range(6):
        log_pairs(monitor, day, label_prefix="x" * (day in (2, 3)))
        found.append(list(warnings_of(monitor)))
        clock.now += DAY
    assert found == [[], [], ["unmatched_labels"], ["unmatched_labels"], [], []]


@pytest.mark.parametrize(("count", "prevalence"), [(2_000, 0.3), (10_000, 0.01), (100, 0.2)])
def test_misses_that_are_labelled_after_the_horizon_count(monitor, clock, count, prevalence):
    random, late, caught = np.random.default_rng(1), {day: [] for day in range(60)}, 0
    for day in range(30):
        ids, actual = np.arange(count) + day * count, random.random(count) < prevalence
        missed = actual & (random.random(count) < 0.3)
        monitor.log_predictions("m", ids, predicted=actual & ~missed)
        monitor.log_labels("m", ids[~missed], actual[~missed])
        for id in ids[missed].tolist():
            late[day + random.integers(10, 21)].append(id)
        monitor.log_labels("m", late[day], 1)
        caught += np.count_nonzero(actual & ~missed)
        clock.now += DAY
    confusion = monitor.report("m").confusion
    assert (confusion["tp"], confusion["fn"]) == (caught, sum(len(late[day]) for day in range(30)))
    assert "unmatched_labels" not in warnings_of(monitor)


def test_a_few_strays_are_no_warning(monitor, clock):
    for day in range(10):
        log_pairs(monitor, day, 500)
        monitor.log_labels("m", ids_of(f"stray{day}", 5), 1)
        assert warnings_of(monitor) == {}
        clock.now += DAY


@pytest.mark.parametrize(("lag", "every"), [(5, 1), (0, 24)])
def test_labels_that_merely_come_first_are_no_warning_until_they_stop_meeting(monitor, clock, lag, every):
    """Predictions come `lag` hours behind their labels, in an upload `every` so many hours."""
    warned = []
    for hour in range(140):
        monitor.log_labels("m", ids_of(hour if hour < 80 else f"x{hour}", 20), 1)
        if hour % every == every - 1 and hour >= lag:
            ids = [id for own in range(hour - lag - every + 1, hour - lag + 1) for id in ids_of(own, 20)]
            monitor.log_predictions("m", ids, predicted=1)
        warned.append("unmatched_labels" in warnings_of(monitor))
        clock.now += HOUR
    assert not any(warned[:80]) and warned[-1]


def test_labels_that_overtake_a_held_up_feed_of_predictions_are_no_warning(monitor, clock):
    for hour in range(12):
        if hour < 6:
            monitor.log_predictions("m", ids_of(hour), predicted=1)
        monitor.log_labels("m", ids_of(hour), 1)
        assert warnings_of(monitor) == {}
        clock.now += HOUR


def log_with_refusals(monitor, clock, period, bad_scores, bad_times=0):
    scores, times = np.full(100, 0.5), np.full(100, float(clock.now))
    scores[:bad_scores], times[100 - bad_times :] = 7.5, 1e9
    with suppress(InvalidEvent):
        monitor.log_predictions("m", ids_of(period), score=scores, timestamp=times)


def test_recent_refusals_give_the_commonest_reason_in_full_and_end(monitor, clock):
    monitor.log_predictions("m", range(50_000), score=0.5)
    clock.now += DAY
    log_with_refusals(monitor, clock, "bad", 30, 10)
    message = warnings_of(monitor)["refused_events"]
    assert message.startswith("40 of the last 100 predictions were refused")
    assert 'score 7.5 is not a probability: send 0 to 1, or set score_type = "raw" for this model.' in message
    clock.now += 20 * HOUR
    assert "refused_events" in warnings_of(monitor)
    log_with_refusals(monitor, clock, "good", 1)
    assert warnings_of(monitor) == {}


def test_refusals_before_the_batch_is_made_give_their_reason_after_a_restart(clock, tmp_path):
    with monitor_with(clock, tmp_path) as monitor, pytest.raises(InvalidEvent) as raised:
        monitor.log_labels("m", range(10), [None] * 10)
    with monitor_with(clock, tmp_path) as monitor:
        assert raised.value.rejected[0]["reason"] in warnings_of(monitor)["refused_events"]


def test_a_folded_segment_is_named_only_where_it_matters(clock):
    monitor, ids = monitor_with(clock, limits={"segment_values": 10}), np.arange(100)
    monitor.log_predictions("m", ids, score=0.5, segments={"user": ids, "plan": ids % 2})
    message = warnings_of(monitor)["folded_segments"]
    assert "'user' has passed limits.segment_values, which is 10, so 90 of this range's 100" in message
    assert warnings_of(monitor, segments={"plan": 1}) == {}
    clock.now += 8 * DAY
    monitor.log_predictions("m", range(100, 10_000), score=0.5, segments={"plan": 1})
    assert warnings_of(monitor) == warnings_of(monitor, window="7d") == {}
    assert list(warnings_of(monitor, segments={"user": 50})) == ["folded_segments"]
