"""The background thread's work: a request for each queue in turn, each queue with its own backoff."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from scorewatch.errors import Rejection, ServerError
from scorewatch.events import CLIENT_HEADER, DROPPED_HEADER, printable, shown
from scorewatch.events.buffers import has_buffers
from scorewatch.sdk.batch import EMPTY, Batch, as_json, halves, id_at
from scorewatch.sdk.outbox import EventQueue, Outbox
from scorewatch.sdk.transport import ErrorReply, IngestReply, Transport, backoff, is_temporary, retry_after

if TYPE_CHECKING:
    from scorewatch.sdk.spool import Spool

# A single failure is usually a connection that the server closed while it was idle.
_FAILURES_BEFORE_WARNING = 2


@dataclass
class _Progress:
    """The batch that a queue is sending. It is in several pieces if it is too large for one request."""

    batch: Batch = EMPTY
    spooled: bool = False
    pieces: deque[Batch] = field(default_factory=deque)
    failures: int = 0
    retry_at: float = 0.0
    # What the server asked for, which even a flush respects.
    not_before: float = 0.0

    def replace_first(self, pieces: Sequence[Batch]) -> None:
        self.pieces.popleft()
        self.pieces.extendleft(reversed(pieces))


class Sender:
    def __init__(self, outbox: Outbox, transport: Transport, client_id: str) -> None:
        self.client_id = client_id
        self.spool: Spool | None = None
        self._outbox = outbox
        self._transport = transport
        self._progress: WeakKeyDictionary[EventQueue, _Progress] = WeakKeyDictionary()
        self._skips_backoff = False

    def skip_backoff(self) -> None:
        """Retry at once, as a caller is waiting in `flush`."""
        self._skips_backoff = True

    def send_round(self) -> float:
        """Returns the seconds until there is known to be more to do."""
        if self._skips_backoff:
            self._skips_backoff = False
            for progress in self._progress.values():
                progress.retry_at = progress.not_before
                progress.failures = min(progress.failures, _FAILURES_BEFORE_WARNING)
        idle = float("inf")
        for queue in self._outbox.queues():
            if self._outbox.closed:
                break
            progress = self._progress.get(queue) or self._progress.setdefault(queue, _Progress())
            if progress.retry_at <= time.monotonic():
                if not self._pick_up(queue, progress):
                    continue
                self._send(queue, progress)
            idle = min(idle, progress.retry_at - time.monotonic())
        return idle

    def _pick_up(self, queue: EventQueue, progress: _Progress) -> bool:
        """Whether the queue has a request to make. With no batch, the request only reports drops."""
        if not progress.pieces:
            if self.spool:
                found = self.spool.next_batch(queue)
            else:
                found = (batch, False) if (batch := self._outbox.take(queue)) else None
            if found:
                progress.batch, progress.spooled = found
                progress.pieces.append(progress.batch)
        return bool(progress.pieces) or (queue.reports_losses and queue.losses.due > queue.losses.reported)

    def _send(self, queue: EventQueue, progress: _Progress) -> None:
        piece = progress.pieces[0] if progress.pieces else EMPTY
        if has_buffers(piece.body) and not self._transport.takes_buffers:
            progress.replace_first(as_json(piece))
            return
        lost = queue.losses.total
        headers = {CLIENT_HEADER: queue.losses.client_id or self.client_id, DROPPED_HEADER: str(lost)}
        began = time.monotonic()
        try:
            receipt = self._transport.post(queue.model, queue.kind, piece, headers)
        except ServerError as error:
            if error.status == 413 and piece.events > 1:
                progress.replace_first(halves(piece))
                return
            if has_buffers(piece.body):
                # The server may have been rolled back, or a proxy may pass only JSON.
                self._transport.takes_buffers = False
                if not is_temporary(error):
                    return
            if not _is_final(error):
                self._fail(queue, progress, error, began)
                return
            receipt = IngestReply(0, [Rejection(index=0, reason=str(error))] * piece.events)
        progress.failures = 0
        if receipt.rejected:
            self._note_rejections(queue, piece, receipt.rejected)
        if progress.pieces:
            progress.pieces.popleft()
            if not progress.pieces:
                self._finish(queue, progress)
        with self._outbox.changed:
            queue.error = None
            queue.losses.reported = lost
            self._outbox.settle(
                queue, spooled=progress.spooled, sent=receipt.accepted, rejected=len(receipt.rejected)
            )

    def _finish(self, queue: EventQueue, progress: _Progress) -> None:
        if self.spool and progress.spooled:
            self.spool.delivered(queue)
        else:
            self._outbox.free(queue, progress.batch)
        progress.batch = EMPTY

    def _fail(self, queue: EventQueue, progress: _Progress, error: ServerError, began: float) -> None:
        now = time.monotonic()
        progress.failures += 1
        progress.not_before = now + retry_after(error)
        # Resting as long as it took leaves the other queues their turn when this one's requests hang.
        progress.retry_at = max(progress.not_before, now + (now - began)) + backoff(progress.failures)
        if error.status is not None or progress.failures >= _FAILURES_BEFORE_WARNING:
            text = (
                f"cannot send the {queue.kind} of model {shown(queue.model)} yet, and will try again: {error}"
            )
            self._outbox.notices.add(("failure", error.status), text)
        with self._outbox.changed:
            # A copy, as the original's traceback holds on to the batch.
            queue.error, queue.error_at = ServerError(str(error), error.status), began
            self._outbox.changed.notify_all()

    def _note_rejections(self, queue: EventQueue, piece: Batch, rejected: list[Rejection]) -> None:
        topic, text = ("rejected", queue.model, queue.kind), ""
        if not self._outbox.notices.is_waiting(topic):
            index, reason = rejected[0]["index"], printable(rejected[0]["reason"])
            which = f" (id {shown(id_at(piece, index))})" if 0 <= index < piece.events else ""
            text = f"of model {shown(queue.model)} rejected by the server. The first{which}: {reason}"
        self._outbox.notices.add(topic, text, len(rejected))


def _is_final(error: ServerError) -> bool:
    """Whether the batch itself is at fault. Anything else, even a wrong token, may yet be put right."""
    from_scorewatch = isinstance(error, ErrorReply) and error.detail is not None
    return error.status == 413 or (error.status in (400, 422) and from_scorewatch)
