"""A limit on the time that a worker takes to stop."""

import logging
import os
import signal
import socket
import threading
import time

log = logging.getLogger("scorewatch")

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# Under the 30 s that Kubernetes allows by default.
STOP_SECONDS = 25.0


def limit_shutdown_time() -> None:
    """End the process STOP_SECONDS after a handled stop signal. The state is safe, as after any crash.

    With no broker, a last commit blocks for minutes in the client's C code, where no Python handler runs.
    So a thread hears of the signal through the wake-up descriptor. Call it on the main thread.
    """
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach(), warn_on_full_buffer=False)

    def watch() -> None:
        while reader.recv(1)[0] not in STOP_SIGNALS:
            pass
        time.sleep(STOP_SECONDS)
        log.warning(
            "leaving without a last commit, after %g s: check the brokers. Nothing is lost.", STOP_SECONDS
        )
        os._exit(0)

    threading.Thread(target=watch, name="scorewatch-stop", daemon=True).start()
