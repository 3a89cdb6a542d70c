"""A metric's entry: its name, how to read it, and its formula. Several tasks share those here."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from scorewatch.results import Metric, Metrics

# Prometheus gets series for this many classes of a model, the commonest.
MOST_EXPORTED_CLASSES = 100

Formula = Callable[..., Metric | None]


@dataclass(frozen=True, eq=False)
class MetricSpec:
    """`name` is the key in a report, less any "@K", and with a prefix the name of the Prometheus series."""

    name: str
    title: str
    help: str
    low: float = 0.0
    high: float = 1.0
    # None where neither direction is better.
    higher_is_better: bool | None = True
    # For one that is best at 0: what a value under 0 means, and one over it.
    signs: tuple[str, str] | None = None
    # A page shows it as a percentage.
    is_percent: bool = False
    # It has a value for each K.
    by_cutoff: bool = False
    # Prometheus also gets its interval; its value by segment and by class; and its interval in those.
    exports_interval: bool = False
    by_segment: bool = False
    by_class: bool = False
    part_intervals: bool = False
    # From the task's digest of some totals, and K if it has a value for each. None leaves the metric out.
    formula: Formula | None = None
    # The formula reads a histogram, which takes far longer than the other counts.
    needs_histogram: bool = False
    # It has a meaning with amounts as weights.
    by_amount: bool = True
    # For a rate, the outcomes that count for it and those against. Only their amounts widen its interval.
    sides: tuple[tuple[int, ...], ...] = ()
    # From the task and some totals: a warning's code and message, if the value stands but suggests a mistake.
    warning: Callable[..., tuple[str, str] | None] | None = None

    def using(self, formula: Formula | None = None, **changes: Any) -> "MetricSpec":
        """A metric that several tasks have, with one task's formula."""
        return replace(self, formula=formula, **changes)


def evaluated(
    specs: Iterable[MetricSpec], digest: object, brief: bool, cutoffs: Sequence[int] = ()
) -> Metrics:
    metrics: dict[str, Metric | None] = {}
    for spec in specs:
        if spec.formula is None or (brief and spec.needs_histogram):
            continue
        if spec.by_cutoff:
            metrics |= {f"{spec.name}@{k}": spec.formula(digest, k) for k in cutoffs}
        else:
            metrics[spec.name] = spec.formula(digest)
    return {key: metric for key, metric in metrics.items() if metric is not None}


def spec_of(specs: Iterable[MetricSpec], key: str) -> MetricSpec | None:
    """Of a key in a report, such as "ndcg@5"."""
    return next((spec for spec in specs if spec.name == key.partition("@")[0]), None)


def title_of(specs: Iterable[MetricSpec], key: str) -> str:
    name, _, cutoff = key.partition("@")
    title = spec.title if (spec := spec_of(specs, key)) else name.replace("_", " ").capitalize()
    if "-K " in title and cutoff:
        return title.replace("-K ", f"-{cutoff} ")
    return f"{title}@{cutoff}" if cutoff else title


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
NDCG = _main("ndcg", "NDCG", "Normalised discounted cumulative gain of the top K").using(by_cutoff=True)
SPECIFICITY = MetricSpec("specificity", "Specificity", "Share of actual negatives that were passed")
MCC = MetricSpec("mcc", "MCC", "Matthews correlation of decisions and labels", low=-1)
ROC_AUC = MetricSpec("roc_auc", "ROC AUC", "Area under the ROC curve", exports_interval=True)
LOG_LOSS = MetricSpec(
    "log_loss", "Log loss", "Mean negative log of the probability given to the true class", 0, math.inf, False
)
