"""Enough events to grow and rebuild the index, reuse slots, merge runs and take checkpoints."""

import numpy as np
import pytest

from scorewatch.config import load_config
from scorewatch.intake.table import table_of
from scorewatch.service.base import Submission
from scorewatch.service.local import LocalService
from tests.support.clock import DAY, HOUR, Clock
from tests.support.monitors import monitor_with


@pytest.mark.ci
def test_a_stream_that_outlives_its_horizon_stays_exact_across_restarts(tmp_path):
    random, clock = np.random.default_rng(5), Clock()
    monitor = monitor_with(clock, tmp_path, horizon="6h")
    expected = np.zeros(4, int)
    batches = []
    for hour in range(60):
        # The volume swings, so the index both grows and shrinks.
        size = int(random.choice([3, 2_000, 20_000]))
        ids, scores, labels = np.arange(size) + hour * 100_000, random.random(size), random.random(size) < 0.3
        monitor.log_predictions("m", ids, score=scores, segments={"shop": ids % 7})
        batches.append((ids, scores, labels))
        if hour >= 4:
            ids, scores, labels = batches[hour - 4]
            order = random.permutation(len(ids))
            monitor.log_labels("m", ids[order], ~labels[order], timestamp=clock.now - 1)
            monitor.log_labels("m", ids, labels)
            monitor.log_predictions("m", ids, score=scores, timestamp=clock.now - 4 * HOUR)
            expected += np.bincount(2 * labels + (scores >= 0.5), minlength=4)
        if hour % 13 == 12:
            monitor.close()
            monitor = monitor_with(clock, tmp_path, horizon="6h")
        clock.now += HOUR
    report = monitor.report("m")
    monitor.close()
    assert list(report.confusion.values()) == expected.tolist()
    assert report.counts["predictions"] == sum(len(ids) for ids, _, _ in batches)


@pytest.mark.ci
def test_memory_and_disk_level_off_past_the_horizon_and_the_retention(tmp_path):
    random, clock = np.random.default_rng(6), Clock()
    config = load_config({"models": {"m": {"horizon": "1d", "retention": "3d"}}})
    service = LocalService(config, tmp_path, clock, checkpoint_bytes=200_000)
    sizes = []
    for step in range(30 * 6):
        ids = np.arange(1_000) + step * 1_000
        # Versions and segment values keep changing, and the old ones must go too.
        context = {"version": f"v{step // 6}", "segments": {"campaign": ids // 500}}
        service.ingest(
            [
                Submission(
                    "m",
                    "predictions",
                    table_of("predictions", {"id": ids, "score": random.random(1_000), **context}),
                ),
                Submission("m", "labels", table_of("labels", {"id": ids, "label": ids % 2})),
            ]
        )
        clock.now += DAY // 6
        if step % 90 == 89:
            snapshot = service.snapshot("m")
            service.close()
            service = LocalService(config, tmp_path, clock, checkpoint_bytes=200_000)
            disk = sum(path.stat().st_size for path in tmp_path.iterdir())
            sizes.append(
                [
                    snapshot.feed.held_predictions,
                    len(snapshot.buckets),
                    len(snapshot.slices),
                    len(snapshot.feed.versions),
                    disk,
                ]
            )
    service.close()
    halfway, end = sizes
    assert end[:-1] == halfway[:-1]
    assert end[-1] < 1.5 * halfway[-1]


def test_a_burst_and_then_small_batches_that_expire_in_between():
    monitor, total = monitor_with(clock := Clock(), retention="1000d"), 0
    for size in [19_500, *[420] * 48, *[614, 420, 900] * 10]:
        clock.now += 8 * DAY
        ids = np.arange(total, total := total + size)
        monitor.log_predictions("m", ids, score=0.9)
        monitor.log_labels("m", ids, 1)
    assert monitor.report("m").confusion["tp"] == total
