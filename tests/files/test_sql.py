"""`scorewatch send --sql`, on SQLite and on a real PostgreSQL."""

import itertools
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

pytest.importorskip("sqlalchemy", reason="the sql extra is not installed")

import sqlalchemy

from tests.deploy.shipped import DEPLOY
from tests.deploy.validators import check_manifests
from tests.support.postgres import PASSWORD, Postgres
from tests.support.servers import free_port, run_command, wait_for

NUMBERS = itertools.count()
LABELS = "select tx_id as id, is_fraud as label, opened_at as timestamp from reviews where opened_at > :since"


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as running:
        yield running


class Warehouse:
    def __init__(self, url, send):
        self.url, self.model, self._send = url, f"queried{next(NUMBERS)}", send
        self.execute("drop table if exists reviews")
        self.execute("create table reviews (tx_id bigint, is_fraud boolean, opened_at timestamp)")

    def execute(self, statement, rows=None):
        url = self.url.replace("postgresql:", "postgresql+psycopg:")
        with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
            result = connection.execute(sqlalchemy.text(statement), rows)
            return result.all() if result.returns_rows else None

    def review(self, *rows):
        """Each is an id, a label, and how many hours ago. The column has no zone, and is in UTC."""
        now = datetime.now(UTC).replace(tzinfo=None)
        named = [{"id": id, "label": label, "at": str(now - timedelta(hours=ago))} for id, label, ago in rows]
        self.execute("insert into reviews values (:id, :label, :at)", named)

    def send(self, query, *arguments):
        return self._send(self.model, "--database-env", "WAREHOUSE_URL", "--sql", query, *arguments)


@pytest.fixture(params=["sqlite", "postgres"])
def warehouse(request, tmp_path, monkeypatch, send):
    is_sqlite = request.param == "sqlite"
    url = f"sqlite:///{tmp_path}/warehouse.db" if is_sqlite else request.getfixturevalue("postgres").url
    monkeypatch.setenv("WAREHOUSE_URL", url)
    return Warehouse(url, send)


only_postgres = pytest.mark.parametrize("warehouse", ["postgres"], indirect=True)


def predict(server, model, scores, ids=None):
    made = (datetime.now(UTC) - timedelta(days=5)).isoformat()
    columns = {"id": ids or list(range(len(scores))), "score": scores, "timestamp": made}
    assert server.post(model, "predictions", {"columns": columns}).json()["accepted"] == len(scores)


def test_runs_overlap_and_bring_corrections(warehouse, server):
    predict(server, warehouse.model, [0.9, 0.2, 0.1, 0.8, 0.7])
    warehouse.review((0, True, 5), (1, False, 4), (2, None, 3), (3, False, 7))
    assert "2 new labels." in warehouse.send(LABELS, "--lookback", "6h").out
    warehouse.review((1, True, 1))
    assert "1 new label (2 already known)" in warehouse.send(LABELS, "--lookback", "6h").out
    assert server.report(warehouse.model)["confusion"] == {"tn": 0, "fp": 0, "fn": 1, "tp": 1}
    for new in ("1 new label ", "0 new labels"):
        assert new in warehouse.send(LABELS).out
        assert server.report(warehouse.model)["confusion"] == {"tn": 0, "fp": 1, "fn": 1, "tp": 1}


def test_a_run_with_no_rows_succeeds(warehouse):
    result = warehouse.send(LABELS, "--lookback", "1h")
    assert (result.code, "0 new labels" in result.out, "gave no rows" in result.err) == (0, True, True)


def test_predictions_need_an_id_and_a_time_to_count_once(warehouse, server):
    warehouse.review((0, True, 5), (1, False, 4), (None, True, 3))
    warehouse.execute("insert into reviews values (3, true, null)")
    columns = "tx_id as id, 0.9 as score, is_fraud as label, opened_at as timestamp, 'NA' as region"
    query = f"select {columns} from reviews"
    for _ in range(2):
        warehouse.review((None, True, 1))
        assert warehouse.send(query, "--segment", "region").refused_rows[:2] == [3, 4]
    report = server.report(warehouse.model, segment="region:NA")
    assert (report["counts"]["predictions"], report["confusion"]) == (2, {"tn": 0, "fp": 1, "fn": 0, "tp": 1})
    assert server.report(warehouse.model)["counts"]["predictions"] == 2
    warehouse.send("select tx_id as id, 0.9 as score from reviews").failed("no time", "--timestamp")
    warehouse.send("select 0.9 as score, opened_at as timestamp from reviews").failed("no id", "--id")


def test_a_columns_type_may_show_only_in_a_later_batch(warehouse, server):
    predict(server, warehouse.model, [0.9] * 10, list(range(20_991, 21_001)))
    query = """
        with recursive n(i) as (select 1 union all select i + 1 from n where i < 21000)
        select i as id, case when i > 20990 then i % 2 = 0 end as label,
            case when i > 20990 then current_timestamp end as timestamp from n;
    """
    assert "10 new labels" in warehouse.send(query).out
    assert server.report(warehouse.model)["confusion"] == {"tn": 0, "fp": 5, "fn": 0, "tp": 5}


