"""A log of predictions, with its labels beside them or in a second file, as a stream of batches."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from scorewatch.files import checks
from scorewatch.files.batches import RowBatch
from scorewatch.files.columns.classes import ClassCoding
from scorewatch.files.columns.joins import id_like
from scorewatch.files.columns.outputs import LabelValues
from scorewatch.files.columns.roles import ColumnRoles, choose
from scorewatch.files.fields import of_classes, of_rankings, of_values
from scorewatch.files.findings import FileError, Findings, counted
from scorewatch.files.long_form import LongFormReader
from scorewatch.files.made_up_ids import MadeUpIds
from scorewatch.files.options import FileOptions
from scorewatch.files.readers import Table
from scorewatch.files.readers.database import connect, make_room
from scorewatch.files.readers.formats import open_table
from scorewatch.files.readers.unpack import STDIN, names_of
from scorewatch.files.rows import RowReader
from scorewatch.files.staged import StagedFile
from scorewatch.files.tag_fields import of_tags

_FEW_REFUSED = 0.01


@dataclass
class Log:
    """An open log: a reader for each of its files, and what their classes mean."""

    readers: list[RowReader | LongFormReader]
    coding: ClassCoding
    options: FileOptions
    findings: Findings

    @property
    def main(self) -> StagedFile:
        return self.readers[0].file

    @property
    def labels(self) -> StagedFile:
        return self.readers[-1].file

    @property
    def rows(self) -> int:
        return sum(reader.file.table.rows for reader in self.readers)

    @property
    def is_joined(self) -> bool:
        """Whether each label is on its prediction's row, and no id is on two."""
        return self.labels is self.main and not self.main.ids_repeat

    def batches(self, with_ids: bool = True) -> Iterator[RowBatch]:
        """In the order of the files. A time is epoch milliseconds, or NO_TIME where its cell is empty."""
        done = 0
        for reader in self.readers:
            for batch in reader.batches(with_ids):
                yield batch
                done += batch.rows_read
                self.findings.progress("Reading", done, self.rows)

    def check_refusals(self) -> None:
        if (refused := self.findings.refused) > _FEW_REFUSED * self.rows:
            message = f"{counted(refused, 'row')} could not be used, so the rest may not be typical."
            self.findings.warn("refused_events", message + self.findings.first_refusal())


@contextmanager
def open_log(
    sources: list[Any], options: FileOptions, findings: Findings, *, needs_both: bool, is_sent: bool = False
) -> Iterator[Log]:
    """Raises FileError before any batch if a file is unreadable or ambiguous.

    `sources` are the log and, if it has one, its labels: each a path or a data frame.
    `needs_both` is for a report. Without it, predictions or labels alone will do, and all ids are kept.
    """
    if [each for each in sources if isinstance(each, str)] == [STDIN, STDIN]:
        raise FileError("only one file can come from standard input: save the other, and give its path")
    with TemporaryDirectory(prefix="scorewatch-") as scratch, closing(connect(Path(scratch))) as database:
        copies = {str(Path(scratch) / f"file{index}"): name for index, name in enumerate(names_of(sources))}
        try:
            sheets = options.sheets[:1] + options.sheets[-1:] or (None, None)
            tables = [
                open_table(source, name, Path(copy), sheet, database, options, findings)
                for source, (copy, name), sheet in zip(sources, copies.items(), sheets, strict=False)
            ]
            yield _read(tables, options, findings, needs_both, is_sent)
        except duckdb.Error as error:
            raise FileError(_explained(error, copies)) from None
        except RecursionError:
            raise FileError(
                f"{names_of(sources)[0]} is nested too deeply to be a log: give one flat record an event"
            ) from None
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # What DuckDB makes of Ctrl-C.
                raise KeyboardInterrupt from None
            raise


def _explained(error: duckdb.Error, copies: dict[str, str]) -> str:
    cause = re.sub(r"^[\w ]+ Error: ", "", str(error).split("\n")[0]).strip(" .")
    culprits = [name for copy, name in copies.items() if copy in cause] or list(copies.values())
    for copy, name in copies.items():
        cause = cause.replace(copy, name)
    if isinstance(error, duckdb.IOException | duckdb.OutOfMemoryException):
        advice = "check the file, and that the temporary folder (TMPDIR) has room for twice its size"
    else:
        advice = "mend it, or export it again"
    return f"{' or '.join(culprits)} cannot be read ({cause}): {advice}"


