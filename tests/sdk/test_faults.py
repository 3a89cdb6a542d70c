"""A server that is down, slow or refusing. Every event must end up stored once, or counted as lost."""

import asyncio
import gc
import logging
import threading

import numpy as np
import pytest

from scorewatch import Client, ServerError
from scorewatch.sdk import outbox
from tests.sdk.helpers import TOKEN, fates, log_scores, until
from tests.sdk.proxy import answer, hang_up, lose_reply, pass_on
from tests.support.servers import Server

PASSING_FAULTS = {
    "hang up": hang_up,
    "lost reply": lose_reply,
    "429": answer(429),
    "500": answer(500, b"Internal Server Error"),
    "502 page": answer(502, b"<html>\xff Bad Gateway</html>"),
    "503": answer(503, Retry_After="Wed, 21 Oct 2015 07:28:00 GMT"),
    "odd Retry-After": answer(503, Retry_After="nan"),
    "cut reply": answer(200, b'{"accepted"', Content_Length=99),
}


@pytest.mark.parametrize("fault", PASSING_FAULTS)
def test_a_passing_fault_loses_nothing_and_counts_nothing_twice(client, proxy, model, real, fault):
    proxy.script.extend([PASSING_FAULTS[fault], pass_on, PASSING_FAULTS[fault]])
    log_scores(client, model, range(50))
    client.log_labels(model, range(50), 1)
    assert client.flush()
    assert fates(client) == (100, 0, 0, 0)
    assert real.report(model)["confusion"] == {"tn": 0, "fp": 0, "fn": 0, "tp": 50}


def test_a_server_that_starts_late(connect, down, model, real, caplog):
    client = connect(down.url)
    log_scores(client, model, range(20))
    until(lambda: not client.flush(timeout=0.2) and "scorewatch serve" in caplog.text)
    assert fates(client) == (0, 0, 0, 20)
    down.listen()
    assert client.flush()
    assert real.predictions(model) == 20


@pytest.mark.ci
def test_a_server_killed_and_restarted_in_mid_stream(connect, tmp_path, model):
    with Server(tmp_path, token=TOKEN) as server:
        client = connect(server.url, batch_size=100, flush_interval=0.005)
        for turn in range(60):
            ids = range(turn * 100, turn * 100 + 100)
            log_scores(client, model, ids)
            client.log_labels(model, ids, turn % 2)
            if turn == 20:
                until(lambda: client.stats.sent)
                server.kill()
            if turn == 40:
                server.start()
        assert client.flush(timeout=60)
        assert fates(client) == (12_000, 0, 0, 0)
        assert server.report(model)["confusion"] == {"tn": 0, "fp": 3000, "fn": 0, "tp": 3000}


def test_a_full_queue_drops_and_the_server_is_told_once(connect, down, model, real, caplog):
    client = connect(down.url, max_queue=100)
    log_scores(client, model, range(5000))
    assert fates(client) == (0, 0, 4900, 100)
    down.script.append(lose_reply)
    down.listen()
    assert not client.flush()
    assert client.flush()
    client.close()
    assert fates(client) == (100, 0, 4900, 0)
    assert (real.predictions(model), real.drops(model)) == (100, 4900)
    lines = [each.getMessage().split() for each in caplog.records if "queue is full" in each.getMessage()]
    assert len(lines) <= 3
    assert sum(int(words[1].replace(",", "")) for words in lines) == 4900


def test_a_loss_is_reported_with_no_batch_to_carry_it(client, model, real):
    client.log_prediction(model, 1, score=0.5)
    assert client.flush()
    client.log_prediction(model, 2, score=object())
    assert not client.flush()
    assert real.drops(model) == 1


