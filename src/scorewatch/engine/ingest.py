"""The way of a batch through a model: its checks, the join, the counts and the kept rows."""

from functools import partial

import numpy as np

from scorewatch.counts.amounts import AMOUNT, held_amounts
from scorewatch.counts.cases import CENSORED
from scorewatch.engine import totals
from scorewatch.engine.admission import refuse_times
from scorewatch.engine.join import Arrival, Verdict
from scorewatch.engine.kept import Counted, kept_labels, kept_predictions
from scorewatch.engine.matching import class_groups, note_labels, note_met
from scorewatch.engine.model import Counters, Model
from scorewatch.engine.records import Ingest, Outcome
from scorewatch.errors import ConfigError
from scorewatch.events import iso
from scorewatch.intake.batches import Labels, Predictions, Refusals
from scorewatch.intake.features import with_categories
from scorewatch.intake.names import ABSENT
from scorewatch.intake.raw_labels import labels_of, raw_values
from scorewatch.runs.columns import Rows, select
from scorewatch.stats.arrays import Array
from scorewatch.tasks.base import Task
from scorewatch.tasks.registry import implied_task, make_task


def ingest(model: Model, record: Ingest) -> Outcome:
    batch, received = record.batch, record.received
    model.advance(received, record.aged_to)
    outcome = Outcome.of(len(batch))
    if len(batch):
        refuse_times(batch, received, model.settings, outcome.refusals, model.clock.believed)
        if isinstance(batch, Predictions):
            _add_predictions(model, with_categories(batch, model.settings.categorical), received, outcome)
        else:
            _add_labels(model, batch, received, outcome)
    totals.note_batch(model.feed, record, outcome)
    return outcome


def _admitted(model: Model, batch: Predictions, refusals: Refusals) -> tuple[Counters, Rows, Array] | None:
    """With each event's held columns and version. A batch with no good event does not settle the task."""
    if dropped := model.counters and model.counters.outcomes.dropped_before:
        refusals.add(
            np.flatnonzero(batch.times < dropped * 1000),
            "timestamp",
            f"timestamp is before {iso(dropped)}, up to which this model's counts have passed their "
            "retention and are gone: load older history under another model name",
        )
    if len(refusals) == len(batch):
        return None
    if (task := model.task) is None:
        settings = model.settings
        try:
            task = make_task(
                settings.declared_task or implied_task(batch[refusals.kept(len(batch))], settings), settings
            )
        except ConfigError as error:
            refusals.add(np.arange(len(batch)), "task", f"this model's settings do not fit it: {error}")
            return None
    rows = task.admit_predictions(batch, refusals)
    versions = model.slices.version_codes(batch, refusals, model.limits)
    return None if len(refusals) == len(batch) else (model.counters_for(task), rows, versions)


