"""Keeps the join's files within `limits.disk`, by letting its oldest rows go early."""

import math
from bisect import bisect_left
from collections.abc import Mapping

from scorewatch.config import Limits
from scorewatch.engine.model import Model
from scorewatch.engine.records import Forget
from scorewatch.runs.space import RunSpace

_FREE_SHARE = 0.1
# On a volume that is nearly full of other things, the join may still have this much, or half of what is left.
_LEAST_BYTES = 2**30
# Past the limit this share of it is kept, so that rows go in a few large steps.
_KEPT_SHARE = 0.75


def disk_limit(space: RunSpace, limits: Limits) -> float:
    if limits.disk_bytes is not None:
        return limits.disk_bytes * space.share
    if (volume := space.volume()) is None:
        return math.inf
    total, room = volume
    return max(room - _FREE_SHARE * total, min(_LEAST_BYTES, room / 2), 1)


def past_the_limit(models: Mapping[str, Model], limit: float) -> list[Forget]:
    """What the models must forget. The rows of a run are taken to be spread evenly over its time."""
    files = [
        (model, run.file.size, run.summary)
        for model in models.values()
        for run in model.join.runs
        if run.file
    ]

    def size_from(time: int) -> float:
        spans = ((size, run, max(time, model.feed.forgotten_before) * 1000) for model, size, run in files)
        return sum(
            size * min(max((run.newest + 1 - since) / (run.newest + 1 - run.oldest), 0), 1)
            for size, run, since in spans
        )

    if size_from(0) <= limit:
        return []
    times = range(max(run.newest for _, _, run in files) // 1000 + 2)
    before = bisect_left(times, True, key=lambda time: size_from(time) <= _KEPT_SHARE * limit)
    names = {
        model.name for model, _, run in files if max(run.oldest // 1000, model.feed.forgotten_before) < before
    }
    return [Forget(name, before) for name in sorted(names)]
