"""Labels reach a task as what they were: numbers, names, or lists of names."""

import numpy as np
import pytest

from scorewatch.tasks.registry import TASKS
from tests.support.monitors import monitor_with, reason_for, report_of
from tests.tasks.toy import Days


@pytest.fixture
def batch_of(monkeypatch):
    """From some labels to the batch that a task is asked to admit."""
    batches = []

    class Listening(Days):
        def admit_labels(self, batch, refusals):
            batches.append(batch)
            return np.zeros(len(batch), np.int32)

    def logged(labels):
        monitor_with(task=Days.name).log_labels("m", list(range(len(labels))), labels)
        return batches[-1]

    monkeypatch.setitem(TASKS, Days.name, Listening)
    return logged


@pytest.mark.parametrize("labels", [[0.1, 2, -3e-7], np.array([0.1, 2.0]), [2**62 + 1, -128, 128]])
def test_numbers_stay_numbers(batch_of, labels):
    batch = batch_of(labels)
    assert (batch.names, batch.numbers.tolist()) == (None, list(labels))


def test_lists_and_mappings_keep_their_names(batch_of):
    lists = batch_of([["hate", "spam", "hate"], [], {"spam": 0.5, 7: 0}, "ham"]).lists
    assert (lists.is_given.tolist(), lists.lengths.tolist()) == ([True, True, True, False], [2, 0, 2, 0])
    assert [lists.names.values[code] for code in lists.names.codes] == ["hate", "spam", "spam", "7"]
    assert lists.numbers.tolist() == [1, 1, 0.5, 0]


@pytest.mark.parametrize(
    "labels",
    [
        [2**53 + 1, 2**53, 7],
        [2**53 + 1, 2**53, 7.0],
        [2**70 + 1, 2**70, -(2**63)],
        np.array([2**63 + 1, 2**63, 7], np.uint64),
        np.array([-128, 127, 0], np.int8),
        np.array([3, -0.0, 7], np.float32),
    ],
)
def test_a_number_is_the_class_that_its_digits_spell(labels):
    predicted = [str(int(label)) for label in labels]
    report = report_of(labels, {"task": "multiclass"}, predicted=predicted)
    assert report.confusion == {name: {name: 1} for name in predicted}


@pytest.mark.parametrize(
    ("bad", "cause"), [(None, "missing"), (np.nan, "missing"), (np.inf, "inf"), (1e200, "within")]
)
def test_one_bad_number_loses_no_other_label(bad, cause):
    monitor = monitor_with()
    monitor.log_predictions("m", [1, 2], value=[1.0, 1.0])
    assert cause in reason_for(monitor.log_labels, "m", [1, 2], [bad, 3.5])
    assert monitor.report("m").metrics["mae"].value == 2.5
