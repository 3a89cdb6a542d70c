"""While the first slow labels are only just coming, the interval admits what is still unknown."""

import numpy as np
import pytest
from sklearn.metrics import recall_score

from tests.support.clock import HOUR, Clock
from tests.support.monitors import monitor_with


@pytest.mark.parametrize("settings", [{}, {"horizon": "1d"}], ids=["no horizon", "a set horizon"])
@pytest.mark.parametrize("slow", ["misses", "positives"])
def test_the_interval_covers_recall_when_some_labels_take_a_fixed_time(settings, slow):
    random, clock, count = np.random.default_rng(0), Clock(), 30_000
    monitor, start = monitor_with(clock, **settings), clock.now
    made, truth = start + np.sort(random.random(count)) * 10 * HOUR, random.random(count) < 0.3
    flagged = random.random(count) < np.where(truth, 0.8, 0.1)
    scores = (flagged + random.random(count)) / 2
    known = made + np.where(truth & ~flagged if slow == "misses" else truth, 5 * HOUR, 60)
    for hours in (5.1, 5.7, 7, 10):
        last, clock.now = clock.now, start + hours * HOUR
        ids = np.flatnonzero((made >= last) & (made < clock.now))
        monitor.log_predictions("m", ids, score=scores[ids], timestamp=made[ids])
        ids = np.flatnonzero((known >= last) & (known < clock.now))
        monitor.log_labels("m", ids, truth[ids], timestamp=known[ids])
        recall, so_far = monitor.report("m").metrics["recall"], made < clock.now
        assert recall.low - 0.01 <= recall_score(truth[so_far], flagged[so_far]) <= recall.high + 0.01
