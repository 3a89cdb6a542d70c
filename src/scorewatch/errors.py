"""Every error that scorewatch raises on purpose. Each message names the cause and the way out."""

from collections.abc import Sequence
from typing import TypedDict


class Rejection(TypedDict):
    """One refused event: its position in the batch, and why."""

    index: int
    reason: str


class ScorewatchError(Exception):
    """The base of the errors below."""


class ConfigError(ScorewatchError, ValueError):
    """The configuration is wrong, or disagrees with the stored counts."""


class InvalidEvent(ScorewatchError, ValueError):
    """Events were refused. `rejected` lists them; it is empty when the call as a whole was malformed."""

    def __init__(self, message: str, rejected: Sequence[Rejection] = ()) -> None:
        super().__init__(message)
        self.rejected = list(rejected)


class InvalidQuery(ScorewatchError, ValueError):
    """A report was asked for with a range or a filter that makes no sense."""


class UnknownModel(ScorewatchError, LookupError):
    """No model has that name."""


class StorageError(ScorewatchError):
    """The data folder is locked, damaged, too new, or cannot be written."""


class ServerError(ScorewatchError):
    """The server could not be reached, or refused a request. `status` is None when there was no reply."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Overloaded(ScorewatchError):
    """There is no room for a batch now. Nothing of it was stored, so it can be sent again."""


class TooLarge(ScorewatchError, ValueError):
    """A request passes a size limit. Nothing of it was stored."""
