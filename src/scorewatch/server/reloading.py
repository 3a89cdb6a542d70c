"""Reading the settings again while the server runs, on SIGHUP or by a route."""

import logging
import signal
import threading
from contextlib import suppress
from pathlib import Path

from scorewatch.config import load_config
from scorewatch.errors import ConfigError, ScorewatchError
from scorewatch.events import printable
from scorewatch.service.base import Service

log = logging.getLogger("scorewatch")


class Reloader:
    def __init__(self, file: Path | None) -> None:
        self._file = file
        self._service: Service | None = None
        self._is_serving = threading.Event()
        self._one_at_a_time = threading.Lock()

    def listen_for_sighup(self) -> None:
        """Call it before the store is loaded. A signal that comes meanwhile waits for `attach`."""
        if hasattr(signal, "SIGHUP"):
            signal.signal(
                signal.SIGHUP, lambda *_: threading.Thread(target=self._on_signal, daemon=True).start()
            )

    def attach(self, service: Service) -> None:
        self._service = service
        self._is_serving.set()

    def reload(self) -> None:
        """All of the file takes effect, or it raises and none does."""
        assert self._service is not None
        with self._one_at_a_time:
            try:
                if self._file is None:
                    raise ConfigError("this server has no file of settings: restart it with --config FILE")
                self._service.reconfigure(load_config(self._file))
            except ScorewatchError as error:
                log.error("the settings were not reloaded, and stay as they were: %s", printable(str(error)))
                raise
            log.info("reloaded the settings from %s", self._file)

    def _on_signal(self) -> None:
        self._is_serving.wait()
        with suppress(ScorewatchError):
            self.reload()