def test_the_queue_is_bounded_in_bytes(connect, down, model, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_QUEUE_BYTES", 2_000_000)
    client = connect(down.url)
    for id in range(100):
        client.log_prediction(model, id, ranking=["x" * 1000] * 100)
    assert 20 <= client.stats.pending <= 31
    assert client.stats.dropped == 100 - client.stats.pending


def test_ids_passed_as_models_cannot_fill_memory(connect, down, monkeypatch, caplog):
    monkeypatch.setattr(outbox, "MAX_MODELS", 5)
    client = connect(down.url)
    for id in range(20):
        client.log_prediction(f"tx-{id}", "fraud", score=0.5)
    assert fates(client) == (0, 0, 15, 5)
    client.close(timeout=0)
    assert "first argument" in caplog.text


def test_calls_return_while_a_request_hangs(connect, proxy, model, real, caplog):
    proxy.rule = proxy.stall
    client = connect(timeout=600, batch_size=10)
    log_scores(client, model, range(10))
    until(lambda: proxy.requests)
    log_scores(client, model, range(10, 30))
    assert not client.flush(timeout=0.05)
    client.close(timeout=0.05)
    assert fates(client) == (0, 0, 30, 0)
    assert "30 events" in caplog.text


def test_a_request_that_times_out_is_sent_again(connect, proxy, model, real):
    proxy.script.append(lambda request, forward: forward() and proxy.stall(request, forward))
    client = connect(timeout=0.3)
    log_scores(client, model, range(20))
    assert client.flush()
    assert (client.stats.sent, real.predictions(model)) == (20, 20)


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_holds_even_against_a_flush(client, proxy, model, status):
    proxy.script.append(answer(status, Retry_After=0.4))
    log_scores(client, model, range(5))
    until(lambda: client.flush(timeout=0.02))
    first, second = proxy.requests
    assert second.at - first.at >= 0.4


def test_a_wrong_token_keeps_the_events_and_stays_out_of_the_log(connect, model, caplog):
    caplog.set_level(logging.DEBUG)
    client = connect(token="the-wrong-secret", max_queue=100)
    log_scores(client, model, range(5))
    assert not client.flush(timeout=None)
    assert fates(client) == (0, 0, 0, 5)
    with pytest.raises(
        ServerError, match=r"the last 1,000 of 1,000 predictions were not queued.*401"
    ) as caught:
        client.log_predictions(model, range(1000), score=0.5)
    assert caught.value.status == 401
    client.close(timeout=None)
    assert fates(client) == (0, 0, 1005, 0)
    assert "SCOREWATCH_TOKEN" in caplog.text
    assert "the-wrong-secret" not in caplog.text + repr(client) + str(caught.value)


@pytest.mark.parametrize(
    "fault",
    [
        answer(401),
        answer(404, b"no such route"),
        answer(400, b"<html>plain HTTP to an HTTPS port</html>"),
        answer(308, Location="/elsewhere"),
        answer(200, b"<html>Sign in</html>"),
        answer(200, b'{"accepted": 1, "rejected": []}'),
    ],
)
def test_events_wait_for_a_setting_to_be_put_right(client, proxy, model, real, fault):
    proxy.rule = fault
    log_scores(client, model, range(5))
    assert not client.flush(timeout=None)
    assert fates(client) == (0, 0, 0, 5)
    proxy.rule = pass_on
    assert client.flush()
    assert real.predictions(model) == 5


def test_text_from_the_network_cannot_forge_a_log_line_or_leak_the_token(client, proxy, model, caplog):
    proxy.script.append(
        answer(503, b'{"detail": "bad header Bearer %b\\nERROR \\u001b[2J"}' % TOKEN.encode())
    )
    log_scores(client, model, [1])
    assert client.flush()
    (message,) = until(lambda: caplog.messages)
    assert "bad header" in message
    assert message.isprintable()
    assert TOKEN not in message


def test_a_batch_that_the_server_calls_malformed_does_not_block_the_rest(client, proxy, model, real):
    proxy.script.append(answer(400))
    log_scores(client, model, range(5))
    assert not client.flush()
    log_scores(client, model, range(5, 8))
    assert client.flush()
    assert fates(client) == (3, 5, 0, 0)


def test_413_halves_a_batch_until_it_fits(client, proxy, model, real, caplog):
    too_large = answer(413, b"<html>Request Entity Too Large</html>")
    proxy.rule = lambda request, forward: (too_large if len(request.body) > 9000 else pass_on)(
        request, forward
    )
    matrix = np.tile([[0.1, 0.2, 0.7], [0.7, 0.2, 0.1]], (300, 1))
    segments = {"parity": ["even", "odd"] * 300, "app": "web"}
    client.log_predictions(model, range(600), scores=matrix, classes=["a", "b", "c"], segments=segments)
    for id in range(600):
        client.log_label(model, id, "c")
    client.log_label(model, "giant", "x" * 10_000)
    assert not client.flush()
    assert fates(client) == (1200, 1, 0, 0)
    assert client.report(model, segments={"parity": "even", "app": "web"}).metrics["accuracy"].value == 1
    assert real.report(model)["metrics"]["accuracy"]["value"] == 0.5
    assert "giant" in caplog.text


@pytest.mark.parametrize("hangs", [False, True])
def test_a_failing_model_starves_no_other(connect, proxy, model, real, hangs):
    fault = proxy.stall if hangs else answer(429, Retry_After=60)
    proxy.rule = lambda request, forward: fault(request, forward) if "stuck" in request.path else forward()
    client = connect(max_queue=100, timeout=0.3)
    log_scores(client, "stuck", range(150))
    client.log_predictions(model, range(500), score=0.5)
    until(lambda: not client.flush(timeout=0.05) and client.stats.sent == 500)
    assert fates(client) == (500, 0, 50, 100)
    assert real.predictions(model) == 500


def test_a_plural_call_gives_up_on_a_server_that_stays_down(connect, down, model):
    client = connect(down.url, max_queue=100, timeout=0.01)
    with pytest.raises(ServerError, match="the last 950 of 1,000 labels were not queued"):
        client.log_labels(model, range(1000), 1)
    assert fates(client) == (0, 0, 950, 50)


def test_after_close_events_are_dropped_and_counted(client, model, caplog):
    log_scores(client, model, [1])
    client.close()
    client.close()
    log_scores(client, model, range(100))
    with pytest.raises(ServerError, match="closed"):
        client.log_labels(model, [1, 2], 1)
    assert not client.flush()
    assert fates(client) == (1, 0, 102, 0)
    assert 1 <= len(caplog.records) <= 3


def test_a_client_that_is_let_go_delivers_and_ends_its_thread(proxy, model, real):
    before = set(threading.enumerate())
    client = Client(proxy.url, TOKEN, flush_interval=0.02)
    log_scores(client, model, range(5))
    (thread,) = (each for each in set(threading.enumerate()) - before if "scorewatch" in each.name)
    del client
    gc.collect()
    until(lambda: not thread.is_alive())
    assert real.predictions(model) == 5


@pytest.mark.parametrize("max_queue", [500_000, 400])
def test_threads_under_random_faults(connect, proxy, model, real, max_queue):
    draw = np.random.default_rng(3)
    proxy.script.extend(draw.permutation([hang_up, lose_reply, answer(503), answer(413), *[pass_on] * 12]))
    client = connect(max_queue=max_queue, batch_size=500, flush_interval=0.005)

    def work(name):
        for turn in range(10):
            log_scores(client, model, (f"{name}-{turn}-{id}" for id in range(200)))
            client.log_predictions(model, [f"{name}-{turn}-p{id}" for id in range(50)], score=0.5)
            client.flush(timeout=0)

    threads = [threading.Thread(target=work, args=(name,)) for name in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    client.flush(timeout=60)
    sent, rejected, dropped, pending = fates(client)
    assert (sent + rejected + dropped, pending) == (15_000, 0)
    assert (real.predictions(model), real.drops(model)) == (sent, dropped)
    assert max_queue == 400 or sent == 15_000


def test_an_event_loop_runs_on_while_the_server_hangs(connect, proxy, model, real):
    proxy.script.append(proxy.stall)
    client = connect(timeout=600, batch_size=10)

    async def serve(name):
        for id in range(20):
            client.log_prediction(model, f"{name}-{id}", score=0.5)
            await asyncio.sleep(0)

    async def main():
        await serve("first")
        flushed = asyncio.create_task(asyncio.to_thread(client.flush))
        await asyncio.gather(*map(serve, range(9)))
        assert client.stats.sent == 0
        proxy.released.set()
        return await flushed and await asyncio.to_thread(client.flush)

    assert asyncio.run(main())
    assert real.predictions(model) == 200
