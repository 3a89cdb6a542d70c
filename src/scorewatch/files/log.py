"""A log of predictions, with its labels beside them or in a second file, as a stream of batches."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from scorewatch.files.batches import RowBatch
from scorewatch.files.columns import checks
from scorewatch.files.columns.classes import ClassCoding
from scorewatch.files.columns.meaning import StagedFile, of_classes, of_rankings
from scorewatch.files.columns.roles import ColumnRoles, choose
from scorewatch.files.findings import FileError, Findings, Progress
from scorewatch.files.long_form import LongFormReader
from scorewatch.files.options import FileOptions
from scorewatch.files.readers import SourceTable, StagedTable
from scorewatch.files.readers.formats import open_table
from scorewatch.files.readers.table import connect, make_room
from scorewatch.files.readers.unpack import STDIN
from scorewatch.files.rows import EventReader, RowReader


@dataclass
class Log:
    main: EventReader
    label_file: EventReader | None
    coding: ClassCoding
    findings: Findings

    @property
    def readers(self) -> list[EventReader]:
        return [self.main, self.label_file] if self.label_file else [self.main]

    @property
    def is_joined(self) -> bool:
        """Whether each label is on its prediction's row, and no id is on two."""
        return self.label_file is None and not self.main.ids_repeat

    def batches(self, progress: Progress, with_ids: bool = True) -> Iterator[RowBatch]:
        """In the order of the files. A time is epoch milliseconds, or NO_TIME where its cell is empty."""
        done, total = 0, sum(reader.staged.rows for reader in self.readers)
        for reader in self.readers:
            for batch in reader.batches(with_ids):
                yield batch
                done += batch.rows_read
                progress(done, total)


@contextmanager
def open_log(
    source: str, label_source: str | None, options: FileOptions, findings: Findings, *, needs_both: bool
) -> Iterator[Log]:
    """Raises FileError before any batch if a file is unreadable or ambiguous.

    `needs_both` is for a report. Without it, predictions or labels alone will do, and all ids are kept.
    """
    if source == label_source == STDIN:
        raise FileError("only one file can come from standard input: save the other, and give its path")
    sources = [source, label_source] if label_source else [source]
    with TemporaryDirectory(prefix="scorewatch-") as scratch, closing(connect(Path(scratch))) as database:
        copies = {str(Path(scratch) / f"file{index}"): name for index, name in enumerate(sources)}
        try:
            tables = [
                open_table(name, Path(copy), database, options, findings) for copy, name in copies.items()
            ]
            yield _read(tables, options, findings, needs_both)
        except duckdb.Error as error:
            raise FileError(_explained(error, copies)) from None
        except RecursionError:
            raise FileError(
                f"{source} is nested too deeply to be a log: give one flat record an event"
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


def _read(tables: list[SourceTable], options: FileOptions, findings: Findings, needs_both: bool) -> Log:
    table, label_table = tables[0], tables[1] if len(tables) > 1 else None
    make_room(table.database, sum(len(each.columns) for each in tables))
    roles, label_roles = choose(table, label_table, options, findings)
    _check_roles(table, roles, needs_both, has_label_file=bool(label_table))
    are_relevant_items = not roles.output and (options.task == "ranking" or _holds_lists(table, roles))
    ranked = bool(roles.item or roles.ranking) or are_relevant_items
    all_roles = [roles, label_roles] if label_roles else [roles]
    if options.label is None:
        checks.check_no_grades_are_missed(tables[-1], all_roles[-1])
    if ranked:
        checks.check_labels_are_items(tables[-1], all_roles[-1])
    files = []
    for own_table, own in zip(tables, all_roles, strict=True):
        # Ids go to a server, join two files, or gather a query. Otherwise they matter only if they repeat.
        spare_id = own.id if needs_both and not label_table and not own.item else None
        columns = replace(own, id=None).columns() if spare_id else own.columns()
        files.append(StagedFile(StagedTable(own_table, columns, findings, spare_id), own))
    main, labels = files[0], files[-1]
    if label_table and not roles.id:
        _pair_by_position(main.table, labels.table, findings)
    meaning = of_rankings(main, labels) if ranked else of_classes(main, labels, options)
    readers = [
        LongFormReader(file, options)
        if file.roles.item
        else RowReader(file, options, meaning, table.file.digest, takes_lone_labels=not needs_both)
        for file in files
    ]
    findings.taken += [f"{file.table.name}: {file.roles}" for file in files]
    return Log(readers[0], readers[1] if label_table else None, meaning.coding, findings)


def _check_roles(table: SourceTable, roles: ColumnRoles, needs_both: bool, has_label_file: bool) -> None:
    only_labels = (roles.label or roles.item) and roles.id and not needs_both and not has_label_file
    if not roles.output and not only_labels:
        raise FileError(
            f"{table.name} has no column of scores or predictions by a usual name: give --score, "
            f"--score-prefix or --predicted one of {table.listing()}"
        )
    if needs_both and not roles.label and not has_label_file:
        raise FileError(
            f"{table.name} has no column of labels by a usual name: name a file of them with --labels, or "
            f"give --label one of {table.listing()}"
        )


def _holds_lists(table: SourceTable, roles: ColumnRoles) -> bool:
    return roles.label is not None and any(text[0] in "[{" for text in table.sample(roles.label))


def _pair_by_position(first: StagedTable, second: StagedTable, findings: Findings) -> None:
    if first.rows != second.rows or findings.refused:
        raise FileError(
            f"{first.name} has {first.rows:,} readable rows and {second.name} has {second.rows:,}, so they "
            "cannot be paired by position: give both a column of ids, and name it with --id"
        )
    findings.note(f"{first.name} and {second.name} have no ids, so their rows were paired by position.")
