"""The servers that a benchmark measures: this checkout's and, if BASELINE names one, another checkout's."""

import os
import subprocess
import sys
from pathlib import Path

import psutil

from tests.support.servers import SCOREWATCH


def checkouts():
    """By title, what goes before a command to make it use that checkout."""
    other = os.environ.get("BASELINE")
    return {"this checkout": []} | (
        {"baseline": ["env", f"PYTHONPATH={Path(other, 'src')}"]} if other else {}
    )


def commands():
    return {title: [*prefix, *SCOREWATCH] for title, prefix in checkouts().items()}


def call(prefix, function, *arguments):
    """Run a benchmark's function in a process of its own, under a checkout. Returns what it printed."""
    code = f"from {function.__module__} import {function.__name__} as run; run(*{arguments!r})"
    return subprocess.check_output([*prefix, sys.executable, "-c", code], text=True)


def processor_seconds(server):
    return sum(psutil.Process(server.process.pid).cpu_times()[:2])
