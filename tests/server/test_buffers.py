"""Bodies of binary columns, written by hand as docs/http.md describes them."""

import gzip
import itertools
import json
import struct

import pytest

from scorewatch.events import FIELDS


def body(columns, *buffers, data=b""):
    described = [dict(zip(("path", "type", "shape", "values"), own, strict=False)) for own in buffers]
    return b"[scorewatch columns 1]\n%b\n%b" % (
        json.dumps({"columns": columns, "buffers": described}).encode(),
        data,
    )


def scores(type="float64", shape=(2,), path=("score",), data=bytes(16)):
    return body({"id": ["a", "b"], "score": None}, (path, type, shape), data=data)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_value_that_is_no_number_costs_only_its_own_event(server, pack):
    sent = body(
        {"id": None, "score": None, "features": {"new": None, "city": "Oslo"}, "segments": {"shop": None}},
        (["id"], "uint8", [3]),
        (["score"], "float32", [3]),
        (["features", "new"], "bool", [3]),
        (["segments", "shop"], "uint8", [3], ["unused", None, "b"]),
        data=struct.pack("<3B3f6B", 1, 2, 3, 0.75, float("nan"), 0.25, 1, 0, 7, 2, 2, 1),
    )
    reply = server.post(pack.__name__, "predictions", pack(sent))
    assert "application/vnd.scorewatch.columns" in reply.headers["Accept-Post"]
    assert reply.json()["rejected"] == [{"index": 1, "reason": "score is nan: give a finite number"}]
    server.post(pack.__name__, "labels", [{"id": "1", "label": 1}, {"id": 3, "label": 1}])
    assert server.report(pack.__name__)["metrics"]["recall"]["value"] == 0.5
    groups = server.report(pack.__name__, by="shop")["groups"]
    assert (groups["b"]["metrics"]["recall"]["value"], "unused" in groups) == (1, False)


def coded(type, values):
    return body({"id": [1], "features": {"x": None}}, (["features", "x"], type, [1], values), data=b"\1")


def many(count, shape):
    names = [f"f{place}" for place in range(count)]
    buffers = [(["features", name], "int8", shape) for name in names]
    return body({"id": ["a"], "features": dict.fromkeys(names)}, *buffers, data=bytes(count * shape[0]))


BAD = {
    "cut short": (400, lambda: scores(data=bytes(15))),
    "1 bytes follow": (400, lambda: scores(data=bytes(17))),
    "is cut short": (400, lambda: scores(shape=[2**62, 2**62])),
    ">= 1": (400, lambda: scores(shape=[-2])),
    "length <= 2": (400, lambda: scores(shape=[2, 1, 1])),
    "none of bool": (400, lambda: scores(type="O")),
    "no column that is null": (400, lambda: scores(path=["id"])),
    "of no column": (400, lambda: body({"scores": {"a": None}}, (["scores", "a"], "int8", [1]), data=b"1")),
    "has 4 values and id has 2": (400, lambda: scores("float32", [4])),
    "past its values": (400, lambda: coded("uint8", ["a"])),
    "has values": (400, lambda: coded("int8", ["a", "b"])),
    "got `array`": (400, lambda: coded("uint8", ["a", []])),
    "second line": (400, lambda: scores()[:40]),
    "cannot be read": (400, lambda: b'[scorewatch columns 1]\n{"columns": {"id": ' + b"[" * 100_000 + b"\n"),
    "length <= 1000": (400, lambda: many(1001, [1])),
    "over 100,000 events": (413, lambda: many(1, [100_001])),
    "over 4,000,000 values": (413, lambda: many(41, [100_000])),
    "1,000,000 objects": (413, lambda: body({"id": [[]] * 1_000_001})),
}


@pytest.mark.parametrize("words", BAD)
def test_a_bad_body_is_refused_whole(server, words):
    status, make = BAD[words]
    reply = server.post("refused", "predictions", make())
    assert (reply.status, words in reply.json()["detail"]) == (status, True), reply.data
    assert server.get("/v1/models/refused/report").status == 404


@pytest.mark.parametrize("kind", FIELDS)
def test_any_field_as_any_buffer_is_stored_or_refused(server, kind):
    paths = [[name] for name in [*FIELDS[kind], "classes"]] + [["features", "x"], ["segments", "x"]]
    types = {"bool": 1, "float32": 4, "uint64": 8}
    for path, type, width, byte in itertools.product(paths, types, ([], [2]), (b"\x00", b"\xff")):
        columns = {"id": [1, 2], "score" if kind == "predictions" else "label": 1}
        columns[path[0]] = {"x": None} if path[1:] else None
        data = byte * 2 * types[type] * (2 if width else 1)
        reply = server.post("any", kind, body(columns, (path, type, [2, *width]), data=data))
        assert reply.status in (200, 400, 422), (path, type, width, reply.data)
