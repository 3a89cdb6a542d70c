"""A log of predictions, with its labels beside them or in a second file, as a stream of batches."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from scorewatch.files import id_checks, names
from scorewatch.files.batches import RowBatch
from scorewatch.files.columns import checks
from scorewatch.files.columns.classes import ClassCoding
from scorewatch.files.columns.joins import id_like
from scorewatch.files.columns.meaning import StagedFile, of_classes, of_rankings, of_values, output_of_roles
from scorewatch.files.columns.roles import ColumnRoles, choose
from scorewatch.files.findings import FileError, Findings, Progress, counted
from scorewatch.files.long_form import LongFormReader
from scorewatch.files.options import FileOptions
from scorewatch.files.readers import SourceColumn, SourceTable, StagedTable
from scorewatch.files.readers.formats import open_table
from scorewatch.files.readers.table import connect, make_room
from scorewatch.files.readers.unpack import STDIN, names_of
from scorewatch.files.rows import EventReader, RowReader

_FEW_REFUSED = 0.01


@dataclass
class Log:
    """An open log: a reader for each of its files, and what their classes mean."""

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

    def check_refusals(self) -> None:
        refused, rows = self.findings.refused, sum(reader.staged.rows for reader in self.readers)
        if refused > _FEW_REFUSED * rows:
            message = f"{counted(refused, 'row')} could not be used, so the rest may not be typical."
            self.findings.warn("refused_events", message + self.findings.first_refusal())


@contextmanager
def open_log(
    sources: list[str], options: FileOptions, findings: Findings, *, needs_both: bool
) -> Iterator[Log]:
    """Raises FileError before any batch if a file is unreadable or ambiguous.

    `sources` are the log and, if it has one, its file of labels.
    `needs_both` is for a report. Without it, predictions or labels alone will do, and all ids are kept.
    """
    if sources == [STDIN, STDIN]:
        raise FileError("only one file can come from standard input: save the other, and give its path")
    with TemporaryDirectory(prefix="scorewatch-") as scratch, closing(connect(Path(scratch))) as database:
        copies = {str(Path(scratch) / f"file{index}"): name for index, name in enumerate(names_of(sources))}
        try:
            tables = [
                open_table(source, name, Path(copy), database, options, findings)
                for source, (copy, name) in zip(sources, copies.items(), strict=True)
            ]
            yield _read(tables, options, findings, needs_both)
        except duckdb.Error as error:
            raise FileError(_explained(error, copies)) from None
        except RecursionError:
            raise FileError(
                f"{sources[0]} is nested too deeply to be a log: give one flat record an event"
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
    table, is_alone = tables[0], len(tables) == 1
    make_room(table.database, sum(len(each.columns) for each in tables))
    all_roles = choose(tables, options, findings)
    roles = all_roles[0]
    checks.check_roles(tables, all_roles, options, needs_both)
    output = output_of_roles(table, roles, options)
    if output == "ranking":
        checks.check_labels_are_items(tables[-1], all_roles[-1])
    id_columns = id_like(table) if not needs_both and not options.id else []
    files = []
    for own_table, own in zip(tables, all_roles, strict=True):
        # Ids go to a server, join two files, or gather a query. Otherwise they matter only if they repeat.
        spare_id = own.id if needs_both and is_alone and not own.item else None
        columns = replace(own, id=None).columns() if spare_id else own.columns()
        files.append(StagedFile(StagedTable(own_table, columns, findings, spare_id), own))
    findings.taken += [f"{file.table.name}: {file.roles}" for file in files]
    if not is_alone and not roles.id:
        _pair_by_position(files[0].table, files[1].table, findings)
    interpret = {"ranking": of_rankings, "value": of_values}.get(output or "", of_classes)
    meaning = interpret(files[0], files[-1], options)
    readers = [
        LongFormReader(file, options)
        if file.roles.item
        else RowReader(file, options, meaning, table.file.digest, takes_lone_labels=not needs_both)
        for file in files
    ]
    id_checks.check_unique(readers[0], readers[-1], _other_key_columns(tables, roles), bool(options.id))
    if is_alone and not needs_both and "" not in options.id:
        id_checks.warn_of_invented_ids(readers[0], id_columns)
    return Log(readers[0], None if is_alone else readers[1], meaning.coding, findings)


def _other_key_columns(tables: list[SourceTable], roles: ColumnRoles) -> list[SourceColumn]:
    """The time, and with a file of labels any other column, that is in every file."""
    others = [each for each in tables[0].columns if len(tables) > 1 and each not in roles.columns()]
    shared = {column.name for column in tables[-1].columns} - {names.ROW_NAMES}
    return [each for each in (roles.timestamp, *others) if each and each.name in shared and each != roles.id]


def _pair_by_position(first: StagedTable, second: StagedTable, findings: Findings) -> None:
    if first.rows != second.rows or findings.refused:
        raise FileError(
            f"{first.name} has {first.rows:,} readable rows and {second.name} has {second.rows:,}, so they "
            "cannot be paired by position: give both a column of ids, and name it with --id"
        )
    findings.note(f"{first.name} and {second.name} have no ids, so their rows were paired by position.")
