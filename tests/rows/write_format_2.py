"""Wrote the data folders with kept rows of format 2, under the release 2560c9b. Never write them again."""

import json
import tarfile
import tempfile
from pathlib import Path

import msgspec
import numpy as np

from scorewatch import Monitor

KEPT = Path(__file__).with_name("format_2")
CONFIG = {"defaults": {"keep_rows": "30d"}, "limits": {"segment_values": 5}}
NOW = 1_767_225_600


def plain(rows):
    """As JSON has them, and without the features that a row lacks."""
    rows = json.loads(msgspec.json.encode(rows))
    return [
        row | {"features": {name: own for name, own in row["features"].items() if own is not None}}
        for row in rows
    ]


def usual(monitor):
    """A model inside the limits, and one whose 1,500 features and 160 segments are far past them."""
    for part in range(10):
        ids = [f"id-{part}-{number}" for number in range(8)]
        context = {"version": f"v{part % 2}", "timestamp": NOW - 1_000 + part}
        features = {"age": [30.5, "old"] * 4, "Age": part}
        monitor.log_predictions(
            "m", ids, score=0.9, segments={"shop": list("abcdefgh")}, features=features, **context
        )
        monitor.log_labels("m", ids[:3], [1, 0, 1])
        features = {f"word-{part}-{number}": number for number in range(150)}
        segments = {f"name-{part}-{number}": "x" for number in range(16)}
        monitor.log_predictions("wide", ids[:2], score=0.1, segments=segments, features=features, **context)
        monitor.rows("m")
        if part == 7:
            monitor._service.kept_rows("m").tidy()
    return {model: plain(monitor.rows(model)) for model in ("m", "wide")}


def large(monitor):
    """One file of 80,000 rows with 500 features."""
    features = {f"f{number}": np.full(10_000, number) for number in range(499)}
    with monitor._service.kept_rows("m").maintenance:
        for part in range(8):
            ids = np.arange(10_000) % 10 + 10 * part, np.arange(10_000) + 10_000 * part
            monitor.log_predictions(
                "m", ids[1], score=0.5, version=f"v{part}", features=features | {"x": ids[0]}
            )
            monitor.rows("m", limit=1)
    monitor._service.kept_rows("m").tidy()


if __name__ == "__main__":
    KEPT.mkdir(exist_ok=True)
    for log in (usual, large):
        with tempfile.TemporaryDirectory() as folder:
            with Monitor(CONFIG, folder, lambda: NOW) as monitor:
                if expected := log(monitor):
                    Path(folder, "expected.json").write_text(json.dumps(expected))
            with tarfile.open(KEPT / f"{log.__name__}.tar.xz", "x:xz") as archive:
                for name in ("scorewatch.db", "rows", *["expected.json"] * bool(expected)):
                    archive.add(Path(folder, name), name)
