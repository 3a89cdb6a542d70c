"""Kept rows against a plain reference, through duplicates, corrections, kills, backups and erasure."""

import csv
import random
import shutil
import time
from datetime import UTC, datetime

import duckdb
import numpy as np
import pandas as pd
import pytest

from scorewatch import Client, ConfigError, InvalidQuery, Monitor, StorageError, UnknownModel
from scorewatch.cluster.settings import cluster_of
from scorewatch.config import load_config
from scorewatch.counts.scope import Query
from scorewatch.rows.table import open_table
from scorewatch.service.investigation import Investigation
from tests.rows.disk import files_with
from tests.support.clock import DAY, HOUR, NEW_YEAR, Clock
from tests.support.monitors import monitor_with
from tests.support.servers import Server, run_command, wait_for
from tests.support.services import service_with

CONFIG = '[models.m]\nkeep_rows = "30d"\nrepeated_ids = "first"\n'


class PlainRows:
    """The join's rules, one event at a time, for ids that stay held."""

    def __init__(self):
        self.predictions, self.labels = {}, {}

    def log_prediction(self, model, id, *, version, **fields):
        self.predictions.setdefault((id, version), fields)

    def log_label(self, model, id, label, *, timestamp):
        standing, since, latest = self.labels.get(id, (None, None, 0))
        if timestamp >= latest:
            self.labels[id] = (label, since if label == standing else timestamp, timestamp)

    def rows(self):
        def moment(seconds):
            return seconds and datetime.fromtimestamp(seconds, UTC)

        return by_id(
            {
                "id": id,
                "timestamp": moment(fields["timestamp"]),
                "version": version,
                "score": fields["score"],
                "predicted": int(fields["score"] >= 0.5),
                "label": self.labels.get(id, [None])[0],
                "label_timestamp": moment(self.labels.get(id, [None, None])[1]),
                "segments": fields["segments"],
                "features": {"age": None, "Age": None} | fields["features"],
            }
            for (id, version), fields in self.predictions.items()
        )


def by_id(rows):
    return sorted(rows, key=lambda row: (row["id"], row["version"]))


def log_some(targets, draw, now, count=150):
    """Ids repeat often, labels come early and late, and corrections come out of order."""
    labelled = set()
    for _ in range(count):
        id, moment = f"secret-{draw.randrange(120):03}", int(now) - draw.randrange(1, 9999)
        if draw.random() < 0.5:
            label = draw.randrange(2)
            # A label that is changed and changed back within one batch keeps its first time.
            if id in labelled:
                assert targets[0].flush()
                labelled.clear()
            labelled.add(id)
            for target in targets:
                target.log_label("m", id, label, timestamp=moment)
            continue
        fields = {
            "score": draw.random(),
            "version": draw.choice(["v1", "v2"]),
            "timestamp": moment,
            "segments": draw.choice([{}, {"country": "DE"}, {"country": "it's"}]),
            "features": draw.choice([{}, {"age": draw.randrange(90)}, {"age": "old", "Age": 1.5}]),
        }
        for target in targets:
            target.log_prediction("m", id, **fields)


@pytest.mark.ci
def test_rows_equal_the_reference_through_kills_a_backup_and_an_erasure(tmp_path):
    plain, draw = PlainRows(), random.Random(0)
    with Server(tmp_path / "first", CONFIG) as server, Client(server.url) as client:
        for step in ("kill", "query and kill", "stop", "query", "backup"):
            log_some([client, plain], draw, time.time())
            assert client.flush()
            if "query" in step:
                assert by_id(client.rows("m")) == plain.rows()
            if "kill" in step or step == "stop":
                server.kill() if "kill" in step else server.stop()
                server.start()
        assert run_command("backup", tmp_path / "second" / "data", "--url", server.url).returncode == 0
        assert by_id(client.rows("m")) == plain.rows()
    with Server(tmp_path / "second", CONFIG) as server, Client(server.url) as client:
        assert by_id(client.rows("m")) == plain.rows()
        log_some([client, plain], draw, time.time())
        assert client.flush()
        gone, counts = ["secret-007", "secret-042"], client.report("m").counts
        assert all(files_with(id, server.data_dir) for id in gone)
        assert client.erase("m", [*gone, "unknown"]) == sum(row["id"] in gone for row in plain.rows())
        assert [files_with(id, server.data_dir) for id in gone] == [[], []]
        server.kill()
        server.start()
        assert by_id(client.rows("m")) == [row for row in plain.rows() if row["id"] not in gone]
        assert client.report("m").counts == counts


