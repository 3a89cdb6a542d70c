"""Feature histograms and their distances, against scipy and against one another."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import jensenshannon
from scipy.stats import ks_2samp

from scorewatch.stats import histogram_arrays, histograms
from tests.support.clock import DAY, Clock
from tests.support.monitors import monitor_with, values

COUNT = 30_000
AWKWARD = {
    "normal": lambda random, shift: random.normal(shift, 1, COUNT),
    "normal_off_centre": lambda random, shift: random.normal(1 + shift, 1, COUNT),
    "log_normal": lambda random, shift: random.lognormal(10 + shift, 1, COUNT),
    "latitude": lambda random, shift: random.normal(40.7 + shift / 20, 0.05, COUNT),
    "year": lambda random, shift: np.round(random.normal(2010 + 5 * shift, 5, COUNT)),
    "epoch_time": lambda random, shift: random.normal(1.76e9 + 3e5 * shift, 3e5, COUNT),
    "mostly_zero": lambda random, shift: (
        random.exponential(1 + 3 * shift, COUNT) * (random.random(COUNT) > 0.9)
    ),
    "sentinel": lambda random, shift: np.where(
        random.random(COUNT) < 0.1, -999, random.normal(40 + 9 * shift, 9, COUNT)
    ),
}


def features_between(before, after, **settings):
    """The report on a day of these features, after a day of those."""
    clock = Clock()
    monitor, logged = monitor_with(clock, **settings), 0
    for age, features in ((3 * DAY, before), (DAY, after)):
        count = len(next(iter(features.values())))
        times = clock.now - age + np.linspace(0, DAY - 1, count)
        scores = np.random.default_rng(age).random(count)
        monitor.log_predictions(
            "m", np.arange(count) + logged, score=scores, features=features, timestamp=times
        )
        logged += count
    return monitor.report("m", window="24h")


@pytest.mark.parametrize("shift", [0, 0.3, 1])
def test_ks_is_close_to_scipy_on_awkward_distributions(shift):
    random = np.random.default_rng(1)
    before, after = ({name: draw(random, own) for name, draw in AWKWARD.items()} for own in (0, shift))
    report = features_between(before, after)
    for name in AWKWARD:
        exact, found = ks_2samp(before[name], after[name], method="asymp").statistic, report.features[name]
        assert found["ks"].value == pytest.approx(exact, abs=0.005), name
        assert found["ks"].value - 1e-9 <= exact <= found["ks"].value + found["ks"].error_bound + 1e-9
        assert found["mean"].value == pytest.approx(after[name].mean())


def test_categories_by_hand():
    before = {"c": ["a"] * 500 + ["b"] * 300 + ["c"] * 200}
    after = {"c": ["a"] * 200 + ["b"] * 400 + ["c"] * 100 + ["new"] * 100 + [None] * 200}
    found = values(features_between(before, after).features["c"])
    assert found["jensen_shannon"] == pytest.approx(jensenshannon([5, 3, 2, 0], [2, 4, 1, 1], base=2))
    assert (found["unseen_rate"], found["missing_rate"]) == (0.125, 0.2)
    assert set(found) == {"psi", "jensen_shannon", "unseen_rate", "missing_rate", "impact"}


def test_psi_is_over_the_deciles_of_the_reference():
    before, after = np.arange(1000.0) % 100, np.arange(1000.0) % 100 // 2 + np.tile([0, 0, 0, 50], 250)
    old, new = (np.histogram(own, np.arange(0, 101, 10))[0] / 1000 for own in (before, after))
    found = features_between({"x": before}, {"x": after}).features["x"]["psi"].value
    assert found == pytest.approx(((new - old) * np.log(new / old)).sum())


def same_bins(first, second):
    assert first.cleared_bits == second.cleared_bits
    for part in ("numbers", "categories", "round_numbers"):
        one, other = getattr(first, part), getattr(second, part)
        assert one.values.tolist() == other.values.tolist()
        assert one.counts.tolist() == other.counts.tolist()
        assert one.score_sums == pytest.approx(other.score_sums)


@settings(max_examples=60, deadline=None)
@given(
    st.integers(0, 2**32),
    st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=20),
    st.sampled_from([3, 200, 300, 5000]),
)
def test_merging_equals_counting_at_once(seed, wild, distinct):
    random = np.random.default_rng(seed)
    pool = random.normal(random.choice([0, 1000]), 1, distinct) * 10 ** random.uniform(-5, 9)
    outliers = random.uniform(-1e9, 1e9, random.choice([0, 300, 1500]))
    numbers = np.concatenate([random.choice(pool, random.choice([900, 4000])), outliers, wild])
    codes, scores = random.integers(0, distinct, len(numbers)), random.random(len(numbers))
    names = [f"c{code}" for code in range(distinct)]

    def counted(rows, groups=None):
        groups = np.zeros(len(scores[rows]), int) if groups is None else groups
        return histogram_arrays.counted(
            groups, groups.max() + 1, numbers[rows], names, codes[rows], scores[rows]
        )

    def merged(*parts):
        return histogram_arrays.merged(parts, [np.zeros(len(part), int) for part in parts], 1)

    first, second, third = map(counted, np.split(random.permutation(len(numbers)), [100, len(numbers) // 2]))
    whole = counted(slice(None))[0]
    same_bins(merged(merged(third, first), second)[0], whole)
    same_bins(histogram_arrays.counted_column(numbers, names, codes, scores), whole)
    stretches = counted(slice(None), np.repeat([0, 2, 3], [5, 395, len(numbers) - 400]))
    same_bins(stretches[2], counted(slice(5, 400))[0])
    same_bins(merged(stretches)[0], whole)
    assert len(whole.numbers) <= histograms.MOST_NUMBER_BINS
    assert len(whole.categories) <= histograms.MOST_CATEGORIES


@pytest.mark.parametrize(("count", "most_bytes"), [(1, 32), (1000, 17_100), (2000, 5_000), (100_000, 3_500)])
def test_the_room_that_a_histogram_takes(count, most_bytes):
    numbers = np.random.default_rng(0).normal(size=count)
    counted = histogram_arrays.counted(np.zeros(count, int), 1, numbers, [], None, numbers)
    assert counted.between(0, 1).nbytes <= most_bytes


def test_long_columns_are_counted_as_short_ones_are():
    random, clock, count = np.random.default_rng(0), Clock(), 6000
    features = {name: draw(random, 0)[:count] for name, draw in AWKWARD.items()}
    features["gaps"] = np.where(random.random(count) < 0.3, np.nan, -features["mostly_zero"])
    features["mixed"] = [[None, "a", 1.5][number % 3] for number in range(count)]
    features["user"], features["none"] = [f"u{number}" for number in range(count)], [None] * count
    columns = {"score": random.random(count), "version": random.choice(["a", "b"], count)}
    columns["timestamp"] = clock.now - np.repeat([3 * DAY, 60], count // 2)
    reports = []
    for size in (2000, 200):
        monitor = monitor_with(clock)
        for own in (slice(start, start + size) for start in range(0, count, size)):
            given = {name: column[own] for name, column in columns.items()}
            cut = {name: column[own] for name, column in features.items()}
            monitor.log_predictions("m", range(count)[own], features=cut, **given)
        reports.append(monitor.report("m", window="24h", version="b").features)
    assert reports[0].keys() == reports[1].keys() >= features.keys() - {"none"}
    for name, metrics in reports[0].items():
        assert values(metrics) == pytest.approx(values(reports[1][name])), name


def test_an_id_and_a_change_of_type_are_reported_and_harm_nothing_else():
    def period(first, age):
        ids = [f"u{number}" for number in range(first, first + 1000)]
        return {"user": ids, "age": age, "x": np.arange(1000) % 7, "serial": np.arange(first, first + 1000)}

    ages = (np.arange(1000) % 50).tolist()
    report = features_between(period(0, ages), period(1000, list(map(str, ages))))
    assert report.features["x"]["psi"].value == 0
    assert report.features["user"]["psi"].value is None
    assert report.features["age"]["jensen_shannon"].value == pytest.approx(1)
    for words, name in (("as for an id", "user"), ("type changed", "age"), ("only rise", "serial")):
        assert any(words in note and f"'{name}'" in note for note in report.notes), report.notes


def test_the_categorical_setting_makes_numbers_categories():
    report = features_between(
        {"agent": [9, 9.0, "9", 14] * 50}, {"agent": [9, 240] * 100}, categorical=["agent"]
    )
    assert report.features["agent"]["unseen_rate"].value == 0.5
    assert "mean" not in report.features["agent"]
