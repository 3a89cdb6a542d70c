"""A moderation model whose tags are reviewed each in its own way: the correction, intervals and alarms."""

import numpy as np
import pytest
from sklearn import metrics as sk

from tests.support.clock import DAY, HOUR, Clock
from tests.support.monitors import monitor_with, values

TAGS = np.array(["hate", "spam", "gore", "scam", "nude", "harm"])


def posts(rng, count, shared=0.6):
    """A quarter break rules. `shared` is the noise that moves all of a post's scores together."""
    is_bad = rng.random((count, 1)) < 0.25
    true = is_bad & (rng.random((count, len(TAGS))) < np.linspace(0.5, 0.15, len(TAGS)))
    logits = rng.normal(4 * true - 3.7 + 0.7 * is_bad, 1.1) + rng.normal(0, shared, (count, 1))
    return true, 1 / (1 + np.exp(-logits))


def lists(true):
    return [TAGS[row].tolist() for row in true]


class Stream:
    def __init__(self, count=16_000, days=40, seed=0):
        self.rng, self.clock = np.random.default_rng(seed), Clock()
        self.times = np.sort(self.clock.now - self.rng.random(count) * days * DAY)
        self.true, self.scores = posts(self.rng, count)
        self.flagged = self.scores >= 0.5
        self.top = np.where(self.flagged.any(axis=1), TAGS[self.scores.argmax(axis=1)], "")

    def played(self, delay=600, share=1.0, **settings):
        """Each label comes with the chance `share`, after a mean `delay`."""
        monitor, count = monitor_with(self.clock, **settings), len(self.times)
        monitor.log_predictions("m", range(count), tags=self.scores, classes=TAGS, timestamp=self.times)
        due = self.times + self.rng.exponential(delay, count)
        came = np.flatnonzero((due < self.clock.now) & (self.rng.random(count) < share))
        monitor.log_labels("m", came, lists(self.true[came]), timestamp=due[came])
        return monitor

    def recalls(self, report):
        recent = self.times >= report.start.timestamp()
        return dict(
            zip(TAGS, sk.recall_score(self.true[recent], self.flagged[recent], average=None), strict=True)
        )


def observed_recall(report, tag):
    cells = report.confusion[tag]
    return cells["tp"] / (cells["tp"] + cells["fn"])


def test_a_tag_whose_misses_come_to_light_late_is_corrected_alone():
    stream = Stream()
    is_slow = stream.true[:, 0] & ~stream.flagged[:, 0]
    monitor = stream.played(delay=np.where(is_slow, 4 * DAY, 6 * HOUR))
    report = monitor.report("m", window="7d")
    for tag, truth in stream.recalls(report).items():
        assert report.classes[tag]["recall"].low < truth < report.classes[tag]["recall"].high
    truth = stream.recalls(report)["hate"]
    assert abs(report.classes["hate"]["recall"].value - truth) < (observed_recall(report, "hate") - truth) / 3
    assert monitor.alarms() == []


def test_a_tag_whose_flags_are_only_sampled_is_weighted_alone():
    stream = Stream()
    report = stream.played(
        share=np.where(stream.top == "spam", 0.1, np.where(stream.top == "", 0.5, 1))
    ).report("m")
    truth = stream.recalls(report)["spam"]
    assert observed_recall(report, "spam") < truth - 0.08
    assert report.classes["spam"]["recall"].value == pytest.approx(truth, abs=0.025)


@pytest.mark.ci
def test_what_the_labels_cannot_show_is_undefined():
    def defined(report):
        return {key for key, value in values(report.metrics).items() if value is not None}

    stream = Stream(6000)
    reviewed = stream.played(share=stream.top != "").report("m")
    assert defined(reviewed) == {"precision", "precision_micro"}
    assert {own["recall"].value for own in reviewed.classes.values()} == {None}
    reported = stream.played(share=stream.true.any(axis=1)).report("m")
    assert defined(reported) == {"recall", "recall_micro"}
    assert any("missing_label" in note for note in reported.notes)
    told = stream.played(share=stream.true.any(axis=1), missing_label=[]).report("m")
    assert told.metrics["f1_micro"].value == pytest.approx(
        sk.f1_score(stream.true, stream.flagged, average="micro"), abs=0.005
    )


@pytest.mark.parametrize("settings", [{}, {"missing_label": [], "horizon": "1d"}])
def test_alarms_name_the_tag(settings):
    stream = Stream()
    since = stream.times > stream.clock.now - 8 * DAY
    stream.scores[since, 3] /= 1.7
    stream.scores[since & (stream.rng.random(len(since)) < 0.04), 4] = 0.7
    monitor = stream.played(share=stream.true.any(axis=1) if settings else 1, **settings)
    found = {(own.kind, own.class_name): own for own in monitor.alarms()}
    assert found.keys() - {("f1_drop", None)} == {("recall_drop", "scam"), ("precision_drop", "nude")}
    assert "'nude'" in found["precision_drop", "nude"].message
    recall = monitor.report("m", window="7d").classes["scam"]["recall"].value
    assert found["recall_drop", "scam"].value == pytest.approx(recall, abs=0.05)


@pytest.mark.parametrize("has_fallen", [False, True])
def test_a_tag_that_is_slow_to_confirm_raises_an_alarm_only_if_it_fell(has_fallen):
    stream = Stream(30_000)
    now = stream.clock.now
    # A nightly batch with many false flags, which are cleared at once.
    stream.times, stream.scores = now - (now - stream.times) // DAY * DAY - 3 * HOUR, stream.scores**0.3
    if has_fallen:
        stream.scores[stream.times > now - 15 * DAY, 5] /= 1.7
    alarms = stream.played(delay=np.where(stream.true[:, 5], 5 * DAY, 60)).alarms()
    found = {(own.kind, own.class_name) for own in alarms if own.class_name}
    assert found == ({("recall_drop", "harm")} if has_fallen else set())


@pytest.mark.parametrize("has_fallen", [False, True])
def test_a_larger_sample_of_the_unflagged_raises_an_alarm_only_with_a_fall(has_fallen):
    stream = Stream(40_000, days=60)
    is_new = stream.times > stream.clock.now - 25 * DAY
    if has_fallen:
        stream.scores[is_new, 0] /= 1.7
    share = np.where((stream.scores >= 0.5).any(axis=1) | is_new, 1, 0.1)
    found = {(own.kind, own.class_name) for own in stream.played(share=share).alarms() if "drop" in own.kind}
    assert (("recall_drop", "hate") in found) if has_fallen else not found


@pytest.mark.thinned(3)
@pytest.mark.parametrize("seed", range(3))
def test_a_fall_is_not_taken_for_late_labels_where_only_half_get_one(seed):
    stream = Stream(24_000, seed=seed)
    stream.scores[stream.times > stream.clock.now - 6 * DAY, 0] /= 1.7
    assert ("recall_drop", "hate") in {(own.kind, own.class_name) for own in stream.played(DAY, 0.5).alarms()}


@pytest.mark.ci
def test_intervals_allow_for_tags_that_go_wrong_together():
    rng, samples, size = np.random.default_rng(0), 150, 400
    true, scores = posts(rng, samples * size, shared=2.5)
    monitor, ids = monitor_with(), np.arange(len(true))
    monitor.log_predictions("m", ids, tags=scores, classes=TAGS, segments={"sample": ids // size})
    monitor.log_labels("m", ids, lists(true))
    report = monitor.report("m", by="sample")
    for key, whole in report.metrics.items():
        held = [
            own.metrics[key].low <= whole.value <= own.metrics[key].high for own in report.groups.values()
        ]
        assert np.mean(held) >= 0.9, key