def test_erase_reaches_ids_in_large_batches_and_earlier_checkpoints(tmp_path):
    for first in (0, 20_000):
        with monitor_with(data_dir=tmp_path, keep_rows="1d") as monitor:
            monitor.log_predictions("m", [f"id-{own:06}." for own in range(first, first + 20_000)], score=0.5)
            if first:
                gone = ["id-000123.", "id-020123.", "id-039999."]
                assert monitor.erase("m", gone) == 3
                assert [files_with(id, tmp_path) for id in gone] == [[]] * 3
                assert files_with("id-020124.", tmp_path) != []


def test_an_id_that_returns_after_the_horizon_is_a_new_row_with_its_own_label():
    clock = Clock()
    with monitor_with(clock, keep_rows="30d", horizon="1d") as monitor:
        monitor.log_prediction("m", "a", score=0.9)
        monitor.log_label("m", "a", 1)
        clock.now += 2 * DAY
        monitor.log_prediction("m", "a", score=0.1)
        assert [(row["score"], row["label"]) for row in monitor.rows("m")] == [(0.1, None), (0.9, 1)]


def test_each_outcome_has_as_many_rows_as_the_report_counts():
    clock, draw = Clock(), random.Random(1)
    with monitor_with(clock, keep_rows="30d", horizon="1d", missing_label=0, repeated_ids="first") as monitor:
        log_some([monitor], draw, clock.now)
        clock.now += 2 * DAY
        for query in ({}, {"version": "v2", "segments": {"country": "it's"}}, {"end": NEW_YEAR - HOUR}):
            confusion = monitor.report("m", **query).confusion
            assert {name: len(monitor.rows("m", outcome=name, **query)) for name in confusion} == confusion
        assert monitor.rows("m", segments={"none": "x"}) == []
        assert monitor.rows("m", limit=3) == monitor.rows("m")[:3]


def test_rows_expire_from_queries_and_from_the_disk_and_small_files_are_merged(tmp_path):
    clock = Clock()
    with monitor_with(clock, tmp_path, keep_rows="10d") as monitor:
        for day in range(20):
            clock.now += DAY
            monitor.log_prediction("m", f"day-{day:02}", score=0.5)
            found = monitor.rows("m")
        assert [row["id"] for row in found] == [f"day-{day:02}" for day in range(19, 8, -1)]
    with service_with(clock, tmp_path, keep_rows="10d") as service:
        service.kept_rows("m").tidy("m")
        assert len(list(tmp_path.rglob("*.parquet"))) < 8
    assert files_with("day-07", tmp_path) == []
    clock.now += 20 * DAY
    with monitor_with(clock, tmp_path):
        wait_for(lambda: not list(tmp_path.rglob("*.parquet")), "the last rows to go")


def test_deleting_events_deletes_their_rows_and_features(tmp_path):
    with monitor_with(data_dir=tmp_path, keep_rows="30d") as monitor:
        for version in ("good", "bad"):
            monitor.log_predictions(
                "m", [f"{version}-id", "both"], score=0.9, version=version, features={version: 1}
            )
        monitor.log_label("m", "both", 1)
        monitor.delete_events("m", version="bad")
        assert [(row["id"], row["label"]) for row in monitor.rows("m")] == [("both", 1), ("good-id", None)]
        assert list(monitor.report("m").features) == ["good"]
        monitor.log_prediction("m", "both", score=0.2, version="bad")
        assert [(row["score"], row["label"]) for row in monitor.rows("m", version="bad")] == [(0.2, 1)]
        monitor.delete_model("m")
        assert list(tmp_path.rglob("*.parquet")) == []
        monitor.log_prediction("m", "again", score=0.2)
        assert [(row["id"], row["label"]) for row in monitor.rows("m")] == [("again", None)]


