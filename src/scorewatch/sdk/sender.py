"""The background thread's work: a request for each lane in turn, each lane with its own backoff."""

import time
from collections import deque
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from scorewatch.errors import Rejection, ServerError
from scorewatch.events import CLIENT_HEADER, DROPPED_HEADER, printable, shown
from scorewatch.sdk.batch import EMPTY, Batch, halves, id_at
from scorewatch.sdk.outbox import Lane, Outbox
from scorewatch.sdk.transport import Receipt, Refusal, Transport, backoff, retry_after

if TYPE_CHECKING:
    from scorewatch.sdk.spool import Spool

# A single failure is usually a connection that the server closed while it was idle.
_FAILURES_BEFORE_WARNING = 2


@dataclass
class _Progress:
    """A lane's batch in hand. It is in several pieces if the server found it too large."""

    batch: Batch = EMPTY
    spooled: bool = False
    pieces: deque[Batch] = field(default_factory=deque)
    failures: int = 0
    retry_at: float = 0.0
    # What the server asked for, which even a flush respects.
    not_before: float = 0.0


class Sender:
    def __init__(self, outbox: Outbox, transport: Transport, client_id: str, spool: "Spool | None") -> None:
        self._outbox = outbox
        self._transport = transport
        self._client_id = client_id
        self._spool = spool
        self._progress: WeakKeyDictionary[Lane, _Progress] = WeakKeyDictionary()
        self._hurried = False

    def hurry(self) -> None:
        """Cut every backoff short, as someone is waiting."""
        self._hurried = True

    def send_round(self) -> float:
        """Returns the seconds until there is known to be more to do."""
        if self._hurried:
            self._hurried = False
            for progress in self._progress.values():
                progress.retry_at = progress.not_before
                progress.failures = min(progress.failures, _FAILURES_BEFORE_WARNING)
        idle = float("inf")
        for lane in self._outbox.lanes():
            if self._outbox.closed:
                break
            progress = self._progress.get(lane) or self._progress.setdefault(lane, _Progress())
            if progress.retry_at <= time.monotonic():
                if not self._pick_up(lane, progress):
                    continue
                self._send(lane, progress)
            idle = min(idle, progress.retry_at - time.monotonic())
        return idle

    def _pick_up(self, lane: Lane, progress: _Progress) -> bool:
        """Whether the lane has a request to make. With no piece in hand, it is only to report losses."""
        if not progress.pieces:
            if self._spool:
                found = self._spool.next_batch(lane)
            else:
                found = (batch, False) if (batch := self._outbox.take(lane)) else None
            if found:
                progress.batch, progress.spooled = found
                progress.pieces.append(progress.batch)
        return bool(progress.pieces) or (lane.reports_losses and lane.losses.due > lane.losses.reported)

    def _send(self, lane: Lane, progress: _Progress) -> None:
        piece = progress.pieces[0] if progress.pieces else EMPTY
        lost = lane.losses.total
        headers = {CLIENT_HEADER: lane.losses.client_id or self._client_id, DROPPED_HEADER: str(lost)}
        began = time.monotonic()
        try:
            receipt = self._transport.post(lane.model, lane.kind, piece, headers)
        except ServerError as error:
            if error.status == 413 and piece.events > 1:
                progress.pieces.popleft()
                progress.pieces.extendleft(reversed(halves(piece)))
                return
            if not _is_final(error):
                self._fail(lane, progress, error, began)
                return
            receipt = Receipt(0, [Rejection(index=0, reason=str(error))] * piece.events)
        progress.failures = 0
        if receipt.rejected:
            self._note_rejections(lane, piece, receipt.rejected)
        if progress.pieces:
            progress.pieces.popleft()
            if not progress.pieces:
                self._finish(lane, progress)
        with self._outbox.changed:
            lane.error = None
            lane.losses.reported = lost
            self._outbox.settle(
                lane, spooled=progress.spooled, sent=receipt.accepted, rejected=len(receipt.rejected)
            )

    def _finish(self, lane: Lane, progress: _Progress) -> None:
        if self._spool and progress.spooled:
            self._spool.delivered(lane)
        else:
            self._outbox.free(lane, progress.batch)
        progress.batch = EMPTY

    def _fail(self, lane: Lane, progress: _Progress, error: ServerError, began: float) -> None:
        now = time.monotonic()
        progress.failures += 1
        progress.not_before = now + retry_after(error)
        # Resting as long as it took leaves the other lanes their turn when this one's requests hang.
        progress.retry_at = max(progress.not_before, now + (now - began)) + backoff(progress.failures)
        if error.status is not None or progress.failures >= _FAILURES_BEFORE_WARNING:
            text = (
                f"cannot send the {lane.kind} of model {shown(lane.model)} yet, and will try again: {error}"
            )
            self._outbox.notices.add(("failure", error.status), text)
        with self._outbox.changed:
            # A copy, as the original's traceback holds on to the batch.
            lane.error, lane.error_at = ServerError(str(error), error.status), began
            self._outbox.changed.notify_all()

    def _note_rejections(self, lane: Lane, piece: Batch, rejected: list[Rejection]) -> None:
        topic, text = ("rejected", lane.model, lane.kind), ""
        if not self._outbox.notices.is_waiting(topic):
            index, reason = rejected[0]["index"], printable(rejected[0]["reason"])
            which = f" (id {shown(id_at(piece, index))})" if 0 <= index < piece.events else ""
            text = f"of model {shown(lane.model)} rejected by the server. The first{which}: {reason}"
        self._outbox.notices.add(topic, text, len(rejected))


def _is_final(error: ServerError) -> bool:
    """Whether the batch itself is at fault. Anything else, even a wrong token, may yet be put right."""
    from_scorewatch = isinstance(error, Refusal) and error.detail is not None
    return error.status == 413 or (error.status in (400, 422) and from_scorewatch)
