"""Every release opens, whole, the data folders that format 3 and later ones wrote."""

import json
import shutil

import pytest

from scorewatch import Monitor
from scorewatch.storage.format import FORMAT_VERSION
from tests.formats.write_folder import CONFIG, IDS, KEPT, LABELLED, answers, log_labels
from tests.support.clock import Clock


def assert_answers(monitor, expected):
    for model, found in answers(monitor).items():
        kept = expected[model]
        for part in ("counts", "metrics"):
            assert {key: found[part][key] for key in kept[part]} == pytest.approx(kept[part], abs=1e-7)
        assert [{key: row[key] for key in kept["rows"][0]} for row in found["rows"]] == kept["rows"]


@pytest.mark.parametrize("version", range(3, FORMAT_VERSION + 1))
def test_a_kept_folder_opens_whole_and_goes_on(version, tmp_path):
    shutil.unpack_archive(KEPT / f"format-{version}.tar.xz", tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    with Monitor(CONFIG, tmp_path, Clock()) as monitor:
        assert_answers(monitor, expected["as_kept"])
        log_labels(monitor, IDS[LABELLED:])
        assert_answers(monitor, expected["labelled"])
