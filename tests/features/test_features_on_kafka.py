"""A cluster's merged feature histograms, against those of one Monitor."""

import numpy as np

from tests.cluster.in_memory import MemoryCluster, report_of
from tests.cluster.traffic import differences, log_all
from tests.features.test_histograms import same_bins
from tests.support.clock import DAY, HOUR, Clock
from tests.support.services import DirectService


def events(random, first, now):
    return [
        {
            "id": first + number,
            "score": random.random(),
            "version": f"v{number % 2}",
            "timestamp": now - random.choice([10, 2 * HOUR, 2 * DAY]),
            "features": {
                "amount": random.lognormal(3, 2),
                "country": str(random.choice(["DE", "FR", "US"])),
                "user": f"user-{first + number}",
                "rare": 1.5 if number == 7 else None,
            },
        }
        for number in range(2400)
    ]


def test_merged_histograms_equal_one_monitors_as_time_passes_and_shards_move():
    clock, random = Clock(), np.random.default_rng(0)
    cluster, service = MemoryCluster(None, clock, 3), DirectService(clock=clock)
    for number, pause in enumerate([HOUR, DAY, 9 * DAY]):
        batch = events(random, 10_000 * number, clock.now)
        for sent in (batch, batch[:100]):
            assert not cluster.send("m", "predictions", sent)
            log_all(service, "m", [("predictions", sent)])
        cluster.work()
        cluster.snapshot("m")
        cluster.load(number)
        clock.now += pause
        cluster.work()
        merged, single = cluster.snapshot("m"), service.snapshot("m")
        assert single.features
        for found, expected in zip(merged.features, single.features, strict=True):
            assert (found.start, found.end, found.version) == (expected.start, expected.end, expected.version)
            assert found.counts.histograms.keys() == expected.counts.histograms.keys()
            for name, histogram in expected.counts.histograms.items():
                same_bins(found.counts.histograms[name], histogram)
        query = {"start": clock.now - pause - DAY}
        assert not differences(report_of(merged, **query), service.report("m", **query).to_dict(), 1e-7)
