import threading

import pytest
from playwright.sync_api import expect, sync_playwright

from scorewatch.config import load_config
from scorewatch.server.access import Guard
from scorewatch.server.run import bind, make_server, url_of
from tests.page.sample import CONFIG, TOKEN, TOKENS, sample_service
from tests.page.tabs import Reports, Tab, login
from tests.support.needs import program
from tests.support.servers import Server, wait_for

pytest.register_assert_rewrite("tests.page.browser")

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# No page lives long enough to repay optimising its scripts.
QUIET += ["--js-flags=--max-opt=1"]


# Playwright runs an event loop on this thread until it stops, so it must not outlive a module.
@pytest.fixture(scope="module")
def browser():
    path = program("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a URL. It is checked when the test ends."""
    tabs = []

    def open_tab(url, **options):
        tabs.append(Tab(browser, url, **options))
        return tabs[-1]

    yield open_tab
    for tab in tabs:
        tab.page.context.close()
        tab.check()


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """A server with models of each task, and the events of two. It is a thread, to have a still clock."""
    service, events = sample_service()
    # With that clock the background would find nothing new, however often it looked.
    service.rounds.ask_to_stop()
    running = make_server(service, Guard(TOKENS, load_config(CONFIG)))
    server = Server(tmp_path_factory.mktemp("page"), token=TOKEN)
    with bind("127.0.0.1", 0, is_open=False) as listener:
        server.url, server.service = url_of(listener), service
        thread = threading.Thread(target=running.run, args=([listener],), daemon=True)
        thread.start()
        wait_for(lambda: running.started, "the server")
        yield server, events
        running.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def paused_tab(browser, sample):
    """One for all, as Plotly is slow to load."""
    tab = Tab(browser, f"{sample[0].url}/", **login(TOKEN))
    tab.page.click("#pause")
    return tab


@pytest.fixture
def tab(paused_tab):
    """Of the plots, it draws only those at the top."""
    paused_tab.show_lower_plots(False)
    paused_tab.page.set_viewport_size({"width": 1280, "height": 900})
    yield paused_tab
    paused_tab.expect_no_markup()
    paused_tab.check()


@pytest.fixture(scope="module")
def reports(browser, tmp_path_factory):
    return Reports(browser, tmp_path_factory.mktemp("reports"))


@pytest.fixture
def report(reports):
    """Runs `scorewatch COMMAND FILE --html`, and opens what it wrote."""
    yield reports.open
    reports.tab.check()


@pytest.fixture
def with_plots(tab):
    tab.show_lower_plots()
