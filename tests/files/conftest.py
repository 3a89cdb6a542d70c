import io
import json
import re
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from unittest.mock import patch

import pytest

from scorewatch.cli.main import main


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

    def failed(self, *said):
        assert (self.code, self.out) == (1, "")
        for words in said:
            assert words in self.err.splitlines()[-1]


@pytest.fixture(scope="session")
def run():
    """The command's own entry point, in this process."""

    def run(*arguments):
        out, err = io.StringIO(), io.StringIO()
        with (
            patch.object(sys, "argv", ["scorewatch", *map(str, arguments)]),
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
