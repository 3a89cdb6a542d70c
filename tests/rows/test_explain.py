"""`explain`: the likeliest feature, and where the extra errors lie."""

import numpy as np
import pytest

from tests.features.traffic import Traffic, harmless_drift, stuck_beside_harmless
from tests.support.clock import DAY, Clock
from tests.support.monitors import monitor_with


@pytest.fixture
def traffic():
    clock = Clock()
    with monitor_with(clock, keep_rows="30d") as monitor:
        yield Traffic(monitor, clock)


def test_with_no_range_it_explains_the_alarm(traffic):
    traffic.run(8)
    began = traffic.clock.now
    traffic.run(2, stuck_beside_harmless)
    found = traffic.monitor.explain("m")
    assert found.start.timestamp() == found.reference_end.timestamp() == began
    first, second = found.features[:2]
    assert (first.name, first.change) == ("income", "It is 60,000 in 50% of predictions, up from 0%.")
    assert first.impact > 20 * second.impact
    place = found.slices[0]
    assert (place.name, place.condition, place.error) == ("income", "60,000", "fn")
    assert place.value > 0.95


def test_it_needs_no_labels_and_clears_a_feature_that_is_only_correlated(traffic):
    random = traffic.random
    for day, shift in enumerate([0, 0, 0.5]):
        cause = random.normal(size=3000)
        features = {"cause": cause + shift, "proxy": 0.9 * cause + 0.4 * random.normal(size=3000) - 4 * shift}
        score = 1 / (1 + np.exp(-features["cause"]))
        traffic.clock.now += 2 * DAY
        traffic.monitor.log_predictions("m", np.arange(3000) + 3000 * day, score=score, features=features)
    counted = traffic.monitor.report("m", window="1h").features
    assert counted["proxy"]["impact"].value > counted["cause"]["impact"].value
    found = traffic.monitor.explain("m", window="1h")
    assert [own.name for own in found.features] == ["cause", "proxy"]
    assert found.features[0].impact == pytest.approx(0.1, abs=0.015)
    assert found.slices == [] and "Too few of the rows have labels" in found.notes[0]


def test_a_harmless_drift_has_no_impact_and_no_slice(traffic):
    traffic.run(4)
    traffic.run(1, harmless_drift)
    found = traffic.monitor.explain("m", window="24h")
    assert max(own.impact for own in found.features) < 0.02
    assert found.slices == []


@pytest.mark.parametrize("is_broken", [False, True])
def test_slices_allow_for_the_delay_of_labels(traffic, is_broken):
    """Misses are labelled at once and catches after two days, so recent days look far worse than they are."""
    random, now, count = traffic.random, traffic.clock.now, 20_000
    times, country = now - random.uniform(0, 12 * DAY, count), random.choice(["DE", "FR", "US"], count)
    recall = np.where(is_broken & (country == "DE") & (times > now - 3 * DAY), 0.5, 0.8)
    caught = random.random(count) < recall
    traffic.monitor.log_predictions(
        "m", np.arange(count), score=caught * 1.0, segments={"country": country}, timestamp=times
    )
    due = np.flatnonzero(times + 2 * DAY * caught < now)
    traffic.monitor.log_labels("m", due, 1, timestamp=(times + 2 * DAY * caught)[due])
    slices = traffic.monitor.explain("m", window="3d").slices
    assert [(own.source, own.name, own.condition) for own in slices] == [
        ("segment", "country", "'DE'")
    ] * is_broken


def test_a_range_with_nothing_before_it_says_so(traffic):
    traffic.run(1)
    found = traffic.monitor.explain("m", window="7d")
    assert found.features == [] and "from before this range" in found.notes[0]
    assert traffic.monitor.explain("m").notes[0] == "No feature has changed by more than chance."
