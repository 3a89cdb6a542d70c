"""`scorewatch replay`."""

from typing import TYPE_CHECKING, Annotated

import typer

from scorewatch.cli.evaluate import (
    By,
    ChunkRows,
    Every,
    Html,
    ModelName,
    Settings,
    check_flags,
    model_in,
    write_page,
)
from scorewatch.cli.file_options import File, LabelFile, narrated, with_file_options
from scorewatch.cli.options import AsJson, print_json
from scorewatch.events import printable
from scorewatch.files.findings import counted
from scorewatch.files.options import FileOptions
from scorewatch.results import Alarm

if TYPE_CHECKING:
    from rich.console import Console

    from scorewatch.files.replay import Replay

_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}


@with_file_options
def replay(
    options: FileOptions,
    file: File,
    labels: LabelFile = None,
    step: Annotated[
        str | None,
        typer.Option(
            "--step", metavar="DURATION", help="How often to judge. Default: by the log's length, mostly 1d."
        ),
    ] = None,
    as_json: AsJson = False,
    html: Html = None,
    chunk: ChunkRows = None,
    every: Every = None,
    by: By = None,
    config: Settings = None,
    model: ModelName = None,
) -> None:
    """Play a log in time order, each label at its own time, and list the alarms that would have fired.

    It reads files as evaluate does, and notifies no one. --chunk, --every and --by shape the page of --html.
    """
    from rich.console import Console

    from scorewatch.cli.tables import print_warnings
    from scorewatch.config import duration_seconds
    from scorewatch.counts.steps import Step, read_step
    from scorewatch.files.evaluate import evaluate_log
    from scorewatch.files.playing import open_model
    from scorewatch.files.replay import check_has_times, replay_log

    sources = [file, *filter(None, [labels])]
    check_flags(sources, html, chunk, every)
    period = None if every is None else read_step(every, "--every")
    pace = None if step is None else Step(duration_seconds(step, "--step"))
    named = model_in(file, config, model)
    with (
        narrated(with_warnings=False) as findings,
        open_model(sources, options.with_segment(by), findings, *named) as (log, logged),
    ):
        check_has_times(log)
        evaluation = None
        if html:
            evaluation = evaluate_log(log, logged, chunk_rows=chunk, step=period, by=by, for_page=True)
        found = replay_log(log, logged, pace, evaluation.recording if evaluation else None)
        if html and evaluation:
            write_page(evaluation, found, html)
    if html:
        typer.echo(printable(f"Wrote {html}"), err=True)
    print_warnings(found.warnings, Console(stderr=True))
    if as_json:
        found.notes += findings.lines()
        print_json(found.to_dict())
    else:
        _print(found, Console())


def _print(found: "Replay", console: "Console") -> None:
    from scorewatch.cli.tables import plain_text, print_table

    form = "%Y-%m-%d" + (" %H:%M" if found.step % _UNITS["d"] else "")
    unit = next(name for name, seconds in _UNITS.items() if found.step % seconds == 0)
    title = (
        f"  {found.start:{form}} to {found.end:{form}} UTC, judged every {found.step // _UNITS[unit]}{unit}"
    )
    console.print(plain_text(found.model, "bold") + plain_text(title, "not bold dim"), soft_wrap=True)
    played = (
        f"{counted(found.counts['predictions'], 'prediction')} and {counted(found.counts['labels'], 'label')}"
    )
    fired = counted(len(found.incidents), "alarm") if found.incidents else "No alarm"
    console.print(plain_text(f"{fired} would have fired, on {played}."), soft_wrap=True)
    rows = [
        [
            f"{number}. {own.alarm.kind}",
            f"{own.alarm.since:{form}}",
            f"{own.fired.time:{form}}",
            f"{own.ended.time:{form}}" if own.ended else "not yet",
            _place(own.alarm),
            own.feature or "",
        ]
        for number, own in enumerate(found.incidents, 1)
    ]
    print_table(console, ["alarm", "since", "fired", "ended", "where", "feature"], rows)
    lines = [
        plain_text(f"{number}. {event.time:{form}} {event.status}: {event.alarm.message}")
        for number, own in enumerate(found.incidents, 1)
        for event in own.events
        if event is not own.ended
    ]
    notes = [plain_text(f"Note: {note}", "dim") for note in found.notes]
    for group in filter(None, (lines, notes)):
        console.print()
        for line in group:
            console.print(line, soft_wrap=True)


def _place(alarm: Alarm) -> str:
    parts = [f"{name}={value}" for name, value in (alarm.segment or {}).items()]
    parts += [f"rule {alarm.rule}"] * (alarm.rule is not None)
    parts += [f"class {alarm.class_name}"] * (alarm.class_name is not None)
    parts += [f"version {alarm.version}"] * (alarm.version not in (None, "default"))
    return ", ".join(parts) or "overall"
