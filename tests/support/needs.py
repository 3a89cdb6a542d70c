"""What a test needs from outside the checkout. Its absence skips the test, but fails it in CI."""

import importlib.util
import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT.parent / "shared" / "data"


def missing(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def program(*names):
    """The path of the first of these programs that is on PATH."""
    for name in names:
        if path := shutil.which(name):
            return path
    return missing(f"{names[0]} is not installed")


def module(name):
    """The name of a Python module that can be imported or run."""
    return name if importlib.util.find_spec(name) else missing(f"{name} is not installed")


def data_file(name):
    """The path of one of the public data sets, which are kept outside the checkout."""
    if not (DATA / name).exists():
        missing(f"../shared/data/{name} is absent")
    return DATA / name
