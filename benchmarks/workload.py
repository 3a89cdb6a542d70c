"""The stream that the server benchmarks send: UUID ids, 20 segment values, a label for each prediction."""

import asyncio
import time
from dataclasses import dataclass, field

import msgspec
import numpy as np
import uvloop

BATCH = 5_000
COUNTRIES = np.array([f"country-{number}" for number in range(20)])


def ids_of(numbers):
    """A UUID-shaped id for each number, so that any label can be made without keeping its prediction."""
    mixed = numbers.astype(np.uint64)[:, None] * np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F], np.uint64)
    text = mixed.tobytes().hex()
    return [
        f"{text[at : at + 8]}-{text[at + 8 : at + 12]}-{text[at + 12 : at + 16]}-"
        f"{text[at + 16 : at + 20]}-{text[at + 20 : at + 32]}"
        for at in range(0, len(text), 32)
    ]


def is_positive(numbers):
    return numbers % 10 < 3


def scores_of(numbers, random):
    logits = random.normal(np.where(is_positive(numbers), 1.5, -2), 1.5)
    return 1 / (1 + np.exp(-logits))


def predictions(numbers, random):
    return {
        "id": ids_of(numbers),
        "score": scores_of(numbers, random).tolist(),
        "segments": {"country": random.choice(COUNTRIES, len(numbers)).tolist()},
    }


def labels(numbers):
    return {"id": ids_of(numbers), "label": is_positive(numbers).astype(int).tolist()}


def as_rows(columns):
    if "segments" in columns:
        columns = columns | {"segments": [{"country": country} for country in columns["segments"]["country"]]}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def request(route, document):
    body = msgspec.json.encode(document)
    head = f"POST /v1/models/m/{route} HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def stream(first, count, encode, size=BATCH, lag=100_000):
    """Requests for `count` predictions and their labels, which trail them shuffled, `lag` or more behind."""
    random, requests = np.random.default_rng(first), []
    # A stretch lies between, so that no label overtakes its prediction on another connection.
    behind = between = []
    for start in range(first, first + count + 2 * lag, lag):
        numbers = np.arange(start, min(start + lag, first + count))
        for at in range(0, lag, size):
            if len(own := numbers[at : at + size]):
                requests.append(encode("predictions", predictions(own, random)))
            if len(own := behind[at : at + size]):
                requests.append(encode("labels", labels(own)))
        behind, between = between, random.permutation(numbers)
    return requests


def in_columns(kind, columns):
    return request(kind, {"columns": columns})


@dataclass
class Timing:
    seconds: float = 0.0
    replies: list = field(default_factory=list)


def send(port, requests, connections):
    """Each connection sends its next request as soon as it has a reply."""
    timing, waiting = Timing(), iter(requests)

    async def connection():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for data in waiting:
            sent = time.perf_counter()
            writer.write(data)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(head.partition(b"content-length: ")[2].partition(b"\r")[0]))
            if not head.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(head + body)
            timing.replies.append(time.perf_counter() - sent)
        writer.close()

    async def run():
        started = time.perf_counter()
        await asyncio.wait_for(asyncio.gather(*(connection() for _ in range(connections))), 600)
        timing.seconds = time.perf_counter() - started

    uvloop.run(run())
    return timing
