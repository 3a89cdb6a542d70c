"""The limits on a body hold on every route, whether or not it takes one."""

import socket

import pytest

from scorewatch.events import MAX_BODY_BYTES
from tests.support.servers import Server

JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("bodies"), '[defaults]\nkeep_rows = "1d"\n') as server:
        server.post("m", "predictions", [{"id": number, "score": 0.5} for number in range(3)])
        yield server


def routes(server):
    paths = server.get("/openapi.json").json()["paths"]
    return [(method.upper(), path.replace("{model}", "m")) for path in paths for method in paths[path]]


def test_every_route_refuses_a_long_body_before_it_is_sent(server):
    assert ("POST", "/v1/models/m/erase") in routes(server)
    for method, path in routes(server):
        with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
            head = f"{method} {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {MAX_BODY_BYTES + 1}\r\n\r\n"
            connection.sendall(head.encode())
            assert connection.recv(12) == b"HTTP/1.1 413", path


def test_every_route_refuses_too_many_objects(server):
    body = b'{"ids":[' + b"{}," * 1_000_000 + b"1]}"
    for method, path in routes(server):
        reply = server.request(method, path, body, JSON)
        assert (reply.status, "1,000,000 objects" in reply.json()["detail"]) == (413, True), path
    assert server.report("m")["counts"]["predictions"] == 3


def test_a_body_of_no_stated_length_is_cut_off_at_the_limit(server):
    pieces = (b" " * 2**20 for _ in range(65))
    assert server.http.request("POST", f"{server.url}/v1/models/m/erase", body=pieces).status == 413


@pytest.mark.parametrize(
    ("route", "body", "words"),
    [
        ("erase", {"ids": ["a", *[1.5] * 50_000]}, "'ids'[1]"),
        ("erase", {"ids": [1] * 100_001}, "at most 100000"),
        ("erase", {"ids": ["a" * 100_000]}, "shorten it to 1024"),
        ("erase", {f"key{number}": 1 for number in range(50_000)}, "unknown key 'key0': use ids"),
        ("alarms/acknowledge", {"x" * 100_000: 1}, "use id, version, kind, until, note"),
    ],
)
def test_a_wrong_body_gets_a_short_error(server, route, body, words):
    reply = server.post("m", route, body)
    assert (reply.status, len(reply.data) < 400) == (400, True)
    assert words in reply.json()["detail"]


def test_the_most_ids_are_erased_in_one_call(server):
    server.post("other", "predictions", {"id": 7, "score": 0.5})
    assert server.post("other", "erase", {"ids": list(range(100_000))}).json() == {"erased": 1}
