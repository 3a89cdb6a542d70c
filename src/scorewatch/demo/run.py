"""Runs the demo, and tells the terminal what happens."""

import math
import time
from urllib.parse import urlencode

from rich.console import Console
from rich.live import Live
from rich.text import Text

from scorewatch.config import load_config
from scorewatch.demo.models import STUCK_FEATURE
from scorewatch.demo.server import USUAL_PORT, listen, serving
from scorewatch.demo.traffic import (
    CONFIG,
    FAULTY_MODEL,
    FAULTY_SEGMENT,
    HARMLESS_FEATURE,
    HISTORY_SECONDS,
    WINDOWS,
    Traffic,
    scenarios,
)
from scorewatch.errors import ServerError
from scorewatch.notify.log import alarm_log
from scorewatch.results import UNDEFINED
from scorewatch.sdk.client import Client
from scorewatch.server.run import url_of

FAULT_AT = 15
_TICK_SECONDS = 0.5
_LOOK_SECONDS = 2
# Where a line cannot be rewritten, as in a log, there are fewer.
_LOG_SECONDS = 6
_WHERE = "=".join(FAULTY_SEGMENT)
_INTRODUCTION = f"""\
Real:       the server, the client, and three river models, which learn here from
            the UCI Website Phishing and Image Segmentation data that river ships.
Simulated:  the traffic ({HISTORY_SECONDS // 60} minutes of it as history), its segments, the label
            delays (seconds stand in for days), and a fault after {FAULT_AT} seconds.
The data goes to a temporary folder, which is removed at the end.
"""


def run_demo(port: int | None, duration: float | None, console: Console) -> None:
    """`duration` counts from when the history is loaded. With none, it runs until interrupted."""
    # The narrator prints each alarm itself.
    alarm_log.disabled = True
    with listen(port) as listener:
        url = url_of(listener)
        console.print(Text(_INTRODUCTION))
        if port is None and listener.getsockname()[1] != USUAL_PORT:
            console.print(f"Port {USUAL_PORT} is taken, so the demo uses another.")
        console.print("Training the models and loading their history ...")
        learned = list(scenarios())
        with serving(load_config(CONFIG), listener):
            # The address and the empty token are spelled out, so that the environment's are never used.
            client = Client(url, "", flush_interval=_TICK_SECONDS / 2, timeout=60)
            try:
                origin = time.time()
                traffic = [Traffic(own, client, origin, seed) for seed, own in enumerate(learned)]
                for own in traffic:
                    own.play_to(origin)
                if not client.flush(timeout=300):
                    raise ServerError("the demo's server did not store the history: see the error above")
                page = f"{url}/?{urlencode({'model': FAULTY_MODEL})}"
                console.print(Text.assemble("\nOpen ", (page, "bold"), "  (Ctrl-C stops the demo)"))
                console.print(Text(f"After the alarm, try: scorewatch explain {FAULTY_MODEL} --url {url}\n"))
                _play(traffic, duration, _Narrator(client, console))
            finally:
                client.close()


class _Narrator:
    def __init__(self, client: Client, console: Console) -> None:
        self._client = client
        self._console = console
        self.line = Live(console=console, auto_refresh=False)
        self._looked_at = self._logged_at = -math.inf
        self._firing: set[tuple[str, str | None, str]] = set()

    def tell(self, second: float) -> None:
        if second < self._looked_at + _LOOK_SECONDS:
            return
        if self._looked_at < FAULT_AT <= second:
            self._console.print(
                Text(
                    f"Fault: the {FAULTY_MODEL} model's feature {STUCK_FEATURE} is now stuck for {_WHERE}. "
                    f"A harmless one, {HARMLESS_FEATURE}, drifts further."
                )
            )
        self._looked_at = second
        alarms = {(alarm.model, alarm.version, alarm.kind): alarm for alarm in self._client.alarms()}
        for key, alarm in alarms.items():
            if key not in self._firing:
                self._console.print(Text.assemble((f"ALARM {alarm.kind}", "bold red"), " ", alarm.message))
        self._firing = set(alarms)
        if self._console.is_interactive:
            self.line.update(self._progress(second), refresh=True)
        elif second >= self._logged_at + _LOG_SECONDS:
            self._logged_at = second
            self._console.print(self._progress(second))

    def _progress(self, second: float) -> Text:
        report = self._client.report(FAULTY_MODEL, window=WINDOWS[0])
        observed, corrected = (
            "undefined" if (value := basis.get("recall", UNDEFINED).value) is None else f"{value:.2f}"
            for basis in (report.observed, report.metrics)
        )
        if second < FAULT_AT:
            state = f"fault in {math.ceil(FAULT_AT - second)} s"
        else:
            state = f"alarms: {len(self._firing)}"
        return Text(
            f"{second:4.0f} s | {WINDOWS[0]} recall: {observed} observed, {corrected} corrected | {state}"
        )


def _play(traffic: list[Traffic], duration: float | None, narrator: _Narrator) -> None:
    end = time.monotonic() + (math.inf if duration is None else duration)
    began = time.time()
    for own in traffic:
        own.fault_at = began + FAULT_AT
    with narrator.line:
        while True:
            now = time.time()
            for own in traffic:
                own.play_to(now)
            narrator.tell(now - began)
            if (left := end - time.monotonic()) <= 0:
                return
            time.sleep(min(_TICK_SECONDS, left))
