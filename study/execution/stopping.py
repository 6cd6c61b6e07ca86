"""This module stops a study on a signal, once the runs that are training have saved."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import psutil

from study.console.terminal import console

SAVING_SECONDS = 25  # Slurm and Kubernetes kill a process 30 seconds after they ask it to stop


class Stopper:
    """Every write is atomic, so it is safe to end at any moment. Waiting only saves training."""

    def __init__(self) -> None:
        self.farewell = "Stopped."
        self._signal_number: int | None = None
        self._waits = False

    def listen(self) -> None:
        """Take over the signals that ask a program to stop."""
        numbers = [signal.SIGINT, signal.SIGTERM]
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
            numbers.append(signal.SIGHUP)
        for number in numbers:
            signal.signal(number, self._on_signal)

    @property
    def is_stopping(self) -> bool:
        return self._signal_number is not None

    @contextmanager
    def waiting_for_runs(self) -> Iterator[None]:
        """Within this block a signal only sets `is_stopping`, and the caller then calls `stop`."""
        self._waits = True
        try:
            yield
        finally:
            self._waits = False
            if self.is_stopping:  # a signal to the whole process group may have ended Ray too
                self.stop()

    def _on_signal(self, number: int, _: Any) -> None:
        if self.is_stopping:
            # A notebook or a shell follows one signal with another, which is no one's impatience.
            if number == signal.SIGINT:
                self.stop()
            return
        self._signal_number = number
        if not self._waits:
            self.stop()
        _write("\nSaving the runs that are training. Press Ctrl-C again to stop at once.\n")
        deadline = threading.Timer(SAVING_SECONDS, self.stop)
        deadline.daemon = True
        deadline.start()

    def stop(self) -> NoReturn:
        """End this process and Ray's, with the exit status that stands for the signal."""
        kill(psutil.Process().children(recursive=True))
        show_cursor = "\x1b[?25h" if console.is_terminal else ""
        _write(f"{show_cursor}\n{self.farewell}\n")
        os._exit(128 + (self._signal_number or 0))


def _write(text: str) -> None:
    """Write past the console, whose lock the interrupted code may hold."""
    with suppress(OSError):  # the terminal may have been closed
        os.write(2, text.encode(errors="backslashreplace"))


def kill(processes: list[psutil.Process]) -> None:
    """End these processes. Ray's agents would otherwise outlive it by many seconds."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
