"""A streaming monitor for deployed models whose labels arrive late.

The names here are the whole Python API. Submodules are internal and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from scorewatch.errors import (
    ConfigError,
    InvalidEvent,
    InvalidQuery,
    Overloaded,
    ScorewatchError,
    ServerError,
    StorageError,
    TooLarge,
    UnknownModel,
)
from scorewatch.results import Alarm, AlarmEvent, Curves, History, Metric, ModelSummary, Report

if TYPE_CHECKING:
    from scorewatch.cli.frames import evaluate
    from scorewatch.monitor import Monitor
    from scorewatch.sdk.client import Client

__all__ = [
    "Alarm",
    "AlarmEvent",
    "Client",
    "ConfigError",
    "Curves",
    "History",
    "InvalidEvent",
    "InvalidQuery",
    "Metric",
    "ModelSummary",
    "Monitor",
    "Overloaded",
    "Report",
    "ScorewatchError",
    "ServerError",
    "StorageError",
    "TooLarge",
    "UnknownModel",
    "evaluate",
]

# Loaded on first use, so that a serving process with only a Client never imports numpy.
_LAZY = {
    "Client": "scorewatch.sdk.client",
    "Monitor": "scorewatch.monitor",
    "evaluate": "scorewatch.cli.frames",
}


def __getattr__(name: str) -> Any:
    if name in ("Monitor", "evaluate"):
        import_module("scorewatch.installation").require_full_install(name)
    if name in _LAZY:
        return getattr(import_module(_LAZY[name]), name)
    raise AttributeError(f"module 'scorewatch' has no attribute {name!r}")
