"""`scorewatch serve`."""

import signal
import time
from typing import Annotated

import typer

from scorewatch.cli.options import DEFAULT_DATA_DIR, ConfigFile, DataDir, start_logging

Host = Annotated[str, typer.Option(help="Any but loopback needs SCOREWATCH_TOKEN or --no-auth.")]
NoAuth = Annotated[bool, typer.Option("--no-auth", help="Allow any address without a token.")]
NoCreateTopics = Annotated[
    bool,
    typer.Option("--no-create-topics", help="Wait for Kafka topics made beforehand, and create none."),
]


def serve(
    config: ConfigFile = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    host: Host = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8790,
    no_auth: NoAuth = False,
    kafka: Annotated[
        str | None,
        typer.Option(
            envvar="SCOREWATCH_KAFKA",
            metavar="BROKERS",
            help="Serve a cluster of workers, with no data folder.",
        ),
    ] = None,
    no_create_topics: NoCreateTopics = False,
) -> None:
    """Run the server. With SCOREWATCH_TOKEN set, every route but the probes needs a token.

    SCOREWATCH_READ_TOKEN may only read, and SCOREWATCH_WRITE_TOKEN may only send events.
    A team's tokens reach only its models. SIGHUP reloads the settings.
    """
    if hasattr(signal, "SIGHUP"):
        # Until the imports are done. The file has not been read yet, so there is nothing to reload.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    from scorewatch.cluster import require_kafka_extra
    from scorewatch.config import load_config
    from scorewatch.errors import ConfigError
    from scorewatch.server.access import Guard
    from scorewatch.server.reloading import Reloader
    from scorewatch.server.run import bind, public_url, run_until_stopped, share_one_heap, url_of
    from scorewatch.service.base import Service
    from scorewatch.service.local import LocalService

    share_one_heap()
    if kafka is not None:
        require_kafka_extra()
    elif no_create_topics:
        raise ConfigError("--no-create-topics is for a cluster: add --kafka BROKERS, or leave it out")
    log, reloader = start_logging(), Reloader(config)
    reloader.listen_for_sighup()
    settings = load_config(config)
    guard = Guard(config=settings)
    with bind(host, port, is_open=not (guard.has_tokens or no_auth)) as listener:
        if kafka is None:
            service: Service = LocalService(settings, data_dir, time.time)
            log.info("serving on %s, with the data in %s", url_of(listener), data_dir.resolve())
        else:
            from scorewatch.cluster.service import ClusterService
            from scorewatch.cluster.settings import cluster_of

            cluster = cluster_of(settings, kafka, creates_topics=not no_create_topics)
            service = ClusterService(settings, cluster, time.time)
            log.info("serving on %s, with the data in the topics %s.*", url_of(listener), cluster.prefix)
        service.evaluator.alarm_log.start_serving(public_url(listener), time.time())
        run_until_stopped(service, guard, reloader, listener)
