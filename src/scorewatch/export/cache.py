"""Each model's series, kept until what they were worked out from changes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from scorewatch.analysis.status import ModelStatus
from scorewatch.counts.snapshot import Snapshot
from scorewatch.export import catalogue
from scorewatch.export.health import add_alarms, add_feed
from scorewatch.export.performance import add_performance
from scorewatch.export.samples import Samples
from scorewatch.export.text import Text, text_of

Part = Samples | Text


class _Kept(NamedTuple):
    # All that the series depend on.
    key: object
    series: Part
    # The latest time at which they were known to be right.
    as_of: float


@dataclass
class _ModelSeries:
    """In the order of their cost."""

    feed: _Kept | None = None
    alarms: _Kept | None = None
    windows: _Kept | None = None


class SeriesCache:
    """One thread at a time updates it, and any may read."""

    def __init__(self) -> None:
        # A server keeps text, which is ready to send. A collector has to hand on samples.
        self.keeps_text = False
        self._models: dict[str, _ModelSeries] = {}

    def _of(self, snapshot: Snapshot) -> _ModelSeries:
        return self._models.setdefault(snapshot.model, _ModelSeries())

    def _renewed(
        self, part: _Kept | None, key: object, as_of: float, add: Callable[[Samples], None]
    ) -> _Kept:
        if part and part.key == key:
            return part._replace(as_of=as_of)
        add(samples := Samples())
        return _Kept(key, text_of(samples) if self.keeps_text else samples, as_of)

    def update_feed(self, snapshot: Snapshot) -> None:
        own = self._of(snapshot)
        key = (snapshot.feed, snapshot.content_key, snapshot.rows_before(snapshot.settled_before))
        own.feed = self._renewed(own.feed, key, snapshot.now, lambda samples: add_feed(samples, snapshot))

    def update_alarms(self, status: ModelStatus) -> None:
        own = self._of(status.snapshot)
        key = (status.firing, status.watched, status.change_counts, status.warnings)
        as_of = status.snapshot.now if status.is_judged else -1
        own.alarms = self._renewed(own.alarms, key, as_of, lambda samples: add_alarms(samples, status))

    def update_windows(self, snapshot: Snapshot) -> None:
        own, key = self._of(snapshot), snapshot.window_key
        own.windows = self._renewed(
            own.windows, key, snapshot.now, lambda samples: add_performance(samples, snapshot)
        )

    def confirm_windows(self, snapshot: Snapshot) -> bool:
        """Whether the windows that are kept still hold. If so, they count as fresh."""
        own = self._of(snapshot)
        if not (own.windows and own.windows.key == snapshot.window_key):
            return False
        own.windows = own.windows._replace(as_of=snapshot.now)
        return True

    def forget(self, models: Iterable[str]) -> None:
        for model in models:
            self._models.pop(model, None)

    @property
    def names(self) -> set[str]:
        return set(self._models)

    def parts(self, now: float) -> Iterator[Part]:
        """Every model's parts, and last their ages."""
        ages = Samples()
        for model, own in list(self._models.items()):
            feed, alarms, windows = own.feed, own.alarms, own.windows
            yield from (part.series for part in (feed, alarms, windows) if part)
            if alarms and alarms.as_of >= 0:
                ages.add(catalogue.ALARMS_AGE, {"model": model}, max(now - alarms.as_of, 0))
                oldest = min(alarms.as_of, windows.as_of) if windows else None
                ages.add(catalogue.METRICS_AGE, {"model": model}, oldest and max(now - oldest, 0))
        yield ages
