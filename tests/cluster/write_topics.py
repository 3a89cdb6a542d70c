"""Keeps what this checkout writes to a cluster's topics, for later ones to read.

Run `python -m tests.cluster.write_topics` when a format is released. Never rewrite a kept one.
"""

import lzma
import tomllib
from pathlib import Path

import msgspec

from scorewatch.cluster.wire import FORMAT_VERSION
from tests.cluster.in_memory import MemoryCluster, compacted
from tests.cluster.traffic import traffic
from tests.support.clock import NEW_YEAR, Clock

KEPT = Path(__file__).parent / "topics"
# Only settings that every format knows.
KEPT_MODELS = """
[models]
fraud = { classes = ["ok", "fraud"], positive = "fraud", horizon = "2d" }
images = { task = "multiclass", horizon = "2d" }
search = { task = "ranking", horizon = "2d" }
"""
CONFIG, SHARDS = tomllib.loads(KEPT_MODELS), 2


def batches_of(step):
    """Step 0 is counted, step 1 is left unread in the shards topic, and step 2 is for the reader to send.

    Each has labels for predictions of the one before.
    """
    for model in ("fraud", "images", "search"):
        batches = traffic(model, 200, NEW_YEAR, size=20, days=0.5)
        for kind, events in batches[len(batches) * step // 3 : len(batches) * (step + 1) // 3]:
            yield model, kind, events


def main():
    cluster = MemoryCluster(CONFIG, Clock(), SHARDS)
    for batch in batches_of(0):
        cluster.send(*batch)
        cluster.work()
    for batch in batches_of(1):
        cluster.send(*batch)
    topics = {
        "shards": cluster.logs,
        "changelog": [compacted(state.changelog) for state in cluster.states],
        "counts": compacted(cluster.counts),
    }
    KEPT.mkdir(exist_ok=True)
    with lzma.open(KEPT / f"format-{FORMAT_VERSION}.msgpack.xz", "xb") as file:
        file.write(msgspec.msgpack.encode(topics))


if __name__ == "__main__":
    main()
