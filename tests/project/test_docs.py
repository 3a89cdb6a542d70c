"""The README's examples run, and the manual's links and settings are real."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from scorewatch.config import load_config
from scorewatch.events import DEFAULT_URL
from tests.support.needs import ROOT, program
from tests.support.servers import Server, environment

README = ROOT / "README.md"
PAGES = [README, ROOT / "CHANGELOG.md", ROOT / "benchmarks/README.md", *sorted(ROOT.glob("docs/*.md"))]
# These install or run until stopped. The tests of the installed package and of the server cover them.
NOT_RUN_HERE = ("make ", "pip ", "scorewatch serve")


def blocks(page, language=r"\w+"):
    return re.findall(rf"^```({language})\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def test_the_readmes_examples_run_in_order(tmp_path):
    program("curl")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    printed = []
    with Server(tmp_path / "server") as server:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        settings = environment(SCOREWATCH_URL=server.url, PATH=path)

        def run(*command):
            result = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True)
            assert result.returncode == 0, result.stderr
            return result.stdout

        for language, code in blocks(README):
            if language == "python":
                assert run(sys.executable, "-c", code).splitlines() == re.findall(r"print\(.*# (.*)", code)
                continue
            lines = [line for line in code.splitlines() if not line.startswith(NOT_RUN_HERE)]
            printed += [run("sh", "-c", line.replace(DEFAULT_URL, server.url)) for line in lines]
    posted, reported, evaluated = printed
    assert '"accepted":1' in posted
    assert re.search(r"^recall +1\.0000", reported, re.MULTILINE)
    assert re.search(r"^roc_auc +0\.7792", evaluated, re.MULTILINE)
    assert (tmp_path / "report.html").exists()


def anchors(page):
    text = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere_and_settings_load(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text("utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
    for _, text in blocks(page, "toml"):
        load_config(tomllib.loads(text))
    assert page == README or f"({page.relative_to(ROOT).as_posix()}" in README.read_text("utf-8")
