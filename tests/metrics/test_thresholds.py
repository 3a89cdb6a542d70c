"""Each threshold of the curves gives exactly the counts beside it."""

import numpy as np
import pytest
from sklearn import metrics

from scorewatch import Monitor
from scorewatch.stats.grid import PROBABILITIES, RAW_SCORES, logistic

RANDOM = np.random.default_rng(0)


def around(edges):
    """Scores on the edges of bins, and as near to them on each side as a float64 or a float32 can be."""
    single = edges.astype(np.float32)
    near = [np.nextafter(own, own.dtype.type(side)) for own in (edges, single) for side in ("-inf", "inf")]
    return np.concatenate([edges, single, *near])


def curves(scores, labels, score_type):
    monitor = Monitor({"models": {"m": {"score_type": score_type}}})
    monitor.log_predictions("m", np.arange(len(scores)), score=scores)
    monitor.log_labels("m", np.arange(len(scores)), labels)
    return monitor.curves("m")


@pytest.mark.parametrize(
    ("score_type", "scores"),
    [
        ("probability", RANDOM.random(200_000)),
        ("probability", RANDOM.random(5_000).round(2)),
        ("probability", logistic(RANDOM.normal(0, 25, 20_000))),
        ("probability", around(logistic(PROBABILITIES.logits(np.arange(PROBABILITIES.size)))).clip(0, 1)),
        ("raw", RANDOM.normal(0, 3, 200_000)),
        ("raw", RANDOM.normal(0, 3, 5_000).round(1)),
        ("raw", RANDOM.integers(300, 850, 5_000).astype(float)),
        ("raw", around(RAW_SCORES.lower_edges(RANDOM.integers(2_000, RAW_SCORES.size - 2_000, 2_000)))),
    ],
)
def test_every_threshold_gives_its_counts(score_type, scores):
    labels = np.random.default_rng(1).random(len(scores)) < 0.4
    found = curves(scores, labels, score_type)
    for counts, own in ((found.tp, np.sort(scores[labels])), (found.fp, np.sort(scores[~labels]))):
        assert counts == (len(own) - own.searchsorted(found.thresholds)).tolist()
    middle = len(found.thresholds) // 2
    matrix = metrics.confusion_matrix(labels, scores >= found.thresholds[middle])
    assert matrix.ravel().tolist() == [own[middle] for own in (found.tn, found.fp, found.fn, found.tp)]


def test_a_threshold_has_few_digits_where_it_can():
    assert curves([0.0, 0.3, 0.5, 1.0], [0, 1, 0, 1], "probability").thresholds[1:] == [0.5, 0.2997, 0.0]
    assert curves([-1.0, 599.0, 600.0], [0, 1, 0], "raw").thresholds == [600, 599, -1]
