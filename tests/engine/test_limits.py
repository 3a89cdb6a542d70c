"""Past a limit comes a clear refusal or __other__, and the totals stay right."""

import numpy as np
import pytest

from scorewatch import InvalidQuery, Monitor
from scorewatch.events import MAX_CLASSES, MAX_RANKING_LENGTH, MAX_SEGMENT_NAMES
from tests.support.monitors import monitor_with, reason_for, scrape
from tests.support.servers import values_of


def predictions_in(monitor, **segments):
    return monitor.report("m", segments=segments).counts["predictions"]


def test_segment_values_fold_in_the_order_they_came():
    monitor = monitor_with(limits={"segment_values": 3})
    monitor.log_predictions("m", range(7), score=0.5, segments={"user": list("zyxwvuz")})
    assert [predictions_in(monitor, user=value) for value in ("z", "x", "w", "__other__")] == [2, 1, 0, 3]
    assert predictions_in(monitor) == 7
    assert any("__other__" in note for note in monitor.report("m", segments={"user": "w"}).notes)


def test_combinations_of_segments_fold():
    monitor, ids = monitor_with(limits={"slices": 10}), np.arange(100)
    monitor.log_predictions("m", ids, score=0.5, segments={"a": ids // 10, "b": ids % 10})
    assert predictions_in(monitor, a=0, b=3) == 1
    with pytest.raises(InvalidQuery, match=r"limits\.slices"):
        predictions_in(monitor, a=1, b=3)
    assert (predictions_in(monitor, a=1), predictions_in(monitor, b=3)) == (10, 10)
    assert predictions_in(monitor) == 100


def test_segment_names_fold():
    monitor = monitor_with()
    monitor.log_predictions("m", range(100), score=0.5, segments=[{f"name{n}": "x"} for n in range(100)])
    monitor.log_prediction("m", "late", score=0.5, segments={"another": "x"})
    assert predictions_in(monitor, __other__="__other__") == 101 - MAX_SEGMENT_NAMES


def test_exported_segment_values_fold_and_add_up():
    monitor, ids = monitor_with(windows=["1h"]), np.arange(600)
    monitor.log_predictions("m", ids, score=0.9, segments={"shop": ids % 300})
    monitor.log_labels("m", ids, 1)
    caught = values_of(scrape(monitor), "scorewatch_segment_confusion", outcome="tp", basis="observed")
    assert (len(caught), sum(caught)) == (201, 600)


def test_versions_models_classes_and_rankings_are_refused():
    monitor = Monitor({"limits": {"versions": 2, "models": 3}})
    assert "limits.versions" in reason_for(
        monitor.log_predictions, "a", [1, 2, 3], score=0.5, version=[1, 2, 3]
    )
    names = [f"c{n}" for n in range(MAX_CLASSES + 1)]
    assert "16,384" in reason_for(monitor.log_predictions, "b", names, predicted=names)
    assert "10,000" in reason_for(monitor.log_prediction, "c", 1, ranking=list(range(MAX_RANKING_LENGTH + 1)))
    assert "limits.models" in reason_for(monitor.log_prediction, "d", 1, score=0.5)
    assert monitor.report("a").counts["predictions"] == 2


def test_past_held_events_ids_go_to_disk_and_nothing_is_turned_away(tmp_path):
    with monitor_with(data_dir=tmp_path, limits={"held_events": 100}) as monitor:
        monitor.log_predictions("m", range(101), score=0.9)
        assert list(tmp_path.glob("join/*"))
        monitor.log_labels("m", range(100), 1)
        assert (predictions_in(monitor), monitor.report("m").confusion["tp"]) == (101, 100)