def _add_predictions(model: Model, batch: Predictions, received: float, outcome: Outcome) -> None:
    if (admitted := _admitted(model, batch, outcome.refusals)) is None:
        return
    (counters, rows, versions), good = admitted, outcome.refusals.kept(len(batch))
    task, batch, rows, versions = counters.outcomes.task, batch[good], select(rows, good), versions[good]
    rows["time"] = (batch.times // 1000).astype(np.uint32)
    repeats = model.repeats._replace(any_distance=batch.revision < 3)
    verdict = model.join.judge(batch, versions, rows, model.slices.version_of_slice, repeats)
    if verdict.is_repeat.any():
        _turn_away_repeats(model, task, batch, rows, verdict, np.flatnonzero(good), outcome)
        if verdict.is_repeat.all():
            return
        batch, rows, versions = (
            batch[~verdict.is_repeat],
            select(rows, ~verdict.is_repeat),
            versions[~verdict.is_repeat],
        )
    if batch.features:
        counters.features.add(batch.features, batch.version, rows["time"], task.row_rules.levels(rows))
    totals.note_versions(model.feed, batch.times, versions, model.slices)
    rows |= model.slices.slice_columns(batch, received, model.limits)
    if batch.censored is not None:
        rows[CENSORED] = batch.censored
    if batch.amount is not None:
        rows[AMOUNT] = held_amounts(batch.amount)
    admit = partial(_admitted_late, model, task, received)
    effects, keys, met = model.join.add_predictions(
        verdict, rows, model.repeats, admit, _keeping(model, task, batch, received)
    )
    note_met(model.feed.labels.hours, met, received)
    counters.outcomes.add(effects.changes)
    if keys is not None:
        counted = Counted(counters.features.names, model.slices.segment_values)
        outcome.kept.append(kept_predictions(task, batch, rows, keys, counted))
    outcome.kept.extend(kept_labels(task, effects.kept))


def _turn_away_repeats(
    model: Model,
    task: Task,
    batch: Predictions,
    rows: Rows,
    verdict: Verdict,
    positions: Array,
    outcome: Outcome,
) -> None:
    """As duplicates, or, if they differ from the prediction that stands, as refusals."""
    repeats, settings = verdict.is_repeat, model.settings
    is_same = np.ones(np.count_nonzero(repeats), bool)
    if settings.repeated_ids != "first":
        is_same = task.row_rules.same_outputs(batch[repeats], select(rows, repeats), verdict.earlier)
    outcome.duplicates[positions[repeats][is_same]] = True
    if settings.repeated_ids == "each":
        reason = "this id and version have another prediction with the same timestamp: give each its own"
    else:
        span = settings.horizon or "7d"
        reason = (
            f"this id and version have another prediction within {span}, so a label could be for either: "
            'use an id that includes the date, or set repeated_ids for this model, to "each" to count every '
            'one or "first" to keep the first'
        )
    outcome.refusals.add(positions[repeats][~is_same], "repeat", reason)


def _keeping(model: Model, task: Task, batch: Predictions, received: float) -> tuple[Array, int] | None:
    """A mask of the predictions whose rows are kept, and the first unused key. None if there is none."""
    if batch.ids is None or not model.settings.keep_rows or not task.row_rules.outputs:
        return None
    is_recent = (
        batch.times >= (min(received, model.clock.believed + 1) - model.settings.keep_rows_seconds) * 1000
    )
    return (is_recent, model.feed.predictions.stored + 1) if is_recent.any() else None


def _admitted_late(model: Model, task: Task, received: float, raw: Array) -> tuple[Rows, Array]:
    """For labels that waited, now that their predictions have come."""
    labels = task.admit_labels(labels_of(raw), refusals := Refusals())
    totals.note_late_refusals(model.feed.labels, refusals, received)
    return {"label": labels}, refusals.kept(len(raw))


def _add_labels(model: Model, batch: Labels, received: float, outcome: Outcome) -> None:
    positions = np.flatnonzero(good := outcome.refusals.kept(len(batch)))
    if not len(positions):
        return
    placed = model.join.place(batch := batch[good])
    is_matched, hours = placed.is_matched, model.feed.labels.hours

    def usable(chosen: Array, refusals: Refusals) -> tuple[Array, Array]:
        """As masks: among the chosen, and among all."""
        outcome.refusals.update(
            zip(positions[chosen][list(refusals)].tolist(), refusals.values(), strict=True)
        )
        among_all = chosen.copy()
        among_all[chosen] = kept = refusals.kept(int(np.count_nonzero(chosen)))
        return kept, among_all

    if model.counters and is_matched.any():
        task, own = model.counters.outcomes.task, batch[is_matched]
        labels = task.admit_labels(own, refusals := Refusals())
        kept, chosen = usable(is_matched, refusals)
        if kept.any():
            changed, effects = model.join.add_labels(placed, chosen, {"label": labels[kept]}, model.repeats)
            outcome.duplicates[positions[chosen]] = ~changed
            note_labels(hours, class_groups(own, labels)[kept][changed], (), received)
            model.counters.outcomes.add(effects.changes)
            outcome.kept.extend(kept_labels(task, effects.kept))
    if not is_matched.all():
        groups, refusals = _tried(model.expected_task, batch[~is_matched])
        kept, chosen = usable(~is_matched, refusals)
        if kept.any():
            arrival = Arrival(groups[kept], int(received), model.held_from(received))
            changed, alone = model.join.add_waiting(
                placed, chosen, raw_values(batch[chosen]), model.repeats, arrival
            )
            outcome.duplicates[positions[chosen]] = ~changed
            note_labels(hours, arrival.groups[changed], alone, received)
            outcome.unmatched.extend(positions[chosen][-model.recent_ids.A_BATCH :].tolist())


def _tried(task: Task | None, batch: Labels) -> tuple[Array, Refusals]:
    """The groups of labels that have no prediction, and those that are of no use. They make no class."""
    if task is None:
        return np.zeros(len(batch), np.int8), Refusals()
    trial, refusals = make_task(task.name, task.settings, task.classes), Refusals()
    labels = trial.admit_labels(batch, refusals)
    if trial.classes != task.classes:
        # One new name may have kept out another. Which of them is real, their predictions will show.
        is_named = batch.as_names().codes != ABSENT
        refusals = Refusals({position: why for position, why in refusals.items() if not is_named[position]})
    return class_groups(batch, labels), refusals


def hold_labels(model: Model, batch: Labels, received: float) -> None:
    """For those that are in the totals already."""
    _add_labels(model, batch, received, Outcome.of(len(batch)))
