"""Splits a table of events into messages for the shards. It keeps no state, so any process can do it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from xxhash import xxh32_intdigest

from scorewatch.cluster.wire import MESSAGE_BYTES, packed
from scorewatch.config import ModelSettings
from scorewatch.engine.admission import refuse_times
from scorewatch.engine.records import Ingest
from scorewatch.errors import ConfigError
from scorewatch.events import Kind
from scorewatch.intake.batches import Labels, Predictions, Refusals
from scorewatch.intake.names import ABSENT
from scorewatch.intake.parse import parse
from scorewatch.intake.table import EventTable
from scorewatch.stats.arrays import Array, compact
from scorewatch.tasks.registry import DEFAULT_TASK, make_task


class Routed(NamedTuple):
    # (shard, value), in the order in which they must be sent.
    messages: list[tuple[int, bytes]]
    # By position in the table.
    refusals: Refusals


def home_shard(model: str, shards: int) -> int:
    """The shard that counts what has no id, such as a model's refused events."""
    return xxh32_intdigest(model.encode()) % shards


def shards_of(model: str, id_low: Array, shards: int) -> Array:
    """Each id's shard. Never change the rule: labels would no longer reach their stored predictions."""
    mixed = id_low ^ np.uint32(xxh32_intdigest(model.encode()))
    # By the high bits, as the join's index steps by the low ones.
    return (mixed.astype(np.int64) * shards) >> 32


def route(
    model: str, kind: Kind, table: EventTable, settings: ModelSettings, now: float, shards: int
) -> Routed:
    parsed = parse(kind, table, now)
    late_refusals = Refusals()
    batch = _admitted(parsed.batch, settings, now, late_refusals)
    targets = np.where(late_refusals.kept(len(batch)), shards_of(model, batch.id_low, shards), ABSENT)
    messages = []
    for shard in compact(targets[targets != ABSENT])[0].tolist():
        own = targets == shard
        values = _encoded(Ingest(model, now, batch[own]), np.flatnonzero(own), late_refusals)
        messages += [(shard, value) for value in values]
    refusals = parsed.refusals
    refusals.update({int(parsed.positions[at]): refusal for at, refusal in late_refusals.items()})
    if refusals:
        tally = Ingest(model, now, _nothing(batch), *refusals.tally())
        messages.append((home_shard(model, shards), packed(tally)))
    return Routed(messages, refusals)


def _admitted(
    batch: Predictions | Labels, settings: ModelSettings, now: float, refusals: Refusals
) -> Predictions | Labels:
    """Refuse what a shard would, and what could make two shards take the model for different tasks."""
    if len(batch) == 0:
        return batch
    refuse_times(batch, now, settings, refusals)
    if settings.declared_task is None and isinstance(batch, Predictions):
        refusals.add(
            np.arange(len(batch)) if batch.score is None else np.flatnonzero(np.isnan(batch.score)),
            "task",
            "on Kafka only `score` implies a task: give one, or set this model's `task` in the configuration",
        )
        batch = replace(batch, scores=None, ranking=None, value=None, tags=None)
    try:
        task = make_task(settings.declared_task or DEFAULT_TASK, settings)
    except ConfigError as error:
        refusals.add(np.arange(len(batch)), "task", f"this model's settings do not fit it: {error}")
        return batch
    if isinstance(batch, Predictions):
        task.admit_predictions(batch, refusals)
    else:
        task.admit_labels(batch, refusals)
    return batch


def _encoded(record: Ingest, positions: Array, refusals: Refusals) -> Iterator[bytes]:
    """The record as one message, or halved until each part is one."""
    value = packed(replace(record, batch=_pruned(record.batch)))
    if len(value) <= MESSAGE_BYTES:
        yield value
    elif len(positions) == 1:
        refusals.add(
            positions,
            "limit",
            f"the event takes {len(value):,} bytes, and on Kafka one may take {MESSAGE_BYTES:,}: "
            "log fewer scores or items",
        )
    else:
        is_early = np.arange(len(positions)) < len(positions) // 2
        for half in (is_early, ~is_early):
            yield from _encoded(replace(record, batch=record.batch[half]), positions[half], refusals)


def _nothing(batch: Predictions | Labels) -> Predictions | Labels:
    return _pruned(batch[np.zeros(len(batch), bool)])


def _pruned(batch: Predictions | Labels) -> Predictions | Labels:
    """Without the names that only the other events of the original batch use."""
    if isinstance(batch, Labels):
        lists = batch.lists and replace(batch.lists, names=batch.lists.names.pruned())
        return replace(batch, names=batch.names and batch.names.pruned(), lists=lists)
    features = batch.features
    if features and (texts := features.cells.texts):
        features = replace(features, cells=replace(features.cells, texts=texts.pruned()))
    return replace(
        batch,
        version=batch.version.pruned(),
        segments={name: column.pruned() for name, column in batch.segments.items()},
        predicted=batch.predicted and batch.predicted.pruned(),
        scores=batch.scores and batch.scores.pruned(),
        tags=batch.tags and batch.tags.pruned(),
        features=features,
    )
