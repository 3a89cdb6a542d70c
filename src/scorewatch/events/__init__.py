"""What an event is: its fields, its limits, and the rules for reading its values, columns and times.

The SDK, the server and the file reader all use these rules, so that one input means the same to each.
This package ships in the light client: it imports no numpy, and runs on Python 3.10.
"""

# ruff: noqa: F401
# mypy: implicit-reexport
from scorewatch.events.fields import DEFAULT_VERSION, FIELDS, OTHER, OUTPUTS, Kind
from scorewatch.events.protocol import (
    CLIENT_HEADER,
    DEFAULT_URL,
    DROPPED_HEADER,
    MAX_AHEAD_SECONDS,
    MAX_BATCH_EVENTS,
    MAX_BODY_BYTES,
    MAX_CLASSES,
    MAX_ID_LENGTH,
    MAX_NAME_LENGTH,
    MAX_RANKING_LENGTH,
    MAX_SEGMENT_NAMES,
    SCORE_OVERSHOOT,
)
from scorewatch.events.times import (
    FLOAT_SLACK_MILLISECONDS,
    LATEST_MILLISECONDS,
    MILLISECONDS_FROM,
    epoch_milliseconds,
    iso,
    whole_milliseconds,
)
from scorewatch.events.values import (
    BadValue,
    binary_spelling,
    class_name,
    finite_number,
    id_text,
    is_missing,
    model_name,
    name_text,
    plain,
    printable,
    segment_value,
    shown,
)
