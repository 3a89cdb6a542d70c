"""What a client and a server agree on: the default address, the headers, and the limits on events."""

DEFAULT_URL = "http://127.0.0.1:8790"

# A client names itself and its running total of lost events, so that a retry reports no loss twice.
CLIENT_HEADER = "Scorewatch-Client"
DROPPED_HEADER = "Scorewatch-Dropped"
# A scheduled job says that a run has ended, and how many seconds it looks back: 0 for all history.
RUN_HEADER = "Scorewatch-Run"

MAX_BODY_BYTES = 64 * 2**20
MAX_BATCH_EVENTS = 100_000
MAX_ID_LENGTH = 1024
MAX_NAME_LENGTH = 256
MAX_CLASSES = 16_384
MAX_RANKING_LENGTH = 10_000
MAX_SEGMENT_NAMES = 32
MAX_FEATURES = 500
# Past these, the sums of squared amounts could overflow. A smaller amount counts as 0.
MAX_AMOUNT, MIN_AMOUNT = 1e30, 1e-30
MAX_AHEAD_SECONDS = 3600
SCORE_OVERSHOOT = 1e-3
