"""Counts that are packed, and summed a chunk at a time, give the same answers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score

from scorewatch.analysis.reports.history import history_of
from scorewatch.analysis.reports.segments import segments_of
from scorewatch.counts import totals
from scorewatch.counts.packing import packed
from scorewatch.counts.scope import Query, scope_of
from scorewatch.counts.steps import read_step
from scorewatch.tasks.registry import task_of
from tests.support.clock import DAY, Clock
from tests.support.monitors import monitor_with
from tests.support.services import service_with

CLASSES, SHOPS, DAYS, COUNT = 20, 12, 3, 6_000


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.sampled_from([1, 1, 1, 0, -1, 2, 256, 257, 65_536, 65_537]) | st.integers(-(2**62), 2**62))
)
def test_packing_loses_nothing(values):
    assert packed(np.array(values, np.int64)).unpacked().tolist() == values


def test_a_multiclass_model_keeps_half_the_bytes_and_its_auc_in_every_view(tmp_path, monkeypatch):
    monkeypatch.setattr(totals, "_CHUNK_COUNTS", 10_000)
    monkeypatch.setattr(totals, "_PART_COUNTS", 30_000)
    random, clock = np.random.default_rng(0), Clock()
    labels, shops, days = (random.integers(0, size, COUNT) for size in (CLASSES, SHOPS, DAYS))
    odds = np.exp(random.normal(0, 1, (COUNT, CLASSES)) + np.eye(CLASSES)[labels])
    scores, ids = odds / odds.sum(axis=1, keepdims=True), np.arange(COUNT)
    with monitor_with(clock, tmp_path) as monitor:
        times = clock.now - (20 - days) * DAY
        monitor.log_predictions(
            "m", ids, scores=scores, classes=list(range(CLASSES)), segments={"shop": shops}, timestamp=times
        )
        monitor.log_labels("m", ids, np.where(ids < 500, 0, labels))
    with monitor_with(clock, tmp_path) as monitor:
        monitor.log_labels("m", ids[:500], labels[:500])
        one_shop = monitor.report("m", segments={"shop": 5}).metrics
        whole = monitor.report("m").metrics
    with service_with(clock, tmp_path) as service:
        snapshot = service.snapshot("m")

    def assert_auc(metrics, chosen):
        expected = roc_auc_score(labels[chosen], scores[chosen], multi_class="ovr")
        assert metrics["roc_auc"].value == pytest.approx(expected, abs=1e-3)

    assert_auc(whole, slice(None))
    assert_auc(one_shop, shops == 5)
    for day, point in zip(range(DAYS), history_of(snapshot, Query(), read_step("1d")).points, strict=True):
        assert_auc(point.metrics, days == day)
    by_shop = {
        shop: totals
        for shop, _, totals in segments_of(scope_of(snapshot, Query()), "shop", list(map(str, range(SHOPS))))
    }
    for shop in (0, 11, 4):
        assert_auc(task_of(snapshot).evaluate(by_shop[str(shop)]).metrics, shops == shop)
    # Unpacked, a score takes 8 bytes for its key and 1 for its count.
    assert sum(bucket.nbytes for bucket in snapshot.buckets) < 4.5 * scores.size


@pytest.mark.parametrize("settings", [{}, {"missing_label": 0}])
@pytest.mark.thinned(2)
def test_past_their_limit_the_oldest_class_scores_go_and_no_number_is_wrong(tmp_path, settings):
    random, clock, ids = np.random.default_rng(0), Clock(), np.arange(12_000)
    labels, days = random.integers(0, 60, len(ids)), ids // 2_000
    odds = np.exp(random.normal(0, 1, (len(ids), 60)) + np.eye(60)[labels])
    scores, times = odds / odds.sum(axis=1, keepdims=True), clock.now - (20 - days) * DAY
    settings = settings | {"limits": {"class_score_megabytes": 1}, "horizon": "1d"}
    with monitor_with(clock, tmp_path, **settings) as monitor:
        monitor.log_predictions(
            "m", ids, scores=scores, classes=list(range(60)), segments={"shop": ids % 20}, timestamp=times
        )
        monitor.log_labels("m", ids[100:], np.where(ids < 200, 1, labels)[100:])
        assert monitor.report("m").metrics["roc_auc"].value > 0.7
        clock.now += 1
        # Late labels and corrections for a day whose scores are gone.
        monitor.log_labels("m", ids[:200], labels[:200])
        assert monitor.report("m", end=times[0] + DAY / 2).metrics["roc_auc"].value is None
    clock.now += 1
    with monitor_with(clock, tmp_path, **settings) as monitor:
        whole, recent = monitor.report("m"), monitor.report("m", start=times[-1] - DAY)
    with service_with(clock, tmp_path, **settings) as service:
        buckets = service.snapshot("m").buckets

    assert 0 < sum(run.nbytes for own in buckets for run in own.runs.get("class_scores", ())) <= 1e6
    assert whole.metrics["roc_auc"].value is None
    assert any("limits.class_score_megabytes" in note for note in whole.notes)
    assert whole.metrics["accuracy"].value == pytest.approx(accuracy_score(labels, scores.argmax(axis=1)))
    assert whole.metrics["log_loss"].value == pytest.approx(log_loss(labels, scores), abs=1e-4)
    expected = roc_auc_score(labels[days >= 4], scores[days >= 4], multi_class="ovr")
    assert recent.metrics["roc_auc"].value == pytest.approx(expected, abs=1e-3)


def test_late_labels_on_large_buckets_outlast_restarts(tmp_path):
    random, clock, count = np.random.default_rng(1), Clock(), 60_000
    ids, scores, shops = np.arange(count), random.random(count), random.integers(0, 8, count)
    truth, labelled = random.random(count) < scores, 0
    with monitor_with(clock, tmp_path) as monitor:
        times = clock() - (20 + ids % 2) * DAY
        monitor.log_predictions("m", ids, score=scores, segments={"shop": shops}, timestamp=times)
    # The long runs are made, left alone, and then merged with the later ones.
    for until in (20_000, 20_050, 20_100, count):
        with monitor_with(clock, tmp_path) as monitor:
            monitor.log_labels("m", ids[labelled:until], truth[labelled:until])
        with monitor_with(clock, tmp_path) as monitor:
            report, labelled = monitor.report("m"), until
        assert (report.counts["predictions"], report.counts["labelled"]) == (count, until)
        assert report.observed["log_loss"].value == pytest.approx(log_loss(truth[:until], scores[:until]))
        assert report.observed["roc_auc"].value == pytest.approx(
            roc_auc_score(truth[:until], scores[:until]), abs=1e-4
        )
