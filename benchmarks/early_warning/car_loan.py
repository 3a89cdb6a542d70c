"""NannyML's car-loan data, replayed by its timestamps. The model gets worse from row 75,000."""

import numpy as np
import pandas as pd

from benchmarks.early_warning.streams import Replay, Stream

FALL_ROW = 75_000
PERFORMANCE = ("recall_drop", "precision_drop", "auc_drop")


def stream_from(predictions_file, labels_file):
    """The labels have no times, so each comes with its prediction."""
    rows = pd.read_csv(predictions_file).merge(pd.read_csv(labels_file), on="id")
    times = (pd.to_datetime(rows["timestamp"]) - pd.Timestamp(0)).dt.total_seconds().to_numpy()
    return Stream(
        times,
        rows["y_pred_proba"].to_numpy(),
        rows["repaid"].to_numpy() == 1,
        times,
        segments={"salary_range": rows["salary_range"].to_numpy(str)},
        decisions=rows["y_pred"].to_numpy() == 1,
    )


def first_alarms(stream, rows_a_look=500):
    """By kind, the number of rows that had been sent when it first fired, and the alarm."""
    first = {}
    with Replay(stream) as replay:
        for rows in np.arange(rows_a_look, len(stream.times) + 1, rows_a_look).tolist():
            for alarm in replay.advance(stream.times[rows - 1]).alarms():
                first.setdefault(alarm.kind, (rows, alarm))
    return first
