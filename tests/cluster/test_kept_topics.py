"""The topics of every released format are taken over whole. `test_broker.py` does so on a real broker too."""

import lzma

import msgspec
import pytest

from scorewatch import Monitor
from scorewatch.cluster.wire import FORMAT_VERSION
from tests.cluster.in_memory import MemoryCluster, report_of, view_of
from tests.cluster.traffic import differences, log_all
from tests.cluster.write_topics import CONFIG, KEPT, SHARDS, batches_of
from tests.support.clock import Clock


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_kept_topics_are_read_whole_and_counting_goes_on(version):
    kept = msgspec.msgpack.decode(lzma.decompress((KEPT / f"format-{version}.msgpack.xz").read_bytes()))
    cluster, monitor = MemoryCluster(CONFIG, Clock(), SHARDS), Monitor(CONFIG, clock=Clock())

    def assert_same_after(*steps):
        for step in steps:
            for model, *batch in batches_of(step):
                log_all(monitor, model, [batch])
        for model in ("fraud", "images", "search"):
            found, expected = report_of(cluster.snapshot(model)), monitor.report(model).to_dict()
            assert found["counts"]["labelled"] > 10
            # The release did not keep the counts that some warnings are found from.
            assert not differences(found | {"warnings": []}, expected | {"warnings": []}, 1e-9)

    cluster.view = view_of(kept["counts"])
    assert_same_after(0)
    for index, changelog in enumerate(kept["changelog"]):
        cluster.load(index, map(tuple, changelog))
        # Only the changelog has what was applied.
        applied = cluster.shards[index].root.offset + 1
        cluster.logs[index] = [None] * applied + kept["shards"][index][applied:]
    for batch in batches_of(2):
        cluster.send(*batch)
    cluster.work()
    assert_same_after(1, 2)
