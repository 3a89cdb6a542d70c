"""Shards, published and merged, against one Monitor on the same clock."""

import random
import tomllib

import numpy as np
import pytest

from scorewatch import InvalidQuery, Monitor
from scorewatch.analysis.reports.report import full_report
from scorewatch.cluster.routing import shards_of
from scorewatch.cluster.wire import MESSAGE_BYTES, BlobKey, joined, pieces_of, read_key
from scorewatch.counts.scope import Query
from scorewatch.events import OTHER
from scorewatch.intake.parse import parse
from scorewatch.intake.table import table_of
from tests.cluster.in_memory import MemoryCluster, compacted, report_of, view_of
from tests.cluster.traffic import MODELS, differences, log_all, traffic
from tests.support.clock import DAY, HOUR, NEW_YEAR, Clock
from tests.support.services import DirectService

CONFIG = tomllib.loads(MODELS)
SILENT = {"models": {"m": {"missing_label": 0, "horizon": "2d", "retention": "6d"}}}


def filled(model="m", count=300, config=None, **options):
    cluster = MemoryCluster(config, Clock(), **options)
    for kind, events in traffic(model, count, NEW_YEAR, days=0.5):
        cluster.send(model, kind, events)
    cluster.work()
    return cluster


@pytest.mark.parametrize(
    ("model", "config", "shards"),
    [
        ("fraud", CONFIG, 3),
        ("images", CONFIG, 5),
        ("search", CONFIG, 2),
        ("prices", CONFIG, 3),
        ("m", SILENT, 3),
    ],
)
@pytest.mark.thinned(4)
def test_the_merged_report_is_that_of_one_monitor_as_time_passes_and_shards_move(model, config, shards):
    clock, draw = Clock(), random.Random(0)
    cluster, single = MemoryCluster(config, clock, shards), DirectService(config, clock=clock)
    for number, pause in enumerate([HOUR, DAY, 3 * DAY]):
        for batch in traffic(model, 100, clock.now, seed=number, size=50, days=2.5):
            assert not cluster.send(model, *batch)
            log_all(single, model, [batch])
            clock.now += 7.5
        cluster.work()
        cluster.snapshot(model)
        cluster.load(draw.randrange(shards))
        clock.now += pause
        cluster.work()
        snapshot = cluster.snapshot(model)
        for query in ({}, {"window": "3d", "version": "v1", "segments": {"channel": "web"}}):
            assert not differences(
                report_of(snapshot, **query), single.report(model, **query).to_dict(), 1e-9
            )
        assert snapshot.feed == single.snapshot(model).feed
    assert not differences(
        report_of(cluster.snapshot(model, view_of(compacted(cluster.counts)))), report_of(snapshot), 1e-9
    )


@pytest.mark.parametrize("model", ["fraud", "images"])
def test_amounts_merge(model):
    clock = Clock()
    cluster, single = MemoryCluster(CONFIG, clock, 3), DirectService(CONFIG, clock=clock)
    for kind, events in traffic(model, 200, clock.now, days=1):
        if kind == "predictions":
            events = [own | {"amount": random.Random(own["id"]).lognormvariate(4, 2)} for own in events]
        assert not cluster.send(model, kind, events)
        log_all(single, model, [(kind, events)])
    cluster.work()
    cluster.load(0)
    cluster.work()
    merged = report_of(cluster.snapshot(model))["by_amount"]
    assert merged["accuracy"]["value"]
    assert not differences(merged, single.report(model).to_dict()["by_amount"], 1e-9)


def test_large_buckets_stay_exact_and_a_late_label_resends_little():
    clock, random_ = Clock(), np.random.default_rng(0)
    cluster, monitor = MemoryCluster(None, clock, shards=1, checkpoint_bytes=2**22), Monitor(clock=clock)
    columns = {
        "id": np.arange(250_000),
        "score": random_.random(250_000),
        "segments": {"shop": random_.integers(0, 200, 250_000)},
    }
    cluster.send("m", "predictions", columns)
    monitor.log_predictions("m", columns["id"], score=columns["score"], segments=columns["segments"])
    cluster.work()
    assert max(len(value or b"") for _, value in cluster.counts) == MESSAGE_BYTES
    cluster.snapshot("m")
    del cluster.counts[:]
    cluster.send("m", "labels", {"id": list(range(50)), "label": [0, 1] * 25})
    monitor.log_labels("m", list(range(50)), [0, 1] * 25)
    cluster.work()
    assert sum(len(value or b"") for _, value in cluster.counts) < 20_000
    assert not differences(report_of(cluster.snapshot("m")), monitor.report("m").to_dict(), 1e-9)


