"""Which feature broke? Faults are put into the inputs of a model trained on real hotel bookings.

The model never sees six of the columns. Beside each fault, two of those drift hard.
"""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

from scorewatch import Monitor
from tests.support.clock import DAY, Clock
from tests.support.needs import data_file

UNSEEN_BY_THE_MODEL = ["stays_in_weekend_nights", "children", "adults", "meal", "reserved_room_type", "hotel"]
SHARES = (0.3, 0.6, 1.0)
LEAST_FALL = 0.02
ROWS_A_PERIOD = 8_000
# Each is trained on its own random part of the bookings.
MODELS = 3


class Hotel:
    def __init__(self, seed=0):
        bookings = pd.read_parquet(data_file("hotel_bookings.parquet")).sample(frac=1, random_state=seed)
        self.labels = bookings["label"].to_numpy()
        self.features = bookings.drop(columns=["timestamp", "label", "label_timestamp"]).reset_index(
            drop=True
        )
        self.inputs = self.features.columns.difference(UNSEEN_BY_THE_MODEL)
        texts = self.features[self.inputs].select_dtypes(exclude="number")
        self._categories = {name: sorted(texts[name].dropna().unique()) for name in texts}
        learned = slice(2 * ROWS_A_PERIOD, None)
        self._model = HistGradientBoostingClassifier(max_iter=60, random_state=seed)
        self._model.fit(self._encoded(self.features[learned]), self.labels[learned])

    def _encoded(self, features):
        """A category that the model never saw is missing to it."""
        coded = {
            name: pd.Categorical(features[name].where(features[name].isin(known)), known)
            for name, known in self._categories.items()
        }
        return features[self.inputs].assign(**coded)

    def scores(self, features):
        return self._model.predict_proba(self._encoded(features))[:, 1]


def faults(column):
    """By name, the column as it would be if all of it were broken."""
    yield "nulled", column.where(np.zeros(len(column), bool))
    if pd.api.types.is_numeric_dtype(column):
        for value in sorted({column.min(), column.median(), column.quantile(0.99)}):
            yield f"stuck at {value:g}", column * 0 + value
        for factor in (0.01, 100):
            yield f"times {factor:g}", column * factor
        return
    for value in column.value_counts().index[:2]:
        yield f"stuck at {value}", column.where(np.zeros(len(column), bool), value)
        yield f"{value} renamed", column.replace(value, value.lower() + "_")


def drift_harmlessly(features, random):
    for name in random.choice(UNSEEN_BY_THE_MODEL, 2, replace=False):
        column = features[name]
        if pd.api.types.is_numeric_dtype(column):
            features[name] = column + random.poisson(3, len(column))
        else:
            moved = random.choice([*column.unique(), "new"], len(column))
            features[name] = column.where(random.random(len(column)) < 0.2, moved)


class Trial(NamedTuple):
    fault: str
    # The culprit's place, from 0, by each way of ranking the features.
    explain: int
    impact: int
    drift: int


def trials(hotel, every=1, seed=0):
    """One for each fault that lowers recall."""
    random = np.random.default_rng(seed)
    before, healthy = (hotel.features[start : start + ROWS_A_PERIOD] for start in (0, ROWS_A_PERIOD))
    positive, scores_before = hotel.labels[healthy.index] == 1, hotel.scores(before)
    recall = (hotel.scores(healthy)[positive] >= 0.5).mean()
    cases = (
        (name, *fault, share) for name in hotel.inputs for fault in faults(healthy[name]) for share in SHARES
    )
    for name, fault, broken, share in itertools.islice(cases, 0, None, every):
        after = healthy.assign(**{name: broken.where(random.random(len(healthy)) < share, healthy[name])})
        scores = hotel.scores(after)
        if (scores[positive] >= 0.5).mean() > recall - LEAST_FALL:
            continue
        drift_harmlessly(after, random)
        clock = Clock()
        with Monitor({"models": {"m": {"keep_rows": "30d"}}}, clock=clock) as monitor:
            monitor.log_predictions("m", before.index, score=scores_before, features=before)
            clock.now += 2 * DAY
            monitor.log_predictions("m", after.index, score=scores, features=after)
            counted = monitor.report("m", window="24h").features
            explained = [feature.name for feature in monitor.explain("m", window="24h").features]
        ranked = (
            sorted(
                counted,
                key=lambda own: -(counted[own][measure].value or 0) - gaps * _gap_change(before, after, own),
            )
            for measure, gaps in (("impact", 0), ("jensen_shannon", 1))
        )
        yield Trial(
            f"{name} {fault} for {share:.0%}", explained.index(name), *(own.index(name) for own in ranked)
        )


def _gap_change(before, after, name):
    """The distances leave missing values out, so ranking by them alone would be unfair to drift."""
    return abs(after[name].isna().mean() - before[name].isna().mean())


def main():
    found = [trial for seed in range(MODELS) for trial in trials(Hotel(seed), seed=seed)]
    print(f"{len(found)} faults that lower recall by {LEAST_FALL} or more, each beside two harmless drifts")
    for way in Trial._fields[1:]:
        places = np.array([getattr(trial, way) for trial in found])
        print(
            f"  by {way}: the culprit is first in {(places == 0).sum()}, "
            f"and in the first three in {(places < 3).sum()}"
        )
    for trial in found:
        if trial.explain or trial.impact >= 3:
            print(f"  missed: {trial}")
