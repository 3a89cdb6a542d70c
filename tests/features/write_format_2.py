"""Wrote format-2.db.xz, when run from the checkout's root by the Python of release 2560c9b."""

import lzma
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from scorewatch import Client, Monitor

STORE = Path(__file__).with_name("format-2.db.xz")
COUNT = 1500


def frame():
    rows = np.arange(COUNT)
    days = pd.Timestamp("1990-01-01") + pd.to_timedelta(rows, unit="D")
    return pd.DataFrame(
        {
            "score": (rows % 3 + rows % 4 + rows % 2 + rows % 300 / 100) / 10,
            "rate": np.array([0.1, 0.3, 0.7], np.float32)[rows % 3],
            "amount": np.sqrt(rows),
            "flag": rows % 2 == 0,
            "region": np.array(["NA", "EU", "None"])[rows % 3],
            "code": np.array(["101", "205"])[rows % 2],
            "zip": (10_000 + rows % 300).astype(str),
            "note": np.array(["", "late", " padded "])[rows % 3],
            "day": days[rows % 4],
            "born": days[rows % 300],
            "zoned": days[rows % 4].tz_localize("Europe/Berlin"),
            "wait": pd.to_timedelta(rows % 4, unit="h"),
        }
    )


def main(port=18765):
    folder, url, table = Path(tempfile.mkdtemp()), f"http://127.0.0.1:{port}", frame()
    command = [sys.executable, "-m", "scorewatch"]
    with subprocess.Popen([*command, "serve", "--data-dir", folder, "--port", str(port)]) as server:
        try:
            time.sleep(25)
            urllib.request.urlopen(f"{url}/v1/models").close()
            table.drop(columns="wait").to_parquet(file := folder / "log.parquet")
            subprocess.run([*command, "send", file, "--model=sent", "--feature=*", "--url", url], check=True)
            scores = table.pop("score")
            with Client(url) as client:
                client.log_predictions("logged", table.index, score=scores, features=table)
        finally:
            server.terminate()
    # A copy of an open store, as a crash leaves it: this model is only in the journal.
    with Monitor(data_dir=folder) as monitor:
        monitor.log_predictions("replayed", table.index, score=scores, features=table)
        database = shutil.copytree(folder, Path(tempfile.mkdtemp()) / "copy") / "scorewatch.db"
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("VACUUM")
    STORE.write_bytes(lzma.compress(database.read_bytes()))
    print(time.time())


if __name__ == "__main__":
    main()
