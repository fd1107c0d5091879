"""The threads that share a CPU's launches.

A proof makes a thousand launches, and waking a dozen Python threads takes longer than most of them. So between
launches the helpers watch a mailbox from compiled code, and they go to sleep only after a while without work.
"""

import ctypes
import os
import threading
import weakref
from functools import cache
from typing import Any

from swirlforge.compiler.control import call_host, repeat_while, when
from swirlforge.compiler.kernel import Kernel, kernel
from swirlforge.compiler.memory import Ptr
from swirlforge.compiler.values import Int, Var, Wide
from swirlforge.runtime.linking import Entry, host_address, pack_slots

# The mailbox, in 64-bit words. `_OPEN` is the number of the launch that helpers may join, or 0.
_OPEN, _ENTRY, _SLOTS, _INSIDE, _MAILBOX_WORDS = 0, 1, 2, 16, 32
_PATIENCE = 4000
"""How often an idle helper looks for work, and offers its core to others: about a millisecond in all."""


def _read(word: Ptr[Wide]) -> Wide:
    """In one order with all other atomics, so a helper either sees a launch closed or is seen to be inside it."""
    return word.atomic("add", Wide.of(0))


@kernel(1)
def open_launch(mailbox: Ptr[Wide], number: Wide, entry: Wide, slots: Wide) -> None:
    mailbox[_ENTRY], mailbox[_SLOTS] = entry, slots
    (mailbox + _OPEN).atomic("exchange", number)


@kernel(1)
def close_launch(mailbox: Ptr[Wide], give_way: Wide) -> None:
    (mailbox + _OPEN).atomic("exchange", Wide.of(0))
    with repeat_while(lambda: _read(mailbox + _INSIDE) != 0):
        call_host(give_way)


@kernel(1)
def serve(mailbox: Ptr[Wide], give_way: Wide) -> None:
    served, idle = Var(Wide.of(0)), Var(Int.of(0))
    with repeat_while(lambda: idle.value < _PATIENCE):
        call_host(give_way)
        idle.value += 1
        posted = mailbox[_OPEN]
        with when((posted != 0) & (posted != served.value)):
            (mailbox + _INSIDE).atomic("add", Wide.of(1))
            served.value = _read(mailbox + _OPEN)
            has_more = Var(served.value != 0)
            with repeat_while(lambda: has_more.value):
                has_more.value = (call_host(mailbox[_ENTRY], mailbox[_SLOTS]) != 0) & (mailbox[_OPEN] != 0)
            (mailbox + _INSIDE).atomic("add", Wide.of(-1))
            idle.value = Int.of(0)


@cache
def _function(kernel: Kernel) -> Any:
    return Entry(host_address(kernel))


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


class _Post:
    """What the helpers hold, so that they do not keep their crew alive."""

    def __init__(self) -> None:
        self.mailbox = (ctypes.c_uint64 * _MAILBOX_WORDS)()
        self.arguments = ctypes.addressof(self.mailbox), _address(ctypes.CDLL(None).sched_yield)
        self.news = threading.Condition()
        self.launches, self.is_dismissed, self.process = 0, False, os.getpid()

    def help(self) -> None:
        while not self.is_dismissed:
            seen = self.launches
            _function(serve)(pack_slots(1, 1, self.arguments))
            with self.news:
                self.news.wait_for(lambda: self.launches != seen or self.is_dismissed)

    def dismiss(self) -> None:
        # After a fork, the lock may belong to a thread that is gone.
        if os.getpid() == self.process:
            with self.news:
                self.is_dismissed = True
                self.news.notify_all()


class Crew:
    """The caller of `run` works too, and waits for no helper that has not joined in. One thread calls at a time."""

    def __init__(self, helpers: int) -> None:
        self._helpers = helpers
        self._post: _Post | None = None

    def _hire(self) -> _Post:
        post = _Post()
        weakref.finalize(self, post.dismiss)
        _function(serve)  # Or each helper would compile it.
        for _ in range(self._helpers):
            threading.Thread(None, post.help, "swirlforge", daemon=True).start()
        return post

    def run(self, entry: Any, slots: ctypes.Array[ctypes.c_uint64]) -> None:
        # A fork takes no threads along.
        if self._post is None or self._post.process != os.getpid():
            self._post = self._hire()
        post, close = self._post, _function(close_launch)
        closing = pack_slots(1, 1, post.arguments)
        try:
            with post.news:
                post.launches += 1
                launch = post.arguments[0], post.launches, _address(entry), ctypes.addressof(slots)
                _function(open_launch)(pack_slots(1, 1, launch))
                post.news.notify_all()
            # Python handles signals between draws.
            while entry(slots):
                pass
        finally:
            # Even on an interrupt, no buffer may be freed under a running thread.
            close(closing)
