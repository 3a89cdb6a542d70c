"""Whether events arrive, meet and are stored, and how the server is doing."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana.frame import assemble, scope_variables
from grafana.panels import COUNT, NUMBER, PER_SECOND, SECONDS, SHARE, Column, Panel, histogram, lines, rows
from grafana.promql import RATE_INTERVAL, by, coverage, current, growth, matchers, per_second, select
from scorewatch.export import catalogue


def _by_model(query: str) -> str:
    return by("sum", "model", query)


def _feeds() -> list[Panel]:
    def lately(series: catalogue.Series) -> str:
        return f"round({_by_model(growth(series))})"

    return [
        rows(
            "Feeds",
            "Labelled is a share of the window. Events that were refused, dropped by clients, duplicates or "
            "orphans are counted over the time range.",
            ["model"],
            [
                Column("Last prediction", f"1000 * {current(catalogue.LAST_PREDICTION)}", "dateTimeFromNow"),
                Column("Last label", f"1000 * {current(catalogue.LAST_LABEL)}", "dateTimeFromNow"),
                Column("Labelled", coverage("model")),
                Column("Pending", _by_model(current(catalogue.PENDING)), COUNT),
                Column("Refused", lately(catalogue.REFUSED), COUNT),
                Column("Dropped", lately(catalogue.CLIENT_DROPS), COUNT),
                Column("Duplicates", lately(catalogue.DUPLICATES), COUNT),
                Column("Orphan labels", lately(catalogue.ORPHANS), COUNT),
            ],
        ),
        lines(
            "Predictions",
            "Stored each second, without duplicates.",
            {"{{model}} {{model_version}}": per_second(catalogue.PREDICTIONS)},
            PER_SECOND,
        ),
        lines(
            "Labels",
            "Stored each second, and the outcomes that corrections took back.",
            {
                "{{model}}": per_second(catalogue.LABELS),
                "{{model}} revised": _by_model(per_second(catalogue.REVISED)),
            },
            PER_SECOND,
        ),
    ]


def _joins() -> list[Panel]:
    delays = f"increase({select(catalogue.LABEL_DELAY, '_bucket')}[{RATE_INTERVAL}])"
    return [
        lines(
            "Label coverage",
            "The share of the window's predictions that have a label, over the chosen versions.",
            {"{{model}}": coverage("model")},
        ),
        histogram(
            "Label delay",
            "A label's timestamp less its prediction's, by when the two met.",
            by("sum", "le", by("max", "model, le", delays)),
        ),
        lines(
            "Held predictions",
            "Those that a label can still meet. They take most of the server's memory.",
            {"{{model}}": current(catalogue.HELD)},
            COUNT,
        ),
        lines(
            "Labels with no prediction",
            "They wait for one horizon, then count as orphans. A steady climb means that the ids differ.",
            {"{{model}}": current(catalogue.WAITING_LABELS)},
            COUNT,
        ),
    ]


def _losses() -> list[Panel]:
    # Only the reasons that occur, or each model would have 18 flat lines.
    occurs = f"{by('max', 'model, event, reason', select(catalogue.REFUSED) + ' @ end()')} > 0"
    return [
        lines(
            "Refused events",
            "Each second, by reason. Empty if none was ever refused. The sender is told the details.",
            {"{{model}} {{event}}: {{reason}}": f"{per_second(catalogue.REFUSED)} and {occurs}"},
            PER_SECOND,
            width=8,
        ),
        lines(
            "Dropped by clients",
            "Each second, by when a client could report it.",
            {"{{model}}": per_second(catalogue.CLIENT_DROPS)},
            PER_SECOND,
            width=8,
        ),
        lines(
            "Duplicates",
            "Each second. Retries do no harm, but many may mean that ids are reused.",
            {"{{model}} {{event}}": per_second(catalogue.DUPLICATES)},
            PER_SECOND,
            width=8,
        ),
    ]


def _server() -> list[Panel]:
    def rate(selector: str) -> str:
        return f"rate({selector}[{RATE_INTERVAL}])"

    def each(title: str, description: str, query: str, unit: str, **options: float) -> Panel:
        return lines(
            title, description, {"{{instance}}": by("max", "instance", query)}, unit, width=8, **options
        )

    durations = by("sum", "le", rate(select(catalogue.INGEST_SECONDS, "_bucket")))
    requests = by("sum", "status", rate(select(catalogue.INGEST_REQUESTS)))
    job = matchers()
    releases = by("max", "instance, version", select(catalogue.BUILD_INFO))
    up = by("max", "instance", f"up{job}")
    return [
        rows(
            "Servers",
            "Up is 0 for one that missed the last scrape.",
            ["instance", "version"],
            [Column("Up", f"{releases} or on (instance) {up}", COUNT)],
            height=4,
        ),
        lines(
            "Requests with events",
            "By HTTP status. Clients retry 429 and 503, and halve the batch on 413.",
            {"{{status}}": requests},
            "reqps",
            width=8,
        ),
        lines(
            "Time to reply",
            "To a request with events, the write to disk included.",
            {f"p{own}": f"histogram_quantile({own / 100}, {durations}) >= 0" for own in (50, 99)},
            SECONDS,
            width=8,
        ),
        each(
            "Held events",
            "The share of limits.disk that the held ids take.",
            select(catalogue.HELD_SHARE),
            SHARE,
            limit=0.8,
        ),
        each("Memory", "Resident. Exported on Linux only.", f"process_resident_memory_bytes{job}", "bytes"),
        each("CPU", "In cores. Exported on Linux only.", rate(f"process_cpu_seconds_total{job}"), NUMBER),
        each(
            "Store", "Its size on disk. A server on Kafka has none.", select(catalogue.STORAGE_BYTES), "bytes"
        ),
        each(
            "Failed writes",
            "To the store, each second.",
            rate(select(catalogue.STORAGE_FAILURES)),
            PER_SECOND,
        ),
        each(
            "Scrape time",
            "Near the scrape timeout, the server will seem to be down.",
            f"scrape_duration_seconds{job}",
            SECONDS,
        ),
        each("Series", "In each scrape. 0 means that it failed.", f"scrape_samples_scraped{job}", COUNT),
        lines(
            "Age of the metrics",
            "0 unless there are more models than one scrape can compute. Alarms reach Prometheus this late.",
            {"oldest": f"max({current(catalogue.METRICS_AGE)})"},
            SECONDS,
            width=24,
        ),
    ]


def build() -> Dashboard:
    return assemble(
        "health",
        "Whether predictions and labels arrive, meet and are stored.",
        scope_variables(bases=()),
        {"Feeds": _feeds(), "Joining": _joins(), "Events not counted": _losses(), "Server": _server()},
    )
