"""Report on a log, and on its periods, versions and segments."""

import dataclasses
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from scorewatch.analysis.correction.answer import answer_of
from scorewatch.analysis.features import Side, buckets_in, feature_metrics
from scorewatch.analysis.reports.groups import groups_of, with_groups
from scorewatch.analysis.reports.history import periods_of
from scorewatch.analysis.reports.report import blank_report, plain_report, versions_in, with_answer
from scorewatch.counts.features import FeatureCounts, summed
from scorewatch.counts.scope import Query, Scope, as_datetime, scope_of
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.steps import Step
from scorewatch.counts.timeline import DAY, HOUR, MINUTE
from scorewatch.counts.totals import EVERY_STATE, Totals
from scorewatch.events import OTHER, shown
from scorewatch.files.checks import check_labels_meet
from scorewatch.files.chunks import MAX_CHUNKS, RowChunks, too_many_chunks
from scorewatch.files.findings import FileError, Findings, counted
from scorewatch.files.log import Log
from scorewatch.files.playing import END_OF_TIME, FOREVER, Dating, LoggedModel, log_monitor
from scorewatch.files.replay import Recording, Replay
from scorewatch.results import Report
from scorewatch.tasks.registry import task_of

_PERIODS_TO_DRAW = 100
_CHUNKS_TO_DRAW = 20
_FEWEST_ROWS_TO_DRAW = 100
_ROUND_STEPS = (
    *map(Step, (1, 10, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY)),
    *map(Step.of_months, (1, 3, 12)),
)
_NO_FEATURES = Side(FeatureCounts(), 0)


class Chunk(NamedTuple):
    """`title` is a range of data rows, such as "1-5000", or the start of a period."""

    title: str
    report: Report
    rows: tuple[int, int] | None


@dataclass(frozen=True)
class FileReport:
    """The whole file's report, and those of its parts. `by_version` is empty unless there are several."""

    # What the reports' `metrics` were worked out on. In a log with no times, each chunk of rows is a day.
    snapshot: Snapshot
    report: Report
    chunks: list[Chunk]
    segments: dict[str, dict[str, Report]]
    by_version: dict[str, Report]
    findings: Findings
    # For a page's alarms. None if the log has no times.
    recording: Recording | None = None

    @property
    def notes(self) -> list[str]:
        """The report's own, and those on reading the files."""
        return [*self.report.notes, *self.findings.lines()]

    def replay(self) -> Replay | None:
        # What only a server would refuse, such as a label past the retention, is no refusal of the report's.
        return self.recording.replay(Findings(progress=self.findings.progress)) if self.recording else None

    def to_dict(self, *, with_chunks: bool) -> dict[str, Any]:
        parts = {"segments": self.segments, "by_version": self.by_version}
        found = replace(self.report, notes=self.notes).to_dict()
        found |= msgspec.to_builtins({name: reports for name, reports in parts.items() if reports})
        if with_chunks:
            found["chunks"] = [
                own.to_dict() | ({"rows": rows} if rows else {}) for _, own, rows in self.chunks
            ]
        return found


def evaluate_log(
    log: Log,
    model: LoggedModel,
    *,
    chunk_rows: int | None = None,
    step: Step | None = None,
    by: str | None = None,
    for_page: bool = False,
) -> FileReport:
    """`by` is one of the log's segments. A page gets chunks of some size, and the means to find alarms."""
    now, by = math.floor(time.time()), by and by.strip().removeprefix("segments.")
    made = log.main.extent(log.main.roles.timestamp, log.main.has_prediction, now)
    if step and not made:
        raise FileError(
            f"--every needs times, and {log.main.name} has no column of them by a usual name: "
            "name one with --timestamp, or cut by rows with --chunk"
        )
    if chunk_rows and model.settings.repeated_ids == "each" and log.main.ids_repeat:
        raise FileError(
            '--chunk cannot tell apart the ids that repeat under repeated_ids = "each": use --every'
        )
    if for_page and not chunk_rows and not step:
        chunk_rows, step = _size_to_draw(log)
    label_times = log.labels.roles.label_timestamp or (None if log.is_joined else log.labels.roles.timestamp)
    came = log.labels.extent(label_times, log.labels.has_label, now)
    clock = max(own.end for own in (made, came) if own) if made else END_OF_TIME
    if log.options.label_value is not None and model.settings.horizon is None:
        # The list is taken as complete, so no prediction still waits for its label.
        now = max(now, made.end + model.settings.horizon_seconds + DAY) if made else now

    def count(clock: int, dating: Dating | None = None) -> Snapshot:
        with log_monitor(model.of_any_age(), clock) as monitor:
            monitor.keep_periods_apart(step.seconds if step else DAY)
            monitor.load(log, dating)
            return monitor.snapshot(model.name)

    chunks = chunk_rows and RowChunks(log, chunk_rows, now - model.settings.horizon_seconds)
    by_rows = _as_of_today(count(END_OF_TIME, chunks.dates), model, now) if chunks else None
    today = by_rows if by_rows and not made else _as_of_today(count(clock), model, now)
    _account(log, today)
    # At its last moment, a log's newest predictions were still waiting for their labels.
    then = (
        made
        and came
        and any(today.feed.delay_counts)
        and _if_corrected(today, model, max(made.past_end, came.past_end) or clock)
    )
    found = _reports(then or today, log, step, made.start if made else 0, by)
    if then:
        is_told = model.settings.missing_label is not None or model.settings.label_sampling
        found = _observed_as(
            found, _reports(today, log, step, made.start if made else 0) if is_told else found
        )
    if chunks and by_rows:
        found = dataclasses.replace(found, chunks=_with_features(_row_chunks(chunks, by_rows)))
    start, end = (as_datetime(made.start), as_datetime(made.end)) if made else (None, None)
    recording = Recording(log, model) if for_page and made else None
    return _finished(dataclasses.replace(found, recording=recording), by, start=start, end=end)


