"""`scorewatch evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scorewatch.cli.file_options import File, LabelFile, narrated, stem_of, with_file_options
from scorewatch.cli.options import AsJson, print_json
from scorewatch.config import Config, ConfigSource, load_config
from scorewatch.errors import ConfigError
from scorewatch.events import model_name, printable, shown
from scorewatch.files.findings import FileError
from scorewatch.files.options import FileOptions
from scorewatch.results import Report

if TYPE_CHECKING:
    from rich.console import Console

    from scorewatch.files.evaluate import FileReport
    from scorewatch.files.replay import Replay

_DRIFT_COLUMNS = ("impact", "psi", "missing_rate")


ChunkRows = Annotated[
    int | None,
    typer.Option("--chunk", min=1, metavar="ROWS", help="Also report on each run of so many rows."),
]
Every = Annotated[
    str | None,
    typer.Option("--every", metavar="PERIOD", help="Also report on each period, such as 1d or 1mo."),
]
By = Annotated[
    str | None, typer.Option("--by", metavar="COLUMN", help="Compare its values, with each rate's ratio.")
]
Html = Annotated[
    Path | None,
    typer.Option("--html", metavar="OUT", dir_okay=False, help="Also write a page that opens offline."),
]
Settings = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="A server's TOML file, to use its settings.")
]
ModelName = Annotated[
    str | None, typer.Option("--model", metavar="NAME", help="The model's name, in --config and the report.")
]


@with_file_options
def evaluate(
    options: FileOptions,
    file: File,
    labels: LabelFile = None,
    chunk: ChunkRows = None,
    every: Every = None,
    by: By = None,
    as_json: AsJson = False,
    html: Html = None,
    config: Settings = None,
    model: ModelName = None,
) -> None:
    """Report on a log file of predictions and labels, with no server.

    Columns are found by their usual names. A flag names another, and '' names none.
    """
    from rich.console import Console

    from scorewatch.cli.tables import print_warnings
    from scorewatch.counts.steps import read_step
    from scorewatch.files.evaluate import evaluate_log
    from scorewatch.files.playing import open_model

    sources = [file, *filter(None, [labels])]
    check_flags(sources, html, chunk, every)
    step = None if every is None else read_step(every, "--every")
    with narrated(with_warnings=False) as findings:
        with open_model(
            sources, options.with_segment(by), findings, *model_in(file, config, model)
        ) as opened:
            evaluation = evaluate_log(*opened, chunk_rows=chunk, step=step, by=by, for_page=bool(html))
        # Before anything is printed, which ends the command if its reader has gone, as in `| head`.
        if html:
            write_page(evaluation, evaluation.replay(), html)
    if html:
        typer.echo(printable(f"Wrote {html}"), err=True)
    if as_json:
        print_warnings(evaluation.report.warnings, Console(stderr=True))
        print_json(evaluation.to_dict(with_chunks=bool(chunk or every)))
    else:
        print_evaluation(evaluation, Console(), "rows" if chunk else "from (UTC)" if every else None)


def check_flags(sources: list[str], html: Path | None, chunk: int | None, every: str | None) -> None:
    if chunk and every:
        raise typer.BadParameter("give --chunk or --every, not both")
    if html and html.exists() and any(Path(each).exists() and html.samefile(each) for each in sources):
        raise typer.BadParameter("that would overwrite the log: name another file", param_hint="--html")


def write_page(evaluation: "FileReport", replay: "Replay | None", path: Path) -> None:
    from scorewatch.page.report import render_report

    page = render_report(evaluation, replay)
    try:
        path.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise FileError(f"cannot write {path} ({error.strerror}): give --html another path") from None


def model_in(file: str, config: ConfigSource, model: str | None) -> tuple[str, Config]:
    """The model's name, and the settings."""
    name = None if model is None else model_name(model)
    if config is None:
        return name or stem_of(file), Config()
    settings = load_config(config)
    models = settings.models
    if settings == Config():
        raise ConfigError(
            f"{config} has no model's settings: add a table such as [models.NAME], or leave out --config"
        )
    name = name or (next(iter(models)) if len(models) == 1 else "")
    if not models or (settings.defaults and name):
        return name or "model", settings
    if name not in models:
        raise ConfigError(f"{config} has the models {shown(list(models))}: name one with --model")
    return name, settings


def print_evaluation(evaluation: "FileReport", console: "Console", chunk_header: str | None) -> None:
    from scorewatch.cli.tables import number, print_report, print_table
    from scorewatch.tasks.registry import task_of

    report, task = evaluation.report, task_of(evaluation.snapshot)
    print_report(report, console)
    assert task
    wanted = {*task.headline_metrics, *(spec.name for spec in task.metrics if spec.by_segment)}
    metrics = [name for name, metric in report.metrics.items() if name in wanted and metric.value is not None]
    groups = [("version", list(evaluation.by_version.items()))]
    groups += [(name, list(reports.items())) for name, reports in evaluation.segments.items()]
    groups += (
        [(chunk_header, [(each.title, each.report) for each in evaluation.chunks])] if chunk_header else []
    )
    for header, reports in groups:
        rows = [
            [title, f"{own.counts['labelled'] + own.counts['defaulted']:,}"]
            + [number(own.metrics[name].value) for name in metrics]
            for title, own in reports
        ]
        print_table(console, [header, "labelled", *metrics], rows)
    if chunk_header:
        moved = [[each.title, *own] for each in evaluation.chunks if (own := _most_moved(each.report))]
        caption = "Each chunk's feature of the highest impact, against the first chunk; --json has all."
        headers = [chunk_header, "feature", *_DRIFT_COLUMNS]
        print_table(console, headers, moved, caption if moved else "")


def _most_moved(report: Report) -> list[str]:
    from scorewatch.cli.tables import number

    values = {name: [own[key].value for key in _DRIFT_COLUMNS] for name, own in report.features.items()}
    compared = [name for name, own in values.items() if own[:2] != [None, None]]
    name = max(compared, key=lambda name: [value or 0 for value in values[name]], default=None)
    return [] if name is None else [name, *map(number, values[name])]
