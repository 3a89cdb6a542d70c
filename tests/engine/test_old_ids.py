"""A label counts however late it comes: ids on disk, the limits on memory and disk, and repeated ids."""

import gc
import threading
import time

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

from scorewatch import ConfigError, InvalidEvent, Monitor, StorageError
from tests.support.clock import DAY, HOUR, Clock
from tests.support.monitors import monitor_with, reason_for, scrape
from tests.support.servers import Server, run_command, values_of

SMALL = {"memory": "1MB"}
COUNT = 300_000
SCORES, LABELS = np.random.default_rng(0).random(COUNT), np.random.default_rng(1).integers(0, 2, COUNT)


def cells(labels, scores):
    return dict(
        zip(("tn", "fp", "fn", "tp"), confusion_matrix(labels, scores >= 0.5).ravel().tolist(), strict=True)
    )


def log_days(monitor, clock, days=30, **columns):
    for part in np.array_split(np.arange(COUNT), days):
        monitor.log_predictions("m", part, score=SCORES[part], **columns)
        clock.now += DAY


def files_of(folder):
    return list(folder.glob("join/*"))


def wait_for_the_background():
    for thread in threading.enumerate():
        if thread.name in ("scorewatch-merge", "scorewatch-checkpoint"):
            thread.join()


@pytest.mark.parametrize("on_disk", [True, False], ids=["data folder", "no data folder"])
@pytest.mark.thinned(2)
def test_old_ids_are_labelled_corrected_and_known_as_duplicates(tmp_path, on_disk):
    monitor = monitor_with(clock := Clock(), tmp_path if on_disk else None, SMALL)
    start = clock.now
    log_days(monitor, clock)
    for _ in range(12):
        clock.now += 25 * DAY
        monitor.report("m")
    if on_disk:
        monitor.close()
        assert sum(path.stat().st_size for path in files_of(tmp_path)) > 20 * COUNT * 0.8
        monitor = monitor_with(clock, tmp_path, SMALL)
    with monitor:
        order = np.random.default_rng(2).permutation(COUNT)
        monitor.log_labels("m", order[:5_000], 1 - LABELS[order[:5_000]])
        clock.now += HOUR
        monitor.log_labels("m", order, LABELS[order])
        monitor.log_predictions("m", range(1_000), score=SCORES[:1_000], timestamp=start)
        report = monitor.report("m")
        assert (report.counts["predictions"], report.confusion) == (COUNT, cells(LABELS, SCORES))
        assert values_of(scrape(monitor), "scorewatch_duplicates_total", event="prediction") == [1_000]


def test_a_closed_monitor_that_is_let_go_leaves_the_next_ones_files_alone(tmp_path):
    with monitor_with(clock := Clock(), tmp_path, {"held_events": 1_000}) as first:
        first.log_predictions("m", range(5_000), score=SCORES[:5_000])
    with monitor_with(clock, tmp_path, {"held_events": 1_000}) as second:
        assert files_of(tmp_path)
        del first
        gc.collect()
        second.log_labels("m", range(5_000), LABELS[:5_000])
        assert second.report("m").confusion == cells(LABELS[:5_000], SCORES[:5_000])


def test_a_label_waits_for_its_prediction_past_the_horizon():
    monitor = monitor_with(clock := Clock())
    monitor.log_label("m", "early", 1)
    clock.now += 25 * DAY
    monitor.log_prediction("m", "early", score=0.9)
    assert monitor.report("m").confusion["tp"] == 1


def test_ids_leave_the_disk_with_the_retention_and_with_their_model(tmp_path):
    with monitor_with(clock := Clock(), tmp_path, SMALL, retention="40d") as monitor:
        log_days(monitor, clock)
        monitor.log_predictions("other", range(COUNT), score=0.5)
        monitor.delete_model("other")
        wait_for_the_background()
        assert 0 < sum(path.stat().st_size for path in files_of(tmp_path)) < 60 * COUNT
        for _ in range(5):
            clock.now += 10 * DAY
            monitor.report("m")
            wait_for_the_background()
    assert files_of(tmp_path) == []


