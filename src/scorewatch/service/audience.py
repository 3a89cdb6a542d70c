"""Whom an answer is for: one team, or someone who may know of every model."""

from typing import NamedTuple

from scorewatch.config import TeamSettings


class Audience(NamedTuple):
    team: str | None = None
    settings: TeamSettings | None = None

    def sees(self, model: str) -> bool:
        """It depends on the name alone, and so does not tell whether there is such a model."""
        return self.settings is None or self.settings.owns(model)


EVERY_MODEL = Audience()
