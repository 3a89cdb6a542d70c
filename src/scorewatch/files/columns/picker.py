"""Find a table's columns by a flag or by their usual names."""

from collections.abc import Iterable

from scorewatch.events import shown
from scorewatch.files import names
from scorewatch.files.columns.times import holds_dates
from scorewatch.files.findings import FileError
from scorewatch.files.readers import Column, Table


class ColumnPicker:
    """Hands out a table's columns, each at most once. Those that flags have `reserved` get no other role."""

    def __init__(self, table: Table, reserved: Iterable[str | None]) -> None:
        self.table = table
        taken = {table.find(name) for name in reserved if name} | {table.row_names}
        self.free = [column for column in table.columns if column.name and column not in taken]

    def named(self, name: str, flag: str) -> Column:
        if not (column := self.table.find(name)):
            raise self.lacks(f"column {shown(name)}", flag)
        return column

    def lacks(self, what: str, flag: str) -> FileError:
        return FileError(f"{self.table.name} has no {what}: give {flag} one of {self.table.listing()}")

    def candidates(self, tiers: names.Tiers) -> list[Column]:
        """The free columns of the first tier that has any."""
        matches = ([column for column in self.free if names.key(column.name) in tier] for tier in tiers)
        return next(filter(None, matches), [])

    def take(self, given: str | None, flag: str, tiers: names.Tiers) -> Column | None:
        if given is not None:
            return self.named(given, flag) if given else None
        return self.only(self.candidates(tiers), flag)

    def only(self, candidates: list[Column], flag: str) -> Column | None:
        """Takes the one candidate, and stops if there are several."""
        if len(candidates) > 1:
            self.table.find(candidates[0].name)
            raise FileError(
                f"{self.table.name} has {' and '.join(map(str, candidates))}, and either could be the "
                f"{flag[2:].replace('-', ' ')}: pass {' or '.join(f'{flag} {each}' for each in candidates)}"
            )
        self.free = [column for column in self.free if column not in candidates]
        return next(iter(candidates), None)

    def key(self, given: tuple[str, ...], flag: str, tiers: names.Tiers) -> list[Column]:
        """The columns of an id."""
        found = [self.take(name, flag, tiers) for name in given] if given else [self.take(None, flag, tiers)]
        return [column for column in found if column]

    def time(self, given: str | None, flag: str, tiers: names.Tiers) -> Column | None:
        if given is not None:
            return self.take(given, flag, tiers)
        while candidates := self.candidates(tiers):
            if dated := [column for column in candidates if holds_dates(self.table, column)]:
                return self.only(dated, flag)
            for column in candidates:
                self.free.remove(column)
                if self.table.sample(column):
                    self.table.findings.note(
                        f"{self.table.name}: column {column} holds no dates, and was not used."
                    )
        return None
