"""Ctrl-C ends a command at once. This is set up before anything slow is imported."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

INTERRUPTED = 130
"""What a shell reports for a process that SIGINT ended."""
_SECONDS_TO_TIDY_UP = 0.5

last_steps: list[Callable[[], None]] = []
"""What an interrupted command does even if it has had no time to tidy up."""
_interrupted, _ending = threading.Event(), threading.Lock()


@contextmanager
def ending_at_ctrl_c() -> Iterator[None]:
    # A shell's background job starts with the signal ignored.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
        signals, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake)
        threading.Thread(target=_watch, args=(signals,), daemon=True).start()
    try:
        yield
    finally:
        # An import or a library may have turned the interrupt into any other error.
        if _interrupted.is_set():
            _end()


def _interrupt(*_: object) -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _interrupted.set()
    sys.unraisablehook = threading.excepthook = sys.excepthook = _ignore
    if logging := sys.modules.get("logging"):
        logging.disable()
    raise KeyboardInterrupt


def _ignore(*_: object) -> None:
    pass


def _watch(signals: int) -> None:
    """The main thread may be deep in an assembler, or waiting for a thread or a GPU, and not notice."""
    while signal.SIGINT not in os.read(signals, 1):
        pass
    time.sleep(_SECONDS_TO_TIDY_UP)
    _end()


def _end() -> NoReturn:
    """A usual exit would wait for the threads that are proving."""
    with _ending:
        try:
            for step in last_steps:
                step()
            os.write(2, b"swirlforge: interrupted\n")
        finally:
            os._exit(INTERRUPTED)