def test_a_range_cannot_split_the_counts_of_features():
    service = service_with()
    service.log_predictions(
        "m", [1, 2], score=0.5, features={"x": 1}, timestamp=[NEW_YEAR - 50, NEW_YEAR - 20]
    )
    with pytest.raises(InvalidQuery, match="features"):
        service.delete_events("m", Query(start=NEW_YEAR - 30))
    service.delete_events("m", Query(start=NEW_YEAR - 60))
    assert service.snapshot("m").features == ()


@pytest.mark.parametrize(
    ("settings", "outputs", "label", "expected"),
    [
        ({"positive": "spam"}, {"score": 0.7}, "ham", {"score": 0.7, "predicted": "spam", "label": "ham"}),
        ({"score_type": "raw"}, {"score": 712}, -1, {"score": 712, "predicted": None, "label": 0}),
        ({}, {"value": 412.5}, 400.25, {"value": 412.5, "label": 400.25}),
        (
            {},
            {"scores": {"a": 0.2, "b": 0.7, "c": 0.1}},
            "c",
            {"scores": {"a": 0.2, "b": 0.7, "c": 0.1}, "predicted": "b", "label": "c"},
        ),
    ],
)
def test_each_task_has_its_own_outputs(settings, outputs, label, expected, tmp_path):
    with monitor_with(keep_rows="1d", **settings) as monitor:
        monitor.log_label("m", 7, label)
        monitor.log_prediction("m", 7, **outputs)
        (row,) = monitor.rows("m")
        assert row.keys() - expected.keys() == {
            "id",
            "timestamp",
            "version",
            "label_timestamp",
            "segments",
            "features",
        }
        assert {name: row[name] for name in expected} == expected
        monitor.export("m", tmp_path / "rows.parquet")
    (exported,) = pd.read_parquet(tmp_path / "rows.parquet").to_dict("records")
    assert (exported["id"], exported["label"], exported["timestamp"]) == (
        "7",
        expected["label"],
        row["timestamp"],
    )


