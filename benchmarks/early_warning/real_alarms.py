"""Every alarm on quality that the real streams raise, judged by what turned out true."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.early_warning import real_streams, task_streams
from benchmarks.early_warning.real_streams import TRUE_ERRORS, TRUE_FALL
from benchmarks.early_warning.streams import DAY, MODEL
from scorewatch import Monitor

STREAMS = [*real_streams.STREAMS, *task_streams.STREAMS]
_TRUE_RISE = 0.05


def _read(folder, name):
    """The rows, the settings, the days between looks, and the kinds of alarm that mean something."""
    if name in task_streams.STREAMS:
        return task_streams.read(folder, name), {}, task_streams.STREAMS[name].every, ("_drop", "_rise")
    setup = real_streams.STREAMS[name]
    stream = real_streams.read_stream(folder, setup)
    columns = {"made": stream.times, "known": stream.label_times, "predicted": stream.flagged.astype(int)}
    columns |= {} if stream.scores is None else {"score": stream.scores}
    is_known = np.isfinite(stream.label_times) | setup.positives_only
    rows = pd.DataFrame(columns | {"label": np.where(is_known, stream.actual, np.nan)}).reset_index(
        names="id"
    )
    # Where only positives get labels, the negatives are made-up padding.
    return rows, setup.settings, setup.days_a_look, ("recall_drop",) if setup.positives_only else ("_drop",)


def _level(alarm, rows, start, end):
    """The eventual metric of a period, and its standard error."""
    rows, name = rows[rows.made.between(start, end, "left") & rows.label.notna()], alarm.class_name or 1
    if alarm.kind == "auc_drop":
        auc = roc_auc_score(rows.label, rows.score)
        return auc, np.sqrt(auc * (1 - auc) / rows.label.value_counts().min())
    if alarm.kind == "error_rise":
        cases = (rows.value - rows.label).abs()
    else:
        among = {"recall_drop": rows.label == name, "precision_drop": rows.predicted == name}
        cases = (rows.predicted == rows.label)[among.get(alarm.kind, slice(None))].astype(float)
    return cases.mean(), cases.sem()


def _judged(alarm, rows, now):
    before, error = _level(alarm, rows, alarm.reference_start.timestamp(), alarm.reference_end.timestamp())
    after, other = _level(alarm, rows, alarm.since.timestamp(), now)
    loss, least = (
        (after - before, _TRUE_RISE * before) if alarm.kind == "error_rise" else (before - after, TRUE_FALL)
    )
    return real_streams.Page(
        now, alarm, before, after, loss > max(least, TRUE_ERRORS * np.hypot(error, other))
    )


def run(folder, name):
    """Each alarm as it first fired."""
    (rows, settings, every, kinds), pages = _read(folder, name), {}
    # Just before midnight, so that a date's events are all in or all still to come.
    now = rows.made.min() // DAY * DAY - 1e-3
    with Monitor({"models": {MODEL: settings}}, clock=lambda: now) as monitor:
        for time in np.arange(now + every * DAY, rows.made.max() + DAY, every * DAY):
            before, now = now, time
            task_streams.log(monitor, rows, before, now)
            for alarm in monitor.alarms(MODEL):
                if alarm.kind.endswith(kinds) and alarm.id not in pages:
                    pages[alarm.id] = _judged(alarm, rows, now)
    return list(pages.values())
