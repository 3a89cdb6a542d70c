"""The engine against a reference, under any order, repeat, correction, deletion, clock step and restart."""

import os
import shutil
import tempfile
import threading
from functools import partial
from pathlib import Path

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from scorewatch import InvalidEvent, monitor
from scorewatch.service.local import LocalService
from tests.engine import reference
from tests.support.clock import DAY, HOUR, MINUTE, Clock
from tests.support.monitors import monitor_with, scrape, values
from tests.support.servers import values_of

HORIZON, RETENTION = DAY, 20 * DAY
SCORES = st.sampled_from([0.0, 0.1, 0.3, 0.5, 0.8, 1.0])
CLASSES = st.sampled_from("abcd")
QUANTITIES = st.sampled_from([0, 1e-6, -2.5, 7, 412.5, 1e12, 1e12 + 1, 1e40])
TASKS = {
    "binary": ("score", SCORES, st.integers(0, 1), reference.binary_answers),
    "multiclass": (
        "scores",
        st.dictionaries(CLASSES, SCORES, min_size=2),
        CLASSES,
        reference.multiclass_answers,
    ),
    "ranking": (
        "ranking",
        st.lists(CLASSES, unique=True),
        st.dictionaries(CLASSES, st.integers(-1, 3)),
        reference.ranking_answers,
    ),
    "regression": ("value", QUANTITIES, QUANTITIES, reference.regression_answers),
}
IDS = st.sampled_from([1, "1", 2, 3, "x", "y"])
AGES = st.sampled_from([0, 0, 1, 30 * MINUTE, 5 * HOUR, 23 * HOUR, 2 * DAY, 10 * DAY, RETENTION, 21 * DAY])
VERSIONS = st.sampled_from(["v1", "v2", "v3"])
SEGMENTS = st.sampled_from([{"country": "DE"}, {"country": "FR"}])


