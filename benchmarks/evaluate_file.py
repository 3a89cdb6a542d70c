"""`scorewatch evaluate` on a large CSV file, against pandas with scikit-learn.

Each side is a fresh process, timed from start to exit, with its peak resident memory from the kernel.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

WRITE = """
import sys, duckdb
path, rows, ids = sys.argv[1:]
duckdb.execute(f'''
    COPY (
        SELECT {"md5(range::VARCHAR)::UUID AS id," if ids == "True" else ""}
            round(hash(range) / 2 ** 64, 6) AS score,
            (hash(-range - 1) / 2 ** 64 < score ** 3)::INTEGER AS label
        FROM range({rows})
    ) TO ?''', [path])
"""
PEER = """
import json, sys, pandas
from sklearn import metrics
rows = pandas.read_csv(sys.argv[1])
label, score = rows["label"].to_numpy(), rows["score"].to_numpy()
tn, fp, fn, tp = metrics.confusion_matrix(label, score >= 0.5).ravel().tolist()
print(json.dumps({
    "accuracy": (tp + tn) / len(rows),
    "precision": tp / (tp + fp),
    "recall": tp / (tp + fn),
    "f1": 2 * tp / (2 * tp + fp + fn),
    "roc_auc": metrics.roc_auc_score(label, score),
    "average_precision": metrics.average_precision_score(label, score),
    "log_loss": metrics.log_loss(label, score),
}))
"""
OURS = "from scorewatch.__main__ import main; main()"
TOLERANCES = {"roc_auc": 1e-4, "average_precision": 1e-3, "log_loss": 1e-4}


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: bytes


def run(program: str, *arguments: object) -> Run:
    start = time.perf_counter()
    command = [sys.executable, "-c", program, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"a run on {arguments} failed")
    bytes_a_unit = 1 if sys.platform == "darwin" else 1024
    seconds = time.perf_counter() - start
    return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * bytes_a_unit / 1e6, output)


def compare(path: Path, rows: int, with_ids: bool) -> None:
    run(WRITE, path, rows // 10, with_ids)
    tenth = run(OURS, "evaluate", path, "--json")
    run(WRITE, path, rows, with_ids)
    ours, peer = run(OURS, "evaluate", path, "--json"), run(PEER, path)
    found = json.loads(ours.output)["metrics"]
    for name, expected in json.loads(peer.output).items():
        if abs(found[name]["value"] - expected) > TOLERANCES.get(name, 1e-9):
            raise SystemExit(f"{name} is {found[name]['value']}, and scikit-learn's is {expected}")

    print(f"{rows:,} rows {'with UUIDs' if with_ids else 'without ids'}, {path.stat().st_size / 1e6:.0f} MB")
    for name, own in (("scorewatch", ours), ("pandas + scikit-learn", peer), ("scorewatch, a tenth", tenth)):
        print(f"  {name:24}{own.seconds:6.1f} s {own.cpu_seconds:6.1f} s of CPU {own.megabytes:6.0f} MB")
    ratios = (
        ("time to the peer's", ours.seconds / peer.seconds, 1),
        ("CPU time to the peer's", ours.cpu_seconds / peer.cpu_seconds, 1),
        ("memory to the peer's", ours.megabytes / peer.megabytes, 0.5),
        ("time to a tenth's", ours.seconds / tenth.seconds, 12),
    )
    for name, ratio, limit in ratios:
        print(f"  {name:24}{ratio:6.2f}   target {limit}: {'met' if ratio <= limit else 'MISSED'}")


def main(rows: int = 10_000_000) -> None:
    with TemporaryDirectory() as folder:
        for with_ids in (False, True):
            compare(Path(folder) / "log.csv", rows, with_ids)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    main(parser.parse_args().rows)
