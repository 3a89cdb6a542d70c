"""scorewatch-client works with only its own dependencies. `client/test` runs it on the oldest Python."""

import subprocess
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.project.test_installed import git_url, run
from tests.support.needs import ROOT
from tests.support.servers import Server, environment

PROGRAM = """
import importlib, pkgutil, scorewatch

for module in pkgutil.walk_packages(scorewatch.__path__, "scorewatch."):
    importlib.import_module(module.name)
with scorewatch.Client(spool_dir="spool") as client:
    client.log_predictions("m", [1, 2], score=[0.9, 0.1])
    client.log_labels("m", [1, 2], 1)
    client.flush()
    print(client.report("m").metrics["recall"].value)
try:
    from scorewatch import Monitor
except ImportError as error:
    print(error)
"""


def project(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))["project"]


def client_wheel(folder):
    run("-m", "build", "--no-isolation", "--outdir", folder, ROOT / "client")
    return next(folder.glob("*.whl"))


def client_git_url(folder):
    return git_url(folder) + "#subdirectory=client"


@pytest.mark.parametrize("source", [client_git_url, pytest.param(client_wheel, marks=pytest.mark.slow)])
@pytest.mark.ci
def test_it_logs_and_reports_and_says_what_the_rest_needs(source, tmp_path):
    site = tmp_path / "site"
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    run("-m", "pip", "install", "--no-compile", *offline, "--target", site, source(tmp_path / "dist"))
    for requirement in project(ROOT / "client")["dependencies"]:
        name = requirement.partition(">")[0]
        (site / name).symlink_to(Path(find_spec(name).origin).parent)
    with Server(tmp_path / "server") as server:
        # -S hides this environment's other packages.
        alone = {"cwd": tmp_path, "env": environment(PYTHONPATH=str(site), SCOREWATCH_URL=server.url)}
        recall, advice = run("-S", "-c", PROGRAM, **alone).splitlines()
    assert recall == "0.5"
    assert advice.startswith("Monitor needs the full scorewatch package")
    command = [sys.executable, "-S", site / "bin" / "scorewatch", "serve"]
    refused = subprocess.run(command, capture_output=True, text=True, **alone)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "pip install" in refused.stderr


def test_the_two_distributions_have_one_version():
    assert project(ROOT / "client")["version"] == project(ROOT)["version"]
