"""One client's queues and threads in one process: starting them, flushing, and closing."""

import math
import os
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from scorewatch.sdk import lifecycle, uwsgi_host
from scorewatch.sdk.outbox import EventQueue, Outbox, Wakeup
from scorewatch.sdk.sender import Sender
from scorewatch.sdk.transport import Tokens, Transport, is_temporary

if TYPE_CHECKING:
    from scorewatch.sdk.spool import Spool

_INHERIT_EVERY_SECONDS = 2.0
# How long past its timeout `close` lets the disk take the last events.
_SPOOL_GRACE_SECONDS = 5.0


@dataclass(frozen=True)
class ClientSettings:
    url: str
    token: Tokens = field(repr=False)
    strict: bool
    max_queue: int
    batch_size: int
    flush_interval: float
    timeout: float
    spool_dir: Path | None
    spool_max_bytes: int
    shutdown_hooks: bool


class Delivery:
    """A Client's background work. The threads hold this, so the Client itself can be garbage collected."""

    def __init__(self, settings: ClientSettings) -> None:
        self.outbox = Outbox(settings.max_queue, settings.batch_size, settings.flush_interval)
        self.transport = Transport(settings.url, settings.token, timeout=settings.timeout)
        self.started = False
        self.abandoned = False
        self._settings = settings
        self._process = os.getpid()
        self._sender = Sender(self.outbox, self.transport, secrets.token_hex(16))
        self._threads: list[threading.Thread] = []
        # Set while events wait in uWSGI's master, for the first of its workers that uses the client.
        self._baton: uwsgi_host.Baton | None = None
        self._spool: Spool | None = None
        self._lost_at_last_flush = 0
        # When the last finished search for other clients' folders began, and when a flush last asked for one.
        self._inherited_at = self._flushed_at = -math.inf
        self._next_search = 0.0
        self._finished = threading.Event()

    def start(self, *, even_before_fork: bool = False) -> None:
        with self.outbox.changed:
            if self.started or self.outbox.closed:
                return
            if uwsgi_host.is_loading() and not even_before_fork:
                self._baton = self._baton or uwsgi_host.Baton()
                lifecycle.close_at_exit(self, hooks=False)
                return
            if not (self._baton and self._baton.take()):
                self.outbox.clear()
                self._sender = Sender(self.outbox, self.transport, secrets.token_hex(16))
            self._process, sender = os.getpid(), self._sender
            self.started = True
            if root := self._settings.spool_dir:
                from scorewatch.sdk.spool import Spool

                self._spool = Spool(root, self._settings.spool_max_bytes, sender.client_id, self.outbox)
                sender.spool = self._spool
            sender_wakeup = self.outbox.new_wakeup()
            try:
                self._spawn("sender", lambda: self._keep_sending(sender, sender_wakeup))
                if spool := self._spool:
                    # A thread of its own, so that events reach the disk while a request hangs.
                    wakeup = self.outbox.new_wakeup()
                    self._spawn("spool", lambda: self._keep_saving(spool, wakeup, sender_wakeup))
            except RuntimeError as error:
                self.outbox.notices.add("thread", f"closing, as no thread could be started: {error}")
                self.outbox.close()
                self._finish()
                return
        lifecycle.close_at_exit(self, hooks=self._settings.shutdown_hooks and not uwsgi_host.is_master())

    def send_if_held(self) -> bool:
        """Where no thread may start yet, the caller's own gives the queued events one try."""
        if self.started or not self._baton:
            return False
        self.outbox.release_all()
        self._sender.skip_backoff()
        while self._sender.send_round() <= 0:
            pass
        return True

    def flush(self, timeout: float | None, *, retries_once: bool = False) -> bool:
        began = time.monotonic()
        outbox = self.outbox
        if self._settings.spool_dir or self._baton:
            self.start()
        if self.send_if_held():
            timeout = 0
        with outbox.changed:
            lost_before = self._lost_at_last_flush
            outbox.release_all()
            goals = {queue: (queue.entered, queue.losses.total) for queue in outbox.queues()}
            self._flushed_at = max(self._flushed_at, began)
            self._sender.skip_backoff()
            outbox.wake_threads()

            def has_searched() -> bool:
                return not self._spool or self._inherited_at >= began

            def is_over(queue: EventQueue, events: int, lost: int) -> bool:
                if (
                    queue.error
                    and queue.error_at >= began
                    and (retries_once or not is_temporary(queue.error))
                ):
                    return True
                return queue.settled >= events and (not queue.reports_losses or queue.losses.reported >= lost)

            def all_over() -> bool:
                for queue in outbox.queues():
                    if queue.losses.client_id:
                        goals[queue] = (queue.entered, queue.losses.total)
                return has_searched() and all(is_over(queue, *goal) for queue, goal in goals.items())

            outbox.changed.wait_for(lambda: all_over() or outbox.closed, _waitable(timeout))
            stats = outbox.stats()
            self._lost_at_last_flush = lost = stats.rejected + stats.dropped
            sent = all(queue.settled >= events for queue, (events, _) in goals.items())
            complete = sent and (has_searched() or outbox.closed) and lost == lost_before
        outbox.notices.write()
        return complete

    def close(self, timeout: float | None) -> None:
        try:
            if self._baton:
                self.start(even_before_fork=True)
            if self.started and not self.outbox.closed:
                # With a spool nothing is gained by waiting out a failing server.
                self.flush(timeout, retries_once=self._spool is not None)
        finally:
            self.outbox.close()
            if self._spool:
                self._finished.wait(_SPOOL_GRACE_SECONDS)
            self._finish()
            for thread in self._threads if uwsgi_host.is_loading() else ():
                thread.join(0.1)

    def _finish(self) -> None:
        self.outbox.drop_unsent()
        self.transport.close()
        self.outbox.notices.write(everything=True)
        self._finished.set()
        lifecycle.forget(self)

    def _spawn(self, job: str, work: Callable[[], None]) -> None:
        def run() -> None:
            work()
            # Python has forgotten such a thread, and would print a traceback if it ended.
            while self.was_forked():
                time.sleep(3600)

        thread = threading.Thread(target=run, name=f"scorewatch-{job}", daemon=True)
        thread.start()
        self._threads.append(thread)

    def was_forked(self) -> bool:
        """gevent's threads go on in a child, where they must leave the parent's events and files alone."""
        return os.getpid() != self._process

    def _keep_sending(self, sender: Sender, wakeup: Wakeup) -> None:
        outbox = self.outbox
        while not outbox.closed and not self.was_forked():
            try:
                outbox.tick()
                self._inherit()
                idle = min(sender.send_round(), outbox.until_tick(), _INHERIT_EVERY_SECONDS)
                outbox.notices.write()
                if self.abandoned and not outbox.has_work():
                    outbox.close()
                    if not self._spool:
                        self._finish()
            except Exception as error:  # A dead thread would lose every later event.
                outbox.notices.add("sender", f"the sender met {error!r}, and will try again")
                idle = 1.0
            if idle > 0:
                wakeup.wait(idle)

    def _inherit(self) -> None:
        now = time.monotonic()
        if self._spool and (self._inherited_at < self._flushed_at or now >= self._next_search):
            self._spool.inherit()
            # With many workers in one spool a search is slow, and it must not crowd out the sending.
            self._next_search = now + max(_INHERIT_EVERY_SECONDS, min(20 * (time.monotonic() - now), 60))
            with self.outbox.changed:
                self._inherited_at = now
                self.outbox.changed.notify_all()

    def _keep_saving(self, spool: "Spool", wakeup: Wakeup, sender_wakeup: Wakeup) -> None:
        while not self.outbox.closed and not self.was_forked():
            try:
                self.outbox.tick()
                if spool.save():
                    sender_wakeup.set()
            except Exception as error:
                self.outbox.notices.add("spool", f"the spool met {error!r}, and will try again")
            wakeup.wait(self.outbox.until_tick())
        if self.was_forked():
            return
        try:
            spool.close()
            if waiting := self.outbox.stats().pending:
                text = f"left in the spool {self._settings.spool_dir}, for the next client that uses it"
                self.outbox.notices.add("left", text, waiting)
        finally:
            self._finish()


def _waitable(timeout: float | None) -> float | None:
    return None if timeout is None or timeout >= threading.TIMEOUT_MAX else timeout
