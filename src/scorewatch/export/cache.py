"""Each model's series, kept until what they were worked out from changes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from scorewatch.analysis.status import ModelStatus
from scorewatch.config import Config
from scorewatch.counts.snapshot import Snapshot
from scorewatch.export import catalogue
from scorewatch.export.health import add_alarms, add_feed
from scorewatch.export.performance import add_performance
from scorewatch.export.samples import LabelValues, Samples
from scorewatch.export.text import Text, text_of

Part = Samples | Text


class _Kept(NamedTuple):
    # All that the series depend on.
    key: object
    team: str | None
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
        self.team_of: Callable[[str], str | None] = Config().team_of
        self._models: dict[str, _ModelSeries] = {}

    def _of(self, snapshot: Snapshot) -> _ModelSeries:
        return self._models.setdefault(snapshot.model, _ModelSeries())

    def _renewed(
        self, model: str, part: _Kept | None, key: object, as_of: float, add: Callable[[Samples], None]
    ) -> _Kept:
        team = self.team_of(model)
        if part and (part.key, part.team) == (key, team):
            return part._replace(as_of=as_of)
        add(samples := Samples())
        if team is not None:
            samples.label_all("team", team)
        return _Kept(key, team, text_of(samples) if self.keeps_text else samples, as_of)

    def update_feed(self, snapshot: Snapshot) -> None:
        own = self._of(snapshot)
        key = (snapshot.feed, snapshot.content_key, snapshot.rows_before(snapshot.settled_before))
        own.feed = self._renewed(
            snapshot.model, own.feed, key, snapshot.now, lambda samples: add_feed(samples, snapshot)
        )

    def update_alarms(self, status: ModelStatus) -> None:
        own = self._of(status.snapshot)
        key = (status.firing, status.watched, status.change_counts, status.warnings)
        as_of = status.snapshot.now if status.is_judged else -1
        own.alarms = self._renewed(
            status.snapshot.model, own.alarms, key, as_of, lambda samples: add_alarms(samples, status)
        )

    def update_windows(self, snapshot: Snapshot) -> None:
        own, key = self._of(snapshot), snapshot.window_key
        own.windows = self._renewed(
            snapshot.model, own.windows, key, snapshot.now, lambda samples: add_performance(samples, snapshot)
        )

    def confirm_windows(self, snapshot: Snapshot) -> bool:
        """Whether the windows that are kept still hold. If so, they count as fresh."""
        own, team = self._of(snapshot), self.team_of(snapshot.model)
        if not (own.windows and (own.windows.key, own.windows.team) == (snapshot.window_key, team)):
            return False
        own.windows = own.windows._replace(as_of=snapshot.now)
        return True

    def forget(self, models: Iterable[str]) -> None:
        for model in models:
            self._models.pop(model, None)

    @property
    def names(self) -> set[str]:
        return set(self._models)

    def labels_of(self, model: str) -> LabelValues:
        team = self.team_of(model)
        return {"model": model} if team is None else {"model": model, "team": team}

    def parts(self, now: float, is_shown: Callable[[str], bool] = lambda _: True) -> Iterator[Part]:
        """Each model's parts, and last their ages."""
        ages = Samples()
        for model, own in list(self._models.items()):
            if not is_shown(model):
                continue
            feed, alarms, windows = own.feed, own.alarms, own.windows
            yield from (part.series for part in (feed, alarms, windows) if part)
            if alarms and alarms.as_of >= 0:
                labels = self.labels_of(model)
                ages.add(catalogue.ALARMS_AGE, labels, max(now - alarms.as_of, 0))
                oldest = min(alarms.as_of, windows.as_of) if windows else None
                ages.add(catalogue.METRICS_AGE, labels, oldest and max(now - oldest, 0))
        yield ages