def _size_to_draw(log: Log) -> tuple[int | None, Step | None]:
    first = last = 0
    if len(times := log.main.some_times()):
        # A few stray dates, such as 1970, must not set the scale.
        first, last = np.quantile(times // 1000, [0.005, 0.995], method="nearest")
    rows = log.readers[0].event_count
    if last > first:
        most = min(_PERIODS_TO_DRAW, max(rows // _FEWEST_ROWS_TO_DRAW, 10))
        return None, next(
            (own for own in _ROUND_STEPS if last - first <= own.seconds * most), _ROUND_STEPS[-1]
        )
    return max(math.ceil(rows / _CHUNKS_TO_DRAW), _FEWEST_ROWS_TO_DRAW), None


def _as_of_today(snapshot: Snapshot, model: LoggedModel, now: int) -> Snapshot:
    """Where silence means nothing, a prediction with no label is pending at any age."""
    settings = model.settings
    is_told = settings.missing_label is not None or settings.label_sampling
    horizon = (settings.horizon or "7d") if is_told else FOREVER
    return dataclasses.replace(snapshot, now=now, settings=replace(snapshot.settings, horizon=horizon))


def _if_corrected(today: Snapshot, model: LoggedModel, now: int) -> Snapshot | None:
    then = dataclasses.replace(
        today, now=now, settings=replace(today.settings, horizon=model.settings.horizon)
    )
    task = task_of(then)
    return then if task and answer_of(scope_of(then, Query()), task).is_corrected else None


def _account(log: Log, snapshot: Snapshot) -> None:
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
        check_labels_meet(log.main, log.labels, must=True)
    log.check_refusals()
    for segment, column in log.main.roles.segments.items():
        if not log.main.ids_repeat and (gaps := staged.count(f"{column.text} IS NULL")):
            findings.note(
                f"{counted(gaps, 'row')} with no {shown(segment)}: in the total, but in no segment."
            )
        if OTHER in snapshot.slices.by_segment(segment)[0]:
            findings.note(
                f"Only the first values of {shown(segment)} are listed, up to limits.segment_values."
            )


def _reports(
    snapshot: Snapshot, log: Log, step: Step | None, start: int, by: str | None = None
) -> FileReport:
    """`start` is the first prediction's time. Those that have none are counted before it."""
    scope = scope_of(snapshot, Query())
    whole = plain_report(scope) if by is None else with_groups(plain_report(scope), scope, by)
    versions = versions_in(scope.with_shadows)
    by_version = {
        version: _part(scope_of(snapshot, Query(version=version)))
        for version in (versions if len(versions) > 1 else ())
    }
    names = snapshot.slices.segment_names
    segments = {name: whole.groups if name == by else groups_of(scope, name) for name in names}
    timed = scope_of(snapshot, Query(start=start))
    if step and (untimed := scope.totals.count(*EVERY_STATE) - timed.totals.count(*EVERY_STATE)):
        log.findings.note(
            f"{counted(int(untimed), 'prediction')} with no time: in the total, but in no period."
        )
    chunks = _with_features(_periods(timed, step)) if step else []
    return FileReport(snapshot, whole, chunks, segments, by_version, log.findings)


def _part(scope: Scope, totals: Totals | None = None) -> Report:
    """The report of some of a file's predictions. Warnings are given once, for the whole file."""
    task = task_of(scope.snapshot)
    assert task
    report = with_answer(blank_report(scope), answer_of(scope, task, totals), totals or scope.totals, task)
    return replace(report, versions=versions_in(scope))


def _periods(scope: Scope, step: Step) -> Iterator[tuple[Chunk, Scope]]:
    if len({step.period_at(bucket.start) for bucket in scope.buckets}) > MAX_CHUNKS:
        raise too_many_chunks("--every")
    clock = " %H:%M:%S" if step.seconds % MINUTE else " %H:%M" if step.seconds % DAY else ""
    for part, totals in periods_of(scope, step, MAX_CHUNKS):
        start, end = map(as_datetime, step.period_at(part.start))
        title = start.strftime("%Y-%m" if step.months else f"%Y-%m-%d{clock}")
        yield Chunk(title, replace(_part(part, totals), start=start, end=end), None), part


def _row_chunks(chunks: RowChunks, counted: Snapshot) -> Iterator[tuple[Chunk, Scope]]:
    for rows, (start, end), snapshot in chunks.split(counted):
        scope = scope_of(snapshot, Query())
        yield Chunk("{}-{}".format(*rows), replace(_part(scope), start=start, end=end), rows), scope


def _with_features(parts: Iterator[tuple[Chunk, Scope]]) -> list[Chunk]:
    """Each chunk's are compared with the first one's."""
    chunks: list[Chunk] = []
    first = _NO_FEATURES
    for chunk, scope in parts:
        inputs = Side(summed(buckets_in(scope)), chunk.report.counts["predictions"])
        names = sorted({*first.counts.histograms, *inputs.counts.histograms})
        features = {name: feature_metrics(name, first, inputs) for name in names}
        first = first if chunks else inputs
        chunks.append(chunk._replace(report=replace(chunk.report, features=features)))
    return chunks


def _observed_as(then: FileReport, today: FileReport) -> FileReport:
    """The metrics as corrected at the log's last moment, beside what is counted today.

    The two are one where silence means nothing, and no prediction has then expired.
    """

    def merged(own: Report, other: Report) -> Report:
        if own is other:
            waiting = own.counts["pending"] + own.counts["expired"]
            return replace(own, counts=own.counts | {"pending": waiting, "expired": 0})
        outdated = f"{own.counts['pending']:,} predictions are pending"
        notes = [note for note in own.notes if not note.startswith(outdated)]
        return replace(
            own, counts=other.counts, confusion=other.confusion, observed=other.observed, notes=notes
        )

    def each(own: dict[str, Report], other: dict[str, Report]) -> dict[str, Report]:
        return {key: merged(report, other[key]) for key, report in own.items()}

    chunks = zip(then.chunks, today.chunks, strict=True)
    return dataclasses.replace(
        then,
        report=merged(then.report, today.report),
        chunks=[own._replace(report=merged(own.report, other.report)) for own, other in chunks],
        segments={name: each(own, today.segments[name]) for name, own in then.segments.items()},
        by_version=each(then.by_version, today.by_version),
    )


def _finished(found: FileReport, by: str | None, **period: Any) -> FileReport:
    """With the log's own range in each report, and what is said only of the whole."""
    whole, findings = found.report, found.findings

    def dated(reports: dict[str, Report]) -> dict[str, Report]:
        return {key: replace(report, horizon=None, **period) for key, report in reports.items()}

    pooled = f"{len(whole.versions)} versions are pooled here, and also reported one by one."
    # A file has no reference period, so of its features only the mean and the missing rate are defined.
    inputs = Side(summed(buckets_in(scope_of(found.snapshot, Query()))), whole.counts["predictions"])
    whole = replace(
        whole,
        horizon=None,
        counts=whole.counts | {"refused": findings.refused},
        features={
            name: feature_metrics(name, _NO_FEATURES, inputs) for name in sorted(inputs.counts.histograms)
        },
        groups=dated(found.segments.get(by or "", {})),
        notes=[pooled] * (len(whole.versions) > 1) + whole.notes,
        warnings=findings.warnings_over(whole.warnings),
        **period,
    )
    return dataclasses.replace(
        found,
        report=whole,
        chunks=[chunk._replace(report=replace(chunk.report, horizon=None)) for chunk in found.chunks],
        segments={name: dated(own) for name, own in found.segments.items() if name != by},
        by_version=dated(found.by_version),
    )
