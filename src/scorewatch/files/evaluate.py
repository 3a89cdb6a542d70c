"""Report on log files, through the engine that the server uses."""

import dataclasses
import math
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from scorewatch.analysis.correction.answer import answer_of
from scorewatch.analysis.features import Side, feature_metrics, side_of
from scorewatch.analysis.reports.groups import groups_of, with_groups
from scorewatch.analysis.reports.report import plain_report, versions_in, with_answer
from scorewatch.analysis.warnings import warnings_in
from scorewatch.config import Config, ModelSettings, load_config
from scorewatch.counts.features import FeatureCounts, summed
from scorewatch.counts.scope import Query, Scope, scope_of
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.steps import Step
from scorewatch.counts.tables import LABELLED
from scorewatch.errors import ConfigError
from scorewatch.events import OTHER, shown
from scorewatch.files.checks import check_labels_meet
from scorewatch.files.chunks import Chunker, round_step
from scorewatch.files.counting import END_OF_TIME, FOREVER, LogCounter
from scorewatch.files.findings import FileError, Findings, Progress, counted
from scorewatch.files.log import Log, open_log
from scorewatch.files.options import FileOptions
from scorewatch.results import Report
from scorewatch.tasks.registry import output_of, task_of, task_taking

_PERIODS_TO_DRAW = 100
_CHUNKS_TO_DRAW = 20
_FEWEST_ROWS_TO_DRAW = 100


class Chunk(NamedTuple):
    """`title` is a range of data rows, such as "1-5000", or the start of a period."""

    title: str
    report: Report
    rows: tuple[int, int] | None


@dataclass(frozen=True)
class FileReport:
    """The whole file's report, and those of its parts. `by_version` is empty unless there are several."""

    snapshot: Snapshot
    report: Report
    chunks: list[Chunk]
    segments: dict[str, dict[str, Report]]
    by_version: dict[str, Report]
    findings: Findings

    def to_dict(self, *, with_chunks: bool) -> dict[str, Any]:
        """The notes on reading the files are among the report's own."""
        notes = [*self.report.notes, *self.findings.notes, *self.findings.refusal_lines()]
        parts = {"segments": self.segments, "by_version": self.by_version}
        found = replace(self.report, notes=notes).to_dict()
        found |= msgspec.to_builtins({name: reports for name, reports in parts.items() if reports})
        if with_chunks:
            found["chunks"] = [
                own.to_dict() | ({"rows": rows} if rows else {}) for _, own, rows in self.chunks
            ]
        return found