def test_exported_text_stays_text(tmp_path):
    texts = [
        "=1+1",
        "+cmd|' /C calc'!A0",
        "-2+3",
        "@SUM(A1)",
        "\t=1",
        " =1",
        'a,"b"\nc',
        "-5",
        "'); DROP TABLE x",
    ]
    with monitor_with(data_dir=tmp_path / "it's [a] *folder", keep_rows="1d") as monitor:
        features = {'=a"b': texts, "number": -1.5}
        monitor.log_predictions(
            "m", texts, predicted=texts, version=texts, segments={"s": texts}, features=features
        )
        for name in ("rows.csv", "rows.parquet"):
            monitor.export("m", tmp_path / name)
        assert [row["id"] for row in monitor.rows("m", version=texts[-1])] == texts[-1:]
    with (tmp_path / "rows.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    for column in ("id", "predicted", "version", "segments.s", 'features.=a"b'):
        assert {row[column] for row in rows} == {*(f"'{text}" for text in texts[:6]), *texts[6:]}
    assert {row["features.number"] for row in rows} == {"-1.5"}
    assert set(pd.read_parquet(tmp_path / "rows.parquet")["id"]) == set(texts)


def test_each_call_says_how_to_keep_rows_and_no_id_is_stored_without(tmp_path):
    with Monitor(data_dir=tmp_path / "data") as monitor:
        monitor.log_prediction("m", "secret-id", score=0.5)
        calls = {
            "rows": (),
            "explain": (),
            "compare": ("a", "b"),
            "erase": (["x"],),
            "export": (tmp_path / "x.csv",),
        }
        for name, arguments in calls.items():
            with pytest.raises(InvalidQuery, match='keep_rows = "30d"'):
                getattr(monitor, name)("m", *arguments)
            with pytest.raises(UnknownModel):
                getattr(monitor, name)("other", *arguments)
        assert files_with("secret-id", tmp_path) == []
        assert not (tmp_path / "data" / "rows").exists()


def test_mistakes_are_named():
    with monitor_with(keep_rows="1d") as monitor:
        monitor.log_prediction("m", 1, score=0.5)
        for call, words in (
            (lambda: monitor.rows("m", outcome="missed"), "use one of tp, fp, fn, tn"),
            (lambda: monitor.rows("m", limit=10**9), "export"),
            (lambda: monitor.export("m", "rows.xlsx"), ".csv or .parquet"),
            (lambda: monitor.compare("m", "default", "v9"), "no version 'v9'"),
            (lambda: monitor.erase("m", [1.5]), "whole number"),
        ):
            with pytest.raises(InvalidQuery, match=words):
                call()
    with monitor_with(keep_rows="1d") as monitor:
        monitor.log_prediction("m", 1, ranking=["a"])
        with pytest.raises(InvalidQuery, match="ranking model keeps no rows"):
            monitor.rows("m")


def test_a_slow_query_is_stopped_and_ingest_goes_on_beside_it():
    with service_with(keep_rows="1d") as service:
        service.log_predictions("m", np.arange(10), score=0.5)
        store = service.kept_rows("m")
        with (
            pytest.raises(InvalidQuery, match="shorter range"),
            store.job("m", None) as job,
            open_table(store, job, lambda: service.snapshot("m"), seconds=0.3) as table,
        ):
            service.log_predictions("m", ["meanwhile"], score=0.5)
            table.one_row("SELECT sum(hash(range)) FROM range(1e13::BIGINT)")
        assert len(Investigation(service, "m").rows(Query(), None, 100)) == 11


def test_rows_that_cannot_be_written_are_not_lost(tmp_path):
    with monitor_with(data_dir=tmp_path, keep_rows="1d") as monitor:
        (tmp_path / "rows").write_text("in the way")
        monitor.log_prediction("m", 1, score=0.5)
        with pytest.raises(StorageError, match="kept rows"):
            monitor.rows("m")
    (tmp_path / "rows").unlink()
    with monitor_with(data_dir=tmp_path, keep_rows="1d") as monitor:
        assert len(monitor.rows("m")) == 1
    assert duckdb.sql(f"SELECT id FROM '{tmp_path}/rows/predictions-*.parquet'").fetchall() == [("1",)]


def test_rows_of_another_store_are_refused(tmp_path):
    with monitor_with(data_dir=tmp_path / "old", keep_rows="1d") as monitor:
        monitor.log_prediction("m", 1, score=0.5)
    shutil.copytree(tmp_path / "old" / "rows", tmp_path / "new" / "rows")
    with pytest.raises(StorageError, match="newer than the store"):
        monitor_with(data_dir=tmp_path / "new", keep_rows="1d")


def test_the_commands_and_the_client(tmp_path):
    with Server(tmp_path, CONFIG) as server, Client(server.url) as client:
        for version, age, income in (
            ("v1", 2 * DAY, [1, 2] * 100),
            ("v1", HOUR, [2] * 200),
            ("v2", HOUR, [1] * 200),
        ):
            ids, features = np.arange(200) + age, {"income": income}
            client.log_predictions(
                "m",
                ids,
                score=1 / np.array(income) - 0.1,
                features=features,
                version=version,
                timestamp=time.time() - age,
            )
            client.log_labels("m", ids, 1)
        client.log_prediction("other", 1, score=0.5)
        assert client.flush()
        with pytest.raises(InvalidQuery, match="keep_rows"):
            client.export("other", tmp_path / "none.csv")
        assert not (tmp_path / "none.csv").exists()
        assert client.compare("m", "v1", "v2").metrics["recall"].value == 1
        for words, *command in (
            ("It is 2 in 100% of predictions", "explain", "m", "--window", "1d", "--model-version", "v1"),
            ("both versions scored 200 ids", "compare", "m", "v1", "v2"),
            ("Saved", "export", "m", tmp_path / "missed.csv", "--outcome", "fn"),
            ("Rows erased from 'm': 2.", "erase", "m", HOUR),
        ):
            result = run_command(*command, "--url", server.url)
            assert words in result.stdout, result.stderr
    assert len(pd.read_csv(tmp_path / "missed.csv")) == 300


def test_kafka_refuses_to_keep_rows():
    with pytest.raises(ConfigError, match="remove keep_rows: rows are not kept on Kafka"):
        cluster_of(load_config({"defaults": {"keep_rows": "1d"}}), "127.0.0.1:9092", creates_topics=False)
