"""`scorewatch explain`, `compare`, `export` and `erase`: the commands on kept rows."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from scorewatch.cli.file_options import LabelFile, narrated, with_file_options
from scorewatch.cli.options import ServerUrl
from scorewatch.errors import InvalidQuery
from scorewatch.events import epoch_milliseconds, iso, printable, shown
from scorewatch.events.queries import read_segments
from scorewatch.files.options import FileOptions
from scorewatch.results import Comparison, Explanation

if TYPE_CHECKING:
    from scorewatch.files.investigate import LoadedLog
    from scorewatch.sdk.client import Client

_MOST_FEATURES_SHOWN = 10

Model = Annotated[str, typer.Argument(metavar="MODEL")]
Source = Annotated[str, typer.Argument(metavar="MODEL|FILE")]
Window = Annotated[str | None, typer.Option(help="Such as 24h.")]
Moment = Annotated[str | None, typer.Option(help="ISO 8601, or epoch seconds.")]
Version = Annotated[str | None, typer.Option("--model-version", help="Default: all versions, pooled.")]
Segments = Annotated[
    list[str] | None, typer.Option("--segment", metavar="NAME:VALUE", help="May be repeated.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")]


@contextmanager
def _client(url: str | None) -> Iterator["Client"]:
    from scorewatch.sdk.client import Client

    with Client(url) as client:
        yield client


def _filters(
    window: str | None, start: str | None, end: str | None, segments: list[str] | None
) -> dict[str, Any]:
    return {"window": window, "start": start, "end": end, "segments": read_segments(segments or [])}


def _log_file(source: str, window: str | None, start: str | None, end: str | None) -> "LoadedLog | None":
    """None if `source` names a model. A folder of parts needs a slash, as a model may share its name."""
    if not (source == "-" or os.path.isfile(source) or (os.path.isdir(source) and os.sep in source)):  # noqa: PTH112, PTH113
        return None
    from scorewatch.files.investigate import LoadedLog

    if window:
        raise typer.BadParameter("a file has no now: give --start and --end", param_hint="--window")
    since, until = (
        None if time is None else epoch_milliseconds(time, "--start or --end") for time in (start, end)
    )
    return LoadedLog(
        Path(source).name.split(".")[0].encode(errors="replace").decode() or "model", since, until
    )


@with_file_options
def explain(
    options: FileOptions,
    source: Source,
    window: Window = None,
    start: Moment = None,
    end: Moment = None,
    labels: LabelFile = None,
    as_json: AsJson = False,
    url: ServerUrl = None,
) -> None:
    """Name the feature that most likely moved the score, and where the extra errors lie.

    For a model that keeps rows, it covers the time since its alarm began unless given a range.
    --model-version V and --segment NAME:VALUE narrow it.

    For a log file, the rows before --start, or the earlier half, are the reference. It needs --feature.
    """
    if log := _log_file(source, window, start, end):
        with narrated(with_warnings=True) as (findings, progress):
            found = log.explain([source, *filter(None, [labels])], options, findings, progress)
    else:
        with _client(url) as client:
            filters = _filters(window, start, end, list(options.segments))
            found = client.explain(source, version=options.version, **filters)
    print_explanation(found, as_json)


@with_file_options
def compare(
    options: FileOptions,
    source: Source,
    a: Annotated[str, typer.Argument(metavar="A", help="The version to compare with.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The challenger.")],
    window: Window = None,
    start: Moment = None,
    end: Moment = None,
    labels: LabelFile = None,
    as_json: AsJson = False,
    url: ServerUrl = None,
) -> None:
    """Compare two versions on the ids that both scored, in a model that keeps rows or in a log file.

    For a model, --segment NAME:VALUE narrows it.
    """
    if log := _log_file(source, window, start, end):
        with narrated(with_warnings=True) as (findings, progress):
            found = log.compare(a, b, [source, *filter(None, [labels])], options, findings, progress)
    else:
        with _client(url) as client:
            found = client.compare(source, a, b, **_filters(window, start, end, list(options.segments)))
    print_comparison(found, as_json)


def export(
    model: Model,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A file whose name ends in .csv or .parquet.")],
    outcome: Annotated[str | None, typer.Option(help="Such as fn, fp or unlabelled. Default: all.")] = None,
    window: Window = None,
    start: Moment = None,
    end: Moment = None,
    version: Version = None,
    segments: Segments = None,
    url: ServerUrl = None,
) -> None:
    """Save a model's kept rows, with their features and labels."""
    with _client(url) as client:
        try:
            client.export(
                model, out, outcome=outcome, version=version, **_filters(window, start, end, segments)
            )
        except OSError as error:
            raise InvalidQuery(f"cannot write {out}: {error.strerror}") from None
    print(printable(f"Saved {out} ({out.stat().st_size / 1e6:,.1f} MB)."))


def erase(
    model: Model,
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="Or - to read one a line from stdin.")],
    url: ServerUrl = None,
) -> None:
    """Remove some ids' kept rows from the server's disk. The counts stay."""
    if ids == ["-"]:
        ids = list(filter(None, sys.stdin.read().removeprefix("\ufeff").splitlines()))
    with _client(url) as client:
        print(printable(f"Rows erased from {shown(model)}: {client.erase(model, ids):,}."))


def print_explanation(found: Explanation, as_json: bool) -> None:
    if as_json:
        print(json.dumps(found.to_dict(), indent=2))
        return
    periods = ((found.start, found.end), (found.reference_start, found.reference_end))
    ranges = [
        f"{iso(start.timestamp())} to {iso(end.timestamp())}" for start, end in periods if start and end
    ]
    lines = [f"{found.model}: {', against '.join(ranges)}".removesuffix(": ")]
    if features := found.features[:_MOST_FEATURES_SHOWN]:
        width = min(max(len(name) for name in ("feature", *(own.name for own in features))), 30)
        lines += ["", f"{'feature':{width}}  {'impact':>9}  what changed"]
        for own in features:
            impact = (
                "undefined"
                if own.impact is None
                else f"{own.impact:.4f}"
                if own.impact < 100
                else f"{own.impact:.4g}"
            )
            lines.append(f"{own.name:{width}}  {impact:>9}  {own.change}")
        if more := len(found.features) - len(features):
            lines.append(f"and {more} more; --json lists them all")
    if found.slices:
        lines += ["", "Where the extra errors lie:", *(f"  {own.message}" for own in found.slices)]
    print("\n".join(map(printable, [*lines, *([""] if found.notes else []), *found.notes])))


def print_comparison(found: Comparison, as_json: bool) -> None:
    from rich.console import Console

    from scorewatch.cli.tables import print_table

    if as_json:
        print(json.dumps(found.to_dict(), indent=2))
        return
    print(
        printable(f"{found.model}: both versions scored {found.count:,} ids; {found.labelled:,} are compared")
    )
    rows = [
        [
            name,
            *(f"{value:.4g}" for value in values),
            f"{metric.value:+.3g}",
            "" if metric.low is None else f"{metric.low:+.3g} to {metric.high:+.3g}",
            f"{found.p_values[name]:.2g}" if name in found.p_values else "",
        ]
        for name, metric in found.metrics.items()
        if (values := found.values.get(name))
    ]
    print_table(Console(), ["metric", found.a, found.b, "difference", "95% interval", "p"], rows)
    for note in found.notes:
        print(printable(note))
