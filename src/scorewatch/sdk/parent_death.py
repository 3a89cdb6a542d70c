"""Linux can kill a process when the thread that forked it ends. Celery asks that for its pool's children.

With some brokers that thread ends at the start of an ordinary shutdown. So the client asks for a signal that
it can catch in place of SIGKILL, and sends SIGKILL itself once the events have left.
"""

import signal
import sys

_SET, _GET = 1, 2  # PR_SET_PDEATHSIG and PR_GET_PDEATHSIG
# A real-time signal, which has no meaning of its own. Uncaught, it too ends the process.
STAND_IN: int | None = signal.SIGRTMAX - 3 if sys.platform == "linux" else None


def is_sigkill() -> bool:
    """Whether the calling thread has asked for that."""
    if STAND_IN is None:
        return False
    import ctypes

    number = ctypes.c_int()
    ctypes.CDLL(None).prctl(_GET, ctypes.byref(number))
    return number.value == signal.SIGKILL


def use_stand_in() -> None:
    import ctypes

    ctypes.CDLL(None).prctl(_SET, ctypes.c_ulong(STAND_IN or 0))
