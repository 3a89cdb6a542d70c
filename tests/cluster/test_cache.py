"""A worker's folder, with Quix Streams' own RocksDB store."""

from contextlib import closing

import pytest

pytest.importorskip("quixstreams", reason="the kafka extra is not installed")

from quixstreams.state.rocksdb import RocksDBStore

from scorewatch.cluster.cache import KEEP_SECONDS, CacheCleaner, worker_id
from tests.support.clock import Clock


def test_a_workers_id_lasts_as_long_as_its_folder(tmp_path):
    assert worker_id(tmp_path / "a") == worker_id(tmp_path / "a") != worker_id(tmp_path / "b")


def test_only_a_shard_that_stays_away_and_that_no_worker_has_open_loses_its_folder(tmp_path):
    cleaner = CacheCleaner(clock := Clock())
    with (
        closing(RocksDBStore("store", "stream", tmp_path)) as store,
        closing(RocksDBStore("store", "stream", tmp_path)) as neighbour,
    ):

        def folders_after(seconds):
            clock.now += seconds
            cleaner.clean(store, 4)
            return {int(path.parent.name) for path in tmp_path.rglob("CURRENT")}

        for shard in range(4):
            store.assign_partition(shard)
        for shard in (1, 2, 3):
            store.revoke_partition(shard)
        neighbour.assign_partition(3)
        assert folders_after(0) == folders_after(KEEP_SECONDS - 1) == {0, 1, 2, 3}
        store.assign_partition(1)
        assert folders_after(0) == {0, 1, 2, 3}
        store.revoke_partition(1)
        assert folders_after(2) == {0, 1, 3}
