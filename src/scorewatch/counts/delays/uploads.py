"""When a model's labels came by the clock, which shows whether all come in batches."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scorewatch.counts.delays.watermark import Watermark
from scorewatch.counts.timeline import DAY, HOUR
from scorewatch.stats.arrays import Array

_LABELS_TO_SHOW = 100
# The share of its period by which a batch may be early or late.
_BATCH_SLACK = 0.05
# A batch is whole once it has this share of its usual size.
_WHOLE_BATCH = 0.9
# Labels after a batch are no strays if about as many came then a day or a week before, within this factor.
_USUAL_WITHIN, _FEWEST_USUAL = 5, 2


@dataclass(frozen=True, eq=False)
class Uploads:
    # By (bucket, delay bin); then the edges of the buckets, and of the bins.
    labels: Array
    starts: Array
    ends: Array
    edges: Array
    watermark: Watermark

    def lots(self, bins: int | None = None) -> tuple[Array, Array, Array]:
        """The labels in the first delay bins, in lots: the earliest and latest time of each, and its size."""
        counts = self.labels[:, :bins]
        rows, places = np.nonzero(counts)
        return (
            self.starts[rows] + self.edges[places],
            self.ends[rows] + self.edges[places + 1],
            counts[rows, places],
        )

    @cached_property
    def batches(self) -> tuple[float, float]:
        """The seconds between batches of labels, or 0, and the share of the last batch that is in."""
        step, share = self.watermark.step, self.watermark.last_step_share
        return (step, share) if step else (self._batch_period() or 0.0, 1.0)

    def is_mid_batch(self) -> bool:
        """Whether a batch may still be arriving: it is recent, and smaller than that of a week before."""
        period = self.batches[0]
        if period < DAY or not self.watermark.is_recent:
            return False
        earliest, latest, counts = self.lots()
        back = np.round((self.watermark.time - (earliest + latest) / 2) / period)
        return bool(counts @ (back <= 0) < _WHOLE_BATCH * counts @ (back == 7 * DAY / period))

    def are_strays_usual(self, newest: float) -> bool:
        """Whether about as many labels came in the same stretch a day or a week before."""
        strays = self.watermark.strays
        if strays < _FEWEST_USUAL or self.batches[0]:
            return False
        earliest, latest, counts = self.lots()
        for back in (DAY, 7 * DAY):
            overlap = (np.minimum(latest, newest - back) - earliest).clip(0) / (latest - earliest)
            # A lot that reaches back to the batch may be of it.
            usual = counts @ (overlap * (earliest > self.watermark.time - back))
            if max(_FEWEST_USUAL, strays / _USUAL_WITHIN) <= usual <= strays * _USUAL_WITHIN:
                return True
        return False

    def _batch_period(self) -> float | None:
        """The time between batches, if labels come every hour, day or week and the newest was in one."""
        for period in (7 * DAY, DAY, HOUR):
            earliest, latest, counts = self.lots(int(self.edges[1:].searchsorted(2 * period)))
            is_sharp = latest - earliest <= period / 3
            slack = period * _BATCH_SLACK
            batch = np.floor((self.watermark.time - earliest + slack) / period)
            in_batch = self.watermark.time - batch * period <= latest + slack
            sharp, on_time = counts @ is_sharp, counts @ (is_sharp & in_batch)
            batches = len(np.unique(batch[is_sharp & in_batch]))
            if sharp >= _LABELS_TO_SHOW and on_time >= 0.98 * sharp and batches >= 2 and self._waited(period):
                return period
        return None

    def _waited(self, period: float) -> bool:
        """Labels also come in bursts when the predictions do, but then their delays show no wait."""
        so_far = self.labels.sum(axis=0).cumsum()
        low, high = self.edges[1:][so_far.searchsorted(so_far[-1] * np.array([0.25, 0.75]))]
        return bool(high - low > period / 3)
