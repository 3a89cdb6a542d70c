"""Reading results, and the synchronous calls that the command line shares."""

import json
from datetime import timedelta

import pytest

from scorewatch import Client, InvalidQuery, ServerError, UnknownModel
from scorewatch.sdk.batch import Batch
from scorewatch.sdk.transport import Transport
from tests.sdk.helpers import TOKEN
from tests.sdk.proxy import answer, hang_up, pass_on


def batch_of(scores):
    return Batch(
        len(scores), json.dumps({"columns": {"id": list(range(len(scores))), "score": scores}}).encode()
    )


def test_the_environment_names_the_server(monkeypatch, real, model):
    monkeypatch.setenv("SCOREWATCH_URL", real.url + "/")
    monkeypatch.setenv("SCOREWATCH_TOKEN", TOKEN + "\n")
    with Client() as client:
        client.log_prediction(model, 1, score=0.5)
        assert client.flush()
        report = client.report(model, window=timedelta(hours=2))
        assert report.to_dict()["counts"]["predictions"] == 1
        assert client.alarms(model) == []


def test_report_errors(client, connect, down, proxy, model):
    with pytest.raises(UnknownModel, match=model):
        client.report(model)
    client.log_prediction(model, 1, score=0.5)
    client.flush()
    for query in (
        {"window": "a while"},
        {"window": True},
        {"start": "yesterday"},
        {"segments": "country:DE"},
    ):
        with pytest.raises(InvalidQuery):
            client.report(model, **query)
    for url, token, status in [
        (down.url, TOKEN, None),
        (proxy.url, "", 401),
        (proxy.url + "/typo", TOKEN, 404),
    ]:
        with pytest.raises(ServerError) as caught:
            connect(url, token=token).report(model)
        assert caught.value.status == status


def test_a_read_survives_a_closed_connection(client, proxy):
    alarm = {
        "model": "fraud",
        "version": "v3",
        "kind": "recall_drop",
        "since": "2026-01-01T00:00:00Z",
        "value": 0.6,
        "reference": 0.8,
        "message": "Recall fell.",
    }
    proxy.script.extend([hang_up, answer(200, json.dumps([{**alarm, "added_later": 1}]).encode())])
    (found,) = client.alarms()
    assert alarm.items() <= found.to_dict().items()


def test_send_retries_and_halves_and_keeps_the_positions(proxy, model, real):
    proxy.script.extend([answer(503), answer(413), pass_on, answer(413)])
    receipt = Transport(proxy.url, TOKEN).send(model, "predictions", batch_of([0.5, 9, *[0.5] * 5, 9]))
    assert (receipt.accepted, [each["index"] for each in receipt.rejected]) == (6, [1, 7])
    assert real.predictions(model) == 6


def test_send_returns_a_wholly_refused_batch(real, model):
    receipt = Transport(real.url, TOKEN).send(model, "predictions", batch_of([9, 9]))
    assert (receipt.accepted, len(receipt.rejected)) == (0, 2)


def test_send_gives_up(proxy, down, model):
    with pytest.raises(ServerError, match="cannot reach"):
        Transport(down.url, TOKEN).send(model, "predictions", batch_of([0.5]), patience=0.2)
    with pytest.raises(ServerError, match="401"):
        Transport(proxy.url, "wrong").send(model, "predictions", batch_of([0.5]))
    assert len(proxy.requests) == 1


def test_a_stream_is_whole_or_raises(proxy):
    body = bytes(range(256)) * 10_000
    proxy.script.extend([answer(200, body), answer(200, body, Content_Length=len(body) + 1), answer(503)])
    transport = Transport(proxy.url, TOKEN)
    assert b"".join(transport.stream("/file")) == body
    for message in ("cut short", "503"):
        with pytest.raises(ServerError, match=message):
            list(transport.stream("/file"))
