"""A shard's journal under what a changelog can hold: uncommitted writes, and a replaced worker's."""

from functools import cache

import pytest

from scorewatch.analysis.reports.report import full_report, plain_report
from scorewatch.cluster.shard import Shard
from scorewatch.cluster.wire import FORMAT_VERSION, LostEvents, NewerFormat, Tick, packed
from scorewatch.config import load_config
from scorewatch.counts.scope import Query, scope_of
from scorewatch.engine.records import Ingest
from scorewatch.errors import ConfigError, StorageError
from scorewatch.intake.parse import parse
from scorewatch.intake.table import table_of
from tests.cluster.in_memory import LoggedState, MemoryCluster, never_discard
from tests.cluster.traffic import traffic
from tests.support.clock import DAY, NEW_YEAR, Clock

DEFAULTS = load_config(None)


@pytest.fixture(scope="module")
def log():
    cluster = MemoryCluster(None, Clock(), shards=1)
    for kind, events in traffic("m", 600, NEW_YEAR, size=20, days=0.1):
        cluster.send("m", kind, events)
    return tuple(enumerate(cluster.logs[0]))


def loaded(changelog=(), checkpoint_bytes=100_000):
    state = LoggedState(changelog)
    return state, Shard(state, DEFAULTS, 1, checkpoint_bytes)


def commit(shard, messages):
    shard.journal.delete_garbage()
    shard.process(messages, never_discard)


def counted(shard):
    (snapshot,) = shard.snapshots()
    report = plain_report(scope_of(snapshot, Query()))
    return report.counts, report.metrics, snapshot.feed


@cache
def uninterrupted(log):
    _, shard = loaded()
    commit(shard, log)
    return counted(shard)


def test_a_new_owner_has_the_old_ids_that_were_on_the_last_ones_disk():
    cluster = MemoryCluster({"limits": {"memory": "1MB"}}, clock := Clock(), 1, checkpoint_bytes=500_000)
    for day in range(10):
        cluster.send("m", "predictions", {"id": list(range(day * 10_000, (day + 1) * 10_000)), "score": 0.9})
        cluster.work()
        clock.now += 20 * DAY
    cluster.load(0)
    cluster.send("m", "labels", {"id": list(range(100_000)), "label": 1})
    cluster.send("m", "predictions", {"id": [0], "score": 0.9, "timestamp": NEW_YEAR})
    cluster.work()
    counts = full_report(cluster.snapshot("m"), Query()).counts
    assert (counts["predictions"], counts["labelled"]) == (100_000, 100_000)


def test_uncommitted_writes_that_a_later_recovery_applies_do_no_harm(log):
    state, first = loaded()
    commit(first, log[:20])
    committed = list(state.changelog)
    commit(first, log[20:50])  # With checkpoints; it dies before Kafka has the offset.
    aborted = state.changelog[len(committed) :]

    state, second = loaded(committed, checkpoint_bytes=10**9)
    commit(second, log[20:55])
    _, third = loaded(committed + aborted + state.changelog[len(committed) :])
    commit(third, log[55:])
    assert counted(third) == uninterrupted(log)


def test_the_late_writes_of_a_replaced_worker_only_set_the_state_back(log):
    old_state, old = loaded()
    commit(old, log[:20])
    committed = list(old_state.changelog)
    state, new = loaded(committed, checkpoint_bytes=10**9)
    commit(new, log[20:40])
    commit(old, log[20:30])

    _, third = loaded(state.changelog + old_state.changelog[len(committed) :])
    assert third.root.offset == 29
    commit(third, log[25:])
    assert counted(third) == uninterrupted(log)
    assert third.root.lost_messages == 0


