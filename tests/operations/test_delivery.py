"""Each channel on its own, refusals, the deadline, and users' text in chat. All of it is on loopback."""

import html
import logging
import re
import socket
import socketserver
import threading
from contextlib import suppress

import pytest

from tests.operations.scenes import Hook, divert, fire, notifying
from tests.support.monitors import scrape
from tests.support.servers import values_of, wait_for

SLACK = "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ"


def counts(monitor, name):
    return values_of(scrape(monitor), f"scorewatch_notifications_{name}")


@pytest.mark.parametrize("status", [404, 503])
@pytest.mark.parametrize(
    "url",
    [
        "json://{0}/dead, json://{0}/good",
        "mmost://{0}/token?channels=dead,good",
        f"{SLACK}/#dead/#good",
        "tgram://123456789:abcdefg_hijklmnop/@dead/@good",
    ],
)
@pytest.mark.thinned(3)
def test_a_dead_channel_neither_repeats_nor_blocks_the_others_messages(url, status, tmp_path, monkeypatch):
    def answer(path, body):
        return (status, "") if "dead" in f"{path}{body}" else (200, "ok")

    with Hook(answer=answer).listen() as hook:
        divert(monkeypatch, hook)
        with notifying(url.format(hook.address), data_dir=tmp_path) as monitor:
            fire(monitor)
            monitor.accept_alarms("m")
            wait_for(lambda: sorted(counts(monitor, "total")) == [0, 2], "the good channel")
            wait_for(lambda: len(hook.attempts) >= 4, "the dead channel")
        with notifying(url.format(hook.address), data_dir=tmp_path) as monitor:
            assert sorted(counts(monitor, "waiting")) == [0, 2 if status == 503 else 0]
    assert [re.search("FIRING|ACCEPTED", str(body))[0] for body in hook.received] == ["FIRING", "ACCEPTED"]


@pytest.mark.parametrize("scheme", ["http", "json"])
def test_a_refusal_is_kept_with_its_reason_and_sent_again_only_to_a_new_url(
    scheme, tmp_path, monkeypatch, caplog
):
    def answer(path, body):
        return (403, f"invalid_token: no POST to {path}") if "s3cret" in path else (200, "")

    caplog.set_level(logging.DEBUG)
    with Hook(answer=answer).listen() as hook:
        monkeypatch.setenv("HOOK", f"{scheme}://{hook.address}/T0/s3cret%41")
        for refused in (1, 0):
            with notifying("HOOK", data_dir=tmp_path) as monitor:
                fire(monitor)
                wait_for(lambda: counts(monitor, "waiting") == [0], "the refusal")
                assert counts(monitor, "refused_total") == [refused]
                (event,) = monitor.alarm_history()
                assert event.undelivered["HOOK"].startswith("it answered 403: invalid_token: no POST to /…/…")
        assert len(hook.attempts) == 1
        monkeypatch.setenv("HOOK", f"{scheme}://{hook.address}/mended")
        with notifying("HOOK", data_dir=tmp_path) as monitor:
            wait_for(lambda: not monitor.alarm_history()[0].undelivered, "the delivery")
        assert len(hook.received) == 1
    assert "invalid_token" in caplog.text
    assert "s3cret" not in caplog.text + str(event)


def test_slacks_refusal_with_status_200_is_a_refusal(monkeypatch):
    with Hook(answer=lambda *_: (200, '{"ok":false,"error":"channel_not_found"}')).listen() as hook:
        divert(monkeypatch, hook)
        with notifying("slack://xoxb-1234-1234-abc124/#gone") as monitor:
            fire(monitor)
            reasons = wait_for(lambda: monitor.alarm_history()[0].undelivered, "the refusal")
    assert "channel_not_found" in reasons["notify.1"]


def test_a_mail_server_refuses_one_address_and_the_other_gets_its_mail():
    mails = []

    class Mail(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 hello\r\n")
            for line in self.rfile:
                if line.lower().startswith(b"data"):
                    self.wfile.write(b"354 go on\r\n")
                    mails.append(b"".join(iter(self.rfile.readline, b".\r\n")))
                self.wfile.write(b"550 no such user\r\n" if b"gone@" in line else b"250 ok\r\n")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Mail) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        options = "smtp=127.0.0.1&from=me@example.com&to=gone@example.com,ana@example.com&mode=insecure"
        with notifying(f"mailto://127.0.0.1:{server.server_address[1]}?{options}") as monitor:
            fire(monitor)
            wait_for(lambda: counts(monitor, "waiting") == [0, 0], "both addresses", 20)
            reasons = monitor.alarm_history()[0].undelivered
        server.shutdown()
    assert (len(mails), list(reasons.values())) == (1, ["it answered 550: no such user"])


@pytest.mark.ci
def test_a_reply_that_trickles_is_cut_off(caplog):
    starts = {
        "http": b"HTTP/1.1 200 OK\r\nX: ",
        "json": b"HTTP/1.1 200 OK\r\n\r\n",
        "https": b"\x16\3\3\x30\0",
    }
    listeners = {scheme: socket.create_server(("127.0.0.1", 0)) for scheme in starts}
    hung_up, stop = set(), threading.Event()

    def trickle(scheme):
        with listeners[scheme] as listener, listener.accept()[0] as connection:
            connection.recv(65536)
            with suppress(OSError):
                connection.send(starts[scheme])
                while not stop.wait(0.1):
                    connection.send(b"a")
            hung_up.add(scheme)

    for scheme in starts:
        threading.Thread(target=trickle, args=(scheme,), daemon=True).start()
    urls = [f"{scheme}://127.0.0.1:{own.getsockname()[1]}/" for scheme, own in listeners.items()]
    try:
        with notifying(*urls) as monitor:
            fire(monitor)
            wait_for(lambda: hung_up == starts.keys(), "the connections to close", 40)
            assert counts(monitor, "waiting") == [1, 1, 1]
    finally:
        stop.set()
    assert caplog.text.count("no whole reply came in 10 s") == 3


@pytest.mark.parametrize(
    "url",
    [
        "http://{0}/",
        "mmost://{0}/token",
        SLACK,
        f"discord://{'1' * 24}/{'t' * 64}",
        f"discord://{'1' * 24}/{'t' * 64}?format=markdown",
        "gchat://workspace/key/token",
        "rocket://abcdefgh/ijklmnop@{0}/#ops",
    ],
)
def test_users_text_is_no_mention_and_no_markup(url, monkeypatch):
    names = ["@everyone <!channel> <@&1> <users/all> #ops", "[x](http://x.y) *b* _i_ `c` ~s~ ||p|| :fire:"]
    with Hook(answer=lambda *_: (200, "ok")).listen() as hook:
        divert(monkeypatch, hook)
        with notifying(url.format(hook.address)) as monitor:
            for name in names:
                fire(monitor, name)
            wait_for(lambda: len(hook.received) == 2, "both")
    for body, word in zip(hook.received, ("everyone", "fire"), strict=True):
        (text,) = [own for own in texts_in(body) if "FIRING" in own]
        quoted = text[text.index("'") : text.index(" version")]
        assert word in quoted
        assert not re.search(r"[@#][\w&]|[<>*_`~|\[\]]|://|:fire:", quoted), quoted
        assert not re.search(r"@\w", html.unescape(text))


def texts_in(value):
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return [text for part in parts for text in texts_in(part)]
    return [value] if isinstance(value, str) else []
