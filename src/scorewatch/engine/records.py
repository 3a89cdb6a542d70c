"""Everything that can change the engine. A record carries its own time: replay reads no clock."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from scorewatch.config import Config, Limits, ModelSettings
from scorewatch.engine.kept import Kept
from scorewatch.intake.batches import Labels, Predictions, Refusals
from scorewatch.stats.arrays import Array


class Configure(Struct, tag="configure"):
    """The settings from here on. Earlier records replay under the settings that they met."""

    models: dict[str, ModelSettings]
    limits: Limits
    defaults: ModelSettings | None = None

    @property
    def config(self) -> Config:
        return Config(self.models, self.limits, defaults=self.defaults)


class Ingest(Struct, tag="ingest"):
    model: str
    received: float
    batch: Predictions | Labels
    # By cause, the events that were refused before they could be part of the batch.
    refused: dict[str, int] = {}
    # By cause, the commonest reason for those.
    reasons: dict[str, str] = {}
    # The second by which the model's data had aged. Reads move it too, and they leave no record.
    aged_to: int = 0


class ClientDrops(Struct, tag="client_drops"):
    """One client's running total of the events that it has lost."""

    model: str
    client: str
    total: int


class SetMetadata(Struct, tag="remember"):
    """Keep a value with a model, such as the state of its alarms."""

    model: str
    key: str
    value: bytes


class Remove(Struct, tag="remove"):
    model: str


class DeleteEvents(Struct, tag="delete_events"):
    """Delete the predictions of a version, or of all, from `start` up to `end`, in epoch seconds."""

    model: str
    received: float
    version: str | None
    start: int | None
    end: int | None
    aged_to: int = 0


class Forget(Struct, tag="forget"):
    """For lack of disk, let go of the ids of predictions made before an epoch second. Their counts stay."""

    model: str
    before: int


Record = DeleteEvents | Forget | Configure | Ingest | ClientDrops | SetMetadata | Remove


class Outcome(NamedTuple):
    """What became of the events of a batch, by their position in it."""

    duplicates: Array
    refusals: Refusals
    # For a model that keeps rows.
    kept: list[Kept]
    # The positions of a few labels that met no prediction.
    unmatched: list[int]

    @staticmethod
    def of(events: int) -> "Outcome":
        return Outcome(np.zeros(events, bool), Refusals(), [], [])