def test_an_idle_shard_sends_only_its_head_and_buckets_keep_their_identity():
    cluster = filled()
    before, sent = cluster.snapshot("m").buckets, len(cluster.counts)
    cluster.clock.now += 20
    cluster.work()
    assert [key for key, _ in cluster.counts[sent:]] == [b"0", b"1", b"2"]
    cluster.send("m", "predictions", [{"id": "new", "score": 0.5, "version": "v3"}])
    cluster.work()
    assert cluster.snapshot("m").buckets[:-1] == before


def test_a_replay_or_a_replaced_worker_lowers_no_count():
    cluster = filled()
    old_changelog = list(cluster.states[0].changelog)
    cluster.load(0)
    old_shard, old_publisher = cluster.shards[0], cluster.publishers[0]
    cluster.load(0)
    for kind, events in traffic("m", 300, NEW_YEAR, seed=1, days=0.5):
        cluster.send("m", kind, events)
    cluster.work()
    expected = report_of(cluster.snapshot("m"))

    old_publisher.publish(old_shard)
    assert report_of(cluster.snapshot("m")) == expected
    assert report_of(cluster.snapshot("m", view_of(cluster.counts))) == expected
    cluster.load(0, old_changelog)
    cluster.publishers[0].publish(cluster.shards[0])
    assert report_of(cluster.snapshot("m")) == expected
    cluster.work()
    assert report_of(cluster.snapshot("m", view_of(compacted(cluster.counts)))) == expected


def test_a_busy_shard_uses_few_keys_so_that_compaction_leaves_a_starting_server_little_to_read():
    cluster = filled(shards=1)
    keys_at_first = len(dict(cluster.counts))
    for number in range(200):
        cluster.send("m", "predictions", [{"id": number, "score": 0.5}])
        cluster.work()
    assert len(dict(cluster.counts)) <= keys_at_first + 10
    assert report_of(cluster.snapshot("m", view_of(compacted(cluster.counts)))) == report_of(
        cluster.snapshot("m")
    )


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.thinned(3)
def test_a_server_that_misses_messages_never_mixes_the_blobs_of_two_publications(seed):
    cluster, draw, published = MemoryCluster(None, Clock(), shards=1), random.Random(seed), {}

    def totals(view):
        snapshot = cluster.snapshot("m", view)
        return snapshot.feed.predictions.stored, report_of(snapshot)["counts"]["predictions"]

    for number in range(40):
        cluster.send("m", "predictions", [{"id": number, "score": 0.5}])
        cluster.work()
        published[cluster.view.shards[0].head.offset] = (number + 1, number + 1)
    view, shown = view_of(cluster.counts[:5]), set()
    # As when compaction overtakes a reader: tombstones are gone, and so are some values.
    for key, value in cluster.counts:
        if value and draw.random() < 0.85:
            view.apply(key, value)
            view.refresh()
            if view.shards and (offset := view.shards[0].head.offset) not in shown:
                shown.add(offset)
                assert totals(view) == published[offset]
    assert 5 < len(shown) < 40


def test_half_a_publication_is_not_shown():
    cluster = filled(shards=1)
    sent, expected = len(cluster.counts), report_of(cluster.snapshot("m"))
    cluster.send("m", "predictions", [{"id": "new", "score": 0.5}])
    cluster.work()
    view = view_of(cluster.counts[:sent])
    for key, value in cluster.counts[sent + 1 :]:
        view.apply(key, value)
        view.refresh()
        assert view.shards[0].head.offset < cluster.shards[0].root.offset
    assert report_of(cluster.snapshot("m", view)) == expected


