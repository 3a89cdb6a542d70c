"""Reading the settings again while the server runs, on SIGHUP or by a route."""

import logging
import signal
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from scorewatch.config import Config, load_config, parse_config
from scorewatch.errors import ConfigError, ScorewatchError
from scorewatch.events import printable
from scorewatch.notify.receivers import receivers_of
from scorewatch.server.access import Guard
from scorewatch.service.base import Service

log = logging.getLogger("scorewatch")


class Reloader:
    _service: Service
    _guard: Guard

    def __init__(self, file: Path | None) -> None:
        self._file = file
        self._is_serving = threading.Event()
        self._one_at_a_time = threading.Lock()

    def listen_for_sighup(self) -> None:
        """Call it before the store is loaded. A signal that comes meanwhile waits for `attach`."""
        if hasattr(signal, "SIGHUP"):
            signal.signal(
                signal.SIGHUP, lambda *_: threading.Thread(target=self._on_signal, daemon=True).start()
            )

    def attach(self, service: Service, guard: Guard) -> None:
        self._service, self._guard = service, guard
        self._is_serving.set()

    def _settings(self, files: Mapping[str, str] | None = None) -> Config:
        if self._file is None:
            raise ConfigError("this server has no file of settings: restart it with --config FILE")
        return load_config(self._file) if files is None else parse_config(files)

    def check(self, files: Mapping[str, str] | None) -> list[str]:
        """Raises as `reload` would if these were the files. Returns what it would discard."""
        config = self._settings(files)
        self._guard.grants_under(config)
        receivers_of(config)
        return self._service.check_settings(config)

    def reload(self) -> None:
        """All of the settings take effect, or it raises and none does."""
        with self._one_at_a_time:
            try:
                config = self._settings()
                grants = self._guard.grants_under(config)
                self._service.reconfigure(config)
                self._guard.set_grants(grants)
            except ScorewatchError as error:
                log.error("the settings were not reloaded, and stay as they were: %s", printable(str(error)))
                raise
            log.info("reloaded the settings from %s", self._file)

    def _on_signal(self) -> None:
        self._is_serving.wait()
        with suppress(ScorewatchError):
            self.reload()
