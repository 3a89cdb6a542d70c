"""Ingest of 200 tags against 200 classes, by CPU time: journalled, joined, counted and checkpointed."""

import tempfile
import time

import numpy as np

from scorewatch import Monitor
from tests.support.clock import Clock

NAMES = [f"name {number}" for number in range(200)]
BATCH, BATCHES, ROUNDS = 1_000, 40, 3
# A batch's labels come with the predictions of this many batches later, and a batch is a minute's traffic.
LABEL_DELAY = 5


def traffic(field, as_matrix):
    """One true class, or three true tags on average."""
    rng = np.random.default_rng(0)
    for _ in range(BATCHES):
        if field == "tags":
            true = rng.random((BATCH, len(NAMES))) < 3 / len(NAMES)
            scores = 1 / (1 + np.exp(-rng.normal(6 * true - 5, 1.5)))
            labels = [[NAMES[place] for place in np.flatnonzero(row)] for row in true]
        else:
            true = rng.integers(0, len(NAMES), BATCH)
            odds = np.exp(rng.normal(6 * np.eye(len(NAMES))[true], 1.5))
            scores, labels = odds / odds.sum(axis=1, keepdims=True), [NAMES[place] for place in true]
        if as_matrix:
            yield {field: scores, "classes": NAMES}, labels
        else:
            yield {field: [dict(zip(NAMES, row, strict=True)) for row in scores.tolist()]}, labels


def pace(batches):
    """Predictions, each with its label, in a second of CPU."""
    clock, ids = Clock(), np.arange(BATCH * BATCHES).reshape(BATCHES, BATCH)
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        with Monitor(data_dir=folder, clock=clock) as monitor:
            for step in range(BATCHES + LABEL_DELAY):
                clock.now += 60
                if step < BATCHES:
                    monitor.log_predictions("m", ids[step], **batches[step][0])
                if step >= LABEL_DELAY:
                    monitor.log_labels("m", ids[step - LABEL_DELAY], batches[step - LABEL_DELAY][1])
            assert monitor.models()[0].labels == ids.size
        return ids.size / (time.process_time() - start)


def main():
    for title, as_matrix in (("A matrix", True), ("A mapping each", False)):
        streams = [list(traffic(field, as_matrix)) for field in ("tags", "scores")]
        rounds = np.array([list(map(pace, streams)) for _ in range(ROUNDS)])
        tags, classes = np.median(rounds, axis=0)
        each = ", ".join(f"{own / other:.2f}" for own, other in rounds)
        print(f"{title}: {tags:,.0f} a second against {classes:,.0f}: {tags / classes:.2f} times ({each})")
