"""A browser tab, and what its plots hold."""

import subprocess
from urllib.parse import parse_qsl, urlencode, urlsplit

from playwright.sync_api import expect
from typer.testing import CliRunner

from scorewatch.cli.main import app
from tests.support.needs import program

ALL_DRAWN = """() => typeof Plots === "object"
    && [...document.querySelectorAll("[data-plot]")].every((plot) => plot.querySelector("svg"))"""


def link(model, **query):
    return "?" + urlencode({"model": model, **query})


def login(token):
    return {"http_credentials": {"username": "anyone", "password": token}}


class Tab:
    def __init__(self, browser, url, width=1280, has_plots=True, **options):
        self.home = url.partition("?")[0]
        self.errors, self.requests = [], []
        self.page = page = browser.new_context(viewport={"width": width, "height": 900}, **options).new_page()
        page.set_default_timeout(60_000)
        page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        page.on("pageerror", lambda error: self.errors.append(error.stack))
        page.on("request", lambda request: self.requests.append(request.url))
        page.goto(url)
        if has_plots:
            self.wait_until(ALL_DRAWN)

    def check(self):
        """No console error since the last check, and no request to anywhere else."""
        errors, self.errors[:] = [*self.errors], []
        assert errors == []
        assert [url for url in self.requests if not url.startswith(self.home)] == []

    def plots(self):
        return self.page.eval_on_selector_all("[data-plot]", "all => all.map((plot) => plot.dataset.plot)")

    def trace(self, plot, uid):
        find = "(plot, uid) => plot.data.find((trace) => trace.uid === uid)"
        return self.page.eval_on_selector(f"#plot-{plot}", find, uid)

    def x_range(self):
        return self.page.eval_on_selector("#plot-timeline", "plot => plot.layout.xaxis.range")

    def rows(self, selector):
        """The text of a table's cells, by that of each row's first."""
        read = """rows => rows.map((row) => [...row.cells].map(
            (cell) => cell.textContent.trim().replace(/[ \\n]+/g, " ")))"""
        return {
            first: rest
            for first, *rest in self.page.eval_on_selector_all(
                f"{selector} :is(tbody, tfoot) tr:not(.group)", read
            )
        }

    def headings(self, selector):
        return self.page.locator(f"{selector} thead th").all_text_contents()

    def legend(self, plot):
        return self.page.locator(f"[data-own=legend-{plot}] button").all_text_contents()

    def query(self):
        return dict(parse_qsl(urlsplit(self.page.url).query))

    def drag_over_plot(self, start, end):
        plot = self.page.locator("#plot-timeline")
        plot.hover(position={"x": start, "y": 120})
        self.page.mouse.down()
        box = plot.bounding_box()
        self.page.mouse.move(box["x"] + end, box["y"] + 122, steps=4)
        self.page.mouse.up()

    def tooltip(self, plot, uid, point):
        show = """(plot, [uid, pointNumber]) => {
            const curveNumber = plot.data.findIndex((trace) => trace.uid.startsWith(uid));
            Plotly.Fx.unhover(plot);
            Plotly.Fx.hover(plot, [{ curveNumber, pointNumber }], "xy");
            return [...plot.querySelectorAll(".hovertext .nums")].map((text) => text.textContent).join();
        }"""
        return self.page.eval_on_selector(f"#plot-{plot}", show, [uid, point])

    def point_at_mark(self, uid):
        place = """(plot, uid) => {
            const { xaxis } = plot._fullLayout;
            return xaxis._offset + xaxis.d2p(plot.data.find((trace) => trace.uid === uid).x[0]);
        }"""
        plot = self.page.locator("#plot-timeline")
        plot.hover(position={"x": plot.evaluate(place, uid), "y": 150})

    def go(self, search):
        """As the browser's Back and Forward do, which spares loading Plotly again."""
        move = "search => { history.pushState(null, '', search); dispatchEvent(new Event('popstate')); }"
        self.page.evaluate(move, search)
        self.loaded()

    def wait_until(self, condition):
        """By default Playwright would ask for a new frame each time."""
        self.page.wait_for_function(condition, polling=40)

    def loaded(self):
        self.wait_until("() => ['live', 'paused'].includes(document.body.dataset.state)")

    def expect_state(self, state):
        expect(self.page.locator("body")).to_have_attribute("data-state", state)

    def expect_no_markup(self):
        """The sample's names hold <u> and <a href>, which neither the page nor Plotly may act on."""
        assert (
            self.page.locator(
                "u, svg a, [href*='nowhere']:not([href^='?']), tspan[style*='underline']"
            ).count()
            == 0
        )

    def overflows(self):
        return self.page.evaluate("document.documentElement.scrollWidth > innerWidth")

    def show_lower_plots(self, are_shown=True):
        """Drawing them is most of the time that a view takes."""
        show = """(areShown) => {
            window.plotsOff ??= document.head.appendChild(Object.assign(
                document.createElement("style"), { textContent: "#grid .plot { display: none }" }));
            plotsOff.disabled = areShown;
        }"""
        self.page.evaluate(show, are_shown)

    def phone(self):
        self.page.set_viewport_size({"width": 375, "height": 800})

    def cut_off(self, selector):
        """The text of the table cells that a visitor cannot see without scrolling sideways."""
        find = """(cells) => cells.filter((cell) => cell.textContent.trim()
            && !(cell.offsetWidth && cell.getBoundingClientRect().right <= innerWidth))
            .map((cell) => cell.textContent)"""
        return self.page.eval_on_selector_all(f"{selector} tbody :is(th, td)", find)

    def printed(self, folder):
        """The words on A4 paper."""
        self.page.pdf(path=folder / "printed.pdf", format="A4")
        command = [program("pdftotext"), "-layout", folder / "printed.pdf", "-"]
        return " ".join(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())

    def refresh(self):
        self.page.evaluate("View.load()")

    def forgive(self, *causes):
        """For the lines that the browser itself logs about a request that a test makes fail."""
        self.errors[:] = [error for error in self.errors if not any(cause in error for cause in causes)]


class Reports:
    """One offline tab for all. Chromium keeps Plotly compiled while its URL and its line stay the same."""

    def __init__(self, browser, folder):
        self._path = folder / "report.html"
        self._path.touch()
        self.tab = Tab(browser, self._path.as_uri(), has_plots=False, offline=True)
        self._devtools = self.tab.page.context.new_cdp_session(self.tab.page)

    def open(self, file, *flags, command="evaluate", width=1280, has_touch=False):
        arguments = [command, file, "--html", self._path, *flags]
        done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        above, tag, scripts = self._path.read_bytes().partition(b"<script>")
        self._path.write_bytes(above + b"\n" * (100_000 - above.count(b"\n")) + tag + scripts)
        tab, page = self.tab, self.tab.page
        page.goto("about:blank")
        page.set_viewport_size({"width": width, "height": 900})
        self._devtools.send("Emulation.setTouchEmulationEnabled", {"enabled": has_touch})
        tab.requests.clear()
        page.goto(tab.home)
        tab.wait_until(ALL_DRAWN)
        assert tab.requests == [tab.home]
        tab.expect_no_markup()
        assert not tab.overflows()
        return tab