def test_a_part_of_an_old_day_is_deleted_exactly(tmp_path):
    with monitor_with(clock := Clock(), tmp_path, SMALL) as monitor:
        times = clock.now - 200 * DAY + np.arange(COUNT)
        monitor.log_predictions("m", range(COUNT), score=SCORES, timestamp=times)
        monitor.log_labels("m", range(COUNT), LABELS)
        assert monitor.delete_events("m", start=int(times[1_000]), end=int(times[200_000])) == 199_000
        stay = np.r_[:1_000, 200_000:COUNT]
        assert monitor.report("m").confusion == cells(LABELS[stay], SCORES[stay])
        monitor.log_predictions("m", range(COUNT), score=SCORES, timestamp=times)
        assert monitor.report("m").counts["labelled"] == len(stay)


@pytest.mark.parametrize("mistakes", [20, 900])
def test_after_a_deletion_labels_are_known_up_to_the_newest_that_stay(mistakes):
    clock, ids, reports = Clock(), np.arange(2_000), []
    times = clock.now - 20 * DAY + 600 * ids
    for extra in (0, mistakes):
        monitor, wrong = monitor_with(clock), 2_000 + np.arange(extra)
        monitor.log_predictions("m", ids, score=SCORES[ids], timestamp=times)
        monitor.log_labels(
            "m", ids[:1_500], LABELS[:1_500], timestamp=(times + DAY * (1 + LABELS[ids]))[:1_500]
        )
        if extra:
            monitor.log_predictions("m", wrong, score=0.5, version="test", timestamp=clock.now - DAY)
            monitor.log_labels("m", wrong, 1, timestamp=clock.now - DAY + wrong)
            monitor.delete_events("m", version="test")
        reports.append(monitor.report("m"))
    assert reports[1].metrics == reports[0].metrics != reports[0].observed


def test_past_the_limit_on_disk_the_oldest_ids_go_and_reports_say_so(tmp_path):
    with monitor_with(clock := Clock(), tmp_path, SMALL | {"disk": "3MB"}) as monitor:
        log_days(monitor, clock)
        wait_for_the_background()
        monitor.log_labels("m", [0, COUNT - 1], 1)
        report = monitor.report("m")
        assert (report.counts["predictions"], report.counts["labelled"]) == (COUNT, 1)
        assert "limits.disk" in {own["code"]: own["message"] for own in report.warnings}["forgotten_ids"]
        assert values_of(scrape(monitor), "scorewatch_warning", code="forgotten_ids") == [1]
    assert sum(path.stat().st_size for path in files_of(tmp_path)) < 4e6


def test_a_backup_has_the_ids_on_disk(tmp_path):
    with monitor_with(clock := Clock(time.time() - 30 * DAY), tmp_path / "live" / "data", SMALL) as monitor:
        log_days(monitor, clock)
    with Server(tmp_path / "live") as server:
        assert run_command("backup", tmp_path / "copy", "--url", server.url).returncode == 0
    with monitor_with(clock, tmp_path / "copy", SMALL) as monitor:
        monitor.log_labels("m", range(COUNT), LABELS)
        assert files_of(tmp_path / "copy")
        assert monitor.report("m").confusion == cells(LABELS, SCORES)


@pytest.mark.parametrize("is_cut", [False, True])
@pytest.mark.thinned(2)
def test_a_damaged_file_is_named_and_stops_no_other_model(tmp_path, is_cut):
    with monitor_with(clock := Clock(), tmp_path, SMALL) as monitor:
        log_days(monitor, clock)
    largest = max(files_of(tmp_path), key=lambda path: path.stat().st_size)
    with largest.open("rb+") as file:
        file.truncate(1_000) if is_cut else file.write(b"damage")
    with monitor_with(clock, tmp_path, SMALL) as monitor:
        with pytest.raises(StorageError, match=f"{largest.name} is damaged"):
            monitor.log_labels("m", range(COUNT), 1)
        monitor.log_prediction("other", 1, score=0.5)
        monitor.delete_model("m")
        assert monitor.report("other").counts["predictions"] == 1


