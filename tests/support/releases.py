"""The code of earlier releases, from the checkout's history."""

import io
import subprocess
import sys
import zipfile

import pytest

from tests.support.needs import ROOT

# The last commits that wrote formats 1 and 2.
FORMAT_1, FORMAT_2 = "5c67635", "2560c9b"


def command_of(commit, folder):
    """What stands for `scorewatch` as it was at that commit."""
    archive = subprocess.run(["git", "archive", "--format=zip", commit, "src"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout lacks the commit {commit}")
    with zipfile.ZipFile(io.BytesIO(archive.stdout)) as files:
        files.extractall(folder / commit)
    path = f"import sys; sys.path.insert(0, {str(folder / commit / 'src')!r})"
    return [sys.executable, "-c", f"{path}; from scorewatch.cli.main import main; main()"]
