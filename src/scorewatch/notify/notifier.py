"""Delivers notifications, at least once. Each channel has a thread, so a slow one holds up nothing else."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from scorewatch.notify.attempts import DeliveryError
from scorewatch.notify.messages import Notification
from scorewatch.notify.receivers import Receiver
from scorewatch.notify.throttle import Throttle

log = logging.getLogger("scorewatch")

_LONGEST_BACKOFF_SECONDS = 15


class Unsent(NamedTuple):
    """A notification that a receiver has yet to get.

    `settle` takes the receiver's name, and None if it arrived or else why it never will.
    """

    model: str
    notification: Notification
    settle: Callable[[str, str | None], None]


class DeliveryStats(NamedTuple):
    sent: int
    failures: int
    refused: int
    waiting: int


class _ReceiverQueue:
    """One receiver's notifications. Those of a model leave in order; models take turns."""

    def __init__(self, receiver: Receiver) -> None:
        self.receiver = receiver
        self._changed = threading.Condition()
        # By model, then by id.
        self._waiting: dict[str, dict[str, Unsent]] = {}
        self._sent = self._failures = self._refused = self._failures_in_a_row = 0
        self._warnings = Throttle(seconds=300)
        self._is_closed = False
        self._thread = threading.Thread(target=self._run, name="scorewatch-notify", daemon=True)
        self._thread.start()

    def put(self, unsent: Unsent) -> None:
        with self._changed:
            self._waiting.setdefault(unsent.model, {}).setdefault(unsent.notification.id, unsent)
            self._changed.notify_all()

    def stats(self) -> DeliveryStats:
        with self._changed:
            waiting = sum(map(len, self._waiting.values()))
            return DeliveryStats(self._sent, self._failures, self._refused, waiting)

    def close(self, timeout: float) -> None:
        """Give a receiver that is answering a moment to take what waits."""
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting or self._failures_in_a_row, timeout)
            self._is_closed = True
            self._changed.notify_all()

    def _run(self) -> None:
        while unsent := self._next():
            name, refusal = self.receiver.name, None
            try:
                self.receiver.channel.send(unsent.notification)
            except DeliveryError as error:
                if not error.is_permanent:
                    self._back_off(unsent, error)
                    continue
                refusal = str(error)
                what = f"the {unsent.notification.status} notification of model {unsent.model!r}"
                log.error("%s refused %s, so it is not sent again: %s", name, what, refusal)
            try:
                unsent.settle(name, refusal)
            except Exception as error:
                log.warning("a notification may be sent again, as its delivery was not stored: %s", error)
            with self._changed:
                self._sent += refusal is None
                self._failures += refusal is not None
                self._refused += refusal is not None
                self._failures_in_a_row = 0
                del self._waiting[unsent.model][unsent.notification.id]
                self._to_the_back(unsent.model)

    def _next(self) -> Unsent | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._is_closed)
            return None if self._is_closed else next(iter(next(iter(self._waiting.values())).values()))

    def _to_the_back(self, model: str) -> None:
        if rest := self._waiting.pop(model):
            self._waiting[model] = rest
        self._changed.notify_all()

    def _back_off(self, unsent: Unsent, error: DeliveryError) -> None:
        if self._warnings.allows():
            log.warning("cannot notify %s, and will keep trying: %s", self.receiver.name, error)
        with self._changed:
            self._failures += 1
            self._failures_in_a_row += 1
            self._to_the_back(unsent.model)
            wait = min(2.0 ** min(self._failures_in_a_row - 2, 10), _LONGEST_BACKOFF_SECONDS)
            self._changed.wait_for(lambda: self._is_closed, max(wait, error.retry_after))


class Notifier:
    """Holds nothing durable: after a restart, the caller puts in again what was never settled."""

    def __init__(self) -> None:
        self._queues: dict[str, _ReceiverQueue] = {}

    def names(self, team: str | None) -> dict[str, str]:
        """Of the receivers that get this team's alarms, by key."""
        receivers = (queue.receiver for queue in self._queues.values())
        return {own.key: own.name for own in receivers if own.teams & {None, team}}

    def set_receivers(self, receivers: Sequence[Receiver]) -> None:
        """A receiver that stays keeps its queue and its counts."""
        before = dict(self._queues)
        queues = {
            new.key: before.pop(new.key) if new.key in before else _ReceiverQueue(new) for new in receivers
        }
        for new in receivers:
            queues[new.key].receiver = new
        self._queues = queues
        for queue in before.values():
            queue.close(0)

    def put(self, key: str, unsent: Unsent) -> None:
        """Never waits. Putting in one that already waits changes nothing."""
        if queue := self._queues.get(key):
            queue.put(unsent)

    def stats(self, team: str | None = None) -> dict[str, DeliveryStats]:
        """By name. With a team, only of the receivers that get nothing but its alarms."""
        queues = (queue for queue in self._queues.values() if team is None or queue.receiver.teams == {team})
        return {queue.receiver.name: queue.stats() for queue in queues}

    def close(self, timeout: float = 2) -> None:
        deadline = time.monotonic() + timeout
        for queue in self._queues.values():
            queue.close(max(deadline - time.monotonic(), 0))
