"""Every release opens, whole, the stores that every earlier format wrote."""

import json
import lzma

import pytest

from scorewatch import Monitor
from scorewatch.storage.format import FORMAT_VERSION, STORE_FILE
from tests.formats.write_store import CONFIG, KEPT, MODELS, answers, go_on
from tests.support.clock import Clock
from tests.support.monitors import scrape
from tests.support.servers import values_of


def assert_answers(found, expected):
    """A later release may have more to say, but nothing different."""
    assert found["alarms"] == expected["alarms"]
    for name in expected.keys() - {"alarms"}:
        assert found[name]["confusion"] == expected[name]["confusion"]
        for part in ("counts", "metrics"):
            kept = expected[name][part]
            assert {key: found[name][part][key] for key in kept} == pytest.approx(kept, abs=1e-7), name


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_kept_store_opens_whole_and_goes_on(version, tmp_path):
    (tmp_path / STORE_FILE).write_bytes(lzma.decompress((KEPT / f"format-{version}.db.xz").read_bytes()))
    expected = json.loads((KEPT / f"format-{version}.json").read_text("utf-8"))
    with Monitor(CONFIG, tmp_path, Clock()) as monitor:
        assert_answers(answers(monitor), expected["as_kept"])
        assert values_of(scrape(monitor), "scorewatch_client_dropped_events_total", model="fraud") == [6]
        go_on(monitor)
    with Monitor(CONFIG, tmp_path, Clock()) as monitor:
        assert_answers(answers(monitor, (*MODELS, "early")), expected["after_going_on"])
        assert sorted(one.model for one in monitor.models()) == sorted([*MODELS, "early"])