@only_postgres
def test_postgresqls_types_and_colons(warehouse, server):
    ids = [str(uuid.UUID(int=2**100 + number)) for number in range(2)]
    query = f"""
        select id::uuid, scores::jsonb, label, now() - interval '1 hour' as timestamp, 1.50::numeric as price
        from (values ('{ids[0]}', '{{"a":0.7, "b":0.2, "c":0.1}}', 'a'),
            ('{ids[1]}', '{{"a":0.1, "b":0.2, "c":0.7}}', 'b'))
            as given(id, scores, label)
        where now()::date >= :since::date and label not like '%:x' and label <> ' :y'
    """
    assert (
        "2 new predictions and 2 new labels"
        in warehouse.send(query, "--lookback", "1d", "--feature", "price").out
    )
    report = server.report(warehouse.model)
    assert (report["metrics"]["accuracy"]["value"], report["features"]["price"]["mean"]["value"]) == (
        0.5,
        1.5,
    )
    assert server.post(warehouse.model, "labels", {"id": ids[1], "label": "c"}).status == 200
    assert server.report(warehouse.model)["metrics"]["accuracy"]["value"] == 1

    warehouse.model += "-ranked"
    query = "select 9007199254740993::numeric as id, array[7, 8] as ranking, now() as timestamp"
    assert warehouse.send(query).code == 0
    assert server.post(warehouse.model, "labels", {"id": 9007199254740993, "label": [7]}).status == 200
    assert server.report(warehouse.model)["metrics"]["precision@1"]["value"] == 1


def test_a_mistake_in_the_query_is_named_and_changes_nothing(warehouse):
    warehouse.review((0, True, 1))
    warehouse.send("select * from reveiws").failed("WAREHOUSE_URL refused the query", "reveiws")
    warehouse.send("select 1 as id, 2 as id, 1 as label").failed("two columns named 'id'")
    warehouse.send("select * from reviews", "--lookback", "1d").failed(":since")
    warehouse.send(LABELS, "--lookback", "soon").failed("--lookback", "duration")
    warehouse.send("delete from reviews").failed("refused the query")
    assert warehouse.execute("select count(*) from reviews") == [(1,)]


@only_postgres
def test_no_message_has_the_url(warehouse, monkeypatch, send):
    url = warehouse.url
    causes = {
        url.replace(PASSWORD, f"{PASSWORD}wrong"): "password authentication failed",
        f"postgres://watcher:{PASSWORD}@127.0.0.1:{free_port()}/db": "Connection refused",
        f"{url}?{PASSWORD}=1": "cannot connect",
        url.replace("postgresql", "nosuchdb"): "no dialect",
        url.replace("postgresql", "postgresql+pg8000"): "pg8000",
        f"host=127.0.0.1 password={PASSWORD}": "give one such as",
        f"postgresql://watcher:x@127.0.0.1:{PASSWORD}/db": "give one such as",
        "": "WAREHOUSE_URL is not set",
    }
    for address, cause in causes.items():
        monkeypatch.setenv("WAREHOUSE_URL", address)
        result = warehouse.send(LABELS).failed("WAREHOUSE_URL", cause)
        assert not any(word in result.err for word in (PASSWORD, "watcher", "127.0.0.1"))
    assert (
        PASSWORD not in send("m", "--database-env", url, "--sql", LABELS).failed("the name of a variable").err
    )


def test_a_file_and_a_query_do_not_go_together(send):
    for arguments in ([], ["--sql", LABELS], ["log.csv", "--lookback", "1d"], ["log.csv", "--sql", LABELS]):
        result = send("m", *arguments)
        assert (result.code, "give either FILE" in result.err) == (2, True)


@only_postgres
@pytest.mark.ci
def test_after_postgresql_stops_in_a_run_the_next_counts_every_label_once(warehouse, postgres, server):
    count = 30_000
    scores = np.random.default_rng(0).random(count)
    predict(server, warehouse.model, scores.tolist())
    rows = "insert into reviews select i, i % 3 = 0, now() at time zone 'UTC' from generate_series({}, {}) i"
    warehouse.execute(rows.format(0, 9_999))
    assert "10,000 new labels" in warehouse.send(LABELS).out
    warehouse.execute(rows.format(10_000, count - 1))

    stalling = f"{LABELS} and case when tx_id = 25000 then pg_sleep(100) is null else true end"
    flags = "--model", warehouse.model, "--url", server.url, "--database-env", "WAREHOUSE_URL"
    with ThreadPoolExecutor() as pool:
        run = pool.submit(run_command, "send", *flags, "--sql", stalling, SCOREWATCH_TOKEN=server.token)
        sleeping = "select 1 from pg_stat_activity where wait_event = 'PgSleep'"
        wait_for(lambda: warehouse.execute(sleeping), "the query", pause=0.25)
        postgres.stop()
        (message,) = run.result().stderr.splitlines()
    assert (run.result().returncode, "failed after 20,000 rows" in message) == (1, True)

    postgres.start()
    assert "20,000 new labels (10,000 already known)" in warehouse.send(LABELS).out
    found = server.report(warehouse.model)["confusion"]
    expected = confusion_matrix(np.arange(count) % 3 == 0, scores >= 0.5).ravel().tolist()
    assert [found[cell] for cell in ("tn", "fp", "fn", "tp")] == expected
    assert [own["labels"] for own in server.get("/v1/models").json() if own["model"] == warehouse.model] == [
        count
    ]


@pytest.mark.parametrize("warehouse", ["sqlite"], indirect=True)
def test_the_cron_job_is_valid_and_its_command_runs(warehouse, server, run):
    (job,) = check_manifests([DEPLOY / "kubernetes" / "labels.cronjob.yaml"])
    (container,) = job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    assert {own["name"] for own in container["env"]} == {
        "SCOREWATCH_URL",
        "SCOREWATCH_TOKEN",
        "WAREHOUSE_URL",
    }
    warehouse.review((0, True, 5), (1, True, 100))
    assert "1 new label." in run(*container["args"], "--url", server.url).out
