"""What is kept for a scrape equals what is worked out afresh, whatever happened in between."""

import os
from contextlib import suppress
from dataclasses import replace
from weakref import WeakSet

import numpy as np
import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from scorewatch import InvalidQuery
from scorewatch.analysis.alarms.state import AlarmState
from scorewatch.analysis.alarms.step import StepResult, step
from scorewatch.analysis.reports.report import full_report
from scorewatch.analysis.warnings import current_scope, warnings_in
from scorewatch.config import load_config
from scorewatch.counts import reader
from scorewatch.counts.buckets import Bucket
from scorewatch.counts.memo import Memo
from scorewatch.counts.recent import RecentResults
from scorewatch.counts.scope import Query
from scorewatch.counts.tables import Run
from scorewatch.export.cache import SeriesCache
from scorewatch.export.text import text_of
from scorewatch.stats.arrays import sum_by_key
from tests.support.clock import DAY, HOUR, MINUTE, Clock
from tests.support.services import service_with

SETTINGS = {"horizon": "1d", "retention": "6d", "windows": ["1h", "2d"]}
COUNT = 300


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.clock, self.random, self.batches = Clock(), np.random.default_rng(0), []
        self.service, self.cache = service_with(self.clock, **SETTINGS), SeriesCache()
        self.judged = StepResult(AlarmState(), [], [])
        self.predict(4 * DAY, "v1")
        self.label(0, 0.7, 0)

    @rule(span=st.sampled_from([-600, 0, 2 * HOUR, 4 * DAY]), version=st.sampled_from(["v1", "v2"]))
    def predict(self, span, version):
        ids = np.arange(COUNT) + COUNT * len(self.batches)
        times, scores = self.clock.now - span * self.random.random(COUNT), self.random.random(COUNT)
        segments = {"shop": ids % 2}
        self.service.log_predictions(
            "m", ids, score=scores, timestamp=times, version=version, segments=segments
        )
        self.batches.append((ids, times, scores))

    @rule(which=st.integers(0, 9), share=st.sampled_from([0.01, 0.7]), ahead=st.sampled_from([None, 0, 900]))
    def label(self, which, share, ahead):
        """Late, again as a correction, or after the horizon."""
        ids, times, scores = self.batches[which % len(self.batches)]
        chosen = self.random.random(COUNT) < share
        times = np.clip(
            times + self.random.exponential(HOUR, COUNT), self.clock.now - 5 * DAY, self.clock.now
        )
        stamps = None if ahead is None else times[chosen] + ahead
        self.service.log_labels(
            "m", ids[chosen], (self.random.random(COUNT) < scores)[chosen], timestamp=stamps
        )

    @rule(seconds=st.sampled_from([-2 * HOUR, -MINUTE, 1, 20, MINUTE, 7 * MINUTE, HOUR, DAY]))
    def step_the_clock(self, seconds):
        self.clock.now += seconds

    @rule(
        change=st.sampled_from([{}, {"windows": ["10m"]}, {"series": "overall"}, {"shadow_versions": ["v2"]}])
    )
    def reload(self, change):
        self.service.reconfigure(load_config({"models": {"m": SETTINGS | change}}))

    @rule(version=st.sampled_from(["v1", "v2", None]))
    def delete(self, version):
        with suppress(InvalidQuery):
            self.service.delete_events(
                "m", Query(version=version, start=None if version else self.clock.now - HOUR)
            )

    @invariant()
    def the_cache_is_fresh(self):
        status = self.service.evaluator.evaluate("m")
        snapshot, fresh = replace(status.snapshot, recent=RecentResults()), SeriesCache()
        for cache, own in ((self.cache, status.snapshot), (fresh, snapshot)):
            cache.update_feed(own)
            cache.update_alarms(status)
            cache.update_windows(own)
        assert list(map(text_of, self.cache.parts(snapshot.now))) == list(
            map(text_of, fresh.parts(snapshot.now))
        )
        assert list(status.warnings) == warnings_in(current_scope(snapshot))
        assert self.service.report("m") == full_report(snapshot, Query())

    @invariant()
    def the_alarms_are_fresh(self):
        snapshot, state = self.service.snapshot("m"), self.judged.state
        fresh = step(replace(snapshot, recent=RecentResults()), state)
        self.judged = step(snapshot, state, self.judged)
        assert self.judged[:3] == fresh[:3]

    @invariant()
    def spliced_tables_are_fresh(self):
        snapshot = self.service.snapshot("m")
        buckets, slices = snapshot.buckets, snapshot.slices
        for table in snapshot.schema.own_tables[:3]:
            assert added_up(snapshot.by_slice(buckets, table)) == added_up(reader.by_slice(buckets, table))
            fresh = reader.by_version(buckets, slices, table)
            assert added_up(snapshot.by_version(buckets, table)) == added_up(fresh)


def added_up(entries):
    keys = (entries.row * 100 + entries.code) * 2**20 + entries.place
    return [own.tolist() for own in sum_by_key(keys, entries.amount)]


@pytest.mark.parametrize("examples", [2, pytest.param(8, marks=pytest.mark.slow)])
def test_cached_series_and_warnings_equal_fresh_ones(examples):
    examples = int(os.environ.get("STATE_MACHINE_EXAMPLES", examples))
    run_state_machine_as_test(
        seed(1)(Machine),
        settings=settings(
            max_examples=examples,
            stateful_step_count=25,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        ),
    )


@pytest.mark.parametrize("alarms", [{}, {"stall_after": "25m"}])
@pytest.mark.parametrize("delay", [MINUTE, 2 * HOUR])
def test_with_no_new_events_stalls_begin_as_soon_as_if_judged_afresh(alarms, delay):
    clock, random, ids = Clock(), np.random.default_rng(0), np.arange(3_000)
    service, times = service_with(clock, alarms=alarms), clock.now - random.random(len(ids)) * 8 * HOUR
    label_times = times + random.exponential(delay, len(ids))
    service.log_predictions("m", ids, score=random.random(len(ids)), timestamp=times)
    is_in = label_times < clock.now
    service.log_labels("m", ids[is_in], ids[is_in] % 2, timestamp=label_times[is_in])
    judged = StepResult(AlarmState(), [], [])
    for _ in range(20):
        clock.now += 3 * MINUTE
        fresh = step(service.snapshot("m"), judged.state)
        judged = step(service.snapshot("m"), judged.state, judged)
        assert judged[:3] == fresh[:3]
    assert "predictions_stalled" in [alarm.kind for alarm in judged.alarms]


def test_results_that_do_not_all_fit_are_bounded_and_some_survive_a_circle_of_reads():
    memo, computed = Memo(), []
    for _ in range(2):
        computed.clear()
        for model in range(30):
            memo.get((model,), "buckets", lambda _: computed.append(1) or np.zeros(10_000_000, np.int8))
    assert 20 <= len(computed) < 30


def test_results_that_are_read_once_keep_few_replaced_counts_alive():
    memo, alive = Memo(), WeakSet()
    for number in range(50):
        buckets = (Bucket(0, 1, {"events": (Run(*np.zeros((2, 500_000))),)}),)
        alive.update(buckets)
        memo.move_on("m", buckets)
        memo.get((number,), buckets, lambda _: 0)
    assert 8_000_000 < sum(own.nbytes for own in alive) < 60_000_000