def test_a_clock_that_jumps_far_ahead_and_back_loses_nothing(tmp_path):
    monitor = monitor_with(clock := Clock(), tmp_path, keep_rows="30d")
    monitor.log_predictions("m", range(100), score=0.9, features={"x": 1})
    clock.now += HOUR
    right = clock.now
    clock.now += 500 * DAY
    monitor.log_labels("m", range(50), 1)
    monitor.log_prediction("m", "meanwhile", score=0.9, timestamp=right, features={"x": 1})
    monitor.rows("m")
    monitor.close()
    with monitor_with(clock, tmp_path, keep_rows="30d") as monitor:
        monitor.report("m")
        clock.now = right + HOUR
        monitor.log_labels("m", range(50, 100), 0)
        report = monitor.report("m", window="3h")
        assert (report.counts["predictions"], report.confusion) == (
            101,
            {"tn": 0, "fp": 50, "fn": 0, "tp": 50},
        )
        assert report.features["x"]["missing_rate"].value == 0
        assert len(monitor.rows("m", limit=1_000)) == 101


def test_a_clock_that_steps_far_back_and_returns_changes_no_count():
    monitor = monitor_with(clock := Clock())
    day = clock.now - 100 * DAY
    monitor.log_predictions("m", range(40), score=0.9, timestamp=day + HOUR * 5)
    clock.now -= 200 * DAY
    monitor.report("m")
    clock.now += 200 * DAY
    monitor.log_labels("m", range(40), 1)
    counts = monitor.report("m", start=day + HOUR, end=day + DAY).counts
    assert (counts["predictions"], counts["labelled"], counts["expired"]) == (40, 40, 0)


def test_what_a_fast_clock_stamped_is_deleted_with_the_labels_that_came_since():
    monitor = monitor_with(clock := Clock())
    monitor.log_prediction("m", "right", score=0.1)
    clock.now += 5 * DAY + 30
    monitor.log_predictions("m", range(10), score=0.9)
    monitor.report("m")
    clock.now -= 5 * DAY
    monitor.log_labels("m", range(10), 1)
    assert monitor.delete_events("m", start=clock.now + DAY) == 10
    clock.now += 6 * DAY
    counts = monitor.report("m").counts
    assert (counts["predictions"], counts["labelled"], counts["pending"]) == (1, 0, 1)


def test_older_history_joins_once_the_retention_is_raised(tmp_path):
    with monitor_with(clock := Clock(), tmp_path, retention="30d") as monitor:
        monitor.log_prediction("m", "new", score=0.9)
    with monitor_with(clock, tmp_path, retention="300d") as monitor:
        for _ in range(2):
            monitor.log_predictions("m", range(100), score=0.9, timestamp=clock.now - 200 * DAY)
        monitor.log_labels("m", range(100), 1)
        counts = monitor.report("m").counts
        assert (counts["predictions"], counts["labelled"]) == (101, 100)


def test_a_jump_that_lasts_is_believed(tmp_path):
    with monitor_with(clock := Clock(), tmp_path, SMALL) as monitor:
        log_days(monitor, clock, 3)
        for step in (500 * DAY, 2 * DAY, 2 * DAY):
            clock.now += step
            assert monitor.report("m").counts["predictions"] == 0
            wait_for_the_background()
    assert files_of(tmp_path) == []


def score_daily(monitor, clock, days=5):
    for day in range(days):
        monitor.log_predictions("m", range(1_000), score=0.6 + day / 100)
        clock.now += DAY


