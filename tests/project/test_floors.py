"""The lowest version that a dependency may have is one that the tests have passed on."""

import json

import pytest

from tests.project.lowest import PROJECTS, RECORD, floors


@pytest.mark.parametrize("file", PROJECTS)
def test_each_floor_is_the_version_that_was_tested(file):
    tested = json.loads(RECORD.read_text("utf-8"))[file]
    assert floors(file) == tested, "run `make test-lowest`, and commit what it records"