def evaluate_files(
    sources: list[str],
    options: FileOptions,
    findings: Findings,
    progress: Progress,
    *,
    name: str,
    config: Config,
    chunk_rows: int | None = None,
    step: Step | None = None,
    always_chunk: bool = False,
    by: str | None = None,
) -> FileReport:
    """`options` override the model's settings. With `always_chunk`, a size is chosen if none is given."""
    settings = config.model(name)
    output = output_of(settings.declared_task)
    options = options.over(output, settings.classes or (), settings.positive, settings.score_type)
    if by is not None:
        options = dataclasses.replace(options, segments=(*options.segments, by))
        by = by.strip().removeprefix("segments.")
    now = math.floor(time.time())
    with open_log(sources, options, findings, needs_both=True) as log:
        if step and not log.main.roles.timestamp:
            raise FileError(
                f"--every needs times, and {log.main.name} has no column of them by a usual name: "
                "name one with --timestamp, or cut by rows with --chunk"
            )
        if always_chunk and not chunk_rows and not step:
            chunk_rows, step = _size_to_draw(log)
        chunker = Chunker(chunk_rows, step, now - settings.horizon_seconds)
        settings = settings_for(log, settings, options)
        counter = LogCounter(log, name, settings, config.limits, END_OF_TIME, chunker.dates)
        snapshot = counter.count(progress)
        _account(log, snapshot, chunker)
        found = _reports(dataclasses.replace(snapshot, now=now), chunker, findings)
        counts, timed = found.report.counts, None
        has_delays = log.main.roles.timestamp and log.labels.roles.label_timestamp
        if has_delays and counts["labelled"] < counts["predictions"]:
            # Chunks hide how old each prediction was, so the log is played again by its own times.
            counter = LogCounter(log, name, settings, config.limits, counter.newest // 1000 + 1)
            timed = counter.count(progress)
            # At the log's last moment, when its newest predictions were still waiting for labels.
            timed = dataclasses.replace(timed, now=min(timed.now, now))
    corrected = _with_corrected(found, timed)
    if by is None:
        return corrected
    scope = scope_of(timed if timed and corrected is not found else found.snapshot, Query())
    segments = {name: own for name, own in found.segments.items() if name != by}
    return dataclasses.replace(corrected, report=with_groups(corrected.report, scope, by), segments=segments)


def _with_corrected(found: FileReport, snapshot: Snapshot | None) -> FileReport:
    if not (snapshot and (task := task_of(snapshot))):
        return found
    scope, report = scope_of(snapshot, Query()), found.report
    if not (answer := answer_of(scope, task)).is_corrected:
        return found
    untimed = answer_of(scope_of(found.snapshot, Query()), task).notes
    notes = [*answer.notes, *(note for note in report.notes if note not in untimed)]
    report = replace(
        report,
        metrics=answer.metrics,
        corrected=answer.corrected,
        classes=answer.expected.classes,
        notes=notes,
    )
    return dataclasses.replace(found, report=report)


def _size_to_draw(log: Log) -> tuple[int | None, Step | None]:
    first = last = 0
    if len(times := log.main.all_times()):
        # A few stray dates, such as 1970, must not set the scale.
        first, last = np.quantile(times, [0.005, 0.995], method="nearest")
    rows = log.readers[0].event_count
    if last > first:
        most = min(_PERIODS_TO_DRAW, max(rows // _FEWEST_ROWS_TO_DRAW, 10))
        return None, round_step((last - first) / 1000, most)
    return max(math.ceil(rows / _CHUNKS_TO_DRAW), _FEWEST_ROWS_TO_DRAW), None


def settings_for(log: Log, settings: ModelSettings, options: FileOptions) -> ModelSettings:
    coding = log.coding
    task = settings.declared_task if options.output == coding.output else task_taking(coding.output)
    given: dict[str, Any] = msgspec.to_builtins(settings) | {
        "task": task,
        "retention": FOREVER,
        "reference": None,
    }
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
    findings, feed, staged = log.findings, snapshot.feed, log.main.table
    if not snapshot.buckets:
        raise FileError(f"no row of {staged.name} has a usable prediction.{findings.first_refusal()}")
    if log.main.ids and (repeats := feed.predictions.duplicates):
        where = log.main.ids.cite_repeat(log.main.roles.version)
        findings.note(
            f"{counted(repeats, 'prediction')} repeated an earlier row's id and version{where}: the first "
            "stands."
        )
    if revised := sum(sum(version.revised.values()) for version in feed.versions.values()):
        findings.note(f"A later label for the same id corrected {counted(revised, 'outcome')}.")
    if feed.waiting_labels:
        check_labels_meet(log.main, log.labels, must=not scope_of(snapshot, Query()).totals.count(LABELLED))
    log.check_refusals()
    if chunker.step and chunker.without_time:
        findings.note(
            f"{counted(chunker.without_time, 'prediction')} with no time: in the total, but in no period."
        )
    for segment, column in log.main.roles.segments.items():
        if not log.main.ids_repeat and (gaps := staged.count(f"{column.text} IS NULL")):
            findings.note(
                f"{counted(gaps, 'row')} with no {shown(segment)}: in the total, but in no segment."
            )
        if OTHER in snapshot.slices.by_segment(segment)[0]:
            findings.note(
                f"Only the first values of {shown(segment)} are listed, up to limits.segment_values."
            )


def _reports(counted: Snapshot, chunker: Chunker, findings: Findings) -> FileReport:
    everything = chunker.whole(counted)
    snapshot = everything.snapshot
    # The reader's warnings can cite rows and ids, so each stands in for the counts' warning of its code.
    by_code = {each["code"]: each for each in (*warnings_in(scope_of(snapshot, Query())), *findings.warnings)}
    # Where silence means nothing, a prediction with no label in the file is pending at any age. Otherwise the
    # horizon is the one that the chunks were cut by, as they show no delays to learn one from.
    settings = snapshot.settings
    is_told = settings.missing_label is not None or settings.label_sampling
    settings = replace(settings, horizon=(settings.horizon or "7d") if is_told else FOREVER)
    counted, snapshot = (dataclasses.replace(each, settings=settings) for each in (counted, snapshot))

    scope = scope_of(snapshot, Query())
    whole = replace(plain_report(scope), start=everything.start, end=everything.end, warnings=[])
    chunks: list[Chunk] = []
    first = Side(FeatureCounts(), 0)
    for part in chunker.chunks(counted):
        if part.snapshot.buckets:
            own = scope_of(part.snapshot, Query())
            report = _part(own, whole, versions_in(own))
            inputs = Side(summed(part.snapshot.features), report.counts["predictions"])
            names = sorted({*first.counts.histograms, *inputs.counts.histograms})
            features = {name: feature_metrics(name, first, inputs) for name in names}
            first = first if chunks else inputs
            report = replace(report, start=part.start, end=part.end, features=features)
            chunks.append(Chunk(part.title, report, part.rows))
    versions = versions_in(scope.with_shadows)
    by_version = {
        version: _part(scope_of(snapshot, Query(version=version)), whole, [version])
        for version in (versions if len(versions) > 1 else ())
    }
    segments = {name: groups_of(scope, name) for name in snapshot.slices.segment_names}
    pooled = f"{len(whole.versions)} versions are pooled here, and also reported one by one."
    # A file has no reference period, so of its features only the mean and the missing rate are defined.
    inputs, nothing = side_of(scope), Side(FeatureCounts(), 0)
    whole = replace(
        whole,
        horizon=None,
        counts=whole.counts | {"refused": findings.refused},
        features={name: feature_metrics(name, nothing, inputs) for name in sorted(inputs.counts.histograms)},
        notes=[pooled] * (len(whole.versions) > 1) + whole.notes,
        warnings=list(by_code.values()),
    )
    return FileReport(snapshot, whole, chunks, segments, by_version, findings)


def _part(scope: Scope, whole: Report, versions: list[str]) -> Report:
    """The report of some of a file's predictions. Warnings are given once, for the whole file."""
    task = task_of(scope.snapshot)
    assert task
    report = with_answer(whole, answer_of(scope, task), scope.totals)
    return replace(report, versions=versions)
