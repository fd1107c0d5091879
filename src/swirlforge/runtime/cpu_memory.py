"""Large buffers of the CPU. Touching a fresh page costs more than most kernels spend on it, so pages are reused."""

import mmap
import re
import sys
import threading
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from swirlforge.runtime.device import GRAIN
from swirlforge.runtime.host_memory import address_space_limits, available_host_bytes

_MOST_SPARE = 1 << 35
_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0
"""MAP_NORESERVE. Without it a few blocks count as more than the machine's memory, and the process cannot fork."""
_UNTOUCHED, _OFFERED, _FREED, _USED = b"-ofU"
"""The states of a grain. An offered one has pages unless the system has run short, and a freed one has them."""
_WITHOUT_USED = bytes.maketrans(b"of", b"--")


class _Block:
    """Address space, with a letter for the state of each grain. Each change of it is one step, safe from threads."""

    def __init__(self, grains: int) -> None:
        try:
            self._memory = mmap.mmap(-1, (grains + 1) * GRAIN, mmap.MAP_PRIVATE | _NO_RESERVE)
        except (OSError, OverflowError):
            raise MemoryError from None
        if sys.platform == "linux":
            with suppress(OSError):
                self._memory.madvise(mmap.MADV_HUGEPAGE)
        start = np.frombuffer(self._memory, np.uint8).ctypes.data
        self._offset = -start % GRAIN
        self.address, self.states = start + self._offset, bytearray([_UNTOUCHED]) * grains

    def mark(self, start: int, end: int, state: int) -> None:
        self.states[start:end] = bytes([state]) * (end - start)

    def runs(self, *states: int) -> list[tuple[int, int]]:
        return [run.span() for run in re.finditer(b"[%b]+" % bytes(states), bytes(self.states))]

    def give_back(self, start: int, end: int, *, at_once: bool) -> None:
        if sys.platform == "linux":
            advice = mmap.MADV_DONTNEED if at_once else mmap.MADV_FREE
            self._memory.madvise(advice, self._offset + start * GRAIN, (end - start) * GRAIN)
        self.mark(start, end, _UNTOUCHED if at_once else _OFFERED)


class Extent(NamedTuple):
    block: _Block
    start: int
    end: int

    def release(self) -> None:
        """It takes no lock, since a finaliser may run while that is held."""
        self.block.mark(self.start, self.end, _FREED)


class Arena:
    """First fit. It never has more pages than were once in use together, so gaps cost no memory. For any thread."""

    def __init__(self) -> None:
        self._blocks: list[_Block] = []
        self._lock = threading.Lock()
        self._most_used = 0

    def allocate(self, size: int) -> tuple[int, Extent]:
        grains = -(-size // GRAIN)
        with self._lock:
            if address_space_limits():
                # Then gaps do cost, so each buffer has a block to itself.
                extent = self._grow(grains)
            else:
                extent = self._find(grains) or self._grow(grains, min(available_host_bytes() // 2, _MOST_SPARE))
            try:
                extent.block.mark(extent.start, extent.end, _USED)
                self._most_used = max(self._most_used, self._count(_USED))
                self._shrink_to(self._most_used)
            except BaseException:
                extent.release()
                raise
            return extent.block.address + extent.start * GRAIN, extent

    def offer_back(self, *, at_once: bool = False) -> None:
        """Let the system take the free pages: at once, or else when it runs short."""
        if not self._blocks:
            return
        with self._lock:
            if at_once:
                self._most_used = 0
                self._shrink_to(0)
            if at_once or address_space_limits():
                self._unmap_unused()
            for block in self._blocks:
                for start, end in block.runs(_FREED):
                    block.give_back(start, end, at_once=False)

    def _count(self, *states: int) -> int:
        return sum(block.states.count(state) for block in self._blocks for state in states)

    def _find(self, grains: int) -> Extent | None:
        for block in self._blocks:
            if grains <= len(block.states):
                start = block.states.translate(_WITHOUT_USED).find(bytes([_UNTOUCHED]) * grains)
                if start >= 0:
                    return Extent(block, start, start + grains)
        return None

    def _grow(self, grains: int, ample_size: int = 0) -> Extent:
        self._unmap_unused()
        self._blocks.append(_Block(max(grains, ample_size // GRAIN)))
        return Extent(self._blocks[-1], 0, grains)

    def _unmap_unused(self) -> None:
        self._blocks = [block for block in self._blocks if _USED in block.states]

    def _shrink_to(self, grains: int) -> None:
        """First fit comes to the last gaps last, so they lose their pages first."""
        excess = self._count(_OFFERED, _FREED, _USED) - grains
        for block in reversed(self._blocks if excess > 0 else []):
            for start, end in reversed(block.runs(_OFFERED, _FREED)):
                if (count := min(excess, end - start)) > 0:
                    block.give_back(end - count, end, at_once=True)
                    excess -= count