def machine_for(task, missing_label, declared, repeated_ids, limits):
    output, outputs, labels, answers = TASKS[task]
    predictions = st.fixed_dictionaries(
        {"id": IDS, output: outputs, "version": VERSIONS, "segments": SEGMENTS, "age": AGES}
    )

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.clock, self.folder = Clock(), Path(tempfile.mkdtemp())
            self.restarts, self.sent = 0, []
            self.reference = reference.Reference(HORIZON, RETENTION, missing_label, repeated_ids)
            self.open()

        def open(self):
            self.monitor = monitor_with(
                self.clock,
                self.folder / str(self.restarts),
                task=task if declared else None,
                horizon="1d",
                retention="20d",
                missing_label=missing_label,
                k=[2],
                repeated_ids=repeated_ids,
                limits=limits,
            )

        def send(self, kind, events):
            self.sent.append((kind, events))
            play = (
                self.reference.label if kind == "labels" else partial(self.reference.predict, output=output)
            )
            expected = [index for index, event in enumerate(events) if not play(self.clock.now, event)]
            columns = {name: [event[name] for event in events] for name in events[0]}
            refused = []
            try:
                if kind == "labels":
                    self.monitor.log_labels("m", columns.pop("id"), columns.pop("label"), **columns)
                else:
                    self.monitor.log_predictions("m", columns.pop("id"), **columns)
            except InvalidEvent as error:
                refused = [rejection["index"] for rejection in error.rejected]
            assert refused == expected

        def stamped(self, events):
            return [{"timestamp": self.clock.now - event.pop("age"), **event} for event in map(dict, events)]

        @rule(events=st.lists(predictions, min_size=1, max_size=6))
        def predict(self, events):
            self.send("predictions", self.stamped(events))

        @rule(
            events=st.lists(
                st.fixed_dictionaries({"id": IDS, "label": labels, "age": AGES}), min_size=1, max_size=8
            )
        )
        def label(self, events):
            self.send("labels", self.stamped(events))

        @precondition(lambda self: self.sent)
        @rule(which=st.integers(0, 50))
        def resend(self, which):
            self.send(*self.sent[which % len(self.sent)])

        @rule(seconds=st.sampled_from([MINUTE, HOUR, 4 * HOUR, HORIZON - MINUTE, HORIZON, 9 * DAY]))
        def wait(self, seconds):
            self.clock.now += seconds
            self.reference.advance(self.clock.now)
            if self.sent:
                self.monitor.report("m")

        @precondition(lambda self: self.sent)
        @rule()
        def jump_ahead_and_back(self):
            self.monitor.report("m")
            self.clock.now += 500 * DAY
            assert self.monitor.report("m").counts["predictions"] == 0
            self.clock.now -= 500 * DAY

        @precondition(lambda self: self.reference.predictions)
        @rule(
            which=st.integers(0, 50), by_version=st.booleans(), seconds=st.sampled_from([1, HOUR, 30 * DAY])
        )
        def delete(self, which, by_version, seconds):
            event = self.reference.predictions[which % len(self.reference.predictions)][0]
            if (start := event["timestamp"]) >= self.clock.now - RETENTION:
                version = event["version"] if by_version else None
                deleted = self.monitor.delete_events("m", version=version, start=start, end=start + seconds)
                assert deleted == len(self.reference.delete(version, start, start + seconds))

        @rule(is_clean=st.booleans())
        def restart(self, is_clean):
            if is_clean:
                self.monitor.close()
            for thread in threading.enumerate():
                if thread.name == "scorewatch-checkpoint":
                    thread.join()
            # A copy taken while the monitor is open is what a crash leaves behind.
            shutil.copytree(self.folder / str(self.restarts), self.folder / str(self.restarts + 1))
            self.monitor.close()
            self.restarts += 1
            self.open()

        @rule(
            version=st.none() | VERSIONS,
            segments=st.none() | SEGMENTS,
            days=st.sampled_from([None, 0, 3, 12]),
        )
        def compare(self, version=None, segments=None, days=None):
            start = None if days is None else (self.clock.now // DAY - days) * DAY
            report = self.monitor.report("m", start=start, version=version, segments=segments)
            counts, pairs = self.reference.outcome(self.clock.now, start or 0, version, segments)
            assert {name: report.counts[name] for name in counts} == counts
            if report.task is None:
                return
            confusion, metrics = answers(pairs)
            assert report.confusion == confusion
            if missing_label is not None and counts["pending"]:
                metrics = dict.fromkeys(metrics)
            assert {name: values(report.observed)[name] for name in metrics} == {
                name: None if value is None else pytest.approx(value, abs=1e-6, rel=1e-12)
                for name, value in metrics.items()
            }

        def teardown(self):
            try:
                self.compare()
                samples = scrape(self.monitor)
                assert values_of(samples, "scorewatch_orphan_labels_total") == [self.reference.orphans]
                duplicates = values_of(samples, "scorewatch_duplicates_total", event="prediction")
                assert duplicates == [self.reference.duplicates]
            finally:
                self.monitor.close()
                shutil.rmtree(self.folder)

    return Machine


# Every row goes to disk at once.
ON_DISK = {"memory": "1kB"}


@pytest.mark.parametrize(
    ("task", "missing_label", "declared", "repeated_ids", "limits"),
    [
        ("binary", None, False, None, ON_DISK),
        ("binary", 0, True, "each", {"held_events": 4}),
        ("multiclass", None, False, "first", ON_DISK),
        ("multiclass", "a", True, None, {}),
        ("ranking", None, False, None, ON_DISK),
        ("regression", None, False, "each", ON_DISK),
    ],
)
@pytest.mark.parametrize("examples", [3, pytest.param(60, marks=pytest.mark.slow)])
def test_the_engine_agrees_with_the_reference(
    task, missing_label, declared, repeated_ids, limits, examples, monkeypatch
):
    # A checkpoint every few records, so that restarts meet checkpoints and journals in every mix.
    monkeypatch.setattr(monitor, "LocalService", partial(LocalService, checkpoint_bytes=30_000))
    run_state_machine_as_test(
        seed(1)(machine_for(task, missing_label, declared, repeated_ids, limits)),
        settings=settings(
            max_examples=int(os.environ.get("STATE_MACHINE_EXAMPLES", examples)),
            stateful_step_count=40,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
