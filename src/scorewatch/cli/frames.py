"""`scorewatch.evaluate`: the command of that name, called from Python on a data frame."""

import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from rich.console import Console

from scorewatch.cli.evaluate import model_in, print_evaluation, write_page
from scorewatch.config import ConfigSource
from scorewatch.counts.steps import read_step
from scorewatch.events import class_name, printable
from scorewatch.files.evaluate import FileReport, evaluate_log
from scorewatch.files.findings import FileError, Findings
from scorewatch.files.options import FileOptions
from scorewatch.files.playing import open_model
from scorewatch.results import Report

# The flags that may be repeated, and the options that they set.
_REPEATED = {
    "id": "id",
    "label_id": "label_id",
    "segment": "segments",
    "feature": "features",
    "sheet": "sheets",
}
_SINGLE = (
    "score score_prefix classes predicted value label label_value timestamp label_timestamp "
    "model_version item rank positive threshold score_type k date_order decimal encoding "
    "censored amount audit tags blank_tags"
)


class Evaluation(Report, frozen=True, kw_only=True, dict=True):
    """A report with those of its parts. It prints as the command's tables."""

    chunks: list[Report] = []
    segments: dict[str, dict[str, Report]] = {}
    by_version: dict[str, Report] = {}

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write the page that `--html` does."""
        found: FileReport = vars(self)["found"]
        write_page(found, found.replay(_quietly), Path(path))

    def __str__(self) -> str:
        found: FileReport = vars(self)["found"]
        text = io.StringIO()
        print_evaluation(found, Console(file=text, force_jupyter=False), vars(self)["chunk_header"])
        told = [*found.findings.taken, *found.findings.notes, *found.findings.refusal_lines()]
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
            found = evaluate_log(*opened, _quietly, chunk_rows=chunk, step=step, by=by, for_page=True)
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


def _quietly(what: str, done: int, total: int) -> None:
    pass


def _options(flags: dict[str, Any]) -> FileOptions:
    given: dict[str, Any] = {}
    for flag, value in flags.items():
        values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        if flag not in (*_REPEATED, *_SINGLE.split()):
            raise TypeError(
                f"evaluate() has no keyword {flag!r}: use one of {', '.join([*_REPEATED, *_SINGLE.split()])}"
            )
        if value is None:
            continue
        if flag in _REPEATED:
            given[_REPEATED[flag]] = tuple(map(str, values))
        elif flag == "k":
            given[flag] = tuple(sorted(map(int, values)))
        elif flag == "threshold":
            given[flag] = float(value)
        elif flag in ("classes", "positive", "label_value") and values != [""]:
            given[flag] = ",".join(class_name(each, flag) for each in values)
        else:
            given[flag.removeprefix("model_")] = str(value)
    try:
        return msgspec.convert(given, FileOptions)
    except msgspec.ValidationError as error:
        raise FileError(str(error).replace("$.", "")) from None
