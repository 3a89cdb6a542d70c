"""One incident is one alarm, however many versions it meets. A version has its own when it is the cause."""

import numpy as np
import pytest

from benchmarks.early_warning.prompt_labels import bad_deploy
from benchmarks.early_warning.streams import (
    DAY,
    MODEL,
    START,
    Delays,
    Replay,
    even_traffic,
    exponential,
    simulate,
)
from tests.support.monitors import scrape
from tests.support.servers import values_of


def weekly(days, rng):
    return np.char.mod("v%d", days // 7)


def daily(days, rng):
    return np.char.mod("v%d", days // 1)


def replay_of(version_of, recall_of, days=70, a_day=500, delays=None, seed=0, shops=0, data_dir=None):
    """Decisions with no scores. `recall_of` takes each prediction's day, version and shop."""
    rng = np.random.default_rng(seed)
    times, actual = even_traffic(rng, days * a_day, days * DAY)
    day, shop = (times - START) / DAY, rng.integers(0, shops or 1, len(times))
    versions, segments = version_of(day, rng), {"shop": shop} if shops else {}
    recall = recall_of(day, versions, shop)
    stream = simulate(rng, times, actual, recall, delays=delays, versions=versions, segments=segments)
    stream.decisions, stream.scores = stream.flagged, None
    return Replay(stream, None, data_dir)


def on(replay, day):
    return replay.advance(START + day * DAY).alarms("recall_drop")


def story(replay, days):
    """Every event of recall_drop, with a look on each of these days."""
    for day in days:
        on(replay, day)
    events = replay.monitor.alarm_history(MODEL)
    return [(own.status, own.version) for own in events if own.kind == "recall_drop"]


def day_of(time):
    return (time.timestamp() - START) / DAY


@pytest.mark.parametrize("seed", [0, 3])
def test_a_bad_release_is_named_though_the_pool_finds_it_first(seed):
    assert bad_deploy(seed)[0].version == "v2"


def test_a_fall_that_a_version_and_the_model_find_at_one_look_is_one_alarm():
    late = Delays(*[exponential(10 * DAY)] * 4)
    replay = replay_of(weekly, lambda day, *_: np.where(day < 58, 0.8, 0.45), 74, 60, late, seed=1)
    assert len(on(replay, 74)) == 1


@pytest.mark.parametrize(
    ("start", "fired_for"), [(37, None), (35, "v5")], ids=["in a week", "with a release"]
)
@pytest.mark.thinned(2)
def test_a_fall_that_outlasts_versions_has_one_id_start_and_acknowledgement(start, fired_for, tmp_path):
    with replay_of(
        weekly, lambda day, *_: np.where((day > start) & (day < 60), 0.6, 0.8), data_dir=tmp_path
    ) as replay:
        (first,) = on(replay, 40)
        assert (first.version, day_of(first.since)) == (fired_for, pytest.approx(start, abs=0.5))
        replay.monitor.acknowledge(MODEL, id=first.id)
        for day in (43, 50, 59):
            (alarm,) = on(replay, day)
            assert (alarm.id, alarm.acknowledged, alarm.escalations) == (first.id, True, 0)
            assert day_of(alarm.since) == pytest.approx(start, abs=1)
            replay.restart()
        assert (alarm.version, alarm.first_version) == (None, fired_for)
        assert (alarm.reference, alarm.value) == pytest.approx((0.8, 0.6), abs=0.02)
        assert alarm.message.startswith("Recall of model 'fraud' fell overall")
        # The alert keeps its labels, so Alertmanager sees one too.
        series, labels = scrape(replay.monitor), {"model_version": fired_for} if fired_for else {}
        assert sum(values_of(series, "scorewatch_alarm", kind="recall_drop")) == 1
        assert values_of(series, "scorewatch_alarm_acknowledged", kind="recall_drop", **labels) == [1]
        assert [status for status, _ in story(replay, (64, 70))] == ["firing", "acknowledged", "resolved"]


def test_a_fall_too_small_for_any_weeks_labels_is_found_in_the_pool():
    late = Delays(*[exponential(2 * DAY)] * 4)
    replay = replay_of(weekly, lambda day, *_: np.where(day > 59, 0.68, 0.8), 119, a_day=60, delays=late)
    assert story(replay, range(56, 120, 7)) == [("firing", None)]


def test_a_fall_in_one_segment_outlasts_versions():
    replay = replay_of(
        weekly, lambda day, _, shop: np.where((day > 35) & (shop == 3), 0.4, 0.8), 56, 1000, shops=10
    )
    assert story(replay, (35, 39, 44, 50, 56)) == [("firing", "v5")]
    (alarm,) = on(replay, 56)
    assert (alarm.version, alarm.segment) == (None, {"shop": "3"})


def test_a_slow_decay_with_a_new_version_each_day_is_found():
    replay = replay_of(daily, lambda day, *_: 0.85 - 0.002 * day, 75)
    assert story(replay, range(15, 76, 15))[0] == ("firing", None)
    assert (
        len({own.alarm.id for own in replay.monitor.alarm_history(MODEL) if own.kind == "recall_drop"}) == 1
    )


def test_weekends_are_no_bad_releases():
    replay = replay_of(daily, lambda day, *_: np.where(day % 7 >= 5, 0.7, 0.8), 49, a_day=2000)
    assert story(replay, (40, 41, 42, 43, 48)) == []


def test_a_bad_release_keeps_its_version_and_ends_when_a_good_one_replaces_it():
    replay = replay_of(weekly, lambda _, version, __: np.where(version == "v5", 0.6, 0.8))
    assert story(replay, (35, 36, 38, 42.5, 44, 50, 70)) == [("firing", "v5"), ("resolved", "v5")]


def test_a_long_serving_versions_fall_is_its_own_and_ends_when_retraining_mends_it():
    replay = replay_of(
        lambda day, _: np.where(day < 40, "v1", "v2"),
        lambda day, *_: np.where((day > 30) & (day < 40), 0.6, 0.8),
        45,
    )
    assert story(replay, (35, 40, 45)) == [("firing", "v1"), ("resolved", "v1")]


@pytest.mark.parametrize("share", [0.05, 0.5])
def test_a_canary_beside_a_healthy_champion_has_the_only_alarm_and_hides_no_later_fall(share):
    def versions(day, rng):
        return np.where((day > 20) & (rng.random(len(day)) < share), "canary", "champion")

    replay = replay_of(
        versions, lambda day, own, _: np.where(own == "canary", 0.5, 0.8 - 0.15 * (day > 35)), 42, 1000
    )
    assert story(replay, (21, 24, 28, 35)) == [("firing", "canary")]
    assert {alarm.version for alarm in on(replay, 40)} == {"canary", "champion"}


def test_a_fall_in_two_versions_side_by_side_is_one_alarm():
    def versions(day, rng):
        return rng.choice(["a", "b"], len(day), p=[0.8, 0.2])

    replay = replay_of(versions, lambda day, own, _: np.where(own == "a", 0.8, 0.7) - 0.2 * (day > 20), 30)
    assert [status for status, _ in story(replay, (20, 20.5, 21, 22, 25, 30))] == ["firing"]
    assert [alarm.version for alarm in on(replay, 30)] == [None]


def test_a_rollback_to_a_worse_version_is_found():
    def versions(day, rng):
        return np.where((day > 50) & (day < 60), "new", "old")

    replay = replay_of(versions, lambda _, own, __: np.where(own == "new", 0.8, 0.65))
    assert story(replay, (55, 60, 63, 70)) == [("firing", "old")]
    (alarm,) = on(replay, 70)
    assert (day_of(alarm.since), alarm.reference, alarm.value) == pytest.approx((60, 0.8, 0.65), abs=0.03)
    assert "(version 'new')" in alarm.message


def test_a_worse_release_during_the_models_fall_is_a_further_fall():
    replay = replay_of(weekly, lambda day, *_: np.select([day > 49, day > 37], [0.4, 0.6], 0.8), 56)
    assert story(replay, (40, 48, 52, 56)) == [("firing", None), ("worsened", None)]


@pytest.mark.parametrize("day", [39, 45], ids=["as a version's", "as the model's"])
def test_an_accepted_fall_stays_accepted_in_later_versions(day):
    replay = replay_of(weekly, lambda day, *_: np.select([day > 63, day > 35], [0.4, 0.6], 0.8))
    on(replay, 38)
    (alarm,) = on(replay, day)
    assert replay.monitor.accept_alarms(MODEL, version=f"v{day // 7}", kind="recall_drop") == [alarm]
    assert on(replay, 50) == on(replay, 63) == []
    (alarm,) = on(replay, 66)
    assert (alarm.version, alarm.reference) == ("v9", pytest.approx(0.6, abs=0.03))
