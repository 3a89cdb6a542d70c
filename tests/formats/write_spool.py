"""Keeps a spool of the installed release's format: `python -m tests.formats.write_spool`."""

import shutil
import socket
import tempfile
from pathlib import Path

from scorewatch import Client
from scorewatch.sdk.spool_format import FORMAT

KEPT = Path(__file__).parent / "spools"
TIME = "2026-01-31T12:00:00Z"


def log(client):
    """Rows, columns, a correction and a loss. Of 603 labelled predictions, 201 are right."""
    for id in ("a", "b", "ç"):
        client.log_prediction("fraud", id, score=0.9, version="v1", segments={"land": "DE"}, timestamp=TIME)
        client.log_label("fraud", id, 0, timestamp=TIME)
    client.log_label("fraud", "ç", 1, timestamp="2026-01-31T13:00:00Z")
    client.log_predictions("fraud", range(600), score=0.2, features={"age": range(600)}, timestamp=TIME)
    client.log_labels("fraud", range(600), [0, 1, 1] * 200, timestamp=TIME)
    client.log_prediction("fraud", object(), score=0.5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as spool, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with Client(f"http://127.0.0.1:{deaf.getsockname()[1]}", spool_dir=spool) as client:
            log(client)
        shutil.make_archive(str(KEPT / f"format-{FORMAT}"), "zip", spool)
