"""A journal replays under the rules that it first met.

`journal-1.db.xz` was written by release 0.1.0, which was stopped before any checkpoint. Its three models hold
events that are read otherwise today.
"""

import lzma

import pytest

from scorewatch import Monitor
from scorewatch.storage.format import STORE_FILE
from tests.formats.write_store import KEPT
from tests.support.clock import Clock

CONFIG = {"models": {"threshold": {"threshold": 0.7}}}


@pytest.fixture
def monitor(tmp_path):
    (tmp_path / STORE_FILE).write_bytes(lzma.decompress((KEPT / "journal-1.db.xz").read_bytes()))
    with Monitor(CONFIG, tmp_path, Clock()) as monitor:
        yield monitor


def test_two_class_scores_with_a_threshold_stay_multiclass(monitor):
    assert monitor.report("threshold").confusion == {"0": {"0": 2, "1": 1}, "1": {"0": 1, "1": 2}}
    monitor.log_prediction("threshold", "new", scores={0: 0.4, 1: 0.6})
    report = monitor.report("threshold")
    assert (report.task, [own["code"] for own in report.warnings]) == ("multiclass", ["unused_threshold"])
    assert report.metrics["recall"].value is None


def test_true_and_false_stay_classes_of_their_own(monitor):
    report = monitor.report("booleans")
    assert report.confusion == {"0": {"0": 2}, "1": {"0": 1}, "false": {"1": 1}, "true": {"1": 2}}
    assert [own["code"] for own in report.warnings] == ["mixed_codes"]
    assert report.metrics["accuracy"].value is None


def test_held_ids_decisions_and_labels_meet_new_ones(monitor):
    assert monitor.report("signs").confusion == {"tn": 1, "fp": 1, "fn": 0, "tp": 1}
    monitor.log_labels("signs", [0, 2, "3", "4.0", str(2**64)], [-1, -1, 1, 1, -1])
    monitor.log_prediction("signs", "new", predicted=-1)
    monitor.log_label("signs", "new", -1)
    report = monitor.report("signs")
    assert (report.confusion, report.warnings) == ({"tn": 3, "fp": 2, "fn": 1, "tp": 1}, [])
