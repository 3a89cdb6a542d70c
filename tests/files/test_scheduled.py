"""The wait between the runs of `send --sql`, on a server whose clock the test moves."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

pytest.importorskip("sqlalchemy", reason="the sql extra is not installed")

from scorewatch import Client
from scorewatch.config import Config
from scorewatch.server.access import Guard
from scorewatch.server.run import bind, make_server, serving_on_a_thread, url_of
from scorewatch.service.local import LocalService
from tests.support.clock import DAY, HOUR, NEW_YEAR, Clock

COLUMNS = {"labels": "id, label, labelled_at as timestamp", "predictions": "id, score, made_at as timestamp"}


class Scene:
    """Steady traffic, whose misses are confirmed later than its hits. A job sends one kind of event."""

    def __init__(self, service, client, clock, database, run, scheduled, period):
        self._rounds = service.rounds
        self.client, self.clock, self._database, self._run = client, clock, database, run
        self._scheduled, self._period, self._random = scheduled, period, np.random.default_rng(0)
        self._unsent = np.empty((0, 5))
        self._ids = 0
        database.execute("create table events (id, score, made_at, label, labelled_at)")

    def advance(self, periods, everything_live=False):
        # The clock moves before the events of that time are sent, and the server must not judge in between.
        with self._rounds.standing_by():
            self._pass(periods, everything_live)
        return {alarm.kind for alarm in self.client.alarms("m")}

    def _pass(self, periods, everything_live):
        count, random, start = round(1200 * periods), self._random, self.clock.now
        self.clock.now += periods * self._period
        made, label = np.sort(random.uniform(start, self.clock.now, count)), random.random(count) < 0.5
        score = np.where(label == (random.random(count) < 0.8), 0.9, 0.1)
        delay = random.exponential(np.where(label & (score < 0.5), 0.3, 0.05) * self._period)
        rows = np.column_stack([self._ids + np.arange(count), score, made, label, made + delay])
        self._ids += count
        with self._database:
            self._database.executemany("insert into events values (?, ?, ?, ?, ?)", rows.tolist())
        unsent = np.vstack([self._unsent, rows])
        due, self._unsent = unsent[unsent[:, 4] <= self.clock.now], unsent[unsent[:, 4] > self.clock.now]
        if self._scheduled == "labels":
            self.client.log_predictions("m", rows[:, 0], score=score, timestamp=made)
        if self._scheduled == "predictions" or everything_live:
            self.client.log_labels("m", due[:, 0], due[:, 3], timestamp=due[:, 4])
        assert self.client.flush()

    def run_job(self):
        column = "labelled_at" if self._scheduled == "labels" else "made_at"
        query = f"select {COLUMNS[self._scheduled]} from events where {column} <= {self.clock.now}"
        assert self._run("--model", "m", "--database-env", "WAREHOUSE_URL", "--sql", query).code == 0


@pytest.fixture
def scene_of(tmp_path, run, monkeypatch):
    clock = Clock(NEW_YEAR + 60)
    monkeypatch.setenv("WAREHOUSE_URL", f"sqlite:///{tmp_path}/warehouse.db")
    with bind("127.0.0.1", 0, is_open=True) as listener:
        service = LocalService(Config(), None, clock)
        url = url_of(listener)
        with (
            serving_on_a_thread(make_server(service, Guard({})), listener),
            Client(url, timeout=60) as client,
            closing(sqlite3.connect(tmp_path / "warehouse.db")) as database,
        ):
            yield lambda *rest: Scene(
                service, client, clock, database, lambda *own: run("send", "--url", url, *own), *rest
            )


@pytest.mark.parametrize(("scheduled", "period"), [("labels", DAY), ("labels", HOUR), ("predictions", DAY)])
@pytest.mark.thinned(3)
def test_the_wait_between_runs_raises_no_alarm_and_a_job_that_stops_does(scene_of, scheduled, period):
    scene = scene_of(scheduled, period)
    for _ in range(6):
        scene.advance(0.5)
        scene.advance(0.5)
        scene.run_job()
    assert scene.client.alarm_history() == []
    assert scene.advance(1.2) == set()
    assert scene.advance(1.3) == {f"{scheduled}_stalled"}


def test_a_live_feed_after_one_run_is_watched_as_any_other(scene_of):
    scene = scene_of("labels", DAY)
    scene.advance(2)
    scene.run_job()
    for _ in range(10):
        assert scene.advance(0.02, everything_live=True) == set()
    assert scene.advance(0.9) == {"labels_stalled"}
