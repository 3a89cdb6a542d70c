"""A clock that moves only when a test moves it."""

MINUTE, HOUR, DAY = 60, 3600, 86400
# 2026-01-01T00:00:00Z
NEW_YEAR = 1_767_225_600


class Clock:
    def __init__(self, now=NEW_YEAR):
        self.now = now

    def __call__(self):
        return self.now
