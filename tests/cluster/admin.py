"""What an operator, or time, does to the topics on a real broker."""

from confluent_kafka import ConsumerGroupTopicPartitions, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from scorewatch.cluster.clients import offset_range, read_ranges, temporary_reader
from tests.cluster.processes import SHARDS
from tests.support.servers import wait_for


def results(futures):
    return [future.result(60) for future in futures.values()]


class Admin:
    """For the topics of one cluster, given as its settings."""

    def __init__(self, topics):
        self.topics = topics
        self.client = AdminClient({"bootstrap.servers": topics.brokers, "log_level": 0})

    def settings_of(self, topic):
        (entries,) = results(self.client.describe_configs([ConfigResource("topic", topic)]))
        return {name: entry.value for name, entry in entries.items()}

    def configure(self, topic, settings):
        entries = [
            ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
            for name, value in settings.items()
        ]
        resource = ConfigResource("topic", topic, incremental_configs=entries)
        results(self.client.incremental_alter_configs([resource]))
        wanted = {name: str(value) for name, value in settings.items()}
        wait_for(lambda: wanted.items() <= self.settings_of(topic).items(), "the topic's new settings")

    def offsets(self, topic):
        with temporary_reader(self.topics) as reader:
            return {partition: offset_range(reader, topic, partition) for partition in range(SHARDS)}

    def messages(self, topic):
        with temporary_reader(self.topics) as reader:
            return list(read_ranges(reader, topic, self.offsets(topic)))

    def committed(self, topic):
        with temporary_reader(self.topics) as reader:
            found = reader.committed([TopicPartition(topic, partition) for partition in range(SHARDS)], 60)
        return {own.partition: own.offset for own in found}

    def commit(self, topic, offsets):
        partitions = [TopicPartition(topic, *pair) for pair in offsets.items()]
        request = ConsumerGroupTopicPartitions(self.topics.group, partitions)
        results(self.client.alter_consumer_group_offsets([request]))

    def delete_before(self, topic, offsets):
        """As retention does, but up to a chosen offset of each partition."""
        results(self.client.delete_records([TopicPartition(topic, *pair) for pair in offsets.items()]))

    def expire(self, topic):
        """Let retention delete all that the topic holds."""
        self.configure(topic, {"retention.ms": 1})
        wait_for(lambda: not any(self.offsets(topic).values()), "retention", pause=0.5)
        self.configure(topic, {"retention.ms": 3_600_000})

    def compact_eagerly(self, topic):
        settings = {"min.compaction.lag.ms": 0, "segment.ms": 1000, "min.cleanable.dirty.ratio": 0.01}
        self.configure(topic, settings | {"delete.retention.ms": 1000})

    def copy_to(self, other, names):
        """As MirrorMaker does: the same messages in the same partitions, under new offsets."""
        producer = Producer({"bootstrap.servers": other.brokers, "enable.idempotence": True})
        for name in names:
            for own in self.messages(getattr(self.topics, name)):
                fields = {"key": own.key(), "partition": own.partition(), "headers": own.headers()}
                producer.produce(getattr(other, name), own.value(), **fields)
        assert producer.flush(120) == 0
