"""When a multilabel model's metrics would be wrong."""

from collections.abc import Iterator

import numpy as np

from scorewatch.counts.totals import Totals
from scorewatch.events import shown
from scorewatch.stats.confusion import FP
from scorewatch.tasks.base import Doubt, Task
from scorewatch.tasks.doubts import in_some_version
from scorewatch.tasks.multilabel.tables import SCORED, tag_cells

_TRUE_TAGS_TO_BE_SURE = 30


def doubts_of(task: Task, totals: Totals) -> Iterator[Doubt]:
    true, scored, _ = _true_and_scored(totals)
    if _are_apart(totals, 1) and in_some_version(task.snapshot, _are_apart, "tags apart"):
        labels, scores = (shown(sorted(task.classes[code] for code in own)) for own in (true, scored))
        message = (
            f"the metrics are undefined: the labels have the tags {labels}, and the scores are for "
            f"{scores}, with none in common. Give a label as the list of its true tags, named as in `tags`."
        )
        yield Doubt("mixed_codes", message, lambda key: True)
    versions = task.snapshot.feed.versions if task.snapshot else {}
    given = task.settings.threshold if isinstance(task.settings.threshold, dict) else {}
    if given.keys().isdisjoint(versions) and (tags := sorted((given.keys() - {"default"}) & {*task.classes})):
        message = (
            f"the metrics that need a decision are undefined: `threshold` is a table by version, but it "
            f"names the tags {shown(tags)}. Move them to `tag_thresholds`, and use a new version."
        )
        yield Doubt("unused_threshold", message, "roc_auc".__ne__)


def _true_and_scored(totals: Totals) -> tuple[set[int], set[int], int]:
    """The codes of each, and how often a tag was true."""
    tags, cells, counts = tag_cells(totals)
    true, scored = (np.unique(own).tolist() for own in (tags[cells != FP], totals.cells(SCORED).indices[0]))
    return set(true), set(scored), int(counts[cells != FP].sum())


def _are_apart(totals: Totals, fewest: int = _TRUE_TAGS_TO_BE_SURE) -> bool:
    true, scored, count = _true_and_scored(totals)
    return count >= fewest and bool(scored) and true.isdisjoint(scored)
