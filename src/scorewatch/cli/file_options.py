"""What the commands on files share: their flags, their progress bar, and what they say about a file."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args

import typer

from scorewatch.events import FIELDS, MAX_RANKING_LENGTH, printable
from scorewatch.files.findings import FileError, Findings
from scorewatch.files.options import BlankTags, DateOrder, Decimal, FileOptions, ScoreType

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


class Flag(NamedTuple):
    name: str
    help: str
    metavar: str | None = "COLUMN"
    shape: Any = str

    @property
    def is_repeated(self) -> bool:
        return bool(self.shape == list[str])


def _choice(name: str, help: str, values: Any) -> Flag:
    return Flag(name, help, None, StrEnum("Choice", get_args(values)))


# By the name that FileOptions has for it. Those of the events' fields come first.
FLAGS = {
    f"label_{name}" if kind == "labels" and name in FIELDS["predictions"] else name: Flag(
        field.flag, field.help, shape=list[str] if field.form in ("id", "segments", "features") else str
    )
    for kind, fields in FIELDS.items()
    for name, field in fields.items()
    if field.flag
} | {
    "score_prefix": Flag("--score-prefix", "What the names of one score column a class start with.", "TEXT"),
    "classes": Flag("--classes", "The classes of a list of scores. If no column, names such as cat,dog."),
    "label_value": Flag(
        "--label-value", "The label of every row, in a table that lists only one class.", "CLASS"
    ),
    "blank_tags": _choice("--blank-tags", "What an empty cell of tags means.", BlankTags),
    "item": Flag("--item", "The item, in a ranking with one row an item."),
    "rank": Flag("--rank", "The item's rank, lowest first."),
    "positive": Flag("--positive", "The class that a high score stands for.", "CLASS"),
    "threshold": Flag("--threshold", "The lowest positive score. 0.5 for probabilities.", "NUMBER", float),
    "score_type": _choice("--score-type", "raw for logits and points.", ScoreType),
    "k": Flag("--k", "The cut-offs, 1,5,10 by default.", "K,...", list[str]),
    "date_order": _choice("--date-order", "How to read 01/02/2026.", DateOrder),
    "decimal": _choice("--decimal", "The decimal mark.", Decimal),
    "encoding": Flag("--encoding", "Such as cp1252 or gb18030.", "NAME"),
    "sheets": Flag("--sheet", "The sheet of a workbook. A second is for --labels.", "NAME", list[str]),
}


def _options(given: dict[str, Any]) -> FileOptions:
    given |= {name: value.value for name, value in given.items() if isinstance(value, StrEnum)}
    given |= {name: tuple(given[name] or ()) for name, flag in FLAGS.items() if flag.is_repeated}
    given["k"] = _cutoffs(given["k"])
    try:
        return FileOptions(**given)
    except FileError as error:
        raise typer.BadParameter(str(error)) from None


def _cutoffs(given: tuple[str, ...]) -> tuple[int, ...]:
    parts = ",".join(given).replace(",", " ").split()
    if not all(part.isdecimal() and len(part) < 9 and 1 <= int(part) <= MAX_RANKING_LENGTH for part in parts):
        raise typer.BadParameter(f"give whole numbers from 1 to {MAX_RANKING_LENGTH}", param_hint="--k")
    return tuple(sorted(set(map(int, parts))))


def with_file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the shared flags in place of the command's `options` parameter."""
    own = inspect.signature(command).parameters.values()
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in own if each.name != "options"]
    for name, flag in FLAGS.items():
        option = typer.Option(flag.name, help=flag.help, metavar=flag.metavar, show_default=False)
        shape = Annotated[flag.shape | None, option]  # type: ignore[name-defined]
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=shape)
        )

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        options = _options({name: arguments.pop(name) for name in FLAGS})
        command(options=options, **arguments)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def stem_of(file: str) -> str:
    """The name of a log's model, if none is given."""
    stem = Path(file).name.split(".")[0].encode(errors="replace").decode()
    return "model" if stem in ("", "-") else stem


@contextmanager
def narrated(*, with_warnings: bool) -> Iterator[Findings]:
    """Show a progress bar, then what was found, also after a failure. All of it goes to standard error."""
    from rich.console import Console
    from rich.progress import Progress

    from scorewatch.cli.tables import print_warnings

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    findings = Findings()
    if with_warnings:
        findings.on_warning = lambda warning: print_warnings([warning], console)
    try:
        with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task("Reading", total=None)
            findings.progress = lambda what, done, of: bar.update(
                task, description=what, completed=done, total=of
            )
            yield findings
    finally:
        for line in findings.taken:
            console.print(printable(line), style="dim")
        for line in findings.lines():
            console.print(printable(line), style="yellow")
