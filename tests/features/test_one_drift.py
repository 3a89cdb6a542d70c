"""One fault is one drift alarm: it ends only when the fault has, and what keeps coming back is a rhythm."""

import numpy as np
import pytest

from tests.features.traffic import Traffic
from tests.support.clock import DAY, HOUR, Clock
from tests.support.monitors import monitor_with

BOTH = ["feature_drift", "score_drift"]


class Shop(Traffic):
    """Two fifths of its traffic is German. `logs` says what it sends beside the scores."""

    def __init__(self, days=15, logs=("features", "segments"), **settings):
        super().__init__(monitor_with(clock := Clock(), **settings), clock, a_day=2400)
        self.logs, self.fired = logs, {}
        if days:
            self.serve(days * 24)

    def serve(self, hours, fault=None, *, german=0.4, count=None, look=True, versions=None):
        """`versions` gives each one's share of the traffic, its power of the score, and its own fault."""
        start, count = self.clock.now, count or round(self.a_day * hours / 24)
        self.clock.now += hours * HOUR
        for version, (share, power, own_fault) in (versions or {"v1": (1, 1, None)}).items():
            size = round(count * share)
            features, is_german = self.features(size), self.random.random(size) < german
            if broken := own_fault or fault:
                broken(features, is_german)
            inputs = {"features": features, "segments": {"country": np.where(is_german, "DE", "FR")}}
            self.monitor.log_predictions(
                "m",
                np.arange(size) + self.logged,
                score=self.scores(features) ** power,
                version=version,
                timestamp=self.random.uniform(start, self.clock.now, size),
                **{key: inputs[key] for key in self.logs},
            )
            self.logged += size
        alarms = self.monitor.alarms() if look else []
        alarms = sorted((own for own in alarms if own.kind in BOTH), key=lambda own: own.kind)
        for alarm in alarms:
            self.fired.setdefault(alarm.id, alarm)
        return alarms


def stuck_in_germany(features, is_german):
    features["income"][is_german] = 60_000


def richer(features, _):
    features["income"] *= 1.8


def identities(alarms):
    return [(own.kind, own.id, own.since) for own in alarms]


@pytest.mark.parametrize(("logs", "hours"), [(("features", "segments"), 4), (("features",), 0.01)])
@pytest.mark.thinned(2)
def test_a_healthy_batch_from_elsewhere_ends_nothing_and_the_repair_does(logs, hours):
    shop = Shop(logs=logs)
    began, alarms = shop.clock.now, shop.serve(20, stuck_in_germany)
    assert [(own.kind, own.since.timestamp()) for own in alarms] == [(kind, began) for kind in BOTH]
    assert identities(shop.serve(hours, german=0, count=400)) == identities(alarms)
    assert identities(shop.serve(4, stuck_in_germany)) == identities(alarms)
    assert identities(shop.serve(1)) == identities(alarms)
    assert shop.serve(9) == []
    assert len(shop.fired) == 2


@pytest.mark.parametrize(("logs", "most"), [(("features", "segments"), 2), (("features",), 4)])
@pytest.mark.ci
def test_a_fault_in_a_country_that_sleeps_is_never_taken_for_a_rhythm(logs, most):
    shop = Shop(logs=logs)
    for _ in range(5):
        assert [own.kind for own in shop.serve(14, stuck_in_germany, german=0.6)] == BOTH
        shop.serve(10, german=0)
    assert len(shop.fired) == most


def test_a_fault_that_changes_its_form_goes_on():
    def zeroed(features, is_german):
        features["income"][is_german] = 1

    shop = Shop()
    alarms = shop.serve(24, stuck_in_germany)
    assert identities(shop.serve(48, zeroed)) == identities(alarms) != []


def test_a_break_on_top_of_a_drift_pages_again():
    def stuck(features, _):
        features["income"][:] = 60_000

    shop = Shop()
    first, _ = shop.serve(72, richer)
    assert shop.serve(48, richer)[0].escalations == 0
    shop.monitor.acknowledge("m")
    for _ in range(2):
        alarm, _ = shop.serve(12, stuck)
        assert (alarm.id, alarm.escalations, alarm.acknowledged) == (first.id, 1, False)
    assert "much further since 2026-01-21T00:00:00Z" in alarm.message


def test_a_feature_that_sticks_at_a_rare_value_matters():
    def dealers(share):
        return lambda features, _: features.update(
            channel=np.where(
                np.arange(len(features["channel"])) < share * len(features["channel"]), "dealer", "web"
            )
        )

    shop = Shop(0)
    shop.scores = lambda features: 0.1 + 0.8 * (features["channel"] == "dealer")
    shop.serve(10 * 24, dealers(0.005), count=4000)
    assert "channel" in [own.feature for own in shop.serve(24, dealers(1))]


def test_a_fault_outlasts_the_retention():
    shop = Shop(9, retention="10d")
    alarms = shop.serve(48, stuck_in_germany)
    for _ in range(3):
        assert identities(shop.serve(5 * 24, stuck_in_germany)) == identities(alarms) != []
    assert shop.serve(48) == []


