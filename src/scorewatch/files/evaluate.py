"""Report on log files, through the engine that the server uses."""

import dataclasses
import math
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from scorewatch.analysis.reports.report import observed_report
from scorewatch.analysis.reports.segments import segment_totals
from scorewatch.config import Limits, ModelSettings, load_config
from scorewatch.counts.scope import Query, Scope, scope_of
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.tables import LABELLED
from scorewatch.counts.totals import Totals
from scorewatch.engine.model import Model
from scorewatch.errors import ConfigError
from scorewatch.events import OTHER, shown
from scorewatch.files.chunks import NOW, TIME_SETTINGS, Chunker, round_period
from scorewatch.files.columns.times import NO_TIME
from scorewatch.files.counting import Counting
from scorewatch.files.findings import FileError, Findings, Progress, counted
from scorewatch.files.log import Log, open_log
from scorewatch.files.options import FileOptions
from scorewatch.results import Report

_PERIODS_TO_DRAW = 100
_CHUNKS_TO_DRAW = 20
_FEWEST_ROWS_TO_DRAW = 100


class Chunk(NamedTuple):
    """`title` is a range of data rows, such as "1-5000", or the start of a period."""

    title: str
    report: Report
    rows: tuple[int, int] | None

    def to_dict(self) -> dict[str, Any]:
        return self.report.to_dict() | ({"rows": list(self.rows)} if self.rows else {})


@dataclass(frozen=True)
class Evaluation:
    # Its times are made up (see `chunks.py`). Those of the reports are real, or None without `has_times`.
    snapshot: Snapshot
    report: Report
    chunks: list[Chunk]
    segments: dict[str, dict[str, Report]]
    # Empty unless there are several.
    by_version: dict[str, Report]
    has_times: bool
    findings: Findings

    @property
    def annotated_report(self) -> Report:
        """The report, with the notes on reading the files among its own."""
        notes = [*self.report.notes, *self.findings.notes, *self.findings.refusal_lines()]
        return replace(self.report, notes=notes)

    def to_dict(self, *, with_chunks: bool) -> dict[str, Any]:
        extras: dict[str, Any] = {"segments": self.segments, "by_version": self.by_version}
        extras = {name: reports for name, reports in extras.items() if reports}
        if with_chunks:
            extras["chunks"] = [chunk.to_dict() for chunk in self.chunks]
        return self.annotated_report.to_dict() | dict(msgspec.to_builtins(extras))


def evaluate_files(
    source: str,
    label_source: str | None,
    options: FileOptions,
    findings: Findings,
    progress: Progress,
    *,
    name: str,
    settings: ModelSettings,
    chunk_rows: int | None = None,
    every_seconds: int | None = None,
    always_chunk: bool = False,
) -> Evaluation:
    """`options` override `settings`. With `always_chunk`, a size is chosen if none is given."""
    options = options.over(
        settings.declared_task, settings.classes or (), settings.positive, settings.score_type
    )
    with open_log(source, label_source, options, findings, needs_both=True) as log:
        if every_seconds and not log.main.times:
            raise FileError(
                f"--every needs times, and {log.main.staged.name} has no column of them by a usual name: "
                "name one with --timestamp, or cut by rows with --chunk"
            )
        if always_chunk and not chunk_rows and not every_seconds:
            chunk_rows, every_seconds = _size_to_draw(log)
        # Only where silence means something does it matter how long a label has been awaited.
        overdue_before = None if settings.missing_label is None else time.time() - settings.horizon_seconds
        chunker = Chunker(chunk_rows, every_seconds, overdue_before)
        model = Model(name, _settings_for(log, settings, options), Limits())
        counting = Counting(model, chunker, findings)
        for batch in log.batches(progress, with_ids=not log.is_joined):
            (counting.add_joined if log.is_joined else counting.add)(batch)
        snapshot = model.snapshot(NOW)
        _account(log, snapshot, chunker)
    return _reports(snapshot, chunker, findings)


