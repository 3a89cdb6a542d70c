"""What `evaluate` and `send` share: their flags, their progress bar, and what they say about a file."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import Annotated, Any

import typer

from scorewatch.events import MAX_RANKING_LENGTH, printable
from scorewatch.files.findings import Findings, Progress
from scorewatch.files.options import FileOptions

File = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help="CSV, TSV, JSON, JSON Lines, Parquet, Excel or a TREC run, or a folder of parts; - for stdin.",
    ),
]
LabelFile = Annotated[
    str | None, typer.Option("--labels", metavar="FILE", help="A second file with the labels, joined by id.")
]


_ScoreType = StrEnum("_ScoreType", "probability raw")
_DateOrder = StrEnum("_DateOrder", "dmy mdy ymd")
_Decimal = StrEnum("_Decimal", "point comma")


def _flag(name: str, text: str, metavar: str | None = "COLUMN") -> Any:
    return typer.Option(name, help=text, metavar=metavar, show_default=False)


def _options(
    id: Annotated[
        list[str] | None,
        _flag("--id", "The prediction's id, or a ranking's query. Repeat for a key of several."),
    ] = None,
    label_id: Annotated[
        list[str] | None, _flag("--label-id", "The same id, as the --labels file names it.")
    ] = None,
    score: Annotated[str | None, _flag("--score", "The score, or a list or mapping of class scores.")] = None,
    score_prefix: Annotated[
        str | None, _flag("--score-prefix", "What the names of one score column a class start with.", "TEXT")
    ] = None,
    classes: Annotated[
        str | None,
        _flag("--classes", "The classes of a list of scores. If no column, names such as cat,dog."),
    ] = None,
    predicted: Annotated[str | None, _flag("--predicted", "The predicted class, or a ranked list.")] = None,
    value: Annotated[str | None, _flag("--value", "The number that a regression model predicted.")] = None,
    label: Annotated[str | None, _flag("--label", "The true class or number, or the relevance.")] = None,
    timestamp: Annotated[str | None, _flag("--timestamp", "When the prediction was made.")] = None,
    label_timestamp: Annotated[str | None, _flag("--label-timestamp", "When the label came.")] = None,
    version: Annotated[
        str | None, _flag("--model-version", "The model's version. If no column, the version of every row.")
    ] = None,
    segments: Annotated[
        list[str] | None, _flag("--segment", "A column to slice by. Repeat for more.")
    ] = None,
    features: Annotated[
        list[str] | None,
        _flag("--feature", "An input of the model, or a pattern such as 'x_*'. Repeat for more."),
    ] = None,
    item: Annotated[str | None, _flag("--item", "The item, in a ranking with one row an item.")] = None,
    rank: Annotated[str | None, _flag("--rank", "The item's rank, lowest first.")] = None,
    positive: Annotated[
        str | None, _flag("--positive", "The class that a high score stands for.", "CLASS")
    ] = None,
    threshold: Annotated[
        float | None,
        _flag("--threshold", "The lowest positive score. 0.5 for probabilities.", "NUMBER"),
    ] = None,
    score_type: Annotated[
        _ScoreType | None, _flag("--score-type", "raw for logits and points.", None)
    ] = None,
    k: Annotated[list[str] | None, _flag("--k", "The cut-offs, 1,5,10 by default.", "K,...")] = None,
    date_order: Annotated[_DateOrder | None, _flag("--date-order", "How to read 01/02/2026.", None)] = None,
    decimal: Annotated[_Decimal | None, _flag("--decimal", "The decimal mark.", None)] = None,
    encoding: Annotated[str | None, _flag("--encoding", "Such as cp1252 or gb18030.", "NAME")] = None,
    sheets: Annotated[
        list[str] | None, _flag("--sheet", "The sheet of a workbook. A second is for --labels.", "NAME")
    ] = None,
) -> FileOptions:
    given = dict(locals())
    if score and score_prefix:
        raise typer.BadParameter("give --score or --score-prefix, not both")
    if value and {score, score_prefix, predicted} - {None, "", value}:
        raise typer.BadParameter("--value is a model's only output: leave out --score and --predicted")
    given |= {name: value.value for name, value in given.items() if isinstance(value, StrEnum)}
    given |= {name: tuple(given[name] or ()) for name in ("id", "label_id", "segments", "features", "sheets")}
    given["k"] = _cutoffs(k or [])
    return FileOptions(**given)


def _cutoffs(given: list[str]) -> tuple[int, ...]:
    parts = ",".join(given).replace(",", " ").split()
    if not all(part.isdecimal() and len(part) < 9 and 1 <= int(part) <= MAX_RANKING_LENGTH for part in parts):
        raise typer.BadParameter(f"give whole numbers from 1 to {MAX_RANKING_LENGTH}", param_hint="--k")
    return tuple(sorted(set(map(int, parts))))


def with_file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the shared flags in place of the command's `options` parameter."""
    shared = inspect.signature(_options).parameters
    own = [each for each in inspect.signature(command).parameters.values() if each.name != "options"]
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared.values())]

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        options = _options(**{name: arguments.pop(name) for name in shared})
        command(options=options, **arguments)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


@contextmanager
def narrated(*, with_warnings: bool) -> Iterator[tuple[Findings, Progress]]:
    """Show a progress bar, then what was found, also after a failure. All of it goes to standard error."""
    from rich.console import Console
    from rich.progress import Progress as Bar

    from scorewatch.cli.tables import print_warnings

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    findings = Findings()
    if with_warnings:
        findings.on_warning = lambda warning: print_warnings([warning], console)
    try:
        with Bar(console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task("Reading", total=None)
            yield findings, lambda done, total: bar.update(task, completed=done, total=total)
    finally:
        for line in findings.taken:
            console.print(printable(line), style="dim")
        for line in findings.notes + findings.refusal_lines():
            console.print(printable(line), style="yellow")
