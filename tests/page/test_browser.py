"""The tests of browser/, as one module. They then run in one process, with one server and one Chromium."""

# ruff: noqa: F403
from tests.page.browser.alarms import *
from tests.page.browser.controls import *
from tests.page.browser.findings import *
from tests.page.browser.first_screen import *
from tests.page.browser.kept_rows import *
from tests.page.browser.links import *
from tests.page.browser.live import *
from tests.page.browser.models import *
from tests.page.browser.report import *
