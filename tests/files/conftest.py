import io
import itertools
import json
import re
import shlex
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cache, cached_property
from unittest.mock import patch

import pytest
import typer.main

from scorewatch.cli.main import main
from tests.support.servers import Server

CONFIG = """
[models.history]
retention = "36500d"
[models.prices]
task = "regression"
[models.named]
positive = "fraud"
[models.inverted]
positive = 0
[models.points]
score_type = "raw"
"""
MODELS = itertools.count()
TOKEN = "a-token-for-the-tests"


@dataclass
class Result:
    code: int
    out: str
    err: str

    @cached_property
    def report(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    def __getitem__(self, metric):
        return self.report["metrics"][metric]["value"]

    @property
    def refused_rows(self):
        return [int(row) for row in re.findall(r"^Refused .*?, row (\d+):", self.err, re.MULTILINE)]

    @property
    def warnings(self):
        """By code, as they were printed."""
        return dict(re.findall(r"^Warning \((\w+)\): (.*)", self.err, re.MULTILINE))

    def failed(self, *said):
        assert (self.code, self.out) == (1, "")
        for words in said:
            assert words in self.err.splitlines()[-1]
        return self

    @property
    def ways_out(self):
        """Each run of flags with quoted values that the error offers, as arguments."""
        return list(map(shlex.split, re.findall(r"(?:--[a-z-]+ '[^']*' ?)+", self.err.splitlines()[-1])))


@pytest.fixture(scope="session")
def run():
    """The command's own entry point, in this process."""
    # Typer would build all the commands again for each run.
    get_command = cache(typer.main.get_command)

    def run(*arguments):
        out, err = io.StringIO(), io.StringIO()
        with (
            patch.object(sys, "argv", ["scorewatch", *map(str, arguments)]),
            patch.object(typer.main, "get_command", get_command),
            redirect_stdout(out),
            redirect_stderr(err),
            pytest.raises(SystemExit) as exit,
        ):
            main()
        code = exit.value.code
        if isinstance(code, str):
            return Result(1, out.getvalue(), err.getvalue() + code)
        return Result(code or 0, out.getvalue(), err.getvalue())

    return run


@pytest.fixture
def evaluate(run):
    return lambda *arguments: run("evaluate", *arguments, "--json")


@pytest.fixture
def write(tmp_path):
    """The files have no extension, as a format is told by its content."""

    def write(content, name="log"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), CONFIG, TOKEN) as server:
        yield server


@pytest.fixture
def send(run, server, monkeypatch):
    monkeypatch.setenv("SCOREWATCH_TOKEN", TOKEN)
    return lambda model, *arguments: run("send", *arguments, "--model", model, "--url", server.url)


@pytest.fixture(params=["evaluate", "send"])
def either(request, evaluate):
    """Runs one of the two commands. After a `send`, the result's report is the server's."""
    if request.param == "evaluate":
        return evaluate
    send, server = request.getfixturevalue("send"), request.getfixturevalue("server")

    def send_and_report(*arguments):
        model = f"model{next(MODELS)}"
        result = send(model, *arguments)
        return result if result.code else Result(0, json.dumps(server.report(model)), result.err)

    return send_and_report