def _read(
    tables: list[Table], options: FileOptions, findings: Findings, needs_both: bool, is_sent: bool
) -> Log:
    table, is_alone = tables[0], len(tables) == 1
    make_room(table.database, columns=sum(len(each.columns) for each in tables))
    all_roles = choose(tables, options)
    roles = all_roles[0]
    if is_alone and needs_both and roles.outputs and not roles.label:
        _check_labels_may_lack(table, roles, options)
    _check_outputs(table, roles, may_lack=is_alone and not needs_both)
    output = _output(table, roles, options)
    findings.taken += [f"{own.name}: {columns}" for own, columns in zip(tables, all_roles, strict=True)]
    files = [
        StagedFile(own, columns, options, output, needs_ids=not (needs_both and is_alone))
        for own, columns in zip(tables, all_roles, strict=True)
    ]
    if not is_alone and not roles.key:
        _pair_by_position(table, tables[1], findings)
    fields = {"ranking": of_rankings, "tags": of_tags, "value": of_values}.get(output or "", of_classes)(
        files[0], files[-1], options
    )
    # Labels that are paired by position take their predictions' ids.
    made_up = MadeUpIds(files[0])
    readers = [
        LongFormReader(file, options)
        if file.roles.item
        else RowReader(
            file, fields, MadeUpIds(file) if file.ids else made_up, takes_lone_labels=not needs_both
        )
        for file in files
    ]
    # A server has its own rule for an id that comes again, and refuses what it cannot tell apart.
    is_ruled = options.has_repeat_rule and roles.timestamp and all_roles[-1].label_timestamp
    if not (is_ruled or (is_sent and options.id)):
        checks.check_unique(files[0], files[-1])
    if is_alone and not needs_both and "" not in options.id:
        checks.warn_of_invented_ids(files[0], [] if options.id else id_like(table))
    return Log(readers, fields.coding, options, findings)


def _check_labels_may_lack(table: Table, roles: ColumnRoles, options: FileOptions) -> None:
    """With no labels a report has only drift, so it takes features or a flag to ask for one."""
    if not roles.features and options.label != "":
        raise FileError(
            f"{table.name} has no column of labels by a usual name: name a file of them with --labels, or "
            f"give --label one of {table.listing()}. If there are none, pass --label ''"
        )
    table.findings.note(f"{table.name} has no labels by a usual name. --label or --labels names them.")


def _check_outputs(table: Table, roles: ColumnRoles, *, may_lack: bool) -> None:
    if not roles.outputs and not (may_lack and (roles.label or roles.item)):
        raise FileError(
            f"{table.name} has no column of scores or predictions by a usual name: give --score, "
            f"--score-prefix, --tags, --predicted or --value one of {table.listing()}"
        )
    if not roles.outputs and not roles.key:
        raise FileError(
            f"{table.name} has labels, but no id or prediction by a usual name: give --id, --score or "
            f"--predicted one of {table.listing()}"
        )


def _output(table: Table, roles: ColumnRoles, options: FileOptions) -> str | None:
    """The field that the model answers in, where the roles show it. Classes take more telling."""
    if roles.is_multilabel:
        return "tags"
    if roles.outputs or roles.item:
        return "ranking" if roles.item or roles.ranking else "value" if roles.value else None
    # Labels that are sent on their own, perhaps before the server knows the model.
    if roles.label and any(text[0] in "[{" for text in table.sample(roles.label)):
        return "ranking"
    return options.output or ("value" if LabelValues(table, roles.label).are_amounts else None)


def _pair_by_position(first: Table, second: Table, findings: Findings) -> None:
    if first.rows != second.rows or findings.refused:
        raise FileError(
            f"{first.name} has {first.rows:,} readable rows and {second.name} has {second.rows:,}, so they "
            "cannot be paired by position: give both a column of ids, and name it with --id"
        )
    findings.note(f"{first.name} and {second.name} have no ids, so their rows were paired by position.")
