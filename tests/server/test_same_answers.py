"""A Client and a Monitor make the same of the same call."""

import time
from contextlib import suppress
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from scorewatch import Client, InvalidEvent, Monitor

SHARES = {"a": [0.7, 0.2], "b": [0.3, 0.8]}
LONG = 2**53


def columns(ids, labels, **outputs):
    return lambda to, model: [
        lambda: to.log_predictions(model, ids(), **outputs),
        lambda: to.log_labels(model, ids(), labels),
    ]


def one(label, **outputs):
    return lambda to, model: [
        lambda: to.log_prediction(model, 1, **outputs),
        lambda: to.log_label(model, 1, label),
    ]


# Each with the number of labelled predictions that it must come to.
CALLS = {
    "a generator": (2, columns(lambda: iter([1, 2]), {"x": 1, "y": 0}.values(), score=(0.9, 0.2))),
    "a masked array": (1, columns(lambda: [1, 2], np.ma.array([1, 0], mask=[0, 1]), score=0.9)),
    "Arrow with a gap": (2, columns(lambda: pa.array([LONG + 1, None, LONG]), 1, score=0.9)),
    "Arrow segments": (2, columns(lambda: [1, 2], 1, score=0.9, segments=pa.table({"c": ["x", ""]}))),
    "pandas scores": (2, columns(lambda: [1, 2], ["a", "a"], scores=pd.DataFrame(SHARES))),
    "polars scores": (2, columns(lambda: [1, 2], ["a", "a"], scores=pl.DataFrame(SHARES))),
    "one ranking for all": (
        2,
        columns(lambda: [1, 2], {UUID(int=2): 1}, ranking=[UUID(int=1), UUID(int=2), 3.0]),
    ),
    "series": (1, one("a", scores=pd.Series({"a": 0.6, "b": 0.4}), segments=pd.Series({"c": "x"}))),
    "a range": (1, one(pl.Series([2]), ranking=range(3))),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_same_report(server, name):
    labelled, calls = CALLS[name]
    reports = []
    for target in (Client(server.url, server.token), Monitor()):
        with target:
            for call in calls(target, name):
                with suppress(InvalidEvent):
                    call()
            target.flush()
            reports.append([target.report(name, window=3600, segments=own) for own in (None, {"c": ""})])
    assert reports[0][0].counts["labelled"] == labelled
    for remote, local in zip(*reports, strict=True):
        assert (remote.counts, remote.confusion, remote.metrics) == (
            local.counts,
            local.confusion,
            local.metrics,
        )


def test_a_set_is_no_column(server):
    for target in (Client(server.url, server.token), Monitor()):
        with target, pytest.raises(InvalidEvent, match="no order"):
            target.log_predictions("m", {"x", "y"}, score=[0.1, 0.9])


def test_an_alarm_fires_and_is_accepted(server):
    numbers = np.arange(1_200)
    times = time.time() - 60 * numbers[::-1]
    caught = numbers % 10 < np.where(numbers < 900, 9, 3)
    for target in (Client(server.url, server.token), Monitor()):
        with target:
            target.log_predictions("falling", numbers, predicted=caught, timestamp=times)
            target.log_labels("falling", numbers, 1, timestamp=times)
            target.flush()
            assert [alarm.kind for alarm in target.alarms("falling")] == ["recall_drop"]
            assert [alarm.kind for alarm in target.accept_alarms("falling")] == ["recall_drop"]
            assert target.alarms("falling") == []
