"""How the page keeps itself current, and how it is reached."""

import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest
from playwright.sync_api import expect

from tests.page.tabs import login
from tests.support.needs import program
from tests.support.servers import Server, environment

PREFIX = "/tools/scorewatch"


@contextmanager
def behind_a_prefix(server):
    """A proxy that strips PREFIX, and has nothing anywhere else."""

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith(PREFIX):
                self.send_error(404)
                return
            reply = server.get("/" + self.path.removeprefix(PREFIX).lstrip("/"))
            self.send_response(reply.status)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.data)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}{PREFIX}"
        finally:
            proxy.shutdown()


@pytest.mark.ci
def test_behind_a_path_prefix_with_or_without_its_slash(sample, visit):
    with behind_a_prefix(sample[0]) as url:
        tab = visit(f"{url}?model=unused")
        tab.page.get_by_role("link", name="1h", exact=True).click()
        expect(tab.page.locator("#windows [aria-current]")).to_have_text("1h")
        assert tab.page.url == f"{url}?model=unused&window=1h"
        tab.page.goto(f"{url}/?model=search")
        expect(tab.page.locator("#plot-timeline svg").first).to_be_visible()
        tab.page.get_by_role("link", name="Models").click()
        expect(tab.page.locator("#models")).to_be_visible()
        assert tab.page.url == f"{url}/"
        tab.page.close()


@pytest.mark.ci
def test_with_a_token_the_first_event_examples_work_and_a_hung_server_shows(tmp_path, visit):
    with Server(tmp_path, token="sesame") as server:
        for query in ("", "?model=fraud", "?asset=live.js"):
            assert server.http.request("GET", f"{server.url}/{query}").status == 401
        tab = visit(f"{server.url}/", **login("sesame"))
        assert "sesame" not in tab.page.content()
        python, curl = (tab.page.locator(f"#{name}-example").inner_text() for name in ("python", "curl"))
        program("curl")
        for command in ([sys.executable, "-c", python], [program("sh"), "-c", curl]):
            subprocess.run(
                command, env=environment(SCOREWATCH_TOKEN="sesame", no_proxy="*"), check=True, timeout=60
            )
        expect(tab.page.locator("#models")).to_contain_text("fraud")
        expect(tab.page.locator("#first-event")).to_have_count(0)
        assert server.report("fraud")["confusion"]["tp"] == 1
        assert server.get("/v1/models").json()[0]["predictions"] == 1

        # The connection stays open, so only the wait can tell. The browser's clock is wound on to spare it.
        tab.page.click("#pause")
        tab.expect_state("paused")
        tab.page.clock.install()
        psutil.Process(server.process.pid).suspend()
        tab.page.click("#pause")
        tab.page.clock.run_for(10_000)
        expect(tab.page.locator("#stale")).to_contain_text("not answering")
        psutil.Process(server.process.pid).resume()
        tab.expect_state("live")
        tab.page.close()


def log(server, first, count):
    ids, now = range(first, first + count), time.time()
    scores = [(id * 37 % 199 + 1) / 200 - first / 1e5 for id in ids]
    times = [now - id % 50 for id in ids]
    columns = {"id": list(ids), "score": scores, "timestamp": times, "version": [f"v{id % 2}" for id in ids]}
    assert server.post("m", "predictions", {"columns": columns}).status == 200
    assert server.post("m", "labels", [{"id": id, "label": id % 3 == 0} for id in ids]).status == 200


@pytest.mark.ci
def test_refreshes_keep_what_the_user_set_and_an_outage_shows(tmp_path, visit):
    with Server(tmp_path, config='[models.m]\nwindows = ["1h"]') as server:
        log(server, 0, 200)
        tab = visit(f"{server.url}/?model=m")
        tab.show_lower_plots(False)
        page = tab.page
        page.select_option("#version", "v1")
        expect(page.locator("#heading")).to_contain_text("100 predictions")
        tab.expect_state("live")
        page.click(".tile[data-metric=precision]")
        tab.loaded()
        page.locator("#timeline .legend button", has_text="Labelled").click()
        tab.wait_until("() => document.getElementById('plot-timeline').data.some((own) => !own.visible)")
        page.click("#all-metrics summary")
        page.locator("#threshold-slider").fill("10")
        page.focus("#threshold-slider")

        def settings():
            return {
                "hidden": tab.trace("timeline", "labelled")["visible"],
                "threshold": page.inner_text("#threshold-value"),
                "menus": [page.input_value("#metric"), page.locator("#version option:checked").inner_text()],
                "open": page.locator("#all-metrics").get_attribute("open"),
                "focus": page.evaluate("document.activeElement.id"),
                "scroll": page.evaluate("scrollY") > 0,
            }

        before, outcomes = settings(), tab.rows("#threshold")
        assert before["menus"] == ["precision", "v1"]
        log(server, 200, 200)
        expect(page.locator("#heading")).to_contain_text("200 predictions")
        expect(page.locator("#threshold-rows tr").nth(3).locator("td").nth(1)).not_to_have_text(
            outcomes["True positives"][1]
        )
        assert settings() == before

        server.kill()
        expect(page.locator("#stale")).to_contain_text("The server is not answering. What you see is from")
        tab.expect_state("stale")
        # The menu goes on naming the numbers that are shown, until the choice has loaded.
        page.select_option("#version", "v0")
        expect(page.locator("#stale")).to_contain_text("Your last choice has not loaded")
        expect(page.locator("#version")).to_have_value("v1")
        server.start()
        expect(page.locator("#stale")).to_be_hidden()
        tab.expect_state("live")
        expect(page.locator("#version")).to_have_value("v0")
        assert tab.query()["threshold"] == before["threshold"]
        page.close()
    tab.forgive("net::ERR_")
