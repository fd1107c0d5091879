"""The CPU as a device: LLVM's code, run by a crew of threads that do not hold the GIL."""

import ctypes
import operator
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from swirlforge.compiler.kernel import Kernel
from swirlforge.runtime.assemble import host_target
from swirlforge.runtime.cpu_memory import Arena, Extent
from swirlforge.runtime.crew import Crew, close_launch, open_launch, serve
from swirlforge.runtime.device import GRAIN, Device, HostBuffer, Launch, Span, words_at
from swirlforge.runtime.host_memory import available_host_bytes
from swirlforge.runtime.linking import Entry, entry_address, pack_slots
from swirlforge.runtime.processes import usable_cores

_ALIGNMENT = 64
_DRAWS_PER_THREAD = 32
"""Threads draw runs of workers from a counter: enough runs to even out the load, and no more."""
_LONGEST_DRAW = 512
"""An interrupt waits for the end of a draw."""
_SHORTEST_LIGHT_DRAW = 8
"""Passing the counter from core to core takes as long as a few workers of a kernel that is not cooperative."""


def _aligned_array(size: int) -> tuple[int, NDArray[np.uint8]]:
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    return -(-memory.ctypes.data // _ALIGNMENT) * _ALIGNMENT, memory


class CpuDevice(Device):
    """Launches finish before they return, so there is never anything to wait for."""

    name = "cpu"

    def __init__(self, threads: int | None = None) -> None:
        super().__init__()
        self.target = host_target()
        self.cores = threads or usable_cores()
        self.scratch_words = self.cores << 20
        self._crew = Crew(self.cores - 1)
        self._staged: list[object] = []
        self._arena = Arena()

    def ask_for_own_kernels(self) -> None:
        for kernel in (open_launch, close_launch, serve):
            self.kernel(kernel)

    def available_bytes(self) -> int:
        # The system counts offered pages as available.
        self._arena.offer_back()
        return available_host_bytes()

    def clear(self, address: int, words: int) -> None:
        ctypes.memset(address, 0, 4 * words)

    def download(self, address: SupportsIndex, words: int) -> NDArray[np.uint32]:
        return words_at(operator.index(address), words).copy()

    def host_buffer(self, words: int) -> HostBuffer:
        self._staged.append(buffer := self.empty(words))
        return HostBuffer(words_at(buffer.address, words, buffer), buffer.address)

    def host_kernel(self, kernel: Kernel, *specialisation: Any) -> Callable[..., None]:
        return partial(self.kernel(kernel, *specialisation), 1)

    def wait(self) -> None:
        self._staged.clear()
        self._arena.offer_back()

    def trim(self) -> None:
        self._arena.offer_back(at_once=True)

    def release(self, handle: object) -> None:
        if isinstance(handle, Extent):
            handle.release()

    def seconds(self, span: Span) -> float:
        return float(span.end - span.start)

    def _mark(self) -> float:
        return time.perf_counter()

    def _allocate(self, size: int) -> tuple[int, object]:
        return _aligned_array(size) if size < GRAIN else self._arena.allocate(size)

    def _stage(self, words: NDArray[np.uint32]) -> int:
        array, address = self.host_buffer(words.size)
        array[:] = words
        return address

    def _load(self, kernel: Kernel, code: bytes) -> Launch:
        entry, crew, draws = Entry(entry_address(kernel.name, code)), self._crew, self.cores * _DRAWS_PER_THREAD
        shortest = 1 if kernel.cooperative or kernel.persistent else _SHORTEST_LIGHT_DRAW
        longest = 1 if kernel.persistent else _LONGEST_DRAW

        def launch(workers: int, arguments: Sequence[SupportsIndex]) -> None:
            draw = min(max(workers // draws, shortest), longest)
            slots = pack_slots(workers, draw, arguments)
            if workers > draw:
                crew.run(entry, slots)
            else:
                entry(slots)

        return launch
