"""A scrape: as text for a server's /metrics, or as a collector for a Monitor."""

from typing import Protocol

from scorewatch.export import catalogue
from scorewatch.export.cache import Part
from scorewatch.export.collector import MonitorCollector, gathered
from scorewatch.export.samples import Samples
from scorewatch.export.text import joined, text_of
from scorewatch.service.audience import EVERY_MODEL, Audience
from scorewatch.service.evaluator import Evaluator
from scorewatch.service.rounds import PublishingService, Rounds


class ScrapedService(PublishingService, Protocol):
    def check_readable(self) -> None: ...

    def add_own_samples(self, samples: Samples) -> None: ...


class Scrapes:
    def __init__(self, service: ScrapedService, evaluator: Evaluator, rounds: Rounds) -> None:
        self._service, self._evaluator, self._rounds = service, evaluator, rounds

    def text(self, audience: Audience = EVERY_MODEL) -> bytes:
        """What the background has ready, after a short wait for it. It takes no ingest lock."""
        self._service.check_readable()
        self._rounds.refresh(with_windows=True)
        with self._rounds.standing_by():
            parts = [
                *self._of_models(audience),
                gathered(lambda samples: self._add_shared(samples, audience)),
            ]
            return joined(text_of(part) if isinstance(part, Samples) else part for part in parts)

    def collector(self) -> MonitorCollector:
        """It works on the thread that scrapes, so a job that is scraped once gets every series."""
        return MonitorCollector(self._add_models, self._add_shared)

    def _of_models(self, audience: Audience = EVERY_MODEL) -> list[Part]:
        if not self._service.has_all_counts():
            return []
        return list(self._rounds.series.parts(self._service.now(), audience.sees))

    def _add_models(self, samples: Samples) -> None:
        self._service.check_readable()
        self._rounds.catch_up()
        for part in self._of_models():
            assert isinstance(part, Samples)
            samples.extend(part)

    def _add_shared(self, samples: Samples, audience: Audience = EVERY_MODEL) -> None:
        # The server's own series move with every team's traffic.
        if audience.team is None:
            self._service.add_own_samples(samples)
        for model, part in sorted(self._evaluator.failing):
            if audience.sees(model):
                labels = {**self._rounds.series.labels_of(model), "part": part}
                samples.add(catalogue.EVALUATION_FAILING, labels, 1)
        for name, stats in self._evaluator.alarm_log.notifier.stats(audience.team).items():
            samples.add(catalogue.NOTIFICATIONS, {"receiver": name}, stats.sent)
            samples.add(catalogue.NOTIFICATION_FAILURES, {"receiver": name}, stats.failures)
            samples.add(catalogue.NOTIFICATIONS_REFUSED, {"receiver": name}, stats.refused)
            samples.add(catalogue.NOTIFICATIONS_WAITING, {"receiver": name}, stats.waiting)
