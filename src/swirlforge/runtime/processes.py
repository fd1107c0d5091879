"""Processes that compile. They never import the user's script, never see Ctrl-C, and end with their parent.

The pools of multiprocessing and joblib each fail one of these, and make an exit wait for the running tasks.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import IO

Task = Callable[[], bytes]
_NICEST = 19


def usable_cores() -> int:
    # Unlike Python's own count, this one knows a container's quota.
    from joblib import cpu_count

    return int(cpu_count())


class Processes:
    """Starts the tasks in order. `close` ends them, and so does an exit, or dropping this object.

    `idle` processes take only the time that nothing else wants.
    """

    def __init__(self, tasks: Sequence[Task], count: int, *, idle: bool = False) -> None:
        self.results: SimpleQueue[tuple[int, bytes | None]] = SimpleQueue()
        """Each task's number, with None if it has failed, could not be sent, or lost its process."""
        waiting, started = deque(enumerate(tasks)), list[subprocess.Popen[bytes]]()
        self.close = weakref.finalize(self, _end, waiting, started)
        with suppress(OSError):
            while len(started) < min(count, len(tasks)):
                started.append(_start(idle))
        for process in started:
            threading.Thread(target=_feed, args=(process, waiting, self.results), daemon=True).start()
        for number in range(0 if started else len(tasks)):
            self.results.put((number, None))


def _start(idle: bool) -> subprocess.Popen[bytes]:
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL if idle else None,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
        process_group=0,
    )
    if idle:
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, process.pid, _NICEST)
            if sys.platform == "linux":
                os.sched_setscheduler(process.pid, os.SCHED_IDLE, os.sched_param(0))
    return process


def _feed(
    process: subprocess.Popen[bytes], waiting: deque[tuple[int, Task]], results: SimpleQueue[tuple[int, bytes | None]]
) -> None:
    assert process.stdin and process.stdout
    # It ends when no task is left. Closing its input then ends the process.
    with suppress(IndexError, BrokenPipeError), process:
        while True:
            (number, task), result = waiting.popleft(), None
            with suppress(Exception):
                _send(pickle.dumps(task), process.stdin)
                result = pickle.load(process.stdout)
            results.put((number, result))


def _end(waiting: deque[tuple[int, Task]], processes: list[subprocess.Popen[bytes]]) -> None:
    waiting.clear()
    for process in processes:
        process.kill()


def _send(message: bytes | None, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _serve() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    tasks, answers = SimpleQueue[bytes](), open(os.dup(1), "wb")  # noqa: SIM115
    # What a task prints must not mix with the answers.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)

    def listen() -> None:
        try:
            while True:
                tasks.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    try:
        while True:
            result = None
            with suppress(Exception):
                result = pickle.loads(tasks.get())()
            _send(result, answers)
    finally:
        os._exit(1)


if __name__ == "__main__":
    _serve()
