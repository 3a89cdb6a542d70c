"""Times as text mean the same on every Python that the client runs on."""

import pytest

from scorewatch.events import BadValue, epoch_milliseconds

NOON = 1_769_860_800_000


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2026-01-31T12:00:00Z", NOON),
        ("2026-01-31 12:00z", NOON),
        ("2026-01-31T12:00:00.5Z", NOON + 500),
        ("2026-01-31T12:00:00,123456789", NOON + 123),
        ("2026-01-31 13:00:00+01", NOON),
        ("2026-01-31T06:30:00-0530", NOON),
        ("20260131T120000Z", NOON),
        ("20260131", NOON - 12 * 3_600_000),
    ],
)
def test_iso_8601(text, expected):
    assert epoch_milliseconds(text) == expected


@pytest.mark.parametrize("text", ["2026-13-01", "31/01/2026", "2026-01-31T12:00:00 CET"])
def test_other_text_is_refused(text):
    with pytest.raises(BadValue):
        epoch_milliseconds(text)