def test_a_drift_every_twelve_days_becomes_a_rhythm_until_it_stays():
    shop, fired = Shop(logs=()), []
    for _ in range(6):
        fired.append(len(shop.serve(12, richer, count=600)))
        assert shop.serve(11.5 * 24, count=6000) == []
    assert fired == [1, 1, 1, 0, 0, 0]
    began, (alarm,) = shop.clock.now, shop.serve(72, richer)
    assert alarm.since.timestamp() == began


def test_the_first_weekend_is_the_only_one_to_move_the_scores():
    shop = Shop(5, logs=())
    for _ in range(4):
        shop.serve(48, richer)
        assert shop.serve(5 * 24) == []
    assert len(shop.fired) == 1


def test_an_accepted_level_keeps_its_weekends_and_hides_no_further_drift():
    def times(factor):
        return lambda features, _: features.update(income=features["income"] * factor)

    shop = Shop(0)
    for _ in range(4):
        shop.serve(5 * 24, look=False)
        shop.serve(48, times(0.6), look=False)
    assert len(shop.serve(72, times(1.6))) == len(shop.monitor.accept_alarms("m")) == 2
    assert shop.serve(48, times(1.6)) == shop.serve(48, times(1.6 * 0.6)) == shop.serve(48, times(1.6)) == []
    assert len(shop.serve(48, times(3))) == 2


@pytest.mark.ci
def test_orders_of_many_like_lines_are_no_drift_and_hide_no_fault():
    random, clock = np.random.default_rng(0), Clock()
    monitor, logged = monitor_with(clock), 0
    for day in range(44):
        lines = np.minimum(random.pareto(1.2, 60) * 8 + 1, 900).astype(int)
        levels = random.normal(-2 * (day >= 40), 1, len(lines)).repeat(lines)
        scores = 1 / (1 + np.exp(-levels - random.normal(0, 0.5, len(levels))))
        times = clock.now + random.uniform(0, DAY, len(lines)).repeat(lines)
        clock.now += DAY
        monitor.log_predictions("m", np.arange(len(times)) + logged, score=scores, timestamp=times)
        logged += len(times)
        assert day >= 40 or monitor.alarms() == [], day
    (alarm,) = monitor.alarms()
    assert alarm.since.timestamp() == pytest.approx(clock.now - 4 * DAY, abs=DAY / 2)


def week(number):
    """Each version's scores are far from the last one's."""
    return {f"v{number}": (1, [1, 2.5, 0.5][number % 3], None)}


@pytest.mark.ci
@pytest.mark.ci
def test_retrained_versions_raise_nothing_whatever_day_they_start_on():
    shop, day = Shop(0), 0
    for number, days in enumerate([14, 5, 6, 7, 8], 1):
        for day in range(day, (stop := day + days)):  # noqa: B020
            shop.serve(24, richer if day % 7 >= 5 else None, versions=week(number), look=day > 13 and day % 2)
        day = stop
    assert shop.fired == {}


def test_a_feature_that_stays_broken_through_retraining_is_one_alarm():
    shop = Shop()
    shop.serve(72, versions=week(2))
    alarms = shop.serve(96, stuck_in_germany, versions=week(2))
    assert [(own.kind, own.version) for own in alarms] == [(kind, "v2") for kind in BOTH]
    shop.monitor.acknowledge("m")
    for number in (3, 4):
        later = shop.serve(7 * 24, stuck_in_germany, versions=week(number))
        assert identities(later) == identities(alarms)
    assert (later[0].version, later[0].first_version, later[0].acknowledged) == (None, "v2", True)
    assert len(shop.serve(72, stuck_in_germany, versions=week(5))) == 2
    assert shop.serve(48, versions=week(5)) == shop.serve(48, versions=week(5)) == []
    assert len(shop.fired) == 2


def test_a_release_that_mends_the_feature_ends_its_alarms():
    shop = Shop()
    assert len(shop.serve(24, stuck_in_germany)) == 2
    assert shop.serve(12, versions=week(2)) == []


def test_an_accepted_feature_stays_accepted_in_the_next_version():
    shop = Shop()
    assert len(shop.serve(72, richer)) == len(shop.monitor.accept_alarms("m")) == 2
    assert shop.serve(72, richer, versions=week(2)) == []


def test_a_canarys_broken_feature_is_its_own_until_the_champion_has_it_too():
    shop, both = Shop(), {"v1": (0.85, 1, None), "canary": (0.15, 1, stuck_in_germany)}
    (alarm,) = shop.serve(72, versions=both)
    assert (alarm.version, alarm.feature) == ("canary", "income")
    later, _ = shop.serve(24, stuck_in_germany, versions=both)
    assert (later.id, later.version) == (alarm.id, None)


@pytest.mark.parametrize("offset", [30])
@pytest.mark.thinned(3)
def test_a_harmless_feature_that_changes_with_the_culprit_raises_nothing(offset):
    def both(features, is_german):
        stuck_in_germany(features, is_german)
        features["browser"][:] = "new"

    shop = Shop()
    shop.serve(1 + offset / 60)
    for hours in (2, 2, 20, 9 * 24):
        shop.serve(hours, both, german=0.7)
    assert [own.feature for own in shop.fired.values() if own.feature] == ["income"]
