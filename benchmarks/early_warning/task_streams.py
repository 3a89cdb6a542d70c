"""Public streams of three tasks, with no settings and every label, judged by the eventual truth."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.early_warning.streams import DAY, MODEL
from scorewatch import Monitor


class Setup(NamedTuple):
    """Lengths are in days. The first are not scored, nor the last, whose late labels the file lacks."""

    metric: str
    window: int = 30
    every: int = 14
    first: int = 180
    last: int = 0
    has_bare_dates: bool = True


STREAMS = {
    "shelter_stay": Setup("mae"),
    "shelter_outcome": Setup("accuracy"),
    "returns": Setup("recall", 7, 3, 60, 30, has_bare_dates=False),
}


def read(folder, name):
    rows = pd.read_parquet(folder / "late_labels" / f"{name}.parquet")
    made, known = (
        (rows[own] - pd.Timestamp(0)).dt.total_seconds().to_numpy()
        for own in ("timestamp", "label_timestamp")
    )
    if STREAMS[name].has_bare_dates:
        # Scattered over their day. A label of the same date still comes after its prediction.
        offset, later = np.random.default_rng(0).random((2, len(rows)))
        made, known = (
            made + offset * DAY,
            known + np.where(known == made, 1 - (1 - offset) * later, later) * DAY,
        )
    return rows.assign(made=made, known=known)


def _outputs(rows):
    outputs = {name: rows[name] for name in ("value", "score", "predicted") if name in rows}
    if scores := [name for name in rows if name.startswith("score_")]:
        outputs |= {
            "scores": rows[scores].to_numpy(),
            "classes": [own.removeprefix("score_") for own in scores],
        }
    return outputs


def log(monitor, rows, start, end):
    """What happened between two times."""
    if len(new := rows[rows.made.between(start, end, "left")]):
        monitor.log_predictions(MODEL, new.id, timestamp=new.made, **_outputs(new))
    if len(new := rows[rows.known.between(start, end, "left")]):
        monitor.log_labels(MODEL, new.id, new.label, timestamp=new.known)


def _level(metric, rows):
    rows = rows[rows.label.notna()]
    if metric == "mae":
        return (rows.value - rows.label).abs().mean()
    return (rows.predicted == rows.label)[(rows.label == 1) | (metric == "accuracy")].astype(float).mean()


def run(folder, name, every=None):
    """The mean error of the answer and of two plain counts, and how its interval did."""
    rows, setup, looks = read(folder, name), STREAMS[name], []
    start, step = rows.made.min() // DAY * DAY, (every or setup.every) * DAY
    now = start
    with Monitor(clock=lambda: now) as monitor:
        for time in np.arange(start + step, rows.made.max() - setup.last * DAY, step):
            before, now = now, time
            log(monitor, rows, before, now)
            if now - start >= setup.first * DAY:
                report = monitor.report(MODEL, window=f"{setup.window}d")
                made, arrived = (
                    rows[rows[own].between(report.start.timestamp(), now, "left")]
                    for own in ("made", "known")
                )
                said = report.metrics[setup.metric]
                levels = (_level(setup.metric, own) for own in (made, made[made.known < now], arrived))
                looks.append((said.value, said.low, said.high, *levels))
    found = pd.DataFrame(
        looks, columns=["value", "low", "high", "truth", "so far", "by arrival"], dtype=float
    )
    given = found.dropna(subset=["value", "truth"])
    errors = given[["value", "so far", "by arrival"]].sub(given.truth, axis=0).abs().mean()
    return errors.rename({"value": "error"}).to_dict() | {
        "covers": given.truth.between(given.low, given.high).mean(),
        "width": (given.high - given.low).mean(),
        "defined": len(given) / found.truth.notna().sum(),
    }
