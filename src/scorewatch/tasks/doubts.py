"""Where the counts show that the data does not mean what a metric takes it to mean, the metric is withheld.

A short range or a small segment holds too little to be sure by itself. So it need only look like a mistake
that the whole history of some version shows for sure.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from scorewatch.counts.slices import LEFT_OUT
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.totals import Totals
from scorewatch.results import UNDEFINED, Metrics
from scorewatch.tasks.base import Doubt, Evaluation

# Standard errors. The checks are made again and again, so a 95% interval would warn by chance.
SURE = 3.5
# A rarer code is a slip in a few events, and changes no metric much.
LEAST_SHARE_OF_A_CODE = 0.005
MOST_VERSIONS = 10


def in_some_version(snapshot: Snapshot | None, test: Callable[[Totals], object], key: str) -> bool:
    """Whether a test holds on one of `versions_of`. The answer is kept under `key`."""
    return snapshot is not None and snapshot.derived(
        (Doubt, key), lambda: any(map(test, versions_of(snapshot)))
    )


def versions_of(snapshot: Snapshot) -> Iterator[Totals]:
    """All the counts of each of the oldest and the newest versions."""
    slices, feeds = snapshot.slices, snapshot.feed.versions
    served = sorted(
        (feeds[name].last_time or 0, code) for code, name in enumerate(slices.version_names) if name in feeds
    )
    codes = [code for _, code in sorted({*served[:MOST_VERSIONS], *served[-MOST_VERSIONS:]})]
    groups = np.where(np.isin(slices.version_codes, codes), slices.version_codes, LEFT_OUT)
    return map(snapshot.sums(snapshot.buckets, groups).totals, codes)


def without(metrics: Metrics, doubts: list[Doubt]) -> Metrics:
    return {key: UNDEFINED if spoils(doubts, key) else metric for key, metric in metrics.items()}


def spoils(doubts: Iterable[Doubt], key: str) -> bool:
    return any(doubt.spoils(key) for doubt in doubts)


def notes_of(doubts: list[Doubt]) -> list[str]:
    return [doubt.message[0].upper() + doubt.message[1:] for doubt in doubts]


def withheld(found: Evaluation, doubts: list[Doubt]) -> Evaluation:
    """`confusion` stays, as the exact count of what was logged."""
    if not doubts:
        return found
    by_class = [doubt for doubt in doubts if not doubt.spares_classes]
    return replace(
        found,
        metrics=without(found.metrics, doubts),
        classes={name: without(own, by_class) for name, own in found.classes.items()},
        outcomes={} if spoils(doubts, "accuracy") else found.outcomes,
        notes=[*notes_of(doubts), *found.notes],
    )
