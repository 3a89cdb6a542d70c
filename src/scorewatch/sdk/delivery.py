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

from scorewatch.errors import ServerError
from scorewatch.sdk import lifecycle
from scorewatch.sdk.outbox import Bell, Lane, Outbox
from scorewatch.sdk.sender import Sender
from scorewatch.sdk.transport import Transport, is_temporary

if TYPE_CHECKING:
    from scorewatch.sdk.spool import Spool

_INHERIT_EVERY_SECONDS = 2.0
# How long past its timeout `close` lets the disk take the last events.
_SPOOL_GRACE_SECONDS = 5.0


@dataclass(frozen=True)
class Settings:
    url: str
    token: str = field(repr=False)
    strict: bool
    max_queue: int
    batch_size: int
    flush_interval: float
    timeout: float
    spool_dir: Path | None
    spool_max_bytes: int


class Delivery:
    """The threads refer to this and not to the Client, so a Client that is let go can wind them down."""

    def __init__(self, settings: Settings) -> None:
        self.outbox = Outbox(settings.max_queue, settings.batch_size, settings.flush_interval)
        self.transport = Transport(settings.url, settings.token, timeout=settings.timeout)
        self.started = False
        self.abandoned = False
        self._settings = settings
        self._process = os.getpid()
        self._sender: Sender | None = None
        self._spool: Spool | None = None
        self._lost_at_last_flush = 0
        # When the last finished search for other clients' folders began, and when a flush last asked for one.
        self._inherited_at = self._flushed_at = -math.inf
        self._next_search = 0.0
        self._finished = threading.Event()

    def start(self) -> None:
        with self.outbox.changed:
            if self.started or self.outbox.closed:
                return
            self.started = True
            client_id = secrets.token_hex(16)
            if root := self._settings.spool_dir:
                from scorewatch.sdk.spool import Spool

                self._spool = Spool(root, self._settings.spool_max_bytes, client_id, self.outbox)
            self._sender = sender = Sender(self.outbox, self.transport, client_id, self._spool)
            sender_bell = self.outbox.new_bell()
            try:
                self._spawn("sender", lambda: self._keep_sending(sender, sender_bell))
                if spool := self._spool:
                    # A thread of its own, so that events reach the disk while a request hangs.
                    bell = self.outbox.new_bell()
                    self._spawn("spool", lambda: self._keep_saving(spool, bell, sender_bell))
            except RuntimeError as error:
                self.outbox.notices.add("thread", f"closing, as no thread could be started: {error}")
                self.outbox.close()
                self._finish()
                return
        lifecycle.close_at_exit(self)

    def flush(
        self, timeout: float | None, *, is_hopeless: Callable[[ServerError], bool] | None = None
    ) -> bool:
        began = time.monotonic()
        outbox = self.outbox
        if self._settings.spool_dir:
            self.start()
        with outbox.changed:
            lost_before = self._lost_at_last_flush
            outbox.release_all()
            goals = {lane: (lane.entered, lane.losses.total) for lane in outbox.lanes()}
            self._flushed_at = max(self._flushed_at, began)
            if self._sender:
                self._sender.hurry()
            outbox.ring()

            def has_searched() -> bool:
                return not self._spool or self._inherited_at >= began

            def is_over(lane: Lane, events: int, losses: int) -> bool:
                if lane.error and lane.error_at >= began and (is_hopeless or _needs_a_person)(lane.error):
                    return True
                return lane.settled >= events and (not lane.reports_losses or lane.losses.reported >= losses)

            def all_over() -> bool:
                for lane in outbox.lanes():
                    if lane.losses.client_id:
                        goals[lane] = (lane.entered, lane.losses.total)
                return has_searched() and all(is_over(lane, *goal) for lane, goal in goals.items())

            outbox.changed.wait_for(lambda: all_over() or outbox.closed, _waitable(timeout))
            stats = outbox.stats()
            self._lost_at_last_flush = lost = stats.rejected + stats.dropped
            sent = all(lane.settled >= events for lane, (events, _) in goals.items())
            complete = sent and (has_searched() or outbox.closed) and lost == lost_before
        outbox.notices.write()
        return complete

    def close(self, timeout: float | None) -> None:
        try:
            if self.started and not self.outbox.closed:
                # With a spool nothing is gained by waiting out a failing server.
                self.flush(timeout, is_hopeless=(lambda _: True) if self._spool else None)
        finally:
            self.outbox.close()
            if self._spool:
                self._finished.wait(_SPOOL_GRACE_SECONDS)
            self._finish()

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
            while self._was_forked():
                time.sleep(3600)

        threading.Thread(target=run, name=f"scorewatch-{job}", daemon=True).start()

    def _was_forked(self) -> bool:
        """gevent's threads go on in a child, where they must leave the parent's events and files alone."""
        return os.getpid() != self._process

    def _keep_sending(self, sender: Sender, bell: Bell) -> None:
        outbox = self.outbox
        while not outbox.closed and not self._was_forked():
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
                bell.wait(idle)

    def _inherit(self) -> None:
        now = time.monotonic()
        if self._spool and (self._inherited_at < self._flushed_at or now >= self._next_search):
            self._spool.inherit()
            # With many workers in one spool a search is slow, and it must not crowd out the sending.
            self._next_search = now + max(_INHERIT_EVERY_SECONDS, min(20 * (time.monotonic() - now), 60))
            with self.outbox.changed:
                self._inherited_at = now
                self.outbox.changed.notify_all()

    def _keep_saving(self, spool: "Spool", bell: Bell, sender_bell: Bell) -> None:
        while not self.outbox.closed and not self._was_forked():
            try:
                self.outbox.tick()
                if spool.save():
                    sender_bell.ring()
            except Exception as error:
                self.outbox.notices.add("spool", f"the spool met {error!r}, and will try again")
            bell.wait(self.outbox.until_tick())
        if self._was_forked():
            return
        try:
            spool.close()
            if waiting := self.outbox.stats().pending:
                text = f"left in the spool {self._settings.spool_dir}, for the next client that uses it"
                self.outbox.notices.add("left", text, waiting)
        finally:
            self._finish()


def _needs_a_person(error: ServerError) -> bool:
    return not is_temporary(error)


def _waitable(timeout: float | None) -> float | None:
    return None if timeout is None or timeout >= threading.TIMEOUT_MAX else timeout
