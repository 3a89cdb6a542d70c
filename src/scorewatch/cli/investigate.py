"""`scorewatch explain`, `compare`, `export` and `erase`: the commands on kept rows."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scorewatch.cli import options as shared
from scorewatch.cli.file_options import LabelFile, narrated, stem_of, with_file_options
from scorewatch.cli.options import AsJson, Model, Moment, Segments, ServerUrl, Version, Window
from scorewatch.errors import InvalidQuery
from scorewatch.events import epoch_milliseconds, iso, printable, shown
from scorewatch.files.findings import Findings
from scorewatch.files.options import FileOptions
from scorewatch.results import Comparison, Explanation

if TYPE_CHECKING:
    from scorewatch.files.investigate import LoadedLog

_MOST_FEATURES_SHOWN = 10

Source = Annotated[str, typer.Argument(metavar="MODEL|FILE")]


def _is_a_log(source: str) -> bool:
    """A folder of parts needs a slash, as a model may share its name."""
    return source == "-" or os.path.isfile(source) or (os.path.isdir(source) and os.sep in source)  # noqa: PTH112, PTH113


def _log(
    sources: list[str | None],
    options: FileOptions,
    findings: Findings,
    window: str | None,
    *period: str | None,
) -> "LoadedLog":
    from scorewatch.files.investigate import LoadedLog

    if window:
        raise typer.BadParameter("a file has no now: give --start and --end", param_hint="--window")
    start, end = (None if time is None else epoch_milliseconds(time, "--start or --end") for time in period)
    files = list(filter(None, sources))
    return LoadedLog(files, options, findings, stem_of(files[0]), start, end)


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
    if _is_a_log(source):
        with narrated(with_warnings=True) as findings:
            found = _log([source, labels], options, findings, window, start, end).explain()
    else:
        with shared.client_of(url) as client:
            filters = shared.filters(window, start, end, options.segments)
            found = client.explain(source, version=options.version, **filters)
    if as_json:
        shared.print_json(found.to_dict())
    else:
        _print_explanation(found)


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
    if _is_a_log(source):
        with narrated(with_warnings=True) as findings:
            found = _log([source, labels], options, findings, window, start, end).compare(a, b)
    else:
        with shared.client_of(url) as client:
            found = client.compare(source, a, b, **shared.filters(window, start, end, options.segments))
    if as_json:
        shared.print_json(found.to_dict())
    else:
        _print_comparison(found)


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
    from rich.filesize import decimal

    filters = shared.filters(window, start, end, segments)
    with shared.client_of(url) as client:
        try:
            client.export(model, out, outcome=outcome, version=version, **filters)
        except OSError as error:
            raise InvalidQuery(f"cannot write {out}: {error.strerror}") from None
    print(printable(f"Saved {out} ({decimal(out.stat().st_size)})."))


def erase(
    model: Model,
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="Or - to read one a line from stdin.")],
    url: ServerUrl = None,
) -> None:
    """Remove some ids' kept rows from the server's disk. The counts stay."""
    if ids == ["-"]:
        ids = list(filter(None, sys.stdin.read().removeprefix("\ufeff").splitlines()))
    with shared.client_of(url) as client:
        print(printable(f"Rows erased from {shown(model)}: {client.erase(model, ids):,}."))


def _impact(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.4f}" if value < 100 else f"{value:.4g}"


def _print_explanation(found: Explanation) -> None:
    periods = ((found.start, found.end), (found.reference_start, found.reference_end))
    ranges = [
        f"{iso(start.timestamp())} to {iso(end.timestamp())}" for start, end in periods if start and end
    ]
    lines = [f"{found.model}: {', against '.join(ranges)}".removesuffix(": ")]
    if features := found.features[:_MOST_FEATURES_SHOWN]:
        width = min(max(len(name) for name in ("feature", *(own.name for own in features))), 30)
        lines += ["", f"{'feature':{width}}  {'impact':>9}  what changed"]
        lines += [f"{own.name:{width}}  {_impact(own.impact):>9}  {own.change}" for own in features]
        if more := len(found.features) - len(features):
            lines.append(f"and {more} more; --json lists them all")
    if found.slices:
        lines += ["", "Where the extra errors lie:", *(f"  {own.message}" for own in found.slices)]
    print("\n".join(map(printable, [*lines, *([""] if found.notes else []), *found.notes])))


def _print_comparison(found: Comparison) -> None:
    from rich.console import Console

    from scorewatch.cli.tables import print_table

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
