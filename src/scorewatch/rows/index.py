"""The list of the files of kept rows. This is storage format."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from scorewatch.rows.database import literal

INDEX_FILE = "index.json"
RowKind = Literal["predictions", "labels"]


class Deletion(Struct, frozen=True):
    """The predictions of a version, or of all, from `start` up to `end`, in epoch milliseconds."""

    version: str | None
    start: int
    end: int

    @property
    def condition(self) -> str:
        version = "" if self.version is None else f" AND version = {literal(self.version)}"
        return f"(time >= {self.start} AND time < {self.end}{version})"


class RowFile(Struct, frozen=True, omit_defaults=True):
    name: str
    model: str
    kind: RowKind
    rows: int
    # The earliest and the latest `time` in it, in epoch milliseconds.
    first: int
    last: int
    size: int
    # A file of format 2 lacks these two until it has been read through once.
    checksum: int | None = None
    text_bytes: int = 0
    # Rows that no query gives, and that stay in the file until it has been rewritten.
    deleted: tuple[Deletion, ...] = ()

    def overlaps(self, start: float, end: float) -> bool:
        return self.last >= start and self.first < end


class RowIndex(Struct, frozen=True):
    files: tuple[RowFile, ...] = ()
    # By model, the last `keep_rows` that it had, in seconds. Rows still expire once the setting is gone.
    kept_for: dict[str, int] = {}
    # By model, the journal's records up to this one are in the files.
    positions: dict[str, int] = {}
    # The same for all other models. Format 2 had only this.
    position: int = 0

    def of(self, model: str) -> list[RowFile]:
        return [file for file in self.files if file.model == model]

    def without(self, model: str) -> "RowIndex":
        kept_for, positions = (
            {name: value for name, value in own.items() if name != model}
            for own in (self.kept_for, self.positions)
        )
        files = tuple(file for file in self.files if file.model != model)
        return RowIndex(files, kept_for, positions, self.position)

    def after(self, model: str, deletion: Deletion) -> "RowIndex":
        """A file that the deletion surely covers is dropped, and one that it may touch is marked."""
        files = []
        for file in self.files:
            if (file.model, file.kind) != (model, "predictions") or not file.overlaps(
                deletion.start, deletion.end
            ):
                files.append(file)
            elif deletion.version is not None or file.first < deletion.start or file.last >= deletion.end:
                files.append(replace(file, deleted=tuple(dict.fromkeys([*file.deleted, deletion]))))
        return replace(self, files=tuple(files))
