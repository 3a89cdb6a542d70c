"""Writes the kept store of the current format. Run it once for each new format, and commit the result.

The store has a checkpoint and a journal after it, and between them every kind of record and part.
"""

import json
import lzma
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from scorewatch import Monitor
from scorewatch.engine.records import ClientDrops
from scorewatch.storage.format import FORMAT_VERSION, STORE_FILE
from tests.support.clock import DAY, HOUR, NEW_YEAR, Clock

KEPT = Path(__file__).parent / "stores"
CONFIG = {
    "models": {
        "fraud": {"positive": "fraud", "horizon": "2d"},
        "credit": {"score_type": "raw", "threshold": {"v1": 600}, "missing_label": 0},
        "search": {"k": [1, 3]},
    }
}
MODELS = ("fraud", "credit", "animals", "search", "falling")
EVENTS = 150


def log_predictions(monitor, round):
    numbers = range(EVENTS)
    ids = [f"{round}-{number}" for number in numbers]
    context = {
        "version": "v1",
        "segments": {"country": [("DE", "日本")[number % 2] for number in numbers]},
        "timestamp": [NEW_YEAR - (0, HOUR, 5 * HOUR, 3 * DAY, 40 * DAY)[number % 5] for number in numbers],
    }
    shares = [number * 37 % 101 / 101 for number in numbers]
    monitor.log_predictions("fraud", ids, score=shares, **context)
    monitor.log_predictions("fraud", ids[:20], score=0.7, version="v2")
    monitor.log_predictions("credit", ids, score=[300 + 550 * share for share in shares], **context)
    monitor.log_predictions(
        "animals", ids, scores=[{"cat": share, "dog": 1 - share} for share in shares], **context
    )
    monitor.log_predictions("search", ids, ranking=[[number % 4, 5, 6] for number in numbers], **context)


def log_labels(monitor, round, numbers):
    ids = [f"{round}-{number}" for number in numbers]
    monitor.log_labels("fraud", ids, [("fraud", "ok", "ok")[number % 3] for number in numbers])
    monitor.log_labels("credit", ids, 1, untimed=True)
    monitor.log_labels("animals", ids, [("cat", "dog", "eel")[number % 3] for number in numbers])
    monitor.log_labels("search", ids, [{1: 2, 6: number % 2} for number in numbers])


def log_falls(monitor):
    """Two versions whose recall fell. One's fall was accepted, which only the stored alarm state knows."""
    numbers = range(1_200)
    times = [NEW_YEAR - 20 * HOUR + number * 60 for number in numbers]
    caught = [number % 10 < (9 if number < 900 else 3) for number in numbers]
    monitor.log_predictions("falling", numbers, predicted=caught, version="accepted", timestamp=times)
    monitor.log_labels("falling", numbers, 1, timestamp=times)
    assert monitor.accept_alarms("falling", version="accepted")
    monitor.log_predictions("falling", numbers, predicted=caught, version="firing", timestamp=times)
    assert monitor.alarms("falling")


def go_on(monitor):
    """What the tests do to a kept store: it needs the held ids, labels and scores, not just the counts."""
    for round in (0, 1):
        log_predictions(monitor, round)
        log_labels(monitor, round, range(100, EVENTS))
        monitor.log_label("fraud", f"{round}-1", "fraud")
        monitor.log_prediction("early", round, score=0.9)


def answers(monitor, models=MODELS):
    found = {
        "alarms": sorted(
            [alarm.model, alarm.version, alarm.kind, alarm.since.isoformat()]
            for alarm in monitor.alarms("falling")
            if alarm.kind == "recall_drop"
        )
    }
    for model in models:
        for name, query in (("all", {}), ("recent", {"window": "2h", "segments": {"country": "日本"}})):
            report = monitor.report(model, **query)
            metrics = {name: metric.value for name, metric in report.observed.items()}
            found[f"{model}, {name}"] = {
                "counts": report.counts,
                "confusion": report.confusion,
                "metrics": metrics,
            }
    return found


def write(folder):
    for round in (0, 1):
        with Monitor(CONFIG, folder / "live", Clock()) as monitor:
            if round == 0:
                log_falls(monitor)
            log_predictions(monitor, round)
            log_labels(monitor, round, range(100))
            monitor.log_label("fraud", f"{round}-0", "ok")
            monitor.log_label("early", round, 1)
            monitor.log_prediction("typo", round, score=0.5)
            monitor._service.remove("typo")
            monitor._service.ingest([], [ClientDrops("fraud", f"client-{round}", 3)])
            before = answers(monitor)
            if round == 1:
                shutil.copytree(folder / "live", folder / "crashed")
                go_on(monitor)
                after = answers(monitor, (*MODELS, "early"))
    with closing(sqlite3.connect(folder / "crashed" / STORE_FILE)) as connection:
        connection.execute("PRAGMA wal_checkpoint")
    KEPT.mkdir(exist_ok=True)
    with (KEPT / f"format-{FORMAT_VERSION}.db.xz").open("xb") as store:
        store.write(lzma.compress((folder / "crashed" / STORE_FILE).read_bytes()))
    expected = json.dumps({"as_kept": before, "after_going_on": after}, ensure_ascii=False)
    (KEPT / f"format-{FORMAT_VERSION}.json").write_text(expected + "\n", "utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch))
