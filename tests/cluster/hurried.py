"""Ways to make a forked worker do soon what it does seldom. A fork imports this module, so it stays light."""

from functools import partial

from scorewatch.cluster import cache, member


def checkpoint_often():
    """After about 20 small records, and not 4,096."""
    member.Shard = partial(member.Shard, checkpoint_bytes=160_000)


def forget_moved_shards_at_once():
    cache.KEEP_SECONDS = 1
