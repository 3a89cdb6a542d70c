"""The package works when installed away from the checkout. Its dependencies come from this environment."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import ROOT, missing, program
from tests.support.servers import environment


def run(*command, **options):
    result = subprocess.run([sys.executable, *command], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel(folder):
    run("-m", "build", "--no-isolation", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(_):
    program("git")
    if not (ROOT / ".git").exists():
        missing("this is no git checkout")
    return f"git+{ROOT.as_uri()}"


DEMO = "demo --port 0 --duration 1"


@pytest.mark.parametrize(
    ("source", "command", "words"),
    [
        (wheel, "--version", "scorewatch 0."),
        pytest.param(wheel, DEMO, "simulated", marks=pytest.mark.slow),
        pytest.param(git_url, DEMO, "simulated", marks=pytest.mark.slow),
    ],
)
def test_the_command_runs_from_an_installed_copy(source, command, words, tmp_path):
    site, home = tmp_path / "site", tmp_path / "home"
    home.mkdir()
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    run("-m", "pip", "install", "--no-compile", *offline, "--target", site, source(tmp_path / "dist"))
    elsewhere = {"cwd": home, "env": environment(PYTHONPATH=str(site))}
    package = Path(run("-c", "import scorewatch; print(scorewatch.__file__)", **elsewhere).strip()).parent
    assert package == site / "scorewatch"
    own = ROOT / "src" / "scorewatch"
    data_files = [path for path in own.rglob("*.*") if path.suffix not in (".py", ".pyc")]
    assert own / "py.typed" in data_files
    assert [path for path in data_files if not (package / path.relative_to(own)).exists()] == []
    assert words in run(site / "bin" / "scorewatch", *command.split(), **elsewhere).lower()
    assert list(home.iterdir()) == []


def test_the_lock_names_versions_and_no_addresses():
    lines = (ROOT / "requirements-dev.lock").read_text().splitlines()
    assert [line for line in lines if "==" not in line or "://" in line] == []
