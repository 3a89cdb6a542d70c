"""A log of predictions, with its labels beside them or in a second file, as a stream of batches."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from scorewatch.files import classes, relevance
from scorewatch.files.batches import Batch
from scorewatch.files.classes import Task
from scorewatch.files.findings import FileError, Findings, Progress
from scorewatch.files.formats import open_table
from scorewatch.files.layout import Layout, choose
from scorewatch.files.long_form import LongFormReader
from scorewatch.files.options import Options
from scorewatch.files.rows import RowReader
from scorewatch.files.score_side import check_side
from scorewatch.files.staging import Staged
from scorewatch.files.table import Table, connect, make_room
from scorewatch.files.unpack import STDIN


@dataclass
class Log:
    main: RowReader
    label_file: RowReader | None
    task: Task
    findings: Findings

    @property
    def readers(self) -> list[RowReader]:
        return [self.main, self.label_file] if self.label_file else [self.main]

    @property
    def is_joined(self) -> bool:
        """Whether each label is on its prediction's row, and no id is on two."""
        return self.label_file is None and not self.main.ids_repeat

    def batches(self, progress: Progress, with_ids: bool = True) -> Iterator[Batch]:
        """In the order of the files. A time is epoch milliseconds, or NO_TIME where its cell is empty."""
        done, total = 0, sum(reader.staged.rows for reader in self.readers)
        for reader in self.readers:
            for batch in reader.batches(with_ids):
                yield batch
                done += batch.rows_read
                progress(done, total)


@contextmanager
def open_log(
    source: str,
    label_source: str | None,
    options: Options,
    findings: Findings,
    *,
    needs_both: bool,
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


def _read(tables: list[Table], options: Options, findings: Findings, needs_both: bool) -> Log:
    table, label_table = tables[0], tables[1] if len(tables) > 1 else None
    make_room(table.database, sum(len(each.columns) for each in tables))
    layout, label_layout = choose(table, label_table, options, findings)
    _check_roles(table, layout, needs_both, has_label_file=bool(label_table))
    are_relevant_items = not layout.has_output and (options.task == "ranking" or _holds_lists(table, layout))
    ranked = bool(layout.item or layout.ranking) or are_relevant_items
    layouts = [layout, label_layout] if label_layout else [layout]
    if options.label is None:
        relevance.check_no_grades_are_missed(tables[-1], layouts[-1])
    if ranked:
        relevance.check_labels_are_items(tables[-1], layouts[-1])
    marks = relevance.marks_within_items(tables, layouts) if ranked else ("", "")
    readers = []
    for own_table, own in zip(tables, layouts, strict=True):
        # Ids go to a server, join two files, or gather a query. Otherwise they matter only if they repeat.
        spare_id = own.id if needs_both and not label_table and not own.item else None
        columns = replace(own, id=None).columns() if spare_id else own.columns()
        staged = Staged(own_table, columns, findings, spare_id)
        readers.append(
            LongFormReader(staged, own, options) if own.item else RowReader(staged, own, options, ranked)
        )
        readers[-1].marks_within = marks
        readers[-1].takes_lone_labels = not needs_both
    main, label_file = readers[0], readers[1] if label_layout else None
    if label_file and not layout.id:
        _pair_by_position(main, label_file, findings)
    task = Task("ranking") if ranked else _classification(main, readers[-1], options, findings)
    findings.taken += [f"{reader.staged.name}: {reader.layout}" for reader in readers]
    return Log(main, label_file, task, findings)


def _check_roles(table: Table, layout: Layout, needs_both: bool, has_label_file: bool) -> None:
    only_labels = (layout.label or layout.item) and layout.id and not needs_both and not has_label_file
    if not layout.has_output and not only_labels:
        raise FileError(
            f"{table.name} has no column of scores or predictions by a usual name: give --score, "
            f"--score-prefix or --predicted one of {table.listing()}"
        )
    if needs_both and not layout.label and not has_label_file:
        raise FileError(
            f"{table.name} has no column of labels by a usual name: name a file of them with --labels, or "
            f"give --label one of {table.listing()}"
        )


def _holds_lists(table: Table, layout: Layout) -> bool:
    return layout.label is not None and any(text[0] in "[{" for text in table.sample(layout.label))


def _pair_by_position(main: RowReader, labels: RowReader, findings: Findings) -> None:
    first, second = main.staged, labels.staged
    if first.rows != second.rows or findings.refused:
        raise FileError(
            f"{first.name} has {first.rows:,} readable rows and {second.name} has {second.rows:,}, so they "
            "cannot be paired by position: give both a column of ids, and name it with --id"
        )
    labels.digest = main.digest
    findings.note(f"{first.name} and {second.name} have no ids, so their rows were paired by position.")


def _classification(main: RowReader, labels: RowReader, options: Options, findings: Findings) -> Task:
    task = classes.decide(
        [column for column in (main.predicted, labels.label) if column],
        main.scored_classes(),
        has_score=main.score is not None,
        has_predicted=main.predicted is not None,
        positive=options.positive,
        declared=options.task,
        known=options.classes,
        findings=findings,
    )
    if task.name == "binary":
        main.keep_only_score_of(task.positive or "1")
        if main.layout.score and not options.score:
            check_side(main, task)
    elif main.score:
        findings.note(f"Column {main.score.column} was not used: a multiclass model needs one score a class.")
        main.score = main.layout.score = None
    main.check_scores()
    if options.threshold is not None and (task.name != "binary" or not (main.score or main.layout.scores)):
        findings.note("--threshold was not used: it needs the score of a binary model.")
    elif options.threshold is not None and main.predicted:
        findings.note(
            f"The classes in column {main.predicted.column} stand. "
            "To decide by --threshold, add --predicted ''."
        )
    return task