def test_a_different_prediction_under_a_known_id_is_refused_with_both_ways_out():
    monitor = monitor_with(clock := Clock())
    with pytest.raises(InvalidEvent) as raised:
        score_daily(monitor, clock)
    assert len(raised.value.rejected) == 1_000
    assert all(words in raised.value.rejected[0]["reason"] for words in ("includes the date", "repeated_ids"))
    assert "refused_events" in [own["code"] for own in monitor.report("m").warnings]


@pytest.mark.parametrize(("repeated_ids", "count"), [("first", 1_000), ("each", 5_000)])
def test_repeated_ids_keeps_the_first_or_counts_each(repeated_ids, count):
    monitor = monitor_with(clock := Clock(), repeated_ids=repeated_ids)
    score_daily(monitor, clock)
    monitor.log_labels("m", range(1_000), 1)
    assert monitor.report("m").confusion == {"tn": 0, "fp": 0, "fn": 0, "tp": count}


def test_a_resend_is_a_duplicate_though_the_threshold_has_changed(tmp_path):
    for threshold in (0.2, 0.8):
        with monitor_with(data_dir=tmp_path, threshold=threshold) as monitor:
            monitor.log_prediction("m", 1, score=0.5)
            assert monitor.report("m").counts["predictions"] == 1
            assert "repeated_ids" in reason_for(monitor.log_prediction, "m", 1, score=0.5, predicted=0)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.thinned(4)
def test_a_customer_scored_monthly_gets_each_months_label_in_any_order(seed, tmp_path):
    clock, random = Clock(), np.random.default_rng(seed)
    months = [clock.now - (12 - month) * 30 * DAY for month in range(12)]
    scores, labels = random.random((12, 20)), random.integers(0, 2, (12, 20))
    with monitor_with(clock, tmp_path, keep_rows="400d") as monitor:
        for step in random.permutation(24).tolist():
            month = step % 12
            if step < 12:
                monitor.log_predictions(
                    "m", range(20), score=scores[month], timestamp=months[month], version=f"v{month // 4}"
                )
            else:
                monitor.log_labels("m", range(20), labels[month], timestamp=months[month] + 20 * DAY)
            if step % 5 == 0:
                report, rows = (
                    monitor.report("m"),
                    monitor.rows("m", limit=1_000) if monitor.report("m").task else [],
                )
                assert sum(row["label"] is not None for row in rows) == report.counts["labelled"]
        assert monitor.report("m").confusion == cells(labels.ravel(), scores.ravel())
        found = sorted(
            (row["timestamp"], int(row["id"]), int(row["label"])) for row in monitor.rows("m", limit=1_000)
        )
        assert [label for _, _, label in found] == labels.ravel().tolist()


def test_a_customer_scored_by_a_new_version_does_not_get_last_months_label():
    monitor = monitor_with(clock := Clock())
    monitor.log_prediction("m", "customer", score=0.9, version="january")
    clock.now += 20 * DAY
    monitor.log_label("m", "customer", 1)
    clock.now += 10 * DAY
    monitor.log_prediction("m", "customer", score=0.9, version="february")
    assert monitor.report("m", version="february").counts["labelled"] == 0


def test_a_tie_goes_to_the_last_label_though_its_prediction_comes_later_still():
    monitor = monitor_with(clock := Clock())
    january, february = clock.now - 60 * DAY, clock.now - 30 * DAY
    monitor.log_labels("m", [1, 1], [0, 0], timestamp=[january + DAY, february + DAY])
    monitor.log_label("m", 1, 1, timestamp=january + DAY)
    monitor.log_predictions("m", [1, 1], score=[0.9, 0.1], timestamp=[january, february])
    assert monitor.report("m").confusion == {"tn": 1, "fp": 0, "fn": 0, "tp": 1}


@pytest.mark.parametrize("size", ["512", "lots", "0MB", 512])
def test_a_size_needs_its_unit(size):
    with pytest.raises(ConfigError, match="memory"):
        Monitor({"limits": {"memory": size}})
