"""`scorewatch worker`."""

import signal
import warnings
from contextlib import ExitStack
from typing import Annotated

import typer

from scorewatch.cli.options import DEFAULT_DATA_DIR, ConfigFile, DataDir, start_logging
from scorewatch.cli.serve import Host, NoAuth, NoCreateTopics


def worker(
    kafka: Annotated[
        str,
        typer.Option(envvar="SCOREWATCH_KAFKA", metavar="BROKERS", help="HOST:PORT, or several with commas."),
    ],
    config: ConfigFile = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    no_create_topics: NoCreateTopics = False,
    host: Host = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="For probes and /metrics. Left out, none is bound.")
    ] = None,
    no_auth: NoAuth = False,
) -> None:
    """Run one member of a cluster on Kafka. Its data folder is only a cache."""
    from scorewatch.cluster import require_kafka_extra

    require_kafka_extra()
    # Quix Streams imports an OAuth library that warns, on every start, of things that no user can mend.
    with warnings.catch_warnings(record=True):
        from scorewatch.cluster.worker import Worker
    from scorewatch.cluster.settings import cluster_of
    from scorewatch.config import load_config

    log = start_logging()
    if hasattr(signal, "SIGHUP"):
        signal.signal(
            signal.SIGHUP, lambda *_: log.warning("a worker reads settings only at start: restart it")
        )
    settings = load_config(config)
    cluster = cluster_of(settings, kafka, creates_topics=not no_create_topics)
    member = Worker(settings, cluster, data_dir)
    with ExitStack() as stack:
        if port is not None:
            from scorewatch.cluster.probes import serve_probes
            from scorewatch.server.access import Guard
            from scorewatch.server.run import bind, url_of

            guard = Guard()
            listener = stack.enter_context(bind(host, port, is_open=not (guard.has_tokens or no_auth)))
            stack.enter_context(serve_probes(member, guard, listener))
            log.info("answering probes on %s", url_of(listener))
        log.info("working in the group %s, with a cache in %s", cluster.group, data_dir.resolve())
        member.run()
