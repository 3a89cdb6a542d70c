"""A cluster's own parts with lists for topics and a clock that a test moves, for exact and rare cases."""

from scorewatch.analysis.reports.report import full_report
from scorewatch.cluster.counts_view import CountsView
from scorewatch.cluster.merge import ModelMerger
from scorewatch.cluster.publisher import Publisher
from scorewatch.cluster.routing import route
from scorewatch.cluster.shard import Shard
from scorewatch.cluster.wire import MESSAGE_BYTES, Tick, packed
from scorewatch.config import load_config
from scorewatch.counts.scope import read_query
from scorewatch.intake.table import table_of


class LoggedState(dict):
    """A Quix Streams state, with its changelog."""

    def __init__(self, changelog=()):
        self.changelog = list(changelog)
        super().__init__({key: value for key, value in dict(self.changelog).items() if value is not None})

    get_bytes = dict.get
    exists = dict.__contains__

    def set_bytes(self, key, value):
        assert 0 < len(value) <= MESSAGE_BYTES
        self[key] = value
        self.changelog.append((key, value))

    def delete(self, key):
        self.pop(key, None)
        self.changelog.append((key, None))


def never_discard(offset, value, reason):
    raise AssertionError(reason)


class MemoryCluster:
    def __init__(self, config, clock, shards=3, checkpoint_bytes=100_000):
        self.config, self.clock, self._checkpoint_bytes = load_config(config), clock, checkpoint_bytes
        self.logs = [[] for _ in range(shards)]
        self.states = [LoggedState() for _ in range(shards)]
        self.counts, self.view, self._mergers = [], CountsView(), {}
        self.shards, self.publishers = [None] * shards, [None] * shards
        for index in range(shards):
            self.load(index)

    def load(self, index, changelog=None):
        """As a new owner does, from the changelog alone."""
        self.states[index] = LoggedState(self.states[index].changelog if changelog is None else changelog)
        self.shards[index] = Shard(self.states[index], self.config, len(self.logs), self._checkpoint_bytes)
        self.publishers[index] = Publisher(index, self.shards[index].root.offset + 1, self._publish)

    def _publish(self, key, value):
        assert value is None or len(value) <= MESSAGE_BYTES
        self.counts.append((key, value))
        self.view.apply(key, value)
        self.view.refresh()

    def send(self, model, kind, events):
        routed = route(
            model, kind, table_of(kind, events), self.config.model(model), self.clock(), len(self.logs)
        )
        for index, value in routed.messages:
            assert len(value) <= MESSAGE_BYTES
            self.logs[index].append(value)
        return routed.refusals

    def work(self):
        """One transaction on each shard, with a tick and a publication."""
        for log, shard, publisher in zip(self.logs, self.shards, self.publishers, strict=True):
            log.append(packed(Tick(self.clock())))
            shard.journal.delete_garbage()
            shard.process(enumerate(log), never_discard)
            publisher.publish(shard)

    def snapshot(self, model, view=None, config=None):
        """With a view or a config, that of a server that has just started."""
        merger = ModelMerger(model, load_config(config or self.config).model(model), self.config.limits)
        if view is None and config is None:
            merger = self._mergers.setdefault(model, merger)
        shards = (view or self.view).shards
        shares = {index: counts.models[model] for index, counts in shards.items() if model in counts.models}
        return merger.snapshot(shares, self.clock())


def report_of(snapshot, **query):
    return full_report(snapshot, read_query(**query)).to_dict()


def view_of(messages):
    view = CountsView()
    for key, value in messages:
        view.apply(key, value)
    view.refresh()
    return view


def compacted(messages):
    """Each key's last message, in its place, without the deleted ones."""
    last = {key: place for place, (key, _) in enumerate(messages)}
    return [(key, value) for place, (key, value) in enumerate(messages) if last[key] == place and value]