def test_a_new_owner_clears_only_what_earlier_owners_of_its_shard_left():
    cluster = filled(shards=2)
    expected = report_of(cluster.snapshot("m"))
    replaced = cluster.publishers[0]
    cluster.load(0)
    cluster.work()
    assert not list(replaced.obsolete_keys(cluster.counts))
    first_offset = len(cluster.logs[0]) - 1
    left = compacted(
        cluster.counts + [(key, None) for key in cluster.publishers[0].obsolete_keys(cluster.counts)]
    )
    blobs = [key for key in map(read_key, dict(left)) if isinstance(key, BlobKey)]
    assert {(key.shard, key.first_offset) for key in blobs} == {(0, first_offset), (1, 0)}
    assert report_of(cluster.snapshot("m", view_of(left))) == expected


def segment_counts(snapshot, name):
    return {
        value: full_report(snapshot, Query(segments={name: value})).counts["predictions"]
        for value in snapshot.slices.by_segment(name)[0]
    }


@pytest.mark.parametrize("seed", range(3))
def test_slices_fold_by_size_whatever_came_first(seed):
    sizes = {"US": 400, "DE": 150, "FR": 70} | {f"rare-{number}": 2 for number in range(8)}
    countries = [name for name, size in sizes.items() for _ in range(size)]
    events = [{"id": at, "score": 0.5, "segments": {"country": name}} for at, name in enumerate(countries)]
    events.reverse() if seed == 0 else random.Random(seed).shuffle(events)
    cluster = MemoryCluster({"limits": {"segment_values": 3}}, Clock(), shards=2 + seed)
    for start in range(0, len(events), 50):
        cluster.send("m", "predictions", events[start : start + 50])
        cluster.work()
        snapshot = cluster.snapshot("m")
    assert segment_counts(snapshot, "country") == {"US": 400, "DE": 150, "FR": 70, OTHER: 16}


def test_a_value_that_one_shard_had_to_fold_is_not_shown_with_part_of_its_count():
    names = [f"shop-{number % 22}" for number in range(440)]
    cluster = MemoryCluster({"limits": {"segment_values": 5}}, Clock(), shards=3)
    cluster.send("m", "predictions", {"id": list(range(440)), "score": 0.5, "segments": {"shop": names}})
    cluster.work()
    counts = segment_counts(cluster.snapshot("m"), "shop")
    assert sum(counts.values()) == 440
    assert sorted(counts.values()) == [20] * 5 + [340]


def test_past_the_limit_on_slices_each_segment_stays_exact_and_a_combination_is_refused():
    cluster = MemoryCluster({"limits": {"slices": 20, "segment_values": 10}}, Clock(), shards=3)
    ids = list(range(2_100))
    segments = {"shop": [at % 7 for at in ids], "plan": [at % 10 for at in ids], "user": ids}
    cluster.send("m", "predictions", {"id": ids, "score": 0.9, "segments": segments})
    cluster.send("m", "labels", {"id": ids, "label": 1})
    cluster.work()
    snapshot = cluster.snapshot("m")
    assert segment_counts(snapshot, "shop") == dict.fromkeys(map(str, range(7)), 300)
    assert sum(segment_counts(snapshot, "user").values()) == report_of(snapshot)["confusion"]["tp"] == 2_100
    one = report_of(snapshot, segments={"plan": 3})
    assert (one["confusion"]["tp"], one["warnings"]) == (210, [])
    with pytest.raises(InvalidQuery, match=r"limits\.slices"):
        report_of(snapshot, segments={"plan": 3, "shop": 1})
    assert "limits.segment_values" in report_of(snapshot)["warnings"][0]["message"]


def test_labels_of_minus_one_count_for_nothing_though_only_another_shard_has_a_zero():
    cluster = MemoryCluster(None, Clock(), shards=3)
    cluster.send("m", "predictions", {"id": list(range(30)), "score": 0.9})
    cluster.send("m", "labels", {"id": list(range(30)), "label": [0, 1, 1, 1, *[-1] * 26]})
    cluster.work()
    assert report_of(cluster.snapshot("m"))["confusion"] == {"tn": 0, "fp": 1, "fn": 0, "tp": 3}


