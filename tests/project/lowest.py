"""Runs the tests on the lowest versions of the direct dependencies that each pyproject.toml allows.

Usage: python -m tests.project.lowest OLD_PYTHON [PYTEST_ARGUMENTS]. If they pass, it records the versions.
"""

import json
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
RECORD = Path(__file__).with_name("lowest.json")
PROJECTS = ("pyproject.toml", "client/pyproject.toml")
CLIENT_TESTS = [f"tests/sdk/test_{name}.py" for name in ("transport", "proxies", "spool", "times")]


def floors(file):
    """By package, for the dependencies and the extras. Each must have one."""
    project = tomllib.loads((ROOT / file).read_text("utf-8"))["project"]
    groups = [project["dependencies"], *project.get("optional-dependencies", {}).values()]
    found = {}
    for requirement in (Requirement(text) for group in groups for text in group):
        lowest = [own.version for own in requirement.specifier if own.operator in (">=", "~=", "==")]
        assert len(lowest) == 1, f"give {requirement.name} one lowest version in {file}"
        found[requirement.name] = lowest[0]
    return found


def run(*command, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    if status := subprocess.run(command, cwd=ROOT, env=environment | variables).returncode:
        sys.exit(status)


def main(old_python, *arguments):
    tested = {file: floors(file) for file in PROJECTS}
    with tempfile.TemporaryDirectory() as scratch:
        server, client = (f"{scratch}/{name}/bin/python" for name in ("server", "client"))
        pins = [[f"{name}=={version}" for name, version in own.items()] for own in tested.values()]
        run(sys.executable, "-m", "venv", f"{scratch}/server")
        run(old_python, "-m", "venv", "--without-pip", f"{scratch}/client")
        # pip takes too long to find test tools that fit the old versions.
        run(server, "-m", "pip", "install", "--quiet", "uv")
        install = [server, "-m", "uv", "pip", "install", "--quiet", "--python"]
        run(*install, server, *pins[0], "--group", "dev", "--editable", ".")
        run(*install, client, *pins[1], "./client", "pytest", "pytest-timeout", "prometheus-client")
        pytest = ["-m", "pytest", "-q", "-p", "no:cacheprovider"]
        run(server, *pytest, "--ignore", "tests/project/test_floors.py", *arguments)
        run(client, *pytest, *CLIENT_TESTS, TEST_SERVER_COMMAND=f"{server} -m scorewatch")
    RECORD.write_text(json.dumps(tested | {"arguments": arguments}, indent=2) + "\n", "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
