import pytest
from playwright.sync_api import expect, sync_playwright

from tests.page.sample import CONFIG, TOKEN, TOKENS, load_sample
from tests.page.tabs import Tab, login
from tests.support.needs import program
from tests.support.servers import Server

pytest.register_assert_rewrite("tests.page.browser")

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


# Playwright runs an event loop on this thread until it stops, so it must not outlive a module.
@pytest.fixture(scope="module")
def browser():
    path = program("chromium", "chromium-browser", "google-chrome")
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
    """A server with models of each task, and the events of those that have alarms."""
    with Server(tmp_path_factory.mktemp("page"), CONFIG, TOKEN, variables=TOKENS) as server:
        yield server, load_sample(server)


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


@pytest.fixture
def with_plots(tab):
    tab.show_lower_plots()