def test_orphan_labels_on_all_shards_together_keep_no_real_class_out():
    cluster = MemoryCluster({"models": {"m": {"task": "multiclass"}}}, Clock(), shards=3)
    cluster.send("m", "predictions", {"id": [1, 2], "predicted": "cat"})
    cluster.send("m", "labels", {"id": [f"x{at}" for at in range(20_000)], "label": list(range(20_000))})
    for labels in ({1: "cat"}, {1: "zebra", 2: "yak"}, {1: "zebra", 2: "9999"}):
        cluster.send("m", "labels", {"id": list(labels), "label": list(labels.values())})
        cluster.work()
        report = report_of(cluster.snapshot("m"))
        assert report["confusion"] == {name: {"cat": 1} for name in labels.values()}
        assert "unmatched_labels" in [warning["code"] for warning in report["warnings"]]


def test_counts_made_under_other_settings_are_noted_or_left_out():
    cluster = filled()
    (note,) = cluster.snapshot("m", config={"models": {"m": {"threshold": 0.2}}}).notes
    assert "differ between the server and shards 0, 1, 2" in note
    assert not cluster.snapshot("m", config={"models": {"m": {"alarms": {"recall_floor": 0.5}}}}).notes
    for settings in ({"score_type": "raw"}, {"task": "ranking"}):
        snapshot = cluster.snapshot("m", config={"models": {"m": settings}})
        assert "Left out" in snapshot.notes[0]
        assert not snapshot.buckets


def test_an_unconfigured_model_is_binary_on_every_shard():
    cluster = MemoryCluster(None, Clock(), shards=4)
    both = [{"id": at, "score": 0.9, "scores": {"a": 0.5, "b": 0.3, "c": 0.2}} for at in range(40)]
    refusals = cluster.send(
        "m", "predictions", [*both, {"id": "x", "predicted": 1}, {"id": "y", "ranking": [1]}]
    )
    assert {at: refusal.cause for at, refusal in refusals.items()} == {40: "task", 41: "task"}
    cluster.work()
    snapshot = cluster.snapshot("m")
    assert (snapshot.schema.task, snapshot.notes, snapshot.feed.predictions.stored) == ("binary", (), 40)
    assert snapshot.feed.predictions.refused == {"task": 2}


def test_only_an_event_that_fits_no_message_is_refused_for_its_size():
    cluster = MemoryCluster({"models": {"m": {"task": "multiclass"}}}, Clock(), shards=1)
    huge = {f"{number:0250}": 1 / 4000 for number in range(4000)}
    events = [{"id": 0, "scores": {"a": 1}}, {"id": 1, "scores": huge}, {"id": 2, "predicted": "b"}]
    refusals = cluster.send("m", "predictions", events)
    assert list(refusals) == [1]
    assert "900,000" in refusals[1].reason
    cluster.work()
    assert cluster.snapshot("m").feed.predictions.stored == 2


def test_the_shard_of_an_id_never_changes_and_ids_spread_evenly():
    def shards(model, ids):
        return shards_of(
            model, parse("labels", table_of("labels", {"id": ids, "label": 1}), 0).batch.id_low, 12
        )

    assert shards("fraud", ["tx-1", "tx-2", 42, "42"]).tolist() == [8, 0, 3, 3]
    assert np.abs(np.bincount(shards("fraud", list(range(120_000)))) - 10_000).max() < 400


@pytest.mark.parametrize(
    "length", [0, 1, MESSAGE_BYTES - 2, MESSAGE_BYTES - 1, MESSAGE_BYTES, 2 * MESSAGE_BYTES]
)
@pytest.mark.parametrize("filler", [b"\0", b"."])
def test_a_blob_of_any_length_comes_back_from_its_pieces(length, filler):
    pieces = pieces_of(filler * length)
    assert all(0 < len(piece) <= MESSAGE_BYTES for piece in pieces)
    assert joined(dict(enumerate(pieces)).get) == filler * length
    assert joined(dict(enumerate(pieces[:-1])).get) is None
