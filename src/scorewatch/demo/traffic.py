"""What the demo simulates: when requests come, who serves them, and how late each label is."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from scorewatch.demo import models
from scorewatch.demo.models import ModelOutputs
from scorewatch.sdk.client import Client
from scorewatch.stats.arrays import Array

# Times in a scenario are seconds from the end of its history.
HISTORY_SECONDS = 720
FAULTY_MODEL = "phishing"
FAULTY_SEGMENT = ("channel", "email")
# The model ignores this input. It changes with the fault, and further, to be told apart from the cause.
HARMLESS_FEATURE = "browser_release"
WINDOWS = ["30s", "3m", "10m"]

_TIMES: dict[str, Any] = {"horizon": "90s", "windows": WINDOWS, "retention": "1d"}
_LONGEST_DELAY = 80
CONFIG = {
    "models": {
        FAULTY_MODEL: _TIMES | {"classes": ["safe", "phishing"], "positive": "phishing", "keep_rows": "1h"},
        "image-regions": _TIMES | {"task": "multiclass", "k": [1, 3]},
        "tag-suggestions": _TIMES | {"task": "ranking", "k": [1, 3, 5]},
    }
}


class Requests(NamedTuple):
    times: Array
    segments: dict[str, Array]
    # A number from 0 to 1 for each, that splits the traffic between versions.
    lots: Array
    after_fault: Array


class Route(NamedTuple):
    """The requests in a mask get these answers, under this version's name."""

    version: str
    answers: ModelOutputs
    chosen: Array


@dataclass(frozen=True)
class Scenario:
    model: str
    per_second: float
    # Each value's share of the requests.
    segments: dict[str, dict[str, float]]
    routes: Callable[[Requests], list[Route]]
    # The mean delay in seconds of each label, from the outputs and the labels.
    mean_delays: Callable[[Array, Array], Array | float]
    share_labelled: float = 1.0


def scenarios() -> Iterator[Scenario]:
    yield _phishing(models.phishing())
    yield Scenario(
        "image-regions",
        50,
        {"camera": {"front": 0.5, "rear": 0.3, "side": 0.2}},
        _split_evenly(models.image_regions()),
        lambda *_: 6.0,
        share_labelled=0.9,
    )
    yield Scenario(
        "tag-suggestions",
        30,
        {"app": {"web": 0.45, "android": 0.35, "ios": 0.2}},
        _split_evenly(models.region_tags()),
        lambda *_: 3.0,
        share_labelled=0.7,
    )


def _phishing(answers: dict[str, ModelOutputs]) -> Scenario:
    def routes(requests: Requests) -> list[Route]:
        name, value = FAULTY_SEGMENT
        is_old = requests.times < -480
        is_stuck = requests.after_fault & (requests.segments[name] == value)
        return [
            Route("v1", answers["v1"], is_old),
            Route("v2", answers["v2"], ~is_old & ~is_stuck),
            Route("v2", answers["v2 stuck"], is_stuck),
        ]

    def mean_delays(scores: Array, labels: Array) -> Array:
        # A flagged page is looked at soon. A missed one waits for someone to complain.
        return np.where(scores >= 0.5, 2.0, np.where(labels == "phishing", 14.0, 7.0))

    segments = {
        "channel": {"email": 0.45, "search": 0.25, "social": 0.2, "sms": 0.1},
        "region": {"americas": 0.4, "europe": 0.35, "asia": 0.25},
    }
    return Scenario(FAULTY_MODEL, 200, segments, routes, mean_delays)


def _split_evenly(versions: dict[str, ModelOutputs]) -> Callable[[Requests], list[Route]]:
    def routes(requests: Requests) -> list[Route]:
        places = (requests.lots * len(versions)).astype(int)
        return [Route(name, versions[name], places == place) for place, name in enumerate(versions)]

    return routes


class _DelayedLabels(NamedTuple):
    """Labels whose time has not come."""

    times: Array
    ids: Array
    labels: Array


class Traffic:
    """Plays a scenario into a client. Its history ends at `origin`. Times given to it are epoch seconds."""

    def __init__(self, scenario: Scenario, client: Client, origin: float, seed: int) -> None:
        self._scenario = scenario
        self._client = client
        self._origin = origin
        self._random = np.random.default_rng(seed)
        self._played_to = float(-HISTORY_SECONDS)
        self.fault_at = math.inf
        self._next_id = 0
        self._waiting: list[_DelayedLabels] = []

    def play_to(self, now: float) -> None:
        """Log the predictions and the labels that are due by then."""
        second = now - self._origin
        # After the computer has slept, the gap stays a gap.
        start = max(self._played_to, second - 2 * HISTORY_SECONDS)
        if second <= start:
            return
        requests = self._requests(start, second)
        self._played_to = second
        for route in self._scenario.routes(requests):
            if route.chosen.any():
                self._predict(requests, route)
        if start == -HISTORY_SECONDS:
            # Or the history's labels would overtake its predictions, and be warned of as unmatched.
            self._client.flush(timeout=300)
        self._label(second)

    def _requests(self, start: float, end: float) -> Requests:
        random, scenario = self._random, self._scenario
        times = np.sort(random.uniform(start, end, random.poisson(scenario.per_second * (end - start))))
        segments = {
            name: random.choice(list(shares), len(times), p=list(shares.values()))
            for name, shares in scenario.segments.items()
        }
        return Requests(times, segments, random.random(len(times)), self._origin + times >= self.fault_at)

    def _predict(self, requests: Requests, route: Route) -> None:
        random, answers, times = self._random, route.answers, requests.times[route.chosen]
        examples = random.integers(len(answers.labels), size=len(times))
        outputs, labels = answers.outputs[examples], answers.labels[examples]
        ids = np.arange(self._next_id, self._next_id + len(times))
        self._next_id += len(times)
        features = answers.features and {name: values[examples] for name, values in answers.features.items()}
        if features:
            features[HARMLESS_FEATURE] = (
                random.integers(120, 124, len(times)) + 4 * requests.after_fault[route.chosen]
            )
        self._client.log_predictions(
            self._scenario.model,
            ids,
            classes=answers.classes,
            features=features,
            version=route.version,
            segments={name: values[route.chosen] for name, values in requests.segments.items()},
            timestamp=self._origin + times,
            **{answers.field: outputs},
        )
        delays = random.gamma(2, self._scenario.mean_delays(outputs, labels) / 2, len(times))
        comes = random.random(len(times)) < self._scenario.share_labelled
        due = times + np.minimum(delays, _LONGEST_DELAY)
        self._waiting.append(_DelayedLabels(due[comes], ids[comes], labels[comes]))

    def _label(self, second: float) -> None:
        if not self._waiting:
            return
        times, ids, labels = (np.concatenate(column) for column in zip(*self._waiting, strict=True))
        # In time order: a half-loaded history that had one version's labels alone would look uneven.
        order = times.argsort(kind="stable")
        due, later = np.split(order, [times[order].searchsorted(second, side="right")])
        self._waiting = [_DelayedLabels(times[later], ids[later], labels[later])]
        if len(due):
            self._client.log_labels(
                self._scenario.model, ids[due], labels[due], timestamp=self._origin + times[due]
            )
