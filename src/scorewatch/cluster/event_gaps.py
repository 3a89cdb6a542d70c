"""Finds the messages that retention deleted from the events topic before a worker read them.

A jump in a partition's offsets is no proof of that: transactions and compaction leave gaps too. Only the
part of a gap that lies before the start of the log, and that the group has not committed, is lost.
"""

import logging
from collections import defaultdict

from confluent_kafka import Consumer, KafkaException, TopicPartition

from scorewatch.cluster.clients import REQUEST_SECONDS, KafkaUnavailable, offset_range, reason_of
from scorewatch.cluster.wire import LostEvents

log = logging.getLogger("scorewatch")


class EventGaps:
    def __init__(self, reader: Consumer, topic: str) -> None:
        self._reader, self._topic = reader, topic
        # By partition.
        self._next_offsets: dict[int, int] = {}
        self._gaps: dict[int, list[range]] = defaultdict(list)

    def note(self, partition: int, offset: int) -> None:
        """Call it for each message that is read."""
        expected = self._next_offsets.get(partition, 0)
        if offset > expected:
            self._gaps[partition].append(range(expected, offset))
        self._next_offsets[partition] = offset + 1

    def take_losses(self) -> list[LostEvents]:
        """Those since the last call. Call it before the offsets are committed. Raises KafkaUnavailable."""
        gaps, self._gaps = self._gaps, defaultdict(list)
        try:
            return [loss for partition, own in gaps.items() for loss in self._losses(partition, own)]
        except KafkaException as error:
            raise KafkaUnavailable(
                f"could not get the offsets of {self._topic}: {reason_of(error)}"
            ) from None

    def _losses(self, partition: int, gaps: list[range]) -> list[LostEvents]:
        log_start = offset_range(self._reader, self._topic, partition).start
        if gaps[0].start >= log_start:
            return []
        (committed,) = self._reader.committed([TopicPartition(self._topic, partition)], REQUEST_SECONDS)
        if committed.error:
            raise KafkaException(committed.error)
        losses = []
        for gap in gaps:
            if lost := range(max(gap.start, committed.offset), min(gap.stop, log_start)):
                log.warning("Kafka deleted %d unread messages of %s[%d]", len(lost), self._topic, partition)
                losses.append(LostEvents(partition, lost.start, lost.stop))
        return losses
