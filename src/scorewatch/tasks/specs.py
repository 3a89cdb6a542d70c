"""What a metric is called and how to read it. Those here belong to several tasks."""

import math
from typing import NamedTuple

# Prometheus gets series for this many classes of a model, the commonest.
MOST_EXPORTED_CLASSES = 100


class MetricSpec(NamedTuple):
    """`name` is the key in a report, less any "@K", and with a prefix the name of the Prometheus series."""

    name: str
    title: str
    help: str
    low: float = 0.0
    high: float = 1.0
    # None where neither direction is better.
    higher_is_better: bool | None = True
    # It has a value for each K.
    by_cutoff: bool = False
    # Prometheus also gets its interval; its value by segment and by class; and its interval in those.
    exports_interval: bool = False
    by_segment: bool = False
    by_class: bool = False
    part_intervals: bool = False


def _main(name: str, title: str, help: str) -> MetricSpec:
    return MetricSpec(
        name, title, help, exports_interval=True, by_segment=True, part_intervals=name == "recall"
    )


ACCURACY = _main("accuracy", "Accuracy", "Share of decisions that were right")
PRECISION = _main(
    "precision", "Precision", "Share of positive decisions, or of the top K items, that were right"
)
RECALL = _main("recall", "Recall", "Share of actual positives, or of relevant items, that were caught")
F1 = _main("f1", "F1", "Harmonic mean of precision and recall")
NDCG = _main("ndcg", "NDCG", "Normalised discounted cumulative gain of the top K")._replace(by_cutoff=True)
SPECIFICITY = MetricSpec("specificity", "Specificity", "Share of actual negatives that were passed")
MCC = MetricSpec("mcc", "MCC", "Matthews correlation of decisions and labels", low=-1)
ROC_AUC = MetricSpec("roc_auc", "ROC AUC", "Area under the ROC curve", exports_interval=True)
LOG_LOSS = MetricSpec(
    "log_loss", "Log loss", "Mean negative log of the probability given to the true class", 0, math.inf, False
)
