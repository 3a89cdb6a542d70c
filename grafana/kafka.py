"""The shards of a cluster. A single server has none of these series."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana.frame import assemble
from grafana.panels import COUNT, PER_SECOND, SECONDS, lines, number
from grafana.promql import by, current, growth, per_second
from scorewatch.export import catalogue


def build() -> Dashboard:
    now = [
        number(title, description, query, COUNT, width=6, red_from=red_from).decimals(0)
        for title, description, query, red_from in (
            (
                "Stale shards",
                "While one is, alarms hold their state.",
                f"sum(1 - {current(catalogue.SHARD_UP)})",
                1,
            ),
            ("Lag", catalogue.CONSUMER_LAG.help, f"sum({current(catalogue.CONSUMER_LAG)})", None),
            (
                "Lost",
                f"{catalogue.SHARD_LOST.help} In the time range.",
                f"sum({growth(catalogue.SHARD_LOST)})",
                1,
            ),
            (
                "Dead letters",
                f"{catalogue.DEAD_LETTERS.help} In the time range.",
                growth(catalogue.DEAD_LETTERS),
                1,
            ),
        )
    ]
    lag = by("sum", "topic", current(catalogue.CONSUMER_LAG))
    trends = [
        lines(
            "Age of each shard",
            catalogue.SHARD_AGE.help,
            {"shard {{shard}}": current(catalogue.SHARD_AGE)},
            SECONDS,
        ),
        lines("Lag by topic", catalogue.CONSUMER_LAG.help, {"{{topic}}": lag}, COUNT),
        lines(
            "Lag by partition",
            "One that climbs alone has a stuck worker, or more than its share of the ids.",
            {"{{topic}} {{partition}}": current(catalogue.CONSUMER_LAG)},
            COUNT,
        ),
        lines(
            "Messages not counted",
            "Each second: sent to the dead-letter topic, or deleted by Kafka before a worker read them.",
            {
                "dead letters": per_second(catalogue.DEAD_LETTERS),
                "lost": f"sum({per_second(catalogue.SHARD_LOST)})",
            },
            PER_SECOND,
        ),
    ]
    return assemble(
        "kafka", "The workers of a cluster, as its servers see them.", [], {"Now": now, "Over time": trends}
    )