# Each value meets each of the other two's.
@pytest.mark.parametrize(
    ("handed_over", "late", "transactions"),
    [(5, 1, 2), (5, 15, 4), (12, 1, 4), (12, 15, 2), (13, 1, 2), (13, 15, 4), (20, 1, 4), (20, 15, 2)],
)
@pytest.mark.thinned(4)
def test_a_replaced_worker_brings_back_no_root_whose_blobs_are_gone(log, handed_over, late, transactions):
    old_state, old = loaded()
    commit(old, log[:handed_over])
    committed = list(old_state.changelog)
    state, new = loaded(committed, checkpoint_bytes=60_000)
    for number in range(1, transactions + 1):
        commit(new, log[: handed_over + 10 * number])
    commit(old, log[: handed_over + late])

    recovered, third = loaded(state.changelog + old_state.changelog[len(committed) :])
    assert not old.journal.continues_in(recovered)
    commit(third, log)
    assert counted(third) == uninterrupted(log)


def test_the_state_does_not_grow_with_the_number_of_checkpoints(log):
    def size_after(repeats):
        state, shard = loaded()
        for offset, (_, value) in enumerate(log * repeats):
            commit(shard, [(offset, value)])
        return len(state)

    assert size_after(3) <= size_after(1) + 40


def test_messages_that_kafka_deleted_are_counted(log):
    _, shard = loaded()
    commit(shard, log[:3] + log[10:12])
    assert shard.root.lost_messages == 7


def test_a_loss_in_the_events_topic_is_counted_once_although_two_workers_report_it():
    losses = [LostEvents(0, 10, 30), LostEvents(1, 0, 5), LostEvents(0, 10, 30), LostEvents(0, 10, 34)]
    messages = list(enumerate(map(packed, losses)))
    state, shard = loaded()
    commit(shard, messages[:2])
    _, successor = loaded(state.changelog)
    commit(successor, messages[2:])
    assert (shard.root.lost_messages, successor.root.lost_messages) == (25, 29)


def test_a_backlog_is_joined_on_its_own_time_and_the_clock_never_steps_back():
    clock = Clock()
    cluster = MemoryCluster({"models": {"m": {"horizon": "1d"}}}, clock, shards=1)
    cluster.send("m", "predictions", [{"id": 1, "score": 0.9}])
    clock.now -= 30
    cluster.send("m", "labels", [{"id": 1, "label": 1}, {"id": 2, "label": 1}])
    clock.now += 3 * DAY
    cluster.work()
    snapshot = cluster.snapshot("m")
    assert full_report(snapshot, Query()).confusion["tp"] == 1
    assert (snapshot.feed.orphans, snapshot.feed.labels.last_received) == (1, NEW_YEAR)


def test_a_batch_that_breaks_the_engine_is_set_aside_and_the_rest_stands(log):
    broken = parse("predictions", table_of("predictions", {"id": ["a", "b"], "score": 0.5}), NEW_YEAR).batch
    broken.id_low = broken.id_low[:0]
    values = [value for _, value in log]
    values[30:30] = [packed(Ingest("m", NEW_YEAR, broken)), b"text", None]
    state, shard = loaded()
    discarded = []
    shard.process(enumerate(values), lambda offset, *_: discarded.append(offset))
    assert discarded == [30, 31, 32]
    assert counted(shard) == counted(loaded(state.changelog)[1]) == uninterrupted(log)


def test_events_that_pass_a_limit_only_at_the_shard_are_not_dropped_in_silence(log):
    shard = Shard(LoggedState(), load_config({"limits": {"versions": 1}}), 1)
    reasons = []
    shard.process(log[:2], lambda offset, value, reason: reasons.append(reason))
    (reason,) = reasons
    assert "limits.versions" in reason


def test_a_newer_format_stops_the_shard_and_is_not_passed_over():
    value = bytearray(packed(Tick(NEW_YEAR)))
    value[3] = FORMAT_VERSION + 1
    with pytest.raises(NewerFormat, match="upgrade"):
        commit(loaded()[1], [(0, bytes(value))])


def test_state_that_would_be_misread_is_refused_with_the_way_out(log):
    state, shard = loaded()
    commit(shard, log)
    with pytest.raises(ConfigError, match=r"had 1 partitions and now has 2.*kafka.prefix"):
        Shard(state, DEFAULTS, 2)
    with pytest.raises(ConfigError, match="score_type"):
        Shard(state, load_config({"models": {"m": {"score_type": "raw"}}}), 1)
    with pytest.raises(StorageError, match=r"cleanup\.policy=compact"):
        loaded(state.changelog[-2:])
