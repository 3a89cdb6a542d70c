"""What the commands on files share: their flags, their progress bar, and what they say about a file."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import Annotated, Any

import typer

from scorewatch.events import FIELDS, MAX_RANKING_LENGTH, printable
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
_BlankTags = StrEnum("_BlankTags", "none unknown")
_Decimal = StrEnum("_Decimal", "point comma")


def _flag(name: str, text: str, metavar: str | None = "COLUMN") -> Any:
    return typer.Option(name, help=text, metavar=metavar, show_default=False)


# By the name that FileOptions has for it, each field whose column a flag can name.
_COLUMNS = {
    f"label_{name}" if kind == "labels" and name in FIELDS["predictions"] else name: field
    for kind, fields in FIELDS.items()
    for name, field in fields.items()
    if field.flag
}
_REPEATED = [name for name, field in _COLUMNS.items() if field.form in ("id", "segments", "features")]


def _column_flags() -> Iterator[inspect.Parameter]:
    for name, field in _COLUMNS.items():
        shape = list[str] | None if name in _REPEATED else str | None
        flag = Annotated[shape, _flag(field.flag, field.help)]  # type: ignore[valid-type]
        yield inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=flag)


def _options(
    columns: dict[str, Any],
    score_prefix: Annotated[
        str | None, _flag("--score-prefix", "What the names of one score column a class start with.", "TEXT")
    ] = None,
    classes: Annotated[
        str | None,
        _flag("--classes", "The classes of a list of scores. If no column, names such as cat,dog."),
    ] = None,
    label_value: Annotated[
        str | None,
        _flag("--label-value", "The label of every row, in a table that lists only one class.", "CLASS"),
    ] = None,
    blank_tags: Annotated[
        _BlankTags | None, _flag("--blank-tags", "What an empty cell of tags means.", None)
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
    given = dict(locals()) | columns
    del given["columns"]
    score, predicted, value = (columns[name] for name in ("score", "predicted", "value"))
    if score and score_prefix:
        raise typer.BadParameter("give --score or --score-prefix, not both")
    if value and {score, score_prefix, predicted} - {None, "", value}:
        raise typer.BadParameter("--value is a model's only output: leave out --score and --predicted")
    given |= {name: value.value for name, value in given.items() if isinstance(value, StrEnum)}
    given |= {name: tuple(given[name] or ()) for name in (*_REPEATED, "sheets")}
    given["k"] = _cutoffs(k or [])
    return FileOptions(**given)


def _cutoffs(given: list[str]) -> tuple[int, ...]:
    parts = ",".join(given).replace(",", " ").split()
    if not all(part.isdecimal() and len(part) < 9 and 1 <= int(part) <= MAX_RANKING_LENGTH for part in parts):
        raise typer.BadParameter(f"give whole numbers from 1 to {MAX_RANKING_LENGTH}", param_hint="--k")
    return tuple(sorted(set(map(int, parts))))


def with_file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the shared flags in place of the command's `options` parameter."""
    _, *shared = inspect.signature(_options).parameters.values()
    own = [each for each in inspect.signature(command).parameters.values() if each.name != "options"]
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *_column_flags(), *shared)]

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        columns = {name: arguments.pop(name) for name in _COLUMNS}
        options = _options(columns, **{each.name: arguments.pop(each.name) for each in shared})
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
            yield (
                findings,
                lambda what, done, total: bar.update(task, description=what, completed=done, total=total),
            )
    finally:
        for line in findings.taken:
            console.print(printable(line), style="dim")
        for line in findings.notes + findings.refusal_lines():
            console.print(printable(line), style="yellow")
