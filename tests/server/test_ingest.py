"""Posting events to a real server."""

import gzip
import http.client
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from scorewatch.events import MAX_BATCH_EVENTS, MAX_BODY_BYTES
from tests.support.servers import values_of

ROWS = [
    {"id": "a", "score": 0.9, "version": "v1", "segments": {"country": "DE"}},
    {"id": 2, "score": 0.1, "version": "v1", "segments": {"country": "FR"}},
]
COLUMNS = {"id": ["a", 2], "score": [0.9, 0.1], "version": "v1", "segments": {"country": ["DE", "FR"]}}
LINES = "".join(json.dumps(row) + "\r\n" for row in ROWS).encode()
BODIES = {
    "array": json.dumps(ROWS, indent=2).encode(),
    "columns": json.dumps({"columns": COLUMNS}).encode(),
    "lines": LINES + b"\n",
    "gzip": gzip.compress(LINES),
    "gzip members": b"".join(map(gzip.compress, LINES.splitlines(keepends=True))),
    "bom": json.dumps(ROWS).encode("utf-8-sig"),
    "lines with a bom": b"\xef\xbb\xbf" + LINES,
    "utf-16": json.dumps(ROWS).encode("utf-16"),
}


@pytest.mark.parametrize("shape", BODIES)
def test_every_shape_of_body_stores_the_same(server, shape):
    assert server.post(shape, "predictions", BODIES[shape]).json() == {
        "accepted": 2,
        "duplicates": 0,
        "rejected": [],
    }
    assert server.post(shape, "predictions", ROWS).json() == {"accepted": 2, "duplicates": 2, "rejected": []}
    assert server.post(shape, "labels", {"id": "a", "label": True}).json()["accepted"] == 1
    report = server.report(shape, version="v1", segment="country:DE")
    assert (report["counts"]["predictions"], report["confusion"]["tp"]) == (1, 1)


def test_bad_events_cost_only_themselves(server):
    lines = [
        b'{"id": 1, "score": 0.5}',
        b'{"id": 2, "score": NaN}',
        b'{"id": 3, "score": 1e999}',
        b'{"id": 4, "socre": 0.5}',
        b'{"id": 5, "sco',
        b'{"id": "\xff", "score": 0.5}',
        b'{"id": "\\ud800", "score": 0.5}',
        b"17",
        b'{"id": 9, "score": ' + b"[" * 100_000,
        b'{"id": 10, "score": 0.5}',
    ]
    reply = server.post("mixed", "predictions", b"\n".join(lines))
    assert (reply.status, reply.json()["accepted"]) == (200, 2)
    reasons = {rejection["index"]: rejection["reason"] for rejection in reply.json()["rejected"]}
    expected = [
        "finite",
        "finite",
        "'socre'",
        "not JSON",
        "not JSON",
        "Unicode",
        "object",
        "nested too deeply",
    ]
    assert [words in reasons[index] for index, words in enumerate(expected, 1)] == [True] * 8
    assert sum(values_of(server.scrape(), "scorewatch_refused_events_total", model="mixed")) == 8


def test_422_when_every_event_is_refused_and_200_when_there_are_none(server):
    assert server.post("refused", "predictions", {"id": 1, "score": 7}).status == 422
    assert server.post("nothing", "predictions", []).json() == {
        "accepted": 0,
        "duplicates": 0,
        "rejected": [],
    }
    assert server.get("/v1/models/nothing/report").status == 404


MALFORMED = {
    "empty": (b"", 400, "not valid JSON"),
    "cut short": (json.dumps(ROWS, indent=0).encode()[:-9], 400, "not valid JSON"),
    "a number": (b"5", 400, "one event object"),
    "nested": (b"[" * 500_000, 400, "nested too deeply"),
    "digits": (b"[" + b"9" * 10_000 + b"]", 400, "digits"),
    "unequal columns": (b'{"columns": {"id": [1, 2], "score": [0.5]}}', 400, "'score' has 1 values"),
    "unknown column": (b'{"columns": {"id": [1], "prob": [0.5]}}', 400, "unknown field 'prob'"),
    "no ids": (b'{"columns": {"score": [0.5]}}', 400, "id column"),
    "cut gzip": (gzip.compress(LINES)[:-12], 400, "cut short"),
    "many events": (
        json.dumps({"columns": {"id": [1] * (MAX_BATCH_EVENTS + 1)}}).encode(),
        413,
        "100,000 events",
    ),
    "many lines": (b"{}\n" * (MAX_BATCH_EVENTS + 1), 413, "100,000 events"),
}


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_body_is_refused_whole(server, name):
    body, status, words = MALFORMED[name]
    reply = server.post("malformed", "predictions", body)
    assert reply.status == status
    assert words in reply.json()["detail"]
    assert server.get("/v1/models/malformed/report").status == 404


def test_a_body_that_says_it_is_too_large_is_refused_before_it_is_sent(server):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    headers = {"Authorization": f"Bearer {server.token}", "Content-Length": MAX_BODY_BYTES + 1}
    connection.request("POST", "/v1/models/m/labels", headers=headers)
    assert connection.getresponse().status == 413
    connection.close()


def test_requests_that_are_committed_together_each_get_their_own_reply(server):
    def post(number):
        events = [{"id": number, "score": 0.5}] * (1 + number % 3) + [{"id": number, "score": 2 + number}]
        return server.post("together", "predictions", events).json()

    with ThreadPoolExecutor(24) as pool:
        replies = list(pool.map(post, range(240)))
    for number, reply in enumerate(replies):
        (rejection,) = reply["rejected"]
        assert (reply["accepted"], reply["duplicates"]) == (1 + number % 3, number % 3)
        assert rejection["index"] == 1 + number % 3
        assert f"score {2 + number}.0" in rejection["reason"]
    assert server.report("together")["counts"]["predictions"] == 240


def test_a_clients_drops_count_once_however_often_it_reports_them(server):
    for client, total in [("a", "5"), ("a", "5"), ("b", "2"), ("a", "7"), ("a", "6"), ("c", "many")]:
        assert (
            server.post(
                "lossy", "labels", [], {"Scorewatch-Client": client, "Scorewatch-Dropped": total}
            ).status
            == 200
        )
    assert values_of(server.scrape(), "scorewatch_client_dropped_events_total", model="lossy") == [9]


def test_one_requests_segment_names_do_not_fold_anothers(server):
    crowded = {"id": "x", "score": "bad", "segments": {f"name-{number}": 1 for number in range(32)}}
    bodies = [
        {"id": number, "score": 0.5, "segments": {"country": "DE"}} if number % 2 else crowded
        for number in range(200)
    ]
    with ThreadPoolExecutor(24) as pool:
        list(pool.map(lambda body: server.post("crowded", "predictions", body), bodies))
    assert server.report("crowded", segment="country:DE")["counts"]["predictions"] == 100
