"""The watchdog ends a worker whose run has stopped making progress."""

import faulthandler
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_GRACE_SECONDS = 10


@contextmanager
def watchdog(seconds: float | None, report: Callable[[str], None]) -> Iterator[None]:
    """End this process if the block takes over `seconds`, first reporting where it is stuck."""
    if seconds is None:
        yield
        return
    watched = threading.get_ident()

    def end() -> None:
        report("".join(traceback.format_stack(sys._current_frames()[watched])))
        os._exit(1)

    timer = threading.Timer(seconds, end)
    timer.start()
    # A Python thread cannot run while native code holds the interpreter's lock, but this can.
    faulthandler.dump_traceback_later(seconds + _GRACE_SECONDS, exit=True, file=2)
    try:
        yield
    finally:
        timer.cancel()
        faulthandler.cancel_dump_traceback_later()
