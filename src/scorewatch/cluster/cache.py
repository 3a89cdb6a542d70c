"""A worker's data folder: the name that it keeps across restarts, and deleting shards that have moved."""

import logging
import secrets
import time
from collections.abc import Callable
from pathlib import Path

from quixstreams.state.base import Store

log = logging.getLogger("scorewatch")

# A restart of another worker moves shards away and back. Their folders should outlast that.
KEEP_SECONDS = 900.0


def worker_id(data_dir: Path) -> str:
    """Kafka deals out shards in the order of client ids, so a lasting one gets the same shards again."""
    path = data_dir / "worker-id"
    if not path.exists():
        data_dir.mkdir(parents=True, exist_ok=True)
        path.write_text(secrets.token_hex(8), encoding="utf-8")
    return path.read_text(encoding="utf-8").strip()


class CacheCleaner:
    """Deletes the folder of a shard that this worker has not run for KEEP_SECONDS."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._unused_since: dict[int, float] = {}

    def clean(self, store: Store, shards: int) -> None:
        """Call it often, on the thread that opens the store's partitions."""
        now = self._clock()
        for shard in range(shards):
            if shard in store.partitions:
                self._unused_since.pop(shard, None)
            elif now - self._unused_since.setdefault(shard, now) > KEEP_SECONDS:
                self._unused_since[shard] = now
                try:
                    if store.destroy_partition(shard):
                        log.info("deleted the cache of shard %d, which another worker runs", shard)
                except Exception as error:
                    # RocksDB refuses, with a plain Exception, while a worker that shares the folder has it.
                    log.info("keeping the cache of shard %d: %s", shard, error)
