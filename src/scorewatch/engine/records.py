"""Everything that can change the engine. A record carries its own time: replay reads no clock."""

from typing import NamedTuple

from msgspec import Struct

from scorewatch.config import Limits, ModelSettings
from scorewatch.intake.batches import Labels, Predictions, Refusals
from scorewatch.stats.arrays import Array


class Configure(Struct, tag="configure"):
    """The settings from here on. Earlier records replay under the settings that they met."""

    models: dict[str, ModelSettings]
    limits: Limits


class Ingest(Struct, tag="ingest"):
    model: str
    received: float
    batch: Predictions | Labels
    # By cause, the events that were refused before they could be part of the batch.
    refused: dict[str, int] = {}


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


Record = Configure | Ingest | ClientDrops | SetMetadata | Remove


class Outcome(NamedTuple):
    """What became of the events of a batch, by their position in it."""

    duplicates: Array
    refusals: Refusals
