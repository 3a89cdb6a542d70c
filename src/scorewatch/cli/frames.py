"""`scorewatch.evaluate`: the command of that name, called from Python on a data frame."""

import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from rich.console import Console

from scorewatch.cli.evaluate import model_in, print_evaluation, write_page
from scorewatch.cli.file_options import FLAGS
from scorewatch.config import ConfigSource
from scorewatch.counts.steps import read_step
from scorewatch.events import class_name, printable
from scorewatch.files.evaluate import FileReport, evaluate_log
from scorewatch.files.findings import FileError, Findings
from scorewatch.files.options import FileOptions
from scorewatch.files.playing import open_model
from scorewatch.results import Report

# Each flag as a keyword, and the option that it sets.
_KEYWORDS = {flag.name[2:].replace("-", "_"): name for name, flag in FLAGS.items()}


class Evaluation(Report, frozen=True, kw_only=True, dict=True):
    """A report with those of its parts. It prints as the command's tables."""

    chunks: list[Report] = []
    segments: dict[str, dict[str, Report]] = {}
    by_version: dict[str, Report] = {}

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write the page that `--html` does."""
        found: FileReport = vars(self)["found"]
        write_page(found, found.replay(), Path(path))

    def __str__(self) -> str:
        found: FileReport = vars(self)["found"]
        text = io.StringIO()
        print_evaluation(found, Console(file=text, force_jupyter=False), vars(self)["chunk_header"])
        told = [*found.findings.taken, *found.findings.lines()]
        return "\n".join([text.getvalue(), *map(printable, told)])

    __repr__ = __str__


def evaluate(
    frame: Any,
    *,
    labels: Any = None,
    chunk: int | None = None,
    every: str | None = None,
    by: str | None = None,
    html: str | os.PathLike[str] | None = None,
    config: ConfigSource = None,
    model: str | None = None,
    **flags: Any,
) -> Evaluation:
    """Report on a pandas, polars or Arrow table of any age, or on a file. `labels` is a second one.

    The keywords are the flags of `scorewatch evaluate`, and one that may be repeated takes a list.

    >>> import pandas as pd
    >>> rows = pd.DataFrame({"risk": [0.9, 0.2, 0.4], "fraud": [1, 0, 1]})
    >>> evaluate(rows, score="risk", label="fraud").metrics["recall"].value
    0.5
    """
    if chunk is not None and (every or chunk < 1):
        raise FileError("give either chunk, as 1 or more rows, or every")
    sources = [
        os.fspath(each) if isinstance(each, os.PathLike) else each
        for each in (frame, labels)
        if each is not None
    ]
    by, step = None if by is None else str(by), None if every is None else read_step(every, "every")
    try:
        options = _options(flags).with_segment(by)
        with open_model(sources, options, Findings(), *model_in("-", config, model)) as opened:
            found = evaluate_log(*opened, chunk_rows=chunk, step=step, by=by, for_page=True)
    except FileError as error:
        hint = ". In Python, a flag such as --label-id is the keyword label_id" * ("--" in str(error))
        raise FileError(f"{str(error).rstrip('.')}{hint}") from None
    header = "rows" if chunk else "from (UTC)" if every else None
    result = Evaluation(
        **msgspec.structs.asdict(msgspec.structs.replace(found.report, notes=found.notes)),
        chunks=[each.report for each in found.chunks if header],
        segments=found.segments,
        by_version=found.by_version,
    )
    vars(result).update(found=found, chunk_header=header)
    if html:
        result.save_html(html)
    return result


def _options(flags: dict[str, Any]) -> FileOptions:
    given: dict[str, Any] = {}
    for keyword, value in flags.items():
        if (name := _KEYWORDS.get(keyword)) is None:
            raise TypeError(f"evaluate() has no keyword {keyword!r}: use one of {', '.join(_KEYWORDS)}")
        if value is None:
            continue
        values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        if name == "k":
            given[name] = tuple(sorted(map(int, values)))
        elif FLAGS[name].is_repeated:
            given[name] = tuple(map(str, values))
        elif name in ("classes", "positive", "label_value") and values != [""]:
            given[name] = ",".join(class_name(each, name) for each in values)
        else:
            given[name] = float(value) if FLAGS[name].shape is float else str(value)
    try:
        return msgspec.convert(given, FileOptions)
    except msgspec.ValidationError as error:
        raise FileError(str(error).replace("$.", "")) from None
