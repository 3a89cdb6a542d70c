"""Reads users' JSON events from the events topic, batches them, and sends them on to the shards."""

import logging
import threading
import time
from collections import defaultdict
from typing import Any

from quixstreams.sinks import BaseSink

from scorewatch.cluster.clients import CheckedProducer, KafkaUnavailable
from scorewatch.cluster.dead_letters import DeadLetters, SourceMessage
from scorewatch.cluster.event_gaps import EventGaps
from scorewatch.cluster.routing import route
from scorewatch.cluster.settings import Cluster
from scorewatch.cluster.wire import packed
from scorewatch.config import Config
from scorewatch.events import BadValue, Kind, model_name, shown
from scorewatch.intake.bodies import decode_json
from scorewatch.intake.table import table_of

log = logging.getLogger("scorewatch")

_MAX_BUFFERED_EVENTS = 50_000
_MAX_BUFFERED_BYTES = 16 * 2**20
_EXAMPLE = '{"model": "fraud", "id": "tx-1", "score": 0.93}'

_Buffered = list[tuple[SourceMessage, dict[str, Any]]]


def read_event(value: bytes | None, sent_at: int) -> tuple[str, Kind, dict[str, Any]]:
    """`sent_at` is the message's own time in milliseconds, if it has one. Raises BadValue."""
    try:
        event = decode_json(value or b"")
    except BadValue as error:
        raise BadValue(f"the message is not JSON ({error}): send one event, such as {_EXAMPLE}") from None
    if not isinstance(event, dict):
        raise BadValue(f"the message is {shown(event)}: send one event, such as {_EXAMPLE}")
    if "model" not in event:
        raise BadValue(f"model is missing: name it in each event, as in {_EXAMPLE}")
    # Not the time of reading, or a label that is read again would beat its own correction.
    if event.get("timestamp") is None and sent_at > 0:
        event["timestamp"] = sent_at
    model = model_name(event.pop("model"))
    return model, "labels" if "label" in event else "predictions", event


class EventRouter(BaseSink):
    """Quix Streams flushes a sink before it commits, so no offset is committed ahead of its event."""

    def __init__(
        self, cluster: Cluster, config: Config, shards: int, producer: CheckedProducer, gaps: EventGaps
    ) -> None:
        super().__init__(on_client_connect_success=lambda: None)
        self._topic, self._config, self._shards = cluster.shards, config, shards
        self._producer, self._gaps = producer, gaps
        self._dead_letters = DeadLetters(producer, cluster.dead_letters)
        self._waiting: dict[tuple[str, Kind], _Buffered] = defaultdict(list)
        self._events = self._bytes = 0
        self._flushing = threading.Lock()
        self._failure: KafkaUnavailable | None = None

    @property
    def is_flushing(self) -> bool:
        return self._flushing.locked()

    def add(
        self, value: Any, key: Any, timestamp: int, headers: Any, topic: str, partition: int, offset: int
    ) -> None:
        self._gaps.note(partition, offset)
        source = SourceMessage(topic, partition, offset, key, value)
        try:
            model, kind, event = read_event(value, timestamp)
        except BadValue as error:
            self._dead_letters.put(source, str(error))
            return
        self._waiting[model, kind].append((source, event))
        self._events += 1
        self._bytes += len(value)
        if self._events >= _MAX_BUFFERED_EVENTS or self._bytes >= _MAX_BUFFERED_BYTES:
            self._forward_all()

    def flush(self) -> None:
        # In a rebalance, Quix Streams leaves a slow flush running on a thread and ignores its failure.
        # That failure may be of later events, so no flush succeeds after it.
        with self._flushing:
            if self._failure:
                raise self._failure
            self._forward_all()
            try:
                for loss in self._gaps.take_losses():
                    self._producer.send(self._topic, loss.partition % self._shards, packed(loss))
                self._producer.flush()
            except KafkaUnavailable as error:
                self._failure = error
                raise

    def _forward_all(self) -> None:
        waiting, self._waiting = self._waiting, defaultdict(list)
        self._events = self._bytes = 0
        for (model, kind), events in waiting.items():
            self._forward(model, kind, events)

    def _forward(self, model: str, kind: Kind, events: _Buffered) -> None:
        try:
            table = table_of(kind, [event for _, event in events])
            routed = route(model, kind, table, self._config.model(model), time.time(), self._shards)
        except Exception as error:
            # No message may stop the worker, even one that finds a bug: halve the batch until it is alone.
            if len(events) == 1:
                log.exception("could not read an event")
                self._dead_letters.put(events[0][0], f"scorewatch failed on it ({error!r}): report this")
            else:
                self._forward(model, kind, events[: len(events) // 2])
                self._forward(model, kind, events[len(events) // 2 :])
            return
        for shard, value in routed.messages:
            self._producer.send(self._topic, shard, value)
        for position, refusal in sorted(routed.refusals.items()):
            self._dead_letters.put(events[position][0], refusal.reason)
