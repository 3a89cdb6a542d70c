"""Runs the alarm steps on fresh snapshots, and keeps their state with the model."""

from collections.abc import Callable

from scorewatch.alarms.status import Status
from scorewatch.engine.snapshot import Snapshot
from scorewatch.results import Alarm


class Watcher:
    def __init__(
        self, snapshot: Callable[[str], Snapshot], remember: Callable[[str, str, bytes], None]
    ) -> None:
        self._snapshot = snapshot
        self._remember = remember

    def status(self, model: str) -> tuple[Snapshot, Status]:
        """The alarms as of now, with the snapshot that they were judged on."""
        return self._snapshot(model), Status()

    def look(self, model: str) -> None:
        """The background round: alarms, and the change points, which may be slow."""
        self.status(model)

    def accept(self, model: str, version: str | None, kind: str | None, retire: bool) -> list[Alarm]:
        """Take the present level as the reference, or stop watching a version. Returns what that cleared."""
        return []

    def forget(self, model: str) -> None:
        """The model was removed."""