def _size_to_draw(log: Log) -> tuple[int | None, int | None]:
    first, last = math.inf, -math.inf
    if reader := log.main.times:
        for block in log.main.staged.blocks(100_000):
            times = reader.read(block)
            if len(times := times[times != NO_TIME]):
                first, last = min(first, times.min()), max(last, times.max())
    rows = log.main.event_count
    if last > first:
        most = min(_PERIODS_TO_DRAW, max(rows // _FEWEST_ROWS_TO_DRAW, 10))
        return None, round_period((last - first) / 1000, most)
    return max(math.ceil(rows / _CHUNKS_TO_DRAW), _FEWEST_ROWS_TO_DRAW), None


def _settings_for(log: Log, settings: ModelSettings, options: FileOptions) -> ModelSettings:
    coding = log.coding
    given: dict[str, Any] = (
        msgspec.to_builtins(settings) | TIME_SETTINGS | {"task": coding.task, "reference": None}
    )
    flags = {"positive": coding.positive, "threshold": options.threshold, "score_type": options.score_type}
    given |= {name: value for name, value in (flags | {"k": options.k or None}).items() if value is not None}
    if coding.positive and coding.negative and not settings.classes and settings.missing_label is None:
        given["classes"] = [coding.negative, coding.positive]
    try:
        return load_config({"models": {"file": given}}).model("file")
    except ConfigError as error:
        raise ConfigError(str(error).removeprefix("in models.file").lstrip(",: ")) from None


def _account(log: Log, snapshot: Snapshot, chunker: Chunker) -> None:
    """Say what became of the events that are in no count."""
    findings, feed, file = log.findings, snapshot.feed, log.main.staged.name
    if not snapshot.buckets:
        why = f" {findings.examples[0]}" if findings.examples else ""
        raise FileError(f"no row of {file} has a usable prediction.{why}")
    if log.main.ids and (repeats := feed.predictions.duplicates):
        where = log.main.ids.cite_repeat(log.main.roles.version)
        findings.note(
            f"{counted(repeats, 'prediction')} repeated an earlier row's id and version"
            f"{where}: the first stands. If the rows are separate predictions, name another "
            "--id, or pass --id ''."
        )
    if revised := sum(sum(version.revised.values()) for version in feed.versions.values()):
        findings.note(f"A later label for the same id corrected {counted(revised, 'outcome')}.")
    if log.label_file and feed.waiting_labels and not scope_of(snapshot, Query()).totals.count(LABELLED):
        ours, theirs = (shown(reader.ids and reader.ids.first()) for reader in log.readers)
        raise FileError(
            f"no id of {log.label_file.staged.name} (the first is {theirs}) is in {file} (the first is "
            f"{ours}): check that both are written alike, or name another column with --id"
        )
    if feed.waiting_labels:
        findings.note(f"{counted(feed.waiting_labels, 'label')} met no prediction.")
    if chunker.seconds and chunker.without_time:
        findings.note(
            f"{counted(chunker.without_time, 'prediction')} with no time: in the total, but in no period."
        )
    for segment, column in log.main.roles.segments.items():
        staged = log.main.staged
        if not log.main.ids_repeat and (gaps := staged.one("count(*)", f"{staged.field(column)} IS NULL")[0]):
            findings.note(
                f"{counted(gaps, 'row')} with no {shown(segment)}: in the total, but in no segment."
            )
    for segment in snapshot.slices.segment_names:
        if OTHER in snapshot.slices.by_segment(segment)[0]:
            findings.note(f"Segment {shown(segment)} has too many values: the later ones count as {OTHER}.")


def _reports(snapshot: Snapshot, chunker: Chunker, findings: Findings) -> Evaluation:
    scope = scope_of(snapshot, Query())
    start, end = chunker.whole_range()
    whole = replace(observed_report(scope), start=start, end=end)
    buckets = {bucket.start: bucket for bucket in snapshot.buckets}
    chunks = []
    for cut in chunker.cuts():
        own = tuple(buckets[day] for day in cut.bucket_starts if day in buckets)
        if own:
            report = observed_report(scope_of(dataclasses.replace(snapshot, buckets=own), Query()))
            chunks.append(Chunk(cut.title, replace(report, start=cut.start, end=cut.end), cut.rows))
    by_version = {
        version: replace(observed_report(scope_of(snapshot, Query(version=version))), start=start, end=end)
        for version in (whole.versions if len(whole.versions) > 1 else ())
    }
    segments = {name: _segment_reports(scope, name, whole) for name in snapshot.slices.segment_names}
    notes = list(whole.notes)
    if by_version:
        notes.insert(0, f"{len(by_version)} versions are pooled here, and also reported one by one.")
    whole = replace(whole, counts=whole.counts | {"refused": findings.refused}, notes=notes)
    return Evaluation(snapshot, whole, chunks, segments, by_version, start is not None, findings)


def _segment_reports(scope: Scope, name: str, whole: Report) -> dict[str, Report]:
    """All values in one pass over the counts, where a report of each would make one each."""
    slices, task = scope.snapshot.slices, scope.snapshot.task
    assert task
    values, groups = slices.by_segment(name)

    def report(value: str, totals: Totals) -> Report:
        found = task.evaluate(totals)
        codes = np.unique(slices.version_codes[groups == values.index(value)]).tolist()
        return replace(
            whole,
            counts=totals.event_counts() | found.counts,
            confusion=found.confusion,
            metrics=found.metrics,
            classes=found.classes,
            versions=sorted(str(slices.version_names[code]) for code in codes),
            notes=found.notes,
        )

    kept = [value for value in values if value != OTHER]
    return {value: report(value, totals) for value, totals in segment_totals(scope, name, kept).items()}
